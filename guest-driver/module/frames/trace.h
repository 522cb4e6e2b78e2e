/* SPDX-License-Identifier: GPL-2.0-only */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM virtio_hugepage

#if !defined(VIRTIO_HUGEPAGE_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define VIRTIO_HUGEPAGE_TRACE_H

#include <linux/tracepoint.h>

DECLARE_EVENT_CLASS(virtio_hugepage_frame,
	TP_PROTO(unsigned long pfn, int ret),
	TP_ARGS(pfn, ret),
	TP_STRUCT__entry(
		__field(unsigned long, pfn)
		__field(int, ret)
	),
	TP_fast_assign(
		__entry->pfn = pfn;
		__entry->ret = ret;
	),
	TP_printk("pfn=0x%lx ret=%d", __entry->pfn, __entry->ret)
);

DEFINE_EVENT(virtio_hugepage_frame, virtio_hugepage_book,
	TP_PROTO(unsigned long pfn, int ret),
	TP_ARGS(pfn, ret)
);

DEFINE_EVENT(virtio_hugepage_frame, virtio_hugepage_realign,
	TP_PROTO(unsigned long pfn, int ret),
	TP_ARGS(pfn, ret)
);

TRACE_EVENT(virtio_hugepage_compact,
	TP_PROTO(unsigned long pfn, unsigned int used, unsigned int score, int ret),
	TP_ARGS(pfn, used, score, ret),
	TP_STRUCT__entry(
		__field(unsigned long, pfn)
		__field(unsigned int, used)
		__field(unsigned int, score)
		__field(int, ret)
	),
	TP_fast_assign(
		__entry->pfn = pfn;
		__entry->used = used;
		__entry->score = score;
		__entry->ret = ret;
	),
	TP_printk("pfn=0x%lx used=%u score=%u ret=%d", __entry->pfn, __entry->used,
		  __entry->score, __entry->ret)
);

DECLARE_EVENT_CLASS(virtio_hugepage_pool,
	TP_PROTO(unsigned long pfn),
	TP_ARGS(pfn),
	TP_STRUCT__entry(
		__field(unsigned long, pfn)
	),
	TP_fast_assign(
		__entry->pfn = pfn;
	),
	TP_printk("pfn=0x%lx", __entry->pfn)
);

DEFINE_EVENT(virtio_hugepage_pool, virtio_hugepage_place,
	TP_PROTO(unsigned long pfn),
	TP_ARGS(pfn)
);

DEFINE_EVENT(virtio_hugepage_pool, virtio_hugepage_parcel,
	TP_PROTO(unsigned long pfn),
	TP_ARGS(pfn)
);

DEFINE_EVENT(virtio_hugepage_pool, virtio_hugepage_release,
	TP_PROTO(unsigned long pfn),
	TP_ARGS(pfn)
);

DECLARE_EVENT_CLASS(virtio_hugepage_map,
	TP_PROTO(unsigned int runs, unsigned int flags),
	TP_ARGS(runs, flags),
	TP_STRUCT__entry(
		__field(unsigned int, runs)
		__field(unsigned int, flags)
	),
	TP_fast_assign(
		__entry->runs = runs;
		__entry->flags = flags;
	),
	TP_printk("runs=%u flags=0x%x", __entry->runs, __entry->flags)
);

DEFINE_EVENT(virtio_hugepage_map, virtio_hugepage_host_map,
	TP_PROTO(unsigned int runs, unsigned int flags),
	TP_ARGS(runs, flags)
);

DEFINE_EVENT(virtio_hugepage_map, virtio_hugepage_guest_map,
	TP_PROTO(unsigned int runs, unsigned int flags),
	TP_ARGS(runs, flags)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH frames
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>

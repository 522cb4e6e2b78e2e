/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the guest's driver offers its agent, as ioctls on /dev/virtio-hugepage.
 * All need CAP_SYS_ADMIN and the first PID namespace, and fail with ENODEV once
 * the device is gone. Fields named "reserved" must be zero.
 *
 * A range is an aligned 2 MiB of a process's private anonymous memory, or of its
 * shared memory. An address space has an ID that is never used again: a request
 * that names a process which has since exited or called exec fails with ESRCH.
 */
#ifndef _LINUX_VIRTIO_HUGEPAGE_AGENT_H
#define _LINUX_VIRTIO_HUGEPAGE_AGENT_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define VH_AGENT_DEVICE		"virtio-hugepage"
/* The agent and the module come together, and the agent refuses another version. */
#define VH_AGENT_VERSION	3

/*
 * poll() on this file returns POLLPRI when there is a new survey, when the guest's
 * memory or the state's flags have changed, and when frames have been booked for
 * promotions that wait. Reading the file from its start clears that.
 */
#define VH_AGENT_NEWS		"/sys/class/misc/" VH_AGENT_DEVICE "/news"

/* Host huge pages are scarce, and huge allocations get booked frames. */
#define VH_STATE_PLACING	(1 << 0)
/* The host makes huge pages for guest-huge frames. */
#define VH_STATE_HOST_PROMOTING	(1 << 1)
/* A frame that is not booked may be new to the host. Advice brings booked ones. */
#define VH_STATE_RECYCLING	(1 << 2)
/* The host reclaims frames that are wholly cold; and it needs memory now. */
#define VH_STATE_HOST_SAVING	(1 << 3)
#define VH_STATE_HOST_SHORT	(1 << 4)

/* Counts are frames. */
struct vh_agent_state {
	__u32 version;
	__u32 flags;
	__u64 sequence; /* of the newest survey; 0 if there is none */
	__u64 booked;
	__u64 demand; /* lately taken for huge pages; it halves every 4 s */
	/* How often processes have gained base pages or lost huge pages */
	__u64 mapping_changes;
};

#define VH_RANGE_HUGE		(1 << 0)
#define VH_RANGE_ADVISED	(1 << 1) /* MADV_HUGEPAGE */
/* MADV_NOHUGEPAGE, PR_SET_THP_DISABLE, userfaultfd, a stack, or read-only */
#define VH_RANGE_FORBIDDEN	(1 << 2)
#define VH_RANGE_LOCKED		(1 << 3) /* mlock */
/* A host-huge frame is booked on the range's node, or it can be promoted in place in one. */
#define VH_RANGE_FRAME_READY	(1 << 4)
/* Some frame is booked on its node. It has host memory, though perhaps no huge page. */
#define VH_RANGE_FRAME_BOOKED	(1 << 5)

/*
 * Shared anonymous memory, SysV, memfd or tmpfs. Its counts are of the memory itself,
 * whoever has it mapped. A survey lists it for the first process, with the use of all.
 */
#define VH_RANGE_SHARED		(1 << 6)
/* A file on tmpfs, where the mount's huge= counts instead of shmem_enabled */
#define VH_RANGE_MOUNTED	(1 << 7)
#define VH_RANGE_MOUNT_NEVER	(1 << 8)
/* Its address and its offset are not both aligned, so no huge page can be mapped there. */
#define VH_RANGE_SKEWED		(1 << 9)
/* The memory is a huge page, which this process maps in pieces. Each such one is listed. */
#define VH_RANGE_PIECEMEAL	(1 << 10)

/*
 * It maps a part of a huge page whose other parts are mapped nowhere, and stay
 * allocated until the huge page is split. Such a range is listed however little of it
 * is mapped. If no single mapping covers it any more, it is also FORBIDDEN, and its
 * counts mean nothing.
 */
#define VH_RANGE_STRANDED	(1 << 11)
/* Its pages lie on several NUMA nodes. */
#define VH_RANGE_SPREAD		(1 << 12)
/* Some of its pages are charged to another cgroup than the process's. */
#define VH_RANGE_OTHER_CGROUP	(1 << 13)
/* It is STRANDED, and still write-protected by a fork. Each write there copies a page. */
#define VH_RANGE_FORKED		(1 << 14)

/* Counts are base pages. */
struct vh_agent_range {
	__u64 space;
	__u64 address;
	__u32 pid;
	__u16 flags;
	__u16 mapped; /* without the shared zero page, and pages freed with MADV_FREE */
	__u16 used; /* SURVEY only: accessed since the last sample, and before it */
	__u16 on_host_huge;
	__u16 foreign; /* shared, merged, swapped out or otherwise not ours to copy */
	union {
		__u16 zero; /* INSPECT only, of a huge page: filled with zeros */
		__u16 stranded_at; /* if STRANDED: the index of a page that maps it */
	};
};

/*
 * The ranges of the last heat sample that have a quarter of their pages mapped
 * and not foreign, by PID and address. A survey is made only on request.
 */
struct vh_agent_survey {
	__u64 ranges; /* in: the address of an array */
	__u32 room; /* in: its length */
	__u32 count; /* out: if it exceeds room, nothing was copied */
	__u64 sequence; /* out */
};

struct vh_agent_process {
	__u32 pid; /* in */
	__u32 reserved;
	__u64 space;
	__u64 cgroup_room; /* bytes below its nearest limit; for memory.max, at its peak */
	__u64 code_start;
	__u64 code_end;
	__u64 data_start;
	__u64 data_end;
	__u64 heap_start;
	__u64 heap_end;
	__u64 mmap_base;
};

/*
 * Whole pages within one range. Only those that are not mapped are touched.
 * EFAULT: not plain writable memory, or bound to NUMA nodes. ENOMEM: the
 * process's cgroup is near its limit.
 */
struct vh_agent_prefault {
	__u64 space;
	__u64 address;
	__u32 pid;
	__u32 pages;
};

/* Frames for each node. 10 s after the next advice was due, the driver decides alone. */
struct vh_agent_advice {
	__u32 wanted; /* for promotions that wait */
	__u32 prezero; /* to keep booked and zeroed for page faults */
	__u32 preback; /* to book on host base pages, for the host to promote */
	__u32 interval_ms; /* until the next advice, at most */
};

#define VH_AGENT_MIN_INTERVAL_MS	2000
#define VH_AGENT_MAX_INTERVAL_MS	3600000

#define VH_AGENT_IOCTL		0xb7
#define VH_AGENT_STATE		_IOR(VH_AGENT_IOCTL, 0xe0, struct vh_agent_state)
#define VH_AGENT_SURVEY		_IOWR(VH_AGENT_IOCTL, 0xe1, struct vh_agent_survey)
/* Reads pid, space and address, and fills in the rest. EFAULT: not a range. */
#define VH_AGENT_INSPECT	_IOWR(VH_AGENT_IOCTL, 0xe2, struct vh_agent_range)
#define VH_AGENT_PROCESS	_IOWR(VH_AGENT_IOCTL, 0xe3, struct vh_agent_process)
#define VH_AGENT_PREFAULT	_IOW(VH_AGENT_IOCTL, 0xe4, struct vh_agent_prefault)
#define VH_AGENT_ADVISE		_IOW(VH_AGENT_IOCTL, 0xe5, struct vh_agent_advice)
/* Asks for one survey, so many ms after the last one began. The earliest request wins. */
#define VH_AGENT_REQUEST	_IOW(VH_AGENT_IOCTL, 0xe6, __u32)

/*
 * In a VM without the device, /dev/virtio-hugepage-relay stands for one, from
 * VH_RELAY_START until it is closed. Each write() is a message of the host queue,
 * and each read() of 4 KiB takes one of the guest queue. Neither waits: they fail
 * with EAGAIN, and poll() says when. ENODEV: a device has come and taken over.
 * EPROTO: the host has broken the protocol.
 */
#define VH_RELAY_DEVICE		"virtio-hugepage-relay"

/* What the driver would have written to a device */
struct vh_relay_driver {
	__u64 features;
	__u32 frame_shift;
	__u32 reserved;
};

/* EBUSY: there is a device or a relay already. */
#define VH_RELAY_START		_IOR(VH_AGENT_IOCTL, 0xe7, struct vh_relay_driver)

#endif /* _LINUX_VIRTIO_HUGEPAGE_AGENT_H */

// SPDX-License-Identifier: GPL-2.0-only
#include "frames/instance.h"
#include "frames/maps.h"
#include "frames/pool.h"
#include "frames/trace.h"
#include "frames/watch.h"
#include "frames/worker.h"

#define MAX_FRAME (1ULL << (MAX_PHYSMEM_BITS - HPAGE_PMD_SHIFT))
/* No state has this value, so the frame is sent whatever it holds. */
#define NOT_TOLD 0xff

static struct {
	const struct vh_link *link;
	/* A part of the guest map waits for a buffer. */
	bool report_pending;
	/* The device counts the driver as present once it has had a message. */
	bool owes_report;
	bool host_known;
	bool host_promoting;
	bool host_ample;
	bool host_wants_heat;
	enum vh_level level;
	bool broken;
} transport;

bool vh_broken(void)
{
	return READ_ONCE(transport.broken);
}

bool vh_host_known(void)
{
	return transport.host_known;
}

bool vh_host_promoting(void)
{
	return READ_ONCE(transport.host_promoting);
}

bool vh_host_ample(void)
{
	return transport.host_ample;
}

bool vh_host_wants_heat(void)
{
	return transport.host_wants_heat;
}

enum vh_level vh_host_level(void)
{
	return READ_ONCE(transport.level);
}

static enum vh_level level_in(u16 flags)
{
	if (!transport.link->has_feature(VIRTIO_HUGEPAGE_F_LEVEL) ||
	    !(flags & VIRTIO_HUGEPAGE_MAP_F_SAVING))
		return VH_AMPLE;
	return flags & VIRTIO_HUGEPAGE_MAP_F_SHORT ? VH_SHORT : VH_SAVING;
}

int vh_transport_init(void)
{
	memset(&transport, 0, sizeof(transport));
	return 0;
}

void vh_use_link(const struct vh_link *link)
{
	transport.link = link;
	transport.host_known = false;
	transport.level = VH_AMPLE;
}

void vh_link_has_room(void)
{
	if (READ_ONCE(transport.report_pending))
		vh_kick();
}

static size_t message_size(u32 nr_runs)
{
	return sizeof(struct virtio_hugepage_header) +
	       nr_runs * sizeof(struct virtio_hugepage_run);
}

/* Does nothing if @why is NULL. */
static void set_broken(const char *why)
{
	if (!why)
		return;
	WRITE_ONCE(transport.broken, true);
	/* A shutdown breaks the queues on purpose. */
	if (system_state > SYSTEM_RUNNING)
		return;
	dev_err(vh_device(), "giving up on the device: %s\n", why);
	transport.link->give_up();
}

static void set_host_state(struct vh_frame *frame, u8 state)
{
	if (state > VIRTIO_HUGEPAGE_HOST_HUGE)
		state = VIRTIO_HUGEPAGE_HOST_BASE;
	if (frame->host == state)
		return;
	frame->host = state;
	vh_pool_refile(frame);
}

static void restart_maps(void)
{
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		set_host_state(frame, VIRTIO_HUGEPAGE_HOST_UNBACKED);
		/* What we sent just before we heard of the reset may still count. */
		if (frame->told_state || frame->told_heat)
			frame->told_state = NOT_TOLD;
	}
	transport.host_known = true;
	transport.owes_report = true;
}

/* Returns what is wrong with the message, or NULL. */
static const char *apply_message(const struct virtio_hugepage_msg *msg, unsigned int size)
{
	u32 nr_runs = le32_to_cpu(READ_ONCE(msg->header.nr_runs)), i;
	u16 flags = le16_to_cpu(msg->header.flags);
	u64 end = 0;

	if (size < message_size(0))
		return "a message has no header";
	if (le16_to_cpu(msg->header.type) != VIRTIO_HUGEPAGE_MSG_MAP)
		return NULL;
	if (nr_runs > VIRTIO_HUGEPAGE_MAX_RUNS || size < message_size(nr_runs))
		return "a message has too many runs";

	trace_virtio_hugepage_host_map(nr_runs, flags);
	vh_watch_note_change();
	if (flags & VIRTIO_HUGEPAGE_MAP_F_RESET)
		restart_maps();
	transport.host_promoting = flags & VIRTIO_HUGEPAGE_MAP_F_PROMOTING;
	transport.host_ample = flags & VIRTIO_HUGEPAGE_MAP_F_AMPLE;
	WRITE_ONCE(transport.level, level_in(flags));
	transport.host_wants_heat =
		transport.link->has_feature(VIRTIO_HUGEPAGE_F_HEAT) &&
		!(transport.link->has_feature(VIRTIO_HUGEPAGE_F_HEAT_ON_DEMAND) &&
		  flags & VIRTIO_HUGEPAGE_MAP_F_NO_HEAT);

	for (i = 0; i < nr_runs; i++) {
		u64 number = le64_to_cpu(READ_ONCE(msg->runs[i].first));

		if (number < end || number >= MAX_FRAME)
			return "a run is out of order or out of range";
		end = min(number + le32_to_cpu(msg->runs[i].count), MAX_FRAME);
		for (; number < end; number++) {
			struct vh_frame *frame = vh_frame_get(number);

			if (!frame)
				return "no memory for its host map";
			set_host_state(frame, msg->runs[i].state);
			vh_pace();
		}
	}
	return NULL;
}

void vh_receive_host_map(void)
{
	const struct vh_link *link = transport.link;
	struct virtio_hugepage_msg *msg;
	unsigned int taken, size;

	for (taken = 0; taken < VH_LINK_DEPTH && !transport.broken; taken++) {
		msg = link->receive(&size);
		if (!msg)
			break;
		set_broken(apply_message(msg, size) ?: link->done_with(msg));
	}
	if (taken == VH_LINK_DEPTH)
		vh_kick();
	if (!transport.broken && link->fault)
		set_broken(link->fault());
}

static void submit(struct virtio_hugepage_msg *msg, u32 nr_runs)
{
	msg->header = (struct virtio_hugepage_header){
		.type = cpu_to_le16(VIRTIO_HUGEPAGE_MSG_MAP),
		.nr_runs = cpu_to_le32(nr_runs),
	};
	transport.owes_report = false;
	set_broken(transport.link->send(msg, message_size(nr_runs)));
	trace_virtio_hugepage_guest_map(nr_runs, 0);
}

static bool extend_run(struct virtio_hugepage_run *run, u64 number, u8 state, u8 heat)
{
	u32 count = le32_to_cpu(run->count);

	if (le64_to_cpu(run->first) + count != number || run->state != state ||
	    run->heat != heat)
		return false;
	run->count = cpu_to_le32(count + 1);
	return true;
}

void vh_send_guest_map(u8 (*heat_of)(const struct vh_frame *frame))
{
	struct virtio_hugepage_msg *msg = NULL;
	struct vh_frame *frame;
	u32 nr_runs = 0;

	WRITE_ONCE(transport.report_pending, false);
	vh_for_each_frame(frame) {
		u8 heat = transport.host_wants_heat ? heat_of(frame) : VIRTIO_HUGEPAGE_HEAT_UNKNOWN;
		u64 number = frame->pfn >> VH_FRAME_ORDER;
		u8 state = vh_state_of(frame->content);

		if (state == frame->told_state && heat == frame->told_heat)
			continue;

		if (!msg || !extend_run(&msg->runs[nr_runs - 1], number, state, heat)) {
			if (nr_runs == VIRTIO_HUGEPAGE_MAX_RUNS) {
				submit(msg, nr_runs);
				msg = NULL;
				nr_runs = 0;
			}
			if (!msg && !transport.broken)
				msg = transport.link->spare_buffer();
			if (!msg) {
				WRITE_ONCE(transport.report_pending, true);
				return;
			}
			msg->runs[nr_runs++] = (struct virtio_hugepage_run){
				.first = cpu_to_le64(number),
				.count = cpu_to_le32(1),
				.state = state,
				.heat = heat,
			};
		}
		frame->told_state = state;
		frame->told_heat = heat;
	}
	/* A guest with nothing but base pages has no run to send. */
	if (transport.owes_report && !msg && !transport.broken)
		msg = transport.link->spare_buffer();
	if (msg)
		submit(msg, nr_runs);
	WRITE_ONCE(transport.report_pending, transport.owes_report);
}

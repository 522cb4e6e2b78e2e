/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A driver for the virtio-hugepage tests, and a view of QEMU's page tables */
#ifndef TESTS_QTEST_VIRTIO_HUGEPAGE_GUEST_H
#define TESTS_QTEST_VIRTIO_HUGEPAGE_GUEST_H

#include "libqos/libqos-malloc.h"
#include "libqos/virtio-pci.h"
#include "libqtest.h"
#include "qemu/bitops.h"
#include "standard-headers/linux/virtio_hugepage.h"

#define FRAME_SHIFT 21
#define FRAME_SIZE BIT_ULL(FRAME_SHIFT)
#define DEVICE_SLOT 4
#define SMALL_VM "-m 256M"
/* The driver keeps the host map up to here, and its own buffers far below. */
#define MAX_FRAMES 4096

typedef struct virtio_hugepage_msg Message;

typedef struct Guest {
    QTestState *qts;
    QGuestAllocator alloc;
    QPCIBus *bus;
    QVirtioPCIDevice *dev;
    QVirtQueue *queues[VIRTIO_HUGEPAGE_VQ_MAX];
    uint64_t buffers[VIRTIO_HUGEPAGE_VQ_MAX];

    uint8_t host_map[MAX_FRAMES];
    uint16_t last_flags;
    unsigned resets;
    unsigned messages;
    uint64_t frames_told;
} Guest;

/* Polls @condition while the guest takes in the host map. */
#define WAIT_FOR(guest, condition)                                             \
    do {                                                                       \
        gint64 since = g_get_monotonic_time();                                 \
        while (!(condition)) {                                                 \
            guest_wait_step(guest, since, #condition);                         \
        }                                                                      \
    } while (0)

void guest_wait_step(Guest *guest, gint64 since, const char *condition);

/* Waits for two scans, to show that something does not happen. */
void guest_linger(Guest *guest);

QTestState *guest_launch(const char *machine_args, const char *properties);
Guest *guest_new(const char *machine_args, const char *properties);
void guest_destroy(Guest *guest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Guest, guest_destroy)

/* Resets the device and sets it up, without any buffer in its queues. */
void guest_negotiate(Guest *guest, uint32_t frame_shift);
/* The same as a working driver, which then waits for the first message */
void guest_start(Guest *guest);
void guest_stop(Guest *guest);

/* Goes on driving the device in the QEMU that it was migrated to. */
void guest_move(Guest *guest, QTestState *destination);

void guest_add_buffer(Guest *guest, unsigned queue, size_t size, bool writable);
void guest_send(Guest *guest, const void *data, size_t size);
void guest_report(Guest *guest, uint64_t first, uint32_t count, uint8_t state,
                  uint8_t heat);

void guest_touch(Guest *guest, uint64_t first, uint64_t count);
void guest_set(Guest *guest, const char *property, const char *value);

/* From query-virtio-hugepage. An absent figure is -1. */
int64_t guest_figure(Guest *guest, const char *name);
bool guest_in_state(Guest *guest, const char *state, const char *reason_part);

/* From the host kernel, not from the device */
unsigned host_huge_frames(Guest *guest, uint64_t first, uint64_t count);
unsigned host_resident_pages(Guest *guest, uint64_t frame);
bool host_has_advice(Guest *guest, uint64_t frame, const char *vm_flag);
bool host_can_run_tests(void);
/* series: maps */

void add_map_tests(void);
/* series: end */

#endif

/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Keep discards away from a range of guest RAM for a moment */
#include "qemu/osdep.h"
#include "qemu/lockable.h"
#include "qemu/range.h"
#include "system/ram-claim.h"

static struct {
    QemuMutex lock;
    QemuCond released;
    uintptr_t start;
    size_t length; /* zero while there is no claim */
    unsigned discards_under_way;
    RamDiscardHook *hook;
    void *opaque;
} claim;

static void __attribute__((constructor)) ram_claim_init(void)
{
    qemu_mutex_init(&claim.lock);
    qemu_cond_init(&claim.released);
}

bool ram_claim_try(void *host, size_t length)
{
    QEMU_LOCK_GUARD(&claim.lock);

    if (claim.length || claim.discards_under_way) {
        return false;
    }
    claim.start = (uintptr_t)host;
    claim.length = length;
    return true;
}

void ram_claim_release(void)
{
    QEMU_LOCK_GUARD(&claim.lock);

    claim.length = 0;
    qemu_cond_broadcast(&claim.released);
}

void ram_claim_set_discard_hook(RamDiscardHook *hook, void *opaque)
{
    QEMU_LOCK_GUARD(&claim.lock);

    claim.hook = hook;
    claim.opaque = opaque;
}

void ram_claim_discard_begin(void *host, size_t length)
{
    QEMU_LOCK_GUARD(&claim.lock);

    claim.discards_under_way++;
    while (claim.length && length &&
           ranges_overlap(claim.start, claim.length, (uintptr_t)host, length)) {
        qemu_cond_wait(&claim.released, &claim.lock);
    }
}

void ram_claim_discard_end(void *host, size_t length)
{
    QEMU_LOCK_GUARD(&claim.lock);

    if (claim.hook) {
        claim.hook(claim.opaque, host, length);
    }
    claim.discards_under_way--;
}

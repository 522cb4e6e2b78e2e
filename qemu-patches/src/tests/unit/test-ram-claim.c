/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Claims on guest RAM and discards of it exclude each other. */
#include "qemu/osdep.h"
#include "qemu/atomic.h"
#include "system/ram-claim.h"

static char ram[3][4096];
static bool discarded;

static void *discard(void *host)
{
    ram_claim_discard_begin(host, sizeof(*ram));
    qatomic_set(&discarded, true);
    ram_claim_discard_end(host, sizeof(*ram));
    return NULL;
}

static void count_bytes(void *opaque, void *host, size_t length)
{
    *(size_t *)opaque += length;
}

static void test_discard_waits(void)
{
    size_t bytes = 0;
    GThread *thread;

    ram_claim_set_discard_hook(count_bytes, &bytes);
    g_assert_true(ram_claim_try(ram[1], sizeof(*ram)));
    discard(ram[0]);
    discard(ram[2]);

    discarded = false;
    thread = g_thread_new("discard", discard, ram[1] + 1);
    g_usleep(G_USEC_PER_SEC / 5);
    g_assert_false(qatomic_read(&discarded));
    ram_claim_release();
    g_thread_join(thread);
    g_assert_true(discarded);
    ram_claim_set_discard_hook(NULL, NULL);
    g_assert_cmpuint(bytes, ==, sizeof(ram));
}

static void test_claim_fails(void)
{
    ram_claim_discard_begin(ram[0], sizeof(*ram));
    g_assert_false(ram_claim_try(ram[0], sizeof(*ram)));
    ram_claim_discard_end(ram[0], sizeof(*ram));

    g_assert_true(ram_claim_try(ram[0], sizeof(*ram)));
    g_assert_false(ram_claim_try(ram[1], sizeof(*ram)));
    ram_claim_release();
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/ram-claim/discard-waits", test_discard_waits);
    g_test_add_func("/ram-claim/claim-fails", test_claim_fails);
    return g_test_run();
}

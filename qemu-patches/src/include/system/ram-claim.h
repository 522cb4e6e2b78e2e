/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Keep discards away from a range of guest RAM for a moment
 *
 * Code that checks that memory is populated, and then does something that
 * would populate it, must not race with ram_block_discard_range(): it would
 * bring back what a balloon has just given to the host.
 */
#ifndef SYSTEM_RAM_CLAIM_H
#define SYSTEM_RAM_CLAIM_H

/*
 * Claims a range of host addresses. This never waits: it fails if there is a
 * claim already, or if a discard is under way anywhere. A discard of the range
 * waits for ram_claim_release(), perhaps holding the BQL, so be brief and do
 * not take the BQL.
 */
bool ram_claim_try(void *host, size_t length);
void ram_claim_release(void);

/*
 * The hook hears of each discard as it ends, before a claim can succeed again.
 * It runs in the discarding thread, and must not call the functions here.
 * There is one hook at a time, and NULL removes it.
 */
typedef void RamDiscardHook(void *opaque, void *host, size_t length);
void ram_claim_set_discard_hook(RamDiscardHook *hook, void *opaque);

/* For ram_block_discard_range() */
void ram_claim_discard_begin(void *host, size_t length);
void ram_claim_discard_end(void *host, size_t length);

#endif

/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A carrier's end of the link to virtio-hugepaged, without the socket and the
 * timers. A connection is first greeted, then welcomed, and only then carries
 * reports and grants. When it ends, or the daemon falls silent, the last grant
 * holds for the lease.
 */
#ifndef VHP_UPLINK_H
#define VHP_UPLINK_H

#include "engine/messages.h"

#define VHP_RECONNECT_MS 1000
#define VHP_REPORT_INTERVAL_MS 250

typedef struct VhpUplink {
    uint32_t lease_seconds;
    int64_t lease_ends_ms; /* or INT64_MAX */
    bool granted; /* since the last connection ended */

    /*
     * Of the present connection. The carrier fills the one and empties the
     * other.
     */
    GByteArray *received;
    GByteArray *unsent;
    bool welcomed;
    const char *fault; /* why the carrier must hang up, or NULL */
    GBytes *last_layout;
    GBytes *last_report;
} VhpUplink;

void vhp_uplink_init(VhpUplink *uplink);
void vhp_uplink_clear(VhpUplink *uplink);

void vhp_uplink_forget_connection(VhpUplink *uplink);

/* The carrier calls these two with its clock. They set lease_ends_ms. */
void vhp_uplink_note_grant(VhpUplink *uplink, const VhpGrant *grant,
                           int64_t now_ms);
void vhp_uplink_note_hang_up(VhpUplink *uplink, int64_t now_ms);

/* Begins a connection. @name may be NULL. */
void vhp_uplink_greet(VhpUplink *uplink, unsigned frame_shift,
                      const uint8_t uuid[16], const char *name);

/* Takes one of the engine's messages for the daemon. */
void vhp_uplink_answer(VhpUplink *uplink, GBytes *message);

/* Sends what has changed. If it returns true, wait VHP_REPORT_INTERVAL_MS. */
bool vhp_uplink_report(VhpUplink *uplink, const VhpLayout *layout,
                       const VhpStatus *status);

typedef enum VhpNews {
    VHP_NEWS_NONE, /* until more is received */
    VHP_NEWS_GRANT,
    VHP_NEWS_FOR_ENGINE,
} VhpNews;

/* Reads on. It sets *@grant or *@message, as the result says. */
VhpNews vhp_uplink_next(VhpUplink *uplink, VhpGrant *grant, GBytes **message);

#endif

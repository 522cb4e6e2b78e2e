/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A carrier's end of the link to virtio-hugepaged, without the socket. A
 * connection is first greeted, then welcomed, and only then carries reports and
 * grants. When it ends, or the daemon falls silent, the last grant holds for
 * the lease.
 *
 * The carrier needs one timer. After any event, and at vhp_uplink_due_ms(), it
 * calls vhp_uplink_next() until that has no news, and then vhp_uplink_report().
 */
#ifndef VHP_UPLINK_H
#define VHP_UPLINK_H

#include "engine/messages.h"

#define VHP_RECONNECT_MS 1000

typedef struct VhpUplink {
    VhpGrant grant;
    bool grant_is_new; /* the carrier has yet to hear of it */
    uint32_t lease_seconds;
    int64_t lease_ends_ms; /* or INT64_MAX */
    int64_t report_allowed_ms;
    bool report_waits; /* for that time */

    /* Of this connection. The carrier fills received, and empties unsent. */
    GByteArray *received;
    GByteArray *unsent;
    bool welcomed;
    const char *fault; /* why the carrier must hang up, or NULL */
    GBytes *for_engine; /* it follows the news of a grant */
    GBytes *last_grant;
    GBytes *last_layout;
    GBytes *last_report;
} VhpUplink;

void vhp_uplink_init(VhpUplink *uplink);
void vhp_uplink_clear(VhpUplink *uplink);

/* Ends the connection, and starts the lease. */
void vhp_uplink_hang_up(VhpUplink *uplink, int64_t now_ms);

/* Begins a connection. @name may be NULL. @pid is as in VhpLinkHello. */
void vhp_uplink_greet(VhpUplink *uplink, unsigned frame_shift,
                      const uint8_t uuid[16], const char *name, uint32_t pid);

/* Whether the grant came over this connection, and has not lapsed */
static inline bool vhp_uplink_is_granted(const VhpUplink *uplink)
{
    return uplink->last_grant;
}

/* Takes one of the engine's messages for the daemon. */
void vhp_uplink_answer(VhpUplink *uplink, GBytes *message);

/* Sends what has changed, unless the last report was too recent. */
void vhp_uplink_report(VhpUplink *uplink, const VhpLayout *layout,
                       const VhpStatus *status, int64_t now_ms);

/* When the lease ends or a report is due, or INT64_MAX */
int64_t vhp_uplink_due_ms(const VhpUplink *uplink);

typedef enum VhpNews {
    VHP_NEWS_NONE, /* until more is received */
    VHP_NEWS_GRANT, /* the uplink's grant has changed */
    VHP_NEWS_FOR_ENGINE, /* *@message is set */
} VhpNews;

VhpNews vhp_uplink_next(VhpUplink *uplink, int64_t now_ms, GBytes **message);

#endif

/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/messages.h"

GBytes *vhp_layout_message(const VhpLayout *layout)
{
    size_t count = MIN(layout->windows->len, VHP_LINK_MAX_WINDOWS);
    VhpLinkWindow items[VHP_LINK_MAX_WINDOWS];

    for (size_t i = 0; i < count; i++) {
        const VhpWindow *window = &g_array_index(layout->windows, VhpWindow, i);

        items[i] = (VhpLinkWindow){ window->first, window->count,
                                    (uintptr_t)window->host };
    }
    return vhp_message_build(VHP_LINK_LAYOUT, NULL, items, count);
}

GBytes *vhp_report_message(const VhpStatus *status)
{
    return vhp_message_build(VHP_LINK_REPORT, &status->report, status->nodes,
                             status->nr_nodes);
}

void vhp_grant_from_message(VhpGrant *grant, const VhpMessage *message)
{
    vhp_grant_init(grant);
    vhp_message_fixed(message, &grant->terms);
    for (size_t i = 0; i < vhp_message_filled_items(message); i++) {
        VhpLinkNodeGrant item;

        vhp_message_item(message, i, &item);
        if (item.node < VHP_LINK_MAX_NODES) {
            grant->budgets[item.node] = item.budget;
            grant->soft_budgets[item.node] = item.soft_budget;
        }
    }
}

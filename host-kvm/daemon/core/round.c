/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "core/round.h"

#include <unistd.h>

#include "io/clock.h"
#include "io/log.h"

/* A busy host gathers reports for longer, which bounds the daemon's load. */
#define MIN_DELAY_MS 20
#define MAX_DELAY_MS 250
#define TICK_MS 1000
#define REPEATS_PER_LEASE 3

static VhpVmShare share_of(VhpVm *vm)
{
    return (VhpVmShare){
        .report = &vm->report,
        .weight = vhp_vm_weight(vm),
        .budget = vm->settings.budget,
        .claim = &vm->claim,
        .nodes = (VhpVmNode *)vm->nodes->data,
        .nr_nodes = vm->nodes->len,
    };
}

static void ease_scarcity(VhpFleet *fleet, const VhpDivision *division,
                          uint32_t node)
{
    VhpScarcity *scarcity = &fleet->scarcity[node];
    bool was_scarce = vhp_node_is_scarce(scarcity);

    vhp_division_ease(division, node, scarcity, &fleet->memory.free[node]);
    if (was_scarce != vhp_node_is_scarce(scarcity)) {
        vhp_log_peer("huge pages are %s on node %u",
                     was_scarce ? "no longer scarce" : "scarce", node);
    }
}

static uint8_t setting_for_launcher(uint64_t value)
{
    return value == VHP_UNSET ? 0 : 1 + value;
}

static uint16_t valid_seconds(const VhpConfig *config)
{
    return MIN(config->lease_seconds, UINT16_MAX);
}

/* Returns whether the grant lapses unless it is repeated. */
static bool send_grant(VhpVm *vm, const VhpConfig *config,
                       const VhpDivision *division, const VhpVmShare *share,
                       bool repeat)
{
    VhpLinkNodeGrant items[VHP_LINK_MAX_NODES];
    VhpLinkGrant fixed = {
        .flags = (vm->settings.trust_guest ? 0 : VHP_GRANT_F_DISTRUST) |
                 (vm->heat ? VHP_GRANT_F_HOST_HEAT : 0) |
                 (vm->watched ? VHP_GRANT_F_WATCHING : 0),
        .gain_us_per_s = config->gain_us_per_s,
        .horizon_seconds = config->horizon_seconds,
        .cold_seconds = config->cold_seconds,
        .max_merge_ranges = config->max_merge_ranges == VHP_UNSET ?
                                0 :
                                config->max_merge_ranges,
        .mapped_on_percent = config->mapped_on_percent,
        .mapped_off_percent = config->mapped_off_percent,
        .used_on_percent = config->used_on_percent,
        .used_off_percent = config->used_off_percent,
        .max_unmerged_percent = config->max_unmerged_percent,
        .merge = setting_for_launcher(vm->settings.merge),
        .page_out = setting_for_launcher(vm->settings.page_out),
        .promote = setting_for_launcher(vm->settings.promote),
        .weight = share->weight,
        .weight_source = vhp_vm_weight_source(vm),
    };
    size_t count = vhp_division_grant(division, share, &fixed, items);

    fixed.budget_source = vhp_vm_budget_source(vm);
    /* Budgets and heat go stale if this process hangs or is stopped. */
    if (count || fixed.flags & VHP_GRANT_F_HOST_HEAT) {
        fixed.valid_seconds = valid_seconds(config);
    }

    g_autoptr(GBytes) bytes =
        vhp_message_build(VHP_LINK_GRANT, &fixed, items, count);

    if (!vm->grant || !g_bytes_equal(vm->grant, bytes) ||
        (repeat && fixed.valid_seconds)) {
        vhp_channel_send(vm->channel, g_bytes_get_data(bytes, NULL),
                         g_bytes_get_size(bytes));
        g_clear_pointer(&vm->grant, g_bytes_unref);
        vm->grant = g_steal_pointer(&bytes);
    }
    return fixed.valid_seconds;
}

/* Returns the milliseconds until grants must be sent again, or -1. */
static int64_t send_grants(VhpRounds *rounds, const VhpDivision *division)
{
    const VhpFleet *fleet = rounds->fleet;
    int64_t period_ms = valid_seconds(fleet->config) * 1000 / REPEATS_PER_LEASE;
    bool repeat = division->now_ms >= rounds->repeated_ms + period_ms;
    bool owes_grants = false, can_lapse = false;

    for (guint i = 0; i < fleet->vms->len; i++) {
        VhpVm *vm = fleet->vms->pdata[i];

        /* A grant replaces the one before, so there is no use in a queue. */
        if (vhp_channel_is_backlogged(vm->channel)) {
            owes_grants = true;
        } else {
            can_lapse |= send_grant(vm, fleet->config, division,
                                    &division->vms[i], repeat);
        }
    }
    if (repeat) {
        rounds->repeated_ms = division->now_ms;
    }
    period_ms -= division->now_ms - rounds->repeated_ms;
    if (owes_grants) {
        return MIN(period_ms, TICK_MS);
    }
    return can_lapse ? period_ms : -1;
}

static bool any_node_is_scarce(const VhpFleet *fleet)
{
    for (uint32_t node = 0; node < VHP_LINK_MAX_NODES; node++) {
        if (vhp_node_is_scarce(&fleet->scarcity[node])) {
            return true;
        }
    }
    return false;
}

/* Returns the milliseconds until the next, or -1 if only news can cause one. */
static int64_t play_round(VhpRounds *rounds)
{
    VhpFleet *fleet = rounds->fleet;
    const VhpConfig *config = fleet->config;
    GPtrArray *vms = fleet->vms;
    g_autofree VhpVmShare *shares = g_new(VhpVmShare, vms->len);
    g_autofree VhpClaim **claims = g_new(VhpClaim *, vms->len);
    g_autofree VhpParty **parties = g_new(VhpParty *, vms->len);
    VhpDivision division = {
        .vms = shares,
        .count = vms->len,
        .claims = claims,
        .parties = parties,
        .limit = vhp_fleet_limit(fleet),
        .cpu_permille =
            config->cpu_percent == VHP_UNSET ?
                vhp_default_cpu_permille(sysconf(_SC_NPROCESSORS_CONF)) :
                config->cpu_percent * 10,
        .tau_percent = config->tau_percent,
        .now_ms = vhp_monotonic_ms(),
    };
    int64_t delay_ms;

    for (guint i = 0; i < vms->len; i++) {
        shares[i] = share_of(vms->pdata[i]);
    }
    vhp_division_share(&division);

    bool watch_host = division.starved_nodes || any_node_is_scarce(fleet) ||
                      (vms->len && config->compact);

    if (watch_host) {
        vhp_host_memory(fleet->options.root, &fleet->memory, NULL);
        for (uint32_t node = 0; node < VHP_LINK_MAX_NODES; node++) {
            ease_scarcity(fleet, &division, node);
            vhp_compactor_consider(rounds->compactor, node,
                                   division.wanted[node]);
        }
    }
    delay_ms = send_grants(rounds, &division);
    if (watch_host || (vms->len && division.limit != VHP_UNLIMITED)) {
        return delay_ms < 0 ? TICK_MS : MIN(delay_ms, TICK_MS);
    }
    return delay_ms;
}

static void schedule(VhpRounds *rounds, unsigned delay_ms);

static gboolean on_round_due(void *data)
{
    VhpRounds *rounds = data;
    uint64_t started_ns = vhp_thread_cpu_ns();
    int64_t delay_ms;

    rounds->source = 0;
    /* Shares among only some of the VMs would have to be undone again. */
    if (vhp_registry_awaited(rounds->fleet->registry)) {
        schedule(rounds, MAX_DELAY_MS);
        return G_SOURCE_REMOVE;
    }
    delay_ms = play_round(rounds);
    if (delay_ms >= 0) {
        schedule(rounds, delay_ms);
    }
    rounds->after_each(rounds->opaque);
    rounds->count++;
    rounds->cpu_ns += vhp_thread_cpu_ns() - started_ns;
    return G_SOURCE_REMOVE;
}

static void schedule(VhpRounds *rounds, unsigned delay_ms)
{
    int64_t due_ms = vhp_monotonic_ms() + delay_ms;

    if (!rounds->source || due_ms < rounds->due_ms) {
        g_clear_handle_id(&rounds->source, g_source_remove);
        rounds->source = g_timeout_add(delay_ms, on_round_due, rounds);
        rounds->due_ms = due_ms;
    }
}

void vhp_round_request(VhpRounds *rounds)
{
    schedule(rounds, MIN(MIN_DELAY_MS + rounds->fleet->vms->len, MAX_DELAY_MS));
}

void vhp_rounds_stop(VhpRounds *rounds)
{
    g_clear_handle_id(&rounds->source, g_source_remove);
}

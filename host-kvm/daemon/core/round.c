/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "core/round.h"

#include <unistd.h>

#include "io/clock.h"
#include "io/log.h"

/* A busy host gathers reports for longer, which bounds the daemon's load. */
#define MIN_DELAY_MS 20
#define MAX_DELAY_MS 250
#define TICK_MS 1000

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

static void send_grant(VhpVm *vm, const VhpConfig *config,
                       const VhpDivision *division, const VhpVmShare *share)
{
    VhpLinkNodeGrant items[VHP_LINK_MAX_NODES];
    VhpLinkGrant fixed = {
        .flags = (vm->settings.trust_guest ? 0 : VHP_GRANT_F_DISTRUST) |
                 (vm->regions ? VHP_GRANT_F_HOST_HEAT : 0),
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
        .promote = setting_for_launcher(vm->settings.promote),
        .weight = share->weight,
        .weight_source = vhp_vm_weight_source(vm),
    };
    size_t count = vhp_division_grant(division, share, &fixed, items);

    fixed.budget_source = vhp_vm_budget_source(vm);

    g_autoptr(GBytes) bytes =
        vhp_message_build(VHP_LINK_GRANT, &fixed, items, count);

    if (!vm->grant || !g_bytes_equal(vm->grant, bytes)) {
        vhp_channel_send(vm->channel, g_bytes_get_data(bytes, NULL),
                         g_bytes_get_size(bytes));
        g_clear_pointer(&vm->grant, g_bytes_unref);
        vm->grant = g_steal_pointer(&bytes);
    }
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

/* Returns whether the next round depends on time as well as on reports. */
static bool play_round(VhpFleet *fleet, VhpCompactor *compactor)
{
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
    bool owes_grants = false;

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
            vhp_compactor_consider(compactor, node, division.wanted[node]);
        }
    }
    for (guint i = 0; i < vms->len; i++) {
        VhpVm *vm = vms->pdata[i];

        /* A grant replaces the one before, so there is no use in a queue. */
        if (vhp_channel_is_backlogged(vm->channel)) {
            owes_grants = true;
        } else {
            send_grant(vm, config, &division, &shares[i]);
        }
    }
    return watch_host || owes_grants ||
           (vms->len && vhp_fleet_limit(fleet) != VHP_UNLIMITED);
}

static void schedule(VhpRounds *rounds, unsigned delay_ms);

static gboolean on_round_due(void *data)
{
    VhpRounds *rounds = data;
    uint64_t started_ns = vhp_thread_cpu_ns();

    rounds->source = 0;
    /* Shares among only some of the VMs would have to be undone again. */
    if (vhp_registry_awaited(rounds->fleet->registry)) {
        schedule(rounds, MAX_DELAY_MS);
        return G_SOURCE_REMOVE;
    }
    if (play_round(rounds->fleet, rounds->compactor)) {
        schedule(rounds, TICK_MS);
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

/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "heat-map.h"

#include "lib/arith.h"

/* The first sample is short and flushes nothing, so the second counts too. */
#define FIRST_SAMPLES 2
/* The sample that found a change, and enough to push it out of the history */
#define MAX_UNSETTLED_SAMPLES (VHP_HISTORY_SAMPLES + 1)
/* Sweeps start this far apart. Each that finds no change adds half a sample. */
#define MIN_SAMPLES_PER_SWEEP 4
#define MAX_SAMPLES_PER_SWEEP 16
/*
 * KVM flushes the whole TLB of a VM when it drops any mapping. A frame that was
 * just used very likely has one, so a few such frames are enough for all.
 */
#define USED_FRAMES_TO_FLUSH 4

/* This keeps observer and daemon under 1% of a CPU for a small VM. */
#define BASE_PERMILLE 4
#define FRAMES_PER_PERMILLE 2048
#define FOLLOW_UP_SAVED_MS (2 * 3600 * 1000)

size_t vhp_heat_map_bytes(uint64_t count)
{
    return sizeof(VhpHeatMap) + count * sizeof(VhpFrameHeat);
}

static bool is_settled(const VhpFrameHeat *frame)
{
    return frame->history.samples && !frame->unsettled_samples;
}

static bool is_known(const VhpFrameHeat *frame)
{
    return frame->history.samples == VHP_HISTORY_SAMPLES;
}

static bool was_just_used(const VhpFrameHeat *frame)
{
    return frame->found & VHP_FOUND_F_USED;
}

static bool is_unused(const VhpFrameHeat *frame)
{
    return vhp_history_heat(&frame->history) == VHP_HEAT_COLD;
}

/*
 * KSM may have merged a split frame, so only repeated use counts there. But a
 * partial look often misses sparse use, so repeated use then makes the frame
 * hot. That gets it a huge page, on which its heat can be measured exactly.
 */
static uint8_t heat_of(const VhpFrameHeat *frame)
{
    uint8_t heat = vhp_history_heat(&frame->history);

    if (!(frame->found & VHP_FOUND_F_SPLIT)) {
        return heat;
    }
    if (vhp_heat_of_history(frame->history.bits) < VHP_HEAT_WARM) {
        return is_known(frame) ? VHP_HEAT_COLD : VHP_HEAT_UNKNOWN;
    }
    return frame->found & VHP_FOUND_F_PARTIAL ? vhp_max(heat, VHP_HEAT_HOT) :
                                                heat;
}

int64_t vhp_heat_map_due_ms(const VhpHeatMap *map, VhpPass pass)
{
    if (pass == VHP_PASS_FOLLOW_UP) {
        return map->settled < map->count ? 0 : INT64_MAX;
    }
    if (!map->settled) {
        return INT64_MAX;
    }
    return map->next[pass] ? 0 : map->sweep_at_ms;
}

uint32_t vhp_look_cost(uint8_t asked, uint8_t found)
{
    return asked & VHP_LOOK_F_CLOSE && found & VHP_FOUND_F_SPLIT ?
               VHP_CLOSE_LOOK_COST :
               1;
}

/* Follow-ups go round and round, since they are due while any is left. */
static uint64_t first_of(const VhpHeatMap *map, VhpPass pass)
{
    uint64_t index = map->next[pass];

    while (pass == VHP_PASS_FOLLOW_UP && map->settled < map->count &&
           is_settled(&map->frames[index])) {
        index = (index + 1) % map->count;
    }
    return index;
}

size_t vhp_heat_map_choose(VhpHeatMap *map, VhpPass pass, uint32_t sample_ms,
                           int64_t now_ms, uint32_t *room, VhpLook *looks)
{
    uint64_t index = first_of(map, pass);
    unsigned flushed = 0;
    size_t count = 0;

    if (!map->chosen_ms || (pass == VHP_PASS_SWEEP && !index)) {
        uint64_t samples =
            vhp_min(MIN_SAMPLES_PER_SWEEP + map->stable_sweeps / 2,
                    MAX_SAMPLES_PER_SWEEP);

        map->sweep_at_ms = now_ms + (int64_t)(sample_ms * samples);
        map->stable_sweeps++;
    }
    for (; index < map->count && *room; index++) {
        const VhpFrameHeat *frame = &map->frames[index];
        uint8_t asked = is_unused(frame) ? 0 : VHP_LOOK_F_CLOSE;

        if (is_settled(frame) != (pass == VHP_PASS_SWEEP)) {
            continue;
        }
        if (frame->found & VHP_FOUND_F_HUGE && flushed < USED_FRAMES_TO_FLUSH) {
            asked |= VHP_LOOK_F_FLUSH;
            flushed += was_just_used(frame);
        }
        looks[count++] = (VhpLook){ .index = index, .asked = asked };
        *room = vhp_excess(*room, vhp_look_cost(asked, frame->found));
    }
    map->next[pass] = index < map->count ? index : 0;
    map->chosen_ms = now_ms;
    return count;
}

uint8_t vhp_heat_map_record(VhpHeatMap *map, const VhpLook *look,
                            unsigned alpha_percent)
{
    VhpFrameHeat *frame = &map->frames[look->index];
    uint8_t heat;

    map->settled -= is_settled(frame);
    map->known -= is_known(frame);
    frame->found = look->found;
    /* KSM has just started, and would not wait for a whole history. */
    if (frame->history.samples < FIRST_SAMPLES && was_just_used(frame) &&
        frame->found & VHP_FOUND_F_HUGE) {
        vhp_history_fill(&frame->history);
    }
    vhp_history_record(&frame->history, was_just_used(frame), alpha_percent);
    heat = heat_of(frame);

    if (is_unused(frame) || (heat >= VHP_HEAT_HOT && was_just_used(frame)) ||
        ++frame->unsettled_samples == MAX_UNSETTLED_SAMPLES) {
        frame->unsettled_samples = 0;
    }
    if (!is_settled(frame)) {
        map->stable_sweeps = 0;
    }
    map->settled += is_settled(frame);
    map->known += is_known(frame);
    return heat;
}

VhpPass vhp_heat_map_payer(const VhpHeatMap *map, VhpPass pass)
{
    return map->known < map->count ? pass : VHP_PASS_SWEEP;
}

VhpCpuShare vhp_pass_share(VhpPass pass, uint64_t frames)
{
    return (VhpCpuShare){
        .permille = vhp_min(BASE_PERMILLE + frames / FRAMES_PER_PERMILLE, 1000),
        .saved_ms = pass == VHP_PASS_FOLLOW_UP ? FOLLOW_UP_SAVED_MS : 0,
    };
}

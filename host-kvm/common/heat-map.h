/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The heat of one VM's frames as the host observes it, and which of them to
 * look at next. One sample covers only a part of a large host.
 *
 * A frame is settled once its heat is clear. A sweep then visits it now and
 * again. A new frame, or one in which a sweep finds a change, gets follow-ups:
 * it is looked at in consecutive samples until it is settled again.
 */
#ifndef VHP_HEAT_MAP_H
#define VHP_HEAT_MAP_H

#include <stddef.h>

#include "lib/pace.h"
#include "lib/history.h"

/* The most frames in one sample, of all VMs together */
#define VHP_SAMPLE_FRAMES 32768
/* A close look at a frame of base pages counts as this many frames. */
#define VHP_CLOSE_LOOK_COST 8

/* If the frame has base pages, check many of them. */
#define VHP_LOOK_F_CLOSE (1 << 0)
/* If the frame is huge, make the guest's next access to it miss the TLB. */
#define VHP_LOOK_F_FLUSH (1 << 1)

#define VHP_FOUND_F_USED (1 << 0)
#define VHP_FOUND_F_HUGE (1 << 1)
#define VHP_FOUND_F_SPLIT (1 << 2) /* it has base pages */
/* Even a close look checks too few of those pages to find every use. */
#define VHP_FOUND_F_PARTIAL (1 << 3)

/* One frame in one sample */
typedef struct VhpLook {
    uint64_t index; /* in the map */
    uint64_t address; /* in the VM's process; the map does not use it */
    uint8_t asked; /* VHP_LOOK_F_* */
    uint8_t found; /* VHP_FOUND_F_* */
} VhpLook;

/* How many frames a look counts as */
uint32_t vhp_look_cost(uint8_t asked, uint8_t found);

typedef enum VhpPass {
    VHP_PASS_FOLLOW_UP,
    VHP_PASS_SWEEP,
    VHP_PASS_COUNT,
} VhpPass;

typedef struct VhpFrameHeat {
    VhpHistory history;
    uint8_t unsettled_samples; /* in a row, up to the last one */
    uint8_t found; /* by the last sample */
} VhpFrameHeat;

typedef struct VhpHeatMap {
    uint64_t count;
    uint64_t settled; /* how many of the frames are */
    uint64_t known; /* how many have a whole history */
    uint64_t next[VHP_PASS_COUNT]; /* the frame at which each pass goes on */
    uint64_t stable_sweeps; /* since a frame last changed */
    int64_t chosen_ms; /* when it last had a part in a sample */
    int64_t sweep_at_ms; /* the earliest start of the next sweep */
    VhpFrameHeat frames[];
} VhpHeatMap;

/* A map starts as this many zero bytes, with its count set. */
size_t vhp_heat_map_bytes(uint64_t count);

/* From when on a pass has frames to look at, or INT64_MAX */
int64_t vhp_heat_map_due_ms(const VhpHeatMap *map, VhpPass pass);

/*
 * Chooses the next frames of a pass, in ascending order, and returns how many.
 * It takes their cost from *@room. @looks must hold *@room items.
 */
size_t vhp_heat_map_choose(VhpHeatMap *map, VhpPass pass, uint32_t sample_ms,
                           int64_t now_ms, uint32_t *room, VhpLook *looks);

/* Returns the frame's new heat, on the scale of the wire formats. */
uint8_t vhp_heat_map_record(VhpHeatMap *map, const VhpLook *look,
                            unsigned alpha_percent);

/*
 * The pass whose share pays for a sample of @pass. Follow-ups have their own
 * only while frames are new. Later they put the next sweep off instead, so they
 * never wait, yet frames whose use keeps changing cost no more than others.
 */
VhpPass vhp_heat_map_payer(const VhpHeatMap *map, VhpPass pass);

/* The CPU time that a pass may take for all VMs, which have @frames in all */
VhpCpuShare vhp_pass_share(VhpPass pass, uint64_t frames);

#endif

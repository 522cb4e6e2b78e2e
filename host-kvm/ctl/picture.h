/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A VM's frames as a grid of cells. */
#ifndef VHP_PICTURE_H
#define VHP_PICTURE_H

#include "command.h"

#define VHP_PICTURE_COLUMNS 64

typedef enum VhpShade {
    VHP_SHADE_GUEST_ONLY,
    VHP_SHADE_HOST_ONLY,
    VHP_SHADE_ALIGNED,
    VHP_SHADE_BOOKED,
    VHP_SHADE_HOST_HUGE, /* and the guest's side is unknown */
    VHP_SHADE_MERGEABLE,
    VHP_SHADE_BASE,
    /* By heat, each on host base pages and then on a host huge page */
    VHP_SHADE_HOT_BASE,
    VHP_SHADE_HOT_HUGE,
    VHP_SHADE_WARM_BASE,
    VHP_SHADE_WARM_HUGE,
    VHP_SHADE_UNKNOWN_BASE,
    VHP_SHADE_UNKNOWN_HUGE,
    VHP_SHADE_COLD_BASE,
    VHP_SHADE_COLD_HUGE,
    VHP_SHADE_UNBACKED,
    VHP_SHADE_COUNT,
} VhpShade;

typedef struct VhpCell {
    uint64_t first; /* frame */
    VhpShade shade; /* of most of its frames; ties go to the lowest */
} VhpCell;

/* Holes in guest memory take no cells. */
typedef struct VhpPicture {
    GArray *cells;
    uint64_t frames_per_cell;
    uint64_t totals[VHP_SHADE_COUNT];
} VhpPicture;

/* The two views of one of the admin protocol's run objects */
typedef VhpShade VhpShadeFunc(JsonObject *run);
VhpShadeFunc vhp_shade_without_ksm, vhp_shade_of_pages;
VhpShadeFunc vhp_shade_of_heat;

VhpPicture *vhp_picture_new(const GPtrArray *runs, uint64_t max_cells,
                            VhpShadeFunc *shade_of);
void vhp_picture_free(VhpPicture *picture);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(VhpPicture, vhp_picture_free)

char *vhp_picture_text(const VhpPicture *picture, const char *name,
                       bool colour);
char *vhp_picture_svg(const VhpPicture *picture, const char *name);

#endif

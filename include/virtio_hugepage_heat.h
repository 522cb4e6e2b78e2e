/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one scale of heat, and its thresholds. The guest's driver, the engine and
 * the daemon all use it, so that they agree on which frames are warm or hot.
 *
 * A frame that was used in any of its last eight samples has a heat from
 * VHP_HEAT_USED to VHP_HEAT_MAX, in proportion to the number of those samples.
 */
#ifndef VIRTIO_HUGEPAGE_HEAT_H
#define VIRTIO_HUGEPAGE_HEAT_H

#define VHP_HEAT_SAMPLES	8

#define VHP_HEAT_UNKNOWN	0
#define VHP_HEAT_COLD		1
#define VHP_HEAT_USED		64
/* From three samples on. A single pass over memory can show in two. */
#define VHP_HEAT_WARM		124
/* From six samples on, which is what Ingens (section 4.1) calls frequent */
#define VHP_HEAT_HOT		196
#define VHP_HEAT_MAX		255

/*
 * Converts the driver's access history, which has a bit for each sample and is
 * what the virtio protocol carries. Its values for unknown and cold stay.
 */
static inline unsigned char vhp_heat_of_history(unsigned char history)
{
	unsigned int samples = 0;

	if (history <= VHP_HEAT_COLD)
		return history;
	for (; history; history &= history - 1)
		samples++;
	return VHP_HEAT_USED +
	       (VHP_HEAT_MAX - VHP_HEAT_USED) * samples / VHP_HEAT_SAMPLES;
}

#endif

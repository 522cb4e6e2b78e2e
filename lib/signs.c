/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/signs.h"

#include <string.h>

#include "lib/arith.h"
#include "lib/procfs.h"

/* Half a frame. QEMU's own heap causes smaller changes all the time. */
#define RESIDENT_STEP_PAGES 256

uint64_t vhp_signs_read_host(VhpReadFunc *read, void *opaque)
{
    static const char *const settings[][2] = {
        { "sys/kernel/mm/ksm", "run" },
        { VHP_THP_FOLDER, "enabled" },
        { VHP_THP_FOLDER, "shmem_enabled" },
        { VHP_THP_FOLDER "/hugepages-2048kB", "enabled" },
    };
    g_autofree char *vmstat = read(opaque, "proc", "vmstat");
    uint64_t sign;

    if (!vhp_procfs_field(vmstat, "thp_split_pmd", &sign)) {
        return 0;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_autofree char *text = read(opaque, settings[i][0], settings[i][1]);

        sign = sign * G_MAXINT32 + g_str_hash(text ?: "");
    }
    return sign ?: 1;
}

uint64_t vhp_signs_read_resident(VhpReadFunc *read, void *opaque,
                                 const char *process)
{
    g_autofree char *statm = read(opaque, process, "statm");
    const char *second = statm ? strchr(statm, ' ') : NULL;

    return second ? g_ascii_strtoull(second, NULL, 10) : 0;
}

bool vhp_signs_have_changed(VhpSigns *last, VhpSigns now)
{
    uint64_t distance = vhp_max(now.resident_pages, last->resident_pages) -
                        vhp_min(now.resident_pages, last->resident_pages);
    bool changed = !vhp_signs_are_known(now) || now.host != last->host ||
                   distance >= RESIDENT_STEP_PAGES;

    if (changed) {
        *last = now;
    }
    return changed;
}

/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "kernel-features.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "lib/procfs.h"
#include "lib/text.h"

bool vhp_kernel_can_scan(const char *root, GError **error)
{
    g_autofree char *path = g_build_filename(root, "proc/self/pagemap", NULL);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool can_scan;

    if (fd < 0) {
        return vhp_fail(error, "/proc/self/pagemap cannot be opened: %s",
                        g_strerror(errno));
    }
    can_scan = vhp_procfs_can_scan(fd);
    close(fd);
    return can_scan;
}

static char *thp_choice(const char *root, const char *folder,
                        const char *setting)
{
    g_autofree char *text =
        vhp_procfs_read(root, NULL, VHP_THP_FOLDER "/%s%s", folder, setting);

    return vhp_procfs_choice(text);
}

char *vhp_kernel_thp_mode(const char *root, const char *setting, bool *sized)
{
    g_autofree char *general = thp_choice(root, "", setting);
    g_autofree char *own = thp_choice(root, "hugepages-2048kB/", setting);

    /* Only the general setting has "deny", which overrules every size. */
    *sized =
        own && !g_str_equal(own, "inherit") && g_strcmp0(general, "deny") != 0;
    return *sized ? g_steal_pointer(&own) : g_steal_pointer(&general);
}

VhpStep vhp_kernel_thp_step(const char *root)
{
    bool sized;
    g_autofree char *mode = vhp_kernel_thp_mode(root, "enabled", &sized);

    if (g_strcmp0(mode, "never") != 0) {
        return VHP_STEP_NONE;
    }
    return sized ? VHP_STEP_ENABLE_THP_2M : VHP_STEP_ENABLE_THP;
}

static bool exists(const char *root, const char *name)
{
    g_autofree char *path = g_build_filename(root, name, NULL);

    return g_file_test(path, G_FILE_TEST_EXISTS);
}

VhpTrackers vhp_kernel_trackers(const char *root)
{
    static const char *const modules[] = { "damon_stat", "damon_reclaim",
                                           "damon_lru_sort" };
    VhpTrackers trackers = {
        .idle_pages = exists(root, "sys/kernel/mm/page_idle/bitmap"),
        .damon = exists(root, "sys/kernel/mm/damon/admin"),
    };

    for (size_t i = 0; i < G_N_ELEMENTS(modules); i++) {
        g_autofree char *enabled = vhp_procfs_read(
            root, NULL, "sys/module/%s/parameters/enabled", modules[i]);

        if (!trackers.damon_holder && !g_strcmp0(enabled, "Y")) {
            trackers.damon_holder = modules[i];
        }
    }
    return trackers;
}

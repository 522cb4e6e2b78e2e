/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "mappings.h"

#include <stdio.h>
#include <string.h>

#include "lib/procfs.h"

/* No ROM is as large. */
#define MIN_RAM_BYTES (UINT64_C(16) << 20)
/* Linux takes no smaller DIMM, and video memory is seldom as large. */
#define MIN_PLUGGED_BYTES (UINT64_C(128) << 20)

/* One of QEMU's blocks. Advice may have cut it into several mappings. */
typedef struct Block {
    uint64_t start;
    uint64_t end;
    VhpRamUsage usage;
    char device[24]; /* of its file, as mountinfo writes it */
    bool hugetlb;
    bool writable;
    bool is_file;
    bool private;
    bool guarded; /* a page without any access follows */
    bool has_flags;
    bool advised;
    bool unforked;
    bool taken;
} Block;

static uint64_t bytes_in(const char *line, const char *key)
{
    uint64_t kib;

    return vhp_procfs_field(line, key, &kib) ? kib << 10 : 0;
}

/* A heading reads "7f00-7f40 rw-p 00000000 00:01 1234 /path". */
static bool read_heading(const char *line, Block *block, bool *is_guard)
{
    char start[17], end[17], access[5], major[9], minor[9], inode[21];

    if (sscanf(line,
               "%16[0-9a-f]-%16[0-9a-f] %4s %*s %8[0-9a-f]:%8[0-9a-f] %20s",
               start, end, access, major, minor, inode) != 6) {
        return false;
    }
    *block = (Block){
        .start = g_ascii_strtoull(start, NULL, 16),
        .end = g_ascii_strtoull(end, NULL, 16),
        .writable = g_str_has_prefix(access, "rw-"),
        .is_file = !g_str_equal(inode, "0"),
        .private = g_str_has_suffix(access, "p"),
    };
    g_snprintf(block->device, sizeof(block->device), "%u:%u",
               (unsigned)g_ascii_strtoull(major, NULL, 16),
               (unsigned)g_ascii_strtoull(minor, NULL, 16));
    *is_guard = g_str_has_prefix(access, "---");
    return true;
}

static void read_detail(const char *line, Block *block)
{
    uint64_t hugetlb =
        bytes_in(line, "Shared_Hugetlb") + bytes_in(line, "Private_Hugetlb");

    block->usage.size += bytes_in(line, "Size");
    block->usage.resident += bytes_in(line, "Rss") + hugetlb;
    block->usage.huge += bytes_in(line, "AnonHugePages") +
                         bytes_in(line, "ShmemPmdMapped") +
                         bytes_in(line, "FilePmdMapped") + hugetlb;
    block->usage.hugetlb += hugetlb;
    /* QEMU's translated code has the same advice, but is executable. */
    if (g_str_has_prefix(line, "VmFlags:")) {
        bool data = !strstr(line, " ex") && !strstr(line, " io");

        block->has_flags = true;
        block->unforked = data && strstr(line, " dc");
        block->advised = data && (strstr(line, " hg") || strstr(line, " ht") ||
                                  (block->unforked && strstr(line, " nh")));
        block->hugetlb = strstr(line, " ht");
    }
}

static void add_usage(VhpRamUsage *sum, const VhpRamUsage *part)
{
    sum->size += part->size;
    sum->resident += part->resident;
    sum->huge += part->huge;
    sum->hugetlb += part->hugetlb;
    sum->obstacle = sum->obstacle ?: part->obstacle;
}

static Block *last_of(GArray *blocks)
{
    return blocks->len ? &g_array_index(blocks, Block, blocks->len - 1) : NULL;
}

static void add_mapping(GArray *blocks, const Block *mapping)
{
    Block *last = last_of(blocks);

    if (mapping->has_flags ? !mapping->advised && !mapping->unforked :
                             !mapping->writable) {
        return;
    }
    if (last && last->end && last->end == mapping->start) {
        last->end = mapping->end;
        add_usage(&last->usage, &mapping->usage);
    } else {
        g_array_append_vals(blocks, mapping, 1);
    }
}

static GArray *read_blocks(const char *text)
{
    GArray *blocks = g_array_new(false, false, sizeof(Block));
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    Block mapping = { 0 }, next;
    bool is_guard;

    for (char **line = lines; *line; line++) {
        if (!read_heading(*line, &next, &is_guard)) {
            read_detail(*line, &mapping);
            continue;
        }
        add_mapping(blocks, &mapping);
        if (is_guard && blocks->len && last_of(blocks)->end == next.start) {
            last_of(blocks)->guarded = true;
        }
        mapping = next;
    }
    add_mapping(blocks, &mapping);
    return blocks;
}

bool vhp_mappings_look_like_qemu(const char *maps_or_smaps)
{
    g_autoptr(GArray) blocks = read_blocks(maps_or_smaps);

    for (guint i = 0; i < blocks->len; i++) {
        const Block *block = &g_array_index(blocks, Block, i);

        if (block->guarded && block->end - block->start >= MIN_RAM_BYTES &&
            (!block->has_flags || (block->advised && block->unforked))) {
            return true;
        }
    }
    return false;
}

/*
 * Takes the block that is most like the backend, or returns NULL. Linux maps
 * from the top down, so of equal blocks the last was made first.
 */
static const Block *take_block(GArray *blocks, const VhpQemuBackend *backend)
{
    Block *best = NULL;

    for (guint i = 0; i < blocks->len; i++) {
        Block *block = &g_array_index(blocks, Block, i);

        if (!block->taken && block->usage.size == backend->size &&
            (!best || block->is_file == backend->is_file ||
             best->is_file != backend->is_file)) {
            best = block;
        }
    }
    if (best) {
        best->taken = true;
    }
    return best;
}

/* RAM that was plugged in later, or that only a configuration file names */
static void add_unnamed_ram(VhpRamUsage *ram, const GArray *blocks)
{
    const Block *largest = NULL;

    for (guint i = 0; i < blocks->len; i++) {
        const Block *block = &g_array_index(blocks, Block, i);

        if (block->taken) {
            continue;
        }
        if (block->usage.size >= MIN_PLUGGED_BYTES) {
            add_usage(ram, &block->usage);
        } else if (!largest || block->usage.size > largest->usage.size) {
            largest = block;
        }
    }
    if (!ram->size && largest) {
        *ram = largest->usage;
    }
}

/* A memfd's file system is mounted nowhere. */
static VhpObstacle obstacle_of(const Block *block, const char *mountinfo)
{
    g_autofree char *on_disk = NULL;

    if (!block->is_file || block->hugetlb) {
        return VHP_OBSTACLE_NONE;
    }
    on_disk =
        g_strdup_printf("^\\d+ \\d+ %s .* - (?!(dev)?tmpfs )", block->device);
    if (g_regex_match_simple(on_disk, mountinfo,
                             G_REGEX_MULTILINE | G_REGEX_RAW, 0)) {
        return VHP_OBSTACLE_DISK_FILE;
    }
    return block->private ? VHP_OBSTACLE_PRIVATE_FILE : VHP_OBSTACLE_NONE;
}

VhpRamUsage vhp_mappings_guest_ram(const char *smaps, const char *mountinfo,
                                   const char *cmdline, size_t size)
{
    g_autoptr(GArray) backends = vhp_qemu_backends(cmdline, size);
    g_autoptr(GArray) blocks = read_blocks(smaps);
    VhpRamUsage ram = { 0 };

    for (guint i = 0; i < blocks->len; i++) {
        Block *block = &g_array_index(blocks, Block, i);

        block->usage.obstacle = obstacle_of(block, mountinfo);
    }
    for (guint i = 0; i < backends->len; i++) {
        const VhpQemuBackend *backend =
            &g_array_index(backends, VhpQemuBackend, i);
        const Block *block = take_block(blocks, backend);

        if (block && backend->is_ram) {
            add_usage(&ram, &block->usage);
        }
    }
    if (!ram.size || vhp_qemu_can_grow(cmdline, size)) {
        add_unnamed_ram(&ram, blocks);
    }
    return ram;
}

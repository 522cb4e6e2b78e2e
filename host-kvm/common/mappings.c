/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "mappings.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "lib/guest-ram.h"
#include "lib/procfs.h"
#include "lib/text.h"

/* One block of memory. Advice may have cut it into several mappings. */
typedef struct Block {
    uint64_t start;
    uint64_t end;
    VhpRamUsage usage;
    uint64_t inode;
    bool no_thp;
    bool is_libc; /* the heap or the stack */
    dev_t device; /* of its file */
    uint64_t offset; /* in its file */
    VhpBlockFacts facts;
    bool hugetlb;
    bool writable;
    bool read_only;
    bool private;
    bool guarded; /* a page without any access follows */
    bool has_flags;
    bool advised;
    bool unforked;
} Block;

static uint64_t bytes_in(const char *line, const char *key)
{
    uint64_t kib;

    return vhp_procfs_field(line, key, &kib) ? kib << 10 : 0;
}

/* A heading reads "7f00-7f40 rw-p 00000000 00:01 1234 /path". */
static bool read_heading(const char *line, Block *block, bool *is_guard)
{
    char start[17], end[17], access[5], offset[17], major[9], minor[9],
        inode[21];

    if (sscanf(line,
               "%16[0-9a-f]-%16[0-9a-f] %4s %16s %8[0-9a-f]:%8[0-9a-f] %20s",
               start, end, access, offset, major, minor, inode) != 7) {
        return false;
    }
    *block = (Block){
        .start = g_ascii_strtoull(start, NULL, 16),
        .end = g_ascii_strtoull(end, NULL, 16),
        .offset = g_ascii_strtoull(offset, NULL, 16),
        .inode = g_ascii_strtoull(inode, NULL, 10),
        .is_libc = g_str_has_suffix(line, "[heap]") ||
                   g_str_has_suffix(line, "[stack]"),
        .facts.is_file = !g_str_equal(inode, "0"),
        .writable = g_str_has_prefix(access, "rw-"),
        .read_only = g_str_has_prefix(access, "r--"),
        .private = g_str_has_suffix(access, "p"),
    };
    block->facts.is_named_file =
        block->facts.is_file && !g_str_has_suffix(line, " (deleted)");
    block->device = makedev(g_ascii_strtoull(major, NULL, 16),
                            g_ascii_strtoull(minor, NULL, 16));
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
        block->no_thp = strstr(line, " nh");
        block->writable &= data;
        block->hugetlb = strstr(line, " ht");
        block->usage.mergeable = strstr(line, " mg");
        block->facts.is_named_file &= !block->hugetlb;
    }
}

static void add_usage(VhpRamUsage *sum, const VhpRamUsage *part)
{
    sum->size += part->size;
    sum->resident += part->resident;
    sum->huge += part->huge;
    sum->hugetlb += part->hugetlb;
    sum->mergeable |= part->mergeable;
    sum->misplaced |= part->misplaced;
    sum->obstacle = sum->obstacle ?: part->obstacle;
}

static Block *last_of(GArray *blocks)
{
    return blocks->len ? &g_array_index(blocks, Block, blocks->len - 1) : NULL;
}

typedef bool Filter(const Block *mapping);

static bool may_be_qemus_block(const Block *mapping)
{
    return !mapping->read_only &&
           (mapping->has_flags ? mapping->advised || mapping->unforked :
                                 mapping->writable);
}

/* Other VMMs do not mark guest RAM, so any large mapping of data counts. */
static bool may_be_any_vmms_ram(const Block *mapping)
{
    return mapping->writable && !mapping->is_libc &&
           mapping->end - mapping->start >= VHP_MIN_RAM_BYTES;
}

static void add_mapping(GArray *blocks, const Block *mapping, Filter *accepts)
{
    Block *last = last_of(blocks);

    if (!accepts(mapping)) {
        return;
    }
    if (last && last->end && last->end == mapping->start &&
        last->inode == mapping->inode) {
        last->no_thp |= mapping->no_thp;
        last->end = mapping->end;
        add_usage(&last->usage, &mapping->usage);
    } else {
        g_array_append_vals(blocks, mapping, 1);
    }
}

static GArray *read_blocks(const char *text, Filter *accepts)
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
        add_mapping(blocks, &mapping, accepts);
        if (is_guard && blocks->len && last_of(blocks)->end == next.start) {
            last_of(blocks)->guarded = true;
        }
        mapping = next;
    }
    add_mapping(blocks, &mapping, accepts);
    return blocks;
}

bool vhp_mappings_look_like_qemu(const char *maps_or_smaps)
{
    g_autoptr(GArray) blocks = read_blocks(maps_or_smaps, may_be_qemus_block);

    for (guint i = 0; i < blocks->len; i++) {
        const Block *block = &g_array_index(blocks, Block, i);

        if (block->guarded && block->end - block->start >= VHP_MIN_RAM_BYTES &&
            (!block->has_flags || (block->advised && block->unforked))) {
            return true;
        }
    }
    return false;
}

bool vhp_mappings_use_kvm(const char *maps_or_smaps)
{
    /* The first test is only quicker. A file's name could pass it. */
    return strstr(maps_or_smaps, " anon_inode:kvm-vcpu") &&
           g_regex_match_simple("^(\\S+ ){5} *anon_inode:kvm-vcpu",
                                maps_or_smaps, G_REGEX_MULTILINE | G_REGEX_RAW,
                                0);
}

uint64_t vhp_mappings_digest(const char *maps)
{
    g_autoptr(GArray) blocks = read_blocks(maps, may_be_any_vmms_ram);
    uint64_t digest = 0;

    for (guint i = 0; i < blocks->len; i++) {
        const Block *block = &g_array_index(blocks, Block, i);

        digest = digest * 31 + (block->start ^ block->inode);
    }
    return digest;
}

/* A memfd's file system is mounted nowhere. */
static bool is_on_disk(const Block *block, const char *mountinfo)
{
    g_autofree char *pattern =
        g_strdup_printf("^\\d+ \\d+ %u:%u .* - (?!(dev)?tmpfs )",
                        major(block->device), minor(block->device));

    return g_regex_match_simple(pattern, mountinfo,
                                G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

/*
 * A file is judged by its offset. Stock QEMU maps it at any page boundary, but
 * the launcher and our QEMU put that right.
 */
static VhpObstacle obstacle_of(const Block *block, const VhpRamFinder *finder,
                               const char *mountinfo)
{
    bool is_file = block->facts.is_file;

    if (is_file && !block->hugetlb && is_on_disk(block, mountinfo)) {
        return VHP_OBSTACLE_DISK_FILE;
    }
    if (is_file && !block->hugetlb && block->private) {
        return VHP_OBSTACLE_PRIVATE_FILE;
    }
    return vhp_ram_is_out_of_step(finder, &block->facts,
                                  is_file ? block->offset : block->start) ?
               VHP_OBSTACLE_OUT_OF_STEP :
               VHP_OBSTACLE_NONE;
}

GArray *vhp_mappings_find_ram(const char *smaps, const char *mountinfo,
                              const VhpQemuArgs *args)
{
    g_auto(VhpRamFinder) finder = vhp_ram_finder_new(args);
    bool is_other_vmm =
        vhp_mappings_use_kvm(smaps) && !vhp_mappings_look_like_qemu(smaps);
    g_autoptr(GArray) blocks = read_blocks(
        smaps, is_other_vmm ? may_be_any_vmms_ram : may_be_qemus_block);
    GArray *found = g_array_new(false, false, sizeof(VhpRamMapping));

    /* Linux maps from the top down, so the last block was made first. */
    for (guint i = blocks->len; i--;) {
        Block *block = &g_array_index(blocks, Block, i);

        block->facts.size = block->usage.size;
        vhp_ram_finder_add_block(&finder, &block->facts);
    }
    for (guint i = blocks->len; i--;) {
        Block *block = &g_array_index(blocks, Block, i);
        VhpRamMapping ram = {
            .start = block->start,
            .usage = block->usage,
            .device = block->device,
            .inode = block->inode,
            .offset = block->offset,
            .shared = !block->private,
            .hugetlb = block->hugetlb,
            .no_thp = block->no_thp,
        };

        if (is_other_vmm || vhp_is_guest_ram(&finder, &block->facts)) {
            ram.usage.obstacle = obstacle_of(block, &finder, mountinfo);
            ram.usage.misplaced =
                block->facts.is_file &&
                (block->start - block->offset) % VHP_FRAME_BYTES;
            g_array_append_val(found, ram);
        }
    }
    return found;
}

VhpRamUsage vhp_mappings_guest_ram(const char *smaps, const char *mountinfo,
                                   const VhpQemuArgs *args)
{
    g_autoptr(GArray) found = vhp_mappings_find_ram(smaps, mountinfo, args);
    VhpRamUsage sum = { 0 };

    for (guint i = 0; i < found->len; i++) {
        add_usage(&sum, &g_array_index(found, VhpRamMapping, i).usage);
    }
    return sum;
}

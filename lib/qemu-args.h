/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A QEMU's options, from its command line and its -readconfig files. */
#ifndef VHP_QEMU_ARGS_H
#define VHP_QEMU_ARGS_H

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

/* An option such as "-device VGA,id=a", or a section such as [device "a"] */
typedef struct VhpQemuOption {
    char *name; /* without dashes */
    /*
     * A first part without a key has the key that QEMU implies, such as
     * "driver". Any other property without a value is "on".
     */
    GHashTable *properties;
} VhpQemuOption;

typedef struct VhpQemuArgs {
    GPtrArray *options; /* in QEMU's order */
    /* A -readconfig file that could not be read, or NULL */
    char *unread_file;
    size_t config_bytes; /* of those that were read */
} VhpQemuArgs;

/*
 * @cmdline has NUL-separated arguments. @process is QEMU's folder in /proc, or
 * NULL if the caller is that QEMU.
 */
VhpQemuArgs *vhp_qemu_args_new(const char *cmdline, size_t size,
                               const char *process);
void vhp_qemu_args_free(VhpQemuArgs *args);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(VhpQemuArgs, vhp_qemu_args_free)

/* Returns the next option called @name, or NULL. Start *@index at zero. */
const VhpQemuOption *vhp_qemu_next(const VhpQemuArgs *args, const char *name,
                                   guint *index);
bool vhp_qemu_has(const VhpQemuArgs *args, const char *name);

/* Returns NULL if the property is absent, or if @option is NULL. */
const char *vhp_qemu_get(const VhpQemuOption *option, const char *key);
bool vhp_qemu_is_on(const VhpQemuOption *option, const char *key);

/* For an option that QEMU merges, such as -m: the last value given to @key */
const char *vhp_qemu_setting(const VhpQemuArgs *args, const char *name,
                             const char *key);

/* The first option called @name in which @key is @value, or NULL */
const VhpQemuOption *vhp_qemu_find(const VhpQemuArgs *args, const char *name,
                                   const char *key, const char *value);

/* Whether a -device has a type whose name starts with @prefix */
bool vhp_qemu_has_device(const VhpQemuArgs *args, const char *prefix);

/* The VM's name, as clean text; or NULL */
char *vhp_qemu_name(const VhpQemuArgs *args);

/* The VM's UUID as query-uuid gives it, which is all zeros if it has none */
void vhp_qemu_uuid(const VhpQemuArgs *args, uint8_t uuid[16]);

/* Whether the VM's RAM is to come from a migration or a snapshot */
bool vhp_qemu_loads_ram(const VhpQemuArgs *args);

#endif

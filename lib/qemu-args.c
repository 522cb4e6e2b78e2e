/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/qemu-args.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/text.h"

/* Beyond these, another process could make us allocate without bounds. */
#define MAX_CONFIG_BYTES (1 << 20) /* in all of its files */
#define MAX_OPTIONS 16384
#define MAX_NAME_BYTES 256

typedef struct Spelling {
    const char *word; /* on the command line, or in a file */
    const char *name;
    const char *implied_key;
} Spelling;

static Spelling spelling_of(const char *word)
{
    static const Spelling spellings[] = {
        { "M", "machine", "type" },       { "chardev", "chardev", "backend" },
        { "device", "device", "driver" }, { "m", "m", "size" },
        { "machine", "machine", "type" }, { "memory", "m", "size" },
        { "name", "name", "guest" },      { "object", "object", "qom-type" },
        { "uuid", "uuid", "uuid" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        if (g_str_equal(word, spellings[i].word)) {
            return spellings[i];
        }
    }
    return (Spelling){ word, word, NULL };
}

static void free_option(void *data)
{
    VhpQemuOption *option = data;

    g_hash_table_unref(option->properties);
    g_free(option->name);
    g_free(option);
}

static bool is_full(const VhpQemuArgs *args)
{
    return args->options->len >= MAX_OPTIONS;
}

/* Returns the new option's properties. */
static GHashTable *add_option(VhpQemuArgs *args, const char *word)
{
    VhpQemuOption *option = g_new(VhpQemuOption, 1);

    option->name = g_strdup(spelling_of(word).name);
    option->properties =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_ptr_array_add(args->options, option);
    return option->properties;
}

static void set(GHashTable *properties, const char *key, const char *value)
{
    g_hash_table_insert(properties, g_strdup(key), g_strdup(value));
}

/* Takes the next of a list's parts, in which ",," is a comma. */
static char *next_part(const char **at)
{
    GString *part = g_string_new(NULL);

    for (; **at && (**at != ',' || *++*at == ','); ++*at) {
        g_string_append_c(part, **at);
    }
    return g_string_free(part, false);
}

static void parse_list(GHashTable *properties, const char *text,
                       const char *implied_key)
{
    for (const char *at = text; *at; implied_key = NULL) {
        g_autofree char *part = next_part(&at);
        char *equals = strchr(part, '=');

        if (equals) {
            *equals = '\0';
            set(properties, part, equals + 1);
        } else if (implied_key) {
            set(properties, implied_key, part);
        } else {
            set(properties, part, "on");
        }
    }
}

/* Takes a string in either kind of quotes, or a bare number or word. */
static char *next_json_scalar(const char **at)
{
    GString *scalar = g_string_new(NULL);
    const char *start = *at;

    if (*start != '"' && *start != '\'') {
        *at += strcspn(start, ",]} \t\n");
        return g_string_free(g_string_append_len(scalar, start, *at - start),
                             false);
    }
    for (++*at; **at && **at != *start; ++*at) {
        *at += **at == '\\' && (*at)[1];
        g_string_append_c(scalar, **at);
    }
    *at += **at == *start;
    return g_string_free(scalar, false);
}

/* The members of a nested object count as members of the outer one. */
static void parse_json(GHashTable *properties, const char *text)
{
    const char *const space = " \t\n";

    for (const char *at = strpbrk(text, "\"'"); at; at = strpbrk(at, "\"'")) {
        g_autofree char *key = next_json_scalar(&at);

        at += strspn(at, space);
        if (*at != ':') {
            continue;
        }
        at += 1 + strspn(at + 1, space);
        if (*at != '{' && *at != '[') {
            g_autofree char *value = next_json_scalar(&at);

            set(properties, key, value);
        }
    }
}

static void parse_config(VhpQemuArgs *args, const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    GHashTable *section = NULL;

    for (char **line = lines; *line && !is_full(args); line++) {
        char word[64], value[1024] = "";
        int end = 0;

        if (sscanf(*line, "[%63[^] \t] \"%1023[^\"]", word, value) > 0) {
            section = add_option(args, word);
            if (*value) {
                set(section, "id", value);
            }
        } else if (section &&
                   sscanf(*line, " %63[^# \t] = \"%n%1023[^\"]", word, &end,
                          value) > 0 &&
                   end) {
            set(section, word, value);
        }
    }
}

/*
 * Only a regular file is read. Reading a pipe would take the text from QEMU,
 * and even opening one would disturb its writer.
 */
static char *read_regular_file(const char *path, size_t *bytes_read)
{
    int handle = open(path, O_PATH | O_CLOEXEC), fd = -1;
    g_autofree char *checked =
        g_strdup_printf("/proc/thread-self/fd/%d", handle);
    g_autofree char *text = NULL;
    struct stat file;
    ssize_t size;

    if (handle < 0) {
        return NULL;
    }
    if (!fstat(handle, &file) && S_ISREG(file.st_mode) &&
        *bytes_read + file.st_size <= MAX_CONFIG_BYTES) {
        fd = open(checked, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    close(handle);
    if (fd < 0) {
        return NULL;
    }
    *bytes_read += file.st_size;
    text = g_malloc0(file.st_size + 1);
    size = pread(fd, text, file.st_size, 0);
    close(fd);
    return size == file.st_size ? g_steal_pointer(&text) : NULL;
}

static void read_config(VhpQemuArgs *args, const char *path,
                        const char *process)
{
    g_autofree char *as_qemu_sees_it =
        process ? g_build_filename(process, *path == '/' ? "root" : "cwd", path,
                                   NULL) :
                  g_strdup(path);
    g_autofree char *text =
        read_regular_file(as_qemu_sees_it, &args->config_bytes);

    if (text) {
        parse_config(args, text);
    } else if (!args->unread_file) {
        args->unread_file = g_strdup(path);
    }
}

/*
 * We have no list of the options that take an argument, so each option gets the
 * next word. Nobody asks for the properties of an option that takes none.
 */
static void parse_option(VhpQemuArgs *args, const char *word, const char *next,
                         const char *process)
{
    if (g_str_equal(word, "readconfig")) {
        read_config(args, next, process);
    } else if (*next == '{') {
        parse_json(add_option(args, word), next);
    } else {
        parse_list(add_option(args, word), next, spelling_of(word).implied_key);
    }
}

VhpQemuArgs *vhp_qemu_args_new(const char *cmdline, size_t size,
                               const char *process)
{
    /* The copy ends in a NUL even if the command line was cut short. */
    g_autoptr(GString) copy = g_string_new_len(cmdline, (gssize)size);
    const char *end = copy->str + size;
    VhpQemuArgs *args = g_new0(VhpQemuArgs, 1);

    args->options = g_ptr_array_new_with_free_func(free_option);
    for (const char *word = copy->str, *next; word < end && !is_full(args);
         word = next) {
        next = MIN(word + strlen(word) + 1, end);
        if (word[0] == '-') {
            parse_option(args, word + 1 + (word[1] == '-'), next, process);
        }
    }
    return args;
}

void vhp_qemu_args_free(VhpQemuArgs *args)
{
    g_ptr_array_unref(args->options);
    g_free(args->unread_file);
    g_free(args);
}

const VhpQemuOption *vhp_qemu_next(const VhpQemuArgs *args, const char *name,
                                   guint *index)
{
    while (*index < args->options->len) {
        const VhpQemuOption *option = args->options->pdata[(*index)++];

        if (g_str_equal(option->name, name)) {
            return option;
        }
    }
    return NULL;
}

bool vhp_qemu_has(const VhpQemuArgs *args, const char *name)
{
    return vhp_qemu_next(args, name, &(guint){ 0 });
}

const char *vhp_qemu_get(const VhpQemuOption *option, const char *key)
{
    return option ? g_hash_table_lookup(option->properties, key) : NULL;
}

bool vhp_qemu_is_on(const VhpQemuOption *option, const char *key)
{
    const char *const yes[] = { "on", "yes", "true", "y", NULL };

    return g_strv_contains(yes, vhp_qemu_get(option, key) ?: "");
}

const char *vhp_qemu_setting(const VhpQemuArgs *args, const char *name,
                             const char *key)
{
    const VhpQemuOption *option;
    const char *value = NULL;

    for (guint i = 0; (option = vhp_qemu_next(args, name, &i));) {
        value = vhp_qemu_get(option, key) ?: value;
    }
    return value;
}

const VhpQemuOption *vhp_qemu_find(const VhpQemuArgs *args, const char *name,
                                   const char *key, const char *value)
{
    const VhpQemuOption *option;

    for (guint i = 0; value && (option = vhp_qemu_next(args, name, &i));) {
        if (!g_strcmp0(vhp_qemu_get(option, key), value)) {
            return option;
        }
    }
    return NULL;
}

bool vhp_qemu_has_device(const VhpQemuArgs *args, const char *prefix)
{
    const VhpQemuOption *device;

    for (guint i = 0; (device = vhp_qemu_next(args, "device", &i));) {
        if (g_str_has_prefix(vhp_qemu_get(device, "driver") ?: "", prefix)) {
            return true;
        }
    }
    return false;
}

char *vhp_qemu_name(const VhpQemuArgs *args)
{
    const char *name = vhp_qemu_setting(args, "name", "guest");

    return name ? vhp_text_clean(name, MAX_NAME_BYTES) : NULL;
}

void vhp_qemu_uuid(const VhpQemuArgs *args, uint8_t uuid[16])
{
    const char *text = "";

    /* Both options set the same variable in QEMU, so the last one wins. */
    for (guint i = 0; i < args->options->len; i++) {
        const VhpQemuOption *option = args->options->pdata[i];

        if (g_str_equal(option->name, "uuid") ||
            g_str_equal(option->name, "smbios")) {
            text = vhp_qemu_get(option, "uuid") ?: text;
        }
    }
    memset(uuid, 0, 16);
    if (!g_uuid_string_is_valid(text)) {
        return;
    }
    for (int i = 0; i < 16; i++, text += 2) {
        text += *text == '-';
        uuid[i] =
            g_ascii_xdigit_value(text[0]) << 4 | g_ascii_xdigit_value(text[1]);
    }
}

bool vhp_qemu_loads_ram(const VhpQemuArgs *args)
{
    /* Proxmox's QEMU has -loadstate, for snapshots and hibernation. */
    return vhp_qemu_has(args, "incoming") || vhp_qemu_has(args, "loadvm") ||
           vhp_qemu_has(args, "loadstate");
}

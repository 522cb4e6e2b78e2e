/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "config.h"

#include <arpa/inet.h>
#include <string.h>

#include "lib/estimator.h"
#include "config-file.h"
#include "lib/merge-limits.h"
#include "lib/fragmentation.h"
#include "lib/history.h"
#include "lib/share.h"
#include "lib/threshold.h"

#define MAX_RULES 4096

/* What vhp_parse_frames() returns goes to the policy as it is. */
G_STATIC_ASSERT(VHP_MAX_SIZE_BYTES == VHP_MAX_FRAMES * VHP_FRAME_BYTES);

/* Values from KIND_PATTERN on are kept as text. */
typedef enum Kind {
    KIND_NUMBER,
    KIND_SIZE,
    KIND_SWITCH,
    KIND_OBSERVE,
    KIND_MERGE,
    KIND_PAGE_OUT,
    KIND_PATTERN,
    KIND_UUID,
    KIND_ADDRESS,
    KIND_PATH,
} Kind;

typedef struct Option {
    const char *section;
    const char *key;
    size_t offset; /* in a VhpRule for [vm], else in the VhpConfig */
    Kind kind;
    uint64_t preset;
    uint64_t min;
    uint64_t max;
} Option;

#define AT(field) offsetof(VhpConfig, field)
#define IN_RULE(field) offsetof(VhpRule, field)

static const Option options[] = {
    { "daemon", "version", AT(version), KIND_NUMBER, VHP_CONFIG_VERSION, 1,
      VHP_CONFIG_VERSION },
    { "daemon", "lease-seconds", AT(lease_seconds), KIND_NUMBER, 60, 1, 86400 },
    { "daemon", "reconnect-seconds", AT(reconnect_seconds), KIND_NUMBER, 10, 0,
      600 },
    { "daemon", "max-vms", AT(max_vms), KIND_NUMBER, 2048, 1, 16384 },
    { "shares", "limit", AT(limit), KIND_SIZE, VHP_UNLIMITED, 0,
      VHP_UNLIMITED },
    { "shares", "tau-percent", AT(tau_percent), KIND_NUMBER,
      VHP_DEFAULT_TAU_PERCENT, 1, 100 },
    { "shares", "cpu-percent", AT(cpu_percent), KIND_NUMBER, VHP_UNSET, 1,
      100000 },
    { "device", "gain-us-per-second", AT(gain_us_per_s), KIND_NUMBER,
      VHP_DEFAULT_GAIN_US_PER_S, 1, VHP_MAX_GAIN_US_PER_S },
    { "device", "horizon-seconds", AT(horizon_seconds), KIND_NUMBER,
      VHP_DEFAULT_HORIZON_SECONDS, 1, VHP_MAX_HORIZON_SECONDS },
    { "device", "cold-seconds", AT(cold_seconds), KIND_NUMBER,
      VHP_DEFAULT_COLD_SECONDS, 1, 86400 },
    { "device", "max-merge-ranges", AT(max_merge_ranges), KIND_NUMBER,
      VHP_UNSET, 1, VHP_MAX_MERGE_RANGES },
    { "device", "max-unmerged-percent", AT(max_unmerged_percent), KIND_NUMBER,
      100, 1, 100 },
    { "device", "mapped-on-percent", AT(mapped_on_percent), KIND_NUMBER,
      VHP_DEFAULT_MAPPED_ON_PERCENT, 1, 100 },
    { "device", "mapped-off-percent", AT(mapped_off_percent), KIND_NUMBER,
      VHP_DEFAULT_MAPPED_OFF_PERCENT, 1, 100 },
    { "device", "used-on-percent", AT(used_on_percent), KIND_NUMBER,
      VHP_DEFAULT_USED_ON_PERCENT, 1, 100 },
    { "device", "used-off-percent", AT(used_off_percent), KIND_NUMBER,
      VHP_DEFAULT_USED_OFF_PERCENT, 1, 100 },
    { "heat", "observe", AT(observe), KIND_OBSERVE, VHP_OBSERVE_AUTO, 0, 0 },
    { "heat", "sample-ms", AT(sample_ms), KIND_NUMBER, 2000, VHP_MIN_SAMPLE_MS,
      600000 },
    { "heat", "alpha-percent", AT(alpha_percent), KIND_NUMBER,
      VHP_DEFAULT_ALPHA_PERCENT, 1, 100 },
    { "compaction", "enabled", AT(compact), KIND_SWITCH, false, 0, 0 },
    { "compaction", "fmfi-percent", AT(fmfi_percent), KIND_NUMBER,
      VHP_DEFAULT_FMFI_PERCENT, 0, 99 },
    { "compaction", "batch", AT(compaction_batch), KIND_SIZE,
      VHP_DEFAULT_COMPACTION_FRAMES, 1, 512 },
    { "compaction", "interval-seconds", AT(compaction_seconds), KIND_NUMBER, 5,
      1, 3600 },
    { "metrics", "listen", AT(listen), KIND_ADDRESS, 0, 0, 0 },
    { "metrics", "textfile", AT(textfile), KIND_PATH, 0, 0, 0 },
    { "metrics", "textfile-seconds", AT(textfile_seconds), KIND_NUMBER, 15, 1,
      3600 },
    { "vm", "cgroup", IN_RULE(cgroup), KIND_PATTERN, 0, 0, 0 },
    { "vm", "name", IN_RULE(name), KIND_PATTERN, 0, 0, 0 },
    { "vm", "uuid", IN_RULE(uuid), KIND_UUID, 0, 0, 0 },
    { "vm", "weight", IN_RULE(settings.weight), KIND_NUMBER, VHP_UNSET, 1,
      VHP_MAX_WEIGHT },
    { "vm", "max-weight", IN_RULE(settings.max_weight), KIND_NUMBER, VHP_UNSET,
      1, VHP_MAX_WEIGHT },
    { "vm", "budget", IN_RULE(settings.budget), KIND_SIZE, VHP_UNSET, 0,
      VHP_UNLIMITED },
    { "vm", "trust-guest", IN_RULE(settings.trust_guest), KIND_SWITCH,
      VHP_UNSET, 0, 0 },
    { "vm", "merge", IN_RULE(settings.merge), KIND_MERGE, VHP_UNSET, 0, 0 },
    { "vm", "page-out", IN_RULE(settings.page_out), KIND_PAGE_OUT, VHP_UNSET, 0,
      0 },
    { "vm", "promote", IN_RULE(settings.promote), KIND_SWITCH, VHP_UNSET, 0,
      0 },
    { 0 },
};

static const char *const switch_words[] = { "no",   "yes", "off", "on", "false",
                                            "true", "0",   "1",   NULL };
static const char *const observe_words[] = { "off", "auto", "damon",
                                             "idle-pages", NULL };
static const char *const merge_words[] = { "cold", "all", "off", NULL };
static const char *const page_out_words[] = { "short", "always", "off", NULL };

typedef struct Loader {
    VhpConfig *config;
    VhpRule *rule; /* of the current section */
    const char *where; /* of the current line */
    GHashTable *lines; /* the last line that set each field, by its address */
    GHashTable *fields_in_file; /* those that the current file has set */
} Loader;

static bool is_for_rule(const Option *option)
{
    return g_str_equal(option->section, "vm");
}

static void preset(void *base, bool rule)
{
    for (const Option *option = options; option->key; option++) {
        if (is_for_rule(option) == rule && option->kind < KIND_PATTERN) {
            G_STRUCT_MEMBER(uint64_t, base, option->offset) = option->preset;
        }
    }
}

void vhp_config_free(VhpConfig *config)
{
    g_free(config->listen);
    g_free(config->textfile);
    g_ptr_array_unref(config->rules);
    g_ptr_array_unref(config->warnings);
    g_ptr_array_unref(config->files);
    g_free(config);
}

bool vhp_parse_address(const char *text, struct sockaddr_storage *address,
                       GError **error)
{
    struct sockaddr_in *v4 = (struct sockaddr_in *)address;
    struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)address;
    const char *colon = strrchr(text, ':');
    g_autofree char *host =
        colon ? g_strndup(text, colon - text) : g_strdup("127.0.0.1");
    uint64_t port;

    *address = (struct sockaddr_storage){ 0 };
    if (vhp_parse_number(colon ? colon + 1 : text, 1, 65535, &port, NULL)) {
        if (!*host || inet_pton(AF_INET, host, &v4->sin_addr) == 1) {
            v4->sin_family = AF_INET;
            v4->sin_port = htons(port);
            return true;
        }
        if (*host == '[' && g_str_has_suffix(host, "]")) {
            host[strlen(host) - 1] = '\0';
            v6->sin6_family = AF_INET6;
            v6->sin6_port = htons(port);
            if (inet_pton(AF_INET6, host + 1, &v6->sin6_addr) == 1) {
                return true;
            }
        }
    }
    return vhp_fail(error,
                    "'%s' is not PORT, :PORT, IPV4:PORT, [IPV6]:PORT or 'off'",
                    text);
}

static bool parse_word(const char *text, const char *const *words,
                       uint64_t *index, GError **error)
{
    for (*index = 0; words[*index]; ++*index) {
        if (!g_ascii_strcasecmp(text, words[*index])) {
            return true;
        }
    }

    g_autofree char *choices = g_strjoinv(", ", (char **)words);

    return vhp_fail(error, "'%s' is not one of: %s", text, choices);
}

static bool parse_figure(const Option *option, const char *text,
                         uint64_t *value, GError **error)
{
    switch (option->kind) {
    case KIND_SIZE:
        if (!vhp_parse_frames(text, value, error)) {
            return false;
        }
        return (*value >= option->min && *value <= option->max) ||
               vhp_fail(error, "'%s' is not from %uM to %uM", text,
                        2 * (unsigned)option->min, 2 * (unsigned)option->max);
    case KIND_SWITCH:
        if (!parse_word(text, switch_words, value, error)) {
            return false;
        }
        *value %= 2;
        return true;
    case KIND_OBSERVE:
        return parse_word(text, observe_words, value, error);
    case KIND_MERGE:
        return parse_word(text, merge_words, value, error);
    case KIND_PAGE_OUT:
        return parse_word(text, page_out_words, value, error);
    default:
        return vhp_parse_number(text, option->min, option->max, value, error);
    }
}

bool vhp_parse_vm_setting(const char *key, const char *text, uint64_t *value,
                          GError **error)
{
    const Option *option = options;

    while (!is_for_rule(option) || !g_str_equal(option->key, key)) {
        option++;
    }
    return parse_figure(option, text, value, error);
}

static bool parse_text(const Option *option, const char *text, char **value,
                       GError **error)
{
    struct sockaddr_storage address;

    g_clear_pointer(value, g_free);
    if (option->kind >= KIND_ADDRESS && !g_ascii_strcasecmp(text, "off")) {
        return true;
    }
    *value =
        option->kind == KIND_UUID ? g_ascii_strdown(text, -1) : g_strdup(text);
    switch (option->kind) {
    case KIND_UUID:
        return g_uuid_string_is_valid(text) ||
               vhp_fail(error, "'%s' is not a UUID", text);
    case KIND_ADDRESS:
        return vhp_parse_address(text, &address, error);
    case KIND_PATH:
        return g_path_is_absolute(text) ||
               vhp_fail(error, "'%s' is not an absolute path or 'off'", text);
    default:
        return *text || vhp_fail(error, "the pattern is empty");
    }
}

static bool open_rule(Loader *loader, const VhpKeyfileEntry *entry,
                      GError **error)
{
    GPtrArray *rules = loader->config->rules;

    if (!*entry->label) {
        return vhp_fail(error, "[vm] needs a label, as in [vm databases]");
    }
    for (guint i = 0; i < rules->len; i++) {
        loader->rule = rules->pdata[i];
        if (!g_ascii_strcasecmp(loader->rule->label, entry->label)) {
            return true;
        }
    }
    if (rules->len == MAX_RULES) {
        return vhp_fail(error, "more than %d [vm] sections", MAX_RULES);
    }
    loader->rule = g_new0(VhpRule, 1);
    loader->rule->label = g_strdup(entry->label);
    loader->rule->where = g_strdup(loader->where);
    preset(loader->rule, true);
    g_ptr_array_add(rules, loader->rule);
    return true;
}

static bool open_section(Loader *loader, const VhpKeyfileEntry *entry,
                         GError **error)
{
    for (const Option *option = options; option->key; option++) {
        if (!g_str_equal(option->section, entry->section)) {
            continue;
        }
        if (is_for_rule(option)) {
            return open_rule(loader, entry, error);
        }
        return !*entry->label ||
               vhp_fail(error, "[%s] takes no label", entry->section);
    }
    return vhp_fail(error, "unknown section [%s]", entry->section);
}

G_GNUC_PRINTF(2, 3)
static void warn(const Loader *loader, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_ptr_array_add(loader->config->warnings, g_strdup_vprintf(format, args));
    va_end(args);
}

/* A drop-in is there to replace values, but seldom means to pick other VMs. */
static void note_line(Loader *loader, const Option *option, void *field,
                      const char *value)
{
    const char *before = g_hash_table_lookup(loader->lines, field);
    bool again_in_file = !g_hash_table_add(loader->fields_in_file, field);
    bool selects = is_for_rule(option) && option->kind >= KIND_PATTERN;

    if (before && selects && g_strcmp0(*(char **)field, value) != 0) {
        warn(loader,
             "%s: this %s replaces that of %s, and gets all settings of [vm "
             "%s]: give each section a label of its own",
             loader->where, option->key, before, loader->rule->label);
    } else if (again_in_file) {
        warn(loader, "%s: this %s replaces that of %s", loader->where,
             option->key, before);
    }
    g_hash_table_insert(loader->lines, field, g_strdup(loader->where));
}

static bool apply(Loader *loader, const Option *option,
                  const VhpKeyfileEntry *entry, GError **error)
{
    void *base = is_for_rule(option) ? (void *)loader->rule : loader->config;
    void *field = G_STRUCT_MEMBER_P(base, option->offset);

    note_line(loader, option, field, entry->value);
    if (option->kind < KIND_PATTERN ?
            parse_figure(option, entry->value, field, error) :
            parse_text(option, entry->value, field, error)) {
        return true;
    }
    g_prefix_error(error, "%s: ", option->key);
    return false;
}

static bool take_entry(const VhpKeyfileEntry *entry, const char *where,
                       void *opaque, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    Loader *loader = opaque;

    loader->where = where;
    if (!entry->key) {
        return open_section(loader, entry, error);
    }
    for (const Option *option = options; option->key; option++) {
        if (!g_str_equal(option->section, entry->section)) {
            continue;
        }
        if (g_str_equal(option->key, entry->key)) {
            return apply(loader, option, entry, error);
        }
        g_string_append_printf(known, "%s%s", known->len ? ", " : "",
                               option->key);
    }
    return vhp_fail(error, "unknown key '%.80s'; [%s] has %s", entry->key,
                    entry->section, known->str);
}

static bool check_threshold(const Loader *loader, const char *name,
                            const uint64_t *on, const uint64_t *off,
                            GError **error)
{
    const char *where = g_hash_table_lookup(loader->lines, off) ?:
                            g_hash_table_lookup(loader->lines, on);

    return *off <= *on ||
           vhp_fail(error, "%s: %s-off-percent is above %s-on-percent", where,
                    name, name);
}

static void warn_if_idle(const Loader *loader, const void *field, bool idle,
                         const char *without)
{
    const char *where = g_hash_table_lookup(loader->lines, field);

    if (where && idle) {
        warn(loader, "%s: this has no effect without %s", where, without);
    }
}

/* A value that only restates the default is worth no warning. */
static void review_sections(const Loader *loader)
{
    static const struct {
        const char *section;
        const char *key; /* the start of those that depend on the switch */
        const char *switch_name;
    } dependent[] = {
        { "compaction", "", "enabled = yes" },
        { "heat", "", "an observer" },
        { "metrics", "textfile-", "a textfile" },
    };
    const VhpConfig *config = loader->config;
    bool off[] = { !config->compact, config->observe == VHP_OBSERVE_OFF,
                   !config->textfile };

    for (const Option *option = options; option->key; option++) {
        const uint64_t *field = G_STRUCT_MEMBER_P(config, option->offset);

        for (size_t i = 0; i < G_N_ELEMENTS(dependent); i++) {
            if (g_str_equal(option->section, dependent[i].section) &&
                g_str_has_prefix(option->key, dependent[i].key) &&
                option->kind <= KIND_SIZE) {
                warn_if_idle(loader, field, off[i] && *field != option->preset,
                             dependent[i].switch_name);
            }
        }
    }
}

static bool check_whole(const Loader *loader, GError **error)
{
    const VhpConfig *config = loader->config;

    if (!check_threshold(loader, "mapped", &config->mapped_on_percent,
                         &config->mapped_off_percent, error) ||
        !check_threshold(loader, "used", &config->used_on_percent,
                         &config->used_off_percent, error)) {
        return false;
    }
    review_sections(loader);
    for (guint i = 0; i < config->rules->len; i++) {
        const VhpRule *rule = config->rules->pdata[i];

        if (!rule->cgroup && !rule->name && !rule->uuid) {
            return vhp_fail(error,
                            "%s: [vm %s] selects no VM: give it a cgroup, name "
                            "or uuid",
                            rule->where, rule->label);
        }
        vhp_rule_review(rule, config->warnings);
    }
    for (guint i = 0; i < config->warnings->len; i++) {
        g_autofree char *raw = config->warnings->pdata[i];

        config->warnings->pdata[i] = vhp_text_clean(raw, SIZE_MAX);
    }
    return true;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool list_files(GPtrArray *files, const char *path, GError **error)
{
    const char *file = path ? path : VHP_CONFIG_FILE;
    g_autofree char *drop_ins = g_strconcat(file, ".d", NULL);

    if (g_file_test(drop_ins, G_FILE_TEST_EXISTS)) {
        g_autoptr(GDir) dir = g_dir_open(drop_ins, 0, error);
        const char *name;

        if (!dir) {
            return false;
        }
        while ((name = g_dir_read_name(dir))) {
            if (*name != '.' && g_str_has_suffix(name, ".conf")) {
                g_ptr_array_add(files, g_build_filename(drop_ins, name, NULL));
            }
        }
        g_ptr_array_sort(files, compare_paths);
    }
    if (path || g_file_test(file, G_FILE_TEST_EXISTS)) {
        g_ptr_array_insert(files, 0, g_strdup(file));
    }
    return true;
}

VhpConfig *vhp_config_load(const char *path, GError **error)
{
    VhpConfig *config = g_new0(VhpConfig, 1);
    g_autoptr(GHashTable) lines =
        g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) in_file = g_hash_table_new(NULL, NULL);
    Loader loader = { .config = config,
                      .lines = lines,
                      .fields_in_file = in_file };

    preset(config, false);
    config->rules = g_ptr_array_new_with_free_func(vhp_rule_free);
    config->warnings = g_ptr_array_new_with_free_func(g_free);
    config->files = g_ptr_array_new_with_free_func(g_free);

    bool ok = list_files(config->files, path, error);

    for (guint i = 0; ok && i < config->files->len; i++) {
        g_hash_table_remove_all(in_file);
        ok = vhp_config_file_read(config->files->pdata[i], take_entry, &loader,
                                  error);
    }
    ok = ok && check_whole(&loader, error);
    if (!ok) {
        g_clear_pointer(&config, vhp_config_free);
    }
    return config;
}

/* Returns NULL for what a [vm] section leaves unset. */
static char *format_option(const Option *option, const void *base)
{
    if (option->kind >= KIND_PATTERN) {
        const char *text = G_STRUCT_MEMBER(char *, base, option->offset);

        if (text) {
            return vhp_keyfile_quote(text);
        }
        return is_for_rule(option) ? NULL : g_strdup("off");
    }

    uint64_t value = G_STRUCT_MEMBER(uint64_t, base, option->offset);

    if (value == VHP_UNSET) {
        return NULL;
    }
    switch (option->kind) {
    case KIND_SIZE:
        return value == VHP_UNLIMITED ?
                   g_strdup("none") :
                   g_strdup_printf("%" G_GUINT64_FORMAT "M", 2 * value);
    case KIND_SWITCH:
        return g_strdup(switch_words[value]);
    case KIND_OBSERVE:
        return g_strdup(observe_words[value]);
    case KIND_MERGE:
        return g_strdup(merge_words[value]);
    case KIND_PAGE_OUT:
        return g_strdup(page_out_words[value]);
    default:
        return g_strdup_printf("%" G_GUINT64_FORMAT, value);
    }
}

static void dump_option(GString *out, const Option *option, const void *base)
{
    g_autofree char *value = format_option(option, base);

    if (value) {
        g_string_append_printf(out, "%s = %s\n", option->key, value);
    }
}

char *vhp_config_dump(const VhpConfig *config)
{
    GString *out = g_string_new(NULL);
    const Option *option = options;

    for (; !is_for_rule(option); option++) {
        if (!out->len || !g_str_equal(option->section, option[-1].section)) {
            g_string_append_printf(out, "%s[%s]\n", out->len ? "\n" : "",
                                   option->section);
        }
        dump_option(out, option, config);
    }
    for (guint i = 0; i < config->rules->len; i++) {
        const VhpRule *rule = config->rules->pdata[i];
        g_autofree char *label = vhp_keyfile_quote(rule->label);

        g_string_append_printf(out, "\n[vm %s]\n", label);
        for (const Option *own = option; own->key; own++) {
            dump_option(out, own, rule);
        }
    }
    return g_string_free(out, false);
}

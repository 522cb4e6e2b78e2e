/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Fuzzes the configuration: the daemon and the agent both read each input. */
#include <sys/mman.h>
#include <unistd.h>

#include "config.h"
#include "fuzz.h"
#include "settings.h"
#include "lines.h"
#include "lib/share.h"

static VhpConfig *load(const void *data, size_t size, GError **error)
{
    int fd = memfd_create("config", 0);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);

    g_assert_cmpint(write(fd, data, size), ==, size);

    VhpConfig *config = vhp_config_load(path, error);

    close(fd);
    if (!config) {
        const char *message = (*error)->message;

        g_assert_true(g_str_has_prefix(message, path));
        check_complaint(message,
                        g_ascii_strtoull(message + strlen(path) + 1, NULL, 10),
                        data, size);
    }
    return config;
}

static void check_same_config(const char *dump, const void *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(VhpConfig) config = load(data, size, &error);

    g_assert_no_error(error);

    g_autofree char *again = vhp_config_dump(config);

    g_assert_cmpstr(again, ==, dump);
}

static void read_as_daemon(const uint8_t *data, size_t size, GBytes *wide)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(VhpConfig) config = load(data, size, &error);

    if (!config) {
        return;
    }

    g_autofree char *dump = vhp_config_dump(config);
    VhpVmSettings vm =
        vhp_rules_apply(config->rules, "/machine.slice", "db", NULL);

    /* The policy divides by these, and counts on its products fitting. */
    g_assert_true(config->tau_percent >= 1 && config->tau_percent <= 100);
    g_assert_true(vm.max_weight >= 1 && vm.max_weight <= VHP_MAX_WEIGHT);
    g_assert_true(vm.weight == VHP_UNSET ||
                  (vm.weight >= 1 && vm.weight <= VHP_MAX_WEIGHT));
    g_assert_true(vm.budget <= VHP_MAX_FRAMES || vm.budget == VHP_UNLIMITED);
    g_assert_true(config->limit <= VHP_MAX_FRAMES ||
                  config->limit == VHP_UNLIMITED);

    check_same_config(dump, dump, strlen(dump));
    if (wide) {
        check_same_config(dump, g_bytes_get_data(wide, NULL),
                          g_bytes_get_size(wide));
    }
}

static void check_same_settings(const VhpAgentSettings *settings, GBytes *text)
{
    static VhpAgentSettings again;
    VhpTextError error;

    g_assert_true(vhp_settings_parse(&again, g_bytes_get_data(text, NULL),
                                     g_bytes_get_size(text), &error));
    g_assert_cmpmem(&again.rules, sizeof(again.rules), &settings->rules,
                    sizeof(settings->rules));
    g_assert_cmpuint(again.count, ==, settings->count);
    for (size_t i = 0; i < again.count; i++) {
        const VhpProgram *a = &settings->programs[i], *b = &again.programs[i];

        g_assert_cmpstr(a->path, ==, b->path);
        g_assert_cmpstr(a->profile_path, ==, b->profile_path);
        g_assert_true(a->weight == b->weight && a->line == b->line);
    }
    vhp_settings_clear(&again);
}

static void read_as_agent(const uint8_t *data, size_t size, GBytes *wide)
{
    static VhpAgentSettings settings;
    const VhpGuestRules *rules = &settings.rules;
    VhpTextError error;

    if (!vhp_settings_parse(&settings, data, size, &error)) {
        g_assert_cmpuint(settings.count, ==, 0);
        check_complaint(error.cause, error.line, data, size);
        return;
    }
    g_assert_cmpuint(rules->promote, <, VHP_SCOPE_COUNT);
    g_assert_true(rules->cpu_percent >= 1 && rules->cpu_percent <= 100);
    g_assert_true(rules->promotions_per_second && rules->horizon_seconds);
    for (size_t i = 0; i < settings.count; i++) {
        const VhpProgram *program = &settings.programs[i];

        g_assert_true(*program->path == '/');
        g_assert_true(program->weight && program->weight <= VHP_MAX_WEIGHT);
    }
    if (wide) {
        check_same_settings(&settings, wide);
    }
    vhp_settings_clear(&settings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) wide = as_utf16_with_crlf(data, size);

    read_as_daemon(data, size, wide);
    read_as_agent(data, size, wide);
    return 0;
}

/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Decides, before main(), what the library does in this process. */
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "carrier.h"
#include "environment.h"
#include "exec-calls.h"
#include "gate.h"
#include "interpose.h"
#include "lib/qemu-memory.h"
#include "no-merge.h"
#include "program.h"

/*
 * What QEMU may map beside its declared memory: libraries, translated code, and
 * a stack and a malloc arena for each thread.
 */
#define QEMU_OVERHEAD_BYTES (UINT64_C(4) << 30)

static VhpQemuArgs *parse_arguments(int argc, char **argv)
{
    g_autoptr(GString) line = g_string_new(NULL);

    for (int i = 1; i < argc; i++) {
        g_string_append_len(line, argv[i], (gssize)strlen(argv[i]) + 1);
    }
    return vhp_qemu_args_new(line->str, line->len, NULL);
}

/*
 * The engine's thread takes address space that it cannot give back when QEMU
 * runs out, since we do not see the mappings that malloc() makes.
 */
static const char *tight_limit(const VhpQemuArgs *args)
{
    g_auto(VhpQemuMemory) memory = vhp_qemu_memory(args);
    uint64_t need = vhp_qemu_memory_total(&memory) + QEMU_OVERHEAD_BYTES;
    struct rlimit limit;

    if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur < need) {
        return "RLIMIT_AS is less than 4 GiB above the VM's memory";
    }
    if (!getrlimit(RLIMIT_DATA, &limit) && limit.rlim_cur < need) {
        return "RLIMIT_DATA is less than 4 GiB above the VM's memory";
    }
    return NULL;
}

static void load_into_qemu(const VhpRunOptions *options, int argc, char **argv)
{
    g_autoptr(VhpQemuArgs) args = parse_arguments(argc, argv);
    const char *limit = tight_limit(args);

    if (options->process_name) {
        prctl(PR_SET_NAME, options->process_name, 0, 0, 0);
    }
    if (options->settings.merge == VHP_MERGE_OFF) {
        vhp_no_merge_begin();
    }
    if (limit) {
        vhp_gate_stand_down(limit);
        /* The library takes room too, so go without it if KSM is allowed. */
        if (!vhp_no_merge_is_on()) {
            execv(GSIZE_TO_POINTER(getauxval(AT_EXECFN)), argv);
        }
    } else if (vhp_qemu_setting(args, "icount", "rr")) {
        vhp_gate_stand_down("record and replay are not supported");
    } else {
        vhp_carrier_configure(options, args);
        vhp_gate_open();
    }
}

/* glibc passes main()'s arguments to a constructor. */
__attribute__((constructor)) static void load(int argc, char **argv)
{
    VHP_KEEP_ERRNO();
    g_autofree char *text = g_strdup(getenv(VHP_OPTIONS_VARIABLE));
    g_auto(VhpRunOptions) options = { 0 };
    g_autoptr(GError) error = NULL;

    if (!text) {
        return;
    }
    /* A wrapper keeps the environment, and so passes the library on. */
    if (!vhp_program_is_qemu()) {
        vhp_watch_exec(text);
        return;
    }
    /* QEMU, and so its children, see no trace of the launcher. */
    vhp_environment_remove();
    if (vhp_run_options_from_text(&options, text, &error)) {
        load_into_qemu(&options, argc, argv);
    } else {
        vhp_gate_stand_down(error->message);
    }
}

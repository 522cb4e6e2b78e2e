/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-hugepage-attach: runs the engine for VMs that are running already,
 * from outside their processes. It changes no lasting setting of theirs, so it
 * has nothing to undo, and any signal may end it.
 */
#include <stdlib.h>
#include <sys/resource.h>

#include "discovery.h"
#include "endpoint.h"
#include "lib/version.h"
#include "vm.h"

#define NAME "virtio-hugepage-attach"
#define EXIT_USAGE 2

/* Returns the thread that has taken @vm, or NULL. */
static GThread *start_thread(VhpAttachedVm *vm, GError **error)
{
    GThread *thread;

    if (!vm) {
        return NULL;
    }
    thread =
        g_thread_try_new("virtio-hugepage", vhp_attached_vm_run, vm, error);
    if (!thread) {
        vhp_attached_vm_free(vm);
    }
    return thread;
}

static void complain(int pid, const GError *error)
{
    g_printerr(NAME ": pid %d: %s\n", pid, error->message);
}

static int attach_named(const GArray *pids, const char *runtime_dir)
{
    g_autoptr(GPtrArray) threads = g_ptr_array_new();

    for (guint i = 0; i < pids->len; i++) {
        int pid = g_array_index(pids, int, i);
        g_autoptr(GError) error = NULL;
        GThread *thread =
            start_thread(vhp_attached_vm_new(pid, runtime_dir, &error), &error);

        if (thread) {
            g_ptr_array_add(threads, thread);
        } else {
            complain(pid, error);
        }
    }
    for (guint i = 0; i < threads->len; i++) {
        g_thread_join(threads->pdata[i]);
    }
    return threads->len == pids->len ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Returns the pids that were refused. Those in @refused are not logged. */
static GHashTable *attach_new_vms(GHashTable *refused, const char *runtime_dir)
{
    g_autoptr(GArray) pids = vhp_discovery_search();
    GHashTable *refused_now = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < pids->len; i++) {
        int pid = g_array_index(pids, int, i);
        g_autoptr(GError) error = NULL;
        GThread *thread =
            start_thread(vhp_attached_vm_new(pid, runtime_dir, &error), &error);

        if (thread) {
            g_thread_unref(thread);
            continue;
        }
        g_hash_table_add(refused_now, GINT_TO_POINTER(pid));
        if (!g_hash_table_contains(refused, GINT_TO_POINTER(pid))) {
            complain(pid, error);
        }
    }
    return refused_now;
}

G_GNUC_NORETURN static void attach_all(const char *runtime_dir)
{
    GHashTable *refused = g_hash_table_new(NULL, NULL);
    VhpDiscovery discovery;

    vhp_discovery_init(&discovery);
    for (;;) {
        g_autoptr(GHashTable) before = refused;

        refused = attach_new_vms(before, runtime_dir);
        vhp_discovery_wait(&discovery);
    }
}

static bool parse_pids(char **words, bool all, GArray *pids, GError **error)
{
    for (; *words; words++) {
        uint64_t number;

        if (!vhp_parse_number(*words, 1, INT_MAX, &number, error)) {
            g_prefix_error(error, "PID: ");
            return false;
        }
        g_array_append_vals(pids, &(int){ (int)number }, 1);
    }
    return all != !!pids->len || vhp_fail(error, "give either PIDs or --all");
}

/* Each VM takes four descriptors, and one more for each shared backend. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (!getrlimit(RLIMIT_NOFILE, &limit)) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(int argc, char **argv)
{
    g_autoptr(GOptionContext) context = g_option_context_new("PID...");
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(int));
    g_autofree char *runtime_dir = NULL;
    g_autoptr(GError) error = NULL;
    gboolean all = false, version = false;
    const GOptionEntry entries[] = {
        { "all", 0, 0, G_OPTION_ARG_NONE, &all,
          "Attach to every KVM guest, now and later", NULL },
        { "runtime-dir", 0, 0, G_OPTION_ARG_FILENAME, &runtime_dir,
          "Where the daemon's sockets are (" VHP_DEFAULT_RUNTIME_DIR ")",
          "DIR" },
        { "version", 0, 0, G_OPTION_ARG_NONE, &version, "Print the version",
          NULL },
        { 0 },
    };
    struct sockaddr_un address;

    g_option_context_add_main_entries(context, entries, NULL);
    g_option_context_set_summary(
        context, "Keeps the memory of running VMs in host huge pages.");
    if (g_option_context_parse(context, &argc, &argv, &error) && version) {
        g_print(NAME " " VHP_VERSION "\n");
        return EXIT_SUCCESS;
    }
    runtime_dir = runtime_dir ?: g_strdup(VHP_DEFAULT_RUNTIME_DIR);
    if (error || !parse_pids(argv + 1, all, pids, &error) ||
        !vhp_endpoint(runtime_dir, VHP_VM_SOCKET, &address, &error)) {
        g_printerr(NAME ": %s\n", error->message);
        return EXIT_USAGE;
    }
    raise_descriptor_limit();
    if (all) {
        attach_all(runtime_dir);
    }
    return attach_named(pids, runtime_dir);
}

/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "io/log.h"

#include <stdio.h>
#include <unistd.h>

#include "io/clock.h"
#include "lib/pace.h"

#define PEER_LINES_PER_SECOND 10

static GLogWriterOutput write_entry(GLogLevelFlags level,
                                    const GLogField *fields, gsize count,
                                    void *to_journal)
{
    if (g_log_writer_default_would_drop(level, NULL) ||
        (to_journal && g_log_writer_journald(level, fields, count, NULL) ==
                           G_LOG_WRITER_HANDLED)) {
        return G_LOG_WRITER_HANDLED;
    }
    for (gsize i = 0; i < count; i++) {
        if (g_str_equal(fields[i].key, "MESSAGE")) {
            fprintf(stderr, "virtio-hugepaged: %s\n",
                    (const char *)fields[i].value);
        }
    }
    return G_LOG_WRITER_HANDLED;
}

void vhp_log_init(void)
{
    gboolean to_journal = g_log_writer_is_journald(STDERR_FILENO);

    g_log_set_writer_func(write_entry, GINT_TO_POINTER(to_journal), NULL);
}

void vhp_log_peer(const char *format, ...)
{
    static VhpBucket bucket;
    static unsigned skipped;
    va_list args;

    if (!vhp_bucket_take(&bucket, PEER_LINES_PER_SECOND, vhp_monotonic_ms())) {
        skipped++;
        return;
    }
    va_start(args, format);
    g_autofree char *line = g_strdup_vprintf(format, args);
    va_end(args);
    if (skipped) {
        g_message("%s (after %u lines that were left out)", line, skipped);
    } else {
        g_message("%s", line);
    }
    skipped = 0;
}

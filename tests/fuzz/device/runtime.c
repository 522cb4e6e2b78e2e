/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The little of QEMU that the device's link is built with. Tracing is off. */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/log.h"
#include "qemu/module.h"
#include "trace/control.h"

int trace_events_enabled_count;
int qemu_loglevel;
bool message_with_timestamp;

void register_module_init(void (*fn)(void), module_init_type type)
{
}

void trace_event_register_group(TraceEvent **events)
{
    g_assert_not_reached();
}

void qemu_log(const char *fmt, ...)
{
    g_assert_not_reached();
}

void error_setg_internal(Error **errp, const char *src, int line,
                         const char *func, const char *fmt, ...)
{
    g_assert_not_reached();
}

int qemu_get_thread_id(void)
{
    g_assert_not_reached();
}

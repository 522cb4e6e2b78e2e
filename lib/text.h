/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Text that comes from people, or goes to them. */
#ifndef VHP_TEXT_H
#define VHP_TEXT_H

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#define VHP_FRAME_SHIFT 21
#define VHP_FRAME_BYTES (UINT64_C(1) << VHP_FRAME_SHIFT)
/* The largest size that can be given: 128 TiB */
#define VHP_MAX_SIZE_BYTES (UINT64_C(1) << 47)

/* Errors are only ever shown, so one domain and code serve. */
#define VHP_ERROR g_quark_from_static_string("virtio-hugepage")
#define vhp_fail(error, ...)                                                   \
    (g_set_error(error, VHP_ERROR, 0, __VA_ARGS__), false)

/*
 * Copies at most @size bytes as valid UTF-8, without characters that could
 * steer a terminal, break a line or reorder the text around them.
 */
char *vhp_text_clean(const char *text, size_t size);

/* The number of terminal columns that clean @text takes */
size_t vhp_text_width(const char *text);

/* Fits clean @text in @width columns, of one or more. It keeps both ends. */
char *vhp_text_shorten(const char *text, size_t width);

bool vhp_parse_number(const char *text, uint64_t min, uint64_t max,
                      uint64_t *number, GError **error);

/* Reads a size such as "256M", "1.5G" or "8Gi". Units are powers of 1024. */
bool vhp_parse_bytes(const char *text, uint64_t *bytes, GError **error);

/* Reads such a size as whole frames; "none" is UINT64_MAX. */
bool vhp_parse_frames(const char *text, uint64_t *frames, GError **error);

char *vhp_format_bytes(uint64_t bytes);

#endif

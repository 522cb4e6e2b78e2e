/* SPDX-License-Identifier: GPL-2.0-or-later */
/* JSON documents: the admin protocol, the saved state, and --json. */
#ifndef VHP_DOCUMENT_H
#define VHP_DOCUMENT_H

#include <json-glib/json-glib.h>

#include "lib/text.h"
#include "virtio_hugepage_link.h"

#define VHP_DOCUMENT_VERSION 1
#define VHP_ADMIN_MAX_REQUEST 4096

/* An object that holds the version */
JsonObject *vhp_document_new(void);
/* Refuses all but an object of our version. */
JsonObject *vhp_document_parse(const char *text, size_t size, GError **error);
char *vhp_json_print(JsonObject *object, bool pretty);

/* VHP_LINK_NONE and NULL stand for null, and for a member of the wrong type. */
void vhp_json_set_figure(JsonObject *object, const char *key, uint64_t figure);
void vhp_json_set_text(JsonObject *object, const char *key, const char *text);
uint64_t vhp_json_figure(JsonObject *object, const char *key);
const char *vhp_json_text(JsonObject *object, const char *key);
bool vhp_json_flag(JsonObject *object, const char *key);
JsonObject *vhp_json_object(JsonObject *object, const char *key);

/* Adds an empty array, or an empty object to one. The parent owns it. */
void vhp_json_set_texts(JsonObject *object, const char *key,
                        const GPtrArray *texts);
/* The strings in that array. They belong to @object. */
GPtrArray *vhp_json_texts(JsonObject *object, const char *key);
JsonArray *vhp_json_add_array(JsonObject *object, const char *key);
JsonObject *vhp_json_append(JsonArray *array);

/* The objects in the array @key, if any. They still belong to @object. */
GPtrArray *vhp_json_objects(JsonObject *object, const char *key);

#endif

/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "document.h"

JsonObject *vhp_document_new(void)
{
    JsonObject *document = json_object_new();

    vhp_json_set_figure(document, "version", VHP_DOCUMENT_VERSION);
    return document;
}

JsonObject *vhp_document_parse(const char *text, size_t size, GError **error)
{
    g_autoptr(JsonParser) parser = json_parser_new();
    JsonNode *root = NULL;

    if (size && json_parser_load_from_data(parser, text, (gssize)size, NULL)) {
        root = json_parser_get_root(parser);
    }
    if (!root || !JSON_NODE_HOLDS_OBJECT(root)) {
        g_set_error(error, VHP_ERROR, 0, "not a JSON object");
        return NULL;
    }
    if (vhp_json_figure(json_node_get_object(root), "version") !=
        VHP_DOCUMENT_VERSION) {
        g_set_error(error, VHP_ERROR, 0, "not of version %d",
                    VHP_DOCUMENT_VERSION);
        return NULL;
    }
    return json_node_dup_object(root);
}

char *vhp_json_print(JsonObject *object, bool pretty)
{
    g_autoptr(JsonNode) node = json_node_init_object(json_node_alloc(), object);

    return json_to_string(node, pretty);
}

void vhp_json_set_figure(JsonObject *object, const char *key, uint64_t figure)
{
    if (figure > INT64_MAX) {
        json_object_set_null_member(object, key);
    } else {
        json_object_set_int_member(object, key, (gint64)figure);
    }
}

void vhp_json_set_text(JsonObject *object, const char *key, const char *text)
{
    if (text) {
        json_object_set_string_member(object, key, text);
    } else {
        json_object_set_null_member(object, key);
    }
}

static JsonNode *member(JsonObject *object, const char *key, GType type)
{
    JsonNode *node = json_object_get_member(object, key);

    return node && json_node_get_value_type(node) == type ? node : NULL;
}

uint64_t vhp_json_figure(JsonObject *object, const char *key)
{
    JsonNode *node = member(object, key, G_TYPE_INT64);
    gint64 figure = node ? json_node_get_int(node) : -1;

    return figure < 0 ? VHP_LINK_NONE : (uint64_t)figure;
}

const char *vhp_json_text(JsonObject *object, const char *key)
{
    JsonNode *node = member(object, key, G_TYPE_STRING);

    return node ? json_node_get_string(node) : NULL;
}

bool vhp_json_flag(JsonObject *object, const char *key)
{
    JsonNode *node = member(object, key, G_TYPE_BOOLEAN);

    return node && json_node_get_boolean(node);
}

JsonArray *vhp_json_add_array(JsonObject *object, const char *key)
{
    JsonArray *array = json_array_new();

    json_object_set_array_member(object, key, array);
    return array;
}

JsonObject *vhp_json_append(JsonArray *array)
{
    JsonObject *object = json_object_new();

    json_array_add_object_element(array, object);
    return object;
}

GPtrArray *vhp_json_objects(JsonObject *object, const char *key)
{
    JsonNode *node = member(object, key, JSON_TYPE_ARRAY);
    JsonArray *array = node ? json_node_get_array(node) : NULL;
    GPtrArray *objects = g_ptr_array_new();

    for (guint i = 0; array && i < json_array_get_length(array); i++) {
        JsonNode *element = json_array_get_element(array, i);

        if (JSON_NODE_HOLDS_OBJECT(element)) {
            g_ptr_array_add(objects, json_node_get_object(element));
        }
    }
    return objects;
}

JsonObject *vhp_json_object(JsonObject *object, const char *key)
{
    JsonNode *node = member(object, key, JSON_TYPE_OBJECT);

    return node ? json_node_get_object(node) : NULL;
}

void vhp_json_set_texts(JsonObject *object, const char *key,
                        const GPtrArray *texts)
{
    JsonArray *array = vhp_json_add_array(object, key);

    for (guint i = 0; i < texts->len; i++) {
        json_array_add_string_element(array, texts->pdata[i]);
    }
}

GPtrArray *vhp_json_texts(JsonObject *object, const char *key)
{
    JsonNode *node = json_object_get_member(object, key);
    JsonArray *array =
        node && JSON_NODE_HOLDS_ARRAY(node) ? json_node_get_array(node) : NULL;
    GPtrArray *texts = g_ptr_array_new();

    for (guint i = 0; array && i < json_array_get_length(array); i++) {
        JsonNode *item = json_array_get_element(array, i);

        if (json_node_get_value_type(item) == G_TYPE_STRING) {
            g_ptr_array_add(texts, (char *)json_node_get_string(item));
        }
    }
    return texts;
}

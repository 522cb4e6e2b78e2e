/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "link/query.h"

#define ANSWER_MS 5000

struct VhpQuery {
    VhpVm *vm;
    VhpLinkType type;
    VhpLinkQuery body;
    VhpAnswerFunc *func; /* NULL once cancelled */
    void *opaque;
};

static void finish(VhpVm *vm, const VhpMessage *answer, const char *failure)
{
    g_autofree VhpQuery *query = g_queue_pop_head(&vm->queries);

    g_clear_handle_id(&vm->query_source, g_source_remove);
    if (query->func) {
        query->func(query->opaque, vm, answer, failure);
    }
}

static gboolean expire(void *data);

static void open_next(VhpVm *vm)
{
    VhpQuery *query = g_queue_peek_head(&vm->queries);

    if (query && !vm->query_source) {
        vhp_vm_send(vm, query->type, &query->body, NULL, 0);
        vm->query_source = g_timeout_add(ANSWER_MS, expire, vm);
    }
}

static gboolean expire(void *data)
{
    finish(data, NULL, "the VM's device did not answer in 5 seconds");
    open_next(data);
    return G_SOURCE_REMOVE;
}

VhpQuery *vhp_query_ask(VhpVm *vm, VhpLinkType type, uint64_t frame,
                        VhpAnswerFunc *func, void *opaque)
{
    VhpQuery *query = g_new(VhpQuery, 1);

    /* The id is random, as a running count would tell of other VMs. */
    *query = (VhpQuery){ vm, type, { g_random_int(), frame }, func, opaque };
    g_queue_push_tail(&vm->queries, query);
    open_next(vm);
    return query;
}

void vhp_query_cancel(VhpQuery *query)
{
    if (query == g_queue_peek_head(&query->vm->queries)) {
        query->func = NULL;
    } else {
        g_queue_remove(&query->vm->queries, query);
        g_free(query);
    }
}

const char *vhp_query_answered(VhpVm *vm, const VhpMessage *message)
{
    const VhpQuery *query = g_queue_peek_head(&vm->queries);
    bool is_map = message->header.type == VHP_LINK_MAP;
    union {
        VhpLinkQuery map;
        VhpLinkExplanation explanation;
    } answer;

    if (message->header.nr_items > VHP_LINK_MAX_RUNS) {
        return "its map has too many runs";
    }
    vhp_message_fixed(message, &answer);
    /* Anything else is an answer that came too late. */
    if (query && is_map == (query->type == VHP_LINK_MAP_QUERY) &&
        query->body.id == (is_map ? answer.map.id : answer.explanation.id)) {
        finish(vm, message, NULL);
        open_next(vm);
    }
    return NULL;
}

void vhp_query_fail_all(VhpVm *vm)
{
    while (!g_queue_is_empty(&vm->queries)) {
        finish(vm, NULL, "the VM has left");
    }
}

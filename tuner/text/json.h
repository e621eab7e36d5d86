/* Pieces of the JSON that commands print. Each function takes over its JSON arguments, which may be NULL, and returns
 * NULL when memory has run out. */
#pragma once

#include "core/record.h"

/* `value` if it is `complete`, and otherwise NULL. */
static inline json_t *rk_json_if(bool complete, json_t *value) {
    if (!complete)
        json_decref(value);
    return complete ? value : NULL;
}

/* A new object with "family", the problem's fields, the members of `more`, and then `config` unless that is NULL. */
static inline json_t *rk_problem_json(const struct rk_problem *problem, json_t *more, const struct rk_config *config) {
    json_t *object = json_pack("{ss}", "family", problem->family->name);
    bool complete = object && rk_problem_to_json(problem, object) && json_object_update_missing(object, more) == 0 &&
                    (!config || rk_config_to_json(config, object));
    json_decref(more);
    return rk_json_if(complete, object);
}

/* Appends `item` to the list that is `object`'s member `key`; false if that fails. */
static inline bool rk_json_append(json_t *object, const char *key, json_t *item) {
    return json_array_append_new(json_object_get(object, key), item) == 0;
}

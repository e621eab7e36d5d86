/* Problems and configurations as JSON and as text: the one form that tables, journals and reports share. */
#pragma once

#include "core/family.h"

#include <jansson.h>

/* The problem with zero in each field that completion would fill with the same value. */
struct rk_problem rk_problem_without_defaults(const struct rk_problem *problem);

/* Adds the problem's fields to `object`, leaving out those that have their default. False when memory runs out. */
bool rk_problem_to_json(const struct rk_problem *problem, json_t *object);

/* Reads and completes a problem. Keys that are no field are passed over. */
bool rk_problem_from_json(const struct rk_family *family, const json_t *object, struct rk_problem *problem,
                          rocke_error *error);

/* Adds "params", which holds "kernel" and every parameter but the split factor, and "split_k". */
bool rk_config_to_json(const struct rk_config *config, json_t *object);

/* ROCKE_REJECTED if the record is well formed but names a kernel or parameters that this release does not have. */
bool rk_config_from_json(const struct rk_family *family, const json_t *object, struct rk_config *config,
                         rocke_error *error);

/* A parameter's value in such a record; NULL if it has none. */
const json_t *rk_stored_parameter(const json_t *object, const struct rk_field *parameter);

/* Appends the value as json_dumps would write it with these flags. A NULL value marks the text as failed. */
void rk_json_write(const json_t *value, size_t flags, struct rk_text *text);

/* The string under `key`, or `otherwise` if there is none. */
static inline const char *rk_json_text(const json_t *object, const char *key, const char *otherwise) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : otherwise;
}

/* One field's value: a JSON integer, or a string for a choice or a shape. */
json_t *rk_field_to_json(const struct rk_field *field, int64_t value);
bool rk_field_from_json(const struct rk_field *field, const json_t *json, int64_t *value, rocke_error *error);

/* Append text for people: "16x4096x4096 bf16 rcr batch=8", and "tiled tile_m=128 ...". */
void rk_problem_format(const struct rk_problem *problem, struct rk_text *text);
void rk_config_format(const struct rk_config *config, struct rk_text *text);

/* What the reader of a config.json is made of: the known types of model, and the ways of quantising one. */
#pragma once

#include "core/record.h"
#include "tuner/workload/reader.h"

#include <regex.h>

#define RK_RECORD_INSTEAD                                                                                    \
    "record its GEMMs instead, by running it with HIPBLASLT_LOG_MASK=64, CUBLASLT_LOG_LEVEL=2 or PyTorch's " \
    "TunableOp, or list its shapes in a CSV"

/* One operation of one layer of a model. The texts belong to the type's definition. */
struct rk_operation {
    const char *name;          /* As in "qkv". */
    const json_t *fields;      /* Has a member for each field that the type gives. */
    const char *modules;       /* Its names in a checkpoint's layer, separated by spaces; NULL if never quantised. */
    const char *unsupported;   /* What it has that no kernel does, or NULL. */
    struct rk_problem problem; /* Of one token, and not completed. */
    int64_t layer, calls;
};

typedef bool rk_operation_visitor(void *context, const struct rk_operation *operation, rocke_error *error);

/* All files of spaces/model_types as one object, which the caller releases. */
json_t *rk_model_types_load(rocke_error *error);

/* The definition of a type, merged with those that its "like" lists; the caller releases it. The error says what to do
 * instead. */
json_t *rk_model_type_find(const json_t *types, const char *name, rocke_error *error);

/* Replaces each of the type's operations that has "unfused" parts by those. */
bool rk_model_type_unfuse(json_t *type, rocke_error *error);

/* Visits the operations of every layer, as they are on one of `tp` ranks. */
bool rk_model_type_walk(const json_t *type, const json_t *config, int64_t tp, rk_operation_visitor *visit,
                        void *context, rocke_error *error);

/* Modules of a model, each with a JSON value. Their names have slashes for dots, and lack the model's root. */
struct rk_modules {
    json_t *named;
    RK_ARRAY(struct rk_module_pattern {
        const json_t *value;
        char *glob; /* NULL for a regular expression. */
        regex_t *regex;
    })
    patterns;
};

/* A quantization_config, made ready to be asked about each module. A scheme is the part of it that gives the types. */
struct rk_quantisation {
    json_t *known; /* spaces/quantisation.json */
    struct rk_modules ignored, schemes;
    const json_t *usual, *head; /* The schemes of modules that are in neither. */
};

/* `config` may be NULL, and must outlast the result. Close that either way. */
bool rk_quantisation_open(struct rk_quantisation *quantisation, const json_t *config, rocke_error *error);
void rk_quantisation_close(struct rk_quantisation *quantisation);

/* An operation's scheme; NULL if it is not quantised. Layers are numbered under one of `layer_paths`. */
const json_t *rk_quantisation_find(const struct rk_quantisation *quantisation, const json_t *layer_paths,
                                   const struct rk_operation *operation);

/* Sets the types and scales of a scheme in `types`. False if some are unknown. */
bool rk_quantisation_types(const struct rk_quantisation *quantisation, const json_t *scheme,
                           struct rk_raw_entry *types);

/* Appends words such as "int4 weights in groups of 128, with zero points". */
void rk_quantisation_describe(const json_t *scheme, struct rk_text *text);

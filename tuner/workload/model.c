/* A Hugging Face config.json: the problems of one forward pass on one tensor-parallel rank. */
#include "tuner/workload/model.h"

#include "core/base/files.h"
#include "core/base/numbers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FORMAT "Hugging Face config"
#define DEFAULT_TOKENS "1,16,256,4096"

struct model {
    struct rk_reader *reader;
    json_t *config, *type; /* Of the language model. */
    const char *dtype;     /* Of what is not quantised. */
    bool takes_options;    /* Linear layers that the file does not quantise get their types from the options. */
    struct rk_quantisation quantisation;
    RK_ARRAY(struct step {
        struct rk_operation operation; /* With the calls of all layers that have it. */
        const json_t *scheme;
    })
    steps;
};

static bool add_step(void *context, const struct rk_operation *operation, rocke_error *error) {
    struct model *model = context;
    const json_t *scheme =
        rk_quantisation_find(&model->quantisation, json_object_get(model->type, "layer_paths"), operation);
    for (struct step *step = model->steps.items; step && step < model->steps.items + model->steps.count; step++) {
        struct rk_operation *known = &step->operation;
        if (known->name == operation->name && known->unsupported == operation->unsupported &&
            rk_problem_compare(&known->problem, &operation->problem) == 0 &&
            (step->scheme == scheme || json_equal(step->scheme, scheme))) {
            known->calls += operation->calls;
            return true;
        }
    }
    return rk_array_append(&model->steps, error, (struct step){*operation, scheme});
}

static bool has(const struct rk_raw_entry *raw, const char *name, const char *text) {
    return rk_same_word(rk_raw_get(raw, name), text);
}

static bool is_wide(rocke_dtype dtype) {
    return dtype && rk_dtype_bits(dtype) >= 16;
}

/* Gives the raw entry the types of its scheme. If no kernel takes those, it describes them in `lacking` instead. */
static void quantise(const struct model *model, const struct step *step, struct rk_raw_entry *raw,
                     struct rk_text *lacking) {
    struct rk_raw_entry types = {0}, quantised = *raw;
    bool known = rk_quantisation_types(&model->quantisation, step->scheme, &types);
    if (rk_raw_get(&types, "only") && !has(&types, "only", step->operation.problem.family->name))
        return;
    const char *dtype = rk_raw_get(&types, "dtype"), *weights = rk_raw_get(&types, "dtype_b");
    /* MoE has no fields for these. Its FP8 has a scale for each tensor, and its output is bf16. */
    bool implied = has(raw, "family", "moe") && has(&types, "scale_a", "tensor") && has(&types, "scale_b", "tensor") &&
                   known && strcmp(dtype, weights) == 0 && strcmp(model->dtype, "bf16") == 0;
    rk_raw_set(&quantised, "dtype", has(&types, "dtype", "own") ? model->dtype : dtype);
    if (!implied) {
        rk_raw_set(&quantised, "dtype_b", weights);
        rk_raw_set(&quantised, "out_dtype", model->dtype);
        rk_raw_set(&quantised, "scale_a", rk_raw_get(&types, "scale_a"));
        rk_raw_set(&quantised, "scale_b", rk_raw_get(&types, "scale_b"));
    }
    if (known && rk_raw_is_tunable(model->reader, &quantised)) {
        *raw = quantised;
        return;
    }
    rk_quantisation_describe(step->scheme, lacking);
    if (known && !has(&types, "scale_b", "none"))
        rk_text_printf(lacking, ", scaled by %s", rk_raw_get(&types, "scale_b"));
    if (has(&types, "dtype", "own"))
        rk_text_printf(lacking, ", with %.32s inputs", model->dtype);
}

static void submit_step(const struct model *model, const struct step *step, struct rk_token_count count) {
    const struct rk_operation *operation = &step->operation;
    const struct rk_family *family = operation->problem.family;
    struct rk_reader *reader = model->reader;
    struct rk_raw_entry raw = {.tokens = count.tokens};
    struct rk_text sizes = {0}, lacking = {0};
    char texts[RK_MAX_FIELDS][RK_FIELD_TEXT], calls[RK_FIELD_TEXT], range_from[RK_FIELD_TEXT];
    snprintf(range_from, sizeof range_from, "%" PRId64, count.above * operation->problem.value[0] + 1);
    snprintf(calls, sizeof calls, "%" PRId64, operation->calls);
    rk_raw_set(&raw, "family", family->name);
    rk_raw_set(&raw, "class", operation->name);
    rk_raw_set(&raw, "calls", calls);
    rk_raw_set(&raw, "range_from", count.above ? range_from : NULL);
    for (int index = 0; index < family->field_count; index++) {
        const struct rk_field *field = &family->fields[index];
        if (index && !json_object_get(operation->fields, field->name))
            continue;
        const char *text =
            rk_field_format(field, operation->problem.value[index] * (index ? 1 : count.tokens), texts[index]);
        rk_raw_set(&raw, field->name, text);
        if (index && (field->flags & RK_IN_SHAPE))
            rk_text_printf(&sizes, "%s%s", sizes.length ? "x" : "", text);
    }
    bool linear = operation->modules && strcmp(operation->name, "lm_head") != 0;
    rk_raw_set(&raw, "dtype", linear && model->takes_options ? NULL : model->dtype);
    if (step->scheme)
        quantise(model, step, &raw, &lacking);
    if (sizes.failed || lacking.failed) {
        rk_reader_out_of_memory(reader);
    } else if (operation->unsupported) {
        rk_reader_skip(reader, FORMAT, calls, "%s, %s: there is no kernel for %s%s%s", operation->name, sizes.data,
                       operation->unsupported, lacking.length ? ", nor for " : "", lacking.length ? lacking.data : "");
    } else if (lacking.length && !is_wide(reader->options.dtype)) {
        rk_reader_skip(reader, FORMAT, calls, "%s, %s: there is no kernel for %s; --dtype %.32s tunes it unquantised",
                       operation->name, sizes.data, lacking.data, model->dtype);
    } else {
        if (lacking.length)
            rk_reader_note(reader, "there is no %s kernel for %s; such layers are given in %s, as --dtype asks.",
                           family->name, lacking.data, model->dtype);
        rk_reader_submit(reader, FORMAT, &raw);
    }
    rk_text_free(&sizes);
    rk_text_free(&lacking);
}

static void submit_steps(const struct model *model) {
    struct rk_reader *reader = model->reader;
    const char *list = reader->options.tokens ? reader->options.tokens : DEFAULT_TOKENS;
    rk_reader_note(reader, "calls are those of one forward pass on one rank, with --tp %" PRId64 " --tokens %.200s.",
                   rk_max(reader->options.tp, 1), list);
    rk_token_counts counts = {0};
    rocke_error error;
    if (!rk_tokens_parse(list, &counts, &error))
        rk_reader_fail(reader, "%s", error.message);
    for (size_t at = 0; at < counts.count && !reader->failed; at++)
        for (size_t index = 0; index < model->steps.count; index++)
            submit_step(model, &model->steps.items[index], counts.items[at]);
    free(counts.items);
}

/* As in a server, a --dtype of 16 bits or more replaces the model's own. A narrower one is for its linear layers. */
static void choose_dtype(struct model *model) {
    const struct rk_workload_options *options = &model->reader->options;
    const char *own = rk_json_text(model->config, "dtype", rk_json_text(model->config, "torch_dtype", NULL));
    model->dtype =
        own ? rk_spelling_dtype(own) : rk_dtype_names[options->usual_dtype ? options->usual_dtype : ROCKE_BF16];
    model->takes_options = options->dtype || !own;
    if (!is_wide(options->dtype))
        return;
    if (own && rk_dtype_find(model->dtype) != options->dtype)
        rk_reader_note(model->reader, "--dtype %s replaces the model's %.32s.", rk_dtype_names[options->dtype],
                       model->dtype);
    model->dtype = rk_dtype_names[options->dtype];
}

static const json_t *member_of(const json_t *object, const char *key) {
    return json_is_null(json_object_get(object, key)) ? NULL : json_object_get(object, key);
}

/* Finds the language model and its type. A multimodal model keeps some of its keys outside its text_config. */
static bool find_type(struct model *model, const json_t *outer, const json_t *types, rocke_error *error) {
    static const char *const shared[] = {"architectures", "torch_dtype", "dtype", "quantization_config",
                                         "compression_config"};
    const char *name = rk_json_text(outer, "model_type", NULL);
    if (!name)
        return rk_fail(error, ROCKE_BAD_INPUT, "a model without a model_type cannot be read; " RK_RECORD_INSTEAD);
    const char *text_type = rk_json_text(json_object_get(types, "multimodal"), name, NULL);
    const json_t *inner = json_object_get(outer, "text_config");
    if (text_type && json_is_object(inner)) {
        name = rk_json_text(inner, "model_type", text_type);
        rk_reader_note(model->reader, "only the language model, text_config, was read.");
    } else if (text_type && !json_object_get(json_object_get(types, "types"), name)) {
        return rk_fail(error, ROCKE_BAD_INPUT, "model_type '%s' needs a text_config", name);
    } else {
        inner = outer;
    }
    bool copied = (model->config = json_copy((json_t *)inner));
    for (int index = 0; copied && index < RK_COUNT(shared); index++)
        if (!member_of(inner, shared[index]) && member_of(outer, shared[index]))
            copied = json_object_set(model->config, shared[index], json_object_get(outer, shared[index])) == 0;
    return (copied || rk_out_of_memory(error)) && (model->type = rk_model_type_find(types, name, error));
}

/* ModelOpt may leave config.json as it was, and write hf_quant_config.json beside it. */
static bool add_sidecar(struct model *model, rocke_error *error) {
    const char *name = model->reader->source->name,
               *ending = name + strlen(name) - rk_min(strlen(name), strlen("config.json"));
    char path[PATH_MAX];
    if (strcmp(ending, "config.json") != 0 ||
        !rk_path(path, NULL, "%.*shf_quant_%s", (int)(ending - name), name, ending) || access(path, F_OK) != 0)
        return true;
    json_t *file = json_load_file(path, 0, NULL), *quantisation = json_object_get(file, "quantization");
    bool read = json_object_set(model->config, "quantization_config", quantisation ? quantisation : file) == 0;
    json_decref(file);
    rk_reader_note(model->reader, "its quantisation was read from %.1000s.", path);
    return read || rk_fail(error, ROCKE_BAD_INPUT, "%s cannot be read, or is not valid JSON", path);
}

static bool open_quantisation(struct model *model, rocke_error *error) {
    const char *key = member_of(model->config, "compression_config") ? "compression_config" : "quantization_config";
    return (member_of(model->config, key) || add_sidecar(model, error)) &&
           rk_quantisation_open(&model->quantisation, member_of(model->config, key), error);
}

static bool is_config(const json_t *object) {
    static const char *const signs[] = {"model_type",          "architectures", "text_config",
                                        "num_attention_heads", "n_head",        "n_heads"};
    for (int index = 0; index < RK_COUNT(signs); index++)
        if (json_object_get(object, signs[index]))
            return true;
    return false;
}

void rk_read_model(struct rk_reader *reader, const json_t *config) {
    if (!(reader->is_model = is_config(config)))
        return;
    struct model model = {.reader = reader};
    rocke_error error;
    json_t *types = rk_model_types_load(&error);
    if (types && find_type(&model, config, types, &error) && open_quantisation(&model, &error) &&
        (!reader->options.unfused || rk_model_type_unfuse(model.type, &error)) &&
        rk_model_type_walk(model.type, model.config, rk_max(reader->options.tp, 1), add_step, &model, &error)) {
        choose_dtype(&model);
        submit_steps(&model);
    } else {
        rk_reader_fail(reader, "%s", error.message);
        reader->error.status = error.status;
    }
    rk_quantisation_close(&model.quantisation);
    free(model.steps.items);
    json_decref(model.config);
    json_decref(model.type);
    json_decref(types);
}

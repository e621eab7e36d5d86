/* Finds a family's model for a target, reads it, and predicts with it. */
#include "models/predict.h"

#include "core/base/embedded.h"
#include "core/base/files.h"
#include "core/base/numbers.h"
#include "core/record.h"
#include "models/cost.h"

#include <string.h>
#include <unistd.h>

const char *const rk_model_origins[] = {"none", "published", "fitted", NULL};

const struct rk_constants *rk_model_constants(const struct rk_model *model, const struct rk_kernel *kernel) {
    for (int index = 0; index < model->kernel_count; index++)
        if (strcmp(model->kernels[index].name, kernel->name) == 0)
            return &model->kernels[index].constants;
    return &model->estimated;
}

bool rk_model_set(struct rk_model *model, const char *kernel, const struct rk_constants *constants,
                  rocke_error *error) {
    int index = 0;
    while (index < model->kernel_count && strcmp(model->kernels[index].name, kernel) != 0)
        index++;
    if (index == RK_MAX_MODEL_KERNELS || strlen(kernel) >= RK_MODEL_NAME)
        return rk_fail(error, ROCKE_BAD_INPUT, "a model holds up to %d kernels, with names of up to %d bytes",
                       RK_MAX_MODEL_KERNELS, RK_MODEL_NAME - 1);
    model->origin = RK_FITTED;
    model->kernel_count += index == model->kernel_count;
    memcpy(model->kernels[index].name, kernel, strlen(kernel) + 1);
    model->kernels[index].constants = *constants;
    return true;
}

const char *rk_model_prior_source(const struct rk_model *model, const struct rk_kernel *kernel) {
    if (!model->prior_source[0])
        return NULL;
    bool is_estimated = kernel ? rk_model_constants(model, kernel) == &model->estimated : model->origin != RK_FITTED;
    return is_estimated ? model->prior_source : NULL;
}

const struct rk_constants *rk_model_split_constants(const struct rk_model *model, const struct rk_kernel *kernel) {
    if (model->origin == RK_PUBLISHED)
        return &model->published;
    return rk_model_prior_source(model, kernel) ? &model->catalog : rk_model_constants(model, kernel);
}

bool rk_model_set_prior(struct rk_model *model, const char *source, const struct rk_constants *constants,
                        rocke_error *error) {
    if (!*source || strlen(source) >= RK_PRIOR_SOURCE)
        return rk_fail(error, ROCKE_BAD_INPUT, "a prior needs a source, of up to %d bytes", RK_PRIOR_SOURCE - 1);
    rk_copy_string(model->prior_source, source);
    model->estimated = *constants;
    return true;
}

double rk_predict(const struct rk_model *model, const struct rk_kernel *kernel, const struct rk_tiling *tiling,
                  const struct rk_target *target) {
    return tiling->tile_k ? rk_cost(rk_model_constants(model, kernel), tiling, target) : 0;
}

double rk_predict_config(const struct rk_model *model, const struct rk_problem *problem, const struct rk_config *config,
                         const struct rk_target *target) {
    struct rk_schedule schedule;
    if (!rk_describe(problem, config, target, NULL, &schedule, NULL))
        return 0;
    return rk_predict(model, config->kernel, &schedule.tiling, target);
}

static bool read_number(const json_t *object, const char *name, double least, double most, double *value,
                        rocke_error *error) {
    const json_t *json = json_object_get(object, name);
    *value = json_number_value(json);
    return (json_is_number(json) && *value >= least && *value <= most) ||
           rk_fail(error, ROCKE_BAD_INPUT, "%s must be a number from %g to %g", name, least, most);
}

/* rocKE's formula is a special case of ours: a step takes one unit of time plus its work, and other terms are zero. */
static bool read_published(const json_t *json, struct rk_model *model, rocke_error *error) {
    double flops, load_bytes, atomic_bytes, reduce_bytes, *value = model->published.value;
    if (!read_number(json, "flops_per_unit", 1, 1e15, &flops, error) ||
        !read_number(json, "load_bytes_per_unit", 1, 1e15, &load_bytes, error) ||
        !read_number(json, "fp32_atomic_bytes_per_unit", 1, 1e15, &atomic_bytes, error) ||
        !read_number(json, "fold_bytes_per_unit", 1, 1e15, &reduce_bytes, error) ||
        !read_number(json, "cost_per_workgroup", 0, 1e6, &value[RK_WORKGROUP_US], error))
        return rk_fail_in(error, "published");
    value[RK_STEP_US] = value[RK_LATENCY_CONTENTION] = 1;
    value[RK_FLOP_US] = value[RK_TF32_FLOP_US] = value[RK_FP32_FLOP_US] = value[RK_FP64_FLOP_US] = 1 / flops;
    value[RK_LOAD_BYTE_US] = 1 / load_bytes;
    value[RK_PARTIAL_BYTE_US] = 1 / atomic_bytes;
    value[RK_WORKSPACE_REDUCE_BYTE_US] = 1 / reduce_bytes;
    model->origin = RK_PUBLISHED;
    return true;
}

static bool read_constants(const json_t *json, struct rk_constants *constants, rocke_error *error) {
    for (int index = 0; index < RK_CONSTANT_COUNT; index++)
        if (!read_number(json, rk_constant_name(index), 0, index < RK_FITTED_CONSTANTS ? 1e9 : 1,
                         &constants->value[index], error))
            return false;
    return true;
}

static bool read_prior(const json_t *json, struct rk_model *model, rocke_error *error) {
    struct rk_constants constants;
    return (read_constants(json_object_get(json, "constants"), &constants, error) || rk_fail_in(error, "constants")) &&
           rk_model_set_prior(model, rk_json_text(json_object_get(json, "provenance"), "source", ""), &constants,
                              error);
}

static bool read_kernels(const json_t *kernels, struct rk_model *model, rocke_error *error) {
    if (json_object_size(kernels) == 0)
        return rk_fail(error, ROCKE_BAD_INPUT, "kernels must be an object that holds each kernel's constants");
    const char *name;
    json_t *json;
    json_object_foreach((json_t *)kernels, name, json) {
        struct rk_constants constants;
        if (!read_constants(json, &constants, error))
            return rk_fail_in(error, "kernel '%.64s'", name);
        if (!rk_model_set(model, name, &constants, error))
            return false;
    }
    return true;
}

static bool read_family(const json_t *json, struct rk_model *model, rocke_error *error) {
    const char *origin = rk_json_text(json, "origin", "");
    if (strcmp(origin, rk_model_origins[RK_PUBLISHED]) == 0)
        return read_published(json_object_get(json, "published"), model, error);
    if (strcmp(origin, rk_model_origins[RK_FITTED]) == 0)
        return read_kernels(json_object_get(json, "kernels"), model, error);
    if (strcmp(origin, RK_PRIOR_ORIGIN) == 0)
        return read_prior(json, model, error);
    return rk_fail(error, ROCKE_BAD_INPUT, "origin is '%.64s', but must be fitted, prior or published", origin);
}

/* A file that was fitted before the formula had a term is without it. */
static json_t *add_later_constants(json_t *json) {
    static const enum rk_constant later[] = {RK_MISS_BYTE_US, RK_STRADDLING_BYTE_US, RK_FINISH_BYTE_US,
                                             RK_BLOCK_SCALED_FLOP_US};
    const char *family, *kernel;
    json_t *entry, *constants;
    json_object_foreach(json_object_get(json, "families"), family, entry) {
        json_object_foreach(json_object_get(entry, "kernels"), kernel, constants) {
            for (int index = 0; index < RK_COUNT(later); index++)
                json_object_update_missing_new(constants, json_pack("{sf}", rk_constant_name(later[index]), 0.0));
        }
    }
    return json;
}

/* Format 1 was GEMM's entry alone. Takes over `json`. */
static json_t *migrate_from_format_1(json_t *json, const struct rk_arch *arch) {
    json_object_del(json, "format");
    json_object_del(json, "arch");
    return json_pack("{si ss s{so}}", "format", RK_MODEL_FORMAT, "arch", arch->name, "families", "gemm", json);
}

json_t *rk_model_json(const char *name, const char *text, size_t length, const struct rk_arch *arch,
                      rocke_error *error) {
    json_error_t syntax;
    json_t *json = json_loadb(text, length, JSON_REJECT_DUPLICATES, &syntax);
    json_int_t format = json_integer_value(json_object_get(json, "format"));
    const char *stored_arch = json_string_value(json_object_get(json, "arch"));
    if (!json)
        rk_error_set(error, ROCKE_BAD_INPUT, "%s:%d: %s", name, syntax.line, syntax.text);
    else if (format > RK_MODEL_FORMAT)
        rk_error_set(error, ROCKE_UNAVAILABLE, "%s: it has format %lld, but this release reads up to %d", name, format,
                     RK_MODEL_FORMAT);
    else if (format < 1 || !stored_arch)
        rk_error_set(error, ROCKE_BAD_INPUT, "%s: a cost model needs a format and an arch", name);
    else if (strcmp(stored_arch, arch->name) != 0)
        rk_error_set(error, ROCKE_BAD_INPUT, "%s: it is a model of %.64s, not of %s", name, stored_arch, arch->name);
    else if (format == 1 && !(json = migrate_from_format_1(json, arch)))
        (void)rk_out_of_memory(error);
    else if (!json_is_object(json_object_get(json, "families")))
        rk_error_set(error, ROCKE_BAD_INPUT, "%s: families must be an object that holds each family's model", name);
    else
        return add_later_constants(json);
    json_decref(json);
    return NULL;
}

void rk_model_none(const struct rk_target *target, struct rk_model *model) {
    *model = (struct rk_model){.origin = RK_NO_MODEL};
    rk_constants_estimate(target, &model->catalog);
    model->estimated = model->catalog;
}

/* Reads the family's entry into the model, if the file has one. */
static bool read_file(const char *name, const char *text, size_t length, const struct rk_family *family,
                      const struct rk_arch *arch, struct rk_model *model, bool *has_entry, rocke_error *error) {
    json_t *json = rk_model_json(name, text, length, arch, error);
    const json_t *entry = json_object_get(json_object_get(json, "families"), family->name);
    bool ok = json && (!entry || read_family(entry, model, error) || rk_fail_in(error, "%s: %s", name, family->name));
    *has_entry = entry != NULL;
    json_decref(json);
    return ok;
}

static bool read_shipped(const char *suffix, const struct rk_family *family, const struct rk_arch *arch,
                         struct rk_model *model, rocke_error *error) {
    char name[RK_NAME_BYTES];
    bool has_entry;
    snprintf(name, sizeof name, "models/%s%s.json", arch->name, suffix);
    const char *text = rk_embedded(name);
    return !text || read_file(name, text, strlen(text), family, arch, model, &has_entry, error);
}

bool rk_model_parse(const char *name, const char *text, size_t length, const struct rk_family *family,
                    const struct rk_target *target, struct rk_model *model, rocke_error *error) {
    bool has_entry = false;
    rk_model_none(target, model);
    return read_shipped("-" RK_PRIOR_ORIGIN, family, target->arch, model, error) &&
           (!text || read_file(name, text, length, family, target->arch, model, &has_entry, error)) &&
           (has_entry || read_shipped("", family, target->arch, model, error));
}

bool rk_model_read(const char *path, const struct rk_family *family, const struct rk_target *target,
                   struct rk_model *model, rocke_error *error) {
    struct rk_text text = {0};
    bool ok = (!path || rk_file_read(path, RK_MODEL_BYTES, &text, error)) &&
              rk_model_parse(path, path && !text.data ? "" : text.data, text.length, family, target, model, error);
    rk_text_free(&text);
    return ok;
}

char *rk_model_name(const struct rk_target *target, char name[RK_NAME_BYTES]) {
    snprintf(name, RK_NAME_BYTES, "%s-%d/model.json", target->arch->name, target->units);
    return name;
}

bool rk_model_open(const char *folder, const struct rk_family *family, const struct rk_target *target,
                   struct rk_model *model, rocke_error *error) {
    char path[PATH_MAX], name[RK_NAME_BYTES];
    if (folder && !rk_path(path, error, "%s/%s", folder, rk_model_name(target, name)))
        return false;
    return rk_model_read(folder && access(path, F_OK) == 0 ? path : NULL, family, target, model, error);
}

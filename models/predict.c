/* Models: finding the one for a target, its JSON, and predicting with it. */
#include "models/predict.h"

#include "core/base/embedded.h"
#include "core/base/files.h"
#include "core/base/numbers.h"
#include "models/cost.h"

#include <jansson.h>
#include <string.h>
#include <unistd.h>

const char *const rk_model_origins[] = {"none", "published", "fitted", NULL};

static int find_kernel(const struct rk_model *model, const char *name) {
    int index = 0;
    while (index < model->kernel_count && strcmp(model->kernels[index].name, name) != 0)
        index++;
    return index;
}

const struct rk_constants *rk_model_constants(const struct rk_model *model, const struct rk_kernel *kernel) {
    int index = find_kernel(model, kernel->name);
    return index < model->kernel_count ? &model->kernels[index].constants : &model->estimated;
}

bool rk_model_set(struct rk_model *model, const char *kernel, const struct rk_constants *constants,
                  rocke_error *error) {
    int index = find_kernel(model, kernel);
    if (index == RK_MAX_MODEL_KERNELS || strlen(kernel) >= RK_MODEL_NAME)
        return rk_fail(error, ROCKE_BAD_INPUT, "a model holds up to %d kernels, with names of up to %d bytes",
                       RK_MAX_MODEL_KERNELS, RK_MODEL_NAME - 1);
    model->origin = RK_FITTED;
    model->kernel_count += index == model->kernel_count;
    memcpy(model->kernels[index].name, kernel, strlen(kernel) + 1);
    model->kernels[index].constants = *constants;
    return true;
}

double rk_predict(const struct rk_model *model, const struct rk_kernel *kernel, const struct rk_tiling *tiling,
                  const struct rk_target *target) {
    return tiling->tile_k ? rk_cost(rk_model_constants(model, kernel), tiling, target) : 0;
}

static bool read_number(const json_t *object, const char *name, double least, double most, double *value,
                        rocke_error *error) {
    const json_t *json = json_object_get(object, name);
    *value = json_number_value(json);
    return (json_is_number(json) && *value >= least && *value <= most) ||
           rk_fail(error, ROCKE_BAD_INPUT, "%s must be a number from %g to %g", name, least, most);
}

/* rocKE's formula is ours with a step's latency as the unit of time, added to the step's work, and all else zero. */
static bool read_published(const json_t *json, struct rk_model *model, rocke_error *error) {
    double flops, load_bytes, atomic_bytes, workspace_reduce_bytes, *value = model->published.value;
    if (!read_number(json, "flops_per_unit", 1, 1e15, &flops, error) ||
        !read_number(json, "load_bytes_per_unit", 1, 1e15, &load_bytes, error) ||
        !read_number(json, "fp32_atomic_bytes_per_unit", 1, 1e15, &atomic_bytes, error) ||
        !read_number(json, "fold_bytes_per_unit", 1, 1e15, &workspace_reduce_bytes, error) ||
        !read_number(json, "cost_per_workgroup", 0, 1e6, &value[RK_WORKGROUP_US], error))
        return rk_fail_in(error, "published");
    value[RK_STEP_US] = value[RK_LATENCY_CONTENTION] = 1;
    value[RK_FLOP_US] = value[RK_TF32_FLOP_US] = value[RK_FP32_FLOP_US] = value[RK_FP64_FLOP_US] = 1 / flops;
    value[RK_LOAD_BYTE_US] = 1 / load_bytes;
    value[RK_PARTIAL_BYTE_US] = 1 / atomic_bytes;
    value[RK_WORKSPACE_REDUCE_BYTE_US] = 1 / workspace_reduce_bytes;
    model->origin = RK_PUBLISHED;
    return true;
}

static bool read_kernels(const json_t *kernels, struct rk_model *model, rocke_error *error) {
    if (json_object_size(kernels) == 0)
        return rk_fail(error, ROCKE_BAD_INPUT, "kernels must be an object that holds each kernel's constants");
    const char *name;
    json_t *json;
    json_object_foreach((json_t *)kernels, name, json) {
        struct rk_constants constants = {0};
        for (int index = 0; index < RK_CONSTANT_COUNT; index++) {
            if (index == RK_MISS_BYTE_US && !json_object_get(json, rk_constant_names[index]))
                continue;
            if (!read_number(json, rk_constant_names[index], 0, index < RK_FITTED_CONSTANTS ? 1e9 : 1,
                             &constants.value[index], error))
                return rk_fail_in(error, "kernel '%.64s'", name);
        }
        if (!rk_model_set(model, name, &constants, error))
            return false;
    }
    return true;
}

static bool read_model(const json_t *json, const struct rk_arch *arch, struct rk_model *model, rocke_error *error) {
    json_int_t format = json_integer_value(json_object_get(json, "format"));
    const char *name = json_string_value(json_object_get(json, "arch"));
    const char *origin = json_string_value(json_object_get(json, "origin"));
    if (format > RK_MODEL_FORMAT)
        return rk_fail(error, ROCKE_UNAVAILABLE, "it has format %lld, but this release reads up to %d", format,
                       RK_MODEL_FORMAT);
    if (format < 1 || !name || !origin)
        return rk_fail(error, ROCKE_BAD_INPUT, "a cost model needs a format, an arch and an origin");
    if (strcmp(name, arch->name) != 0)
        return rk_fail(error, ROCKE_BAD_INPUT, "it is a model of %.64s, not of %s", name, arch->name);
    if (strcmp(origin, rk_model_origins[RK_PUBLISHED]) == 0)
        return read_published(json_object_get(json, "published"), model, error);
    if (strcmp(origin, rk_model_origins[RK_FITTED]) == 0)
        return read_kernels(json_object_get(json, "kernels"), model, error);
    return rk_fail(error, ROCKE_BAD_INPUT, "origin is '%.64s', but must be fitted or published", origin);
}

void rk_model_none(const struct rk_target *target, struct rk_model *model) {
    *model = (struct rk_model){.origin = RK_NO_MODEL};
    rk_constants_estimate(target, &model->estimated);
}

bool rk_model_parse(const char *name, const char *text, size_t length, const struct rk_target *target,
                    struct rk_model *model, rocke_error *error) {
    rk_model_none(target, model);
    char shipped[RK_NAME_BYTES];
    if (!text) {
        snprintf(shipped, sizeof shipped, "models/%s.json", target->arch->name);
        name = shipped;
        if (!(text = rk_embedded(shipped)))
            return true;
        length = strlen(text);
    }
    json_error_t syntax;
    json_t *json = json_loadb(text, length, JSON_REJECT_DUPLICATES, &syntax);
    if (!json)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s:%d: %s", name, syntax.line, syntax.text);
    bool ok = read_model(json, target->arch, model, error);
    json_decref(json);
    return ok || rk_fail_in(error, "%s", name);
}

bool rk_model_read(const char *path, const struct rk_target *target, struct rk_model *model, rocke_error *error) {
    struct rk_text text = {0};
    bool ok = rk_file_read(path, RK_MODEL_BYTES, &text, error) &&
              rk_model_parse(path, text.data ? text.data : "", text.length, target, model, error);
    rk_text_free(&text);
    return ok;
}

char *rk_model_name(const struct rk_target *target, char name[RK_NAME_BYTES]) {
    snprintf(name, RK_NAME_BYTES, "%s-%d/model.json", target->arch->name, target->units);
    return name;
}

bool rk_model_open(const char *folder, const struct rk_target *target, struct rk_model *model, rocke_error *error) {
    char path[PATH_MAX], name[RK_NAME_BYTES];
    if (folder && !rk_path(path, error, "%s/%s", folder, rk_model_name(target, name)))
        return false;
    if (folder && access(path, F_OK) == 0)
        return rk_model_read(path, target, model, error);
    return rk_model_parse(NULL, NULL, 0, target, model, error);
}

/* Makes configurations of the portable GEMM kernel from its space. */
#include "tests/support/tiled.h"

#include "core/base/embedded.h"
#include "core/record.h"
#include "kernels/gemm/gemm.h"
#include "tests/support/testing.h"
#include "tuner/space/space.h"

#include <stdio.h>
#include <string.h>

/* GEMM without its other kernels, so that the default is this one's on every GPU. */
static const struct rk_space *tiled_space(void) {
    static const struct rk_kernel *const kernels[] = {&rk_gemm_tiled, NULL};
    static struct rk_family family;
    static struct rk_space *space;
    if (!space) {
        family = rk_gemm;
        family.kernels = kernels;
        rocke_error error;
        assert_ok(space = rk_space_open(&family, &error), error);
    }
    return space;
}

struct rk_target test_tiled_target(const char *arch) {
    const struct rk_arch *found = rk_arch_find(arch);
    assert_non_null(found);
    return (struct rk_target){found, found->default_units};
}

static int index_of(const char *name) {
    int index = rk_field_find(rk_gemm_tiled.parameters, rk_gemm_tiled.parameter_count, name);
    assert_true(index >= 0);
    return index;
}

int test_tiled_parameter(const struct rk_config *config, const char *name) {
    return config->value[index_of(name)];
}

static void set_parameter(struct rk_config *config, const char *name, const json_t *json) {
    int index = index_of(name);
    int64_t value;
    rocke_error error;
    assert_ok(rk_field_from_json(&rk_gemm_tiled.parameters[index], json, &value, &error), error);
    config->value[index] = (int32_t)value;
}

struct rk_config test_tiled_config(const struct rk_problem *problem, const char *arch, const char *format, ...) {
    struct rk_target target = test_tiled_target(arch);
    struct rk_config config;
    rocke_error error;
    assert_ok(rk_space_default(tiled_space(), problem, &target, &config, &error), error);
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    json_t *changes = json_loads(text, 0, NULL), *json;
    assert_non_null(changes);
    const char *name;
    json_object_foreach(changes, name, json) {
        set_parameter(&config, name, json);
    }
    json_decref(changes);
    return config;
}

struct rk_config test_tiled_random_config(const struct rk_problem *problem, const char *arch, uint64_t *seed) {
    struct rk_target target = test_tiled_target(arch);
    json_t *file = json_loads(rk_embedded(rk_gemm_tiled.space), 0, NULL);
    /* Too few draws of all parameters at once are valid, so this walks from the default, up to three at a time. */
    struct rk_config config = test_tiled_config(problem, arch, "{}");
    for (int step = 0; step < 3000; step++) {
        struct rk_config changed = config;
        for (int64_t changes = test_random_in(seed, 1, 3); changes > 0; changes--) {
            const char *name =
                rk_gemm_tiled.parameters[test_random_in(seed, 0, rk_gemm_tiled.parameter_count - 1)].name;
            const json_t *values = json_object_get(json_object_get(file, "parameters"), name);
            set_parameter(&changed, name, json_array_get(values, test_random(seed) % json_array_size(values)));
        }
        if (rk_space_admits(tiled_space(), problem, &target, &changed, NULL))
            config = changed;
    }
    json_decref(file);
    return config;
}

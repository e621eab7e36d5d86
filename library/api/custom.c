/* The calls of rocke/custom.h. */
#include "library/api/api.h"

#include <rocke/custom.h>
#include <stdio.h>
#include <string.h>

static bool set_options(struct rk_problem *problem, size_t size_count, const char *options, rocke_error *error) {
    const struct rk_family *family = problem->family;
    for (size_t length; options && *(options += strspn(options, " ")); options += length) {
        char name[128];
        length = strcspn(options, " ");
        snprintf(name, sizeof name, "%.*s", (int)length, options);
        char *value = name + strcspn(name, "=");
        if (*value)
            *value++ = '\0';
        const struct rk_field *fields = family->fields + size_count;
        int index = rk_field_look_up(fields, family->field_count - (int)size_count, name, "option", error);
        if (index < 0 || !rk_field_parse(&fields[index], value, problem->value + size_count + index, error))
            return false;
    }
    return true;
}

static bool fill_problem(const rocke_library *library, const char *name, const int64_t *sizes, size_t size_count,
                         const char *options, struct rk_problem *problem, rocke_error *error) {
    const struct rk_family *family = library && name ? rk_library_family(library, name) : NULL;
    if (!family || !family->definition)
        return rk_fail(error, ROCKE_BAD_INPUT, "the tables have no user's family '%.64s'", name ? name : "");
    size_t wanted = json_array_size(json_object_get(family->definition, "shape"));
    if (!sizes || size_count != wanted)
        return rk_fail(error, ROCKE_BAD_INPUT, "a %s shape has %zu sizes, not %zu", name, wanted,
                       sizes ? size_count : 0);
    *problem = (struct rk_problem){.family = family};
    memcpy(problem->value, sizes, size_count * sizeof *sizes);
    return set_options(problem, size_count, options, error);
}

rocke_status rocke_custom_plan(rocke_library *library, const char *family, const int64_t *sizes, size_t size_count,
                               const char *options, rocke_plan *plan, rocke_error *error) {
    rocke_error cause;
    struct rk_problem problem;
    bool filled = fill_problem(library, family, sizes, size_count, options, &problem, &cause);
    const struct rk_plan_key key = filled ? rk_plan_key_of(&problem, 0) : (struct rk_plan_key){0};
    return rk_public_status(rk_public_plan_problem(library, &key, filled ? &problem : NULL, plan, &cause), &cause,
                            error);
}

static bool launch(const struct rk_plan *plan, void *const *buffers, size_t buffer_count, const double *scalars,
                   size_t scalar_count, void *stream, rocke_error *error) {
    const struct rk_family *family = plan->problem.family;
    if (!family->definition)
        return rk_fail(error, ROCKE_BAD_INPUT, "the plan is for a built-in family");
    if (!buffers || buffer_count != (size_t)family->buffer_count ||
        (scalars ? scalar_count : 0) != (size_t)family->scalar_count)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s takes %d buffers and %d scalars", family->name, family->buffer_count,
                       family->scalar_count);
    struct rk_operands operands = {0};
    memcpy(operands.buffer, buffers, buffer_count * sizeof *buffers);
    for (int index = 0; scalars && index < family->scalar_count; index++)
        operands.scalar[index] = scalars[index];
    return rk_plan_launch(plan, &operands, 0, stream, error);
}

rocke_status rocke_custom_launch(const rocke_plan *plan, void *const *buffers, size_t buffer_count,
                                 const double *scalars, size_t scalar_count, void *stream, rocke_error *error) {
    rocke_error cause;
    const struct rk_plan *inner = rk_public_plan_of(plan, NULL, &cause);
    bool launched = inner && launch(inner, buffers, buffer_count, scalars, scalar_count, stream, &cause);
    return rk_public_status(launched, &cause, error);
}

rocke_status rocke_plan_parameter(const rocke_plan *plan, const char *name, int64_t *value, rocke_error *error) {
    rocke_error cause;
    const struct rk_plan *inner = rk_public_plan_of(plan, NULL, &cause);
    if (!inner)
        return rk_public_status(false, &cause, error);
    const struct rk_kernel *kernel = inner->config.kernel;
    int index = name && value ? rk_field_find(kernel->parameters, kernel->parameter_count, name) : -1;
    if (index < 0) {
        rk_error_set(error, ROCKE_BAD_INPUT, "kernel %s has no parameter '%.64s', or the place for it is NULL",
                     kernel->name, name ? name : "");
        return ROCKE_BAD_INPUT;
    }
    *value = inner->config.value[index];
    return ROCKE_OK;
}

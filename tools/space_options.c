/* Turns the options of `space` into a query. */
#include "tools/space_options.h"

#include "core/base/numbers.h"
#include "kernels/source.h"

const char *space_options_shape(const struct space_options *options, const struct rk_family *family) {
    const json_t *listed = json_array_get(json_object_get(family->definition, "shapes"), 0);
    return options->shape ? options->shape : json_string_value(listed);
}

/* Without a shape the sizes only have to be valid, so they are all alike. */
static bool make_problem(const struct space_options *options, const struct rk_family *family,
                         const struct rk_arch *arch, struct rk_problem *problem, rocke_error *error) {
    static const int64_t sizes[] = {32, 1, 1024};
    const char *shape = space_options_shape(options, family);
    struct rk_workload_options defaults = options->defaults;
    if (rk_field_find(family->fields, family->field_count, "dtype") >= 0)
        defaults = problems_options(defaults, family, arch);
    for (const int64_t *size = sizes; size < sizes + RK_COUNT(sizes); size++) {
        *problem = (struct rk_problem){.family = family};
        *error = (rocke_error){0};
        for (int index = 0; index < family->field_count; index++)
            if (family->fields[index].flags & RK_IN_SHAPE)
                problem->value[index] = *size;
        if ((!shape || rk_problem_parse_shape(problem, shape, error)) &&
            rk_workload_apply_options(&defaults, problem, error) && rk_problem_complete(problem, error))
            return true;
    }
    return false;
}

bool space_options_query(const struct space_options *options, const struct rk_family *family,
                         const struct rk_arch *arch, struct rk_problem *problem, struct rk_space_query *query,
                         rocke_error *error) {
    *query = (struct rk_space_query){.problem = problem,
                                     .target = {arch, options->units ? (int)options->units : arch->default_units},
                                     .shapeless = !options->shape,
                                     .settings = options->set.items,
                                     .setting_count = options->set.count};
    return make_problem(options, family, arch, problem, error);
}

int space_print_source(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                       bool json, rocke_error *error) {
    struct rk_text source = {0};
    const bool written = rk_source_write(problem, config, arch, &source, error);
    int code = written ? EXIT_FINE : command_failed(error);
    if (written && json)
        code = command_print_json(json_pack("{ss}", "source", source.data), code, error);
    else if (written)
        fputs(source.data, stdout);
    rk_text_free(&source);
    return code;
}

/* The workload that a tune takes when it is given none. */
#include "core/base/embedded.h"
#include "core/base/files.h"
#include "tuner/plan/jobs.h"

#include <jansson.h>

bool rk_workload_add_default(struct rk_workload *workload, const struct rk_workload_options *options, bool on_cpu,
                             rocke_error *error) {
    const struct rk_family *family = options->family;
    char name[PATH_MAX];
    if (!rk_path(name, error, "spaces/%s/workload-%s.csv", family->name, on_cpu ? "cpu" : "gpu"))
        return false;
    if (!family->definition && rk_embedded(name))
        return rk_workload_read_text(workload, name, rk_embedded(name), options, error);
    const json_t *shapes = json_object_get(family->definition, "shapes");
    if (json_array_size(shapes) == 0)
        return rk_fail(error, ROCKE_BAD_INPUT, "family %s lists no shapes of its own; give --shape or --workload",
                       family->name);
    for (size_t index = 0; index < json_array_size(shapes); index++) {
        const char *shape = json_string_value(json_array_get(shapes, index));
        if (!rk_workload_add_shape(workload, shape ? shape : "", options, error))
            return rk_fail_in(error, "family %s: shapes[%zu]", family->name, index);
    }
    return true;
}

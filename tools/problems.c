/* Reads --shape and --workload. */
#include "tools/problems.h"

rocke_dtype problems_dtype(rocke_dtype given, const struct rk_arch *arch) {
    if (given)
        return given;
    return arch->vendor == RK_CPU ? ROCKE_FP32 : ROCKE_BF16;
}

struct rk_workload_options problems_options(struct rk_workload_options given, const struct rk_family *family,
                                            const struct rk_arch *arch) {
    given.family = family;
    given.dtype = problems_dtype(given.dtype, arch);
    return given;
}

bool problems_read(const struct words *shapes, const struct words *files, const struct rk_workload_options *options,
                   struct rk_workload *workload, rocke_error *error) {
    for (size_t index = 0; index < shapes->count; index++)
        if (!rk_workload_add_shape(workload, shapes->items[index], options, error))
            return false;
    for (size_t index = 0; index < files->count; index++)
        if (!rk_workload_read(workload, files->items[index], options, error))
            return false;
    rk_workload_print_notes(workload, stderr);
    return true;
}

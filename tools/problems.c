/* Reads --shape and --workload. */
#include "tools/problems.h"

#include <inttypes.h>

struct rk_workload_options problems_options(struct rk_workload_options given, const struct rk_family *family,
                                            const struct rk_arch *arch) {
    given.family = family;
    given.usual_dtype = arch->vendor == RK_CPU ? ROCKE_FP32 : ROCKE_BF16;
    given.fp8_kinds |= rk_fp8_kind_of_arch(arch);
    return given;
}

bool problems_collect(const struct words *shapes, const struct words *files, const struct rk_workload_options *options,
                      struct rk_workload *workload, rocke_error *error) {
    for (size_t index = 0; index < shapes->count; index++)
        if (!rk_workload_add_shape(workload, shapes->items[index], options, error))
            return false;
    for (size_t index = 0; index < files->count; index++) {
        if (!rk_workload_read(workload, files->items[index], options, error))
            return false;
        const struct rk_workload_source *source = &workload->sources.items[workload->sources.count - 1];
        if (source->unreadable)
            return rk_fail(error, ROCKE_BAD_INPUT, "%s:%" PRId64 ": %s; no entry of the file could be read",
                           source->name, source->unreadable_line, source->unreadable);
    }
    return rk_workload_add_ranges(workload, options->tokens, error) &&
           rk_workload_settle_fp8(workload, options->fp8_kinds, error);
}

bool problems_read(const struct words *shapes, const struct words *files, const struct rk_workload_options *options,
                   struct rk_workload *workload, rocke_error *error) {
    if (!problems_collect(shapes, files, options, workload, error))
        return false;
    rk_workload_print_notes(workload, stderr);
    return true;
}

/* Fits the cost model and reports it in a line. */
#include "tools/tune/refit.h"

#include "library/tables/folder.h"
#include "tuner/refit.h"

#include <stdio.h>
#include <unistd.h>

bool refit_and_tell(const char *folder, const struct rk_family *family, const struct rk_target *target,
                    const char *device, bool has_news, rocke_error *error) {
    char path[PATH_MAX];
    if (!rk_folder_model_path(folder, target, false, path, error))
        return false;
    if (family->definition || (!has_news && access(path, F_OK) == 0))
        return true;
    struct rk_fit fit;
    rocke_error failure;
    if (rk_refit(folder, family, target, device, &fit, &failure))
        fprintf(stderr, "Fitted the cost model to %d times of %d shapes: %s\n", fit.samples, fit.shapes, path);
    else if (failure.status != ROCKE_REJECTED)
        return rk_fail_as(error, &failure);
    else if (fit.samples > 0) /* A family that does not describe its work has none. */
        fprintf(stderr, "No cost model is fitted: %s\n", failure.message);
    return true;
}

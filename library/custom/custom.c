/* Resolves families by name. */
#include "library/custom/custom.h"

const struct rk_family *rk_family_open(const char *name_or_path, rocke_error *error) {
    return rk_family_find(name_or_path, error);
}

const struct rk_family *rk_family_define(const struct json_t *definition, rocke_error *error) {
    (void)definition;
    rk_error_set(error, ROCKE_UNAVAILABLE, "this build cannot read users' own families");
    return NULL;
}

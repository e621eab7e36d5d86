/* The list of built-in families. */
#include "kernels/registry.h"

#include "kernels/custom/custom.h"

#include <strings.h>

extern const struct rk_family rk_gemm, rk_norm, rk_moe;

const struct rk_family *const rk_families[] = {&rk_gemm, &rk_norm, &rk_moe, NULL};

const struct rk_family *rk_family_find(const char *name, rocke_error *error) {
    for (int index = 0; rk_families[index]; index++)
        if (strcasecmp(rk_families[index]->name, name) == 0)
            return rk_families[index];
    const struct rk_family *custom = rk_custom_find(name);
    if (custom)
        return custom;
    struct rk_text list = {0};
    for (int index = 0; rk_families[index]; index++)
        rk_text_printf(&list, "%s%s", index ? ", " : "", rk_families[index]->name);
    rk_error_set(error, ROCKE_BAD_INPUT, "unknown family '%.64s'; the families are %s", name, rk_text_string(&list));
    rk_text_free(&list);
    return NULL;
}

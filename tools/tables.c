/* Picks a target among those of a results folder or a bundle. */
#include "tools/tables.h"

#include "core/arch/target.h"
#include "core/device/device.h"
#include "library/tables/store.h"

bool tables_find_target(const char *tables, const char *arch, int units, struct rk_target *target, rocke_error *error) {
    const struct rk_arch *wanted = arch ? rk_arch_resolve(arch, error) : NULL;
    struct rk_store *store = wanted || !arch ? rk_store_open(tables, error) : NULL;
    size_t matches = store ? rk_store_find_target(store, wanted, units, target, error) : 0;
    struct rk_device_info here;
    if (matches > 1 && !units && rk_device_describe(NULL, NULL, &here, NULL) && (!wanted || wanted == here.target.arch))
        matches =
            rk_store_find_target(store, rk_store_target_for(store, here.target).arch, here.target.units, target, NULL);
    rk_store_close(store);
    return matches == 1;
}

/* Keeps a command to the CPU level of the tables that it was given. */
#include "tools/cpu_level.h"

#include "core/device/cpu.h"
#include "library/tables/store.h"

#include <stdio.h>
#include <stdlib.h>

void cpu_level_follow(const char *tables, int units, const struct rk_archs *archs) {
    const char *forced = getenv("ROCKE_CPU_ARCH");
    struct rk_device_info cpu;
    rk_cpu_describe(NULL, &cpu);
    const struct rk_arch *own = cpu.target.arch;
    if ((forced && *forced) || !own || !own->extends)
        return;
    if (archs && archs->count) {
        if (!rk_archs_admit(archs, own) && rk_archs_admit(archs, own->extends))
            setenv("ROCKE_CPU_ARCH", own->extends->name, 1);
        return;
    }
    struct rk_store *store = tables ? rk_store_open(tables, NULL) : NULL;
    if (store && rk_store_target_for(store, (struct rk_target){own, units ? units : cpu.target.units}).arch != own) {
        fprintf(stderr,
                "%s is for %s, so that level is used. For all that this processor has (%s), tune into a new folder.\n",
                tables, own->extends->name, own->name);
        setenv("ROCKE_CPU_ARCH", own->extends->name, 1);
    }
    rk_store_close(store);
}

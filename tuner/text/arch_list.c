/* Splits a list of targets. */
#include "tuner/text/arch_list.h"

#include "core/arch/target.h"

#include <stdio.h>
#include <string.h>

bool rk_archs_admit(const struct rk_archs *archs, const struct rk_arch *arch) {
    for (int index = 0; index < archs->count; index++)
        if (archs->items[index] == arch)
            return true;
    return !archs->count;
}

bool rk_archs_parse(const char *list, struct rk_archs *archs, rocke_error *error) {
    static const char separators[] = ";, \t\n";
    archs->count = 0;
    for (size_t length; *(list += strspn(list, separators)); list += length) {
        length = strcspn(list, separators);
        char name[256];
        snprintf(name, sizeof name, "%.*s", (int)length, list);
        const struct rk_arch *arch = rk_arch_resolve(name, error);
        if (!arch)
            return rk_fail_in(error, "--gpu-targets");
        if (!archs->count || !rk_archs_admit(archs, arch))
            archs->items[archs->count++] = arch;
    }
    return archs->count || rk_fail(error, ROCKE_BAD_INPUT, "--gpu-targets is empty; try \"gfx942;gfx950\"");
}

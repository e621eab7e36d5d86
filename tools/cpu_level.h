/* The instruction-set level at which a command uses the CPU. */
#pragma once

#include "tuner/text/arch_list.h"

/* Where the processor's arch extends another, selects that one if `archs` list it alone, or if they are empty or NULL
 * and `tables` are for it alone. So tables from before the processor had an arch of its own are still timed and added
 * to. It sets ROCKE_CPU_ARCH, for workers too, unless that is set. `units` is 0 for all threads. */
void cpu_level_follow(const char *tables, int units, const struct rk_archs *archs);

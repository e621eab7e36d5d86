/* For commands that work on one target's tables. */
#pragma once

#include "core/family.h"

/* For settings with `const char *arch` and `int64_t units`. */
#define TABLES_TARGET_OPTIONS                                                            \
    {"arch", OPTION_TEXT, AT(arch), "A", "The arch, where DIR has tables for several."}, \
        {"units", OPTION_COUNT, AT(units), "N", "The compute units, where DIR has tables for several."}

/* The one target that `arch` and `units` leave, which may be NULL and 0, or else that of the default device. */
bool tables_find_target(const char *tables, const char *arch, int units, struct rk_target *target, rocke_error *error);

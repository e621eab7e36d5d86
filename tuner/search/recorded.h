/* Recorded spaces: CSV files with a column for each parameter, and then one whose name starts with "time". */
#pragma once

#include "core/family.h"

/* It points into itself, so must not move. */
struct rk_recorded {
    size_t count; /* Of data rows. */
    struct rk_config *configs;
    double *times; /* 0 where the configuration failed. */
    struct rk_kernel kernel;
    struct rk_field fields[RK_MAX_PARAMETERS];
    char names[RK_MAX_PARAMETERS][RK_FIELD_TEXT];
};

/* Free the space after a failure too. */
bool rk_recorded_read(const char *path, struct rk_recorded *space, rocke_error *error);
void rk_recorded_free(struct rk_recorded *space);

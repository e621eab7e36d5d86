/* Temporary folders under TMPDIR. Each is locked while in use, so that one left by a killed run can be told apart. */
#pragma once

#include "core/base/error.h"

#include <limits.h>

struct rk_scratch {
    char path[PATH_MAX];
    int lock;
};

bool rk_scratch_make(struct rk_scratch *scratch, rocke_error *error);

/* Both remove a folder with all that it holds. The second is for a child process, which has only the path. */
void rk_scratch_remove(struct rk_scratch *scratch);
void rk_scratch_remove_path(const char *path);

/* Removes this user's scratch folders that no process holds. */
void rk_scratch_sweep(void);

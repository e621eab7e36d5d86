/* The "Validator,NAME,VALUE" lines that open a TunableOp file. PyTorch drops a file unless they are exactly its own,
 * and a table cannot know them: they name its release and its rocBLAS. So they come from that PyTorch. */
#pragma once

#include "library/tables/vendor_row.h"

struct rk_validators {
    struct rk_text lines;         /* All of them, as PyTorch wants them. */
    int release;                  /* PyTorch's, as 100 x major + minor. */
    struct rk_vendor_build built; /* Its hipBLASLt, as a row names one. */
    char arch[64];                /* Without features. */
};

/* Reads the file, or with a NULL path asks the python3 on the PATH. Free `lines` whatever the outcome. */
bool rk_validators_read(const char *path, struct rk_validators *validators, rocke_error *error);

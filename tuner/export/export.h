/* Writes the hipBLASLt solutions of a GEMM table as files that PyTorch or hipBLASLt itself reads. docs/export.md has
 * both formats. */
#pragma once

#include "library/tables/table.h"

/* What became of a table's rows. Zero it first, and release it with rk_export_free whatever the outcome. */
struct rk_export {
    struct rk_text text; /* The file. */
    const char *build;   /* hipBLASLt's, which alone will read the file. It lasts as long as the table. */
    size_t written;
    size_t compared;    /* The written rows in which hipBLASLt's first choice was timed too. */
    double log_speedup; /* Over that choice, summed over those rows. */
    RK_ARRAY(struct rk_left_out {
        const struct rk_row *row;
        const char *reason; /* Static. */
    })
    left_out;
};

/* The file for HIPBLASLT_TUNING_OVERRIDE_FILE, for the build that most rows have. Both fail with ROCKE_UNAVAILABLE if
 * the table has no solutions of hipBLASLt. */
bool rk_export_override(const struct rk_table *table, struct rk_export *result, rocke_error *error);

/* The file for PYTORCH_TUNABLEOP_FILENAME. `validators` is the path of any results file of the PyTorch that is to read
 * it; if NULL, the python3 on the PATH is asked. */
bool rk_export_tunableop(const struct rk_table *table, const char *validators, struct rk_export *result,
                         rocke_error *error);

void rk_export_free(struct rk_export *result);

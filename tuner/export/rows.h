/* What the two formats share: which rows have a solution to export, and a row as the BLAS call that it was timed as. */
#pragma once

#include "kernels/gemm/gemm.h"
#include "tuner/export/export.h"

/* The column-major call D = op(A) op(B) that computes a row's bytes. Its A is our B, and its m our N. */
struct blas_gemm {
    int64_t m, n, k, batch;
    struct rk_buffer a, b, d;
    char transpose_a, transpose_b; /* 'N' or 'T'. */
};

struct blas_gemm rk_export_as_blas(const struct rk_problem *problem);

/* The build of hipBLASLt that most rows have; NULL, and an error, if none has any. */
const char *rk_export_usual_build(const struct rk_table *table, rocke_error *error);

/* Why the row has no solution for the export's build; NULL if it has one. */
const char *rk_export_lack(const struct rk_export *result, const struct rk_row *row);

/* Counts the row as written or, with a reason, as left out. False when memory runs out. */
bool rk_export_count(struct rk_export *result, const struct rk_row *row, const char *reason, rocke_error *error);

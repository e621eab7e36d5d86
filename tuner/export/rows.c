/* Chooses the rows to export, and keeps the count. */
#include "tuner/export/rows.h"

#include <math.h>
#include <stdlib.h>

struct blas_gemm rk_export_as_blas(const struct rk_problem *problem) {
    return (struct blas_gemm){.m = problem->value[GEMM_N],
                              .n = problem->value[GEMM_M],
                              .k = problem->value[GEMM_K],
                              .batch = problem->value[GEMM_BATCH],
                              .a = gemm_buffer(problem, GEMM_B),
                              .b = gemm_buffer(problem, GEMM_A),
                              .d = gemm_buffer(problem, GEMM_C),
                              .transpose_a = gemm_is_k_major(problem, GEMM_B) ? 'T' : 'N',
                              .transpose_b = gemm_is_k_major(problem, GEMM_A) ? 'N' : 'T'};
}

static bool is_of_hipblaslt(const struct rk_row *row) {
    return strcmp(row->vendor.from.library, "hipBLASLt") == 0;
}

/* Boyer and Moore's vote. If no build has more than half of the rows, it gives any of them. */
const char *rk_export_usual_build(const struct rk_table *table, rocke_error *error) {
    const char *build = NULL;
    size_t lead = 0;
    for (size_t index = 0; index < table->rows.count; index++) {
        const struct rk_row *row = &table->rows.items[index];
        if (!is_of_hipblaslt(row))
            continue;
        build = lead ? build : row->vendor.from.build;
        lead += strcmp(build, row->vendor.from.build) == 0 ? 1 : -1;
    }
    if (!build)
        rk_error_set(error, ROCKE_UNAVAILABLE, "the GEMM table of %s has no solutions of hipBLASLt; %s",
                     table->target.arch->name,
                     table->target.arch->vendor == RK_AMD ? "tune where it is installed, and without --no-peer"
                                                          : "both formats are for AMD's GPUs");
    return build;
}

const char *rk_export_lack(const struct rk_export *result, const struct rk_row *row) {
    if (!is_of_hipblaslt(row) || rk_vendor_row_has_only_first(&row->vendor))
        return "hipBLASLt was not searched for it";
    if (strcmp(row->vendor.from.build, result->build) != 0)
        return "its solution is of another build of hipBLASLt";
    if (row->vendor.plain_us > 0)
        return NULL;
    return row->vendor.time_us > 0 ? "its solution needs split_k or wgm, which the file cannot carry"
                                   : "none of hipBLASLt's solutions passed the check";
}

bool rk_export_count(struct rk_export *result, const struct rk_row *row, const char *reason, rocke_error *error) {
    if (reason)
        return rk_array_append(&result->left_out, error, (struct rk_left_out){row, reason});
    result->written++;
    if (row->vendor.first_us > 0) {
        result->compared++;
        result->log_speedup += log(row->vendor.first_us / row->vendor.plain_us);
    }
    return !result->text.failed || rk_out_of_memory(error);
}

void rk_export_free(struct rk_export *result) {
    rk_text_free(&result->text);
    free(result->left_out.items);
}

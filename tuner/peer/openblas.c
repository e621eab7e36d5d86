/* OpenBLAS as the CPU's peer. */
#include "core/base/array.h"
#include "core/device/loader.h"
#include "kernels/gemm/gemm.h"
#include "tuner/peer/peer.h"

#include <stdio.h>
#include <stdlib.h>

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, TRANSPOSE = 112 };

struct openblas {
    struct rk_peer peer;
    struct rk_problem problem;
    void (*sgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha, const float *a,
                  int lda, const float *b, int ldb, float beta, float *c, int ldc);
    void (*dgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, double alpha, const double *a,
                  int lda, const double *b, int ldb, double beta, double *c, int ldc);
    void (*set_threads)(int threads);
    const char *(*configuration)(void);
    const char *(*core)(void);
};

static const struct rk_symbol symbols[] = {
    {"cblas_sgemm", offsetof(struct openblas, sgemm), false},
    {"cblas_dgemm", offsetof(struct openblas, dgemm), false},
    {"openblas_set_num_threads", offsetof(struct openblas, set_threads), false},
    {"openblas_get_config", offsetof(struct openblas, configuration), false},
    {"openblas_get_corename", offsetof(struct openblas, core), false},
    {0},
};

static bool plan(struct rk_peer *peer, const struct rk_problem *problem, int choice, rocke_error *error) {
    const int64_t *value = problem->value;
    if (problem->family != &rk_gemm || choice > 0)
        return rk_fail(error, ROCKE_UNAVAILABLE, "OpenBLAS has no %s", choice ? "other choice" : problem->family->name);
    if ((value[GEMM_DTYPE] != ROCKE_FP32 && value[GEMM_DTYPE] != ROCKE_FP64) ||
        value[GEMM_OUT_DTYPE] != value[GEMM_DTYPE] || value[GEMM_BIAS] || value[GEMM_ACTIVATION])
        return rk_fail(error, ROCKE_UNAVAILABLE, "OpenBLAS serves fp32 and fp64 only, without bias or activation");
    ((struct openblas *)peer)->problem = *problem;
    return true;
}

static bool launch(struct rk_peer *peer, int choice, const struct rk_operands *operands, void *stream,
                   rocke_error *error) {
    (void)choice, (void)stream, (void)error;
    const struct openblas *blas = (const struct openblas *)peer;
    const int64_t *value = blas->problem.value;
    int transpose_a = gemm_is_k_major(&blas->problem, GEMM_A) ? NO_TRANSPOSE : TRANSPOSE;
    int transpose_b = gemm_is_k_major(&blas->problem, GEMM_B) ? TRANSPOSE : NO_TRANSPOSE;
    int m = (int)value[GEMM_M], n = (int)value[GEMM_N], k = (int)value[GEMM_K];
    int lda = (int)value[GEMM_LDA], ldb = (int)value[GEMM_LDB], ldc = (int)value[GEMM_LDC];
    double alpha = operands->scalar[GEMM_ALPHA_VALUE], beta = operands->scalar[GEMM_BETA_VALUE];
    for (int64_t batch = 0; batch < value[GEMM_BATCH]; batch++) {
        void *at[GEMM_C + 1];
        for (enum gemm_buffer which = GEMM_A; which <= GEMM_C; which++) {
            struct rk_buffer buffer = gemm_buffer(&blas->problem, which);
            at[which] = (char *)operands->buffer[which] + rk_dtype_bytes(buffer.dtype, batch * buffer.batch_stride);
        }
        if (value[GEMM_DTYPE] == ROCKE_FP64)
            blas->dgemm(ROW_MAJOR, transpose_a, transpose_b, m, n, k, alpha, at[GEMM_A], lda, at[GEMM_B], ldb, beta,
                        at[GEMM_C], ldc);
        else
            blas->sgemm(ROW_MAJOR, transpose_a, transpose_b, m, n, k, (float)alpha, at[GEMM_A], lda, at[GEMM_B], ldb,
                        (float)beta, at[GEMM_C], ldc);
    }
    return true;
}

static void close_peer(struct rk_peer *peer) {
    free(peer);
}

struct rk_peer *rk_openblas_open(int threads, rocke_error *error) {
    static const char *const names[] = {"libopenblas.so.0", "libopenblas.so", NULL};
    /* Its idle threads would spin for 2^28 clocks, into the next racer's sample. 2^20 still spans its own calls. */
    setenv("OPENBLAS_THREAD_TIMEOUT", "20", 0);
    struct openblas found = {.peer = {.plan = plan, .launch = launch, .close = close_peer}};
    void *library = rk_library_open(RK_CPU, names, error);
    if (!library || !rk_library_bind(library, symbols, &found, error))
        return NULL;
    found.set_threads(threads);
    /* The name includes the kernels that it chose: an old release takes slow ones on a CPU that it does not know. */
    char version[32] = "";
    sscanf(found.configuration(), "OpenBLAS %31s", version);
    snprintf(found.peer.name, sizeof found.peer.name, "OpenBLAS %s (%s)", version, found.core());
    struct openblas *blas = rk_allocate(sizeof *blas, error);
    if (!blas)
        return NULL;
    *blas = found;
    return &blas->peer;
}

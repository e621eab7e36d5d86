/* oneDNN's matmul as a peer on the CPU. It gets plain weights, as from PyTorch, and is prepared once for a problem. */
#include "tuner/peer/onednn.h"

#include "core/base/array.h"
#include "core/device/cpu.h"
#include "core/device/loader.h"
#include "kernels/gemm/gemm.h"
#include "tuner/peer/peer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The arguments are GEMM's operands, and then alpha. */
enum { ALPHA = GEMM_BIAS_VECTOR + 1, ARGUMENTS };

struct onednn {
    struct rk_peer peer;
    struct onednn_functions call;
    void *engine, *stream;

    /* Of the OpenMP runtime that it links to. */
    void (*set_threads)(int count);
    int (*thread_number)(void);
    void (*run_on_threads)(void (*function)(void *), void *argument, unsigned count, unsigned flags);
    cpu_set_t cpus;
    int callers_cpu; /* When the other threads were pinned. */

    struct rk_problem problem;
    void *layouts[ARGUMENTS], *memories[ARGUMENTS], *primitive;
    float alpha, beta; /* That the primitive is for. */
};

#define SYMBOL(name) {"dnnl_" #name, offsetof(struct onednn, call.name), false}

static const struct rk_symbol symbols[] = {
    SYMBOL(version),
    SYMBOL(engine_create),
    SYMBOL(stream_create),
    SYMBOL(memory_desc_create_with_strides),
    SYMBOL(memory_create),
    SYMBOL(memory_set_data_handle),
    SYMBOL(post_ops_create),
    SYMBOL(post_ops_append_sum),
    SYMBOL(post_ops_append_eltwise),
    SYMBOL(primitive_attr_create),
    SYMBOL(primitive_attr_set_post_ops),
    SYMBOL(primitive_attr_set_scales_mask),
    SYMBOL(matmul_primitive_desc_create),
    SYMBOL(primitive_desc_query),
    SYMBOL(primitive_create),
    SYMBOL(primitive_execute),
    SYMBOL(engine_destroy),
    SYMBOL(stream_destroy),
    SYMBOL(memory_desc_destroy),
    SYMBOL(memory_destroy),
    SYMBOL(post_ops_destroy),
    SYMBOL(primitive_attr_destroy),
    SYMBOL(primitive_desc_destroy),
    SYMBOL(primitive_destroy),
    {"omp_set_num_threads", offsetof(struct onednn, set_threads), false},
    {"omp_get_thread_num", offsetof(struct onednn, thread_number), false},
    {"GOMP_parallel", offsetof(struct onednn, run_on_threads), false},
    {0},
};

static const int roles[ARGUMENTS] = {ONEDNN_SOURCE, ONEDNN_WEIGHTS, ONEDNN_DESTINATION, ONEDNN_BIAS,
                                     ONEDNN_SCALE_OF | ONEDNN_WEIGHTS};
static const int data_types[RK_DTYPE_COUNT] = {
    [ROCKE_BF16] = ONEDNN_BF16, [ROCKE_FP16] = ONEDNN_F16, [ROCKE_FP32] = ONEDNN_F32};

static bool check(int status, rocke_error *error) {
    if (status == ONEDNN_UNIMPLEMENTED)
        return rk_fail(error, ROCKE_UNAVAILABLE, "oneDNN has no optimised code for this problem on this processor");
    return status == 0 || rk_fail(error, ROCKE_UNAVAILABLE, "oneDNN failed with status %d", status);
}

static void forget_problem(struct onednn *dnn) {
    dnn->call.primitive_destroy(dnn->primitive);
    for (int which = 0; which < ARGUMENTS; which++) {
        dnn->call.memory_destroy(dnn->memories[which]);
        dnn->call.memory_desc_destroy(dnn->layouts[which]);
        dnn->layouts[which] = dnn->memories[which] = NULL;
    }
    dnn->primitive = NULL;
}

static bool add_argument(struct onednn *dnn, int which, int rank, const int64_t *sizes, const int64_t *strides,
                         rocke_dtype dtype, void *data, rocke_error *error) {
    void **layout = &dnn->layouts[which];
    return check(dnn->call.memory_desc_create_with_strides(layout, rank, sizes, data_types[dtype], strides), error) &&
           check(dnn->call.memory_create(&dnn->memories[which], *layout, dnn->engine, data), error);
}

/* To oneDNN, A is M x K and B is K x N, with any strides. */
static bool add_operand(struct onednn *dnn, enum gemm_buffer which, rocke_error *error) {
    const struct rk_buffer buffer = gemm_buffer(&dnn->problem, which);
    const bool transposed = which <= GEMM_B && gemm_is_k_major(&dnn->problem, which) == (which == GEMM_B);
    const int rank = dnn->problem.value[GEMM_BATCH] > 1 ? 3 : 2;
    const int row = rank - 2 + transposed, column = rank - 1 - transposed;
    int64_t sizes[ONEDNN_MAX_RANK] = {buffer.batches};
    int64_t strides[ONEDNN_MAX_RANK] = {buffer.batches > 1 ? buffer.batch_stride : buffer.rows * buffer.row_stride};
    sizes[row] = buffer.rows;
    sizes[column] = buffer.columns;
    strides[row] = buffer.row_stride;
    strides[column] = 1;
    return buffer.role == RK_UNUSED || add_argument(dnn, (int)which, rank, sizes, strides, buffer.dtype, NULL, error);
}

/* Alpha is a scale of the weights, since those are applied before the bias. */
static bool add_epilogue(struct onednn *dnn, void *attributes, rocke_error *error) {
    static const int functions[] = {
        [GEMM_RELU] = ONEDNN_RELU, [GEMM_GELU] = ONEDNN_GELU_TANH, [GEMM_SILU] = ONEDNN_SWISH};
    static const int64_t one[ONEDNN_MAX_RANK] = {1};
    const int64_t activation = dnn->problem.value[GEMM_ACTIVATION];
    const float slope = activation == GEMM_SILU ? 1 : 0;
    void *steps = NULL;
    bool added =
        check(dnn->call.post_ops_create(&steps), error) &&
        (dnn->beta == 0 || check(dnn->call.post_ops_append_sum(steps, dnn->beta, 0, 0), error)) &&
        (!activation || check(dnn->call.post_ops_append_eltwise(steps, functions[activation], slope, 0), error)) &&
        check(dnn->call.primitive_attr_set_post_ops(attributes, steps), error);
    dnn->call.post_ops_destroy(steps);
    return added &&
           (dnn->alpha == 1 || (add_argument(dnn, ALPHA, 1, one, one, ROCKE_FP32, &dnn->alpha, error) &&
                                check(dnn->call.primitive_attr_set_scales_mask(attributes, ONEDNN_WEIGHTS, 0), error)));
}

/* Its reference code is hundreds of times slower than the rest, and so is no peer. */
static bool create_primitive(struct onednn *dnn, rocke_error *error) {
    void *attributes = NULL, *choice = NULL, *const *layouts = dnn->layouts;
    const char *name = "";
    bool created =
        check(dnn->call.primitive_attr_create(&attributes), error) && add_epilogue(dnn, attributes, error) &&
        check(dnn->call.matmul_primitive_desc_create(&choice, dnn->engine, layouts[GEMM_A], layouts[GEMM_B],
                                                     layouts[GEMM_BIAS_VECTOR], layouts[GEMM_C], attributes),
              error) &&
        check(dnn->call.primitive_desc_query(choice, ONEDNN_QUERY_NAME, 0, (void *)&name), error) &&
        check(rk_starts_with(name, "ref") ? ONEDNN_UNIMPLEMENTED : dnn->call.primitive_create(&dnn->primitive, choice),
              error);
    dnn->call.primitive_desc_destroy(choice);
    dnn->call.primitive_attr_destroy(attributes);
    return created;
}

static bool prepare(struct onednn *dnn, const double *scalars, rocke_error *error) {
    const float alpha = (float)scalars[GEMM_ALPHA_VALUE], beta = (float)scalars[GEMM_BETA_VALUE];
    if (dnn->primitive && alpha == dnn->alpha && beta == dnn->beta)
        return true;
    forget_problem(dnn);
    dnn->alpha = alpha;
    dnn->beta = beta;
    for (enum gemm_buffer which = GEMM_A; which <= GEMM_BIAS_VECTOR; which++)
        if (!add_operand(dnn, which, error))
            return false;
    return create_primitive(dnn, error);
}

static bool plan(struct rk_peer *peer, const struct rk_problem *problem, int choice, rocke_error *error) {
    struct onednn *dnn = (struct onednn *)peer;
    if (problem->family != &rk_gemm || choice > 0)
        return rk_fail(error, ROCKE_UNAVAILABLE, "oneDNN has no %s", choice ? "other choice" : problem->family->name);
    if (!data_types[problem->value[GEMM_DTYPE]] || problem->value[GEMM_DTYPE_B] != problem->value[GEMM_DTYPE])
        return rk_fail(error, ROCKE_UNAVAILABLE, "oneDNN is not timed on this dtype");
    if (gemm_is_preshuffled(problem, GEMM_B))
        return rk_fail(error, ROCKE_UNAVAILABLE, "oneDNN does not read preshuffled weights");
    if (gemm_buffer(problem, GEMM_A).batches < problem->value[GEMM_BATCH] && gemm_buffer(problem, GEMM_B).batches == 1)
        return check(ONEDNN_UNIMPLEMENTED, error); /* One operand at most may be shared among batches. */
    if (memcmp(&dnn->problem, problem, sizeof *problem) != 0)
        forget_problem(dnn);
    dnn->problem = *problem;
    double scalars[RK_MAX_SCALARS];
    rk_gemm.sample_scalars(problem, scalars);
    return prepare(dnn, scalars, error);
}

/* As with our own threads, the caller keeps its affinity, and each of the other CPUs gets one thread. */
static void pin_thread(void *context) {
    const struct onednn *dnn = context;
    for (int cpu = 0, left = dnn->thread_number(); left > 0 && cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &dnn->cpus) || cpu == dnn->callers_cpu || --left > 0)
            continue;
        cpu_set_t only;
        CPU_ZERO(&only);
        CPU_SET(cpu, &only);
        sched_setaffinity(0, sizeof only, &only);
    }
}

static bool launch(struct rk_peer *peer, int choice, const struct rk_operands *operands, void *stream,
                   rocke_error *error) {
    (void)choice, (void)stream;
    struct onednn *dnn = (struct onednn *)peer;
    if (!prepare(dnn, operands->scalar, error))
        return false;
    if (sched_getcpu() != dnn->callers_cpu) {
        dnn->callers_cpu = sched_getcpu();
        dnn->run_on_threads(pin_thread, dnn, 0, 0);
    }
    struct onednn_argument arguments[ARGUMENTS];
    int count = 0;
    for (int which = 0; which < ARGUMENTS; which++) {
        void *memory = dnn->memories[which];
        if (memory && which != ALPHA &&
            !check(dnn->call.memory_set_data_handle(memory, operands->buffer[which]), error))
            return false;
        if (memory)
            arguments[count++] = (struct onednn_argument){roles[which], memory};
    }
    /* On OpenMP's threads, the work is done when this returns. */
    return check(dnn->call.primitive_execute(dnn->primitive, dnn->stream, count, arguments), error);
}

static void close_peer(struct rk_peer *peer) {
    struct onednn *dnn = (struct onednn *)peer;
    forget_problem(dnn);
    dnn->call.stream_destroy(dnn->stream);
    dnn->call.engine_destroy(dnn->engine);
    free(dnn);
}

struct rk_peer *rk_onednn_open(int threads, rocke_error *error) {
    static const char *const names[] = {"libdnnl.so.3", NULL};
    /* Its idle threads would spin for milliseconds, into the next racer's sample. These still span its own calls. */
    setenv("GOMP_SPINCOUNT", "10000", 0);
    setenv("KMP_BLOCKTIME", "1", 0);
    struct onednn found = {
        .peer = {.plan = plan, .launch = launch, .close = close_peer}, .cpus = rk_cpu_set(NULL), .callers_cpu = -1};
    void *library = rk_library_open(RK_CPU, names, error);
    bool is_bound = (library && rk_library_bind(library, symbols, &found, error)) || rk_fail_in(error, "oneDNN 3");
    struct onednn *dnn = is_bound ? rk_allocate(sizeof *dnn, error) : NULL;
    if (!dnn)
        return NULL;
    *dnn = found;
    dnn->set_threads(threads);
    const struct onednn_version *version = dnn->call.version();
    snprintf(dnn->peer.name, sizeof dnn->peer.name, "oneDNN %d.%d.%d", version->major, version->minor, version->patch);
    if (check(dnn->call.engine_create(&dnn->engine, ONEDNN_CPU, 0), error) &&
        check(dnn->call.stream_create(&dnn->stream, dnn->engine, ONEDNN_IN_ORDER), error))
        return &dnn->peer;
    close_peer(&dnn->peer);
    return NULL;
}

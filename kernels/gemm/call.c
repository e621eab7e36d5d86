/* The launches and arguments that every GEMM main loop has in common. */
#include "kernels/gemm/call.h"

#include "core/arch/mx.h"
#include "core/base/numbers.h"

#include <assert.h>

static_assert(offsetof(struct product_arguments, out) == 2 * sizeof(struct strided_matrix), "form_of counts on it");
static_assert(offsetof(struct product_arguments, scale_a) == 200, "stored code objects read the scales there");

static struct strided_matrix operand(const struct gemm_call *call, enum gemm_buffer which) {
    const int64_t *value = call->problem->value;
    int64_t batch_stride = value[GEMM_BATCH] > 1 ? rk_max(value[GEMM_STRIDE_A + which], 0) : 0;
    return (struct strided_matrix){call->operands->buffer[which], value[GEMM_LDA + which], batch_stride};
}

void gemm_begin(struct gemm_call *call, const struct rk_problem *problem, const struct rk_target *target,
                const struct rk_operands *operands, struct rk_schedule *schedule) {
    const int64_t *value = problem->value;
    *call = (struct gemm_call){.problem = problem, .target = target, .operands = operands, .schedule = schedule};
    call->arguments.a = operand(call, GEMM_A);
    call->arguments.b = operand(call, GEMM_B);
    call->arguments.out = (struct output){.c = operands->buffer[GEMM_C],
                                          .ldc = value[GEMM_LDC],
                                          .stride_c = value[GEMM_STRIDE_C],
                                          .bias = value[GEMM_BIAS] ? operands->buffer[GEMM_BIAS_VECTOR] : NULL,
                                          .alpha = operands->scalar[GEMM_ALPHA_VALUE],
                                          .beta = value[GEMM_BETA] ? operands->scalar[GEMM_BETA_VALUE] : 0,
                                          .m = (int)value[GEMM_M],
                                          .n = (int)value[GEMM_N],
                                          .k = (int)value[GEMM_K]};
    call->arguments.form = (struct output_form){(unsigned char)value[GEMM_OUT_DTYPE],
                                                (unsigned char)value[GEMM_ACTIVATION], value[GEMM_ALIGNED_C] != 0};
}

void gemm_generalise(struct rk_problem *problem, int level) {
    int64_t *value = problem->value;
    value[GEMM_BETA] = value[GEMM_BIAS] = value[GEMM_ACTIVATION] = value[GEMM_ALIGNED_C] = RK_ANY;
    if (value[GEMM_DTYPE] != ROCKE_FP64)
        value[GEMM_OUT_DTYPE] = RK_ANY;
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        int64_t *scale = &value[GEMM_SCALE_A + side];
        if (IS_NARROW(gemm_dtype(problem, side)) && !IS_MX(gemm_dtype(problem, side)))
            *scale = level == GEMM_ANY_SCALES ? RK_ANY : *scale == GEMM_BY_BLOCK ? *scale : RK_ANY_BUT_BLOCK;
    }
}

void gemm_generalise_layout(struct rk_problem *problem) {
    if (!gemm_is_preshuffled(problem, GEMM_B))
        problem->value[GEMM_LAYOUT] = GEMM_RCR;
}

bool gemm_add_scales(struct gemm_call *call, const struct rk_config *config, rocke_error *error) {
    struct mx_transport transport = {.format = ROCKE_NO_SWIZZLE};
    if (gemm_has_mx(call->problem) && !mx_transport_of(config, call->target->arch, &transport, error))
        return false;
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        struct scales *scales = side == GEMM_A ? &call->arguments.scale_a : &call->arguments.scale_b;
        if (!call->problem->value[GEMM_SCALE_A + side] && !IS_MX(gemm_dtype(call->problem, side)))
            continue;
        *scales = gemm_scales_of(call->problem, side, transport.format);
        scales->data = call->operands->buffer[gemm_scale_index(side, transport.format)];
    }
    return true;
}

bool gemm_divide(struct gemm_call *call, struct rk_tiles tiles, rocke_error *error) {
    const int64_t *value = call->problem->value;
    if (gemm_is_preshuffled(call->problem, GEMM_B) && !call->reads_preshuffled)
        return rk_fail(error, ROCKE_REJECTED, "this kernel does not read preshuffled weights");
    if (!rk_grid_divide(&call->arguments, value[GEMM_BATCH], tiles, call->target->arch, error))
        return false;
    struct rk_tiling *tiling = &call->schedule->tiling;
    *tiling = rk_tiling_of(value[GEMM_M], value[GEMM_N], value[GEMM_K], value[GEMM_BATCH], value[GEMM_DTYPE], tiles.m,
                           tiles.n, tiles.k);
    tiling->operand_bits = rk_dtype_bits(gemm_dtype(call->problem, value[GEMM_M] > value[GEMM_N] ? GEMM_A : GEMM_B));
    tiling->output_bits = rk_dtype_bits(value[GEMM_OUT_DTYPE]);
    tiling->split_k = tiles.split_k;
    tiling->slow_steps = (int)value[GEMM_BETA] + (value[GEMM_ACTIVATION] > GEMM_RELU);
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        /* Rows that start in the middle of a 32-byte sector cost the most. A repack aligns those that are not whole
         * chunks. */
        int64_t bits = value[GEMM_LDA + side] * rk_dtype_bits(gemm_dtype(call->problem, side)),
                aligned = (bits & -bits) / 8;
        if (!gemm_is_preshuffled(call->problem, side))
            tiling->straddling[side] = aligned == 16 ? 1 : aligned == 32 || aligned == 64 ? 0.35F : 0;
    }
    tiling->ragged = !value[GEMM_ALIGNED_C];
    tiling->has_block_scales = value[GEMM_SCALE_A] == GEMM_BY_BLOCK || value[GEMM_SCALE_B] == GEMM_BY_BLOCK;
    return true;
}

/* Describes the copy of one operand, if it needs one, and redirects the arguments to it. */
static struct repack repack(struct gemm_call *call, enum gemm_buffer which, bool k_major) {
    struct rk_buffer buffer = gemm_buffer(call->problem, which);
    bool transposes = k_major && !gemm_is_k_major(call->problem, which);
    struct rk_buffer starts = buffer;
    starts.columns = call->loads_end_rows ? 0 : buffer.columns;
    if (IS_MX(buffer.dtype) || (!transposes && gemm_is_chunked(&starts)))
        return (struct repack){0};
    struct strided_matrix *in_use = which == GEMM_A ? &call->arguments.a : &call->arguments.b;
    struct repack copy = {.from = *in_use, .transposes = transposes};
    copy.rows = (int)(transposes ? buffer.columns : buffer.rows);
    copy.columns = (int)(transposes ? buffer.rows : buffer.columns);
    /* Whole cache lines, so that no tile's row straddles two. */
    copy.row_chunks = (int)(rk_round_up(rk_dtype_bytes(buffer.dtype, copy.columns), 128) / 16);
    copy.chunks = buffer.batches * copy.rows * copy.row_chunks;
    copy.from_bytes = rk_buffer_span(&buffer);
    copy.inner = rk_divider(transposes ? copy.rows : copy.row_chunks);
    copy.outer = rk_divider(transposes ? copy.row_chunks : copy.rows);
    copy.to = rk_schedule_reserve(call->schedule, call->operands, (size_t)copy.chunks * 16);
    int64_t pitch = (int64_t)copy.row_chunks * 128 / rk_dtype_bits(buffer.dtype);
    *in_use = (struct strided_matrix){copy.to, pitch, buffer.batches > 1 ? pitch * copy.rows : 0};
    call->schedule->tiling.copied_bytes += copy.chunks * 16;
    return copy;
}

bool gemm_add_repack(struct gemm_call *call, bool k_major, rocke_error *error) {
    struct repack_arguments arguments = {0};
    int64_t groups[2];
    for (enum gemm_buffer which = GEMM_A; which <= GEMM_B; which++) {
        arguments.operand[which] = repack(call, which, k_major);
        groups[which] = rk_ceil_div(arguments.operand[which].chunks, REPACK_THREADS * REPACK_CHUNKS);
    }
    if (groups[GEMM_A] + groups[GEMM_B] >= INT32_MAX / (REPACK_THREADS * REPACK_CHUNKS))
        return rk_fail(error, ROCKE_REJECTED, "the operands are too large to repack in one launch");
    arguments.groups_a = (unsigned)groups[GEMM_A];
    if (groups[GEMM_A] + groups[GEMM_B] > 0)
        rk_schedule_add(call->schedule, GEMM_REPACK, groups[GEMM_A] + groups[GEMM_B], REPACK_THREADS, &arguments,
                        sizeof arguments)
            ->overlaps = true;
    return true;
}

bool gemm_check_integer_sums(const struct gemm_call *call, rocke_error *error) {
    const struct tile_grid *grid = &call->arguments.grid;
    int64_t slice_k = (int64_t)(grid->steps + (grid->longer > 0)) * call->schedule->tiling.tile_k;
    return call->problem->value[GEMM_DTYPE] != ROCKE_INT8 || gemm_has_block_scales(call->problem) ||
           slice_k <= INT32_MAX / (128 * 128) ||
           rk_fail(error, ROCKE_REJECTED, "a slice of K is so long that its 32-bit sums could overflow");
}

bool gemm_reserve_partials(struct gemm_call *call, rocke_error *error) {
    const int sum_bytes = rk_tiling_sum_bytes(&call->schedule->tiling) * (call->marks_partials ? MARKED_SUM_GROWTH : 1);
    return rk_split_k_reserve(&call->arguments, sum_bytes, call->operands, call->schedule, error);
}

bool gemm_allow_stream_k(struct gemm_call *call, bool is_compiled, bool is_wanted, rocke_error *error) {
    call->schedule->tiling.streams = is_wanted;
    return is_compiled || !is_wanted || rk_fail(error, ROCKE_REJECTED, "this code object lacks stream-K");
}

void gemm_add_reduction(struct gemm_call *call) {
    rk_split_k_add(&call->arguments, GEMM_SPLIT_K, 4, call->target, call->schedule);
}

struct rk_tile gemm_tile(const struct rk_problem *problem, enum gemm_buffer side, int rows, int scale_layout) {
    return (struct rk_tile){gemm_dtype(problem, side),      rows,
                            gemm_is_k_major(problem, side), (int)problem->value[GEMM_SCALE_A + side],
                            .scale_layout = scale_layout,   .preshuffled = gemm_is_preshuffled(problem, side)};
}

/* The launches and arguments that every GEMM main loop has in common. */
#include "kernels/gemm/steps.h"

#include "kernels/gemm/mx.h"
#include "library/base/numbers.h"

/* HIP counts a grid's threads in 32 bits, and a workgroup has at most 1024 of them. Elsewhere a grid may have 2^31
 * workgroups, and a work item takes at most 16. */
enum { MAX_HIP_WORKGROUPS = 1 << 22, MAX_WORKS = 1 << 26 };

struct divider gemm_divider(int64_t value) {
    unsigned shift = value > 1 ? 64 - (unsigned)__builtin_clzll((uint64_t)value - 1) : 0;
    uint64_t excess = (UINT64_C(1) << shift) - (uint64_t)value;
    return (struct divider){(unsigned)value, excess ? (unsigned)((excess << 32) / (uint64_t)value) + 1 : 0, shift};
}

static struct gemm_operand operand(const struct gemm_call *call, enum gemm_buffer which) {
    const int64_t *value = call->problem->value;
    int64_t batch_stride = value[GEMM_BATCH] > 1 ? rk_max(value[GEMM_STRIDE_A + which], 0) : 0;
    return (struct gemm_operand){call->operands->buffer[which], value[GEMM_LDA + which], batch_stride};
}

void gemm_begin(struct gemm_call *call, const struct rk_problem *problem, const struct rk_target *target,
                const struct rk_operands *operands, struct rk_schedule *schedule) {
    const int64_t *value = problem->value;
    *call = (struct gemm_call){.problem = problem, .target = target, .operands = operands, .schedule = schedule};
    call->fold_terms = 4;
    struct gemm_arguments *arguments = &call->arguments;
    arguments->a = operand(call, GEMM_A);
    arguments->b = operand(call, GEMM_B);
    arguments->c = operands->buffer[GEMM_C];
    arguments->ldc = value[GEMM_LDC];
    arguments->stride_c = value[GEMM_STRIDE_C];
    arguments->bias = operands->buffer[GEMM_BIAS_VECTOR];
    arguments->alpha = operands->scalar[GEMM_ALPHA_VALUE];
    arguments->beta = operands->scalar[GEMM_BETA_VALUE];
    arguments->m = (int)value[GEMM_M];
    arguments->n = (int)value[GEMM_N];
    arguments->k = (int)value[GEMM_K];
    arguments->partial_pitch = (int)rk_round_up(value[GEMM_N], 4);
}

bool gemm_add_scales(struct gemm_call *call, const struct rk_config *config, rocke_error *error) {
    struct mx_transport transport = {.format = ROCKE_NO_SWIZZLE};
    if (gemm_has_mx(call->problem) && !mx_transport_of(config, call->target->arch, &transport, error))
        return false;
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        struct gemm_scales *scales = side == GEMM_A ? &call->arguments.scale_a : &call->arguments.scale_b;
        if (!call->problem->value[GEMM_SCALE_A + side] && !IS_MX(gemm_dtype(call->problem, side)))
            continue;
        *scales = gemm_scales_of(call->problem, side, transport.format);
        scales->data = call->operands->buffer[gemm_scale_index(side, transport.format)];
    }
    return true;
}

bool gemm_divide(struct gemm_call *call, struct gemm_tiles tiles, rocke_error *error) {
    const int64_t *value = call->problem->value;
    struct gemm_arguments *arguments = &call->arguments;
    int64_t tiles_m = rk_ceil_div(arguments->m, tiles.m), tiles_n = rk_ceil_div(arguments->n, tiles.n);
    int64_t steps = rk_ceil_div(arguments->k, tiles.k), band = rk_min(tiles.band, tiles_m);
    if (tiles.split_k > steps)
        return rk_fail(error, ROCKE_REJECTED, "K has too few tiles to be split %d ways", tiles.split_k);
    int most_works = call->target->arch->vendor == RK_AMD ? MAX_HIP_WORKGROUPS : MAX_WORKS;
    if ((double)(tiles_m * tiles_n) * tiles.split_k * (double)value[GEMM_BATCH] >= most_works)
        return rk_fail(error, ROCKE_REJECTED, "the problem has too many tiles of %dx%d for one launch", tiles.m,
                       tiles.n);
    arguments->works = (int)(tiles_m * tiles_n * tiles.split_k * value[GEMM_BATCH]);
    arguments->tiles_m = (int)tiles_m;
    arguments->tiles = gemm_divider(tiles_m * tiles_n);
    arguments->slices = gemm_divider(tiles.split_k);
    arguments->band = gemm_divider(band);
    arguments->last_band = gemm_divider((tiles_m - 1) % band + 1);
    arguments->band_tiles = gemm_divider(band * tiles_n);
    arguments->steps = (int)(steps / tiles.split_k);
    arguments->longer = (int)(steps % tiles.split_k);
    call->schedule->tiling = (struct rk_tiling){
        .m = arguments->m,
        .n = arguments->n,
        .k = arguments->k,
        .batch = value[GEMM_BATCH],
        .dtype = value[GEMM_DTYPE],
        .operand_bits = rk_dtype_bits(gemm_dtype(call->problem, arguments->m > arguments->n ? GEMM_A : GEMM_B)),
        .output_bits = rk_dtype_bits(value[GEMM_OUT_DTYPE]),
        .tile_m = tiles.m,
        .tile_n = tiles.n,
        .tile_k = tiles.k,
        .split_k = tiles.split_k,
        .waves = 1,
        .stages = 1,
        .share_a = 1,
        .share_b = 1,
        .ragged = !value[GEMM_ALIGNED_C]};
    return true;
}

/* Describes the copy of one operand, if it needs one, and redirects the arguments to it. */
static struct gemm_repack repack(struct gemm_call *call, enum gemm_buffer which, bool k_major) {
    struct rk_buffer buffer = gemm_buffer(call->problem, which);
    bool transposes = k_major && !gemm_is_k_major(call->problem, which);
    struct rk_buffer starts = buffer;
    starts.columns = call->loads_end_rows ? 0 : buffer.columns;
    if (IS_MX(buffer.dtype) || (!transposes && gemm_is_chunked(&starts)))
        return (struct gemm_repack){0};
    struct gemm_operand *in_use = which == GEMM_A ? &call->arguments.a : &call->arguments.b;
    struct gemm_repack copy = {.from = *in_use, .transposes = transposes};
    copy.rows = (int)(transposes ? buffer.columns : buffer.rows);
    copy.columns = (int)(transposes ? buffer.rows : buffer.columns);
    /* Whole cache lines, so that no tile's row straddles two. */
    copy.row_chunks = (int)(rk_round_up(rk_dtype_bytes(buffer.dtype, copy.columns), 128) / 16);
    copy.chunks = buffer.batches * copy.rows * copy.row_chunks;
    copy.from_bytes = rk_buffer_span(&buffer);
    copy.inner = gemm_divider(transposes ? copy.rows : copy.row_chunks);
    copy.outer = gemm_divider(transposes ? copy.row_chunks : copy.rows);
    copy.to = rk_schedule_reserve(call->schedule, call->operands, (size_t)copy.chunks * 16);
    int64_t pitch = (int64_t)copy.row_chunks * 128 / rk_dtype_bits(buffer.dtype);
    *in_use = (struct gemm_operand){copy.to, pitch, buffer.batches > 1 ? pitch * copy.rows : 0};
    call->schedule->tiling.repacked_bytes += copy.chunks * 16;
    return copy;
}

bool gemm_add_repack(struct gemm_call *call, bool k_major, rocke_error *error) {
    struct gemm_repack_arguments arguments = {0};
    int64_t groups[2];
    for (enum gemm_buffer which = GEMM_A; which <= GEMM_B; which++) {
        arguments.operand[which] = repack(call, which, k_major);
        groups[which] = rk_ceil_div(arguments.operand[which].chunks, GEMM_REPACK_THREADS * GEMM_REPACK_CHUNKS);
    }
    if (groups[GEMM_A] + groups[GEMM_B] >= INT32_MAX / (GEMM_REPACK_THREADS * GEMM_REPACK_CHUNKS))
        return rk_fail(error, ROCKE_REJECTED, "the operands are too large to repack in one launch");
    arguments.groups_a = (unsigned)groups[GEMM_A];
    if (groups[GEMM_A] + groups[GEMM_B] > 0)
        rk_schedule_add(call->schedule, GEMM_REPACK, groups[GEMM_A] + groups[GEMM_B], GEMM_REPACK_THREADS, &arguments,
                        sizeof arguments)
            ->overlaps = true;
    return true;
}

bool gemm_check_integer_sums(const struct gemm_call *call, rocke_error *error) {
    const struct gemm_arguments *gemm = &call->arguments;
    int64_t slice_k = (int64_t)(gemm->steps + (gemm->longer > 0)) * call->schedule->tiling.tile_k;
    return call->problem->value[GEMM_DTYPE] != ROCKE_INT8 || gemm_has_block_scales(call->problem) ||
           slice_k <= INT32_MAX / (128 * 128) ||
           rk_fail(error, ROCKE_REJECTED, "a slice of K is so long that its 32-bit sums could overflow");
}

static int64_t output_vectors(const struct gemm_call *call) {
    return call->problem->value[GEMM_BATCH] * call->arguments.m * (call->arguments.partial_pitch / 4);
}

bool gemm_reserve_partials(struct gemm_call *call, rocke_error *error) {
    unsigned slices = call->arguments.slices.value;
    if (slices == 1)
        return true;
    if (output_vectors(call) >= (int64_t)GEMM_FOLD_THREADS * MAX_HIP_WORKGROUPS)
        return rk_fail(error, ROCKE_REJECTED, "the output is too large to fold in one launch");
    size_t vector_bytes = call->problem->value[GEMM_DTYPE] == ROCKE_FP64 ? 32 : 16;
    call->arguments.partials =
        rk_schedule_reserve(call->schedule, call->operands, (size_t)output_vectors(call) * slices * vector_bytes);
    call->schedule->tiling.folds = true;
    return true;
}

void gemm_add_fold(struct gemm_call *call) {
    if (!call->schedule->tiling.folds)
        return;
    struct gemm_fold_arguments arguments = {call->arguments, output_vectors(call), 0};
    /* A small output would leave the GPU idle while a few threads each wait for many loads in turn. */
    if (call->target->arch->vendor != RK_CPU)
        while (arguments.team_shift < 5 && call->arguments.slices.value > call->fold_terms << arguments.team_shift &&
               arguments.vectors << arguments.team_shift < (int64_t)call->target->units * GEMM_FOLD_THREADS)
            arguments.team_shift++;
    int64_t groups = rk_ceil_div(arguments.vectors, GEMM_FOLD_THREADS >> arguments.team_shift);
    rk_schedule_add(call->schedule, GEMM_FOLD, groups, GEMM_FOLD_THREADS, &arguments, sizeof arguments)->overlaps =
        true;
}

/* Device code: the kernel that adds split-K's partial sums, always in the same order, and finishes them. */
#ifndef RK_GEMM_FOLD_H
#define RK_GEMM_FOLD_H

#include "kernels/gemm/epilogue.h"

struct position {
    int batch, row, column;
};

DEVICE struct position fold_position(const struct gemm_arguments *gemm, u32 vector) {
    const u32 row_vectors = (u32)gemm->partial_pitch / 4, row = vector / row_vectors, batch = row / (u32)gemm->m;
    const struct position position = {(int)batch, (int)(row - batch * gemm->m), (int)(vector - row * row_vectors) * 4};
    return position;
}

/* The sum of slices first, first + step, and so on. Loads go out in groups, so that their latencies overlap. */
DEVICE real4 sum_slices(const struct gemm_arguments *gemm, struct position at, int first, int step) {
    enum { GROUP = 8 };
    const real4 zero = {{0, 0, 0, 0}};
    const int slices = (int)gemm->slices.value;
    const i64 stride = (i64)step * gemm->m * (gemm->partial_pitch / 4);
    const real4 *source = partial_sums(gemm, at.batch, 0, at.row, at.column);
    real4 sum = zero;
    i64 offset = (i64)first * gemm->m * (gemm->partial_pitch / 4);
    NO_UNROLL for (int slice = first; slice < slices; slice += GROUP * step, offset += GROUP * stride) {
        real4 terms[GROUP];
        UNROLL for (int i = 0; i < GROUP; i++) {
            terms[i] = zero;
            if (slice + i * step < slices)
                terms[i] = source[offset + i * stride];
        }
        UNROLL for (int i = 0; i < GROUP; i++) add_four(&sum, terms[i]);
    }
    return sum;
}

#if RK_ON_CPU
KERNEL(gemm_fold, struct gemm_fold_arguments, GEMM_FOLD_THREADS) {
    const u32 first = place.group * GEMM_FOLD_THREADS;
    for (u32 vector = first; vector < first + GEMM_FOLD_THREADS && vector < args->vectors; vector++) {
        const struct position at = fold_position(&args->gemm, vector);
        store_outputs(&args->gemm, at.batch, at.row, at.column, sum_slices(&args->gemm, at, 0, 1));
    }
}
#else
KERNEL(gemm_fold, struct gemm_fold_arguments, GEMM_FOLD_THREADS) {
    SHARED real4 shares[GEMM_FOLD_THREADS];
    let_next_kernel_start();
    const int team = 1 << args->team_shift, teams = GEMM_FOLD_THREADS >> args->team_shift;
    const int member = (int)(place.thread << args->team_shift) / GEMM_FOLD_THREADS;
    const u32 vector = place.group * teams + (place.thread & (teams - 1));
    const struct position at = fold_position(&args->gemm, vector);
    real4 sum = {{0, 0, 0, 0}};
    wait_for_previous_kernel();
    if (vector < args->vectors)
        sum = sum_slices(&args->gemm, at, member, team);
    if (team > 1) {
        shares[place.thread] = sum;
        barrier();
    }
    if (member > 0 || vector >= args->vectors)
        return;
    for (int other = 1; other < team; other++)
        add_four(&sum, shares[place.thread + other * teams]);
    store_outputs(&args->gemm, at.batch, at.row, at.column, sum);
}
#endif

#endif

/* Device code: the split-K reduction. In a launch of its own, it adds the slices' partial sums, always in the same
 * order, and finishes them.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/epilogue/store.h"

struct position {
    int batch, row, column;
};

DEVICE struct position run_position(const struct output *out, u32 vector) {
    const u32 row_vectors = (u32)out->partial_pitch / 4, row = vector / row_vectors, batch = row / (u32)out->m;
    const struct position position = {(int)batch, (int)(row - batch * out->m), (int)(vector - row * row_vectors) * 4};
    return position;
}

/* The sum of slices first, first + step, and so on. Loads go out in groups, so that their latencies overlap. */
DEVICE real4 sum_slices(const struct output *out, const struct tile_grid *grid, struct position at, int first,
                        int step) {
    enum { GROUP = 8 };
    const real4 zero = {{0, 0, 0, 0}};
    const int slices = (int)grid->slices.value;
    const i64 stride = (i64)step * out->m * (out->partial_pitch / 4);
    const real4 *source = partial_sums(out, grid, at.batch, 0, at.row, at.column);
    real4 sum = zero;
    i64 offset = (i64)first * out->m * (out->partial_pitch / 4);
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

/* reduce_slices is the body of a kernel of SPLIT_K_THREADS threads. */
#if RK_ON_CPU
DEVICE void reduce_slices(const struct split_k_arguments *args, struct place place) {
    const struct output *out = &args->product.out;
    const u32 first = place.group * SPLIT_K_THREADS;
    for (u32 vector = first; vector < first + SPLIT_K_THREADS && vector < args->vectors; vector++) {
        const struct position at = run_position(out, vector);
        finish_and_store_run(out, at.batch, at.row, at.column, sum_slices(out, &args->product.grid, at, 0, 1));
    }
}
#else
DEVICE void reduce_slices(const struct split_k_arguments *args, struct place place) {
    const struct output *out = &args->product.out;
    SHARED real4 shares[SPLIT_K_THREADS];
    let_next_kernel_start();
    const int team = 1 << args->team_shift, teams = SPLIT_K_THREADS >> args->team_shift;
    const int member = (int)(place.thread << args->team_shift) / SPLIT_K_THREADS;
    const u32 vector = place.group * teams + (place.thread & (teams - 1));
    const struct position at = run_position(out, vector);
    real4 sum = {{0, 0, 0, 0}};
    wait_for_previous_kernel();
    if (vector < args->vectors)
        sum = sum_slices(out, &args->product.grid, at, member, team);
    if (team > 1) {
        shares[place.thread] = sum;
        barrier();
    }
    if (member > 0 || vector >= args->vectors)
        return;
    for (int other = 1; other < team; other++)
        add_four(&sum, shares[place.thread + other * teams]);
    finish_and_store_run(out, at.batch, at.row, at.column, sum);
}
#endif

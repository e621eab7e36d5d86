/* kernels/arch/matrix.h on plain multiply-adds, for waves of 32. A lane has two rows by four columns of a block.
 *
 * Compile-time inputs: PLAIN_ATOM, SLICE_K. */
#pragma once

#include "kernels/arch/fragment.h"

#if PLAIN_ATOM
enum { SUM_RUN = 2 };

#define FRAGMENT_CHUNKS(side) ((side) == SIDE_A ? 2 : 4)
#define LOADS_MATRICES(k_major) 0

struct block_sums {
    real at[LANE_SUMS];
};

DEVICE struct sum_spot sum_spot(u32 lane, u32 element) {
    return {element / 4 * 8 + lane / 4, element / 2 % 2 * 8 + lane % 4 * 2 + element % 2};
}

DEVICE struct operand_spot fragment_spot(int side, u32 lane, u32 element) {
    const u32 part = element / PER_CHUNK;
    return {side == SIDE_A ? sum_spot(lane, part * 4).row : sum_spot(lane, part).column, element % PER_CHUNK};
}

DEVICE void multiply_block(struct block_sums *sums, const struct fragment *a, const struct fragment *b) {
    UNROLL for (int k = 0; k < SLICE_K; k++) {
        UNROLL for (int i = 0; i < LANE_SUMS; i++) {
            sums->at[i] += fragment_element(a, i / 4 * SLICE_K + k) * fragment_element(b, i % 4 * SLICE_K + k);
        }
    }
}

/* All lanes read the same row. */
DEVICE u32 transposed_swizzle(u32 k, u32 lines) {
    (void)k, (void)lines;
    return 0;
}
#endif

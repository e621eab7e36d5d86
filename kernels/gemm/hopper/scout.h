/* Device code: the warp that prefetches operands into L2.
 *
 * Memory would idle from the previous kernel's last load until our first, so the scout starts before that kernel has
 * ended. This is safe even if that kernel is still writing an operand: a prefetch fills only L2, where the writes land
 * too. The scout may then stay ahead of the ring, which hides more latency than shared memory can. */
#ifndef RK_HOPPER_SCOUT_H
#define RK_HOPPER_SCOUT_H

#include "kernels/gemm/hopper/roles.h"

enum { ROUND_BLOCKS = 4 }; /* Fetched together, since memory likes long runs. */

/* A block of a tile is as many 128-byte lines as the tile has rows. The workgroups that read it divide its lines. */
struct beat {
    const struct gemm_operand *operand;
    int k_major, first_row, rows; /* The tile's first, and the operand's. */
    int first_line, end_line;
};

DEVICE struct beat beat_of(const struct role *role, const struct tile *tile, int is_p) {
    const struct hopper_arguments *args = role->args;
    const int is_a = is_p != SWAP, lines = is_p ? args->scout_lines_p : args->scout_lines_q;
    const int turn = is_p ? tile->index_q * CLUSTER_Q + role->rank_q : tile->index_p * CLUSTER_P + role->rank_p;
    const struct beat beat = {is_a ? &args->gemm.a : &args->gemm.b,
                              is_p ? P_IS_K_MAJOR : Q_IS_K_MAJOR,
                              is_p ? tile->p : tile->q,
                              is_a ? args->gemm.m : args->gemm.n,
                              turn * lines,
                              smaller(turn * lines + lines, is_p ? P_ROWS : Q_ROWS)};
    return beat;
}

DEVICE void prefetch_lines(const struct role *role, const struct tile *tile, int is_p, int block) {
    const struct beat beat = beat_of(role, tile, is_p);
    NO_UNROLL for (int line = beat.first_line + role->lane / ROUND_BLOCKS; line < beat.end_line; line += 32 / ROUND_BLOCKS) {
        const int row = beat.first_row + (beat.k_major ? line : line / 64 * 64);
        const int k = block * BLOCK_K + (beat.k_major ? 0 : line % 64);
        const i64 stride = beat.operand->row_stride;
        const i64 index = tile->work.batch * beat.operand->batch_stride + (beat.k_major ? row * stride + k : k * stride + row);
        if (row < beat.rows && k < role->args->gemm.k)
            prefetch_line((const u8 *)beat.operand->data + index * (HOPPER_ROW_BYTES / BLOCK_K), role->args->mode);
    }
}

/* Prefetches the tile's blocks from `*fetched` up to `wanted`, counted from the start of its slice. */
DEVICE void prefetch_until(const struct role *role, const struct tile *tile, int *fetched, int wanted) {
    const int blocks = tile->work.steps * stage_blocks(role);
    NO_UNROLL for (; *fetched < smaller(wanted, blocks); *fetched += ROUND_BLOCKS) {
        const int block = *fetched + role->lane % ROUND_BLOCKS;
        if (block < blocks) {
            prefetch_lines(role, tile, 0, tile->work.first_step * stage_blocks(role) + block);
            prefetch_lines(role, tile, 1, tile->work.first_step * stage_blocks(role) + block);
        }
    }
}

DEVICE void scout(const struct role *role, int item, struct tile tile) {
    const struct hopper_arguments *args = role->args;
    const int ring = args->stages * stage_blocks(role);
    struct cursor cursor = {0, 0};
    int fetched = 0;
    prefetch_until(role, &tile, &fetched, args->early_blocks);
    if (!args->lookahead_blocks)
        return;
    /* To keep pace, it counts as one more reader of each stage. */
    do {
        fetched = larger(fetched, ring);
        NO_UNROLL for (int step = 0; step < tile.work.steps; step++) {
            mbarrier_wait(full_barrier(role, cursor.stage), cursor.parity);
            __syncwarp();
            if (role->lane == 0)
                mbarrier_arrive(empty_barrier(role, cursor.stage));
            advance(role, &cursor);
            prefetch_until(role, &tile, &fetched, ring + (step + 1) * stage_blocks(role) + args->lookahead_blocks);
        }
        fetched = 0;
    } while (next_tile(role, &item, &tile));
}

#endif

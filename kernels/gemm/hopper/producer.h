/* Device code: the one thread that keeps the pipeline of GEMM on Hopper full.
 *
 * Compile-time inputs: product, DEFER, SWAP. */
#pragma once

#include "kernels/gemm/hopper/arguments.h"
#include "kernels/tile/hopper/copy.h"
#include "kernels/tile/hopper/scheduler.h"

struct shares {
    struct share p, q;
};

DEVICE struct shares find_shares(const struct hopper_arguments *args, struct warp_coordinates warp,
                                 const struct tile *tile) {
    const struct product_arguments *gemm = &args->product;
    /* Where all work items run at once, nothing is read again later. Operands that leave L2 first then spare the
     * partial sums a trip to memory. */
    const u64 policy = cache_policy(!REDUCES && !DEFER && gemm->out.partials && gemm->grid.works <= args->clusters);
    const int batch_a = gemm->a.batch_stride ? tile->work.batch : 0,
              batch_b = gemm->b.batch_stride ? tile->work.batch : 0;
    return {share_of_p<product>(&args->p, warp, tile->p, SWAP ? batch_b : batch_a, policy),
            share_of_q<product>(&args->q, warp, tile->q, SWAP ? batch_a : batch_b, policy)};
}

/* The clusters that read the same rows take turns to prefetch their blocks. These are this one's next. */
struct turns {
    int p, q;
};

DEVICE struct turns turns_from(const struct tile *tile, int block) {
    return {block + tile->index_q, block + tile->index_p};
}

DEVICE void prefetch_until(const struct hopper_arguments *args, const struct shares *shares, const struct tile *tile,
                           int k_blocks, struct turns *turns, int block) {
    const int k = tile->work.first_step * k_blocks * product::block_k,
              end = smaller(block, tile->work.steps * k_blocks);
    NO_UNROLL for (; turns->q < end; turns->q += args->tiles_p)
        prefetch_share(&shares->q, k + turns->q * product::block_k);
    NO_UNROLL for (; turns->p < end; turns->p += args->tiles_q)
        prefetch_share(&shares->p, k + turns->p * product::block_k);
}

/* Memory would idle from the previous kernel's last load until our first. A prefetch fills that gap, and is safe even
 * if that kernel is still writing the operand: it fills only L2, where those writes land too. */
DEVICE void prefetch_start(const struct hopper_arguments *args, struct warp_coordinates warp, const struct tile *tile,
                           int k_blocks) {
    const struct shares shares = find_shares(args, warp, tile);
    struct turns turns = turns_from(tile, 0);
    prefetch_until(args, &shares, tile, k_blocks, &turns, args->prefetch_blocks);
}

DEVICE void load_tile(const struct hopper_arguments *args, pipeline<product> *stages, struct warp_coordinates warp,
                      const struct tile *tile) {
    const struct shares shares = find_shares(args, warp, tile);
    const int blocks = stage_blocks(stages);
    int k = tile->work.first_step * blocks * product::block_k;
    struct turns turns = turns_from(tile, larger(args->prefetch_blocks, args->stages * blocks));
    NO_UNROLL for (int step = 0; step < tile->work.steps; step++) {
        u32 to = stage_address(stages);
        const u32 full = acquire_stage(stages);
        mbarrier_expect(full, blocks * product::block_bytes);
        NO_UNROLL for (int block = 0; block < blocks; block++, k += product::block_k, to += product::block_bytes) {
            load_share(&shares.p, k, to, full);
            load_share(&shares.q, k, to + product::p_rows * HOPPER_ROW_BYTES, full);
        }
        advance(stages);
        if (args->lookahead && step + 1 >= args->stages)
            prefetch_until(args, &shares, tile, blocks, &turns, (step + 1) * blocks + args->lookahead);
    }
}

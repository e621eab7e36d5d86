/* GEMM on Hopper. One thread copies tiles into a pipeline by TMA, while one to three warpgroups multiply them by wgmma.
 */
#include "kernels/epilogue/hopper/reduce_fragments.h"
#include "kernels/epilogue/hopper/reduce_strips.h"
#include "kernels/gemm/hopper/producer.h"
#include "kernels/tile/hopper/scales.h"

/* What a configuration does not use is left out, since it would lengthen the compile. */
#if DTYPE_B == TYPE_MXFP4
#include "kernels/tile/hopper/mxfp4.h"
#endif
#if DEFER
#include "kernels/epilogue/hopper/deferred.h"
#elif !REDUCE
#include "kernels/gemm/split_k.h"
#endif
#if REPACK
#include "kernels/gemm/repack.h"
#endif

enum { SHARERS = CLUSTER_P * CLUSTER_Q, IN_CLUSTER = SHARERS > 1 || REDUCES };

#if DEFER
DEVICE void multiply_tiles(pipeline<product> *stages, struct scheduler *scheduler, const struct scale_reader *,
                           const struct writer *writer, struct tile tile) {
    struct pending_stores pending = {};
    do {
        prefetch_epilogue(writer, &tile);
        multiply_and_defer(stages, writer, &tile, scheduler->item, &pending);
    } while (next_tile(scheduler, writer->warp, &tile));
    flush_stores(writer, &pending);
}
#else
DEVICE void multiply_tiles(pipeline<product> *stages, struct scheduler *scheduler, const struct scale_reader *reader,
                           const struct writer *writer, struct tile tile) {
    int turn = 0;
    do {
        float_strip sums[STRIPS];
        struct scheduler ahead = *scheduler;
        struct tile next;
        if (HAS_SCALES && next_tile(&ahead, writer->warp, &next))
            prefetch_scales(reader, &next, stage_blocks(stages));
        prefetch_epilogue(writer, &tile);
#if DTYPE_B == TYPE_MXFP4
        multiply_mxfp4_tile(stages, reader, &tile, sums);
#elif IS_NARROW(DTYPE)
        multiply_scaled_tile(stages, reader, &tile, sums);
#else
        multiply_tile(stages, writer->warp, tile.work.steps, sums);
#endif
        if (REDUCE == BY_FRAGMENTS) {
            reduce_fragments(writer, &tile, sums);
        } else if (REDUCE == BY_STRIPS) {
            reduce_strips(writer, &tile, sums, &turn);
        } else if (join_sums(writer, scheduler->item, sums)) {
            wait_for_stage_readers(writer);
            store_tile(writer, &tile, sums, &turn);
        }
    } while (next_tile(scheduler, writer->warp, &tile));
}
#endif

DEVICE void consume(const struct product_arguments *gemm, pipeline<product> *stages, struct scheduler *scheduler,
                    const struct writer *writer, struct tile tile) {
    const struct scale_reader reader = {SWAP ? &gemm->scale_b : &gemm->scale_a, SWAP ? &gemm->scale_a : &gemm->scale_b,
                                        writer->warp, gemm->out.k};
    prefetch_scales(&reader, &tile, stage_blocks(stages));
    wait_for_previous_kernel();
    multiply_tiles(stages, scheduler, &reader, writer, tile);
    if (PANELS)
        wait_for_stores(0);
}

DEVICE void produce(const struct hopper_arguments *args, pipeline<product> *stages, struct scheduler *scheduler,
                    struct warp_coordinates warp, struct tile tile) {
    wait_for_previous_kernel();
    do
        load_tile(args, stages, warp, &tile);
    while (next_tile(scheduler, warp, &tile));
    if (PANELS && ALIGNED_C == 1 && (REDUCES || !args->product.out.partials))
        prefetch_tensor_map(&args->c);
    /* Not sooner: the next kernel's prefetch should fall in the gap, and not compete with our own loads. */
    let_next_kernel_start();
    drain_pipeline(stages);
}

/* By one lane of each warp. */
DEVICE void set_up(const struct hopper_arguments *args, const pipeline<product> *stages, const struct writer *writer) {
    if (writer->warp.index < product::warps) {
        set_up_pipeline(stages, writer->warp.index, 1);
        if (REDUCE == BY_STRIPS) {
            mbarrier_init(reduction_barrier(writer), 1);
            expect_strips(writer);
        }
    } else if (writer->warp.index == product::warps) {
        prefetch_tensor_map(&args->p);
        prefetch_tensor_map(&args->q);
        if (REDUCE == BY_FRAGMENTS) {
            mbarrier_init(reduction_barrier(writer), 1);
            expect_fragments(writer);
        }
    }
    mbarrier_publish();
}

KERNEL_RESIDENT(gemm_hopper, struct hopper_arguments, 32 * (product::warps + PRODUCER_WARPS), MAX_RESIDENT) {
    const struct product_arguments *gemm = &args->product;
    const int rank = IN_CLUSTER ? cluster_rank() : 0;
    /* A tile that is moved would misalign blocks of scales, and one that overlaps would read what the other has stored.
     */
    const bool may_move = !product::decodes && !scales_blocks(SCALE_B, &gemm->scale_b);
    struct scheduler scheduler = {&gemm->grid,          &gemm->out, &args->stream,
                                  args->clusters,       may_move,   !epilogue_of(&gemm->out).beta,
                                  IS_GENERIC && PANELS, 0};
    pipeline<product> stages = {uniform(shared_address(place.scratch)), args->stages, args->k_blocks};
    const struct warp_coordinates warp = {(int)uniform(place.thread / 32), (int)(place.thread % 32), rank % CLUSTER_P,
                                          rank / CLUSTER_P % CLUSTER_Q, REDUCES ? rank / SHARERS : 0};
    const struct writer writer = {warp,
                                  (u8 *)place.scratch,
                                  stages.base,
                                  &gemm->out,
                                  &gemm->grid,
                                  &args->c,
                                  args->staging_offset,
                                  args->receive_offset,
                                  args->receives_in_stages,
                                  &args->stream};
    if (elect_one_lane())
        set_up(args, &stages, &writer);
    __syncwarp();
    /* Nobody may touch another workgroup's barriers before they exist; a producer that does not need not wait yet. */
    if (IN_CLUSTER)
        cluster_arrive();
    const struct tile tile = first_tile(&scheduler, warp);
    if (warp.index == product::warps && elect_one_lane())
        prefetch_start(args, warp, &tile, stage_blocks(&stages));
    __syncwarp();
    barrier();
    if (SHARERS > 1 || (REDUCES && warp.index < product::warps))
        cluster_wait();
    if (warp.index < product::warps) {
        if (PRODUCER_WARPS > 1)
            TAKE_REGISTERS(WARPGROUPS == 2 ? 232 : 160);
        consume(gemm, &stages, &scheduler, &writer, first_tile(&scheduler, warp));
        return;
    }
    if (PRODUCER_WARPS > 1)
        GIVE_REGISTERS(WARPGROUPS == 2 ? 40 : 32);
    const struct tile first = first_tile(&scheduler, warp);
    if (warp.index == product::warps && elect_one_lane())
        produce(args, &stages, &scheduler, warp, first);
    __syncwarp();
    if (REDUCES && SHARERS == 1)
        cluster_wait();
    if (REDUCES)
        wait_for_receive_buffers(&writer);
}

/* Device code for Hopper: split-K inside a cluster, for small tiles and many slices. Each slice sends fragment f to
 * slice f % slices, which adds the copies in the slices' order and stores the result.
 *
 * Compile-time inputs: product. */
#pragma once

#include "kernels/epilogue/hopper/direct.h"

enum { TILE_FRAGMENTS = (product::tile_p + 15) / 16 * STRIP_FRAGMENTS };

DEVICE int fragments_owned_by(const struct writer *writer, int slice) {
    const struct divider slices = writer->grid->slices;
    return divide(TILE_FRAGMENTS - slice + (int)slices.value - 1, slices);
}

/* Where this lane's part of a fragment from slice `sender` lies in its owner's shared memory. */
DEVICE int fragment_offset(const struct writer *writer, int sender, int slot) {
    return writer->staging_offset + (sender * fragments_owned_by(writer, 0) + slot) * HOPPER_FRAGMENT_BYTES +
           16 * writer->warp.lane;
}

DEVICE void expect_fragments(const struct writer *writer) {
    const int senders = (int)writer->grid->slices.value - 1;
    mbarrier_expect(reduction_barrier(writer),
                    fragments_owned_by(writer, writer->warp.slice) * senders * HOPPER_FRAGMENT_BYTES);
}

DEVICE void send_strip(const struct writer *writer, const float *strip, int first_fragment) {
    const struct divider slices = writer->grid->slices;
    const int slot = divide(first_fragment, slices);
    int owner = first_fragment - slot * (int)slices.value, offset = fragment_offset(writer, writer->warp.slice, slot);
    UNROLL for (int fragment = 0; fragment < STRIP_FRAGMENTS; fragment++) {
        const int rank = rank_of<product>(writer->warp.rank_p, writer->warp.rank_q, owner);
        if (owner == writer->warp.slice)
            *(real4 *)(writer->shared + offset) = fragment_of(strip, fragment);
        else
            send_four(in_workgroup(writer->base + offset, rank), strip + 4 * fragment,
                      in_workgroup(reduction_barrier(writer), rank));
        if (++owner == (int)slices.value) {
            owner = 0;
            offset += HOPPER_FRAGMENT_BYTES;
        }
    }
}

DEVICE void add_fragments(const struct writer *writer, const struct tile *tile) {
    enum {
        TOGETHER = STRIPS * STRIP_FRAGMENTS >= 12  ? 4
                   : STRIPS * STRIP_FRAGMENTS >= 4 ? 2
                                                   : 1
    }; /* To hide latency. */
    const int owned = fragments_owned_by(writer, writer->warp.slice), slices = (int)writer->grid->slices.value;
    NO_UNROLL for (int first = writer->warp.index * TOGETHER; first < owned; first += product::warps * TOGETHER) {
        real4 sums[TOGETHER] = {};
        _Pragma("unroll 4") for (int sender = 0; sender < slices; sender++) {
            UNROLL for (int i = 0; i < TOGETHER; i++) {
                const int offset = fragment_offset(writer, sender, smaller(first + i, owned - 1));
                add_four(&sums[i], *(const real4 *)(writer->shared + offset));
            }
        }
        UNROLL for (int i = 0; i < TOGETHER; i++) {
            const u32 fragment = (first + i) * slices + writer->warp.slice;
            const struct run run =
                gather_run(writer, tile, sums[i], fragment / STRIP_FRAGMENTS * 16, fragment % STRIP_FRAGMENTS * 8);
            if (first + i < owned && run.is_in_tile)
                finish_and_store_run(writer->out, tile->work.batch, run.row, run.column, run.sums);
        }
    }
}

DEVICE void reduce_fragments(const struct writer *writer, const struct tile *tile, float_strip *sums) {
    wait_for_receive_buffers(writer);
    UNROLL for (int strip = 0; strip < STRIPS; strip++) {
        if (strip_row<product>(writer->warp.index, strip) < product::tile_p)
            send_strip(writer, sums[strip], strip_row<product>(writer->warp.index, strip) / 16 * STRIP_FRAGMENTS);
    }
    partial_barrier(32 * product::warps);
    mbarrier_acquire(reduction_barrier(writer));
    add_fragments(writer, tile);
}

/* Device code for Hopper: split-K inside a cluster, for wide tiles and few slices. The slices own the warps' strips in
 * turn. An owner keeps its sums in registers, adds the other slices', and stores them as if K had not been split.
 *
 * Compile-time inputs: product, TEAM_WARPS. */
#pragma once

#include "kernels/epilogue/hopper/direct.h"

enum { WARP_FRAGMENTS = STRIPS * STRIP_FRAGMENTS, WARP_BYTES = WARP_FRAGMENTS * HOPPER_FRAGMENT_BYTES };

/* The slice that owns this warp's strips, and where the first copy of them lands in its shared memory. */
struct owner {
    int slice, offset, senders;
};

DEVICE struct owner find_owner(const struct writer *writer) {
    const struct divider slices = writer->grid->slices;
    const int team = writer->warp.index / TEAM_WARPS, round = divide(team, slices), senders = (int)slices.value - 1;
    const int slot = round * TEAM_WARPS + writer->warp.index % TEAM_WARPS;
    return {team - round * (int)slices.value,
            writer->receive_offset + slot * senders * WARP_BYTES + 16 * writer->warp.lane, senders};
}

DEVICE void expect_strips(const struct writer *writer) {
    mbarrier_expect(reduction_barrier(writer), find_owner(writer).senders * WARP_BYTES);
}

DEVICE void send_strips(const struct writer *writer, struct owner owner, const float *sums) {
    const int rank = rank_of<product>(writer->warp.rank_p, writer->warp.rank_q, owner.slice);
    const u32 buffer =
        writer->base + owner.offset + (writer->warp.slice - (writer->warp.slice > owner.slice)) * WARP_BYTES;
    const u32 to = in_workgroup(buffer, rank), mbarrier = in_workgroup(reduction_barrier(writer), rank);
    UNROLL for (int fragment = 0; fragment < WARP_FRAGMENTS; fragment++)
        send_four(to + fragment * HOPPER_FRAGMENT_BYTES, sums + 4 * fragment, mbarrier);
}

/* Tiles that overlap must get the same bits from any owner, so the slices before it are first added up in the receive
 * buffer. */
DEVICE void add_strips(const struct writer *writer, struct owner owner, float *sums) {
    mbarrier_acquire(reduction_barrier(writer));
    NO_UNROLL for (int sender = 1; sender < owner.slice; sender++) {
        u8 *copy = writer->shared + owner.offset + sender * WARP_BYTES;
        _Pragma("unroll 4") for (int at = 0; at < WARP_BYTES; at += HOPPER_FRAGMENT_BYTES)
            add_four((real4 *)(copy + at), *(const real4 *)(copy + at - WARP_BYTES));
    }
    NO_UNROLL for (int sender = larger(owner.slice - 1, 0); sender < owner.senders; sender++) {
        const u8 *copy = writer->shared + owner.offset + sender * WARP_BYTES;
        UNROLL for (int fragment = 0; fragment < WARP_FRAGMENTS; fragment++) {
            const real4 terms = *(const real4 *)(copy + fragment * HOPPER_FRAGMENT_BYTES);
            UNROLL for (int i = 0; i < 4; i++) sums[4 * fragment + i] += terms.at[i];
        }
    }
}

DEVICE void reduce_strips(const struct writer *writer, const struct tile *tile, float_strip *sums, int *turn) {
    const struct owner owner = find_owner(writer);
    wait_for_receive_buffers(writer);
    if (owner.slice != writer->warp.slice)
        send_strips(writer, owner, sums[0]);
    wait_for_stage_readers(writer);
    if (owner.slice == writer->warp.slice) {
        add_strips(writer, owner, sums[0]);
        store_tile(writer, tile, sums, turn);
    }
}

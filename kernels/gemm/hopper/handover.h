/* Device code: split-K inside a cluster, for wide tiles and few slices. The slices own the warps' strips in turn. An
 * owner keeps its sums in registers, adds the other slices', and stores them as if K had not been split.
 */
#ifndef RK_HOPPER_HANDOVER_H
#define RK_HOPPER_HANDOVER_H

#include "kernels/gemm/hopper/output.h"

enum { WARP_UNITS = STRIPS * STRIP_UNITS, WARP_BYTES = WARP_UNITS * HOPPER_UNIT_BYTES };

/* The slice that owns this warp's strips, and where the first copy of them lands in its shared memory. */
struct owner {
    int slice, offset, senders;
};

DEVICE struct owner find_owner(const struct role *role) {
    const struct divider slices = role->args->gemm.slices;
    const int team = role->warp / TEAM_WARPS, round = divide(team, slices), senders = (int)slices.value - 1;
    const int slot = round * TEAM_WARPS + role->warp % TEAM_WARPS;
    const struct owner owner = {team - round * (int)slices.value,
                                role->args->inbox_offset + slot * senders * WARP_BYTES + 16 * role->lane, senders};
    return owner;
}

DEVICE void expect_strips(const struct role *role) {
    mbarrier_expect(reduction_barrier(role), find_owner(role).senders * WARP_BYTES);
}

DEVICE void send_strips(const struct role *role, struct owner owner, const float *sums) {
    const int rank = rank_of(role->rank_p, role->rank_q, owner.slice);
    const u32 inbox = role->base + owner.offset + (role->slice - (role->slice > owner.slice)) * WARP_BYTES;
    const u32 to = in_workgroup(inbox, rank), mbarrier = in_workgroup(reduction_barrier(role), rank);
    UNROLL for (int unit = 0; unit < WARP_UNITS; unit++)
        send_four(to + unit * HOPPER_UNIT_BYTES, sums + 4 * unit, mbarrier);
}

/* Tiles that overlap must get the same bits from any owner, so the slices before it are first added up in the inbox. */
DEVICE void add_strips(const struct role *role, struct owner owner, float *sums) {
    mbarrier_acquire(reduction_barrier(role));
    NO_UNROLL for (int sender = 1; sender < owner.slice; sender++) {
        u8 *copy = role->shared + owner.offset + sender * WARP_BYTES;
        _Pragma("unroll 4") for (int at = 0; at < WARP_BYTES; at += HOPPER_UNIT_BYTES)
            add_four((real4 *)(copy + at), *(const real4 *)(copy + at - WARP_BYTES));
    }
    NO_UNROLL for (int sender = larger(owner.slice - 1, 0); sender < owner.senders; sender++) {
        const u8 *copy = role->shared + owner.offset + sender * WARP_BYTES;
        UNROLL for (int unit = 0; unit < WARP_UNITS; unit++) {
            const real4 terms = *(const real4 *)(copy + unit * HOPPER_UNIT_BYTES);
            UNROLL for (int i = 0; i < 4; i++) sums[4 * unit + i] += terms.at[i];
        }
    }
}

DEVICE void reduce_strips(const struct role *role, const struct tile *tile, float (*sums)[TILE_Q / 2], int *turn) {
    const struct owner owner = find_owner(role);
    wait_for_inboxes(role);
    if (owner.slice != role->slice)
        send_strips(role, owner, sums[0]);
    wait_for_ring_readers(role);
    if (owner.slice == role->slice) {
        add_strips(role, owner, sums[0]);
        store_tile(role, tile, sums, turn);
    }
}

#endif

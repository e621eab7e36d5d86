/* Device code: split-K inside a cluster, for small tiles and many slices. Each slice sends unit u to slice u % slices,
 * which adds the copies in the slices' order and stores the result. */
#ifndef RK_HOPPER_REDUCTION_H
#define RK_HOPPER_REDUCTION_H

#include "kernels/gemm/hopper/output.h"

DEVICE int units_owned_by(const struct role *role, int slice) {
    const struct divider slices = role->args->gemm.slices;
    return divide(TILE_UNITS - slice + (int)slices.value - 1, slices);
}

/* Where this lane's part of a unit from slice `sender` lies in its owner's shared memory. */
DEVICE int inbox_offset(const struct role *role, int sender, int slot) {
    return role->args->output_offset + (sender * units_owned_by(role, 0) + slot) * HOPPER_UNIT_BYTES + 16 * role->lane;
}

DEVICE void expect_units(const struct role *role) {
    const int senders = (int)role->args->gemm.slices.value - 1;
    mbarrier_expect(reduction_barrier(role), units_owned_by(role, role->slice) * senders * HOPPER_UNIT_BYTES);
}

DEVICE void send_strip(const struct role *role, const float *strip, int first_unit) {
    const struct divider slices = role->args->gemm.slices;
    const int slot = divide(first_unit, slices);
    int owner = first_unit - slot * (int)slices.value, offset = inbox_offset(role, role->slice, slot);
    UNROLL for (int unit = 0; unit < STRIP_UNITS; unit++) {
        const int rank = rank_of(role->rank_p, role->rank_q, owner);
        if (owner == role->slice)
            *(real4 *)(role->shared + offset) = unit_of(strip, unit);
        else
            send_four(in_workgroup(role->base + offset, rank), strip + 4 * unit,
                      in_workgroup(reduction_barrier(role), rank));
        if (++owner == (int)slices.value) {
            owner = 0;
            offset += HOPPER_UNIT_BYTES;
        }
    }
}

DEVICE void sum_inbox(const struct role *role, const struct tile *tile) {
    enum { TOGETHER = STRIPS * STRIP_UNITS >= 12 ? 4 : STRIPS * STRIP_UNITS >= 4 ? 2 : 1 }; /* To hide latency. */
    const int owned = units_owned_by(role, role->slice), slices = (int)role->args->gemm.slices.value;
    NO_UNROLL for (int first = role->warp * TOGETHER; first < owned; first += CONSUMER_WARPS * TOGETHER) {
        real4 sums[TOGETHER] = {};
        _Pragma("unroll 4") for (int sender = 0; sender < slices; sender++) {
            UNROLL for (int i = 0; i < TOGETHER; i++) {
                const int offset = inbox_offset(role, sender, smaller(first + i, owned - 1));
                add_four(&sums[i], *(const real4 *)(role->shared + offset));
            }
        }
        UNROLL for (int i = 0; i < TOGETHER; i++) {
            const u32 unit = (first + i) * slices + role->slice;
            const struct run run = gather_run(role, tile, sums[i], unit / STRIP_UNITS * 16, unit % STRIP_UNITS * 8);
            if (first + i < owned && run.is_in_tile)
                store_outputs(&role->args->gemm, tile->work.batch, run.row, run.column, run.sums);
        }
    }
}

DEVICE void reduce_units(const struct role *role, const struct tile *tile, float (*sums)[TILE_Q / 2]) {
    wait_for_inboxes(role);
    UNROLL for (int strip = 0; strip < STRIPS; strip++) {
        if (strip_row(role, strip) < TILE_P)
            send_strip(role, sums[strip], strip_row(role, strip) / 16 * STRIP_UNITS);
    }
    partial_barrier(32 * CONSUMER_WARPS);
    mbarrier_acquire(reduction_barrier(role));
    sum_inbox(role, tile);
}

#endif

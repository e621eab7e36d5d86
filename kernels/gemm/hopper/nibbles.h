/* Device code: a tile of MXFP4 weights and bf16 activations. The weights are P, which wgmma can take from registers: a
 * warp decodes 64 of K while the 64 before are being multiplied. A block is one box of P and four of Q. */
#ifndef RK_HOPPER_NIBBLES_H
#define RK_HOPPER_NIBBLES_H

#include "kernels/gemm/hopper/factors.h"
#include "kernels/gemm/hopper/ring.h"

enum { ROW_CHUNKS = HOPPER_ROW_BYTES / 16 }; /* Each is one MX block. */

/* The four lanes that share a row each fetch two of its eight scales. */
struct scale_codes {
    const u8 *row[STRIPS][2];
u32 at[STRIPS][2][2];
};

/* Each nibble of the selector names a byte of the two words; with 8 added, that byte's sign fills it. */
DEVICE u32 pick_bytes(u32 low, u32 high, u32 selector) {
    asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(selector));
    return low;
}

/* Two bf16 numbers, times one half of `factors`. */
DEVICE u32 times_half(u32 pair, u32 factors, int half) {
    if (half)
        asm("{.reg .b16 l, h; .reg .b32 f; mov.b32 {l, h}, %1; mov.b32 f, {h, h}; mul.rn.bf16x2 %0, %0, f;}" : "+r"(pair) : "r"(factors));
    else
        asm("{.reg .b16 l, h; .reg .b32 f; mov.b32 {l, h}, %1; mov.b32 f, {l, l}; mul.rn.bf16x2 %0, %0, f;}" : "+r"(pair) : "r"(factors));
    return pair;
}

/* Two E8M0 codes as bf16. The maximum makes code 0 a subnormal, and the multiply-add makes code 255 a NaN. */
DEVICE u32 widen_scales(const u32 *codes) {
    u32 pair = (codes[0] | codes[1] << 16) << 7;
    asm("max.u16x2 %0, %0, %1; fma.rn.bf16x2 %0, %0, %2, %0;" : "+r"(pair) : "r"(0x00400040), "r"(0));
    return pair;
}

DEVICE void fetch_codes(const struct role *role, struct scale_codes *codes, int step) {
    UNROLL for (int i = 0; i < 4 * STRIPS; i++) {
        const u32 column = smaller(step * ROW_CHUNKS + role->lane % 4 * 2 + i % 2, role->args->gemm.scale_b.columns - 1);
        codes->at[i / 4][i / 2 % 2][i % 2] = codes->row[i / 4][i / 2 % 2][column];
    }
}

/* A product wants the elements 2 (lane % 4) and the next of every eight, which is one byte of each word. */
DEVICE u32 gather_bytes(const struct role *role, u32 block, int row, int index) {
    const chunk all = *(const chunk *)(role->shared + block + row * HOPPER_ROW_BYTES + (index * 16 ^ role->lane / 4 * 16));
    const u32 own = role->lane % 4 * 0x11 + 0x40;
    return pick_bytes(pick_bytes(all.word[0], all.word[1], own), pick_bytes(all.word[2], all.word[3], own), 0x5410);
}

/* One byte's two elements. With its three low bits at the foot of a bf16's exponent, an E2M1 code reads as its value
 * times 2^-126, subnormals included; one multiplication puts them there, and the sign in its place. */
DEVICE u32 decode_pair(u32 bytes, int byte, u32 scales, int half) {
    const u32 nibbles = pick_bytes(bytes & 0x0f0f0f0f, bytes >> 4 & 0x0f0f0f0f, 0x8480 + 0x101 * byte);
    return times_half(times_half(nibbles * 0x1040 & 0x81c081c0, 0x7e80, 0), scales, half);
}

/* One box of Q, by two chunks of each of the lane's two rows. */
DEVICE void multiply_box(const struct role *role, u32 (*bytes)[ROW_CHUNKS], const u32 *scales, int box, u64 q,
                         float *sums, int accumulate) {
    u32 p[4][4];
    UNROLL for (int half = 0; half < 2; half++) {
        const u32 two = __shfl_sync(~0U, scales[half], box, 4);
        UNROLL for (int i = 0; i < 8; i++)
            p[i / 2][i % 2 * 2 + half] = decode_pair(bytes[half][2 * box + i / 4], i % 4, two, i / 4);
    }
    UNROLL for (int i = 0; i < 16; i++) asm volatile("" : "+r"(p[i / 4][i % 4])::"memory"); /* Before the fence. */
    begin_products();
    UNROLL for (int k = 0; k < 4; k++)
        WGMMA(sums, p[k], q + box * Q_ROWS * ROW_CHUNKS + k * Q_STEP, box || k ? 1 : accumulate);
    commit_products();
}

DEVICE void multiply_nibbles(const struct role *role, const struct tile *tile, struct cursor *cursor,
                             float (*sums)[TILE_Q / 2]) {
    const struct release release = find_release(role);
    struct scale_codes codes;
UNROLL for (int i = 0; i < 2 * STRIPS; i++)
codes.row[i / 2][i % 2] = scale_address(role, 1, tile->work.batch, lane_row(role, tile, i / 2, i % 2), 0);
fetch_codes(role, &codes, tile->work.first_step);
    int previous = 0;
    NO_UNROLL for (int step = 0; step < tile->work.steps; step++) {
        const u32 stage = stage_address(role, cursor->stage);
        u32 scales[STRIPS][2];
        UNROLL for (int i = 0; i < 2 * STRIPS; i++) scales[i / 2][i % 2] = widen_scales(codes.at[i / 2][i % 2]);
        fetch_codes(role, &codes, tile->work.first_step + step + 1);
        mbarrier_wait(full_barrier(role, cursor->stage), cursor->parity);
        UNROLL for (int strip = 0; strip < STRIPS; strip++) {
            u32 bytes[2][ROW_CHUNKS];
            UNROLL for (int i = 0; i < 2 * ROW_CHUNKS; i++)
                bytes[i % 2][i / 2] = gather_bytes(role, stage - role->base, lane_row(role, tile, strip, i % 2) - tile->p, i / 2);
            UNROLL for (int box = 0; box < Q_BOXES; box++) {
                multiply_box(role, bytes, scales[strip], box, q_descriptor(stage), sums[strip], step);
                if (step && !strip && !box)
                    release_stage(release, previous);
            }
        }
        previous = cursor->stage;
        advance(role, cursor);
    }
    finish_products(sums, STRIPS);
    release_stage(release, previous);
}

#endif

/* Device code for Hopper: the product of MXFP4 weights and bf16 activations. The weights are P, which wgmma can take
 * from registers: a warp decodes 64 of K while the 64 before are being multiplied. A block is one box of P and four of
 * Q.
 *
 * Compile-time inputs: product. */
#pragma once

#include "kernels/tile/hopper/scales.h"

enum { ROW_CHUNKS = HOPPER_ROW_BYTES / 16 }; /* Each is one MX block. */

/* An element is first decoded as its value times 2^-126. For a scale up to 2, scale x 2^126 fits in bf16, so one
 * multiplication does. A larger scale, which weights seldom have, costs its warp a second. */
enum { UNBIAS = 126, LARGEST_ABSORBED_CODE = 254 - UNBIAS };

/* The four lanes that share a row each fetch two of its eight scales. */
struct scale_codes {
    const u8 *next[STRIPS][2];
    int left; /* In the row, from `next` on. */
    u32 at[STRIPS][2][2];
};

/* Those of a strip's two rows, as pairs in the halves of a word. */
struct strip_scales {
    u32 codes[2], first_factors[2];
    int are_large;
};

/* Each nibble of the selector names a byte of the two words; with 8 added, that byte's sign fills it. */
DEVICE u32 pick_bytes(u32 low, u32 high, u32 selector) {
    asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(selector));
    return low;
}

/* Two bf16 numbers, times one half of `factors`. */
DEVICE u32 times_half(u32 pair, u32 factors, int half) {
    if (half)
        asm("{.reg .b16 l, h; .reg .b32 f; mov.b32 {l, h}, %1; mov.b32 f, {h, h}; mul.rn.bf16x2 %0, %0, f;}"
            : "+r"(pair)
            : "r"(factors));
    else
        asm("{.reg .b16 l, h; .reg .b32 f; mov.b32 {l, h}, %1; mov.b32 f, {l, l}; mul.rn.bf16x2 %0, %0, f;}"
            : "+r"(pair)
            : "r"(factors));
    return pair;
}

/* Two E8M0 codes as bf16. The maximum makes code 0 a subnormal, and the multiply-add makes code 255 a NaN. */
DEVICE u32 widen_scales(u32 codes) {
    u32 pair = codes << 7;
    asm("max.u16x2 %0, %0, %1; fma.rn.bf16x2 %0, %0, %2, %0;" : "+r"(pair) : "r"(0x00400040), "r"(0));
    return pair;
}

DEVICE u32 load_global_byte(const u8 *address) {
    u32 byte;
    asm volatile("ld.global.u8 %0, [%1];" : "=r"(byte) : "l"(address) : "memory");
    return byte;
}

DEVICE void fetch_codes(struct scale_codes *codes) {
    UNROLL for (int i = 0; i < 4 * STRIPS; i++) {
        codes->at[i / 4][i / 2 % 2][i % 2] =
            i % 2 < codes->left ? load_global_byte(codes->next[i / 4][i / 2 % 2] + i % 2) : 0;
    }
    UNROLL for (int i = 0; i < 2 * STRIPS; i++) codes->next[i / 2][i % 2] += ROW_CHUNKS;
    codes->left -= ROW_CHUNKS;
}

DEVICE struct strip_scales take_codes(u32 (*codes)[2]) {
    struct strip_scales scales;
    UNROLL for (int half = 0; half < 2; half++) scales.codes[half] = codes[half][0] + (codes[half][1] << 16);
    const u32 carry = (255 - LARGEST_ABSORBED_CODE) * 0x10001;
    scales.are_large = __any_sync(~0U, ((scales.codes[0] + carry) | (scales.codes[1] + carry)) & 0x1000100);
    UNROLL for (int half = 0; half < 2; half++) {
        scales.first_factors[half] =
            ((scales.are_large ? MX_SCALE_BIAS * 0x10001 : scales.codes[half]) + UNBIAS * 0x10001) << 7;
    }
    return scales;
}

/* A product wants the elements 2 (lane % 4) and the next of every eight, which is one byte of each word. */
DEVICE u32 gather_bytes(u32 address, u32 selector) {
    u32 word[4];
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                 : "r"(address)
                 : "memory");
    return pick_bytes(pick_bytes(word[0], word[1], selector), pick_bytes(word[2], word[3], selector), 0x5410);
}

/* One byte's two elements. With its three low bits at the foot of a bf16's exponent, an E2M1 code reads as its value
 * times 2^-126, subnormals included; one multiplication puts them there, and the sign in its place. */
DEVICE u32 decode_pair(u32 bytes, int byte) {
    return pick_bytes(bytes & 0x0f0f0f0f, bytes >> 4 & 0x0f0f0f0f, 0x8480 + 0x101 * byte) * 0x1040 & 0x81c081c0;
}

/* `factors` has those of one row, from the lane that fetched them for this box. */
DEVICE void scale_row(u32 (*p)[4], int half, u32 factors, int box) {
    const u32 two = __shfl_sync(~0U, factors, box, 4);
    UNROLL for (int i = 0; i < 8; i++) p[i / 2][i % 2 * 2 + half] = times_half(p[i / 2][i % 2 * 2 + half], two, i / 4);
}

/* One box of Q, by two chunks of each of the lane's two rows. */
template <class Product>
DEVICE void multiply_box(u32 (*bytes)[ROW_CHUNKS], const struct strip_scales *scales, int box, u64 q, float *sums,
                         int accumulate) {
    u32 p[4][4];
    UNROLL for (int half = 0; half < 2; half++) {
        UNROLL for (int i = 0; i < 8; i++) {
            p[i / 2][i % 2 * 2 + half] = decode_pair(bytes[half][2 * box + i / 4], i % 4);
        }
        scale_row(p, half, scales->first_factors[half], box);
    }
    if (__builtin_expect(scales->are_large, 0)) {
        UNROLL for (int half = 0; half < 2; half++) scale_row(p, half, widen_scales(scales->codes[half]), box);
    }
    UNROLL for (int i = 0; i < 16; i++) asm volatile("" : "+r"(p[i / 4][i % 4])::"memory"); /* Before the fence. */
    begin_products();
    UNROLL for (int k = 0; k < 4; k++) {
        Product::wgmma(sums, p[k], q + box * product::q_rows * ROW_CHUNKS + k * k_step(true),
                       box || k ? 1 : accumulate);
    }
    commit_products();
}

/* Sets the sums to a tile's product. */
template <class Product>
DEVICE void multiply_mxfp4_tile(pipeline<Product> *stages, const struct scale_reader *reader, const struct tile *tile,
                                float_strip *sums) {
    const struct release release = find_release(stages, reader->warp);
    const int first_column = tile->work.first_step * ROW_CHUNKS + reader->warp.lane % 4 * 2;
    const u32 own = (strip_row<product>(reader->warp.index, 0) + reader->warp.lane / 4) * HOPPER_ROW_BYTES +
                    reader->warp.lane / 4 * 16; /* Chunk 0, swizzled. */
    const u32 selector = reader->warp.lane % 4 * 0x11 + 0x40;
    struct scale_codes codes;
    codes.left = reader->p->columns - first_column;
    UNROLL for (int i = 0; i < 2 * STRIPS; i++) {
        codes.next[i / 2][i % 2] =
            scale_address(reader, 1, tile->work.batch, lane_row(reader, tile, i / 2, i % 2), 0) + first_column;
        asm("" : "+l"(codes.next[i / 2][i % 2])); /* Kept, and not worked out again in the loop. */
    }
    fetch_codes(&codes);
    NO_UNROLL for (int step = 0; step < tile->work.steps; step++) {
        const u32 stage = stage_address(stages);
        struct strip_scales scales[STRIPS];
        UNROLL for (int strip = 0; strip < STRIPS; strip++) scales[strip] = take_codes(codes.at[strip]);
        fetch_codes(&codes);
        wait_for_stage(stages);
        UNROLL for (int strip = 0; strip < STRIPS; strip++) {
            u32 bytes[2][ROW_CHUNKS];
            UNROLL for (int i = 0; i < 2 * ROW_CHUNKS; i++) {
                bytes[i % 2][i / 2] =
                    gather_bytes(((stage + own) ^ i / 2 * 16) + (64 * strip + i % 2 * 8) * HOPPER_ROW_BYTES, selector);
            }
            UNROLL for (int box = 0; box < product::q_boxes; box++) {
                multiply_box<Product>(bytes, &scales[strip], box, q_descriptor<Product>(stage), sums[strip], step);
                if (step && !strip && !box)
                    release_stage(release, stages->previous);
            }
        }
        advance(stages);
    }
    finish_products(sums, STRIPS);
    release_stage(release, stages->previous);
}

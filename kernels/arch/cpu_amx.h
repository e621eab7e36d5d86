/* Device code: Intel's matrix instructions, AMX. Each of their eight registers is a tile of 16 rows of 64 bytes. A
 * register's number must be a constant once inlined. Where the processor lacks AMX, plain C stands in for it.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/arch/cpu_vector.h"

enum { AMX_TILES = 8, AMX_ROWS = 16 };

/* amx_dot adds to each sums[i][j] the products of a[i][pair] and b[pair][j], over 16 pairs of bf16. amx_stream loads
 * what will not be needed again soon, and so spares the first-level cache. Strides count bytes. A `struct amx` holds
 * the stand-in's tiles. */
#ifdef ARCH_AMX
#define UNUSED __attribute__((unused))

struct amx {
    char unused;
};

DEVICE void amx_begin(void) {
    static const struct {
        u8 palette, first_row, reserved[14];
        u16 row_bytes[16];
        u8 rows[16];
    } shapes = {1, 0, {0}, {[0 ... AMX_TILES - 1] = 64}, {[0 ... AMX_TILES - 1] = AMX_ROWS}};
    __asm__ volatile("ldtilecfg %0" : : "m"(shapes));
}

/* Linux then has no tiles to save when it switches threads. */
DEVICE void amx_end(void) {
    __asm__ volatile("tilerelease");
}

DEVICE void amx_zero(UNUSED struct amx *amx, int tile) {
    __asm__ volatile("tilezero %%tmm%c0" : : "i"(tile));
}

DEVICE void amx_load(UNUSED struct amx *amx, int tile, const void *from, i64 stride) {
    __asm__ volatile("tileloadd (%1,%2), %%tmm%c0" : : "i"(tile), "r"(from), "r"(stride) : "memory");
}

DEVICE void amx_stream(UNUSED struct amx *amx, int tile, const void *from, i64 stride) {
    __asm__ volatile("tileloaddt1 (%1,%2), %%tmm%c0" : : "i"(tile), "r"(from), "r"(stride) : "memory");
}

DEVICE void amx_store(UNUSED struct amx *amx, int tile, vector *to) {
    __asm__ volatile("tilestored %%tmm%c0, (%1,%2)" : : "i"(tile), "r"(to), "r"(sizeof *to) : "memory");
}

DEVICE void amx_dot(UNUSED struct amx *amx, int sums, int a, int b) {
    __asm__ volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(a), "i"(b));
}
#else
struct amx {
    vector tile[AMX_TILES][AMX_ROWS];
};

DEVICE void amx_begin(void) {
}

DEVICE void amx_end(void) {
}

DEVICE void amx_zero(struct amx *amx, int tile) {
    __builtin_memset(amx->tile[tile], 0, sizeof amx->tile[tile]);
}

DEVICE void amx_load(struct amx *amx, int tile, const void *from, i64 stride) {
    NO_UNROLL for (int row = 0; row < AMX_ROWS; row++) {
        amx->tile[tile][row] = *(const unaligned_vector *)((const u8 *)from + row * stride);
    }
}

DEVICE void amx_stream(struct amx *amx, int tile, const void *from, i64 stride) {
    amx_load(amx, tile, from, stride);
}

DEVICE void amx_store(struct amx *amx, int tile, vector *to) {
    __builtin_memcpy(to, amx->tile[tile], sizeof amx->tile[tile]);
}

DEVICE void amx_dot(struct amx *amx, int sums, int a, int b) {
    NO_UNROLL for (int index = 0; index < AMX_ROWS * LANES; index++) {
        const int row = index / LANES, pair = index % LANES;
        amx->tile[sums][row] = dot_pairs(amx->tile[sums][row], amx->tile[a][row][pair], amx->tile[b][pair]);
    }
}
#endif

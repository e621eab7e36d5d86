/* Device code: multiplies a strip of 32 rows of bf16 by a panel of squares, with AMX or with dot products of pairs.
 * The sums are a vector for each row of the strip, for one group of 16 of the panel's rows after another.
 *
 * Compile-time inputs: AMX. */
#pragma once

#include "kernels/arch/cpu_amx.h"
#include "kernels/tile/cpu/lookahead.h"

/* A panel's groups; and the rows of a strip that are multiplied at once. */
enum { PANEL_GROUPS = AMX ? 2 : 3, PASS_ROWS = AMX ? PAIR_STRIP_ROWS : 8 };

/* In place or copied. Its steps count bytes: to the next row, the next square along K, and the lower 16 rows. */
struct pair_strip {
    const u8 *first;
    i64 row_step, square_step, half_step;
    int squares, rows;
};

/* Tiles 0 to 3 hold the sums, 4 and 5 the strip's halves, and 6 and 7 the panel's groups. */
DEVICE void multiply_tiles(int groups, struct pair_strip strip, const vector *panel, int first, struct lookahead *ahead,
                           vector *sums) {
    struct amx amx;
    UNROLL for (int tile = 0; tile < 2 * groups; tile++) {
        if (first)
            amx_zero(&amx, tile);
        else
            amx_load(&amx, tile, sums + tile * SQUARE_ROWS, sizeof *sums);
    }
    const u8 *p = strip.first;
    NO_UNROLL for (int square = 0; square < strip.squares; square++, p += strip.square_step, panel += SQUARE_ROWS) {
        UNROLL for (int tile = 0; tile < 2 * groups; tile++) {
            const int group = tile / 2, half = tile % 2;
            if (half == 0)
                amx_stream(&amx, 6 + group, panel + group * strip.squares * SQUARE_ROWS, sizeof *panel);
            if (group == 0)
                amx_load(&amx, 4 + half, p + half * strip.half_step, strip.row_step);
            amx_dot(&amx, tile, 4 + half, 6 + group);
        }
        look_ahead(ahead);
    }
    UNROLL for (int tile = 0; tile < 2 * groups; tile++) amx_store(&amx, tile, sums + tile * SQUARE_ROWS);
}

/* One pass. A single group has too few sums to hide the instruction's latency, so odd pairs get sums of their own. */
DEVICE void multiply_vectors(int groups, struct pair_strip strip, const vector *panel, int first,
                             struct lookahead *ahead, vector *sums) {
    typedef real pair __attribute__((aligned(2)));
    vector held[PASS_ROWS][PANEL_GROUPS] = {{0}};
    const i64 group_step = (i64)strip.squares * SQUARE_ROWS;
    const u8 *p = strip.first;
    NO_UNROLL for (int square = 0; square < strip.squares; square++, p += strip.square_step) {
        look_ahead(ahead);
        const pair *rows[PASS_ROWS];
        UNROLL for (int row = 0; row < PASS_ROWS; row++) {
            rows[row] = (const pair *)(p + row * strip.row_step);
            __asm__("" : "+r"(rows[row])); /* Otherwise each address is worked out from the one before, in a chain. */
        }
        NO_UNROLL for (i64 done = 0; done < LANES; done += 4, panel += 4) {
            UNROLL for (int step = 0; step < 4; step++) {
                keep_loads_in_order();
                UNROLL for (int index = 0; index < PASS_ROWS * groups; index++) {
                    const int row = index / groups, group = index % groups;
                    vector *sum = &held[row][groups == 1 ? step % 2 : group];
                    *sum = dot_pairs(*sum, panel[group * group_step + step], rows[row][done + step]);
                }
            }
        }
    }
    UNROLL for (int index = 0; index < PASS_ROWS * groups; index++) {
        const int row = index / groups, group = index % groups;
        const vector sum = groups == 1 ? held[row][0] + held[row][1] : held[row][group];
        sums[group * PAIR_STRIP_ROWS + row] = first ? sum : sums[group * PAIR_STRIP_ROWS + row] + sum;
    }
}

DEVICE void multiply_groups(int groups, struct pair_strip strip, const vector *panel, int first,
                            struct lookahead *ahead, vector *sums) {
    const u8 *top = strip.first;
    NO_UNROLL for (int row = 0; row < strip.rows; row += PASS_ROWS) {
        strip.first = top + row / SQUARE_ROWS * strip.half_step + row % SQUARE_ROWS * strip.row_step;
        if (AMX)
            multiply_tiles(groups, strip, panel, first, ahead, sums);
        else
            multiply_vectors(groups, strip, panel, first, ahead, sums + row);
    }
}

/* Adds the product to the sums, which start from zero on the `first` block. */
static __attribute__((noinline)) void multiply_panel(const struct pair_strip *strip, const vector *panel, int groups,
                                                     int first, struct lookahead *restrict ahead, vector *sums) {
    struct lookahead own = *ahead;
    if (groups == 1)
        multiply_groups(1, *strip, panel, first, &own, sums);
    else if (PANEL_GROUPS > 2 && groups == 2)
        multiply_groups(2, *strip, panel, first, &own, sums);
    else
        multiply_groups(PANEL_GROUPS, *strip, panel, first, &own, sums);
    *ahead = own;
}

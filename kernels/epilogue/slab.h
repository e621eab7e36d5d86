/* Device code for GPUs: takes a tile's sums through LDS. That adds up the waves that shared K, and gives neighbouring
 * threads neighbouring outputs whatever the atom's layout. A tile goes in slabs of rows, each as large as LDS has room
 * for.
 *
 * Compile-time inputs: BLOCK. */
#pragma once

#include "kernels/tile/mma.h"

enum { WRITE_RUN = SUM_RUN < 4 ? SUM_RUN : 4 };

typedef struct __attribute__((aligned(WRITE_RUN * sizeof(real)))) {
    real at[WRITE_RUN];
} sum_run;

/* A slab in LDS, as waves_k layers, and a thread's share of it: the four columns from 4 x `run`, of every `sweep`th row
 * from `first_row` up to `end_row`. */
template <class Product> struct slab {
    static constexpr int rows = Product::slab_blocks * Product::waves_m * BLOCK;
    static constexpr int row_runs = Product::b::rows / 4, sweep = Product::threads / row_runs;
    const real *sums;
    int top; /* Its first row within the tile. */
    int run, first_row, end_row;
};

template <class Product>
DEVICE void write_slab(const accumulators<Product> *sums, struct wave_coordinates wave, int index, real *to) {
    constexpr int blocks = Product::slab_blocks * Product::blocks_n, pitch = Product::slab_pitch;
    const struct sum_spot first = sum_spot(wave.lane, 0);
    real *own = to + (wave.k * slab<Product>::rows + wave.m * BLOCK + first.row) * pitch +
                wave.n * block_pitch<Product>::wave_n * BLOCK + first.column;
    UNROLL for (int block = 0; block < blocks; block++) {
        real *corner = own + (block / Product::blocks_n * Product::waves_m * pitch +
                              block % Product::blocks_n * block_pitch<Product>::n) *
                                 BLOCK;
        const struct block_sums held = pinned<Product>(sums->block[index * blocks + block]);
        UNROLL for (int element = 0; element < LANE_SUMS; element += WRITE_RUN) {
            const struct sum_spot spot = sum_spot(0, element);
            sum_run run;
            UNROLL for (int i = 0; i < WRITE_RUN; i++) run.at[i] = held.at[element + i];
            *(sum_run *)(corner + spot.row * pitch + spot.column) = run;
        }
    }
}

/* Calls `store(slab)` for each slab that has some of the tile's first `rows` rows. */
template <class Product, class Store>
DEVICE void for_each_slab(const accumulators<Product> *sums, struct wave_coordinates wave, int rows, u8 *shared,
                          Store store) {
    typedef slab<Product> Slab;
    constexpr int count = Product::blocks_m / Product::slab_blocks;
    const bool is_idle = wave.thread >= Slab::sweep * Slab::row_runs;
    NO_UNROLL for (int index = 0; index < count && (index == 0 || index * Slab::rows < rows); index++) {
        shared_barrier();
        /* Registers can only be named by constants, but the code of `store` should not be repeated. */
        UNROLL for (int constant = 0; constant < count; constant++) {
            if (constant == index)
                write_slab(sums, wave, constant, (real *)shared);
        }
        shared_barrier();
        store(Slab{(const real *)shared, index * Slab::rows, (int)(wave.thread % Slab::row_runs),
                   (int)(wave.thread / Slab::row_runs), is_idle ? 0 : smaller(rows - index * Slab::rows, Slab::rows)});
    }
}

template <class Product> DEVICE real slab_sum(slab<Product> slab, u32 row, u32 column) {
    real sum = slab.sums[row * Product::slab_pitch + column];
    UNROLL for (int layer = 1; layer < Product::waves_k; layer++) {
        sum += slab.sums[(layer * slab.rows + row) * Product::slab_pitch + column];
    }
    return sum;
}

template <class Product> DEVICE real4 slab_run(slab<Product> slab, u32 row, u32 column) {
    real4 sums = *(const real4 *)(slab.sums + row * Product::slab_pitch + column);
    UNROLL for (int layer = 1; layer < Product::waves_k; layer++) {
        add_four(&sums, *(const real4 *)(slab.sums + (layer * slab.rows + row) * Product::slab_pitch + column));
    }
    return sums;
}

/* Device code: finishes and stores the CPU's sums, a vector at a time.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/arch/cpu_vector.h"
#include "kernels/epilogue/store.h"

/* For neighbours in a row of C, all inside it. */
DEVICE void finish_and_store_vector(const struct output *out, i64 index, int column, vector sums) {
    const struct epilogue epilogue = epilogue_of(out);
    vector old = 0, bias = 0;
    if (reads_c(out, epilogue.beta)) {
        UNROLL for (int lane = 0; lane < LANES; lane++) old[lane] = load_element(epilogue.dtype, out->c, index + lane);
    }
    if (epilogue.bias) {
        UNROLL for (int lane = 0; lane < LANES; lane++) bias[lane] =
            load_element(epilogue.dtype, out->bias, column + lane);
    }
    finish_values(out, epilogue, LANES, (real *)&sums, (const real *)&old, (const real *)&bias);
    store_vector(epilogue.dtype, out->c, index, sums);
}

/* Stores a vector in each of `rows`, as store_sums does a run. */
DEVICE void store_vectors(const struct product_arguments *product, struct work work, int top, int rows, int column,
                          const vector *sums) {
    const struct product_arguments copy = *product; /* Which stores to C cannot alias. */
    const struct output *out = &copy.out;
    if (!out->partials && column + LANES <= out->n) {
        NO_UNROLL for (int row = 0; row < rows; row++) {
            finish_and_store_vector(out, output_index(out, work.batch, top + row, column), column, sums[row]);
        }
        return;
    }
    NO_UNROLL for (int run = 0; run < rows * LANES / 4; run++) {
        store_sums(out, &product->grid, work, top + run * 4 / LANES, column + run * 4 % LANES,
                   ((const real4 *)sums)[run]);
    }
}

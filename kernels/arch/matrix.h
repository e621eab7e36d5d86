/* Device code: one wave's product of a BLOCK x SLICE_K part of A and of B, on any GPU's matrix instructions.
 *
 * A lane holds a `struct fragment` of each operand and a `struct block_sums`. A and B may be in any order along K as
 * long as it is the same order, so a fragment is made of whole chunks wherever the hardware allows.
 *
 * Each implementation defines:
 *   FRAGMENT_CHUNKS(side), fragment_spot(side, lane, element)   what a fragment holds;
 *   struct block_sums, SUM_RUN, sum_spot(lane, element)         what the sums hold: runs of neighbours in a row of C;
 *   multiply_block(sums, a, b)                                  the product; of int8, as integers' bits;
 *   transposed_swizzle(k, lines)   the chunks by which to shift row k of a tile that is not K-major, so that reading a
 *                                  fragment is free of bank conflicts; `lines` such rows span the banks once;
 *   GATHERS_ALWAYS                 optional: a K-major tile too is read an element at a time, and swizzled as above;
 *   LOADS_MATRICES(k_major)        unless PLAIN_ATOM: whether the lanes fetch their fragments together, with
 *                                  load_matrices(k_major, fragment, index, address, displacement), MATRIX_LOADS
 *                                  times, at the address of matrix_spot(side, k_major, lane, index);
 *   loaded_spot(lane, index), loaded_fragment(side, chunks, slice)
 *                                  unless PLAIN_ATOM: where LOADED_CHUNKS chunks of K-major rows lie that a lane
 *                                  loads by itself, and the fragments of LOADED_SLICES slices that they make. Use it
 *                                  for both sides or for neither, since its order along K may be another.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/arch/VENDOR_matrix.h"
#include "kernels/arch/plain_matrix.h"

#ifndef GATHERS_ALWAYS
#define GATHERS_ALWAYS 0
#endif

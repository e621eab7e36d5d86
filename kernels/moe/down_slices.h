/* Device code: what the down projection leaves for combine.h. If its K is split, each slice has rows of its own for all
 * slots, in fp32.
 *
 * Compile-time inputs: DOWN_SPLIT_K. */
#pragma once

#include "kernels/chunks.h"

enum { DOWN_SLICES = DOWN_SPLIT_K > 1 ? DOWN_SPLIT_K : 1, DOWN_DTYPE = DOWN_SLICES > 1 ? TYPE_FP32 : WIDE_DTYPE };

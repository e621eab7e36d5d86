/* Refuses a launch that would write over its own operands. */
#pragma once

#include "core/family.h"

/* Whether two runs of bytes have one in common. */
static inline bool rk_spans_meet(uintptr_t first, size_t first_bytes, uintptr_t second, size_t second_bytes) {
    return second < first + first_bytes && first < second + second_bytes;
}

/* Fails with ROCKE_BAD_INPUT if an output or the workspace shares a byte with any other operand, unless it is exactly
 * an input that it `may_replace`. Strided operands may interleave. It takes the family's `count` buffers. */
bool rk_check_overlaps(const struct rk_buffer *buffers, int count, const struct rk_operands *operands,
                       size_t workspace_bytes, rocke_error *error);

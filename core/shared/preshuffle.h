/* Where a byte lies in a preshuffled matrix. Device code, which the host shares.
 *
 * Compile-time inputs: none. */
#pragma once

#include "core/shared/qualifier.h"

/* The rows come in panels. A panel has the first 16 bytes of each of its rows, then their next 16, and so on. */
enum { PRESHUFFLED_ROWS = 16 };

/* Of the `byte`th byte of a row. */
DEVICE long long preshuffled_offset(long long row_bytes, unsigned row, unsigned long long byte) {
    return (row - row % PRESHUFFLED_ROWS) * row_bytes +
           (long long)((byte / 16 * PRESHUFFLED_ROWS + row % PRESHUFFLED_ROWS) * 16 + byte % 16);
}

/* Where a scale lies in a matrix of `rows` by `columns` of them. Device code, which the host shares.
 *
 * Compile-time inputs: none. */
#pragma once

#include "core/shared/formats.h"

/* The numbers of rocke_scale_layout. Anything but a swizzle is row-major. */
enum { NO_SWIZZLE = 1, HOST_PRE_SWIZZLE, IN_MEMORY_SWIZZLE };

enum { SCALE_BLOCK = 128 }; /* Block scales cover so many elements along K, and for B as many rows. */

/* gfx950 reads 32 rows by 8 columns as one word a lane, and gfx1250 a row's 4 columns as one word. */
DEVICE long long scale_offset(int layout, long long rows, long long columns, long long row, long long column) {
    if (layout == HOST_PRE_SWIZZLE)
        return ((row >> 5) * ((columns + 7) >> 3) + (column >> 3)) * 256 + (column & 3) * 64 + (row & 15) * 4 +
               (column >> 2 & 1) * 2 + (row >> 4 & 1);
    if (layout == IN_MEMORY_SWIZZLE)
        return ((column >> 2) * rows + row) * 4 + (column & 3);
    return row * columns + column;
}

/* With the padding. */
DEVICE long long scale_count(int layout, long long rows, long long columns) {
    if (layout == HOST_PRE_SWIZZLE)
        return (rows + 31) / 32 * ((columns + 7) / 8) * 256;
    return layout == IN_MEMORY_SWIZZLE ? (columns + 3) / 4 * 4 * rows : rows * columns;
}

/* Device code for Hopper: what surrounds wgmma. The instruction itself is written for each product by arch/wgmma.c.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/device.h"

/* Four 8 x 8 matrices of 16-bit elements; lane i gives the address of row i % 8 of matrix i / 8. */
DEVICE void write_matrices(int transposes, u32 row_address, const u32 *pairs) {
    if (transposes)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
                     "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                     : "memory");
    else
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
                     "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                     : "memory");
}

DEVICE void read_matrices(int transposes, u32 row_address, u32 *pairs) {
    if (transposes)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                     : "r"(row_address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                     : "r"(row_address)
                     : "memory");
}

/* An 8 x 8 matrix of 16-bit elements, of which lane l holds a pair in row l / 4, from column 2 (l % 4). */
DEVICE u32 transpose_matrix(u32 pair) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

/* Describes 128-byte rows with the 128-byte swizzle: groups of 8 rows lie 1024 bytes apart, and, where the rows run
 * along M or N, blocks of 64 elements lie 8192 bytes apart. Adding n moves it on by 16 n bytes. */
DEVICE u64 matrix_descriptor(u32 address) {
    return (address & 0x3ffff) >> 4 | (8192ULL >> 4) << 16 | (1024ULL >> 4) << 32 | 1ULL << 62;
}

DEVICE void begin_products(void) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void close_products(void) {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/* Closes a group of products, and waits for the group before it. */
DEVICE void commit_products(void) {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

DEVICE void wait_for_products(void) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

/* Forces a value into its register here, so that the compiler cannot read an accumulator before the wait. */
DEVICE void pin(float *value) {
    asm volatile("" : "+f"(*value)::"memory");
}

DEVICE void pin(int *value) {
    asm volatile("" : "+r"(*value)::"memory");
}

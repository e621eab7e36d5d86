/* Device code: the types and marks that are the same for every vendor.
 *
 * Compile-time inputs: none. */
#pragma once

#include "core/shared/qualifier.h"

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

/* Sixteen bytes, moved by one instruction. */
typedef struct __attribute__((aligned(16))) {
    u32 word[4];
} chunk;

/* Where a thread stands in a one-dimensional launch. */
struct place {
    u32 group, groups, thread, threads;
    void *scratch; /* The launch's dynamic shared memory. */
};

#define INLINED __attribute__((always_inline)) /* For a lambda, after its parameters. */
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

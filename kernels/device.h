/* What all device code starts from: one dialect for AMD, NVIDIA and the CPU, in the C that HIP and CUDA share.
 *
 * Each vendor's file defines:
 *   DEVICE                       marks a device function;
 *   KERNEL(name, type, threads)  begins a kernel, whose body sees `const type *args` and `struct place place`. A GPU
 *                                launches it with exactly `threads` threads, the CPU with one;
 *   SHARED, barrier()            on GPUs, workgroup memory and its barrier;
 *   wait_for_previous_kernel()   comes before a kernel's first access to memory, if its step `overlaps`;
 *   let_next_kernel_start()      a hint that the next kernel may begin its prologue;
 *   prefetch_to_l2(address)      a hint that may come before the wait, since the cache stays coherent;
 *   exchange_lanes(bits, thread, distance)  on GPUs, what the lane at thread ^ distance gives; a whole wave calls it;
 *   as_rounded(value)            on GPUs, the float or double itself: no later addition gets it as an unrounded
 * product; same_in_wave(value)          on GPUs, a value that all lanes have, where the hardware keeps such values;
 *   add_in_shared(sum, term)     on GPUs, an atomic addition that returns the sum before it;
 * and the few conversions and functions that hardware does best. */
#ifndef RK_KERNELS_DEVICE_H
#define RK_KERNELS_DEVICE_H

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

#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

#include "kernels/arch/VENDOR.h"

DEVICE int smaller(int a, int b) {
    return a < b ? a : b;
}

DEVICE int larger(int a, int b) {
    return a > b ? a : b;
}

DEVICE i64 global_thread(struct place place) {
    return (i64)place.group * place.threads + place.thread;
}

DEVICE i64 global_threads(struct place place) {
    return (i64)place.groups * place.threads;
}

#endif

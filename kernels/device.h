/* What all device code starts from: one dialect for AMD, NVIDIA and the CPU, in the C that HIP and CUDA share.
 *
 * Every device header may use the arch's macros (kernels/source.h). It lists any other macro that it needs as a
 * compile-time input, and needs the inputs of the headers that it includes as well.
 *
 * Each vendor's file defines:
 *   KERNEL(name, type, threads)  begins a kernel, whose body sees `const type *args` and `struct place place`. A GPU
 *                                launches it with exactly `threads` threads, the CPU with one;
 *   SHARED, barrier()            on GPUs, workgroup memory and its barrier;
 *   wave_barrier()               on GPUs, where a wave's lanes meet;
 *   release_to_device()          on GPUs, comes before raising a flag for another workgroup;
 *   acquire_from_device(flag)    on GPUs, comes after seeing it;
 *   wait_for_previous_kernel()   comes before a kernel's first access to memory, if its step `overlaps`;
 *   let_next_kernel_start()      a hint that the next kernel may begin its prologue;
 *   prefetch_to_l2(address)      a hint that may come before the wait, since the cache stays coherent;
 *   exchange_lanes(bits, thread, distance)  on GPUs, what the lane at thread ^ distance gives; a whole wave calls it;
 *   as_rounded(value)            on GPUs, the value itself, which the compiler may not fuse into a later addition;
 *   opaque_int(value)            on GPUs, the value itself; the compiler computes nothing from it any sooner;
 *   same_in_wave(value)          on GPUs, a value that all lanes have, where the hardware keeps such values;
 *   add_in_shared(sum, term)     on GPUs, an atomic addition that returns the sum before it;
 *   add_in_memory(sum, term)     on GPUs, likewise among workgroups. It orders no other access;
 *   swap_in_memory(word, expected, desired)  on GPUs, such a compare-and-swap, which returns what it found;
 *   store_for_device(to, chunk), load_from_device(from)
 *                                on GPUs, accesses that other workgroups see without a fence. Each half is atomic;
 * and the few conversions and functions that hardware does best.
 *
 * Compile-time inputs: none. */
#pragma once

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

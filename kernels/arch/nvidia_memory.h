/* Device code: how tiles travel from global memory into shared memory on NVIDIA GPUs; see amd_memory.h.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/device.h"

#define OUTSIDE 0x80000000U
#define COPIES_MIX_WITH_READS 0 /* A copy that follows a read of shared memory gets three idle accesses before it. */

struct window {
    const u8 *base;
    u32 size;
};

DEVICE struct window open_window(const u8 *base, bool is_open) {
    return {base, is_open ? OUTSIDE : 0};
}

template <int Bytes = 16> DEVICE chunk load_window(struct window window, u32 offset) {
    static_assert(Bytes == 16, "only AMD's scaled instructions need less than a chunk");
    const chunk zeros = {{0, 0, 0, 0}};
    return offset < window.size ? *(const chunk *)(window.base + offset) : zeros;
}

/* In one block of assembly, or ptxas would move a word as soon as it has loaded it, and so wait for it at once. */
template <bool IsReadOnce> DEVICE chunk load_ahead(struct window window, u32 offset) {
    chunk loaded;
#define LOAD_WITH(instruction)                                                                                      \
    asm volatile("{ .reg .pred outside; .reg .u64 from; setp.ge.u32 outside, %4, %5; mad.wide.u32 from, %4, 1, %6;" \
                 " mov.u32 %0, 0; mov.u32 %1, 0; mov.u32 %2, 0; mov.u32 %3, 0;"                                     \
                 " @!outside " instruction ".L2::128B.v4.u32 {%0, %1, %2, %3}, [from]; }"                           \
                 : "=r"(loaded.word[0]), "=r"(loaded.word[1]), "=r"(loaded.word[2]), "=r"(loaded.word[3])           \
                 : "r"(offset), "r"(window.size), "l"(window.base))
    if constexpr (IsReadOnce)
        LOAD_WITH("ld.global.L1::no_allocate");
    else
        LOAD_WITH("ld.global");
    return loaded;
}

/* The additions are hidden from the optimiser, which would keep each copy's two addresses in registers of their own. */
template <int Bytes>
DEVICE void copy_window(struct window window, u32 offset, u8 *wave_target, u32 lane, u32 displacement) {
    static_assert(Bytes == 16, "only AMD's loops copy scales");
    asm volatile("{ .reg .pred outside; .reg .u64 from; .reg .u32 to;"
                 " setp.ge.u32 outside, %0, %1; mad.wide.u32 from, %0, 1, %2; add.u32 to, %3, %4;"
                 " cp.async.cg.shared.global.L2::128B [to], [from], 16, outside; }"
                 :
                 : "r"(offset), "r"(window.size), "l"(window.base), "r"(shared_address(wave_target) + lane * 16),
                   "r"(displacement)
                 : "memory");
}

DEVICE void prefetch_window(struct window window, u32 offset) {
    if (offset < window.size)
        prefetch_to_l2((const void *)(window.base + offset));
}

DEVICE void end_copy_group(void) {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

#define WAIT_FOR_COPIES(groups, copies) asm volatile("cp.async.wait_group %0;" ::"n"(groups) : "memory")

template <int Bytes = 16> DEVICE chunk load_shared(const u8 *address) {
    return *(const chunk *)address;
}

template <int Bytes = 16> DEVICE void store_shared(u8 *address, chunk value) {
    *(chunk *)address = value;
}

typedef chunk held_chunk;

DEVICE held_chunk hold_chunk(chunk value) {
    return value;
}

DEVICE chunk take_chunk(held_chunk held) {
    return held;
}

DEVICE void wait_for_load(chunk loaded) {
    (void)loaded;
}

DEVICE void shared_barrier(void) {
    barrier();
}

DEVICE u32 wave_index(u32 thread) {
    return thread / ARCH_WAVE;
}

DEVICE void scheduling_barrier(void) {
}

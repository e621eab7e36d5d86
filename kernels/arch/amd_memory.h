/* Device code: how tiles travel from global memory into LDS, and from there into registers, on AMD GPUs.
 *
 * Each vendor's file defines:
 *   open_window(base, is_open)     2 GiB of global memory; an offset of OUTSIDE, or a closed window, reads as zeros;
 *   load_window<bytes>(window, offset)  a chunk, or the start of one, into registers;
 *   load_ahead<is_read_once>(window, offset)
 *                                  a chunk that waits for several steps; if read once, it takes no room in the caches;
 *   copy_window<bytes>(window, offset, wave_target, lane, displacement)
 *                                  a chunk or a word straight to the lane's place in LDS, in the background;
 *   prefetch_window(window, offset)  a hint to the cache, which may come before wait_for_previous_kernel();
 *   end_copy_group(), WAIT_FOR_COPIES(groups, copies)
 *                                  waits until only this lane's newest `groups`, of `copies` each, are still under way;
 *   load_shared<bytes>(address)    likewise, and store_shared<bytes>(address, chunk);
 *   held_chunk, hold_chunk(chunk), take_chunk(held)
 *                                  a chunk in the form in which a loop best carries it in registers;
 *   shared_barrier()               a barrier that orders LDS accesses and leaves loads and copies running;
 *   wave_index(thread), wait_for_load(loaded), scheduling_barrier().
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/device.h"

#define OUTSIDE 0x80000000U
#define COPIES_MIX_WITH_READS 1
#define IN_LDS __attribute__((address_space(3)))
#define LDS_ADDRESS(pointer) ((u32)(u64)(IN_LDS u8 *)(pointer))

typedef u32 words __attribute__((ext_vector_type(4)));
typedef u32 two_words __attribute__((ext_vector_type(2)));

/* A buffer resource: the hardware checks each offset against its size. */
struct window {
    words resource;
};

/* LLVM's own name, since the compilers of ROCm 6 have no builtin for it. */
__attribute__((device)) words buffer_load(words resource, u32 offset, u32 scalar_offset,
                                          u32 cache_policy) __asm("llvm.amdgcn.raw.buffer.load.v4i32");
__attribute__((device)) two_words buffer_load_half(words, u32, u32, u32) __asm("llvm.amdgcn.raw.buffer.load.v2i32");
__attribute__((device)) u32 buffer_load_word(words, u32, u32, u32) __asm("llvm.amdgcn.raw.buffer.load.i32");
__attribute__((device)) u8 buffer_load_byte(words, u32, u32, u32) __asm("llvm.amdgcn.raw.buffer.load.i8");

DEVICE struct window open_window(const u8 *base, bool is_open) {
#ifdef __gfx1250__
    const u32 size = OUTSIDE >> 7, format = 0; /* The size's low seven bits lie in the second word. */
#else
    /* LLVM 19 would compute a power of two with a vector shift, and then wrap every load in a loop over the lanes. */
    const u32 size = OUTSIDE - 2, format = ARCH_WAVE == 64 ? 0x00020000 : 0x31004000; /* Raw 32-bit data. */
#endif
    return {{(u32)(u64)base, (u32)((u64)base >> 32), is_open ? size : 0, format}};
}

template <int Bytes = 16> DEVICE chunk load_window(struct window window, u32 offset) {
    if (Bytes == 16)
        return __builtin_bit_cast(chunk, buffer_load(window.resource, offset, 0, 0));
    if (Bytes == 8) {
        const two_words pair = buffer_load_half(window.resource, offset, 0, 0);
        return {{pair[0], pair[1]}};
    }
    return {{Bytes == 4 ? buffer_load_word(window.resource, offset, 0, 0)
                        : buffer_load_byte(window.resource, offset, 0, 0)}};
}

template <bool IsReadOnce> DEVICE chunk load_ahead(struct window window, u32 offset) {
#ifdef __GFX12__
    const u32 non_temporal = 1; /* TH_LOAD_NT */
#else
    const u32 non_temporal = 2; /* nt, or slc */
#endif
    return __builtin_bit_cast(chunk, buffer_load(window.resource, offset, 0, IsReadOnce ? non_temporal : 0));
}

/* In assembly, since a compiler that knows of a copy waits for it before any read of LDS, which would undo the stages.
 * It cannot then see hazards either: a scalar register that a vector instruction wrote needs five idle states. */
template <int Bytes>
DEVICE void copy_window(struct window window, u32 offset, u8 *wave_target, u32 lane, u32 displacement) {
    (void)lane;
    /* LLVM 19 may keep these in vector registers, whatever the constraint says. Where they are not, this is free. */
    UNROLL for (int i = 0; i < 3; i++) window.resource[i] = __builtin_amdgcn_readfirstlane(window.resource[i]);
#define COPY_WITH(instruction)                                                                         \
    asm volatile("s_add_u32 m0, %0, %1\n s_nop 3\n " instruction " %2, %3, 0 offen lds"                \
                 :                                                                                     \
                 : "s"(LDS_ADDRESS(wave_target)), "i"(displacement), "v"(offset), "s"(window.resource) \
                 : "m0", "scc", "memory")
    if constexpr (Bytes == 16)
        COPY_WITH("buffer_load_dwordx4");
    else
        COPY_WITH("buffer_load_dword");
}

DEVICE void prefetch_window(struct window window, u32 offset) {
    (void)window, (void)offset;
}

DEVICE void end_copy_group(void) {
}

/* The counter has six bits. */
#define WAIT_FOR_COPIES(groups, copies) \
    asm volatile("s_waitcnt vmcnt(%0)" ::"n"((groups) * (copies) < 63 ? (groups) * (copies) : 63) : "memory")

template <int Bytes = 16> DEVICE chunk load_shared(const u8 *address) {
    if (Bytes == 16)
        return __builtin_bit_cast(chunk, *(const words *)address);
    const two_words pair = *(const two_words *)address;
    return {{pair[0], pair[1]}};
}

template <int Bytes = 16> DEVICE void store_shared(u8 *address, chunk value) {
    if (Bytes == 16)
        *(words *)address = __builtin_bit_cast(words, value);
    else if (Bytes == 8)
        *(u64 *)address = value.word[0] | (u64)value.word[1] << 32;
    else
        *(u32 *)address = value.word[0];
}

/* LLVM carries a struct word by word, and may then have to gather those in every step. */
typedef words held_chunk;

DEVICE held_chunk hold_chunk(chunk value) {
    return __builtin_bit_cast(words, value);
}

DEVICE chunk take_chunk(held_chunk held) {
    return __builtin_bit_cast(chunk, held);
}

/* Loads of one kind arrive in order, so a use of the last of several makes one wait where there would be one for each.
 */
DEVICE void wait_for_load(chunk loaded) {
    asm volatile("" ::"v"(__builtin_bit_cast(words, loaded)));
}

DEVICE void shared_barrier(void) {
#if ARCH_WAVE == 64
    /* A fence would wait for the copies too. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    __builtin_amdgcn_s_waitcnt(0xc07f); /* lgkmcnt(0) */
    __builtin_amdgcn_s_barrier();
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
#else
    barrier();
#endif
}

/* In a scalar register. */
DEVICE u32 wave_index(u32 thread) {
    return __builtin_amdgcn_readfirstlane(thread / ARCH_WAVE);
}

/* Keeps the scheduler from moving anything across. Left alone it bunches the memory accesses, and the matrix unit idles
 * while they queue. */
DEVICE void scheduling_barrier(void) {
    __builtin_amdgcn_sched_barrier(0);
}

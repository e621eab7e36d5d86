/* The dialect of kernels/device.h on AMD GPUs.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/arch/types.h"

#define SHARED __attribute__((shared))

extern SHARED __attribute__((aligned(16))) u8 dynamic_shared[];

/* The first of the hidden arguments that HIP appends to ours. __builtin_amdgcn_grid_size_x would read the dispatch
 * packet, which lies in uncached host memory. */
#define GROUPS_IN_GRID (*(const __attribute__((address_space(4))) u32 *)__builtin_amdgcn_implicitarg_ptr())

/* Without an exact workgroup size the compiler caps a kernel at 128 registers. `groups` workgroups fit on a unit
 * at once, which bounds its registers. */
#define KERNEL_RESIDENT(name, type, threads, groups)                                                 \
    DEVICE void name##_body(const type *args, struct place place);                                   \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads),                 \
                              amdgpu_waves_per_eu(((groups) * (threads) / ARCH_WAVE + 3) / 4))) void \
    name(const type args) {                                                                          \
        const struct place place = {__builtin_amdgcn_workgroup_id_x(), GROUPS_IN_GRID,               \
                                    __builtin_amdgcn_workitem_id_x(), threads, dynamic_shared};      \
        name##_body(&args, place);                                                                   \
    }                                                                                                \
    DEVICE void name##_body(const type *args, struct place place)
#define KERNEL(name, type, threads) KERNEL_RESIDENT(name, type, threads, 1)

#include "kernels/arch/clang.h"

DEVICE void barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

DEVICE void wave_barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
    __builtin_amdgcn_wave_barrier();
}

/* Each die has its own L2, which these write back and invalidate. */
DEVICE void release_to_device(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
}

DEVICE void acquire_from_device(const u64 *) {
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
}

DEVICE u32 exchange_lanes(u32 bits, u32 thread, int distance) {
    return __builtin_amdgcn_ds_bpermute((thread ^ distance) % ARCH_WAVE * 4, bits);
}

/* Of two lanes that are `Distance` apart, 16 or 32, the lower gives its `second` for the upper's `first`. */
template <int Distance> DEVICE void trade_words(u32 *first, u32 *second, u32 lane) {
#ifdef __gfx950__
    (void)lane;
    const auto both = Distance == 16 ? __builtin_amdgcn_permlane16_swap(*first, *second, false, false)
                                     : __builtin_amdgcn_permlane32_swap(*first, *second, false, false);
    *first = both[0];
    *second = both[1];
#else
    const bool is_upper = lane & Distance;
    const u32 own_first = *first, own_second = *second;
    const u32 taken = exchange_lanes(is_upper ? own_first : own_second, lane, Distance);
    *first = is_upper ? taken : own_first;
    *second = is_upper ? own_second : taken;
#endif
}

template <class Real> DEVICE Real as_rounded(Real value) {
    __asm__("" : "+v"(value));
    return value;
}

DEVICE int opaque_int(int value) {
    __asm__ volatile("" : "+v"(value));
    return value;
}

DEVICE int same_in_wave(int value) {
    return __builtin_amdgcn_readfirstlane(value);
}

DEVICE int add_in_shared(int *sum, int term) {
    return __atomic_fetch_add(sum, term, __ATOMIC_RELAXED);
}

DEVICE u64 add_in_memory(u64 *sum, u64 term) {
    return __atomic_fetch_add(sum, term, __ATOMIC_RELAXED);
}

DEVICE u64 swap_in_memory(u64 *word, u64 expected, u64 desired) {
    __atomic_compare_exchange_n(word, &expected, desired, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}

DEVICE void store_for_device(chunk *to, chunk value) {
    UNROLL for (int half = 0; half < 2; half++) __atomic_store_n(
        (u64 *)to + half, value.word[2 * half] | (u64)value.word[2 * half + 1] << 32, __ATOMIC_RELAXED);
}

DEVICE chunk load_from_device(const chunk *from) {
    const u64 low = __atomic_load_n((const u64 *)from, __ATOMIC_RELAXED),
              high = __atomic_load_n((const u64 *)from + 1, __ATOMIC_RELAXED);
    return {{(u32)low, (u32)(low >> 32), (u32)high, (u32)(high >> 32)}};
}

DEVICE float reciprocal(float x) {
    return __builtin_amdgcn_rcpf(x);
}

/* The arch's own FP8 type, which it converts to in hardware. */
#if defined(__gfx942__) || defined(__gfx950__)
#ifdef __gfx942__
#define NATIVE_FP8 TYPE_FP8_FNUZ
#define LARGEST_FP8 240
#else
#define NATIVE_FP8 TYPE_FP8
#define LARGEST_FP8 448
#endif

/* Four values, to nearest. The instruction would make a NaN of what is too large, so that is cut to the largest. */
template <class Real> DEVICE u32 pack_native_fp8(const Real *values) {
    float cut[4];
    UNROLL for (int i = 0; i < 4; i++) {
        const float value = (float)values[i];
        cut[i] = __builtin_fabsf(value) > LARGEST_FP8 ? __builtin_copysignf(LARGEST_FP8, value) : value;
    }
    const int low = __builtin_amdgcn_cvt_pk_fp8_f32(cut[0], cut[1], 0, false);
    return (u32)__builtin_amdgcn_cvt_pk_fp8_f32(cut[2], cut[3], low, true);
}
#endif

DEVICE float fast_exp2(float x) {
    return __builtin_amdgcn_exp2f(x);
}

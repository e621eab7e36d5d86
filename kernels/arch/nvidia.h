/* The dialect of kernels/device.h on NVIDIA GPUs.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/arch/types.h"

#define METHOD __device__ __forceinline__ /* As DEVICE, for a member of a struct. */
#define SHARED __shared__

extern __shared__ __align__(1024) u8 dynamic_shared[];

/* `groups` workgroups of this kernel fit on a unit at once, which bounds its registers. */
#define KERNEL_RESIDENT(name, type, threads, groups)                                                        \
    DEVICE void name##_body(const type *args, struct place place);                                          \
    extern "C" __global__ void __launch_bounds__(threads, groups) name(const __grid_constant__ type args) { \
        const struct place place = {blockIdx.x, gridDim.x, threadIdx.x, threads, dynamic_shared};           \
        name##_body(&args, place);                                                                          \
    }                                                                                                       \
    DEVICE void name##_body(const type *args, struct place place)
#define KERNEL(name, type, threads) KERNEL_RESIDENT(name, type, threads, 1)

DEVICE u32 shared_address(const void *pointer) {
    return (u32)__cvta_generic_to_shared(pointer);
}

DEVICE void barrier(void) {
    __syncthreads();
}

DEVICE void wave_barrier(void) {
    __syncwarp();
}

DEVICE void release_to_device(void) {
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

/* A fence would also wait for this thread's stores. */
DEVICE void acquire_from_device(const u64 *flag) {
    u64 value;
    asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
}

DEVICE void wait_for_previous_kernel(void) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

DEVICE void let_next_kernel_start(void) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE void prefetch_to_l2(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

DEVICE u32 exchange_lanes(u32 bits, u32 thread, int distance) {
    (void)thread;
    return __shfl_xor_sync(~0U, bits, distance);
}

/* An empty asm would not stop ptxas from fusing, but an addition with explicit rounding does. */
template <class Real> DEVICE Real as_rounded(Real value) {
    return sizeof value == 4 ? (Real)__fadd_rn(value, 0) : (Real)__dadd_rn(value, 0);
}

DEVICE int opaque_int(int value) {
    asm volatile("" : "+r"(value));
    return value;
}

DEVICE int same_in_wave(int value) {
    return value;
}

DEVICE int add_in_shared(int *sum, int term) {
    return atomicAdd(sum, term);
}

DEVICE u64 add_in_memory(u64 *sum, u64 term) {
    return atomicAdd(sum, term);
}

DEVICE u64 swap_in_memory(u64 *word, u64 expected, u64 desired) {
    return atomicCAS(word, expected, desired);
}

DEVICE void store_for_device(chunk *to, chunk value) {
    const u64 low = value.word[0] | (u64)value.word[1] << 32, high = value.word[2] | (u64)value.word[3] << 32;
    asm volatile("st.relaxed.gpu.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(low), "l"(high) : "memory");
}

DEVICE chunk load_from_device(const chunk *from) {
    u64 low, high;
    asm volatile("ld.relaxed.gpu.v2.u64 {%0, %1}, [%2];" : "=l"(low), "=l"(high) : "l"(from) : "memory");
    return {{(u32)low, (u32)(low >> 32), (u32)high, (u32)(high >> 32)}};
}

/* An exact division has a branch, which would keep an epilogue's divisions from overlapping. */
DEVICE float reciprocal(float x) {
    return __fdividef(1, x);
}

DEVICE float reciprocal_root(float x) {
    return rsqrtf(x);
}

DEVICE float float_from_bits(u32 bits) {
    return __uint_as_float(bits);
}

DEVICE u32 float_bits(float value) {
    return __float_as_uint(value);
}

DEVICE float fp16_to_float(u16 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE u32 pack_fp16(float low, float high) {
    u32 pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

DEVICE u32 pack_bf16(float low, float high) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

DEVICE float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* What NVRTC knows without a header, declared for clang, so that clang-tidy can read NVIDIA's device code. */
#include <__clang_cuda_builtin_vars.h>

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __grid_constant__ __attribute__((grid_constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

__device__ float __uint_as_float(unsigned bits);
__device__ unsigned __float_as_uint(float value);
__device__ unsigned long __cvta_generic_to_shared(const void *pointer);
__device__ void __syncwarp(void);
template <typename T> __device__ T __shfl_sync(unsigned lanes, T value, int lane, int width = 32);
__device__ int __any_sync(unsigned lanes, int condition);
template <typename T> __device__ T __shfl_xor_sync(unsigned lanes, T value, int bits);
__device__ float __fadd_rn(float one, float other);
__device__ double __dadd_rn(double one, double other);
__device__ float __fdividef(float dividend, float divisor);
__device__ unsigned __byte_perm(unsigned low, unsigned high, unsigned selector);
__device__ float rsqrtf(float value);
template <typename T> __device__ T atomicAdd(T *sum, T term);
template <typename T> __device__ T atomicCAS(T *word, T expected, T desired);

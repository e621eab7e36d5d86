/* Users' kernels on AMD: the core of HIP, without ROCm's headers or device libraries. NVRTC has these built in. */
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))

#define RK_INLINE static __device__ __forceinline__

typedef __SIZE_TYPE__ size_t;
constexpr int warpSize = ARCH_WAVE;

struct dim3 {
    unsigned x, y, z;
};
struct __align__(8) float2 {
    float x, y;
};
struct __align__(16) float4 {
    float x, y, z, w;
};

#define RK_AXES(builtin) (dim3{builtin##_x(), builtin##_y(), builtin##_z()})
#define threadIdx RK_AXES(__builtin_amdgcn_workitem_id)
#define blockIdx RK_AXES(__builtin_amdgcn_workgroup_id)
#define blockDim RK_AXES(__builtin_amdgcn_workgroup_size)
#define gridDim rk_grid_in_blocks()

RK_INLINE dim3 rk_grid_in_blocks() {
    const dim3 threads = RK_AXES(__builtin_amdgcn_grid_size);
    return dim3{threads.x / blockDim.x, threads.y / blockDim.y, threads.z / blockDim.z};
}

RK_INLINE void __syncthreads() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

template <class Type, class Term> RK_INLINE Type atomicAdd(Type *address, Term term) {
    return __hip_atomic_fetch_add(address, (Type)term, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

/* For types of 32 bits. */
template <class Type> RK_INLINE Type __shfl_xor(Type value, int mask) {
    const int lane = __builtin_amdgcn_mbcnt_hi(-1, __builtin_amdgcn_mbcnt_lo(-1, 0));
    return __builtin_bit_cast(Type, __builtin_amdgcn_ds_bpermute((lane ^ mask) * 4, __builtin_bit_cast(int, value)));
}

template <class Left, class Right> RK_INLINE auto min(Left left, Right right) {
    return left < right ? left : right;
}

template <class Left, class Right> RK_INLINE auto max(Left left, Right right) {
    return left > right ? left : right;
}

/* Those that the compiler expands without a library. */
#define fabsf __builtin_fabsf
#define fminf __builtin_fminf
#define fmaxf __builtin_fmaxf
#define fmaf __builtin_fmaf
#define floorf __builtin_floorf
#define ceilf __builtin_ceilf
#define sqrtf __builtin_sqrtf
#define rsqrtf __builtin_amdgcn_rsqf
#define expf __builtin_expf
#define exp2f __builtin_exp2f
#define logf __builtin_logf
#define log2f __builtin_log2f
#define fabs __builtin_fabs
#define fma __builtin_fma
#define sqrt __builtin_sqrt

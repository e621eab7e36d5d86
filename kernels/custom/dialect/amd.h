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

#define RK_VECTORS(name, Type)                                \
    typedef Type name##2 __attribute__((ext_vector_type(2))); \
    typedef Type name##4 __attribute__((ext_vector_type(4)));
#define RK_MAKERS(name, Type)                                                                  \
    template <class = void> RK_INLINE name##2 make_##name##2(Type x, Type y) {                 \
        return {x, y};                                                                         \
    }                                                                                          \
    template <class = void> RK_INLINE name##4 make_##name##4(Type x, Type y, Type z, Type w) { \
        return {x, y, z, w};                                                                   \
    }
#define RK_BITS(name, To, From)                             \
    template <class = void> RK_INLINE To name(From value) { \
        return __builtin_bit_cast(To, value);               \
    }

/* clang-format off */
RK_VECTORS(int, int)
RK_VECTORS(uint, unsigned)
RK_VECTORS(double, double)
RK_MAKERS(int, int)
RK_MAKERS(uint, unsigned)
RK_MAKERS(double, double)
RK_MAKERS(float, float)
RK_BITS(__float_as_int, int, float)
RK_BITS(__float_as_uint, unsigned, float)
RK_BITS(__int_as_float, float, int)
RK_BITS(__uint_as_float, float, unsigned)
/* clang-format on */

#define RK_AXES(builtin) (dim3{builtin##_x(), builtin##_y(), builtin##_z()})
#define threadIdx RK_AXES(__builtin_amdgcn_workitem_id)
#define blockIdx RK_AXES(__builtin_amdgcn_workgroup_id)
#define blockDim RK_AXES(__builtin_amdgcn_workgroup_size)
#define gridDim rk_grid_in_blocks()

/* HIP's hidden arguments start with these. __builtin_amdgcn_grid_size would read uncached host memory. */
RK_INLINE dim3 rk_grid_in_blocks() {
    const auto *blocks = (const __attribute__((address_space(4))) unsigned *)__builtin_amdgcn_implicitarg_ptr();
    return dim3{blocks[0], blocks[1], blocks[2]};
}

RK_INLINE void __syncthreads() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

template <class Type, class Term> RK_INLINE Type atomicAdd(Type *address, Term term) {
    return __hip_atomic_fetch_add(address, (Type)term, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

template <class = void> RK_INLINE void __threadfence() {
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
}

template <class = void> RK_INLINE void __threadfence_block() {
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
}

RK_INLINE int rk_lane() {
    return __builtin_amdgcn_mbcnt_hi(-1, __builtin_amdgcn_mbcnt_lo(-1, 0));
}

template <class Type> RK_INLINE Type rk_from_lane(Type value, int lane) {
    int words[(sizeof value + 3) / 4] = {};
    __builtin_memcpy(words, &value, sizeof value);
    for (int &word : words)
        word = __builtin_amdgcn_ds_bpermute(lane * 4, word);
    __builtin_memcpy(&value, words, sizeof value);
    return value;
}

/* Shuffles work in groups of `width` lanes, a power of two. A lane with no source there keeps its own value. */
template <class Type> RK_INLINE Type __shfl(Type value, int source, int width = warpSize) {
    return rk_from_lane(value, (rk_lane() & -width) + (source & (width - 1)));
}

template <class Type> RK_INLINE Type __shfl_up(Type value, unsigned delta, int width = warpSize) {
    return rk_from_lane(value, rk_lane() - ((rk_lane() & (width - 1)) < delta ? 0 : delta));
}

template <class Type> RK_INLINE Type __shfl_down(Type value, unsigned delta, int width = warpSize) {
    return rk_from_lane(value, rk_lane() + ((rk_lane() & (width - 1)) + delta < width ? delta : 0));
}

/* As in HIP and CUDA, this one may also read from an earlier group. */
template <class Type> RK_INLINE Type __shfl_xor(Type value, int mask, int width = warpSize) {
    const int source = rk_lane() ^ mask;
    return rk_from_lane(value, source < (rk_lane() & -width) + width ? source : rk_lane());
}

template <class Left, class Right> RK_INLINE auto min(Left left, Right right) {
    return left < right ? left : right;
}

template <class Left, class Right> RK_INLINE auto max(Left left, Right right) {
    return left > right ? left : right;
}

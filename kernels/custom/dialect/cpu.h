/* Users' kernels on the CPU: C with HIP's names. A block is one task, whose threads run one after another. */
#include <math.h>

#define __global__
#define __device__
#define __host__
#define __forceinline__ static inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __shared__ _Pragma("GCC error \"the CPU has no __shared__: give it its own source, or test RK_ON_CPU\"")
#define __syncthreads() _Pragma("GCC error \"the CPU has no barriers: give it its own source, or test RK_ON_CPU\"")

/* Its address is never taken, so the compiler keeps it in registers once the kernel is inlined. */
static _Thread_local struct {
    unsigned x, y, z;
} threadIdx, blockIdx, blockDim, gridDim;

/* The block's extents follow the arguments. */
#define RK_ARGUMENT(type, offset) (*(type const *)(rk_arguments + (offset)))
#define RK_CPU_ENTRY(name, bytes, call)                                                                       \
    __attribute__((flatten)) void name(const char *__restrict rk_arguments, const struct cpu_task *rk_task) { \
        const unsigned *rk_block = (const unsigned *)(rk_arguments + (bytes));                                \
        blockDim = (__typeof__(blockDim)){rk_block[0], rk_block[1], rk_block[2]};                             \
        blockIdx = (__typeof__(blockIdx)){rk_task->group[0], rk_task->group[1], rk_task->group[2]};           \
        gridDim = (__typeof__(gridDim)){rk_task->groups[0], rk_task->groups[1], rk_task->groups[2]};          \
        for (threadIdx.z = 0; threadIdx.z < blockDim.z; threadIdx.z++)                                        \
            for (threadIdx.y = 0; threadIdx.y < blockDim.y; threadIdx.y++)                                    \
                for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)                                \
                    call;                                                                                     \
    }

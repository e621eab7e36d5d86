/* The dialect of kernels/device.h on the CPU, where a workgroup is one task.
 *
 * Compile-time inputs: none. */
#pragma once

#include "core/shared/cpu_task.h"
#include "kernels/arch/types.h"

#define KERNEL(name, type, threads)                                                                   \
    DEVICE void name##_body(const type *args, struct place place);                                    \
    __attribute__((visibility("default"))) void name(const type *args, const struct cpu_task *task) { \
        const struct place place = {task->group[0], task->groups[0], 0, 1, task->scratch};            \
        name##_body(args, place);                                                                     \
    }                                                                                                 \
    DEVICE void name##_body(const type *args, struct place place)

/* Given the usual pragma, clang 16 unrolls a loop in part before inlining has made its count a constant, and its arrays
 * then stay in memory. */
#undef UNROLL
#define UNROLL _Pragma("clang loop unroll(full)")

#include "kernels/arch/clang.h"

/* A Taylor series about the nearest integer: plain arithmetic, so that loops over it vectorise. */
DEVICE float reciprocal(float x) {
    return 1 / x;
}

DEVICE float fast_exp2(float x) {
    x = x < -126.0F ? -126.0F : x;
    x = x > 127.0F ? 127.0F : x;
    const float shifted = x + 12582912.0F; /* 1.5 * 2^23 leaves the nearest integer in the low bits. */
    const float t = (x - (shifted - 12582912.0F)) * 0.69314718F;
    float sum = 1;
    UNROLL for (int term = 7; term > 0; term--) sum = 1 + sum * t * (1.0F / (float)term);
    return sum * float_from_bits((float_bits(shifted) + 127) << 23);
}

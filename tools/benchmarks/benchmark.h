/* What the benchmarks share. Each is a short program that ends at its first failure, and leaves cleaning up to that. */
#pragma once

#include "core/base/numbers.h"
#include "kernels/gemm/gemm.h"

#include <err.h>
#include <sys/resource.h>

/* The calling thread's last failure. */
static _Thread_local rocke_error error = {ROCKE_UNAVAILABLE, "out of memory"};

static inline void require(bool done) {
    if (!done)
        errx((int)error.status, "%s", error.message);
}

static inline double cpu_seconds(void) {
    return rk_clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
}

static inline long peak_megabytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
}

static inline struct rk_problem gemm_of(const char *shape, rocke_dtype dtype) {
    struct rk_problem problem = {&rk_gemm, {[GEMM_DTYPE] = dtype}};
    require(rk_problem_parse_shape(&problem, shape, &error) && rk_problem_complete(&problem, &error));
    return problem;
}

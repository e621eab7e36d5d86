/* Small integer helpers and clocks. */
#pragma once

#include <stdint.h>
#include <time.h>

#define RK_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static inline int64_t rk_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t rk_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t rk_ceil_div(int64_t value, int64_t divisor) {
    return (value + divisor - 1) / divisor;
}

static inline int64_t rk_round_up(int64_t value, int64_t multiple) {
    return rk_ceil_div(value, multiple) * multiple;
}

static inline double rk_clock_seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline double rk_seconds(void) {
    return rk_clock_seconds(CLOCK_MONOTONIC);
}

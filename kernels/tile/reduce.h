/* Device code: sums over threads. Their order is fixed, and every thread gets the same bits.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/device.h"

#if RK_ON_CPU
DEVICE float sum_over_lanes(u32 thread, int lanes, float term) {
    (void)thread, (void)lanes;
    return term;
}

DEVICE double sum_over_wave(u32 thread, double term) {
    (void)thread;
    return term;
}

DEVICE double sum_over_workgroup(struct place place, double term) {
    (void)place;
    return term;
}
#else
/* Over each run of `lanes` lanes, a power of two. A lane must add the very value that it sends: were the term a
 * product, the compiler would fuse it into the first addition, and every lane would get a sum of its own. */
template <class Real> DEVICE Real sum_over_lanes(u32 thread, int lanes, Real term) {
    Real sum = as_rounded(term);
    UNROLL for (int distance = 1; distance < lanes; distance *= 2) {
        union {
            Real value;
            u32 word[sizeof(Real) / 4];
        } other = {sum};
        UNROLL for (u32 i = 0; i < sizeof(Real) / 4; i++) {
            other.word[i] = exchange_lanes(other.word[i], thread, distance);
        }
        sum += other.value;
    }
    return sum;
}

DEVICE double sum_over_wave(u32 thread, double term) {
    return sum_over_lanes(thread, ARCH_WAVE, term);
}

DEVICE double sum_over_workgroup(struct place place, double term) {
    SHARED double wave_sums[1024 / ARCH_WAVE];
    term = sum_over_wave(place.thread, term);
    barrier();
    if (place.thread % ARCH_WAVE == 0)
        wave_sums[place.thread / ARCH_WAVE] = term;
    barrier();
    double sum = 0;
    for (u32 wave = 0; wave < place.threads / ARCH_WAVE; wave++)
        sum += wave_sums[wave];
    return sum;
}
#endif

/* Device code: sums over threads. Their order is fixed, and every thread gets the same bits. */
#ifndef RK_KERNELS_SUMS_H
#define RK_KERNELS_SUMS_H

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
/* Over each run of `lanes` lanes, a power of two. */
DEVICE float sum_over_lanes(u32 thread, int lanes, float term) {
    UNROLL for (int distance = 1; distance < lanes; distance *= 2) {
        term += float_from_bits(exchange_lanes(float_bits(term), thread, distance));
    }
    return term;
}

DEVICE double sum_over_wave(u32 thread, double term) {
    UNROLL for (int distance = 1; distance < ARCH_WAVE; distance *= 2) {
        union {
            double value;
            u32 word[2];
        } other = {term};
        UNROLL for (int i = 0; i < 2; i++) other.word[i] = exchange_lanes(other.word[i], thread, distance);
        term += other.value;
    }
    return term;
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

#endif

/* Device code for Hopper and later: warps, clusters and mbarriers, one small function for each instruction. Shared
 * memory is addressed by its 32-bit offset.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/device.h"

/* Tells the compiler that a value is the same in every lane, and keeps it from being computed again in loops. */
DEVICE u32 uniform(u32 value) {
    return __shfl_sync(~0U, value, 0);
}

DEVICE void prefetch_to_l1(const void *address) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

DEVICE int elect_one_lane(void) {
    int elected;
    asm volatile("{.reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
    return elected;
}

/* A warpgroup gives registers back to the workgroup, or takes them. The count must be a constant. */
#define GIVE_REGISTERS(count) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count))
#define TAKE_REGISTERS(count) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count))

DEVICE int cluster_rank(void) {
    int rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

DEVICE int cluster_index(void) {
    int index;
    asm("mov.u32 %0, %%clusterid.x;" : "=r"(index));
    return index;
}

/* The same address in the shared memory of another workgroup of the cluster. */
DEVICE u32 in_workgroup(u32 address, u32 rank) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

DEVICE void cluster_arrive(void) {
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

DEVICE void cluster_wait(void) {
    asm volatile("barrier.cluster.wait;" ::: "memory");
}

/* A barrier among the workgroup's first `threads` threads. */
DEVICE void partial_barrier(int threads) {
    asm volatile("bar.sync 1, %0;" ::"r"(threads) : "memory");
}

DEVICE void warpgroup_barrier(int warpgroup) {
    asm volatile("bar.sync %0, 128;" ::"r"(2 + warpgroup) : "memory");
}

DEVICE void mbarrier_init(u32 mbarrier, u32 arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(mbarrier), "r"(arrivals));
}

DEVICE void mbarrier_publish(void) {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

/* Arrives, and holds the phase open until `bytes` have landed. */
DEVICE void mbarrier_expect(u32 mbarrier, u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(mbarrier), "r"(bytes) : "memory");
}

DEVICE void mbarrier_arrive(u32 cluster_mbarrier) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(cluster_mbarrier) : "memory");
}

DEVICE void mbarrier_wait(u32 mbarrier, u32 parity) {
    asm volatile("{.reg .pred p; W: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra W;}" ::"r"(mbarrier),
                 "r"(parity)
                 : "memory");
}

/* Waits for the first phase, and then sees what other workgroups sent. */
DEVICE void mbarrier_acquire(u32 mbarrier) {
    asm volatile(
        "{.reg .pred p; W: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%0], 0; @!p bra W;}" ::"r"(
            mbarrier)
        : "memory");
}

/* Stores four floats in another workgroup, and counts their bytes on its barrier. */
DEVICE void send_four(u32 cluster_address, const float *values, u32 cluster_mbarrier) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
            cluster_address),
        "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]), "r"(cluster_mbarrier)
        : "memory");
}

/* A predicated store. Given a branch, the compiler would move the address's computation into it. */
DEVICE void store_four_if(int exists, float *to, const float *values) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.v4.f32 [%0], {%1, %2, %3, %4};}" ::"l"(to),
                 "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]), "r"(exists)
                 : "memory");
}

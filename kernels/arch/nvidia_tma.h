/* Device code for Hopper and later: asynchronous copies, by the tensor memory accelerator (TMA) and without it.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/device.h"

/* Where a box starts in a tensor, innermost first. */
struct corner {
    int column, row, batch;
};

DEVICE void prefetch_tensor_map(const void *map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

/* How L2 treats what a copy reads: as usual, or as the first to be evicted. `evict_normal` is not the usual: it
 * makes a tile that several units read up to 50% slower. */
DEVICE u64 cache_policy(int passes_through) {
    u64 usual, passing;
    asm("createpolicy.fractional.L2::evict_unchanged.b64 %0;" : "=l"(usual));
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(passing));
    return passes_through ? passing : usual;
}

DEVICE void prefetch_box(const void *map, struct corner at, u64 policy) {
    asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global.L2::cache_hint [%0, {%1, %2, %3}], %4;" ::"l"(map),
                 "r"(at.column), "r"(at.row), "r"(at.batch), "l"(policy)
                 : "memory");
}

DEVICE void load_box(u32 to, const void *map, struct corner at, u32 mbarrier, u64 policy) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
                 " [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
                 "l"(map), "r"(at.column), "r"(at.row), "r"(at.batch), "r"(mbarrier), "l"(policy)
                 : "memory");
}

/* The box lands at the same address, and counts on the same barrier, in each workgroup of `ranks`. */
DEVICE void multicast_box(u32 to, const void *map, struct corner at, u32 mbarrier, u16 ranks, u64 policy) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(to),
                 "l"(map), "r"(at.column), "r"(at.row), "r"(at.batch), "r"(mbarrier), "h"(ranks), "l"(policy)
                 : "memory");
}

/* A chunk, or zeros unless it `exists`, in the background and without TMA. */
DEVICE void gather_chunk(u32 to, const void *from, int exists) {
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(exists ? 16 : 0)
                 : "memory");
}

/* Arrives once this thread's chunks have landed. */
DEVICE void mbarrier_arrive_after_chunks(u32 mbarrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(mbarrier) : "memory");
}

DEVICE void wait_for_chunks(void) {
    asm volatile("cp.async.wait_all;" ::: "memory");
}

DEVICE void store_box(const void *map, struct corner at, u32 from) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(map),
                 "r"(at.column), "r"(at.row), "r"(at.batch), "r"(from)
                 : "memory");
}

/* Both addresses and the length are multiples of 16. */
DEVICE void store_bytes(void *to, u32 from, int bytes) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "r"(from), "r"(bytes)
                 : "memory");
}

DEVICE void commit_stores(void) {
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/* Waits until all committed stores, or all but the last, have read their shared memory. */
DEVICE void wait_for_stores(int but_last) {
    if (but_last)
        asm volatile("cp.async.bulk.wait_group.read 1;" ::: "memory");
    else
        asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

/* Lets TMA see this thread's writes to shared memory. */
DEVICE void publish_to_tma(void) {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

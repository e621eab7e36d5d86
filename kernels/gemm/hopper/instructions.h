/* Device code: Hopper's barriers, clusters, tensor copies and warpgroup products, one small function each.
 * Shared memory is addressed by its 32-bit offset. */
#ifndef RK_HOPPER_INSTRUCTIONS_H
#define RK_HOPPER_INSTRUCTIONS_H

#include "kernels/device.h"

DEVICE u32 shared_address(const void *pointer) {
    return (u32)__cvta_generic_to_shared(pointer);
}

/* Tells the compiler that a value is the same in every lane, and keeps it from being computed again in loops. */
DEVICE u32 uniform(u32 value) {
    return __shfl_sync(~0U, value, 0);
}

DEVICE void prefetch_to_l1(const void *address) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

/* Keeps the compiler from computing what depends on a value any sooner. */
DEVICE int unforeseen(int value) {
    asm volatile("" : "+r"(value));
    return value;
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

/* Without a branch, into which the compiler would move the address's computation. */
DEVICE void store_four_if(int exists, float *to, const float *values) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.v4.f32 [%0], {%1, %2, %3, %4};}" ::"l"(to),
                 "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]), "r"(exists)
                 : "memory");
}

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

/* A chunk, or zeros unless it `exists`, in the background and without the copy engine. */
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

/* Lets the copy engine see this thread's writes to shared memory. */
DEVICE void publish_to_copy_engine(void) {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/* Four 8 x 8 matrices of 16-bit elements; lane i gives the address of row i % 8 of matrix i / 8. */
DEVICE void write_matrices(int transposes, u32 row_address, const u32 *pairs) {
    if (transposes)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
                     "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                     : "memory");
    else
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
                     "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                     : "memory");
}

DEVICE void read_matrices(int transposes, u32 row_address, u32 *pairs) {
    if (transposes)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                     : "r"(row_address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                     : "r"(row_address)
                     : "memory");
}

/* An 8 x 8 matrix of 16-bit elements, of which lane l holds a pair in row l / 4, from column 2 (l % 4). */
DEVICE u32 transpose_matrix(u32 pair) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

/* Describes 128-byte rows with the 128-byte swizzle: groups of 8 rows lie 1024 bytes apart, and, where the rows run
 * along M or N, blocks of 64 elements lie 8192 bytes apart. Adding n moves it on by 16 n bytes. */
DEVICE u64 matrix_descriptor(u32 address) {
    return (address & 0x3ffff) >> 4 | (8192ULL >> 4) << 16 | (1024ULL >> 4) << 32 | 1ULL << 62;
}

DEVICE void begin_products(void) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void close_products(void) {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/* Closes a group of products, and waits for the group before it. */
DEVICE void commit_products(void) {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

DEVICE void wait_for_products(void) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

/* What wgmma sums in. */
#if DTYPE == TYPE_INT8
typedef int product;
#define PRODUCT_REGISTER "+r"
#else
typedef float product;
#define PRODUCT_REGISTER "+f"
#endif

/* Keeps the compiler from reading an accumulator before the wait. */
DEVICE void pin(product *accumulator) {
    asm volatile("" : PRODUCT_REGISTER(*accumulator)::"memory");
}

#endif

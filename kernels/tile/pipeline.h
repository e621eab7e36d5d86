/* Device code for GPUs: the stages in LDS through which tiles pass, when all waves both load and multiply.
 *
 * A `Product` gives the constants `stages`, `stage_bytes` and `direct`. The barrier of a wait also releases the stage
 * that was read before it, which the next fetch then acquires.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/arch/VENDOR_memory.h"

template <class Product> struct pipeline {
    u8 *base;
    u32 offset; /* Of the stage that is being read. */
};

template <class Product> DEVICE u32 offset_ahead(const pipeline<Product> *stages, int count) {
    const u32 last = (Product::stages - count) * Product::stage_bytes;
    if (count == 1)
        return Product::stages == 1 || stages->offset == last ? 0 : stages->offset + Product::stage_bytes;
    return stages->offset >= last ? stages->offset - last : stages->offset + count * Product::stage_bytes;
}

/* Follows a tile's last fetch. */
template <class Product> DEVICE void commit_stage() {
    if (Product::direct)
        end_copy_group();
}

/* Waits until only this lane's newest `Pending` tiles are still under way. */
template <class Product, class Loader, int Pending> DEVICE void wait_for_copies() {
    if constexpr (Product::direct)
        WAIT_FOR_COPIES(Pending, Loader::passes);
}

/* The same for every wave: the oldest stage can then be read. */
template <class Product, class Loader, int Pending> DEVICE void wait_for_stage() {
    wait_for_copies<Product, Loader, Pending>();
    shared_barrier();
}

template <class Product, class Loader> DEVICE void fetch_tile(Loader *loader, u32 thread, bool exists, u8 *stage) {
    UNROLL for (int pass = 0; pass < Loader::passes; pass++) fetch_next(loader, thread, pass, exists, stage);
    commit_stage<Product>();
}

/* Calls `compute(stage, is_last_tile)` on each of `steps` tiles while later ones are loaded. The last tile, which has
 * `last_k` elements along K, comes first. It takes two stages or more, and other waves may still be reading one when it
 * returns. A plain product is faster through mainloop.h. */
template <class Product, class Loader, class Compute>
DEVICE void for_each_stage(Loader *loader, u32 thread, int steps, u32 last_k, u8 *shared, Compute compute) {
    constexpr int ahead = Product::direct ? Product::stages - 1 : 1;
    pipeline<Product> stages = {shared, 0};
    fetch_last(loader, thread, steps, last_k, shared);
    commit_stage<Product>();
    NO_UNROLL for (int step = 1; step < ahead; step++)
        fetch_tile<Product>(loader, thread, step < steps, shared + step * Product::stage_bytes);
    NO_UNROLL for (int step = 0; step < steps; step++, stages.offset = offset_ahead(&stages, 1)) {
        UNROLL for (int pass = 0; pass < Loader::passes; pass++) deposit(loader, thread, pass, shared + stages.offset);
        wait_for_stage<Product, Loader, ahead - 1>();
        if (Product::direct || step + ahead < steps) /* Direct copies are counted, so none may be left out. */
            fetch_tile<Product>(loader, thread, step + ahead < steps, shared + offset_ahead(&stages, ahead));
        compute(shared + stages.offset, step == 0);
    }
    wait_for_copies<Product, Loader, 0>();
}

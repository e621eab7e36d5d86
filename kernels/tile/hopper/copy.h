/* Device code for Hopper: how producers fill a stage, by TMA from a strided operand or by gathering rows.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/arch/nvidia_tma.h"
#include "kernels/tile/hopper/pipeline.h"

/* This workgroup's share of one operand's tile: it loads part `part` of `parts`, for all of `ranks`. */
struct share {
    const struct tensor_map *map;
    int k_major, rows, first_row, batch;
    int part, parts;
    u16 ranks;
    int k_boxes, k_shift; /* A block of MXFP4 is one box, in which a byte is two of K, and its activations are four. */
    u64 policy;
};

template <class Product>
DEVICE struct share share_of_p(const struct tensor_map *map, struct warp_coordinates warp, int first_row, int batch,
                               u64 policy) {
    struct share share = {
        map, Product::p_k_major, Product::p_rows, first_row, batch, warp.rank_q, Product::cluster_q, 0,
        1,   Product::decodes,   policy};
    UNROLL for (int i = 0; i < Product::cluster_q; i++) {
        share.ranks |= 1 << rank_of<Product>(warp.rank_p, i, warp.slice);
    }
    return share;
}

template <class Product>
DEVICE struct share share_of_q(const struct tensor_map *map, struct warp_coordinates warp, int first_row, int batch,
                               u64 policy) {
    struct share share = {map,
                          Product::q_k_major,
                          Product::q_rows,
                          first_row,
                          batch,
                          warp.rank_p,
                          Product::cluster_p,
                          0,
                          Product::q_boxes,
                          0,
                          policy};
    UNROLL for (int i = 0; i < Product::cluster_p; i++) {
        share.ranks |= 1 << rank_of<Product>(i, warp.rank_q, warp.slice);
    }
    return share;
}

/* A K-major tile has its boxes along K. Any other is a box of 64 x 64 for each 64 of its rows. Parts divide a box's
 * rows. */
DEVICE int box_count(const struct share *share) {
    return share->k_major ? share->k_boxes : share->rows / 64;
}

DEVICE int first_box_row(const struct share *share) {
    return share->part * ((share->k_major ? share->rows : 64) / share->parts);
}

DEVICE struct corner box_corner(const struct share *share, int box, int k) {
    const struct corner along_k = {(k >> share->k_shift) + 64 * box, share->first_row + first_box_row(share),
                                   share->batch};
    const struct corner across_k = {share->first_row + 64 * box, k + first_box_row(share), share->batch};
    return share->k_major ? along_k : across_k;
}

DEVICE void load_share(const struct share *share, int k, u32 tile_address, u32 mbarrier) {
    UNROLL for (int box = 0; box < box_count(share); box++) {
        const u32 to =
            tile_address + ((share->k_major ? share->rows : 64) * box + first_box_row(share)) * HOPPER_ROW_BYTES;
        if (share->parts > 1)
            multicast_box(to, share->map, box_corner(share, box, k), mbarrier, share->ranks, share->policy);
        else
            load_box(to, share->map, box_corner(share, box, k), mbarrier, share->policy);
    }
}

DEVICE void prefetch_share(const struct share *share, int k) {
    UNROLL for (int box = 0; box < box_count(share); box++)
        prefetch_box(share->map, box_corner(share, box, k), share->policy);
}

/* Rows that lie anywhere in a K-major matrix, which TMA cannot load. `Threads` producers copy a chunk each at once. */
template <int Rows, int Threads> struct row_gather {
    static constexpr int pass_rows = Threads / 8, passes = (Rows + pass_rows - 1) / pass_rows;
    const u8 *matrix;
    u32 row_bytes;
    int producer, rows;
    int source[passes]; /* The matrix's row for each of this producer's passes. */
};

/* `source_of(row)` gives the matrix's row for each of the tile's first `rows`. */
template <int Rows, int Threads, class SourceOf>
DEVICE void aim_gather(row_gather<Rows, Threads> *gather, SourceOf source_of) {
    UNROLL for (int pass = 0; pass < gather->passes; pass++) {
        gather->source[pass] = source_of(smaller(gather->producer / 8 + pass * gather->pass_rows, gather->rows - 1));
    }
}

/* Copies a block, which starts `byte` bytes into the rows. Rows past the last keep what they held, which spoils only
 * sums that are never stored. Follow a stage's blocks with mbarrier_arrive_after_chunks. */
template <int Rows, int Threads> DEVICE void gather_block(const row_gather<Rows, Threads> *gather, u32 byte, u32 to) {
    const int piece = gather->producer % 8, first_row = gather->producer / 8;
    const bool exists = byte + 16 * piece < gather->row_bytes;
    const u8 *column = gather->matrix + (exists ? byte + 16 * piece : 0);
    UNROLL for (int pass = 0; pass < gather->passes; pass++) {
        const int row = first_row + pass * gather->pass_rows,
                  swizzled = piece ^ (first_row + pass * gather->pass_rows % 8) % 8;
        if (row < gather->rows)
            gather_chunk(to + row * HOPPER_ROW_BYTES + swizzled * 16,
                         column + (u64)(u32)gather->source[pass] * gather->row_bytes, exists);
    }
}

/* What the host halves and the device code of Hopper's tiles share.
 *
 * Compile-time inputs: none. */
#pragma once

/* Shared memory starts with the barriers. The stages follow them. */
enum {
    HOPPER_MAX_STAGES = 32,
    HOPPER_STAGES_OFFSET = 1024,
    HOPPER_ROW_BYTES = 128,     /* Of a tile in a stage. */
    HOPPER_FRAGMENT_BYTES = 512 /* Of 16 x 8 accumulators. */
};

/* Who adds the slices of K: a later launch, or the cluster, whose workgroups own fragments or strips of the tile. */
enum { BY_LATER_LAUNCH, BY_FRAGMENTS, BY_STRIPS };

struct __attribute__((aligned(64))) tensor_map {
    unsigned long long opaque[16];
};

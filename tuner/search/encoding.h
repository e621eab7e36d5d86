/* Turns configurations into points that a regression can compare. */
#pragma once

#include "core/family.h"

enum { RK_MAX_FEATURES = 64 };

/* Four floats that one instruction works on. */
typedef float rk_lanes __attribute__((vector_size(16)));

struct rk_point {
    union {
        float feature[RK_MAX_FEATURES]; /* Each from 0 to 1; zero past the encoding's count. */
        rk_lanes lanes[RK_MAX_FEATURES / 4];
    };
    float prior; /* The predicted speed, as a fraction of the best predicted. */
};

/* Parameters of different kernels that share a name share a column; the kernel is a column too. */
struct rk_encoding {
    size_t stride;   /* The columns whose value varies, rounded up to whole words. */
    uint8_t *levels; /* For each configuration and column, the rank of its value. */
    int feature_count;
    struct rk_feature {
        int column;
        float value[256]; /* By level. */
    } features[RK_MAX_FEATURES];
};

/* Fills a zeroed encoding, and leaves room for one more feature. Free `levels` when done. */
bool rk_encoding_make(struct rk_encoding *encoding, const struct rk_config *configs, size_t count, rocke_error *error);

/* Sets the features, and leaves the prior alone. */
void rk_encode(const struct rk_encoding *encoding, size_t index, struct rk_point *point);

/* In how many columns two configurations differ. */
static inline int rk_encoding_distance(const struct rk_encoding *encoding, size_t one, size_t other) {
    const uint64_t ones = UINT64_MAX / 255, low = ones * 127;
    uint64_t differing = 0;
    for (size_t offset = 0; offset < encoding->stride; offset += sizeof differing) {
        uint64_t a, b;
        __builtin_memcpy(&a, encoding->levels + one * encoding->stride + offset, sizeof a);
        __builtin_memcpy(&b, encoding->levels + other * encoding->stride + offset, sizeof b);
        differing += ((((a ^ b) & low) + low) | (a ^ b)) >> 7 & ones; /* 1 in each byte that differs. */
    }
    return (int)(differing * ones >> 56);
}

/* Predicts the bank conflicts of one LDS instruction of one wave, from the profiles in spaces/lds.json. It is in
 * core/ because expressions use it. Every function is thread-safe. */
#pragma once

#include "core/arch/catalog.h"

enum { RK_LDS_MAX_LANES = 64, RK_LDS_MAX_PHASE_BITS = 3, RK_LDS_INACTIVE = -1 };

enum rk_lds_access {
    RK_READ_B32,
    RK_READ_B64,
    RK_READ_B128,
    RK_WRITE_B32,
    RK_WRITE_B64,
    RK_WRITE_B128,
    RK_LDS_ACCESSES
};

/* Indexed by access and ended by NULL. */
extern const char *const rk_lds_access_names[];

/* How one arch serves one kind of access. */
struct rk_lds_profile {
    int lanes, bytes, banks;
    int phase_bits;
    unsigned phase_masks[RK_LDS_MAX_PHASE_BITS];
};

struct rk_lds_prediction {
    int cycles;                     /* For each phase, the most distinct words in one bank. */
    int ideal_cycles;               /* The phases that have an active lane. */
    int ways;                       /* The cycles of the slowest phase: 1 without conflicts. */
    uint64_t active;                /* A bit for each lane, as in the next two. */
    uint64_t conflicted, broadcast; /* It shares a bank, or else a word, with another lane of its phase. */
};

/* NULL if the arch has no profile. */
const struct rk_lds_profile *rk_lds_profile(const struct rk_arch *arch, enum rk_lds_access access);

/* Each of the profile's lanes has a byte address that is a multiple of 4, or RK_LDS_INACTIVE. */
struct rk_lds_prediction rk_lds_predict(const struct rk_lds_profile *profile, const int64_t *addresses);

/* The n of an n-way conflict when a wave reads a matrix operand, 16 bytes a lane, from unswizzled rows `pitch` bytes
 * apart: lane l takes chunk l / rows of row l % rows. 0 if the arch has no profile. */
int rk_lds_operand_ways(const struct rk_arch *arch, int64_t rows, int64_t pitch);

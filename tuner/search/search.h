/* Chooses which candidates to measure, by ask and tell. It measures nothing itself; one thread uses it at a time. */
#pragma once

#include "core/family.h"

enum rk_strategy { RK_GUIDED, RK_EXHAUSTIVE, RK_RANDOM };

enum { RK_OPENING_PICKS = 8 };

static inline uint32_t rk_tile_key(int tile_m, int tile_n) {
    return (uint32_t)tile_m << 16 | (uint32_t)tile_n;
}

/* "guided", "exhaustive" or "random". */
bool rk_strategy_parse(const char *name, enum rk_strategy *strategy, rocke_error *error);

/* What the searches of one family on one device have learned. Several searches may share it, at the same time too; it
 * must outlive them. NULL when memory runs out. */
struct rk_experience *rk_experience_create(void);
void rk_experience_free(struct rk_experience *experience);

/* Adds a measurement that no search will be told, such as one from a resumed journal. `prior_us` may be 0. */
void rk_experience_add(struct rk_experience *experience, const struct rk_problem *problem,
                       const struct rk_config *config, double prior_us, double time_us);

struct rk_search_setup {
    const struct rk_config *configs; /* Of any of a family's kernels. They must outlive the search. */
    size_t count;
    const double *prior_us;           /* Optional, and copied: a predicted time for each; 0 where there is none. */
    const struct rk_problem *problem; /* Optional, unless there is `experience`. */
    struct rk_experience *experience; /* Optional: guides this search, and learns from it. */
    enum rk_strategy strategy;
    uint64_t seed;
    const uint32_t *tiles; /* Optional: rk_tile_key for each. A guided search then opens with different tiles. */
};

struct rk_search *rk_search_create(const struct rk_search_setup *setup, rocke_error *error);
void rk_search_free(struct rk_search *search);

/* How much the caller wants a candidate: 0 rules it out of this pick, 1 is neutral, and a value between scales its
 * expected gain, as for one that must first be compiled. It may be called for every candidate, so keep it quick. */
typedef double rk_search_weight(void *context, size_t index);

/* Picks a candidate that was neither asked for nor told; false if there is none with a weight above 0. Any number may
 * be outstanding, and later picks avoid their neighbours. `weight` may be NULL. */
bool rk_search_ask(struct rk_search *search, rk_search_weight *weight, void *context, size_t *index);

/* Reports a candidate's time, or 0 for a failure. It need not have been asked for. Only its first report counts. */
void rk_search_tell(struct rk_search *search, size_t index, double time_us);

/* The fraction of the best time that one more measurement is expected to save: 1 while too little is known, and always
 * for an unguided search, until no candidate is left. Multiplied by calls and time, it says where a budget pays. */
double rk_search_expected_gain(struct rk_search *search);

/* True once the search has stopped making progress; docs/search.md has the rule. */
bool rk_search_is_done(struct rk_search *search);

/* Scoring every candidate after every measurement would cost more than the measurement. So only a pool is scored, and
 * after each measurement its least promising members make way for others: neighbours of the fastest, the next in the
 * prior's order, and some at random. */
#include "tuner/search/guide.h"

#include "core/base/array.h"
#include "core/base/numbers.h"
#include "tuner/search/surrogate.h"

#include <gsl/gsl_sort.h>
#include <math.h>
#include <stdlib.h>

enum {
    POOL = 320,
    NEAR_ENTRANTS =
        48, /* Neighbours that join the pool at a pick: of one of the fastest, and of the best-scored member. */
    FAR_ENTRANTS = 32, /* Others that join: in the prior's order, and at random. */
    ENTRANTS = 2 * (NEAR_ENTRANTS + FAR_ENTRANTS),
    SCAN = 32768, /* The most candidates that one look for neighbours passes over. */
    FASTEST = 4,
    MAX_PENDING = 128,
    FIRST_ALTERNATING = 16, /* Measurements before picks alternate between goals. */
    FIRST_FIT = 8,
    LAST_FIT = 130 /* After this many measurements the length scales stay. */
};

enum goal { USUAL, EXPLORE, LOCAL };

struct member {
    size_t index;
    double gain;
    struct rk_projection projection;
};

struct rk_guide {
    const struct rk_candidates *candidates;
    struct rk_encoding encoding;
    struct rk_surrogate surrogate;
    int observed, next_fit;
    bool stale; /* The gains are older than the last observation. */

    struct timed {
        size_t index;
        double speed;
    } fastest[FASTEST]; /* In order. */

    int pending_count;
    struct pending {
        size_t index;
        struct rk_point point;
    } pending[MAX_PENDING];

    bool *pooled;                                    /* For each candidate. */
    size_t next_ranked, next_shuffled, next_scanned; /* Cursors that wrap around. */
    int size;
    struct member *pool[POOL + ENTRANTS]; /* The first `size` are in use. */
    struct member members[POOL + ENTRANTS];
};

struct rk_guide *rk_guide_create(const struct rk_config *configs, const struct rk_candidates *candidates,
                                 rocke_error *error) {
    struct rk_guide *guide = rk_allocate(sizeof *guide, error);
    if (!guide || !(guide->pooled = rk_allocate(candidates->count + 1, error)) ||
        !rk_encoding_make(&guide->encoding, configs, candidates->count, error)) {
        rk_guide_free(guide);
        return NULL;
    }
    guide->candidates = candidates;
    guide->next_fit = FIRST_FIT;
    guide->stale = true;
    for (int slot = 0; slot < POOL + ENTRANTS; slot++)
        guide->pool[slot] = &guide->members[slot];
    rk_surrogate_start(&guide->surrogate, guide->encoding.feature_count + (candidates->prior != NULL),
                       candidates->prior != NULL);
    return guide;
}

void rk_guide_free(struct rk_guide *guide) {
    if (!guide)
        return;
    free(guide->encoding.levels);
    free(guide->pooled);
    free(guide);
}

static void locate(const struct rk_guide *guide, size_t index, struct rk_point *point) {
    const float *prior = guide->candidates->prior;
    rk_encode(&guide->encoding, index, point);
    point->prior = prior ? prior[index] : 1;
    point->feature[guide->encoding.feature_count] = prior ? prior[index] : 0;
}

static bool admit(struct rk_guide *guide, struct rk_weights weights, size_t index) {
    if (guide->pooled[index] || guide->size == POOL + ENTRANTS ||
        !(rk_candidate_weight(guide->candidates, weights, index) > 0))
        return false;
    struct member *member = guide->pool[guide->size++];
    member->index = index;
    member->projection.generation = guide->surrogate.generation - 1;
    locate(guide, index, &member->projection.point);
    member->gain = rk_surrogate_gain(&guide->surrogate, &member->projection, 0);
    return guide->pooled[index] = true;
}

static void admit_in_order(struct rk_guide *guide, struct rk_weights weights, const size_t *order, size_t *cursor,
                           int wanted) {
    size_t count = guide->candidates->count;
    for (size_t passed = 0; passed < count && wanted > 0; passed++) {
        wanted -= admit(guide, weights, order[*cursor]);
        *cursor = *cursor + 1 < count ? *cursor + 1 : 0;
    }
}

/* Takes a random few of those that differ from the centre in one parameter, and then of those that differ in two. */
static void admit_near(struct rk_guide *guide, struct rk_weights weights, size_t centre) {
    enum { FOUND = 512 };
    size_t count = guide->candidates->count, found[2][FOUND], index = guide->next_scanned;
    int counts[2] = {0}, wanted = NEAR_ENTRANTS;
    for (size_t passed = 0; passed < count && passed < SCAN; passed++, index = index + 1 < count ? index + 1 : 0) {
        unsigned apart = (unsigned)rk_encoding_distance(&guide->encoding, centre, index) - 1;
        if (apart < 2 && counts[apart] < FOUND && !guide->pooled[index])
            found[apart][counts[apart]++] = index;
    }
    guide->next_scanned = count > SCAN ? index : gsl_rng_uniform_int(guide->candidates->random, count);
    for (int apart = 0; apart < 2; apart++)
        while (counts[apart] > 0 && wanted > 0) {
            size_t *drawn = &found[apart][gsl_rng_uniform_int(guide->candidates->random, counts[apart])];
            wanted -= admit(guide, weights, *drawn);
            *drawn = found[apart][--counts[apart]];
        }
}

static void dismiss(struct rk_guide *guide, int slot) {
    struct member *member = guide->pool[slot];
    guide->pooled[member->index] = false;
    guide->pool[slot] = guide->pool[--guide->size];
    guide->pool[guide->size] = member;
}

/* Cuts the pool down to size. Members that the caller's weights rule out may keep half of it, because a caller may
 * alternate between two sets of weights. */
static void trim(struct rk_guide *guide, struct rk_weights weights, int size) {
    if (guide->size <= size)
        return;
    double gains[POOL + ENTRANTS] = {0};
    size_t order[POOL + ENTRANTS];
    bool allowed[POOL + ENTRANTS], leaves[POOL + ENTRANTS] = {0};
    int counts[2] = {0}, count = guide->size;
    for (int slot = 0; slot < count; slot++) {
        gains[slot] = guide->pool[slot]->gain;
        allowed[slot] = rk_candidate_weight(guide->candidates, weights, guide->pool[slot]->index) > 0;
        counts[allowed[slot]]++;
    }
    gsl_sort_index(order, gains, 1, count);
    for (int rank = 0; rank < count && counts[0] + counts[1] > size; rank++) {
        leaves[order[rank]] = counts[allowed[order[rank]]] > size / 2;
        counts[allowed[order[rank]]] -= leaves[order[rank]];
    }
    for (int slot = count - 1; slot >= 0; slot--)
        if (leaves[slot])
            dismiss(guide, slot);
}

static void rescore(struct rk_guide *guide) {
    if (!guide->stale)
        return;
    if (guide->observed >= guide->next_fit && guide->next_fit <= LAST_FIT) {
        rk_surrogate_fit_scales(&guide->surrogate);
        guide->next_fit = (int)(guide->observed * 1.2) + 1;
    }
    rk_surrogate_solve(&guide->surrogate);
    for (int slot = guide->size - 1; slot >= 0; slot--) {
        struct member *member = guide->pool[slot];
        if (guide->candidates->state[member->index] == RK_TOLD)
            dismiss(guide, slot);
        else
            member->gain = rk_surrogate_gain(&guide->surrogate, &member->projection, 0);
    }
    guide->stale = false;
}

static void drop_finished(struct rk_guide *guide) {
    for (int at = guide->pending_count - 1; at >= 0; at--)
        if (guide->candidates->state[guide->pending[at].index] != RK_OUTSTANDING)
            guide->pending[at] = guide->pending[--guide->pending_count];
}

/* The share of a member's variance that would be left once the nearest outstanding candidate is measured. */
static double novelty(const struct rk_guide *guide, const struct member *member) {
    float nearest = 0;
    for (int at = 0; at < guide->pending_count; at++)
        nearest = fmaxf(
            nearest,
            rk_surrogate_compare(&guide->surrogate, &member->projection.point, &guide->pending[at].point).correlation);
    return 1.001 - nearest * nearest;
}

static const struct member *most_promising(struct rk_guide *guide, struct rk_weights weights, enum goal goal) {
    const struct member *best = NULL;
    double best_score = -1;
    for (int slot = 0; slot < guide->size; slot++) {
        struct member *member = guide->pool[slot];
        double weight = rk_candidate_weight(guide->candidates, weights, member->index);
        if (goal == LOCAL && rk_encoding_distance(&guide->encoding, guide->fastest[0].index, member->index) > 1)
            continue;
        double score =
            weight * (goal == EXPLORE ? rk_surrogate_gain(&guide->surrogate, &member->projection, 1) : member->gain);
        if (weight > 0 && score > best_score && (score *= novelty(guide, member)) > best_score) {
            best = member;
            best_score = score;
        }
    }
    return best;
}

/* Expected improvement favours small, sure gains, which keep the search near the first optimum that it finds. So
 * without a prior, every second pick goes for a large gain, and every fourth is a neighbour of the fastest. */
static enum goal choose_goal(const struct rk_guide *guide) {
    if (guide->candidates->prior || guide->observed < FIRST_ALTERNATING)
        return USUAL;
    return guide->observed % 2                                               ? EXPLORE
           : guide->observed % 4 == 0 && guide->observed > FIRST_ALTERNATING ? LOCAL
                                                                             : USUAL;
}

bool rk_guide_pick(struct rk_guide *guide, struct rk_weights weights, size_t *index) {
    const struct rk_candidates *candidates = guide->candidates;
    drop_finished(guide);
    rescore(guide);
    trim(guide, weights, POOL);
    int room = (int)rk_max((POOL - guide->size) / 2, 0) + FAR_ENTRANTS;
    if (candidates->prior)
        admit_in_order(guide, weights, candidates->ranked, &guide->next_ranked, room);
    admit_in_order(guide, weights, candidates->shuffled, &guide->next_shuffled, candidates->prior ? room : 2 * room);
    if (candidates->open > POOL) {
        /* The very fastest on every other pick, and the next few in between. */
        const struct timed *centre = &guide->fastest[guide->observed % 2 ? guide->observed / 2 % FASTEST : 0];
        if (centre->speed > 0)
            admit_near(guide, weights, centre->index);
        const struct member *favourite = most_promising(guide, weights, USUAL);
        if (favourite)
            admit_near(guide, weights, favourite->index);
    }
    const struct member *best = most_promising(guide, weights, choose_goal(guide));
    best = best ? best : most_promising(guide, weights, USUAL);
    if (best)
        *index = best->index;
    return best != NULL;
}

void rk_guide_note_pending(struct rk_guide *guide, size_t index) {
    drop_finished(guide);
    if (guide->pending_count == MAX_PENDING)
        return;
    struct pending *pending = &guide->pending[guide->pending_count++];
    pending->index = index;
    locate(guide, index, &pending->point);
}

void rk_guide_observe(struct rk_guide *guide, size_t index, double speed) {
    struct rk_point point;
    locate(guide, index, &point);
    rk_surrogate_add(&guide->surrogate, &point, speed);
    guide->observed++;
    guide->stale = true;
    for (int rank = FASTEST - 1; rank >= 0 && speed > guide->fastest[rank].speed; rank--) {
        if (rank + 1 < FASTEST)
            guide->fastest[rank + 1] = guide->fastest[rank];
        guide->fastest[rank] = (struct timed){index, speed};
    }
}

double rk_guide_expected_gain(struct rk_guide *guide) {
    size_t unused;
    if (guide->size == 0)
        rk_guide_pick(guide, (struct rk_weights){0}, &unused);
    rescore(guide);
    double gain = 0;
    for (int slot = 0; slot < guide->size; slot++)
        gain = fmax(gain, guide->pool[slot]->gain);
    return gain;
}

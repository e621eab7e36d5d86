/* One problem's candidates on one target: their code objects, what is known of their times, and the search over them.
 * It measures nothing itself. */
#pragma once

#include "models/predict.h"
#include "tuner/journal/history.h"
#include "tuner/run/compile_queue.h"
#include "tuner/search/search.h"
#include "tuner/space/space.h"

#define RK_NO_CANDIDATE SIZE_MAX

enum { RK_MAX_ADDED_SPLITS = 8 };

enum object_state { RK_NOT_QUEUED, RK_QUEUED, RK_READY, RK_UNUSABLE };

struct code_object {
    uint64_t key;
    size_t first; /* The first of the candidates that share it. */
    int ticket;
    enum object_state state;
    float compile_weight; /* From 0 to 1: scales the search's wish to compile it. */
};

struct candidate_state {
    uint32_t object;
    bool tried;
    float time_us; /* From screening; 0 if it is untried or has failed. */
};

struct candidate_setup {
    const struct rk_space *space;
    struct rk_space_query query;
    const struct rk_model *model;
    const struct rk_config *incumbent; /* The table's row, or NULL. */
};

struct candidate_set {
    struct candidate_setup setup;
    struct rk_expansion expansion; /* Its configs are the candidates: the space's, then those that were added. */
    size_t searched_count; /* How many came from the space. The default and the incumbent follow, if it lacks them. */
    size_t listed_count;   /* How many the search knows. Those of candidates_add_splits follow. */
    size_t default_index, incumbent_index;
    struct candidate_state *items;
    double *prior_us;
    uint32_t *tiles; /* From rk_tile_key; 0 for a kernel that does not describe its work. */
    RK_ARRAY(struct code_object) objects;
    struct rk_map config_index;

    struct rk_search *search;
    RK_ARRAY(size_t) waiting; /* Candidates that were chosen and wait for their code object. */
    int64_t picks, compiles;  /* Candidates that were chosen, and code objects that had to be compiled for them. */
    int64_t tried;
    double best_us; /* 0 while nothing has passed. */
};

/* Expands the space and predicts each candidate's time. It touches nothing shared, so may run on any thread. Close the
 * set either way. */
bool candidates_open(struct candidate_set *set, const struct candidate_setup *setup, rocke_error *error);
void candidates_close(struct candidate_set *set);

/* RK_NO_CANDIDATE if the configuration is none of them. */
size_t candidates_find(const struct candidate_set *set, const struct rk_config *config);

/* Creates the search; only the setup's experience, strategy and seed count. */
bool candidates_start_search(struct candidate_set *set, struct rk_search_setup setup, rocke_error *error);

/* Takes over earlier runs' times and failures; returns how many. */
int64_t candidates_recall(struct candidate_set *set, const struct rk_history *history);

/* Finds the code objects that other jobs have compiled meanwhile or, under --use-cache, that the cache has. */
bool candidates_find_compiled(struct candidate_set *set, struct compile_queue *queue, rocke_error *error);

/* Both queue a compile. The second also adds the candidate to `waiting`. */
bool candidates_queue_object(struct candidate_set *set, struct compile_queue *queue, struct code_object *object,
                             enum compile_priority priority, rocke_error *error);
bool candidates_compile(struct candidate_set *set, struct compile_queue *queue, size_t index,
                        enum compile_priority priority, rocke_error *error);

/* Lets the search pick a candidate; false if it finds none. The weights, from 0 for never to 1, are those of candidates
 * that would have to be compiled and of those that are ready. */
bool candidates_ask(struct candidate_set *set, double uncompiled_weight, double ready_weight, size_t *index);

/* Records a time, or 0 for a failure. A failure overrides an earlier time. */
void candidates_tell(struct candidate_set *set, size_t index, double time_us);

/* Adds, once, candidate `best` with split factors that the space may not list: the cost model's, the rules of thumb's,
 * and some near its own. The model is fitted and judged on them. */
void candidates_add_splits(struct candidate_set *set, size_t best);

/* False for a default that only serves as the baseline, because --set rules it out. */
bool candidate_may_win(const struct candidate_set *set, size_t index);

/* Fills `fastest` with the fastest candidates that may win, best first; returns how many. */
int candidates_fastest(const struct candidate_set *set, size_t *fastest, int capacity);

static inline const struct rk_config *candidate_config(const struct candidate_set *set, size_t index) {
    return &set->expansion.configs.items[index];
}

static inline struct code_object *candidate_object(const struct candidate_set *set, size_t index) {
    return &set->objects.items[set->items[index].object];
}

/* True once its compile has succeeded or failed. It must have been queued. */
static inline bool candidate_is_compiled(const struct candidate_set *set, struct compile_queue *queue, size_t index) {
    return rk_compile_state(queue->pool, candidate_object(set, index)->ticket) >= RK_COMPILE_DONE;
}

/* A span is the part of a range that one of the plan's jobs, its anchor, is to cover: the sizes from `span_from` up to
 * the anchor's own. It is tuned from the top down:
 *
 *   interval.c    a job's winner serves the sizes below it, until another configuration is expected to be faster
 *   followers.c   a short job, a follower, then starts at that size, and so on to the bottom of the span
 *   survey.c      meanwhile, the cost model's favourites at each step of the span are found and compiled */
#pragma once

#include "tuner/run/job/candidates.h"
#include "tuner/run/job/race.h"
#include "tuner/run/run.h"

#include <pthread.h>

struct task;
struct tune_target;

enum { NARROWEST_TILE = 8, MOST_SURVEYORS = 3 };

/* A size at which a kernel's count of tiles is likely to change. */
struct step {
    int64_t size;
    atomic_bool is_claimed; /* By a surveyor. */
    pthread_mutex_t lock;   /* Guards the rest. */
    bool is_surveyed;
    double least_us; /* The least that the model predicts for any candidate; 0 if it predicts nothing. */
};

struct span {
    const struct rk_job *anchor;
    RK_ARRAY(struct step) steps; /* Below the anchor, the largest first. */
    /* Set if the anchor found the vendor's first choice sound, and nothing in the library that is worth a search. Its
     * followers then only race the peer. */
    const struct rk_vendor_build *settled_vendor;
    _Atomic int64_t served_from; /* All sizes from this to the anchor's have an interval. */
};

/* A target's spans. Empty when zeroed. */
struct spans {
    RK_ARRAY(struct span) list;
    struct rk_map index;                      /* By the anchor's address. */
    RK_ARRAY(struct rk_follower *) followers; /* The session's lock guards it. */
    int64_t most_calls;                       /* Of any anchor. */
    pthread_t surveyors[MOST_SURVEYORS];
    int surveyor_count;
    atomic_bool is_ending;
};

/* followers.c. Open the spans before any job is reused, and close them either way. */
bool spans_open(struct tune_target *target, rocke_error *error);
void spans_close(struct spans *spans);
struct span *span_of(const struct tune_target *target, const struct rk_job *job); /* NULL for a job outside ranges. */
double span_share_served(const struct span *span);                                /* From 0 to 1, in doublings. */

/* That of a follower's span; NULL for any other job. */
const struct rk_vendor_build *span_settled_vendor(const struct task *task);

/* Takes note of a result's interval, and sets `next` to the unstarted follower below it, or to NULL if none is due. */
bool span_follow(struct tune_target *target, const struct rk_result *result, struct rk_result **next,
                 rocke_error *error);

/* Hands the followers over to the report, once nothing more is published. */
bool spans_report(struct tune_target *target, rocke_error *error);

/* survey.c. Surveyors work ahead in the background; a step that they have not reached is surveyed when asked for. */
void survey_start(struct tune_target *target);
void survey_stop(struct spans *spans);
double survey_least_us(struct tune_target *target, const struct span *span, struct step *step);
double survey_least_prior(const struct candidate_set *set);

/* Queues the compiles of the model's favourites. If `to_screen`, they also wait for the search to take them. */
bool survey_compile_favourites(struct candidate_set *set, struct compile_queue *queue, enum compile_priority priority,
                               bool to_screen, rocke_error *error);

/* interval.c. Of the racers that are about as fast as the winner, the first gives the one that serves the most sizes.
 * The second adds the interval to a decision. If the winner fails at another size, it clears `decided`, and
 * the job's own problem is prepared again. */
int interval_prefer(struct task *task, const struct rk_racer *racers, int count, int winner);
bool interval_settle(struct task *task, struct rk_result *result, bool *decided, rocke_error *error);

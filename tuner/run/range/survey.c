/* Asks the cost model about every candidate at each step of a span. That tells where a winner will fall behind, and
 * what to compile so that followers need not wait. */
#include "core/series.h"
#include "tuner/run/session.h"

#include <math.h>

enum { COMPILED_FAVOURITES = 6, SCREENED_FAVOURITES = 3 };
static const double favourite_margin = 1.08; /* A favourite's predicted time over the least. */

double survey_least_prior(const struct candidate_set *set) {
    double least_us = 0;
    for (size_t index = 0; index < set->searched_count; index++)
        if (set->prior_us[index] > 0 && (!least_us || set->prior_us[index] < least_us))
            least_us = set->prior_us[index];
    return least_us;
}

/* The best predicted candidate whose code object is none of those `taken`; RK_NO_CANDIDATE if all take `most_us`. */
static size_t next_favourite(const struct candidate_set *set, const uint32_t *taken, int count, double most_us) {
    size_t best = RK_NO_CANDIDATE;
    for (size_t index = 0; index < set->searched_count; index++) {
        bool is_better = set->prior_us[index] > 0 && set->prior_us[index] < most_us;
        for (int at = 0; at < count; at++)
            is_better &= set->items[index].object != taken[at];
        if (is_better) {
            best = index;
            most_us = set->prior_us[index];
        }
    }
    return best;
}

bool survey_compile_favourites(struct candidate_set *set, struct compile_queue *queue, enum compile_priority priority,
                               bool to_screen, rocke_error *error) {
    double most_us = favourite_margin * survey_least_prior(set);
    uint32_t taken[COMPILED_FAVOURITES];
    for (int count = 0; count < (to_screen ? SCREENED_FAVOURITES : COMPILED_FAVOURITES); count++) {
        size_t index = next_favourite(set, taken, count, most_us);
        if (index == RK_NO_CANDIDATE)
            break;
        taken[count] = set->items[index].object;
        if (!(to_screen ? candidates_compile(set, queue, index, priority, error)
                        : candidates_queue_object(set, queue, candidate_object(set, index), priority, error)))
            return false;
    }
    return true;
}

/* A failure leaves the step without a prediction. If a follower comes to it, that reports the cause. */
static void survey(struct tune_target *target, const struct span *span, struct step *step) {
    struct rk_problem problem;
    if (!rk_problem_resize(&span->anchor->entry->problem, step->size, &problem, NULL))
        return;
    const struct candidate_setup setup = target_candidate_setup(target, &problem);
    struct candidate_set set;
    rocke_error ignored;
    if (candidates_open(&set, &setup, &ignored)) {
        step->least_us = survey_least_prior(&set);
        if (!target->session->queue.takes_turns)
            survey_compile_favourites(&set, &target->session->queue, RK_NEEDED_LATER, false, &ignored);
    }
    candidates_close(&set);
}

double survey_least_us(struct tune_target *target, const struct span *span, struct step *step) {
    pthread_mutex_lock(&step->lock);
    if (!step->is_surveyed)
        survey(target, span, step);
    step->is_surveyed = true;
    pthread_mutex_unlock(&step->lock);
    return step->least_us;
}

/* The spans go down side by side, and so does the survey: the first step of each, then the second, and so on. */
static void *survey_all(void *context) {
    struct tune_target *target = context;
    struct spans *spans = &target->spans;
    bool has_more = true;
    for (size_t depth = 0; has_more; depth++) {
        has_more = false;
        for (struct span *span = spans->list.items; span < spans->list.items + spans->list.count; span++) {
            if (depth >= span->steps.count || spans->is_ending)
                continue;
            has_more = true;
            struct step *step = &span->steps.items[depth];
            if (step->size < span->served_from && !atomic_exchange(&step->is_claimed, true))
                survey_least_us(target, span, step);
        }
    }
    return NULL;
}

/* Not on the CPU device, whose timing it would disturb. */
void survey_start(struct tune_target *target) {
    struct spans *spans = &target->spans;
    const struct compile_queue *queue = &target->session->queue;
    if (!spans->list.count || !target->pending.count || queue->takes_turns)
        return;
    while (spans->surveyor_count < MOST_SURVEYORS && spans->surveyor_count < queue->workers &&
           session_start_helper(target->session, &spans->surveyors[spans->surveyor_count], survey_all, target))
        spans->surveyor_count++;
}

void survey_stop(struct spans *spans) {
    spans->is_ending = true;
    while (spans->surveyor_count)
        pthread_join(spans->surveyors[--spans->surveyor_count], NULL);
}

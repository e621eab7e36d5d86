/* Screens the vendor's solutions in stages, the most promising first: the heuristic's, the leader's variants, all other
 * kernels, and the new leaders' variants. */
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "tuner/run/session.h"
#include "tuner/text/names.h"

#include <math.h>
#include <stdlib.h>

/* What a guided search does with each library. */
static const struct vendor_limits {
    double seconds; /* For one job. hipBLASLt has some ten times as many kernels that are worth a try. */
    /* How many times slower than our kernel its first choice may be for the search to go on; and then, its best. */
    double first_lag, best_lag;
    int leaders;      /* How many of the fastest have their variants tried. */
    double following; /* A brief job tries the heuristic's solutions only if the first takes under this times ours. */
} vendor_limits[] = {[RK_NVIDIA] = {0.2, 1.15, 1.01, 2, 0.95},
                     [RK_AMD] = {3, INFINITY, INFINITY, 4, 1.5} /* `export` wants its best solution whoever wins. */};

enum { MOST_FINALISTS = 4, MOST_ROUNDS = 3 };
static const double close_margin = 1.04; /* Screening cannot tell apart times within this factor. */

static struct rk_worker *worker_of(const struct task *task) {
    return task->thread->device->worker;
}

static bool is_exhaustive(const struct task *task) {
    return task->session->options->vendor_search == RK_VENDOR_EXHAUSTIVE;
}

static bool has_time(const struct task *task) {
    return !session_is_stopping(task->session) && rk_seconds() < task->vendor.deadline;
}

bool vendor_record_failure(struct task *task, const struct rk_solution *solution, const struct rk_outcome *outcome,
                           rocke_error *error) {
    struct session *session = task->session;
    if (outcome->verdict == RK_DECLINED || outcome->verdict == RK_UNTRIED)
        return true;
    const struct rk_journal_record record = {.kind = RK_JOURNAL_VENDOR_FAILURE,
                                             .problem = task->problem,
                                             .reason = rk_verdict_names[outcome->verdict],
                                             .detail = outcome->detail,
                                             .vendor = {task->vendor.from, *solution}};
    session->report->solutions_failed++;
    if (outcome->verdict != RK_WRONG) { /* Being less exact than our check asks is routine for a library. */
        struct rk_text *notes = &session->report->notes;
        pthread_mutex_lock(&session->lock);
        rk_text_printf(notes, "%s: %s ", rk_problem_name(task->problem).text, task->vendor.from.library);
        rk_solution_format(solution, notes);
        rk_text_printf(notes, ": %s: %s\n", record.reason, record.detail);
        pthread_mutex_unlock(&session->lock);
    }
    return rk_journal_append(task->thread->journal, &record, error);
}

/* Gives the index of the solution's trial, which it screens if it is new. */
static bool screen(struct task *task, const struct rk_solution *solution, int64_t *index, rocke_error *error) {
    struct vendor_search *search = &task->vendor;
    uint64_t key = rk_hash(solution, sizeof *solution, 0);
    if ((*index = rk_map_get(&search->tried, key)) >= 0)
        return true;
    *index = (int64_t)search->trials.count;
    if (!rk_array_append(&search->trials, error, (struct vendor_trial){.solution = *solution}) ||
        !(rk_map_set(&search->tried, key, *index) || rk_out_of_memory(error)))
        return false;
    if (rk_history_has_failed(&task->target->history, task->problem, &search->from, solution))
        return true;
    const struct rk_candidate candidate = {.kind = RK_CANDIDATE_SOLUTION, .solution = *solution};
    struct rk_outcome outcome;
    if (!rk_worker_screen(worker_of(task), &candidate, search->best_us, &outcome, error))
        return task_blame(task, THE_WORKER);
    task->session->report->solutions += outcome.verdict != RK_DECLINED;
    if (outcome.verdict != RK_PASSED)
        return vendor_record_failure(task, solution, &outcome, error);
    search->trials.items[*index].time_us = outcome.time_us;
    search->best_us = search->best_us ? fmin(search->best_us, outcome.time_us) : outcome.time_us;
    return true;
}

/* Gives a screened trial the thorough check, once. It loses its time if it fails. */
static bool verify(struct task *task, int64_t index, rocke_error *error) {
    struct vendor_search *search = &task->vendor;
    struct vendor_trial *trial = &search->trials.items[index];
    if (trial->is_verified || !trial->time_us)
        return true;
    const struct rk_candidate candidate = {.kind = RK_CANDIDATE_SOLUTION, .solution = trial->solution};
    struct rk_outcome outcome;
    if (!rk_worker_verify(worker_of(task), &candidate, &outcome, error))
        return task_blame(task, THE_WORKER);
    trial->is_verified = true;
    trial->workspace_bytes = outcome.workspace_bytes;
    memcpy(trial->name, outcome.solution_name, sizeof trial->name);
    if (outcome.verdict == RK_PASSED)
        return true;
    trial->time_us = search->best_us = 0;
    for (const struct vendor_trial *other = search->trials.items; other < search->trials.items + search->trials.count;
         other++)
        if (other->time_us && (!search->best_us || other->time_us < search->best_us))
            search->best_us = other->time_us;
    return vendor_record_failure(task, &trial->solution, &outcome, error);
}

/* Which of the trials count as leaders. */
enum field { ANY_SOLUTION, PLAIN_SOLUTIONS, OTHER_KERNELS /* Than those of the leaders ahead. */ };

static bool may_lead(const struct vendor_search *search, int64_t index, enum field field, const int64_t *ahead,
                     int count) {
    const struct rk_solution *solution = &search->trials.items[index].solution;
    for (int place = 0; place < count; place++) {
        const struct rk_solution *other = &search->trials.items[ahead[place]].solution;
        if (ahead[place] == index ||
            (field == OTHER_KERNELS && other->index == solution->index && other->tile == solution->tile))
            return false;
    }
    return search->trials.items[index].time_us && (field != PLAIN_SOLUTIONS || vendor_is_plain(solution));
}

/* The fastest trial behind the `count` leaders; -1 if there is none. */
static int64_t next_fastest(const struct vendor_search *search, enum field field, const int64_t *leaders, int count) {
    const struct vendor_trial *trials = search->trials.items;
    int64_t fastest = -1;
    for (int64_t index = 0; index < (int64_t)search->trials.count; index++)
        if (may_lead(search, index, field, leaders, count) &&
            (fastest < 0 || trials[index].time_us < trials[fastest].time_us))
            fastest = index;
    return fastest;
}

/* Sets leaders[count] to the next fastest that passes the thorough check and takes under `most_us`, or to -1. */
static bool next_verified(struct task *task, enum field field, double most_us, int64_t *leaders, int count,
                          rocke_error *error) {
    const struct vendor_search *search = &task->vendor;
    for (;;) {
        int64_t index = next_fastest(search, field, leaders, count);
        leaders[count] = index >= 0 && search->trials.items[index].time_us < most_us ? index : -1;
        if (leaders[count] < 0 || search->trials.items[index].is_verified)
            return true;
        if (!verify(task, index, error))
            return false;
    }
}

/* Release the offers either way. There are none if the library is absent or lacks the problem. */
static bool list(struct task *task, enum rk_listing listing, int64_t leader, rk_offers *offers, rocke_error *error) {
    struct vendor_search *search = &task->vendor;
    const struct rk_solution solution = leader < 0 ? (struct rk_solution){0} : search->trials.items[leader].solution;
    struct rk_outcome outcome;
    if (!rk_worker_list(worker_of(task), listing, &solution, offers, &outcome, error))
        return task_blame(task, THE_WORKER);
    if (outcome.verdict == RK_PASSED)
        search->from = outcome.vendor_build;
    return true;
}

static bool screen_listing(struct task *task, enum rk_listing listing, int64_t leader, rocke_error *error) {
    rk_offers offers = {0};
    int64_t index;
    bool fine = !has_time(task) || list(task, listing, leader, &offers, error);
    for (size_t at = 0; fine && at < offers.count && has_time(task); at++)
        fine = screen(task, &offers.items[at].solution, &index, error);
    free(offers.items);
    return fine;
}

/* Those that race however short the search is. */
static bool screen_baselines(struct task *task, rocke_error *error) {
    struct vendor_search *search = &task->vendor;
    rk_offers offers = {0};
    bool fine = list(task, RK_FIRST_CHOICE, -1, &offers, error) &&
                (!offers.count || screen(task, &offers.items[0].solution, &search->first, error));
    free(offers.items);
    const struct rk_row *row = rk_table_find(&task->target->table, task->problem);
    if (!fine || !row || !*search->from.library || !rk_same_build(&row->vendor.from, &search->from))
        return fine;
    const struct rk_vendor_row *stored = search->stored = &row->vendor;
    return (!stored->time_us || screen(task, &stored->solution, &search->incumbent, error)) &&
           (!stored->plain_us ||
            screen(task, &(struct rk_solution){.index = stored->plain_index}, &search->plain_incumbent, error));
}

/* The heuristic's solutions, and those that led in the thread's last jobs. */
static bool screen_suggestions(struct task *task, rocke_error *error) {
    const struct device_thread *thread = task->thread;
    int64_t index;
    bool fine = screen_listing(task, RK_SUGGESTIONS, -1, error);
    for (size_t at = 0; fine && at < RK_COUNT(thread->vendor_leaders) && has_time(task); at++)
        fine = at >= thread->vendor_leader_count || screen(task, &thread->vendor_leaders[at], &index, error);
    return fine;
}

/* Changes one option at a time, for as long as that gains. A fast solution that is not repeatable is found out
 * before time goes to its variants. */
static bool screen_variants(struct task *task, int leader_count, rocke_error *error) {
    const struct vendor_search *search = &task->vendor;
    int64_t leaders[MOST_FINALISTS];
    for (int round = 0; round < MOST_ROUNDS; round++, leader_count = 1) {
        if (has_time(task) && !next_verified(task, ANY_SOLUTION, INFINITY, leaders, 0, error))
            return false;
        double before_us = search->best_us;
        int count = 0;
        while (count < leader_count && (leaders[count] = next_fastest(search, OTHER_KERNELS, leaders, count)) >= 0)
            count++;
        for (int place = 0; place < count; place++)
            if (!screen_listing(task, RK_VARIANTS, leaders[place], error))
                return false;
        if (search->best_us * close_margin > before_us)
            break;
    }
    return true;
}

/* Kernels that start about as many workgroups as the leader come first. */
static int by_likeness(const void *left, const void *right, void *leader_waves) {
    const struct rk_offer *a = left, *b = right;
    float waves = *(const float *)leader_waves, least = 1e-6F;
    float lead = fabsf(logf(fmaxf(a->waves, least) / waves)) - fabsf(logf(fmaxf(b->waves, least) / waves));
    return lead != 0 ? (lead > 0 ? 1 : -1) : memcmp(&a->solution, &b->solution, sizeof a->solution);
}

static void sort_kernels(rk_offers *offers, const struct rk_solution *leader) {
    float waves = 1;
    for (const struct rk_offer *offer = offers->items; offer < offers->items + offers->count; offer++)
        if (offer->solution.index == leader->index && offer->solution.tile == leader->tile && offer->waves > 0)
            waves = offer->waves;
    qsort_r(offers->items, offers->count, sizeof *offers->items, by_likeness, &waves);
}

/* A group of like kernels is dropped once its best lags too far: by 70% after one try, 20% after six, and so on. */
struct group {
    int tried;
    double best_us;
};

static bool is_dropped(const struct group *group, double best_us) {
    return group->best_us && group->best_us > best_us * (1.1 + 0.6 / group->tried);
}

static bool screen_kernels(struct task *task, int64_t leader, rocke_error *error) {
    const struct vendor_search *search = &task->vendor;
    rk_offers offers = {0};
    struct rk_map group_index = {0};
    bool fine = !has_time(task) || list(task, RK_KERNELS, leader, &offers, error);
    struct group *groups = fine ? rk_allocate((offers.count + 1) * sizeof *groups, error) : NULL;
    fine = groups != NULL;
    if (offers.count && leader >= 0)
        sort_kernels(&offers, &search->trials.items[leader].solution);
    for (size_t at = 0; fine && at < offers.count && has_time(task); at++) {
        int64_t known = rk_map_get(&group_index, offers.items[at].group), index;
        struct group *group = &groups[known < 0 ? (int64_t)at : known];
        if (!is_exhaustive(task) && is_dropped(group, search->best_us))
            continue;
        fine = (rk_map_set(&group_index, offers.items[at].group, group - groups) || rk_out_of_memory(error)) &&
               screen(task, &offers.items[at].solution, &index, error);
        double time_us = fine ? search->trials.items[index].time_us : 0;
        group->tried += time_us > 0;
        group->best_us = time_us && (!group->best_us || time_us < group->best_us) ? time_us : group->best_us;
    }
    free(groups);
    free(offers.items);
    rk_map_free(&group_index);
    return fine;
}

static bool is_hopeless(const struct task *task, double lag) {
    return !is_exhaustive(task) && task->vendor.best_us > lag * task->candidates.best_us;
}

static bool search_widely(struct task *task, const struct vendor_limits *limits, rocke_error *error) {
    const double kernels_share = 0.7; /* Of the time left. The rest is for the variants of what they bring. */
    struct vendor_search *search = &task->vendor;
    int64_t leader;
    if (task->result->job->anchor || (task->is_brief && isfinite(limits->best_lag)))
        return search->best_us > limits->following * task->candidates.best_us || screen_suggestions(task, error);
    if (is_hopeless(task, limits->first_lag))
        return true;
    if (!screen_suggestions(task, error))
        return false;
    if (is_hopeless(task, limits->best_lag))
        return true;
    double now = rk_seconds();
    double deadline = fmin(search->deadline,
                           is_exhaustive(task) || task->session->options->budget ? INFINITY : now + limits->seconds);
    search->deadline = now + kernels_share * (deadline - now);
    if (!screen_variants(task, 1, error) || !next_verified(task, ANY_SOLUTION, INFINITY, &leader, 0, error) ||
        !screen_kernels(task, leader, error))
        return false;
    search->deadline = deadline;
    return screen_variants(task, is_exhaustive(task) ? MOST_FINALISTS : limits->leaders, error);
}

static bool add_racer(struct task *task, int64_t index, rocke_error *error) {
    struct vendor_search *search = &task->vendor;
    if (index < 0)
        return true;
    if (!verify(task, index, error))
        return false;
    for (int at = 0; at < search->racer_count; at++)
        if (search->racers[at] == index)
            return true;
    if (search->trials.items[index].time_us)
        search->racers[search->racer_count++] = index;
    return true;
}

static bool pick_racers(struct task *task, const struct vendor_limits *limits, rocke_error *error) {
    _Static_assert(MOST_FINALISTS + 4 <= MOST_VENDOR_RACERS, "the finalists, a plain one and three baselines race");
    struct vendor_search *search = &task->vendor;
    int64_t plain = -1;
    for (double most_us = INFINITY; search->racer_count < MOST_FINALISTS; search->racer_count++) {
        if (!next_verified(task, ANY_SOLUTION, most_us, search->racers, search->racer_count, error))
            return false;
        if (search->racers[search->racer_count] < 0)
            break;
        most_us = close_margin * fmin(search->best_us, limits->best_lag * task->candidates.best_us);
    }
    return (!vendor_has_plain(&search->from) || next_verified(task, PLAIN_SOLUTIONS, INFINITY, &plain, 0, error)) &&
           add_racer(task, plain, error) && add_racer(task, search->first, error) &&
           add_racer(task, search->incumbent, error) && add_racer(task, search->plain_incumbent, error);
}

static void remember_leader(struct device_thread *thread, const struct rk_solution *leader) {
    for (size_t at = 0; at < RK_COUNT(thread->vendor_leaders) && at < thread->vendor_leader_count; at++)
        if (memcmp(&thread->vendor_leaders[at], leader, sizeof *leader) == 0)
            return;
    thread->vendor_leaders[thread->vendor_leader_count++ % RK_COUNT(thread->vendor_leaders)] = *leader;
}

bool vendor_search_run(struct task *task, rocke_error *error) {
    struct vendor_search *search = &task->vendor;
    int effort = target_vendor_effort(task->target);
    if (search->is_done || !effort || span_settled_vendor(task))
        return true;
    const struct vendor_limits *limits = &vendor_limits[task->result->target->arch->vendor];
    double start = rk_seconds();
    *search = (struct vendor_search){.is_done = true,
                                     .deadline = task->deadline - task_decide_seconds(task),
                                     .first = -1,
                                     .incumbent = -1,
                                     .plain_incumbent = -1};
    if (!screen_baselines(task, error))
        return false;
    if (!*search->from.library)
        return true;
    const struct rk_problem_history *past = rk_history_find(&task->target->history, task->problem);
    bool was_searched = task->searched && search->stored && past->decision->record.vendor_effort >= effort;
    bool fine = (was_searched || search_widely(task, limits, error)) && pick_racers(task, limits, error);
    if (fine && search->racer_count)
        remember_leader(task->thread, &search->trials.items[search->racers[0]].solution);
    task->session->report->vendor_microseconds += (int64_t)(1e6 * (rk_seconds() - start));
    return fine;
}

void vendor_search_free(struct vendor_search *search) {
    free(search->trials.items);
    rk_map_free(&search->tried);
}

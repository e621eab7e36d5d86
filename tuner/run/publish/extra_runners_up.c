/* Keeps each job's contenders, and after the last job ships those that best serve the shapes without a row. */
#include "core/base/numbers.h"
#include "core/record.h"
#include "tuner/run/session.h"
#include "tuner/tables/edit.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_EXTRAS = 40, ROWS_PER_EXTRA = 2, RUNNERS_UP_PER_JOB = 96, MOST_RUNNERS_UP = 100000 };

static const double greatest_lag = 1.2;
static const double share_of_run = 0.04; /* The most time that choosing and checking may add. */

/* A shape that has a row already brings no spares, so that retuning leaves the table as it is. */
static bool is_new(const struct tune_target *target, const struct rk_problem *problem) {
    const struct rk_row *row = rk_table_find(&target->table, problem);
    return !row || !rk_row_is_current(row, target->identity.target.arch);
}

bool runners_up_note(struct device_thread *thread, rocke_error *error) {
    struct tune_target *target = thread->target;
    const struct candidate_set *set = &thread->current->candidates;
    const struct rk_problem *problem = set->setup.query.problem;
    size_t leaders[RUNNERS_UP_PER_JOB];
    int count = is_new(target, problem) ? candidates_fastest(set, leaders, RUNNERS_UP_PER_JOB) : 0;
    bool fine = true;
    pthread_mutex_lock(&target->session->lock);
    for (int place = 0; fine && place < count && target->runners_up.count < MOST_RUNNERS_UP; place++) {
        struct rk_runner_up runner_up = {problem, *candidate_config(set, leaders[place]),
                                         (float)(set->items[leaders[place]].time_us / set->best_us)};
        if (runner_up.lag < greatest_lag && (fine = rk_array_add(&target->runners_up)))
            target->runners_up.items[target->runners_up.count - 1] = runner_up;
    }
    pthread_mutex_unlock(&target->session->lock);
    return fine || rk_out_of_memory(error);
}

bool runners_up_exclude(struct device_thread *thread, size_t index, rocke_error *error) {
    struct tune_target *target = thread->target;
    const struct candidate_set *set = &thread->current->candidates;
    pthread_mutex_lock(&target->session->lock);
    bool fine = rk_map_set(&target->excluded, rk_build_hash(set->setup.query.problem, candidate_config(set, index)), 0);
    pthread_mutex_unlock(&target->session->lock);
    return fine || rk_out_of_memory(error);
}

static void drop_excluded(struct tune_target *target) {
    size_t kept = 0;
    for (size_t index = 0; index < target->runners_up.count; index++) {
        const struct rk_runner_up *runner_up = &target->runners_up.items[index];
        if (rk_map_get(&target->excluded, rk_build_hash(runner_up->problem, &runner_up->config)) < 0)
            target->runners_up.items[kept++] = *runner_up;
    }
    target->runners_up.count = kept;
}

/* The class's spares of an older source make way. Returns how many are left. */
static int drop_stale(const struct tune_target *target, struct rk_table *table, uint64_t class) {
    size_t kept = 0;
    int left = 0;
    for (size_t index = 0; index < table->spares.count; index++) {
        const struct rk_row *row = &table->spares.items[index];
        bool is_own = row->config.kernel && rk_problem_class(&row->problem) == class;
        if (is_own && !rk_row_is_current(row, target->identity.target.arch))
            continue;
        left += is_own;
        table->spares.items[kept++] = *row;
    }
    table->spares.count = kept;
    return left;
}

static int count_new_rows(const struct tune_target *target, uint64_t class) {
    int count = 0;
    for (const struct rk_result *result = target->results; result < target->results + target->result_count; result++)
        count += result->state == RK_TUNED && rk_problem_class(&result->job->entry->problem) == class &&
                 is_new(target, &result->job->entry->problem);
    return count;
}

static bool choose(struct tune_target *target, uint64_t class, int most, rk_extras *extras, rocke_error *error) {
    struct rk_table table = {0};
    bool fine = rk_folder_read_table(target->session->options->folder, target->session->jobs->family,
                                     &target->identity.target, &table, error);
    most = (int)rk_min(most, MOST_EXTRAS - drop_stale(target, &table, class));
    fine = fine && rk_cover_plan(&table, &target->model, class, &target->runners_up, most, extras, error);
    rk_table_free(&table);
    return fine;
}

static bool find_object(struct tune_target *target, const struct rk_extra *extra, struct rk_object *object) {
    struct compile_queue *queue = &target->session->queue;
    int ticket = compile_queue_find(queue, compile_key(&extra->problem, &extra->config, target->identity.target.arch));
    return ticket >= 0 && rk_compile_state(queue->pool, ticket) == RK_COMPILE_DONE &&
           rk_compile_wait(queue->pool, ticket, object, NULL);
}

static void keep_passing(struct tune_target *target, struct rk_worker *worker, double deadline, rk_extras *extras) {
    size_t kept = 0;
    for (size_t index = 0; index < extras->count && rk_seconds() < deadline && !session_is_stopping(target->session);
         index++) {
        struct rk_object object;
        if (find_object(target, &extras->items[index], &object) && extra_passes(worker, &extras->items[index], &object))
            extras->items[kept++] = extras->items[index];
    }
    extras->count = kept;
}

static bool ship(struct tune_target *target, uint64_t class, const rk_extras *extras, rocke_error *error) {
    struct rk_table_edit edit;
    if (!rk_edit_begin(&edit, target->session->options->folder, target->session->jobs->family, &target->identity.target,
                       error))
        return false;
    drop_stale(target, &edit.table, class);
    bool fine = true;
    for (size_t index = 0; fine && index < extras->count; index++) {
        struct rk_object object;
        fine = !find_object(target, &extras->items[index], &object) ||
               extra_add(&edit, &extras->items[index], &object, error);
    }
    rk_faults_mark(&target->history.faults, &edit.table);
    return rk_edit_end(&edit, fine, error);
}

static bool ship_class(struct tune_target *target, struct rk_worker *worker, uint64_t class, double deadline,
                       rocke_error *error) {
    rk_extras extras = {0};
    int most = count_new_rows(target, class) / ROWS_PER_EXTRA;
    bool fine = most == 0 || choose(target, class, most, &extras, error);
    if (fine)
        keep_passing(target, worker, deadline, &extras);
    fine = fine && (extras.count == 0 || ship(target, class, &extras, error));
    free(extras.items);
    return fine;
}

bool runners_up_ship(struct tune_target *target, struct rk_worker *worker, rocke_error *error) {
    const struct rk_run_options *options = target->session->options;
    double now = rk_seconds(), deadline = now + share_of_run * (now - options->started);
    if (options->budget)
        deadline = fmin(deadline, options->started + options->budget);
    drop_excluded(target);
    struct rk_map done = {0};
    bool fine = true;
    for (size_t index = 0; fine && !options->setting_count && index < target->runners_up.count &&
                           rk_seconds() < deadline && !session_is_stopping(target->session);
         index++) {
        uint64_t class = rk_problem_class(target->runners_up.items[index].problem);
        if (rk_map_get(&done, class) < 0)
            fine = (rk_map_set(&done, class, 0) || rk_out_of_memory(error)) &&
                   ship_class(target, worker, class, deadline, error);
    }
    rk_map_free(&done);
    return fine;
}

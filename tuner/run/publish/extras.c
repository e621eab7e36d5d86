/* Ships extra kernels: ones that won no row, but that librocke may choose for an untuned shape. Tables list them under
 * "spares". They are default configurations (plan/extras.h) and runners-up (plan/cover.h). One that does not compile
 * or pass the thorough check is left out, which is no error. */
#include "core/base/numbers.h"
#include "library/tables/folder.h"
#include "tuner/run/session.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_EXTRAS = 40 /* In a class of problems. */, ROWS_PER_EXTRA = 2 };
enum { RUNNERS_UP_PER_JOB = 96, MOST_RUNNERS_UP = 100000 };
enum { OWN_TICKET = RK_SUPPORT_COUNT, TICKETS }; /* An extra kernel's ticket follows those of its support kernels. */

static const double greatest_lag = 1.2;  /* A runner-up's time over the winner's. */
static const double share_of_run = 0.04; /* The most time that choosing and checking runners-up may add. */

static bool passes(struct tune_target *target, struct rk_worker *worker, const struct rk_extra *extra) {
    struct compile_queue *queue = &target->session->queue;
    int ticket =
        rk_compile_find(queue->pool, rk_compile_key(&extra->problem, &extra->config, target->identity.target.arch));
    struct rk_candidate candidate = {.kind = RK_CANDIDATE_KERNEL, .config = extra->config};
    struct rk_object object;
    struct rk_outcome outcome;
    return ticket >= 0 && rk_compile_state(queue->pool, ticket) == RK_COMPILE_DONE &&
           rk_compile_wait(queue->pool, ticket, &object, NULL) && !object.resources.spills &&
           rk_path(candidate.path, NULL, "%s", object.path) && rk_worker_prepare(worker, &extra->checked_on, NULL) &&
           rk_worker_verify(worker, &candidate, &outcome, NULL) && outcome.verdict == RK_PASSED;
}

static bool check_and_publish(struct tune_target *target, struct rk_worker *worker, rk_extras *extras, double deadline,
                              rocke_error *error) {
    size_t kept = 0;
    for (size_t at = 0; at < extras->count && rk_seconds() < deadline && !session_is_stopping(target->session); at++)
        if (passes(target, worker, &extras->items[at]))
            extras->items[kept++] = extras->items[at];
    extras->count = kept;
    return kept == 0 || publish_extras(target, extras, error);
}

static bool is_shipped(const struct tune_target *target, const struct rk_extra *extra) {
    uint64_t build = rk_build_hash(&extra->problem, &extra->config);
    for (size_t index = 0; index < target->table.extras.count; index++) {
        const struct rk_row *row = &target->table.extras.items[index];
        if (rk_row_is_current(row, target->identity.target.arch) &&
            rk_build_hash(&row->problem, &row->config) == build && target_has_object(target, row))
            return true;
    }
    return false;
}

static bool queue_default(struct tune_target *target, const struct rk_extra *extra, int tickets[TICKETS],
                          rocke_error *error) {
    struct compile_queue *queue = &target->session->queue;
    const struct rk_arch *arch = target->identity.target.arch;
    tickets[OWN_TICKET] = rk_compile_submit(queue->pool, &extra->problem, &extra->config, arch, RK_NEEDED_LAST, error);
    return tickets[OWN_TICKET] >= 0 &&
           compile_queue_add_support(queue, &extra->problem, arch, RK_NEEDED_LAST, tickets, error);
}

bool extras_plan(struct tune_target *target, int target_index, rocke_error *error) {
    const struct session *session = target->session;
    rk_extras *extras = &target->extra_defaults;
    /* A user who narrows the space with --set may want the other kernels kept out. */
    bool fine = session->options->setting_count > 0 ||
                rk_extras_plan_defaults(session->jobs, target_index, session->options->space, extras, error);
    size_t kept = 0;
    for (size_t index = 0; fine && index < extras->count; index++) {
        if (is_shipped(target, &extras->items[index]))
            continue;
        extras->items[kept] = extras->items[index];
        fine = queue_default(target, &extras->items[kept++], (int[TICKETS]){0}, error);
    }
    extras->count = kept;
    return fine;
}

/* Waits for the compiles, unless the budget has run out. True if the reference is there to check the kernel with. */
static bool await_compiles(struct session *session, const int tickets[TICKETS]) {
    struct rk_object object;
    for (int index = 0; index < TICKETS && rk_seconds() > session_deadline(session); index++)
        if (tickets[index] >= 0 && rk_compile_state(session->queue.pool, tickets[index]) != RK_COMPILE_DONE)
            return false;
    compile_queue_wait(&session->queue, tickets, TICKETS);
    return rk_compile_wait(session->queue.pool, tickets[RK_SUPPORT_REFERENCE], &object, NULL);
}

/* True if the run has a winner, and the default did not fail on any problem of this class. */
static bool trusts_defaults(const struct tune_target *target, uint64_t class) {
    bool any_decided = false;
    for (const struct rk_result *result = target->results; result < target->results_end; result++) {
        if (!rk_result_is_decided(result))
            continue;
        any_decided = true;
        if (!result->decision.record.default_us && rk_problem_class(&result->job->entry->problem) == class)
            return false;
    }
    return any_decided;
}

static bool ship_defaults(struct tune_target *target, struct rk_worker *worker, rocke_error *error) {
    rk_extras *extras = &target->extra_defaults;
    size_t kept = 0;
    for (size_t index = 0; index < extras->count && !session_is_stopping(target->session); index++) {
        int tickets[TICKETS];
        if (!trusts_defaults(target, rk_problem_class(&extras->items[index].problem)))
            continue;
        if (!queue_default(target, &extras->items[index], tickets, error))
            return false;
        if (await_compiles(target->session, tickets))
            extras->items[kept++] = extras->items[index];
    }
    extras->count = kept;
    return check_and_publish(target, worker, extras, INFINITY, error);
}

/* Only a problem that is new to the table brings runners-up, so that retuning leaves the table unchanged. */
static bool is_new(const struct tune_target *target, const struct rk_problem *problem) {
    const struct rk_row *row = rk_table_find(&target->table, problem);
    return !row || !rk_row_is_current(row, target->identity.target.arch);
}

bool extras_note_runners_up(struct task *task, rocke_error *error) {
    rk_runners_up *runners_up = &task->target->runners_up;
    const struct candidate_set *set = &task->candidates;
    size_t fastest[RUNNERS_UP_PER_JOB];
    bool is_wanted = !task->session->options->setting_count && is_new(task->target, task->problem), fine = true;
    int count = is_wanted ? candidates_fastest(set, fastest, RUNNERS_UP_PER_JOB) : 0;
    pthread_mutex_lock(&task->session->lock);
    for (int place = 0; fine && place < count && runners_up->count < MOST_RUNNERS_UP; place++) {
        struct rk_runner_up runner_up = {task->problem, *candidate_config(set, fastest[place]),
                                         (float)(set->items[fastest[place]].time_us / set->best_us)};
        fine = runner_up.lag >= greatest_lag || rk_array_append(runners_up, error, runner_up);
    }
    pthread_mutex_unlock(&task->session->lock);
    return fine;
}

static bool choose_runners_up(struct tune_target *target, uint64_t class, rk_extras *extras, rocke_error *error) {
    int new_rows = 0, room = MOST_EXTRAS;
    for (const struct rk_result *result = target->results; result < target->results_end; result++)
        new_rows += result->state == RK_TUNED && rk_problem_class(&result->job->entry->problem) == class &&
                    is_new(target, &result->job->entry->problem);
    if (new_rows < ROWS_PER_EXTRA)
        return true;
    struct rk_table table;
    bool fine = rk_folder_read_table(target->session->options->folder, target->table.family, &target->table.target,
                                     &table, error);
    for (size_t index = 0; index < table.extras.count; index++)
        room -= rk_problem_class(&table.extras.items[index].problem) == class;
    fine = fine && rk_cover_plan(&table, &target->model, class, &target->runners_up,
                                 (int)rk_min(new_rows / ROWS_PER_EXTRA, room), extras, error);
    rk_table_free(&table);
    return fine;
}

static bool ship_runners_up(struct tune_target *target, struct rk_worker *worker, rocke_error *error) {
    struct session *session = target->session;
    rk_runners_up *runners_up = &target->runners_up;
    double now = rk_seconds();
    double deadline = fmin(now + share_of_run * (now - session->options->started), session_deadline(session));
    size_t kept = 0;
    for (struct rk_runner_up *item = runners_up->items; item < runners_up->items + runners_up->count; item++)
        if (rk_map_get(&target->excluded, rk_build_hash(item->problem, &item->config)) < 0)
            runners_up->items[kept++] = *item;
    runners_up->count = kept;
    struct rk_map classes_done = {0};
    bool fine = true;
    for (size_t at = 0; fine && at < kept && rk_seconds() < deadline && !session_is_stopping(session); at++) {
        uint64_t class = rk_problem_class(runners_up->items[at].problem);
        rk_extras extras = {0};
        if (rk_map_get(&classes_done, class) < 0)
            fine = (rk_map_set(&classes_done, class, 0) || rk_out_of_memory(error)) &&
                   choose_runners_up(target, class, &extras, error) &&
                   check_and_publish(target, worker, &extras, deadline, error);
        free(extras.items);
    }
    rk_map_free(&classes_done);
    return fine;
}

bool extras_ship(struct tune_target *target, struct rk_worker *worker, rocke_error *error) {
    return ship_defaults(target, worker, error) && ship_runners_up(target, worker, error);
}

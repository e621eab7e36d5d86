/* Gets a job ready to be searched: lists its candidates, limits its compiles and queues the first ones. On a GPU that
 * happens while the job before it is being timed. */
#include "core/base/numbers.h"
#include "tuner/run/session.h"

#include <math.h>

static void *open_candidates(void *context) {
    struct task *task = context;
    task->opened = candidates_open(&task->candidates, &task->setup, &task->open_error);
    task->open_done = true;
    return NULL;
}

void task_open(struct device_thread *thread, struct task *task, struct rk_result *result, bool in_background) {
    struct tune_target *target = thread->target;
    struct session *session = target->session;
    const struct rk_problem *problem = &result->job->entry->problem;
    const struct rk_row *row = rk_table_find(&target->table, problem);
    *task = (struct task){result,
                          thread,
                          target,
                          session,
                          problem,
                          .limits = session->limits,
                          .most_picks = session->most_picks,
                          .deadline = INFINITY};
    task->searched = target_has_searched(target, result->job);
    task->setup = target_candidate_setup(target, problem);
    task->has_row = row && row->config.kernel;
    task->setup.incumbent = task->has_row ? &row->config : result->job->above;
    task->is_brief = session_is_brief(session, result->job);
    if (task->is_brief) {
        task->limits = session->brief_limits;
        task->most_picks = rk_min(task->most_picks, task->limits->most_picks);
    }
    task->has_opener = in_background && session_start_helper(session, &task->opener, open_candidates, task);
}

static void join_opener(struct task *task) {
    if (task->has_opener)
        pthread_join(task->opener, NULL);
    task->has_opener = false;
}

void task_close(struct task *task) {
    join_opener(task);
    candidates_close(&task->candidates);
    vendor_search_free(&task->vendor);
    *task = (struct task){0};
}

/* `struct effort_limits` explains the rule. */
static bool limit_compiles(struct task *task, rocke_error *error) {
    struct device_thread *thread = task->thread;
    const struct compile_queue *queue = &task->session->queue;
    const struct effort_limits *limits = task->session->limits;
    uint64_t class = rk_problem_class(task->problem);
    int64_t place = rk_max(rk_map_get(&thread->class_counts, class), 0) + 1;
    int64_t most = rk_max((int64_t)(limits->first_compiles / sqrt((double)place)), limits->least_compiles);
    if (queue->takes_turns) /* Timing pauses as long for one compile as for one on each core. */
        most = rk_round_up(most, queue->workers);
    else if (thread->idle_seconds > limits->wait_seconds + limits->wait_seconds_per_job * (double)thread->jobs_begun)
        most = rk_max(most / 4, limits->least_compiles / 3);
    thread->jobs_begun++;
    task->most_compiles = task->session->uses_default_effort ? most : INT64_MAX;
    return rk_map_set(&thread->class_counts, class, place) || rk_out_of_memory(error);
}

static uint64_t streak_key(const struct task *task, const struct rk_kernel *kernel) {
    return rk_problem_class(task->problem) + (uintptr_t)kernel;
}

static int64_t losing_streak(const struct task *task, const struct rk_kernel *kernel) {
    return rk_max(rk_map_get(&task->thread->losing_streaks, streak_key(task, kernel)), 0);
}

/* Each job in a row that a kernel loses halves the search's wish to compile more of it. Its code objects that exist
 * already are tried as usual. */
static void weigh_kernels(struct task *task) {
    const float least_weight = 0.002f;
    struct candidate_set *set = &task->candidates;
    for (struct code_object *object = set->objects.items; object < set->objects.items + set->objects.count; object++) {
        int64_t streak = losing_streak(task, candidate_config(set, object->first)->kernel);
        object->compile_weight = fmaxf(ldexpf(1, -(int)streak), least_weight);
    }
}

bool task_update_streaks(struct task *task, rocke_error *error) {
    const double close = 1.02; /* A time within this factor of the best ends its kernel's streak. */
    const struct candidate_set *set = &task->candidates;
    for (const struct rk_kernel *const *kernel = task->problem->family->kernels; *kernel; kernel++) {
        int64_t streak = losing_streak(task, *kernel) + 1;
        for (size_t index = 0; streak && index < set->expansion.configs.count; index++) {
            float time_us = set->items[index].time_us;
            if (time_us > 0 && time_us < close * set->best_us && candidate_config(set, index)->kernel == *kernel)
                streak = 0;
        }
        if (!rk_map_set(&task->thread->losing_streaks, streak_key(task, *kernel), streak))
            return rk_out_of_memory(error);
    }
    return true;
}

static bool queue_baseline(struct task *task, size_t index, enum compile_priority priority, rocke_error *error) {
    return index == RK_NO_CANDIDATE || task->candidates.items[index].tried ||
           candidates_compile(&task->candidates, &task->session->queue, index, priority, error);
}

void task_recall(struct task *task) {
    int64_t count = candidates_recall(&task->candidates, &task->target->history);
    task->recalled += count;
    task->session->report->reused += task->target->is_extending ? 0 : count;
}

static bool start_search(struct task *task, rocke_error *error) {
    const struct rk_run_options *options = task->session->options;
    const struct rk_search_setup search = {
        .experience = task->thread->experience, .strategy = options->strategy, .seed = options->seed};
    if (!candidates_start_search(&task->candidates, search, error) || (!task->is_brief && !limit_compiles(task, error)))
        return false;
    if (search.strategy == RK_GUIDED)
        weigh_kernels(task);
    task_recall(task);
    if (task->result->job->anchor) /* A follower has the winner above for its baseline. */
        task->candidates.default_index = RK_NO_CANDIDATE;
    task->begun = true;
    return !task->is_brief || task->searched ||
           survey_compile_favourites(&task->candidates, &task->session->queue, RK_NEEDED_SOON, true, error);
}

bool task_begin(struct task *task, enum compile_priority priority, rocke_error *error) {
    struct compile_queue *queue = &task->session->queue;
    struct candidate_set *set = &task->candidates;
    join_opener(task);
    if (!task->open_done)
        open_candidates(task);
    if (!task->opened)
        return rk_fail_as(error, &task->open_error);
    if (task->begun && task->turns == 1)
        set->compiles /= 2; /* Those before its first turn ran on idle compilers, so they count half. */
    bool fine =
        (task->begun || start_search(task, error)) &&
        compile_queue_add_support(queue, task->problem, task->result->target->arch, priority, task->support, error) &&
        candidates_find_compiled(set, queue, error) && queue_baseline(task, set->default_index, priority, error) &&
        queue_baseline(task, set->incumbent_index, priority, error);
    /* Queueing a compile again raises its priority. */
    for (size_t at = 0; fine && at < set->waiting.count; at++)
        fine = candidates_compile(set, queue, set->waiting.items[at], rk_min(priority, RK_NEEDED_SOON), error);
    return fine;
}

bool task_compile_ahead(struct task *task, rocke_error *error) {
    if (!task || !task->open_done || !task->opened || task->searched)
        return true;
    struct compile_queue *queue = &task->session->queue;
    struct candidate_set *set = &task->candidates;
    if (rk_compile_pending(queue->pool) >= queue->workers)
        return true;
    if (!task->begun && !task_begin(task, RK_NEEDED_LATER, error))
        return false;
    /* These picks are made without any time of this problem, so they get half of --evals at most. */
    int64_t most = rk_min(task->most_compiles, 2 * queue->workers), evaluations = task->session->options->evaluations;
    if (evaluations)
        most = rk_min(most, evaluations / 2 - set->tried);
    size_t index;
    while (set->compiles < most && rk_compile_pending(queue->pool) < queue->workers) {
        if (!candidates_ask(set, 1, 0, &index)) {
            set->compiles = most;
            break;
        }
        set->picks++;
        if (!candidates_compile(set, queue, index, RK_NEEDED_LATER, error))
            return false;
    }
    return true;
}

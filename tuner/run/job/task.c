/* Gets a job ready, ahead of its turn where the device is no CPU. */
#include "core/base/numbers.h"
#include "tuner/run/job/effort.h"
#include "tuner/run/session.h"

#include <math.h>

static void *open_candidates(void *context) {
    struct task *task = context;
    task->opened = candidates_open(&task->candidates, &task->setup, &task->error);
    task->open_done = true;
    return NULL;
}

void task_start(struct device_thread *thread, struct task *task, struct rk_result *result, bool in_background) {
    const struct tune_target *target = thread->target;
    const struct rk_run_options *options = target->session->options;
    const struct rk_problem *problem = &result->job->entry->problem;
    const struct rk_row *row = rk_table_find(&target->table, problem);
    *task = (struct task){.result = result, .deadline = INFINITY};
    task->searched = target_has_searched(target, rk_history_find(&target->history, problem));
    task->setup = (struct candidate_setup){.space = options->space,
                                           .query = {.problem = problem,
                                                     .target = *result->target,
                                                     .settings = options->settings,
                                                     .setting_count = options->setting_count},
                                           .model = &target->model,
                                           .incumbent = row && row->config.kernel ? &row->config : NULL};
    pthread_attr_t attributes;
    if (in_background && pthread_attr_init(&attributes) == 0) {
        pthread_attr_setaffinity_np(&attributes, sizeof(cpu_set_t), &target->session->devices->compile_cpus);
        task->has_opener = pthread_create(&task->opener, &attributes, open_candidates, task) == 0;
        pthread_attr_destroy(&attributes);
    }
}

static void join_opener(struct task *task) {
    if (task->has_opener)
        pthread_join(task->opener, NULL);
    task->has_opener = false;
}

void task_close(struct task *task) {
    join_opener(task);
    candidates_close(&task->candidates);
    *task = (struct task){0};
}

static bool limit_compiles(struct device_thread *thread, struct task *task, rocke_error *error) {
    const struct session *session = thread->target->session;
    const struct rk_run_options *options = session->options;
    const struct effort_limits *limits = effort_limits_of(task->result->target->arch);
    uint64_t class = rk_problem_class(task->setup.query.problem);
    int64_t place = rk_max(rk_map_get(&thread->class_counts, class), 0) + 1;
    task->most_compiles = rk_max((int64_t)(limits->first_compiles / sqrt((double)place)), limits->least_compiles);
    if (session->queue.takes_turns) /* A turn takes as long for one compile as for one on each core. */
        task->most_compiles = rk_round_up(task->most_compiles, session->queue.workers);
    else if (thread->idle_seconds > limits->patience + limits->patience_per_job * (double)thread->begun)
        task->most_compiles = rk_max(task->most_compiles / 4, limits->least_compiles / 3);
    thread->begun++;
    if (options->strategy != RK_GUIDED || options->evaluations || options->budget)
        task->most_compiles = INT64_MAX;
    return rk_map_set(&thread->class_counts, class, place) || rk_out_of_memory(error);
}

static uint64_t streak_key(const struct task *task, const struct rk_kernel *kernel) {
    return rk_problem_class(task->setup.query.problem) + (uintptr_t)kernel;
}

/* A kernel that keeps losing to another gets ever fewer compiles. What is compiled of it is still tried. */
static void weigh_kernels(const struct device_thread *thread, struct task *task) {
    const float least_weight = 0.002f;
    struct candidate_set *set = &task->candidates;
    for (size_t index = 0; index < set->objects.count; index++) {
        struct code_object *object = &set->objects.items[index];
        int64_t streak =
            rk_map_get(&thread->losing_streaks, streak_key(task, candidate_config(set, object->first)->kernel));
        object->compile_weight = fmaxf(ldexpf(1, -(int)rk_max(streak, 0)), least_weight);
    }
}

bool task_learn(struct device_thread *thread, rocke_error *error) {
    const double close = 1.02;
    const struct task *task = thread->current;
    const struct candidate_set *set = &task->candidates;
    for (const struct rk_kernel *const *kernel = task->setup.query.problem->family->kernels; *kernel; kernel++) {
        int64_t streak = rk_max(rk_map_get(&thread->losing_streaks, streak_key(task, *kernel)), 0) + 1;
        for (size_t index = 0; streak && index < set->expansion.configs.count; index++) {
            float time_us = set->items[index].time_us;
            if (time_us > 0 && time_us < close * set->best_us && candidate_config(set, index)->kernel == *kernel)
                streak = 0;
        }
        if (!rk_map_set(&thread->losing_streaks, streak_key(task, *kernel), streak))
            return rk_out_of_memory(error);
    }
    return true;
}

static bool queue_baseline(struct task *task, struct compile_queue *queue, size_t index, enum compile_priority priority,
                           rocke_error *error) {
    return index == RK_NO_CANDIDATE || task->candidates.items[index].tried ||
           candidates_compile(&task->candidates, queue, index, priority, error);
}

void task_recall(struct device_thread *thread, struct task *task) {
    int64_t count = candidates_recall(&task->candidates, &thread->target->history);
    task->recalled += count;
    thread->reused += thread->target->is_extending ? 0 : count;
}

bool task_begin(struct device_thread *thread, struct task *task, enum compile_priority priority, rocke_error *error) {
    struct session *session = thread->target->session;
    struct candidate_set *set = &task->candidates;
    join_opener(task);
    if (!task->open_done)
        open_candidates(task);
    if (!task->opened)
        return rk_fail(error, task->error.status, "%s", task->error.message);
    if (task->begun && task->turns == 1)
        set->compiles /= 2; /* Orders that were placed ahead took only idle compilers, and count half. */
    if (!task->begun) {
        struct rk_search_setup search = {
            .experience = thread->experience, .strategy = session->options->strategy, .seed = session->options->seed};
        if (!candidates_start_search(set, search, error) || !limit_compiles(thread, task, error))
            return false;
        if (search.strategy == RK_GUIDED)
            weigh_kernels(thread, task);
        task_recall(thread, task);
        task->begun = true;
    }
    /* Ordering again raises the priority of what was ordered ahead. */
    bool fine = compile_queue_add_support(&session->queue, set->setup.query.problem, task->result->target->arch,
                                          priority, task->support, error) &&
                candidates_find_compiled(set, &session->queue, error) &&
                queue_baseline(task, &session->queue, set->default_index, priority, error) &&
                queue_baseline(task, &session->queue, set->incumbent_index, priority, error);
    for (size_t at = 0; fine && at < set->waiting.count; at++)
        fine =
            candidates_compile(set, &session->queue, set->waiting.items[at], rk_min(priority, RK_NEEDED_SOON), error);
    return fine;
}

bool task_look_ahead(struct device_thread *thread, rocke_error *error) {
    struct task *task = thread->ahead;
    struct session *session = thread->target->session;
    struct compile_queue *queue = &session->queue;
    if (!task || !task->open_done || !task->opened || task->searched ||
        rk_compile_pending(queue->pool) >= queue->workers)
        return true;
    if (!task->begun && !task_begin(thread, task, RK_NEEDED_LATER, error))
        return false;

    int64_t most = rk_min(task->most_compiles, 2 * queue->workers);
    if (session->options->evaluations)
        most = rk_min(most, session->options->evaluations / 2 - task->candidates.tried);
    size_t index;
    while (task->candidates.compiles < most && rk_compile_pending(queue->pool) < queue->workers) {
        if (!candidates_ask(&task->candidates, 1, 0, &index)) {
            task->candidates.compiles = most;
            break;
        }
        task->candidates.picks++;
        if (!candidates_compile(&task->candidates, queue, index, RK_NEEDED_LATER, error))
            return false;
    }
    return true;
}

/* Gets a job ready, ahead of its turn where the device is no CPU. */
#include "core/base/numbers.h"
#include "tuner/run/job/effort.h"
#include "tuner/run/session.h"

#include <math.h>

static void *open_study(void *context) {
    struct task *task = context;
    task->opened = rk_study_open(&task->study, &task->setup, &task->error);
    task->scouted = true;
    return NULL;
}

void task_start(struct lane *lane, struct task *task, struct rk_result *result, bool in_background) {
    const struct site *site = lane->site;
    const struct rk_run_options *options = site->session->options;
    const struct rk_problem *problem = &result->job->entry->problem;
    const struct rk_row *row = rk_table_find(&site->table, problem);
    *task = (struct task){.result = result, .deadline = INFINITY};
    task->settled = site_is_settled(site, rk_history_find(&site->history, problem));
    task->setup = (struct rk_study_setup){.space = options->space,
                                          .query = {.problem = problem,
                                                    .target = *result->target,
                                                    .settings = options->settings,
                                                    .setting_count = options->setting_count},
                                          .model = &site->model,
                                          .incumbent = row && row->config.kernel ? &row->config : NULL};
    pthread_attr_t attributes;
    if (in_background && pthread_attr_init(&attributes) == 0) {
        pthread_attr_setaffinity_np(&attributes, sizeof(cpu_set_t), &site->session->crew->compile_cpus);
        task->scouting = pthread_create(&task->scout, &attributes, open_study, task) == 0;
        pthread_attr_destroy(&attributes);
    }
}

static void join_scout(struct task *task) {
    if (task->scouting)
        pthread_join(task->scout, NULL);
    task->scouting = false;
}

void task_close(struct task *task) {
    join_scout(task);
    rk_study_close(&task->study);
    *task = (struct task){0};
}

static bool ration_orders(struct lane *lane, struct task *task, rocke_error *error) {
    const struct session *session = lane->site->session;
    const struct rk_run_options *options = session->options;
    const struct rk_habit *habit = rk_habit_of(task->result->target->arch);
    uint64_t class = rk_problem_class(task->setup.query.problem);
    int64_t place = rk_max(rk_map_get(&lane->class_counts, class), 0) + 1;
    task->most_orders = rk_max((int64_t)(habit->first_orders / sqrt((double)place)), habit->least_orders);
    if (session->forge.takes_turns) /* A turn takes as long for one compile as for one on each core. */
        task->most_orders = rk_round_up(task->most_orders, session->forge.workers);
    else if (lane->idle_seconds > habit->patience + habit->patience_per_job * (double)lane->begun)
        task->most_orders = rk_max(task->most_orders / 4, habit->least_orders / 3);
    lane->begun++;
    if (options->strategy != RK_GUIDED || options->evaluations || options->budget)
        task->most_orders = INT64_MAX;
    return rk_map_set(&lane->class_counts, class, place) || rk_out_of_memory(error);
}

static uint64_t drought_key(const struct task *task, const struct rk_kernel *kernel) {
    return rk_problem_class(task->setup.query.problem) + (uintptr_t)kernel;
}

/* A kernel that keeps losing to another gets ever fewer compiles. What is compiled of it is still tried. */
static void favour_kernels(const struct lane *lane, struct task *task) {
    const float least_favour = 0.002f;
    struct rk_study *study = &task->study;
    for (size_t index = 0; index < study->objects.count; index++) {
        struct rk_study_object *object = &study->objects.items[index];
        int64_t drought = rk_map_get(&lane->droughts, drought_key(task, rk_study_config(study, object->first)->kernel));
        object->favour = fmaxf(ldexpf(1, -(int)rk_max(drought, 0)), least_favour);
    }
}

bool task_learn(struct lane *lane, rocke_error *error) {
    const double close = 1.02;
    const struct task *task = lane->current;
    const struct rk_study *study = &task->study;
    for (const struct rk_kernel *const *kernel = task->setup.query.problem->family->kernels; *kernel; kernel++) {
        int64_t drought = rk_max(rk_map_get(&lane->droughts, drought_key(task, *kernel)), 0) + 1;
        for (size_t index = 0; drought && index < study->expansion.configs.count; index++) {
            float time_us = study->candidates[index].time_us;
            if (time_us > 0 && time_us < close * study->best_us && rk_study_config(study, index)->kernel == *kernel)
                drought = 0;
        }
        if (!rk_map_set(&lane->droughts, drought_key(task, *kernel), drought))
            return rk_out_of_memory(error);
    }
    return true;
}

static bool order_holder(struct task *task, struct rk_forge *forge, size_t index, enum rk_urgency urgency,
                         rocke_error *error) {
    return index == RK_NO_CANDIDATE || task->study.candidates[index].tried ||
           rk_study_order(&task->study, forge, index, urgency, error);
}

void task_recall(struct lane *lane, struct task *task) {
    int64_t count = rk_study_recall(&task->study, &lane->site->history);
    task->recalled += count;
    lane->reused += lane->site->goes_again ? 0 : count;
}

bool task_begin(struct lane *lane, struct task *task, enum rk_urgency urgency, rocke_error *error) {
    struct session *session = lane->site->session;
    struct rk_study *study = &task->study;
    join_scout(task);
    if (!task->scouted)
        open_study(task);
    if (!task->opened)
        return rk_fail(error, task->error.status, "%s", task->error.message);
    if (task->begun && task->visits == 1)
        study->orders /= 2; /* Orders that were placed ahead took only idle compilers, and count half. */
    if (!task->begun) {
        struct rk_search_setup search = {
            .experience = lane->experience, .strategy = session->options->strategy, .seed = session->options->seed};
        if (!rk_study_begin(study, search, error) || !ration_orders(lane, task, error))
            return false;
        if (search.strategy == RK_GUIDED)
            favour_kernels(lane, task);
        task_recall(lane, task);
        task->begun = true;
    }
    /* Ordering again raises the priority of what was ordered ahead. */
    bool fine = rk_forge_order_support(&session->forge, study->setup.query.problem, task->result->target->arch, urgency,
                                       task->support, error) &&
                rk_study_survey(study, &session->forge, error) &&
                order_holder(task, &session->forge, study->default_index, urgency, error) &&
                order_holder(task, &session->forge, study->incumbent_index, urgency, error);
    for (size_t at = 0; fine && at < study->waiting.count; at++)
        fine = rk_study_order(study, &session->forge, study->waiting.items[at], rk_min(urgency, RK_NEEDED_SOON), error);
    return fine;
}

bool task_look_ahead(struct lane *lane, rocke_error *error) {
    struct task *task = lane->ahead;
    struct session *session = lane->site->session;
    struct rk_forge *forge = &session->forge;
    if (!task || !task->scouted || !task->opened || task->settled || rk_compile_pending(forge->pool) >= forge->workers)
        return true;
    if (!task->begun && !task_begin(lane, task, RK_NEEDED_LATER, error))
        return false;

    int64_t most = rk_min(task->most_orders, 2 * forge->workers);
    if (session->options->evaluations)
        most = rk_min(most, session->options->evaluations / 2 - task->study.tried);
    size_t index;
    while (task->study.orders < most && rk_compile_pending(forge->pool) < forge->workers) {
        if (!rk_study_ask(&task->study, 1, 0, &index)) {
            task->study.orders = most;
            break;
        }
        task->study.picks++;
        if (!rk_study_order(&task->study, forge, index, RK_NEEDED_LATER, error))
            return false;
    }
    return true;
}

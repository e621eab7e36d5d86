/* Compiles, checks and ships the spares that a table lacks. They are a convenience: one that fails is left out. */
#include "core/base/numbers.h"
#include "tuner/run/session.h"
#include "tuner/tables/edit.h"

static bool is_shipped(const struct tune_target *target, const struct rk_extra *extra) {
    uint64_t build = rk_build_hash(&extra->problem, &extra->config);
    for (size_t index = 0; index < target->table.spares.count; index++) {
        const struct rk_row *row = &target->table.spares.items[index];
        if (rk_row_is_current(row, target->identity.target.arch) &&
            rk_build_hash(&row->problem, &row->config) == build && target_has_object(target, row))
            return true;
    }
    return false;
}

/* The candidate's ticket follows those of its support. */
static bool order(struct tune_target *target, const struct rk_extra *extra, int tickets[RK_SUPPORT_COUNT + 1],
                  rocke_error *error) {
    struct compile_queue *queue = &target->session->queue;
    const struct rk_arch *arch = target->identity.target.arch;
    tickets[RK_SUPPORT_COUNT] = compile_queue_add(queue, &extra->problem, &extra->config, arch, RK_NEEDED_LAST, error);
    return tickets[RK_SUPPORT_COUNT] >= 0 &&
           compile_queue_add_support(queue, &extra->problem, arch, RK_NEEDED_LAST, tickets, error);
}

bool extra_defaults_plan(struct tune_target *target, rocke_error *error) {
    const struct session *session = target->session;
    if (session->options->setting_count > 0) /* The user may be narrowing the space to keep the default out. */
        return true;
    bool fine =
        rk_extras_plan_defaults(session->jobs, target->target_index, session->options->space, &target->extras, error);
    size_t kept = 0;
    for (size_t index = 0; fine && index < target->extras.count; index++) {
        int tickets[RK_SUPPORT_COUNT + 1];
        if (is_shipped(target, &target->extras.items[index]))
            continue;
        target->extras.items[kept] = target->extras.items[index];
        fine = order(target, &target->extras.items[kept++], tickets, error);
    }
    target->extras.count = kept;
    return fine;
}

/* Past the budget, nothing more is compiled. */
static bool is_compiled(struct tune_target *target, const int *tickets, struct rk_object *object) {
    struct compile_queue *queue = &target->session->queue;
    const struct rk_run_options *options = target->session->options;
    for (int index = 0;
         options->budget && rk_seconds() > options->started + options->budget && index <= RK_SUPPORT_COUNT; index++)
        if (tickets[index] >= 0 && rk_compile_state(queue->pool, tickets[index]) != RK_COMPILE_DONE)
            return false;
    compile_queue_wait(queue, tickets, RK_SUPPORT_COUNT + 1);
    return rk_compile_wait(queue->pool, tickets[RK_SUPPORT_REFERENCE], object, NULL) &&
           rk_compile_wait(queue->pool, tickets[RK_SUPPORT_COUNT], object, NULL) && !object->resources.spills;
}

bool extra_passes(struct rk_worker *worker, const struct rk_extra *extra, const struct rk_object *object) {
    struct rk_candidate candidate = {.kind = RK_CANDIDATE_KERNEL, .config = extra->config};
    struct rk_outcome outcome;
    return rk_path(candidate.path, NULL, "%s", object->path) && rk_worker_prepare(worker, &extra->checked_on, NULL) &&
           rk_worker_verify(worker, &candidate, &outcome, NULL) && outcome.verdict == RK_PASSED;
}

bool extra_add(struct rk_table_edit *edit, const struct rk_extra *extra, const struct rk_object *object,
               rocke_error *error) {
    struct rk_row row = {.problem = extra->problem, .config = extra->config};
    return rk_folder_add_object(edit->folder, &edit->table.target, &row, object->path, object->compiler, error) &&
           (rk_edit_add_extra(edit, &row) || rk_out_of_memory(error));
}

static bool ship(struct tune_target *target, const struct rk_extra *extra, const struct rk_object *object,
                 rocke_error *error) {
    struct rk_table_edit edit;
    if (!rk_edit_begin(&edit, target->session->options->folder, extra->problem.family, &target->identity.target, error))
        return false;
    bool added = extra_add(&edit, extra, object, error);
    rk_faults_mark(&target->history.faults, &edit.table);
    return rk_edit_end(&edit, added, error);
}

/* Nothing is shipped for a class in which a default has failed, or beside no winner at all. */
static bool is_suspect(const struct tune_target *target, const struct rk_extra *extra) {
    bool any_decided = false;
    for (const struct rk_result *result = target->results; result < target->results + target->result_count; result++) {
        if (result->state != RK_TUNED && result->state != RK_REUSED)
            continue;
        any_decided = true;
        if (!result->decision.record.default_us &&
            rk_problem_class(&result->job->entry->problem) == rk_problem_class(&extra->problem))
            return true;
    }
    return !any_decided;
}

bool extra_defaults_ship(struct tune_target *target, struct rk_worker *worker, rocke_error *error) {
    for (size_t index = 0; index < target->extras.count && !session_is_stopping(target->session); index++) {
        const struct rk_extra *extra = &target->extras.items[index];
        int tickets[RK_SUPPORT_COUNT + 1];
        struct rk_object object;
        if (is_suspect(target, extra))
            continue;
        if (!order(target, extra, tickets, error) ||
            (is_compiled(target, tickets, &object) && extra_passes(worker, extra, &object) &&
             !ship(target, extra, &object, error)))
            return false;
    }
    return true;
}

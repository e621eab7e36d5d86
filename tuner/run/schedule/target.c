/* Decides which of a target's jobs are to run, and in what order: first those that the results folder has no winner
 * for, and then, if a budget has time left, those whose search it had cut short. */
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "library/tables/folder.h"
#include "library/tables/intervals.h"
#include "tuner/run/session.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void identify(struct tune_target *target, const struct rk_device_info *device) {
    const struct rk_jobs *jobs = target->session->jobs;
    struct rk_journal_run *run = &target->identity;
    *run = (struct rk_journal_run){.target = device->target,
                                   .version = RK_VERSION,
                                   .started_ms = session_now_ms(),
                                   .shard = jobs->shard,
                                   .shard_count = jobs->shard_count,
                                   .plan_hash = jobs->hash};
    rk_copy_string(run->device, device->name);
    rk_copy_string(run->target_id, device->target_id);
    rk_copy_string(run->runtime, device->runtime_version);
}

/* True if an earlier run searched the same space in the same way, and with at least this run's effort. */
bool target_has_searched(const struct tune_target *target, const struct rk_job *job) {
    const struct rk_problem_history *past = rk_history_find(&target->history, &job->entry->problem);
    return !target->is_extending && past && past->decision &&
           (past->decision->record.search == target->session->search_hash ||
            past->decision->record.search == session_search_hash(target->session, job)) &&
           past->decision->record.effort >= target->session->effort;
}

int target_vendor_effort(const struct tune_target *target) {
    static const int efforts[] = {[RK_VENDOR_OFF] = 0, [RK_VENDOR_GUIDED] = 1, [RK_VENDOR_EXHAUSTIVE] = 2};
    const struct session *session = target->session;
    bool is_timed =
        session->devices->worker_options.peer && rk_vendor_name(session->jobs->family, target->identity.target.arch);
    return is_timed ? efforts[session->options->vendor_search] : 0;
}

struct candidate_setup target_candidate_setup(const struct tune_target *target, const struct rk_problem *problem) {
    const struct rk_run_options *options = target->session->options;
    return (struct candidate_setup){.space = options->space,
                                    .query = {problem, target->identity.target, .settings = options->settings,
                                              .setting_count = options->setting_count},
                                    .model = &target->model};
}

bool target_has_object(const struct tune_target *target, const struct rk_row *row) {
    char name[RK_NAME_BYTES], path[PATH_MAX];
    rk_object_name(&target->identity.target, row, name);
    struct rk_text image = {0};
    bool whole = rk_path(path, NULL, "%s/%s", target->session->options->folder, name) &&
                 rk_file_read(path, RK_OBJECT_BYTES, &image, NULL) &&
                 rk_hash(image.data, image.length, 0) == row->code.object;
    rk_text_free(&image);
    return whole;
}

static int compile_winner(struct tune_target *target, const struct rk_result *result, rocke_error *error) {
    return rk_compile_submit(target->session->queue.pool, &result->job->entry->problem, &result->decision.winner.config,
                             result->target->arch, RK_NEEDED_NOW, error);
}

static bool has_other_usage(const struct rk_row *row, const struct rk_workload_entry *entry) {
    json_t *usage;
    bool differs =
        !rk_entry_usage(entry, &usage) || rk_row_is_follower(row) || (usage && !json_equal(usage, row->workload));
    json_decref(usage);
    return differs;
}

/* Takes the journals' winner, unless the table has since got another one, as from a merge. If the folder lacks the
 * winner's row or code object, that is compiled again. */
static bool reuse(struct tune_target *target, struct rk_result *result, rocke_error *error) {
    const struct rk_problem *problem = &result->job->entry->problem;
    if (target->session->options->retune || !target_has_searched(target, result->job))
        return true;
    const struct rk_decision *decision = rk_history_find(&target->history, problem)->decision;
    const struct rk_journal_candidate *winner = &decision->winner;
    const struct rk_row *row = rk_table_find(&target->table, problem);
    if (row && (row->check == RK_CHECK_FAILED || memcmp(&row->config, &winner->config, sizeof row->config) != 0))
        return true;
    if (decision->record.peer_us && decision->record.vendor_effort < target_vendor_effort(target))
        return true;
    if (result->job->span_from && !decision->record.range_from)
        return true;
    result->state = RK_REUSED;
    result->decision = *decision;
    result->is_unpublished = !row || row->code.object != winner->object_hash ||
                             row->code.abi != winner->config.kernel->abi || !target_has_object(target, row) ||
                             (decision->record.range_from && row->range_from != decision->record.range_from) ||
                             (!result->job->anchor && has_other_usage(row, result->job->entry)) ||
                             (*decision->record.vendor.from.library && !*row->vendor.from.library);
    return !result->is_unpublished || compile_winner(target, result, error) >= 0;
}

/* If compiling the winner again gave other bytes than were checked, the job must run after all. */
static void confirm_reuse(struct tune_target *target, struct rk_result *result) {
    struct compile_queue *queue = &target->session->queue;
    struct rk_object object;
    if (result->is_unpublished) {
        int ticket = compile_winner(target, result, NULL);
        compile_queue_wait(queue, &ticket, 1);
        if (ticket < 0 || !rk_compile_wait(queue->pool, ticket, &object, NULL) ||
            object.hash != result->decision.winner.object_hash)
            *result = (struct rk_result){.job = result->job, .target = result->target};
    }
    if (result->state == RK_REUSED)
        target->session->report->reused += result->decision.record.count;
}

/* Several devices finish together if the long jobs go first. One device starts with the jobs that matter least: the
 * search learns from them, they fill the compile cache, and the others get what they leave of a budget. In an extension
 * it is the other way round, so that what an important job cannot use passes on. Brief jobs, which only use what
 * others have learnt, go last. */
static double priority_of(const struct tune_target *target, const struct rk_job *job) {
    if (session_is_brief(target->session, job))
        return -1e12 - job->time_us;
    return target->is_extending ? rk_job_weight(job) : target->threads > 1 ? job->cost : -rk_job_weight(job);
}

/* Lowest first, since the list is a stack. Among equals, jobs run in the workload's order. */
static int by_priority(const void *left, const void *right, void *target) {
    const struct rk_job *a = (*(struct rk_result *const *)left)->job, *b = (*(struct rk_result *const *)right)->job;
    double lead = priority_of(target, a) - priority_of(target, b);
    return lead != 0 ? (lead > 0 ? 1 : -1) : (a < b) - (a > b);
}

static void sort_pending(struct tune_target *target) {
    if (target->pending.count > 1)
        qsort_r((void *)target->pending.items, target->pending.count, sizeof(struct rk_result *), by_priority, target);
}

/* Followers that an earlier run decided are passed over. The others go last, since they use what the plan's jobs learn
 * and compile. */
bool target_add_follower(struct tune_target *target, const struct rk_result *result, rocke_error *error) {
    struct rk_result *next;
    for (;; result = next) {
        if (!span_follow(target, result, &next, error) || (next && !reuse(target, next, error)))
            return false;
        if (!next)
            return true;
        confirm_reuse(target, next);
        if (next->state != RK_REUSED)
            break;
    }
    if (!rk_array_add(&target->pending))
        return rk_out_of_memory(error);
    struct rk_result **pending = target->pending.items;
    memmove((void *)(pending + 1), (void *)pending, (target->pending.count - 1) * sizeof *pending);
    pending[0] = next;
    return true;
}

static bool list_pending(struct tune_target *target, rocke_error *error) {
    for (struct rk_result *result = target->results; result < target->results_end; result++)
        if (!reuse(target, result, error))
            return false;
    for (struct rk_result *result = target->results; result < target->results_end; result++) {
        confirm_reuse(target, result);
        if (result->state == RK_REUSED)
            continue;
        if (!rk_array_append(&target->pending, error, result))
            return false;
        rk_budget_add(&target->budget, result->job);
    }
    sort_pending(target);
    for (struct rk_result *result = target->results; result < target->results_end; result++)
        if (!target_add_follower(target, result, error))
            return false;
    return true;
}

static bool read_history(struct tune_target *target, rocke_error *error) {
    double start = rk_seconds();
    rk_history_free(&target->history);
    bool read = rk_history_read(&target->history, target->session->options->folder, target->session->jobs->family,
                                &target->identity, target->compiler, error);
    target->reading_seconds = rk_seconds() - start;
    return read;
}

double target_seconds_left(const struct tune_target *target) {
    /* The extra kernels, the last table and the fit come after the jobs, and the fit reads the journals again. */
    double finishing = fmin(0.04 * target->session->options->budget, 1) + target->reading_seconds;
    return session_deadline(target->session) - finishing - rk_seconds();
}

/* Goes through the pending jobs, most important first, and keeps those whose share of the time is well above the least
 * that extending them costs. */
static void keep_worth_extending(struct tune_target *target, double seconds_left) {
    const double margin = 1.5;
    struct rk_result **pending = target->pending.items;
    target->budget = (struct rk_budget){0};
    for (size_t index = target->pending.count; index-- > 0;) {
        double weight = rk_job_weight(pending[index]->job);
        double share = seconds_left * fmin(target->threads * weight / (target->budget.weight + weight), 1);
        if (share > margin * pending[index]->extension_seconds)
            rk_budget_add(&target->budget, pending[index]->job);
        else
            pending[index] = pending[--target->pending.count];
    }
}

bool target_plan_extension(struct tune_target *target, rocke_error *error) {
    const double negligible = 0.03; /* As a share of the budget. */
    double left = target_seconds_left(target) - target->reading_seconds;
    if (target->threads == 0 || left < negligible * target->session->options->budget)
        return true;
    target->is_extending = true;
    target->pending.count = 0;
    for (struct rk_result *result = target->results; result < target->results_end; result++)
        if (result->state == RK_TUNED && result->extension_seconds > 0 && !result->job->span_from &&
            !rk_array_append(&target->pending, error, result))
            return false;
    sort_pending(target);
    keep_worth_extending(target, left);
    sort_pending(target);
    /* The jobs resume from the journals, as they would in a new run. */
    return target->pending.count == 0 || (publish_rows(target, error) && read_history(target, error));
}

bool target_open(struct tune_target *target, const struct rk_device_info *device, rocke_error *error) {
    const struct rk_run_options *options = target->session->options;
    const struct rk_family *family = target->session->jobs->family;
    identify(target, device);
    target->published_at = options->started;
    return (options->use_cache || rk_compiler_identity_for(family, device->target.arch, target->compiler, error)) &&
           rk_folder_read_table(options->folder, family, &device->target, &target->table, error) &&
           rk_model_open(options->folder, family, &device->target, &target->model, error) &&
           read_history(target, error) && spans_open(target, error) && list_pending(target, error);
}

void target_close(struct tune_target *target) {
    spans_close(&target->spans);
    rk_history_free(&target->history);
    rk_table_free(&target->table);
    free(target->pending.items);
    free(target->extra_defaults.items);
    free(target->runners_up.items);
    rk_map_free(&target->excluded);
}

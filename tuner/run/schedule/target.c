/* Finds out what a folder already holds for a target, and queues the jobs that are left. */
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "library/tables/folder.h"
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
    snprintf(run->device, sizeof run->device, "%s", device->name);
    snprintf(run->target_id, sizeof run->target_id, "%s", device->target_id);
    snprintf(run->runtime, sizeof run->runtime, "%s", device->runtime_version);
}

bool target_has_searched(const struct tune_target *target, const struct rk_problem_history *past) {
    return !target->is_extending && past && past->decision &&
           past->decision->record.search == target->session->search &&
           past->decision->record.effort >= target->session->effort;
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

/* Takes over an earlier verdict, unless the table has since got another winner from elsewhere. If the table or the
 * folder lacks the winner, it orders the code object. */
static bool reuse(struct tune_target *target, struct rk_result *result, rocke_error *error) {
    const struct rk_problem *problem = &result->job->entry->problem;
    const struct rk_problem_history *past = rk_history_find(&target->history, problem);
    if (target->session->options->retune || !target_has_searched(target, past))
        return true;
    struct compile_queue *queue = &target->session->queue;
    const struct rk_journal_candidate *winner = &past->decision->winner;
    const struct rk_row *row = rk_table_find(&target->table, problem);
    if (row && (row->check == RK_CHECK_FAILED || memcmp(&row->config, &winner->config, sizeof row->config) != 0))
        return true;
    result->state = RK_REUSED;
    result->decision = *past->decision;
    if (row && row->code.object == winner->object_hash && row->code.abi == winner->config.kernel->abi &&
        target_has_object(target, row))
        return true;
    result->unpublished =
        compile_queue_add(queue, problem, &winner->config, result->target->arch, RK_NEEDED_NOW, error);
    return result->unpublished >= 0;
}

/* Only the very bytes that were checked may be published without another check. */
static void confirm_reuse(struct tune_target *target, struct rk_result *result) {
    struct compile_queue *queue = &target->session->queue;
    struct rk_object object;
    if (result->unpublished >= 0) {
        compile_queue_wait(queue, &result->unpublished, 1);
        if (!rk_compile_wait(queue->pool, result->unpublished, &object, NULL) ||
            object.hash != result->decision.winner.object_hash)
            *result = (struct rk_result){.job = result->job, .target = result->target, .unpublished = -1};
    }
    if (result->state == RK_REUSED)
        target->session->report->reused += result->decision.record.count;
}

static int by_place(const struct rk_job *a, const struct rk_job *b) {
    return (a < b) - (a > b);
}

static int longest_first(const void *left, const void *right) {
    const struct rk_job *a = (*(struct rk_result *const *)left)->job, *b = (*(struct rk_result *const *)right)->job;
    return a->cost != b->cost ? (a->cost > b->cost ? 1 : -1) : by_place(a, b);
}

static int lightest_first(const void *left, const void *right) {
    const struct rk_job *a = (*(struct rk_result *const *)left)->job, *b = (*(struct rk_result *const *)right)->job;
    return rk_job_weight(a) != rk_job_weight(b) ? (rk_job_weight(a) < rk_job_weight(b) ? 1 : -1) : by_place(a, b);
}

static bool fill_queue(struct tune_target *target, rocke_error *error) {
    for (size_t index = 0; index < target->result_count; index++)
        if (!reuse(target, &target->results[index], error))
            return false;
    for (size_t index = 0; index < target->result_count; index++) {
        struct rk_result *result = &target->results[index];
        confirm_reuse(target, result);
        if (result->state == RK_REUSED)
            continue;
        if (!rk_array_add(&target->pending))
            return rk_out_of_memory(error);
        target->pending.items[target->pending.count - 1] = result;
        rk_budget_add(&target->budget, result->job);
    }
    /* Several devices end together if the long jobs go first. One device does best to learn, and to fill the cache, on
     * the jobs that matter least; under a budget, those that matter most then get all that is left. */
    if (target->pending.count > 1)
        qsort(target->pending.items, target->pending.count, sizeof(struct rk_result *),
              target->threads > 1 ? longest_first : lightest_first);
    return true;
}

bool target_read_history(struct tune_target *target, rocke_error *error) {
    double start = rk_seconds();
    bool read = rk_history_read(&target->history, target->session->options->folder, target->session->jobs->family,
                                &target->identity, target->compiler, error);
    target->reading_seconds = rk_seconds() - start;
    return read;
}

double target_seconds_left(const struct tune_target *target) {
    const struct rk_run_options *options = target->session->options;
    /* The spares, the last table and the fit come after the jobs, and the fit reads the journals again. */
    double closing = fmin(0.04 * options->budget, 1) + target->reading_seconds;
    return options->started + options->budget - closing - rk_seconds();
}

bool target_open(struct tune_target *target, const struct rk_device_info *device, rocke_error *error) {
    const struct rk_run_options *options = target->session->options;
    const struct rk_family *family = target->session->jobs->family;
    identify(target, device);
    target->published_at = options->started;
    bool read =
        (options->use_cache || rk_compiler_identity_for(family, device->target.arch, target->compiler, error)) &&
        rk_folder_read_table(options->folder, family, &device->target, &target->table, error) &&
        rk_model_open(options->folder, &device->target, &target->model, error) && target_read_history(target, error);
    return read && fill_queue(target, error) && extra_defaults_plan(target, error);
}

void target_close(struct tune_target *target) {
    rk_history_free(&target->history);
    rk_table_free(&target->table);
    free(target->pending.items);
    free(target->extras.items);
    free(target->runners_up.items);
    rk_map_free(&target->excluded);
}

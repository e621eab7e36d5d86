/* One candidate's trial: gets its code object, has the worker screen it, and journals the time or the failure. */
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "kernels/source.h"
#include "library/tables/folder.h"
#include "tuner/run/session.h"
#include "tuner/text/names.h"

#include <stdio.h>
#include <string.h>

enum { MOST_NAMED_FAILURES = 20, MOST_NAMED_ALIKE = 3 };

bool task_blame(struct task *task, enum culprit culprit) {
    task->thread->culprit = culprit;
    return false;
}

double task_await(struct task *task, const int *tickets, size_t count) {
    double start = rk_seconds();
    compile_queue_wait(&task->session->queue, tickets, count);
    double waited = rk_seconds() - start;
    task->thread->seconds[RK_WAITING_FOR_COMPILERS] += waited;
    return waited;
}

struct rk_journal_candidate trial_describe(struct task *task, size_t index) {
    const struct candidate_set *set = &task->candidates;
    struct rk_journal_candidate candidate = {.config = *candidate_config(set, index)};
    struct rk_object object;
    bool compiled = rk_compile_wait(task->session->queue.pool, candidate_object(set, index)->ticket, &object, NULL);
    rk_copy_string(candidate.compiler, compiled ? object.compiler : task->target->compiler);
    if (compiled) {
        candidate.object_hash = object.hash;
        candidate.registers = object.resources.registers;
        candidate.lds_bytes = object.resources.lds_bytes;
    }
    candidate.source_hash = rk_source_hash(task->problem, &candidate.config, task->result->target->arch);
    return candidate;
}

/* Passes a time or a failure to the search, the list of faults and the journal. */
static bool append(struct task *task, size_t index, struct rk_journal_record record, rocke_error *error) {
    struct rk_journal_candidate candidate = trial_describe(task, index);
    record.problem = task->problem;
    record.run = &task->target->identity;
    record.candidate = &candidate;
    record.is_default = index == task->candidates.default_index;
    double start = rk_seconds();
    candidates_tell(&task->candidates, index, record.time_us);
    task->thread->seconds[RK_SEARCHING] += rk_seconds() - start;
    pthread_mutex_lock(&task->session->lock);
    bool noted = rk_faults_add(&task->target->history.faults, &record) || rk_out_of_memory(error);
    pthread_mutex_unlock(&task->session->lock);
    return noted && rk_journal_append(task->thread->journal, &record, error);
}

/* One mistake in a source fails every candidate with the same message, so only the first few are shown to the user. */
static void report_failure(struct task *task, size_t index, const char *reason, const char *detail) {
    struct device_thread *thread = task->thread;
    uint64_t hash = rk_hash_string(detail, 0);
    thread->failures_alike = hash == thread->last_failure ? thread->failures_alike + 1 : 1;
    thread->last_failure = hash;
    task->session->report->failed++;
    if (thread->failures_alike > MOST_NAMED_ALIKE || ++thread->failures_named > MOST_NAMED_FAILURES)
        return;
    pthread_mutex_lock(&task->session->lock);
    rk_text_printf(&task->session->report->notes, "%s: %s: %s: %s\n", rk_problem_name(task->problem).text,
                   rk_config_name(candidate_config(&task->candidates, index)).text, reason, detail);
    pthread_mutex_unlock(&task->session->lock);
}

/* Spilling registers and declining a problem are routine, and only journalled. Any other failure points at a bug: the
 * user is told, and the code object will not be shipped as an extra kernel. */
static bool record_failure(struct task *task, size_t index, const char *reason, const char *detail, bool routine,
                           rocke_error *error) {
    bool fine = true;
    if (!routine) {
        report_failure(task, index, reason, detail);
        pthread_mutex_lock(&task->session->lock);
        fine = rk_map_set(&task->target->excluded,
                          rk_build_hash(task->problem, candidate_config(&task->candidates, index)), 0);
        pthread_mutex_unlock(&task->session->lock);
    }
    const struct rk_journal_record record = {.kind = RK_JOURNAL_FAILURE, .reason = reason, .detail = detail};
    return fine ? append(task, index, record, error) : rk_out_of_memory(error);
}

/* For a failure that the machine may have caused. It is not journalled, so the next run tries the candidate again. If
 * it hits the incumbent the job fails, since a slower kernel might otherwise take its row. */
static bool skip_for_now(struct task *task, size_t index, const char *cause, rocke_error *error) {
    candidates_tell(&task->candidates, index, 0);
    rk_error_set(&task->skip_reason, ROCKE_UNAVAILABLE,
                 "a candidate could not be tried, perhaps through no fault of its own (%s); the same command tries it "
                 "again",
                 cause);
    if (index != task->candidates.incumbent_index)
        return true;
    *error = task->skip_reason;
    return task_blame(task, THE_JOB);
}

bool trial_record(struct task *task, size_t index, const struct rk_outcome *outcome, enum rk_journal_stage stage,
                  rocke_error *error) {
    if (outcome->verdict == RK_UNTRIED) {
        bool goes_on = skip_for_now(task, index, outcome->detail, error);
        session_fail_at_end(task->session, &task->skip_reason);
        return goes_on;
    }
    if (outcome->verdict != RK_PASSED)
        return record_failure(task, index, rk_verdict_names[outcome->verdict], outcome->detail,
                              outcome->verdict == RK_DECLINED, error);
    struct rk_journal_record record = {.kind = RK_JOURNAL_TIME,
                                       .stage = stage,
                                       .time_us = outcome->time_us,
                                       .spread = outcome->spread,
                                       .samples = outcome->sample_count,
                                       .disturbed = outcome->disturbed};
    if (stage == RK_STAGE_RACE) {
        task->session->report->samples += outcome->sample_count;
        task->session->report->disturbed += outcome->disturbed;
    }
    return append(task, index, record, error);
}

/* False if the job cannot go on. `lasting` is as in struct rk_object. */
static bool handle_compile_failure(struct task *task, size_t index, const rocke_error *failure, bool lasting,
                                   rocke_error *error) {
    if (failure->status == ROCKE_REJECTED && lasting)
        return record_failure(task, index, RK_COMPILE_FAILURE, failure->message, false, error);
    /* The compiler crashed or timed out. It may always do so on this candidate, so the run still succeeds. */
    if (failure->status == ROCKE_REJECTED) {
        report_failure(task, index, RK_COMPILE_FAILURE, failure->message);
        return skip_for_now(task, index, failure->message, error);
    }
    candidates_tell(&task->candidates, index, 0);
    /* Under --use-cache, a cache miss says nothing about the candidate and is not journalled. */
    return (task->session->queue.cache_only && failure->status == ROCKE_UNAVAILABLE) || rk_fail_as(error, failure);
}

bool trial_load(struct task *task, size_t index, struct rk_candidate *candidate, bool *usable, rocke_error *error) {
    struct compile_queue *queue = &task->session->queue;
    struct code_object *code = candidate_object(&task->candidates, index);
    candidate->kind = RK_CANDIDATE_KERNEL;
    candidate->config = *candidate_config(&task->candidates, index);
    *usable = false;
    if (code->ticket < 0 && !candidates_queue_object(&task->candidates, queue, code, RK_NEEDED_NOW, error))
        return false;
    if (rk_compile_state(queue->pool, code->ticket) != RK_COMPILE_DONE)
        task_await(task, &code->ticket, 1);
    struct rk_object object = {.lasting = false};
    rocke_error failure;
    code->state = RK_UNUSABLE;
    if (!rk_compile_wait(queue->pool, code->ticket, &object, &failure))
        return handle_compile_failure(task, index, &failure, object.lasting, error);
    if (!object.cached && rk_map_get(&task->thread->counted, (uint64_t)code->ticket) < 0)
        task->session->report->compiled += rk_map_set(&task->thread->counted, (uint64_t)code->ticket, 1);
    if (object.resources.spills)
        return record_failure(task, index, "spill", "it spills registers", true, error);
    code->state = RK_READY;
    rk_copy_string(candidate->path, object.path);
    return *usable = true;
}

bool trial_screen(struct task *task, size_t index, enum rk_journal_stage stage, rocke_error *error) {
    const struct candidate_set *set = &task->candidates;
    struct rk_candidate candidate = {0};
    struct rk_outcome outcome;
    bool usable = false;
    if (!set->items[index].tried && !trial_load(task, index, &candidate, &usable, error))
        return false;
    if (!usable)
        return true;
    double start = rk_seconds();
    if (!rk_worker_screen(task->thread->device->worker, &candidate, set->best_us, &outcome, error))
        return task_blame(task, THE_WORKER);
    if (outcome.verdict == RK_PASSED && (!set->best_us || outcome.time_us < set->best_us))
        task->thread->screen_seconds = rk_seconds() - start;
    task->thread->has_measured = true;
    task->session->report->measured++;
    return trial_record(task, index, &outcome, stage, error);
}

/* Takes one candidate from its code object to its line in the journal. */
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/record.h"
#include "kernels/source.h"
#include "tuner/run/session.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_NAMED_FAILURES = 20, MOST_NAMED_ALIKE = 3 };

bool trial_worker_failed(struct device_thread *thread) {
    thread->culprit = THE_WORKER;
    return false;
}

double trial_await(struct device_thread *thread, const int *tickets, size_t count) {
    double start = rk_seconds();
    compile_queue_wait(&thread->target->session->queue, tickets, count);
    double waited = rk_seconds() - start;
    thread->seconds[RK_WAITING_FOR_COMPILERS] += waited;
    return waited;
}

void trial_describe(struct device_thread *thread, size_t index, struct rk_journal_candidate *candidate) {
    const struct candidate_set *set = &thread->current->candidates;
    struct rk_object object;
    *candidate = (struct rk_journal_candidate){.config = *candidate_config(set, index)};
    bool compiled =
        rk_compile_wait(thread->target->session->queue.pool, candidate_object(set, index)->ticket, &object, NULL);
    snprintf(candidate->compiler, sizeof candidate->compiler, "%s",
             compiled ? object.compiler : thread->target->compiler);
    if (compiled) {
        candidate->object_hash = object.hash;
        candidate->registers = object.resources.registers;
        candidate->lds_bytes = object.resources.lds_bytes;
    }
    candidate->source_hash = rk_source_hash(set->setup.query.problem, &candidate->config, set->setup.query.target.arch);
}

static bool append(struct device_thread *thread, size_t index, struct rk_journal_record record, rocke_error *error) {
    struct candidate_set *set = &thread->current->candidates;
    struct rk_journal_candidate candidate;
    record.problem = set->setup.query.problem;
    record.run = &thread->target->identity;
    record.candidate = &candidate;
    record.is_default = index == set->default_index;
    double start = rk_seconds();
    candidates_tell(set, index, record.time_us);
    thread->seconds[RK_SEARCHING] += rk_seconds() - start;
    trial_describe(thread, index, &candidate);
    pthread_mutex_lock(&thread->target->session->lock);
    bool noted = rk_faults_add(&thread->target->history.faults, &record) || rk_out_of_memory(error);
    pthread_mutex_unlock(&thread->target->session->lock);
    return noted && rk_journal_append(thread->journal, &record, error);
}

/* One mistake in a source fails every candidate with the same words. */
static bool is_news(struct device_thread *thread, const char *detail) {
    uint64_t hash = rk_hash(detail, strlen(detail), 0);
    thread->failures_alike = hash == thread->last_failure ? thread->failures_alike + 1 : 1;
    thread->last_failure = hash;
    return thread->failures_alike <= MOST_NAMED_ALIKE && ++thread->failures_named <= MOST_NAMED_FAILURES;
}

static void name_failure(struct device_thread *thread, size_t index, const char *reason, const char *detail) {
    const struct candidate_set *set = &thread->current->candidates;
    struct rk_text who = {0};
    thread->failed++;
    if (!is_news(thread, detail))
        return;
    rk_problem_format(set->setup.query.problem, &who);
    rk_text_printf(&who, ": ");
    rk_config_format(candidate_config(set, index), &who);
    session_note(thread->target->session, "%s: %s: %s", who.data ? who.data : "a candidate", reason, detail);
    rk_text_free(&who);
}

/* Spills and refusals are routine, and only the journal lists them. Anything else points at a bug, so is named. */
static bool record_failure(struct device_thread *thread, size_t index, const char *reason, const char *detail,
                           bool routine, rocke_error *error) {
    if (!routine)
        name_failure(thread, index, reason, detail);
    return (routine || runners_up_exclude(thread, index, error)) &&
           append(thread, index,
                  (struct rk_journal_record){.kind = RK_JOURNAL_FAILURE, .reason = reason, .detail = detail}, error);
}

/* The journal does not hear of it, and the job's verdict will be open to the next run. Without the incumbent there can
 * be no verdict, since a slower kernel might take its row. */
static bool skip_for_now(struct device_thread *thread, size_t index, const char *cause, rocke_error *error) {
    struct task *task = thread->current;
    candidates_tell(&task->candidates, index, 0);
    rk_error_set(&task->shortage, ROCKE_UNAVAILABLE,
                 "a candidate could not be tried, perhaps through no fault of its own (%s); the same command tries it "
                 "again",
                 cause);
    if (index != task->candidates.incumbent_index)
        return true;
    thread->culprit = THE_JOB;
    return rk_fail(error, ROCKE_UNAVAILABLE, "%s", task->shortage.message);
}

bool trial_record(struct device_thread *thread, size_t index, const struct rk_outcome *outcome,
                  enum rk_journal_stage stage, rocke_error *error) {
    if (outcome->verdict == RK_UNTRIED) {
        bool goes_on = skip_for_now(thread, index, outcome->detail, error);
        session_fail_at_end(thread->target->session, &thread->current->shortage);
        return goes_on;
    }
    if (outcome->verdict != RK_PASSED)
        return record_failure(thread, index, rk_verdict_names[outcome->verdict], outcome->detail,
                              outcome->verdict == RK_DECLINED, error);
    struct rk_journal_record record = {.kind = RK_JOURNAL_TIME,
                                       .stage = stage,
                                       .time_us = outcome->time_us,
                                       .spread = outcome->spread,
                                       .samples = outcome->sample_count,
                                       .disturbed = outcome->disturbed};
    if (stage == RK_STAGE_RACE) {
        thread->samples += outcome->sample_count;
        thread->disturbed += outcome->disturbed;
    }
    return append(thread, index, record, error);
}

static void count_compile(struct device_thread *thread, int ticket, const struct rk_object *object) {
    if (!object->cached && rk_map_get(&thread->counted, (uint64_t)ticket) < 0)
        thread->compiled += rk_map_set(&thread->counted, (uint64_t)ticket, 1);
}

bool trial_load(struct device_thread *thread, size_t index, struct rk_candidate *candidate, bool *usable,
                rocke_error *error) {
    struct candidate_set *set = &thread->current->candidates;
    struct compile_queue *queue = &thread->target->session->queue;
    struct code_object *state = candidate_object(set, index);
    candidate->kind = RK_CANDIDATE_KERNEL;
    candidate->config = *candidate_config(set, index);
    *usable = false;
    if (state->ticket < 0)
        state->ticket = compile_queue_add(queue, set->setup.query.problem, &candidate->config,
                                          set->setup.query.target.arch, RK_NEEDED_NOW, error);
    if (state->ticket < 0)
        return false;
    if (rk_compile_state(queue->pool, state->ticket) != RK_COMPILE_DONE)
        trial_await(thread, &state->ticket, 1);
    struct rk_object object;
    rocke_error failure;
    state->state = RK_UNUSABLE;
    if (!rk_compile_wait(queue->pool, state->ticket, &object, &failure)) {
        if (failure.status == ROCKE_REJECTED && object.lasting)
            return record_failure(thread, index, RK_COMPILE_FAILURE, failure.message, false, error);
        /* A compiler that crashes or runs out of time on one candidate may always do so: the run still succeeds. */
        if (failure.status == ROCKE_REJECTED) {
            name_failure(thread, index, RK_COMPILE_FAILURE, failure.message);
            return skip_for_now(thread, index, failure.message, error);
        }
        candidates_tell(set, index, 0);
        /* A miss in the cache says nothing about the candidate, so the journal does not hear of it. */
        return (queue->cache_only && failure.status == ROCKE_UNAVAILABLE) ||
               rk_fail(error, failure.status, "%s", failure.message);
    }
    count_compile(thread, state->ticket, &object);
    if (object.resources.spills)
        return record_failure(thread, index, "spill", "it spills registers", true, error);
    state->state = RK_READY;
    snprintf(candidate->path, sizeof candidate->path, "%s", object.path);
    *usable = true;
    return true;
}

bool trial_screen(struct device_thread *thread, size_t index, enum rk_journal_stage stage, rocke_error *error) {
    const struct candidate_set *set = &thread->current->candidates;
    struct rk_candidate candidate = {0};
    struct rk_outcome outcome;
    bool usable;
    if (set->items[index].tried)
        return true;
    if (!trial_load(thread, index, &candidate, &usable, error))
        return false;
    if (!usable)
        return true;
    double start = rk_seconds();
    if (!rk_worker_screen(thread->device->worker, &candidate, set->best_us, &outcome, error))
        return trial_worker_failed(thread);
    if (outcome.verdict == RK_PASSED && (!set->best_us || outcome.time_us < set->best_us))
        thread->screen_seconds = rk_seconds() - start;
    thread->measured++;
    return trial_record(thread, index, &outcome, stage, error);
}

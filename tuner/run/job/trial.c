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

bool trial_worker_failed(struct lane *lane) {
    lane->culprit = THE_WORKER;
    return false;
}

double trial_await(struct lane *lane, const int *tickets, size_t count) {
    double start = rk_seconds();
    rk_forge_finish(&lane->site->session->forge, tickets, count);
    double waited = rk_seconds() - start;
    lane->seconds[RK_WAITING_FOR_COMPILERS] += waited;
    return waited;
}

void trial_describe(struct lane *lane, size_t index, struct rk_journal_candidate *candidate) {
    const struct rk_study *study = &lane->current->study;
    struct rk_object object;
    *candidate = (struct rk_journal_candidate){.config = *rk_study_config(study, index)};
    bool compiled =
        rk_compile_wait(lane->site->session->forge.pool, rk_study_object(study, index)->ticket, &object, NULL);
    snprintf(candidate->compiler, sizeof candidate->compiler, "%s", compiled ? object.compiler : lane->site->compiler);
    if (compiled) {
        candidate->object_hash = object.hash;
        candidate->registers = object.resources.registers;
        candidate->lds_bytes = object.resources.lds_bytes;
    }
    candidate->source_hash =
        rk_source_hash(study->setup.query.problem, &candidate->config, study->setup.query.target.arch);
}

static bool append(struct lane *lane, size_t index, struct rk_journal_record record, rocke_error *error) {
    struct rk_study *study = &lane->current->study;
    struct rk_journal_candidate candidate;
    record.problem = study->setup.query.problem;
    record.run = &lane->site->identity;
    record.candidate = &candidate;
    record.is_default = index == study->default_index;
    double start = rk_seconds();
    rk_study_tell(study, index, record.time_us);
    lane->seconds[RK_SEARCHING] += rk_seconds() - start;
    trial_describe(lane, index, &candidate);
    pthread_mutex_lock(&lane->site->session->lock);
    bool noted = rk_faults_add(&lane->site->history.faults, &record) || rk_out_of_memory(error);
    pthread_mutex_unlock(&lane->site->session->lock);
    return noted && rk_journal_append(lane->journal, &record, error);
}

/* One mistake in a source fails every candidate with the same words. */
static bool is_news(struct lane *lane, const char *detail) {
    uint64_t hash = rk_hash(detail, strlen(detail), 0);
    lane->failures_alike = hash == lane->last_failure ? lane->failures_alike + 1 : 1;
    lane->last_failure = hash;
    return lane->failures_alike <= MOST_NAMED_ALIKE && ++lane->failures_named <= MOST_NAMED_FAILURES;
}

static void name_failure(struct lane *lane, size_t index, const char *reason, const char *detail) {
    const struct rk_study *study = &lane->current->study;
    struct rk_text who = {0};
    lane->failed++;
    if (!is_news(lane, detail))
        return;
    rk_problem_format(study->setup.query.problem, &who);
    rk_text_printf(&who, ": ");
    rk_config_format(rk_study_config(study, index), &who);
    session_note(lane->site->session, "%s: %s: %s", who.data ? who.data : "a candidate", reason, detail);
    rk_text_free(&who);
}

/* Spills and refusals are routine, and only the journal lists them. Anything else points at a bug, so is named. */
static bool record_failure(struct lane *lane, size_t index, const char *reason, const char *detail, bool routine,
                           rocke_error *error) {
    if (!routine)
        name_failure(lane, index, reason, detail);
    return (routine || reserve_bar(lane, index, error)) &&
           append(lane, index,
                  (struct rk_journal_record){.kind = RK_JOURNAL_FAILURE, .reason = reason, .detail = detail}, error);
}

/* The journal does not hear of it, and the job's verdict will be open to the next run. Without the incumbent there can
 * be no verdict, since a slower kernel might take its row. */
static bool pass_over(struct lane *lane, size_t index, const char *cause, rocke_error *error) {
    struct task *task = lane->current;
    rk_study_tell(&task->study, index, 0);
    rk_error_set(&task->shortage, ROCKE_UNAVAILABLE,
                 "a candidate could not be tried, perhaps through no fault of its own (%s); the same command tries it "
                 "again",
                 cause);
    if (index != task->study.incumbent_index)
        return true;
    lane->culprit = THE_JOB;
    return rk_fail(error, ROCKE_UNAVAILABLE, "%s", task->shortage.message);
}

bool trial_record(struct lane *lane, size_t index, const struct rk_outcome *outcome, enum rk_journal_stage stage,
                  rocke_error *error) {
    if (outcome->verdict == RK_UNTRIED) {
        bool goes_on = pass_over(lane, index, outcome->detail, error);
        session_fail_at_end(lane->site->session, &lane->current->shortage);
        return goes_on;
    }
    if (outcome->verdict != RK_PASSED)
        return record_failure(lane, index, rk_verdict_names[outcome->verdict], outcome->detail,
                              outcome->verdict == RK_DECLINED, error);
    struct rk_journal_record record = {.kind = RK_JOURNAL_TIME,
                                       .stage = stage,
                                       .time_us = outcome->time_us,
                                       .spread = outcome->spread,
                                       .samples = outcome->sample_count,
                                       .disturbed = outcome->disturbed};
    if (stage == RK_STAGE_RACE) {
        lane->samples += outcome->sample_count;
        lane->disturbed += outcome->disturbed;
    }
    return append(lane, index, record, error);
}

static void count_compile(struct lane *lane, int ticket, const struct rk_object *object) {
    if (!object->cached && rk_map_get(&lane->counted, (uint64_t)ticket) < 0)
        lane->compiled += rk_map_set(&lane->counted, (uint64_t)ticket, 1);
}

bool trial_load(struct lane *lane, size_t index, struct rk_candidate *candidate, bool *usable, rocke_error *error) {
    struct rk_study *study = &lane->current->study;
    struct rk_forge *forge = &lane->site->session->forge;
    struct rk_study_object *state = rk_study_object(study, index);
    candidate->kind = RK_CANDIDATE_KERNEL;
    candidate->config = *rk_study_config(study, index);
    *usable = false;
    if (state->ticket < 0)
        state->ticket = rk_forge_order(forge, study->setup.query.problem, &candidate->config,
                                       study->setup.query.target.arch, RK_NEEDED_NOW, error);
    if (state->ticket < 0)
        return false;
    if (rk_compile_state(forge->pool, state->ticket) != RK_COMPILE_DONE)
        trial_await(lane, &state->ticket, 1);
    struct rk_object object;
    rocke_error failure;
    state->state = RK_UNUSABLE;
    if (!rk_compile_wait(forge->pool, state->ticket, &object, &failure)) {
        if (failure.status == ROCKE_REJECTED && object.lasting)
            return record_failure(lane, index, RK_COMPILE_FAILURE, failure.message, false, error);
        /* A compiler that crashes or runs out of time on one candidate may always do so: the run still succeeds. */
        if (failure.status == ROCKE_REJECTED) {
            name_failure(lane, index, RK_COMPILE_FAILURE, failure.message);
            return pass_over(lane, index, failure.message, error);
        }
        rk_study_tell(study, index, 0);
        /* A miss in the cache says nothing about the candidate, so the journal does not hear of it. */
        return (forge->cache_only && failure.status == ROCKE_UNAVAILABLE) ||
               rk_fail(error, failure.status, "%s", failure.message);
    }
    count_compile(lane, state->ticket, &object);
    if (object.resources.spills)
        return record_failure(lane, index, "spill", "it spills registers", true, error);
    state->state = RK_READY;
    snprintf(candidate->path, sizeof candidate->path, "%s", object.path);
    *usable = true;
    return true;
}

bool trial_screen(struct lane *lane, size_t index, enum rk_journal_stage stage, rocke_error *error) {
    const struct rk_study *study = &lane->current->study;
    struct rk_candidate candidate = {0};
    struct rk_outcome outcome;
    bool usable;
    if (study->candidates[index].tried)
        return true;
    if (!trial_load(lane, index, &candidate, &usable, error))
        return false;
    if (!usable)
        return true;
    double start = rk_seconds();
    if (!rk_worker_screen(lane->member->worker, &candidate, study->best_us, &outcome, error))
        return trial_worker_failed(lane);
    if (outcome.verdict == RK_PASSED && (!study->best_us || outcome.time_us < study->best_us))
        lane->screen_seconds = rk_seconds() - start;
    lane->measured++;
    return trial_record(lane, index, &outcome, stage, error);
}

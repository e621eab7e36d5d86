/* Condenses journals into a few bytes for each measurement. */
#include "tuner/journal/history.h"

#include "core/base/hash.h"
#include "core/base/text.h"
#include "tuner/measure/outcome.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct reading {
    struct rk_history *history;
    const struct rk_journal_run *device;
    const char *compiler;
};

struct rk_decision rk_decision_of(const struct rk_journal_record *verdict) {
    struct rk_decision decision = {.record = *verdict, .winner = *verdict->candidate};
    rk_copy_string(decision.peer, verdict->peer ? verdict->peer : "");
    struct rk_journal_record *record = &decision.record;
    record->run = NULL;
    record->problem = NULL;
    record->candidate = NULL;
    record->reason = record->detail = record->peer = record->label = NULL;
    return decision;
}

static struct rk_problem_history *past_of(struct rk_history *history, const struct rk_problem *problem) {
    uint64_t key = rk_hash(problem, sizeof *problem, 0);
    int64_t index = rk_map_get(&history->problem_index, key);
    if (index >= 0)
        return &history->problems.items[index];
    index = (int64_t)history->problems.count;
    bool added = rk_array_append(&history->problems, NULL, (struct rk_problem_history){*problem, .outdated_run = -1}) &&
                 rk_map_set(&history->problem_index, key, index);
    return added ? &history->problems.items[index] : NULL;
}

static bool add_time(struct rk_history *history, struct rk_problem_history *past, const struct rk_config *config,
                     double time_us) {
    uint64_t key = rk_hash(config, sizeof *config, 0);
    int64_t index = rk_map_get(&history->config_index, key);
    if (index < 0) {
        index = (int64_t)history->configs.count;
        if (!rk_array_append(&history->configs, NULL, *config) || !rk_map_set(&history->config_index, key, index))
            return false;
    }
    return rk_array_append(&past->times, NULL, (struct rk_history_time){(uint32_t)index, (float)time_us});
}

static void forget_decision(struct rk_problem_history *past) {
    free(past->decision);
    past->decision = NULL;
}

/* These failures also depend on headers or free memory, which may have changed, and are cheap to run into again. */
static bool is_worth_retrying(const struct rk_journal_record *failure) {
    return strcmp(failure->reason, RK_COMPILE_FAILURE) == 0 ||
           strcmp(failure->reason, rk_verdict_names[RK_DECLINED]) == 0;
}

static bool add_record(const struct reading *reading, struct rk_problem_history *past,
                       const struct rk_journal_record *record) {
    const struct rk_journal_candidate *candidate = record->candidate;
    bool current =
        rk_journal_is_current(record) && (!*reading->compiler || strcmp(candidate->compiler, reading->compiler) == 0);
    if (!current)
        past->outdated_run = record->run->started_ms;
    if (record->kind == RK_JOURNAL_VERDICT) {
        forget_decision(past);
        if (past->outdated_run == record->run->started_ms)
            return true;
        past->decision = malloc(sizeof *past->decision);
        if (past->decision)
            *past->decision = rk_decision_of(record);
        return past->decision;
    }
    bool failed = record->kind == RK_JOURNAL_FAILURE;
    if (!current || record->stage == RK_STAGE_RACE || (failed && is_worth_retrying(record)))
        return true;
    if (failed && past->decision &&
        memcmp(&past->decision->winner.config, &candidate->config, sizeof candidate->config) == 0)
        forget_decision(past);
    return add_time(reading->history, past, &candidate->config, failed ? 0 : record->time_us);
}

static uint64_t solution_key(const struct rk_problem *problem, const struct rk_vendor_build *from,
                             const struct rk_solution *solution) {
    return rk_hash(solution, sizeof *solution, rk_hash(problem, sizeof *problem, rk_hash_string(from->build, 0)));
}

bool rk_history_has_failed(const struct rk_history *history, const struct rk_problem *problem,
                           const struct rk_vendor_build *from, const struct rk_solution *solution) {
    return rk_map_get(&history->failed_solutions, solution_key(problem, from, solution)) >= 0;
}

static bool visit(const struct rk_journal_record *record, void *context, rocke_error *error) {
    const struct reading *reading = context;
    if (!rk_journal_same_device(record->run, reading->device))
        return true;
    if (record->kind == RK_JOURNAL_VENDOR_FAILURE)
        return rk_map_set(&reading->history->failed_solutions,
                          solution_key(record->problem, &record->vendor.from, &record->vendor.solution), 0) ||
               rk_out_of_memory(error);
    if (!record->candidate)
        return true;
    struct rk_problem_history *past = past_of(reading->history, record->problem);
    return (past && add_record(reading, past, record) && rk_faults_add(&reading->history->faults, record)) ||
           rk_out_of_memory(error);
}

bool rk_history_read(struct rk_history *history, const char *folder, const struct rk_family *family,
                     const struct rk_journal_run *device, const char *compiler, rocke_error *error) {
    return rk_journal_read(folder, family, visit, &(struct reading){history, device, compiler}, error);
}

const struct rk_problem_history *rk_history_find(const struct rk_history *history, const struct rk_problem *problem) {
    int64_t index = rk_map_get(&history->problem_index, rk_hash(problem, sizeof *problem, 0));
    return index < 0 ? NULL : &history->problems.items[index];
}

void rk_history_free(struct rk_history *history) {
    for (size_t index = 0; index < history->problems.count; index++) {
        free(history->problems.items[index].times.items);
        free(history->problems.items[index].decision);
    }
    free(history->problems.items);
    free(history->configs.items);
    rk_map_free(&history->problem_index);
    rk_map_free(&history->config_index);
    rk_map_free(&history->failed_solutions);
    rk_faults_free(&history->faults);
    *history = (struct rk_history){0};
}

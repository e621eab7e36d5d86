/* Reads verdicts' times and shards' closing records. */
#include "tuner/merge/journal_summary.h"

#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "tuner/plan/shard.h"

#include <stdlib.h>

enum { UNSEEN, STARTED, FINISHED };

static uint64_t row_key(const struct rk_target *target, const struct rk_problem *problem,
                        const struct rk_config *config, uint64_t object) {
    /* The object's hash stands for the arch, the family and the kernel. */
    uint64_t key = rk_hash(problem->value, sizeof problem->value, object + (uint64_t)target->units);
    return rk_hash(config->value, sizeof config->value, key);
}

int64_t summary_decided_ms(const struct journal_summary *summary, const struct rk_target *target,
                           const struct rk_row *row) {
    return rk_map_get(&summary->decided_ms, row_key(target, &row->problem, &row->config, row->code.object));
}

static struct sharding *find_sharding(struct journal_summary *summary, const struct rk_journal_run *run) {
    for (size_t index = summary->shardings.count; index-- > 0;)
        if (summary->shardings.items[index].plan == run->plan_hash &&
            summary->shardings.items[index].count == run->shard_count)
            return &summary->shardings.items[index];
    return NULL;
}

static struct sharding *sharding_of(struct journal_summary *summary, const struct rk_journal_run *run) {
    struct sharding *sharding = find_sharding(summary, run);
    if (!sharding && (sharding = rk_array_add(&summary->shardings)))
        *sharding = (struct sharding){run->plan_hash, run->shard_count, calloc((size_t)run->shard_count, 1)};
    return sharding && sharding->progress ? sharding : NULL;
}

static bool visit(const struct rk_journal_record *record, void *context, rocke_error *error) {
    struct journal_summary *summary = context;
    const struct rk_journal_run *run = record->run;
    if (!rk_faults_add(&summary->faults, record))
        return rk_out_of_memory(error);
    if (record->kind == RK_JOURNAL_VERDICT) {
        uint64_t key =
            row_key(&run->target, record->problem, &record->candidate->config, record->candidate->object_hash);
        if (!rk_map_set(&summary->decided_ms, key, rk_max(rk_map_get(&summary->decided_ms, key), record->decided_ms)))
            return rk_out_of_memory(error);
    }
    if ((!summary->adds_plans && !find_sharding(summary, run)) || run->shard >= run->shard_count ||
        run->shard_count > RK_MAX_SHARDS)
        return true;
    struct sharding *sharding = sharding_of(summary, run);
    if (!sharding)
        return rk_out_of_memory(error);
    if (sharding->progress[run->shard] != FINISHED)
        sharding->progress[run->shard] = record->kind == RK_JOURNAL_END ? FINISHED : STARTED;
    return true;
}

bool summary_read(struct journal_summary *summary, const char *folder, bool adds_plans, rocke_error *error) {
    summary->adds_plans = adds_plans;
    return rk_journal_read(folder, NULL, visit, summary, error);
}

static bool is_plan_finished(const struct journal_summary *summary, uint64_t plan) {
    for (size_t index = 0; index < summary->shardings.count; index++) {
        const struct sharding *sharding = &summary->shardings.items[index];
        int finished = 0;
        while (sharding->plan == plan && finished < sharding->count && sharding->progress[finished] == FINISHED)
            finished++;
        if (finished == sharding->count)
            return true;
    }
    return false;
}

bool summary_list_missing(const struct journal_summary *summary, struct rk_merge_report *report, rocke_error *error) {
    for (size_t index = 0; index < summary->shardings.count; index++) {
        const struct sharding *sharding = &summary->shardings.items[index];
        if (sharding->count == 1 || is_plan_finished(summary, sharding->plan))
            continue;
        for (int shard = 0; shard < sharding->count; shard++) {
            const struct rk_missing_shard missing = {shard, sharding->count, sharding->progress[shard] == STARTED};
            if (sharding->progress[shard] != FINISHED && !rk_array_append(&report->missing, error, missing))
                return false;
        }
    }
    return true;
}

void summary_free(struct journal_summary *summary) {
    for (size_t index = 0; index < summary->shardings.count; index++)
        free(summary->shardings.items[index].progress);
    free(summary->shardings.items);
    rk_map_free(&summary->decided_ms);
    rk_faults_free(&summary->faults);
}

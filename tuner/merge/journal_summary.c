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

int64_t ledger_decided_ms(const struct ledger *ledger, const struct rk_target *target, const struct rk_row *row) {
    return rk_map_get(&ledger->decided_ms, row_key(target, &row->problem, &row->config, row->code.object));
}

static struct sharding *find_sharding(struct ledger *ledger, const struct rk_journal_run *run) {
    for (size_t index = ledger->shardings.count; index-- > 0;)
        if (ledger->shardings.items[index].plan == run->plan_hash &&
            ledger->shardings.items[index].count == run->shard_count)
            return &ledger->shardings.items[index];
    return NULL;
}

static struct sharding *sharding_of(struct ledger *ledger, const struct rk_journal_run *run) {
    struct sharding *sharding = find_sharding(ledger, run);
    if (!sharding && (sharding = rk_array_add(&ledger->shardings)))
        *sharding = (struct sharding){run->plan_hash, run->shard_count, calloc((size_t)run->shard_count, 1)};
    return sharding && sharding->progress ? sharding : NULL;
}

static bool visit(const struct rk_journal_record *record, void *context, rocke_error *error) {
    struct ledger *ledger = context;
    const struct rk_journal_run *run = record->run;
    if (!rk_faults_add(&ledger->faults, record))
        return rk_out_of_memory(error);
    if (record->kind == RK_JOURNAL_VERDICT) {
        uint64_t key =
            row_key(&run->target, record->problem, &record->candidate->config, record->candidate->object_hash);
        if (!rk_map_set(&ledger->decided_ms, key, rk_max(rk_map_get(&ledger->decided_ms, key), record->decided_ms)))
            return rk_out_of_memory(error);
    }
    if ((!ledger->adds_plans && !find_sharding(ledger, run)) || run->shard >= run->shard_count ||
        run->shard_count > RK_MAX_SHARDS)
        return true;
    struct sharding *sharding = sharding_of(ledger, run);
    if (!sharding)
        return rk_out_of_memory(error);
    if (sharding->progress[run->shard] != FINISHED)
        sharding->progress[run->shard] = record->kind == RK_JOURNAL_END ? FINISHED : STARTED;
    return true;
}

bool ledger_read(struct ledger *ledger, const char *folder, bool adds_plans, rocke_error *error) {
    ledger->adds_plans = adds_plans;
    return rk_journal_read(folder, NULL, visit, ledger, error);
}

static bool is_plan_finished(const struct ledger *ledger, uint64_t plan) {
    for (size_t index = 0; index < ledger->shardings.count; index++) {
        const struct sharding *sharding = &ledger->shardings.items[index];
        int finished = 0;
        while (sharding->plan == plan && finished < sharding->count && sharding->progress[finished] == FINISHED)
            finished++;
        if (finished == sharding->count)
            return true;
    }
    return false;
}

bool ledger_list_missing(const struct ledger *ledger, struct rk_merge_report *report, rocke_error *error) {
    for (size_t index = 0; index < ledger->shardings.count; index++) {
        const struct sharding *sharding = &ledger->shardings.items[index];
        if (sharding->count == 1 || is_plan_finished(ledger, sharding->plan))
            continue;
        for (int shard = 0; shard < sharding->count; shard++) {
            if (sharding->progress[shard] == FINISHED)
                continue;
            struct rk_missing_shard *missing = rk_array_add(&report->missing);
            if (!missing)
                return rk_out_of_memory(error);
            *missing = (struct rk_missing_shard){shard, sharding->count, sharding->progress[shard] == STARTED};
        }
    }
    return true;
}

void ledger_free(struct ledger *ledger) {
    for (size_t index = 0; index < ledger->shardings.count; index++)
        free(ledger->shardings.items[index].progress);
    free(ledger->shardings.items);
    rk_map_free(&ledger->decided_ms);
    rk_faults_free(&ledger->faults);
}

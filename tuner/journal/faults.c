/* Keeps a set of hashes, three for each fault: of its code, of its problem, and of both together. */
#include "tuner/journal/faults.h"

#include "core/base/hash.h"
#include "tuner/measure/outcome.h"

#include <stdlib.h>
#include <string.h>

static uint64_t code_key(const struct rk_config *config, uint64_t source, uint64_t object) {
    return rk_hash(config->value, sizeof config->value, source ^ object);
}

static uint64_t problem_key(const struct rk_problem *problem, uint64_t code) {
    return rk_hash(problem->value, sizeof problem->value, code);
}

/* Says that the code had a fault on a problem that its constraints now rule out. */
static uint64_t ruled_out_key(uint64_t code) {
    return ~code;
}

static bool has(const struct rk_faults *faults, uint64_t key) {
    return rk_map_get(&faults->keys, key) >= 0;
}

static bool has_verdict(const struct rk_journal_record *record, enum rk_verdict verdict) {
    return strcmp(record->reason, rk_verdict_names[verdict]) == 0;
}

bool rk_faults_add(struct rk_faults *faults, const struct rk_journal_record *record) {
    if (record->kind != RK_JOURNAL_FAILURE)
        return true;
    const struct rk_journal_candidate *candidate = record->candidate;
    bool is_current = rk_journal_is_current(record);
    bool is_fault = has_verdict(record, RK_WRONG) ||
                    (is_current && (has_verdict(record, RK_CRASHED) || has_verdict(record, RK_FAULTED)));
    if (!is_fault)
        return true;
    uint64_t code = code_key(&candidate->config, candidate->source_hash, candidate->object_hash);
    struct rk_schedule schedule;
    if (!rk_describe(record->problem, &candidate->config, &record->run->target, NULL, &schedule, NULL))
        return rk_map_set(&faults->keys, ruled_out_key(code), 0);
    if (!rk_map_set(&faults->keys, code, 0) || !rk_map_set(&faults->keys, problem_key(record->problem, code), 0))
        return false;
    const struct rk_row failed = {*record->problem, candidate->config, .check = RK_CHECK_FAILED};
    return !is_current || has(faults, problem_key(record->problem, 0)) ||
           (rk_map_set(&faults->keys, problem_key(record->problem, 0), 0) &&
            rk_array_append(&faults->failed_rows, NULL, failed));
}

bool rk_faults_add_table(struct rk_faults *faults, const struct rk_table *table) {
    for (size_t index = 0; index < rk_table_size(table); index++) {
        const struct rk_row *row = rk_table_at(table, index);
        uint64_t code = code_key(&row->config, row->code.source, row->code.object);
        bool is_marked = row->code.object && (row->wrong_elsewhere || row->check == RK_CHECK_FAILED);
        if (is_marked && !has(faults, ruled_out_key(code)) && !rk_map_set(&faults->keys, code, 0))
            return false;
    }
    return true;
}

void rk_faults_mark(const struct rk_faults *faults, struct rk_table *table) {
    for (size_t index = 0; faults->keys.count && index < rk_table_size(table); index++) {
        struct rk_row *row = rk_table_at(table, index);
        uint64_t code = code_key(&row->config, row->code.source, row->code.object);
        if (has(faults, problem_key(&row->problem, code)))
            row->check = RK_CHECK_FAILED;
        else if (has(faults, code) && row->check != RK_CHECK_FAILED)
            row->wrong_elsewhere = true;
    }
}

void rk_faults_free(struct rk_faults *faults) {
    rk_map_free(&faults->keys);
    free(faults->failed_rows.items);
}

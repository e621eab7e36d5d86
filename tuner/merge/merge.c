/* Copies journals, and joins tables row by row. */
#include "tuner/merge/merge.h"

#include "library/store.h"
#include "tuner/merge/ledger.h"
#include "tuner/revise.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct merging {
    const char *out;
    struct ledger ledger;
    struct rk_merge_report *report;
    struct rk_store *store; /* Of the folder that is being added. */
};

/* A journal only ever grows, so of two with one name the longer has it all. */
static bool copy_journal(const char *path, void *context, rocke_error *error) {
    const struct merging *merging = context;
    char copy[PATH_MAX];
    struct stat from, to;
    if (!rk_path(copy, error, "%s/journals%s", merging->out, strrchr(path, '/')))
        return false;
    if (stat(path, &from) == 0 && stat(copy, &to) == 0 && to.st_size >= from.st_size)
        return true;
    struct rk_text text = {0};
    bool copied =
        rk_file_read(path, SIZE_MAX, &text, error) && rk_file_replace(copy, text.data, text.length, true, error);
    rk_text_free(&text);
    return copied;
}

/* A table may come without its code objects. */
static bool copy_object(const struct merging *merging, const struct rk_target *target, const struct rk_problem *problem,
                        const struct rk_config *config, const struct rk_code *code, rocke_error *error) {
    struct rk_bytes bytes = {0};
    char name[RK_NAME_BYTES], path[PATH_MAX];
    if (config->kernel && !rk_store_object(merging->store, target, problem, config, code, &bytes, error))
        return false;
    if (!bytes.data)
        return true;
    rk_object_name(target, problem, config, code, name);
    return rk_path(path, error, "%s/%.*s", merging->out, (int)(strrchr(name, '/') - name), name) &&
           rk_folder_make(path, error) && rk_path(path, error, "%s/%s", merging->out, name) &&
           (access(path, F_OK) == 0 || rk_file_replace(path, bytes.data, bytes.length, true, error));
}

static bool supersedes(const struct merging *merging, const struct rk_target *target, const struct rk_row *row,
                       const struct rk_row *held) {
    int64_t decided = ledger_decided_ms(&merging->ledger, target, row);
    int64_t held_decided = ledger_decided_ms(&merging->ledger, target, held);
    if (!held->code.abi || decided != held_decided)
        return !held->code.abi || decided > held_decided;
    if (row->evidence.time_us != held->evidence.time_us)
        return row->evidence.time_us < held->evidence.time_us;
    if (row->code.object != held->code.object)
        return row->code.object < held->code.object;
    return memcmp(row->config.value, held->config.value, sizeof row->config.value) <= 0;
}

static bool join_rows(const struct merging *merging, const struct rk_table *table, struct rk_revision *revision,
                      rocke_error *error) {
    for (size_t index = 0; index < rk_table_size(table); index++) {
        const struct rk_row *row = rk_table_at(table, index);
        if (index < table->rows.count) {
            struct rk_row *held = rk_revision_row(revision, &row->problem);
            if (!held)
                return rk_out_of_memory(error);
            if (!supersedes(merging, &table->target, row, held))
                continue;
            json_decref(held->unknown);
            *held = *row;
            json_incref(held->unknown);
        } else if (row->config.kernel && !rk_revision_add_spare(revision, row)) {
            return rk_out_of_memory(error);
        }
        if (!copy_object(merging, &table->target, &row->problem, &row->config, &row->code, error))
            return false;
    }
    return true;
}

/* The general kernel of this release's source is preferred. */
static bool join_general(const struct merging *merging, const struct rk_table *table, struct rk_table *joined,
                         rocke_error *error) {
    const struct rk_config config = {.kernel = table->family->general};
    uint64_t source = 0;
    if (!config.kernel || !table->general.abi)
        return true;
    if (!rk_journal_source_hash(config.kernel, table->target.arch, &source, error))
        return false;
    int lead = (table->general.source == source) - (joined->general.source == source);
    if (joined->general.abi && (lead < 0 || (lead == 0 && table->general.object > joined->general.object)))
        return true;
    joined->general = table->general;
    return copy_object(merging, &table->target, NULL, &config, &table->general, error);
}

static const char *device_of(const struct rk_table *table) {
    const char *name = json_string_value(json_object_get(table->provenance, "device"));
    return name ? name : "";
}

static bool join_provenance(const struct rk_table *table, struct rk_table *joined, rocke_error *error) {
    if (*device_of(table) && *device_of(joined) && strcmp(device_of(table), device_of(joined)) != 0)
        return rk_fail(error, ROCKE_UNAVAILABLE,
                       "its %s table was tuned on %s, but the others' on %s; merge them apart",
                       table->target.arch->name, device_of(table), device_of(joined));
    if (!joined->provenance)
        joined->provenance = json_object();
    return !table->provenance || json_object_update_missing(joined->provenance, table->provenance) == 0 ||
           rk_out_of_memory(error);
}

static bool note_table(struct rk_merge_report *report, const struct rk_table *table, rocke_error *error) {
    struct rk_merged_table *noted = NULL;
    for (size_t index = 0; index < report->tables.count; index++) {
        struct rk_merged_table *other = &report->tables.items[index];
        if (strcmp(other->family->name, table->family->name) == 0 && other->target.arch == table->target.arch &&
            other->target.units == table->target.units)
            noted = other;
    }
    if (!noted && !(noted = rk_array_add(&report->tables)))
        return rk_out_of_memory(error);
    *noted = (struct rk_merged_table){.family = table->family, .target = table->target, .rows = table->rows.count};
    snprintf(noted->device, sizeof noted->device, "%s", device_of(table));
    return true;
}

static bool join_table(const struct merging *merging, const struct rk_table *table, rocke_error *error) {
    struct rk_revision revision;
    if (!rk_revision_begin(&revision, merging->out, table->family, &table->target, error))
        return false;
    bool fine =
        revision.table.family == table->family ||
        rk_fail(error, ROCKE_UNAVAILABLE, "its family %s is defined otherwise than the others'", table->family->name);
    fine = fine && join_provenance(table, &revision.table, error) && join_rows(merging, table, &revision, error) &&
           join_general(merging, table, &revision.table, error) && note_table(merging->report, &revision.table, error);
    return rk_revision_end(&revision, fine, error);
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool add_folder(struct merging *merging, const char *folder, rocke_error *error) {
    merging->store = rk_store_open(folder, error);
    bool fine = merging->store, is_out = is_same_file(folder, merging->out);
    for (size_t index = 0; fine && index < rk_store_table_count(merging->store); index++) {
        struct rk_table table = {0};
        fine = rk_store_table_at(merging->store, index, &table, error) &&
               ((is_out ? note_table(merging->report, &table, error) : join_table(merging, &table, error)) ||
                rk_fail_in(error, "%s", folder));
        rk_table_free(&table);
    }
    rk_store_close(merging->store);
    return fine && (is_out || rk_journal_each_file(folder, copy_journal, merging, error));
}

static bool check_folder(const char *folder, rocke_error *error) {
    char journals[PATH_MAX];
    struct rk_store *store = rk_store_open(folder, error);
    bool fine = store && rk_path(journals, error, "%s/journals", folder) &&
                (rk_store_table_count(store) > 0 || access(journals, F_OK) == 0 ||
                 rk_fail(error, ROCKE_BAD_INPUT, "%s: no tables or journals; name the folders that --out got", folder));
    rk_store_close(store);
    return fine;
}

static int by_name(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

bool rk_merge(const char *const *folders, size_t count, const char *out, struct rk_merge_report *report,
              rocke_error *error) {
    *report = (struct rk_merge_report){0};
    struct merging merging = {.out = out, .report = report};
    const char **sorted =
        calloc(count, sizeof *sorted); /* So that even what no rule decides is the same in any order. */
    if (!sorted)
        return rk_out_of_memory(error);
    memcpy(sorted, folders, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, by_name);
    bool fine = true;
    for (size_t index = 0; fine && index < count; index++)
        fine = check_folder(sorted[index], error) && ledger_read(&merging.ledger, sorted[index], true, error);
    char journals[PATH_MAX];
    fine = fine && rk_folder_make(out, error) && ledger_read(&merging.ledger, out, false, error) &&
           rk_path(journals, error, "%s/journals", out) && rk_folder_make(journals, error);
    for (size_t index = 0; fine && index < count; index++)
        fine = add_folder(&merging, sorted[index], error);
    fine = fine && ledger_list_missing(&merging.ledger, report, error);
    ledger_free(&merging.ledger);
    free(sorted);
    return fine;
}

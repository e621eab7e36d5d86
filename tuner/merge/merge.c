/* Joins all tables in memory, and only then writes them, together. */
#include "tuner/merge/merge.h"

#include "core/base/text.h"
#include "core/record.h"
#include "library/tables/lock.h"
#include "tuner/merge/join.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct merging {
    const char *out;
    struct rk_store *store; /* Of `out`. */
    struct journal_summary summary;
    RK_ARRAY(struct joined) tables;
    struct rk_merge_report *report;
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

static bool note_faults(struct merging *merging, const struct rk_table *table, rocke_error *error) {
    return rk_faults_add_table(&merging->summary.faults, table) || rk_out_of_memory(error);
}

/* The table of `out` that has this one's name, which is read when first asked for. */
static struct joined *joined_for(struct merging *merging, const struct rk_table *table, rocke_error *error) {
    for (size_t index = 0; index < merging->tables.count; index++) {
        const struct rk_table *held = &merging->tables.items[index].edit.table;
        if (strcmp(held->family->name, table->family->name) == 0 && rk_same_target(held->target, table->target))
            return &merging->tables.items[index];
    }
    struct joined *joined = rk_array_add(&merging->tables);
    if (!joined) {
        (void)rk_out_of_memory(error);
        return NULL;
    }
    joined->store = merging->store;
    if (!rk_compiler_identity(table->target.arch, joined->compiler, NULL))
        *joined->compiler = '\0';
    if (!rk_folder_read_table(merging->out, table->family, &table->target, &joined->edit.table, error))
        return NULL;
    joined->edit.sorted_rows = joined->edit.table.rows.count;
    return note_faults(merging, &joined->edit.table, error) ? joined : NULL;
}

static bool add_folder(struct merging *merging, const char *folder, rocke_error *error) {
    struct rk_store *store = rk_store_open(folder, error);
    bool fine = store, is_out = rk_is_same_file(folder, merging->out);
    for (size_t index = 0; fine && index < rk_store_table_count(store); index++) {
        struct rk_table table = {0};
        struct joined *joined = NULL;
        fine =
            rk_store_table_at(store, index, &table, error) && note_faults(merging, &table, error) &&
            (joined = joined_for(merging, &table, error)) &&
            (is_out || join_table(joined, &merging->summary, store, &table, error) || rk_fail_in(error, "%s", folder));
        rk_table_free(&table);
    }
    rk_store_close(store);
    return fine;
}

/* A table with only some of its code objects gets the rest compiled, since librocke would open it and run those rows
 * slowly. A table with none, as in a git checkout, stays so. */
static bool complete(struct merging *merging, struct joined *joined, rocke_error *error) {
    struct rk_rebuilder *rebuilder = &merging->report->rebuilder;
    struct rk_table *table = &joined->edit.table;
    struct rk_rebuilt rebuilt = {0};
    rk_faults_mark(&merging->summary.faults, table);
    if (rk_store_has_code(merging->store, table) && !rk_rebuild(rebuilder, merging->store, table, &rebuilt, error))
        return false;
    if (joined->passed_over)
        rk_rebuilder_note(rebuilder, table, NULL,
                          "%zu later rows came without checked code, so earlier ones that have it stay.",
                          joined->passed_over);
    if (rebuilt.changed)
        rk_rebuilder_note(rebuilder, table, NULL,
                          "%zu rows were rebuilt to other code than was checked; bench or a tune checks them.",
                          rebuilt.changed);
    struct rk_merged_table noted = {.family = table->family, .target = table->target, .rows = table->rows.count};
    rk_copy_string(noted.device, rk_json_text(table->provenance, "device", ""));
    return rk_array_append(&merging->report->tables, error, noted) &&
           rk_table_copy_objects(merging->store, table, merging->out, error);
}

static bool merge_locked(struct merging *merging, const char *const *folders, size_t count, int lock,
                         rocke_error *error) {
    bool fine = summary_read(&merging->summary, merging->out, false, error) &&
                (merging->store = rk_store_open(merging->out, error));
    for (size_t index = 0; fine && index < count; index++)
        fine = add_folder(merging, folders[index], error);
    for (size_t index = 0; fine && index < merging->tables.count; index++)
        fine = complete(merging, &merging->tables.items[index], error);
    for (size_t index = 0; fine && index < count; index++)
        fine = rk_is_same_file(folders[index], merging->out) ||
               rk_journal_each_file(folders[index], copy_journal, merging, error);
    if (fine)
        rk_lock_out_readers(lock);
    for (size_t index = 0; fine && index < merging->tables.count; index++)
        fine = rk_folder_write_table(merging->out, &merging->tables.items[index].edit.table, error);
    return fine;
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
    const char **sorted = calloc(count, sizeof *sorted); /* So that the result never depends on the folders' order. */
    if (!sorted)
        return rk_out_of_memory(error);
    memcpy(sorted, folders, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, by_name);
    bool fine = true;
    for (size_t index = 0; fine && index < count; index++)
        fine = check_folder(sorted[index], error) && summary_read(&merging.summary, sorted[index], true, error);
    int lock = fine && rk_folder_make(out, error) ? rk_lock_for_writing(out, error) : -1;
    fine = lock >= 0 && merge_locked(&merging, sorted, count, lock, error) &&
           summary_list_missing(&merging.summary, report, error);
    rk_unlock(lock);
    for (size_t index = 0; index < merging.tables.count; index++)
        rk_table_free(&merging.tables.items[index].edit.table);
    free(merging.tables.items);
    rk_store_close(merging.store);
    summary_free(&merging.summary);
    free(sorted);
    return fine;
}

void rk_merge_report_free(struct rk_merge_report *report) {
    free(report->tables.items);
    free(report->missing.items);
    rk_rebuilder_close(&report->rebuilder);
}

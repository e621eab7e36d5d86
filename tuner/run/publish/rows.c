/* Writes winners and extra kernels into the table, with their code objects beside it. */
#include "core/base/numbers.h"
#include "core/series.h"
#include "kernels/source.h"
#include "library/tables/intervals.h"
#include "tuner/run/session.h"
#include "tuner/tables/edit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Copies the row's code object from the compile cache into the folder, and has the row name it. */
static bool add_object(struct tune_target *target, const char *folder, struct rk_row *row, rocke_error *error) {
    struct compile_queue *queue = &target->session->queue;
    int ticket =
        rk_compile_submit(queue->pool, &row->problem, &row->config, target->table.target.arch, RK_NEEDED_NOW, error);
    struct rk_object object;
    return ticket >= 0 && rk_compile_wait(queue->pool, ticket, &object, error) &&
           rk_folder_add_object(folder, &target->table.target, row, object.path, object.compiler, error);
}

static bool put_general(struct tune_target *target, struct rk_table_edit *edit, rocke_error *error) {
    struct rk_row row = rk_general_row(&edit->table);
    bool fine = !row.config.kernel || add_object(target, edit->folder, &row, error);
    edit->table.general = row.code;
    return fine;
}

/* If some kernel was wrong on a problem that has no row, librocke must not choose a kernel for it. A failed row stops
 * that, until a winner replaces it. The caller holds the session's lock. */
static bool put_failed_rows(const struct rk_faults *faults, struct rk_table_edit *edit, rocke_error *error) {
    for (size_t index = 0; index < faults->failed_rows.count; index++) {
        const struct rk_row *failed = &faults->failed_rows.items[index];
        if (!rk_edit_find(edit, &failed->problem) && !rk_array_append(&edit->table.rows, error, *failed))
            return false;
    }
    return true;
}

/* Both may be 0. */
static bool is_about(double old_us, double new_us) {
    const double drift = 0.1;
    return fabs(old_us - new_us) <= drift * new_us;
}

static bool is_same_vendor_part(const struct rk_vendor_row *old, const struct rk_vendor_row *fresh) {
    return rk_same_build(&old->from, &fresh->from) &&
           memcmp(&old->solution, &fresh->solution, sizeof old->solution) == 0 && old->wins == fresh->wins &&
           old->plain_index == fresh->plain_index && is_about(old->time_us, fresh->time_us) &&
           is_about(old->first_us, fresh->first_us);
}

/* The same code at about the same speed keeps its old times, so that retuning leaves an empty diff. */
static void keep_old_times(const struct rk_row *row, struct rk_row *fresh) {
    bool was_searched = *fresh->vendor.from.library;
    bool is_same =
        row->code.object == fresh->code.object && memcmp(&row->config, &fresh->config, sizeof fresh->config) == 0;
    if (is_same && !fresh->range_from)
        fresh->range_from = row->range_from;
    if (is_same && fresh->range_from == row->range_from && is_about(row->evidence.time_us, fresh->evidence.time_us) &&
        (row->evidence.peer_us || !fresh->evidence.peer_us) &&
        (!was_searched || is_same_vendor_part(&row->vendor, &fresh->vendor))) {
        fresh->evidence = row->evidence;
        fresh->vendor = row->vendor;
    }
    rk_row_inherit_vendor(fresh, row);
}

/* The job's calls and class; for a follower or a bare --shape, those of an earlier workload. A problem that the user
 * has ever asked for gets some along with an interval, since a row with an interval alone is taken for a follower. */
static bool set_workload(const struct rk_job *job, const struct rk_row *old, struct rk_row *fresh, rocke_error *error) {
    bool was_asked_for = old->config.kernel && old->check != RK_CHECK_FAILED && !rk_row_is_follower(old);
    if (!job->anchor && !rk_entry_usage(job->entry, &fresh->workload))
        return rk_out_of_memory(error);
    if (!fresh->workload)
        fresh->workload = json_incref(old->workload);
    if (!rk_row_is_follower(fresh) || (job->anchor && !was_asked_for))
        return true;
    fresh->workload = json_pack("{si}", "calls", 1);
    return fresh->workload || rk_out_of_memory(error);
}

static bool put_row(struct tune_target *target, struct rk_table_edit *edit, const struct rk_result *result,
                    rocke_error *error) {
    const struct rk_journal_record *verdict = &result->decision.record;
    struct rk_row fresh = {.problem = result->job->entry->problem,
                           .config = result->decision.winner.config,
                           .range_from = verdict->range_from,
                           .evidence = {.time_us = verdict->time_us,
                                        .spread = verdict->spread,
                                        .error = verdict->error,
                                        .default_us = verdict->default_us,
                                        .peer_us = verdict->peer_us,
                                        .range_peer_ratio = verdict->range_peer_ratio,
                                        .range_solution_ratio = verdict->range_solution_ratio,
                                        .workspace_bytes = verdict->workspace_bytes},
                           .vendor = verdict->vendor};
    if (!add_object(target, edit->folder, &fresh, error))
        return false;
    struct rk_row *row = rk_edit_row(edit, &fresh.problem);
    if (!row)
        return rk_out_of_memory(error);
    keep_old_times(row, &fresh);
    bool fine = set_workload(result->job, row, &fresh, error);
    json_decref(row->unknown);
    json_decref(row->workload);
    *row = fresh;
    return fine;
}

/* An earlier tune's followers inside a new interval would be chosen before it. One stays if it also serves sizes below
 * this tune's range. */
static void drop_followers_inside(struct rk_table *table, const struct rk_result *result) {
    const struct rk_problem *problem = &result->job->entry->problem;
    int64_t from = rk_max(result->decision.record.range_from, result->job->span_from);
    uint64_t series = rk_series_key(problem);
    size_t kept = 0;
    for (struct rk_row *row = table->rows.items; row < table->rows.items + table->rows.count; row++) {
        int64_t size = rk_first_size(&row->problem);
        if (rk_row_is_follower(row) && row->check != RK_CHECK_FAILED && size >= from && size < rk_first_size(problem) &&
            row->range_from >= result->job->range_from && rk_series_key(&row->problem) == series)
            json_decref(row->unknown);
        else
            table->rows.items[kept++] = *row;
    }
    table->rows.count = kept;
}

static bool set_provenance(const struct tune_target *target, struct rk_table *table, const char *peer,
                           rocke_error *error) {
    const struct rk_journal_run *run = &target->identity;
    json_t *known = json_pack("{ss ss ss ss ss*}", "device", run->device, "target_id", run->target_id, "runtime",
                              run->runtime, "tuner", "rocke-tune " RK_VERSION, "peer", peer);
    if (!table->provenance)
        table->provenance = json_object();
    return json_object_update_new(table->provenance, known) == 0 || rk_out_of_memory(error);
}

/* If the headers that a user's source includes have changed, its rows lose their code and are rebuilt at the end. */
static void drop_code_of_other_headers(const struct tune_target *target, struct rk_table *table) {
    const char *headers = strstr(target->compiler, RK_WITH_HEADERS);
    for (size_t index = 0; headers && index < rk_table_size(table); index++) {
        struct rk_code *code = &rk_table_at(table, index)->code;
        if (!code->object || strstr(code->compiler, headers))
            continue;
        *code = (struct rk_code){0};
        table->is_redefined = true;
    }
}

/* A row of a user's family loses its code when the source is edited. So if it has code and yet another source hash, an
 * earlier release wrote it, whose check may have been laxer. It gets today's hash and is checked again. */
static void recheck_earlier_releases_rows(struct rk_table *table) {
    for (size_t index = 0; table->family->definition && index < rk_table_size(table); index++) {
        struct rk_row *row = rk_table_at(table, index);
        if (!row->config.kernel || !row->code.abi || rk_row_is_current(row, table->target.arch))
            continue;
        row->code.source = rk_source_hash(&row->problem, &row->config, table->target.arch);
        row->check = row->check == RK_CHECK_FAILED ? row->check : RK_CHECK_PENDING;
    }
}

static bool put_winners(struct tune_target *target, struct rk_table_edit *edit, const struct rk_result *results,
                        size_t count, rocke_error *error) {
    const char *peer = NULL;
    bool fine = put_general(target, edit, error);
    for (size_t index = 0; fine && index < count; index++) {
        fine = put_row(target, edit, &results[index], error);
        peer = *results[index].decision.peer ? results[index].decision.peer : peer;
    }
    for (size_t index = 0; fine && index < count; index++)
        if (results[index].job->span_from && results[index].decision.record.range_from)
            drop_followers_inside(&edit->table, &results[index]);
    return fine && set_provenance(target, &edit->table, peer, error);
}

bool publish_row_to(struct tune_target *target, const char *folder, const struct rk_result *result,
                    rocke_error *error) {
    struct rk_table_edit edit;
    return rk_edit_begin(&edit, folder, target->table.family, &target->table.target, error) &&
           rk_edit_end(&edit, put_winners(target, &edit, result, 1, error), error);
}

/* Reads the results folder's table, and takes note of its faults before any row that shows them is replaced. */
static bool begin_edit(struct tune_target *target, struct rk_table_edit *edit, rocke_error *error) {
    if (!rk_edit_begin(edit, target->session->options->folder, target->table.family, &target->table.target, error))
        return false;
    pthread_mutex_lock(&target->session->lock);
    bool noted = rk_faults_add_table(&target->history.faults, &edit->table) || rk_out_of_memory(error);
    pthread_mutex_unlock(&target->session->lock);
    return noted || rk_edit_end(edit, false, error);
}

/* Marks all known faults in the table, and writes it if the edit went `fine`. */
static bool end_edit(struct tune_target *target, struct rk_table_edit *edit, bool fine, rocke_error *error) {
    const struct rk_faults *faults = &target->history.faults;
    pthread_mutex_lock(&target->session->lock);
    fine = fine && rk_edit_sort(edit, error) && put_failed_rows(faults, edit, error);
    /* Faults are known by source hash, so they are marked under the rows' old hashes and under their new ones. */
    rk_faults_mark(faults, &edit->table);
    recheck_earlier_releases_rows(&edit->table);
    rk_faults_mark(faults, &edit->table);
    pthread_mutex_unlock(&target->session->lock);
    return rk_edit_end(edit, fine, error);
}

static bool write_rows(struct tune_target *target, const struct rk_result *results, size_t count, rocke_error *error) {
    struct rk_table_edit edit;
    if (!begin_edit(target, &edit, error))
        return false;
    drop_code_of_other_headers(target, &edit.table);
    /* An edited source that has only failed must not cost a working table its definition or its code. */
    bool is_wanted = count > 0 || !edit.table.is_redefined;
    return end_edit(target, &edit, is_wanted && put_winners(target, &edit, results, count, error), error) || !is_wanted;
}

bool publish_rows(struct tune_target *target, rocke_error *error) {
    struct session *session = target->session;
    RK_ARRAY(struct rk_result) batch = {0};
    bool fine = true;
    pthread_mutex_lock(&session->lock);
    target->published_at = rk_seconds();
    bool has_new_faults = target->history.faults.failed_rows.count > target->published_faults;
    target->published_faults = target->history.faults.failed_rows.count;
    for (size_t index = 0; fine && index < target_result_count(target); index++) {
        struct rk_result *result = target_result_at(target, index);
        fine = !result->is_unpublished || rk_array_append(&batch, error, *result);
        result->is_unpublished = false; /* If writing fails, the next run finds the winner in the journal. */
    }
    pthread_mutex_unlock(&session->lock);
    fine = fine && (!(batch.count || has_new_faults) || write_rows(target, batch.items, batch.count, error));
    free(batch.items);
    return fine;
}

bool publish_extras(struct tune_target *target, const rk_extras *extras, rocke_error *error) {
    struct rk_table_edit edit;
    if (!begin_edit(target, &edit, error))
        return false;
    bool fine = true;
    for (const struct rk_extra *extra = extras->items; fine && extra < extras->items + extras->count; extra++) {
        struct rk_row row = {.problem = extra->problem, .config = extra->config};
        fine =
            add_object(target, edit.folder, &row, error) && (rk_edit_add_extra(&edit, &row) || rk_out_of_memory(error));
    }
    return end_edit(target, &edit, fine, error);
}

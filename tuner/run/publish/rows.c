/* Turns verdicts into rows of a table, with their code objects beside it. */
#include "core/base/numbers.h"
#include "kernels/source.h"
#include "tuner/run/session.h"
#include "tuner/tables/edit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool ship(struct site *site, const char *folder, struct rk_row *row, int ticket, rocke_error *error) {
    struct rk_object object;
    return ticket >= 0 && rk_compile_wait(site->session->forge.pool, ticket, &object, error) &&
           rk_folder_add_object(folder, &site->identity.target, row, object.path, object.compiler, error);
}

static bool ship_general(struct site *site, struct rk_revision *revision, const struct rk_problem *problem,
                         rocke_error *error) {
    struct rk_row row = {*problem, {.kernel = problem->family->general}, .code = revision->table.general};
    if (!row.config.kernel)
        return true;
    int ticket =
        rk_forge_order(&site->session->forge, problem, &row.config, site->identity.target.arch, RK_NEEDED_NOW, error);
    bool shipped = ship(site, revision->folder, &row, ticket, error);
    revision->table.general = row.code;
    return shipped;
}

/* For a problem on which no candidate passed: a row that keeps librocke from lending it another problem's kernel. */
static bool put_failed_row(struct site *site, struct rk_revision *revision, const struct rk_result *result,
                           rocke_error *error) {
    struct rk_row failed = {result->job->entry->problem, .check = RK_CHECK_FAILED};
    if (!rk_space_default(site->session->options->space, &failed.problem, result->target, &failed.config, error))
        return false;
    struct rk_row *row = rk_revision_row(revision, &failed.problem);
    if (row && !row->config.kernel && !row->unknown)
        *row = failed;
    return row || rk_out_of_memory(error);
}

static bool put_row(struct site *site, struct rk_revision *revision, const struct rk_result *result,
                    rocke_error *error) {
    const struct rk_journal_record *verdict = &result->decision.record;
    struct rk_row fresh = {.problem = result->job->entry->problem,
                           .config = result->decision.winner.config,
                           .evidence = {.time_us = verdict->time_us,
                                        .spread = verdict->spread,
                                        .error = verdict->error,
                                        .default_us = verdict->default_us,
                                        .peer_us = verdict->peer_us,
                                        .workspace_bytes = verdict->workspace_bytes}};
    if (!ship(site, revision->folder, &fresh, result->unpublished, error))
        return false;
    struct rk_row *row = rk_revision_row(revision, &fresh.problem);
    if (!row)
        return rk_out_of_memory(error);
    /* The same code at much the same speed keeps its evidence, so that retuning leaves an empty diff. */
    const double drift = 0.1;
    if (row->code.object == fresh.code.object && memcmp(&row->config, &fresh.config, sizeof fresh.config) == 0 &&
        fabs(row->evidence.time_us / verdict->time_us - 1) < drift && (row->evidence.peer_us || !verdict->peer_us))
        fresh.evidence = row->evidence;
    json_decref(row->unknown);
    *row = fresh;
    return true;
}

static bool set_provenance(const struct site *site, struct rk_table *table, const char *peer, rocke_error *error) {
    const struct rk_journal_run *run = &site->identity;
    json_t *known = json_pack("{ss ss ss ss ss*}", "device", run->device, "target_id", run->target_id, "runtime",
                              run->runtime, "tuner", "rocke-tune " RK_VERSION, "peer", peer);
    if (!table->provenance)
        table->provenance = json_object();
    return json_object_update_new(table->provenance, known) == 0 || rk_out_of_memory(error);
}

/* Rows and spares that were built with other headers lose their code, so that the end of the tune rebuilds them. */
static void drop_code_of_other_headers(const struct site *site, struct rk_table *table) {
    const char *headers = strstr(site->compiler, RK_WITH_HEADERS);
    for (size_t index = 0; headers && index < rk_table_size(table); index++) {
        struct rk_code *code = &rk_table_at(table, index)->code;
        if (!code->object || strstr(code->compiler, headers))
            continue;
        *code = (struct rk_code){0};
        table->is_redefined = true;
    }
}

/* A user's row that kept its code has the user's present source, so another hash is an earlier release's. That
 * release's check may have been laxer; and with today's hash, the faults that this one finds apply to the row. The
 * caller holds the lock. */
static void check_earlier_releases_rows(const struct site *site, struct rk_table *table) {
    rk_faults_mark(&site->history.faults, table);
    for (size_t index = 0; table->family->definition && index < rk_table_size(table); index++) {
        struct rk_row *row = rk_table_at(table, index);
        if (!row->config.kernel || !row->code.abi || rk_row_is_current(row, table->target.arch))
            continue;
        row->code.source = rk_source_hash(&row->problem, &row->config, table->target.arch);
        row->check = row->check == RK_CHECK_FAILED ? row->check : RK_CHECK_PENDING;
    }
}

static bool write_rows(struct site *site, const char *folder, const struct rk_result *results, size_t count,
                       rocke_error *error) {
    struct rk_revision revision;
    const struct rk_problem *problem = &results->job->entry->problem;
    if (!rk_revision_begin(&revision, folder, problem->family, &site->identity.target, error))
        return false;
    drop_code_of_other_headers(site, &revision.table);
    /* Failures alone start no table, and do not cost a working one its definition or its code. */
    bool is_wanted = revision.table.rows.count > 0 && !revision.table.is_redefined;
    for (size_t index = 0; index < count; index++)
        is_wanted |= results[index].state != RK_FAILED;
    bool fine = is_wanted && ship_general(site, &revision, problem, error);
    const char *peer = NULL;
    for (size_t index = 0; fine && index < count; index++) {
        fine = (results[index].state == RK_FAILED ? put_failed_row : put_row)(site, &revision, &results[index], error);
        peer = *results[index].decision.peer ? results[index].decision.peer : peer;
    }
    pthread_mutex_lock(&site->session->lock);
    check_earlier_releases_rows(site, &revision.table);
    rk_faults_mark(&site->history.faults, &revision.table);
    pthread_mutex_unlock(&site->session->lock);
    return rk_revision_end(&revision, fine && set_provenance(site, &revision.table, peer, error), error) || !is_wanted;
}

bool site_stage(struct site *site, const char *folder, const struct rk_result *result, rocke_error *error) {
    return write_rows(site, folder, result, 1, error);
}

/* The caller holds the lock. */
static bool was_wrong(const struct site *site, const struct rk_result *result) {
    return result->state == RK_FAILED && result->failure && result->failure->status == ROCKE_REJECTED &&
           rk_faults_include(&site->history.faults, &result->job->entry->problem);
}

bool site_publish(struct site *site, rocke_error *error) {
    RK_ARRAY(struct rk_result) batch = {0};
    bool fine = true;
    pthread_mutex_lock(&site->session->lock);
    site->published_at = rk_seconds();
    for (size_t index = 0; fine && index < site->result_count; index++) {
        struct rk_result *result = &site->results[index];
        if (result->unpublished < 0 && !was_wrong(site, result))
            continue;
        fine = rk_array_add(&batch) || rk_out_of_memory(error);
        if (fine)
            batch.items[batch.count - 1] = *result;
        result->unpublished = -1; /* If writing fails, the journal still has the verdict for the next run. */
    }
    pthread_mutex_unlock(&site->session->lock);
    fine = fine && (!batch.count || write_rows(site, site->session->options->folder, batch.items, batch.count, error));
    free(batch.items);
    return fine;
}

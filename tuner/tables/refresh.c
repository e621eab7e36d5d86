/* Takes each table of a target through the compiler and the thorough check, under the folder's lock. */
#include "tuner/tables/refresh.h"

#include "core/base/numbers.h"
#include "core/series.h"
#include "tuner/tables/edit.h"

/* Gives the family of the table at `index` if that needs refreshing, and else NULL. */
static bool examine(const struct rk_refresh_options *refresh, struct rk_store *store, size_t index,
                    const struct rk_family **family, rocke_error *error) {
    struct rk_table table;
    *family = NULL;
    if (!rk_same_target(rk_store_table_target(store, index), refresh->target))
        return true;
    if (!rk_store_table_at(store, index, &table, error))
        return false;
    bool needed = rk_table_count_unbuilt(store, &table) > 0;
    for (size_t row = 0; refresh->worker && row < rk_table_size(&table); row++)
        needed |= rk_table_at(&table, row)->check == RK_CHECK_PENDING;
    *family = needed ? table.family : NULL;
    rk_table_free(&table);
    return true;
}

bool rk_refresh_is_needed(const struct rk_refresh_options *refresh, struct rk_store *store, bool *needed,
                          rocke_error *error) {
    const struct rk_family *family = NULL;
    bool fine = true;
    for (size_t index = 0; fine && !family && index < rk_store_table_count(store); index++)
        fine = examine(refresh, store, index, &family, error);
    *needed = family != NULL;
    return fine;
}

static bool may_check(const struct rk_refresh_options *refresh) {
    const atomic_int *stop = refresh->rebuilder->stop;
    return refresh->worker && !(stop && *stop) && rk_seconds() < refresh->deadline;
}

/* The problem with the defaults of all that a generic kernel takes at run time, for which it has code of its own. */
static bool make_plain(const struct rk_row *row, struct rk_problem *plain) {
    const struct rk_problem compiled = rk_problem_as_compiled(&row->problem, &row->config);
    *plain = row->problem;
    for (int index = 0; index < plain->family->field_count; index++)
        if (compiled.value[index] < 0 && plain->family->fields[index].flags & RK_COMPILED)
            plain->value[index] = 0;
    return rk_problem_complete(plain, NULL) && rk_problem_compare(plain, &row->problem) != 0;
}

/* Checks a generic kernel on its plain problem too, and an interval at both ends. One whose kernel no longer takes its
 * lower end is given up. */
static bool verify_row(struct rk_worker *worker, const struct rk_candidate *candidate, struct rk_row *row,
                       struct rk_outcome *outcome, rocke_error *error) {
    struct rk_problem least, plain;
    if (make_plain(row, &plain)) {
        if (!rk_worker_prepare(worker, &plain, error) || !rk_worker_verify(worker, candidate, outcome, error))
            return false;
        if (outcome->verdict != RK_PASSED)
            return true;
    }
    if (row->range_from && row->range_from < rk_first_size(&row->problem)) {
        if (!rk_problem_resize(&row->problem, row->range_from, &least, error) ||
            !rk_worker_prepare(worker, &least, error) || !rk_worker_verify(worker, candidate, outcome, error))
            return false;
        if (outcome->verdict == RK_DECLINED)
            row->range_from = rk_first_size(&row->problem);
        else if (outcome->verdict != RK_PASSED)
            return true;
    }
    return rk_worker_prepare(worker, &row->problem, error) && rk_worker_verify(worker, candidate, outcome, error);
}

/* Other rows with the code that has just failed may still run their own problems, but no untuned one. */
static void restrict_sharers(struct rk_table *table, const struct rk_row *failed) {
    for (size_t index = 0; index < rk_table_size(table); index++) {
        struct rk_row *row = rk_table_at(table, index);
        row->wrong_elsewhere |= row != failed && row->code.object == failed->code.object && row->config.kernel &&
                                rk_config_curve(&row->config) == rk_config_curve(&failed->config);
    }
}

static bool is_base(const struct rk_table *table, const struct rk_row *row) {
    for (size_t index = 0; index < table->base.count; index++)
        if (row == &table->base.items[index])
            return true;
    return false;
}

void rk_check_row(struct rk_rebuilder *rebuilder, struct rk_worker *worker, struct rk_table *table, struct rk_row *row,
                  const char *path) {
    struct rk_candidate candidate = {.kind = RK_CANDIDATE_KERNEL, .config = row->config};
    struct rk_outcome outcome;
    rocke_error cause;
    if (!rk_path(candidate.path, &cause, "%s", path) || !verify_row(worker, &candidate, row, &outcome, &cause)) {
        rk_rebuilder_note(rebuilder, table, row, "cannot be checked here: %s", cause.message);
    } else if (outcome.verdict == RK_UNTRIED) {
        rk_rebuilder_note(rebuilder, table, row, "cannot be checked here: %s", outcome.detail);
    } else if (outcome.verdict == RK_PASSED) {
        row->check = RK_CHECK_PASSED;
        row->evidence.error = row->evidence.time_us ? outcome.error : 0;
    } else {
        row->check = RK_CHECK_FAILED;
        restrict_sharers(table, row);
        rk_error_set(&cause, ROCKE_REJECTED, "%s kernel failed the check: %s: %s",
                     is_base(table, row) ? "a base" : "its rebuilt", rk_verdict_names[outcome.verdict], outcome.detail);
        if (is_base(table, row)) /* Like a wrong candidate, it fails no run. */
            rk_rebuilder_note(rebuilder, table, row, "%s", cause.message);
        else
            rk_rebuilder_fail(rebuilder, table, row, &cause);
    }
}

static void check_rows(const struct rk_refresh_options *refresh, struct rk_store *store, struct rk_table_edit *edit,
                       size_t *passed, size_t *pending) {
    struct rk_table *table = &edit->table;
    for (size_t index = 0; index < rk_table_size(table); index++) {
        struct rk_row *row = rk_table_at(table, index);
        if (row->check != RK_CHECK_PENDING || !rk_row_is_built(store, &table->target, row))
            continue;
        char name[RK_NAME_BYTES], path[PATH_MAX];
        if (may_check(refresh) &&
            rk_path(path, NULL, "%s/%s", edit->folder, rk_object_name(&refresh->target, row, name)))
            rk_check_row(refresh->rebuilder, refresh->worker, table, row, path);
        *passed += index < table->rows.count && row->check == RK_CHECK_PASSED;
        *pending += index < table->rows.count && row->check == RK_CHECK_PENDING;
    }
}

static bool refresh_table(const struct rk_refresh_options *refresh, const char *folder, const struct rk_family *family,
                          rocke_error *error) {
    struct rk_table_edit edit;
    if (!rk_edit_begin(&edit, folder, family, &refresh->target, error))
        return false;
    struct rk_store *store = rk_store_open(folder, error);
    struct rk_rebuilt rebuilt;
    size_t passed = 0, pending = 0;
    bool fine = store && rk_rebuild(refresh->rebuilder, store, &edit.table, &rebuilt, error) &&
                rk_table_copy_objects(store, &edit.table, folder, error);
    if (fine)
        check_rows(refresh, store, &edit, &passed, &pending);
    if (fine && refresh->faults)
        rk_faults_mark(refresh->faults, &edit.table);
    if (fine && (rebuilt.compiled || passed))
        rk_rebuilder_note(refresh->rebuilder, &edit.table, NULL,
                          "rebuilt %zu of %zu rows from their parameters; %zu had new code and passed the check.",
                          rebuilt.compiled, rebuilt.rows, passed);
    if (fine && pending && refresh->worker)
        rk_rebuilder_note(refresh->rebuilder, &edit.table, NULL,
                          "%zu rows are not yet checked in their present form; the next tune checks them.", pending);
    rk_store_close(store);
    return rk_edit_end(&edit, fine, error);
}

bool rk_refresh(const struct rk_refresh_options *refresh, const char *folder, rocke_error *error) {
    struct rk_store *store = rk_store_open(folder, error);
    bool fine = store;
    for (size_t index = 0; fine && index < rk_store_table_count(store); index++) {
        const struct rk_family *family;
        fine = examine(refresh, store, index, &family, error) &&
               (!family || refresh_table(refresh, folder, family, error));
    }
    rk_store_close(store);
    return fine;
}

bool rk_store_copy(struct rk_store *store, const struct rk_target *target, const char *folder, rocke_error *error) {
    char name[RK_NAME_BYTES];
    struct rk_bytes model;
    bool fine = rk_store_read(store, rk_model_name(target, name), RK_MODEL_BYTES, &model, error) &&
                (!model.data || rk_folder_write(folder, name, model.data, model.length, error));
    for (size_t index = 0; fine && index < rk_store_table_count(store); index++) {
        struct rk_table table = {0};
        fine = !rk_same_target(rk_store_table_target(store, index), *target) ||
               (rk_store_table_at(store, index, &table, error) && rk_table_copy_objects(store, &table, folder, error) &&
                rk_folder_write_table(folder, &table, error));
        rk_table_free(&table);
    }
    return fine;
}

/* Keeps each job's contenders, and after the last job ships those that best serve the shapes without a row. */
#include "core/base/numbers.h"
#include "core/record.h"
#include "tuner/run/session.h"
#include "tuner/tables/edit.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_SPARES = 40, ROWS_A_SPARE = 2, CONTENDERS_A_JOB = 96, MOST_CONTENDERS = 100000 };

static const double greatest_lag = 1.2;
static const double share_of_run = 0.04; /* The most time that choosing and checking may add. */

/* A shape that has a row already brings no spares, so that retuning leaves the table as it is. */
static bool is_new(const struct site *site, const struct rk_problem *problem) {
    const struct rk_row *row = rk_table_find(&site->table, problem);
    return !row || !rk_row_is_current(row, site->identity.target.arch);
}

bool reserve_note(struct lane *lane, rocke_error *error) {
    struct site *site = lane->site;
    const struct rk_study *study = &lane->current->study;
    const struct rk_problem *problem = study->setup.query.problem;
    size_t leaders[CONTENDERS_A_JOB];
    int count = is_new(site, problem) ? rk_study_leaders(study, leaders, CONTENDERS_A_JOB) : 0;
    bool fine = true;
    pthread_mutex_lock(&site->session->lock);
    for (int place = 0; fine && place < count && site->contenders.count < MOST_CONTENDERS; place++) {
        struct rk_contender contender = {problem, *rk_study_config(study, leaders[place]),
                                         (float)(study->candidates[leaders[place]].time_us / study->best_us)};
        if (contender.lag < greatest_lag && (fine = rk_array_add(&site->contenders)))
            site->contenders.items[site->contenders.count - 1] = contender;
    }
    pthread_mutex_unlock(&site->session->lock);
    return fine || rk_out_of_memory(error);
}

bool reserve_bar(struct lane *lane, size_t index, rocke_error *error) {
    struct site *site = lane->site;
    const struct rk_study *study = &lane->current->study;
    pthread_mutex_lock(&site->session->lock);
    bool fine = rk_map_set(&site->barred, rk_build_hash(study->setup.query.problem, rk_study_config(study, index)), 0);
    pthread_mutex_unlock(&site->session->lock);
    return fine || rk_out_of_memory(error);
}

static void drop_barred(struct site *site) {
    size_t kept = 0;
    for (size_t index = 0; index < site->contenders.count; index++) {
        const struct rk_contender *contender = &site->contenders.items[index];
        if (rk_map_get(&site->barred, rk_build_hash(contender->problem, &contender->config)) < 0)
            site->contenders.items[kept++] = *contender;
    }
    site->contenders.count = kept;
}

/* The class's spares of an older source make way. Returns how many are left. */
static int drop_stale(const struct site *site, struct rk_table *table, uint64_t class) {
    size_t kept = 0;
    int left = 0;
    for (size_t index = 0; index < table->spares.count; index++) {
        const struct rk_row *row = &table->spares.items[index];
        bool is_own = row->config.kernel && rk_problem_class(&row->problem) == class;
        if (is_own && !rk_row_is_current(row, site->identity.target.arch))
            continue;
        left += is_own;
        table->spares.items[kept++] = *row;
    }
    table->spares.count = kept;
    return left;
}

static int count_new_rows(const struct site *site, uint64_t class) {
    int count = 0;
    for (const struct rk_result *result = site->results; result < site->results + site->result_count; result++)
        count += result->state == RK_TUNED && rk_problem_class(&result->job->entry->problem) == class &&
                 is_new(site, &result->job->entry->problem);
    return count;
}

static bool choose(struct site *site, uint64_t class, int most, rk_spares *spares, rocke_error *error) {
    struct rk_table table = {0};
    bool fine = rk_folder_read_table(site->session->options->folder, site->session->jobs->family,
                                     &site->identity.target, &table, error);
    most = (int)rk_min(most, MOST_SPARES - drop_stale(site, &table, class));
    fine = fine && rk_cover_plan(&table, &site->model, class, &site->contenders, most, spares, error);
    rk_table_free(&table);
    return fine;
}

static bool find_object(struct site *site, const struct rk_spare *spare, struct rk_object *object) {
    struct rk_forge *forge = &site->session->forge;
    int ticket = rk_forge_find(forge, rk_forge_key(&spare->problem, &spare->config, site->identity.target.arch));
    return ticket >= 0 && rk_compile_state(forge->pool, ticket) == RK_COMPILE_DONE &&
           rk_compile_wait(forge->pool, ticket, object, NULL);
}

static void keep_passing(struct site *site, struct rk_worker *worker, double deadline, rk_spares *spares) {
    size_t kept = 0;
    for (size_t index = 0; index < spares->count && rk_seconds() < deadline && !session_is_stopping(site->session);
         index++) {
        struct rk_object object;
        if (find_object(site, &spares->items[index], &object) && stock_passes(worker, &spares->items[index], &object))
            spares->items[kept++] = spares->items[index];
    }
    spares->count = kept;
}

static bool ship(struct site *site, uint64_t class, const rk_spares *spares, rocke_error *error) {
    struct rk_revision revision;
    if (!rk_revision_begin(&revision, site->session->options->folder, site->session->jobs->family,
                           &site->identity.target, error))
        return false;
    drop_stale(site, &revision.table, class);
    bool fine = true;
    for (size_t index = 0; fine && index < spares->count; index++) {
        struct rk_object object;
        fine = !find_object(site, &spares->items[index], &object) ||
               stock_add(&revision, &spares->items[index], &object, error);
    }
    rk_faults_mark(&site->history.faults, &revision.table);
    return rk_revision_end(&revision, fine, error);
}

static bool ship_class(struct site *site, struct rk_worker *worker, uint64_t class, double deadline,
                       rocke_error *error) {
    rk_spares spares = {0};
    int most = count_new_rows(site, class) / ROWS_A_SPARE;
    bool fine = most == 0 || choose(site, class, most, &spares, error);
    if (fine)
        keep_passing(site, worker, deadline, &spares);
    fine = fine && (spares.count == 0 || ship(site, class, &spares, error));
    free(spares.items);
    return fine;
}

bool reserve_ship(struct site *site, struct rk_worker *worker, rocke_error *error) {
    const struct rk_run_options *options = site->session->options;
    double now = rk_seconds(), deadline = now + share_of_run * (now - options->started);
    if (options->budget)
        deadline = fmin(deadline, options->started + options->budget);
    drop_barred(site);
    struct rk_map done = {0};
    bool fine = true;
    for (size_t index = 0; fine && !options->setting_count && index < site->contenders.count &&
                           rk_seconds() < deadline && !session_is_stopping(site->session);
         index++) {
        uint64_t class = rk_problem_class(site->contenders.items[index].problem);
        if (rk_map_get(&done, class) < 0)
            fine = (rk_map_set(&done, class, 0) || rk_out_of_memory(error)) &&
                   ship_class(site, worker, class, deadline, error);
    }
    rk_map_free(&done);
    return fine;
}

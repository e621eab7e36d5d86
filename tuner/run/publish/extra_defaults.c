/* Compiles, checks and ships the spares that a table lacks. They are a convenience: one that fails is left out. */
#include "core/base/numbers.h"
#include "tuner/run/session.h"
#include "tuner/tables/edit.h"

static bool is_stocked(const struct site *site, const struct rk_spare *spare) {
    uint64_t build = rk_build_hash(&spare->problem, &spare->config);
    for (size_t index = 0; index < site->table.spares.count; index++) {
        const struct rk_row *row = &site->table.spares.items[index];
        if (rk_row_is_current(row, site->identity.target.arch) && rk_build_hash(&row->problem, &row->config) == build &&
            site_has_object(site, row))
            return true;
    }
    return false;
}

/* The candidate's ticket follows those of its support. */
static bool order(struct site *site, const struct rk_spare *spare, int tickets[RK_SUPPORT_COUNT + 1],
                  rocke_error *error) {
    struct rk_forge *forge = &site->session->forge;
    const struct rk_arch *arch = site->identity.target.arch;
    tickets[RK_SUPPORT_COUNT] = rk_forge_order(forge, &spare->problem, &spare->config, arch, RK_NEEDED_LAST, error);
    return tickets[RK_SUPPORT_COUNT] >= 0 &&
           rk_forge_order_support(forge, &spare->problem, arch, RK_NEEDED_LAST, tickets, error);
}

bool stock_plan(struct site *site, rocke_error *error) {
    const struct session *session = site->session;
    if (session->options->setting_count > 0) /* The user may be narrowing the space to keep the default out. */
        return true;
    bool fine = rk_spares_plan(session->jobs, site->target_index, session->options->space, &site->spares, error);
    size_t kept = 0;
    for (size_t index = 0; fine && index < site->spares.count; index++) {
        int tickets[RK_SUPPORT_COUNT + 1];
        if (is_stocked(site, &site->spares.items[index]))
            continue;
        site->spares.items[kept] = site->spares.items[index];
        fine = order(site, &site->spares.items[kept++], tickets, error);
    }
    site->spares.count = kept;
    return fine;
}

/* Past the budget, nothing more is compiled. */
static bool is_compiled(struct site *site, const int *tickets, struct rk_object *object) {
    struct rk_forge *forge = &site->session->forge;
    const struct rk_run_options *options = site->session->options;
    for (int index = 0;
         options->budget && rk_seconds() > options->started + options->budget && index <= RK_SUPPORT_COUNT; index++)
        if (tickets[index] >= 0 && rk_compile_state(forge->pool, tickets[index]) != RK_COMPILE_DONE)
            return false;
    rk_forge_finish(forge, tickets, RK_SUPPORT_COUNT + 1);
    return rk_compile_wait(forge->pool, tickets[RK_SUPPORT_REFERENCE], object, NULL) &&
           rk_compile_wait(forge->pool, tickets[RK_SUPPORT_COUNT], object, NULL) && !object->resources.spills;
}

bool stock_passes(struct rk_worker *worker, const struct rk_spare *spare, const struct rk_object *object) {
    struct rk_candidate candidate = {.kind = RK_CANDIDATE_KERNEL, .config = spare->config};
    struct rk_outcome outcome;
    return rk_path(candidate.path, NULL, "%s", object->path) && rk_worker_prepare(worker, &spare->checked_on, NULL) &&
           rk_worker_verify(worker, &candidate, &outcome, NULL) && outcome.verdict == RK_PASSED;
}

bool stock_add(struct rk_revision *revision, const struct rk_spare *spare, const struct rk_object *object,
               rocke_error *error) {
    struct rk_row row = {.problem = spare->problem, .config = spare->config};
    return rk_folder_add_object(revision->folder, &revision->table.target, &row, object->path, object->compiler,
                                error) &&
           (rk_revision_add_spare(revision, &row) || rk_out_of_memory(error));
}

static bool ship(struct site *site, const struct rk_spare *spare, const struct rk_object *object, rocke_error *error) {
    struct rk_revision revision;
    if (!rk_revision_begin(&revision, site->session->options->folder, spare->problem.family, &site->identity.target,
                           error))
        return false;
    bool added = stock_add(&revision, spare, object, error);
    rk_faults_mark(&site->history.faults, &revision.table);
    return rk_revision_end(&revision, added, error);
}

/* Nothing is shipped for a class in which a default has failed, or beside no winner at all. */
static bool is_suspect(const struct site *site, const struct rk_spare *spare) {
    bool any_decided = false;
    for (const struct rk_result *result = site->results; result < site->results + site->result_count; result++) {
        if (result->state != RK_TUNED && result->state != RK_REUSED)
            continue;
        any_decided = true;
        if (!result->decision.record.default_us &&
            rk_problem_class(&result->job->entry->problem) == rk_problem_class(&spare->problem))
            return true;
    }
    return !any_decided;
}

bool stock_ship(struct site *site, struct rk_worker *worker, rocke_error *error) {
    for (size_t index = 0; index < site->spares.count && !session_is_stopping(site->session); index++) {
        const struct rk_spare *spare = &site->spares.items[index];
        int tickets[RK_SUPPORT_COUNT + 1];
        struct rk_object object;
        if (is_suspect(site, spare))
            continue;
        if (!order(site, spare, tickets, error) ||
            (is_compiled(site, tickets, &object) && stock_passes(worker, spare, &object) &&
             !ship(site, spare, &object, error)))
            return false;
    }
    return true;
}

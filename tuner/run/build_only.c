/* Fills the compile cache for a later tune, on a host that need not have the device. */
#include "core/base/numbers.h"
#include "core/record.h"
#include "tuner/plan/extras.h"
#include "tuner/run/job/candidates.h"
#include "tuner/run/run.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_OBJECTS = 6 }; /* For each job, besides its default. */

struct order {
    struct rk_built built;
    bool is_vital; /* No tune can do without it. */
    bool is_usable;
};

/* That a job on one arch has a candidate with this code object. A job's are adjacent. */
struct claim {
    const struct rk_problem *problem;
    const struct rk_arch *arch;
    int ticket;
};

struct build {
    const struct rk_run_options *options;
    struct compile_queue queue;
    RK_ARRAY(struct order) compiles; /* By ticket. */
    RK_ARRAY(struct claim) claims;
};

static bool note_order(struct build *build, int ticket, const struct rk_arch *arch, const struct rk_kernel *kernel,
                       bool is_vital, rocke_error *error) {
    if (ticket < 0 || (size_t)ticket < build->compiles.count)
        return true;
    struct order *order = rk_array_add(&build->compiles);
    if (order)
        *order = (struct order){{arch, kernel, NULL}, is_vital, false};
    return order || rk_out_of_memory(error);
}

static bool order_candidate(struct build *build, struct candidate_set *set, size_t index, rocke_error *error) {
    set->waiting.count = 0;
    struct claim *claim = rk_array_add(&build->claims);
    if (!claim)
        return rk_out_of_memory(error);
    if (!candidates_compile(set, &build->queue, index, RK_NEEDED_SOON, error))
        return false;
    const struct rk_space_query *query = &set->setup.query;
    *claim = (struct claim){query->problem, query->target.arch, candidate_object(set, index)->ticket};
    build->claims.count -= !candidate_may_win(set, index);
    return note_order(build, claim->ticket, claim->arch, candidate_config(set, index)->kernel, false, error);
}

static bool order_candidates(struct build *build, struct candidate_set *set, rocke_error *error) {
    const struct rk_run_options *options = build->options;
    bool fine = order_candidate(build, set, set->default_index, error);
    if (options->strategy == RK_EXHAUSTIVE && !options->evaluations) {
        for (size_t index = 0; fine && index < set->objects.count; index++)
            fine = order_candidate(build, set, set->objects.items[index].first, error);
        return fine;
    }
    fine = fine && candidates_start_search(
                       set, (struct rk_search_setup){.strategy = options->strategy, .seed = options->seed}, error);
    size_t index;
    for (int64_t left = options->evaluations ? options->evaluations : USUAL_OBJECTS;
         fine && left > 0 && candidates_ask(set, 1, 0, &index); left--)
        fine = order_candidate(build, set, index, error);
    return fine;
}

static bool order_support(struct build *build, const struct rk_problem *problem, const struct rk_arch *arch,
                          rocke_error *error) {
    const struct rk_family *family = problem->family;
    const struct rk_kernel *kernels[RK_SUPPORT_COUNT] = {&rk_check_kernel, family->reference, family->general};
    int tickets[RK_SUPPORT_COUNT];
    bool fine = compile_queue_add_support(&build->queue, problem, arch, RK_NEEDED_NOW, tickets, error);
    for (int index = 0; fine && index < RK_SUPPORT_COUNT; index++)
        fine = note_order(build, tickets[index], arch, kernels[index], true, error);
    return fine;
}

static bool order_extras(struct build *build, const struct rk_jobs *jobs, int target, rocke_error *error) {
    const struct rk_arch *arch = jobs->targets[target].arch;
    rk_extras extras = {0};
    bool fine = build->options->setting_count > 0 ||
                rk_extras_plan_defaults(jobs, target, build->options->space, &extras, error);
    for (size_t index = 0; fine && index < extras.count; index++) {
        const struct rk_extra *extra = &extras.items[index];
        int ticket = compile_queue_add(&build->queue, &extra->problem, &extra->config, arch, RK_NEEDED_SOON, error);
        fine = ticket >= 0 && note_order(build, ticket, arch, extra->config.kernel, false, error) &&
               order_support(build, &extra->problem, arch, error);
    }
    free(extras.items);
    return fine;
}

static bool order_job(struct build *build, const struct candidate_setup *setup, rocke_error *error) {
    struct candidate_set set = {0};
    bool fine = order_support(build, setup->query.problem, setup->query.target.arch, error) &&
                candidates_open(&set, setup, error) && order_candidates(build, &set, error);
    candidates_close(&set);
    return fine;
}

static bool is_stopping(const struct rk_run_options *options) {
    return options->stop && *options->stop;
}

static bool order_target(struct build *build, const struct rk_jobs *jobs, int target, rocke_error *error) {
    const struct rk_run_options *options = build->options;
    char compiler[RK_COMPILER_TEXT];
    struct rk_model model;
    struct candidate_setup setup = {.space = options->space,
                                    .query = {.target = jobs->targets[target],
                                              .settings = options->settings,
                                              .setting_count = options->setting_count},
                                    .model = &model};
    bool fine = rk_compiler_identity(setup.query.target.arch, compiler, error) &&
                rk_model_open(options->folder, &setup.query.target, &model, error);
    for (size_t index = 0; fine && index < jobs->list.count && !is_stopping(options); index++) {
        setup.query.problem = &jobs->list.items[index].entry->problem;
        fine = !(jobs->list.items[index].targets >> target & 1) || order_job(build, &setup, error);
    }
    return fine && order_extras(build, jobs, target, error);
}

static void watch(struct build *build) {
    const struct rk_run_options *options = build->options;
    struct rk_progress progress = {.total = build->compiles.count};
    while (progress.done < progress.total && !is_stopping(options)) {
        poll(&(struct pollfd){.fd = rk_compile_descriptor(build->queue.pool), .events = POLLIN}, 1, 250);
        while (rk_compile_next_done(build->queue.pool) >= 0)
            progress.done++;
        progress.fraction = (double)progress.done / (double)progress.total;
        progress.seconds_left = progress.done ? (rk_seconds() - options->started) * (1 / progress.fraction - 1) : -1;
        if (options->observe)
            options->observe(&progress, options->context);
    }
}

static bool collect(struct build *build, int ticket, struct rk_build_report *report, rocke_error *error) {
    struct order *order = &build->compiles.items[ticket];
    struct rk_object object;
    rocke_error failure;
    if (rk_compile_state(build->queue.pool, ticket) != RK_COMPILE_DONE)
        return true;
    if (!rk_compile_wait(build->queue.pool, ticket, &object, &failure)) {
        rk_error_prefix(&failure, "%s for %s", order->built.kernel->name, order->built.arch->name);
        if (report->failed++ == 0)
            report->first_failure = failure;
        return (failure.status == ROCKE_REJECTED && !order->is_vital) ||
               rk_fail(error, failure.status, "%s", failure.message);
    }
    report->compiled += !object.cached;
    if (object.resources.spills && !order->is_vital) {
        report->spilled++;
        return true;
    }
    order->is_usable = true;
    struct rk_built *built = rk_array_add(&report->objects);
    if (built)
        *built = (struct rk_built){order->built.arch, order->built.kernel, strdup(object.path)};
    return (built && built->path) || rk_out_of_memory(error);
}

static void find_unserved(const struct build *build, struct rk_build_report *report) {
    struct rk_text names = {0};
    const struct claim *claim = build->claims.items, *end = claim + build->claims.count;
    while (claim < end) {
        const struct claim *first = claim;
        bool is_served = false;
        for (; claim < end && claim->problem == first->problem && claim->arch == first->arch; claim++)
            is_served |= build->compiles.items[claim->ticket].is_usable;
        if (is_served)
            continue;
        rk_text_printf(&names, "%s", names.length ? ", " : "");
        rk_problem_format(first->problem, &names);
        rk_text_printf(&names, " on %s", first->arch->name);
    }
    if (names.length || names.failed)
        rk_error_set(&report->unserved, ROCKE_REJECTED, "no candidate compiled without spills for %s",
                     names.data ? names.data : "some shapes");
    rk_text_free(&names);
}

bool rk_build(const struct rk_jobs *jobs, const struct rk_run_options *options, struct rk_build_report *report,
              rocke_error *error) {
    *report = (struct rk_build_report){0};
    struct build build = {.options = options};
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    bool fine = compile_queue_open(
        &build.queue, &(struct rk_compile_options){.cpus = &cpus, .executable = options->program}, false, error);
    for (int target = 0; fine && target < jobs->target_count; target++)
        fine = order_target(&build, jobs, target, error);
    if (fine)
        watch(&build);
    for (size_t ticket = 0; fine && ticket < build.compiles.count; ticket++)
        fine = collect(&build, (int)ticket, report, error);
    if (fine && build.claims.count && !is_stopping(options))
        find_unserved(&build, report);
    compile_queue_close(&build.queue);
    free(build.claims.items);
    free(build.compiles.items);
    return fine;
}

void rk_build_report_free(struct rk_build_report *report) {
    for (size_t index = 0; index < report->objects.count; index++)
        free(report->objects.items[index].path);
    free(report->objects.items);
    *report = (struct rk_build_report){0};
}

/* `tune --build-only`: fills the compile cache for a later tune, on a host that need not have the device. */
#include "core/base/numbers.h"
#include "tuner/plan/extras.h"
#include "tuner/run/job/candidates.h"
#include "tuner/run/run.h"
#include "tuner/text/names.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { USUAL_OBJECTS = 6 }; /* For each job, besides its default. */

struct compile {
    const struct rk_arch *arch;
    const struct rk_kernel *kernel;
    bool is_vital; /* A support kernel, without which no tune can run. */
    bool is_usable;
};

/* A code object with which a job could win on one arch. One job's entries are adjacent. */
struct job_object {
    const struct rk_problem *problem;
    const struct rk_arch *arch;
    int ticket;
};

struct build {
    const struct rk_run_options *options;
    struct compile_queue queue;
    RK_ARRAY(struct compile) compiles; /* By ticket. */
    RK_ARRAY(struct job_object) job_objects;
};

/* Returns the ticket, or -1. */
static int add_compile(struct build *build, const struct rk_problem *problem, const struct rk_config *config,
                       const struct rk_arch *arch, bool is_vital, rocke_error *error) {
    enum compile_priority priority = is_vital ? RK_NEEDED_NOW : RK_NEEDED_SOON;
    int ticket = rk_compile_submit(build->queue.pool, problem, config, arch, priority, error);
    bool noted = ticket < (int)build->compiles.count ||
                 rk_array_append(&build->compiles, error, (struct compile){arch, config->kernel, is_vital, false});
    return noted ? ticket : -1;
}

static bool add_support(struct build *build, const struct rk_problem *problem, const struct rk_arch *arch,
                        rocke_error *error) {
    for (int index = 0; index < RK_SUPPORT_COUNT; index++) {
        const struct rk_config config = {.kernel = support_kernel(problem->family, index)};
        if (config.kernel &&
            add_compile(build, index == RK_SUPPORT_CHECK ? NULL : problem, &config, arch, true, error) < 0)
            return false;
    }
    return true;
}

static bool add_candidate(struct build *build, struct candidate_set *set, size_t index, rocke_error *error) {
    const struct rk_space_query *query = &set->setup.query;
    struct job_object object = {query->problem, query->target.arch, -1};
    object.ticket = add_compile(build, object.problem, candidate_config(set, index), object.arch, false, error);
    candidate_object(set, index)->state = RK_QUEUED; /* So that the search picks another code object next. */
    return object.ticket >= 0 &&
           (!candidate_may_win(set, index) || rk_array_append(&build->job_objects, error, object));
}

static bool add_candidates(struct build *build, struct candidate_set *set, rocke_error *error) {
    const struct rk_run_options *options = build->options;
    bool fine = add_candidate(build, set, set->default_index, error);
    if (options->strategy == RK_EXHAUSTIVE && !options->evaluations) {
        for (size_t index = 0; fine && index < set->objects.count; index++)
            fine = add_candidate(build, set, set->objects.items[index].first, error);
        return fine;
    }
    fine = fine && candidates_start_search(
                       set, (struct rk_search_setup){.strategy = options->strategy, .seed = options->seed}, error);
    size_t index;
    for (int64_t left = options->evaluations ? options->evaluations : USUAL_OBJECTS;
         fine && left > 0 && candidates_ask(set, 1, 0, &index); left--)
        fine = add_candidate(build, set, index, error);
    return fine;
}

static bool is_stopping(const struct rk_run_options *options) {
    return options->stop && *options->stop;
}

static bool add_target(struct build *build, const struct rk_jobs *jobs, int target, rocke_error *error) {
    const struct rk_run_options *options = build->options;
    const struct rk_arch *arch = jobs->targets[target].arch;
    char compiler[RK_COMPILER_TEXT];
    struct rk_model model;
    struct candidate_setup setup = {.space = options->space,
                                    .query = {.target = jobs->targets[target],
                                              .settings = options->settings,
                                              .setting_count = options->setting_count},
                                    .model = &model};
    bool fine = rk_compiler_identity(arch, compiler, error) &&
                rk_model_open(options->folder, jobs->family, &setup.query.target, &model, error);
    for (size_t index = 0; fine && index < jobs->list.count && !is_stopping(options); index++) {
        struct candidate_set set = {0};
        setup.query.problem = &jobs->list.items[index].entry->problem;
        if (jobs->list.items[index].targets >> target & 1)
            fine = add_support(build, setup.query.problem, arch, error) && candidates_open(&set, &setup, error) &&
                   add_candidates(build, &set, error);
        candidates_close(&set);
    }
    rk_extras extras = {0};
    fine =
        fine && (options->setting_count > 0 || rk_extras_plan_defaults(jobs, target, options->space, &extras, error));
    for (const struct rk_extra *extra = extras.items; fine && extra < extras.items + extras.count; extra++)
        fine = add_compile(build, &extra->problem, &extra->config, arch, false, error) >= 0 &&
               add_support(build, &extra->problem, arch, error);
    free(extras.items);
    return fine;
}

/* Reports progress until all compiles are done. */
static void watch(struct build *build) {
    const struct rk_run_options *options = build->options;
    struct rk_progress progress = {.total = build->compiles.count};
    while (progress.done < progress.total && !is_stopping(options)) {
        usleep(5000);
        progress.done = progress.total - (size_t)rk_compile_pending(build->queue.pool);
        progress.fraction = (double)progress.done / (double)progress.total;
        progress.seconds_left = progress.done ? (rk_seconds() - options->started) * (1 / progress.fraction - 1) : -1;
        if (options->observe)
            options->observe(&progress, options->context);
    }
}

static bool collect(struct build *build, int ticket, struct rk_build_report *report, rocke_error *error) {
    struct compile *compile = &build->compiles.items[ticket];
    struct rk_object object;
    rocke_error failure;
    if (rk_compile_state(build->queue.pool, ticket) != RK_COMPILE_DONE)
        return true;
    if (!rk_compile_wait(build->queue.pool, ticket, &object, &failure)) {
        rk_error_prefix(&failure, "%s for %s", compile->kernel->name, compile->arch->name);
        if (report->failed++ == 0)
            report->first_failure = failure;
        return (failure.status == ROCKE_REJECTED && !compile->is_vital) || rk_fail_as(error, &failure);
    }
    report->compiled += !object.cached;
    compile->is_usable = !object.resources.spills || compile->is_vital;
    report->spilled += !compile->is_usable;
    if (!compile->is_usable)
        return true;
    struct rk_built *built = rk_array_add(&report->objects);
    if (built)
        *built = (struct rk_built){compile->arch, compile->kernel, strdup(object.path)};
    return (built && built->path) || rk_out_of_memory(error);
}

static void find_unserved(const struct build *build, struct rk_build_report *report) {
    struct rk_text names = {0};
    const struct job_object *object = build->job_objects.items, *end = object + build->job_objects.count;
    while (object < end) {
        const struct job_object *first = object;
        bool is_served = false;
        for (; object < end && object->problem == first->problem && object->arch == first->arch; object++)
            is_served |= build->compiles.items[object->ticket].is_usable;
        if (!is_served)
            rk_text_printf(&names, "%s%s on %s", names.length ? ", " : "", rk_problem_name(first->problem).text,
                           first->arch->name);
    }
    if (names.length || names.failed)
        rk_error_set(&report->unserved, ROCKE_REJECTED, "no candidate compiled without spills for %s",
                     names.data ? names.data : "some shapes");
    rk_text_free(&names);
}

bool rk_build(const struct rk_jobs *jobs, const struct rk_run_options *options, struct rk_build_report *report,
              rocke_error *error) {
    struct build build = {.options = options};
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    bool fine = compile_queue_open(
        &build.queue, &(struct rk_compile_options){.cpus = &cpus, .executable = options->program}, false, error);
    for (int target = 0; fine && target < jobs->target_count; target++)
        fine = add_target(&build, jobs, target, error);
    if (fine)
        watch(&build);
    for (size_t ticket = 0; fine && ticket < build.compiles.count; ticket++)
        fine = collect(&build, (int)ticket, report, error);
    if (fine && build.job_objects.count && !is_stopping(options))
        find_unserved(&build, report);
    rk_compile_pool_close(build.queue.pool);
    free(build.job_objects.items);
    free(build.compiles.items);
    return fine;
}

void rk_build_report_free(struct rk_build_report *report) {
    for (size_t index = 0; index < report->objects.count; index++)
        free(report->objects.items[index].path);
    free(report->objects.items);
    *report = (struct rk_build_report){0};
}

/* Checks the options, finds the targets, reads the workload and plans its jobs. */
#include "tools/tune/request.h"

#include "core/base/numbers.h"
#include "kernels/custom/custom.h"
#include "tools/cpu_level.h"
#include "tools/problems.h"
#include "tuner/plan/shard.h"
#include "tuner/run/schedule/budget.h"
#include "tuner/text/arch_list.h"

#include <stdlib.h>
#include <string.h>

static bool read_options(struct request *request, const struct tune_settings *settings, rocke_error *error) {
    if (!settings->family && !settings->shapes.count && !settings->workloads.count)
        return rk_fail(error, ROCKE_BAD_INPUT, "give --workload FILE, --shape S or --family F; see --help");
    if (settings->build_only && settings->use_cache)
        return rk_fail(error, ROCKE_BAD_INPUT,
                       "--build-only fills the cache that --use-cache reads; run one, then the other");
    for (size_t index = 0; index < settings->set.count; index++)
        if (!rk_array_append(&request->settings, error, settings->set.items[index]))
            return false;
    snprintf(request->kernel_setting, sizeof request->kernel_setting, "kernel=%s",
             settings->kernel ? settings->kernel : "");
    if (settings->kernel && !rk_array_append(&request->settings, error, request->kernel_setting))
        return false;
    request->no_base = settings->no_base;
    request->options = (struct rk_run_options){.folder = settings->out ? settings->out : "results",
                                               .settings = request->settings.items,
                                               .setting_count = request->settings.count,
                                               .seed = (uint64_t)settings->seed,
                                               .evaluations = settings->evaluations,
                                               .started = rk_seconds(),
                                               .budget = settings->budget,
                                               .retune = settings->retune,
                                               .use_cache = settings->use_cache};
    if (!*request->options.folder)
        return rk_fail(error, ROCKE_BAD_INPUT, "--out is empty");
    const struct rk_field vendor_search = {"--vendor-search", RK_CHOICE,
                                           .choices = (const char *const[]){"guided", "exhaustive", "off", NULL}};
    int64_t how = RK_VENDOR_GUIDED;
    if (settings->vendor_search && !rk_field_parse(&vendor_search, settings->vendor_search, &how, error))
        return false;
    request->options.vendor_search = how;
    return !settings->search || rk_strategy_parse(settings->search, &request->options.strategy, error) ||
           rk_fail_in(error, "--search");
}

static bool add_target(struct request *request, struct rk_target target, rocke_error *error) {
    for (int index = 0; index < request->target_count; index++)
        if (rk_same_target(request->targets[index], target))
            return true;
    if (request->target_count == RK_MAX_TARGETS)
        return rk_fail(error, ROCKE_BAD_INPUT, "a tune takes %d targets at most", RK_MAX_TARGETS);
    request->targets[request->target_count++] = target;
    return true;
}

static bool start_devices(struct request *request, const struct tune_settings *settings, const struct rk_archs *archs,
                          rocke_error *error) {
    bool times = !settings->build_only && !settings->collect_only;
    struct rk_device_set_options options = {
        .ids = settings->device,
        .units = (int)settings->units,
        .worker = {.peer = times && !settings->no_peer, .no_overlap = settings->no_overlap}};
    cpu_level_follow(request->options.folder, options.units, archs);
    if (!rk_device_set_start(&request->devices, &options, error))
        return false;
    fputs(rk_text_string(&request->devices.notes), stderr);
    for (int index = 0; index < request->devices.count; index++) {
        const struct rk_device_info *info = &request->devices.items[index].info;
        if (rk_archs_admit(archs, info->target.arch) && !add_target(request, info->target, error))
            return false;
    }
    const struct rk_device_info *first = &request->devices.items[0].info;
    if (request->target_count == 0)
        return rk_fail(error, ROCKE_UNAVAILABLE,
                       "%s is %s, which --gpu-targets does not list; --build-only needs no device", first->id,
                       first->target.arch->name);
    if (!times)
        rk_device_set_stop(&request->devices);
    return true;
}

static bool find_targets(struct request *request, const struct tune_settings *settings, rocke_error *error) {
    struct rk_archs archs = {0};
    if (settings->targets && !rk_archs_parse(settings->targets, &archs, error))
        return false;
    if (!settings->targets || !(settings->build_only || settings->collect_only))
        return start_devices(request, settings, &archs, error);
    for (int index = 0; index < archs.count; index++) {
        const struct rk_arch *arch = archs.items[index];
        if (!add_target(request, (struct rk_target){arch, settings->units ? (int)settings->units : arch->default_units},
                        error))
            return false;
    }
    return true;
}

static bool read_workload(struct request *request, const struct tune_settings *settings, rocke_error *error) {
    bool on_cpu = request->targets[0].arch->vendor == RK_CPU;
    struct rk_workload *workload = &request->workload;
    struct rk_workload_options options = settings->defaults;
    for (int index = request->target_count; index-- > 0;)
        options = problems_options(options, request->family, request->targets[index].arch);
    if (options.family &&
        !rk_workload_apply_options(&settings->defaults, &(struct rk_problem){.family = options.family}, error))
        return false;
    bool fine = settings->shapes.count || settings->workloads.count ||
                rk_workload_add_default(workload, &options, on_cpu, error);
    return fine && problems_read(&settings->shapes, &settings->workloads, &options, workload, error);
}

/* A misspelt setting is reported now, and not by each job. */
static bool check_settings(const struct request *request, const struct family_plan *plan, rocke_error *error) {
    const struct rk_jobs *jobs = &plan->jobs;
    if (request->settings.count == 0 || jobs->list.count == 0)
        return true;
    const struct rk_job *job = &jobs->list.items[0];
    struct rk_space_query query = {.problem = &job->entry->problem,
                                   .target = jobs->targets[__builtin_ctz(job->targets)],
                                   .settings = request->settings.items,
                                   .setting_count = request->settings.count,
                                   .limit = 1};
    struct rk_expansion expansion = {0};
    bool fine = rk_space_expand(plan->space, &query, &expansion, error);
    rk_expansion_free(&expansion);
    return fine ||
           (!request->family && rk_fail_in(error, "%s problems, which --family can leave out", jobs->family->name));
}

const struct family_plan *request_plan_of(const struct request *request, const struct rk_family *family) {
    for (size_t index = 0; index < request->plans.count; index++)
        if (request->plans.items[index].jobs.family == family)
            return &request->plans.items[index];
    return NULL;
}

static bool plan_family(struct request *request, const struct rk_family *family, struct rk_shard shard,
                        rocke_error *error) {
    struct family_plan *plan = rk_array_add(&request->plans);
    if (!plan)
        return rk_out_of_memory(error);
    struct rk_jobs *jobs = &plan->jobs;
    *jobs = (struct rk_jobs){.family = family, .target_count = request->target_count};
    memcpy(jobs->targets, request->targets, sizeof jobs->targets);
    if (!(plan->space = rk_space_open(family, error)) || !rk_jobs_select(jobs, &request->workload, plan->space, error))
        return false;
    if (jobs->idle_marks)
        fprintf(stderr, "Marks that skip nothing: %zu, first at %s\n", jobs->idle_marks, jobs->first_idle_mark.message);
    if (jobs->list.count == 0)
        fprintf(stderr, "Nothing to tune: every %s problem of the workload is deselected.\n", jobs->family->name);
    return check_settings(request, plan, error) && rk_jobs_keep_shard(jobs, shard, error);
}

static bool plan_families(struct request *request, struct rk_shard shard, rocke_error *error) {
    for (size_t index = 0; index < request->workload.entries.count; index++) {
        const struct rk_family *family = request->workload.entries.items[index].problem.family;
        if (request->family && family != request->family)
            request->foreign++;
        else if (!request_plan_of(request, family) && !plan_family(request, family, shard, error))
            return false;
    }
    return request->plans.count ||
           rk_fail(error, ROCKE_BAD_INPUT, "the workload has no %s%sproblem that can be tuned; see rocke-tune shapes",
                   request->family ? request->family->name : "", request->family ? " " : "");
}

/* Half of a budget goes to the families by what their jobs cost, and half by what those matter. */
struct rk_run_options request_options(const struct request *request, const struct family_plan *plan) {
    struct rk_budget all = {0}, later = {0};
    for (const struct family_plan *other = request->plans.items; other < request->plans.items + request->plans.count;
         other++)
        for (size_t index = 0; index < other->jobs.list.count; index++) {
            rk_budget_add(&all, &other->jobs.list.items[index]);
            if (other > plan)
                rk_budget_add(&later, &other->jobs.list.items[index]);
        }
    struct rk_run_options options = request->options;
    options.space = plan->space;
    options.held_back = later.cost ? options.budget * (later.cost / all.cost + later.weight / all.weight) / 2 : 0;
    return options;
}

bool request_open(struct request *request, const struct tune_settings *settings, rocke_error *error) {
    *request = (struct request){0};
    struct rk_shard shard = {0, 1};
    return read_options(request, settings, error) &&
           (!settings->shard || rk_shard_parse(settings->shard, &shard, error)) &&
           (!settings->family || (request->family = rk_family_open(settings->family, error))) &&
           find_targets(request, settings, error) && read_workload(request, settings, error) &&
           plan_families(request, shard, error);
}

void request_close(struct request *request) {
    rk_device_set_stop(&request->devices);
    for (size_t index = 0; index < request->plans.count; index++) {
        rk_jobs_free(&request->plans.items[index].jobs);
        rk_space_close(request->plans.items[index].space);
    }
    free(request->plans.items);
    rk_workload_free(&request->workload);
    free(request->settings.items);
}

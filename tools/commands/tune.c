/* `tune`: finds the fastest correct kernel for each shape of a workload, and writes the tables. */
#include "core/base/numbers.h"
#include "tools/problems.h"
#include "tools/tune/base.h"
#include "tools/tune/output.h"
#include "tools/tune/progress.h"
#include "tools/tune/refit.h"
#include "tools/tune/request.h"
#include "tuner/text/names.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>

#undef AT
#define AT(member) offsetof(struct tune_settings, member)
static const struct command_option options[] = {
    {"family", OPTION_TEXT, AT(family), "F", "A family's name, or a space file (default: all in the workload)."},
    {"shape", OPTION_TEXTS, AT(shapes), "S", "A shape such as 16x4096x4096; may be repeated."},
    {"workload", OPTION_TEXTS, AT(workloads), "FILE", "A CSV, a log or a model's config.json; may be repeated."},
    FIELD_OPTIONS(AT(defaults)),
    MODEL_OPTIONS(AT(defaults)),
    {"device", OPTION_TEXT, AT(device), "ID", "cpu, hip:N, cuda:N, a list, or all (default: the first GPU, else cpu)."},
    {"units", OPTION_COUNT, AT(units), "N", "The CPU's threads, or the compute units to build for."},
    {"out", OPTION_TEXT, AT(out), "DIR", "Where tables go, and what a tune resumes from (default: results)."},
    {"budget", OPTION_NUMBER, AT(budget), "SECONDS", "Time for the whole run, spent where calls x time is greatest."},
    {"search", OPTION_TEXT, AT(search), "HOW", "guided (the default), exhaustive or random."},
    {"evals", OPTION_COUNT, AT(evaluations), "N", "Candidates to try for each shape (default: until gains are small)."},
    {"seed", OPTION_NATURAL, AT(seed), "N", "The search's random seed."},
    {"set", OPTION_TEXTS, AT(set), "NAME=VALUE", "Fix a parameter; may be repeated."},
    {"kernel", OPTION_TEXT, AT(kernel), "NAME", "Search only this kernel."},
    {"retune", OPTION_FLAG, AT(retune), NULL, "Race the fastest candidates of finished shapes again."},
    {"vendor-search", OPTION_TEXT, AT(vendor_search), "HOW",
     "Of cuBLASLt or hipBLASLt: guided (the default), exhaustive or off."},
    {"no-peer", OPTION_FLAG, AT(no_peer), NULL, "Neither time nor search the vendor's library."},
    {"no-base", OPTION_FLAG, AT(no_base), NULL, "Leave out the base kernels, which serve untuned types and epilogues."},
    {"no-overlap", OPTION_FLAG, AT(no_overlap), NULL, "Time calls that never start before the last has ended."},
    {"gpu-targets", OPTION_TEXT, AT(targets), "LIST", "Archs to plan or build for, as in \"gfx942;gfx950\"."},
    {"collect-only", OPTION_FLAG, AT(collect_only), NULL, "List the jobs and run none."},
    {"build-only", OPTION_FLAG, AT(build_only), NULL, "Compile into the cache and time nothing."},
    {"use-cache", OPTION_FLAG, AT(use_cache), NULL, "Time what the cache holds and compile nothing."},
    {"shard", OPTION_TEXT, AT(shard), "I/N", "Do one share, I from 0; auto asks Slurm or mpirun."},
    {0},
};

enum { MOST_LISTED = 10, SIGNAL_EXIT = 128 };

static atomic_int stop_signal;

static void on_signal(int number) {
    stop_signal = number;
}

/* A second Ctrl-C ends the process at once. Launchers often send SIGTERM twice, so that one stays caught. */
static void catch_signals(void) {
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_RESETHAND}, NULL);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    signal(SIGXFSZ, SIG_IGN); /* A limit on file sizes is then reported as a full disk is. */
}

static int conclude(int code, rocke_error *error) {
    if (!stop_signal || code != EXIT_FINE)
        return code;
    rk_error_set(error, ROCKE_UNAVAILABLE, "interrupted; what was done so far is kept, and the same command resumes");
    return SIGNAL_EXIT + stop_signal;
}

static int build(struct request *request, bool json, rocke_error *error) {
    struct progress progress = progress_begin("code objects");
    struct rk_build_report report = {0};
    request->options.context = &progress;
    bool fine = true;
    for (size_t index = 0; fine && !stop_signal && index < request->plans.count; index++) {
        const struct rk_run_options how = request_options(request, &request->plans.items[index]);
        fine = rk_build(&request->plans.items[index].jobs, &how, &report, error);
    }
    progress_end(&progress);
    struct rk_rebuilder base = {0};
    fine = fine && (stop_signal || (base_begin(request, &base, error) && base_add(request, &base, INFINITY, error)));
    rk_rebuilder_close(&base);
    if (fine && report.failed)
        fprintf(stderr, "The first that did not compile: %s\n", report.first_failure.message);
    int code = fine ? command_or_failed(EXIT_FINE, &report.unserved, error) : command_failed(error);
    if (fine && json)
        code = command_print_json(output_build_json(request, &report), code, error);
    else if (fine)
        output_print_build(request, &report);
    rk_build_report_free(&report);
    return code;
}

/* Names each job that failed. The last is left in `error`, for the caller to print. */
static bool report_failures(const struct rk_run_report *report, rocke_error *error) {
    bool fine = true;
    for (size_t index = 0; index < rk_run_report_size(report); index++) {
        const struct rk_result *result = rk_run_report_at(report, index);
        if (result->state != RK_FAILED)
            continue;
        if (!fine)
            fprintf(stderr, "rocke-tune: %s\n", error->message);
        fine = result->failure ? rk_fail(error, result->failure->status, "%s: %s",
                                         rk_problem_name(&result->job->entry->problem).text, result->failure->message)
                               : rk_out_of_memory(error);
    }
    return fine;
}

static bool has_survivors(const struct rk_run_report *report) {
    for (size_t index = 0; index < report->results.count; index++)
        if (report->results.items[index].state != RK_FAILED)
            return true;
    return false;
}

/* A shard leaves fitting to `merge`, which sees the times of all shards. */
static bool fit_models(const struct request *request, const struct rk_jobs *jobs, struct rk_run_report *report,
                       rocke_error *error) {
    if (jobs->shard_count > 1 || stop_signal || !has_survivors(report))
        return true;
    double start = rk_seconds();
    for (const struct rk_target *target = jobs->targets; target < jobs->targets + jobs->target_count; target++) {
        const struct rk_tuning_device *device = request->devices.items;
        while (!rk_same_target(device->info.target, *target))
            device++;
        if (!refit_and_tell(request->options.folder, jobs->family, target, device->info.name, report->measured > 0,
                            error))
            return false;
    }
    report->seconds[RK_FITTING] = rk_seconds() - start;
    return true;
}

/* Adds one family's run to the report. `ran` is false if the run itself could not go on. */
static bool tune_family(struct request *request, const struct family_plan *plan, struct rk_run_report *total, bool *ran,
                        rocke_error *error) {
    char noun[64];
    snprintf(noun, sizeof noun, request->plans.count > 1 ? "%s shapes" : "shapes", plan->jobs.family->name);
    struct progress progress = progress_begin(noun);
    struct rk_run_options how = request_options(request, plan);
    struct rk_run_report report;
    how.context = &progress;
    *ran = rk_run(&plan->jobs, &request->devices, &how, &report, error);
    progress_end(&progress);
    fputs(rk_text_string(&report.notes), stderr);
    bool fine = *ran && fit_models(request, &plan->jobs, &report, error);
    fine = rk_run_report_add(total, &report, error) && fine;
    rk_run_report_free(&report);
    return fine;
}

/* Closes the rebuilder, so that no compile of its own goes on. */
static bool add_base(struct request *request, struct rk_rebuilder *base, double deadline, struct rk_run_report *report,
                     rocke_error *error) {
    double start = rk_seconds();
    bool added = stop_signal || base_add(request, base, deadline, error);
    rk_rebuilder_close(base);
    *base = (struct rk_rebuilder){0};
    report->seconds[RK_BASE_KERNELS] = rk_seconds() - start;
    return added;
}

/* Base kernels come last, unless the tune would by then have spent its budget. */
static bool tune_families(struct request *request, struct rk_run_report *report, bool *ran, rocke_error *error) {
    const double budget = request->options.budget, base_share = 0.25;
    struct rk_rebuilder base;
    bool fine = base_begin(request, &base, error) &&
                (!budget || add_base(request, &base, request->options.started + base_share * budget, report, error));
    *ran = fine;
    for (size_t index = 0; fine && index < request->plans.count; index++)
        fine = tune_family(request, &request->plans.items[index], report, ran, error);
    fine = fine && (budget || !has_survivors(report) || add_base(request, &base, INFINITY, report, error));
    rk_rebuilder_close(&base);
    return fine;
}

static int tune(struct request *request, bool json, rocke_error *error) {
    struct rk_run_report report = {.seconds[RK_STARTING] = rk_seconds() - request->options.started};
    bool ran, fine = tune_families(request, &report, &ran, error);
    if ((double)report.disturbed > RK_HARMLESS_SHARE * (double)report.samples)
        fprintf(stderr,
                "Warning: the host was busy. Other processes or throttling disturbed %" PRId64 " of the races' %" PRId64
                " samples, so times and winners may be off; run again with --retune when it is quiet.\n",
                report.disturbed, report.samples);
    fine = fine && report_failures(&report, error);
    int code = fine ? EXIT_FINE : command_failed(error);
    code = stop_signal ? code : command_or_failed(code, &report.failure, error);
    double seconds = rk_seconds() - request->options.started;
    if (ran && json)
        code = command_print_json(output_run_json(request, &report, seconds), code, error);
    else if (ran && (fine || has_survivors(&report)))
        output_print_run(request, &report, seconds);
    rk_run_report_free(&report);
    return code;
}

static int serve(struct request *request, const struct invocation *invocation, rocke_error *error) {
    const struct tune_settings *settings = invocation->settings;
    if (settings->collect_only && invocation->json)
        return command_print_json(output_plan_json(request, true), EXIT_FINE, error);
    if (settings->collect_only) {
        output_print_jobs(request);
        return EXIT_FINE;
    }
    output_print_exclusions(request, stderr, MOST_LISTED);
    catch_signals();
    request->options.stop = &stop_signal;
    request->options.observe = progress_show;
    return conclude((settings->build_only ? build : tune)(request, invocation->json, error), error);
}

static int run(const struct invocation *invocation, rocke_error *error) {
    struct request request;
    int code = request_open(&request, invocation->settings, error) ? serve(&request, invocation, error)
                                                                   : command_failed(error);
    request_close(&request);
    return code;
}

const struct command tune_command = {
    .name = "tune",
    .summary = "Finds the fastest correct kernel for each shape, and writes the tables that librocke reads.",
    .example = "rocke-tune --workload config.json --tokens 1,16,4096 --out results",
    .options = options,
    .settings_bytes = sizeof(struct tune_settings),
    .run = run,
};

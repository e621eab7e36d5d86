/* rocke-tune selftest: checks every kernel of every family on the device at hand, and writes a report. */
#include "core/base/numbers.h"
#include "kernels/custom/custom.h"
#include "kernels/gemm/gemm.h"
#include "tools/columns.h"
#include "tools/command.h"
#include "tuner/compile/compile.h"
#include "tuner/measure/worker.h"
#include "tuner/selftest/cases.h"
#include "tuner/text/json.h"
#include "tuner/text/names.h"

#include <stdlib.h>
#include <string.h>

/* Cases are drawn this far ahead of the one that runs, to keep the compilers busy. */
enum { AHEAD = 64, DEFAULT_BUDGET = 120 };

struct settings {
    const char *device, *family, *kernel, *shape, *out;
    rocke_dtype dtype;
    struct words settings;
    double budget;
    int64_t seed;
    bool endless;
};

static const struct command_option options[] = {
    {"device", OPTION_TEXT, AT(device), "D", "cpu, hip:N or cuda:N (default: the first GPU, or the CPU)."},
    {"family", OPTION_TEXT, AT(family), "F", "Only this family, which may be a space file."},
    {"kernel", OPTION_TEXT, AT(kernel), "K", "Only this kernel, as in tiled or general."},
    {"dtype", OPTION_DTYPE, AT(dtype), "T", "Only this dtype."},
    {"shape", OPTION_TEXT, AT(shape), "S", "Only these sizes, as in 33x129x1001."},
    {"set", OPTION_TEXTS, AT(settings), "NAME=VALUE", "Fix a parameter of --kernel; may be repeated."},
    {"budget", OPTION_NUMBER, AT(budget), "SECONDS", "Stop after this long (default: 120)."},
    {"endless", OPTION_FLAG, AT(endless), NULL, "Use the whole budget, even once every value has run."},
    {"seed", OPTION_NATURAL, AT(seed), "N", "Other numbers draw other cases (default: 0)."},
    {"out", OPTION_TEXT, AT(out), "FILE", "The report (default: selftest.json)."},
    {0},
};

struct selftest {
    const struct settings *settings;
    double began;
    struct rk_worker *worker;
    const struct rk_device_info *device;
    char compiler[RK_COMPILER_TEXT];
    struct rk_compile_pool *pool;
    struct rk_cases cases;
    struct {
        struct rk_case drawn;
        int ticket;
    } queue[AHEAD];
    int64_t queued, done;
    bool out_of_time;
    json_t *failures;
};

static bool open_all(struct selftest *test, rocke_error *error) {
    const struct settings *settings = test->settings;
    struct rk_case_options cases = {.seed = (uint64_t)settings->seed,
                                    .kernel = settings->kernel,
                                    .dtype = settings->dtype,
                                    .shape = settings->shape,
                                    .settings = settings->settings.items,
                                    .setting_count = settings->settings.count};
    if ((settings->family && !(cases.family = rk_family_open(settings->family, error))) ||
        !(test->worker = rk_worker_start(&(struct rk_worker_options){.device = settings->device}, error)))
        return false;
    const struct rk_worker_info *info = rk_worker_info(test->worker, error);
    if (!info)
        return false;
    test->device = &info->device;
    cases.target = info->device.target;
    return rk_compiler_identity(cases.target.arch, test->compiler, error) &&
           (test->pool = rk_compile_pool_open(&(struct rk_compile_options){0}, error)) &&
           rk_compile_submit(test->pool, NULL, &(struct rk_config){.kernel = &rk_check_kernel}, cases.target.arch, 1,
                             error) >= 0 &&
           rk_cases_open(&test->cases, &cases, error);
}

static bool top_up(struct selftest *test, rocke_error *error) {
    const struct rk_arch *arch = test->device->target.arch;
    for (; test->queued < test->done + AHEAD; test->queued++) {
        struct rk_case *drawn = &test->queue[test->queued % AHEAD].drawn;
        if (!rk_cases_draw(&test->cases, test->settings->endless, drawn))
            break;
        const struct rk_config reference = {.kernel = drawn->problems->family->reference};
        int *ticket = &test->queue[test->queued % AHEAD].ticket;
        if (rk_compile_submit(test->pool, drawn->problems, &reference, arch, 0, error) < 0 ||
            (*ticket = rk_compile_submit(test->pool, drawn->problems, drawn->configs, arch, 0, error)) < 0)
            return false;
    }
    return true;
}

static bool add_failure(struct selftest *test, const struct rk_case *drawn, int index, const char *verdict,
                        const char *detail, rocke_error *error) {
    const struct rk_problem *problem = &drawn->problems[index];
    fprintf(stderr, "FAILED %s\n  %s\n  %s: %s\n", rk_problem_full_name(problem).text,
            rk_config_name(&drawn->configs[index]).text, verdict, detail);
    drawn->group->failures++;
    json_t *more = json_pack("{ss so*}", "verdict", verdict, "detail", json_string(detail));
    return json_array_append_new(test->failures, rk_problem_json(problem, more, &drawn->configs[index])) == 0 ||
           rk_out_of_memory(error);
}

/* Stops at the code object's first failure. */
static bool run_case(struct selftest *test, const struct rk_case *drawn, int ticket, rocke_error *error) {
    struct rk_case_group *group = drawn->group;
    struct rk_object object;
    rocke_error cause;
    group->objects++;
    if (!rk_compile_wait(test->pool, ticket, &object, &cause))
        return cause.status == ROCKE_REJECTED ? add_failure(test, drawn, 0, "compile", cause.message, error)
                                              : rk_fail_as(error, &cause);
    struct rk_candidate candidate = {.kind = RK_CANDIDATE_KERNEL};
    rk_copy_string(candidate.path, object.path);
    for (int index = 0; index < drawn->count; index++) {
        struct rk_outcome outcome;
        candidate.config = drawn->configs[index];
        if (!rk_worker_prepare(test->worker, &drawn->problems[index], error) ||
            !rk_worker_verify(test->worker, &candidate, &outcome, error))
            return false;
        group->checks++;
        rk_group_tried(group, &candidate.config);
        if (outcome.verdict != RK_PASSED)
            return add_failure(test, drawn, index, rk_verdict_names[outcome.verdict], outcome.detail, error);
        group->error = outcome.error > group->error ? outcome.error : group->error;
    }
    return true;
}

static bool run_cases(struct selftest *test, rocke_error *error) {
    double budget = test->settings->budget > 0 ? test->settings->budget : DEFAULT_BUDGET;
    fprintf(stderr, "Checking kernels on %s (%s) with %s, for %g s at most.\n", test->device->id, test->device->name,
            test->compiler, budget);
    for (; top_up(test, error); test->done++) {
        test->out_of_time = test->done > 0 && test->done < test->queued && rk_seconds() > test->began + budget;
        if (test->done == test->queued || test->out_of_time)
            return true;
        if (!run_case(test, &test->queue[test->done % AHEAD].drawn, test->queue[test->done % AHEAD].ticket, error))
            return false;
    }
    return false;
}

static const char *dtype_of(const struct rk_problem *problem) {
    if (problem->family == &rk_gemm && problem->value[GEMM_DTYPE] == ROCKE_BF16 &&
        problem->value[GEMM_DTYPE_B] == ROCKE_MXFP4)
        return "bf16*mxfp4";
    int index = rk_field_find(problem->family->fields, problem->family->field_count, "dtype");
    return index < 0 ? "" : rk_dtype_names[problem->value[index]];
}

static json_t *group_to_json(const struct rk_case_group *group) {
    json_t *untried = json_array();
    for (size_t index = 0; index < group->untried.count; index++) {
        const struct rk_field *parameter = &group->kernel->parameters[group->untried.items[index].parameter];
        char buffer[RK_FIELD_TEXT];
        json_array_append_new(untried,
                              json_sprintf("%s=%s", parameter->name,
                                           rk_field_format(parameter, group->untried.items[index].value, buffer)));
    }
    return json_pack("{sssssssisisisfso}", "family", group->base.family->name, "kernel", group->kernel->name, "dtype",
                     dtype_of(&group->base), "objects", group->objects, "checks", group->checks, "failures",
                     group->failures, "error", group->error, "untried", untried);
}

static json_t *report_to_json(const struct selftest *test, const char *interruption) {
    const struct rk_device_info *device = test->device;
    const struct rk_effort effort = rk_worker_effort(test->worker);
    json_t *kernels = json_array();
    for (size_t index = 0; index < test->cases.groups.count; index++)
        json_array_append_new(kernels, group_to_json(&test->cases.groups.items[index]));
    return json_pack("{si ss ss ss ss si ss ss sI sf sb so* so so sO}", "format", 1, "version", RK_VERSION, "device",
                     device->name, "target_id", device->target_id, "arch", device->target.arch->name, "units",
                     device->target.units, "runtime", device->runtime_version, "compiler", test->compiler, "seed",
                     (json_int_t)test->settings->seed, "seconds", rk_seconds() - test->began, "out_of_time",
                     test->out_of_time, "interrupted_by", json_string(interruption), "effort",
                     rk_effort_to_json(&effort), "kernels", kernels, "failures", test->failures);
}

static int count_checks(const struct selftest *test) {
    int checks = 0;
    for (size_t index = 0; index < test->cases.groups.count; index++)
        checks += test->cases.groups.items[index].checks;
    return checks;
}

static void print_summary(const struct selftest *test, const char *path) {
    struct rk_text cells = {0};
    rk_text_printf(&cells, "family\tkernel\tdtype\tcode objects\tchecks\tfailures\tvalues untried\tworst error\n");
    for (size_t index = 0; index < test->cases.groups.count; index++) {
        const struct rk_case_group *group = &test->cases.groups.items[index];
        rk_text_printf(&cells, "%s\t%s\t%s\t%d\t%d\t%d\t%zu\t%.0f%%\n", group->base.family->name, group->kernel->name,
                       dtype_of(&group->base), group->objects, group->checks, group->failures, group->untried.count,
                       100 * group->error);
    }
    columns_print(stdout, &cells, "lllrrrrr");
    printf("\n%d checks in %.0f s%s; failures: %zu. The report is %s.\n", count_checks(test),
           rk_seconds() - test->began, test->out_of_time ? ", when the budget ran out" : "",
           json_array_size(test->failures), path);
}

/* Even a run that was broken off leaves its report. */
static int finish(const struct selftest *test, bool completed, bool json, const char *path, rocke_error *error) {
    if (completed && !count_checks(test) && !json_array_size(test->failures))
        completed = rk_fail(error, ROCKE_UNAVAILABLE,
                            "nothing was checked: no configuration that was drawn takes that --shape");
    json_t *report = report_to_json(test, completed ? NULL : error->message);
    char *text = json_dumps(report, JSON_INDENT(1) | JSON_REAL_PRECISION(4));
    bool written =
        text ? rk_file_replace(path, text, strlen(text), false, completed ? error : NULL) : rk_out_of_memory(error);
    free(text);
    int code = json_array_size(test->failures) ? EXIT_FOUND : EXIT_FINE;
    if (completed && written && json)
        return command_print_json(report, code, error);
    json_decref(report);
    if (!completed || !written)
        return command_failed(error);
    print_summary(test, path);
    return code;
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    const char *path = settings->out ? settings->out : "selftest.json";
    struct selftest test = {.settings = settings, .began = rk_seconds(), .failures = json_array()};
    int code = rk_file_can_replace(path, error) && open_all(&test, error)
                   ? finish(&test, run_cases(&test, error), invocation->json, path, error)
                   : command_failed(error);
    rk_compile_pool_close(test.pool);
    rk_worker_dismiss(test.worker);
    rk_cases_free(&test.cases);
    json_decref(test.failures);
    return code;
}

const struct command selftest_command = {
    .name = "selftest",
    .summary = "Checks every kernel on the device at hand, and writes a report to attach to a bug.",
    .example = "rocke-tune selftest --budget 60",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

/* rocke-tune explain: what librocke would run for some problems, and why. It needs no GPU. */
#include "core/arch/target.h"
#include "core/series.h"
#include "kernels/custom/custom.h"
#include "library/dispatch/library.h"
#include "tools/columns.h"
#include "tools/command.h"
#include "tools/problems.h"
#include "tools/tables.h"
#include "tuner/text/json.h"
#include "tuner/text/names.h"

#include <inttypes.h>
#include <stdlib.h>

struct settings {
    const char *tables, *family, *arch, *workspace;
    struct rk_workload_options defaults;
    struct words shapes, workloads;
    int64_t units;
    bool no_vendor;
};

static const struct command_option options[] = {
    {"tables", OPTION_NEEDED, AT(tables), "DIR", "A results folder or a bundle."},
    {"family", OPTION_TEXT, AT(family), "F", "The family of shapes that name none (default: gemm)."},
    {"shape", OPTION_TEXTS, AT(shapes), "S", "A problem, as in 16x4096x4096; may be repeated."},
    {"workload", OPTION_TEXTS, AT(workloads), "FILE", "Problems, and the share of them that is tuned."},
    FIELD_OPTIONS(AT(defaults)),
    MODEL_OPTIONS(AT(defaults)),
    TABLES_TARGET_OPTIONS,
    {"workspace", OPTION_TEXT, AT(workspace), "BYTES", "The caller's workspace limit (default: none)."},
    {"no-vendor", OPTION_FLAG, AT(no_vendor), NULL, "As for a caller that opts out of the vendor's library."},
    {0},
};

/* The workload's problems by the source of their plans; 0 stands for those that cannot run. */
struct coverage {
    double problems[ROCKE_FALLBACK + 1], calls[ROCKE_FALLBACK + 1], flops[ROCKE_FALLBACK + 1];
    size_t unbuilt, unchecked; /* Their kernel has no code object yet, or its check is pending. */
    size_t stale;              /* They have a row that cannot run. */
    size_t vendor;             /* The vendor's library runs them. */
    const char *prior;         /* The source of a prior that chose for some of them. */
};

struct explanation {
    const struct settings *settings;
    struct rk_target target;
    size_t workspace_limit;
    rocke_library *library;
    struct rk_workload workload;
    struct rk_space *space; /* Of `space_family`: the one that was needed last. */
    const struct rk_family *space_family;
};

static bool open_tables(struct explanation *explanation, rocke_error *error) {
    const struct settings *settings = explanation->settings;
    const struct rk_field bytes = {"--workspace", RK_INTEGER, 0, 0, INT64_MAX, NULL};
    int64_t limit = INT64_MAX;
    if (!settings->shapes.count && !settings->workloads.count)
        return rk_fail(error, ROCKE_BAD_INPUT, "explain needs --shape or --workload");
    /* A space file is opened before the tables, so that their rows are checked against it. A family's name may be known
     * only from the tables, so failing here is no error. */
    if (settings->family)
        rk_family_open(settings->family, NULL);
    if ((settings->workspace && !rk_field_parse(&bytes, settings->workspace, &limit, error)) ||
        !tables_find_target(settings->tables, settings->arch, (int)settings->units, &explanation->target, error))
        return false;
    explanation->workspace_limit = (size_t)limit;
    const rocke_options caller = {.size = sizeof caller, .no_vendor = settings->no_vendor};
    explanation->library = rk_dispatch_open_target(settings->tables, &explanation->target, &caller, error);
    return explanation->library != NULL;
}

static bool read_workload(struct explanation *explanation, rocke_error *error) {
    const struct settings *settings = explanation->settings;
    const struct rk_family *family = rk_family_open(settings->family ? settings->family : "gemm", error);
    const struct rk_workload_options defaults = problems_options(settings->defaults, family, explanation->target.arch);
    return family && problems_read(&settings->shapes, &settings->workloads, &defaults, &explanation->workload, error) &&
           rk_workload_sample_ranges(&explanation->workload, error);
}

static struct rk_name kernel_name(const struct rk_plan *plan) {
    struct rk_name name;
    struct rk_text text = {0};
    rk_plan_format_kernel(plan, &text);
    rk_copy_string(name.text, rk_text_string(&text));
    rk_text_free(&text);
    return name;
}

static bool is_measured(const struct rk_plan *plan) {
    return plan->source == ROCKE_TUNED && plan->row && rk_problem_compare(&plan->row->problem, &plan->problem) == 0;
}

/* Whose published times lie behind the plan's choice and its predicted time; NULL if nobody else's do. */
static const char *prior_source(const struct explanation *explanation, const struct rk_plan *plan) {
    const struct rk_selector *selector = rk_library_selector(explanation->library, plan->problem.family);
    return selector && plan->time_us > 0 && !is_measured(plan)
               ? rk_model_prior_source(&selector->model, plan->config.kernel)
               : NULL;
}

/* A NULL plan is a problem that cannot run, for the reason given. */
static json_t *plan_to_json(const struct explanation *explanation, const struct rk_workload_entry *entry,
                            const struct rk_plan *plan, const char *reason) {
    json_t *object = rk_problem_json(&entry->problem,
                                     json_pack("{sIsssissso*}", "calls", (json_int_t)entry->calls, "arch",
                                               explanation->target.arch->name, "units", explanation->target.units,
                                               "source", plan ? rk_source_name(plan->source) : "none", "reason",
                                               reason ? json_string(reason) : NULL),
                                     plan ? &plan->config : NULL);
    if (!plan)
        return object;
    json_t *more = json_pack("{sIsfsfsbsbso*sbss*}", "workspace_bytes", (json_int_t)plan->workspace_bytes, "time_us",
                             (double)plan->time_us, "vendor_us", (double)plan->vendor_us, "vendor_is_faster",
                             plan->vendor_is_faster, "built", rk_plan_object(plan).data != NULL, "row",
                             plan->row ? rk_row_to_json(plan->row) : NULL, "is_vendor", plan->vendor != NULL, "prior",
                             prior_source(explanation, plan));
    return rk_json_if(json_object_update_new(object, more) == 0, object);
}

static void print_plan(const struct explanation *explanation, const struct rk_plan *plan) {
    struct rk_text cells = {0};
    rk_text_printf(&cells, "problem\t%s", rk_problem_full_name(&plan->problem).text);
    rk_text_printf(&cells, "\ntarget\t%s with %d units\nsource\t%s%s%s\nkernel\t%s", explanation->target.arch->name,
                   explanation->target.units, rk_source_name(plan->source), plan->why ? ": " : "",
                   plan->why ? plan->why : "", kernel_name(plan).text);
    if (plan->vendor)
        rk_text_printf(&cells, "\nwithout it\t%s", rk_config_name(&plan->config).text);
    if (plan->source == ROCKE_MODEL && plan->row)
        rk_text_printf(&cells, "\nshipped for\t%s",
                       plan->is_base ? "untuned problems, as a base kernel"
                                     : rk_problem_name(&plan->row->problem).text);
    if (plan->source == ROCKE_TUNED && plan->row->range_from)
        rk_text_printf(&cells, "\ninterval\t%" PRId64 " to %" PRId64, plan->row->range_from,
                       rk_first_size(&plan->row->problem));
    if (plan->time_us > 0)
        rk_text_printf(&cells, "\ntime\t%.2f us, %s", plan->time_us, is_measured(plan) ? "measured" : "predicted");
    if (prior_source(explanation, plan))
        rk_text_printf(&cells, "\nmodel\ta prior, fitted to the published times of %s, not to times of these kernels",
                       prior_source(explanation, plan));
    if (plan->vendor_us > 0)
        rk_text_printf(&cells, "\nvendor\t%.2f us%s", plan->vendor_us,
                       plan->vendor_is_faster ? ", which is faster" : "");
    rk_text_printf(&cells, "\nworkspace\t%zu bytes\n", plan->workspace_bytes);
    if (!rk_plan_object(plan).data)
        rk_text_printf(&cells, "code\tnot beside the table; rocke-tune bundle builds it\n");
    if (plan->row && plan->row->check == RK_CHECK_PENDING)
        rk_text_printf(&cells, "check\tpending, since the code was %s; bench or a tune makes it\n",
                       plan->is_base ? "only built" : "rebuilt");
    columns_print(stdout, &cells, "ll");
}

static int explain_one(const struct explanation *explanation, bool json, rocke_error *error) {
    const struct rk_workload_entry *entry = explanation->workload.entries.items;
    struct rk_plan plan;
    if (!rk_plan_make(explanation->library, &entry->problem, explanation->workspace_limit, &plan, error))
        return command_failed(error);
    if (json)
        return command_print_json(plan_to_json(explanation, entry, &plan, plan.why), EXIT_FINE, error);
    print_plan(explanation, &plan);
    return EXIT_FINE;
}

static double share(const double *amounts, int source) {
    double total = amounts[0] + amounts[ROCKE_TUNED] + amounts[ROCKE_MODEL] + amounts[ROCKE_FALLBACK];
    return total > 0 ? amounts[source] / total : 0;
}

static json_t *coverage_to_json(const struct coverage *coverage) {
    json_t *object = json_object();
    for (int source = 0; source <= ROCKE_FALLBACK; source++)
        json_object_set_new(object, source ? rk_source_name(source) : "none",
                            json_pack("{sfsfsf}", "problems", share(coverage->problems, source), "calls",
                                      share(coverage->calls, source), "flops", share(coverage->flops, source)));
    return object;
}

static void print_coverage(const struct coverage *coverage) {
    struct rk_text cells = {0};
    rk_text_printf(&cells, "coverage\tproblems\tof calls\tof arithmetic\n");
    for (int step = 1; step <= ROCKE_FALLBACK + (coverage->problems[0] > 0); step++) {
        int source = step % (ROCKE_FALLBACK + 1);
        rk_text_printf(&cells, "%s\t%.0f\t%.1f%%\t%.1f%%\n", source ? rk_source_name(source) : "cannot run",
                       coverage->problems[source], 100 * share(coverage->calls, source),
                       100 * share(coverage->flops, source));
    }
    putchar('\n');
    columns_print(stdout, &cells, "lrrr");
    if (coverage->vendor)
        printf("The vendor's library runs %zu of the problems, where it is installed; --no-vendor shows ours.\n",
               coverage->vendor);
    if (coverage->prior)
        printf("The model is a prior, fitted to the published times of %s, not to times of these kernels.\n",
               coverage->prior);
    if (coverage->unbuilt)
        printf("That holds only once the tables are built: %zu of the problems have no code object beside them. "
               "rocke-tune bundle builds it.\n",
               coverage->unbuilt);
    if (coverage->stale)
        printf("%zu of the problems have a row that cannot run; explain --shape says why.\n", coverage->stale);
    if (coverage->unchecked)
        printf("%zu of the problems get rebuilt code that bench or a tune has yet to check.\n", coverage->unchecked);
}

/* Where the family's space cannot be opened, the kernel is shown with all of its parameters. */
static struct rk_name summarise(struct explanation *explanation, const struct rk_plan *plan) {
    if (plan->vendor)
        return kernel_name(plan);
    if (plan->problem.family != explanation->space_family) {
        rk_space_close(explanation->space);
        explanation->space_family = plan->problem.family;
        explanation->space = rk_space_open(plan->problem.family, NULL);
    }
    return explanation->space
               ? rk_config_summary(&plan->config, explanation->space, &plan->problem, &explanation->target)
               : rk_config_name(&plan->config);
}

static int explain_all(struct explanation *explanation, bool json, rocke_error *error) {
    const struct rk_workload *workload = &explanation->workload;
    struct coverage coverage = {0};
    for (size_t index = 0; index < workload->skips.count; index++) {
        coverage.problems[0] += (double)workload->skips.items[index].entries;
        coverage.calls[0] += (double)workload->skips.items[index].calls;
    }
    json_t *rows = json ? json_array() : NULL;
    struct rk_text cells = {0};
    rk_text_printf(&cells, "problem\tcalls\tsource\tkernel\n");
    for (size_t index = 0; index < workload->entries.count; index++) {
        const struct rk_workload_entry *entry = &workload->entries.items[index];
        struct rk_plan plan;
        rocke_error cause;
        bool runs = rk_plan_make(explanation->library, &entry->problem, explanation->workspace_limit, &plan, &cause);
        int source = runs ? (int)plan.source : 0;
        const struct rk_row *row = rk_library_row(explanation->library, &entry->problem);
        coverage.stale +=
            row && source != ROCKE_TUNED && (size_t)row->evidence.workspace_bytes <= explanation->workspace_limit;
        coverage.vendor += runs && plan.vendor;
        if (source == ROCKE_MODEL && !coverage.prior)
            coverage.prior = prior_source(explanation, &plan);
        coverage.unbuilt += runs && !rk_plan_object(&plan).data;
        coverage.unchecked += runs && plan.row && plan.row->check == RK_CHECK_PENDING;
        coverage.problems[source]++;
        coverage.calls[source] += (double)entry->calls;
        coverage.flops[source] += (double)entry->calls * entry->problem.family->flops(&entry->problem);
        if (json)
            json_array_append_new(
                rows, plan_to_json(explanation, entry, runs ? &plan : NULL, runs ? plan.why : cause.message));
        else
            rk_text_printf(&cells, "%s\t%" PRId64 "\t%s\t%s\n", rk_problem_full_name(&entry->problem).text,
                           entry->calls, runs ? rk_source_name(plan.source) : "cannot run",
                           runs ? summarise(explanation, &plan).text : cause.message);
    }
    if (json) {
        rk_text_free(&cells);
        return command_print_json(json_pack("{so so sI sI sI sI}", "rows", rows, "coverage",
                                            coverage_to_json(&coverage), "unbuilt", (json_int_t)coverage.unbuilt,
                                            "stale", (json_int_t)coverage.stale, "unchecked",
                                            (json_int_t)coverage.unchecked, "vendor", (json_int_t)coverage.vendor),
                                  EXIT_FINE, error);
    }
    columns_print(stdout, &cells, "lrlw");
    print_coverage(&coverage);
    return EXIT_FINE;
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    struct explanation explanation = {.settings = settings};
    int code;
    if (!open_tables(&explanation, error) || !read_workload(&explanation, error))
        code = command_failed(error);
    else if (settings->shapes.count == 1 && !settings->workloads.count)
        code = explain_one(&explanation, invocation->json, error);
    else
        code = explain_all(&explanation, invocation->json, error);
    rk_workload_free(&explanation.workload);
    rk_space_close(explanation.space);
    rocke_close(explanation.library);
    return code;
}

const struct command explain_command = {
    .name = "explain",
    .summary = "Says what librocke would run, and why. Needs no GPU.",
    .example = "rocke-tune explain --tables results --family gemm --shape 16x4096x4096",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

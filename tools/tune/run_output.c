/* Prints a run's winners, and where its time went. */
#include "core/record.h"
#include "library/tables/folder.h"
#include "tools/columns.h"
#include "tools/tune/output.h"
#include "tuner/text/json.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char *const activity_names[RK_ACTIVITY_COUNT] = {"start", "compile_wait", "search", "check",
                                                              "time",  "write",        "fit"};

/* Only by more than the race's noise. */
static bool peer_wins(const struct rk_journal_record *verdict) {
    return verdict->peer_us > 0 && verdict->peer_us * (1 + fmax(verdict->spread, 0.01)) < verdict->time_us;
}

/* A memory-bound problem gets GB/s, and a compute-bound one TFLOP/s. */
static void append_rate(struct rk_text *cells, const struct rk_result *result) {
    const struct rk_problem *problem = &result->job->entry->problem;
    double flops = problem->family->flops(problem), bytes = rk_problem_bytes(problem);
    double time_us = result->decision.record.time_us, balance = result->target->arch->vendor == RK_CPU ? 10 : 200;
    if (flops < balance * bytes)
        rk_text_printf(cells, "\t%.1f\tGB/s", bytes / time_us * 1e-3);
    else
        rk_text_printf(cells, "\t%.*f\tTFLOP/s", flops / time_us < 1e7 ? 3 : 1, flops / time_us * 1e-6);
}

static void append_ratio(struct rk_text *cells, double other_us, double time_us) {
    if (other_us > 0)
        rk_text_printf(cells, "\t%.2fx", other_us / time_us);
    else
        rk_text_printf(cells, "\t-");
}

struct rows {
    const struct rk_result *results;
    size_t count;
};

/* The first winner that is of this kernel, or NULL. */
static const struct rk_config *first_winner(struct rows rows, const struct rk_kernel *kernel) {
    for (size_t index = 0; index < rows.count; index++)
        if (rk_result_is_decided(&rows.results[index]) && rows.results[index].decision.winner.config.kernel == kernel)
            return &rows.results[index].decision.winner.config;
    return NULL;
}

/* A bit for each parameter in which the kernel's winners differ from this one. */
static uint32_t varying_parameters(struct rows rows, const struct rk_config *first) {
    uint32_t varying = 0;
    for (size_t index = 0; index < rows.count; index++) {
        const struct rk_config *config = &rows.results[index].decision.winner.config;
        for (int at = 0;
             rk_result_is_decided(&rows.results[index]) && config->kernel == first->kernel && at < RK_MAX_PARAMETERS;
             at++)
            varying |= (uint32_t)(config->value[at] != first->value[at]) << at;
    }
    return varying;
}

/* Only the values that vary, so that a row fits on a line; the legend has the rest. */
static void append_winner(struct rk_text *cells, const struct rk_config *config, uint32_t varying) {
    rk_text_printf(cells, "\t%s", config->kernel->name);
    for (int index = 0, listed = 0; index < config->kernel->parameter_count; index++) {
        char buffer[RK_FIELD_TEXT];
        if (varying >> index & 1)
            rk_text_printf(cells, "%c%s", listed++ ? ',' : ' ',
                           rk_field_format(&config->kernel->parameters[index], config->value[index], buffer));
    }
}

static void print_legend(struct rows rows, const struct rk_kernel *kernel) {
    const struct rk_config *first = first_winner(rows, kernel);
    if (!first)
        return;
    uint32_t varying = varying_parameters(rows, first);
    printf("Winners: %s", kernel->name);
    for (int index = 0, listed = 0; index < kernel->parameter_count; index++)
        if (varying >> index & 1)
            printf("%c%s", listed++ ? ',' : ' ', kernel->parameters[index].name);
    for (int index = 0, listed = 0; index < kernel->parameter_count; index++) {
        char buffer[RK_FIELD_TEXT];
        if (!(varying >> index & 1))
            printf("%s %s=%s", varying && !listed++ ? ", all with" : "", kernel->parameters[index].name,
                   rk_field_format(&kernel->parameters[index], first->value[index], buffer));
    }
    putchar('\n');
}

struct tally {
    size_t rows, defaults, peers, peer_wins;
    double default_logs, peer_logs;
    const char *peer;
    const struct rk_kernel *kernel; /* Of the last row, */
    uint32_t varying;               /* and its varying parameters. */
};

static void append_row(struct rk_text *cells, struct rows rows, const struct rk_result *result, struct tally *tally) {
    const struct rk_journal_record *verdict = &result->decision.record;
    rk_problem_format(&result->job->entry->problem, cells);
    const struct rk_config *winner = &result->decision.winner.config;
    if (winner->kernel != tally->kernel)
        tally->varying = varying_parameters(rows, winner);
    tally->kernel = winner->kernel;
    append_winner(cells, winner, tally->varying);
    rk_text_printf(cells, "\t%.2f", verdict->time_us);
    append_rate(cells, result);
    append_ratio(cells, verdict->default_us, verdict->time_us);
    if (tally->peer)
        append_ratio(cells, verdict->peer_us, verdict->time_us);
    rk_text_printf(cells, "%s\n", peer_wins(verdict) ? "\tpeer wins" : "");
    tally->rows++;
    tally->defaults += verdict->default_us > 0;
    tally->default_logs += verdict->default_us > 0 ? log(verdict->default_us / verdict->time_us) : 0;
    tally->peers += verdict->peer_us > 0;
    tally->peer_logs += verdict->peer_us > 0 ? log(verdict->peer_us / verdict->time_us) : 0;
    tally->peer_wins += peer_wins(verdict);
}

static void print_target(const struct rk_family *family, const struct rk_result *results, size_t count,
                         const char *folder) {
    const struct rows rows = {results, count};
    struct tally tally = {0};
    for (size_t index = 0; index < count; index++)
        if (rk_result_is_decided(&results[index]) && *results[index].decision.peer)
            tally.peer = results[index].decision.peer;
    struct rk_text cells = {0};
    rk_text_printf(&cells, "shape\twinner\ttime (us)\trate\t\tvs default%s\n", tally.peer ? "\tvs peer" : "");
    for (size_t index = 0; index < count; index++)
        if (rk_result_is_decided(&results[index]))
            append_row(&cells, rows, &results[index], &tally);
    if (tally.rows == 0) {
        rk_text_free(&cells);
        return;
    }
    columns_print(stdout, &cells, "llrrlrrl");
    putchar('\n');
    for (const struct rk_kernel *const *kernel = family->kernels; *kernel; kernel++)
        print_legend(rows, *kernel);
    if (tally.defaults)
        printf("Geometric mean: %.2fx the default's speed", exp(tally.default_logs / (double)tally.defaults));
    if (tally.peers)
        printf("%s %.2fx that of %s, which wins %zu of %zu",
               tally.defaults ? " and" : "Speed:", exp(tally.peer_logs / (double)tally.peers), tally.peer,
               tally.peer_wins, tally.peers);
    char name[RK_NAME_BYTES];
    printf("%sTable: %s/%s\n", tally.defaults || tally.peers ? ".\n" : "", folder,
           rk_table_name(family, results->target, name));
}

void output_print_run(const struct rk_jobs *jobs, const struct rk_run_report *report, const char *folder,
                      double seconds) {
    const struct rk_result *results = report->results.items;
    for (size_t first = 0, end = 0; first < report->results.count; first = end) {
        while (end < report->results.count && results[end].target == results[first].target)
            end++;
        print_target(jobs->family, &results[first], end - first, folder);
    }
    printf("%" PRId64 " measured, %" PRId64 " reused, %" PRId64 " failed, %" PRId64 " compiled, in %.1f s:",
           report->measured, report->reused, report->failed, report->compiled, seconds);
    for (int activity = 0; activity < RK_ACTIVITY_COUNT; activity++) {
        fputs(activity ? ", " : " ", stdout);
        for (const char *letter = activity_names[activity]; *letter; letter++)
            putchar(*letter == '_' ? ' ' : *letter);
        printf(" %.1f", report->seconds[activity]);
    }
    puts(".");
}

static json_t *time_or_null(double time_us) {
    return time_us > 0 ? json_real(time_us) : json_null();
}

static bool add_result(json_t *root, const struct rk_result *result) {
    const struct rk_workload_entry *entry = result->job->entry;
    const struct rk_journal_record *verdict = &result->decision.record;
    const char *arch = result->target->arch->name;
    if (!rk_result_is_decided(result)) {
        json_t *reason = json_string(result->failure ? result->failure->message : "not reached");
        return rk_json_append(
            root, "untuned",
            rk_problem_json(&entry->problem, json_pack("{ss so*}", "arch", arch, "reason", reason), NULL));
    }
    json_t *more = json_pack("{ss si ss sI sf sf so so ss* sb sI sb}", "arch", arch, "units", result->target->units,
                             "class", entry->label, "calls", (json_int_t)entry->calls, "time_us", verdict->time_us,
                             "spread", verdict->spread, "default_us", time_or_null(verdict->default_us), "peer_us",
                             time_or_null(verdict->peer_us), "peer",
                             *result->decision.peer ? result->decision.peer : NULL, "peer_wins", peer_wins(verdict),
                             "tried", (json_int_t)verdict->count, "reused", result->state == RK_REUSED);
    return rk_json_append(root, "rows", rk_problem_json(&entry->problem, more, &result->decision.winner.config));
}

json_t *output_run_json(const struct rk_jobs *jobs, const struct rk_run_report *report, double seconds) {
    json_t *root = output_plan_json(jobs, false);
    json_t *counts = json_pack("{sI sI sI sI sI sI s{sf} so s[] s[]}", "measured", (json_int_t)report->measured,
                               "reused", (json_int_t)report->reused, "failed", (json_int_t)report->failed, "compiled",
                               (json_int_t)report->compiled, "samples", (json_int_t)report->samples, "disturbed",
                               (json_int_t)report->disturbed, "seconds", "total", seconds, "worker",
                               rk_effort_to_json(&report->effort), "untuned", "rows");
    bool whole = json_object_update_new(root, counts) == 0;
    for (int activity = 0; whole && activity < RK_ACTIVITY_COUNT; activity++)
        whole = json_object_set_new(json_object_get(root, "seconds"), activity_names[activity],
                                    json_real(round(report->seconds[activity] * 1000) / 1000)) == 0;
    for (size_t index = 0; whole && index < report->results.count; index++)
        whole = add_result(root, &report->results.items[index]);
    return rk_json_if(whole, root);
}

/* Prints a run's winners, and where its time went. */
#include "library/tables/folder.h"
#include "tools/columns.h"
#include "tools/totals.h"
#include "tools/tune/output.h"
#include "tuner/text/json.h"
#include "tuner/text/names.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const char *const activity_names[RK_ACTIVITY_COUNT] = {"start", "compile_wait", "search", "check",
                                                              "time",  "write",        "fit",    "base_kernels"};

static bool peer_wins(const struct rk_journal_record *verdict) {
    return rk_peer_wins(verdict->peer_us, verdict->time_us, verdict->spread);
}

/* The time of the vendor's solution if librocke serves it, else 0. */
static double vendor_us(const struct rk_journal_record *verdict) {
    return verdict->vendor.wins ? verdict->vendor.time_us : 0;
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

/* The winners' speed-ups over the default, or over the peer. */
struct speed_ups {
    size_t count;
    double log_sum;
};

static void append_speed_up(struct rk_text *cells, double other_us, double time_us, struct speed_ups *all) {
    rk_text_printf(cells, other_us > 0 ? "\t%.2fx" : "\t-", other_us / time_us);
    all->count += other_us > 0;
    all->log_sum += other_us > 0 ? log(other_us / time_us) : 0;
}

struct tally {
    const char *peer; /* NULL if no row has a peer's time. */
    size_t rows, peer_wins, vendor_rows;
    struct speed_ups over_default, over_peer, as_served;
};

static void append_row(struct rk_text *cells, const struct rk_space *space, const struct rk_result *result,
                       struct tally *tally) {
    const struct rk_problem *problem = &result->job->entry->problem;
    const struct rk_journal_record *verdict = &result->decision.record;
    rk_text_printf(cells, "%s\t%.2f", rk_problem_name(problem).text, verdict->time_us);
    append_rate(cells, result);
    append_speed_up(cells, verdict->default_us, verdict->time_us, &tally->over_default);
    if (tally->peer) {
        append_speed_up(cells, verdict->peer_us, verdict->time_us, &tally->over_peer);
        rk_text_printf(cells, peer_wins(verdict) ? "*" : " ");
    }
    if (tally->peer && tally->vendor_rows) {
        append_speed_up(cells, verdict->peer_us, verdict->vendor.wins ? vendor_us(verdict) : verdict->time_us,
                        &tally->as_served);
        rk_text_printf(cells, verdict->vendor.wins ? " vendor" : " ours  ");
    }
    rk_text_printf(cells, "\t%s\n",
                   rk_config_summary(&result->decision.winner.config, space, problem, result->target).text);
    tally->rows++;
    tally->peer_wins += peer_wins(verdict);
}

static void print_table(const struct request *request, const struct rk_result *results, size_t count) {
    const struct rk_family *family = results->job->entry->problem.family;
    struct tally tally = {0};
    for (const struct rk_result *result = results; result < results + count; result++)
        if (rk_result_is_decided(result) && *result->decision.peer) {
            tally.peer = result->decision.peer;
            tally.vendor_rows += result->decision.record.vendor.wins;
        }
    struct rk_text cells = {0};
    rk_text_printf(&cells, "shape\ttime (us)\trate\t\tvs default%s%s\twinner\n", tally.peer ? "\tvs peer" : "",
                   tally.vendor_rows ? "\tas served" : "");
    for (size_t index = 0; index < count; index++)
        if (rk_result_is_decided(&results[index]))
            append_row(&cells, request_plan_of(request, family)->space, &results[index], &tally);
    if (tally.rows == 0) {
        rk_text_free(&cells);
        return;
    }
    columns_print(stdout, &cells, tally.vendor_rows ? "lrrlrrrw" : tally.peer ? "lrrlrrw" : "lrrlrw");
    puts("\nA winner shows its kernel, tile and split-K factor, and what else differs from that kernel's default.");
    const struct speed_ups *defaults = &tally.over_default, *peers = &tally.over_peer;
    if (defaults->count)
        printf("Geometric mean: %.2fx the default's speed", exp(defaults->log_sum / (double)defaults->count));
    if (peers->count)
        printf("%s %.2fx that of %s, which wins %zu of %zu%s",
               defaults->count ? " and" : "Speed:", exp(peers->log_sum / (double)peers->count), tally.peer,
               tally.peer_wins, peers->count, tally.peer_wins ? " (*)" : "");
    if (tally.as_served.count)
        printf(".\nThose are our own kernels. As librocke serves them, %zu by the library's best solution: %.2fx",
               tally.vendor_rows, exp(tally.as_served.log_sum / (double)tally.as_served.count));
    char name[RK_NAME_BYTES];
    printf("%sTable: %s/%s\n", defaults->count || peers->count ? ".\n" : "", request->options.folder,
           rk_table_name(family, results->target, name));
}

/* For each of the workload's entries; NULL when memory runs out. */
static struct call_times *times_on(const struct request *request, const struct rk_run_report *report,
                                   struct rk_target target) {
    struct call_times *times = calloc(request->workload.entries.count, sizeof *times);
    for (size_t index = 0; times && index < report->results.count; index++) {
        const struct rk_result *result = &report->results.items[index];
        if (rk_result_is_decided(result) && rk_same_target(*result->target, target))
            times[result->job->entry - request->workload.entries.items] = (struct call_times){
                result->decision.record.time_us, result->decision.record.peer_us, vendor_us(&result->decision.record)};
    }
    return times;
}

static void print_totals(const struct request *request, const struct rk_run_report *report) {
    for (const struct rk_target *target = request->targets; target < request->targets + request->target_count;
         target++) {
        struct call_times *times = times_on(request, report, *target);
        if (request->target_count > 1)
            printf("\nOn %s with %d units:", target->arch->name, target->units);
        if (times)
            totals_print(&request->workload, times, target->arch);
        free(times);
    }
}

void output_print_run(const struct request *request, const struct rk_run_report *report, double seconds) {
    const struct rk_result *results = report->results.items;
    for (size_t first = 0, end = 0; first < report->results.count; first = end) {
        while (end < report->results.count && results[end].target == results[first].target)
            end++;
        if (first)
            putchar('\n');
        print_table(request, &results[first], end - first);
    }
    output_print_ranges(report);
    printf("%" PRId64 " measured, %" PRId64 " reused, %" PRId64 " failed, %" PRId64 " compiled, in %.1f s:",
           report->measured, report->reused, report->failed, report->compiled, seconds);
    for (int activity = 0; activity < RK_ACTIVITY_COUNT; activity++) {
        fputs(activity ? ", " : " ", stdout);
        for (const char *letter = activity_names[activity]; *letter; letter++)
            putchar(*letter == '_' ? ' ' : *letter);
        printf(" %.1f", report->seconds[activity]);
    }
    puts(".");
    if (report->solutions)
        printf("Of that, %.1f s went to %" PRId64 " of the vendor's solutions; %" PRId64 " failed our check.\n",
               1e-6 * (double)report->vendor_microseconds, report->solutions, report->solutions_failed);
    print_totals(request, report);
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
    json_t *more = json_pack("{ss si ss sI sf sf so so ss* sb sI sb so*}", "arch", arch, "units", result->target->units,
                             "class", entry->label, "calls", entry->is_uncalled ? 0 : (json_int_t)entry->calls,
                             "time_us", verdict->time_us, "spread", verdict->spread, "default_us",
                             time_or_null(verdict->default_us), "peer_us", time_or_null(verdict->peer_us), "peer",
                             *result->decision.peer ? result->decision.peer : NULL, "peer_wins", peer_wins(verdict),
                             "tried", (json_int_t)verdict->count, "reused", result->state == RK_REUSED, "vendor",
                             *verdict->vendor.from.library ? rk_vendor_row_to_json(&verdict->vendor) : NULL);
    if (verdict->range_from)
        more = rk_json_if(
            json_object_update_new(more, json_pack("{sI so}", "range_from", (json_int_t)verdict->range_from,
                                                   "range_peer_ratio", time_or_null(verdict->range_peer_ratio))) == 0,
            more);
    return rk_json_append(root, "rows", rk_problem_json(&entry->problem, more, &result->decision.winner.config));
}

json_t *output_run_json(const struct request *request, const struct rk_run_report *report, double seconds) {
    json_t *root = output_plan_json(request, false);
    json_t *counts = json_pack("{sI sI sI sI sI sI s{sf} so s[] s[] s[]}", "measured", (json_int_t)report->measured,
                               "reused", (json_int_t)report->reused, "failed", (json_int_t)report->failed, "compiled",
                               (json_int_t)report->compiled, "samples", (json_int_t)report->samples, "disturbed",
                               (json_int_t)report->disturbed, "seconds", "total", seconds, "worker",
                               rk_effort_to_json(&report->effort), "untuned", "rows", "totals");
    json_t *vendor =
        json_pack("{sI sI sf}", "measured", (json_int_t)report->solutions, "failed",
                  (json_int_t)report->solutions_failed, "seconds", 1e-6 * (double)report->vendor_microseconds);
    bool whole = json_object_update_new(root, counts) == 0;
    whole = json_object_set_new(root, "vendor_search", vendor) == 0 && whole;
    for (int activity = 0; whole && activity < RK_ACTIVITY_COUNT; activity++)
        whole = json_object_set_new(json_object_get(root, "seconds"), activity_names[activity],
                                    json_real(round(report->seconds[activity] * 1000) / 1000)) == 0;
    for (size_t index = 0; whole && index < rk_run_report_size(report); index++)
        whole = add_result(root, rk_run_report_at(report, index));
    for (const struct rk_target *target = request->targets; whole && target < request->targets + request->target_count;
         target++) {
        struct call_times *times = times_on(request, report, *target);
        json_t *totals = times ? totals_to_json(&request->workload, times, target->arch) : NULL;
        whole = json_array_extend(json_object_get(root, "totals"), totals) == 0;
        json_decref(totals);
        free(times);
    }
    return rk_json_if(whole, root);
}

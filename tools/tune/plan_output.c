/* Prints a plan, and what was built for one. */
#include "tools/columns.h"
#include "tools/tune/output.h"
#include "tuner/text/json.h"
#include "tuner/text/names.h"

#include <inttypes.h>

struct counts {
    size_t jobs, deselected, exclusions;
};

static struct counts count(const struct request *request) {
    struct counts counts = {0};
    for (size_t index = 0; index < request->plans.count; index++) {
        const struct rk_jobs *jobs = &request->plans.items[index].jobs;
        counts.jobs += jobs->list.count;
        counts.deselected += jobs->deselected;
        counts.exclusions += jobs->exclusions.count;
    }
    return counts;
}

static struct rk_name name_of(const struct request *request, const struct rk_workload_entry *entry) {
    return (request->plans.count > 1 ? rk_problem_full_name : rk_problem_name)(&entry->problem);
}

void output_print_exclusions(const struct request *request, FILE *file, size_t most) {
    size_t listed = 0;
    for (size_t family = 0; family < request->plans.count; family++) {
        const struct rk_jobs *jobs = &request->plans.items[family].jobs;
        for (size_t index = 0; index < jobs->exclusions.count && listed < most; index++, listed++) {
            const struct rk_exclusion *exclusion = &jobs->exclusions.items[index];
            fprintf(file, "%s for %s: %s: %s\n", exclusion->deselected ? "Deselected" : "Skipped",
                    exclusion->arch->name, name_of(request, exclusion->entry).text, exclusion->reason);
        }
    }
    if (count(request).exclusions > listed)
        fprintf(file, "%zu more are deselected or skipped; --collect-only lists them.\n",
                count(request).exclusions - listed);
    if (request->foreign)
        fprintf(file, "%zu problems are of other families than %s; without --family, all are tuned.\n",
                request->foreign, request->family->name);
}

static void append_jobs(struct rk_text *cells, const struct request *request, const struct rk_jobs *jobs) {
    for (size_t index = 0; index < jobs->list.count; index++) {
        const struct rk_job *job = &jobs->list.items[index];
        rk_text_printf(cells, "%s%s", cells->length ? "" : "shape\tcalls\ttargets\n",
                       name_of(request, job->entry).text);
        if (job->span_from)
            rk_text_printf(cells, ", from %" PRId64, job->span_from);
        rk_text_printf(cells, "\t%" PRId64, job->entry->calls);
        for (int target = 0, listed = 0; target < jobs->target_count; target++)
            if (job->targets >> target & 1)
                rk_text_printf(cells, "%c%s", listed++ ? ' ' : '\t', jobs->targets[target].arch->name);
        rk_text_printf(cells, "\n");
    }
}

void output_print_jobs(const struct request *request) {
    const struct rk_jobs *first = &request->plans.items->jobs;
    struct rk_text cells = {0};
    for (size_t index = 0; index < request->plans.count; index++)
        append_jobs(&cells, request, &request->plans.items[index].jobs);
    columns_print(stdout, &cells, "lrl");
    output_print_exclusions(request, stdout, SIZE_MAX);
    printf("%zu jobs, %zu deselected", count(request).jobs, count(request).deselected);
    if (first->shard_count > 1)
        printf(", in shard %d/%d", first->shard, first->shard_count);
    puts(".");
}

static json_t *job_to_json(const struct rk_jobs *jobs, const struct rk_job *job) {
    json_t *more =
        json_pack("{so* sI sf s[] s[]}", "range_from", job->span_from ? json_integer(job->span_from) : NULL, "calls",
                  (json_int_t)job->entry->calls, "cost", job->cost + job->span_cost, "targets", "skipped");
    bool whole = true;
    for (int target = 0; target < jobs->target_count; target++)
        whole &= rk_json_append(more, job->targets >> target & 1 ? "targets" : "skipped",
                                json_string(jobs->targets[target].arch->name));
    return rk_problem_json(&job->entry->problem, rk_json_if(whole, more), NULL);
}

static bool add_family(json_t *root, const struct rk_jobs *jobs, bool with_jobs) {
    bool whole = rk_json_append(root, "families", json_string(jobs->family->name));
    for (size_t index = 0; whole && index < jobs->exclusions.count; index++) {
        const struct rk_exclusion *exclusion = &jobs->exclusions.items[index];
        json_t *more = json_pack("{ss sb ss}", "arch", exclusion->arch->name, "deselected", exclusion->deselected,
                                 "reason", exclusion->reason);
        whole = rk_json_append(root, "excluded", rk_problem_json(&exclusion->entry->problem, more, NULL));
    }
    for (size_t index = 0; whole && with_jobs && index < jobs->list.count; index++)
        whole = rk_json_append(root, "jobs", job_to_json(jobs, &jobs->list.items[index]));
    return whole;
}

json_t *output_plan_json(const struct request *request, bool with_jobs) {
    const struct rk_jobs *first = &request->plans.items->jobs;
    json_t *root =
        json_pack("{ss? s[] s[] si si sI s[]}", "family", request->plans.count == 1 ? first->family->name : NULL,
                  "families", "targets", "shard", first->shard, "shard_count", first->shard_count, "deselected",
                  (json_int_t)count(request).deselected, "excluded");
    bool whole = root && (!with_jobs || json_object_set_new(root, "jobs", json_array()) == 0);
    for (const struct rk_target *target = request->targets; whole && target < request->targets + request->target_count;
         target++)
        whole =
            rk_json_append(root, "targets", json_pack("{ss si}", "arch", target->arch->name, "units", target->units));
    for (size_t index = 0; whole && index < request->plans.count; index++)
        whole = add_family(root, &request->plans.items[index].jobs, with_jobs);
    return rk_json_if(whole, root);
}

void output_print_build(const struct request *request, const struct rk_build_report *report) {
    struct rk_text cells = {0};
    for (size_t index = 0; index < report->objects.count; index++) {
        const struct rk_built *built = &report->objects.items[index];
        rk_text_printf(&cells, "%s\t%s\t%s\n", built->arch->name, built->kernel->name, built->path);
    }
    columns_print(stdout, &cells, "lll");
    printf("%zu code objects for %zu jobs: %" PRId64 " were compiled now; %" PRId64 " more spill and %" PRId64
           " did not compile.\n",
           report->objects.count, count(request).jobs, report->compiled, report->spilled, report->failed);
}

json_t *output_build_json(const struct request *request, const struct rk_build_report *report) {
    json_t *root = output_plan_json(request, false);
    bool whole = json_object_update_new(root, json_pack("{sI sI sI s[]}", "compiled", (json_int_t)report->compiled,
                                                        "spilled", (json_int_t)report->spilled, "failed",
                                                        (json_int_t)report->failed, "objects")) == 0;
    for (size_t index = 0; whole && index < report->objects.count; index++)
        whole = rk_json_append(root, "objects", json_string(report->objects.items[index].path));
    return rk_json_if(whole, root);
}

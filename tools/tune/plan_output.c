/* Prints a plan, and what was built for one. */
#include "tools/columns.h"
#include "tools/tune/output.h"
#include "tuner/text/json.h"
#include "tuner/text/names.h"

#include <inttypes.h>

void output_print_exclusions(const struct rk_jobs *jobs, FILE *file, size_t most) {
    for (size_t index = 0; index < jobs->exclusions.count && index < most; index++) {
        const struct rk_exclusion *exclusion = &jobs->exclusions.items[index];
        fprintf(file, "%s for %s: %s: %s\n", exclusion->deselected ? "Deselected" : "Skipped", exclusion->arch->name,
                rk_problem_name(&exclusion->entry->problem).text, exclusion->reason);
    }
    if (jobs->exclusions.count > most)
        fprintf(file, "%zu more are deselected or skipped; --collect-only lists them.\n",
                jobs->exclusions.count - most);
    if (jobs->foreign)
        fprintf(file, "%zu problems are of other families than %s; tune each family in turn.\n", jobs->foreign,
                jobs->family->name);
}

void output_print_jobs(const struct rk_jobs *jobs) {
    struct rk_text cells = {0};
    for (size_t index = 0; index < jobs->list.count; index++) {
        const struct rk_job *job = &jobs->list.items[index];
        rk_text_printf(&cells, "%s%s\t%" PRId64, index ? "" : "shape\tcalls\ttargets\n",
                       rk_problem_name(&job->entry->problem).text, job->entry->calls);
        for (int target = 0, listed = 0; target < jobs->target_count; target++)
            if (job->targets >> target & 1)
                rk_text_printf(&cells, "%c%s", listed++ ? ' ' : '\t', jobs->targets[target].arch->name);
        rk_text_printf(&cells, "\n");
    }
    columns_print(stdout, &cells, "lrl");
    output_print_exclusions(jobs, stdout, SIZE_MAX);
    printf("%zu jobs, %zu deselected", jobs->list.count, jobs->deselected);
    if (jobs->shard_count > 1)
        printf(", in shard %d/%d", jobs->shard, jobs->shard_count);
    puts(".");
}

static json_t *job_to_json(const struct rk_jobs *jobs, const struct rk_job *job) {
    json_t *more =
        json_pack("{sI sf s[] s[]}", "calls", (json_int_t)job->entry->calls, "cost", job->cost, "targets", "skipped");
    bool whole = true;
    for (int target = 0; target < jobs->target_count; target++)
        whole &= rk_json_append(more, job->targets >> target & 1 ? "targets" : "skipped",
                                json_string(jobs->targets[target].arch->name));
    return rk_problem_json(&job->entry->problem, rk_json_if(whole, more), NULL);
}

json_t *output_plan_json(const struct rk_jobs *jobs, bool with_jobs) {
    json_t *root = json_pack("{ss s[] si si sI s[]}", "family", jobs->family->name, "targets", "shard", jobs->shard,
                             "shard_count", jobs->shard_count, "deselected", (json_int_t)jobs->deselected, "excluded");
    bool whole = root && (!with_jobs || json_object_set_new(root, "jobs", json_array()) == 0);
    for (const struct rk_target *target = jobs->targets; whole && target < jobs->targets + jobs->target_count; target++)
        whole =
            rk_json_append(root, "targets", json_pack("{ss si}", "arch", target->arch->name, "units", target->units));
    for (size_t index = 0; whole && index < jobs->exclusions.count; index++) {
        const struct rk_exclusion *exclusion = &jobs->exclusions.items[index];
        json_t *more = json_pack("{ss sb ss}", "arch", exclusion->arch->name, "deselected", exclusion->deselected,
                                 "reason", exclusion->reason);
        whole = rk_json_append(root, "excluded", rk_problem_json(&exclusion->entry->problem, more, NULL));
    }
    for (size_t index = 0; whole && with_jobs && index < jobs->list.count; index++)
        whole = rk_json_append(root, "jobs", job_to_json(jobs, &jobs->list.items[index]));
    return rk_json_if(whole, root);
}

void output_print_build(const struct rk_jobs *jobs, const struct rk_build_report *report) {
    struct rk_text cells = {0};
    for (size_t index = 0; index < report->objects.count; index++) {
        const struct rk_built *built = &report->objects.items[index];
        rk_text_printf(&cells, "%s\t%s\t%s\n", built->arch->name, built->kernel->name, built->path);
    }
    columns_print(stdout, &cells, "lll");
    printf("%zu code objects for %zu jobs: %" PRId64 " were compiled now; %" PRId64 " more spill and %" PRId64
           " did not compile.\n",
           report->objects.count, jobs->list.count, report->compiled, report->spilled, report->failed);
}

json_t *output_build_json(const struct rk_jobs *jobs, const struct rk_build_report *report) {
    json_t *root = output_plan_json(jobs, false);
    bool whole = json_object_update_new(root, json_pack("{sI sI sI s[]}", "compiled", (json_int_t)report->compiled,
                                                        "spilled", (json_int_t)report->spilled, "failed",
                                                        (json_int_t)report->failed, "objects")) == 0;
    for (size_t index = 0; whole && index < report->objects.count; index++)
        whole = rk_json_append(root, "objects", json_string(report->objects.items[index].path));
    return rk_json_if(whole, root);
}

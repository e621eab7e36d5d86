/* Times planning, and resuming from a large journal. Usage: resume-benchmark SCRATCH_DIR [SHAPES [LINES]]
 * The journal that it leaves in the folder holds made-up times. */
#include "core/base/numbers.h"
#include "kernels/gemm/gemm.h"
#include "kernels/source.h"
#include "tuner/journal/history.h"
#include "tuner/plan/shard.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static void report(const char *what, long count, double start, clock_t cpu_start) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%-14s %8ld  %6.2f s  (%.2f s of CPU)  peak %ld MB\n", what, count, rk_seconds() - start,
           (double)(clock() - cpu_start) / CLOCKS_PER_SEC, usage.ru_maxrss / 1024);
}

static bool plan(long shapes, const struct rk_space *space, struct rk_workload *workload, struct rk_jobs *jobs,
                 rocke_error *error) {
    for (long index = 0; index < shapes; index++) {
        char shape[64];
        snprintf(shape, sizeof shape, "%ldx%ldx4096", 1 + index % 500, 1024 + 64 * (index / 500));
        if (!rk_workload_add_shape(workload, shape, &(struct rk_workload_options){0}, error))
            return false;
    }
    return rk_jobs_select(jobs, workload, space, error) && rk_jobs_keep_shard(jobs, (struct rk_shard){0, 1}, error);
}

static bool write_journal(const char *folder, const struct rk_journal_run *run, const struct rk_jobs *jobs,
                          const struct rk_space *space, long lines, rocke_error *error) {
    struct rk_expansion expansion = {0};
    struct rk_space_query query = {.problem = &jobs->list.items[jobs->list.count / 2].entry->problem,
                                   .target = run->target};
    struct rk_journal *journal = rk_journal_open(folder, run, error);
    bool fine = journal && rk_space_expand(space, &query, &expansion, error);
    for (long line = 0; fine && line < lines; line++) {
        struct rk_journal_candidate candidate = {
            .config = expansion.configs.items[(size_t)line % expansion.configs.count], .object_hash = 1};
        struct rk_journal_record record = {.problem =
                                               &jobs->list.items[line * (long)jobs->list.count / lines].entry->problem,
                                           .candidate = &candidate,
                                           .time_us = 10 + (double)line / 7,
                                           .spread = 0.01 / 3,
                                           .samples = 3};
        candidate.source_hash = rk_source_hash(record.problem, &candidate.config, run->target.arch);
        fine = rk_journal_append(journal, &record, error);
    }
    rk_expansion_free(&expansion);
    rk_journal_close(journal);
    return fine;
}

int main(int count, char **words) {
    long shapes = count > 2 ? strtol(words[2], NULL, 10) : 10000,
         lines = count > 3 ? strtol(words[3], NULL, 10) : 1000000;
    if (count < 2 || shapes < 1 || lines < 1) {
        fputs("usage: resume-benchmark SCRATCH_DIR [SHAPES [LINES]]\n", stderr);
        return 2;
    }
    rocke_error error;
    const struct rk_journal_run run = {.target = {rk_arch_find("gfx942"), 304},
                                       .device = "none: made up by resume-benchmark"};
    struct rk_workload workload = {0};
    struct rk_jobs jobs = {.family = &rk_gemm, .targets = {run.target}, .target_count = 1};
    struct rk_history history = {0};
    double start = rk_seconds();
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    bool fine = space && plan(shapes, space, &workload, &jobs, &error);
    report("plan shapes", shapes, start, 0);
    fine = fine && write_journal(words[1], &run, &jobs, space, lines, &error);
    start = rk_seconds();
    clock_t cpu_start = clock();
    fine = fine && rk_history_read(&history, words[1], &rk_gemm, &run, "", &error);
    report("resume lines", lines, start, cpu_start);
    if (!fine)
        fprintf(stderr, "%s\n", error.message);
    rk_history_free(&history);
    rk_jobs_free(&jobs);
    rk_workload_free(&workload);
    rk_space_close(space);
    return fine ? 0 : 1;
}

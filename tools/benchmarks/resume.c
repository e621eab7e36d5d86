/* Times planning, and resuming from a large journal. Usage: resume-benchmark SCRATCH_DIR [SHAPES [LINES]]
 * The journal that it leaves in the folder holds made-up times. */
#include "kernels/source.h"
#include "tools/benchmarks/benchmark.h"
#include "tuner/journal/history.h"
#include "tuner/plan/shard.h"

#include <stdlib.h>

static void report(const char *what, long count, double start, double cpu_start) {
    printf("%-14s %8ld  %6.2f s  (%.2f s of CPU)  peak %ld MB\n", what, count, rk_seconds() - start,
           cpu_seconds() - cpu_start, peak_megabytes());
}

static void plan(long shapes, const struct rk_space *space, struct rk_jobs *jobs) {
    static struct rk_workload workload; /* The jobs point into it. */
    for (long index = 0; index < shapes; index++) {
        char shape[64];
        snprintf(shape, sizeof shape, "%ldx%ldx4096", 1 + index % 500, 1024 + 64 * (index / 500));
        require(rk_workload_add_shape(&workload, shape, NULL, &error));
    }
    require(rk_jobs_select(jobs, &workload, space, &error) &&
            rk_jobs_keep_shard(jobs, (struct rk_shard){0, 1}, &error));
}

static void write_journal(const char *folder, const struct rk_journal_run *run, const struct rk_jobs *jobs,
                          const struct rk_space *space, long lines) {
    struct rk_expansion expansion;
    struct rk_space_query query = {.problem = &jobs->list.items[jobs->list.count / 2].entry->problem,
                                   .target = run->target};
    struct rk_journal *journal = rk_journal_open(folder, run, &error);
    require(journal && rk_space_expand(space, &query, &expansion, &error));
    for (long line = 0; line < lines; line++) {
        struct rk_journal_candidate candidate = {
            .config = expansion.configs.items[(size_t)line % expansion.configs.count], .object_hash = 1};
        struct rk_journal_record record = {.problem =
                                               &jobs->list.items[line * (long)jobs->list.count / lines].entry->problem,
                                           .candidate = &candidate,
                                           .time_us = 10 + (double)line / 7,
                                           .spread = 0.01 / 3,
                                           .samples = 3};
        candidate.source_hash = rk_source_hash(record.problem, &candidate.config, run->target.arch);
        require(rk_journal_append(journal, &record, &error));
    }
    rk_expansion_free(&expansion);
    rk_journal_close(journal);
}

int main(int count, char **words) {
    long shapes = count > 2 ? strtol(words[2], NULL, 10) : 10000,
         lines = count > 3 ? strtol(words[3], NULL, 10) : 1000000;
    if (count < 2 || shapes < 1 || lines < 1)
        errx(2, "usage: resume-benchmark SCRATCH_DIR [SHAPES [LINES]]");
    const struct rk_journal_run run = {.target = {rk_arch_find("gfx942"), 304},
                                       .device = "none: made up by resume-benchmark"};
    struct rk_jobs jobs = {.family = &rk_gemm, .targets = {run.target}, .target_count = 1};
    double start = rk_seconds();
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    require(space);
    plan(shapes, space, &jobs);
    report("plan shapes", shapes, start, 0);
    write_journal(words[1], &run, &jobs, space, lines);
    start = rk_seconds();
    double cpu_start = cpu_seconds();
    require(rk_history_read(&(struct rk_history){0}, words[1], &rk_gemm, &run, "", &error));
    report("resume lines", lines, start, cpu_start);
    return 0;
}

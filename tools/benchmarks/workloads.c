/* Times the reading of logs, in CPU time, from files that it writes first. Usage: workloads-benchmark FOLDER
 * [MEGABYTES] */
#include "core/base/files.h"
#include "tools/benchmarks/benchmark.h"
#include "tuner/workload/workload.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { SHAPES = 4096 };

/* A line is its start, the token count, its middle, a serial number where `unique`, and its end. */
static const struct log {
    const char *name, *start, *middle, *end;
    bool unique;
} logs[] = {
#define BENCH_START "hipblaslt-bench --api_method c -m 1280 -n "
#define BENCH_MIDDLE                                                                                              \
    " -k 5120 --lda 5120 --ldb 5120 --ldc 1280 --ldd 1280  --stride_a 0 --stride_b 0 --stride_c 0 --stride_d 0  " \
    "--alpha 1.000000 --beta 0.000000 --transA T --transB N --batch_count 1  --a_type bf16_r --b_type bf16_r "    \
    "--c_type bf16_r --d_type bf16_r --scale_type f32_r --bias_type f32_r --compute_type f32_r --solution_index 1"
    {"hipBLASLt bench lines", BENCH_START, BENCH_MIDDLE, "", false},
    {"the same, no two alike", BENCH_START, BENCH_MIDDLE, "", true},
    {"cuBLASLt, no two alike",
     "[2025-01-01 00:00:00][cublasLt][7][Trace][cublasLtMatmul] A=0X7F8EB6002300 Adesc=[type=R_16BF rows=5120 "
     "cols=1280 ld=5120] B=0X7F8EB6001B00 Bdesc=[type=R_16BF rows=5120 cols=1 ld=5120] C=0X7F8EB6003200 "
     "Cdesc=[type=R_16BF rows=1280 cols=1 ld=1280] D=0X7F8EB6003200 Ddesc=[type=R_16BF rows=1280 cols=",
     " ld=1280] computeDesc=[computeType=COMPUTE_32F scaleType=R_32F transa=OP_T] algo=[algoId=66 "
     "tile=MATMUL_TILE_64x8 stages=MATMUL_STAGES_64xAUTO] workSpace=0X0 beta=0 outOfPlace=0 stream=0X",
     "", true},
    {"hipBLASLt YAML", "- { function: matmul, M: 1280, N: ",
     ", K: 5120, transA: T, transB: N, a_type: bf16_r, b_type: bf16_r, d_type: bf16_r, call_count: 3", " }", false},
    {"miss log", "{\"family\": \"gemm\", \"m\": ", ", \"n\": 1280, \"k\": 5120, \"dtype\": \"bf16\"", "}", false},
    {"application output", "INFO step ", ": generation throughput 1234.5 tokens/s, requests running: ", "", true},
};

static bool write_log(const struct log *log, const char *path, long bytes) {
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    for (long line = 0, written = 0; written < bytes && !ferror(file); line++)
        written += fprintf(file, "%s%ld%s%.0ld%s\n", log->start, 1 + line % SHAPES, log->middle, log->unique ? line : 0,
                           log->end);
    fputs(BENCH_START "1" BENCH_MIDDLE "\n", file);
    return fclose(file) == 0;
}

int main(int count, char **words) {
    long megabytes = count > 2 ? strtol(words[2], NULL, 10) : 1000;
    char path[PATH_MAX];
    if (count < 2 || megabytes < 1 || megabytes > 100000)
        errx(2, "usage: workloads-benchmark FOLDER [MEGABYTES]");
    require(rk_path(path, &error, "%s/workload-%d.log", words[1], getpid()));
    for (const struct log *log = logs; log < logs + RK_COUNT(logs); log++) {
        struct rk_workload workload = {0};
        bool done = write_log(log, path, megabytes * 1000000) || rk_file_fail(path, "write", errno, &error);
        double start = cpu_seconds();
        done = done && rk_workload_read(&workload, path, NULL, &error);
        double seconds = cpu_seconds() - start;
        unlink(path);
        require(done);
        printf("%-24s %6.0f MB/s  %5zu problems  peak memory %ld MB\n", log->name, (double)megabytes / seconds,
               workload.entries.count, peak_megabytes());
        rk_workload_free(&workload);
    }
    return 0;
}

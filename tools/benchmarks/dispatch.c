/* Times opening tables and planning, with a tune's own GEMM table and with 10,000 rows made from it, beside the vendor
 * library's heuristic. Usage: dispatch-benchmark TABLES [DEVICE] */
#include "library/dispatch/dispatch.h"
#include "core/base/numbers.h"
#include "kernels/gemm/gemm.h"
#include "tuner/peer/peer.h"
#include "tuner/system/cache.h"

#include <gsl/gsl_statistics_double.h>
#include <pthread.h>
#include <rocke/gemm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SIDE = 100 /* The large table has SIDE x SIDE rows. */, MOST_THREADS = 16, ROUNDS = 7 };
enum { NEW_SHAPES = 2000, REPEATS = 500000, REPEATED_SHAPES = 16 };

struct bench {
    struct rk_device *device;
    rocke_dtype dtype;
};

static _Noreturn void stop(const rocke_error *error) {
    fprintf(stderr, "dispatch-benchmark: %s\n", error->message);
    exit((int)error->status);
}

#define median(numbers) gsl_stats_median(numbers, 1, ROUNDS)
#define require(done, ...) ((done) ? (void)0 : stop(__VA_ARGS__))

/* Shape `index` of a sequence without repeats. Every other one has an N and a K of the large table's. */
static rocke_gemm new_shape(rocke_dtype dtype, int64_t index) {
    int64_t mixed = index * 7919 % SIDE, unseen = index % 2 * 64;
    return (rocke_gemm){.size = sizeof(rocke_gemm),
                        .m = 2 * (index / 16 * 37 % 2003) + 1,
                        .n = 1024 * (mixed / 10 + 1) + unseen,
                        .k = 1024 * (index % 16 / 2 + 1) + unseen,
                        .dtype = (int32_t)dtype};
}

static struct rk_problem problem_of(rocke_dtype dtype, int64_t m, int64_t n, int64_t k) {
    struct rk_problem problem = {&rk_gemm, {[GEMM_M] = m, [GEMM_N] = n, [GEMM_K] = k, [GEMM_DTYPE] = dtype}};
    rocke_error error;
    require(rk_problem_complete(&problem, &error), &error);
    return problem;
}

static void add_file(rk_bundle_files *files, const char *name, struct rk_bytes bytes) {
    rocke_error error;
    require(rk_array_append(files, &error, (struct rk_bundle_file){strdup(name), bytes}), &error);
}

/* Gives each row what the library would run for it, so that the rows have real kernels and code objects. */
static void fill_rows(const struct bench *bench, rocke_library *library, struct rk_table *table) {
    rocke_error error;
    for (int64_t index = 0; index < (int64_t)SIDE * SIDE; index++) {
        int64_t step = index / SIDE + 1;
        struct rk_problem problem = problem_of(bench->dtype, 2 * step + step * step / 5 * 2,
                                               1024 * (index / 10 % 10 + 1), 1024 * (index % 10 + 1));
        struct rk_plan plan;
        require(rk_plan_make(library, &problem, ROCKE_ANY_WORKSPACE, &plan, &error), &error);
        struct rk_row *row = plan.row ? rk_array_add(&table->rows) : NULL;
        require(row != NULL, &(rocke_error){ROCKE_BAD_INPUT, "the table needs a row in the default dtype and layout"});
        *row = (struct rk_row){problem, plan.config, .code = plan.row->code, .evidence = plan.row->evidence};
        row->evidence.time_us = plan.time_us;
        row->evidence.spread = 1 / (double)(index + 100); /* As in a real table, no two rows have the same evidence. */
        row->evidence.error = 9 * row->evidence.spread;
        row->evidence.default_us = row->evidence.peer_us = plan.time_us * (1 + row->evidence.error);
    }
}

/* Writes a bundle of 10,000 rows. */
static void write_large(const struct bench *bench, const char *tables, const char *path) {
    rocke_error error;
    const struct rk_target *target = &bench->device->info.target;
    struct rk_store *store = rk_store_open(tables, &error);
    rocke_library *library = store ? rk_dispatch_open(tables, bench->device, NULL, &error) : NULL;
    require(library != NULL, &error);
    const struct rk_table *tuned = rk_library_table(library, &rk_gemm);
    struct rk_table table = {&rk_gemm, *target, .general = tuned->general};
    fill_rows(bench, library, &table);
    rk_bundle_files files = {0};
    char name[RK_NAME_BYTES];
    struct rk_bytes bytes;
    const struct rk_row general = rk_general_row(tuned);
    for (size_t index = 0; index <= rk_table_size(tuned); index++) {
        const struct rk_row *row = index ? rk_table_at(tuned, index - 1) : &general;
        if (row->config.kernel && rk_store_object(store, target, row, &bytes, NULL) && bytes.data)
            add_file(&files, rk_object_name(target, row, name), bytes);
    }
    if (rk_store_read(store, rk_model_name(target, name), RK_MODEL_BYTES, &bytes, NULL) && bytes.data)
        add_file(&files, name, bytes);
    struct rk_text text = {0}, bundle = {0};
    require(rk_table_format(&table, &text, &error), &error);
    add_file(&files, rk_table_name(&rk_gemm, target, name), (struct rk_bytes){text.data, text.length});
    require(rk_bundle_pack(&files, &bundle, &error) && rk_file_replace(path, bundle.data, bundle.length, false, &error),
            &error);
    for (size_t index = 0; index < files.count; index++)
        free((char *)files.items[index].name);
    free(files.items);
    rk_text_free(&text);
    rk_text_free(&bundle);
    rk_table_free(&table);
    rocke_close(library);
    rk_store_close(store);
}

/* Plans `calls` times, going round `shapes` shapes from `first` on. */
struct task {
    rocke_library *library;
    rocke_dtype dtype;
    int first, shapes, calls;
    pthread_barrier_t *start;
    struct rk_device *device;
    struct rk_peer **peers; /* If set, it asks the first of these and not the library. */
    double seconds;         /* For the library, the thread's own CPU time, which leaves out waiting for a core. */
};

static double cpu_seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void *plan_shapes(void *argument) {
    struct task *task = argument;
    rocke_gemm shapes[NEW_SHAPES];
    for (int index = 0; index < task->shapes; index++)
        shapes[index] = new_shape(task->dtype, task->first + index);
    rocke_plan plan;
    rocke_error error;
    pthread_barrier_wait(task->start);
    double start = cpu_seconds(CLOCK_THREAD_CPUTIME_ID);
    for (int call = 0, index = 0; call < task->calls; call++, index = index + 1 < task->shapes ? index + 1 : 0)
        require(rocke_gemm_plan(task->library, &shapes[index], ROCKE_ANY_WORKSPACE, &plan, &error) == ROCKE_OK, &error);
    task->seconds = cpu_seconds(CLOCK_THREAD_CPUTIME_ID) - start;
    return NULL;
}

static void *ask_peer(void *argument) {
    struct task *task = argument;
    rocke_error error;
    require(rk_device_call(task->device, make_current, &error), &error);
    pthread_barrier_wait(task->start);
    for (int index = task->first; index < task->first + task->shapes; index++) {
        rocke_gemm shape = new_shape(task->dtype, index);
        struct rk_problem problem = problem_of(task->dtype, shape.m, shape.n, shape.k);
        double seconds;
        require((*task->peers)->time_heuristic(*task->peers, &problem, task->calls / task->shapes, &seconds, &error),
                &error);
        task->seconds += seconds;
    }
    return NULL;
}

/* Nanoseconds a call. Each thread's shapes begin `apart` after the one before's. */
static double run_threads(struct task task, int threads, int apart) {
    struct task tasks[MOST_THREADS];
    pthread_t handles[MOST_THREADS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, (unsigned)threads);
    task.start = &start;
    for (int index = 0; index < threads; index++, task.first += apart) {
        tasks[index] = task;
        tasks[index].peers = task.peers ? task.peers + index : NULL;
        require(pthread_create(&handles[index], NULL, task.peers ? ask_peer : plan_shapes, &tasks[index]) == 0,
                &(rocke_error){ROCKE_UNAVAILABLE, "cannot start a thread"});
    }
    double seconds = 0;
    for (int index = 0; index < threads; index++) {
        pthread_join(handles[index], NULL);
        seconds += tasks[index].seconds;
    }
    pthread_barrier_destroy(&start);
    return 1e9 * seconds / threads / task.calls;
}

static void time_library(const struct bench *bench, const char *path, int threads) {
    double open_ms[ROUNDS], open_cpu_ms[ROUNDS], new_ns[ROUNDS], repeated_ns[ROUNDS];
    size_t rows = 0;
    for (int round = 0; round < ROUNDS; round++) {
        rocke_error error;
        double start = rk_seconds(), cpu_start = cpu_seconds(CLOCK_PROCESS_CPUTIME_ID);
        rocke_library *library = rk_dispatch_open(path, bench->device, NULL, &error);
        open_ms[round] = 1e3 * (rk_seconds() - start);
        open_cpu_ms[round] = 1e3 * (cpu_seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_start);
        require(library != NULL, &error);
        const struct rk_table *table = rk_library_table(library, &rk_gemm);
        rows = table->rows.count;
        /* Loads the kernels, which is the driver's time and happens once. */
        for (size_t index = 0; index < rk_table_size(table); index++)
            (void)rk_plan_make(library, &rk_table_at(table, index)->problem, ROCKE_ANY_WORKSPACE, &(struct rk_plan){0},
                               NULL);
        new_ns[round] =
            run_threads((struct task){library, bench->dtype, 0, NEW_SHAPES, .calls = NEW_SHAPES}, threads, NEW_SHAPES);
        repeated_ns[round] =
            run_threads((struct task){library, bench->dtype, 0, REPEATED_SHAPES, .calls = REPEATS}, threads, 0);
        rocke_close(library);
    }
    printf("%-10s %6zu %7d %8.2f %8.2f %12.1f %10.0f\n", "librocke", rows, threads, median(open_ms),
           median(open_cpu_ms), median(repeated_ns), median(new_ns));
}

/* Each thread has its own handle. These times are by the clock, so they include waiting for the vendor's locks. */
static void time_peer(const struct bench *bench, int threads) {
    enum { PEER_SHAPES = 192, PEER_CALLS = 1000 * REPEATED_SHAPES };
    static int unseen = REPEATED_SHAPES;
    struct rk_peer *peers[MOST_THREADS] = {0};
    bool ready = rk_device_call(bench->device, make_current, NULL);
    for (int index = 0; ready && index < threads; index++)
        ready = (peers[index] = rk_peer_open(bench->device, NULL)) && peers[index]->time_heuristic;
    double new_ns[ROUNDS], repeated_ns[ROUNDS];
    for (int round = 0; ready && round < ROUNDS; round++, unseen += PEER_SHAPES) {
        int share = PEER_SHAPES / threads;
        struct task task = {NULL, bench->dtype, unseen, share, share, .device = bench->device, .peers = peers};
        new_ns[round] = run_threads(task, threads, share);
        task.first = 0;
        task.shapes = REPEATED_SHAPES;
        task.calls = PEER_CALLS;
        repeated_ns[round] = run_threads(task, threads, 0);
    }
    if (ready)
        printf("%-10s %6s %7d %8s %8s %12.1f %10.0f  the heuristic of %s\n", "vendor", "", threads, "", "",
               median(repeated_ns), median(new_ns), peers[0]->name);
    for (int index = 0; index < threads; index++)
        rk_peer_close(peers[index]);
}

int main(int count, char **words) {
    require(count == 2 || count == 3, &(rocke_error){ROCKE_BAD_INPUT, "usage: dispatch-benchmark TABLES [DEVICE]"});
    rocke_error error;
    char cache[PATH_MAX], large[PATH_MAX];
    struct bench bench = {.device = rk_device_open(words[2], NULL, &error)};
    require(bench.device && rk_cache_folder(cache, &error) && rk_path(large, &error, "%s/%d.rocke", cache, getpid()),
            &error);
    bench.dtype = bench.device->info.target.arch->vendor == RK_CPU ? ROCKE_FP32 : ROCKE_BF16;
    write_large(&bench, words[1], large);
    printf("%s; medians of %d rounds\n%-10s %6s %7s %8s %8s %12s %10s\n", bench.device->info.name, ROUNDS, "", "rows",
           "threads", "open ms", "its CPU", "repeated ns", "new ns");
    for (int threads = 1; threads <= MOST_THREADS; threads *= MOST_THREADS) {
        time_library(&bench, words[1], threads);
        time_library(&bench, large, threads);
        time_peer(&bench, threads);
    }
    unlink(large);
    rk_device_close(bench.device);
    return 0;
}

/* Times opening tables and planning, with a tune's own GEMM table and with 10,000 rows made from it, beside the vendor
 * library's heuristic. Usage: dispatch-benchmark TABLES [DEVICE] */
#include "library/dispatch/dispatch.h"
#include "tools/benchmarks/benchmark.h"
#include "tuner/peer/peer.h"
#include "tuner/system/cache.h"
#include "tuner/tables/rebuild.h"

#include <gsl/gsl_statistics_double.h>
#include <pthread.h>
#include <rocke/gemm.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SIDE = 100 /* The large table has SIDE x SIDE rows. */, MOST_THREADS = 16, ROUNDS = 7 };
enum { NEW_SHAPES = 2000, REPEATS = 500000, REPEATED_SHAPES = 16 };

static struct rk_device *device;
static rocke_dtype dtype;

#define median(numbers) gsl_stats_median(numbers, 1, ROUNDS)

/* Shape `index` of a sequence without repeats. Every other one has an N and a K of the large table's. */
static rocke_gemm new_shape(int64_t index) {
    int64_t mixed = index * 7919 % SIDE, unseen = index % 2 * 64;
    return (rocke_gemm){.size = sizeof(rocke_gemm),
                        .m = 2 * (index / 16 * 37 % 2003) + 1,
                        .n = 1024 * (mixed / 10 + 1) + unseen,
                        .k = 1024 * (index % 16 / 2 + 1) + unseen,
                        .dtype = (int32_t)dtype};
}

static struct rk_problem problem_of(int64_t m, int64_t n, int64_t k) {
    struct rk_problem problem = {&rk_gemm, {[GEMM_M] = m, [GEMM_N] = n, [GEMM_K] = k, [GEMM_DTYPE] = dtype}};
    require(rk_problem_complete(&problem, &error));
    return problem;
}

static bool add_file(const char *name, struct rk_bytes bytes, void *files, rocke_error *cause) {
    return rk_array_append((rk_bundle_files *)files, cause, (struct rk_bundle_file){strdup(name), bytes});
}

/* Gives each row what the library would run for it, so that the rows have real kernels and code objects. */
static void fill_rows(rocke_library *library, struct rk_table *table) {
    for (int64_t index = 0; index < (int64_t)SIDE * SIDE; index++) {
        int64_t step = index / SIDE + 1;
        struct rk_problem problem =
            problem_of(2 * step + step * step / 5 * 2, 1024 * (index / 10 % 10 + 1), 1024 * (index % 10 + 1));
        struct rk_plan plan;
        require(rk_plan_make(library, &problem, ROCKE_ANY_WORKSPACE, &plan, &error));
        if (!plan.row)
            errx(2, "the table needs a row in the default dtype and layout");
        struct rk_row row = {problem, plan.config, .code = plan.row->code, .evidence = plan.row->evidence};
        row.evidence.time_us = plan.time_us;
        row.evidence.spread = 1 / (double)(index + 100); /* As in a real table, no two rows have the same evidence. */
        row.evidence.error = 9 * row.evidence.spread;
        row.evidence.default_us = row.evidence.peer_us = plan.time_us * (1 + row.evidence.error);
        require(rk_array_append(&table->rows, &error, row));
    }
}

/* Writes a bundle of 10,000 rows. */
static void write_large(const char *tables, const char *path) {
    const struct rk_target *target = &device->info.target;
    struct rk_store *store = rk_store_open(tables, &error);
    rocke_library *library = store ? rk_dispatch_open(tables, device, &(rocke_options){.no_vendor = 1}, &error) : NULL;
    require(library);
    const struct rk_table *tuned = rk_library_table(library, &rk_gemm);
    struct rk_table table = {&rk_gemm, *target, .general = tuned->general};
    fill_rows(library, &table);
    rk_bundle_files files = {0};
    char name[RK_NAME_BYTES];
    struct rk_bytes model;
    struct rk_text text = {0}, bundle = {0};
    require(rk_table_each_object(store, tuned, add_file, &files, &error));
    require(rk_store_read(store, rk_model_name(target, name), RK_MODEL_BYTES, &model, &error) &&
            (!model.data || add_file(name, model, &files, &error)));
    require(rk_table_format(&table, &text, &error) &&
            add_file(rk_table_name(&rk_gemm, target, name), (struct rk_bytes){text.data, text.length}, &files, &error));
    require(rk_bundle_pack(&files, &bundle, &error) &&
            rk_file_replace(path, bundle.data, bundle.length, false, &error));
    rocke_close(library);
    rk_store_close(store);
}

/* Plans `calls` times, going round `shapes` shapes from `first` on. */
struct task {
    rocke_library *library;
    int first, shapes, calls;
    pthread_barrier_t *start;
    struct rk_peer **peers; /* If set, it asks the first of these and not the library. */
    double seconds;         /* For the library, the thread's own CPU time, which leaves out waiting for a core. */
};

static void *plan_shapes(void *argument) {
    struct task *task = argument;
    rocke_gemm shapes[NEW_SHAPES];
    for (int index = 0; index < task->shapes; index++)
        shapes[index] = new_shape(task->first + index);
    rocke_plan plan;
    pthread_barrier_wait(task->start);
    double start = rk_clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    for (int call = 0, index = 0; call < task->calls; call++, index = index + 1 < task->shapes ? index + 1 : 0)
        require(rocke_gemm_plan(task->library, &shapes[index], ROCKE_ANY_WORKSPACE, &plan, &error) == ROCKE_OK);
    task->seconds = rk_clock_seconds(CLOCK_THREAD_CPUTIME_ID) - start;
    return NULL;
}

static void *ask_peer(void *argument) {
    struct task *task = argument;
    require(rk_device_call(device, make_current, &error));
    pthread_barrier_wait(task->start);
    for (int index = task->first; index < task->first + task->shapes; index++) {
        rocke_gemm shape = new_shape(index);
        struct rk_problem problem = problem_of(shape.m, shape.n, shape.k);
        double seconds;
        require((*task->peers)->time_heuristic(*task->peers, &problem, task->calls / task->shapes, &seconds, &error));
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
        if (pthread_create(&handles[index], NULL, task.peers ? ask_peer : plan_shapes, &tasks[index]) != 0)
            errx(3, "cannot start a thread");
    }
    double seconds = 0;
    for (int index = 0; index < threads; index++) {
        pthread_join(handles[index], NULL);
        seconds += tasks[index].seconds;
    }
    pthread_barrier_destroy(&start);
    return 1e9 * seconds / threads / task.calls;
}

static void time_library(const char *path, int threads) {
    double open_ms[ROUNDS], open_cpu_ms[ROUNDS], new_ns[ROUNDS], repeated_ns[ROUNDS];
    size_t rows = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = rk_seconds(), cpu_start = cpu_seconds();
        rocke_library *library = rk_dispatch_open(path, device, &(rocke_options){.no_vendor = 1}, &error);
        open_ms[round] = 1e3 * (rk_seconds() - start);
        open_cpu_ms[round] = 1e3 * (cpu_seconds() - cpu_start);
        require(library);
        const struct rk_table *table = rk_library_table(library, &rk_gemm);
        rows = table->rows.count;
        /* Loads the kernels, which is the driver's time and happens once. */
        for (size_t index = 0; index < rk_table_size(table); index++)
            (void)rk_plan_make(library, &rk_table_at(table, index)->problem, ROCKE_ANY_WORKSPACE, &(struct rk_plan){0},
                               NULL);
        new_ns[round] = run_threads((struct task){library, 0, NEW_SHAPES, .calls = NEW_SHAPES}, threads, NEW_SHAPES);
        repeated_ns[round] = run_threads((struct task){library, 0, REPEATED_SHAPES, .calls = REPEATS}, threads, 0);
        rocke_close(library);
    }
    printf("%-10s %6zu %7d %8.2f %8.2f %12.1f %10.0f\n", "librocke", rows, threads, median(open_ms),
           median(open_cpu_ms), median(repeated_ns), median(new_ns));
}

/* Each thread has its own handle. These times are by the clock, so they include waiting for the vendor's locks. */
static void time_peer(int threads) {
    enum { PEER_SHAPES = 192, PEER_CALLS = 1000 * REPEATED_SHAPES };
    static int unseen = REPEATED_SHAPES;
    struct rk_peer *peers[MOST_THREADS] = {0};
    bool ready = rk_device_call(device, make_current, NULL);
    for (int index = 0; ready && index < threads; index++)
        ready = (peers[index] = rk_peer_open(device, NULL)) && peers[index]->time_heuristic;
    double new_ns[ROUNDS], repeated_ns[ROUNDS];
    for (int round = 0; ready && round < ROUNDS; round++, unseen += PEER_SHAPES) {
        int share = PEER_SHAPES / threads;
        struct task task = {NULL, unseen, share, share, .peers = peers};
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
    if (count < 2 || count > 3)
        errx(2, "usage: dispatch-benchmark TABLES [DEVICE]");
    char cache[PATH_MAX], large[PATH_MAX];
    device = rk_device_open(words[2], NULL, &error);
    require(device && rk_cache_folder(cache, &error) && rk_path(large, &error, "%s/%d.rocke", cache, getpid()));
    dtype = device->info.target.arch->vendor == RK_CPU ? ROCKE_FP32 : ROCKE_BF16;
    write_large(words[1], large);
    printf("%s; medians of %d rounds\n%-10s %6s %7s %8s %8s %12s %10s\n", device->info.name, ROUNDS, "", "rows",
           "threads", "open ms", "its CPU", "repeated ns", "new ns");
    for (int threads = 1; threads <= MOST_THREADS; threads *= MOST_THREADS) {
        time_library(words[1], threads);
        time_library(large, threads);
        time_peer(threads);
    }
    unlink(large);
    rk_device_close(device);
    return 0;
}

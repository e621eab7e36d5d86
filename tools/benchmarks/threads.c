/* What the CPU device costs: opening it, and a launch that gives every thread an empty task. */
#include "core/device/cpu.h"
#include "core/device/pool.h"
#include "tools/benchmarks/benchmark.h"

#include <gsl/gsl_statistics_double.h>
#include <unistd.h>

enum { SAMPLES = 2001 };

static void do_nothing(const void *arguments, const struct cpu_task *task) {
    (void)arguments, (void)task;
}

static double median_launch_us(struct rk_thread_pool *pool, uint32_t tasks, useconds_t pause) {
    static double samples[SAMPLES];
    for (int index = 0; index < SAMPLES; index++) {
        if (pause)
            usleep(pause);
        double start = rk_seconds();
        rk_thread_pool_run(pool, do_nothing, NULL, (uint32_t[]){tasks, 1, 1});
        samples[index] = 1e6 * (rk_seconds() - start);
    }
    return gsl_stats_median(samples, 1, SAMPLES);
}

int main(void) {
    const cpu_set_t cpus = rk_cpu_set(NULL);
    double start = rk_seconds();
    rk_arch_count();
    double read = rk_seconds();
    struct rk_device *device = rk_device_open("cpu", &cpus, &error);
    double opened = rk_seconds();
    struct rk_thread_pool *pool = device ? rk_thread_pool_open(&cpus, 0, &error) : NULL;
    rk_device_close(device);
    require(pool);
    uint32_t threads = (uint32_t)CPU_COUNT(&cpus);
    printf("reading the catalog       %8.1f us\n", 1e6 * (read - start));
    printf("opening %4u threads      %8.1f us\n", threads, 1e6 * (opened - read));
    printf("one task                  %8.2f us\n", median_launch_us(pool, 1, 0));
    printf("a task a thread, awake    %8.2f us\n", median_launch_us(pool, threads, 0));
    printf("a task a thread, asleep   %8.2f us\n", median_launch_us(pool, threads, 500));
    printf("100,000 tasks             %8.2f us\n", median_launch_us(pool, 100000, 0));
    rk_thread_pool_close(pool);
    return 0;
}

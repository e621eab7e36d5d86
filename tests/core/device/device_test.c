/* The device interface on real devices: the CPU, and a GPU where there is one. Also placement and monitoring. */
#include "core/device/cpu.h"
#include "core/device/pool.h"
#include "tests/support/probe.h"
#include "tests/support/testing.h"
#include "tuner/system/placement.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GROUPS = 1000 };

static struct rk_device *open_device(const char *id) {
    rocke_error error;
    struct rk_device *device = rk_device_open(id, NULL, &error);
    assert_ok(device, error);
    return device;
}

#define CALL(operation, ...) assert_ok(rk_device_call(device, operation, __VA_ARGS__, &error), error)

/* Two modules with one function name, all the LDS that there is, copies, events, and a graph where there are graphs. */
static void exercise(struct rk_device *device) {
    rocke_error error;
    struct rk_schedule schedule;
    struct rk_program one = test_probe_load(device, 1), ten = test_probe_load(device, 10);
    uint32_t host[GROUPS + 1] = {5}, expected = 11;
    void *counts, *copy, *stream, *start, *stop, *graph;
    double microseconds = 0;
    CALL(stream_create, &stream);
    CALL(event_create, &start);
    CALL(event_create, &stop);
    CALL(allocate, sizeof host, &counts);
    CALL(allocate, sizeof host, &copy);
    assert_int_equal((uintptr_t)counts % RK_WORKSPACE_ALIGNMENT, 0);
    assert_null(one.functions[1]);
    CALL(fill, counts, 0, sizeof host, stream);
    CALL(upload, counts, host, sizeof *host, stream);
    struct rk_step *step = test_probe_step(&schedule, counts, GROUPS, device->info.target.arch->lds_bytes);
    CALL(event_record, start, stream);
    CALL(launch, one.functions[0], step, stream);
    CALL(launch, ten.functions[0], step, stream);
    CALL(event_record, stop, stream);
    CALL(elapsed_us, start, stop, &microseconds);
    assert_true(microseconds > 0);
    step->shared_bytes += 1024;
    assert_false(rk_device_call(device, launch, one.functions[0], step, stream, &error));
    assert_int_equal(error.status, ROCKE_REJECTED);
    if (device->operations->capture_begin) {
        step = test_probe_step(&schedule, counts, GROUPS, 4);
        step->cluster[0] = rk_arch_fact(device->info.target.arch, "clusters") ? 10 : 1;
        CALL(capture_begin, stream);
        CALL(launch, ten.functions[0], step, stream);
        CALL(capture_end, stream, &graph);
        CALL(graph_launch, graph, stream);
        CALL(graph_launch, graph, stream);
        CALL(synchronize, stream);
        rk_device_call(device, graph_destroy, graph);
        expected += 20;
    }
    CALL(copy, copy, counts, sizeof host, stream);
    CALL(download, host, copy, sizeof host, stream);
    for (int group = 0; group <= GROUPS; group++)
        assert_int_equal(host[group], group == GROUPS ? 0 : group == 0 ? expected + 5 : expected);
    rk_device_call(device, release, counts);
    rk_device_call(device, release, copy);
    assert_false(rk_device_call(device, allocate, (size_t)1 << 46, &copy, &error));
    assert_int_equal(error.status, ROCKE_UNAVAILABLE);
    rk_device_call(device, event_destroy, start);
    rk_device_call(device, event_destroy, stop);
    rk_device_call(device, stream_destroy, stream);
    rk_program_unload(&one);
    rk_program_unload(&ten);
    rk_device_close(device);
}

static void the_cpu_does_what_the_interface_says(void **state) {
    (void)state;
    exercise(open_device("cpu"));
}

static void a_gpu_does_what_the_interface_says(void **state) {
    (void)state;
    struct rk_device_info info;
    if (!rk_device_describe(NULL, NULL, &info, NULL) || info.target.arch->vendor == RK_CPU)
        test_skip("there is no GPU");
    exercise(open_device(info.id));
}

struct launcher {
    const struct rk_program *program;
    uint64_t seed;
    uint32_t counts[GROUPS], expected[GROUPS];
};

/* The pauses let the pool's threads fall asleep, or nearly. */
static void *launch_many(void *argument) {
    struct launcher *launcher = argument;
    struct rk_schedule schedule;
    for (int launch = 0; launch < 1500; launch++) {
        int groups = (int)test_random_in(&launcher->seed, 0, launch % 8 ? 5 : GROUPS);
        test_probe_step(&schedule, launcher->counts, groups, 64);
        if (!rk_program_run(launcher->program, &schedule, NULL, NULL))
            continue;
        for (int group = 0; group < groups; group++)
            launcher->expected[group]++;
        if (launch % 16 == 0)
            usleep((useconds_t)test_random_in(&launcher->seed, 1, 300));
    }
    return NULL;
}

static void concurrent_launches_run_each_task_once(void **state) {
    (void)state;
    struct rk_device *device = open_device("cpu");
    struct rk_program program = test_probe_load(device, 1);
    static struct launcher launchers[3];
    pthread_t threads[RK_COUNT(launchers)];
    for (int index = 0; index < RK_COUNT(launchers); index++) {
        launchers[index] = (struct launcher){.program = &program, .seed = (uint64_t)index};
        assert_int_equal(pthread_create(&threads[index], NULL, launch_many, &launchers[index]), 0);
    }
    for (int index = 0; index < RK_COUNT(launchers); index++)
        pthread_join(threads[index], NULL);
    for (int index = 0; index < RK_COUNT(launchers); index++) {
        assert_true(launchers[index].expected[0] > 1000);
        assert_memory_equal(launchers[index].counts, launchers[index].expected, sizeof launchers[index].counts);
    }
    rk_program_unload(&program);
    rk_device_close(device);
}

static struct {
    int threads;
    atomic_int arrived, pinned, visits[3][2][CPU_SETSIZE];
} meeting;

/* The first tasks wait for each other, so that they end only if every thread takes one. */
static void meet(const void *arguments, const struct cpu_task *task) {
    (void)arguments;
    cpu_set_t cpus;
    meeting.visits[task->group[2]][task->group[1]][task->group[0]]++;
    if (meeting.arrived++ < meeting.threads && sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        meeting.pinned += CPU_COUNT(&cpus) == 1;
    while (meeting.arrived < meeting.threads)
        usleep(200);
}

static void every_thread_works_and_the_caller_stays_unpinned(void **state) {
    (void)state;
    rocke_error error;
    const cpu_set_t cpus = rk_cpu_set(NULL);
    struct rk_thread_pool *pool = rk_thread_pool_open(&cpus, 4096, &error);
    assert_ok(pool, error);
    meeting.threads = CPU_COUNT(&cpus);
    usleep(2000);
    rk_thread_pool_run(pool, meet, NULL, (uint32_t[]){(uint32_t)meeting.threads, 2, 3});
    rk_thread_pool_close(pool);
    assert_int_equal(meeting.pinned, rk_max(1, meeting.threads - 1));
    for (int task = 0; task < 6 * meeting.threads; task++)
        assert_int_equal(meeting.visits[task % 3][task / 3 % 2][task / 6], 1);
    const cpu_set_t after = rk_cpu_set(NULL);
    assert_true(CPU_EQUAL(&cpus, &after));
}

static void untouched_memory_counts_as_taken(void **state) {
    (void)state;
    struct rk_device *device = open_device("cpu");
    rocke_error error;
    size_t available;
    void *first, *second;
    CALL(free_memory, &available);
    /* Two of these are more than there is, however much other programs give back meanwhile. */
    size_t bytes = (size_t)device->info.memory_bytes / 2 + 4096;
    bool granted = rk_device_call(device, allocate, bytes, &first, &error);
    assert_true(granted || available < bytes / 4 * 5);
    assert_false(granted && rk_device_call(device, allocate, bytes, &second, &error));
    assert_contains(error.message, "MiB are available");
    rk_device_call(device, release, first);
    rk_device_close(device);
}

static void bad_images_and_names_are_refused(void **state) {
    (void)state;
    struct rk_device *device = open_device("CPU");
    rocke_error error;
    struct rk_text own = {0}, foreign = {0};
    void *module;
    test_probe_image(device->info.target.arch, 1, &own);
    for (size_t bytes = 0; bytes < own.length; bytes += 7) {
        assert_false(rk_device_call(device, load, own.data, bytes, &module, &error));
        assert_int_equal(error.status, ROCKE_BAD_INPUT);
    }
    test_probe_image(rk_arch_find(test_archs[0]), 1, &foreign);
    assert_false(rk_device_call(device, load, foreign.data, foreign.length, &module, &error));
    assert_contains(error.message, "cannot load the code object");
    rk_text_free(&own);
    rk_text_free(&foreign);
    rk_device_close(device);

    static const char *const names[] = {
        "", "gpu", "hip", "hip:", "hip:-1", "hip:0x", "hi:0", "cpu:0", "cuda:99999999999"};
    for (int index = 0; index < RK_COUNT(names); index++) {
        assert_null(rk_device_open(names[index], NULL, &error));
        assert_int_equal(error.status, ROCKE_BAD_INPUT);
    }
    assert_null(rk_device_open("cuda:999", NULL, &error));
    assert_int_equal(error.status, ROCKE_UNAVAILABLE);
    assert_null(rk_device_open("cpu", &(cpu_set_t){0}, &error));
    setenv("ROCKE_CPU_ARCH", "gfx942", 1);
    assert_null(rk_device_open("cpu", NULL, &error));
    assert_contains(error.message, "ROCKE_CPU_ARCH");
    unsetenv("ROCKE_CPU_ARCH");
}

/* hwloc takes the machine's map from the environment, so each CPU can be a core or all can share one. */
static void timing_and_compiling_keep_to_different_cores(void **state) {
    (void)state;
    const cpu_set_t all = rk_cpu_set(NULL);
    const struct rk_device_info devices[] = {{.target.arch = rk_arch_find("gfx942")},
                                             {.target.arch = rk_arch_find("aarch64")}};
    cpu_set_t timing[2], compiling, both;
    setenv("HWLOC_SYNTHETIC", "core:1024 pu:1", 1);
    rk_place_devices(devices, 2, timing, &compiling);
    assert_int_equal(CPU_COUNT(&timing[0]), 1);
    assert_true(CPU_EQUAL(&timing[1], &all));
    assert_int_equal(CPU_COUNT(&compiling), rk_max(1, CPU_COUNT(&all) - 1));
    CPU_OR(&both, &timing[0], &compiling);
    assert_true(CPU_EQUAL(&both, &all));

    setenv("HWLOC_SYNTHETIC", "core:1 pu:1024", 1);
    rk_place_devices(devices, 1, timing, &compiling);
    assert_true(CPU_EQUAL(&compiling, &all));
    for (int threads = 0; threads <= 3; threads++) {
        rk_place_cpu_device(threads, &both);
        assert_int_equal(CPU_COUNT(&both), threads ? rk_min(threads, CPU_COUNT(&all)) : CPU_COUNT(&all));
    }
    unsetenv("HWLOC_SYNTHETIC");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cpu_does_what_the_interface_says),
        cmocka_unit_test(a_gpu_does_what_the_interface_says),
        cmocka_unit_test(concurrent_launches_run_each_task_once),
        cmocka_unit_test(every_thread_works_and_the_caller_stays_unpinned),
        cmocka_unit_test(untouched_memory_counts_as_taken),
        cmocka_unit_test(bad_images_and_names_are_refused),
        cmocka_unit_test(timing_and_compiling_keep_to_different_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

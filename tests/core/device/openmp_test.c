/* When launches borrow the program's OpenMP threads, against GNU's runtime. */
#include "core/device/cpu.h"
#include "core/device/openmp.h"
#include "core/device/pool.h"
#include "tests/support/testing.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TASKS = 500 };

static int (*level)(void);
static void (*set_threads)(int threads);
static atomic_int done, in_region;

static void count_task(const void *arguments, const struct cpu_task *task) {
    (void)arguments, (void)task;
    done++;
    in_region += level() > 0;
}

static struct rk_thread_pool *open_pool(void) {
    const cpu_set_t cpus = rk_cpu_set(NULL);
    struct rk_thread_pool *pool = rk_thread_pool_open(&cpus, 0, NULL);
    if (pool)
        rk_thread_pool_borrow_openmp(pool);
    return pool;
}

/* Returns the pool if all tasks ran, and none of them in a parallel region. */
static void *run_alone(void *pool) {
    done = in_region = 0;
    rk_thread_pool_run(pool, count_task, NULL, (const uint32_t[]){TASKS, 1, 1});
    return done == TASKS && in_region == 0 ? pool : NULL;
}

/* Returns the number of CPUs, for which the runtime is set up. */
static int load_runtime(void) {
    const cpu_set_t cpus = rk_cpu_set(NULL);
    void *runtime = dlopen("libgomp.so.1", RTLD_NOW | RTLD_GLOBAL);
    test_need(runtime && CPU_COUNT(&cpus) > 1, "libgomp and two CPUs");
    *(void **)&level = dlsym(runtime, "omp_get_level");
    *(void **)&set_threads = dlsym(runtime, "omp_set_num_threads");
    set_threads(CPU_COUNT(&cpus));
    return CPU_COUNT(&cpus);
}

static void only_the_opening_thread_borrows_and_only_a_suitable_team(void **state) {
    (void)state;
    const int cpus = load_runtime(), unsuitable[] = {1, cpus + 1};
    struct rk_thread_pool *pool = open_pool();
    assert_non_null(pool);
    pthread_t other;
    void *answer = NULL;
    assert_true(pthread_create(&other, NULL, run_alone, pool) == 0 && pthread_join(other, &answer) == 0);
    assert_non_null(answer);
    for (int index = 0; index < RK_COUNT(unsuitable); index++) {
        set_threads(unsuitable[index]);
        assert_non_null(run_alone(pool));
    }
    set_threads(cpus);
    run_alone(pool);
    assert_int_equal(in_region, TASKS);
    rk_thread_pool_close(pool);
}

/* It would hang, whether it opened its pool or inherited it. */
static void a_forked_child_does_not_borrow(void **state) {
    (void)state;
    load_runtime();
    struct rk_thread_pool *used = open_pool(), *inherited = open_pool();
    run_alone(used);
    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(run_alone(inherited) && run_alone(open_pool()) ? 0 : 1);
    }
    assert_true(waitpid(child, &status, 0) == child && status == 0);
    rk_thread_pool_close(used);
    rk_thread_pool_close(inherited);
}

static void stall_helpers(void *argument, int thread) {
    (void)argument;
    if (thread > 0)
        usleep(500000);
}

static void a_team_that_stalls_is_avoided(void **state) {
    (void)state;
    const int cpus = load_runtime();
    struct rk_openmp openmp = rk_openmp_find();
    assert_int_equal(rk_openmp_threads(&openmp, cpus), cpus);
    rk_openmp_run(&openmp, cpus, stall_helpers, NULL);
    assert_int_equal(rk_openmp_threads(&openmp, cpus), 0);
}

/* The runtime reads its settings as it is loaded, so this needs a process that has not loaded it yet. */
static void cpus_are_kept_when_the_runtime_pins_the_main_thread(void **state) {
    (void)state;
    const cpu_set_t before = rk_cpu_set(NULL);
    test_need(CPU_COUNT(&before) > 1, "two CPUs");
    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        cpu_set_t pinned;
        setenv("OMP_PLACES", "threads", 1);
        setenv("OMP_PROC_BIND", "true", 1);
        if (!dlopen("libgomp.so.1", RTLD_NOW | RTLD_GLOBAL) || sched_getaffinity(0, sizeof pinned, &pinned) != 0)
            _exit(2);
        const cpu_set_t after = rk_cpu_set(NULL);
        _exit(CPU_COUNT(&pinned) == 1 && CPU_EQUAL(&before, &after) ? 0 : 1);
    }
    assert_true(waitpid(child, &status, 0) == child && status == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpus_are_kept_when_the_runtime_pins_the_main_thread),
        cmocka_unit_test(only_the_opening_thread_borrows_and_only_a_suitable_team),
        cmocka_unit_test(a_forked_child_does_not_borrow),
        cmocka_unit_test(a_team_that_stalls_is_avoided),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

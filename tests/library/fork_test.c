/* A child that is forked while another thread is inside librocke can plan, launch and close on the CPU. */
#include "tests/support/shipping.h"

#include <glob.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 96, PATIENCE_SECONDS = 30 };

static const char *folder;
static rocke_library *library;
static atomic_int rounds;
static atomic_bool stopping, failed;

static int make_tables(void **state) {
    (void)state;
    folder = test_path("tables");
    struct rk_table table = test_table_begin(folder, test_cpu_target());
    test_table_add(folder, &table, test_problem("gemm", "{'m': %d, 'n': 96, 'k': 96, 'dtype': 'fp32'}", SIDE), 1);
    test_table_end(folder, &table);
    return 0;
}

static bool open_cpu(rocke_library **opened) {
    return rocke_open(folder, &(rocke_options){sizeof(rocke_options), .device = "cpu"}, opened, NULL) == ROCKE_OK;
}

/* With an activation it takes the general kernel, and without one the tuned kernel. */
static bool multiply(rocke_library *with, rocke_activation activation) {
    alignas(16) float ones[SIDE * SIDE], c[SIDE * SIDE] = {0};
    for (int index = 0; index < SIDE * SIDE; index++)
        ones[index] = 1;
    const rocke_gemm gemm = {sizeof gemm, SIDE, SIDE, SIDE, ROCKE_FP32, .activation = (int32_t)activation};
    const rocke_gemm_operands operands = {sizeof operands, ones, ones, .c = c};
    rocke_plan plan;
    bool right =
        !rocke_gemm_plan(with, &gemm, 0, &plan, NULL) && !rocke_gemm_launch(&plan, &operands, 1, 0, NULL, NULL);
    for (int index = 0; index < SIDE * SIDE; index++)
        right &= c[index] == SIDE;
    return right;
}

static bool launch(void) {
    return multiply(library, ROCKE_NO_ACTIVATION);
}

static bool open_load_and_close(void) {
    rocke_library *own = NULL;
    bool right = open_cpu(&own) && multiply(own, ROCKE_NO_ACTIVATION);
    rocke_close(own);
    return right;
}

static bool (*other_work)(void);

static void *keep_working(void *unused) {
    for (; !stopping; rounds++)
        failed |= !other_work();
    return unused;
}

static size_t thread_count(void) {
    glob_t found;
    size_t count = glob("/proc/self/task/*", 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

/* Every fourth child closes the library without having used it. */
static bool work_in_child(int turn, size_t units) {
    alarm(PATIENCE_SECONDS);
    bool right = turn % 4 == 3 || (launch() && thread_count() == 1 + units && multiply(library, ROCKE_RELU));
    rocke_close(library);
    return right && open_load_and_close();
}

static void fork_beside(bool (*work)(void), int children) {
    size_t units = (size_t)test_cpu_target().units;
    assert_true(open_cpu(&library) && launch());
    other_work = work;
    stopping = false;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, keep_working, NULL), 0);
    int status = 0;
    for (int turn = 0; turn < children && status == 0; turn++) {
        for (int seen = rounds; rounds == seen;)
            usleep(100);
        pid_t child = fork();
        if (child == 0)
            _exit(!work_in_child(turn, units));
        assert_int_equal(waitpid(child, &status, 0), child);
    }
    stopping = true;
    pthread_join(thread, NULL);
    rocke_close(library);
    assert_int_equal(status, 0);
    assert_false(failed);
}

static void while_another_thread_launches(void **state) {
    (void)state;
    fork_beside(launch, 40);
}

static void while_another_thread_loads_kernels(void **state) {
    (void)state;
    fork_beside(open_load_and_close, test_is_full() ? 3000 : 200);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(while_another_thread_launches),
        cmocka_unit_test(while_another_thread_loads_kernels),
    };
#ifdef __SANITIZE_ADDRESS__
    /* A child can inherit the locks of its allocator, so the other thread may not allocate. */
    cmocka_set_skip_filter("*_loads_kernels");
#endif
    return cmocka_run_group_tests(tests, make_tables, NULL);
}

/* librocke on the default device, which is a GPU where there is one: the general kernel, and split-K with dirty
 * workspaces on two streams and from a graph. */
#include "kernels/gemm/gemm.h"
#include "tests/support/shipping.h"
#include "tuner/space/space.h"

#include <stdlib.h>
#include <string.h>

enum { STREAMS = 2, REPLAYS = 100, SPLIT = 4 };

static struct rk_device *device;
static rocke_library *library;
static struct rk_problem split_problems[STREAMS]; /* On a GPU the second is reduced within its main launch. */
static rocke_error error;

#define must(operation, ...) assert_ok(rk_device_call(device, operation, __VA_ARGS__, &error), error)

/* A configuration whose partial sums go through the workspace. */
static struct rk_config folding_config(const struct rk_problem *problem, bool in_one_launch) {
    const char *const settings[] = {"split_k=4", "fused_reduce=1", "tile_m=16"};
    struct rk_space_query query = {problem,  device->info.target,   .shapeless = true,
                                   settings, in_one_launch ? 3 : 1, .limit = 2000};
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    struct rk_expansion expansion;
    assert_ok(space && rk_space_expand(space, &query, &expansion, &error), error);
    struct rk_config found = {0};
    struct rk_schedule schedule;
    for (size_t index = 0; !found.kernel && index < expansion.configs.count; index++)
        if (rk_describe(problem, &expansion.configs.items[index], &query.target, NULL, &schedule, NULL) &&
            schedule.tiling.reduces_in_workspace)
            found = expansion.configs.items[index];
    rk_expansion_free(&expansion);
    rk_space_close(space);
    assert_non_null(found.kernel);
    return found;
}

static int open_library(void **state) {
    (void)state;
    device = rk_device_open(NULL, NULL, &error);
    assert_ok(device, error);
    const char *folder = test_path("tables");
    struct rk_table table = test_table_begin(folder, device->info.target);
    for (int index = 0; index < STREAMS; index++) {
        split_problems[index] =
            test_problem("gemm", "{'m': %d, 'n': 128, 'k': 16384, 'dtype': 'bf16', 'out_dtype': 'fp32'}", 16 - index);
        test_table_add_config(
            folder, &table, split_problems[index],
            folding_config(&split_problems[index], index && device->info.target.arch->vendor != RK_CPU));
    }
    test_table_end(folder, &table);
    assert_ok(rocke_open(folder, &(rocke_options){sizeof(rocke_options), .no_vendor = 1}, &library, &error) == ROCKE_OK,
              error);
    return 0;
}

static int close_library(void **state) {
    (void)state;
    rocke_close(library);
    rk_device_close(device);
    return 0;
}

/* A GEMM on the device, with a stream and a workspace of its own. */
struct job {
    struct test_gemm host;
    rocke_plan plan;
    void *stream, *buffer[GEMM_BUFFER_COUNT], *workspace;
};

static struct job job_begin(const struct rk_problem *problem, uint64_t seed) {
    struct job job = {.host = test_gemm_make(problem, seed)};
    rocke_gemm gemm = test_gemm_public(problem);
    assert_ok(rocke_gemm_plan(library, &gemm, ROCKE_ANY_WORKSPACE, &job.plan, &error) == ROCKE_OK, error);
    must(stream_create, &job.stream);
    for (int which = 0; which < GEMM_BUFFER_COUNT && job.host.bytes[which]; which++) {
        must(allocate, job.host.bytes[which], &job.buffer[which]);
        must(upload, job.buffer[which], job.host.operands.buffer[which], job.host.bytes[which], job.stream);
    }
    must(allocate, job.plan.workspace_bytes + 1, &job.workspace);
    return job;
}

static void job_launch(const struct job *job) {
    rocke_gemm_operands operands = {.size = sizeof operands,
                                    job->buffer[0],
                                    job->buffer[1],
                                    job->buffer[2],
                                    job->buffer[3],
                                    job->workspace,
                                    job->plan.workspace_bytes};
    const double *scalar = job->host.operands.scalar;
    assert_ok(rocke_gemm_launch(&job->plan, &operands, scalar[0], scalar[1], job->stream, &error) == ROCKE_OK, error);
}

/* Fills C with NaNs, and the workspace with a byte that changes from round to round. */
static void job_spoil(const struct job *job, int round) {
    must(fill, job->buffer[GEMM_C], 0xff, job->host.bytes[GEMM_C], job->stream);
    must(fill, job->workspace, (uint8_t)(0xff - 7 * round), job->plan.workspace_bytes, job->stream);
}

static void job_check(const struct job *job) {
    must(download, job->host.operands.buffer[GEMM_C], job->buffer[GEMM_C], job->host.bytes[GEMM_C], job->stream);
    test_gemm_check(&job->host);
}

static void job_end(struct job *job) {
    for (int which = 0; which < GEMM_BUFFER_COUNT && job->buffer[which]; which++)
        rk_device_call(device, release, job->buffer[which]);
    rk_device_call(device, release, job->workspace);
    rk_device_call(device, stream_destroy, job->stream);
    test_gemm_free(&job->host);
}

static void need_gpu(void) {
    if (device->info.target.arch->vendor == RK_CPU)
        test_skip("there is no GPU");
}

static void test_the_general_kernel_on_a_gpu(void **state) {
    (void)state;
    need_gpu();
    uint64_t seed = 3;
    for (int round = 0; round < 200; round++) {
        struct rk_problem problem = test_gemm_random(&seed, 150);
        if (round == 0) /* Enough large tiles for any device. */
            problem = test_problem("gemm", "{'m': 1000, 'n': 1001, 'k': 45, 'dtype': 'fp16', 'layout': 'crr'}");
        if (round == 1)
            problem = test_problem("gemm", "{'m': 1001, 'n': 1000, 'k': 45, 'dtype': 'fp64', 'beta': 1}");
        struct job job = job_begin(&problem, seed);
        job_launch(&job);
        job_check(&job);
        job_end(&job);
    }
}

static void test_split_k_on_two_streams(void **state) {
    (void)state;
    struct job jobs[STREAMS] = {job_begin(&split_problems[0], 1), job_begin(&split_problems[1], 2)};
    assert_true(jobs[0].plan.source == ROCKE_TUNED && jobs[0].plan.split_k == SPLIT && jobs[0].plan.workspace_bytes);
    for (int round = 0; round < 5; round++) {
        for (int turn = 0; turn < 4 * STREAMS; turn++) {
            job_spoil(&jobs[turn % STREAMS], round + turn);
            job_launch(&jobs[turn % STREAMS]);
        }
        for (int index = 0; index < STREAMS; index++)
            job_check(&jobs[index]);
    }
    for (int index = 0; index < STREAMS; index++)
        job_end(&jobs[index]);
}

static void replay_from_a_graph(const struct rk_problem *problem) {
    struct job job = job_begin(problem, 4);
    void *graph;
    must(capture_begin, job.stream);
    job_launch(&job);
    job_launch(&job); /* The second may start while the first still reduces from the same workspace. */
    must(capture_end, job.stream, &graph);
    for (int round = 0; round < REPLAYS; round++) {
        job_spoil(&job, round);
        must(graph_launch, graph, job.stream);
        job_check(&job);
    }
    rk_device_call(device, graph_destroy, graph);
    job_end(&job);
}

static void test_split_k_replayed_from_a_graph(void **state) {
    (void)state;
    need_gpu();
    for (int index = 0; index < STREAMS; index++)
        replay_from_a_graph(&split_problems[index]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_general_kernel_on_a_gpu),
        cmocka_unit_test(test_split_k_on_two_streams),
        cmocka_unit_test(test_split_k_replayed_from_a_graph),
    };
    return cmocka_run_group_tests(tests, open_library, close_library);
}

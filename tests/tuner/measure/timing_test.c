/* What timed calls are given, and how samples are taken. No test here depends on a time but by a wide margin. */
#include "core/base/array.h"
#include "core/base/map.h"
#include "kernels/gemm/gemm.h"
#include "tests/support/planted.h"
#include "tuner/compile/compile.h"
#include "tuner/measure/measure.h"
#include "tuner/measure/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A kernel whose host half records each call on its way to another's. */
static struct spy {
    struct rk_kernel kernel;
    const struct rk_kernel *real;
    RK_ARRAY(struct call {
        const float *b;
        void *c;
        int racer;
    })
    calls;
    size_t disturb_at;       /* The call at which the GPU is disturbed. */
    const char *disturbance; /* A variable of the stand-in for AMD SMI. */
} spy;

struct bench {
    struct rk_device *device;
    struct rk_measurer *measurer;
    struct rk_problem problem;
};

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    if (operands->buffer[GEMM_B])
        *rk_array_add(&spy.calls) = (struct call){operands->buffer[GEMM_B], operands->buffer[GEMM_C], config->value[1]};
    if (spy.disturb_at && spy.calls.count == spy.disturb_at)
        setenv(spy.disturbance, "1", 1);
    return spy.real->describe(problem, config, target, operands, schedule, error);
}

static struct bench begin(const char *id, const char *sizes) {
    rocke_error error;
    struct bench bench = {.problem = test_problem("gemm", "{%s, 'dtype': 'fp32'}", sizes)};
    assert_ok((bench.device = rk_device_open(id, NULL, &error)) &&
                  (bench.measurer = rk_measurer_open(bench.device, &(struct rk_measure_options){0}, &error)) &&
                  rk_measure_prepare(bench.measurer, &bench.problem, &error),
              error);
    return bench;
}

static void end(struct bench *bench) {
    rk_measurer_close(bench->measurer);
    rk_device_close(bench->device);
    free(spy.calls.items);
    spy = (struct spy){0};
}

/* The general kernel, watched. */
static struct rk_candidate watched(const struct bench *bench, int racer) {
    struct rk_candidate candidate = {.config.kernel = spy.real = rk_gemm.general};
    struct rk_object object;
    rocke_error error;
    assert_ok(rk_compile(&bench->problem, &candidate.config, bench->device->info.target.arch, &object, &error), error);
    memcpy(candidate.path, object.path, sizeof candidate.path);
    spy.kernel = *spy.real;
    spy.kernel.describe = describe;
    candidate.config = (struct rk_config){&spy.kernel, {0, racer}};
    return candidate;
}

static void race(const struct bench *bench, int count, int rounds, struct rk_outcome *outcomes) {
    const struct rk_candidate candidates[] = {watched(bench, 0), watched(bench, 1), watched(bench, 2)};
    rocke_error error;
    assert_ok(
        rk_measure_race(bench->measurer, candidates, count, (struct rk_race){rounds, rounds, 0}, outcomes, &error),
        error);
    for (int index = 0; index < count; index++) {
        assert_int_equal(outcomes[index].verdict, RK_PASSED);
        assert_int_equal(outcomes[index].sample_count, rounds);
        assert_true(outcomes[index].time_us > 0 && isfinite(outcomes[index].time_us));
    }
}

/* Between two uses of an operand, `bytes` of others are used. The pool must have gone round for this to say much. */
static void assert_cold(const struct bench *bench, size_t first, double bytes) {
    struct rk_map last_use = {0};
    int reuses = 0;
    for (size_t index = first; index < spy.calls.count; index++) {
        const uintptr_t operands[] = {(uintptr_t)spy.calls.items[index].b, (uintptr_t)spy.calls.items[index].c};
        for (int which = 0; which < RK_COUNT(operands); which++) {
            int64_t last = rk_map_get(&last_use, operands[which]);
            reuses += last >= 0;
            if (last >= 0 && (double)((int64_t)index - last) * rk_problem_bytes(&bench->problem) < bytes)
                test_fail("call %zu has an operand of call %lld", index, (long long)last);
            assert_true(rk_map_set(&last_use, operands[which], (int64_t)index));
        }
    }
    assert_true(reuses > 0);
    rk_map_free(&last_use);
}

static void screen_and_race_until_the_pool_turns(const struct bench *bench) {
    struct rk_candidate candidate = watched(bench, 0);
    struct rk_outcome outcomes[2];
    rocke_error error;
    assert_ok(rk_measure_screen(bench->measurer, &candidate, 0, outcomes, &error), error);
    assert_true(outcomes[0].verdict == RK_PASSED && outcomes[0].sample_count > 0);
    double pool = (double)rk_measure_pool_bytes(&bench->device->info);
    while ((double)spy.calls.count * rk_problem_bytes(&bench->problem) < 1.5 * pool)
        race(bench, 2, 2, outcomes);
}

static void cpu_samples_get_cold_normal_data(void **state) {
    (void)state;
    struct bench bench = begin("cpu", "'m': 1, 'n': 1024, 'k': 4096");
    screen_and_race_until_the_pool_turns(&bench);
    assert_cold(&bench, 1, 1.9 * (double)bench.device->info.last_level_cache_bytes);

    enum { COUNT = 100000 };
    const float *b = spy.calls.items[spy.calls.count - 1].b;
    double sum = 0, squares = 0, central = 0, neighbours = 0;
    for (int index = 0; index < COUNT; index++) {
        assert_true(b[index] != rintf(b[index]));
        sum += b[index];
        squares += b[index] * b[index];
        central += fabsf(b[index]) < 1;
        neighbours += b[index] * b[index + 1];
    }
    assert_true(fabs(sum / COUNT) < 0.02 && fabs(squares / COUNT - 1) < 0.02 && fabs(neighbours / COUNT) < 0.02);
    assert_true(fabs(central / COUNT - 0.68) < 0.02);
    end(&bench);
}

/* An MI300X reports a cache of 4 MB, and has one of 256. */
static void graphs_rotate_far_past_the_last_level_cache(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++) {
        const char *log = test_path("%s.log", test_archs[index]);
        setenv("HIP_STAND_IN_DEVICES", test_archs[index], 1);
        setenv("HIP_STAND_IN_LOG", log, 1);
        struct bench bench = begin("hip:0", "'m': 16, 'n': 1024, 'k': 1024");
        assert_true(rk_measure_pool_bytes(&bench.device->info) >= INT64_C(2) << 30);
        screen_and_race_until_the_pool_turns(&bench);
        assert_cold(&bench, 1, 4.0 * (256 << 20));

        struct rk_candidate candidate = watched(&bench, 0);
        struct rk_outcome outcome;
        struct rk_text text = {0};
        rocke_error error;
        assert_ok(rk_measure_verify(bench.measurer, &candidate, &outcome, &error), error);
        assert_int_equal(outcome.verdict, RK_PASSED);
        end(&bench);
        assert_ok(rk_file_read(log, 1 << 24, &text, &error), error);
        assert_contains(text.data, "reference_sum");
        assert_null(strstr(text.data, "violation"));
        rk_text_free(&text);
    }
    unsetenv("HIP_STAND_IN_DEVICES");
    unsetenv("HIP_STAND_IN_LOG");
}

/* The stand-in takes a microsecond for any launch. One arch will do, as for the next two. */
static void a_time_below_the_memory_floor_is_flagged(void **state) {
    (void)state;
    for (int large = 0; large < 2; large++) {
        struct bench bench = begin("hip:0", large ? "'m': 1, 'n': 8192, 'k': 8192" : "'m': 1, 'n': 256, 'k': 256");
        struct rk_outcome outcome;
        race(&bench, 1, 1, &outcome);
        assert_true(fabs(outcome.time_us - 1) < 0.01);
        assert_int_equal(outcome.too_fast, large);
        end(&bench);
    }
}

/* How often one racer gave way to another. Unlike the count of calls, this does not depend on the host's speed, which
 * decides how often a single sample is attempted. */
static size_t changes_of_racer(void) {
    size_t changes = 0;
    for (size_t index = 1; index < spy.calls.count; index++)
        changes += spy.calls.items[index].racer != spy.calls.items[index - 1].racer;
    return changes;
}

static void rounds_are_taken_again_when_another_user_comes_or_the_clock_falls(void **state) {
    (void)state;
    static const char *const disturbances[] = {"NOTHING", "AMD_SMI_STAND_IN_INTRUDER", "AMD_SMI_STAND_IN_SLOW"};
    size_t changes[RK_COUNT(disturbances)];
    for (int index = 0; index < RK_COUNT(disturbances); index++) {
        struct bench bench = begin("hip:0", "'m': 16, 'n': 1024, 'k': 1024");
        struct rk_outcome outcomes[2];
        spy.disturb_at = 10;
        spy.disturbance = disturbances[index];
        race(&bench, 2, 3, outcomes);
        assert_int_equal(outcomes[0].conditions.processes, 2 + (index == 1));
        changes[index] = changes_of_racer();
        end(&bench);
        unsetenv(disturbances[index]);
    }
    assert_true(changes[1] > changes[0] && changes[2] > changes[0]);
}

static void a_device_fault_is_the_candidates(void **state) {
    (void)state;
    struct bench bench = begin("hip:0", "'m': 16, 'n': 64, 'k': 64");
    struct rk_candidate candidate = watched(&bench, 0);
    struct rk_outcome outcome;
    rocke_error error;
    assert_ok(rk_measure_screen(bench.measurer, &candidate, 0, &outcome, &error), error);
    setenv("HIP_STAND_IN_FAIL", "hipStreamSynchronize:719", 1);
    assert_ok(rk_measure_screen(bench.measurer, &candidate, 0, &outcome, &error), error);
    unsetenv("HIP_STAND_IN_FAIL");
    assert_int_equal(outcome.verdict, RK_FAULTED);
    assert_contains(outcome.detail, "hip:0");
    end(&bench);
}

static void racers_take_turns(void **state) {
    (void)state;
    struct bench bench = begin("cpu", "'m': 16, 'n': 64, 'k': 64");
    struct rk_outcome outcomes[3];
    race(&bench, 3, 6, outcomes);
    int follows[3][3] = {0};
    for (size_t index = 1; index < spy.calls.count; index++)
        follows[spy.calls.items[index].racer][spy.calls.items[index - 1].racer]++;
    for (int pair = 0; pair < 9; pair++)
        assert_true(follows[pair / 3][pair % 3] > 0);
    end(&bench);
}

static void a_hopeless_candidate_is_cut_short(void **state) {
    (void)state;
    struct bench bench = begin("cpu", "'m': 4, 'n': 4, 'k': 4");
    struct rk_candidate slow = test_planted(&bench.problem, IS_SLOW);
    struct rk_outcome outcome;
    rocke_error error;
    assert_ok(rk_measure_screen(bench.measurer, &slow, 1, &outcome, &error), error);
    assert_true(outcome.verdict == RK_PASSED && outcome.cut_short && outcome.time_us > 1);
    assert_int_equal(rk_measure_effort(bench.measurer).samples, 0);
    assert_ok(rk_measure_screen(bench.measurer, &slow, 1e9, &outcome, &error), error);
    assert_true(outcome.verdict == RK_PASSED && !outcome.cut_short);
    assert_true(rk_measure_effort(bench.measurer).samples > 0);
    end(&bench);
}

static void only_a_gain_beyond_the_noise_beats(void **state) {
    (void)state;
    const struct rk_outcome holder = {.sample_count = 6, .samples_us = {100, 110, 120, 105, 130, 100}};
    const struct rk_outcome steady = {.sample_count = 6, .samples_us = {97, 106.5, 116.6, 101.8, 126, 200}};
    const struct rk_outcome erratic = {.sample_count = 6, .samples_us = {80, 120, 100, 110, 110, 105}};
    assert_true(rk_outcome_beats(&steady, &holder, 0.01));
    assert_false(rk_outcome_beats(&steady, &holder, 0.05));
    assert_false(rk_outcome_beats(&erratic, &holder, 0.01));
    assert_false(rk_outcome_beats(&holder, &holder, 0));
    assert_true(rk_median(holder.samples_us, 6) == 107.5);
    assert_true(fabs(rk_spread(holder.samples_us, 6) - 1.4826 * 7.5 / 107.5) < 1e-4);
}

int main(void) {
    setenv("ROCM_PATH", TEST_BUILD_DIR "/tests/hip-stand-in", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpu_samples_get_cold_normal_data),
        cmocka_unit_test(graphs_rotate_far_past_the_last_level_cache),
        cmocka_unit_test(a_time_below_the_memory_floor_is_flagged),
        cmocka_unit_test(rounds_are_taken_again_when_another_user_comes_or_the_clock_falls),
        cmocka_unit_test(a_device_fault_is_the_candidates),
        cmocka_unit_test(racers_take_turns),
        cmocka_unit_test(a_hopeless_candidate_is_cut_short),
        cmocka_unit_test(only_a_gain_beyond_the_noise_beats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

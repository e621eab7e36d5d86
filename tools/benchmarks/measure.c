/* What measuring itself costs on the default device, for GEMM's default kernel: measure-benchmark [SHAPE...]. */
#include "tuner/measure/measure.h"
#include "tools/benchmarks/benchmark.h"

#include "tuner/compile/compile.h"
#include "tuner/space/space.h"

enum { SCREENS = 10 };

static struct rk_candidate default_candidate(const struct rk_problem *problem, const struct rk_target *target) {
    struct rk_candidate candidate = {.kind = RK_CANDIDATE_KERNEL};
    struct rk_object object;
    struct rk_space *space = rk_space_open(problem->family, &error);
    require(space && rk_space_default(space, problem, target, &candidate.config, &error) &&
            rk_compile(problem, &candidate.config, target->arch, &object, &error));
    rk_space_close(space);
    rk_copy_string(candidate.path, object.path);
    return candidate;
}

static bool passed(const struct rk_outcome *outcome) {
    return outcome->verdict == RK_PASSED || rk_fail(&error, ROCKE_REJECTED, "%s", outcome->detail);
}

/* The milliseconds that a phase had between two readings. */
static double spent_ms(struct rk_effort before, struct rk_effort after, enum rk_phase phase) {
    return 1e3 * (after.seconds[phase] - before.seconds[phase]);
}

static void run_shape(struct rk_measurer *measurer, const struct rk_target *target, const char *shape) {
    const struct rk_problem problem = gemm_of(shape, target->arch->vendor == RK_CPU ? ROCKE_FP32 : ROCKE_BF16);
    const struct rk_candidate candidate = default_candidate(&problem, target);
    struct rk_outcome first, screened, verified, raced;
    const struct rk_effort start = rk_measure_effort(measurer);
    require(rk_measure_prepare(measurer, &problem, &error) &&
            rk_measure_screen(measurer, &candidate, 0, &first, &error) && passed(&first));
    const struct rk_effort ready = rk_measure_effort(measurer);
    for (int screen = 0; screen < SCREENS; screen++)
        require(rk_measure_screen(measurer, &candidate, first.time_us, &screened, &error) && passed(&screened));
    require(rk_measure_verify(measurer, &candidate, &verified, &error) && passed(&verified));
    require(rk_measure_race(measurer, &candidate, 1, (struct rk_race){9, 9, 0}, &raced, &error) && passed(&raced));
    const struct rk_effort end = rk_measure_effort(measurer);
    printf("%20s %10.2f %7.2f %8.2f %9.2f %9.2f %8.2f %11.2f %10.2f %7.2f%% %8lld %5.0f%%\n", shape,
           spent_ms(start, ready, RK_PHASE_PREPARE), spent_ms(start, ready, RK_PHASE_LOAD),
           spent_ms(ready, end, RK_PHASE_CHECK) / SCREENS, spent_ms(ready, end, RK_PHASE_SCREEN) / SCREENS,
           spent_ms(ready, end, RK_PHASE_VERIFY), spent_ms(ready, end, RK_PHASE_RACE), screened.time_us, raced.time_us,
           100 * raced.spread, (long long)(end.retaken - ready.retaken), 100 * verified.error);
}

int main(int count, char **words) {
    static const char *const on_gpu[] = {
        "32x256x7168", "16x6144x4096", "512x16x500000", "2048x50257x768", "4096x4096x4096", "8192x8192x8192", NULL};
    static const char *const on_cpu[] = {"64x64x64", "16x4096x4096", "64x64x65536", "1024x1024x1024", NULL};
    struct rk_device *device = rk_device_open(NULL, NULL, &error);
    struct rk_measurer *measurer = device ? rk_measurer_open(device, &(struct rk_measure_options){0}, &error) : NULL;
    require(measurer);
    const char *const *shapes = device->info.target.arch->vendor == RK_CPU ? on_cpu : on_gpu;
    printf("%s. The first shape's preparation includes the start.\n", device->info.name);
    puts("               shape prepare ms load ms check ms screen ms verify ms  race ms screened us   raced us"
         "   spread  retaken  error");
    for (shapes = count > 1 ? (const char *const *)words + 1 : shapes; *shapes; shapes++)
        run_shape(measurer, &device->info.target, *shapes);
    return 0;
}

/* What measuring itself costs on the default device, for GEMM's default kernel: measure-benchmark [SHAPE...]. */
#include "tuner/measure/measure.h"

#include "core/base/numbers.h"
#include "kernels/gemm/gemm.h"
#include "tuner/compile/compile.h"
#include "tuner/space/space.h"

#include <stdio.h>
#include <string.h>

enum { SCREENS = 10 };

static bool default_candidate(const struct rk_problem *problem, const struct rk_target *target,
                              struct rk_candidate *candidate, rocke_error *error) {
    struct rk_space *space = rk_space_open(problem->family, error);
    struct rk_object object;
    if (!space)
        return false;
    bool found = rk_space_default(space, problem, target, &candidate->config, error) &&
                 rk_compile(problem, &candidate->config, target->arch, &object, error);
    rk_space_close(space);
    if (found)
        memcpy(candidate->path, object.path, sizeof candidate->path);
    return found;
}

/* The milliseconds that the phase has had since `before`. */
static double spent_ms(const struct rk_measurer *measurer, const struct rk_effort *before, enum rk_phase phase) {
    return 1e3 * (rk_measure_effort(measurer).seconds[phase] - before->seconds[phase]);
}

static bool passed(const struct rk_outcome *outcome, rocke_error *error) {
    return outcome->verdict == RK_PASSED || rk_fail(error, ROCKE_REJECTED, "%s", outcome->detail);
}

static bool run_shape(struct rk_measurer *measurer, const struct rk_target *target, const char *shape,
                      rocke_error *error) {
    struct rk_problem problem = {.family = &rk_gemm};
    struct rk_candidate candidate = {.kind = RK_CANDIDATE_KERNEL};
    struct rk_outcome first, screened, verified, raced;
    problem.value[GEMM_DTYPE] = target->arch->vendor == RK_CPU ? ROCKE_FP32 : ROCKE_BF16;
    struct rk_effort before = rk_measure_effort(measurer);
    if (!rk_problem_parse_shape(&problem, shape, error) || !rk_problem_complete(&problem, error) ||
        !default_candidate(&problem, target, &candidate, error) || !rk_measure_prepare(measurer, &problem, error) ||
        !rk_measure_screen(measurer, &candidate, 0, &first, error) || !passed(&first, error))
        return false;
    printf("%20s %10.2f %7.2f", shape, spent_ms(measurer, &before, RK_PHASE_PREPARE),
           spent_ms(measurer, &before, RK_PHASE_LOAD));
    before = rk_measure_effort(measurer);
    for (int screen = 0; screen < SCREENS; screen++)
        if (!rk_measure_screen(measurer, &candidate, first.time_us, &screened, error) || !passed(&screened, error))
            return false;
    if (!rk_measure_verify(measurer, &candidate, &verified, error) || !passed(&verified, error) ||
        !rk_measure_race(measurer, &candidate, 1, (struct rk_race){9, 9, 0}, &raced, error) || !passed(&raced, error))
        return false;
    printf(" %8.2f %9.2f %9.2f %8.2f %11.2f %10.2f %7.2f%% %8lld %5.0f%%\n",
           spent_ms(measurer, &before, RK_PHASE_CHECK) / SCREENS,
           spent_ms(measurer, &before, RK_PHASE_SCREEN) / SCREENS, spent_ms(measurer, &before, RK_PHASE_VERIFY),
           spent_ms(measurer, &before, RK_PHASE_RACE), screened.time_us, raced.time_us, 100 * raced.spread,
           (long long)(rk_measure_effort(measurer).retaken - before.retaken), 100 * verified.error);
    return true;
}

int main(int count, char **words) {
    static const char *const on_gpu[] = {
        "32x256x7168", "16x6144x4096", "512x16x500000", "2048x50257x768", "4096x4096x4096", "8192x8192x8192", NULL};
    static const char *const on_cpu[] = {"64x64x64", "16x4096x4096", "64x64x65536", "1024x1024x1024", NULL};
    rocke_error error;
    struct rk_device *device = rk_device_open(NULL, NULL, &error);
    struct rk_measurer *measurer = device ? rk_measurer_open(device, &(struct rk_measure_options){0}, &error) : NULL;
    bool fine = measurer != NULL;
    if (fine) {
        const char *const *shapes = device->info.target.arch->vendor == RK_CPU ? on_cpu : on_gpu;
        printf("%s. The first shape's preparation includes the start.\n", device->info.name);
        puts("               shape prepare ms load ms check ms screen ms verify ms  race ms screened us   raced us"
             "   spread  retaken  error");
        for (shapes = count > 1 ? (const char *const *)words + 1 : shapes; fine && *shapes; shapes++)
            fine = run_shape(measurer, &device->info.target, *shapes, &error);
    }
    if (!fine)
        fprintf(stderr, "measure-benchmark: %s\n", error.message);
    rk_measurer_close(measurer);
    rk_device_close(device);
    return !fine;
}

/* Plans and runs a scene. */
#include "tests/tuner/run/scene.h"

#include "kernels/gemm/gemm.h"

#include <math.h>

void use_device(const char *arch) {
    simulation = (struct simulation){
        .devices = {{arch, "First", rk_arch_find(arch)->default_units}}, .compile_seconds = 0.35, .noise = 0.005};
}

void end(struct scene *scene) {
    rk_run_report_free(&scene->report);
    rk_jobs_free(&scene->jobs);
    rk_workload_free(&scene->workload);
    scene->workload = (struct rk_workload){0};
}

bool play(struct scene *scene) {
    rocke_error *error = &scene->error;
    struct rk_device_set devices;
    end(scene);
    struct rk_space *space = rk_space_open(&rk_gemm, error);
    assert_ok(space &&
                  rk_device_set_start(&devices,
                                      &(struct rk_device_set_options){
                                          .ids = scene->devices, .worker.peer = simulation.peer_us || simulation.solve},
                                      error),
              *error);
    scene->jobs = (struct rk_jobs){&rk_gemm, {devices.items[0].info.target}, .target_count = 1};
    const struct rk_target *last = &devices.items[devices.count - 1].info.target;
    if (last->arch != scene->jobs.targets[0].arch)
        scene->jobs.targets[scene->jobs.target_count++] = *last;
    assert_ok(rk_workload_read_text(&scene->workload, "shapes", scene->shapes, NULL, error) &&
                  rk_workload_add_ranges(&scene->workload, scene->tokens, error) &&
                  rk_jobs_select(&scene->jobs, &scene->workload, space, error),
              *error);
    scene->options.folder = test_path("%s", scene->folder);
    scene->options.space = space;
    scene->options.started = rk_seconds();
    bool fine = rk_run(&scene->jobs, &devices, &scene->options, &scene->report, error);
    scene->seconds = rk_seconds() - scene->options.started;
    rk_device_set_stop(&devices);
    rk_space_close(space);
    assert_ok(fine || scene->may_fail, *error);
    return fine;
}

double best_true_us(const struct rk_problem *problem, const struct rk_target *target) {
    rocke_error error;
    struct rk_expansion expansion;
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    assert_ok(rk_space_expand(space, &(struct rk_space_query){problem, .target = *target}, &expansion, &error), error);
    double best = INFINITY;
    for (size_t index = 0; index < expansion.configs.count; index++)
        best = fmin(best, simulated_time_us(problem, &expansion.configs.items[index], target));
    rk_expansion_free(&expansion);
    rk_space_close(space);
    return best;
}

/* Times a prediction and a step of the search, on the GEMM candidates of a few shapes for sm_90. It needs no GPU: the
 * search is told the model's own times, distorted. */
#include "models/predict.h"
#include "tools/benchmarks/benchmark.h"
#include "tuner/search/search.h"
#include "tuner/space/space.h"

#include <stdlib.h>

enum { PASSES = 20, STEPS = 100 };

static void time_shape(const struct rk_space *space, const struct rk_model *model, struct rk_target target,
                       const char *shape) {
    const struct rk_problem problem = gemm_of(shape, ROCKE_BF16);
    struct rk_expansion expansion;
    require(

        rk_space_expand(space, &(struct rk_space_query){.problem = &problem, .target = target}, &expansion, &error));
    const struct rk_config *configs = expansion.configs.items;
    size_t count = expansion.configs.count, index;
    struct rk_tiling *tilings = calloc(count, sizeof *tilings);
    double *prior_us = calloc(count, sizeof *prior_us);
    require(tilings && prior_us);
    for (index = 0; index < count; index++) {
        struct rk_schedule schedule;
        require(rk_describe(&problem, &configs[index], &target, NULL, &schedule, &error));
        tilings[index] = schedule.tiling;
    }

    double start = cpu_seconds();
    for (int pass = 0; pass < PASSES; pass++)
        for (index = 0; index < count; index++)
            prior_us[index] = rk_predict(model, configs[index].kernel, &tilings[index], &target);
    double predicted = cpu_seconds();
    struct rk_search *search =
        rk_search_create(&(struct rk_search_setup){configs, count, .prior_us = prior_us}, &error);
    require(search);
    double created = cpu_seconds();
    for (int step = 0; step < STEPS && rk_search_ask(search, NULL, NULL, &index); step++)
        rk_search_tell(search, index, prior_us[index] * (1 + 0.02 * (double)(index % 7)));
    printf("%-16s %10zu %13.0f %9.0f %8.0f\n", shape, count, 1e9 * (predicted - start) / PASSES / (double)count,
           1e6 * (created - predicted), 1e6 * (cpu_seconds() - created) / STEPS);
    rk_search_free(search);
    free(prior_us);
    free(tilings);
    rk_expansion_free(&expansion);
}

int main(void) {
    static const char *const shapes[] = {"16x4096x4096", "512x1280x8192", "128x576x100352", "4096x4096x4096"};
    struct rk_target target = {rk_arch_find("sm_90"), rk_arch_find("sm_90")->default_units};
    struct rk_model model;
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    require(space && rk_model_open(NULL, &rk_gemm, &target, &model, &error));
    printf("%-16s %10s %13s %9s %8s\n", "CPU time", "candidates", "prediction ns", "start us", "step us");
    for (int index = 0; index < RK_COUNT(shapes); index++)
        time_shape(space, &model, target, shapes[index]);
    rk_space_close(space);
    return 0;
}

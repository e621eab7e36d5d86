/* A winner says two things: how long its tile took, and that the other tiles took longer. The first gives a residual in
 * log time. For the second, a tile is taken to win by chance, and more often the lower its predicted time.
 * A tile stands for the cheapest of our tilings that have it, so the fit alternates between choosing those and
 * descending. */
#include "models/fit/prior.h"

#include "core/base/numbers.h"
#include "models/fit/descent.h"

#include <stdlib.h>

enum { ROUNDS = 5, ITERATIONS = 8 };

#define RIDGE 0.5
#define OUTLIER 0.15       /* Errors beyond this count as their size, and not as its square. */
#define TEMPERATURE 0.1    /* A tile whose log time is predicted this much lower wins e times as often. */
#define CHOICE_WEIGHT 0.02 /* Of the logarithm of the winner's chance, against a squared error in log time. */
#define CHOICE_FLOOR 0.1   /* Keeps the square root of that smooth where the winner is certain. */

/* Winners do not give their waves, so the wave factor keeps its estimate. */
static const enum rk_constant fitted[] = {
    RK_LAUNCH_US,         RK_WORKGROUP_US, RK_LATE_START_US, RK_FILL_BYTE_US,         RK_STEP_US,
    RK_LATENCY_US,        RK_DEPTH_US,     RK_FLOP_US,       RK_BLOCK_SCALED_FLOP_US, RK_LOAD_BYTE_US,
    RK_EDGE_BYTE_US,      RK_MISS_BYTE_US, RK_LDS_BYTE_US,   RK_CACHE_BYTE_US,        RK_MEMORY_BYTE_US,
    RK_REREAD_BYTE_US,    RK_TILE_US,      RK_STORE_BYTE_US, RK_UNIT_CONTENTION,      RK_MEMORY_CONTENTION,
    RK_LATENCY_CONTENTION};

/* Winners say little or nothing of these: of other types, layouts and epilogues, or of what a split costs. So each
 * rises from its estimate as a fitted constant of the same kind does. None falls, since the estimates are near the
 * hardware's peaks. */
static const struct {
    enum rk_constant follower, leader;
} followers[] = {{RK_TF32_FLOP_US, RK_FLOP_US},
                 {RK_FP32_FLOP_US, RK_FLOP_US},
                 {RK_FP64_FLOP_US, RK_FLOP_US},
                 {RK_MN_MAJOR_BYTE_US, RK_LOAD_BYTE_US},
                 {RK_STRADDLING_BYTE_US, RK_LOAD_BYTE_US},
                 {RK_RAGGED_BYTE_US, RK_STORE_BYTE_US},
                 {RK_SWAPPED_BYTE_US, RK_STORE_BYTE_US},
                 {RK_FINISH_BYTE_US, RK_STORE_BYTE_US},
                 {RK_REPACK_US, RK_LAUNCH_US},
                 {RK_REPACK_BYTE_US, RK_MEMORY_BYTE_US},
                 {RK_WORKSPACE_REDUCE_US, RK_LAUNCH_US},
                 {RK_WORKSPACE_REDUCE_BYTE_US, RK_MEMORY_BYTE_US},
                 {RK_PARTIAL_BYTE_US, RK_MEMORY_BYTE_US}};

struct tiles {
    const struct rk_counts *cheapest[RK_MAX_CONTEST_TILES]; /* NULL for a tile without a stand-in. */
};

struct problem {
    const struct rk_contest *contests;
    size_t count;
    struct tiles *tiles; /* For each contest. */
    const struct rk_constants *start;
};

static struct rk_constants with_followers(struct rk_constants constants, const struct rk_constants *start) {
    for (int index = 0; index < RK_COUNT(followers); index++) {
        enum rk_constant follower = followers[index].follower, leader = followers[index].leader;
        constants.value[follower] = start->value[follower] * fmax(constants.value[leader] / start->value[leader], 1);
    }
    return constants;
}

static void choose_stand_ins(const struct rk_contest *contest, const struct rk_constants *constants,
                             struct tiles *tiles) {
    double least_us[RK_MAX_CONTEST_TILES] = {0};
    *tiles = (struct tiles){0};
    for (size_t index = 0; index < contest->stand_ins.count; index++) {
        const struct rk_stand_in *stand_in = &contest->stand_ins.items[index];
        double time_us = rk_cost_price(constants, &stand_in->counts);
        if (!tiles->cheapest[stand_in->tile] || time_us < least_us[stand_in->tile]) {
            tiles->cheapest[stand_in->tile] = &stand_in->counts;
            least_us[stand_in->tile] = time_us;
        }
    }
}

/* Two for each contest. */
static void find_residuals(void *context, const struct rk_constants *moved, double *residuals) {
    const struct problem *problem = context;
    const struct rk_constants constants = with_followers(*moved, problem->start);
    for (size_t index = 0; index < problem->count; index++) {
        const struct rk_counts *const *cheapest = problem->tiles[index].cheapest;
        double time_us = rk_cost_price(&constants, cheapest[0]), odds_against = 0;
        for (int tile = 1; tile < RK_MAX_CONTEST_TILES; tile++)
            if (cheapest[tile])
                odds_against += pow(time_us / rk_cost_price(&constants, cheapest[tile]), 1 / TEMPERATURE);
        residuals[2 * index] = rk_robust_residual(log(time_us / problem->contests[index].time_us), OUTLIER);
        residuals[2 * index + 1] = sqrt(CHOICE_WEIGHT * (log1p(odds_against) + CHOICE_FLOOR));
    }
}

bool rk_solve_prior(const struct rk_contest *contests, size_t count, struct rk_constants *constants,
                    rocke_error *error) {
    constants->value[RK_BLOCK_SCALED_FLOP_US] = constants->value[RK_FLOP_US] / 2; /* A zero would stay zero. */
    struct rk_descent descent = {
        .start = *constants, .ridge = RIDGE, .residual_count = 2 * count, .find_residuals = find_residuals};
    struct problem problem = {contests, count, rk_allocate(count * sizeof *problem.tiles, error), &descent.start};
    descent.context = &problem;
    for (int index = 0; index < RK_COUNT(fitted); index++)
        descent.free[descent.free_count++] = (int)fitted[index];
    bool ok = problem.tiles != NULL;
    for (int round = 0; ok && round < ROUNDS; round++) {
        for (size_t index = 0; index < count; index++)
            choose_stand_ins(&contests[index], constants, &problem.tiles[index]);
        ok = rk_descend(&descent, ITERATIONS, constants, error);
        *constants = with_followers(*constants, &descent.start);
    }
    free(problem.tiles);
    return ok;
}

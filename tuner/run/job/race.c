/* A new winner must be faster by more than noise, and ties go by a fixed order, so that retuning is stable. */
#include "tuner/run/job/race.h"

#include "tuner/measure/statistics.h"

#include <string.h>

/* By role, the gain below which two times count as equal. Two runs on one GPU differ by about 1%. */
static const double margins[] = {[RK_CHALLENGER] = 0.003, [RK_DEFAULT] = 0.005, [RK_INCUMBENT] = 0.02};

static bool is_eligible(const struct rk_racer *racer) {
    return racer->may_win && racer->outcome->verdict == RK_PASSED;
}

static double lag(const struct rk_racer *racer, const struct rk_racer *fastest) {
    return racer->outcome->time_us / fastest->outcome->time_us - 1;
}

int rk_race_fastest(const struct rk_racer *racers, int count) {
    int fastest = -1;
    for (int index = 0; index < count; index++)
        if (is_eligible(&racers[index]) && (fastest < 0 || lag(&racers[index], &racers[fastest]) < 0))
            fastest = index;
    return fastest;
}

static bool ties(const struct rk_racer *racer, const struct rk_racer *fastest) {
    if (racer->role == RK_CHALLENGER)
        return lag(racer, fastest) <= margins[RK_CHALLENGER];
    return !rk_outcome_beats(fastest->outcome, racer->outcome, margins[racer->role]);
}

static bool is_preferred(const struct rk_racer *a, const struct rk_racer *b) {
    if (a->role != b->role)
        return a->role > b->role;
    if (a->outcome->workspace_bytes != b->outcome->workspace_bytes)
        return a->outcome->workspace_bytes < b->outcome->workspace_bytes;
    if (a->config->kernel != b->config->kernel)
        return strcmp(a->config->kernel->name, b->config->kernel->name) < 0;
    int index = 0;
    while (index < RK_MAX_PARAMETERS - 1 && a->config->value[index] == b->config->value[index])
        index++;
    return a->config->value[index] < b->config->value[index];
}

int rk_race_winner(const struct rk_racer *racers, int count) {
    int fastest = rk_race_fastest(racers, count), winner = fastest;
    for (int index = 0; index < count; index++)
        if (is_eligible(&racers[index]) && ties(&racers[index], &racers[fastest]) &&
            is_preferred(&racers[index], &racers[winner]))
            winner = index;
    return winner;
}

int rk_race_doubt(const struct rk_racer *racers, int count) {
    const double clear_lag = 0.03, hopeless_lag = 0.1;
    int fastest = rk_race_fastest(racers, count), doubted = -1;
    for (int index = 0; index < count; index++) {
        const struct rk_racer *racer = &racers[index];
        if (!is_eligible(racer) || racer->role == RK_CHALLENGER)
            continue;
        double behind = lag(racer, &racers[fastest]);
        bool in_doubt =
            ties(racer, &racers[fastest]) ? behind > clear_lag : racer->role == RK_INCUMBENT && behind < hopeless_lag;
        if (in_doubt && (doubted < 0 || racer->role > racers[doubted].role))
            doubted = index;
    }
    return doubted;
}

/* Medians, spreads and a paired comparison. */
#include "tuner/measure/statistics.h"

#include "core/base/numbers.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <string.h>

double rk_median(const double *samples, int count) {
    double copy[RK_MAX_SAMPLES];
    memcpy(copy, samples, (size_t)count * sizeof *copy);
    return gsl_stats_median(copy, 1, (size_t)count);
}

double rk_spread(const double *samples, int count) {
    double work[RK_MAX_SAMPLES], median = rk_median(samples, count);
    return median > 0 ? gsl_stats_mad(samples, 1, (size_t)count, work) / median : 0;
}

void rk_outcome_summarise(struct rk_outcome *outcome) {
    if (outcome->sample_count == 0)
        return;
    outcome->time_us = rk_median(outcome->samples_us, outcome->sample_count);
    outcome->spread = rk_spread(outcome->samples_us, outcome->sample_count);
}

bool rk_outcome_beats(const struct rk_outcome *challenger, const struct rk_outcome *holder, double margin) {
    const double confidence = 0.975, median_efficiency = 1.2533; /* A median's standard error over a mean's. */
    int rounds = (int)rk_min(challenger->sample_count, holder->sample_count);
    if (rounds < 2)
        return false;
    double ratios[RK_MAX_SAMPLES];
    for (int round = 0; round < rounds; round++)
        ratios[round] = holder->samples_us[round] / challenger->samples_us[round];
    double gain = log(rk_median(ratios, rounds));
    double noise = median_efficiency * rk_spread(ratios, rounds) / sqrt(rounds);
    return gain > log1p(margin) && gain > gsl_cdf_tdist_Pinv(confidence, rounds - 1) * noise;
}

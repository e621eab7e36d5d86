/* Robust summaries of a few timing samples. Counts are from 1 to RK_MAX_SAMPLES. */
#pragma once

#include "tuner/measure/outcome.h"

double rk_median(const double *samples, int count);

/* The median absolute deviation, scaled to estimate a standard deviation, as a share of the median. */
double rk_spread(const double *samples, int count);

/* Sets the time and the spread from the samples. */
void rk_outcome_summarise(struct rk_outcome *outcome);

/* For two outcomes of one race: true if `challenger` is faster by more than `margin`, a share such as 0.01, and by more
 * than the noise explains. Rounds are paired, so drift that both shared does not count as noise. */
bool rk_outcome_beats(const struct rk_outcome *challenger, const struct rk_outcome *holder, double margin);

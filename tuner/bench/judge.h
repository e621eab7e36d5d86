/* The statistics of a comparison. */
#ifndef RK_BENCH_JUDGE_H
#define RK_BENCH_JUDGE_H

#include "tuner/bench/compare.h"

/* For rows that are paired and have their `changes`: fills in their times, and judges those that are still
 * inconclusive. False when memory runs out. */
bool rk_judge_times(struct rk_comparison *comparison);

#endif

/* The rule that turns a race's samples into a winner. It measures nothing. */
#ifndef RK_RACE_H
#define RK_RACE_H

#include "tuner/measure/outcome.h"

/* The higher its standing, the more it takes to beat a racer. */
enum rk_racer_role { RK_CHALLENGER, RK_DEFAULT, RK_INCUMBENT };

struct rk_racer {
    const struct rk_config *config;
    const struct rk_outcome *outcome;
    enum rk_racer_role role;
    bool may_win;
};

/* Among those that passed and may win; -1 if there is none. */
int rk_race_fastest(const struct rk_racer *racers, int count);

/* The incumbent, or else the default, unless the fastest beats it beyond noise; otherwise the plainest of those that
 * tie with the fastest, whatever their order. -1 if none passed. */
int rk_race_winner(const struct rk_racer *racers, int count);

/* The racer of the highest standing whose defeat, or whose survival despite a clearly longer median, should be
 * confirmed by more samples against the fastest; -1 if the race has left no doubt. */
int rk_race_doubt(const struct rk_racer *racers, int count);

#endif

/* The rule that turns a race's samples into a winner. It measures nothing. */
#pragma once

#include "tuner/measure/outcome.h"

/* It takes more to beat the default than a challenger, and more still to beat the incumbent (the table's row). */
enum rk_racer_role { RK_CHALLENGER, RK_DEFAULT, RK_INCUMBENT };

struct rk_racer {
    const struct rk_config *config;
    const struct rk_outcome *outcome;
    enum rk_racer_role role;
    bool may_win;
};

/* Among those that passed and may win; -1 if there is none. */
int rk_race_fastest(const struct rk_racer *racers, int count);

/* The incumbent, or else the default, unless the fastest beats it by more than noise. Otherwise, of those that tie
 * with the fastest, the one with the least workspace and then the lowest parameters. -1 if none passed. */
int rk_race_winner(const struct rk_racer *racers, int count);

/* The incumbent or the default, if it should race the fastest again: it was kept although its median is clearly
 * slower, or it is the incumbent and lost narrowly. -1 if the race has left no such doubt. */
int rk_race_doubt(const struct rk_racer *racers, int count);

/* Turns a race's samples into the vendor's part of a row. What the row has now stays unless it is clearly beaten, so
 * that retuning is stable. */
#include "tuner/measure/statistics.h"
#include "tuner/run/job/vendor_search.h"

static const double margin = 0.01;

/* Among the racers that passed; -1 if none did. */
static int pick(const struct vendor_search *search, const struct rk_outcome *outcomes, int64_t incumbent,
                bool only_plain) {
    int fastest = -1, holder = -1;
    for (int at = 0; at < search->racer_count; at++) {
        if (outcomes[at].verdict != RK_PASSED ||
            (only_plain && !vendor_is_plain(&search->trials.items[search->racers[at]].solution)))
            continue;
        fastest = fastest < 0 || outcomes[at].time_us < outcomes[fastest].time_us ? at : fastest;
        holder = search->racers[at] == incumbent ? at : holder;
    }
    return holder >= 0 && !rk_outcome_beats(&outcomes[fastest], &outcomes[holder], margin) ? holder : fastest;
}

static bool wins(const struct rk_vendor_row *stored, const struct rk_outcome *theirs, const struct rk_outcome *ours) {
    const double worth_loading = 1.004; /* A tie is ours: it spares the program the library. */
    if (!stored)
        return worth_loading * theirs->time_us < ours->time_us;
    return stored->wins ? !rk_outcome_beats(ours, theirs, margin) : rk_outcome_beats(theirs, ours, margin);
}

struct rk_vendor_row vendor_conclude(const struct vendor_search *search, const struct rk_outcome *outcomes,
                                     const struct rk_outcome *ours) {
    struct rk_vendor_row row = {.from = search->from};
    int best = pick(search, outcomes, search->incumbent, false);
    if (best < 0)
        return row;
    const struct vendor_trial *trial = &search->trials.items[search->racers[best]];
    row.solution = trial->solution;
    memcpy(row.name, trial->name, sizeof row.name);
    row.time_us = outcomes[best].time_us;
    row.workspace_bytes = trial->workspace_bytes;
    row.wins = wins(search->stored, &outcomes[best], ours);
    int plain = vendor_is_plain(&row.solution) ? best : pick(search, outcomes, search->plain_incumbent, true);
    if (plain >= 0 && vendor_has_plain(&search->from)) {
        row.plain_index = search->trials.items[search->racers[plain]].solution.index;
        row.plain_us = outcomes[plain].time_us;
    }
    for (int at = 0; at < search->racer_count; at++)
        if (search->racers[at] == search->first && outcomes[at].verdict == RK_PASSED)
            row.first_us = outcomes[at].time_us;
    return row;
}

/* The guided strategy: expected improvement under the surrogate, over a bounded pool of candidates. */
#pragma once

#include "tuner/search/candidates.h"

/* The candidates must outlive the guide. */
struct rk_guide *rk_guide_create(const struct rk_config *configs, const struct rk_candidates *candidates,
                                 rocke_error *error);
void rk_guide_free(struct rk_guide *guide);

/* False if the weights allow no open candidate. */
bool rk_guide_pick(struct rk_guide *guide, struct rk_weights weights, size_t *index);

/* Notes that a candidate has become outstanding, so that picks keep away from it until its state changes again. */
void rk_guide_note_pending(struct rk_guide *guide, size_t index);

/* `speed` is 1 over the time, or 0 for a failure. */
void rk_guide_observe(struct rk_guide *guide, size_t index, double speed);

/* The largest expected gain of a candidate that is not yet told, as a fraction of the best speed. */
double rk_guide_expected_gain(struct rk_guide *guide);

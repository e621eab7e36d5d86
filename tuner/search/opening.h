/* The first picks of a search whose prior has seen none of our kernels. Its favourites mostly share a tile, and the
 * tile is what it is least sure of, so the search opens with different tiles. */
#pragma once

#include "tuner/search/candidates.h"

/* Fills `picks` with the best predicted candidate of each of the best tiles, best first; returns how many. The
 * candidates must have a prior. */
int rk_opening_choose(const struct rk_candidates *candidates, const uint32_t *tiles, size_t picks[RK_OPENING_PICKS]);

/* Chooses a search's opening picks. */
#include "tuner/search/opening.h"

/* An odd tile has a side that is no power of two. There are many, and the model favours them for filling the device's
 * last round, yet they win less often than it predicts. So the others go first, once this many are chosen. */
enum { MOST_ODD_TILES = 3 };

#define HOPELESS 0.4F /* A candidate predicted to have less of the best speed is left to the guided search. */

static bool is_odd(uint32_t tile) {
    return __builtin_popcount(tile) > 2;
}

static bool has_tile(const uint32_t *tiles, const size_t *picks, int count, uint32_t tile) {
    for (int at = 0; at < count; at++)
        if (tiles[picks[at]] == tile)
            return true;
    return false;
}

int rk_opening_choose(const struct rk_candidates *candidates, const uint32_t *tiles, size_t picks[RK_OPENING_PICKS]) {
    static const int odd_limits[] = {MOST_ODD_TILES, RK_OPENING_PICKS};
    int count = 0, odd = 0;
    for (int pass = 0; pass < 2; pass++)
        for (size_t rank = 0; rank < candidates->count && count < RK_OPENING_PICKS; rank++) {
            size_t index = candidates->ranked[rank];
            if (candidates->prior[index] < HOPELESS)
                break;
            if (has_tile(tiles, picks, count, tiles[index]) || (is_odd(tiles[index]) && odd == odd_limits[pass]))
                continue;
            odd += is_odd(tiles[index]);
            picks[count++] = index;
        }
    return count;
}

/* Cuts the last wave's tiles so that owners and helpers end together. */
#include "kernels/tile/host/stream_k.h"

#include "core/base/numbers.h"
#include "kernels/tile/host/grid.h"

enum { MOST_CUTS = 4 };

/* As measured on an H100. Handing a tile's sums over takes as long as multiplying so many bytes of its rows along K,
 * whatever its size. It also has a latency, in which a tile of 128 x 256 could multiply so many. */
static const float handover_bytes = 448, latency_bytes = 192;
/* As shares of that: adding the sums, and what the wave loses because its stores come later and all at once. */
static const float adding_share = 0.4F, delay_share = 0.6F;
static const float least_gain = 0.06F, least_gain_of_a_cut = 0.01F; /* Of a whole tile's time. */

struct rk_stream_cuts rk_stream_cut(const struct rk_tiling *tiling, int tiles, int workers, int steps) {
    const float bytes = handover_bytes + latency_bytes * (128 * 256) / (float)(tiling->tile_m * tiling->tile_n);
    const float handing = bytes * 8 / (float)(tiling->tile_k * rk_dtype_bits(tiling->dtype)),
                adding = adding_share * handing;
    struct rk_stream_cuts best = {.share = 1};
    for (int cuts = 1; cuts <= MOST_CUTS && tiling->streams && tiling->split_k == 1 && tiles > 0; cuts++) {
        const int turns = (tiles * cuts - 1) / (workers - tiles) + 1, helpers = (tiles * cuts - 1) / turns + 1;
        const float even = ((float)steps + (float)(cuts - 1) * adding - (float)turns * handing) / (float)(turns + cuts);
        const int tail = (int)(even + 0.25F);
        const float owner = (float)(steps - cuts * tail) + (float)cuts * adding;
        const float helper = (float)turns * ((float)tail + handing) + adding;
        const float share = ((owner > helper ? owner : helper) + delay_share * handing) / (float)steps;
        if (tail > 0 && cuts * tail < steps && share < best.share - (best.cuts ? least_gain_of_a_cut : least_gain))
            best = (struct rk_stream_cuts){cuts, tail, helpers, share};
    }
    return best;
}

int rk_stream_divide(struct stream_k *stream, const struct tile_grid *grid, int workers, int waves, int sum_bytes,
                     const struct rk_operands *operands, struct rk_schedule *schedule) {
    *stream = (struct stream_k){.whole = grid->works, .end = grid->works, .tiles = rk_divider(1)};
    if (!schedule->tiling.streams)
        return 0;
    const int tiles = grid->works % workers;
    const struct rk_stream_cuts cut = rk_stream_cut(&schedule->tiling, tiles, workers, grid->steps);
    const int tails = tiles * cut.cuts;
    if (!tails)
        return 0;
    void *sums = rk_schedule_reserve(schedule, operands, (size_t)tails * (size_t)sum_bytes);
    void *flags = rk_schedule_reserve(schedule, operands, (size_t)tails * (size_t)waves * sizeof *stream->flags);
    *stream = (struct stream_k){grid->works - tiles, tails,    grid->works + tails,
                                cut.helpers,         cut.cuts, cut.tail_steps,
                                rk_divider(tiles),   sums,     flags};
    return cut.helpers + tiles;
}

/* Another library's kernel is taken to be the best of ours that has its tile, at its split factor. */
#include "tuner/prior/study.h"

#include "core/base/numbers.h"
#include "models/fit/prior.h"
#include "tuner/run/job/candidates.h"

#include <stdlib.h>

enum { LEAST_CONTESTS = 48, LEAST_WINS = 3 };

/* A candidate as the winner ran: with its split factor, which may mean that no other was tried, and without stream-K.
 */
static bool describe_like(const struct rk_winner *winner, struct rk_config config, struct rk_tiling *tiling) {
    struct rk_schedule schedule;
    int split = rk_split_parameter(config.kernel);
    if (split >= 0)
        config.value[split] = winner->split_k;
    if (!rk_describe(&winner->problem, &config, &winner->target, NULL, &schedule, NULL))
        return false;
    *tiling = schedule.tiling;
    return tiling->tile_k && tiling->split_k == winner->split_k && !tiling->streams;
}

static uint32_t tile_of(const struct rk_winner *winner) {
    return rk_tile_key(winner->tile_m, winner->tile_n);
}

/* A tile that the other library lacks has lost nothing. So a winner's rivals are the tiles that win other problems of
 * the same target and type. This counts their wins; `end` is set past the last winner that shares the first one's menu.
 */
static bool count_wins(const rk_winners *winners, size_t first, size_t *end, struct rk_map *wins) {
    for (*end = first; *end < winners->count && rk_winners_share_menu(&winners->items[first], &winners->items[*end]);
         ++*end) {
        uint32_t tile = tile_of(&winners->items[*end]);
        if (!rk_winner_is_held_out(&winners->items[*end]) &&
            !rk_map_set(wins, tile, rk_max(rk_map_get(wins, tile), 0) + 1))
            return false;
    }
    return true;
}

typedef RK_ARRAY(struct rk_contest) contest_list;

/* Adds none if the space lacks the winner's tile. */
static bool add_contest(const struct rk_space *space, const struct rk_winner *winner, const struct rk_map *wins,
                        contest_list *contests, rocke_error *error) {
    struct rk_constants estimates;
    struct rk_expansion expansion;
    struct rk_contest contest = {.time_us = winner->time_us};
    struct rk_map numbers = {0}; /* From a tile to its number in the contest. */
    bool has_winner = false;
    rk_constants_estimate(&winner->target, &estimates);
    bool ok = rk_space_expand(space, &(struct rk_space_query){.problem = &winner->problem, .target = winner->target},
                              &expansion, error) &&
              (rk_map_set(&numbers, tile_of(winner), 0) || rk_out_of_memory(error));
    for (size_t index = 0; ok && index < expansion.configs.count; index++) {
        struct rk_tiling tiling;
        if (!describe_like(winner, expansion.configs.items[index], &tiling))
            continue;
        uint32_t tile = rk_tile_key(tiling.tile_m, tiling.tile_n);
        struct rk_stand_in stand_in = {.tile = (int)rk_map_get(&numbers, tile)};
        if (stand_in.tile < 0 && (rk_map_get(wins, tile) < LEAST_WINS || numbers.count == RK_MAX_CONTEST_TILES))
            continue;
        stand_in.tile = stand_in.tile < 0 ? (int)numbers.count : stand_in.tile;
        has_winner |= stand_in.tile == 0;
        rk_cost_count(&estimates, &tiling, &winner->target, false, &stand_in.counts);
        ok = (rk_map_set(&numbers, tile, stand_in.tile) || rk_out_of_memory(error)) &&
             rk_array_append(&contest.stand_ins, error, stand_in);
    }
    ok = ok && (!has_winner || rk_array_append(contests, error, contest));
    if (!ok || !has_winner)
        free(contest.stand_ins.items);
    rk_map_free(&numbers);
    rk_expansion_free(&expansion);
    return ok;
}

bool rk_prior_fit(const struct rk_space *space, const rk_winners *winners, const struct rk_arch *arch,
                  struct rk_constants *constants, size_t *used, rocke_error *error) {
    contest_list contests = {0};
    bool ok = true;
    for (size_t first = 0, end; ok && first < winners->count; first = end) {
        struct rk_map wins = {0};
        ok = count_wins(winners, first, &end, &wins) || rk_out_of_memory(error);
        for (const struct rk_winner *winner = winners->items + first; ok && winner < winners->items + end; winner++)
            if (winner->target.arch == arch && !rk_winner_is_held_out(winner) && !winner->is_preshuffled)
                ok = add_contest(space, winner, &wins, &contests, error);
        rk_map_free(&wins);
    }
    *used = contests.count;
    rk_constants_estimate(&(struct rk_target){arch, arch->default_units}, constants);
    if (ok && contests.count < LEAST_CONTESTS)
        ok = rk_fail(error, ROCKE_REJECTED,
                     "%s: a prior takes %d winners that are neither held out nor preshuffled, with tiles that the "
                     "space has, and there are %zu",
                     arch->name, LEAST_CONTESTS, contests.count);
    ok = ok && rk_solve_prior(contests.items, contests.count, constants, error);
    for (size_t index = 0; index < contests.count; index++)
        free(contests.items[index].stand_ins.items);
    free(contests.items);
    return ok;
}

static double lesser(double known_us, double time_us) {
    return time_us > 0 && (known_us == 0 || time_us < known_us) ? time_us : known_us;
}

static bool judge_times(const struct candidate_set *set, const struct rk_winner *winner, struct rk_verdict *verdict) {
    struct rk_map tiles = {0};
    bool ok = true;
    for (size_t index = 0; ok && index < set->searched_count; index++) {
        const struct rk_config *config = candidate_config(set, index);
        struct rk_tiling tiling;
        ok = rk_map_set(&tiles, set->tiles[index], 0);
        verdict->best_us = lesser(verdict->best_us, set->prior_us[index]);
        if (set->tiles[index] == tile_of(winner) && describe_like(winner, *config, &tiling))
            verdict->own_us =
                lesser(verdict->own_us, rk_predict(set->setup.model, config->kernel, &tiling, &winner->target));
    }
    verdict->tiles = (int)tiles.count;
    rk_map_free(&tiles);
    return ok;
}

/* As in a tune, a pick's code object is being compiled meanwhile, which rules out the others that share it. */
static int find_pick(struct candidate_set *set, uint32_t tile) {
    size_t index;
    for (int pick = 1; pick <= RK_OPENING_PICKS && candidates_ask(set, 1, 1, &index); pick++) {
        if (set->tiles[index] == tile)
            return pick;
        candidate_object(set, index)->state = RK_QUEUED;
    }
    return 0;
}

bool rk_prior_judge(const struct rk_space *space, const struct rk_model *model, const struct rk_winner *winner,
                    struct rk_verdict *verdict, rocke_error *error) {
    const struct candidate_setup setup = {space, {.problem = &winner->problem, .target = winner->target}, model, NULL};
    struct candidate_set set;
    *verdict = (struct rk_verdict){0};
    if (!rk_space_applies(space, &winner->problem, winner->target.arch, NULL))
        return true;
    bool ok = candidates_open(&set, &setup, error) && (judge_times(&set, winner, verdict) || rk_out_of_memory(error)) &&
              candidates_start_search(&set, (struct rk_search_setup){.strategy = RK_GUIDED}, error);
    if (ok && verdict->own_us > 0) {
        verdict->pick = find_pick(&set, tile_of(winner));
        verdict->is_default = set.tiles[set.default_index] == tile_of(winner);
    }
    candidates_close(&set);
    return ok;
}

/* Lists a problem's candidates, groups them by code object, and tracks their times. */
#include "tuner/run/job/candidates.h"

#include "core/base/hash.h"

#include <limits.h>
#include <stdlib.h>

size_t candidates_find(const struct candidate_set *set, const struct rk_config *config) {
    int64_t index = rk_map_get(&set->config_index, rk_hash(config, sizeof *config, 0));
    return index < 0 ? RK_NO_CANDIDATE : (size_t)index;
}

static bool index_config(struct candidate_set *set, size_t index) {
    const struct rk_config *config = candidate_config(set, index);
    return rk_map_set(&set->config_index, rk_hash(config, sizeof *config, 0), (int64_t)index);
}

static bool include(struct candidate_set *set, const struct rk_config *config, size_t *index) {
    *index = candidates_find(set, config);
    if (*index != RK_NO_CANDIDATE)
        return true;
    *index = set->expansion.configs.count;
    return rk_array_append(&set->expansion.configs, NULL, *config) && index_config(set, *index);
}

static bool list_candidates(struct candidate_set *set, rocke_error *error) {
    const struct candidate_setup *setup = &set->setup;
    const struct rk_problem *problem = setup->query.problem;
    const struct rk_target *target = &setup->query.target;
    if (!rk_space_expand(setup->space, &setup->query, &set->expansion, error))
        return false;
    set->searched_count = set->expansion.configs.count;
    if (set->searched_count == 0 && setup->query.setting_count > 0)
        return rk_fail(error, ROCKE_REJECTED, "no candidate is valid with those settings; rocke-tune space says why");
    struct rk_config untuned;
    if (!rk_space_default(setup->space, problem, target, &untuned, error))
        return false;
    bool fine = true;
    for (size_t index = 0; fine && index < set->searched_count; index++)
        fine = index_config(set, index);
    fine = fine && include(set, &untuned, &set->default_index);
    if (fine && setup->incumbent && rk_space_admits(setup->space, problem, target, setup->incumbent, NULL))
        fine = include(set, setup->incumbent, &set->incumbent_index);
    return fine || rk_out_of_memory(error);
}

static bool assign_object(struct candidate_set *set, struct rk_map *known, size_t index) {
    const struct rk_space_query *query = &set->setup.query;
    uint64_t key = rk_compile_key(query->problem, candidate_config(set, index), query->target.arch);
    int64_t object = rk_map_get(known, key);
    if (object < 0) {
        object = (int64_t)set->objects.count;
        if (!rk_array_append(&set->objects, NULL, (struct code_object){key, index, -1, RK_NOT_QUEUED, 1}) ||
            !rk_map_set(known, key, object))
            return false;
    }
    set->items[index].object = (uint32_t)object;
    return true;
}

static void predict(struct candidate_set *set, size_t index) {
    const struct rk_space_query *query = &set->setup.query;
    const struct rk_config *config = candidate_config(set, index);
    struct rk_schedule schedule;
    if (!rk_describe(query->problem, config, &query->target, NULL, &schedule, NULL))
        return;
    set->prior_us[index] = rk_predict(set->setup.model, config->kernel, &schedule.tiling, &query->target);
    set->tiles[index] = rk_tile_key(schedule.tiling.tile_m, schedule.tiling.tile_n);
}

bool candidates_open(struct candidate_set *set, const struct candidate_setup *setup, rocke_error *error) {
    *set = (struct candidate_set){.setup = *setup, .incumbent_index = RK_NO_CANDIDATE};
    if (!list_candidates(set, error))
        return false;
    size_t count = set->listed_count = set->expansion.configs.count;
    set->items = calloc(count + RK_MAX_ADDED_SPLITS, sizeof *set->items);
    set->prior_us = calloc(count, sizeof *set->prior_us);
    set->tiles = calloc(count, sizeof *set->tiles);
    bool fine = set->items && set->prior_us && set->tiles;
    /* The search points at the configurations, so the room for added splits is made now, while they may still move. */
    for (int added = 0; fine && added < RK_MAX_ADDED_SPLITS; added++)
        fine = rk_array_add(&set->expansion.configs);
    set->expansion.configs.count = count;
    struct rk_map known = {0};
    for (size_t index = 0; fine && index < count; index++) {
        predict(set, index);
        fine = assign_object(set, &known, index);
    }
    rk_map_free(&known);
    return fine || rk_out_of_memory(error);
}

void candidates_close(struct candidate_set *set) {
    rk_search_free(set->search);
    rk_expansion_free(&set->expansion);
    free(set->items);
    free(set->prior_us);
    free(set->tiles);
    free(set->objects.items);
    free(set->waiting.items);
    rk_map_free(&set->config_index);
    *set = (struct candidate_set){0};
}

bool candidates_start_search(struct candidate_set *set, struct rk_search_setup setup, rocke_error *error) {
    setup.configs = set->expansion.configs.items;
    setup.count = set->expansion.configs.count;
    setup.prior_us = set->prior_us;
    setup.tiles = rk_model_prior_source(set->setup.model, setup.configs->kernel) ? set->tiles : NULL;
    setup.problem = set->setup.query.problem;
    set->search = rk_search_create(&setup, error);
    return set->search;
}

int64_t candidates_recall(struct candidate_set *set, const struct rk_history *history) {
    const struct rk_problem_history *past = rk_history_find(history, set->setup.query.problem);
    int64_t before = set->tried;
    for (size_t at = 0; past && at < past->times.count; at++) {
        const struct rk_history_time *time = &past->times.items[at];
        size_t index = candidates_find(set, &history->configs.items[time->config]);
        if (index != RK_NO_CANDIDATE)
            candidates_tell(set, index, time->time_us);
    }
    set->picks += set->tried - before;
    return set->tried - before;
}

bool candidates_queue_object(struct candidate_set *set, struct compile_queue *queue, struct code_object *object,
                             enum compile_priority priority, rocke_error *error) {
    const struct rk_space_query *query = &set->setup.query;
    object->ticket = rk_compile_submit(queue->pool, query->problem, candidate_config(set, object->first),
                                       query->target.arch, priority, error);
    if (object->state == RK_NOT_QUEUED)
        object->state = RK_QUEUED;
    return object->ticket >= 0;
}

bool candidates_find_compiled(struct candidate_set *set, struct compile_queue *queue, rocke_error *error) {
    for (size_t index = 0; index < set->objects.count; index++) {
        struct code_object *object = &set->objects.items[index];
        if (object->state != RK_NOT_QUEUED)
            continue;
        int ticket = rk_compile_find(queue->pool, object->key);
        if (ticket < 0 && queue->cache_only) {
            if (!candidates_queue_object(set, queue, object, RK_NEEDED_NOW, error))
                return false;
        } else if (ticket >= 0 && rk_compile_state(queue->pool, ticket) == RK_COMPILE_DONE) {
            object->ticket = ticket;
        } else {
            continue;
        }
        struct rk_object result;
        bool usable = rk_compile_wait(queue->pool, object->ticket, &result, NULL) && !result.resources.spills;
        object->state = usable ? RK_READY : RK_UNUSABLE;
    }
    return true;
}

bool candidates_compile(struct candidate_set *set, struct compile_queue *queue, size_t index,
                        enum compile_priority priority, rocke_error *error) {
    struct code_object *object = candidate_object(set, index);
    set->compiles += object->state == RK_NOT_QUEUED;
    if (!candidates_queue_object(set, queue, object, priority, error))
        return false;
    for (size_t at = 0; at < set->waiting.count; at++)
        if (set->waiting.items[at] == index)
            return true;
    return rk_array_append(&set->waiting, error, index);
}

struct preference {
    const struct candidate_set *set;
    double weights[RK_UNUSABLE + 1];
};

static double weigh(void *context, size_t index) {
    const struct preference *preference = context;
    const struct code_object *object = candidate_object(preference->set, index);
    return preference->weights[object->state] * (object->state == RK_NOT_QUEUED ? object->compile_weight : 1);
}

bool candidates_ask(struct candidate_set *set, double uncompiled_weight, double ready_weight, size_t *index) {
    /* A queued code object gets weight 0. One of its candidates is waiting, and its time will guide the search. */
    struct preference preference = {set, {[RK_NOT_QUEUED] = uncompiled_weight, [RK_READY] = ready_weight}};
    return rk_search_ask(set->search, weigh, &preference, index);
}

bool candidate_may_win(const struct candidate_set *set, size_t index) {
    return index < set->searched_count || index == set->incumbent_index || !set->setup.query.setting_count;
}

void candidates_tell(struct candidate_set *set, size_t index, double time_us) {
    struct candidate_state *candidate = &set->items[index];
    if (candidate->tried && time_us > 0)
        return;
    bool was_best = candidate->tried && candidate->time_us == set->best_us;
    set->tried += !candidate->tried;
    candidate->tried = true;
    candidate->time_us = (float)time_us;
    if (index < set->listed_count)
        rk_search_tell(set->search, index, time_us);
    size_t best = index;
    if (was_best)
        set->best_us = candidates_fastest(set, &best, 1) ? set->items[best].time_us : 0;
    else if (time_us > 0 && candidate_may_win(set, index) && (!set->best_us || time_us < set->best_us))
        set->best_us = candidate->time_us;
}

void candidates_add_splits(struct candidate_set *set, size_t best) {
    const double hopeless = 1.6; /* A factor that the model predicts to be this much slower is left out. */
    const struct candidate_setup *setup = &set->setup;
    const struct rk_target *target = &setup->query.target;
    struct rk_config config = *candidate_config(set, best);
    struct rk_schedule schedule;
    int parameter = rk_split_parameter(config.kernel);
    if (set->expansion.configs.count > set->listed_count || parameter < 0 ||
        (config.kernel->parameters[parameter].flags & RK_COMPILED) ||
        !rk_describe(setup->query.problem, &config, target, NULL, &schedule, NULL) || !schedule.tiling.tile_k)
        return;
    const struct rk_tiling *tiling = &schedule.tiling;
    const int own = tiling->split_k, rules = 2;
    const int splits[RK_MAX_ADDED_SPLITS] = {rk_split_by_depth(tiling),
                                             rk_split_to_fill(tiling, target),
                                             rk_choose_split(setup->model, config.kernel, tiling, target, INT_MAX),
                                             own / 2,
                                             own * 3 / 4,
                                             own + (own + 3) / 4,
                                             own * 2,
                                             own * 3};
    for (int at = 0; at < RK_MAX_ADDED_SPLITS; at++) {
        size_t index;
        config.value[parameter] = splits[at];
        if (rk_field_check(&config.kernel->parameters[parameter], splits[at], NULL) &&
            rk_space_admits(setup->space, setup->query.problem, target, &config, NULL) &&
            (at < rules ||
             rk_predict_config(setup->model, setup->query.problem, &config, target) < hopeless * set->prior_us[best]) &&
            include(set, &config, &index))
            set->items[index].object = set->items[best].object;
    }
}

int candidates_fastest(const struct candidate_set *set, size_t *fastest, int capacity) {
    int count = 0;
    for (size_t index = 0; index < set->expansion.configs.count; index++) {
        float time_us = set->items[index].time_us;
        if (time_us <= 0 || !candidate_may_win(set, index))
            continue;
        int place = count < capacity ? count++ : capacity;
        for (; place > 0 && set->items[fastest[place - 1]].time_us > time_us; place--)
            if (place < capacity)
                fastest[place] = fastest[place - 1];
        if (place < capacity)
            fastest[place] = index;
    }
    return count;
}

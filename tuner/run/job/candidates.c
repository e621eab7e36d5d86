/* Keeps the books on one problem's candidates. */
#include "tuner/run/job/candidates.h"

#include "core/base/hash.h"

#include <limits.h>
#include <stdlib.h>

double rk_prior_us(const struct rk_model *model, const struct rk_problem *problem, const struct rk_config *config,
                   const struct rk_target *target) {
    struct rk_schedule schedule;
    if (!rk_describe(problem, config, target, NULL, &schedule, NULL))
        return 0;
    return rk_predict(model, config->kernel, &schedule.tiling, target);
}

static size_t find(const struct rk_study *study, const struct rk_config *config) {
    int64_t index = rk_map_get(&study->config_index, rk_hash(config, sizeof *config, 0));
    return index < 0 ? RK_NO_CANDIDATE : (size_t)index;
}

static bool index_config(struct rk_study *study, size_t index) {
    const struct rk_config *config = rk_study_config(study, index);
    return rk_map_set(&study->config_index, rk_hash(config, sizeof *config, 0), (int64_t)index);
}

static bool include(struct rk_study *study, const struct rk_config *config, size_t *index) {
    *index = find(study, config);
    if (*index != RK_NO_CANDIDATE)
        return true;
    *index = study->expansion.configs.count;
    if (!rk_array_add(&study->expansion.configs))
        return false;
    study->expansion.configs.items[*index] = *config;
    return index_config(study, *index);
}

static bool list_candidates(struct rk_study *study, rocke_error *error) {
    const struct rk_study_setup *setup = &study->setup;
    const struct rk_problem *problem = setup->query.problem;
    const struct rk_target *target = &setup->query.target;
    if (!rk_space_expand(setup->space, &setup->query, &study->expansion, error))
        return false;
    study->searched_count = study->expansion.configs.count;
    if (study->searched_count == 0 && setup->query.setting_count > 0)
        return rk_fail(error, ROCKE_REJECTED, "no candidate is valid with those settings; rocke-tune space says why");
    struct rk_config untuned;
    if (!rk_space_default(setup->space, problem, target, &untuned, error))
        return false;
    bool fine = true;
    for (size_t index = 0; fine && index < study->searched_count; index++)
        fine = index_config(study, index);
    fine = fine && include(study, &untuned, &study->default_index);
    if (fine && setup->incumbent && rk_space_admits(setup->space, problem, target, setup->incumbent, NULL))
        fine = include(study, setup->incumbent, &study->incumbent_index);
    return fine || rk_out_of_memory(error);
}

static bool assign_object(struct rk_study *study, struct rk_map *known, size_t index) {
    const struct rk_space_query *query = &study->setup.query;
    uint64_t key = rk_forge_key(query->problem, rk_study_config(study, index), query->target.arch);
    int64_t object = rk_map_get(known, key);
    if (object < 0) {
        object = (int64_t)study->objects.count;
        if (!rk_array_add(&study->objects) || !rk_map_set(known, key, object))
            return false;
        study->objects.items[object] = (struct rk_study_object){key, index, -1, RK_UNORDERED, 1};
    }
    study->candidates[index].object = (uint32_t)object;
    return true;
}

bool rk_study_open(struct rk_study *study, const struct rk_study_setup *setup, rocke_error *error) {
    *study = (struct rk_study){.setup = *setup, .incumbent_index = RK_NO_CANDIDATE};
    if (!list_candidates(study, error))
        return false;
    size_t count = study->listed_count = study->expansion.configs.count;
    study->candidates = calloc(count + RK_MAX_PROBES, sizeof *study->candidates);
    study->prior_us = calloc(count, sizeof *study->prior_us);
    bool fine = study->candidates && study->prior_us;
    /* The search points at the configurations, so probes must not move them. */
    for (int probe = 0; fine && probe < RK_MAX_PROBES; probe++)
        fine = rk_array_add(&study->expansion.configs);
    study->expansion.configs.count = count;
    struct rk_map known = {0};
    for (size_t index = 0; fine && index < count; index++) {
        study->prior_us[index] =
            rk_prior_us(setup->model, setup->query.problem, rk_study_config(study, index), &setup->query.target);
        fine = assign_object(study, &known, index);
    }
    rk_map_free(&known);
    return fine || rk_out_of_memory(error);
}

void rk_study_close(struct rk_study *study) {
    if (study->search)
        rk_search_free(study->search);
    rk_expansion_free(&study->expansion);
    free(study->candidates);
    free(study->prior_us);
    free(study->objects.items);
    free(study->waiting.items);
    rk_map_free(&study->config_index);
    *study = (struct rk_study){0};
}

bool rk_study_begin(struct rk_study *study, struct rk_search_setup setup, rocke_error *error) {
    setup.configs = study->expansion.configs.items;
    setup.count = study->expansion.configs.count;
    setup.prior_us = study->prior_us;
    setup.problem = study->setup.query.problem;
    study->search = rk_search_create(&setup, error);
    return study->search;
}

int64_t rk_study_recall(struct rk_study *study, const struct rk_history *history) {
    const struct rk_past *past = rk_history_find(history, study->setup.query.problem);
    int64_t before = study->tried;
    for (size_t at = 0; past && at < past->times.count; at++) {
        const struct rk_past_time *time = &past->times.items[at];
        size_t index = find(study, &history->configs.items[time->config]);
        if (index != RK_NO_CANDIDATE)
            rk_study_tell(study, index, time->time_us);
    }
    study->picks += study->tried - before;
    return study->tried - before;
}

static bool order_object(struct rk_study *study, struct rk_forge *forge, struct rk_study_object *object,
                         enum rk_urgency urgency, rocke_error *error) {
    const struct rk_space_query *query = &study->setup.query;
    object->ticket = rk_forge_order(forge, query->problem, rk_study_config(study, object->first), query->target.arch,
                                    urgency, error);
    if (object->state == RK_UNORDERED)
        object->state = RK_ORDERED;
    return object->ticket >= 0;
}

bool rk_study_survey(struct rk_study *study, struct rk_forge *forge, rocke_error *error) {
    for (size_t index = 0; index < study->objects.count; index++) {
        struct rk_study_object *object = &study->objects.items[index];
        if (object->state != RK_UNORDERED)
            continue;
        int ticket = rk_forge_find(forge, object->key);
        if (ticket < 0 && forge->cache_only) {
            if (!order_object(study, forge, object, RK_NEEDED_NOW, error))
                return false;
        } else if (ticket >= 0 && rk_compile_state(forge->pool, ticket) == RK_COMPILE_DONE) {
            object->ticket = ticket;
        } else {
            continue;
        }
        struct rk_object result;
        bool usable = rk_compile_wait(forge->pool, object->ticket, &result, NULL) && !result.resources.spills;
        object->state = usable ? RK_READY : RK_UNUSABLE;
    }
    return true;
}

bool rk_study_order(struct rk_study *study, struct rk_forge *forge, size_t index, enum rk_urgency urgency,
                    rocke_error *error) {
    struct rk_study_object *object = rk_study_object(study, index);
    study->orders += object->state == RK_UNORDERED;
    if (!order_object(study, forge, object, urgency, error))
        return false;
    for (size_t at = 0; at < study->waiting.count; at++)
        if (study->waiting.items[at] == index)
            return true;
    size_t *place = rk_array_add(&study->waiting);
    if (place)
        *place = index;
    return place || rk_out_of_memory(error);
}

struct preference {
    const struct rk_study *study;
    double weights[RK_UNUSABLE + 1];
};

static double weigh(void *context, size_t index) {
    const struct preference *preference = context;
    const struct rk_study_object *object = rk_study_object(preference->study, index);
    return preference->weights[object->state] * (object->state == RK_UNORDERED ? object->favour : 1);
}

bool rk_study_ask(struct rk_study *study, double unordered_weight, double ready_weight, size_t *index) {
    /* An object that is being compiled already has one candidate waiting, whose time will say if others deserve one. */
    struct preference preference = {study, {[RK_UNORDERED] = unordered_weight, [RK_READY] = ready_weight}};
    return rk_search_ask(study->search, weigh, &preference, index);
}

bool rk_study_may_win(const struct rk_study *study, size_t index) {
    return index < study->searched_count || index == study->incumbent_index || !study->setup.query.setting_count;
}

void rk_study_tell(struct rk_study *study, size_t index, double time_us) {
    struct rk_study_candidate *candidate = &study->candidates[index];
    if (candidate->tried && time_us > 0)
        return;
    bool was_best = candidate->tried && candidate->time_us == study->best_us;
    study->tried += !candidate->tried;
    candidate->tried = true;
    candidate->time_us = (float)time_us;
    if (index < study->listed_count)
        rk_search_tell(study->search, index, time_us);
    size_t best = index;
    if (was_best)
        study->best_us = rk_study_leaders(study, &best, 1) ? study->candidates[best].time_us : 0;
    else if (time_us > 0 && rk_study_may_win(study, index) && (!study->best_us || time_us < study->best_us))
        study->best_us = candidate->time_us;
}

void rk_study_add_probes(struct rk_study *study, size_t leader) {
    const double hopeless = 1.6; /* A step is not worth taking if it is predicted to be this much slower. */
    const struct rk_study_setup *setup = &study->setup;
    const struct rk_target *target = &setup->query.target;
    struct rk_config config = *rk_study_config(study, leader);
    struct rk_schedule schedule;
    int parameter = rk_field_find(config.kernel->parameters, config.kernel->parameter_count, "split_k");
    if (study->expansion.configs.count > study->listed_count || parameter < 0 ||
        (config.kernel->parameters[parameter].flags & RK_COMPILED) ||
        !rk_describe(setup->query.problem, &config, target, NULL, &schedule, NULL) || !schedule.tiling.tile_k)
        return;
    const struct rk_tiling *tiling = &schedule.tiling;
    const int own = tiling->split_k, rules = 2;
    const int splits[RK_MAX_PROBES] = {rk_split_by_depth(tiling),
                                       rk_split_to_fill(tiling, target),
                                       rk_choose_split(setup->model, config.kernel, tiling, target, INT_MAX),
                                       own / 2,
                                       own * 3 / 4,
                                       own + (own + 3) / 4,
                                       own * 2,
                                       own * 3};
    for (int at = 0; at < RK_MAX_PROBES; at++) {
        size_t index;
        config.value[parameter] = splits[at];
        if (rk_field_check(&config.kernel->parameters[parameter], splits[at], NULL) &&
            rk_space_admits(setup->space, setup->query.problem, target, &config, NULL) &&
            (at < rules ||
             rk_prior_us(setup->model, setup->query.problem, &config, target) < hopeless * study->prior_us[leader]) &&
            include(study, &config, &index))
            study->candidates[index].object = study->candidates[leader].object;
    }
}

int rk_study_leaders(const struct rk_study *study, size_t *leaders, int capacity) {
    int count = 0;
    for (size_t index = 0; index < study->expansion.configs.count; index++) {
        float time_us = study->candidates[index].time_us;
        if (time_us <= 0 || !rk_study_may_win(study, index))
            continue;
        int place = count < capacity ? count++ : capacity;
        for (; place > 0 && study->candidates[leaders[place - 1]].time_us > time_us; place--)
            if (place < capacity)
                leaders[place] = leaders[place - 1];
        if (place < capacity)
            leaders[place] = index;
    }
    return count;
}

/* Groups samples by shape, and finds each shape's split curve. */
#include "models/fit/dataset.h"

#include "core/base/hash.h"
#include "core/base/map.h"

#include <stdlib.h>

enum { LEAST_POINTS = 3, MOST_CURVES = 64 };

#define NEAR_BEST 1.25

bool rk_dataset_add(struct rk_dataset *data, const struct rk_problem *problem, const struct rk_config *config,
                    double time_us, rocke_error *error) {
    struct rk_schedule schedule;
    if (!rk_describe(problem, config, &data->target, NULL, &schedule, NULL) || !schedule.tiling.tile_k)
        return true;
    uint64_t key = rk_hash(problem->value, sizeof problem->value, 0);
    return rk_array_append(
        &data->samples, error,
        (struct rk_sample){key, rk_config_curve(config), config->kernel, schedule.tiling, .time_us = time_us});
}

static int compare_samples(const void *left, const void *right) {
    const struct rk_sample *a = left, *b = right;
    if (a->problem != b->problem)
        return a->problem < b->problem ? -1 : 1;
    return (a->time_us > b->time_us) - (a->time_us < b->time_us);
}

static void mark_curve(struct rk_sample *samples, size_t count) {
    const struct rk_sample *chosen = NULL;
    int most = LEAST_POINTS - 1;
    for (size_t at = 0; at < count && at < MOST_CURVES && samples[at].time_us <= NEAR_BEST * samples->time_us; at++) {
        int points = 0;
        for (size_t other = at; other < count; other++)
            points += samples[other].curve == samples[at].curve;
        if (points > most) {
            chosen = &samples[at];
            most = points;
        }
    }
    for (size_t at = 0; at < count; at++)
        samples[at].on_curve = chosen && samples[at].curve == chosen->curve;
}

static bool mark_duplicates(struct rk_sample *samples, size_t count) {
    struct rk_map seen = {0};
    bool ok = true;
    for (struct rk_sample *sample = samples; ok && sample < samples + count; sample++) {
        const struct rk_tiling *tiling = &sample->tiling;
        const int tile[] = {tiling->tile_m,       tiling->tile_n,       tiling->tile_k,
                            tiling->split_k,      tiling->waves,        tiling->stages,
                            tiling->multicast_a,  tiling->multicast_b,  tiling->reduces_in_workspace,
                            tiling->swapped,      tiling->wave_m,       tiling->wave_n,
                            tiling->resident,     tiling->stall_cycles, tiling->registers,
                            tiling->fuses_a_copy, tiling->next_split_k};
        uint64_t key = rk_hash(tile, sizeof tile, (uintptr_t)sample->kernel + (uint64_t)tiling->copied_bytes);
        sample->is_duplicate = rk_map_get(&seen, key) >= 0;
        ok = rk_map_set(&seen, key, 0);
    }
    rk_map_free(&seen);
    return ok;
}

bool rk_dataset_arrange(struct rk_dataset *data, rocke_error *error) {
    struct rk_sample *samples = data->samples.items;
    size_t count = 0;
    for (size_t index = 0; index < data->samples.count; index++)
        if (samples[index].time_us > 0)
            samples[count++] = samples[index];
    data->samples.count = count;
    if (count > 0)
        qsort(samples, count, sizeof *samples, compare_samples);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && samples[end].problem == samples[first].problem)
            end++;
        if (!rk_array_append(&data->shapes, NULL, (struct rk_shape){samples + first, end - first}) ||
            !mark_duplicates(samples + first, end - first))
            return rk_out_of_memory(error);
        mark_curve(samples + first, end - first);
    }
    return true;
}

void rk_dataset_free(struct rk_dataset *data) {
    free(data->samples.items);
    free(data->shapes.items);
    *data = (struct rk_dataset){0};
}

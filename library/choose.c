/* The model's choice. The candidates are the winners of the nearest tuned shapes; each gets a split factor for this
 * problem and a predicted time, which is corrected by how far the model was off on the candidate's own row. */
#include "library/choose.h"

#include "library/base/numbers.h"

#include <math.h>
#include <string.h>

enum {
    SCANNED_GROUPS = 24, /* To each side of the problem's place, so that the work does not grow with the table. */
    NEAR_GROUPS = 3,
    MAX_CANDIDATES = 2 * NEAR_GROUPS + 3,
    MAX_SPLIT = 1024
};

/* A candidate's predicted time counts as this much longer for each doubling between its row and the problem. */
static const double distance_penalty = 0.03;

struct search {
    const struct rk_shelf *shelf;
    const struct rk_problem *problem;
    const struct rk_place *place;
    size_t workspace_limit;
    struct rk_choice *best;
    double best_score;
    const struct rk_entry *tried[MAX_CANDIDATES];
    int tried_count;
};

struct near_group {
    const struct rk_group *group;
    float distance;
};

static float fixed_distance(const float *log_fixed, const struct rk_place *place) {
    float distance = 0;
    for (int size = 0; size < RK_FIXED_SIZES; size++)
        distance += fabsf(log_fixed[size] - place->log_fixed[size]);
    return distance;
}

/* Fills `near`, the nearest first, and returns how many there are. */
static int find_near_groups(const struct search *search, struct near_group near[NEAR_GROUPS]) {
    const struct rk_shelf *shelf = search->shelf;
    int64_t middle = (int64_t)rk_shelf_find_group(shelf, search->place);
    int64_t end = rk_min(middle + SCANNED_GROUPS, (int64_t)shelf->groups.count);
    int count = 0;
    for (int64_t index = rk_max(middle - SCANNED_GROUPS, 0); index < end; index++) {
        const struct rk_group *group = &shelf->groups.items[index];
        struct near_group found = {group, fixed_distance(group->log_fixed, search->place)};
        if (found.group->class != search->place->class ||
            (count == NEAR_GROUPS && found.distance >= near[count - 1].distance))
            continue;
        int at = count < NEAR_GROUPS ? count++ : count - 1;
        for (; at > 0 && near[at - 1].distance > found.distance; at--)
            near[at] = near[at - 1];
        near[at] = found;
    }
    return count;
}

static bool fits(const struct search *search, const struct rk_config *config, struct rk_schedule *schedule) {
    return rk_describe(search->problem, config, &search->shelf->table.target, NULL, schedule, NULL) &&
           schedule->workspace_bytes <= search->workspace_limit;
}

/* Halves the split factor, from the one that `config` has, until the kernel takes it within the workspace limit. */
static bool fit_split(const struct search *search, struct rk_config *config, int parameter,
                      struct rk_schedule *schedule) {
    while (!fits(search, config, schedule)) {
        if (config->value[parameter] / 2 < rk_max(config->kernel->parameters[parameter].minimum, 1))
            return false;
        config->value[parameter] /= 2;
    }
    return true;
}

/* Gives `config` a split factor for this problem, and describes it. */
static bool adapt(const struct search *search, struct rk_config *config, struct rk_schedule *schedule) {
    const struct rk_kernel *kernel = config->kernel;
    int parameter = rk_field_find(kernel->parameters, kernel->parameter_count, "split_k");
    if (parameter < 0 || (kernel->parameters[parameter].flags & RK_COMPILED))
        return fits(search, config, schedule);
    if (!fit_split(search, config, parameter, schedule))
        return false;
    if (!schedule->tiling.tile_m)
        return true;
    int inherited = config->value[parameter];
    int limit = (int)rk_min(kernel->parameters[parameter].maximum, MAX_SPLIT);
    config->value[parameter] =
        rk_choose_split(search->shelf->model, kernel, &schedule->tiling, &search->shelf->table.target, limit);
    if (config->value[parameter] == inherited || fit_split(search, config, parameter, schedule))
        return true;
    config->value[parameter] = inherited;
    return fits(search, config, schedule);
}

static void consider(struct search *search, const struct rk_entry *entry, float group_distance) {
    for (int index = 0; index < search->tried_count; index++)
        if (memcmp(&search->tried[index]->row->config, &entry->row->config, sizeof entry->row->config) == 0)
            return;
    search->tried[search->tried_count++] = entry;
    struct rk_config config = entry->row->config;
    struct rk_schedule schedule;
    if (!adapt(search, &config, &schedule))
        return;
    double time_us = rk_predict(search->shelf->model, config.kernel, &schedule.tiling, &search->shelf->table.target);
    if (entry->predicted_us > 0 && entry->row->evidence.time_us > 0)
        time_us *= entry->row->evidence.time_us / entry->predicted_us;
    double distance = group_distance + fabsf(entry->place.log_varying - search->place->log_varying);
    double score = (time_us > 0 ? time_us : 1) * (1 + distance_penalty * distance);
    if (search->best->entry && !(score < search->best_score))
        return;
    *search->best = (struct rk_choice){entry, config, schedule.workspace_bytes, time_us};
    search->best_score = score;
}

/* Considers `reach` entries to each side of the problem's varying size. */
static void consider_group(struct search *search, struct near_group near, size_t reach) {
    size_t above = rk_group_find_entry(near.group, search->place->varying);
    for (size_t step = 0; step < reach; step++) {
        if (above + step < near.group->count)
            consider(search, &near.group->entries[above + step], near.distance);
        if (step < above)
            consider(search, &near.group->entries[above - step - 1], near.distance);
    }
}

/* Considers the nearest spare of the problem's class. A table has only a few. */
static void consider_spare(struct search *search) {
    const struct rk_entry *nearest = NULL;
    float least = INFINITY;
    for (size_t index = 0; index < search->shelf->spares.count; index++) {
        const struct rk_entry *spare = &search->shelf->spares.items[index];
        float distance = fixed_distance(spare->place.log_fixed, search->place) +
                         fabsf(spare->place.log_varying - search->place->log_varying);
        if (spare->place.class == search->place->class && distance < least) {
            nearest = spare;
            least = distance;
        }
    }
    if (nearest)
        consider(search, nearest, fixed_distance(nearest->place.log_fixed, search->place));
}

bool rk_choose(const struct rk_shelf *shelf, const struct rk_problem *problem, const struct rk_place *place,
               size_t workspace_limit, struct rk_choice *choice) {
    struct search search = {shelf, problem, place, workspace_limit, .best = choice};
    choice->entry = NULL;
    struct near_group near[NEAR_GROUPS];
    int count = find_near_groups(&search, near);
    for (int index = 0; index < count; index++)
        consider_group(&search, near[index], index == 0 && near[index].distance == 0 ? 2 : 1);
    consider_spare(&search);
    return choice->entry != NULL;
}

/* The model's choice. The candidates are the winners of the nearest tuned shapes, and the class's other configurations.
 * Running the formula on each would take too long, so there are four stages: a quick prediction for all; the formula at
 * one split factor for a shortlist; the best factor for the finalists; and the host half for the cheapest, which may
 * reject it or change its cost. */
#include "library/dispatch/choose.h"

#include "core/base/numbers.h"
#include "library/dispatch/classes.h"
#include "models/cost.h"

#include <stdlib.h>

enum {
    SCANNED_SERIES = 512, /* In each direction, so that the work does not grow with the table. */
    NEAR_SERIES = 3,
    MAX_NEIGHBOURS = 2 * NEAR_SERIES + 2,
    MAX_CONFIGS = 128, /* Besides the neighbours, for the same reason. */
    SHORTLIST = 5,
    FINALISTS = 2
};

/* A configuration is known to be good only near the shape where it won, so far from there it counts as this much
 * slower. The less a model has seen, the more: the sweeps of kernels that split K give a fit the most varied times. */
static const float estimated_penalty = 0.2F, fitted_penalty = 0.1F, split_penalty = 0.03F;
static const float base_penalty = 0.03F;          /* On top of the most, for a kernel that has won nowhere. */
static const float half_penalty_doublings = 1.5F; /* The distance at which half of that applies. */

struct candidate {
    const struct rk_entry *entry;
    enum { ROUGH, SPLIT, DESCRIBED } stage;
    double penalty, score; /* A score is a time, times the penalty; infinite once the candidate is ruled out. */
    struct rk_tiling tiling;
    size_t workspace_bytes;
};

struct search {
    const struct rk_model *model;
    const struct rk_target *target;
    const struct rk_class *class;
    const struct rk_problem *problem;
    bool drops_shortcuts; /* The class is that of the problem without them. */
    struct rk_position position;
    size_t workspace_limit;
    struct rk_tiling sizes; /* The problem's, as a tiling has them. */

    /* The entries to choose from: the neighbours, and then the class's configurations from `first` to before `end`. */
    int neighbour_count;
    const struct rk_entry *neighbours[MAX_NEIGHBOURS];
    size_t first, end;
    float quick_us[MAX_NEIGHBOURS + MAX_CONFIGS]; /* Infinite once the entry has been shortlisted. */
    bool splits[MAX_NEIGHBOURS + MAX_CONFIGS];

    int count;
    struct candidate candidates[SHORTLIST];
};

/* In an ascending array whose items are `stride` bytes apart, the index of the first that is not below `size`. */
static size_t rank_among(const float *sizes, size_t stride, size_t count, float size) {
    size_t low = 0;
    for (size_t left = count + 1; left > 1; left -= left / 2)
        low += *(const float *)((const char *)sizes + (low + left / 2 - 1) * stride) < size ? left / 2 : 0;
    return low;
}

struct near_series {
    const struct rk_series *series;
    float distance;
};

/* Scans outwards along the second size, until that alone puts a series too far away. The nearest comes first. */
static void find_near_series(const struct search *search, struct near_series near[NEAR_SERIES + 1]) {
    const struct rk_series *all = search->class->series.items;
    const float size = search->position.log_size[1];
    int64_t count = (int64_t)search->class->series.count;
    int64_t start = count ? (int64_t)rank_among(&all->position.log_size[1], sizeof *all, count, size) : 0;
    for (int rank = 0; rank < NEAR_SERIES; rank++)
        near[rank] = (struct near_series){NULL, INFINITY};
    for (int step = 1; step >= -1; step -= 2)
        for (int64_t at = start - (step < 0); at >= 0 && at < count && llabs(at - start) < SCANNED_SERIES; at += step) {
            if (fabsf(all[at].position.log_size[1] - size) > near[NEAR_SERIES - 1].distance)
                break;
            float distance = rk_position_distance(&all[at].position, &search->position, 1);
            int rank = NEAR_SERIES; /* Of two that are equally near, the smaller shape goes first. */
            for (; rank > 0 && (step < 0 ? distance <= near[rank - 1].distance : distance < near[rank - 1].distance);
                 rank--)
                near[rank] = near[rank - 1];
            near[rank] = (struct near_series){&all[at], distance};
        }
}

/* Takes the two winners on either side of the problem from the nearest series, and one from the next. */
static void find_neighbours(struct search *search) {
    struct near_series near[NEAR_SERIES + 1];
    find_near_series(search, near);
    search->neighbour_count = 0;
    for (int rank = 0; rank < NEAR_SERIES && near[rank].series; rank++) {
        const struct rk_series *series = near[rank].series;
        size_t above = rank_among(series->first_sizes, sizeof(float), series->count, search->position.log_size[0]);
        for (size_t step = 0; step < (rank == 0 ? 2U : 1U); step++) {
            if (above + step < series->count)
                search->neighbours[search->neighbour_count++] = series->entries[above + step];
            if (step < above)
                search->neighbours[search->neighbour_count++] = series->entries[above - step - 1];
        }
    }
}

static int count_entries(const struct search *search) {
    return search->neighbour_count + (int)(search->end - search->first);
}

static const struct rk_entry *entry_at(const struct search *search, int index) {
    int past = index - search->neighbour_count;
    return past < 0 ? search->neighbours[index] : search->class->configs.items[search->first + past];
}

static float penalty_of(const struct search *search, const struct rk_entry *entry) {
    float distance = rk_position_distance(&entry->position, &search->position, 0);
    float most = search->model->origin != RK_FITTED ? estimated_penalty : entry->split ? split_penalty : fitted_penalty;
    return 1 + (entry->is_base ? most + base_penalty : most * distance / (distance + half_penalty_doublings));
}

static struct rk_config config_of(const struct candidate *candidate) {
    struct rk_config config = candidate->entry->row->config;
    if (candidate->entry->split)
        config.value[candidate->entry->split - config.kernel->parameters] = candidate->tiling.split_k;
    if (candidate->entry->tiling.streams)
        config.value[rk_flagged_parameter(config.kernel, RK_TAKES_WORKSPACE)] = candidate->tiling.streams;
    return config;
}

/* A generic kernel takes the shortcuts at run time. */
static bool drops_shortcuts(const struct search *search, const struct rk_entry *entry) {
    return (search->drops_shortcuts || entry->drops_shortcuts) && !rk_config_generic(&entry->row->config);
}

static double time_of(const struct search *search, const struct candidate *candidate) {
    return candidate->tiling.tile_k ? rk_cost(candidate->entry->constants, &candidate->tiling, search->target) : 0;
}

static void set_score(const struct search *search, struct candidate *candidate) {
    candidate->score = candidate->penalty * (candidate->tiling.tile_k ? time_of(search, candidate) : 1);
}

/* Halves the split factor, and at last does without stream-K, until the kernel takes the problem within the workspace
 * limit; or else rules the candidate out. */
static bool describe(const struct search *search, struct candidate *candidate) {
    const struct rk_entry *entry = candidate->entry;
    struct rk_tiling *tiling = &candidate->tiling;
    struct rk_problem problem = *search->problem;
    struct rk_schedule schedule;
    bool may_run = !entry->row->wrong_elsewhere || rk_problem_compare(&entry->row->problem, &problem) == 0;
    if (drops_shortcuts(search, entry))
        rk_problem_drop_shortcuts(&problem);
    while (may_run) {
        struct rk_config config = config_of(candidate);
        if (rk_describe(&problem, &config, search->target, NULL, &schedule, NULL) &&
            schedule.workspace_bytes <= search->workspace_limit)
            break;
        if (entry->split && tiling->split_k / 2 >= rk_max(entry->split->minimum, 1))
            tiling->split_k /= 2;
        else if ((may_run = tiling->streams))
            tiling->streams = false;
    }
    if (!may_run) {
        candidate->score = INFINITY;
        return false;
    }
    candidate->tiling = schedule.tiling.tile_k ? schedule.tiling : candidate->tiling;
    candidate->workspace_bytes = schedule.workspace_bytes;
    return true;
}

static struct candidate candidate_of(const struct rk_entry *entry, double penalty) {
    return (struct candidate){entry, ROUGH, penalty, penalty, entry->tiling, 0};
}

/* Only a host half knows a problem's sizes as a tiling has them, so they are taken from the first that describes it. */
static void find_sizes(struct search *search) {
    search->sizes = (struct rk_tiling){.m = 1, .n = 1, .k = 1, .batch = 1};
    for (int index = 0; index < count_entries(search) && !search->sizes.tile_k; index++) {
        struct candidate probe = candidate_of(entry_at(search, index), 1);
        if (probe.tiling.tile_k && describe(search, &probe))
            search->sizes = probe.tiling;
    }
}

static void predict_quickly(struct search *search) {
    struct rk_quick_times times[MAX_CONFIGS / RK_QUICK_LANES + 1], own;
    const struct rk_quick_models *models = search->class->quick;
    size_t first = search->first / RK_QUICK_LANES, end = (search->end + RK_QUICK_LANES - 1) / RK_QUICK_LANES;
    rk_quick_predict(models + first, end - first, &search->sizes, times);
    for (int index = 0, count = count_entries(search); index < count; index++) {
        int past = index - search->neighbour_count;
        size_t config = past < 0 ? search->neighbours[index]->config_index : search->first + past;
        size_t block = config / RK_QUICK_LANES;
        const struct rk_quick_times *found = block >= first && block < end ? &times[block - first] : &own;
        if (found == &own)
            rk_quick_predict(models + block, 1, &search->sizes, &own);
        search->quick_us[index] = found->time_us[config % RK_QUICK_LANES];
        search->splits[index] = found->splits[config % RK_QUICK_LANES];
    }
}

static void price_roughly(const struct search *search, struct candidate *candidate, bool splits) {
    const struct rk_entry *entry = candidate->entry;
    rk_tiling_resize(&candidate->tiling, &search->sizes);
    if (entry->split && candidate->tiling.tile_k)
        candidate->score *= rk_split_roughly(entry->constants, &candidate->tiling, search->target,
                                             splits ? (int)entry->split->maximum : 1);
    else
        set_score(search, candidate);
}

/* For kernels that do not split K, whose work the quick model was not made for. */
static void predict_by_formula(struct search *search) {
    for (int index = 0; index < count_entries(search); index++) {
        struct candidate candidate = candidate_of(entry_at(search, index), 1);
        price_roughly(search, &candidate, false);
        search->quick_us[index] = (float)candidate.score;
        search->splits[index] = false;
    }
}

/* Makes the best of the remaining entries the candidates; false if none remains. */
static bool draw_shortlist(struct search *search) {
    struct {
        int index;
        float penalty, score;
    } best[SHORTLIST + 1], next;
    int count = 0, entries = count_entries(search);
    float bar = INFINITY;
    for (next.index = 0; next.index < entries; next.index++) {
        if (!(search->quick_us[next.index] < bar))
            continue;
        next.penalty = penalty_of(search, entry_at(search, next.index));
        next.score = next.penalty * search->quick_us[next.index];
        int at = count;
        for (; at > 0 && best[at - 1].score > next.score; at--)
            best[at] = best[at - 1];
        best[at] = next;
        count += count < SHORTLIST;
        bar = count == SHORTLIST ? best[count - 1].score : bar;
    }
    search->count = 0;
    for (int rank = 0; rank < count; rank++) {
        const struct rk_entry *entry = entry_at(search, best[rank].index);
        bool is_new = true;
        for (int other = 0; other < search->count; other++)
            is_new &= search->candidates[other].entry->config_index != entry->config_index;
        search->quick_us[best[rank].index] = INFINITY;
        if (is_new) {
            search->candidates[search->count] = candidate_of(entry, best[rank].penalty);
            price_roughly(search, &search->candidates[search->count++], search->splits[best[rank].index]);
        }
    }
    return count > 0;
}

static void choose_split(const struct search *search, struct candidate *candidate) {
    const struct rk_entry *entry = candidate->entry;
    candidate->stage = SPLIT;
    if (!entry->split || !candidate->tiling.tile_k)
        return;
    if (search->model->origin != RK_PUBLISHED && !rk_model_prior_source(search->model, entry->row->config.kernel)) {
        candidate->score =
            candidate->penalty * rk_split_finely(entry->constants, &candidate->tiling, search->target,
                                                 (int)entry->split->maximum, candidate->score / candidate->penalty);
        return;
    }
    const int filling = candidate->tiling.split_k;
    candidate->tiling.split_k = rk_choose_split(search->model, entry->row->config.kernel, &candidate->tiling,
                                                search->target, (int)entry->split->maximum);
    /* Choosing a factor by published constants is slow. It is done for the cheapest only, which then keeps its score,
     * unless that factor leaves half of the device idle. */
    if (search->model->origin != RK_PUBLISHED || 2 * candidate->tiling.split_k <= filling)
        set_score(search, candidate);
}

/* NULL if all are ruled out. */
static struct candidate *cheapest(struct search *search, bool rough_only) {
    struct candidate *best = NULL;
    double least = INFINITY;
    for (struct candidate *candidate = search->candidates; candidate < search->candidates + search->count; candidate++)
        if (candidate->score < least && (!rough_only || candidate->stage == ROUGH)) {
            best = candidate;
            least = candidate->score;
        }
    return best;
}

static const struct candidate *narrow(struct search *search) {
    struct candidate *best;
    int finalists = search->model->origin == RK_PUBLISHED ? 0 : FINALISTS;
    for (int finalist = 0; finalist < finalists && (best = cheapest(search, true)); finalist++)
        choose_split(search, best);
    while ((best = cheapest(search, false)) && best->stage != DESCRIBED) {
        if (best->stage == ROUGH) {
            choose_split(search, best);
            continue;
        }
        const struct rk_tiling assumed = best->tiling;
        best->stage = DESCRIBED;
        if (describe(search, best) &&
            (best->tiling.split_k != assumed.split_k || best->tiling.tile_m != assumed.tile_m ||
             best->tiling.streams != assumed.streams || best->tiling.copied_bytes != assumed.copied_bytes))
            set_score(search, best);
    }
    return best;
}

bool rk_choose(const struct rk_selector *selector, const struct rk_problem *problem, size_t workspace_limit,
               struct rk_choice *choice) {
    struct search search; /* Too large to zero. */
    const struct rk_class *class = search.class = rk_class_for(selector, problem, &search.drops_shortcuts);
    if (!class)
        return false;
    search.model = &selector->model;
    search.target = &selector->table.target;
    search.problem = problem;
    search.workspace_limit = workspace_limit;
    rk_position_of(problem, &search.position);
    find_neighbours(&search);
    int64_t count = (int64_t)class->configs.count;
    int64_t middle = (int64_t)rank_among(class->first_sizes + class->winner_count, sizeof(float), count,
                                         search.position.log_size[0]);
    search.first = (size_t)rk_max(rk_min(middle - MAX_CONFIGS / 2, count - MAX_CONFIGS), 0);
    search.end = search.first + (size_t)rk_min(count, MAX_CONFIGS);
    find_sizes(&search);
    (entry_at(&search, 0)->split ? predict_quickly : predict_by_formula)(&search);
    const struct candidate *best = NULL;
    while (!best && draw_shortlist(&search))
        best = narrow(&search);
    if (!best)
        return false;
    /* The model is taken to be as far off here as it is for the entry's own problem. */
    const struct rk_entry *entry = best->entry;
    double time_us = time_of(&search, best);
    if (entry->predicted_us > 0 && entry->row->evidence.time_us > 0)
        time_us *= entry->row->evidence.time_us / entry->predicted_us;
    *choice =
        (struct rk_choice){entry, config_of(best), best->workspace_bytes, time_us, drops_shortcuts(&search, entry)};
    return true;
}

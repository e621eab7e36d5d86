/* The model's choice. The candidates are the winners of the nearest tuned shapes, and part of the table's repertoire.
 * There is no time to price each, so the choice narrows. All are guessed at from their sketches; a shortlist is priced
 * at one split factor; a few get their best factor; and the cheapest is described in full, which may change its price.
 */
#include "library/dispatch/choose.h"

#include "core/base/numbers.h"

#include <math.h>
#include <string.h>

enum {
    SCANNED_GROUPS = 24, /* To each side of the problem's place, so that the work does not grow with the table. */
    NEAR_GROUPS = 3,
    MAX_NEIGHBOURS = 2 * NEAR_GROUPS + 2,
    MAX_GUESSED = 128, /* Of the repertoire, for the same reason. */
    SHORTLIST = 5,
    FINALISTS = 2
};

/* A row's win is evidence that fades with the doublings between its shape and the problem: by half at this many. */
static const float evidence_reach = 1.5F;

/* A candidate with no such evidence counts as this much slower. Mere estimates are trusted less than a fit. */
static const float fitted_doubt = 0.03F, estimated_doubt = 0.2F;

struct candidate {
    const struct rk_entry *entry;
    enum { ROUGH, SPLIT, DESCRIBED } stage;
    double doubt, score; /* A score is a time, times the doubt; infinite once it is ruled out. */
    struct rk_tiling tiling;
    size_t workspace_bytes;
};

struct search {
    const struct rk_shelf *shelf;
    const struct rk_problem *problem;
    const struct rk_place *place;
    size_t workspace_limit;
    struct rk_tiling sizes; /* The problem's, as a tiling has them. */

    int neighbour_count;
    const struct rk_entry *neighbours[MAX_NEIGHBOURS];
    size_t first, end; /* In the repertoire. */
    /* For the neighbours, and then for that part. An entry that has been shortlisted gets an infinite time. */
    float guess_us[MAX_NEIGHBOURS + MAX_GUESSED];
    bool splits[MAX_NEIGHBOURS + MAX_GUESSED];

    int count;
    struct candidate candidates[SHORTLIST];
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

static void find_neighbours(struct search *search) {
    struct near_group near[NEAR_GROUPS];
    int count = find_near_groups(search, near);
    for (int index = 0; index < count; index++) {
        const struct rk_group *group = near[index].group;
        size_t above = rk_group_find_entry(group, search->place->varying);
        for (size_t step = 0; step < (index == 0 ? 2U : 1U); step++) {
            if (above + step < group->count)
                search->neighbours[search->neighbour_count++] = &group->entries[above + step];
            if (step < above)
                search->neighbours[search->neighbour_count++] = &group->entries[above - step - 1];
        }
    }
}

static int count_entries(const struct search *search) {
    return search->neighbour_count + (int)(search->end - search->first);
}

static const struct rk_entry *entry_at(const struct search *search, int index) {
    return index < search->neighbour_count
               ? search->neighbours[index]
               : search->shelf->repertoire.items[search->first + (size_t)(index - search->neighbour_count)];
}

static float doubt_of(const struct search *search, const struct rk_entry *entry) {
    float distance = fixed_distance(entry->place.log_fixed, search->place) +
                     fabsf(entry->place.log_varying - search->place->log_varying);
    float doubt = search->shelf->model->origin == RK_FITTED ? fitted_doubt : estimated_doubt;
    return 1 + doubt * distance / (distance + evidence_reach);
}

static struct rk_config config_of(const struct candidate *candidate) {
    struct rk_config config = candidate->entry->row->config;
    if (candidate->entry->split_parameter >= 0)
        config.value[candidate->entry->split_parameter] = candidate->tiling.split_k;
    return config;
}

static void set_score(const struct search *search, struct candidate *candidate) {
    double time_us = rk_predict(search->shelf->model, candidate->entry->row->config.kernel, &candidate->tiling,
                                &search->shelf->table.target);
    candidate->score = candidate->doubt * (time_us > 0 ? time_us : 1);
}

/* Halves the split factor until the kernel takes it within the workspace limit, or else rules the candidate out. */
static bool describe(const struct search *search, struct candidate *candidate) {
    struct rk_schedule schedule;
    if (candidate->entry->row->wrong_elsewhere &&
        memcmp(&candidate->entry->row->problem, search->problem, sizeof *search->problem) != 0) {
        candidate->score = INFINITY;
        return false;
    }
    for (;;) {
        struct rk_config config = config_of(candidate);
        if (rk_describe(search->problem, &config, &search->shelf->table.target, NULL, &schedule, NULL) &&
            schedule.workspace_bytes <= search->workspace_limit)
            break;
        if (candidate->entry->split_parameter < 0 || candidate->tiling.split_k / 2 < candidate->entry->least_split) {
            candidate->score = INFINITY;
            return false;
        }
        candidate->tiling.split_k /= 2;
    }
    candidate->tiling = schedule.tiling.tile_k ? schedule.tiling : candidate->tiling;
    candidate->workspace_bytes = schedule.workspace_bytes;
    return true;
}

static bool can_split(const struct candidate *candidate) {
    return candidate->tiling.tile_k && candidate->entry->split_parameter >= 0;
}

static struct candidate candidate_of(const struct rk_entry *entry, double doubt) {
    return (struct candidate){entry, ROUGH, doubt, doubt, entry->tiling, 0};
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

static void note_guess(struct search *search, int index, const struct rk_guesses *guesses, size_t lane) {
    search->guess_us[index] = guesses[lane / RK_SKETCH_LANES].time_us[lane % RK_SKETCH_LANES];
    search->splits[index] = guesses[lane / RK_SKETCH_LANES].splits[lane % RK_SKETCH_LANES];
}

static void guess_times(struct search *search) {
    struct rk_guesses guesses[MAX_GUESSED / RK_SKETCH_LANES + 1];
    const struct rk_sketches *sketches = search->shelf->sketches;
    size_t block = search->first / RK_SKETCH_LANES, skipped = block * RK_SKETCH_LANES;
    rk_sketches_guess(sketches + block, (search->end - skipped + RK_SKETCH_LANES - 1) / RK_SKETCH_LANES, &search->sizes,
                      guesses);
    for (size_t place = search->first; place < search->end; place++)
        note_guess(search, search->neighbour_count + (int)(place - search->first), guesses, place - skipped);
    for (int index = 0; index < search->neighbour_count; index++) {
        size_t twin = search->neighbours[index]->twin;
        if (twin >= search->first && twin < search->end) {
            note_guess(search, index, guesses, twin - skipped);
            continue;
        }
        struct rk_guesses own;
        rk_sketches_guess(sketches + twin / RK_SKETCH_LANES, 1, &search->sizes, &own);
        note_guess(search, index, &own, twin % RK_SKETCH_LANES);
    }
}

static void price_roughly(const struct search *search, struct candidate *candidate, bool splits) {
    const struct rk_entry *entry = candidate->entry;
    struct rk_tiling *tiling = &candidate->tiling;
    if (!tiling->tile_k)
        return;
    tiling->m = search->sizes.m;
    tiling->n = search->sizes.n;
    tiling->k = search->sizes.k;
    tiling->batch = search->sizes.batch;
    tiling->copied_bytes = search->sizes.copied_bytes;
    if (can_split(candidate))
        candidate->score *=
            rk_split_roughly(entry->constants, tiling, &search->shelf->table.target, splits ? entry->most_split : 1);
    else
        set_score(search, candidate);
}

/* Makes the best of the remaining entries the candidates; false if none remains. */
static bool draw_shortlist(struct search *search) {
    struct {
        int index;
        float doubt, score;
    } best[SHORTLIST + 1], next;
    int count = 0, entries = count_entries(search);
    float bar = INFINITY;
    for (next.index = 0; next.index < entries; next.index++) {
        if (!(search->guess_us[next.index] < bar))
            continue;
        next.doubt = doubt_of(search, entry_at(search, next.index));
        next.score = next.doubt * search->guess_us[next.index];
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
            is_new &= search->candidates[other].entry->twin != entry->twin;
        search->guess_us[best[rank].index] = INFINITY;
        if (is_new) {
            search->candidates[search->count] = candidate_of(entry, best[rank].doubt);
            price_roughly(search, &search->candidates[search->count++], search->splits[best[rank].index]);
        }
    }
    return count > 0;
}

static void choose_split(const struct search *search, struct candidate *candidate) {
    const struct rk_entry *entry = candidate->entry;
    const struct rk_target *target = &search->shelf->table.target;
    candidate->stage = SPLIT;
    if (!can_split(candidate))
        return;
    if (rk_prices_splits(search->shelf->model, target)) {
        candidate->score = candidate->doubt * rk_split_finely(entry->constants, &candidate->tiling, target,
                                                              entry->most_split, candidate->score / candidate->doubt);
        return;
    }
    candidate->tiling.split_k =
        rk_choose_split(search->shelf->model, entry->row->config.kernel, &candidate->tiling, target, entry->most_split);
    /* Published constants take long over a factor, so they are asked for the winner's only, and cannot unseat it. */
    if (search->shelf->model->origin == RK_NO_MODEL)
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
    int finalists = rk_prices_splits(search->shelf->model, &search->shelf->table.target) ? FINALISTS : 0;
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
            (best->tiling.split_k != assumed.split_k || best->tiling.copied_bytes != assumed.copied_bytes))
            set_score(search, best);
    }
    return best;
}

bool rk_choose(const struct rk_shelf *shelf, const struct rk_problem *problem, const struct rk_place *place,
               size_t workspace_limit, struct rk_choice *choice) {
    struct search search; /* Too large to zero. */
    size_t count;
    search.shelf = shelf;
    search.problem = problem;
    search.place = place;
    search.workspace_limit = workspace_limit;
    search.neighbour_count = 0;
    search.first = rk_shelf_repertoire(shelf, place, MAX_GUESSED, &count);
    search.end = search.first + count;
    if (count == 0)
        return false;
    find_neighbours(&search);
    find_sizes(&search);
    guess_times(&search);
    const struct candidate *best = NULL;
    while (!best && draw_shortlist(&search))
        best = narrow(&search);
    if (!best)
        return false;
    const struct rk_entry *entry = best->entry;
    double time_us = rk_predict(shelf->model, entry->row->config.kernel, &best->tiling, &shelf->table.target);
    if (entry->predicted_us > 0 && entry->row->evidence.time_us > 0)
        time_us *= entry->row->evidence.time_us / entry->predicted_us;
    *choice = (struct rk_choice){entry, config_of(best), best->workspace_bytes, time_us};
    return true;
}

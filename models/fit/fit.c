/* Chooses the samples, and fits each kernel: to three quarters of the shapes in turn, for judging, and then to all. */
#include "models/fit/fit.h"

#include "core/base/numbers.h"
#include "models/fit/solve.h"

#include <math.h>
#include <stdlib.h>

enum {
    FOLDS = 4,
    LEAST_SHAPES = FOLDS,
    LEAST_SAMPLES = 48,
    LEAST_SPLIT = 4, /* Samples with a split factor above 1: without them the reduction's cost would be a guess. */
    LEAST_QUOTA = 12 /* With more shapes than can each have this many samples, some shapes are left out. */
};

struct tally {
    size_t shapes, samples;
    bool lacks_splits, is_enough;
};

static struct tally tally_of(const struct rk_dataset *data, const struct rk_kernel *kernel) {
    struct tally tally = {0};
    size_t split = 0;
    for (size_t index = 0; index < data->shapes.count; index++) {
        const struct rk_shape *shape = &data->shapes.items[index];
        size_t before = tally.samples;
        for (const struct rk_sample *sample = shape->samples; sample < shape->samples + shape->count; sample++) {
            tally.samples += sample->kernel == kernel;
            split += sample->kernel == kernel && sample->tiling.split_k > 1;
        }
        tally.shapes += tally.samples > before;
    }
    tally.lacks_splits = split < LEAST_SPLIT && rk_split_parameter(kernel) >= 0;
    tally.is_enough = tally.shapes >= LEAST_SHAPES && tally.samples >= LEAST_SAMPLES && !tally.lacks_splits;
    return tally;
}

struct selection {
    const struct rk_kernel *kernel;
    const struct rk_target *target;
    const struct rk_constants *constants;
    size_t quota; /* For each shape. */
    struct rk_observation *observations;
    size_t count;
};

/* Draws `quota` of `count` ranks, from the whole range but more densely from the first. `drawn` have been so far. */
static bool is_drawn(size_t rank, size_t count, size_t quota, size_t drawn) {
    double share = (double)drawn / (double)quota;
    return drawn < quota && (count <= quota || (double)rank >= share * share * (double)count);
}

static bool is_eligible(const struct selection *selection, const struct rk_sample *sample) {
    return sample->kernel == selection->kernel && (sample->on_curve || !sample->is_duplicate);
}

/* Up to half of the quota goes to the split curve. */
static void select_from(struct selection *selection, const struct rk_shape *shape) {
    size_t counts[2] = {0}, ranks[2] = {0}, drawn[2] = {0}, first = selection->count;
    for (size_t index = 0; index < shape->count; index++)
        counts[shape->samples[index].on_curve] += is_eligible(selection, &shape->samples[index]);
    size_t quotas[2] = {0, (size_t)rk_min((int64_t)counts[1], (int64_t)selection->quota / 2)};
    quotas[0] = selection->quota - quotas[1];
    for (const struct rk_sample *sample = shape->samples; sample < shape->samples + shape->count; sample++) {
        int part = sample->on_curve;
        if (!is_eligible(selection, sample) || !is_drawn(ranks[part]++, counts[part], quotas[part], drawn[part]))
            continue;
        drawn[part]++;
        struct rk_observation *observation = &selection->observations[selection->count];
        for (int launch = 0; launch < (sample->tiling.next_k ? 2 : 1); launch++)
            rk_cost_count(selection->constants, &sample->tiling, selection->target, launch,
                          &observation->counts[launch]);
        observation->log_time = log(sample->time_us);
        observation->starts_shape = selection->count++ == first;
        observation->on_curve = sample->on_curve;
    }
}

struct plan {
    const struct rk_model *start;
    size_t most_samples;
    bool cautious; /* Stay near the start even if that is only the estimates. */
};

/* Leaves out the shapes of one fold, or none if `fold` is FOLDS. */
static bool fit_kernel(const struct rk_dataset *data, const struct plan *plan, const struct rk_kernel *kernel,
                       size_t fold, struct rk_model *model, rocke_error *error) {
    const struct tally tally = tally_of(data, kernel);
    if (!tally.is_enough)
        return true;
    struct rk_constants constants = *rk_model_constants(model, kernel);
    bool trusted = plan->cautious || rk_model_constants(model, kernel) != &model->estimated;
    struct selection selection = {.kernel = kernel, .target = &data->target, .constants = &constants};
    size_t most_samples = (size_t)rk_min((int64_t)plan->most_samples, (int64_t)(tally.samples * tally.shapes));
    selection.quota = (size_t)rk_max((int64_t)(most_samples / tally.shapes), LEAST_QUOTA);
    size_t room = (size_t)rk_min((int64_t)(most_samples + selection.quota), (int64_t)tally.samples);
    if (!(selection.observations = rk_allocate(room * sizeof *selection.observations, error)))
        return false;
    for (size_t index = 0; index < data->shapes.count && selection.count < most_samples; index++)
        if (index % FOLDS != fold)
            select_from(&selection, &data->shapes.items[index]);
    bool ok = rk_solve(selection.observations, selection.count, trusted, &constants, error) &&
              rk_model_set(model, kernel->name, &constants, error);
    free(selection.observations);
    return ok;
}

static bool fit_folds(const struct rk_dataset *data, const struct plan *plan, struct rk_fit *fit, rocke_error *error) {
    struct rk_model models[FOLDS + 1];
    for (size_t fold = 0; fold <= FOLDS; fold++) {
        models[fold] = *plan->start;
        for (const struct rk_kernel *const *kernel = data->family->kernels; *kernel; kernel++)
            if (!fit_kernel(data, plan, *kernel, fold, &models[fold], error))
                return false;
    }
    *fit =
        (struct rk_fit){.model = models[FOLDS], .shapes = (int)data->shapes.count, .samples = (int)data->samples.count};
    return rk_judge(data, models, FOLDS, &fit->held_out, error);
}

bool rk_fit(const struct rk_dataset *data, const struct rk_model *start, size_t most_samples, struct rk_fit *fit,
            rocke_error *error) {
    struct plan plan = {.start = start, .most_samples = most_samples};
    struct tally most = {0};
    for (const struct rk_kernel *const *kernel = data->family->kernels; *kernel && !most.is_enough; kernel++) {
        const struct tally tally = tally_of(data, *kernel);
        most = tally.is_enough || tally.samples > most.samples ? tally : most;
    }
    if (!most.is_enough)
        return rk_fail(error, ROCKE_REJECTED,
                       "too little data for a cost model: it takes %d times of one kernel on %d shapes, and there are "
                       "%zu on %zu; tune more shapes%s",
                       LEAST_SAMPLES, LEAST_SHAPES, most.samples, most.shapes,
                       most.lacks_splits ? ", some with a long K, since too few times have K split" : "");
    struct rk_judgement before;
    if (!rk_judge(data, start, 1, &before, error) || !fit_folds(data, &plan, fit, error))
        return false;
    /* A fit that predicts worse than the estimates has followed noise, or too few shapes. */
    plan.cautious = start->origin != RK_FITTED && fit->held_out.time_error > before.time_error;
    return !plan.cautious || fit_folds(data, &plan, fit, error);
}

/* Measures a model's error and regret, beside the regret of the two rules of thumb. */
#include "models/fit/judge.h"

#include "models/cost.h"

#include <gsl/gsl_sort.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <stdlib.h>

/* A pick takes the point of a split curve for which this is least. */
static double split_key(const struct rk_model *model, const struct rk_sample *sample, const struct rk_target *target,
                        enum rk_pick pick) {
    const struct rk_tiling *tiling = &sample->tiling;
    if (pick == RK_PICK_SPLIT)
        return rk_cost(rk_model_split_constants(model, sample->kernel), tiling, target);
    int wanted = pick == RK_PICK_BY_DEPTH ? rk_split_by_depth(tiling) : rk_split_to_fill(tiling, target);
    return fabs(log((double)tiling->split_k / wanted));
}

/* 0 if there is no choice. A tie goes to the slower, since the order of the samples would otherwise give the answer. */
static double regret_of(const struct rk_model *model, const struct rk_shape *shape, const struct rk_target *target,
                        enum rk_pick pick) {
    double best_us = 0, picked_us = 0, least = INFINITY;
    int choices = 0;
    for (const struct rk_sample *sample = shape->samples; sample < shape->samples + shape->count; sample++) {
        if (pick == RK_PICK_TILING ? sample->is_duplicate : !sample->on_curve)
            continue;
        double key = pick == RK_PICK_TILING ? rk_predict(model, sample->kernel, &sample->tiling, target)
                                            : split_key(model, sample, target, pick);
        best_us = choices++ ? best_us : sample->time_us;
        if (key <= least) {
            least = key;
            picked_us = sample->time_us;
        }
    }
    return choices > 1 ? picked_us / best_us : 0;
}

static struct rk_regret summarise(double *regrets, size_t count) {
    if (count == 0)
        return (struct rk_regret){0, NAN, NAN, NAN};
    double sum = 0;
    for (size_t index = 0; index < count; index++)
        sum += log(regrets[index]);
    gsl_sort(regrets, 1, count);
    return (struct rk_regret){(int)count, exp(sum / (double)count),
                              gsl_stats_quantile_from_sorted_data(regrets, 1, count, 0.9), regrets[count - 1]};
}

bool rk_judge(const struct rk_dataset *data, const struct rk_model *models, size_t model_count,
              struct rk_judgement *judgement, rocke_error *error) {
    double *values = calloc(data->samples.count + 1, sizeof *values);
    if (!values)
        return rk_out_of_memory(error);
    *judgement = (struct rk_judgement){.shapes = (int)data->shapes.count};
    for (enum rk_pick pick = 0; pick < RK_PICK_COUNT; pick++) {
        size_t count = 0;
        for (size_t index = 0; index < data->shapes.count; index++) {
            values[count] = regret_of(&models[index % model_count], &data->shapes.items[index], &data->target, pick);
            count += values[count] > 0;
        }
        judgement->regret[pick] = summarise(values, count);
    }
    size_t count = 0;
    for (size_t index = 0; index < data->shapes.count; index++)
        for (size_t at = 0; at < data->shapes.items[index].count; at++) {
            const struct rk_sample *sample = &data->shapes.items[index].samples[at];
            double predicted = rk_predict(&models[index % model_count], sample->kernel, &sample->tiling, &data->target);
            values[count++] = fmax(predicted / sample->time_us, sample->time_us / predicted) - 1;
        }
    judgement->time_error = count ? gsl_stats_median(values, 1, count) : 0;
    free(values);
    return true;
}

/* Jansson gives NULL for a number that is not finite, and "o?" turns that into null. */
static json_t *regret_to_json(const struct rk_regret *regret) {
    return json_pack("{si so? so? so?}", "choices", regret->count, "regret_geomean", json_real(regret->geomean),
                     "regret_p90", json_real(regret->p90), "regret_worst", json_real(regret->worst));
}

json_t *rk_judgement_to_json(const struct rk_judgement *judgement) {
    const struct rk_regret *regret = judgement->regret;
    json_t *json = regret_to_json(&regret[RK_PICK_SPLIT]);
    json_t *rest =
        json_pack("{so so so si so?}", "k_over_512_rule", regret_to_json(&regret[RK_PICK_BY_DEPTH]), "fill_device_rule",
                  regret_to_json(&regret[RK_PICK_TO_FILL]), "tiling", regret_to_json(&regret[RK_PICK_TILING]), "shapes",
                  judgement->shapes, "time_error", json_real(judgement->time_error));
    if (json_object_update_new(json, rest) == 0)
        return json;
    json_decref(json);
    return NULL;
}

/* Descends twice. The first pass fits log time. The second adds each
 * shape's regret, which is a staircase and so is smoothed: the pick is taken to be random, and likelier the lower its
 * predicted time. That pass is kept only if it lowers the true regret. */
#include "models/fit/solve.h"

#include "core/base/array.h"
#include "models/fit/descent.h"

#include <math.h>
#include <stdlib.h>

enum { TIME_ITERATIONS = 24, REGRET_ITERATIONS = 10 };

#define RIDGE 0.04 /* Regularisation: moving a constant by a factor of e costs as much as this error in a log time. */
#define TRUSTED_RIDGE 0.5
#define OUTLIER 0.08       /* Errors beyond this count as their size, and not as its square. */
#define SHARED_ERROR 0.6   /* The discount on an error that all of a shape's times share, since it misranks none. */
#define TEMPERATURE 0.02   /* A time that is predicted this much lower is picked e times as often. */
#define REGRET_WEIGHT 0.05 /* For each of a shape's observations. */
#define WORTHWHILE 0.001   /* As a fall in the mean log regret. */

struct problem {
    const struct rk_observation *observations;
    size_t count, shapes;
    bool with_regret;
    double *predicted; /* Logarithms. */
};

static double price(const struct rk_constants *constants, const struct rk_observation *observation) {
    const struct rk_counts *counts = observation->counts;
    return rk_cost_price(constants, counts) + (counts[1].steps > 0 ? rk_cost_price(constants, counts + 1) : 0);
}

static void predict(const struct problem *problem, const struct rk_constants *constants) {
    for (size_t index = 0; index < problem->count; index++)
        problem->predicted[index] = log(price(constants, &problem->observations[index]) + 1e-9);
}

static size_t shape_end(const struct problem *problem, size_t first) {
    size_t end = first + 1;
    while (end < problem->count && !problem->observations[end].starts_shape)
        end++;
    return end;
}

/* The expected log regret of a pick among a shape's observations, or among those on its curve. */
static double regret(const struct problem *problem, size_t first, size_t end, bool on_curve, double temperature) {
    const struct rk_observation *observations = problem->observations;
    double least = INFINITY, fastest = INFINITY, sum = 0, total = 0;
    for (size_t index = first; index < end; index++)
        if (!on_curve || observations[index].on_curve) {
            least = problem->predicted[index] < least ? problem->predicted[index] : least;
            fastest = isinf(fastest) ? observations[index].log_time : fastest;
        }
    for (size_t index = first; index < end; index++) {
        double excess = (problem->predicted[index] - least) / temperature;
        if ((!on_curve || observations[index].on_curve) && excess < 16) {
            double chance = exp(-excess);
            sum += chance * (observations[index].log_time - fastest);
            total += chance;
        }
    }
    return total > 0 ? sum / total : 0;
}

/* Slow candidates count less: it is enough to know that they are slow. */
static void set_time_residuals(const struct problem *problem, size_t first, size_t end, double *residuals) {
    const struct rk_observation *observations = problem->observations;
    double sum = 0, total = 0;
    for (size_t index = first; index < end; index++) {
        double weight = residuals[index] = 1 / (1 + 2 * (observations[index].log_time - observations[first].log_time));
        sum += weight * (problem->predicted[index] - observations[index].log_time);
        total += weight;
    }
    for (size_t index = first; index < end; index++) {
        double miss = problem->predicted[index] - observations[index].log_time - SHARED_ERROR * sum / total;
        residuals[index] *= rk_robust_residual(miss, OUTLIER);
    }
}

/* One for each observation, and then two for each shape. */
static void find_residuals(void *context, const struct rk_constants *constants, double *residuals) {
    const struct problem *problem = context;
    size_t row = problem->count;
    predict(problem, constants);
    for (size_t first = 0, end; first < problem->count; first = end) {
        end = shape_end(problem, first);
        set_time_residuals(problem, first, end, residuals);
        for (int on_curve = 0; on_curve < 2; on_curve++) {
            double expected = problem->with_regret ? regret(problem, first, end, on_curve, TEMPERATURE) : 0;
            residuals[row++] = sqrt(REGRET_WEIGHT * (double)(end - first) * (expected + 0.003));
        }
    }
}

static double true_regret(const struct problem *problem, const struct rk_constants *constants) {
    double sum = 0;
    predict(problem, constants);
    for (size_t first = 0, end; first < problem->count; first = end) {
        end = shape_end(problem, first);
        sum += regret(problem, first, end, false, 1e-9) + regret(problem, first, end, true, 1e-9);
    }
    return sum / (2 * (double)problem->shapes);
}

/* Leaving out the constants of terms that never occur, such as another dtype's, saves their derivatives. */
static void find_free_constants(const struct problem *problem, struct rk_descent *descent) {
    for (int constant = 0; constant < RK_FITTED_CONSTANTS; constant++) {
        struct rk_constants larger = descent->start;
        larger.value[constant] *= 8;
        bool matters = false;
        for (size_t at = 0; at < problem->count && !matters; at++)
            matters = price(&larger, &problem->observations[at]) != price(&descent->start, &problem->observations[at]);
        if (matters)
            descent->free[descent->free_count++] = constant;
    }
}

bool rk_solve(const struct rk_observation *observations, size_t count, bool trusted, struct rk_constants *constants,
              rocke_error *error) {
    struct problem problem = {observations, count, .predicted = rk_allocate((count + 1) * sizeof(double), error)};
    for (size_t index = 0; index < count; index++)
        problem.shapes += observations[index].starts_shape;
    struct rk_descent descent = {.start = *constants,
                                 .ridge = trusted ? TRUSTED_RIDGE : RIDGE,
                                 .residual_count = count + 2 * problem.shapes,
                                 .find_residuals = find_residuals,
                                 .context = &problem};
    find_free_constants(&problem, &descent);
    bool ok = problem.predicted && rk_descend(&descent, TIME_ITERATIONS, constants, error);
    struct rk_constants refined = *constants;
    problem.with_regret = true;
    ok = ok && rk_descend(&descent, REGRET_ITERATIONS, &refined, error);
    if (ok && true_regret(&problem, &refined) < true_regret(&problem, constants) - WORTHWHILE)
        *constants = refined;
    free(problem.predicted);
    return ok;
}

/* Levenberg-Marquardt on the logarithms of the constants, twice. The first pass fits log time. The second adds each
 * shape's regret, which is a staircase and so is smoothed: the pick is taken to be random, and likelier the lower its
 * predicted time. That pass is kept only if it lowers the true regret. */
#include "models/fit/solve.h"

#include <gsl/gsl_errno.h>
#include <gsl/gsl_multifit_nlinear.h>
#include <math.h>
#include <stdlib.h>

enum { TIME_ITERATIONS = 24, REGRET_ITERATIONS = 10, LARGEST_MOVE = 12 /* Of a constant's logarithm. */ };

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
    const struct rk_constants *start;
    int free[RK_FITTED_CONSTANTS]; /* The constants that the observations depend on. */
    size_t free_count;
    double ridge;
    bool with_regret;
    double *predicted; /* Logarithms. */
};

/* GSL takes its finite differences relative to an unknown's size, so the unknowns are kept away from zero. */
static double move_of(const gsl_vector *moves, size_t index) {
    return gsl_vector_get(moves, index) - 2 * LARGEST_MOVE;
}

static struct rk_constants constants_at(const struct problem *problem, const gsl_vector *moves) {
    struct rk_constants constants = *problem->start;
    for (size_t index = 0; index < problem->free_count; index++)
        constants.value[problem->free[index]] *= exp(fmax(fmin(move_of(moves, index), LARGEST_MOVE), -LARGEST_MOVE));
    return constants;
}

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
        residuals[index] *= miss / sqrt(1 + fabs(miss) / OUTLIER);
    }
}

static int find_residuals(const gsl_vector *moves, void *context, gsl_vector *result) {
    const struct problem *problem = context;
    struct rk_constants constants = constants_at(problem, moves);
    double *residuals = problem->predicted + problem->count;
    size_t row = 0;
    predict(problem, &constants);
    for (size_t first = 0, end; first < problem->count; first = end) {
        end = shape_end(problem, first);
        set_time_residuals(problem, first, end, residuals);
        for (size_t index = first; index < end; index++)
            gsl_vector_set(result, row++, residuals[index]);
        for (int on_curve = 0; on_curve < 2; on_curve++) {
            double expected = problem->with_regret ? regret(problem, first, end, on_curve, TEMPERATURE) : 0;
            gsl_vector_set(result, row++, sqrt(REGRET_WEIGHT * (double)(end - first) * (expected + 0.003)));
        }
    }
    for (size_t index = 0; index < problem->free_count; index++)
        gsl_vector_set(result, row++, problem->ridge * move_of(moves, index));
    return GSL_SUCCESS;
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
static void find_free_constants(struct problem *problem) {
    for (int constant = 0; constant < RK_FITTED_CONSTANTS; constant++) {
        struct rk_constants larger = *problem->start;
        larger.value[constant] *= 8;
        bool matters = false;
        for (size_t at = 0; at < problem->count && !matters; at++)
            matters = price(&larger, &problem->observations[at]) != price(problem->start, &problem->observations[at]);
        if (matters)
            problem->free[problem->free_count++] = constant;
    }
}

/* Improves `moves`. A pass that stops early, for want of progress or of iterations, still ends at its best point. */
static void descend(struct problem *problem, gsl_multifit_nlinear_workspace *workspace, size_t iterations,
                    gsl_vector *moves) {
    gsl_multifit_nlinear_fdf function = {
        .f = find_residuals, .n = workspace->f->size, .p = moves->size, .params = problem};
    int reason;
    gsl_multifit_nlinear_init(moves, &function, workspace);
    gsl_multifit_nlinear_driver(iterations, 1e-4, 1e-8, 0, NULL, NULL, &reason, workspace);
    gsl_vector_memcpy(moves, gsl_multifit_nlinear_position(workspace));
}

bool rk_solve(const struct rk_observation *observations, size_t count, bool trusted, struct rk_constants *constants,
              rocke_error *error) {
    struct rk_constants start = *constants;
    struct problem problem = {observations, count, .start = &start, .ridge = trusted ? TRUSTED_RIDGE : RIDGE};
    for (size_t index = 0; index < count; index++)
        problem.shapes += observations[index].starts_shape;
    find_free_constants(&problem);
    if (problem.free_count == 0)
        return true;

    gsl_set_error_handler_off(); /* It would abort. */
    gsl_multifit_nlinear_parameters method = gsl_multifit_nlinear_default_parameters();
    method.scale = gsl_multifit_nlinear_scale_levenberg; /* Logarithms need no scaling. */
    method.solver = gsl_multifit_nlinear_solver_cholesky;
    gsl_multifit_nlinear_workspace *workspace = gsl_multifit_nlinear_alloc(
        gsl_multifit_nlinear_trust, &method, count + 2 * problem.shapes + problem.free_count, problem.free_count);
    problem.predicted = calloc(2 * count, sizeof *problem.predicted);
    bool ok = workspace && problem.predicted;
    if (ok) {
        double values[RK_FITTED_CONSTANTS] = {0};
        gsl_vector_view moves = gsl_vector_view_array(values, problem.free_count);
        gsl_vector_set_all(&moves.vector, 2 * LARGEST_MOVE);
        descend(&problem, workspace, TIME_ITERATIONS, &moves.vector);
        *constants = constants_at(&problem, &moves.vector);
        problem.with_regret = true;
        descend(&problem, workspace, REGRET_ITERATIONS, &moves.vector);
        struct rk_constants refined = constants_at(&problem, &moves.vector);
        if (true_regret(&problem, &refined) < true_regret(&problem, constants) - WORTHWHILE)
            *constants = refined;
    }
    gsl_multifit_nlinear_free(workspace);
    free(problem.predicted);
    return ok || rk_out_of_memory(error);
}

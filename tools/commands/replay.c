/* rocke-tune replay: runs the search on a recorded space, telling it a row's time only once it has picked that row. */
#include "tools/columns.h"
#include "tools/command.h"
#include "tuner/search/recorded.h"
#include "tuner/search/search.h"

#include <math.h>

enum { DEFAULT_EVALUATIONS = 100 };

struct settings {
    int64_t evaluations, seed;
    const char *strategy;
};

static const struct command_option options[] = {
    {"evals", OPTION_COUNT, AT(evaluations), "N", "The rows to visit (default: 100)."},
    {"seed", OPTION_NATURAL, AT(seed), "S", "The same seed gives the same order (default: 0)."},
    {"strategy", OPTION_TEXT, AT(strategy), "NAME", "guided (the default), exhaustive or random."},
    {0},
};

struct replay {
    json_t *order;
    struct rk_text progress;
    size_t visited, best_row;
    double best_time, optimum; /* Infinite while there is none. */
};

static bool visit_rows(const struct rk_recorded *space, const struct settings *settings, struct replay *replay,
                       rocke_error *error) {
    struct rk_search_setup setup = {space->configs, space->count, .seed = (uint64_t)settings->seed};
    if (settings->strategy && !rk_strategy_parse(settings->strategy, &setup.strategy, error))
        return false;
    struct rk_search *search = rk_search_create(&setup, error);
    size_t evaluations = settings->evaluations ? (size_t)settings->evaluations : DEFAULT_EVALUATIONS, row;
    bool ok = search != NULL;
    rk_text_printf(&replay->progress, "evaluation\trow\ttime\tof the optimum\n");
    while (ok && replay->visited < evaluations && rk_search_ask(search, NULL, NULL, &row)) {
        double time = space->times[row];
        rk_search_tell(search, row, time);
        replay->visited++;
        ok = json_array_append_new(replay->order, json_integer((json_int_t)row)) == 0 || rk_out_of_memory(error);
        if (time > 0 && time < replay->best_time) {
            replay->best_time = time;
            replay->best_row = row;
            rk_text_printf(&replay->progress, "%zu\t%zu\t%g\t%.3f\n", replay->visited, row, time,
                           replay->optimum / time);
        }
    }
    rk_search_free(search);
    return ok;
}

static int report(const struct rk_recorded *space, struct replay *replay, bool json, rocke_error *error) {
    bool found = isfinite(replay->best_time);
    double fraction = found ? replay->optimum / replay->best_time : 0;
    if (json)
        return command_print_json(json_pack("{sI so so sf sO}", "rows", (json_int_t)space->count, "best_row",
                                            found ? json_integer((json_int_t)replay->best_row) : json_null(),
                                            "best_time", found ? json_real(replay->best_time) : json_null(),
                                            "fraction_of_optimum", fraction, "order", replay->order),
                                  EXIT_FINE, error);
    columns_print(stdout, &replay->progress, "rrrr");
    printf("%zu of %zu rows reached %.3f of the optimum's speed.\n", replay->visited, space->count, fraction);
    return EXIT_FINE;
}

static int run(const struct invocation *invocation, rocke_error *error) {
    struct rk_recorded space;
    struct replay replay = {.order = json_array(), .best_time = INFINITY, .optimum = INFINITY};
    bool ok = rk_recorded_read(invocation->operands.items[0], &space, error);
    for (size_t row = 0; ok && row < space.count; row++)
        replay.optimum = space.times[row] > 0 ? fmin(replay.optimum, space.times[row]) : replay.optimum;
    ok = ok && visit_rows(&space, invocation->settings, &replay, error);
    int code = ok ? report(&space, &replay, invocation->json, error) : command_failed(error);
    json_decref(replay.order);
    rk_text_free(&replay.progress);
    rk_recorded_free(&space);
    return code;
}

const struct command replay_command = {
    .name = "replay",
    .operands = "FILE.csv",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Runs the search on a recorded space.",
    .example = "rocke-tune replay space.csv --evals 50 --seed 1",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

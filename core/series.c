/* Moves a problem along its series. */
#include "core/series.h"

#include "core/base/hash.h"
#include "core/record.h"

uint64_t rk_series_key(const struct rk_problem *problem) {
    struct rk_problem brief = rk_problem_without_defaults(problem);
    brief.value[0] = 0;
    return rk_hash(&brief, sizeof brief, 0);
}

bool rk_problem_resize(const struct rk_problem *problem, int64_t size, struct rk_problem *resized, rocke_error *error) {
    *resized = rk_problem_without_defaults(problem);
    resized->value[0] = size;
    return rk_problem_complete(resized, error);
}

struct rk_field rk_range_field(const struct rk_problem *problem) {
    return (struct rk_field){"range_from", RK_INTEGER, 0, 1, rk_first_size(problem), NULL};
}

/* Changes one field at a time, and keeps each change that the family accepts. */
#include "tuner/selftest/problems.h"

#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "kernels/gemm/gemm.h"

enum { MOST_BYTES = 96 << 20, SMALL_RANGE = 64 };

/* Just under, on and just over the sizes of tiles, and a few that take many tiles or slices. */
static const int64_t ragged_sizes[] = {1,   2,   3,   7,   9,   15,  17,  31,   33,   63,   65,   100,
                                       127, 129, 191, 255, 257, 385, 511, 1001, 2049, 4099, 20011};
static const int64_t even_sizes[] = {8,   16,  24,  40,  64,   72,   128,  136,  160,  200,
                                     256, 288, 384, 520, 1024, 1120, 2056, 2880, 4104, 32776};

int64_t rk_rng_below(struct rk_rng *rng, int64_t count) {
    rng->draws++;
    return (int64_t)(rk_hash(&rng->draws, sizeof rng->draws, rng->seed) % (uint64_t)rk_max(count, 1));
}

static bool is_dtype(const struct rk_family *family, int index) {
    return index == rk_field_find(family->fields, family->field_count, "dtype");
}

bool rk_problem_plain(const struct rk_family *family, rocke_dtype dtype, const char *shape, struct rk_problem *problem,
                      rocke_error *error) {
    *problem = (struct rk_problem){.family = family};
    for (int index = 0; index < family->field_count; index++) {
        const struct rk_field *field = &family->fields[index];
        if (field->flags & RK_IN_SHAPE)
            problem->value[index] = rk_max(field->minimum, rk_min(256, field->maximum));
        else if (is_dtype(family, index))
            problem->value[index] = dtype;
    }
    return (!shape || rk_problem_parse_shape(problem, shape, error)) && rk_problem_complete(problem, error);
}

bool rk_problem_widen_a(struct rk_problem *problem) {
    if (problem->family != &rk_gemm || problem->value[GEMM_DTYPE] != ROCKE_MXFP4)
        return false;
    problem->value[GEMM_DTYPE] = ROCKE_BF16;
    return rk_problem_complete(problem, NULL);
}

/* `given` is not completed, so that the other fields' defaults follow a change. */
static void try_value(struct rk_problem *given, int index, int64_t value) {
    struct rk_problem trial = *given;
    trial.value[index] = value;
    if (rk_problem_complete(&trial, NULL))
        given->value[index] = value;
}

static int64_t other_value(const struct rk_problem *given, int index, bool even, struct rk_rng *rng) {
    const struct rk_field *field = &given->family->fields[index];
    int64_t choices = 0;
    if (field->kind == RK_CHOICE) {
        while (field->choices[choices])
            choices++;
        /* The first few are the likeliest to go with the rest. */
        return rk_rng_below(rng, rk_rng_below(rng, 2) ? rk_min(choices, 4) : choices);
    }
    if (field->maximum < SMALL_RANGE)
        return field->maximum > 2 ? INT64_C(1) << rk_rng_below(rng, 5) : field->maximum;
    if (field->minimum < 0 && rk_rng_below(rng, 3) == 0)
        return field->minimum;
    /* A count or a stride: a little more than its default. */
    struct rk_problem completed = *given;
    rk_problem_complete(&completed, NULL);
    int64_t step = even && completed.value[index] > 1 ? 8 : 1;
    return completed.value[index] + step * (1 + rk_rng_below(rng, 3));
}

static struct rk_problem keep_fields(const struct rk_problem *problem, unsigned flags) {
    struct rk_problem given = {.family = problem->family};
    for (int index = 0; index < problem->family->field_count; index++) {
        unsigned own = problem->family->fields[index].flags;
        if ((own & flags && !(own & RK_DERIVED)) || is_dtype(problem->family, index))
            given.value[index] = problem->value[index];
    }
    return given;
}

struct rk_problem rk_problem_variant(const struct rk_problem *plain, struct rk_rng *rng) {
    const struct rk_family *family = plain->family;
    struct rk_problem given = keep_fields(plain, RK_IN_SHAPE);
    /* With bf16 as A, B's type decides which code runs, so it stays. */
    int kept = family == &rk_gemm && plain->value[GEMM_DTYPE] == ROCKE_BF16 ? GEMM_DTYPE_B : -1;
    if (kept >= 0)
        given.value[kept] = plain->value[kept];
    for (int index = 0; index < family->field_count; index++)
        if ((family->fields[index].flags & (RK_COMPILED | RK_DERIVED | RK_IN_SHAPE)) == RK_COMPILED &&
            !is_dtype(family, index) && index != kept &&
            rk_rng_below(rng, 5) < (family->fields[index].flags & RK_SHOWN ? 5 : 2))
            try_value(&given, index, other_value(&given, index, false, rng));
    rk_problem_complete(&given, NULL);
    return given;
}

struct rk_problem rk_problem_enlarge(const struct rk_problem *variant, int proportions) {
    static const int64_t sizes[][3] = {{4096, 4096, 4096}, {16, 4096, 4096},  {384, 7168, 2304},
                                       {64, 64, 65536},    {1, 28672, 1024},  {96, 1280, 8192},
                                       {512, 16, 500000},  {1000, 1000, 513}, {48, 2112, 7168}};
    struct rk_problem given = keep_fields(variant, RK_IN_SHAPE | RK_COMPILED);
    for (int index = 0, axis = 0; index < variant->family->field_count; index++)
        if (variant->family->fields[index].flags & RK_IN_SHAPE)
            try_value(&given, index, sizes[proportions % RK_COUNT(sizes)][axis++ % RK_COUNT(*sizes)]);
    rk_problem_complete(&given, NULL);
    return given;
}

bool rk_problem_vary(const struct rk_problem *variant, bool keep_shape, double most_flops, struct rk_rng *rng,
                     struct rk_problem *problem) {
    const struct rk_family *family = variant->family;
    bool even = rk_rng_below(rng, 2);
    *problem = keep_fields(variant, RK_IN_SHAPE | RK_COMPILED);
    for (int index = 0; index < family->field_count && !keep_shape; index++)
        if (family->fields[index].flags & RK_IN_SHAPE)
            try_value(problem, index,
                      even || rk_rng_below(rng, 3) == 0 ? even_sizes[rk_rng_below(rng, RK_COUNT(even_sizes))]
                                                        : ragged_sizes[rk_rng_below(rng, RK_COUNT(ragged_sizes))]);
    for (int index = 0; index < family->field_count; index++)
        if (!(family->fields[index].flags & (RK_IN_SHAPE | RK_COMPILED | RK_DERIVED)) && !is_dtype(family, index) &&
            rk_rng_below(rng, 4) == 0)
            try_value(problem, index, other_value(problem, index, even, rng));
    return rk_problem_complete(problem, NULL) &&
           (keep_shape || (family->flops(problem) <= most_flops && rk_problem_bytes(problem) <= MOST_BYTES));
}

/* The host half of the norm kernel that holds rows in registers. */
#include "core/base/numbers.h"
#include "kernels/norm/norm.h"

enum { TEAM, CHUNKS, TEAMS, EARLY_WEIGHTS, PREFETCH };
enum { MAX_THREADS = 1024, LARGE_TEAM = 512, OTHER_REGISTERS = 24 };
enum { MEMORY_CYCLES = 600, CACHE_CYCLES = 300, LDS_CYCLES = 20 }; /* Typical latencies; a fit scales them. */

static const struct rk_field parameters[] = {
    [TEAM] = {"team", RK_INTEGER, RK_COMPILED, 1, MAX_THREADS, NULL},
    [CHUNKS] = {"chunks", RK_INTEGER, RK_COMPILED, 1, 16, NULL},
    [TEAMS] = {"teams", RK_INTEGER, RK_COMPILED, 1, MAX_THREADS, NULL},
    [EARLY_WEIGHTS] = {"early_weights", RK_INTEGER, RK_COMPILED, 0, 1, NULL},
    [PREFETCH] = {"prefetch", RK_INTEGER, 0, 0, 1, NULL},
};

static const struct rk_size sizes[] = {{"registers", 0, "chunks early_weights residual kind"}, {0}};

/* A thread holds its chunks of x, of the residual and, if they are loaded early, of the weights and the bias. */
static int count_registers(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                           const struct rk_size *size) {
    (void)arch, (void)size;
    int vectors = config->value[EARLY_WEIGHTS] * (problem->value[NORM_KIND] == NORM_LAYER ? 2 : 1);
    return 4 * config->value[CHUNKS] * (1 + (int)problem->value[NORM_RESIDUAL] + vectors) + OTHER_REGISTERS;
}

/* A thread stalls for x unless that was prefetched, for each chunk's weights unless they were loaded early, and in each
 * sum for every wave of its team. What the team does not hold of a row is read a chunk at a time, in every pass. */
static void note_tiling(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                        struct rk_tiling *tiling) {
    const int32_t *value = config->value;
    int sums = problem->value[NORM_KIND] == NORM_LAYER ? 2 : 1;
    int chunk_columns = value[TEAM] * 128 / rk_dtype_bits(problem->value[NORM_DTYPE]);
    *tiling = norm_tiling(problem, value[TEAMS], value[CHUNKS] * chunk_columns);
    tiling->waves = value[TEAM] * value[TEAMS] / arch->wave;
    tiling->registers = count_registers(problem, config, arch, NULL);
    tiling->stall_cycles = !value[PREFETCH] * MEMORY_CYCLES + !value[EARLY_WEIGHTS] * value[CHUNKS] * CACHE_CYCLES +
                           sums * (int)rk_ceil_div(value[TEAM], arch->wave) * LDS_CYCLES;
    tiling->tail_k = chunk_columns / (sums + 1);
    tiling->is_short_lived = true;
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int32_t *value = config->value;
    int team = value[TEAM], threads = team * value[TEAMS], wave = target->arch->wave;
    if (threads > MAX_THREADS || threads % wave || (team % wave && wave % team))
        return rk_fail(error, ROCKE_REJECTED, "a workgroup is whole waves, and a team whole waves or a part of one");
    /* Any team can take any row, but dispatch should pass over one that is meant for far narrower rows. */
    int64_t row_bytes = rk_dtype_bytes(problem->value[NORM_DTYPE], problem->value[NORM_COLS]);
    if (team < LARGE_TEAM && row_bytes > INT64_C(4) * 16 * team * value[CHUNKS])
        return rk_fail(error, ROCKE_REJECTED, "the team holds less than a quarter of a row");
    int64_t groups = rk_ceil_div(problem->value[NORM_ROWS], value[TEAMS]);
    if (groups * threads > UINT32_MAX)
        return rk_fail(error, ROCKE_REJECTED, "there are too many rows for one launch");
    struct norm_arguments arguments = norm_arguments(problem, operands);
    arguments.prefetching_groups = value[PREFETCH] * target->units * (2 * MAX_THREADS / threads);
    rk_schedule_add(schedule, 0, groups, threads, &arguments, sizeof arguments)->overlaps = true;
    note_tiling(problem, config, target->arch, &schedule->tiling);
    return true;
}

const struct rk_kernel rk_norm_held = {
    .name = "held",
    .source = "kernels/norm/held.hip",
    .space = "spaces/norm/held.json",
    .abi = NORM_ABI,
    .functions = {"norm_held"},
    .parameters = parameters,
    .parameter_count = RK_COUNT(parameters),
    .describe = describe,
    .sizes = sizes,
    .find_size = count_registers,
};

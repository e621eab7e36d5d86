/* Finds the tuned problems on either side of an untuned one in M, and compares us with the vendor there. */
#include "library/dispatch/route.h"

#include "core/base/numbers.h"
#include "kernels/gemm/gemm.h"

#include <math.h>
#include <stdlib.h>

enum { SCANNED = 128 }; /* In each direction, so that the work does not grow with the table. */

/* The lead that our tuned kernels must have had for an untuned problem to stay ours. The kernel of a nearby problem is
 * a few percent behind one tuned for this problem. Any other, such as a base kernel, may have two thirds of the speed.
 */
static const float near_lead = 1.05F, far_lead = 1.5F;
static const float most_near_distance = 8;
/* The same for the lead that the cost model predicts, which sees what a part-filled last wave costs. */
static const float predicted_lead = 1.03F;

enum { LOG_N, LOG_K, LOG_M, LOG_BATCH, SIZES };

struct rk_comparison {
    float log_size[SIZES];
    uint64_t variant;
    bool is_aligned;
    float lead;     /* The vendor's time over ours; 0 where its first choice failed our check. */
    float slowness; /* The vendor's time over the least that the problem could take. */
};

static struct rk_comparison place(const struct rk_problem *problem) {
    const int64_t *value = problem->value;
    return (struct rk_comparison){{log2f((float)value[GEMM_N]), log2f((float)value[GEMM_K]),
                                   log2f((float)value[GEMM_M]), log2f((float)value[GEMM_BATCH])},
                                  .variant = rk_problem_class(problem) + (uint64_t)value[GEMM_ALIGNED_AB],
                                  .is_aligned = value[GEMM_ALIGNED_AB] && value[GEMM_ALIGNED_C]};
}

static int by_sizes(const void *left, const void *right) {
    const struct rk_comparison *a = left, *b = right;
    for (int size = 0; size < SIZES; size++)
        if (a->log_size[size] != b->log_size[size])
            return a->log_size[size] < b->log_size[size] ? -1 : 1;
    return (a->variant > b->variant) - (a->variant < b->variant);
}

/* A roofline with a rounded corner, and a launch. */
static double least_us(const struct rk_routes *routes, const struct rk_problem *problem) {
    const double launch_us = 3;
    double width = rk_dtype_bits(problem->value[GEMM_DTYPE]) / 16.0;
    return launch_us + hypot(rk_problem_bytes(problem) * routes->us_per_byte,
                             problem->family->flops(problem) * width * routes->us_per_flop);
}

bool rk_routes_open(struct rk_routes *routes, const struct rk_table *table, rocke_error *error) {
    const struct rk_arch *arch = table->target.arch;
    double flops = (double)rk_arch_fact(arch, "flops_16bit") * (double)rk_arch_fact(arch, "clock_mhz");
    double bytes = 1e3 * (double)rk_arch_fact(arch, "memory_gb_per_s");
    routes->us_per_flop = flops > 0 ? 1 / (flops * table->target.units) : 0;
    routes->us_per_byte = bytes > 0 ? 1 / bytes : 0;
    for (size_t index = 0; index < table->rows.count; index++) {
        const struct rk_row *row = &table->rows.items[index];
        double vendor_us = rk_row_first_choice_us(row);
        bool has_failed = *row->vendor.from.library && !vendor_us;
        if (!has_failed && !(vendor_us && row->evidence.time_us))
            continue;
        struct rk_comparison comparison = place(&row->problem);
        comparison.lead = has_failed ? 0 : (float)(vendor_us / row->evidence.time_us);
        comparison.slowness = (float)(vendor_us / least_us(routes, &row->problem));
        if (!rk_array_append(&routes->comparisons, error, comparison))
            return false;
    }
    if (routes->comparisons.count)
        qsort(routes->comparisons.items, routes->comparisons.count, sizeof(struct rk_comparison), by_sizes);
    return true;
}

void rk_routes_close(struct rk_routes *routes) {
    free(routes->comparisons.items);
}

/* The nearest with at most the problem's M, and the nearest with more. */
struct neighbours {
    const struct rk_comparison *side[2];
    float distance[2];
};

/* In doublings. Other weights count for much, so that a tuned layer answers for its own. */
static float distance_between(const struct rk_comparison *one, const struct rk_comparison *other) {
    float distance = 0;
    for (int size = 0; size < SIZES; size++)
        distance += (size == LOG_M ? 1.0F : 4.0F) * fabsf(one->log_size[size] - other->log_size[size]);
    return distance;
}

/* Which tuned problems may speak for an untuned one. The libraries are several times slower on rows that are not
 * aligned to 16 bytes, so those say nothing of the others. */
enum kinship { SAME_VARIANT, SAME_ALIGNMENT };

static bool speaks_for(const struct rk_comparison *tuned, const struct rk_comparison *own, enum kinship kinship) {
    return kinship == SAME_VARIANT ? tuned->variant == own->variant
                                   : tuned->lead && tuned->is_aligned == own->is_aligned;
}

static bool find_neighbours(const struct rk_routes *routes, const struct rk_comparison *own, enum kinship kinship,
                            struct neighbours *near) {
    const struct rk_comparison *all = routes->comparisons.items;
    int64_t count = (int64_t)routes->comparisons.count, middle = 0;
    for (int64_t step = count; step > 0; step /= 2)
        while (middle + step <= count && by_sizes(&all[middle + step - 1], own) < 0)
            middle += step;
    *near = (struct neighbours){.distance = {INFINITY, INFINITY}};
    for (int64_t at = rk_max(middle - SCANNED, 0); at < rk_min(middle + SCANNED, count); at++) {
        if (!speaks_for(&all[at], own, kinship))
            continue;
        int side = all[at].log_size[LOG_M] > own->log_size[LOG_M];
        float distance = distance_between(&all[at], own);
        if (distance < near->distance[side]) {
            near->side[side] = &all[at];
            near->distance[side] = distance;
        }
    }
    for (int side = 0; side < 2; side++)
        if (!near->side[side]) {
            near->side[side] = near->side[!side];
            near->distance[side] = near->distance[!side];
        }
    return near->side[0] != NULL;
}

/* Between the neighbours' values, nearer to that of the nearer. */
static float blend(const struct neighbours *near, float below, float above) {
    float sum = near->distance[0] + near->distance[1];
    return sum > 0 ? below + (above - below) * near->distance[0] / sum : below;
}

bool rk_routes_to_vendor(const struct rk_routes *routes, const struct rk_problem *problem, double own_us,
                         bool is_base) {
    const struct rk_comparison own = place(problem);
    struct neighbours near;
    bool has_variant = find_neighbours(routes, &own, SAME_VARIANT, &near);
    if (!has_variant && !find_neighbours(routes, &own, SAME_ALIGNMENT, &near))
        return true;
    const struct rk_comparison *below = near.side[0], *above = near.side[1];
    if (!below->lead || !above->lead)
        return false;
    bool is_near = has_variant && !is_base && fminf(near.distance[0], near.distance[1]) <= most_near_distance;
    double vendor_us = least_us(routes, problem) * blend(&near, below->slowness, above->slowness);
    return blend(&near, below->lead, above->lead) < (is_near ? near_lead : far_lead) ||
           vendor_us < predicted_lead * own_us;
}

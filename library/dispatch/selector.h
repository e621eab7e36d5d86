/* All that dispatch knows of one family: its table and model, which rows can run, and their code objects. Once it is
 * open, only the loading of code objects changes it. */
#pragma once

#include "core/base/map.h"
#include "library/dispatch/program.h"
#include "library/tables/intervals.h"
#include "library/tables/store.h"
#include "models/predict.h"
#include "models/quick.h"

#include <math.h>
#include <stdatomic.h>

/* A code object, shared by the rows that it serves. */
struct rk_shipped {
    struct rk_bytes bytes; /* No data if it is missing. */
    atomic_bool loaded;
    struct rk_program program;
};

/* A problem's shape as a point: the base-2 logarithm of each of its family's shape fields. */
struct rk_position {
    int count;
    float log_size[RK_MAX_FIELDS];
};

/* A row of the table. */
struct rk_entry {
    size_t config_index;          /* Among its class's `configs`. */
    const struct rk_field *split; /* The parameter, if the factor can change without compiling; else NULL. */
    struct rk_position position;
    const struct rk_row *row;
    bool is_base;
    bool drops_shortcuts; /* It is borrowed from the class without them; see RK_SHORTCUT. */
    const char *unusable; /* Why it cannot run; NULL if it can. */
    struct rk_shipped *shipped;
    size_t workspace_bytes;
    float predicted_us; /* 0 if its kernel does not describe its work. */
    const struct rk_constants *constants;
    struct rk_tiling tiling; /* Its split factor is set even if the rest is zero. */
};

typedef RK_ARRAY(struct rk_entry *) rk_entries;

/* Winners whose shapes differ only in the first size, sorted by it: one layer at several batch sizes, say. */
struct rk_series {
    struct rk_entry **entries;
    const float *first_sizes;
    size_t count;
    struct rk_position position; /* Of the first. */
};

/* The entries that can run one class of problems (see rk_problem_class), or all that some generic base kernels serve.
 */
struct rk_class {
    rk_entries entries;        /* The table's winners, then its other kernels, and then those that are borrowed. */
    struct rk_entry *borrowed; /* Copies of the `configs` of a class whose kernels serve this one too. */
    size_t winner_count;
    RK_ARRAY(struct rk_series) series; /* Sorted by the second size, then the third, and so on. */
    rk_entries configs; /* One entry for each configuration, split factors aside; sorted by the first size. */
    float *first_sizes; /* Of the winners and then the `configs`, packed for binary searches. */
    struct rk_quick_models *quick; /* Of the `configs`, in their order. */
};

struct rk_selector {
    struct rk_table table;
    struct rk_model model;
    struct rk_entry *entries; /* In the order of rk_table_at. */
    struct rk_intervals intervals;
    size_t unusable_rows;
    bool has_wrong_kernels; /* Some row is wrong_elsewhere. */
    RK_ARRAY(struct rk_class) classes;
    struct rk_map class_index;            /* From the key of a class to an index into `classes`. */
    struct rk_shipped *shipped, *general; /* The latter is NULL if the general kernel cannot run. */
    size_t shipped_count;
};

/* Fills a selector that is zeroed but for its table and model, and that must not move afterwards. It plans for so many
 * `units`. Unless it `launches`, a table without code objects counts as it will once it is bundled. Close the selector
 * even after a failure. */
bool rk_selector_open(struct rk_selector *selector, struct rk_store *store, int units, bool launches,
                      rocke_error *error);
void rk_selector_close(struct rk_selector *selector);

void rk_position_of(const struct rk_problem *problem, struct rk_position *position);

/* The doublings that lead from one shape to the other, in the sizes from `first` on. */
static inline float rk_position_distance(const struct rk_position *one, const struct rk_position *other, int first) {
    float distance = 0;
    for (int size = first; size < one->count; size++)
        distance += fabsf(one->log_size[size] - other->log_size[size]);
    return distance;
}

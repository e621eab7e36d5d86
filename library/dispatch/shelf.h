/* One family's table made ready for dispatch: which rows can run, their code objects, and an order to search them in.
 * Once it is open only the loading of code objects changes it. */
#ifndef RK_SHELF_H
#define RK_SHELF_H

#include "library/dispatch/program.h"
#include "library/tables/store.h"
#include "models/predict.h"
#include "models/sketch.h"

#include <stdatomic.h>

/* A code object, shared by the rows that it serves. */
struct rk_shipped {
    struct rk_bytes bytes; /* No data if it is missing. */
    atomic_bool loaded;
    struct rk_program program;
};

/* A place among a family's shapes. The first size varies at run time, as M does; the others are fixed, as N and K are.
 */
enum { RK_FIXED_SIZES = 4 };
struct rk_place {
    uint64_t class; /* From rk_problem_class. */
    int64_t fixed[RK_FIXED_SIZES], varying;
    float log_fixed[RK_FIXED_SIZES], log_varying; /* To base 2. */
};

/* A row that can run. */
struct rk_entry {
    struct rk_place place;
    const struct rk_row *row;
    struct rk_shipped *shipped;
    size_t workspace_bytes;
    float predicted_us; /* What the model makes of the row; 0 if its kernel is not tiled. */

    /* For adapting the row to another problem. */
    uint64_t curve;          /* From rk_config_curve. */
    struct rk_tiling tiling; /* Its split factor is set even if the kernel is not tiled. */
    const struct rk_constants *constants;
    size_t twin;         /* The place in the repertoire of this entry, or of another with its curve. */
    int split_parameter; /* Negative unless the factor can change without compiling. */
    int least_split, most_split;
};

typedef RK_ARRAY(struct rk_entry) rk_entries;

/* The entries with one class and the same fixed sizes, sorted by the varying one. */
struct rk_group {
    uint64_t class;
    float log_fixed[RK_FIXED_SIZES];
    const struct rk_entry *entries;
    size_t count;
};

struct rk_shelf {
    struct rk_table table;
    const struct rk_model *model;
    struct rk_shipped *general; /* NULL if it cannot run. */
    const char **unusable;      /* For each of the table's rows, NULL or why it cannot run. */
    bool has_wrong_kernels;     /* Some row is wrong_elsewhere. */
    rk_entries spares;
    rk_entries entries;               /* Sorted by class, fixed sizes and varying size. */
    RK_ARRAY(struct rk_group) groups; /* Likewise. */
    /* One row or spare for each configuration, split factors aside; sorted by class and varying size. */
    RK_ARRAY(const struct rk_entry *) repertoire;
    struct rk_sketches *sketches; /* Of the repertoire, in its order. */
    struct rk_shipped *shipped;
    size_t shipped_count;
};

/* Indexes a shelf that is zeroed but for its table and model. Unless it `launches`, a table that is JSON alone
 * counts as it will once it is bundled. Close the shelf even after a failure. */
bool rk_shelf_open(struct rk_shelf *shelf, struct rk_store *store, bool launches, rocke_error *error);
void rk_shelf_close(struct rk_shelf *shelf);

struct rk_place rk_place_of(const struct rk_problem *problem);

/* The index of the first group that does not come before the place, and of the first such entry in a group. */
size_t rk_shelf_find_group(const struct rk_shelf *shelf, const struct rk_place *place);
size_t rk_group_find_entry(const struct rk_group *group, int64_t varying);

/* Where the repertoire has the place's class and is nearest to its varying size: the first of up to `most` entries. */
size_t rk_shelf_repertoire(const struct rk_shelf *shelf, const struct rk_place *place, size_t most, size_t *count);

/* The entry for this very problem, whose place is given; NULL if there is none. */
const struct rk_entry *rk_shelf_find(const struct rk_shelf *shelf, const struct rk_problem *problem,
                                     const struct rk_place *place);

#endif

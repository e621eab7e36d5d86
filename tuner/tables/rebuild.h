/* Compiles the code objects that a table's rows lack, from the rows' stored problems and parameters. */
#pragma once

#include "library/tables/store.h"
#include "tuner/compile/compile.h"

#include <stdatomic.h>

/* What the rebuilding of one or more tables shares. Ready when zeroed. */
struct rk_rebuilder {
    struct rk_compile_pool *pool;        /* Optional; without it, one is opened when first needed... */
    struct rk_compile_options compiling; /* ...with these. */
    const atomic_int *stop;              /* Optional. Once it is set, no more is compiled or checked. */
    bool owns_pool;
    struct rk_text notes; /* For people, a line each. */
    rocke_error failure;  /* Set by the first row that is left without working code. */
};

/* What became of one table's rows. */
struct rk_rebuilt {
    size_t rows;
    size_t compiled;  /* Their code was built from the JSON. */
    size_t changed;   /* Those of them whose bytes are not the ones that had been checked. */
    size_t adapted;   /* Those of them whose parameters no longer exist, and that got the nearest. */
    size_t stale;     /* They are left without code, and dispatch as misses. */
    size_t failed;    /* They failed their check earlier, and are not rebuilt. */
    size_t unchecked; /* Their check is pending, from this rebuilding or an earlier one. */
};

void rk_rebuilder_close(struct rk_rebuilder *rebuilder);

/* As rk_compile_submit, on its pool. */
int rk_rebuilder_submit(struct rk_rebuilder *rebuilder, const struct rk_problem *problem,
                        const struct rk_config *config, const struct rk_arch *arch, rocke_error *error);

/* Adds "FAMILY on ARCH: ", the row's problem unless `row` is NULL, and this text to the notes. */
RK_PRINTF(4)
void rk_rebuilder_note(struct rk_rebuilder *rebuilder, const struct rk_table *table, const struct rk_row *row,
                       const char *format, ...);

/* Notes why a row has no working code, and keeps the first such cause as the `failure`. */
void rk_rebuilder_fail(struct rk_rebuilder *rebuilder, const struct rk_table *table, const struct rk_row *row,
                       const rocke_error *cause);

/* True if librocke could run the row with what the store has. */
bool rk_row_is_built(struct rk_store *store, const struct rk_target *target, const struct rk_row *row);

/* Counts the rows, extra kernels and general kernel that are not built. Those that failed their check do not count. */
size_t rk_table_count_unbuilt(struct rk_store *store, const struct rk_table *table);

/* Compiles what is not built, adds their code objects to the store in memory, and has the table name them. A row that
 * cannot be built is kept as it is, and is no error. */
bool rk_rebuild(struct rk_rebuilder *rebuilder, struct rk_store *store, struct rk_table *table,
                struct rk_rebuilt *rebuilt, rocke_error *error);

/* Calls `visit` once for each code object of the table that the store has. */
bool rk_table_each_object(struct rk_store *store, const struct rk_table *table,
                          bool (*visit)(const char *name, struct rk_bytes bytes, void *context, rocke_error *error),
                          void *context, rocke_error *error);

/* Writes each of them into a folder. */
bool rk_table_copy_objects(struct rk_store *store, const struct rk_table *table, const char *folder,
                           rocke_error *error);

/* Makes a bundle from tables, compiling the code objects that are not beside them. */
#pragma once

#include "tuner/tables/rebuild.h"
#include "tuner/text/arch_list.h"

struct rk_packed_table {
    const struct rk_family *family;
    struct rk_target target;
    struct rk_rebuilt rebuilt;
    size_t base; /* Its base kernels. */
};

typedef RK_ARRAY(struct rk_packed_table) rk_packed_tables;

/* Packs the store's tables for `archs`, or for every arch if there are none. An arch without a table
 * is an error. `bundle` and `packed` start empty, and the caller frees both either way. */
bool rk_pack(struct rk_rebuilder *rebuilder, struct rk_store *store, const struct rk_archs *archs,
             struct rk_text *bundle, rk_packed_tables *packed, rocke_error *error);

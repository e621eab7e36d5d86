/* The compile cache's files, in a folder for each target:
 *   HASH.EXTENSION        a code object, named by its own bytes;
 *   SOURCE-COMPILER.json  what that compiler, with its options and headers, made of that source: an object, or an
 *                         error in the source;
 *   SOURCE-HEADERS.json   the same from whichever compiler succeeded last, for hosts without one. HEADERS is the hash
 *                         of the user's own, and there is a copy with 0 for hosts that lack those too.
 * Each is replaced atomically and checked when read, so there are no locks, and a damaged file is only a miss. */
#pragma once

#include "tuner/compile/compiler.h"

/* An rk_object without its path, or a candidate's failure. */
struct rk_cache_entry {
    uint64_t hash;
    struct rk_resources resources;
    char compiler[RK_COMPILER_TEXT];
    bool cached, lasting;
    rocke_error failure;
};

/* How a request gets compiled on a miss. It fills `build`, or `error`. */
struct rk_builder {
    void (*build)(void *context, const struct rk_compiler *compiler, const char *source, struct rk_build *build,
                  rocke_error *error); /* NULL to use the cache only. */
    void *context;
    const char *cache;
};

/* Finds the entry, or builds and stores it. Any failure is left in the entry. */
void rk_cache_entry_get(const struct rk_builder *builder, const struct rk_problem *problem,
                        const struct rk_config *config, const struct rk_arch *arch, struct rk_cache_entry *entry);

/* Gives the entry as compile.h does. */
bool rk_cache_entry_result(const struct rk_cache_entry *entry, const char *cache, const struct rk_arch *arch,
                           struct rk_object *object, rocke_error *error);

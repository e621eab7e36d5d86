/* The compile cache's files, in a folder for each target:
 *   HASH.EXTENSION        a code object, named by its own bytes;
 *   SOURCE-COMPILER.json  what that compiler, with its options, made of that source: an object or a failure;
 *   SOURCE.json           the same from whichever compiler succeeded last, for hosts without one.
 * Each is replaced atomically and checked when read, so there are no locks, and a damaged file is only a miss. */
#ifndef RK_ENTRIES_H
#define RK_ENTRIES_H

#include "tuner/compile/compiler.h"

/* An rk_object without its path, or a candidate's failure. */
struct rk_entry {
    uint64_t hash;
    struct rk_resources resources;
    char compiler[RK_COMPILER_TEXT];
    bool cached;
    bool fleeting;     /* The failure is not the source's fault, so it is not stored. */
    double time_limit; /* What the compiler ran past; else 0. */
    rocke_error failure;
};

/* How a request gets compiled on a miss. It fills `build`, or `entry->failure` and the members that qualify it. */
struct rk_builder {
    void (*build)(void *context, const struct rk_compiler *compiler, const char *source, struct rk_build *build,
                  struct rk_entry *entry); /* NULL to use the cache only. */
    void *context;
    double time_limit;
    const char *cache;
};

/* Finds the entry, or builds and stores it. Any failure is left in the entry. */
void rk_entry_get(const struct rk_builder *builder, const struct rk_problem *problem, const struct rk_config *config,
                  const struct rk_arch *arch, struct rk_entry *entry);

/* Gives the entry as compile.h does. */
bool rk_entry_result(const struct rk_entry *entry, const char *cache, const struct rk_arch *arch,
                     struct rk_object *object, rocke_error *error);

#endif

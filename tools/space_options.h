/* The options with which `space` and `inspect` name a problem, targets and a part of the family's space. */
#pragma once

#include "tools/problems.h"
#include "tuner/space/space.h"

struct space_options {
    const char *family, *targets, *shape;
    struct rk_workload_options defaults;
    struct words set;
    int64_t units;
    bool list, source;
};

/* Rows of an option table, for a struct space_options at `offset` in the settings. `naming` is the kind of the first
 * two: OPTION_NEEDED, or OPTION_TEXT where the command has defaults for them. */
#define SPACE_OPTION(offset, name, kind, member, placeholder, help) \
    {name, kind, (offset) + offsetof(struct space_options, member), placeholder, help}
#define SPACE_OPTIONS(naming, offset)                                                                               \
    SPACE_OPTION(offset, "family", naming, family, "F", "A family's name, or a space file."),                       \
        SPACE_OPTION(offset, "gpu-targets", naming, targets, "LIST",                                                \
                     "Archs, as in \"gfx942;gfx950\"; for space, CPU levels too."),                                 \
        FIELD_OPTIONS((offset) + offsetof(struct space_options, defaults)),                                         \
        SPACE_OPTION(offset, "shape", OPTION_TEXT, shape, "S",                                                      \
                     "The problem's sizes, on which defaults and some rules depend."),                              \
        SPACE_OPTION(offset, "units", OPTION_COUNT, units, "N", "Compute units; the catalog's number by default."), \
        SPACE_OPTION(offset, "set", OPTION_TEXTS, set, "NAME=VALUE",                                                \
                     "Fix a parameter, or the kernel; may be repeated."),                                           \
        SPACE_OPTION(offset, "list", OPTION_FLAG, list, NULL, "List the valid configurations."),                    \
        SPACE_OPTION(offset, "source", OPTION_FLAG, source, NULL,                                                   \
                     "Print what the compiler gets for one of them, and nothing else.")

/* The shape that is given, or else the first that a user's family lists; NULL if there is neither. */
const char *space_options_shape(const struct space_options *options, const struct rk_family *family);

/* Fills `problem`, and a query that points to it and to the options. The query is shapeless without --shape. */
bool space_options_query(const struct space_options *options, const struct rk_family *family,
                         const struct rk_arch *arch, struct rk_problem *problem, struct rk_space_query *query,
                         rocke_error *error);

/* Does --source, and returns the exit code. */
int space_print_source(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                       bool json, rocke_error *error);

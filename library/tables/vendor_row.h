/* The vendor's part of a row: what a tune found in cuBLASLt or hipBLASLt. Tables and journals hold it as one object. */
#pragma once

#include "core/base/error.h"
#include "core/base/text.h"

#include <jansson.h>
#include <stdint.h>
#include <string.h>

/* One of the library's kernels with its options, in the library's own numbers. 0 is an option's default. */
struct rk_solution {
    int32_t index; /* hipBLASLt's solution index, or cuBLASLt's algorithm ID. */
    int32_t split_k;
    int32_t wgm;                                                            /* hipBLASLt only. */
    int32_t tile, stages, reduction, swizzle, custom, inner_shape, cluster; /* cuBLASLt only. */
};

/* Solutions mean something to one build of one library only. */
struct rk_vendor_build {
    char library[16]; /* "cuBLASLt" or "hipBLASLt". */
    char build[64];   /* Its version and, where it tells, its git revision: "13.1.0", "1.2.1-5b515cf1". */
};

static inline bool rk_same_build(const struct rk_vendor_build *one, const struct rk_vendor_build *other) {
    return strcmp(one->library, other->library) == 0 && strcmp(one->build, other->build) == 0;
}

enum { RK_SOLUTION_NAME = 96 };

/* All zero if the library was not searched. Every time here is of a solution that passed our thorough check, and is 0
 * if there is none. */
struct rk_vendor_row {
    struct rk_vendor_build from;
    struct rk_solution solution; /* The fastest. */
    char name[RK_SOLUTION_NAME]; /* hipBLASLt's name for it. A long one is cut, and ends in a hash of the whole. */
    double time_us;
    int64_t workspace_bytes;
    bool wins; /* It beat our kernel, so librocke runs it. */

    /* hipBLASLt only: the fastest solution without `split_k` and `wgm`, which its override files cannot carry. */
    int32_t plain_index;
    double plain_us;

    double first_us; /* The library's first choice, as librocke asks for it on an untuned problem. */
};

/* As a range's follower may: no solution was searched for, and `first_us` is the peer's time. */
static inline bool rk_vendor_row_has_only_first(const struct rk_vendor_row *row) {
    return row->first_us && !row->time_us;
}

/* A new object; NULL when memory runs out. */
json_t *rk_vendor_row_to_json(const struct rk_vendor_row *row);

/* A NULL object gives a zeroed row. */
bool rk_vendor_row_from_json(const json_t *object, struct rk_vendor_row *row, rocke_error *error);

/* Appends text for people, as in "index=66 split_k=2 tile=23". */
void rk_solution_format(const struct rk_solution *solution, struct rk_text *text);

/* hipBLASLt's build, from what hipblasLtGetVersion and hipblasLtGetGitRevision give. */
void rk_hipblaslt_build(int version, const char *revision, struct rk_vendor_build *build);

/* Workloads: the problems that a user wants tuned, read from the files that users already have. */
#pragma once

#include "core/base/array.h"
#include "core/base/map.h"
#include "core/family.h"

#include <stdio.h>

enum { RK_WORKLOAD_MAX_PROBLEMS = 200000 };

/* Values for what a file leaves out. Zero in any member asks for its default. */
struct rk_workload_options {
    /* The family of entries that name none, which may be a user's own. Entries of other families are read too. */
    const struct rk_family *family;
    rocke_dtype dtype;                                   /* For entries without one. */
    const char *layout, *kind, *routing;                 /* Likewise, in the families that have a field of that name. */
    const char *dtype_b, *out_dtype, *scale_a, *scale_b; /* Likewise, for entries that take `dtype` too. */
    int64_t tp;                                          /* A model's tensor-parallel size; 1 by default. */
    const char *tokens;                                  /* A model's token counts, as in "1,16,4096" or "1-8192". */
    bool unfused;                                        /* A model's projections run apart, as in transformers. */

    /* These follow from the targets, and not from options of their own. */
    rocke_dtype usual_dtype; /* Stands in for `dtype`; bf16 by default. */
    unsigned fp8_kinds;      /* For rk_workload_settle_fp8. */
};

/* An entry's calls in a model's forward pass on so many tokens. */
struct rk_pass {
    int64_t tokens, calls;
};

/* One distinct problem. The texts belong to the workload, are valid UTF-8 without control characters, and are never
 * NULL. */
struct rk_workload_entry {
    struct rk_problem problem; /* Completed. */
    int64_t calls;             /* 1 or more: the sum over its repeats. */
    const char *marks;         /* Separated by single spaces, as in "slow skip-gfx90a"; those of all its repeats. */
    const char *label;         /* Its class, as in "decode"; the first that it was given. */
    const char *origin;        /* Where it first appeared, as in "run.log:17". */
    bool column_major;         /* It was a column-major call there. */
    bool fp8_unstated;         /* Its FP8 is OCP only until rk_workload_settle_fp8 gives it a target's kind. */
    unsigned not_for_kinds;    /* Kinds of FP8 whose targets skip it, since they have a converted copy. */

    int64_t range_from; /* It stands for its series from this first size up to its own; 0 if only for itself. */
    bool is_uncalled;   /* It is there only as a point of a range, so its one call is no part of the workload's time. */
    RK_ARRAY(struct rk_pass) passes; /* Those of its calls that are a model's. */
};

/* The entries that cannot be tuned for one reason. */
struct rk_workload_skip {
    const char *reason;
    const char *origin; /* Of the first. */
    int64_t entries, calls;
};

/* One file that was read. */
struct rk_workload_source {
    const char *name;
    const char *format;  /* As in "hipBLASLt bench log". */
    bool column_major;   /* Its GEMMs were turned into the row-major ones that compute the same bytes. */
    int64_t entries;     /* Repeats and skipped ones included. */
    int64_t other_lines; /* Those passed over, such as an application's own output. */

    /* If no entry at all could be parsed: the reason for the first, and its line. Else NULL. */
    const char *unreadable;
    int64_t unreadable_line;
};

/* Empty when zeroed. Release it with rk_workload_free, even after a failure. */
struct rk_workload {
    RK_ARRAY(struct rk_workload_entry) entries; /* In the order of first appearance. */
    RK_ARRAY(struct rk_workload_skip) skips;
    RK_ARRAY(struct rk_workload_source) sources;
    RK_ARRAY(const char *) notes; /* What was assumed or left out in reading, a sentence each. */
    struct rk_map index;          /* Of `entries`, which must keep their order while more are added. */
    RK_ARRAY(char *) texts;       /* Owns the strings of all the above. */
    bool failed;                  /* Memory ran out for one of them, which is empty instead. */
};

/* These add a file's entries, recognising its format from its content; "-" is standard input, and `options` may be
 * NULL. A malformed table, or a file without entries, is ROCKE_BAD_INPUT; entries that cannot be tuned go to `skips`,
 * and may be all that there are. */
bool rk_workload_read(struct rk_workload *workload, const char *path, const struct rk_workload_options *options,
                      rocke_error *error);
bool rk_workload_read_text(struct rk_workload *workload, const char *name, const char *text,
                           const struct rk_workload_options *options, rocke_error *error);

/* Sets the fields that the options give, as for an entry that names none. Unlike reading, where families may be mixed,
 * it refuses an option for a field that the problem's family lacks. */
bool rk_workload_apply_options(const struct rk_workload_options *options, struct rk_problem *problem,
                               rocke_error *error);

/* Adds one call of a shape such as "16x4096x4096", of the options' family or else GEMM. */
bool rk_workload_add_shape(struct rk_workload *workload, const char *shape, const struct rk_workload_options *options,
                           rocke_error *error);

/* Adds an entry, or merges it into the one with the same problem. Its texts, which may be NULL, and its passes are
 * copied. */
bool rk_workload_add(struct rk_workload *workload, const struct rk_workload_entry *entry, rocke_error *error);

/* An entry's calls, class, passes and range as a table's row keeps them: a new object, or NULL for one call of no
 * class. False when memory runs out. The second function adds an entry from such an object. */
bool rk_entry_usage(const struct rk_workload_entry *entry, struct json_t **usage);
bool rk_workload_add_used(struct rk_workload *workload, const struct rk_problem *problem, const struct json_t *usage,
                          rocke_error *error);

/* Adds to a count of calls, which stops at a limit far below overflow. */
void rk_workload_count(int64_t *total, int64_t calls);

/* Checks `tokens`, which may be NULL. If it has a range, each entry that is no model's gets that, as a range of its
 * first size. */
bool rk_workload_add_ranges(struct rk_workload *workload, const char *tokens, rocke_error *error);

/* Adds a few uncalled entries inside each range, at sizes that depend on nothing else. */
bool rk_workload_sample_ranges(struct rk_workload *workload, rocke_error *error);

/* FNUZ if the arch has matrix instructions for it; else OCP. */
unsigned rk_fp8_kind_of_arch(const struct rk_arch *arch);

/* After all reading, replaces each entry whose FP8 is of unstated kind by one for each of the targets' `kinds`, with a
 * note. Without any, it only notes that there are such entries. */
bool rk_workload_settle_fp8(struct rk_workload *workload, unsigned kinds, rocke_error *error);

/* Our name for a type that is spelt as PyTorch or a vendor does; any other text is returned as it is. */
const char *rk_spelling_dtype(const char *text);

/* Tells the user what was converted, assumed and skipped; prints nothing where files were taken as they stood. */
void rk_workload_print_notes(const struct rk_workload *workload, FILE *file);

void rk_workload_free(struct rk_workload *workload);

/* Judges one bench file against another. docs/ci.md gives the method. */
#pragma once

#include "tuner/bench/file.h"

#define RK_DEFAULT_THRESHOLD 0.03

/* The first four fail the gate. */
enum rk_judgement {
    RK_ROW_WRONG,
    RK_ROW_MISSING,
    RK_ROW_UNTUNED, /* It did not run the kernel that was tuned for it. */
    RK_ROW_SLOWER,
    RK_ROW_INCONCLUSIVE,
    RK_ROW_FASTER,
    RK_ROW_NEW, /* The base lacks it, or had it wrong. */
    RK_ROW_SAME,
    RK_JUDGEMENT_COUNT
};

extern const char *const rk_judgement_names[RK_JUDGEMENT_COUNT];

struct rk_compared_row {
    const struct rk_bench_row *base, *latest; /* One of them may be NULL. */
    enum rk_judgement judgement;
    double base_us, latest_us; /* Trimmed geometric means over rounds; 0 where there is no time. */
    bool timed;                /* Both have enough rounds for the next three, which are shares: 0.05 is 5% slower. */
    double change, low, high;  /* With its 90% confidence interval. */
    const char *why;           /* Static text, or NULL: why it is untuned, or cannot be judged. */
    char changes[512];         /* How the kernel differs, as in "tile_m 64 -> 128, split_k 2 -> 1". */
};

/* It borrows both files. Release it with rk_comparison_free, even after a failure. */
struct rk_comparison {
    const struct rk_bench *base, *latest;
    double threshold;
    rocke_error refusal;                   /* ROCKE_UNAVAILABLE, and no rows, if the runs are not comparable. */
    RK_ARRAY(struct rk_compared_row) rows; /* In the order of the judgements, and then the largest change first. */
    int counts[RK_JUDGEMENT_COUNT];
    const char *doubt; /* Static text, or NULL: why the gate cannot pass, even if no row fails. */
    double change;     /* The geometric mean over rows that have a time in both runs. */
    double drift;      /* An estimate of how much slower the machine itself ran, as a share. */
    bool noisy;        /* A run's rounds differ too much to judge small changes. */

    int difference_count;
    struct rk_difference {
        const char *what, *base, *latest;
    } differences[8]; /* Versions and the like. */
};

/* `threshold` is the least change that counts, as a share. */
bool rk_compare(const struct rk_bench *base, const struct rk_bench *latest, double threshold,
                struct rk_comparison *comparison, rocke_error *error);
void rk_comparison_free(struct rk_comparison *comparison);

/* For rk_compare, once rows are paired and have their `changes`: fills in their times, and judges those that are still
 * inconclusive. False when memory runs out. */
bool rk_judge_times(struct rk_comparison *comparison);

static inline int rk_comparison_failures(const struct rk_comparison *comparison) {
    return comparison->counts[RK_ROW_WRONG] + comparison->counts[RK_ROW_MISSING] + comparison->counts[RK_ROW_UNTUNED] +
           comparison->counts[RK_ROW_SLOWER];
}

/* The output formats. The first is a summary and tab-separated cells, for a terminal. */
void rk_comparison_to_cells(const struct rk_comparison *comparison, struct rk_text *summary, struct rk_text *text);
void rk_comparison_to_markdown(const struct rk_comparison *comparison, struct rk_text *text);
void rk_comparison_to_junit(const struct rk_comparison *comparison, struct rk_text *text);
json_t *rk_comparison_to_json(const struct rk_comparison *comparison);

/* The report: what tables, journals, models and bench files say of each device, as one self-contained HTML page. */
#pragma once

#include "core/base/map.h"
#include "tuner/bench/file.h"

struct rk_split_point {
    int split;
    double measured_us, predicted_us; /* Either may be 0. */
};

struct rk_report_row {
    char name[256], label[64];
    char choice[512]; /* The kernel and its parameters, or why the row is wrong. */
    bool wrong, benched;
    double calls, time_us, flops, bytes;
    double over_default, over_peer; /* Speed-ups, each a ratio within one run; 0 where unknown. */
    double vendor_gain;             /* Our time over that of the vendor's solution, if librocke serves that; else 0. */

    /* Of a table's row only. */
    struct rk_problem problem;
    struct rk_config config;
    RK_ARRAY(float) best_us;                /* The best time so far, after each candidate of the search. */
    RK_ARRAY(struct rk_split_point) splits; /* The winner with other split factors, in their order. */
};

struct rk_report_reason {
    char name[96];
    bool failed; /* On compiling or running; else a rule of the space rejected them. */
    int64_t count;
};

struct rk_report_device {
    char name[256], arch[32];
    int units;
    char peer[128], versions[512], disturbed[256];
    const char *model; /* One of rk_model_origins, or RK_PRIOR_ORIGIN; NULL without tables. */
    bool benched;
    RK_ARRAY(struct rk_report_row) rows;
    struct rk_map index; /* From the hash of a name to its row. */
    RK_ARRAY(struct rk_report_reason) reasons;
    int64_t timed; /* Candidates. */
};

/* Empty when zeroed. Release it with rk_report_free, even after a failure. */
struct rk_report {
    RK_ARRAY(struct rk_report_device) devices;
};

/* `path` is a results folder or a bundle. */
bool rk_report_add_tables(struct rk_report *report, const char *path, rocke_error *error);

/* Add these after the tables: a device's first bench file replaces the times that its tune measured. */
bool rk_report_add_bench(struct rk_report *report, const struct rk_bench *bench, rocke_error *error);

/* Appends the page. It reorders the rows, so nothing may be added afterwards. */
void rk_report_write(struct rk_report *report, struct rk_text *page);

void rk_report_free(struct rk_report *report);

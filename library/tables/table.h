/* Tables: the winners for one family on one target, as JSON with a row a line. docs/tables.md has the format, and
 * library/tables/folder.h says where tables and their code objects lie. */
#pragma once

#include "core/base/array.h"
#include "core/family.h"
#include "library/tables/vendor_row.h"

#include <jansson.h>

enum { RK_TABLE_FORMAT = 2 };

/* A table with more is refused. */
enum { RK_TABLE_BYTES = 256 << 20, RK_TABLE_ROWS = 1000000, RK_MAX_UNITS = 1 << 16 };

/* Which code a row runs. rk_folder_add_object fills it. */
struct rk_code {
    int abi;         /* The kernel's, when it was compiled; 0 if there is no code. */
    uint64_t source; /* From rk_source_hash. */
    uint64_t object; /* rk_hash of the code object's bytes, with seed 0. */
    char compiler[128];
};

/* Why a row won. Zero means unknown and is not written; numbers keep five digits. */
struct rk_evidence {
    double time_us;
    double spread;               /* Of the timing samples, relative to the time. */
    double error;                /* The largest that the check saw, as a share of its tolerance. */
    double default_us;           /* The space's default configuration. */
    double peer_us;              /* The vendor's library. */
    double range_peer_ratio;     /* The peer's time over ours, where in the row's interval that was least. */
    double range_solution_ratio; /* Likewise for the vendor's solution, if it wins and beats the first choice. */
    int64_t workspace_bytes;
};

/* The keys of the evidence's real numbers; ended by a NULL name. */
extern const struct rk_evidence_key {
    const char *name;
    size_t offset;
} rk_evidence_keys[];

/* The result of checking a row's code on the row's problem. */
enum rk_check {
    RK_CHECK_PASSED,
    RK_CHECK_PENDING, /* The code was rebuilt, and differs from what passed. It still runs. */
    RK_CHECK_FAILED   /* It never runs, and no other tuned kernel takes its place. */
};

/* The key "check", whose choices are those above. */
extern const struct rk_field rk_check_field;

struct rk_row {
    struct rk_problem problem;
    struct rk_config config; /* Its kernel is NULL if this release lacks that kernel or those parameters. */
    json_t *unknown;         /* In that case their JSON, which is owned and written back; else NULL. */
    json_t *workload;        /* Owned, or NULL: its calls and class where it was tuned. Dispatch does not read it. */
    struct rk_code code;
    struct rk_evidence evidence;
    enum rk_check check;
    bool wrong_elsewhere; /* Its kernel failed the check on another problem, so serves no problem but its own. */
    int64_t range_from;   /* It also serves its series from this first size up to its own; 0 if it does not. */
    struct rk_vendor_row vendor;
};

typedef RK_ARRAY(struct rk_row) rk_rows;

/* To make one, zero it, set `family` and `target`, and add rows with rk_array_add. */
struct rk_table {
    const struct rk_family *family;
    struct rk_target target;
    json_t *provenance;     /* Owned; any object ("device", "runtime", "peer", "tuner"...), or NULL. */
    struct rk_code general; /* The family's general kernel, which every tune ships. */
    bool is_redefined;      /* Rows have lost their code, since their source or its headers have changed. */
    rk_rows rows;
    rk_rows extras; /* Kernels that won no row, for the model to choose from. Files call them "spares". */
    rk_rows base;   /* Kernels that between them serve any problem. Each has the problem that it is checked on. */
};

/* The rows, the extra kernels and the base kernels, as one list. */
static inline size_t rk_table_size(const struct rk_table *table) {
    return table->rows.count + table->extras.count + table->base.count;
}

static inline struct rk_row *rk_table_at(const struct rk_table *table, size_t index) {
    if (index < table->rows.count)
        return &table->rows.items[index];
    index -= table->rows.count;
    return index < table->extras.count ? &table->extras.items[index] : &table->base.items[index - table->extras.count];
}

static inline bool rk_table_is_base(const struct rk_table *table, size_t index) {
    return index >= table->rows.count + table->extras.count;
}

/* Reading is whole or not at all: after a failure the table is empty. Rows come out sorted by problem. `name` is for
 * messages. A newer format, or an arch or family that this release lacks, is ROCKE_UNAVAILABLE. */
bool rk_table_parse(const char *name, const char *text, size_t length, struct rk_table *table, rocke_error *error);

/* Two rows for one problem are an error. */
bool rk_table_sort(struct rk_table *table, rocke_error *error);

/* A row as a table holds it; NULL when memory runs out. */
json_t *rk_row_to_json(const struct rk_row *row);

/* Sorts the rows and appends the table's text. */
bool rk_table_format(struct rk_table *table, struct rk_text *text, rocke_error *error);

/* True if the row's code was compiled from the source that this release generates for it. */
bool rk_row_is_current(const struct rk_row *row, const struct rk_arch *arch);

/* The time of the vendor's first choice: the peer's, where the library was not searched. 0 if it has none. */
static inline double rk_row_first_choice_us(const struct rk_row *row) {
    return *row->vendor.from.library ? row->vendor.first_us : row->evidence.peer_us;
}

/* For a row that replaces `former`: if the vendor's solutions were not searched for it, it takes the former's part. */
void rk_row_inherit_vendor(struct rk_row *row, const struct rk_row *former);

/* The general kernel's code, as a row without sizes. Its kernel is NULL if the family has none. */
struct rk_row rk_general_row(const struct rk_table *table);

/* In a table whose rows are sorted; NULL if there is none. */
const struct rk_row *rk_table_find(const struct rk_table *table, const struct rk_problem *problem);

/* Releases what the rows own, and leaves the list empty. */
void rk_rows_clear(rk_rows *rows);

/* Accepts a zeroed table, and leaves one. */
void rk_table_free(struct rk_table *table);

/* True if the vendor's library was timed, and was faster than ours by more than the race's noise. */
bool rk_peer_wins(double peer_us, double time_us, double spread);

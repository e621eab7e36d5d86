/* The journal: everything that a tune learns, as JSON Lines. Resuming, merging, tables and fits all derive from it.
 *
 * Each run writes a file of its own for each device, FOLDER/journals/NAME.jsonl, and no file is ever reopened for
 * writing, so runs that share a folder cannot damage one another. docs/tuning.md describes the lines. */
#pragma once

#include "core/family.h"
#include "library/tables/vendor_row.h"
#include "tuner/system/monitor.h"

enum { RK_JOURNAL_TEXT = 256 };

/* Who wrote a file. Times may be compared only between runs that rk_journal_same_device accepts. */
struct rk_journal_run {
    struct rk_target target;
    char device[RK_JOURNAL_TEXT]; /* The marketing name. */
    char target_id[RK_JOURNAL_TEXT];
    char runtime[32];
    char version[32];       /* Of rocke-tune. */
    int64_t started_ms;     /* Since 1970. */
    int shard, shard_count; /* 0 and 1 for a run that is not sharded. */
    uint64_t plan_hash;     /* Equal for all shards of one command. */
};

/* A configuration, and the code that it ran as. */
struct rk_journal_candidate {
    struct rk_config config;
    uint64_t source_hash; /* As from rk_source_hash. */
    uint64_t object_hash; /* 0 if it did not compile. */
    char compiler[RK_JOURNAL_TEXT];
    int registers, lds_bytes; /* Of the main function; 0 where unknown. */
};

enum rk_journal_kind {
    RK_JOURNAL_TIME,          /* A candidate passed the check and was timed. */
    RK_JOURNAL_FAILURE,       /* A candidate failed. This also voids its earlier times for the problem. */
    RK_JOURNAL_REJECTED,      /* A rule of the space rejected `count` candidates of the problem. */
    RK_JOURNAL_VERDICT,       /* The problem's winner. A later verdict replaces an earlier one. */
    RK_JOURNAL_END,           /* The run did all that it was asked to. It has no problem. */
    RK_JOURNAL_VENDOR_FAILURE /* The solution in `vendor` failed. It has no candidate. */
};

/* The reason of a failure to compile. */
#define RK_COMPILE_FAILURE "compile"

enum rk_journal_stage {
    RK_STAGE_SEARCH, /* A few samples, in the order of the search. */
    RK_STAGE_SWEEP,  /* Likewise, of one of the fastest candidates at another split factor. */
    RK_STAGE_RACE    /* Many samples with pauses between them, interleaved with the other racers'. */
};

struct rk_journal_record {
    enum rk_journal_kind kind;
    const struct rk_journal_run *run; /* Set by the reader, and ignored by the writer. */
    const struct rk_problem *problem;
    const struct rk_journal_candidate *candidate; /* Of a time, a failure or a verdict. */

    /* Times and verdicts. */
    enum rk_journal_stage stage;
    double time_us; /* The median. */
    double spread;  /* Of the samples, relative to the median. */
    int samples;
    int is_default; /* 1 for the space's default configuration. */

    /* Failures: "compile", "spill", "wrong", "crash", "timeout" and so on. Rejections: the rule. */
    const char *reason;
    const char *detail; /* Failures: the message. */
    int64_t count;      /* Rejections; for a verdict, the candidates that were tried. */

    /* Verdicts. A time is 0 where there is none. */
    double default_us, runner_up_us, peer_us;
    const char *peer; /* The vendor library's name, or NULL. */
    double error;     /* The check's worst error, as a fraction of the tolerance. */
    int64_t workspace_bytes;
    int64_t range_from; /* These three are as in a table's row. */
    double range_peer_ratio, range_solution_ratio;
    double calls;
    const char *label;  /* The workload's class, or NULL. */
    int64_t decided_ms; /* Since 1970. */
    uint64_t search;    /* Identifies the space and the method that were searched. */
    int64_t effort;     /* How hard it was searched, by --evals or --budget; 0 if the search was incomplete. */
    struct rk_conditions conditions; /* At the end of the race. What is unknown reads back as 0. */
    int disturbed;                   /* Samples that throttling or another process spoilt, even when retaken. */
    struct rk_vendor_row vendor;
    int vendor_effort; /* How hard the vendor's library was searched: 0 not at all, 1 guided, 2 exhaustively. */
};

bool rk_journal_same_device(const struct rk_journal_run *a, const struct rk_journal_run *b);

/* For a record that was read and has a candidate: false if the kernel's source has changed since it was written. */
bool rk_journal_is_current(const struct rk_journal_record *record);

/* Gets each record, whose pointers last until it returns. False, with an error, stops the reading. */
typedef bool rk_journal_visitor(const struct rk_journal_record *record, void *context, rocke_error *error);

/* Streams the journals of a results folder, oldest file first; a folder without any is fine. `family` selects one
 * family's records, or every family's if it is NULL. Torn or damaged lines, and records of an arch, kernel or
 * parameter that this release lacks, are passed over. A file of a newer format is an error. */
bool rk_journal_read(const char *folder, const struct rk_family *family, rk_journal_visitor *visit, void *context,
                     rocke_error *error);

/* Calls `visit` with the path of each of the folder's journals, oldest first. */
bool rk_journal_each_file(const char *folder, bool (*visit)(const char *path, void *context, rocke_error *error),
                          void *context, rocke_error *error);

struct rk_journal;

/* The file is made on the first append. A journal serves one thread at a time. */
struct rk_journal *rk_journal_open(const char *folder, const struct rk_journal_run *run, rocke_error *error);

/* When it returns, the record survives the death of the process. After a failure the journal takes no more. */
bool rk_journal_append(struct rk_journal *journal, const struct rk_journal_record *record, rocke_error *error);

/* Accepts NULL. */
void rk_journal_close(struct rk_journal *journal);

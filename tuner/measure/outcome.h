/* What is measured, and what comes of it. These are plain values, so that they can cross to a worker process. */
#pragma once

#include "library/vendor/vendor.h"
#include "tuner/system/monitor.h"

#include <limits.h>
#include <rocke/rocke.h>

enum { RK_MAX_SAMPLES = 64, RK_MAX_RACERS = 40, RK_MAX_PEER_CHOICES = 32 };

enum rk_candidate_kind {
    RK_CANDIDATE_KERNEL,  /* `config`, from the code object at `path`. */
    RK_CANDIDATE_LIBRARY, /* What librocke's public interface dispatches from the tables or bundle at `path`. */
    RK_CANDIDATE_PEER,    /* The vendor's library, as a framework calls it. */
    RK_CANDIDATE_SOLUTION /* One `solution` of the vendor's library, as librocke launches it. */
};

struct rk_candidate {
    enum rk_candidate_kind kind;
    struct rk_config config;
    int peer_choice; /* Which of the peer's heuristic choices; 0 is its first. */
    bool checked;    /* A peer that has passed on this problem before, which a race then need not check. */
    struct rk_solution solution;
    bool with_vendor; /* For a RK_CANDIDATE_LIBRARY, which otherwise runs only our own kernels. */
    char path[PATH_MAX];
};

static inline bool rk_is_vendors(const struct rk_candidate *candidate) {
    return candidate->kind == RK_CANDIDATE_PEER || candidate->kind == RK_CANDIDATE_SOLUTION;
}

enum rk_verdict {
    RK_PASSED,
    RK_DECLINED, /* It cannot run this problem here: rejected by its host half, or not loadable. */
    RK_WRONG,
    RK_CRASHED, /* The worker died. */
    RK_HUNG,    /* The worker passed its time limit. */
    RK_FAULTED, /* The device's runtime reported a fault. */
    RK_UNTRIED  /* The machine was short of memory or disk, or the worker was killed. It says nothing of the kernel. */
};

/* Indexed by rk_verdict and ended by NULL: "passed", "declined" and so on. */
extern const char *const rk_verdict_names[];

struct rk_outcome {
    enum rk_verdict verdict;
    char detail[400]; /* Why it did not pass, as in "c[0, 3, 17] is 1.5, not 2.25 (within 0.02); 96 elements miss". */
    double error;     /* The largest error that a check saw, as a share of its tolerance. */
    int64_t workspace_bytes;

    /* What a RK_CANDIDATE_LIBRARY dispatched; all zero if it made no plan. */
    struct rk_config config;
    rocke_source source;
    uint64_t object_hash;
    bool is_vendor; /* The vendor's library ran, in place of that kernel. If it could not, `detail` may say why. */

    /* Of a RK_CANDIDATE_SOLUTION, and the first also of a listing. */
    struct rk_vendor_build vendor_build;
    char solution_name[RK_SOLUTION_NAME];

    /* Microseconds for one call on operands that are in no cache. All zero where nothing was timed. */
    double time_us; /* The samples' median. */
    double spread;  /* Their robust standard deviation, as a share of the median; 0 for a single one. */
    int sample_count;
    double samples_us[RK_MAX_SAMPLES]; /* In a race, all racers' samples of one index were taken in the same round. */
    int disturbed;                     /* Samples that were still disturbed after being taken again. */
    bool cut_short;                    /* Far slower than the cut-off, so its time is a rough one. */
    bool too_fast;                     /* It moved its bytes faster than the memory can, so a cache served it. */
    struct rk_conditions conditions;   /* At the end of a race. */
};

/* Up to this share of disturbed samples hardly moves a median, and gets no warning. */
#define RK_HARMLESS_SHARE 0.05

/* How long a race lasts: `least_rounds`, and then on until `seconds` have passed or `most_rounds` are done. */
struct rk_race {
    int least_rounds, most_rounds; /* From 1 to RK_MAX_SAMPLES. */
    double seconds;
};

/* Where a worker's time goes. */
enum rk_phase {
    RK_PHASE_START,   /* Opening the device, and filling its pool. */
    RK_PHASE_PREPARE, /* Data and expected values. */
    RK_PHASE_LOAD,    /* Code objects and plans. */
    RK_PHASE_PEER,    /* Loading the vendor's library, and its heuristic. */
    RK_PHASE_CHECK,
    RK_PHASE_SCREEN,
    RK_PHASE_VERIFY,
    RK_PHASE_RACE,
    RK_PHASE_COUNT
};

extern const char *const rk_phase_names[RK_PHASE_COUNT];

struct rk_effort {
    double seconds[RK_PHASE_COUNT];
    int64_t samples, retaken; /* Timing samples, and those of them that were thrown away. */
    int respawns;
};

void rk_effort_add(struct rk_effort *total, struct rk_effort more);

/* A new object: the seconds of each phase, and the counts. NULL when memory runs out. */
struct json_t *rk_effort_to_json(const struct rk_effort *effort);

/* What compiled kernels need of a compute unit, and how busy the issue model says their main loops keep its matrix
 * pipes. docs/inspect.md is the manual. */
#pragma once

#include "tuner/compile/compile.h"
#include "tuner/inspect/loop.h"
#include "tuner/inspect/simulate.h"

enum { RK_LATENCIES = 2 };

/* The memory latencies that are modelled, in cycles. */
extern const int rk_latencies[RK_LATENCIES];

enum rk_stagger { RK_STAGGER_DETECTED, RK_STAGGER_ON, RK_STAGGER_OFF };

/* Zero in a member leaves it to what the launch or the code says. */
struct rk_inspect_options {
    const char *function; /* The only one to look at. */
    int waves, workgroups, loop;
    enum rk_stagger stagger;
    double lds_conflicts;
};

struct rk_function_report {
    char *name;
    bool has_resources;            /* A listing may not say. */
    struct rk_resources resources; /* For a configuration, LDS includes what its launch asks for. */
    int waves;                     /* Of a workgroup; 0 if unknown. */
    int workgroups;                /* On a unit; 0 if unknown. */
    const char *workgroups_limit;  /* "registers", "LDS", "waves", "grid" or "given"; NULL if unknown. */

    bool is_modelled; /* The next four members are then set. */
    bool is_staggered;
    int instructions;
    int counts[RK_OPERATION_KINDS];
    struct rk_pipe_use uses[RK_LATENCIES];

    struct rk_text listing; /* Of the main loop, if one was found. rk_inspect_file reads it again. */
    struct rk_text notes;   /* What was assumed, a line for each. */
    rocke_error failure;    /* Why a loop that there may be is not modelled; ROCKE_OK otherwise. */
};

/* Empty when zeroed. */
struct rk_inspection {
    const struct rk_arch *arch;
    struct rk_object object; /* Zero for a file. */
    RK_ARRAY(struct rk_function_report) functions;
};

/* Compiles a configuration, and reports on each function that it launches. On NVIDIA one report stands for them all,
 * with the most that any needs. Release the inspection either way. */
bool rk_inspect_config(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                       const struct rk_inspect_options *options, struct rk_inspection *inspection, rocke_error *error);

/* The same for each kernel of an AMD code object or listing. `arch` may be NULL if the file names its own. */
bool rk_inspect_file(const char *path, const struct rk_arch *arch, const struct rk_inspect_options *options,
                     struct rk_inspection *inspection, rocke_error *error);

void rk_inspection_free(struct rk_inspection *inspection);

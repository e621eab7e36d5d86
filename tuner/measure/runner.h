/* A candidate of any kind, loaded and ready to launch on the current problem. */
#pragma once

#include "library/dispatch/dispatch.h"
#include "tuner/measure/data.h"
#include "tuner/peer/peer.h"

/* librocke and the vendor's library. Each is opened when first needed, and stays open. Empty when zeroed. */
struct rk_libraries {
    struct rk_opened_tables {
        rocke_library *library;
        uint64_t stamp; /* Of the files that it was opened from. */
    } tables[2];        /* By the candidate's `with_vendor`. */
    struct rk_peer *peer;
    rocke_error no_peer;         /* Why it could not be opened, so that it is looked for once. */
    struct rk_vendor_gemm *gemm; /* The prepared problem, for the library's solutions; NULL until one needs it. */
    struct rk_arena scales;      /* Aligned copies of those, for the same. */
};

struct rk_runner {
    const struct rk_candidate *candidate;
    struct rk_outcome *outcome;
    int index; /* In the caller's list. */
    struct rk_data *data;
    struct rk_program program;
    struct rk_plan plan;
    bool has_no_plan; /* The tables were opened, and have no kernel for the problem. */
    struct rk_peer *peer;
    struct rk_libraries *libraries;
    struct rk_vendor_choice choice;
    double estimate_us; /* Of one call; 0 until one has been timed. */
    double least_us;    /* A lower bound on one call: the quick check's time, less any wait for the host. */
};

void rk_libraries_close(struct rk_libraries *libraries);

/* Call it when another problem is prepared. */
void rk_libraries_forget_problem(struct rk_libraries *libraries);

/* Opens the vendor's library and sets `gemm`, and the outcome's build. */
bool rk_libraries_describe(struct rk_libraries *libraries, const struct rk_data *data, struct rk_outcome *outcome,
                           rocke_error *error);

/* Loads the candidate and reserves its workspace. The first four members are set beforehand. */
bool rk_runner_load(struct rk_runner *runner, struct rk_libraries *libraries, rocke_error *error);

/* Queues one call. */
bool rk_runner_launch(const struct rk_runner *runner, const struct rk_operands *operands, rocke_error *error);

/* Gives the outcome a verdict and its reason; evaluates to false. */
RK_PRINTF(3) bool rk_outcome_fail(struct rk_outcome *outcome, enum rk_verdict verdict, const char *format, ...);

/* Checks and times candidates in a process of their own, one for each device, so that a crash, a hang or a device fault
 * costs only the candidate that caused it.
 *
 * What a candidate does is an outcome, never an error: the call returns true, and the next one starts a new process if
 * it must. A candidate that brings a process down is tried once more. False means that the device or the problem cannot
 * be measured at all. A worker is used by one thread at a time, and different workers by different threads. Its process
 * ends with this one, however that ends, and ignores the terminal's signals. */
#pragma once

#include "core/device/device.h"
#include "kernels/check/check.h"
#include "tuner/measure/outcome.h"

struct rk_worker;

struct rk_worker_options {
    const char *device;  /* As for rk_device_open; NULL for the default. */
    const char *program; /* The rocke-tune command; NULL for the running one. */
    bool peer;           /* Loads the vendor's library in the background, ahead of its first use. */
    bool no_overlap;     /* A call never starts before the one before it has ended. */
    double hang_seconds; /* The time limit on a small problem; 0 for ROCKE_HANG_SECONDS, or else the default. */
};

struct rk_worker_info {
    struct rk_device_info device;
    int64_t pool_bytes; /* As from rk_measure_pool_bytes. */
};

/* Returns at once; the process opens its device meanwhile. It may use the CPUs that the calling thread may now. */
struct rk_worker *rk_worker_start(const struct rk_worker_options *options, rocke_error *error);

/* Accepts NULL. */
void rk_worker_stop(struct rk_worker *worker);

/* The same, but the process first gets time to close its device and exit, as a sanitizer that watches it needs. */
void rk_worker_dismiss(struct rk_worker *worker);

/* Waits until the device is open. The caller then need not start a GPU runtime itself. Lasts as long as the worker. */
const struct rk_worker_info *rk_worker_info(struct rk_worker *worker, rocke_error *error);

/* Keeps a GPU's timing thread on these CPUs from now on. The CPU device places its own threads. */
void rk_worker_pin(struct rk_worker *worker, const cpu_set_t *cpus);

/* Makes `problem` the one that later calls measure. ROCKE_UNAVAILABLE if it does not fit in memory.
 *
 * The worker needs two code objects besides the candidates': rk_check_kernel, whose problem is NULL, and the family's
 * reference. It compiles them if the cache lacks them, so queue them first, and for --build-only too. */
bool rk_worker_prepare(struct rk_worker *worker, const struct rk_problem *problem, rocke_error *error);

/* The quick check of every element and then, if that passes, a cheap timing sample or a few. `cutoff_us` is the best
 * time so far, or 0: the further behind a candidate is, the less time it gets. Screening times serve to compare
 * candidates with each other; a race gives the figure to report. */
bool rk_worker_screen(struct rk_worker *worker, const struct rk_candidate *candidate, double cutoff_us,
                      struct rk_outcome *outcome, rocke_error *error);

/* The thorough check, which a winner must pass: the quick one, and also exact on small integers, bitwise repeatable,
 * and right behind a kernel that writes the operands late. It takes no time sample. A RK_CANDIDATE_LIBRARY has its
 * tables read anew if they changed, and gets normal data that no kernel has seen: that is the last check of a written
 * row. */
bool rk_worker_verify(struct rk_worker *worker, const struct rk_candidate *candidate, struct rk_outcome *outcome,
                      rocke_error *error);

/* Times up to RK_MAX_RACERS candidates in interleaved rounds, with pauses for cooling. It does not check them: screen
 * or verify them first. A peer is the exception, and is declined where it is not installed or lacks the problem. */
bool rk_worker_race(struct rk_worker *worker, const struct rk_candidate *candidates, int count, struct rk_race race,
                    struct rk_outcome *outcomes, rocke_error *error);

/* Appends the vendor's solutions for the problem, as rk_vendor_list does. Unless the outcome has passed there are none:
 * the library is absent, lacks the problem, or brought the process down. */
bool rk_worker_list(struct rk_worker *worker, enum rk_listing listing, const struct rk_solution *leader,
                    rk_offers *offers, struct rk_outcome *outcome, rocke_error *error);

/* The vendor's library and its version, as in "cuBLASLt 13.1.0"; empty until it has raced. */
const char *rk_worker_peer_name(const struct rk_worker *worker);

/* Totals since the start, over all of the worker's processes. */
struct rk_effort rk_worker_effort(const struct rk_worker *worker);

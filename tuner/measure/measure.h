/* Checks and times candidates on an open device, in the calling process. tuner/measure/worker.h does the same behind
 * a process boundary, and states what each call means. One thread uses a measurer. */
#pragma once

#include "core/device/device.h"
#include "tuner/measure/outcome.h"

struct rk_measurer;

enum { RK_OWN_WORK = -1 };

struct rk_measure_options {
    bool no_overlap;

    /* Optional, for a watchdog. Called before each piece of work with its owner: a candidate's index in the call, or
     * RK_OWN_WORK. `seconds` is how long one call on this problem could take without having hung. */
    void (*announce)(void *context, int candidate, double seconds);
    void *context;
};

/* The device stays the caller's. */
struct rk_measurer *rk_measurer_open(struct rk_device *device, const struct rk_measure_options *options,
                                     rocke_error *error);

/* Accepts NULL. */
void rk_measurer_close(struct rk_measurer *measurer);

bool rk_measure_prepare(struct rk_measurer *measurer, const struct rk_problem *problem, rocke_error *error);

/* After an outcome of RK_FAULTED the device must be opened anew, and a race's other outcomes have no times. */
bool rk_measure_screen(struct rk_measurer *measurer, const struct rk_candidate *candidate, double cutoff_us,
                       struct rk_outcome *outcome, rocke_error *error);
bool rk_measure_verify(struct rk_measurer *measurer, const struct rk_candidate *candidate, struct rk_outcome *outcome,
                       rocke_error *error);
bool rk_measure_race(struct rk_measurer *measurer, const struct rk_candidate *candidates, int count,
                     struct rk_race race, struct rk_outcome *outcomes, rocke_error *error);
bool rk_measure_list(struct rk_measurer *measurer, enum rk_listing listing, const struct rk_solution *leader,
                     rk_offers *offers, struct rk_outcome *outcome, rocke_error *error);

const char *rk_measure_peer_name(const struct rk_measurer *measurer);
struct rk_effort rk_measure_effort(const struct rk_measurer *measurer);

/* The size of the pool of operand copies that timed calls rotate through, if the device's memory allows. */
int64_t rk_measure_pool_bytes(const struct rk_device_info *device);

/* Checks and times candidates on an open device, in the calling process. tuner/measure/worker.h does the same behind
 * a process boundary, and states what each call means. One thread uses a measurer. */
#ifndef RK_MEASURE_H
#define RK_MEASURE_H

#include "core/device/device.h"
#include "tuner/measure/outcome.h"

struct rk_measurer;

enum { RK_OWN_WORK = -1 };

struct rk_measure_options {
    bool no_overlap;

    /* Optional. Told before each stretch of work whose it is: a candidate's, by its index in the call, or RK_OWN_WORK.
     * `seconds` is what the problem's size may add to its time, on the slowest kernel that is not hung. */
    void (*announce)(void *context, int candidate, double seconds);
    void *context;
};

/* The device stays the caller's. */
struct rk_measurer *rk_measurer_open(struct rk_device *device, const struct rk_measure_options *options,
                                     rocke_error *error);

/* Accepts NULL. */
void rk_measurer_close(struct rk_measurer *measurer);

bool rk_measure_prepare(struct rk_measurer *measurer, const struct rk_problem *problem, rocke_error *error);

/* After an outcome of RK_FAULTED the device is lost, and a race has timed nobody. */
bool rk_measure_screen(struct rk_measurer *measurer, const struct rk_candidate *candidate, double cutoff_us,
                       struct rk_outcome *outcome, rocke_error *error);
bool rk_measure_verify(struct rk_measurer *measurer, const struct rk_candidate *candidate, struct rk_outcome *outcome,
                       rocke_error *error);
bool rk_measure_race(struct rk_measurer *measurer, const struct rk_candidate *candidates, int count,
                     struct rk_race race, struct rk_outcome *outcomes, rocke_error *error);

const char *rk_measure_peer_name(const struct rk_measurer *measurer);
struct rk_effort rk_measure_effort(const struct rk_measurer *measurer);

/* What operands rotate through on the device, where its memory allows. */
int64_t rk_measure_pool_bytes(const struct rk_device_info *device);

#endif

/* The devices of a tune, each behind its measuring worker. */
#ifndef RK_CREW_H
#define RK_CREW_H

#include "tuner/measure/worker.h"

enum { RK_MAX_DEVICES = 128 };

struct rk_crew_options {
    const char *devices; /* An ID, several separated by commas, "all", or NULL for the default. */
    int units;           /* The CPU's threads, or the units that each GPU must have; 0 for all that there are. */
    struct rk_worker_options worker; /* Its device is ignored. */
};

struct rk_crew_member {
    struct rk_worker *worker; /* NULL once the device is lost. */
    struct rk_device_info info;
    cpu_set_t cpus; /* Where it times. */
};

struct rk_crew {
    struct rk_worker_options worker_options;
    struct rk_crew_member *members;
    int count;
    cpu_set_t compile_cpus;
    struct rk_text notes; /* On devices that were left out, a line each. */
};

/* Opens the devices side by side. Stop the crew either way. */
bool rk_crew_start(struct rk_crew *crew, const struct rk_crew_options *options, rocke_error *error);

/* Replaces a member's worker; false if its device no longer opens. */
bool rk_crew_restart(const struct rk_crew *crew, struct rk_crew_member *member, rocke_error *error);

/* Accepts a zeroed crew. */
void rk_crew_stop(struct rk_crew *crew);

#endif

/* The messages between a worker and its parent. Both run the same program, so structs cross as they are, but for their
 * pointers: a family goes by its name or its definition, and a kernel by its number. */
#pragma once

#include "tuner/measure/measure.h"
#include "tuner/measure/worker.h"

#define RK_MEASURE_COMMAND "measure-worker"

enum rk_request_kind {
    RK_ASK_OPEN,
    RK_ASK_PREPARE,
    RK_ASK_SCREEN,
    RK_ASK_VERIFY,
    RK_ASK_RACE,
    RK_ASK_LIST,
    RK_ASK_EXIT
};

/* Its body is the family's name or definition for RK_ASK_PREPARE, and `count` candidates for the later kinds. */
struct rk_request {
    enum rk_request_kind kind;
    union {
        struct {
            char device[64]; /* Empty for the default. */
            bool peer, no_overlap;
            cpu_set_t cpus;
        } open;
        struct {
            int64_t value[RK_MAX_FIELDS];
            bool defined; /* The body is a definition. */
        } prepare;
        struct {
            int count, kernels[RK_MAX_RACERS];
            double cutoff_us;
            struct rk_race race;
            enum rk_listing listing;
        } measure;
    };
};

/* Carries rk_measure_options.announce. Any number come before a reply, and they differ from it in size. */
struct rk_notice {
    int64_t candidate;
    double seconds;
};

/* Its body is a struct rk_opened for RK_ASK_OPEN, and an outcome for each candidate. A listing's offers follow. */
struct rk_reply {
    rocke_error error;
    struct rk_effort effort; /* Of this process. */
    char peer_name[128];
    int kernels[RK_MAX_RACERS];
};

struct rk_opened {
    struct rk_worker_info info;
    char arch[32];
};

int rk_kernel_number(const struct rk_family *family, const struct rk_kernel *kernel);
const struct rk_kernel *rk_kernel_numbered(const struct rk_family *family, int number);

/* The hidden subcommand. It serves until its parent is gone. */
bool rk_worker_serve(rocke_error *error);

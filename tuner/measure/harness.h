/* What the parts of a measurer share: the stream, the checking kernels, memory, and the time spent in each phase. */
#pragma once

#include "core/base/array.h"
#include "core/base/map.h"
#include "kernels/check/check.h"
#include "library/dispatch/program.h"
#include "tuner/measure/measure.h"

enum rk_event { RK_EVENT_LEAD, RK_EVENT_START, RK_EVENT_STOP, RK_EVENT_COUNT };

/* Device memory that only grows, so that a run of shapes allocates a few times in all. */
struct rk_arena {
    char *base;
    int64_t bytes;
};

struct rk_harness {
    struct rk_device *device;
    struct rk_measure_options options;
    bool on_cpu;
    void *stream, *events[RK_EVENT_COUNT];
    struct rk_program check;
    struct check_findings *findings; /* On the device. */

    RK_ARRAY(struct rk_program) programs; /* Kept from one problem to the next. */
    struct rk_map program_index;

    struct rk_effort effort;
    enum rk_phase phase;
    double phase_began;
    double quiet_at; /* When the driver should have finished wiping what was freed. */

    int candidate;       /* The last announced: an index, or RK_OWN_WORK. */
    double call_seconds; /* The most that one call on the current problem could take. */
};

/* Close the harness even if opening fails. */
bool rk_harness_open(struct rk_harness *harness, struct rk_device *device, const struct rk_measure_options *options,
                     rocke_error *error);
void rk_harness_close(struct rk_harness *harness);

/* Ends the current phase, which it returns, and begins another. Time in RK_PHASE_COUNT is not counted. */
enum rk_phase rk_harness_enter(struct rk_harness *harness, enum rk_phase phase);

void rk_harness_announce(struct rk_harness *harness, int candidate);

/* Gives a copy of the loaded code object, which holds until rk_harness_trim. */
bool rk_harness_load(struct rk_harness *harness, const struct rk_kernel *kernel, const char *path,
                     struct rk_program *program, rocke_error *error);

/* The same for a kernel without parameters, which it compiles if the cache lacks it. */
bool rk_harness_build(struct rk_harness *harness, const struct rk_problem *problem, const struct rk_kernel *kernel,
                      struct rk_program *program, rocke_error *error);

/* Unloads the code objects, if there are very many. */
void rk_harness_trim(struct rk_harness *harness);

/* Queues one of the checking kernels over `items` segments or blocks. */
bool rk_harness_launch(struct rk_harness *harness, enum check_function function, int64_t items, const void *arguments,
                       size_t argument_bytes, rocke_error *error);

/* Clears the findings, runs one checking kernel over an output, and waits for what it finds. */
bool rk_harness_examine(struct rk_harness *harness, enum check_function function,
                        const struct check_compare_arguments *output, struct check_findings *findings,
                        rocke_error *error);

/* These queue work on whole, aligned chunks. */
bool rk_harness_copy(struct rk_harness *harness, void *to, const void *from, int64_t bytes, rocke_error *error);
bool rk_harness_poison(struct rk_harness *harness, void *to, unsigned word, int64_t bytes, rocke_error *error);

/* Keeps the stream busy, and the device all but idle, for `steps` of about 10 clocks. */
bool rk_harness_hold(struct rk_harness *harness, unsigned steps, rocke_error *error);

bool rk_harness_mark(struct rk_harness *harness, enum rk_event event, rocke_error *error);
bool rk_harness_elapsed(struct rk_harness *harness, enum rk_event from, enum rk_event to, double *microseconds,
                        rocke_error *error);
bool rk_harness_wait(struct rk_harness *harness, rocke_error *error);

/* Records what `queue` launches as a graph, which the caller destroys. The capture ends even if `queue` fails. */
bool rk_harness_capture(struct rk_harness *harness, bool (*queue)(void *context, rocke_error *error), void *context,
                        void **graph, rocke_error *error);

/* Grows the arena to `bytes` if it is smaller. Growing loses its content; after a failure it is empty. */
bool rk_arena_reserve(struct rk_harness *harness, struct rk_arena *arena, int64_t bytes, rocke_error *error);
void rk_arena_release(struct rk_harness *harness, struct rk_arena *arena);

/* The device's free memory, less a margin for code objects and the vendor's library. */
int64_t rk_harness_free_bytes(struct rk_harness *harness);

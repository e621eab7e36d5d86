/* A loaded code object, and the one path by which both librocke and the tuner launch it. */
#pragma once

#include "core/device/device.h"
#include "core/family.h"

struct rk_program {
    struct rk_device *device;
    struct rk_target target; /* What launches are described for: the device's own, unless changed after loading. */
    void *module;
    void *functions[RK_MAX_FUNCTIONS];
    bool serial; /* Set after loading: no launch starts before the one ahead of it has ended. */
};

bool rk_program_load(struct rk_program *program, struct rk_device *device, const struct rk_kernel *kernel,
                     const void *image, size_t bytes, rocke_error *error);

/* Accepts a zeroed program. */
void rk_program_unload(struct rk_program *program);

/* Whether it has every function that the schedule launches. A stored code object may be older than one of them. */
bool rk_program_can_run(const struct rk_program *program, const struct rk_schedule *schedule);

/* Queues each step. It allocates nothing and does not wait. */
bool rk_program_run(const struct rk_program *program, struct rk_schedule *schedule, void *stream, rocke_error *error);

/* Describes the launches of one call and queues them. */
bool rk_program_launch(const struct rk_program *program, const struct rk_problem *problem,
                       const struct rk_config *config, const struct rk_operands *operands, void *stream,
                       rocke_error *error);

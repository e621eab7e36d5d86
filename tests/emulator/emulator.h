/* Runs any GPU kernel's schedule on the host, lane by lane, for an AMD or NVIDIA arch.
 *
 * The text that the GPU's compiler would get is compiled for the host under the address sanitizer, with the builtins
 * and PTX instructions of runner/. A wave runs alone until it reaches a barrier, LDS starts as NaNs, and the target of
 * an asynchronous copy holds NaNs from its start until it is waited for, so a missing barrier or wait spoils the
 * result. Products are fused into sums wherever a GPU's compiler may do so. Nothing here says anything about time. */
#pragma once

#include "core/family.h"
#include "tests/emulator/job.h"

struct emulator_options {
    enum wave_order order;
    const char *replaced, *replacement; /* Optional: plants a fault, by replacing text that the source has once. */
    struct lds_trace *trace;            /* Optional, from emulator_allocate: gets the first workgroup's accesses. */
};

/* Device memory, which the host may use too, `misalignment` bytes past a page's start. It is zero, and takes no room
 * until it is touched; a kernel that reaches past either end fails. It lasts until emulator_free_all. */
void *emulator_allocate(size_t bytes, size_t misalignment);
void emulator_free_all(void);

/* Describes the call, gives it a dirty workspace unless it has one, and runs its steps. The error quotes the compiler
 * or the sanitizer. */
bool emulator_run(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                  const struct rk_operands *operands, struct emulator_options options, rocke_error *error);

/* Builds schedules. */
#include "core/schedule.h"

#include "core/base/numbers.h"

#include <string.h>

void rk_schedule_clear(struct rk_schedule *schedule) {
    schedule->workspace_bytes = 0;
    schedule->tiling = (struct rk_tiling){0};
    schedule->step_count = 0;
}

struct rk_step *rk_schedule_add(struct rk_schedule *schedule, int function, int64_t workgroups, int threads,
                                const void *arguments, size_t argument_bytes) {
    struct rk_step *step = &schedule->steps[schedule->step_count++];
    memset(step, 0, offsetof(struct rk_step, tensor_maps));
    step->function = function;
    for (int axis = 0; axis < 3; axis++)
        step->grid[axis] = step->block[axis] = step->cluster[axis] = 1;
    step->grid[0] = (uint32_t)workgroups;
    step->block[0] = (uint32_t)threads;
    step->argument_count = 1;
    step->argument_bytes = (int)argument_bytes;
    memcpy(step->arguments, arguments, argument_bytes);
    return step;
}

void *rk_schedule_reserve(struct rk_schedule *schedule, const struct rk_operands *operands, size_t bytes) {
    uintptr_t address = (uintptr_t)operands->workspace + schedule->workspace_bytes;
    schedule->workspace_bytes += (size_t)rk_round_up((int64_t)bytes, RK_WORKSPACE_ALIGNMENT);
    return (void *)address;
}

int rk_tiling_resident(const struct rk_tiling *tiling, const struct rk_arch *arch) {
    enum { OTHER_REGISTERS = 40 }; /* What a lane needs besides its accumulators, roughly. */
    int accumulators = tiling->tile_m * tiling->tile_n * rk_tiling_sum_bytes(tiling) / 4;
    int lanes = tiling->waves * arch->wave;
    int registers = tiling->registers ? lanes * tiling->registers : accumulators + lanes * OTHER_REGISTERS;
    int64_t resident = rk_min(arch->unit_waves / tiling->waves, rk_max(tiling->resident, arch->unit_vgprs / registers));
    if (tiling->lds_bytes)
        resident = rk_min(resident, arch->unit_lds_bytes / tiling->lds_bytes);
    return (int)rk_max(resident, 1);
}

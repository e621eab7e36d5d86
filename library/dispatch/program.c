/* Loads code objects and runs schedules. */
#include "library/dispatch/program.h"

bool rk_program_load(struct rk_program *program, struct rk_device *device, const struct rk_kernel *kernel,
                     const void *image, size_t bytes, rocke_error *error) {
    *program = (struct rk_program){.device = device, .target = device->info.target};
    if (!rk_device_call(device, load, image, bytes, &program->module, error))
        return false;
    for (int index = 0; index < RK_MAX_FUNCTIONS && kernel->functions[index]; index++)
        program->functions[index] = rk_device_call(device, function, program->module, kernel->functions[index]);
    return true;
}

void rk_program_unload(struct rk_program *program) {
    if (program->module)
        rk_device_call(program->device, unload, program->module);
    *program = (struct rk_program){0};
}

bool rk_program_run(const struct rk_program *program, struct rk_schedule *schedule, void *stream, rocke_error *error) {
    for (struct rk_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++) {
        if (!program->functions[step->function])
            return rk_fail(
                error, ROCKE_BAD_INPUT,
                "the stored code object lacks a function that this call needs; tune again with this version");
        step->overlaps &= !program->serial;
        if (!rk_device_call(program->device, launch, program->functions[step->function], step, stream, error))
            return false;
    }
    return true;
}

bool rk_program_launch(const struct rk_program *program, const struct rk_problem *problem,
                       const struct rk_config *config, const struct rk_operands *operands, void *stream,
                       rocke_error *error) {
    struct rk_schedule schedule;
    return rk_describe(problem, config, &program->target, operands, &schedule, error) &&
           rk_program_run(program, &schedule, stream, error);
}

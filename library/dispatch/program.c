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

bool rk_program_can_run(const struct rk_program *program, const struct rk_schedule *schedule) {
    for (int step = 0; step < schedule->step_count; step++)
        if (!program->functions[schedule->steps[step].function])
            return false;
    return true;
}

bool rk_program_run(const struct rk_program *program, struct rk_schedule *schedule, void *stream, rocke_error *error) {
    if (!rk_program_can_run(program, schedule))
        return rk_fail(error, ROCKE_BAD_INPUT, "the code object lacks a function that its kernel launches");
    for (struct rk_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++) {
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

/* Queues a problem's support kernels, and pauses the pool while the CPU device is timed. */
#include "tuner/run/compile_queue.h"

#include "kernels/check/check.h"

bool compile_queue_open(struct compile_queue *queue, const struct rk_compile_options *options, bool takes_turns,
                        rocke_error *error) {
    *queue = (struct compile_queue){rk_compile_pool_open(options, error), CPU_COUNT(options->cpus), options->cache_only,
                                    takes_turns};
    if (queue->pool && takes_turns)
        rk_compile_pause(queue->pool);
    return queue->pool;
}

const struct rk_kernel *support_kernel(const struct rk_family *family, int which) {
    return (const struct rk_kernel *[]){&rk_check_kernel, family->reference, family->general}[which];
}

bool compile_queue_add_support(struct compile_queue *queue, const struct rk_problem *problem,
                               const struct rk_arch *arch, enum compile_priority priority,
                               int tickets[RK_SUPPORT_COUNT], rocke_error *error) {
    for (int index = 0; index < RK_SUPPORT_COUNT; index++) {
        const struct rk_config config = {.kernel = support_kernel(problem->family, index)};
        const struct rk_problem *own = index == RK_SUPPORT_CHECK ? NULL : problem;
        tickets[index] = config.kernel ? rk_compile_submit(queue->pool, own, &config, arch, priority, error) : -1;
        if (config.kernel && tickets[index] < 0)
            return false;
    }
    return true;
}

void compile_queue_wait(struct compile_queue *queue, const int *tickets, size_t count) {
    if (queue->takes_turns)
        rk_compile_resume(queue->pool);
    struct rk_object object;
    for (size_t index = 0; index < count; index++)
        if (tickets[index] >= 0)
            rk_compile_wait(queue->pool, tickets[index], &object, NULL);
    if (queue->takes_turns)
        rk_compile_pause(queue->pool);
}

/* Keeps each code object's ticket, and pauses the pool while the CPU device is timed. */
#include "tuner/run/compile_queue.h"

#include "core/base/hash.h"
#include "library/tables/folder.h"
#include "tuner/measure/worker.h"

bool compile_queue_open(struct compile_queue *queue, const struct rk_compile_options *options, bool takes_turns,
                        rocke_error *error) {
    *queue = (struct compile_queue){.workers = CPU_COUNT(options->cpus),
                                    .cache_only = options->cache_only,
                                    .takes_turns = takes_turns,
                                    .lock = PTHREAD_MUTEX_INITIALIZER};
    queue->pool = rk_compile_pool_open(options, error);
    if (queue->pool && takes_turns)
        rk_compile_pause(queue->pool);
    return queue->pool;
}

void compile_queue_close(struct compile_queue *queue) {
    rk_compile_pool_close(queue->pool);
    rk_map_free(&queue->tickets);
    queue->pool = NULL;
}

uint64_t compile_key(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch) {
    const void *const owners[] = {config->kernel, arch};
    return rk_hash(owners, sizeof owners, problem ? rk_build_hash(problem, config) : 0);
}

int compile_queue_find(struct compile_queue *queue, uint64_t key) {
    pthread_mutex_lock(&queue->lock);
    int ticket = (int)rk_map_get(&queue->tickets, key);
    pthread_mutex_unlock(&queue->lock);
    return ticket;
}

int compile_queue_add(struct compile_queue *queue, const struct rk_problem *problem, const struct rk_config *config,
                      const struct rk_arch *arch, enum compile_priority priority, rocke_error *error) {
    int ticket = rk_compile_submit(queue->pool, problem, config, arch, priority, error);
    if (ticket < 0)
        return -1;
    uint64_t key = compile_key(problem, config, arch);
    pthread_mutex_lock(&queue->lock);
    bool kept = rk_map_set(&queue->tickets, key, ticket);
    pthread_mutex_unlock(&queue->lock);
    return kept || rk_out_of_memory(error) ? ticket : -1;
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
        tickets[index] = config.kernel ? compile_queue_add(queue, own, &config, arch, priority, error) : -1;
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

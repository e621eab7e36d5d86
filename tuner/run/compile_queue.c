/* Remembers tickets by code object, and runs the pool in turns where it must. */
#include "tuner/run/compile_queue.h"

#include "core/base/hash.h"
#include "library/tables/folder.h"
#include "tuner/measure/worker.h"

bool rk_forge_open(struct rk_forge *forge, const struct rk_compile_options *options, bool takes_turns,
                   rocke_error *error) {
    *forge = (struct rk_forge){.workers = CPU_COUNT(options->cpus),
                               .cache_only = options->cache_only,
                               .takes_turns = takes_turns,
                               .lock = PTHREAD_MUTEX_INITIALIZER};
    forge->pool = rk_compile_pool_open(options, error);
    if (forge->pool && takes_turns)
        rk_compile_pause(forge->pool);
    return forge->pool;
}

void rk_forge_close(struct rk_forge *forge) {
    rk_compile_pool_close(forge->pool);
    rk_map_free(&forge->tickets);
    forge->pool = NULL;
}

uint64_t rk_forge_key(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch) {
    const void *const owners[] = {config->kernel, arch};
    return rk_hash(owners, sizeof owners, problem ? rk_build_hash(problem, config) : 0);
}

int rk_forge_find(struct rk_forge *forge, uint64_t key) {
    pthread_mutex_lock(&forge->lock);
    int ticket = (int)rk_map_get(&forge->tickets, key);
    pthread_mutex_unlock(&forge->lock);
    return ticket;
}

int rk_forge_order(struct rk_forge *forge, const struct rk_problem *problem, const struct rk_config *config,
                   const struct rk_arch *arch, enum rk_urgency urgency, rocke_error *error) {
    int ticket = rk_compile_submit(forge->pool, problem, config, arch, urgency, error);
    if (ticket < 0)
        return -1;
    uint64_t key = rk_forge_key(problem, config, arch);
    pthread_mutex_lock(&forge->lock);
    bool kept = rk_map_set(&forge->tickets, key, ticket);
    pthread_mutex_unlock(&forge->lock);
    return kept || rk_out_of_memory(error) ? ticket : -1;
}

bool rk_forge_order_support(struct rk_forge *forge, const struct rk_problem *problem, const struct rk_arch *arch,
                            enum rk_urgency urgency, int tickets[RK_SUPPORT_COUNT], rocke_error *error) {
    const struct rk_kernel *kernels[RK_SUPPORT_COUNT] = {&rk_check_kernel, problem->family->reference,
                                                         problem->family->general};
    for (int index = 0; index < RK_SUPPORT_COUNT; index++) {
        const struct rk_config config = {.kernel = kernels[index]};
        tickets[index] = -1;
        if (!config.kernel)
            continue;
        tickets[index] =
            rk_forge_order(forge, index == RK_SUPPORT_CHECK ? NULL : problem, &config, arch, urgency, error);
        if (tickets[index] < 0)
            return false;
    }
    return true;
}

void rk_forge_finish(struct rk_forge *forge, const int *tickets, size_t count) {
    if (forge->takes_turns)
        rk_compile_resume(forge->pool);
    struct rk_object object;
    for (size_t index = 0; index < count; index++)
        if (tickets[index] >= 0)
            rk_compile_wait(forge->pool, tickets[index], &object, NULL);
    if (forge->takes_turns)
        rk_compile_pause(forge->pool);
}

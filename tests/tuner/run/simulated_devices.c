/* Workers that make their outcomes up, and take about as long over it as a GPU would. */
#include "core/base/hash.h"
#include "kernels/gemm/gemm.h"
#include "library/tables/folder.h"
#include "tests/support/testing.h"
#include "tests/tuner/run/simulator.h"
#include "tuner/measure/statistics.h"
#include "tuner/measure/worker.h"
#include "tuner/run/job/candidates.h"
#include "tuner/system/placement.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct simulation simulation;

struct rk_worker {
    struct simulated_device *device;
    struct rk_worker_info info;
    struct rk_problem problem;
    struct rk_effort effort;
    uint64_t random;
};

/* From -1 to 1. */
static double signed_share(uint64_t bits) {
    return (double)(bits >> 11) / (double)(UINT64_C(1) << 52) - 1;
}

/* The estimates that a tune starts with: the arch's prior, if it has one. */
static const struct rk_model *estimates_for(const struct rk_target *target) {
    static _Thread_local struct rk_target known;
    static _Thread_local struct rk_model model;
    if (!rk_same_target(known, *target)) {
        struct rk_model shipped;
        rk_model_none(target, &model);
        if (rk_model_open(NULL, &rk_gemm, target, &shipped, NULL))
            model.estimated = shipped.estimated;
        known = *target;
    }
    return &model;
}

double simulated_modelled_us(const struct rk_problem *problem, const struct rk_config *config,
                             const struct rk_target *target) {
    return rk_predict_config(estimates_for(target), problem, config, target);
}

double simulated_time_us(const struct rk_problem *problem, const struct rk_config *config,
                         const struct rk_target *target) {
    double bias = 0.02 * signed_share(rk_hash(config->value, sizeof config->value, 0));
    for (int index = 0; index < config->kernel->parameter_count; index++)
        bias += 0.04 * signed_share(rk_hash(&config->value[index], sizeof *config->value, (uint64_t)index));
    return simulated_modelled_us(problem, config, target) * exp(bias);
}

void rk_place_cpu_device(int threads, cpu_set_t *cpus) {
    (void)threads;
    sched_getaffinity(0, sizeof *cpus, cpus);
}

/* The size of the compilers' set is what counts, and that it has the real CPUs among the made-up ones. */
void rk_place_devices(const struct rk_device_info *devices, int count, cpu_set_t *timing, cpu_set_t *compiling) {
    (void)devices;
    for (int index = 0; index < count; index++)
        rk_place_cpu_device(0, &timing[index]);
    rk_place_cpu_device(0, compiling);
    for (int cpu = 0; CPU_COUNT(compiling) < SIMULATED_COMPILERS; cpu++)
        CPU_SET(cpu, compiling);
    for (int cpu = 0; CPU_COUNT(compiling) > SIMULATED_COMPILERS; cpu++)
        CPU_CLR(cpu, compiling);
}

struct rk_worker *rk_worker_start(const struct rk_worker_options *options, rocke_error *error) {
    static _Atomic uint64_t seed;
    struct rk_worker *worker = calloc(1, sizeof *worker);
    if (!worker) {
        (void)rk_out_of_memory(error);
        return NULL;
    }
    const char *id = options->device ? options->device : "sim:0";
    worker->device = &simulation.devices[id[strlen("sim:")] - '0'];
    worker->random = ++seed << 32;
    struct rk_device_info *info = &worker->info.device;
    info->target = (struct rk_target){rk_arch_find(worker->device->arch), worker->device->units};
    snprintf(info->id, sizeof info->id, "%s", id);
    snprintf(info->name, sizeof info->name, "%s", worker->device->name);
    return worker;
}

void rk_worker_stop(struct rk_worker *worker) {
    free(worker);
}

void rk_worker_pin(struct rk_worker *worker, const cpu_set_t *cpus) {
    (void)worker, (void)cpus;
}

static bool is_there(const struct rk_worker *worker, rocke_error *error) {
    const struct simulated_device *device = worker->device;
    return !device->lost_after || device->problems <= device->lost_after ||
           rk_fail(error, ROCKE_UNAVAILABLE, "it has fallen off the bus");
}

const struct rk_worker_info *rk_worker_info(struct rk_worker *worker, rocke_error *error) {
    return is_there(worker, error) ? &worker->info : NULL;
}

static void spend(struct rk_worker *worker, enum rk_phase phase, double microseconds) {
    worker->effort.seconds[phase] += 1e-6 * microseconds;
    simulated_wait(1e-6 * microseconds);
}

bool rk_worker_prepare(struct rk_worker *worker, const struct rk_problem *problem, rocke_error *error) {
    (void)error;
    worker->problem = *problem;
    worker->device->problems++;
    spend(worker, RK_PHASE_PREPARE, 10000 + problem->family->flops(problem) / 2e7);
    return true;
}

static double true_time_us(const struct rk_worker *worker, const struct rk_candidate *candidate,
                           enum simulated_step step, enum rk_verdict *verdict) {
    if (!rk_is_vendors(candidate))
        return simulated_time_us(&worker->problem, &candidate->config, &worker->info.device.target);
    if (!simulation.solve)
        return simulation.peer_us(&worker->problem);
    const struct rk_solution first = {.index = 1};
    return simulation.solve(candidate->kind == RK_CANDIDATE_PEER ? &first : &candidate->solution, step, verdict);
}

/* Returns the true time. */
static double sample(struct rk_worker *worker, const struct rk_candidate *candidate, enum simulated_step step,
                     int count, struct rk_outcome *outcome) {
    *outcome = (struct rk_outcome){.detail = "as planted"};
    double time_us = true_time_us(worker, candidate, step, &outcome->verdict);
    if (simulation.meddle && !rk_is_vendors(candidate))
        simulation.meddle(&worker->problem, &candidate->config, step, &time_us, &outcome->verdict);
    simulation.steps[step]++;
    simulation.timed_while_compiling += simulated_compilers_are_busy();
    while (outcome->verdict == RK_PASSED && outcome->sample_count < count)
        outcome->samples_us[outcome->sample_count++] =
            time_us * (1 + 2 * simulation.noise * signed_share(test_random(&worker->random)));
    rk_outcome_summarise(outcome);
    return time_us;
}

bool rk_worker_screen(struct rk_worker *worker, const struct rk_candidate *candidate, double cutoff_us,
                      struct rk_outcome *outcome, rocke_error *error) {
    (void)cutoff_us;
    spend(worker, RK_PHASE_SCREEN, 600 + 3 * sample(worker, candidate, SIMULATED_SCREEN, 1, outcome));
    return is_there(worker, error);
}

bool rk_worker_verify(struct rk_worker *worker, const struct rk_candidate *candidate, struct rk_outcome *outcome,
                      rocke_error *error) {
    struct rk_table table = {0};
    const struct rk_row *row = NULL;
    if (candidate->kind == RK_CANDIDATE_LIBRARY) {
        if (!rk_folder_read_table(candidate->path, worker->problem.family, &worker->info.device.target, &table, error))
            return false;
        row = rk_table_find(&table, &worker->problem);
    }
    struct rk_candidate dispatched = *candidate;
    bool is_vendor = row && candidate->with_vendor && row->vendor.wins;
    if (row)
        dispatched = (struct rk_candidate){is_vendor ? RK_CANDIDATE_SOLUTION : RK_CANDIDATE_KERNEL, row->config,
                                           .solution = row->vendor.solution};
    double time_us = sample(worker, &dispatched, row ? SIMULATED_LIBRARY : SIMULATED_VERIFY, 0, outcome);
    spend(worker, RK_PHASE_VERIFY, 8000 + 10 * time_us);
    if (row) {
        outcome->source = ROCKE_TUNED;
        outcome->is_vendor = is_vendor;
        outcome->config = row->config;
        outcome->object_hash = row->code.object;
    }
    rk_table_free(&table);
    return true;
}

bool rk_worker_race(struct rk_worker *worker, const struct rk_candidate *candidates, int count, struct rk_race race,
                    struct rk_outcome *outcomes, rocke_error *error) {
    double round_us = 0;
    for (int index = 0; index < count; index++)
        round_us += 800 + 2 * true_time_us(worker, &candidates[index], SIMULATED_RACE, &(enum rk_verdict){0});
    int rounds = (int)fmin(fmax(1e6 * race.seconds / round_us, race.least_rounds), race.most_rounds);
    for (int index = 0; index < count; index++)
        sample(worker, &candidates[index], SIMULATED_RACE, rounds, &outcomes[index]);
    spend(worker, RK_PHASE_RACE, rounds * round_us);
    return is_there(worker, error);
}

bool rk_worker_list(struct rk_worker *worker, enum rk_listing listing, const struct rk_solution *leader,
                    rk_offers *offers, struct rk_outcome *outcome, rocke_error *error) {
    static const int counts[] = {
        [RK_FIRST_CHOICE] = 1, [RK_SUGGESTIONS] = 3, [RK_KERNELS] = SIMULATED_SOLUTIONS, [RK_VARIANTS] = 8};
    *outcome = (struct rk_outcome){.verdict = RK_DECLINED};
    if (!simulation.solve)
        return is_there(worker, error);
    *outcome = (struct rk_outcome){.vendor_build.library = "hipBLASLt"};
    rk_copy_string(outcome->vendor_build.build, simulation.vendor_build);
    for (int number = 1; number <= counts[listing]; number++) {
        struct rk_offer offer = {{.index = number}, (uint64_t)number / 10, 1};
        if (listing == RK_VARIANTS)
            offer.solution = (struct rk_solution){leader->index, .split_k = number};
        if (!rk_array_append(offers, error, offer))
            return false;
    }
    return is_there(worker, error);
}

const char *rk_worker_peer_name(const struct rk_worker *worker) {
    (void)worker;
    return "";
}

struct rk_effort rk_worker_effort(const struct rk_worker *worker) {
    return worker->effort;
}

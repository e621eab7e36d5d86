/* Loads and launches kernels, librocke's plans and the vendor's library alike. */
#include "tuner/measure/runner.h"

#include "core/base/hash.h"

#include <string.h>
#include <sys/stat.h>

bool rk_outcome_fail(struct rk_outcome *outcome, enum rk_verdict verdict, const char *format, ...) {
    rk_format_arguments(outcome->detail, sizeof outcome->detail, format);
    /* The text goes into JSON, where a character that was cut in two would be an error. */
    if (strlen(outcome->detail) == sizeof outcome->detail - 1)
        for (char *last = outcome->detail + sizeof outcome->detail - 2; last > outcome->detail && *last & 0x80; last--)
            *last = 0;
    outcome->verdict = verdict;
    outcome->time_us = outcome->spread = 0;
    outcome->sample_count = 0;
    return false;
}

void rk_libraries_close(struct rk_libraries *libraries) {
    rocke_close(libraries->library);
    rk_peer_close(libraries->peer);
}

static bool load_kernel(struct rk_runner *runner, rocke_error *error) {
    struct rk_harness *harness = runner->data->harness;
    const struct rk_candidate *candidate = runner->candidate;
    struct rk_schedule schedule;
    if (!rk_describe(&runner->data->problem, &candidate->config, &harness->device->info.target, NULL, &schedule,
                     error) ||
        !rk_harness_load(harness, candidate->config.kernel, candidate->path, &runner->program, error))
        return false;
    runner->program.serial = harness->options.no_overlap;
    runner->outcome->workspace_bytes = (int64_t)schedule.workspace_bytes;
    return true;
}

/* Changes whenever the bundle or the family's table does. */
static uint64_t stamp_of(const char *path, const struct rk_family *family, const struct rk_target *target) {
    char name[RK_NAME_BYTES], table[PATH_MAX];
    struct stat file = {0};
    if (!rk_path(table, NULL, "%s/%s", path, rk_table_name(family, target, name)) || stat(table, &file) != 0)
        stat(path, &file);
    const int64_t facts[] = {(int64_t)file.st_ino, file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
    return rk_hash(facts, sizeof facts, rk_hash_string(path, 0));
}

static bool load_plan(struct rk_runner *runner, struct rk_libraries *libraries, rocke_error *error) {
    struct rk_harness *harness = runner->data->harness;
    const struct rk_problem *problem = &runner->data->problem;
    uint64_t stamp = stamp_of(runner->candidate->path, problem->family, &harness->device->info.target);
    if (!libraries->library || stamp != libraries->library_stamp) {
        const rocke_options options = {.size = sizeof options, .no_overlap = harness->options.no_overlap};
        rocke_close(libraries->library);
        libraries->library = rk_dispatch_open(runner->candidate->path, harness->device, &options, error);
        libraries->library_stamp = stamp;
    }
    if (!libraries->library || !rk_plan_make(libraries->library, problem, ROCKE_ANY_WORKSPACE, &runner->plan, error)) {
        runner->has_no_plan = libraries->library && !runner->plan.shipped;
        return false;
    }
    struct rk_outcome *outcome = runner->outcome;
    struct rk_bytes object = rk_plan_object(&runner->plan);
    outcome->workspace_bytes = (int64_t)runner->plan.workspace_bytes;
    outcome->config = runner->plan.config;
    outcome->source = runner->plan.source;
    outcome->object_hash = object.data ? rk_hash(object.data, object.length, 0) : 0;
    return true;
}

static bool load_peer(struct rk_runner *runner, struct rk_libraries *libraries, rocke_error *error) {
    if (!libraries->peer && libraries->no_peer.status == ROCKE_OK)
        libraries->peer = rk_peer_open(runner->data->harness->device, &libraries->no_peer);
    if (!libraries->peer)
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s", libraries->no_peer.message);
    runner->peer = libraries->peer;
    runner->outcome->workspace_bytes = runner->peer->workspace_bytes;
    return runner->peer->plan(runner->peer, &runner->data->problem, runner->candidate->peer_choice, error);
}

/* Lack of memory is normally the machine's fault, unless the candidate asks for over a quarter of all there is. */
static bool reserve_workspace(struct rk_runner *runner, rocke_error *error) {
    int64_t bytes = runner->outcome->workspace_bytes;
    if (rk_data_reserve_workspace(runner->data, bytes, error))
        return true;
    if (error->status == ROCKE_UNAVAILABLE && bytes > runner->data->harness->device->info.memory_bytes / 4)
        error->status = ROCKE_REJECTED;
    return false;
}

bool rk_runner_load(struct rk_runner *runner, struct rk_libraries *libraries, rocke_error *error) {
    struct rk_harness *harness = runner->data->harness;
    enum rk_candidate_kind kind = runner->candidate->kind;
    enum rk_phase phase = rk_harness_enter(harness, kind == RK_CANDIDATE_PEER ? RK_PHASE_PEER : RK_PHASE_LOAD);
    bool loaded = kind == RK_CANDIDATE_KERNEL    ? load_kernel(runner, error)
                  : kind == RK_CANDIDATE_LIBRARY ? load_plan(runner, libraries, error)
                                                 : load_peer(runner, libraries, error);
    loaded = loaded && reserve_workspace(runner, error);
    rk_harness_enter(harness, phase);
    return loaded;
}

bool rk_runner_launch(const struct rk_runner *runner, const struct rk_operands *operands, rocke_error *error) {
    const struct rk_candidate *candidate = runner->candidate;
    void *stream = runner->data->harness->stream;
    if (candidate->kind == RK_CANDIDATE_PEER)
        return runner->peer->launch(runner->peer, candidate->peer_choice, operands, stream, error);
    if (candidate->kind == RK_CANDIDATE_LIBRARY)
        return rk_plan_launch(&runner->plan, operands, runner->plan.workspace_bytes, stream, error);
    return rk_program_launch(&runner->program, &runner->data->problem, &candidate->config, operands, stream, error);
}

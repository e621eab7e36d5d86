/* Loads and launches kernels, librocke's plans and the vendor's library alike. */
#include "tuner/measure/runner.h"

#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/shared/scale_layout.h"
#include "kernels/gemm/types.h"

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

void rk_libraries_forget_problem(struct rk_libraries *libraries) {
    rk_vendor_gemm_close(libraries->gemm);
    libraries->gemm = NULL;
}

void rk_libraries_close(struct rk_libraries *libraries) {
    for (int index = 0; index < RK_COUNT(libraries->tables); index++)
        rocke_close(libraries->tables[index].library);
    rk_libraries_forget_problem(libraries);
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
    struct rk_opened_tables *tables = &libraries->tables[runner->candidate->with_vendor];
    if (!tables->library || stamp != tables->stamp) {
        const rocke_options options = {.size = sizeof options,
                                       .no_overlap = harness->options.no_overlap,
                                       .no_vendor = !runner->candidate->with_vendor};
        rocke_close(tables->library);
        tables->library = rk_dispatch_open(runner->candidate->path, harness->device, &options, error);
        tables->stamp = stamp;
    }
    if (!tables->library || !rk_plan_make(tables->library, problem, ROCKE_ANY_WORKSPACE, &runner->plan, error)) {
        runner->has_no_plan = tables->library && !runner->plan.shipped;
        return false;
    }
    struct rk_outcome *outcome = runner->outcome;
    struct rk_bytes object = rk_plan_object(&runner->plan);
    outcome->workspace_bytes = (int64_t)runner->plan.workspace_bytes;
    outcome->config = runner->plan.config;
    outcome->source = runner->plan.source;
    outcome->is_vendor = runner->plan.vendor != NULL;
    if (runner->plan.why_not_vendor)
        rk_copy_string(outcome->detail, runner->plan.why_not_vendor);
    outcome->object_hash = object.data ? rk_hash(object.data, object.length, 0) : 0;
    return true;
}

static bool open_peer(struct rk_libraries *libraries, const struct rk_device *device, rocke_error *error) {
    if (!libraries->peer && libraries->no_peer.status == ROCKE_OK)
        libraries->peer = rk_peer_open(device, &libraries->no_peer);
    return libraries->peer || rk_fail(error, ROCKE_UNAVAILABLE, "%s", libraries->no_peer.message);
}

bool rk_libraries_describe(struct rk_libraries *libraries, const struct rk_data *data, struct rk_outcome *outcome,
                           rocke_error *error) {
    if (!open_peer(libraries, data->harness->device, error))
        return false;
    struct rk_vendor_library *library = libraries->peer->library;
    if (!library)
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s has no solutions to choose from", libraries->peer->name);
    outcome->vendor_build = *rk_vendor_build_of(library);
    if (!libraries->gemm)
        libraries->gemm = rk_vendor_gemm_open(library, &data->problem, RK_OUR_TERMS, ROCKE_ANY_WORKSPACE, error);
    return libraries->gemm != NULL;
}

/* The room that the scales of A or B get in `struct rk_libraries`; 0 if there are none. */
static int64_t scale_bytes(const struct rk_data *data, enum gemm_buffer side) {
    const struct rk_buffer *buffer = &data->buffers[gemm_scale_index(side, NO_SWIZZLE)];
    return buffer->role == RK_UNUSED ? 0 : rk_round_up(rk_buffer_span(buffer), RK_VENDOR_SCALE_ALIGNMENT);
}

static bool load_solution(struct rk_runner *runner, struct rk_libraries *libraries, rocke_error *error) {
    const struct rk_data *data = runner->data;
    if (!rk_libraries_describe(libraries, data, runner->outcome, error) ||
        !rk_vendor_choose(libraries->gemm, &runner->candidate->solution, &runner->choice, error))
        return false;
    runner->libraries = libraries;
    runner->outcome->workspace_bytes = (int64_t)runner->choice.workspace_bytes;
    rk_vendor_choice_name(libraries->gemm, &runner->choice, runner->outcome->solution_name);
    return rk_arena_reserve(data->harness, &libraries->scales, scale_bytes(data, GEMM_A) + scale_bytes(data, GEMM_B),
                            error);
}

/* The thorough check misaligns the scales, which librocke would never pass to the vendor's library. */
static bool launch_solution(const struct rk_runner *runner, struct rk_operands operands, rocke_error *error) {
    const struct rk_data *data = runner->data;
    struct rk_harness *harness = data->harness;
    char *copy = runner->libraries->scales.base;
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++) {
        enum gemm_buffer which = gemm_scale_index(side, NO_SWIZZLE);
        if (!scale_bytes(data, side) || (uintptr_t)operands.buffer[which] % RK_VENDOR_SCALE_ALIGNMENT == 0)
            continue;
        if (!rk_device_call(harness->device, copy, copy, operands.buffer[which],
                            (size_t)rk_buffer_span(&data->buffers[which]), harness->stream, error))
            return false;
        operands.buffer[which] = copy;
        copy += scale_bytes(data, side);
    }
    return rk_vendor_launch(runner->libraries->gemm, &runner->choice, &operands, harness->stream, error);
}

static bool load_peer(struct rk_runner *runner, struct rk_libraries *libraries, rocke_error *error) {
    if (!open_peer(libraries, runner->data->harness->device, error))
        return false;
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
    enum rk_phase phase = rk_harness_enter(harness, rk_is_vendors(runner->candidate) ? RK_PHASE_PEER : RK_PHASE_LOAD);
    bool loaded = kind == RK_CANDIDATE_KERNEL     ? load_kernel(runner, error)
                  : kind == RK_CANDIDATE_LIBRARY  ? load_plan(runner, libraries, error)
                  : kind == RK_CANDIDATE_SOLUTION ? load_solution(runner, libraries, error)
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
    if (candidate->kind == RK_CANDIDATE_SOLUTION)
        return launch_solution(runner, *operands, error);
    if (candidate->kind == RK_CANDIDATE_LIBRARY)
        return rk_plan_launch(&runner->plan, operands, runner->plan.workspace_bytes, stream, error);
    return rk_program_launch(&runner->program, &runner->data->problem, &candidate->config, operands, stream, error);
}

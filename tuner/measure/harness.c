/* The stream, code objects and memory of a measurer. */
#include "tuner/measure/harness.h"

#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "library/tables/folder.h"
#include "tuner/compile/compile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PROGRAMS = 2048, GROUPS_A_UNIT = 16, CHUNK = 16 };

static bool load_file(struct rk_device *device, const struct rk_kernel *kernel, const char *path,
                      struct rk_program *program, rocke_error *error) {
    struct rk_text image = {0};
    bool loaded = rk_file_read(path, RK_OBJECT_BYTES, &image, error) &&
                  rk_program_load(program, device, kernel, image.data, image.length, error);
    rk_text_free(&image);
    return loaded;
}

static bool compile(const struct rk_rig *rig, const struct rk_problem *problem, const struct rk_kernel *kernel,
                    struct rk_object *object, rocke_error *error) {
    const struct rk_config config = {.kernel = kernel};
    const struct rk_arch *arch = rig->device->info.target.arch;
    /* Any compiler's result will do, and looking for a compiler takes time. */
    return rk_compile_cached(problem, &config, arch, object, NULL) ||
           rk_compile(problem, &config, arch, object, error) || rk_fail_in(error, "the %s kernel", kernel->name);
}

bool rk_rig_open(struct rk_rig *rig, struct rk_device *device, const struct rk_measure_options *options,
                 rocke_error *error) {
    *rig = (struct rk_rig){.device = device,
                           .options = *options,
                           .on_cpu = device->info.target.arch->vendor == RK_CPU,
                           .phase = RK_PHASE_COUNT};
    /* The vendor's library works on whichever device is current. */
    if (!rk_device_call(device, make_current, error) || !rk_device_call(device, stream_create, &rig->stream, error))
        return false;
    for (int event = 0; event < RK_EVENT_COUNT; event++)
        if (!rk_device_call(device, event_create, &rig->events[event], error))
            return false;
    return rk_device_call(device, allocate, sizeof *rig->findings, (void **)&rig->findings, error);
}

static void unload_programs(struct rk_rig *rig) {
    for (size_t index = 0; index < rig->programs.count; index++)
        rk_program_unload(&rig->programs.items[index]);
    rig->programs.count = 0;
    rk_map_free(&rig->program_index);
    rig->program_index = (struct rk_map){0};
}

void rk_rig_close(struct rk_rig *rig) {
    unload_programs(rig);
    free(rig->programs.items);
    rk_program_unload(&rig->check);
    if (rig->findings)
        rk_device_call(rig->device, release, rig->findings);
    for (int event = 0; event < RK_EVENT_COUNT; event++)
        if (rig->events[event])
            rk_device_call(rig->device, event_destroy, rig->events[event]);
    if (rig->stream)
        rk_device_call(rig->device, stream_destroy, rig->stream);
}

enum rk_phase rk_rig_enter(struct rk_rig *rig, enum rk_phase phase) {
    enum rk_phase former = rig->phase;
    double now = rk_seconds();
    if (former != RK_PHASE_COUNT)
        rig->effort.seconds[former] += now - rig->phase_began;
    rig->phase = phase;
    rig->phase_began = now;
    return former;
}

void rk_rig_announce(struct rk_rig *rig, int candidate) {
    rig->candidate = candidate;
    if (rig->options.announce)
        rig->options.announce(rig->options.context, candidate, rig->call_seconds);
}

bool rk_rig_load(struct rk_rig *rig, const struct rk_kernel *kernel, const char *path, struct rk_program *program,
                 rocke_error *error) {
    uint64_t key = rk_hash(path, strlen(path), (uintptr_t)kernel);
    int64_t index = rk_map_get(&rig->program_index, key);
    if (index >= 0) {
        *program = rig->programs.items[index];
        return true;
    }
    if (!load_file(rig->device, kernel, path, program, error))
        return false;
    struct rk_program *kept = rk_array_add(&rig->programs);
    if (!kept) {
        rk_program_unload(program);
        return rk_out_of_memory(error);
    }
    *kept = *program;
    return rk_map_set(&rig->program_index, key, (int64_t)rig->programs.count - 1) || rk_out_of_memory(error);
}

bool rk_rig_build(struct rk_rig *rig, const struct rk_problem *problem, const struct rk_kernel *kernel,
                  struct rk_program *program, rocke_error *error) {
    uint64_t key = kernel->takes_any_problem ? 0 : rk_problem_class(problem);
    key = rk_hash(&key, sizeof key, (uintptr_t)kernel);
    int64_t index = rk_map_get(&rig->program_index, key);
    if (index >= 0) {
        *program = rig->programs.items[index];
        return true;
    }
    struct rk_object object;
    if (!compile(rig, problem, kernel, &object, error) || !rk_rig_load(rig, kernel, object.path, program, error))
        return false;
    index = rk_map_get(&rig->program_index, rk_hash(object.path, strlen(object.path), (uintptr_t)kernel));
    return rk_map_set(&rig->program_index, key, index) || rk_out_of_memory(error);
}

void rk_rig_trim(struct rk_rig *rig) {
    if (rig->programs.count > MOST_PROGRAMS)
        unload_programs(rig);
}

/* Not before its first use, so that the device opens while the caller's compilers are still at it. */
static bool load_check(struct rk_rig *rig, rocke_error *error) {
    struct rk_object object;
    return compile(rig, NULL, &rk_check_kernel, &object, error) &&
           load_file(rig->device, &rk_check_kernel, object.path, &rig->check, error);
}

bool rk_rig_launch(struct rk_rig *rig, enum check_function function, int64_t items, const void *arguments,
                   size_t argument_bytes, rocke_error *error) {
    if (!rig->check.module && !load_check(rig, error))
        return false;
    struct rk_schedule schedule;
    rk_schedule_clear(&schedule);
    int64_t groups = rk_min(rk_max(items, 1), (int64_t)rig->device->info.target.units * GROUPS_A_UNIT);
    rk_schedule_add(&schedule, function, groups, CHECK_THREADS, arguments, argument_bytes);
    return rk_program_run(&rig->check, &schedule, rig->stream, error);
}

bool rk_rig_examine(struct rk_rig *rig, enum check_function function, const struct check_compare_arguments *output,
                    struct check_findings *findings, rocke_error *error) {
    return rk_device_call(rig->device, fill, rig->findings, 0, sizeof *findings, rig->stream, error) &&
           rk_rig_launch(rig, function, output->matrix.segments, output, sizeof *output, error) &&
           rk_device_call(rig->device, download, findings, rig->findings, sizeof *findings, rig->stream, error);
}

static bool write_range(struct rk_rig *rig, struct check_range_arguments range, rocke_error *error) {
    return rk_rig_launch(rig, CHECK_COPY, rk_ceil_div(range.chunks, CHECK_BLOCK), &range, sizeof range, error);
}

bool rk_rig_copy(struct rk_rig *rig, void *to, const void *from, int64_t bytes, rocke_error *error) {
    return write_range(rig, (struct check_range_arguments){.to = to, .from = from, .chunks = bytes / CHUNK}, error);
}

bool rk_rig_poison(struct rk_rig *rig, void *to, unsigned word, int64_t bytes, rocke_error *error) {
    return write_range(rig, (struct check_range_arguments){.to = to, .word = word, .chunks = bytes / CHUNK}, error);
}

bool rk_rig_hold(struct rk_rig *rig, unsigned steps, rocke_error *error) {
    return write_range(rig, (struct check_range_arguments){.to = rig->findings, .delay = steps}, error);
}

bool rk_rig_mark(struct rk_rig *rig, enum rk_event event, rocke_error *error) {
    return rk_device_call(rig->device, event_record, rig->events[event], rig->stream, error);
}

bool rk_rig_elapsed(struct rk_rig *rig, enum rk_event from, enum rk_event to, double *microseconds,
                    rocke_error *error) {
    return rk_device_call(rig->device, elapsed_us, rig->events[from], rig->events[to], microseconds, error);
}

bool rk_rig_wait(struct rk_rig *rig, rocke_error *error) {
    return rk_device_call(rig->device, synchronize, rig->stream, error);
}

bool rk_rig_capture(struct rk_rig *rig, bool (*queue)(void *context, rocke_error *error), void *context, void **graph,
                    rocke_error *error) {
    if (!rk_device_call(rig->device, capture_begin, rig->stream, error))
        return false;
    bool queued = queue(context, error);
    if (!rk_device_call(rig->device, capture_end, rig->stream, graph, queued ? error : NULL))
        return false;
    if (!queued)
        rk_device_call(rig->device, graph_destroy, *graph);
    return queued;
}

int64_t rk_rig_spare_bytes(struct rk_rig *rig) {
    size_t bytes = 0;
    rk_device_call(rig->device, free_memory, &bytes, NULL);
    return (int64_t)bytes - rk_min((int64_t)bytes / 8, INT64_C(1) << 30);
}

bool rk_arena_reserve(struct rk_rig *rig, struct rk_arena *arena, int64_t bytes, rocke_error *error) {
    if (bytes <= arena->bytes)
        return true;
    int64_t roomy = rk_max(2 * arena->bytes, INT64_C(64) << 20);
    rk_arena_release(rig, arena);
    /* Asked first, because a CPU would grant the memory and later kill the process for using it. */
    int64_t spare = rk_rig_spare_bytes(rig);
    if (bytes > spare)
        return rk_fail(error, ROCKE_UNAVAILABLE, "it needs %.3g GiB of memory, and %s has %.3g GiB free",
                       (double)bytes / (1 << 30), rig->device->info.id, (double)spare / (1 << 30));
    bytes = rk_max(bytes, rk_min(roomy, spare / 8));
    if (!rk_device_call(rig->device, allocate, (size_t)bytes, (void **)&arena->base, error))
        return false;
    arena->bytes = bytes;
    return true;
}

/* A GPU's driver wipes freed memory in the background, which takes bandwidth from whatever is being timed. */
#define WIPED_BYTES_A_SECOND 50e9

void rk_arena_release(struct rk_rig *rig, struct rk_arena *arena) {
    if (arena->base) {
        rk_rig_wait(rig, NULL);
        rk_device_call(rig->device, release, arena->base);
        if (!rig->on_cpu)
            rig->quiet_at = fmax(rig->quiet_at, rk_seconds()) + (double)arena->bytes / WIPED_BYTES_A_SECOND;
    }
    *arena = (struct rk_arena){0};
}

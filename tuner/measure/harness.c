/* The stream, code objects and memory of a measurer. */
#include "tuner/measure/harness.h"

#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "library/tables/folder.h"
#include "tuner/compile/compile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PROGRAMS = 2048, GROUPS_PER_UNIT = 16, CHUNK = 16 };

static bool load_file(struct rk_device *device, const struct rk_kernel *kernel, const char *path,
                      struct rk_program *program, rocke_error *error) {
    struct rk_text image = {0};
    bool loaded = rk_file_read(path, RK_OBJECT_BYTES, &image, error) &&
                  rk_program_load(program, device, kernel, image.data, image.length, error);
    rk_text_free(&image);
    return loaded;
}

static bool compile(const struct rk_harness *harness, const struct rk_problem *problem, const struct rk_kernel *kernel,
                    struct rk_object *object, rocke_error *error) {
    const struct rk_config config = {.kernel = kernel};
    const struct rk_arch *arch = harness->device->info.target.arch;
    /* Any compiler's result will do, and looking for a compiler takes time. */
    return rk_compile_cached(problem, &config, arch, object, NULL) ||
           rk_compile(problem, &config, arch, object, error) || rk_fail_in(error, "the %s kernel", kernel->name);
}

bool rk_harness_open(struct rk_harness *harness, struct rk_device *device, const struct rk_measure_options *options,
                     rocke_error *error) {
    *harness = (struct rk_harness){.device = device,
                                   .options = *options,
                                   .on_cpu = device->info.target.arch->vendor == RK_CPU,
                                   .phase = RK_PHASE_COUNT};
    /* The vendor's library works on whichever device is current. */
    if (!rk_device_call(device, make_current, error) || !rk_device_call(device, stream_create, &harness->stream, error))
        return false;
    for (int event = 0; event < RK_EVENT_COUNT; event++)
        if (!rk_device_call(device, event_create, &harness->events[event], error))
            return false;
    return rk_device_call(device, allocate, sizeof *harness->findings, (void **)&harness->findings, error);
}

static void unload_programs(struct rk_harness *harness) {
    for (size_t index = 0; index < harness->programs.count; index++)
        rk_program_unload(&harness->programs.items[index]);
    harness->programs.count = 0;
    rk_map_free(&harness->program_index);
}

void rk_harness_close(struct rk_harness *harness) {
    unload_programs(harness);
    free(harness->programs.items);
    rk_program_unload(&harness->check);
    if (harness->findings)
        rk_device_call(harness->device, release, harness->findings);
    for (int event = 0; event < RK_EVENT_COUNT; event++)
        if (harness->events[event])
            rk_device_call(harness->device, event_destroy, harness->events[event]);
    if (harness->stream)
        rk_device_call(harness->device, stream_destroy, harness->stream);
}

enum rk_phase rk_harness_enter(struct rk_harness *harness, enum rk_phase phase) {
    enum rk_phase former = harness->phase;
    double now = rk_seconds();
    if (former != RK_PHASE_COUNT)
        harness->effort.seconds[former] += now - harness->phase_began;
    harness->phase = phase;
    harness->phase_began = now;
    return former;
}

void rk_harness_announce(struct rk_harness *harness, int candidate) {
    harness->candidate = candidate;
    if (harness->options.announce)
        harness->options.announce(harness->options.context, candidate, harness->call_seconds);
}

static bool find_program(const struct rk_harness *harness, uint64_t key, struct rk_program *program) {
    int64_t index = rk_map_get(&harness->program_index, key);
    if (index >= 0)
        *program = harness->programs.items[index];
    return index >= 0;
}

static bool add_program(struct rk_harness *harness, uint64_t key, const struct rk_kernel *kernel, const char *path,
                        struct rk_program *program, rocke_error *error) {
    if (!load_file(harness->device, kernel, path, program, error))
        return false;
    if (!rk_array_append(&harness->programs, NULL, *program)) {
        rk_program_unload(program);
        return rk_out_of_memory(error);
    }
    return rk_map_set(&harness->program_index, key, (int64_t)harness->programs.count - 1) || rk_out_of_memory(error);
}

bool rk_harness_load(struct rk_harness *harness, const struct rk_kernel *kernel, const char *path,
                     struct rk_program *program, rocke_error *error) {
    uint64_t key = rk_hash_string(path, (uintptr_t)kernel);
    return find_program(harness, key, program) || add_program(harness, key, kernel, path, program, error);
}

bool rk_harness_build(struct rk_harness *harness, const struct rk_problem *problem, const struct rk_kernel *kernel,
                      struct rk_program *program, rocke_error *error) {
    uint64_t class = kernel->takes_any_problem ? 0 : rk_problem_class(problem);
    uint64_t key = rk_hash(&class, sizeof class, (uintptr_t)kernel);
    struct rk_object object;
    return find_program(harness, key, program) || (compile(harness, problem, kernel, &object, error) &&
                                                   add_program(harness, key, kernel, object.path, program, error));
}

void rk_harness_trim(struct rk_harness *harness) {
    if (harness->programs.count > MOST_PROGRAMS)
        unload_programs(harness);
}

/* Loaded at its first use, so that the device can open while the parent is still compiling it. */
static bool load_check(struct rk_harness *harness, rocke_error *error) {
    struct rk_object object;
    return compile(harness, NULL, &rk_check_kernel, &object, error) &&
           load_file(harness->device, &rk_check_kernel, object.path, &harness->check, error);
}

bool rk_harness_launch(struct rk_harness *harness, enum check_function function, int64_t items, const void *arguments,
                       size_t argument_bytes, rocke_error *error) {
    if (!harness->check.module && !load_check(harness, error))
        return false;
    struct rk_schedule schedule;
    rk_schedule_clear(&schedule);
    int64_t groups = rk_min(rk_max(items, 1), (int64_t)harness->device->info.target.units * GROUPS_PER_UNIT);
    rk_schedule_add(&schedule, function, groups, CHECK_THREADS, arguments, argument_bytes);
    return rk_program_run(&harness->check, &schedule, harness->stream, error);
}

bool rk_harness_examine(struct rk_harness *harness, enum check_function function,
                        const struct check_compare_arguments *output, struct check_findings *findings,
                        rocke_error *error) {
    return rk_device_call(harness->device, fill, harness->findings, 0, sizeof *findings, harness->stream, error) &&
           rk_harness_launch(harness, function, output->matrix.segments, output, sizeof *output, error) &&
           rk_device_call(harness->device, download, findings, harness->findings, sizeof *findings, harness->stream,
                          error);
}

static bool write_range(struct rk_harness *harness, struct check_range_arguments range, rocke_error *error) {
    return rk_harness_launch(harness, CHECK_COPY, rk_ceil_div(range.chunks, CHECK_BLOCK), &range, sizeof range, error);
}

bool rk_harness_copy(struct rk_harness *harness, void *to, const void *from, int64_t bytes, rocke_error *error) {
    return write_range(harness, (struct check_range_arguments){.to = to, .from = from, .chunks = bytes / CHUNK}, error);
}

bool rk_harness_poison(struct rk_harness *harness, void *to, unsigned word, int64_t bytes, rocke_error *error) {
    return write_range(harness, (struct check_range_arguments){.to = to, .word = word, .chunks = bytes / CHUNK}, error);
}

bool rk_harness_hold(struct rk_harness *harness, unsigned steps, rocke_error *error) {
    return write_range(harness, (struct check_range_arguments){.to = harness->findings, .delay = steps}, error);
}

bool rk_harness_mark(struct rk_harness *harness, enum rk_event event, rocke_error *error) {
    return rk_device_call(harness->device, event_record, harness->events[event], harness->stream, error);
}

bool rk_harness_elapsed(struct rk_harness *harness, enum rk_event from, enum rk_event to, double *microseconds,
                        rocke_error *error) {
    return rk_device_call(harness->device, elapsed_us, harness->events[from], harness->events[to], microseconds, error);
}

bool rk_harness_wait(struct rk_harness *harness, rocke_error *error) {
    return rk_device_call(harness->device, synchronize, harness->stream, error);
}

bool rk_harness_capture(struct rk_harness *harness, bool (*queue)(void *context, rocke_error *error), void *context,
                        void **graph, rocke_error *error) {
    if (!rk_device_call(harness->device, capture_begin, harness->stream, error))
        return false;
    bool queued = queue(context, error);
    if (!rk_device_call(harness->device, capture_end, harness->stream, graph, queued ? error : NULL))
        return false;
    if (!queued)
        rk_device_call(harness->device, graph_destroy, *graph);
    return queued;
}

int64_t rk_harness_free_bytes(struct rk_harness *harness) {
    size_t bytes = 0;
    rk_device_call(harness->device, free_memory, &bytes, NULL);
    return (int64_t)bytes - rk_min((int64_t)bytes / 8, INT64_C(1) << 30);
}

bool rk_arena_reserve(struct rk_harness *harness, struct rk_arena *arena, int64_t bytes, rocke_error *error) {
    if (bytes <= arena->bytes)
        return true;
    int64_t roomy = rk_max(2 * arena->bytes, INT64_C(64) << 20);
    rk_arena_release(harness, arena);
    /* Asked first, because a CPU would grant the memory and later kill the process for using it. */
    int64_t available = rk_harness_free_bytes(harness);
    if (bytes > available)
        return rk_fail(error, ROCKE_UNAVAILABLE, "it needs %.3g GiB of memory, and %s has %.3g GiB free",
                       (double)bytes / (1 << 30), harness->device->info.id, (double)available / (1 << 30));
    bytes = rk_max(bytes, rk_min(roomy, available / 8));
    if (!rk_device_call(harness->device, allocate, (size_t)bytes, (void **)&arena->base, error))
        return false;
    arena->bytes = bytes;
    return true;
}

/* A GPU's driver wipes freed memory in the background, which takes bandwidth from whatever is being timed. */
#define WIPED_BYTES_PER_SECOND 50e9

void rk_arena_release(struct rk_harness *harness, struct rk_arena *arena) {
    if (arena->base) {
        rk_harness_wait(harness, NULL);
        rk_device_call(harness->device, release, arena->base);
        if (!harness->on_cpu)
            harness->quiet_at = fmax(harness->quiet_at, rk_seconds()) + (double)arena->bytes / WIPED_BYTES_PER_SECOND;
    }
    *arena = (struct rk_arena){0};
}

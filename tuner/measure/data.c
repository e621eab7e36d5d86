/* Lays out, makes and rotates a problem's operands. */
#include "tuner/measure/data.h"

#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "tuner/text/names.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = RK_WORKSPACE_ALIGNMENT,
    LEAST_GUARD = 4096,
    MOST_GUARD = 1 << 20,
    MOST_SHIFT = 8 << 20,
    MOST_POOLS = 8,
    VECTOR_BYTES = 16
};

int64_t rk_measure_pool_bytes(const struct rk_device_info *device) {
    /* With cache hints, a GPU kernel could keep part of a smaller pool in the cache. A CPU gets less, since it has no
     * such hints and is slow to fill the pool. */
    int64_t most = INT64_C(2) << 30, cache = device->last_level_cache_bytes;
    if (device->target.arch->vendor != RK_CPU)
        return rk_max(most, 4 * cache);
    return rk_max(rk_min(rk_max(4 * cache, INT64_C(128) << 20), most), 2 * cache);
}

void rk_data_free(struct rk_data *data) {
    rk_arena_release(data->harness, &data->images);
    rk_arena_release(data->harness, &data->workspace);
    rk_arena_release(data->harness, &data->pool);
}

/* How far an operand is shifted from an aligned address. Normal data are shifted only if the problem itself, whose
 * alignment is the first buffer's, is misaligned. Scales may always be, but a peer would refuse them so. */
static int64_t misalignment(const struct rk_data *data, const struct rk_buffer *buffer, enum rk_data_kind kind) {
    if (kind == RK_NORMAL_DATA && rk_max(buffer->alignment, data->buffers[0].alignment) >= VECTOR_BYTES)
        return 0;
    int bits = rk_dtype_bits(buffer->dtype);
    return rk_max(buffer->alignment, bits % 8 ? 1 : bits / 8) % ALIGNMENT;
}

static void lay_out(struct rk_data *data) {
    const struct rk_family *family = data->problem.family;
    family->buffers(&data->problem, data->buffers);
    for (int index = 0; index < family->buffer_count; index++) {
        const struct rk_buffer *buffer = &data->buffers[index];
        int64_t bytes = 0, guard = 0, expected = 0;
        if (buffer->role != RK_UNUSED) {
            int64_t rows = rk_min(2 * rk_dtype_bytes(buffer->dtype, buffer->row_stride), MOST_GUARD);
            guard = rk_round_up(LEAST_GUARD + (rk_is_output(buffer) ? rows : 0), ALIGNMENT);
            bytes = rk_round_up(rk_buffer_span(buffer), ALIGNMENT) + 2 * guard;
        }
        if (rk_is_output(buffer))
            expected = buffer->plain_expected ? bytes : rk_round_up(check_expected_bytes(buffer), ALIGNMENT);
        for (enum rk_data_kind kind = 0; kind < RK_DATA_KINDS; kind++)
            data->sets[kind].offset[index] = data->region[index] + guard + misalignment(data, buffer, kind);
        data->region[index + 1] = data->region[index] + bytes;
        data->expected_offset[index + 1] = data->expected_offset[index] + expected;
    }
}

static void empty_pool(struct rk_data *data) {
    rk_arena_release(data->harness, &data->pool);
    data->slots = 0;
}

static bool find_memory(struct rk_data *data, rocke_error *error) {
    struct rk_harness *harness = data->harness;
    int64_t image = rk_data_image_bytes(data), set = image + data->expected_offset[data->problem.family->buffer_count];
    /* If memory is short, the two kinds of data share one place and are made again at each switch. */
    int64_t apart = set;
    if (image + 2 * set > data->images.bytes && image + 2 * set > rk_harness_free_bytes(harness) / 2) {
        rk_data_free(data);
        apart = image + 2 * set <= rk_harness_free_bytes(harness) / 2 ? set : 0;
    }
    if (!rk_arena_reserve(harness, &data->images, image + set + apart, error))
        return false;
    data->live = data->images.base;
    for (enum rk_data_kind kind = 0; kind < RK_DATA_KINDS; kind++) {
        data->sets[kind].original = data->live + image + kind * apart;
        data->sets[kind].expected = data->sets[kind].original + image;
    }
    return true;
}

bool rk_data_prepare(struct rk_data *data, const struct rk_problem *problem, rocke_error *error) {
    data->problem = *problem;
    data->proven = false;
    for (enum rk_data_kind kind = 0; kind < RK_DATA_KINDS; kind++)
        data->sets[kind] = (struct rk_data_set){.seed = rk_hash(problem->value, sizeof problem->value, kind)};
    rk_data_discard(data);
    lay_out(data);
    if (find_memory(data, error))
        return true;
    rk_error_prefix(error, "%s is too large to check", rk_problem_full_name(problem).text);
    data->problem.family = NULL;
    return false;
}

void rk_data_discard(struct rk_data *data) {
    for (enum rk_data_kind kind = 0; kind < RK_DATA_KINDS; kind++)
        data->sets[kind].made = data->sets[kind].solved = false;
    data->live_kind = RK_DATA_KINDS;
    data->slots = 0;
}

void rk_data_reseed(struct rk_data *data, enum rk_data_kind kind) {
    struct rk_data_set *set = &data->sets[kind];
    set->made = set->solved = false;
    set->seed = rk_hash(&set->seed, sizeof set->seed, 0);
}

bool rk_data_reserve_workspace(struct rk_data *data, int64_t bytes, rocke_error *error) {
    struct rk_harness *harness = data->harness;
    bytes = rk_round_up(bytes, ALIGNMENT) + 2 * RK_WORKSPACE_GUARD;
    if (bytes <= data->workspace.bytes)
        return true;
    int64_t available = rk_harness_free_bytes(harness) + data->workspace.bytes;
    if (bytes > available && bytes <= available + data->pool.bytes)
        empty_pool(data);
    int64_t former = data->workspace.bytes;
    if (!rk_arena_reserve(harness, &data->workspace, bytes, error)) {
        rk_arena_reserve(harness, &data->workspace, former, NULL); /* Other racers need the old size. */
        return rk_fail_in(error, "the workspace");
    }
    /* Touched now, so that no sample pays for a CPU's page faults. */
    return rk_harness_poison(harness, data->workspace.base, RK_WORKSPACE_POISON, data->workspace.bytes, error);
}

struct rk_operands rk_data_operands(const struct rk_data *data, enum rk_data_kind kind, char *image) {
    const struct rk_family *family = data->problem.family;
    const struct rk_data_set *set = &data->sets[kind];
    struct rk_operands operands = {.small_integers = kind == RK_INTEGER_DATA};
    operands.workspace = data->workspace.base ? data->workspace.base + RK_WORKSPACE_GUARD : NULL;
    for (int index = 0; index < family->buffer_count; index++) {
        const struct rk_buffer *buffer = &data->buffers[index];
        int64_t inset = buffer->plain_expected ? set->offset[index] - data->region[index] : 0;
        if (buffer->role != RK_UNUSED)
            operands.buffer[index] = image + set->offset[index];
        if (rk_is_output(buffer))
            operands.expected[index] = set->expected + data->expected_offset[index] + inset;
    }
    if (family->sample_scalars)
        family->sample_scalars(&data->problem, operands.scalar);
    return operands;
}

struct check_compare_arguments rk_data_comparison(const struct rk_data *data, enum rk_data_kind kind, int index) {
    const struct rk_data_set *set = &data->sets[kind];
    struct check_compare_arguments compare = check_comparison(&data->buffers[index], data->live + set->offset[index]);
    compare.expected = rk_data_operands(data, kind, data->live).expected[index];
    compare.original = set->original + set->offset[index];
    compare.findings = data->harness->findings;
    compare.first_index = data->expected_offset[index]; /* Unique, since an expected value takes a byte or more. */
    compare.small_integers = kind == RK_INTEGER_DATA;
    compare.peak = set->peak[index];
    return compare;
}

static bool make_on_host(struct rk_data *data, enum rk_data_kind kind, int index, rocke_error *error) {
    const struct rk_data_set *set = &data->sets[kind];
    size_t bytes = (size_t)rk_buffer_span(&data->buffers[index]);
    void *made = malloc(bytes);
    if (!made)
        return rk_out_of_memory(error);
    data->problem.family->make_input(&data->problem, index, set->seed, kind == RK_NORMAL_DATA, made);
    bool sent = rk_device_call(data->harness->device, upload, set->original + set->offset[index], made, bytes,
                               data->harness->stream, error);
    free(made);
    return sent;
}

/* Signalling NaNs. Arithmetic leaves a quiet NaN's bits unchanged, which would hide an "x += y" out of bounds. */
static unsigned output_poison(rocke_dtype dtype) {
    if (dtype == ROCKE_FP16)
        return 0xfda6fda6U;
    return dtype == ROCKE_BF16 || dtype == ROCKE_FP32 || dtype == ROCKE_TF32 ? 0xffa6ffa6U : RK_OUTPUT_POISON;
}

static bool make_operand(struct rk_data *data, enum rk_data_kind kind, int index, rocke_error *error) {
    const struct rk_buffer *buffer = &data->buffers[index];
    struct rk_data_set *set = &data->sets[kind];
    char *begin = set->original + data->region[index];
    int64_t bytes = data->region[index + 1] - data->region[index];
    if (buffer->role == RK_UNUSED)
        return true;
    if (buffer->role == RK_OUT)
        return rk_harness_poison(data->harness, begin, output_poison(buffer->dtype), bytes, error);
    if (buffer->made_on_host)
        return rk_harness_poison(data->harness, begin, RK_INPUT_POISON, bytes, error) &&
               make_on_host(data, kind, index, error);
    struct check_fill_arguments fill = {.matrix = check_matrix(buffer, set->original + set->offset[index]),
                                        .seed = rk_hash_string(buffer->name, set->seed),
                                        .scale_layout = buffer->scale_layout,
                                        .small_integers = kind == RK_INTEGER_DATA,
                                        .scale = buffer->fill_scale > 0 ? buffer->fill_scale : 1,
                                        .offset = kind == RK_INTEGER_DATA ? buffer->fill_offset : 0};
    /* An input without padding has nothing to poison but its ends. */
    bool dense = buffer->role == RK_IN && !buffer->scale_layout && fill.matrix.segments == fill.matrix.row_segments;
    int64_t end = dense ? rk_min(LEAST_GUARD + ALIGNMENT, bytes) : bytes;
    unsigned poison = buffer->role == RK_IN ? RK_INPUT_POISON : output_poison(buffer->dtype);
    return rk_harness_poison(data->harness, begin, poison, end, error) &&
           (!dense || rk_harness_poison(data->harness, begin + bytes - end, poison, end, error)) &&
           rk_harness_launch(data->harness, CHECK_FILL, fill.matrix.segments, &fill, sizeof fill, error);
}

static bool make(struct rk_data *data, enum rk_data_kind kind, rocke_error *error) {
    struct rk_data_set *set = &data->sets[kind], *other = &data->sets[!kind];
    if (set->made)
        return true;
    if (other->original == set->original)
        other->made = other->solved = false;
    for (int index = 0; index < data->problem.family->buffer_count; index++)
        if (!make_operand(data, kind, index, error))
            return false;
    return set->made = true;
}

/* What the reference leaves unwritten stays poison. */
static bool clear_expected(struct rk_data *data, const struct rk_data_set *set, rocke_error *error) {
    for (int index = 0; index < data->problem.family->buffer_count; index++) {
        char *expected = set->expected + data->expected_offset[index];
        int64_t bytes = data->expected_offset[index + 1] - data->expected_offset[index];
        if (bytes && !(data->buffers[index].plain_expected
                           ? rk_harness_copy(data->harness, expected, set->original + data->region[index], bytes, error)
                           : rk_harness_poison(data->harness, expected, RK_OUTPUT_POISON, bytes, error)))
            return false;
    }
    return true;
}

/* Refuses a user's reference that gives NaN, and notes each output's peak. The peak never falls below that on earlier
 * normal data, since on one set of data a single sum may nearly cancel. */
static bool survey(struct rk_data *data, enum rk_data_kind kind, rocke_error *error) {
    for (int index = 0; index < data->problem.family->buffer_count; index++) {
        const struct rk_buffer *buffer = &data->buffers[index];
        if (!rk_is_output(buffer) || !buffer->plain_expected)
            continue;
        struct check_compare_arguments compare = rk_data_comparison(data, kind, index);
        struct check_findings findings;
        if (!rk_harness_examine(data->harness, CHECK_SURVEY, &compare, &findings, error))
            return false;
        if (findings.first_miss)
            return rk_fail(error, ROCKE_BAD_INPUT,
                           "%sthe reference gives NaN for %s[%" PRId64 "], or does not write it; see that its grid "
                           "covers the output, that each size is large enough, that an output which it reads is "
                           "in-out, and that it takes negative inputs",
                           kind == RK_INTEGER_DATA ? "on small integers, " : "", buffer->name,
                           (int64_t)~findings.first_miss);
        double peak;
        memcpy(&peak, &findings.peak, sizeof peak);
        data->sets[kind].peak[index] = fmax(peak, data->sets[RK_NORMAL_DATA].peak[index]);
    }
    return true;
}

static bool solve(struct rk_data *data, enum rk_data_kind kind, rocke_error *error) {
    struct rk_harness *harness = data->harness;
    struct rk_data_set *set = &data->sets[kind];
    if (set->solved)
        return true;
    const struct rk_config config = {.kernel = data->problem.family->reference};
    struct rk_program program;
    struct rk_schedule schedule;
    if (!rk_harness_build(harness, &data->problem, config.kernel, &program, error) ||
        !rk_describe(&data->problem, &config, &harness->device->info.target, NULL, &schedule, error) ||
        !rk_data_reserve_workspace(data, (int64_t)schedule.workspace_bytes, error) || !clear_expected(data, set, error))
        return false;
    struct rk_operands operands = rk_data_operands(data, kind, set->original);
    if (!rk_program_launch(&program, &data->problem, &config, &operands, harness->stream, error) ||
        !rk_harness_wait(harness, error))
        return rk_fail_in(error, "the reference kernel");
    return set->solved = survey(data, kind, error);
}

/* For an output of very few elements, one set of data gives a poor estimate of the peak, so more are solved. */
static bool sample_peaks(struct rk_data *data, rocke_error *error) {
    enum { FEW_ELEMENTS = 8, MORE_SETS = 3 };
    bool is_wanted = false;
    for (int index = 0; index < data->problem.family->buffer_count; index++) {
        const struct rk_buffer *buffer = &data->buffers[index];
        is_wanted |= rk_is_output(buffer) && buffer->scaled_tolerance && buffer->columns < FEW_ELEMENTS &&
                     data->sets[RK_NORMAL_DATA].peak[index] == 0;
    }
    for (int set = 0; is_wanted && set < MORE_SETS; set++) {
        if (!make(data, RK_NORMAL_DATA, error) || !solve(data, RK_NORMAL_DATA, error))
            return false;
        rk_data_reseed(data, RK_NORMAL_DATA);
    }
    return true;
}

/* Announces `work` as the measurer's own and waits for it, so that no candidate is blamed if it crashes or hangs. */
static bool do_own_work(struct rk_data *data, bool (*work)(struct rk_data *, enum rk_data_kind, rocke_error *),
                        enum rk_data_kind kind, rocke_error *error) {
    struct rk_harness *harness = data->harness;
    int candidate = harness->candidate;
    enum rk_phase phase = rk_harness_enter(harness, RK_PHASE_PREPARE);
    rk_harness_announce(harness, RK_OWN_WORK);
    if (!work(data, kind, error) || !rk_harness_wait(harness, error))
        return false;
    rk_harness_enter(harness, phase);
    rk_harness_announce(harness, candidate);
    return true;
}

static bool make_live(struct rk_data *data, enum rk_data_kind kind, rocke_error *error) {
    if ((kind == RK_NORMAL_DATA && !sample_peaks(data, error)) || !make(data, kind, error) || !solve(data, kind, error))
        return false;
    data->live_kind = kind;
    if (data->first_slot == data->live)
        data->slots = 0;
    return rk_harness_copy(data->harness, data->live, data->sets[kind].original, rk_data_image_bytes(data), error);
}

bool rk_data_use(struct rk_data *data, enum rk_data_kind kind, rocke_error *error) {
    return (data->live_kind == kind && data->sets[kind].solved) || do_own_work(data, make_live, kind, error);
}

/* Doubles the filled slots until there are `count`. The last copy is a whole half, so that by its end the first slots
 * have long left the cache. */
static bool replicate(struct rk_data *data, int64_t count, rocke_error *error) {
    if (count == 1)
        return true;
    int64_t filled = rk_ceil_div(count, 2), image = rk_data_image_bytes(data), bytes = (count - filled) * image;
    struct rk_harness *harness = data->harness;
    bool last = count == data->slots;
    double elapsed_us = 0;
    if (!replicate(data, filled, error) || (last && !rk_harness_mark(harness, RK_EVENT_START, error)) ||
        !rk_harness_copy(harness, data->first_slot + filled * image, data->first_slot, bytes, error))
        return false;
    if (last && !(rk_harness_mark(harness, RK_EVENT_STOP, error) &&
                  rk_harness_elapsed(harness, RK_EVENT_START, RK_EVENT_STOP, &elapsed_us, error)))
        return false;
    if (elapsed_us > 0)
        data->copy_bytes_per_us = fmax(data->copy_bytes_per_us, 2 * (double)bytes / elapsed_us);
    return true;
}

/* Only what a call touches pushes other calls' operands out of the cache, so sparse calls need a larger pool. */
static int64_t wanted_pool_bytes(const struct rk_data *data, int64_t touched) {
    const struct rk_device_info *device = &data->harness->device->info;
    int64_t usual = rk_measure_pool_bytes(device), images = rk_ceil_div(4 * device->last_level_cache_bytes, touched);
    return rk_max(usual, rk_min(images, MOST_POOLS * usual / rk_data_image_bytes(data)) * rk_data_image_bytes(data));
}

static bool fill_pool(struct rk_data *data, enum rk_data_kind kind, rocke_error *error) {
    struct rk_harness *harness = data->harness;
    const struct rk_device_info *device = &harness->device->info;
    const struct rk_problem *problem = &data->problem;
    int64_t image = rk_data_image_bytes(data);
    int64_t idle = problem->family->idle_bytes ? (int64_t)problem->family->idle_bytes(problem) : 0;
    int64_t wanted = wanted_pool_bytes(data, image - idle);
    if (idle && data->pool.bytes < wanted)
        empty_pool(data);
    /* Whole images, of any size, reach what is wanted before they reach twice that. */
    if (!data->pool.base && image < wanted)
        rk_arena_reserve(harness, &data->pool, rk_min(2 * wanted, rk_harness_free_bytes(harness) / 2), NULL);
    data->slots = rk_max(rk_min(rk_ceil_div(wanted, image), data->pool.bytes / image), 1);
    data->next_slot = 0;
    if (data->slots * image < 2 * device->last_level_cache_bytes)
        return rk_fail(error, ROCKE_UNAVAILABLE,
                       "%s has too little free memory to keep timed operands out of its cache", device->id);
    data->first_slot = data->live; /* Operands that large push themselves out of the cache. */
    if (data->pool.base && data->slots > 1) {
        /* Each filling lies at another offset, as allocations do from one run to the next. */
        uint64_t places = (uint64_t)(rk_min(data->pool.bytes - data->slots * image, MOST_SHIFT) / ALIGNMENT + 1);
        data->first_slot = data->pool.base + rk_hash(&harness->phase_began, sizeof(double), 0) % places * ALIGNMENT;
    }
    return make(data, kind, error) &&
           rk_harness_copy(harness, data->first_slot, data->sets[kind].original, image, error) &&
           replicate(data, data->slots, error);
}

bool rk_data_fill_pool(struct rk_data *data, rocke_error *error) {
    if (!data->slots && !do_own_work(data, fill_pool, RK_NORMAL_DATA, error)) {
        data->slots = 0;
        return false;
    }
    if (data->first_slot == data->live)
        data->live_kind = RK_DATA_KINDS;
    return true;
}

struct rk_operands rk_data_next_cold(struct rk_data *data) {
    char *slot = data->first_slot + data->next_slot * rk_data_image_bytes(data);
    data->next_slot = (data->next_slot + 1) % data->slots;
    return rk_data_operands(data, RK_NORMAL_DATA, slot);
}

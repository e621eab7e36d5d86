/* Runs a candidate on the live image, and judges what it did there. */
#include "tuner/measure/verify.h"

#include "core/base/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { CHUNK = 16, LATE_STEPS = 20000 };

/* Rounding to 16 bits hides a wrong term from some outputs, so few outputs get several sets of integers. */
enum { ENOUGH_OUTPUTS = 64, MOST_INTEGER_SETS = 24 };

enum call_mode { DIRECTLY, SECOND_CALL, BEHIND_LATE_WRITER };

struct trial {
    struct rk_runner *runner;
    enum rk_data_kind kind;
    enum call_mode call_mode;
    bool sums;
    double queueing_us;
    struct rk_operands operands;
    struct check_findings findings;
};

static const char *describe_call(const struct trial *trial) {
    if (trial->kind == RK_INTEGER_DATA)
        return "on small integers, ";
    return trial->call_mode == SECOND_CALL          ? "on a second call, "
           : trial->call_mode == BEHIND_LATE_WRITER ? "behind a kernel that writes the operands late, "
                                                    : "";
}

static int64_t workspace_bytes(const struct trial *trial) {
    return rk_round_up(trial->runner->outcome->workspace_bytes, CHUNK);
}

static bool queue_call(void *context, rocke_error *error) {
    const struct trial *trial = context;
    return rk_runner_launch(trial->runner, &trial->operands, error);
}

/* Through a graph, as timed calls are. */
static bool call_again(struct trial *trial, rocke_error *error) {
    struct rk_harness *harness = trial->runner->data->harness;
    void *graph;
    if (!harness->device->operations->capture_begin)
        return queue_call(trial, error);
    if (!rk_harness_capture(harness, queue_call, trial, &graph, error))
        return false;
    bool ran =
        rk_device_call(harness->device, graph_launch, graph, harness->stream, error) && rk_harness_wait(harness, error);
    rk_device_call(harness->device, graph_destroy, graph);
    return ran;
}

/* Tests launch overlap. A slow kernel restores the operands, and lets the candidate start at once on the rest of the
 * device. A candidate that reads too early finds poison, and what it writes too early is overwritten. */
static bool queue_late_writer(const struct trial *trial, rocke_error *error) {
    struct rk_data *data = trial->runner->data;
    struct rk_harness *harness = data->harness;
    int64_t bytes = rk_data_image_bytes(data);
    const struct check_range_arguments late = {
        .to = data->live, .from = data->sets[trial->kind].original, .chunks = bytes / CHUNK, .delay = LATE_STEPS};
    return rk_harness_poison(harness, data->live, RK_INPUT_POISON, bytes, error) &&
           rk_harness_hold(harness, LATE_STEPS, error) &&
           rk_harness_launch(harness, CHECK_COPY, harness->device->info.target.units / 4, &late, sizeof late, error);
}

static bool call(struct trial *trial, rocke_error *error) {
    struct rk_data *data = trial->runner->data;
    struct rk_harness *harness = data->harness;
    if (trial->call_mode == SECOND_CALL) /* On the workspace as the last call left it. */
        return call_again(trial, error);
    if (!rk_harness_poison(harness, data->workspace.base, RK_WORKSPACE_POISON,
                           workspace_bytes(trial) + 2 * RK_WORKSPACE_GUARD, error))
        return false;
    if (trial->call_mode == BEHIND_LATE_WRITER)
        return queue_late_writer(trial, error) && queue_call(trial, error);
    double began = rk_seconds();
    bool queued = rk_harness_mark(harness, RK_EVENT_START, error) && queue_call(trial, error) &&
                  rk_harness_mark(harness, RK_EVENT_STOP, error);
    trial->queueing_us = harness->on_cpu ? 0 : 1e6 * (rk_seconds() - began);
    return queued;
}

static struct check_compare_arguments comparison(const struct trial *trial, int index) {
    const struct rk_data *data = trial->runner->data;
    struct check_compare_arguments compare = rk_data_comparison(data, trial->kind, index);
    compare.sums = trial->sums;
    if (trial->runner->peer)
        compare.absolute += rk_peer_allowance(&data->problem);
    return compare;
}

static bool queue_same(struct rk_harness *harness, enum check_region region, void *memory, const void *original,
                       int64_t bytes, rocke_error *error) {
    const struct check_range_arguments range = {.to = memory,
                                                .from = original,
                                                .chunks = bytes / CHUNK,
                                                .word = RK_WORKSPACE_POISON,
                                                .first_change = &harness->findings->first_change[region]};
    return rk_harness_launch(harness, CHECK_SAME, rk_ceil_div(range.chunks, CHECK_BLOCK), &range, sizeof range, error);
}

/* Compares the outputs, which also resets them. After that, any difference from the original image is a stray write. */
static bool inspect(struct trial *trial, rocke_error *error) {
    struct rk_data *data = trial->runner->data;
    struct rk_harness *harness = data->harness;
    if (!rk_device_call(harness->device, fill, harness->findings, 0, sizeof *harness->findings, harness->stream, error))
        return false;
    for (int index = 0; index < data->problem.family->buffer_count; index++) {
        if (!rk_is_output(&data->buffers[index]))
            continue;
        struct check_compare_arguments compare = comparison(trial, index);
        if (!rk_harness_launch(harness, CHECK_COMPARE, compare.matrix.segments, &compare, sizeof compare, error))
            return false;
    }
    char *after = (char *)trial->operands.workspace + workspace_bytes(trial);
    return queue_same(harness, CHECK_OPERANDS, data->live, data->sets[trial->kind].original, rk_data_image_bytes(data),
                      error) &&
           queue_same(harness, CHECK_BEFORE_WORKSPACE, data->workspace.base, NULL, RK_WORKSPACE_GUARD, error) &&
           queue_same(harness, CHECK_AFTER_WORKSPACE, after, NULL, RK_WORKSPACE_GUARD, error) &&
           rk_device_call(harness->device, download, &trial->findings, harness->findings, sizeof trial->findings,
                          harness->stream, error);
}

/* The buffer that holds a position, where buffer i begins at starts[i]. */
static int buffer_at(const int64_t *starts, int64_t position) {
    int index = 0;
    while (position >= starts[index + 1])
        index++;
    return index;
}

static bool report_miss(struct trial *trial, rocke_error *error) {
    struct rk_data *data = trial->runner->data;
    int64_t position = (int64_t)~trial->findings.first_miss;
    int index = buffer_at(data->expected_offset, position);
    struct check_compare_arguments compare = comparison(trial, index);
    compare.index = position - compare.first_index;
    struct check_findings element;
    if (!rk_harness_examine(data->harness, CHECK_EXPLAIN, &compare, &element, error))
        return false;
    const struct rk_buffer *buffer = &data->buffers[index];
    int64_t row = compare.index / buffer->columns;
    return rk_outcome_fail(trial->runner->outcome, RK_WRONG,
                           "%s%s[%" PRId64 ", %" PRId64 ", %" PRId64 "] is %.9g%s, not %.9g (within %.3g); %llu of "
                           "%" PRId64 " elements miss",
                           describe_call(trial), buffer->name, row / buffer->rows, row % buffer->rows,
                           (int64_t)compare.index % buffer->columns, element.found,
                           isnan(element.found) ? " (unwritten, or computed from poison)" : "", element.value,
                           element.tolerance, trial->findings.misses, buffer->batches * buffer->rows * buffer->columns);
}

static bool report_change(const struct trial *trial) {
    const struct rk_data *data = trial->runner->data;
    const unsigned long long *first = trial->findings.first_change;
    const char *name = "the workspace", *action = "wrote outside";
    int64_t size = trial->runner->outcome->workspace_bytes;
    int64_t byte = first[CHECK_BEFORE_WORKSPACE] ? (int64_t)~first[CHECK_BEFORE_WORKSPACE] - RK_WORKSPACE_GUARD
                                                 : (int64_t)~first[CHECK_AFTER_WORKSPACE] + workspace_bytes(trial);
    if (first[CHECK_OPERANDS]) {
        int index = buffer_at(data->region, (int64_t)~first[CHECK_OPERANDS]);
        const struct rk_buffer *buffer = &data->buffers[index];
        name = buffer->name;
        size = rk_buffer_span(buffer);
        byte = (int64_t)~first[CHECK_OPERANDS] - data->sets[trial->kind].offset[index];
        if (byte >= 0 && byte < size)
            action = buffer->role == RK_IN ? "changed the input" : "wrote to the padding of";
    }
    return rk_outcome_fail(trial->runner->outcome, RK_WRONG, "%sit %s %s, at byte %" PRId64 " of %" PRId64,
                           describe_call(trial), action, name, byte, size);
}

static bool run(struct trial *trial, rocke_error *error) {
    struct rk_data *data = trial->runner->data;
    if (!rk_data_use(data, trial->kind, error))
        return false;
    rk_harness_announce(data->harness, trial->runner->index);
    trial->operands = rk_data_operands(data, trial->kind, data->live);
    if (!call(trial, error) || !inspect(trial, error))
        return false;
    if (trial->findings.misses)
        return report_miss(trial, error);
    for (int region = 0; region < CHECK_REGION_COUNT; region++)
        if (trial->findings.first_change[region])
            return report_change(trial);
    float worst;
    memcpy(&worst, &(uint32_t){(uint32_t)trial->findings.worst}, sizeof worst);
    trial->runner->outcome->error = fmax(trial->runner->outcome->error, worst);
    return true;
}

static int integer_sets(const struct rk_data *data) {
    int64_t outputs = 0;
    for (const struct rk_buffer *buffer = data->buffers; buffer < data->buffers + data->problem.family->buffer_count;
         buffer++)
        outputs += rk_is_output(buffer) ? buffer->batches * buffer->rows * buffer->columns : 0;
    return (int)rk_min(rk_ceil_div(ENOUGH_OUTPUTS, rk_max(outputs, 1)), MOST_INTEGER_SETS);
}

/* Writes a deliberately wrong result, a fake, over an output, compares it as if a candidate had, and resets it. */
static bool try_fake(struct rk_data *data, struct check_compare_arguments compare, bool *differs, bool *rejected,
                     rocke_error *error) {
    struct check_findings faked, compared;
    if (!rk_harness_examine(data->harness, CHECK_FAKE, &compare, &faked, error) ||
        !rk_harness_examine(data->harness, CHECK_COMPARE, &compare, &compared, error))
        return false;
    *differs |= faked.differs != 0;
    *rejected = compared.misses != 0;
    compare.fake = CHECK_UNTOUCHED;
    return rk_harness_examine(data->harness, CHECK_FAKE, &compare, &faked, error);
}

/* Tries the fake on each set of data that a winner gets, until the check rejects it. The first try covers only the
 * output's first segment, which is nearly always enough. */
static bool reject_fake(struct rk_data *data, int index, enum check_fake fake, rocke_error *error) {
    static const struct {
        const char *action, *reference_fault;
    } fakes[] = {[CHECK_UNTOUCHED] = {"leaves it as it was", "the reference does too"},
                 [CHECK_ZEROS] = {"writes zeros", "the reference gives only zeros"},
                 [CHECK_4_PERCENT_OFF] = {"is 4% off", "the reference's values overflow or underflow their type"}};
    bool differs = false, rejected = false;
    for (int set = -1; !rejected && set <= integer_sets(data); set++) {
        enum rk_data_kind kind = set > 0 ? RK_INTEGER_DATA : RK_NORMAL_DATA;
        if (set > 1)
            rk_data_reseed(data, kind);
        if (!rk_data_use(data, kind, error))
            return false;
        struct check_compare_arguments compare = rk_data_comparison(data, kind, index);
        compare.fake = fake;
        compare.matrix.segments = set < 0 ? 1 : compare.matrix.segments;
        if (!try_fake(data, compare, &differs, &rejected, error))
            return false;
    }
    const struct rk_buffer *buffer = &data->buffers[index];
    /* A built-in reference may rightly give only zeros, as LayerNorm's does for one column. */
    if (rejected || (!differs && !buffer->plain_expected))
        return true;
    const char *cause = !differs                   ? fakes[fake].reference_fault
                        : buffer->scaled_tolerance ? "the difference is lost in the rounding to its type"
                                                   : "the tolerance is too wide for the reference's values";
    return rk_fail(error, ROCKE_BAD_INPUT, "output %s cannot be checked: a kernel that %s would pass, since %s",
                   buffer->name, fakes[fake].action, cause);
}

/* Shows, once for a problem, that the check rejects wrong values in each output. */
static bool prove_check(struct rk_data *data, rocke_error *error) {
    if (data->proven)
        return true;
    /* Matrix cores keep few bits when they sum 8-bit products, so built-in families allow those an error above 4%. */
    bool is_coarse = !data->problem.family->definition && rk_dtype_bits(data->buffers[0].dtype) <= 8;
    enum check_fake last = is_coarse ? CHECK_ZEROS : CHECK_4_PERCENT_OFF;
    rk_harness_announce(data->harness, RK_OWN_WORK);
    for (int index = 0; index < data->problem.family->buffer_count; index++)
        for (enum check_fake fake = 0; rk_is_output(&data->buffers[index]) && fake <= last; fake++)
            if (!reject_fake(data, index, fake, error))
                return false;
    return data->proven = true;
}

bool rk_verify_quickly(struct rk_runner *runner, rocke_error *error) {
    struct trial trial = {.runner = runner, .kind = RK_NORMAL_DATA};
    if ((!runner->peer && !prove_check(runner->data, error)) || !run(&trial, error) ||
        !rk_harness_elapsed(runner->data->harness, RK_EVENT_START, RK_EVENT_STOP, &runner->estimate_us, error))
        return false;
    runner->least_us = runner->estimate_us - trial.queueing_us;
    return true;
}

static bool verify_repeats(struct rk_runner *runner, rocke_error *error) {
    uint64_t first = 0;
    for (enum call_mode call_mode = DIRECTLY; call_mode <= BEHIND_LATE_WRITER; call_mode++) {
        struct trial trial = {.runner = runner, .kind = RK_NORMAL_DATA, .call_mode = call_mode, .sums = true};
        if (call_mode == BEHIND_LATE_WRITER && runner->data->harness->on_cpu)
            break;
        if (!run(&trial, error))
            return false;
        uint64_t sum = 0;
        for (int index = 0; index < CHECK_SUMS; index++)
            sum += trial.findings.sums[index];
        if (call_mode != DIRECTLY && sum != first)
            return rk_outcome_fail(runner->outcome, RK_WRONG, "%sthe same inputs gave other bits",
                                   describe_call(&trial));
        first = sum;
    }
    return true;
}

static bool verify_integers(struct rk_runner *runner, rocke_error *error) {
    for (int set = 0; set < integer_sets(runner->data); set++) {
        if (set > 0)
            rk_data_reseed(runner->data, RK_INTEGER_DATA);
        if (!run(&(struct trial){.runner = runner, .kind = RK_INTEGER_DATA}, error))
            return false;
    }
    return true;
}

bool rk_verify_thoroughly(struct rk_runner *runner, rocke_error *error) {
    return verify_repeats(runner, error) && verify_integers(runner, error);
}

/* A benchmark run: one pass that checks every row, then rounds that time them all, each in a process of its own. */
#include "tuner/bench/run.h"

#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "library/dispatch/dispatch.h"
#include "tuner/compile/compile.h"
#include "tuner/space/space.h"
#include "tuner/system/placement.h"

#include <stdlib.h>
#include <string.h>

enum racer { OURS, VENDOR, PEER, FIRST_PEER, DEFAULT, RACERS };

/* A GPU takes most of a second to open, so on a large one this many workers do so together, before any timing. */
enum { MOST_WAITING = 8 };
#define ROOMY_DEVICE_BYTES (INT64_C(32) << 30)

struct entry {
    const struct rk_problem *problem;
    uint64_t turn; /* Its place in the current round. */
    size_t row;
    int peer_choice;              /* Negative if no peer runs it. */
    bool is_vendor;               /* librocke hands it to the vendor's library. */
    struct rk_candidate *untuned; /* The default configuration; NULL if it is left out. */
};

struct run {
    const struct rk_bench_options *options;
    struct rk_bench_result *result;
    struct rk_device_info device;
    cpu_set_t timing_cpus;
    struct rk_worker *workers[RK_BENCH_MAX_ROUNDS];
    struct rk_candidate ours; /* What librocke dispatches with no_vendor. */
    struct entry *entries;
    size_t count;
    int samples, disturbed, too_fast;
    size_t declined;      /* Rows for which librocke had nothing to launch. */
    size_t vendor_misses; /* Rows that the vendor's library should have served. */
    bool told_of_peer;
};

static struct rk_bench_row *row_of(const struct run *run, const struct entry *entry) {
    return &run->result->bench.rows.items[entry->row];
}

static void describe_run(struct run *run) {
    struct rk_bench *bench = &run->result->bench;
    const struct rk_device_info *device = &run->device;
    rk_copy_string(bench->device_name, device->name);
    rk_copy_string(bench->arch, device->target.arch->name);
    bench->units = device->target.units;
    snprintf(bench->cache_mode, sizeof bench->cache_mode, run->options->worker.no_overlap ? "cold, serial" : "cold");
    rk_copy_string(bench->target_id, device->target_id);
    snprintf(bench->version, sizeof bench->version, RK_VERSION);
    rk_copy_string(bench->runtime, device->runtime_version);
    struct tm now;
    strftime(bench->date, sizeof bench->date, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){time(NULL)}, &now));
}

static void mark_wrong(struct rk_bench_row *row, const struct rk_outcome *outcome, enum racer racer) {
    row->correct = false;
    row->times.rounds = row->vendor_times.rounds = 0;
    snprintf(row->failure, sizeof row->failure, "%s%s: %s", racer == VENDOR ? "in the vendor's library: " : "",
             rk_verdict_names[outcome->verdict], outcome->detail);
}

/* A fault of the machine is an error, and must not be reported as a wrong row. */
static bool refuse_untried(const struct rk_outcome *outcome, rocke_error *error) {
    return rk_fail(error, ROCKE_UNAVAILABLE, "a kernel could not be run, through no fault of its own: %s",
                   outcome->detail);
}

/* A default that does not exist, compile or pass is left out. */
static bool find_default(struct run *run, struct entry *entry, rocke_error *error) {
    struct rk_space *space = rk_space_open(entry->problem->family, error);
    if (!space)
        return false;
    struct rk_candidate candidate = {.kind = RK_CANDIDATE_KERNEL};
    bool found = rk_space_default(space, entry->problem, &run->device.target, &candidate.config, NULL);
    rk_space_close(space);
    struct rk_object object;
    rocke_error cause;
    if (!found)
        return true;
    if (!rk_compile(entry->problem, &candidate.config, run->device.target.arch, &object, &cause))
        return cause.status == ROCKE_REJECTED || rk_fail_as(error, &cause);
    struct rk_outcome outcome;
    rk_copy_string(candidate.path, object.path);
    if (!rk_worker_verify(run->workers[0], &candidate, &outcome, error))
        return false;
    if (outcome.verdict == RK_PASSED && (entry->untuned = rk_allocate(sizeof candidate, error)))
        *entry->untuned = candidate;
    return outcome.verdict != RK_PASSED || entry->untuned;
}

/* Checks what librocke runs by default, if that may be the vendor's library. */
static bool check_vendor(struct run *run, struct entry *entry, rocke_error *error) {
    struct rk_plan plan;
    if (!row_of(run, entry)->correct ||
        !rk_plan_make(run->options->planner, entry->problem, ROCKE_ANY_WORKSPACE, &plan, NULL) || !plan.vendor)
        return true;
    struct rk_candidate served = run->ours;
    struct rk_outcome outcome;
    served.with_vendor = true;
    if (!rk_worker_verify(run->workers[0], &served, &outcome, error))
        return false;
    if (outcome.verdict == RK_UNTRIED)
        return refuse_untried(&outcome, error);
    if (outcome.verdict != RK_PASSED)
        mark_wrong(row_of(run, entry), &outcome, VENDOR);
    else if (!outcome.is_vendor && !run->vendor_misses++)
        fprintf(run->options->notes,
                "Our kernel serves some problems in place of the vendor's library, first %s: %s.\n",
                row_of(run, entry)->name, *outcome.detail ? outcome.detail : "the library lacks it");
    entry->is_vendor = outcome.is_vendor;
    return true;
}

static bool check_row(struct run *run, const struct rk_workload_entry *listed, struct entry *entry,
                      rocke_error *error) {
    struct rk_outcome outcome;
    *entry = (struct entry){.problem = &listed->problem, .row = run->result->bench.rows.count, .peer_choice = -1};
    if (!rk_worker_prepare(run->workers[0], entry->problem, error) ||
        !rk_worker_verify(run->workers[0], &run->ours, &outcome, error))
        return false;
    if (outcome.verdict == RK_UNTRIED)
        return refuse_untried(&outcome, error);
    struct rk_bench_row *row =
        rk_bench_add(&run->result->bench, entry->problem, outcome.config.kernel ? &outcome.config : NULL, error);
    if (!row)
        return false;
    rk_copy_string(row->label, strlen(listed->label) < sizeof row->label ? listed->label : "");
    rk_copy_string(row->source, outcome.source ? rk_source_name(outcome.source) : "");
    row->calls = listed->calls;
    row->object_hash = outcome.object_hash;
    row->correct = true;
    if (outcome.verdict != RK_PASSED)
        mark_wrong(row, &outcome, OURS);
    /* If no row can be launched, the tables lack their code objects. That is an error, not a run of wrong results. */
    if (outcome.verdict == RK_DECLINED && ++run->declined == run->count)
        return rk_fail(error, ROCKE_UNAVAILABLE, "no problem can be launched: %s", outcome.detail);
    return check_vendor(run, entry, error) && (!run->options->defaults || find_default(run, entry, error));
}

/* The CPU has a library for each kind of dtype, so a bench may have two. They are named in alphabetical order. */
static void name_peer(struct rk_bench *bench, const char *library, int choices) {
    char name[sizeof bench->peer], other[sizeof bench->peer];
    snprintf(name, sizeof name, choices > 1 ? "%.100s, best of %d" : "%.100s", library, choices);
    rk_copy_string(other, bench->peer);
    const bool is_first = strcmp(name, other) < 0;
    if (!*other)
        rk_copy_string(bench->peer, name);
    else if (!strstr(other, name))
        snprintf(bench->peer, sizeof bench->peer, "%.60s and %.60s", is_first ? name : other, is_first ? other : name);
}

/* Checks the peer's choices, and keeps the fastest. */
static bool choose_peer(struct run *run, struct rk_worker *worker, struct entry *entry, rocke_error *error) {
    int count = run->options->peer_choices;
    struct rk_candidate candidates[RK_MAX_PEER_CHOICES];
    struct rk_outcome outcomes[RK_MAX_PEER_CHOICES];
    for (int choice = 0; choice < count; choice++)
        candidates[choice] = (struct rk_candidate){.kind = RK_CANDIDATE_PEER, .peer_choice = choice};
    int rounds = count > 1 ? 3 : 1;
    if (!rk_worker_race(worker, candidates, count, (struct rk_race){rounds, rounds, 0}, outcomes, error))
        return false;
    if (outcomes[0].verdict != RK_PASSED) {
        bool installed = rk_worker_peer_name(worker)[0];
        if (installed || !run->told_of_peer)
            fprintf(run->options->notes, "No peer%s%s: %s\n", installed ? " for " : "",
                    installed ? row_of(run, entry)->name : "", outcomes[0].detail);
        run->told_of_peer = true;
        return true;
    }
    entry->peer_choice = 0;
    for (int choice = 1; choice < count; choice++)
        if (outcomes[choice].verdict == RK_PASSED && outcomes[choice].time_us < outcomes[entry->peer_choice].time_us)
            entry->peer_choice = choice;
    name_peer(&run->result->bench, rk_worker_peer_name(worker), count);
    return true;
}

/* False if the racer has no part in this row. */
static bool enter(const struct run *run, const struct entry *entry, enum racer racer, struct rk_candidate *candidate) {
    if (racer <= VENDOR) {
        *candidate = run->ours;
        candidate->with_vendor = racer == VENDOR;
        return row_of(run, entry)->correct && (racer == OURS || entry->is_vendor);
    }
    if (racer == DEFAULT) {
        if (entry->untuned)
            *candidate = *entry->untuned;
        return entry->untuned;
    }
    *candidate = (struct rk_candidate){
        .kind = RK_CANDIDATE_PEER, .peer_choice = racer == PEER ? entry->peer_choice : 0, .checked = true};
    return entry->peer_choice >= 0 && (racer == PEER || run->result->first_peers);
}

static void record(struct run *run, const struct entry *entry, enum racer racer, const struct rk_outcome *outcome) {
    struct rk_bench_row *row = row_of(run, entry);
    struct rk_bench_times *times = racer == OURS      ? &row->times
                                   : racer == VENDOR  ? &row->vendor_times
                                   : racer == PEER    ? &row->peer_times
                                   : racer == DEFAULT ? &row->default_times
                                                      : &run->result->first_peers[entry->row];
    if (outcome->verdict == RK_PASSED)
        times->us[times->rounds++] = outcome->time_us;
    else if (racer <= VENDOR)
        mark_wrong(row, outcome, racer);
    run->samples += outcome->sample_count;
    run->disturbed += outcome->disturbed;
    run->too_fast += outcome->too_fast;
}

static bool time_row(struct run *run, int round, struct entry *entry, rocke_error *error) {
    /* Drift shows between rounds, so few samples do within one. The median of three ignores a single stall. */
    const struct rk_race race =
        run->device.target.arch->vendor == RK_CPU ? (struct rk_race){1, 5, 0.03} : (struct rk_race){3, 3, 0};
    struct rk_worker *worker = run->workers[round];
    if (!rk_worker_prepare(worker, entry->problem, error) ||
        (round == 0 && run->options->peer_choices && !choose_peer(run, worker, entry, error)))
        return false;
    struct rk_candidate candidates[RACERS];
    struct rk_outcome outcomes[RACERS];
    enum racer racers[RACERS];
    int count = 0;
    for (int turn = 0; turn < RACERS; turn++) {
        racers[count] = round % 2 ? RACERS - 1 - turn : turn;
        count += enter(run, entry, racers[count], &candidates[count]);
    }
    if (!rk_worker_race(worker, candidates, count, race, outcomes, error))
        return false;
    for (int index = 0; index < count; index++) {
        if (racers[index] <= VENDOR && outcomes[index].verdict == RK_UNTRIED)
            return refuse_untried(&outcomes[index], error);
        record(run, entry, racers[index], &outcomes[index]);
    }
    return true;
}

static int compare_turns(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    return (a->turn > b->turn) - (a->turn < b->turn);
}

static void dismiss(struct run *run, int round) {
    if (run->workers[round])
        rk_effort_add(&run->result->effort, rk_worker_effort(run->workers[round]));
    rk_worker_stop(run->workers[round]);
    run->workers[round] = NULL;
}

static void start_ahead(struct run *run, int first) {
    bool roomy = run->device.target.arch->vendor != RK_CPU && run->device.memory_bytes >= ROOMY_DEVICE_BYTES;
    for (int round = first; roomy && round < rk_min(first + MOST_WAITING, run->options->rounds); round++)
        if (!run->workers[round])
            run->workers[round] = rk_worker_start(&run->options->worker, NULL);
}

/* A worker that cannot start beside the others, as on a device in exclusive mode, is started again for its round. */
static bool gather_workers(struct run *run, int round, rocke_error *error) {
    if (!run->workers[round] && !(run->workers[round] = rk_worker_start(&run->options->worker, error)))
        return false;
    if (!rk_worker_info(run->workers[round], error))
        return false;
    if (round % MOST_WAITING == 0)
        start_ahead(run, round);
    for (int later = round + 1; later < run->options->rounds; later++)
        if (run->workers[later] && !rk_worker_info(run->workers[later], NULL))
            dismiss(run, later);
    rk_worker_pin(run->workers[round], &run->timing_cpus);
    return true;
}

static bool time_round(struct run *run, int round, rocke_error *error) {
    if (!gather_workers(run, round, error))
        return false;
    for (size_t index = 0; index < run->count; index++)
        run->entries[index].turn = rk_hash(&run->entries[index].row, sizeof(size_t), (uint64_t)round);
    qsort(run->entries, run->count, sizeof *run->entries, compare_turns);
    for (size_t index = 0; index < run->count; index++)
        if (!time_row(run, round, &run->entries[index], error))
            return false;
    dismiss(run, round);
    return true;
}

static void note_disturbances(struct run *run) {
    struct rk_bench *bench = &run->result->bench;
    struct rk_text text = {0};
    if (run->disturbed > RK_HARMLESS_SHARE * run->samples)
        rk_text_printf(&text, "%d of %d samples stayed disturbed by throttling or other processes", run->disturbed,
                       run->samples);
    if (run->too_fast)
        rk_text_printf(&text, "%s%d times are shorter than the memory's peak rate allows", text.length ? "; " : "",
                       run->too_fast);
    if (text.data) {
        rk_copy_string(bench->disturbed, text.data);
        fprintf(run->options->notes, "Warning: %s.\n", text.data);
    }
    rk_text_free(&text);
}

static bool measure_all(struct run *run, const struct rk_workload *workload, rocke_error *error) {
    const struct rk_worker_info *info = rk_worker_info(run->workers[0], error);
    if (!info)
        return false;
    run->device = info->device;
    describe_run(run);
    start_ahead(run, 0);
    cpu_set_t others;
    rk_place_devices(&run->device, 1, &run->timing_cpus, &others);
    fprintf(run->options->notes, "Checking %zu problem%s on %s (%s), then timing %d round%s.\n", run->count,
            run->count == 1 ? "" : "s", run->device.id, run->device.name, run->options->rounds,
            run->options->rounds == 1 ? "" : "s");
    for (size_t index = 0; index < run->count; index++)
        if (!check_row(run, &workload->entries.items[index], &run->entries[index], error))
            return false;
    for (int round = 0; round < run->options->rounds; round++)
        if (!time_round(run, round, error))
            return false;
    note_disturbances(run);
    return true;
}

bool rk_bench_run(const struct rk_bench_options *options, struct rk_worker *worker, const struct rk_workload *workload,
                  struct rk_bench_result *result, rocke_error *error) {
    struct run run = {.options = options, .result = result, .workers = {worker}, .count = workload->entries.count};
    run.ours.kind = RK_CANDIDATE_LIBRARY;
    rk_copy_string(run.ours.path, options->tables);
    *result = (struct rk_bench_result){0};
    run.entries = calloc(run.count + 1, sizeof *run.entries);
    if (options->peer_choices > 1)
        result->first_peers = calloc(run.count + 1, sizeof *result->first_peers);
    bool done = run.entries && (result->first_peers || options->peer_choices <= 1) ? measure_all(&run, workload, error)
                                                                                   : rk_out_of_memory(error);
    for (int round = 0; round < RK_BENCH_MAX_ROUNDS; round++)
        dismiss(&run, round);
    for (size_t index = 0; run.entries && index < run.count; index++)
        free(run.entries[index].untuned);
    free(run.entries);
    return done;
}

void rk_bench_result_free(struct rk_bench_result *result) {
    rk_bench_free(&result->bench);
    free(result->first_peers);
}

/* Takes timing samples. A sample is a run of calls, each on the next operands of the pool, between two events. On a GPU
 * a kernel holds the stream until the host has queued the run: as a graph that is launched once or, where making a
 * graph is costly, call by call. */
#include "tuner/measure/timing.h"

#include "core/base/numbers.h"
#include "tuner/measure/statistics.h"

#include <math.h>
#include <sys/resource.h>

enum { MOST_CALLS = 64, ATTEMPTS = 4, SCREEN_SAMPLES = 3, MOST_RETAKES = 2 };
enum { LEAST_HOLD = 1 << 13, MOST_HOLD = 1 << 20, CALIBRATION_SAMPLES = 5, CALIBRATION_NODES = 9 };

/* Times are in microseconds. */
struct pace {
    double screen_sample, race_sample; /* How long a sample should last. */
    double screen_total;               /* After this long, a screening takes no further sample. */
    double close;                      /* Nor does it if its time is beyond this factor of the cut-off. */
    double hopeless, hopeless_excess;  /* No sample at all if the check's call took over hopeless * cut-off + excess. */
};

static const struct pace gpu_pace = {150, 500, 2000, 1.08, 1.5, 300};
static const struct pace cpu_pace = {1000, 3000, 50000, 1.25, 2, 3000};

/* Work with more operations a byte than this can bring a GPU to its power limit. */
#define HOT_INTENSITY 50.0
/* Reading the monitor may take a millisecond, so it is done this often at most. */
#define MONITOR_SECONDS 0.05
/* An idle system preempts a busy process about this often, and briefly. */
#define HOUSEKEEPING_US 20000.0
/* No sample is taken again once its attempts have lasted this long. */
#define RETAKING_US 30000.0

static const struct pace *pace_of(const struct rk_timer *timer) {
    return timer->data->harness->on_cpu ? &cpu_pace : &gpu_pace;
}

struct run {
    struct rk_timer *timer;
    struct rk_runner *runner; /* NULL for calls of an empty kernel. */
    int calls;
    bool warms_up;
    bool waited; /* The time may include waiting: a GPU's for the host, or a CPU's for another process. */
    double elapsed_us;
};

static bool queue_one(const struct run *run, rocke_error *error) {
    if (!run->runner)
        return rk_harness_hold(run->timer->data->harness, 0, error);
    struct rk_operands operands = rk_data_next_cold(run->timer->data);
    return rk_runner_launch(run->runner, &operands, error);
}

static bool queue_all(void *context, rocke_error *error) {
    const struct run *run = context;
    for (int call = 0; call < run->calls; call++)
        if (!queue_one(run, error))
            return false;
    return true;
}

static bool rest_and_warm_up(const struct run *run, rocke_error *error) {
    double seconds = fmax(run->timer->rested_at, run->timer->data->harness->quiet_at) - rk_seconds();
    if (seconds > 0)
        nanosleep(&(struct timespec){(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)}, NULL);
    return !run->warms_up || queue_one(run, error);
}

static long preemptions(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nivcsw;
}

static bool time_directly(struct run *run, rocke_error *error) {
    struct rk_harness *harness = run->timer->data->harness;
    if (!rest_and_warm_up(run, error))
        return false;
    long before = preemptions();
    if (!rk_harness_mark(harness, RK_EVENT_START, error) || !queue_all(run, error) ||
        !rk_harness_mark(harness, RK_EVENT_STOP, error) ||
        !rk_harness_elapsed(harness, RK_EVENT_START, RK_EVENT_STOP, &run->elapsed_us, error))
        return false;
    run->waited = (double)(preemptions() - before) > run->elapsed_us / HOUSEKEEPING_US;
    return true;
}

/* `graph` is NULL where the calls are queued one by one. */
static bool time_held(struct run *run, void *graph, rocke_error *error) {
    struct rk_timer *timer = run->timer;
    struct rk_harness *harness = timer->data->harness;
    if (!rest_and_warm_up(run, error))
        return false;
    timer->hold_steps = (unsigned)rk_min(rk_max(timer->hold_steps, LEAST_HOLD), MOST_HOLD);
    double began = rk_seconds(), held_us;
    if (!rk_harness_mark(harness, RK_EVENT_LEAD, error) || !rk_harness_hold(harness, timer->hold_steps, error) ||
        !rk_harness_mark(harness, RK_EVENT_START, error) ||
        !(graph ? rk_device_call(harness->device, graph_launch, graph, harness->stream, error)
                : queue_all(run, error)) ||
        !rk_harness_mark(harness, RK_EVENT_STOP, error))
        return false;
    double queueing_us = 1e6 * (rk_seconds() - began);
    if (!rk_harness_elapsed(harness, RK_EVENT_START, RK_EVENT_STOP, &run->elapsed_us, error) ||
        !rk_harness_elapsed(harness, RK_EVENT_LEAD, RK_EVENT_START, &held_us, error))
        return false;
    run->waited = queueing_us > held_us;
    /* Queueing calls one by one may take many times as long as for the sample before. */
    if (run->waited)
        timer->hold_steps *= graph ? 2 : (unsigned)fmin(2 * queueing_us / held_us, (double)MOST_HOLD / LEAST_HOLD);
    else if (4 * queueing_us < held_us)
        timer->hold_steps -= timer->hold_steps / 8;
    return true;
}

static bool time_on_gpu(struct run *run, rocke_error *error) {
    struct rk_harness *harness = run->timer->data->harness;
    void *graph;
    if (harness->device->has_costly_graphs)
        return time_held(run, NULL, error);
    if (!rk_harness_capture(harness, queue_all, run, &graph, error))
        return false;
    bool timed = time_held(run, graph, error);
    rk_device_call(harness->device, graph_destroy, graph);
    return timed;
}

/* Finds the fixed cost of a sample, by timing one empty kernel and several. */
static bool calibrate(struct rk_timer *timer, rocke_error *error) {
    double overheads[CALIBRATION_SAMPLES];
    for (int sample = 0; sample < CALIBRATION_SAMPLES; sample++) {
        struct run one = {.timer = timer, .calls = 1}, several = {.timer = timer, .calls = CALIBRATION_NODES};
        if (!time_on_gpu(&one, error) || !time_on_gpu(&several, error))
            return false;
        overheads[sample] = one.elapsed_us - fmax(several.elapsed_us - one.elapsed_us, 0) / (CALIBRATION_NODES - 1);
    }
    timer->overhead_us = fmax(rk_median(overheads, CALIBRATION_SAMPLES), 0);
    return timer->calibrated = true;
}

static bool is_on_gpu(const struct rk_timer *timer) {
    return timer->data->harness->device->operations->capture_begin != NULL;
}

static bool get_ready(struct rk_timer *timer, rocke_error *error) {
    return rk_data_fill_pool(timer->data, error) && (timer->calibrated || !is_on_gpu(timer) || calibrate(timer, error));
}

static int calls_for(double sample_us, double call_us) {
    return call_us > 0 ? (int)fmin(ceil(sample_us / call_us), MOST_CALLS) : 1;
}

/* Seconds to pause after a sample. After compute-bound work a GPU cools for as long as it worked. In a race on the CPU,
 * the last racer's threads get time to stop spinning. */
static double rest_after(const struct rk_timer *timer, double elapsed_us) {
    const struct rk_problem *problem = &timer->data->problem;
    if (timer->data->harness->on_cpu)
        return timer->data->harness->phase == RK_PHASE_RACE ? 1e-3 : 0;
    return problem->family->flops(problem) > HOT_INTENSITY * rk_problem_bytes(problem) ? 1e-6 * elapsed_us : 0;
}

/* Adds a sample of about `sample_us` to the runner's outcome. It is retaken if it waited or was much too short. */
static bool take_sample(struct rk_timer *timer, struct rk_runner *runner, double sample_us, rocke_error *error) {
    struct rk_harness *harness = timer->data->harness;
    struct run run = {.timer = timer, .runner = runner};
    double least_us = INFINITY, spent_us = 0;
    for (int attempt = 0; attempt < ATTEMPTS && spent_us < RETAKING_US; attempt++) {
        rk_harness_announce(harness, runner->index);
        run.calls = calls_for(sample_us, runner->estimate_us);
        run.warms_up = run.calls > 1;
        if (!(is_on_gpu(timer) ? time_on_gpu(&run, error) : time_directly(&run, error)))
            return false;
        runner->estimate_us = fmax(fmax(run.elapsed_us - timer->overhead_us, run.elapsed_us / 2), 1e-3) / run.calls;
        least_us = fmin(least_us, runner->estimate_us);
        spent_us += run.elapsed_us;
        timer->rested_at = rk_seconds() + rest_after(timer, run.elapsed_us);
        harness->effort.samples++;
        harness->effort.retaken += attempt > 0;
        if (!run.waited && calls_for(sample_us, runner->estimate_us) <= 2 * run.calls)
            break;
    }
    /* Waiting only ever adds, so of attempts that all waited the shortest is the truest. */
    runner->outcome->disturbed += run.waited;
    runner->outcome->samples_us[runner->outcome->sample_count++] = run.waited ? least_us : runner->estimate_us;
    return true;
}

static void conclude(const struct rk_timer *timer, struct rk_outcome *outcome) {
    const struct rk_data *data = timer->data;
    rk_outcome_summarise(outcome);
    const double over_copy = 1.3; /* How much faster than a plain copy the memory could possibly be. */
    /* The catalog lists one card of each arch. For a faster card the measured copy rate counts, up to twice that. */
    double listed = 1e3 * (double)rk_arch_fact(data->harness->device->info.target.arch, "memory_gb_per_s");
    double peak = fmax(listed, fmin(over_copy * data->copy_bytes_per_us, listed ? 2 * listed : INFINITY));
    /* A CPU is exempt: it has no listed rate, and page faults keep its copy far below the peak. */
    outcome->too_fast =
        !data->harness->on_cpu && peak > 0 && rk_problem_bytes(&data->problem) > peak * outcome->time_us;
}

bool rk_time_screen(struct rk_timer *timer, struct rk_runner *runner, double cutoff_us, rocke_error *error) {
    const struct pace *pace = pace_of(timer);
    struct rk_outcome *outcome = runner->outcome;
    if (cutoff_us > 0 && runner->least_us > pace->hopeless * cutoff_us + pace->hopeless_excess) {
        outcome->cut_short = true;
        outcome->samples_us[outcome->sample_count++] = runner->estimate_us;
        rk_outcome_summarise(outcome);
        return true;
    }
    if (cutoff_us > 0)
        runner->estimate_us = fmax(cutoff_us, runner->least_us);
    if (!get_ready(timer, error))
        return false;
    double spent_us = 0;
    do {
        if (!take_sample(timer, runner, pace->screen_sample, error))
            return false;
        spent_us += fmax(runner->estimate_us, pace->screen_sample);
        conclude(timer, outcome);
    } while (outcome->sample_count < SCREEN_SAMPLES && spent_us < pace->screen_total &&
             (cutoff_us <= 0 || outcome->time_us < pace->close * cutoff_us));
    return true;
}

/* True if something disturbed the device since the last reading. */
static bool read_monitor(struct rk_timer *timer) {
    struct rk_conditions before = timer->conditions;
    timer->conditions = rk_monitor_read(timer->monitor);
    timer->conditions_at = rk_seconds();
    return timer->monitor && rk_conditions_disturbed(&before, &timer->conditions);
}

static bool begin_race(struct rk_timer *timer, struct rk_runner **runners, int count, rocke_error *error) {
    struct rk_harness *harness = timer->data->harness;
    if (!timer->monitor_sought) {
        rk_harness_announce(harness, RK_OWN_WORK);
        timer->monitor = rk_monitor_open(&harness->device->info);
        timer->monitor_sought = true;
    }
    if (!get_ready(timer, error))
        return false;
    for (int index = 0; index < count; index++) {
        struct rk_runner *runner = runners[index];
        runner->outcome->sample_count = runner->outcome->disturbed = 0;
        /* A first call may load code or allocate, which belongs in no graph and no sample. */
        struct run pilot = {.timer = timer, .runner = runner, .calls = 1};
        if (runner->estimate_us > 0 || (harness->on_cpu && !runner->peer))
            continue;
        rk_harness_announce(harness, runner->index);
        if (!time_directly(&pilot, error))
            return false;
        runner->estimate_us = pilot.elapsed_us;
    }
    if (rk_seconds() > timer->conditions_at + MONITOR_SECONDS)
        read_monitor(timer);
    return true;
}

/* The order rotates and reverses from round to round, so that no racer always follows the same one. */
static bool run_round(struct rk_timer *timer, struct rk_runner **runners, int count, int round, rocke_error *error) {
    for (int turn = 0; turn < count; turn++) {
        struct rk_runner *runner = runners[(round / 2 + (round % 2 ? count - 1 - turn : turn)) % count];
        if (!take_sample(timer, runner, pace_of(timer)->race_sample, error))
            return false;
    }
    return true;
}

bool rk_time_race(struct rk_timer *timer, struct rk_runner **runners, int count, struct rk_race race,
                  rocke_error *error) {
    if (!begin_race(timer, runners, count, error))
        return false;
    int rounds = 0, settled = 0, retakes = 0, most = (int)rk_min(race.most_rounds, RK_MAX_SAMPLES);
    double end = rk_seconds() + race.seconds;
    for (bool more = true; more;) {
        if (!run_round(timer, runners, count, rounds++, error))
            return false;
        more = rounds < most && (rounds < race.least_rounds || rk_seconds() < end);
        if (more && rk_seconds() < timer->conditions_at + MONITOR_SECONDS)
            continue;
        /* A device that stays disturbed is reported, not waited for. */
        int doubtful = read_monitor(timer) ? rounds - settled : 0;
        int dropped = doubtful && retakes++ < MOST_RETAKES ? doubtful : 0;
        for (int index = 0; index < count; index++) {
            runners[index]->outcome->sample_count -= dropped;
            runners[index]->outcome->disturbed += doubtful - dropped;
        }
        timer->data->harness->effort.retaken += dropped * count;
        settled = rounds -= dropped;
        more = more || dropped;
    }
    for (int index = 0; index < count; index++) {
        conclude(timer, runners[index]->outcome);
        runners[index]->outcome->conditions = timer->conditions;
    }
    return true;
}

/* The search loop: picks candidates, keeps the compilers ahead of the device, and screens what is ready. */
#include "core/base/numbers.h"
#include "tuner/run/job/effort.h"
#include "tuner/run/session.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How much of its promise a candidate keeps if it must be compiled first. */
static const double uncompiled_weight = 0.6;

enum { MOST_TURNS = 3 }; /* Each prepares the job's data anew. */

struct search_loop {
    struct device_thread *thread;
    struct task *task;
    struct candidate_set *set;
    struct session *session;
    const struct effort_limits *limits;

    double first_pass; /* When a candidate first passed; 0 until then. */
    int64_t most_picks;
    bool uses_default_effort; /* It ends by the search's own judgement. */
};

static double seconds_left(const struct search_loop *loop) {
    return loop->task->deadline - decide_seconds(loop->thread) - rk_seconds();
}

/* Neither a budget nor a signal cuts a job short before something has passed, unless the run is to end anyway. */
static bool must_end(const struct search_loop *loop) {
    return session_is_stopping(loop->session) || (loop->set->best_us > 0 && seconds_left(loop) <= 0);
}

/* Until something passes, a job may go past its effort. When this many have failed, the fault is not theirs. */
static bool needs_first_pass(const struct candidate_set *set) {
    const int64_t hopeless = 256;
    return set->best_us == 0 && set->waiting.count == 0 && set->tried < hopeless;
}

static bool wants_more(struct search_loop *loop) {
    struct candidate_set *set = loop->set;
    if (needs_first_pass(set))
        return true;
    if (loop->task->searched || set->picks >= loop->most_picks)
        return false;
    if (!loop->uses_default_effort || set->picks < loop->limits->least_picks)
        return true;
    if (loop->task->busy_seconds > loop->limits->seconds)
        return false;
    /* The first jobs have no experience behind them, and pass theirs on. */
    return set->picks < rk_max(loop->limits->trusted_picks, loop->task->most_compiles) ||
           !rk_search_is_done(set->search);
}

static bool may_compile(const struct search_loop *loop) {
    const struct candidate_set *set = loop->set;
    if (needs_first_pass(set))
        return true;
    const struct task *task = loop->task;
    if (loop->uses_default_effort && (task->turns >= MOST_TURNS || (task->idle_seconds > loop->limits->patience &&
                                                                    set->compiles >= loop->limits->least_compiles)))
        return false;
    return set->compiles < task->most_compiles && seconds_left(loop) > loop->thread->compile_seconds;
}

static bool has_room(const struct search_loop *loop) {
    const struct compile_queue *queue = &loop->session->queue;
    const struct tune_target *target = loop->thread->target;
    /* A few more than there are compilers, so that none idles while the device is busy. */
    int room = queue->takes_turns ? queue->workers : (queue->workers + queue->workers / 4) / target->threads + 1;
    return loop->set->waiting.count < (size_t)room;
}

static size_t take_compiled(struct search_loop *loop) {
    struct candidate_set *set = loop->set;
    for (size_t at = 0; at < set->waiting.count; at++) {
        size_t index = set->waiting.items[at];
        if (rk_compile_state(loop->session->queue.pool, candidate_object(set, index)->ticket) < RK_COMPILE_DONE)
            continue;
        set->waiting.count--;
        memmove(&set->waiting.items[at], &set->waiting.items[at + 1], (set->waiting.count - at) * sizeof index);
        return index;
    }
    return RK_NO_CANDIDATE;
}

static size_t pick(struct search_loop *loop) {
    struct candidate_set *set = loop->set;
    bool compiling = may_compile(loop);
    if ((compiling && !has_room(loop)) || !wants_more(loop))
        return RK_NO_CANDIDATE;
    double weight = loop->session->options->strategy == RK_GUIDED ? uncompiled_weight : 1;
    size_t index;
    if (!candidates_ask(set, compiling ? weight : 0, 1, &index))
        return RK_NO_CANDIDATE;
    set->picks++;
    return index;
}

/* While the device would only wait for compilers, the best of what is compiled costs nothing to try. */
static size_t pick_while_idle(struct search_loop *loop) {
    const struct rk_run_options *options = loop->session->options;
    size_t index;
    if (loop->session->queue.takes_turns || options->strategy == RK_RANDOM || options->evaluations ||
        (loop->uses_default_effort && loop->task->idle_picks >= loop->limits->most_idle_picks) ||
        !candidates_ask(loop->set, 0, 1, &index))
        return RK_NO_CANDIDATE;
    loop->task->idle_picks++;
    return index;
}

static void wait_for_compilers(struct search_loop *loop) {
    const struct candidate_set *set = loop->set;
    struct device_thread *thread = loop->thread;
    if (loop->session->queue.takes_turns) {
        int tickets[CPU_SETSIZE];
        size_t count = (size_t)rk_min((int64_t)set->waiting.count, CPU_SETSIZE);
        for (size_t at = 0; at < count; at++)
            tickets[at] = candidate_object(set, set->waiting.items[at])->ticket;
        double waited = trial_await(thread, tickets, count);
        thread->compile_seconds = fmax(waited, (waited + thread->compile_seconds) / 2);
        return;
    }
    double start = rk_seconds();
    usleep(1000); /* Lanes share the pool's one descriptor, so each looks for itself. */
    thread->seconds[RK_WAITING_FOR_COMPILERS] += rk_seconds() - start;
}

/* A budget shares out wall time, and an exhaustive search has enough that is compiled to go on with. */
static bool should_park(const struct search_loop *loop) {
    const double longest_prepare = 0.15; /* About half of a quick compile. */
    const struct rk_run_options *options = loop->session->options;
    return !options->budget && options->strategy != RK_EXHAUSTIVE && loop->task->prepare_seconds < longest_prepare &&
           thread_has_other_work(loop->thread);
}

/* Sets `index` to the next candidate to screen, if one is ready. */
static bool choose(struct search_loop *loop, size_t *index, rocke_error *error) {
    struct candidate_set *set = loop->set;
    *index = take_compiled(loop);
    while (*index == RK_NO_CANDIDATE && (*index = pick(loop)) != RK_NO_CANDIDATE &&
           candidate_object(set, *index)->state != RK_READY) {
        if (!candidates_compile(set, &loop->session->queue, *index, RK_NEEDED_SOON, error))
            return false;
        *index = RK_NO_CANDIDATE;
    }
    if (*index == RK_NO_CANDIDATE && set->waiting.count > 0 && should_park(loop))
        loop->task->parked_since = rk_seconds();
    else if (*index == RK_NO_CANDIDATE && set->waiting.count > 0)
        *index = pick_while_idle(loop);
    bool has_queued_all = !may_compile(loop) || set->picks >= loop->most_picks || set->waiting.count == 0;
    return !has_queued_all || task_look_ahead(loop->thread, error);
}

static void show_progress(struct search_loop *loop) {
    const struct candidate_set *set = loop->set;
    double total = (double)rk_min(loop->most_picks, (int64_t)set->expansion.configs.count);
    loop->thread->fraction = 0.9 * fmin((double)(set->tried - loop->task->idle_picks) / total, 1);
}

/* What a verified kernel was expected to take, and did not, belongs to the later jobs. */
static void note_first_pass(struct search_loop *loop) {
    struct task *task = loop->task;
    if (loop->first_pass || loop->set->best_us == 0)
        return;
    loop->first_pass = rk_seconds();
    if (loop->session->options->budget)
        task->deadline = fmin(task->deadline, loop->first_pass + task->search_seconds + decide_seconds(loop->thread));
}

static bool search(struct search_loop *loop, rocke_error *error) {
    struct device_thread *thread = loop->thread;
    note_first_pass(loop);
    while (!must_end(loop)) {
        size_t index;
        int64_t idle_picks = loop->task->idle_picks;
        double start = rk_seconds();
        if (!choose(loop, &index, error))
            return false;
        thread->seconds[RK_SEARCHING] += rk_seconds() - start;
        if (index == RK_NO_CANDIDATE && (loop->set->waiting.count == 0 || loop->task->parked_since))
            break;
        if (index == RK_NO_CANDIDATE)
            wait_for_compilers(loop);
        else if (!trial_screen(thread, index, RK_STAGE_SEARCH, error))
            return false;
        double seconds = rk_seconds() - start;
        bool was_idle = index == RK_NO_CANDIDATE || loop->task->idle_picks > idle_picks;
        *(was_idle ? &loop->task->idle_seconds : &loop->task->busy_seconds) += seconds;
        thread->idle_seconds += was_idle ? seconds : 0;
        note_first_pass(loop);
        show_progress(loop);
    }
    return true;
}

/* The leaders' other split factors need no compile, may well win, and give the cost model its curves. */
static bool sweep_splits(struct search_loop *loop, rocke_error *error) {
    struct candidate_set *set = loop->set;
    size_t leaders[RK_MAX_RACERS];
    int count = candidates_fastest(set, leaders, loop->limits->swept_leaders);
    if (count > 0) {
        candidates_add_splits(set, leaders[0]);
        task_recall(loop->thread, loop->task);
    }
    for (int place = 0; place < count; place++) {
        for (size_t index = 0; index < set->expansion.configs.count && !must_end(loop); index++)
            if (set->items[index].object == set->items[leaders[place]].object &&
                rk_config_curve(candidate_config(set, index)) ==
                    rk_config_curve(candidate_config(set, leaders[place])) &&
                !trial_screen(loop->thread, index, RK_STAGE_SWEEP, error))
                return false;
    }
    return true;
}

static void drop_waiting(struct search_loop *loop) {
    struct candidate_set *set = loop->set;
    for (size_t at = 0; at < set->waiting.count; at++)
        rk_compile_drop(loop->session->queue.pool, candidate_object(set, set->waiting.items[at])->ticket);
    set->waiting.count = 0;
}

static bool has_more(const struct search_loop *loop) {
    const struct candidate_set *set = loop->set;
    bool is_allowed = !loop->task->searched && set->tried < loop->most_picks;
    for (size_t index = 0; is_allowed && index < set->listed_count; index++)
        if (!set->items[index].tried && candidate_object(set, index)->state != RK_UNUSABLE)
            return true;
    return false;
}

static struct search_loop begin(struct device_thread *thread) {
    struct session *session = thread->target->session;
    const struct rk_run_options *options = session->options;
    const struct effort_limits *limits = effort_limits_of(thread->current->result->target->arch);
    bool is_unlimited = options->strategy == RK_EXHAUSTIVE || options->budget;
    return (struct search_loop){
        .thread = thread,
        .task = thread->current,
        .set = &thread->current->candidates,
        .session = session,
        .limits = limits,

        .most_picks = options->evaluations ? options->evaluations
                      : is_unlimited       ? INT64_MAX
                                           : limits->most_picks,
        .uses_default_effort = options->strategy == RK_GUIDED && !options->evaluations && !options->budget,
    };
}

bool task_queue_first_picks(struct device_thread *thread, rocke_error *error) {
    struct search_loop loop = begin(thread);
    struct compile_queue *queue = &loop.session->queue;
    if (queue->takes_turns ||
        rk_compile_state(queue->pool, thread->current->support[RK_SUPPORT_REFERENCE]) == RK_COMPILE_DONE)
        return true;
    for (size_t index; has_room(&loop) && (index = pick(&loop)) != RK_NO_CANDIDATE;)
        if (!candidates_compile(loop.set, queue, index, RK_NEEDED_SOON, error))
            return false;
    return true;
}

bool task_search(struct device_thread *thread, double *optional_seconds, rocke_error *error) {
    struct search_loop loop = begin(thread);
    const struct candidate_set *set = loop.set;
    bool fine = search(&loop, error);
    if (fine && loop.task->parked_since)
        return true;
    loop.task->parked_since = 0;
    loop.task->is_starved = seconds_left(&loop) > 0;
    drop_waiting(&loop);
    /* However short the search was, these two race. */
    const size_t baselines[] = {set->default_index, set->incumbent_index};
    for (int at = 0; fine && set->best_us > 0 && at < RK_COUNT(baselines); at++)
        fine = baselines[at] == RK_NO_CANDIDATE || trial_screen(thread, baselines[at], RK_STAGE_SEARCH, error);
    fine = fine && task_look_ahead(thread, error) && (loop.task->searched || sweep_splits(&loop, error));
    loop.task->has_more = has_more(&loop);
    if (loop.first_pass)
        *optional_seconds += rk_seconds() - loop.first_pass;
    return fine;
}

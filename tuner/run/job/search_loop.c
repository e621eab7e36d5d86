/* The search loop: picks candidates, keeps the compilers ahead of the device, and screens those that are compiled.
 * Screening is the quick check and a rough time. */
#include "core/base/numbers.h"
#include "tuner/run/session.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

/* The guided search discounts a candidate by this factor if it would have to be compiled first. */
static const double uncompiled_weight = 0.6;

enum { MOST_TURNS = 3 }; /* Each turn sets up the job's data again, so the last one asks for no new compiles. */

static double seconds_left(const struct task *task) {
    const double vendor_share = 0.2; /* Of a budget's time for searching. */
    double vendor_seconds =
        target_vendor_effort(task->target) && !task->vendor.is_done ? vendor_share * task->search_seconds : 0;
    return task->deadline - task_decide_seconds(task) - vendor_seconds - rk_seconds();
}

/* A budget never ends a search before some candidate has passed; a signal does. */
static bool must_end(const struct task *task) {
    return session_is_stopping(task->session) || (task->candidates.best_us > 0 && seconds_left(task) <= 0);
}

/* Until a candidate passes, the limits on effort do not apply. After 256 failures the cause lies elsewhere. */
static bool needs_first_pass(const struct candidate_set *set) {
    return set->best_us == 0 && set->waiting.count == 0 && set->tried < 256;
}

static bool wants_more(struct task *task) {
    const struct effort_limits *limits = task->limits;
    struct candidate_set *set = &task->candidates;
    if (needs_first_pass(set))
        return true;
    if (task->searched || set->picks >= task->most_picks)
        return false;
    if (!task->session->uses_default_effort || set->picks < limits->least_picks)
        return true;
    if (task->busy_seconds > limits->search_seconds)
        return false;
    /* The first jobs of a class use all their compiles: they have nothing to learn from, and teach the later ones. */
    return set->picks < rk_max(limits->trusted_picks, task->most_compiles) || !rk_search_is_done(set->search);
}

static bool may_compile(const struct task *task) {
    const struct effort_limits *limits = task->limits;
    const struct candidate_set *set = &task->candidates;
    if (needs_first_pass(set))
        return true;
    bool has_waited_enough = task->idle_seconds > limits->wait_seconds && set->compiles >= limits->least_compiles;
    if (task->session->uses_default_effort && (task->turns >= MOST_TURNS || has_waited_enough))
        return false;
    return set->compiles < task->most_compiles && seconds_left(task) > task->thread->compile_seconds;
}

/* A few more compiles are kept in flight than there are compilers, so that none idles while the device is busy. */
static bool has_room(const struct task *task) {
    const struct compile_queue *queue = &task->session->queue;
    int room = queue->takes_turns ? queue->workers : (queue->workers + queue->workers / 4) / task->target->threads + 1;
    return task->candidates.waiting.count < (size_t)room;
}

/* Like the two functions below, it returns RK_NO_CANDIDATE if there is none. */
static size_t take_compiled(struct task *task) {
    struct candidate_set *set = &task->candidates;
    for (size_t at = 0; at < set->waiting.count; at++) {
        size_t index = set->waiting.items[at];
        if (!candidate_is_compiled(set, &task->session->queue, index))
            continue;
        set->waiting.count--;
        memmove(&set->waiting.items[at], &set->waiting.items[at + 1], (set->waiting.count - at) * sizeof index);
        return index;
    }
    return RK_NO_CANDIDATE;
}

static size_t pick(struct task *task) {
    bool compiling = may_compile(task);
    double weight = task->session->options->strategy == RK_GUIDED ? uncompiled_weight : 1;
    size_t index;
    if ((compiling && !has_room(task)) || !wants_more(task) ||
        !candidates_ask(&task->candidates, compiling ? weight : 0, 1, &index))
        return RK_NO_CANDIDATE;
    task->candidates.picks++;
    return index;
}

/* While the device would only be waiting for compilers, timing a candidate that is compiled already costs nothing. */
static size_t pick_while_idle(struct task *task) {
    const struct session *session = task->session;
    size_t index;
    if (session->queue.takes_turns || session->options->strategy == RK_RANDOM || session->options->evaluations ||
        (session->uses_default_effort && task->idle_picks >= task->limits->most_idle_picks) ||
        !candidates_ask(&task->candidates, 0, 1, &index))
        return RK_NO_CANDIDATE;
    task->idle_picks++;
    return index;
}

static void wait_for_compilers(struct task *task) {
    const struct candidate_set *set = &task->candidates;
    struct device_thread *thread = task->thread;
    if (task->session->queue.takes_turns) {
        int tickets[CPU_SETSIZE];
        size_t count = (size_t)rk_min((int64_t)set->waiting.count, CPU_SETSIZE);
        for (size_t at = 0; at < count; at++)
            tickets[at] = candidate_object(set, set->waiting.items[at])->ticket;
        double waited = task_await(task, tickets, count);
        thread->compile_seconds = fmax(waited, (waited + thread->compile_seconds) / 2);
        return;
    }
    double start = rk_seconds();
    usleep(1000);
    thread->seconds[RK_WAITING_FOR_COMPILERS] += rk_seconds() - start;
}

/* Not under a budget, which gives each job one stretch of time; nor in an exhaustive search, which has enough compiled
 * candidates to go on with; nor if setting the job up again would take half as long as a quick compile. */
static bool should_park(const struct task *task) {
    const double longest_prepare = 0.15;
    const struct rk_run_options *options = task->session->options;
    return !options->budget && options->strategy != RK_EXHAUSTIVE && task->prepare_seconds < longest_prepare &&
           thread_has_other_work(task->thread);
}

/* Sets `index` to the next candidate to screen, if one is compiled. Picks that are not compiled yet are queued. */
static bool choose(struct task *task, size_t *index, rocke_error *error) {
    struct candidate_set *set = &task->candidates;
    *index = take_compiled(task);
    while (*index == RK_NO_CANDIDATE && (*index = pick(task)) != RK_NO_CANDIDATE &&
           candidate_object(set, *index)->state != RK_READY) {
        if (!candidates_compile(set, &task->session->queue, *index, RK_NEEDED_SOON, error))
            return false;
        *index = RK_NO_CANDIDATE;
    }
    if (*index == RK_NO_CANDIDATE && set->waiting.count > 0 && should_park(task))
        task->parked_since = rk_seconds();
    else if (*index == RK_NO_CANDIDATE && set->waiting.count > 0)
        *index = pick_while_idle(task);
    bool has_queued_all = !may_compile(task) || set->picks >= task->most_picks || set->waiting.count == 0;
    return !has_queued_all || task_compile_ahead(task->thread->ahead, error);
}

/* If the first pass comes sooner than the budget expected, the time saved goes to the later jobs. */
static void note_first_pass(struct task *task) {
    if (task->first_pass || task->candidates.best_us == 0)
        return;
    task->first_pass = rk_seconds();
    if (!isinf(task->deadline))
        task->deadline = fmin(task->deadline, task->first_pass + task->search_seconds + task_decide_seconds(task));
}

static bool search(struct task *task, rocke_error *error) {
    struct device_thread *thread = task->thread;
    const struct candidate_set *set = &task->candidates;
    task->first_pass = 0;
    for (note_first_pass(task); !must_end(task); note_first_pass(task)) {
        size_t index;
        int64_t idle_picks = task->idle_picks;
        double start = rk_seconds();
        if (!choose(task, &index, error))
            return false;
        thread->seconds[RK_SEARCHING] += rk_seconds() - start;
        if (index == RK_NO_CANDIDATE && (set->waiting.count == 0 || task->parked_since))
            break;
        if (index == RK_NO_CANDIDATE)
            wait_for_compilers(task);
        else if (!trial_screen(task, index, RK_STAGE_SEARCH, error))
            return false;
        double seconds = rk_seconds() - start;
        bool was_idle = index == RK_NO_CANDIDATE || task->idle_picks > idle_picks;
        *(was_idle ? &task->idle_seconds : &task->busy_seconds) += seconds;
        thread->idle_seconds += was_idle ? seconds : 0;
        double total = (double)rk_min(task->most_picks, (int64_t)set->expansion.configs.count);
        thread->fraction = 0.9 * fmin((double)(set->tried - task->idle_picks) / total, 1);
    }
    return true;
}

/* Times the fastest candidates at other split factors. These need no compile, may win, and are what the cost model is
 * fitted to. */
static bool sweep_splits(struct task *task, rocke_error *error) {
    struct candidate_set *set = &task->candidates;
    size_t fastest[RK_MAX_RACERS];
    int count = candidates_fastest(set, fastest, task->limits->swept);
    if (count > 0) {
        candidates_add_splits(set, fastest[0]);
        task_recall(task);
    }
    for (int place = 0; place < count; place++) {
        uint64_t curve = rk_config_curve(candidate_config(set, fastest[place]));
        for (size_t index = 0; index < set->expansion.configs.count && !must_end(task); index++)
            if (set->items[index].object == set->items[fastest[place]].object &&
                rk_config_curve(candidate_config(set, index)) == curve &&
                !trial_screen(task, index, RK_STAGE_SWEEP, error))
                return false;
    }
    return true;
}

/* While the reference kernel is still compiling, the other compilers can start on candidates. */
bool task_queue_first_picks(struct task *task, rocke_error *error) {
    struct compile_queue *queue = &task->session->queue;
    if (queue->takes_turns || rk_compile_state(queue->pool, task->support[RK_SUPPORT_REFERENCE]) == RK_COMPILE_DONE)
        return true;
    for (size_t index; has_room(task) && (index = pick(task)) != RK_NO_CANDIDATE;)
        if (!candidates_compile(&task->candidates, queue, index, RK_NEEDED_SOON, error))
            return false;
    return true;
}

bool task_search(struct task *task, rocke_error *error) {
    struct candidate_set *set = &task->candidates;
    bool fine = search(task, error);
    if (fine && task->parked_since)
        return true;
    task->ended_early = seconds_left(task) > 0;
    while (set->waiting.count > 0)
        rk_compile_drop(task->session->queue.pool,
                        candidate_object(set, set->waiting.items[--set->waiting.count])->ticket);
    /* These two race however short the search was, so they need a time. */
    const size_t baselines[] = {set->default_index, set->incumbent_index};
    for (int at = 0; fine && set->best_us > 0 && at < RK_COUNT(baselines); at++)
        fine = baselines[at] == RK_NO_CANDIDATE || trial_screen(task, baselines[at], RK_STAGE_SEARCH, error);
    return fine && task_compile_ahead(task->thread->ahead, error) && (task->searched || sweep_splits(task, error));
}

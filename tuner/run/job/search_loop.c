/* The search loop: picks candidates, keeps the compilers ahead of the device, and screens what is ready. */
#include "core/base/numbers.h"
#include "tuner/run/job/effort.h"
#include "tuner/run/session.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How much of its promise a candidate keeps if it must be compiled first. */
static const double unordered_weight = 0.6;

enum { MOST_VISITS = 3 }; /* Each prepares the job's data anew. */

struct exploration {
    struct lane *lane;
    struct task *task;
    struct rk_study *study;
    struct session *session;
    const struct rk_habit *habit;

    double first_pass; /* When a candidate first passed; 0 until then. */
    int64_t most_picks;
    bool is_habitual; /* It ends by the search's own judgement. */
};

static double seconds_left(const struct exploration *exploration) {
    return exploration->task->deadline - decide_seconds(exploration->lane) - rk_seconds();
}

/* Neither a budget nor a signal cuts a job short before something has passed, unless the run is to end anyway. */
static bool must_end(const struct exploration *exploration) {
    return session_is_stopping(exploration->session) ||
           (exploration->study->best_us > 0 && seconds_left(exploration) <= 0);
}

/* Until something passes, a job may go past its effort. When this many have failed, the fault is not theirs. */
static bool is_desperate(const struct rk_study *study) {
    const int64_t hopeless = 256;
    return study->best_us == 0 && study->waiting.count == 0 && study->tried < hopeless;
}

static bool wants_more(struct exploration *exploration) {
    struct rk_study *study = exploration->study;
    if (is_desperate(study))
        return true;
    if (exploration->task->settled || study->picks >= exploration->most_picks)
        return false;
    if (!exploration->is_habitual || study->picks < exploration->habit->least_picks)
        return true;
    if (exploration->task->busy_seconds > exploration->habit->seconds)
        return false;
    /* The first jobs have no experience behind them, and pass theirs on. */
    return study->picks < rk_max(exploration->habit->trusted_picks, exploration->task->most_orders) ||
           !rk_search_is_done(study->search);
}

static bool may_order(const struct exploration *exploration) {
    const struct rk_study *study = exploration->study;
    if (is_desperate(study))
        return true;
    const struct task *task = exploration->task;
    if (exploration->is_habitual &&
        (task->visits >= MOST_VISITS ||
         (task->idle_seconds > exploration->habit->patience && study->orders >= exploration->habit->least_orders)))
        return false;
    return study->orders < task->most_orders && seconds_left(exploration) > exploration->lane->compile_seconds;
}

static bool has_room(const struct exploration *exploration) {
    const struct rk_forge *forge = &exploration->session->forge;
    const struct site *site = exploration->lane->site;
    /* A few more than there are compilers, so that none idles while the device is busy. */
    int room = forge->takes_turns ? forge->workers : (forge->workers + forge->workers / 4) / site->lanes + 1;
    return exploration->study->waiting.count < (size_t)room;
}

static size_t take_compiled(struct exploration *exploration) {
    struct rk_study *study = exploration->study;
    for (size_t at = 0; at < study->waiting.count; at++) {
        size_t index = study->waiting.items[at];
        if (rk_compile_state(exploration->session->forge.pool, rk_study_object(study, index)->ticket) < RK_COMPILE_DONE)
            continue;
        study->waiting.count--;
        memmove(&study->waiting.items[at], &study->waiting.items[at + 1], (study->waiting.count - at) * sizeof index);
        return index;
    }
    return RK_NO_CANDIDATE;
}

static size_t pick(struct exploration *exploration) {
    struct rk_study *study = exploration->study;
    bool ordering = may_order(exploration);
    if ((ordering && !has_room(exploration)) || !wants_more(exploration))
        return RK_NO_CANDIDATE;
    double weight = exploration->session->options->strategy == RK_GUIDED ? unordered_weight : 1;
    size_t index;
    if (!rk_study_ask(study, ordering ? weight : 0, 1, &index))
        return RK_NO_CANDIDATE;
    study->picks++;
    return index;
}

/* While the device would only wait for compilers, the best of what is compiled costs nothing to try. */
static size_t pick_filler(struct exploration *exploration) {
    const struct rk_run_options *options = exploration->session->options;
    size_t index;
    if (exploration->session->forge.takes_turns || options->strategy == RK_RANDOM || options->evaluations ||
        (exploration->is_habitual && exploration->task->fillers >= exploration->habit->most_fillers) ||
        !rk_study_ask(exploration->study, 0, 1, &index))
        return RK_NO_CANDIDATE;
    exploration->task->fillers++;
    return index;
}

static void wait_for_compilers(struct exploration *exploration) {
    const struct rk_study *study = exploration->study;
    struct lane *lane = exploration->lane;
    if (exploration->session->forge.takes_turns) {
        int tickets[CPU_SETSIZE];
        size_t count = (size_t)rk_min((int64_t)study->waiting.count, CPU_SETSIZE);
        for (size_t at = 0; at < count; at++)
            tickets[at] = rk_study_object(study, study->waiting.items[at])->ticket;
        double waited = trial_await(lane, tickets, count);
        lane->compile_seconds = fmax(waited, (waited + lane->compile_seconds) / 2);
        return;
    }
    double start = rk_seconds();
    usleep(1000); /* Lanes share the pool's one descriptor, so each looks for itself. */
    lane->seconds[RK_WAITING_FOR_COMPILERS] += rk_seconds() - start;
}

/* A budget shares out wall time, and an exhaustive search has enough that is compiled to go on with. */
static bool should_step_aside(const struct exploration *exploration) {
    const double longest_prepare = 0.15; /* About half of a quick compile. */
    const struct rk_run_options *options = exploration->session->options;
    return !options->budget && options->strategy != RK_EXHAUSTIVE &&
           exploration->task->prepare_seconds < longest_prepare && lane_has_other_work(exploration->lane);
}

/* Sets `index` to the next candidate to screen, if one is ready. */
static bool choose(struct exploration *exploration, size_t *index, rocke_error *error) {
    struct rk_study *study = exploration->study;
    *index = take_compiled(exploration);
    while (*index == RK_NO_CANDIDATE && (*index = pick(exploration)) != RK_NO_CANDIDATE &&
           rk_study_object(study, *index)->state != RK_READY) {
        if (!rk_study_order(study, &exploration->session->forge, *index, RK_NEEDED_SOON, error))
            return false;
        *index = RK_NO_CANDIDATE;
    }
    if (*index == RK_NO_CANDIDATE && study->waiting.count > 0 && should_step_aside(exploration))
        exploration->task->aside_since = rk_seconds();
    else if (*index == RK_NO_CANDIDATE && study->waiting.count > 0)
        *index = pick_filler(exploration);
    bool has_ordered_all =
        !may_order(exploration) || study->picks >= exploration->most_picks || study->waiting.count == 0;
    return !has_ordered_all || task_look_ahead(exploration->lane, error);
}

static void show_progress(struct exploration *exploration) {
    const struct rk_study *study = exploration->study;
    double total = (double)rk_min(exploration->most_picks, (int64_t)study->expansion.configs.count);
    exploration->lane->fraction = 0.9 * fmin((double)(study->tried - exploration->task->fillers) / total, 1);
}

/* What a verified kernel was expected to take, and did not, belongs to the later jobs. */
static void note_first_pass(struct exploration *exploration) {
    struct task *task = exploration->task;
    if (exploration->first_pass || exploration->study->best_us == 0)
        return;
    exploration->first_pass = rk_seconds();
    if (exploration->session->options->budget)
        task->deadline =
            fmin(task->deadline, exploration->first_pass + task->spare_seconds + decide_seconds(exploration->lane));
}

static bool search(struct exploration *exploration, rocke_error *error) {
    struct lane *lane = exploration->lane;
    note_first_pass(exploration);
    while (!must_end(exploration)) {
        size_t index;
        int64_t fillers = exploration->task->fillers;
        double start = rk_seconds();
        if (!choose(exploration, &index, error))
            return false;
        lane->seconds[RK_SEARCHING] += rk_seconds() - start;
        if (index == RK_NO_CANDIDATE && (exploration->study->waiting.count == 0 || exploration->task->aside_since))
            break;
        if (index == RK_NO_CANDIDATE)
            wait_for_compilers(exploration);
        else if (!trial_screen(lane, index, RK_STAGE_SEARCH, error))
            return false;
        double seconds = rk_seconds() - start;
        bool was_idle = index == RK_NO_CANDIDATE || exploration->task->fillers > fillers;
        *(was_idle ? &exploration->task->idle_seconds : &exploration->task->busy_seconds) += seconds;
        lane->idle_seconds += was_idle ? seconds : 0;
        note_first_pass(exploration);
        show_progress(exploration);
    }
    return true;
}

/* The leaders' other split factors need no compile, may well win, and give the cost model its curves. */
static bool sweep_splits(struct exploration *exploration, rocke_error *error) {
    struct rk_study *study = exploration->study;
    size_t leaders[RK_MAX_RACERS];
    int count = rk_study_leaders(study, leaders, exploration->habit->swept_leaders);
    if (count > 0) {
        rk_study_add_probes(study, leaders[0]);
        task_recall(exploration->lane, exploration->task);
    }
    for (int place = 0; place < count; place++) {
        for (size_t index = 0; index < study->expansion.configs.count && !must_end(exploration); index++)
            if (study->candidates[index].object == study->candidates[leaders[place]].object &&
                rk_config_curve(rk_study_config(study, index)) ==
                    rk_config_curve(rk_study_config(study, leaders[place])) &&
                !trial_screen(exploration->lane, index, RK_STAGE_SWEEP, error))
                return false;
    }
    return true;
}

static void drop_waiting(struct exploration *exploration) {
    struct rk_study *study = exploration->study;
    for (size_t at = 0; at < study->waiting.count; at++)
        rk_compile_drop(exploration->session->forge.pool, rk_study_object(study, study->waiting.items[at])->ticket);
    study->waiting.count = 0;
}

static bool has_more(const struct exploration *exploration) {
    const struct rk_study *study = exploration->study;
    bool is_allowed = !exploration->task->settled && study->tried < exploration->most_picks;
    for (size_t index = 0; is_allowed && index < study->listed_count; index++)
        if (!study->candidates[index].tried && rk_study_object(study, index)->state != RK_UNUSABLE)
            return true;
    return false;
}

static struct exploration begin(struct lane *lane) {
    struct session *session = lane->site->session;
    const struct rk_run_options *options = session->options;
    const struct rk_habit *habit = rk_habit_of(lane->current->result->target->arch);
    bool is_unlimited = options->strategy == RK_EXHAUSTIVE || options->budget;
    return (struct exploration){
        .lane = lane,
        .task = lane->current,
        .study = &lane->current->study,
        .session = session,
        .habit = habit,

        .most_picks = options->evaluations ? options->evaluations
                      : is_unlimited       ? INT64_MAX
                                           : habit->most_picks,
        .is_habitual = options->strategy == RK_GUIDED && !options->evaluations && !options->budget,
    };
}

bool explore_order_first(struct lane *lane, rocke_error *error) {
    struct exploration exploration = begin(lane);
    struct rk_forge *forge = &exploration.session->forge;
    if (forge->takes_turns ||
        rk_compile_state(forge->pool, lane->current->support[RK_SUPPORT_REFERENCE]) == RK_COMPILE_DONE)
        return true;
    for (size_t index; has_room(&exploration) && (index = pick(&exploration)) != RK_NO_CANDIDATE;)
        if (!rk_study_order(exploration.study, forge, index, RK_NEEDED_SOON, error))
            return false;
    return true;
}

bool explore(struct lane *lane, double *optional_seconds, rocke_error *error) {
    struct exploration exploration = begin(lane);
    const struct rk_study *study = exploration.study;
    bool fine = search(&exploration, error);
    if (fine && exploration.task->aside_since)
        return true;
    exploration.task->aside_since = 0;
    exploration.task->is_starved = seconds_left(&exploration) > 0;
    drop_waiting(&exploration);
    /* However short the search was, these two race. */
    const size_t holders[] = {study->default_index, study->incumbent_index};
    for (int at = 0; fine && study->best_us > 0 && at < RK_COUNT(holders); at++)
        fine = holders[at] == RK_NO_CANDIDATE || trial_screen(lane, holders[at], RK_STAGE_SEARCH, error);
    fine = fine && task_look_ahead(lane, error) && (exploration.task->settled || sweep_splits(&exploration, error));
    exploration.task->has_more = has_more(&exploration);
    if (exploration.first_pass)
        *optional_seconds += rk_seconds() - exploration.first_pass;
    return fine;
}

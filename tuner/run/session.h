/* What the parts of one tune share. Only tuner/run/ includes this.
 *
 * A job is one problem to tune. Each target (an arch with a number of compute units) has a table and a list of pending
 * jobs, and each device has a thread that takes jobs from its target's list:
 *
 *   schedule/   which device works on which job, and for how long
 *   job/        one job: search its candidates, race the fastest, check the winner
 *   range/      the jobs that a range of sizes needs, and the interval that each winner serves
 *   publish/    write the winners, and some extra kernels, to the table
 *
 * A job that would wait for the compilers is parked while the thread works on another, which keeps a GPU busy however
 * long a compile takes. */
#pragma once

#include "tuner/plan/cover.h"
#include "tuner/run/job/candidates.h"
#include "tuner/run/job/effort.h"
#include "tuner/run/job/vendor_search.h"
#include "tuner/run/range/span.h"
#include "tuner/run/run.h"
#include "tuner/run/schedule/budget.h"

#include <pthread.h>

struct session {
    const struct rk_jobs *jobs;
    const struct rk_run_options *options;
    struct rk_device_set *devices;
    struct compile_queue queue;
    const struct effort_limits *limits, *brief_limits;
    bool uses_default_effort; /* A guided search without --evals or --budget: `limits` say when it ends. */
    int64_t most_picks;       /* Candidates that one job's search may choose. */
    uint64_t search_hash;     /* Of the space and the search's options. */
    int64_t effort;           /* --evals, or --budget in milliseconds, or else 1. */
    double started;           /* By rk_seconds. */
    atomic_bool aborted;

    pthread_mutex_t lock; /* Guards the members below, the results, and what `struct tune_target` marks. */
    pthread_cond_t changed;
    struct rk_run_report *report;
    rocke_error error; /* Why the run was aborted. */
    int running_threads;
};

struct tune_target {
    struct session *session;
    struct rk_journal_run identity;  /* The device, as journals name it. */
    char compiler[RK_COMPILER_TEXT]; /* Empty under --use-cache, which needs no compiler. */
    struct rk_history history;
    struct rk_table table; /* As it was when the run began. */
    struct rk_model model;
    struct rk_result *results, *results_end; /* Its part of the report's. */
    struct spans spans;
    rk_extras extra_defaults; /* Default kernels that the table lacks. */
    double reading_seconds;   /* How long reading the journals took. */
    bool is_extending;        /* All jobs are decided, and some search on with the leftover budget. */
    atomic_int threads;       /* Those whose device still works. */

    /* The session's lock guards these, and the history's faults. */
    RK_ARRAY(struct rk_result *) pending; /* A stack: the last job goes first. */
    int claimed;                          /* Jobs that threads are working on. */
    struct rk_budget budget;
    double published_at;
    size_t published_faults;  /* How many of the faults' failed rows there were then. */
    rk_runners_up runners_up; /* Of the problems that are new to the table. */
    struct rk_map excluded;   /* The build hashes of kernels that failed on any problem. */
};

/* Its results and then its followers', as one list. */
static inline size_t target_result_count(const struct tune_target *target) {
    return (size_t)(target->results_end - target->results) + target->spans.followers.count;
}

static inline struct rk_result *target_result_at(const struct tune_target *target, size_t index) {
    size_t planned = (size_t)(target->results_end - target->results);
    return index < planned ? &target->results[index] : &target->spans.followers.items[index - planned]->result;
}

/* A job that a thread has claimed. */
struct task {
    struct rk_result *result; /* NULL if the slot is free. */
    struct device_thread *thread;
    struct tune_target *target;
    struct session *session;
    const struct rk_problem *problem;
    bool is_brief;
    const struct effort_limits *limits;
    int64_t most_picks;

    struct candidate_setup setup;
    struct candidate_set candidates;
    pthread_t opener; /* Lists the candidates in the background, if `has_opener`. */
    bool has_opener, opened, begun;
    atomic_bool open_done;
    rocke_error open_error;
    int support[RK_SUPPORT_COUNT]; /* Compile tickets. */
    struct vendor_search vendor;

    bool has_row;            /* The incumbent is the table's row, and not the winner of the interval above. */
    bool searched;           /* An earlier run finished its search, so only the race is left. */
    int64_t recalled;        /* Candidates whose times came from the journals. */
    int64_t most_compiles;   /* New code objects that its search may ask for. */
    int64_t idle_picks;      /* Candidates that were timed only because the device was waiting for compilers. */
    double deadline;         /* By rk_seconds; INFINITY without a budget. */
    double search_seconds;   /* Its share of the budget for searching on after a candidate has passed. */
    double first_pass;       /* When a candidate first passed in this search; 0 until then. */
    bool ended_early;        /* Its search ended before the deadline, as when no time was left for a compile. */
    bool cut_short;          /* A signal ended its search. */
    rocke_error skip_reason; /* Set if the machine kept some candidate from being tried. */

    double parked_since;    /* 0 unless it is parked. */
    int turns;              /* How often the thread has taken it up. */
    double prepare_seconds; /* How long the worker took to set up its problem. */
    double busy_seconds;    /* Of its search, spent on timing its own picks... */
    double idle_seconds;    /* ...and on waiting for compilers, idle picks included. */
};

enum { MOST_TASKS = 8 }; /* That one thread holds at a time. */

/* What an error in a task costs: the whole run, unless it is ROCKE_REJECTED; only that job; or that job and a restart
 * of the measuring worker. */
enum culprit { THE_RUN, THE_JOB, THE_WORKER };

struct device_thread {
    struct tune_target *target;
    struct rk_tuning_device *device;
    struct rk_journal *journal;
    struct rk_experience *experience;
    struct task tasks[MOST_TASKS];
    struct task *ahead;   /* The next job, claimed early so that its compiles can start; or NULL. */
    enum culprit culprit; /* Of the last error. */

    int64_t jobs_begun;
    struct rk_map class_counts;   /* The same, by class of problem. */
    struct rk_map losing_streaks; /* By class and kernel: the jobs since that kernel last came close to winning. */
    double idle_seconds;          /* Summed over its tasks. */
    double compile_seconds;       /* How long it recently waited for one candidate's compile. */
    double screen_seconds;        /* How long it took to screen the last candidate that was a new best. */
    struct rk_solution vendor_leaders[8]; /* Of its last jobs, in a ring... */
    size_t vendor_leader_count;           /* ...to which this many were added. */

    bool has_measured;
    struct rk_map counted; /* The tickets that the report has counted as compiled. */
    int64_t failures_named, failures_alike;
    uint64_t last_failure; /* The hash of its message. */
    double seconds[RK_ACTIVITY_COUNT];
    _Atomic(const struct rk_job *) shown; /* For the progress bar: the job at hand, or NULL... */
    _Atomic double fraction;              /* ...and how much of it is done. */
};

/* session.c */
bool session_is_stopping(const struct session *session);
void session_abort(struct session *session, const rocke_error *error);
void session_fail_at_end(struct session *session, const rocke_error *error); /* The run goes on, but then fails. */
double session_deadline(const struct session *session);                      /* INFINITY without a budget. */
int64_t session_now_ms(void);
bool session_is_brief(const struct session *session, const struct rk_job *job);        /* See job/effort.h. */
uint64_t session_search_hash(const struct session *session, const struct rk_job *job); /* For the job's verdict. */

/* Starts a thread on the compilers' CPUs; false if that fails. */
bool session_start_helper(const struct session *session, pthread_t *id, void *(*work)(void *), void *context);

/* schedule/target.c. Opening marks each job as reused or pending. Close the target even if that fails. */
bool target_open(struct tune_target *target, const struct rk_device_info *device, rocke_error *error);
void target_close(struct tune_target *target);
double target_seconds_left(const struct tune_target *target); /* Of the budget, less what finishing will take. */
bool target_has_searched(const struct tune_target *target, const struct rk_job *job);
struct candidate_setup target_candidate_setup(const struct tune_target *target, const struct rk_problem *problem);
int target_vendor_effort(const struct tune_target *target); /* As a verdict records it. */
bool target_has_object(const struct tune_target *target, const struct rk_row *row);

/* Makes the job that follows a result in its range pending, if one is due. The caller holds the session's lock. */
bool target_add_follower(struct tune_target *target, const struct rk_result *result, rocke_error *error);

/* Makes jobs pending again if they can use what is left of the budget. No thread may be running. */
bool target_plan_extension(struct tune_target *target, rocke_error *error);

/* schedule/device_thread.c */
void *thread_run(void *context);
bool thread_has_other_work(struct device_thread *thread); /* That it could start on without waiting. */

/* job/task.c. Beginning queues the compiles that the task is sure to need; it may be called again to hurry them. */
void task_open(struct device_thread *thread, struct task *task, struct rk_result *result, bool in_background);
void task_close(struct task *task);
bool task_begin(struct task *task, enum compile_priority priority, rocke_error *error);
void task_recall(struct task *task);
bool task_compile_ahead(struct task *task, rocke_error *error); /* On idle compilers only. Accepts NULL. */
bool task_update_streaks(struct task *task, rocke_error *error);

/* job/turn.c. `result` is left as it was if the task is parked, or if the run stops before any candidate has passed. */
bool task_take_turn(struct task *task, struct rk_result *result, rocke_error *error);

/* job/search_loop.c. The search may park the task. */
bool task_queue_first_picks(struct task *task, rocke_error *error);
bool task_search(struct task *task, rocke_error *error);

/* job/decide.c. `decided` is false if the winner failed a check; it is then out, and the caller tries again. */
bool task_decide(struct task *task, struct rk_result *result, bool *decided, rocke_error *error);
double task_decide_seconds(const struct task *task); /* An estimate; 0 without a budget. */

/* job/trial.c: one candidate, by its index. Loading records it as failed if it has no usable code object. */
bool trial_load(struct task *task, size_t index, struct rk_candidate *candidate, bool *usable, rocke_error *error);
bool trial_screen(struct task *task, size_t index, enum rk_journal_stage stage, rocke_error *error);
bool trial_record(struct task *task, size_t index, const struct rk_outcome *outcome, enum rk_journal_stage stage,
                  rocke_error *error);
struct rk_journal_candidate trial_describe(struct task *task, size_t index);
double task_await(struct task *task, const int *tickets, size_t count); /* Returns the seconds that it waited. */
bool task_blame(struct task *task, enum culprit culprit);               /* For the last error. Returns false. */

/* publish/rows.c. The first writes the rows that the table lacks, and the second one row into another folder. */
bool publish_rows(struct tune_target *target, rocke_error *error);
bool publish_row_to(struct tune_target *target, const char *folder, const struct rk_result *result, rocke_error *error);
bool publish_extras(struct tune_target *target, const rk_extras *extras, rocke_error *error);

/* publish/extras.c. Plan before the first job, note each decided task's runners-up, and ship after the last job. */
bool extras_plan(struct tune_target *target, int target_index, rocke_error *error);
bool extras_note_runners_up(struct task *task, rocke_error *error);
bool extras_ship(struct tune_target *target, struct rk_worker *worker, rocke_error *error);

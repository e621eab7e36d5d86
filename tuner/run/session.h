/* What the stages of one run share.
 *
 * A site is one target, with its table and its queue of jobs. A lane is one device, with a thread that takes its site's
 * jobs: it explores a job's candidates (explore.c) and decides among the leaders (decide.c). A job that would wait
 * for compilers is set aside for another, so that a GPU stays busy however long a compile takes. */
#ifndef RK_SESSION_H
#define RK_SESSION_H

#include "tuner/plan/cover.h"
#include "tuner/run/job/candidates.h"
#include "tuner/run/run.h"
#include "tuner/run/schedule/budget.h"
#include "tuner/tables/edit.h"

struct session {
    const struct rk_jobs *jobs;
    const struct rk_run_options *options;
    struct rk_device_set *devices;
    struct compile_queue queue;
    uint64_t search; /* With `effort`, what a verdict must answer for. */
    int64_t effort;
    atomic_bool aborted;

    pthread_mutex_t lock; /* Guards what follows, the results, and the sites' queues. */
    pthread_cond_t changed;
    struct rk_run_report *report;
    rocke_error error; /* Why it was aborted. */
    int running_threads;
};

struct tune_target {
    struct session *session;
    int target_index;
    struct rk_journal_run identity;
    char compiler[RK_COMPILER_TEXT]; /* Empty where the cache serves without one. */
    struct rk_history history;
    struct rk_table table; /* As the run found it. */
    struct rk_model model;
    struct rk_result *results;
    size_t result_count;
    rk_extras extras;         /* Those that the table lacks. */
    rk_runners_up runners_up; /* Of the shapes that this run adds. The session's lock guards them, and: */
    struct rk_map excluded;   /* The build hashes of code that has misbehaved. */

    RK_ARRAY(struct rk_result *) pending; /* The last goes first. */
    atomic_int threads;                   /* Those whose device is not lost. */
    int claimed;
    struct rk_budget budget;
    bool is_extending; /* Its jobs are decided, and those in the queue get what is left of the budget. */
    double published_at;
    double reading_seconds; /* What opening it took. */
};

enum { MOST_TASKS = 8 }; /* Of one lane. */

/* A job that a lane has claimed. */
struct task {
    struct rk_result *result; /* NULL for none. */
    struct candidate_set candidates;
    struct candidate_setup setup;
    pthread_t opener; /* Opens the study in the background. */
    bool has_opener, opened, begun;
    atomic_bool open_done;
    rocke_error error;    /* If it is not opened. */
    bool searched;        /* An earlier run finished its search. */
    bool has_more;        /* Its search ended with candidates left that it was allowed. */
    bool is_starved;      /* It ended early, with too little time for a compile. */
    bool cut_short;       /* A signal ended its search. */
    rocke_error shortage; /* Set if a candidate could not be tried. */
    int64_t most_compiles;
    int64_t recalled; /* Candidates whose times came from journals. */
    int support[RK_SUPPORT_COUNT];
    double deadline;       /* For all of its work; INFINITY without a budget. */
    double search_seconds; /* Its share of a budget, beyond what a verified kernel takes. */

    double parked_since; /* 0 unless it is set aside. */
    int turns;
    double prepare_seconds;
    double busy_seconds, idle_seconds; /* Of its search; the second went to waiting for compilers, or to fillers. */
    int64_t idle_picks;
};

/* An error ends the run unless it is ROCKE_REJECTED or one of the other two is to blame. */
enum culprit { THE_RUN, THE_JOB, THE_WORKER };

struct device_thread {
    struct tune_target *target;
    struct rk_tuning_device *device;
    struct rk_journal *journal;
    struct rk_experience *experience;
    struct task tasks[MOST_TASKS], *current;
    struct task *ahead;           /* The next job, which has had no visit; or NULL. */
    int64_t begun;                /* Jobs. */
    double idle_seconds;          /* Over all of them. */
    struct rk_map class_counts;   /* The jobs that it has begun in each class of problems. */
    struct rk_map losing_streaks; /* For each class and kernel, the jobs since it last came close to winning. */
    struct rk_map counted;        /* The tickets that `compiled` counts. */
    double compile_seconds;       /* The wait for a candidate's compile, of late. */
    double screen_seconds;        /* What the last screening of a leader took. */
    enum culprit culprit;         /* Of the last error. */

    int64_t measured, reused, failed, compiled;
    int64_t samples, disturbed; /* Of races. */
    int64_t failures_named, failures_alike;
    uint64_t last_failure; /* The hash of its message. */
    double seconds[RK_ACTIVITY_COUNT];
    _Atomic double fraction; /* Of the current job. */
    _Atomic(const struct rk_job *) shown;
};

/* session.c */
bool session_is_stopping(const struct session *session);
void session_abort(struct session *session, const rocke_error *error);
void session_fail_at_end(struct session *session, const rocke_error *error); /* The run goes on until then. */
RK_PRINTF(2) void session_note(struct session *session, const char *format, ...);
int64_t session_now_ms(void);

/* site.c. Opening sorts the results into reused and queued ones. Close it either way. */
bool target_open(struct tune_target *target, const struct rk_device_info *device, rocke_error *error);
void target_close(struct tune_target *target);
bool target_read_history(struct tune_target *target, rocke_error *error);
double target_seconds_left(const struct tune_target *target); /* Of a budget, for jobs. */
bool target_has_searched(const struct tune_target *target, const struct rk_problem_history *past);
bool target_has_object(const struct tune_target *target, const struct rk_row *row);

/* again.c. While no lane runs, it queues the jobs that can use what is left of a budget, if any can. */
bool target_plan_extension(struct tune_target *target, rocke_error *error);

/* stock.c. Planning orders the spares early; shipping comes after the last job. */
bool extra_defaults_plan(struct tune_target *target, rocke_error *error);
bool extra_defaults_ship(struct tune_target *target, struct rk_worker *worker, rocke_error *error);
bool extra_passes(struct rk_worker *worker, const struct rk_extra *extra, const struct rk_object *object);
bool extra_add(struct rk_table_edit *edit, const struct rk_extra *extra, const struct rk_object *object,
               rocke_error *error);

/* reserve.c: spares from among the candidates that nearly won. The first two are for the current task. */
bool runners_up_note(struct device_thread *thread, rocke_error *error);
bool runners_up_exclude(struct device_thread *thread, size_t index, rocke_error *error);
bool runners_up_ship(struct tune_target *target, struct rk_worker *worker, rocke_error *error);

/* publish.c. The first writes the rows that the table lacks; the second, one row into a folder of its own. */
bool publish_rows(struct tune_target *target, rocke_error *error);
bool publish_row_to(struct tune_target *target, const char *folder, const struct rk_result *result, rocke_error *error);

/* lane.c: the thread's body, and whether it could turn to another task at once. */
void *thread_run(void *context);
bool thread_has_other_work(struct device_thread *thread);

/* visit.c, for the current task. The result stays as it was if the task is set aside, or if the run stops before
 * anything has passed. */
bool task_take_turn(struct device_thread *thread, struct rk_result *result, rocke_error *error);

/* staging.c: the last check of a decided result. */
bool check_dispatch(struct device_thread *thread, const struct rk_result *result, struct rk_outcome *outcome,
                    rocke_error *error);

/* task.c. Beginning a task starts its search and orders what it surely needs; that is done once. */
void task_start(struct device_thread *thread, struct task *task, struct rk_result *result, bool in_background);
bool task_begin(struct device_thread *thread, struct task *task, enum compile_priority priority, rocke_error *error);
void task_recall(struct device_thread *thread, struct task *task);
bool task_look_ahead(struct device_thread *thread, rocke_error *error);
bool task_learn(struct device_thread *thread, rocke_error *error); /* From the current task, once it is decided. */
void task_close(struct task *task);

/* trial.c, for the current task. */
double trial_await(struct device_thread *thread, const int *tickets,
                   size_t count); /* Returns the seconds that it took. */
/* A candidate that turns out to have no usable code object is recorded as failed. */
bool trial_load(struct device_thread *thread, size_t index, struct rk_candidate *candidate, bool *usable,
                rocke_error *error);
bool trial_screen(struct device_thread *thread, size_t index, enum rk_journal_stage stage, rocke_error *error);
bool trial_record(struct device_thread *thread, size_t index, const struct rk_outcome *outcome,
                  enum rk_journal_stage stage, rocke_error *error);
void trial_describe(struct device_thread *thread, size_t index, struct rk_journal_candidate *candidate);
bool trial_worker_failed(struct device_thread *thread); /* Notes that, and returns false. */

/* explore.c and decide.c, for the current task. `decided` stays false if the winner failed a check. */
bool task_queue_first_picks(struct device_thread *thread,
                            rocke_error *error); /* Starts the compilers before the device is ready. */
/* Adds to `optional_seconds` what it spends after the first candidate has passed. It may set the task aside. */
bool task_search(struct device_thread *thread, double *optional_seconds, rocke_error *error);
bool decide(struct device_thread *thread, struct rk_result *result, bool *decided, rocke_error *error);
double decide_seconds(const struct device_thread *thread); /* What deciding will take, roughly. */

#endif

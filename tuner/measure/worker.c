/* The parent's side of a worker: sends requests, keeps the time limits, and replaces a process that is lost. */
#include "tuner/measure/worker.h"

#include "core/base/numbers.h"
#include "core/base/text.h"
#include "tuner/measure/protocol.h"
#include "tuner/measure/runner.h"
#include "tuner/system/process.h"

#include <jansson.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Seconds. The vendor's library reads its kernels from disk on first use, and our own work may include a compile. */
enum { GPU_HANG = 5, CPU_HANG = 10, PEER_HANG = 120, OWN_HANG = 600 };
enum { SOLUTION_PATIENCE = 4 };

struct rk_worker {
    struct rk_request open;
    const char *program;
    double hang_seconds;
    cpu_set_t pinned; /* Empty until it is pinned. */

    struct rk_process process;
    bool opened, prepared; /* The process has answered RK_ASK_OPEN, and has the problem. */
    bool was_lost;         /* The last error was that the process died while no candidate was running. */
    struct rk_worker_info info;
    struct rk_problem problem;
    struct rk_text message;
    struct rk_reply reply;
    struct rk_effort past; /* Of the processes before this one. */
    char peer_name[128];
};

/* How a request ended without a reply. */
struct loss {
    int candidate; /* Or RK_OWN_WORK. */
    enum rk_verdict verdict;
    char cause[RK_ENDING_TEXT];
};

static bool spawn(struct rk_worker *worker, rocke_error *error) {
    if (!rk_process_start(&worker->process, worker->program, RK_MEASURE_COMMAND, NULL, STDERR_FILENO, error))
        return false;
    rk_message_send(worker->process.socket, &worker->open, sizeof worker->open, NULL, 0);
    return true;
}

struct rk_effort rk_worker_effort(const struct rk_worker *worker) {
    struct rk_effort total = worker->past;
    rk_effort_add(&total, worker->reply.effort);
    return total;
}

static int retire(struct rk_worker *worker) {
    worker->past = rk_worker_effort(worker);
    worker->reply.effort = (struct rk_effort){0};
    worker->opened = worker->prepared = false;
    return rk_process_stop(&worker->process);
}

static bool read_hang_seconds(double *seconds, rocke_error *error) {
    const char *text = getenv("ROCKE_HANG_SECONDS");
    char *end;
    if (*seconds > 0 || !text || !*text)
        return true;
    *seconds = strtod(text, &end);
    return (!*end && *seconds > 0) ||
           rk_fail(error, ROCKE_BAD_INPUT, "ROCKE_HANG_SECONDS is '%.64s', but must be a number above 0", text);
}

struct rk_worker *rk_worker_start(const struct rk_worker_options *options, rocke_error *error) {
    struct rk_worker *worker = rk_allocate(sizeof *worker, error);
    if (!worker)
        return NULL;
    worker->program = options->program;
    worker->hang_seconds = options->hang_seconds;
    worker->open.open.peer = options->peer;
    worker->open.open.no_overlap = options->no_overlap;
    rk_copy_string(worker->open.open.device, options->device ? options->device : "");
    sched_getaffinity(0, sizeof worker->open.open.cpus, &worker->open.open.cpus);
    if (read_hang_seconds(&worker->hang_seconds, error) && spawn(worker, error))
        return worker;
    free(worker);
    return NULL;
}

void rk_worker_dismiss(struct rk_worker *worker) {
    const struct rk_request request = {.kind = RK_ASK_EXIT};
    if (worker && worker->process.id && rk_message_send(worker->process.socket, &request, sizeof request, NULL, 0))
        rk_message_receive(worker->process.socket, rk_seconds() + OWN_HANG, -1, &worker->message);
    rk_worker_stop(worker);
}

void rk_worker_stop(struct rk_worker *worker) {
    if (!worker)
        return;
    rk_process_stop(&worker->process);
    rk_text_free(&worker->message);
    free(worker);
}

static double time_limit(const struct rk_worker *worker, const struct rk_candidate *candidates,
                         struct rk_notice notice) {
    if (notice.candidate == RK_OWN_WORK)
        return OWN_HANG + worker->hang_seconds + 10 * notice.seconds;
    double usual = worker->info.device.target.arch->vendor == RK_CPU ? CPU_HANG : GPU_HANG;
    const struct rk_candidate *candidate = &candidates[notice.candidate];
    double limit = worker->hang_seconds > 0 ? worker->hang_seconds : usual;
    if (candidate->kind == RK_CANDIDATE_SOLUTION) /* Its first launch may load a large file of kernels. */
        limit *= SOLUTION_PATIENCE;
    return limit + notice.seconds + (candidate->kind == RK_CANDIDATE_PEER || candidate->with_vendor ? PEER_HANG : 0);
}

/* Waits a little at a time, so that a job that was suspended as a whole does not wake up to a missed deadline. */
static enum rk_receipt receive_within(struct rk_worker *worker, double seconds) {
    const double slice = 0.25;
    struct pollfd socket = {worker->process.socket, POLLIN, 0};
    for (int64_t waits = 0; poll(&socket, 1, (int)(1e3 * slice)) < 1; waits++)
        if ((double)(waits + 1) * slice >= seconds)
            return RK_TIMED_OUT;
    return rk_message_receive(socket.fd, rk_seconds() + OWN_HANG, -1, &worker->message);
}

/* Waits for the reply to a request about `count` candidates. Without one, the process is gone. */
static bool await(struct rk_worker *worker, const struct rk_candidate *candidates, int count, struct loss *loss) {
    struct rk_notice notice = {RK_OWN_WORK, 0};
    for (;;) {
        double seconds = time_limit(worker, candidates, notice);
        enum rk_receipt receipt = receive_within(worker, seconds);
        if (receipt == RK_RECEIVED && worker->message.length >= sizeof worker->reply) {
            memcpy(&worker->reply, worker->message.data, sizeof worker->reply);
            if (worker->reply.peer_name[0])
                memcpy(worker->peer_name, worker->reply.peer_name, sizeof worker->peer_name);
            return true;
        }
        const struct rk_notice *next = (const void *)worker->message.data;
        if (receipt == RK_RECEIVED && worker->message.length == sizeof notice && next->candidate >= RK_OWN_WORK &&
            next->candidate < count) {
            notice = *next;
            continue;
        }
        int status = retire(worker);
        loss->candidate = (int)notice.candidate;
        loss->verdict = receipt == RK_TIMED_OUT              ? RK_HUNG
                        : rk_process_was_interrupted(status) ? RK_UNTRIED
                                                             : RK_CRASHED;
        rk_process_ending(status, loss->cause);
        if (receipt == RK_TIMED_OUT)
            snprintf(loss->cause, sizeof loss->cause, "no answer in %.3g s", seconds);
        return false;
    }
}

static bool fail_in_own_work(struct rk_worker *worker, const struct loss *loss, rocke_error *error) {
    worker->was_lost = loss->verdict != RK_HUNG;
    return rk_fail(error, ROCKE_UNAVAILABLE, "the worker for %s %s in its set-up or in the reference kernel: %s",
                   worker->open.open.device[0] ? worker->open.open.device : "the default device",
                   loss->verdict == RK_UNTRIED ? "was stopped" : rk_verdict_names[loss->verdict], loss->cause);
}

/* True unless the reply is an error. */
static bool accept_reply(struct rk_worker *worker, rocke_error *error) {
    const rocke_error *failure = &worker->reply.error;
    if (failure->status == ROCKE_OK)
        return true;
    rk_error_set(error, failure->status, "%s", failure->message);
    if (failure->status == ROCKE_DEVICE_FAULT || !worker->opened)
        retire(worker);
    return false;
}

static void apply_pin(const struct rk_worker *worker) {
    if (worker->opened && CPU_COUNT(&worker->pinned) && worker->info.device.target.arch->vendor != RK_CPU)
        sched_setaffinity(worker->process.id, sizeof worker->pinned, &worker->pinned);
}

void rk_worker_pin(struct rk_worker *worker, const cpu_set_t *cpus) {
    worker->pinned = *cpus;
    apply_pin(worker);
}

static bool ensure_open(struct rk_worker *worker, rocke_error *error) {
    struct loss loss;
    if (worker->opened)
        return true;
    if (!worker->process.id && !spawn(worker, error))
        return false;
    if (!await(worker, NULL, 0, &loss))
        return fail_in_own_work(worker, &loss, error);
    if (!accept_reply(worker, error))
        return false;
    const struct rk_opened *opened = (const void *)(worker->message.data + sizeof worker->reply);
    if (!worker->info.pool_bytes) {
        worker->info = opened->info;
        worker->info.device.target.arch = rk_arch_find(opened->arch);
        /* A replacement process must open the same device, even if the default has changed. */
        rk_copy_string(worker->open.open.device, opened->info.device.id);
    }
    worker->opened = true;
    apply_pin(worker);
    return true;
}

const struct rk_worker_info *rk_worker_info(struct rk_worker *worker, rocke_error *error) {
    return worker->info.pool_bytes || ensure_open(worker, error) ? &worker->info : NULL;
}

static bool ensure_prepared(struct rk_worker *worker, rocke_error *error) {
    const struct rk_family *family = worker->problem.family;
    if (worker->prepared)
        return true;
    if (!family)
        return rk_fail(error, ROCKE_BAD_INPUT, "no problem is prepared for measuring");
    if (!ensure_open(worker, error))
        return false;
    char *definition = family->definition ? json_dumps(family->definition, JSON_COMPACT) : NULL;
    const char *body = definition ? definition : family->name;
    struct rk_request request = {.kind = RK_ASK_PREPARE, .prepare.defined = definition != NULL};
    memcpy(request.prepare.value, worker->problem.value, sizeof request.prepare.value);
    rk_message_send(worker->process.socket, &request, sizeof request, body, strlen(body) + 1);
    free(definition);
    struct loss loss;
    worker->prepared =
        await(worker, NULL, 0, &loss) ? accept_reply(worker, error) : fail_in_own_work(worker, &loss, error);
    return worker->prepared;
}

bool rk_worker_prepare(struct rk_worker *worker, const struct rk_problem *problem, rocke_error *error) {
    worker->problem = *problem;
    worker->prepared = worker->was_lost = false;
    return ensure_prepared(worker, error) || (worker->was_lost && ensure_prepared(worker, error));
}

/* One request. If a candidate crashes, hangs or faults, `lost` is its index and the other outcomes are invalid. */
static bool ask_once(struct rk_worker *worker, struct rk_request request, const struct rk_candidate *candidates,
                     struct rk_outcome *outcomes, int *lost, rocke_error *error) {
    const struct rk_family *family = worker->problem.family;
    int count = request.measure.count;
    if (!ensure_prepared(worker, error))
        return false;
    for (int index = 0; index < count; index++) {
        const struct rk_kernel *kernel = candidates[index].config.kernel;
        request.measure.kernels[index] = rk_kernel_number(family, kernel);
        if (candidates[index].kind == RK_CANDIDATE_KERNEL &&
            !rk_kernel_numbered(family, request.measure.kernels[index]))
            return rk_fail(error, ROCKE_BAD_INPUT, "a candidate's kernel is not one of %s's", family->name);
    }
    rk_message_send(worker->process.socket, &request, sizeof request, candidates, (size_t)count * sizeof *candidates);
    struct loss loss;
    *lost = -1;
    if (await(worker, candidates, count, &loss)) {
        if (!accept_reply(worker, error))
            return false;
        memcpy(outcomes, worker->message.data + sizeof worker->reply, (size_t)count * sizeof *outcomes);
        for (int index = 0; index < count; index++) {
            outcomes[index].config.kernel = rk_kernel_numbered(family, worker->reply.kernels[index]);
            *lost = outcomes[index].verdict == RK_FAULTED ? index : *lost;
        }
    } else if (loss.candidate == RK_OWN_WORK) {
        return fail_in_own_work(worker, &loss, error);
    } else {
        *lost = loss.candidate;
        outcomes[*lost] = (struct rk_outcome){.conditions = rk_monitor_read(NULL)};
        rk_outcome_fail(&outcomes[*lost], loss.verdict, "%s", loss.cause);
    }
    if (*lost >= 0) {
        retire(worker);
        worker->past.respawns++;
        spawn(worker, NULL); /* The next call tries again, and reports. */
    }
    return true;
}

/* A process may die from an earlier candidate's damage, or be killed. So each candidate gets a second attempt. */
static bool ask(struct rk_worker *worker, struct rk_request request, const struct rk_candidate *candidates,
                struct rk_outcome *outcomes, int *lost, rocke_error *error) {
    bool has_lost_one[RK_MAX_RACERS + 1] = {0}; /* The last is for the worker's own work. */
    for (;;) {
        worker->was_lost = false;
        bool answered = ask_once(worker, request, candidates, outcomes, lost, error);
        int suspect = answered ? *lost : worker->was_lost ? RK_MAX_RACERS : -1;
        if (suspect < 0 || has_lost_one[suspect])
            return answered;
        has_lost_one[suspect] = true;
    }
}

bool rk_worker_screen(struct rk_worker *worker, const struct rk_candidate *candidate, double cutoff_us,
                      struct rk_outcome *outcome, rocke_error *error) {
    const struct rk_request request = {.kind = RK_ASK_SCREEN, .measure = {.count = 1, .cutoff_us = cutoff_us}};
    return ask(worker, request, candidate, outcome, &(int){0}, error);
}

bool rk_worker_verify(struct rk_worker *worker, const struct rk_candidate *candidate, struct rk_outcome *outcome,
                      rocke_error *error) {
    const struct rk_request request = {.kind = RK_ASK_VERIFY, .measure.count = 1};
    return ask(worker, request, candidate, outcome, &(int){0}, error);
}

bool rk_worker_race(struct rk_worker *worker, const struct rk_candidate *candidates, int count, struct rk_race race,
                    struct rk_outcome *outcomes, rocke_error *error) {
    struct rk_candidate field[RK_MAX_RACERS];
    struct rk_outcome results[RK_MAX_RACERS];
    int place[RK_MAX_RACERS]; /* In the caller's arrays. */
    if (count > RK_MAX_RACERS)
        return rk_fail(error, ROCKE_BAD_INPUT, "a race has %d candidates at most", RK_MAX_RACERS);
    for (int index = 0; index < count; index++) {
        field[index] = candidates[index];
        place[index] = index;
    }
    /* A racer that brings the process down drops out, and the others start again. */
    for (int lost = 0; count > 0 && lost >= 0;) {
        const struct rk_request request = {.kind = RK_ASK_RACE, .measure = {.count = count, .race = race}};
        if (!ask(worker, request, field, results, &lost, error))
            return false;
        for (int index = 0; index < count; index++)
            if (lost < 0 || index == lost)
                outcomes[place[index]] = results[index];
        if (lost >= 0 && lost < --count) {
            field[lost] = field[count];
            place[lost] = place[count];
        }
    }
    return true;
}

bool rk_worker_list(struct rk_worker *worker, enum rk_listing listing, const struct rk_solution *leader,
                    rk_offers *offers, struct rk_outcome *outcome, rocke_error *error) {
    const struct rk_request request = {.kind = RK_ASK_LIST, .measure = {.count = 1, .listing = listing}};
    const struct rk_candidate candidate = {.kind = RK_CANDIDATE_PEER, .solution = *leader};
    if (!ask(worker, request, &candidate, outcome, &(int){0}, error))
        return false;
    struct rk_offer offer;
    for (size_t at = sizeof worker->reply + sizeof *outcome;
         outcome->verdict == RK_PASSED && at + sizeof offer <= worker->message.length; at += sizeof offer) {
        memcpy(&offer, worker->message.data + at, sizeof offer);
        if (!rk_array_append(offers, error, offer))
            return false;
    }
    return true;
}

const char *rk_worker_peer_name(const struct rk_worker *worker) {
    return worker->peer_name;
}

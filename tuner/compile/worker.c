/* A request is an rk_compiler and the source; a reply is a `struct reply` and the code object. */
#include "tuner/compile/worker.h"

#include "core/base/numbers.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

struct reply {
    rocke_error failure;
    struct rk_resources resources;
};

static bool start(struct rk_compile_worker *worker, rocke_error *error) {
    worker->log = memfd_create("log", MFD_CLOEXEC);
    if (worker->log < 0)
        return rk_fail(error, ROCKE_UNAVAILABLE, "cannot make a worker's log: %s", strerror(errno));
    if (rk_scratch_make(&worker->scratch, error)) {
        if (rk_process_start(&worker->process, worker->executable, RK_COMPILE_WORKER_COMMAND, worker->scratch.path,
                             worker->log, error))
            return true;
        rk_scratch_remove(&worker->scratch);
    }
    close(worker->log);
    return false;
}

int rk_compile_worker_stop(struct rk_compile_worker *worker) {
    if (!worker->process.id)
        return 0;
    int status = rk_process_stop(&worker->process);
    close(worker->log);
    rk_scratch_remove(&worker->scratch);
    return status;
}

/* A worker first sends an empty message. That tells one that cannot start from a compiler that crashes later. */
static bool start_and_wait(struct rk_compile_worker *worker, struct rk_text *message, rocke_error *error) {
    enum { START_SECONDS = 120 };
    if (!start(worker, error))
        return false;
    if (rk_message_receive(worker->process.socket, rk_seconds() + START_SECONDS, worker->cancel, message) ==
        RK_RECEIVED)
        return true;
    rk_log_read(worker->log, message);
    char ending[RK_ENDING_TEXT];
    rk_process_ending(rk_compile_worker_stop(worker), ending);
    return rk_fail(error, ROCKE_UNAVAILABLE, "a compile worker did not start (%s) %.300s", ending,
                   message->length ? message->data : "");
}

static void report_crash(struct rk_compile_worker *worker, enum rk_receipt receipt, struct rk_build *build,
                         rocke_error *error) {
    rk_log_read(worker->log, &build->log);
    char ending[RK_ENDING_TEXT];
    rk_process_ending(rk_compile_worker_stop(worker), ending);
    if ((build->timed_out = receipt == RK_TIMED_OUT)) {
        rk_error_set(error, ROCKE_REJECTED, "the compiler ran past its limit of %g s", worker->time_limit);
        return;
    }
    rk_compiler_refused(&build->log, ending, error);
    rk_error_prefix(error, "the compiler crashed (%s)", ending);
}

void rk_compile_worker_build(void *context, const struct rk_compiler *compiler, const char *source,
                             struct rk_build *build, rocke_error *error) {
    struct rk_compile_worker *worker = context;
    struct rk_text message = {0};
    struct reply reply;
    if (worker->process.id || start_and_wait(worker, &message, error)) {
        int socket = worker->process.socket;
        if (ftruncate(worker->log, 0) == 0) /* Else earlier output could be blamed for a crash. */
            lseek(worker->log, 0, SEEK_SET);
        enum rk_receipt receipt =
            rk_message_send(socket, compiler, sizeof *compiler, source, strlen(source))
                ? rk_message_receive(socket, rk_seconds() + worker->time_limit, worker->cancel, &message)
                : RK_CLOSED;
        if (receipt == RK_RECEIVED && message.length >= sizeof reply) {
            memcpy(&reply, message.data, sizeof reply);
            *error = reply.failure;
            if (error->status == ROCKE_REJECTED && !rk_compiler_blames_source(error->message)) {
                rk_log_read(worker->log, &build->log); /* NVRTC's assembler prints some causes, and logs none. */
                rk_compiler_refused(&build->log, reply.failure.message, error);
            }
            build->resources = reply.resources;
            rk_text_append(&build->image, message.data + sizeof reply, message.length - sizeof reply);
            if (build->image.failed)
                (void)rk_out_of_memory(error);
        } else {
            report_crash(worker, receipt, build, error);
        }
    }
    rk_text_free(&message);
}

static const char *own_scratch;

static void remove_own_scratch(void) {
    rk_scratch_remove_path(own_scratch);
}

bool rk_compile_worker_serve(const char *scratch, rocke_error *error) {
    own_scratch = scratch;
    setenv("TMPDIR", scratch, true);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    int socket = rk_process_attach(remove_own_scratch, error);
    if (socket < 0)
        return false;
    struct rk_text message = {0};
    struct rk_compiler compiler;
    bool connected = rk_message_send(socket, NULL, 0, NULL, 0);
    while (connected && rk_message_receive(socket, INFINITY, -1, &message) == RK_RECEIVED &&
           message.length >= sizeof compiler) {
        memcpy(&compiler, message.data, sizeof compiler);
        struct rk_build build = {0};
        struct reply reply = {0};
        rk_compiler_run(&compiler, message.data + sizeof compiler, &build, &reply.failure);
        reply.resources = build.resources;
        connected = rk_message_send(socket, &reply, sizeof reply, build.image.data, build.image.length);
        rk_build_free(&build);
    }
    rk_text_free(&message);
    remove_own_scratch();
    return true;
}

/* Worker processes: a hidden subcommand of rocke-tune, in a process group of its own, behind a socket. The worker and
 * all that it starts die with the parent, even if that is killed. */
#pragma once

#include "core/base/text.h"

#include <sys/types.h>

enum { RK_ENDING_TEXT = 64 };

/* Not running when zeroed. */
struct rk_process {
    pid_t id;
    int socket;
};

enum rk_receipt { RK_RECEIVED, RK_CLOSED, RK_TIMED_OUT, RK_CANCELLED };

/* Runs `executable subcommand operand`, on the calling thread's CPUs. A NULL `executable` is the running program, and
 * `operand` may be NULL. What the worker prints goes to the descriptor `log`. */
bool rk_process_start(struct rk_process *process, const char *executable, const char *subcommand, const char *operand,
                      int log, rocke_error *error);

/* Kills the process and its children, if it runs, and returns its wait status. */
int rk_process_stop(struct rk_process *process);

/* A wait status in words, as in "Segmentation fault" or "exit code 3"; returns `text`. */
char *rk_process_ending(int status, char text[RK_ENDING_TEXT]);

/* True if the wait status shows a signal that comes from outside, such as Ctrl-C or the out-of-memory killer. */
bool rk_process_was_interrupted(int status);

/* Appends the start of a log, which is a regular file. */
void rk_log_read(int log, struct rk_text *text);

/* Runs a program that is no worker, found as a shell would, and waits for it. All that it prints is appended to
 * `output`. False only if it could not be run; otherwise `status` is its wait status. */
bool rk_process_run(const char *const *words, const void *input, size_t input_bytes, struct rk_text *output,
                    int *status, rocke_error *error);

/* The worker calls this first, and gets its socket or -1. `clean_up`, which may be NULL, runs on another thread when
 * the parent is gone. */
int rk_process_attach(void (*clean_up)(void), rocke_error *error);

/* Sends `head` and `body` as one message; false if the other side is gone. */
bool rk_message_send(int socket, const void *head, size_t head_bytes, const void *body, size_t body_bytes);

/* Replaces `message` with the next one. It gives up at `deadline`, by rk_seconds, which may be INFINITY, and as soon
 * as the descriptor `cancel` is readable, unless that is -1. */
enum rk_receipt rk_message_receive(int socket, double deadline, int cancel, struct rk_text *message);

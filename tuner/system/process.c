/* Starts and stops workers, and carries their messages; runs other programs to their end. */
#include "tuner/system/process.h"

#include "core/base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKER_SOCKET = 3, LOG_START = 32768 };

static int spawn(pid_t *id, const char *path, char *const *words, int socket, int log) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, socket, WORKER_SOCKET);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    /* Its own group keeps the terminal's Ctrl-C away, and lets one signal reach all its children. */
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    int cause = posix_spawn(id, path, &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

bool rk_process_start(struct rk_process *process, const char *executable, const char *subcommand, const char *operand,
                      int log, rocke_error *error) {
    const char *path = executable ? executable : "/proc/self/exe";
    const char *words[] = {"rocke-tune", subcommand, operand, NULL};
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return rk_fail(error, ROCKE_UNAVAILABLE, "cannot make a socket for a worker: %s", strerror(errno));
    pid_t id;
    int cause = spawn(&id, path, (char *const *)words, sockets[1], log);
    close(sockets[1]);
    if (cause) {
        close(sockets[0]);
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s: cannot start a worker: %s", path, strerror(cause));
    }
    *process = (struct rk_process){id, sockets[0]};
    return true;
}

int rk_process_stop(struct rk_process *process) {
    int status = 0;
    if (!process->id)
        return status;
    kill(-process->id, SIGKILL);
    while (waitpid(process->id, &status, 0) < 0 && errno == EINTR)
        continue;
    close(process->socket);
    *process = (struct rk_process){0};
    return status;
}

char *rk_process_ending(int status, char text[RK_ENDING_TEXT]) {
    if (WIFSIGNALED(status))
        snprintf(text, RK_ENDING_TEXT, "%s", strsignal(WTERMSIG(status)));
    else
        snprintf(text, RK_ENDING_TEXT, "exit code %d", WEXITSTATUS(status));
    return text;
}

bool rk_process_was_interrupted(int status) {
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return signal == SIGKILL || signal == SIGINT || signal == SIGTERM || signal == SIGHUP;
}

static void read_start(int file, size_t limit, struct rk_text *text) {
    char block[LOG_START];
    ssize_t length = 1;
    for (size_t offset = 0; length > 0 && offset < limit; offset += (size_t)length) {
        length = rk_max(pread(file, block, sizeof block, (off_t)offset), 0);
        rk_text_append(text, block, (size_t)length);
    }
}

void rk_log_read(int log, struct rk_text *text) {
    read_start(log, LOG_START, text);
}

/* Returns 0 and the wait status, or an errno. Input and output are files in memory, which cannot block. */
static int run_between(const char *const *words, int input, int output, int *status) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    pid_t child;
    int cause = posix_spawnp(&child, words[0], &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (!cause && waitpid(child, status, 0) < 0)
        cause = errno == EINTR ? 0 : errno;
    return cause;
}

bool rk_process_run(const char *const *words, const void *input, size_t input_bytes, struct rk_text *output,
                    int *status, rocke_error *error) {
    int from = memfd_create("input", MFD_CLOEXEC), to = memfd_create("output", MFD_CLOEXEC);
    errno = EFBIG; /* A short write sets none. */
    bool ready = from >= 0 && to >= 0 && (!input_bytes || pwrite(from, input, input_bytes, 0) == (ssize_t)input_bytes);
    int cause = ready ? run_between(words, from, to, status) : errno;
    read_start(to, SIZE_MAX, output);
    close(from);
    close(to);
    return (ready && !cause) || rk_fail(error, ROCKE_UNAVAILABLE, "cannot run %s: %s", words[0], strerror(cause));
}

static void (*worker_clean_up)(void);

/* The socket hangs up when the parent dies, however it does and whatever the worker's main thread is stuck in. */
static void *watch_parent(void *unused) {
    struct pollfd hang_up = {WORKER_SOCKET, POLLRDHUP, 0};
    while (poll(&hang_up, 1, -1) < 1)
        continue;
    if (worker_clean_up)
        worker_clean_up();
    kill(-getpid(), SIGKILL);
    _exit(1);
    return unused;
}

int rk_process_attach(void (*clean_up)(void), rocke_error *error) {
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    if (getsockopt(WORKER_SOCKET, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) != 0) {
        rk_error_set(error, ROCKE_BAD_INPUT, "this command is for rocke-tune's own use");
        return -1;
    }
    worker_clean_up = clean_up;
    pthread_t thread = 0;
    int cause = fcntl(WORKER_SOCKET, F_SETFD, FD_CLOEXEC) ? errno : pthread_create(&thread, NULL, watch_parent, NULL);
    if (cause) {
        rk_error_set(error, ROCKE_UNAVAILABLE, "a worker cannot watch its parent: %s", strerror(cause));
        return -1;
    }
    pthread_detach(thread);
    return WORKER_SOCKET;
}

static bool send_all(int socket, const char *bytes, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t sent = send(socket, bytes + done, length - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        done += (size_t)rk_max(sent, 0);
    }
    return true;
}

bool rk_message_send(int socket, const void *head, size_t head_bytes, const void *body, size_t body_bytes) {
    size_t length = head_bytes + body_bytes;
    return send_all(socket, (const char *)&length, sizeof length) && send_all(socket, head, head_bytes) &&
           send_all(socket, body, body_bytes);
}

static enum rk_receipt receive_all(int socket, double deadline, int cancel, size_t length, struct rk_text *message) {
    message->length = 0;
    while (message->length < length) {
        struct pollfd watched[] = {{socket, POLLIN, 0}, {cancel, POLLIN, 0}};
        double left = fmax(deadline - rk_seconds(), 0);
        int ready = poll(watched, RK_COUNT(watched), (int)ceil(1e3 * fmin(left, 60)));
        if (watched[1].revents)
            return RK_CANCELLED;
        if (ready == 0 && left == 0)
            return RK_TIMED_OUT;
        if (ready < 1)
            continue;
        char block[32768];
        size_t wanted = length - message->length;
        ssize_t got = recv(socket, block, wanted < sizeof block ? wanted : sizeof block, 0);
        if (got == 0 || (got < 0 && errno != EINTR) || message->failed)
            return RK_CLOSED;
        rk_text_append(message, block, (size_t)rk_max(got, 0));
    }
    return RK_RECEIVED;
}

enum rk_receipt rk_message_receive(int socket, double deadline, int cancel, struct rk_text *message) {
    size_t length;
    enum rk_receipt receipt = receive_all(socket, deadline, cancel, sizeof length, message);
    if (receipt != RK_RECEIVED)
        return receipt;
    memcpy(&length, message->data, sizeof length);
    return receive_all(socket, deadline, cancel, length, message);
}

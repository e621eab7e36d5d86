/* The worker's side: opens the device and answers requests. */
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "kernels/custom/custom.h"
#include "kernels/registry.h"
#include "tuner/measure/protocol.h"
#include "tuner/peer/peer.h"
#include "tuner/system/process.h"

#include <jansson.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { NO_KERNEL = -2, GENERAL_KERNEL = -1 };

struct server {
    int socket;
    struct rk_device *device;
    struct rk_measurer *measurer;
    const struct rk_family *family;
    double start_seconds;
    struct rk_reply reply;
    struct rk_text answer;
};

int rk_kernel_number(const struct rk_family *family, const struct rk_kernel *kernel) {
    for (int number = 0; family->kernels[number]; number++)
        if (family->kernels[number] == kernel)
            return number;
    return kernel && kernel == family->general ? GENERAL_KERNEL : NO_KERNEL;
}

const struct rk_kernel *rk_kernel_numbered(const struct rk_family *family, int number) {
    return number >= 0 ? family->kernels[number] : number == GENERAL_KERNEL ? family->general : NULL;
}

static void announce(void *context, int candidate, double seconds) {
    const struct server *server = context;
    rk_message_send(server->socket, &(struct rk_notice){candidate, seconds}, sizeof(struct rk_notice), NULL, 0);
}

/* A GPU vendor's library takes long to load, and is not needed before the first race. */
static void *load_peer(void *context) {
    const struct rk_device *device = context;
    rk_vendor_preload(device->info.target.arch->vendor);
    return NULL;
}

static bool open_device(struct server *server, const struct rk_request *request, rocke_error *error) {
    double began = rk_seconds();
    sched_setaffinity(0, sizeof request->open.cpus, &request->open.cpus);
    server->device = rk_device_open(request->open.device[0] ? request->open.device : NULL, NULL, error);
    if (!server->device)
        return false;
    const struct rk_device_info *info = &server->device->info;
    pthread_t thread;
    if (request->open.peer && info->target.arch->vendor != RK_CPU &&
        pthread_create(&thread, NULL, load_peer, server->device) == 0)
        pthread_detach(thread);
    const struct rk_measure_options options = {request->open.no_overlap, announce, server};
    server->measurer = rk_measurer_open(server->device, &options, error);
    struct rk_opened opened = {.info = {*info, rk_measure_pool_bytes(info)}};
    rk_copy_string(opened.arch, info->target.arch->name);
    rk_text_append(&server->answer, &opened, sizeof opened);
    server->start_seconds = rk_seconds() - began;
    return server->measurer != NULL;
}

static bool prepare(struct server *server, const struct rk_request *request, const char *family, rocke_error *error) {
    json_t *definition = request->prepare.defined ? json_loads(family, 0, NULL) : NULL;
    server->family = definition ? rk_family_define(definition, error) : rk_family_find(family, error);
    json_decref(definition);
    struct rk_problem problem = {.family = server->family};
    memcpy(problem.value, request->prepare.value, sizeof problem.value);
    return server->family && rk_measure_prepare(server->measurer, &problem, error);
}

static bool measure(struct server *server, const struct rk_request *request, struct rk_candidate *candidates,
                    rocke_error *error) {
    struct rk_outcome outcomes[RK_MAX_RACERS];
    int count = request->measure.count;
    for (int index = 0; index < count; index++)
        candidates[index].config.kernel = rk_kernel_numbered(server->family, request->measure.kernels[index]);
    bool done = request->kind == RK_ASK_SCREEN
                    ? rk_measure_screen(server->measurer, candidates, request->measure.cutoff_us, outcomes, error)
                : request->kind == RK_ASK_VERIFY
                    ? rk_measure_verify(server->measurer, candidates, outcomes, error)
                    : rk_measure_race(server->measurer, candidates, count, request->measure.race, outcomes, error);
    for (int index = 0; done && index < count; index++) {
        server->reply.kernels[index] = rk_kernel_number(server->family, outcomes[index].config.kernel);
        rk_text_append(&server->answer, &outcomes[index], sizeof outcomes[index]);
    }
    return done;
}

static bool list(struct server *server, const struct rk_request *request, const struct rk_candidate *leader,
                 rocke_error *error) {
    struct rk_outcome outcome = {0};
    rk_offers offers = {0};
    bool done =
        rk_measure_list(server->measurer, request->measure.listing, &leader->solution, &offers, &outcome, error);
    server->reply.kernels[0] = NO_KERNEL;
    rk_text_append(&server->answer, &outcome, sizeof outcome);
    if (offers.count)
        rk_text_append(&server->answer, offers.items, offers.count * sizeof *offers.items);
    free(offers.items);
    return done;
}

static bool answer(struct server *server, struct rk_text *message) {
    const struct rk_request *request = (const void *)message->data;
    void *body = message->data + sizeof *request;
    struct rk_reply *reply = &server->reply;
    rocke_error error = {0};
    if (request->kind == RK_ASK_EXIT)
        return false;
    *reply = (struct rk_reply){0};
    server->answer.length = 0;
    bool done = request->kind == RK_ASK_OPEN      ? open_device(server, request, &error)
                : request->kind == RK_ASK_PREPARE ? prepare(server, request, body, &error)
                : request->kind == RK_ASK_LIST    ? list(server, request, body, &error)
                                                  : measure(server, request, body, &error);
    if (!done || (server->answer.failed && !rk_out_of_memory(&error)))
        reply->error = error;
    if (server->measurer) {
        reply->effort = rk_measure_effort(server->measurer);
        reply->effort.seconds[RK_PHASE_START] = server->start_seconds;
        rk_copy_string(reply->peer_name, rk_measure_peer_name(server->measurer));
    }
    return rk_message_send(server->socket, reply, sizeof *reply, server->answer.data, server->answer.length);
}

bool rk_worker_serve(rocke_error *error) {
    /* A batch system signals every process of a job. If that killed the worker, a candidate would be blamed. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    struct server server = {.socket = rk_process_attach(NULL, error)};
    if (server.socket < 0)
        return false;
    struct rk_text message = {0};
    while (rk_message_receive(server.socket, INFINITY, -1, &message) == RK_RECEIVED && answer(&server, &message))
        continue;
    rk_text_free(&message);
    rk_text_free(&server.answer);
    rk_measurer_close(server.measurer);
    rk_device_close(server.device);
    return true;
}

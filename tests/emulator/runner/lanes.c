/* Runs a workgroup's lanes as coroutines: a wave at a time, from one barrier to the next. */
#include "tests/emulator/runner/machine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { STACK_WORDS = 1 << 14, SAVED_REGISTERS = 6 };

enum lane_state { READY, WAITING_FOR_WAVE, AT_BARRIER, ENDED };

struct lane {
    void **stack_top;
    enum lane_state state;
    wave_operation *operation;
    void *request;
};

struct lane_position emulated_position;

static struct lane lanes[MAX_THREADS], *running;
static _Alignas(16) void *stacks[MAX_THREADS][STACK_WORDS];
static void **scheduler_top;
static lane_function *kernel;
static const struct rk_step *launch;

/* swapcontext makes a system call, and there is a switch for every lane of every matrix instruction. */
#ifndef __x86_64__
#error The emulator switches stacks on x86-64 only.
#endif
void switch_stacks(void ***old_top, void **new_top);
__asm__(".text\n switch_stacks: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");

void fault(const char *format, ...) {
    va_list list;
    va_start(list, format);
    fprintf(stderr, "workgroup %u, thread %u: ", emulated_position.group[0], emulated_position.thread[0]);
    vfprintf(stderr, format, list);
    va_end(list);
    _Exit(1);
}

int lane_index(void) {
    return (int)(running - lanes) % job->wave;
}

static void pause_lane(enum lane_state state) {
    running->state = state;
    switch_stacks(&running->stack_top, scheduler_top);
}

void emulate_barrier(void) {
    pause_lane(AT_BARRIER);
}

void with_wave(wave_operation *operation, void *request) {
    running->operation = operation;
    running->request = request;
    pause_lane(WAITING_FOR_WAVE);
}

static void lane_main(void) {
    kernel(launch->arguments);
    pause_lane(ENDED);
}

static void resume_lane(struct lane *lane) {
    unsigned thread = (unsigned)(lane - lanes);
    for (int axis = 0; axis < 3; thread /= launch->block[axis++])
        emulated_position.thread[axis] = thread % launch->block[axis];
    running = lane;
    trace_lane_starts();
    switch_stacks(&scheduler_top, lane->stack_top);
}

/* Runs a wave up to its next barrier. False if it ended instead. */
static bool run_wave(struct lane *wave, int lane_count) {
    for (;;) {
        void *requests[MAX_WAVE] = {0};
        const struct lane *leader = NULL;
        trace_wave_starts();
        for (struct lane *lane = wave; lane < wave + lane_count; lane++) {
            if (lane->state != ENDED)
                resume_lane(lane);
            if (lane->state == ENDED)
                continue;
            leader = leader ? leader : lane;
            if (lane->state != leader->state || lane->operation != leader->operation)
                fault("the lanes of a wave wait at different instructions");
            requests[lane - wave] = lane->request;
        }
        if (!leader || leader->state == AT_BARRIER)
            return leader;
        leader->operation(requests);
    }
}

static void order_waves(int *order, int count) {
    static unsigned short seed[3] = {1, 2, 3};
    for (int index = 0; index < count; index++) {
        order[index] = job->order == WAVES_DESCENDING ? count - 1 - index : index;
        int other = job->order == WAVES_SHUFFLED ? (int)(nrand48(seed) % (index + 1)) : index;
        int wave = order[index];
        order[index] = order[other];
        order[other] = wave;
    }
}

void run_workgroup(lane_function *function, const struct rk_step *step) {
    int threads = (int)(step->block[0] * step->block[1] * step->block[2]);
    if (threads > MAX_THREADS)
        fault("a workgroup of %d threads", threads);
    kernel = function;
    launch = step;
    for (int thread = 0; thread < threads; thread++) {
        void **entry = &stacks[thread][STACK_WORDS - 2]; /* Aligned as after a call. */
        *entry = (void *)lane_main;
        lanes[thread] = (struct lane){.stack_top = entry - SAVED_REGISTERS};
    }
    int waves = (threads + job->wave - 1) / job->wave, order[MAX_THREADS];
    for (bool waiting = true; waiting;) {
        waiting = false;
        order_waves(order, waves);
        for (int turn = 0; turn < waves; turn++) {
            int first = order[turn] * job->wave;
            waiting |= run_wave(&lanes[first], threads - first < job->wave ? threads - first : job->wave);
        }
    }
}

struct shuffle {
    unsigned value, result;
    int source;
};

static void shuffle(void *const *requests) {
    int first = 0;
    while (!requests[first])
        first++;
    for (int lane = first; lane < job->wave; lane++) {
        struct shuffle *own = requests[lane];
        const struct shuffle *source = own ? requests[own->source < 0 ? first : own->source] : NULL;
        if (own)
            own->result = source ? source->value : ~0U;
    }
}

unsigned emulate_shuffle(unsigned value, int source) {
    struct shuffle request = {value, 0, source};
    with_wave(shuffle, &request);
    return request.result;
}

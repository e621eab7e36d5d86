/* Steps a compute unit through a loop, one issue slot at a time. A wave issues in order, and only s_waitcnt orders
 * the results of memory accesses, as in the hardware. */
#include "tuner/inspect/simulate.h"

#include "core/base/numbers.h"

#include <math.h>
#include <stdlib.h>

enum { SLOT = 4, SIMDS = 4, KB = 1024 };

/* Of each workgroup. The first are not counted, since the queues are still filling. */
enum { WARM_UP_ITERATIONS = 4, ITERATIONS = 14, RUNAWAY_ITERATIONS = 200 };

/* Workgroups start this many cycles apart, so that they do not run in step. */
enum { START_GAP = 200 };

/* More than can be outstanding: the bytes in flight, in accesses of 4 bytes a lane, and a queue behind them. */
enum { QUEUE_ROOM = 256 };

const struct rk_stall_name rk_stall_names[RK_STALLS] = {
    [RK_STALL_MEMORY_WAIT] = {"memory_wait", "waits for memory"},
    [RK_STALL_MEMORY_QUEUE] = {"memory_queue", "a full memory queue"},
    [RK_STALL_LDS_WAIT] = {"lds_wait", "waits for LDS"},
    [RK_STALL_LDS_QUEUE] = {"lds_queue", "a full LDS queue"},
    [RK_STALL_LDS_WRITES] = {"lds_writes", "issuing LDS writes"},
    [RK_STALL_ACCESSES] = {"accesses", "issuing loads and LDS reads"},
    [RK_STALL_VECTOR] = {"vector", "vector instructions"},
    [RK_STALL_SCALAR] = {"scalar", "scalar instructions"},
    [RK_STALL_NOPS] = {"nops", "s_nop"},
    [RK_STALL_BARRIER] = {"barrier", "barriers"},
    [RK_STALL_NO_WAVE] = {"no_wave", "SIMDs without a wave"}};

/* In one slot, a SIMD issues one instruction at each port. */
enum port { NO_PORT = 0, VECTOR_PORT = 1, LDS_PORT = 2, MEMORY_PORT = 4, SCALAR_PORT = 8 };

static const struct {
    enum port port;
    enum rk_stall stall; /* What the time that it takes to issue counts as. */
} kinds[RK_OPERATION_KINDS] = {
    [RK_OP_MATRIX] = {VECTOR_PORT, RK_STALL_VECTOR},     [RK_OP_VECTOR] = {VECTOR_PORT, RK_STALL_VECTOR},
    [RK_OP_PACKED] = {VECTOR_PORT, RK_STALL_VECTOR},     [RK_OP_LDS_READ] = {LDS_PORT, RK_STALL_ACCESSES},
    [RK_OP_LDS_WRITE] = {LDS_PORT, RK_STALL_LDS_WRITES}, [RK_OP_MEMORY] = {MEMORY_PORT, RK_STALL_ACCESSES},
    [RK_OP_SCALAR] = {SCALAR_PORT, RK_STALL_SCALAR},     [RK_OP_BRANCH] = {SCALAR_PORT, RK_STALL_SCALAR},
    [RK_OP_PRIORITY] = {SCALAR_PORT, RK_STALL_SCALAR},   [RK_OP_WAIT] = {NO_PORT, RK_STALL_SCALAR},
    [RK_OP_BARRIER] = {NO_PORT, RK_STALL_BARRIER},       [RK_OP_NOP] = {NO_PORT, RK_STALL_NOPS}};

/* Accesses in the order in which they end. */
struct queue {
    struct access {
        double end;
        int bytes;
    } items[QUEUE_ROOM];
    int first, count, bytes;
};

struct wave {
    int workgroup, simd, priority, iterations;
    size_t next;               /* Its next operation. */
    double ready, last_matrix; /* When it may issue again; when it last issued a matrix instruction. */
    bool owes_barrier, is_at_barrier;
    struct queue memory, lds; /* What s_waitcnt counts. */
    enum rk_stall stall;      /* What it spends this slot on, */
    size_t stalled_at;        /* and at which operation. */
    double lost[RK_STALLS];   /* Its SIMD's idle cycles since its last barrier, by what it did in them. */
    double arrival;           /* At the barrier. */
};

struct simd {
    struct wave *waves[RK_MAX_UNIT_WAVES / SIMDS]; /* In the order in which they may issue. */
    int wave_count;
    double matrix_start, matrix_free, vector_free;
};

/* Two SIMDs share a path to LDS. */
struct lds_path {
    struct queue queue;
    double write_free;
};

struct unit {
    const struct rk_machine *machine;
    const struct rk_scenario *scenario;
    const struct rk_operation *loop;
    size_t length;
    double now;

    struct wave waves[RK_MAX_UNIT_WAVES];
    struct simd simds[SIMDS];
    int at_barrier[RK_MAX_UNIT_WAVES]; /* For each workgroup. */
    struct lds_path lds_paths[SIMDS / 2];
    double lds_free, address_free, memory_free;
    struct queue memory_queue, in_flight, direct_loads;

    int iterations; /* Of all workgroups' first waves together. */
    bool is_counting, is_done, has_run_away;
    double start, end, busy, stalls[RK_STALLS], *idle;
};

static void push(struct queue *queue, double end, int bytes) {
    queue->items[(queue->first + queue->count++) % QUEUE_ROOM] = (struct access){end, bytes};
    queue->bytes += bytes;
}

static struct access pop(struct queue *queue) {
    const struct access access = queue->items[queue->first];
    queue->first = (queue->first + 1) % QUEUE_ROOM;
    queue->count--;
    queue->bytes -= access.bytes;
    return access;
}

static bool first_has_ended(const struct queue *queue, double time) {
    return queue->count && queue->items[queue->first].end <= time;
}

/* Drops the accesses that have ended, and counts the others. */
static int outstanding(struct queue *queue, double time) {
    while (first_has_ended(queue, time))
        pop(queue);
    return queue->count;
}

/* Each issue_ function returns false if the wave must wait. Otherwise it books what the operation occupies. */

static bool stall(struct wave *wave, enum rk_stall cause) {
    wave->stall = cause;
    return false;
}

static bool issue_matrix(struct unit *unit, struct wave *wave, const struct rk_operation *operation) {
    struct simd *simd = &unit->simds[wave->simd];
    if (simd->matrix_free > unit->now || simd->vector_free > unit->now)
        return false;
    const int scale_cycles = operation->is_scaled ? SLOT : 0;
    simd->matrix_start = wave->last_matrix = unit->now;
    simd->matrix_free = unit->now + operation->cycles;
    simd->vector_free = unit->now + unit->machine->matrix_issue_cycles + scale_cycles;
    wave->ready = unit->now + SLOT + scale_cycles;
    unit->busy += unit->is_counting ? operation->cycles : 0;
    return true;
}

static bool issue_vector(struct unit *unit, const struct wave *wave, const struct rk_operation *operation) {
    struct simd *simd = &unit->simds[wave->simd];
    if (simd->vector_free > unit->now || (operation->kind == RK_OP_PACKED && simd->matrix_free > unit->now))
        return false;
    simd->vector_free = unit->now + SLOT;
    return true;
}

static bool issue_lds(struct unit *unit, struct wave *wave, const struct rk_operation *operation) {
    const struct rk_machine *machine = unit->machine;
    struct lds_path *path = &unit->lds_paths[wave->simd / 2];
    if (outstanding(&path->queue, unit->now) >= machine->lds_queue ||
        outstanding(&wave->lds, unit->now) >= machine->lds_counter_limit)
        return stall(wave, RK_STALL_LDS_QUEUE);
    double start = unit->now;
    if (operation->kind == RK_OP_LDS_WRITE) {
        if (path->write_free > unit->now)
            return false;
        start += fmax(machine->lds_write_least_cycles, floor(machine->lds_write_cycles_per_kb * operation->bytes / KB));
        wave->ready = path->write_free = start;
    }
    const double cycles = operation->bytes / machine->lds_bytes_per_cycle * unit->scenario->lds_conflicts;
    unit->lds_free = fmax(unit->lds_free, start) + cycles;
    push(&path->queue, unit->lds_free, 0);
    push(&wave->lds, unit->lds_free + machine->lds_latency, 0);
    return true;
}

/* An access holds its place in the queue until its addresses are worked out, which needs room among the bytes in
 * flight. It then takes its turn at the memory's rate, and arrives one latency later. */
static bool issue_memory(struct unit *unit, struct wave *wave, const struct rk_operation *operation) {
    const struct rk_machine *machine = unit->machine;
    if (outstanding(&unit->memory_queue, unit->now) >= machine->memory_queue)
        return stall(wave, RK_STALL_MEMORY_QUEUE);
    double start = fmax(unit->address_free, unit->now);
    while (outstanding(&unit->in_flight, start) && unit->in_flight.bytes + operation->bytes > machine->bytes_in_flight)
        start = pop(&unit->in_flight).end;
    unit->address_free = start + machine->address_cycles_per_kb * operation->bytes / KB;
    unit->memory_free = fmax(unit->memory_free, start) + machine->memory_cycles_per_kb * operation->bytes / KB;
    const double end = unit->memory_free + unit->scenario->memory_latency;
    push(&unit->memory_queue, unit->address_free, 0);
    push(&unit->in_flight, end, operation->bytes);
    outstanding(&wave->memory, unit->now); /* Makes room, for a loop that never waits. */
    push(&wave->memory, end, 0);
    if (operation->is_direct)
        push(&unit->direct_loads, end, operation->bytes);
    return true;
}

static bool issue_wait(struct unit *unit, struct wave *wave, const struct rk_operation *operation) {
    if (outstanding(&wave->memory, unit->now) > operation->memory_left)
        return stall(wave, RK_STALL_MEMORY_WAIT);
    return outstanding(&wave->lds, unit->now) <= operation->lds_left || stall(wave, RK_STALL_LDS_WAIT);
}

static void arrive_at_barrier(struct unit *unit, struct wave *wave) {
    const int waves = unit->scenario->waves;
    wave->is_at_barrier = true;
    wave->arrival = unit->now;
    if (++unit->at_barrier[wave->workgroup] < waves)
        return;
    unit->at_barrier[wave->workgroup] = 0;
    for (struct wave *other = &unit->waves[wave->workgroup * waves], *end = other + waves; other < end; other++) {
        other->is_at_barrier = false;
        memset(other->lost, 0, sizeof other->lost);
        other->ready = unit->now + unit->machine->barrier_cycles;
    }
}

static bool issue(struct unit *unit, struct wave *wave, const struct rk_operation *operation) {
    const struct simd *simd = &unit->simds[wave->simd];
    const enum port port = kinds[operation->kind].port;
    const bool is_matrix_issuing =
        simd->matrix_free > unit->now && unit->now < simd->matrix_start + unit->machine->matrix_issue_cycles;
    switch (operation->kind) {
    case RK_OP_MATRIX:
        return issue_matrix(unit, wave, operation);
    case RK_OP_VECTOR:
    case RK_OP_PACKED:
        return issue_vector(unit, wave, operation);
    case RK_OP_LDS_READ:
    case RK_OP_LDS_WRITE:
    case RK_OP_MEMORY:
        return !is_matrix_issuing && (port == LDS_PORT ? issue_lds : issue_memory)(unit, wave, operation);
    case RK_OP_WAIT:
        return issue_wait(unit, wave, operation);
    case RK_OP_BARRIER:
        arrive_at_barrier(unit, wave);
        return true;
    case RK_OP_NOP:
        wave->ready = unit->now + SLOT * (operation->immediate + 1);
        return true;
    case RK_OP_PRIORITY:
        wave->priority = operation->immediate;
        return true;
    default:
        wave->ready = unit->now + (operation->jumps ? unit->machine->branch_cycles : SLOT);
        return true;
    }
}

static void end_iteration(struct unit *unit, struct wave *wave) {
    const struct rk_scenario *scenario = unit->scenario;
    wave->next = 0;
    unit->has_run_away |= ++wave->iterations > RUNAWAY_ITERATIONS * scenario->workgroups;
    if (wave != &unit->waves[wave->workgroup * scenario->waves])
        return;
    if (++unit->iterations == WARM_UP_ITERATIONS * scenario->workgroups) {
        unit->is_counting = true;
        unit->start = unit->now;
    } else if (unit->iterations == ITERATIONS * scenario->workgroups) {
        unit->is_counting = false;
        unit->is_done = true;
        unit->end = unit->now;
    }
}

/* Higher priority goes first, then the wave that has waited longest since its last matrix instruction. */
static bool goes_before(const struct wave *one, const struct wave *other) {
    if (one->priority != other->priority)
        return one->priority > other->priority;
    return one->last_matrix != other->last_matrix ? one->last_matrix < other->last_matrix : one < other;
}

/* An insertion sort, since the order seldom changes. */
static void order_waves(struct simd *simd) {
    for (int sorted = 1; sorted < simd->wave_count; sorted++) {
        struct wave *wave = simd->waves[sorted];
        int place = sorted;
        for (; place > 0 && goes_before(wave, simd->waves[place - 1]); place--)
            simd->waves[place] = simd->waves[place - 1];
        simd->waves[place] = wave;
    }
}

static void run_slot(struct unit *unit, struct simd *simd) {
    static const struct rk_operation barrier = {.kind = RK_OP_BARRIER};
    unsigned used_ports = 0;
    order_waves(simd);
    for (int index = 0; index < simd->wave_count; index++) {
        struct wave *wave = simd->waves[index];
        if (wave->ready > unit->now || wave->is_at_barrier)
            continue;
        const struct rk_operation *operation = wave->owes_barrier ? &barrier : &unit->loop[wave->next];
        wave->stall = kinds[operation->kind].stall;
        wave->stalled_at = wave->next;
        if ((used_ports & kinds[operation->kind].port) || !issue(unit, wave, operation))
            continue;
        used_ports |= kinds[operation->kind].port;
        if (wave->owes_barrier)
            wave->owes_barrier = false;
        else if (++wave->next == unit->length)
            end_iteration(unit, wave);
    }
}

static void blame(struct unit *unit, enum rk_stall cause, size_t operation, double cycles) {
    unit->stalls[cause] += cycles;
    if (unit->idle)
        unit->idle[operation] += cycles;
}

static enum rk_stall largest_of(const double stalls[RK_STALLS], double *sum) {
    enum rk_stall largest = 0;
    *sum = 0;
    for (enum rk_stall cause = 0; cause < RK_STALLS; cause++) {
        *sum += stalls[cause];
        largest = stalls[cause] > stalls[largest] ? cause : largest;
    }
    return largest;
}

/* A barrier passes on the stalls of the waves that have not reached it: what one of them is stalled by now, or else
 * what made it late. Only a wait longer than its stalls can explain counts against the barrier itself. */
static void blame_late_waves(struct unit *unit, const struct wave *waiting, double cycles) {
    const int waves = unit->scenario->waves;
    cycles /= waves - unit->at_barrier[waiting->workgroup];
    for (const struct wave *late = &unit->waves[waiting->workgroup * waves], *end = late + waves; late < end; late++) {
        if (late->is_at_barrier)
            continue;
        double lost;
        const enum rk_stall earlier = largest_of(late->lost, &lost);
        if (unit->simds[late->simd].matrix_free <= unit->now)
            blame(unit, late->stall, late->stalled_at, cycles);
        else
            blame(unit, unit->now - waiting->arrival < lost ? earlier : RK_STALL_BARRIER, waiting->stalled_at, cycles);
    }
}

/* Shares an idle slot equally among the SIMD's waves that are not at a barrier, or else among all. */
static void account_for_idle_slot(struct unit *unit, const struct simd *simd) {
    int running = 0;
    for (int index = 0; index < simd->wave_count; index++)
        running += !simd->waves[index]->is_at_barrier;
    unit->stalls[RK_STALL_NO_WAVE] += simd->wave_count ? 0 : SLOT;
    for (int index = 0; index < simd->wave_count; index++) {
        struct wave *wave = simd->waves[index];
        if (!wave->is_at_barrier) {
            wave->lost[wave->stall] += SLOT;
            blame(unit, wave->stall, wave->stalled_at, (double)SLOT / running);
        } else if (!running) {
            blame_late_waves(unit, wave, (double)SLOT / simd->wave_count);
        }
    }
}

static void place_waves(struct unit *unit) {
    const struct rk_scenario *scenario = unit->scenario;
    for (int index = 0; index < scenario->waves * scenario->workgroups; index++) {
        struct wave *wave = &unit->waves[index];
        wave->workgroup = index / scenario->waves;
        wave->simd = index % SIMDS;
        wave->ready = wave->workgroup * START_GAP;
        wave->stall = RK_STALL_NO_WAVE;
        wave->owes_barrier = scenario->is_staggered && index % scenario->waves >= scenario->waves / 2;
        struct simd *simd = &unit->simds[wave->simd];
        simd->waves[simd->wave_count++] = wave;
    }
}

static void run(struct unit *unit) {
    static const int turns[SIMDS] = {0, 2, 1, 3}; /* The two paths to LDS alternate. */
    for (place_waves(unit); !unit->is_done && !unit->has_run_away; unit->now += SLOT) {
        while (first_has_ended(&unit->direct_loads, unit->now))
            unit->lds_free =
                fmax(unit->lds_free, unit->now) + pop(&unit->direct_loads).bytes / unit->machine->lds_bytes_per_cycle;
        for (int turn = 0; turn < SIMDS; turn++)
            run_slot(unit, &unit->simds[turns[turn]]);
        for (const struct simd *simd = unit->simds; unit->is_counting && simd < unit->simds + SIMDS; simd++)
            if (simd->matrix_free <= unit->now)
                account_for_idle_slot(unit, simd);
    }
}

/* A matrix instruction counts whole when it starts, so idle and busy cycles miss their sum by a few. */
static struct rk_pipe_use summarise(const struct unit *unit) {
    const double span = unit->end - unit->start;
    struct rk_pipe_use use = {.memory_latency = unit->scenario->memory_latency,
                              .cycles = span / (ITERATIONS - WARM_UP_ITERATIONS),
                              .busy = fmin(unit->busy / SIMDS / span, 1)};
    double idle;
    use.main_stall = largest_of(unit->stalls, &idle);
    for (enum rk_stall cause = 0; idle > 0 && cause < RK_STALLS; cause++)
        use.stalls[cause] = unit->stalls[cause] / idle * (1 - use.busy);
    for (size_t index = 0; unit->idle && index < unit->length; index++)
        unit->idle[index] /= SIMDS * (ITERATIONS - WARM_UP_ITERATIONS);
    return use;
}

bool rk_simulate(const struct rk_machine *machine, const struct rk_operation *loop, size_t length,
                 const struct rk_scenario *scenario, struct rk_pipe_use *use, double *idle, rocke_error *error) {
    struct unit *unit = rk_allocate(sizeof *unit, error);
    if (!unit)
        return false;
    unit->machine = machine;
    unit->scenario = scenario;
    unit->loop = loop;
    unit->length = length;
    unit->idle = idle ? memset(idle, 0, length * sizeof *idle) : NULL;
    run(unit);
    const bool is_steady = unit->is_done && unit->end > unit->start;
    if (is_steady)
        *use = summarise(unit);
    free(unit);
    return is_steady ||
           rk_fail(error, ROCKE_UNAVAILABLE, "some waves never get a turn, so the loop has no steady state");
}

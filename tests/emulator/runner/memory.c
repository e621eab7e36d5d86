/* LDS, asynchronous copies into it, AMD's buffer loads, and the trace of LDS accesses. */
#include "tests/emulator/runner/machine.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_COPIES = 512, DIRT = 0xff /* A NaN in every floating-point type. */ };

struct copy {
    void *to;
    unsigned bytes, group;
    unsigned char data[16];
};

/* One lane's copies, oldest first. */
struct copy_queue {
    unsigned started, landed, groups;
    struct copy copies[MAX_COPIES];
};

unsigned char *dynamic_shared;

static size_t lds_bytes;
static struct copy_queue queues[MAX_THREADS];
static unsigned copies_under_way;
static bool tracing;
static int wave_first_traced, next_traced;

void open_lds(size_t bytes, bool traced) {
    if (posix_memalign((void **)&dynamic_shared, 1024, bytes))
        fault("no memory for LDS");
    memset(dynamic_shared, DIRT, bytes);
    lds_bytes = bytes;
    tracing = traced;
}

void close_lds(void) {
    if (copies_under_way)
        fault("the workgroup ended with copies under way");
    free(dynamic_shared);
}

static void check_access(const void *address, size_t bytes) {
    if (__asan_region_is_poisoned((void *)address, bytes))
        fault("%zu bytes at %p are out of bounds", bytes, address);
    if ((uintptr_t)address % bytes)
        fault("%zu bytes at %p are misaligned", bytes, address);
}

void move_checked(void *to, const void *from, size_t bytes) {
    check_access(from, bytes);
    memcpy(to, from, bytes);
}

static bool is_in_lds(const void *address) {
    return (uintptr_t)address - (uintptr_t)dynamic_shared < lds_bytes;
}

void start_copy(void *to, const void *from, size_t bytes) {
    struct copy_queue *queue = &queues[emulated_position.thread[0]];
    if (queue->started - queue->landed == MAX_COPIES || !is_in_lds(to))
        fault("too many copies, or one to %p, outside LDS", to);
    check_access(to, bytes);
    struct copy *copy = &queue->copies[queue->started++ % MAX_COPIES];
    *copy = (struct copy){.to = to, .bytes = (unsigned)bytes, .group = queue->groups};
    if (from)
        move_checked(copy->data, from, bytes);
    memset(to, DIRT, bytes);
    copies_under_way++;
}

void end_copy_group(void) {
    queues[emulated_position.thread[0]].groups++;
}

void land_all_but_groups(unsigned groups) {
    struct copy_queue *queue = &queues[emulated_position.thread[0]];
    for (; queue->landed != queue->started; queue->landed++, copies_under_way--) {
        const struct copy *copy = &queue->copies[queue->landed % MAX_COPIES];
        if (queue->groups - copy->group <= groups)
            break;
        memcpy(copy->to, copy->data, copy->bytes);
    }
    if (queue->landed == queue->started)
        queue->landed = queue->started = 0; /* Most of the queue is then never touched. */
}

typedef uint32_t words __attribute__((vector_size(16)));

typedef uint32_t two_words __attribute__((vector_size(8)));

/* Only gfx1250 has no format in the last word, and a size in units of 128. */
const void *buffer_address(const uint32_t resource[4], uint32_t offset, uint32_t bytes) {
    uint64_t size = resource[3] ? resource[2] : (uint64_t)resource[2] << 7 | resource[1] >> 25;
    if (resource[3] && resource[1] >> 16)
        fault("a buffer with a stride");
    return (uint64_t)offset + bytes > size ? NULL : (const char *)((uint64_t)resource[1] << 32 | resource[0]) + offset;
}

#define DEFINE_BUFFER_LOAD(type, suffix)                                                                         \
    type buffer_load_##suffix(words resource, uint32_t offset,                                                   \
                              uint32_t scalar_offset) __asm__("emulated.raw.buffer.load." #suffix);              \
    type buffer_load_##suffix(words resource, uint32_t offset, uint32_t scalar_offset) {                         \
        type result = {0};                                                                                       \
        const void *source = buffer_address((const uint32_t *)&resource, offset + scalar_offset, sizeof result); \
        if (source)                                                                                              \
            move_checked(&result, source, sizeof result);                                                        \
        return result;                                                                                           \
    }
DEFINE_BUFFER_LOAD(words, v4i32)
DEFINE_BUFFER_LOAD(two_words, v2i32)
DEFINE_BUFFER_LOAD(uint32_t, i32)
DEFINE_BUFFER_LOAD(uint8_t, i8)

void trace_wave_starts(void) {
    wave_first_traced = tracing ? job->trace->count : 0;
}

void trace_lane_starts(void) {
    next_traced = wave_first_traced;
}

void trace_access(const void *address, int bytes, bool writes) {
    if (!tracing || !is_in_lds(address) || next_traced == MAX_TRACED)
        return;
    struct lds_instruction *instruction = &job->trace->instructions[next_traced];
    if (next_traced++ == job->trace->count) {
        *instruction = (struct lds_instruction){.bytes = bytes, .writes = writes};
        job->trace->count++;
    }
    if (instruction->bytes != bytes || instruction->writes != writes)
        fault("the lanes of a wave make different LDS accesses, which cannot be traced");
    instruction->active |= UINT64_C(1) << lane_index();
    instruction->address[lane_index()] = (uint32_t)((const unsigned char *)address - dynamic_shared);
}

/* A traced kernel calls these before each of its loads and stores. */
#define TRACE_HOOK(name, bytes, writes)                       \
    void __sanitizer_cov_##name##bytes(const void *address);  \
    void __sanitizer_cov_##name##bytes(const void *address) { \
        trace_access(address, bytes, writes);                 \
    }
#define TRACE_HOOKS(bytes) TRACE_HOOK(load, bytes, false) TRACE_HOOK(store, bytes, true)
TRACE_HOOKS(1)
TRACE_HOOKS(2)
TRACE_HOOKS(4)
TRACE_HOOKS(8)
TRACE_HOOKS(16)

/* It copies structures with this, in place of the sanitizer's function. */
void *__wrap___asan_memcpy(void *to, const void *from, size_t bytes);
void *__wrap___asan_memcpy(void *to, const void *from, size_t bytes) {
    if (bytes <= 16) {
        trace_access(from, (int)bytes, false);
        trace_access(to, (int)bytes, true);
    }
    return memcpy(to, from, bytes);
}

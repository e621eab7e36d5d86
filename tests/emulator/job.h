/* What a test hands to the emulator's runner: the first bytes of a sparse file, whose later slots are the buffers.
 * Both processes map it at the same address, so that pointers in the kernels' arguments hold in either. */
#pragma once

#include "core/schedule.h"

#define DEVICE_MEMORY ((unsigned char *)0x200000000000) /* The address sanitizer leaves this range to the program. */
#define SLOT_BYTES ((size_t)1 << 36)

enum { MAX_SLOTS = 64, MAX_WAVE = 64, MAX_TRACED = 1 << 14 };

enum wave_order { WAVES_ASCENDING, WAVES_DESCENDING, WAVES_SHUFFLED, WAVE_ORDER_COUNT };

/* One instruction of one wave that reads or writes dynamic LDS. */
struct lds_instruction {
    int bytes;
    bool writes;
    uint64_t active; /* A bit a lane. */
    uint32_t address[MAX_WAVE];
};

struct lds_trace {
    int count;
    struct lds_instruction instructions[MAX_TRACED];
};

struct slot {
    size_t start, bytes;
};

struct job {
    int wave;
    enum wave_order order;
    struct lds_trace *trace;
    int slot_count;
    struct slot slots[MAX_SLOTS]; /* The first is this structure. */
    struct rk_schedule schedule;
};

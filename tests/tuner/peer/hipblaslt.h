/* What tests know of the stand-in for libhipblaslt. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#define STAND_IN_ROCM TEST_BUILD_DIR "/tests/hipblaslt-stand-in"
#define STAND_IN_BUILD "1.2.1-abc123"

/* Its solutions' indices. Its heuristic answers with the first three. */
enum {
    ATOMIC = 100, /* Right, but its name says that it adds atomically. */
    SOUND,
    ALSO_SOUND,
    INEXACT, /* As if its sums had 16 bits. */
    NOT_REPEATABLE,
    FEW_ROWS_ONLY,
    NEEDS_WORKSPACE,
    SOLUTIONS_END
};

/* The most M of FEW_ROWS_ONLY; and the bytes that NEEDS_WORKSPACE takes, as does each slice of a split. */
enum { STAND_IN_FEW_ROWS = 16, STAND_IN_WORKSPACE = 4096 };

/* It exports one of these as hipblaslt_stand_in. */
struct stand_in {
    atomic_int handles, launches, objects; /* The last counts the C++ objects that are alive. */
    atomic_int last_index, last_split_k;
    const void *_Atomic last_handle;
    bool captures; /* A test sets it to have every stream capture a graph. */
};

/* The runner's parts, as they see one another: lanes, waves, and memory accesses made on a lane's behalf. */
#pragma once

#include "tests/emulator/job.h"
#include "tests/emulator/runner/services.h"

enum { MAX_THREADS = 1024 };

extern const struct job *job;

/* lanes.c */
typedef void lane_function(const void *arguments);
void run_workgroup(lane_function *function, const struct rk_step *step);
int lane_index(void);
__attribute__((format(printf, 1, 2))) _Noreturn void fault(const char *format, ...);

/* Waits until every running lane of the wave has called this, then has `operation` work on all their requests. Those of
 * lanes that have ended are NULL. */
typedef void wave_operation(void *const *requests);
void with_wave(wave_operation *operation, void *request);

/* memory.c */
void open_lds(size_t bytes, bool traced);
void close_lds(void);

/* Copies from memory, which must lie within bounds and be aligned to `bytes`. */
void move_checked(void *to, const void *from, size_t bytes);

/* Where an access through an AMD buffer resource goes; NULL if it is out of range. */
const void *buffer_address(const uint32_t resource[4], uint32_t offset, uint32_t bytes);

/* An asynchronous copy by this lane; a NULL `from` gives zeros. */
void start_copy(void *to, const void *from, size_t bytes);
void end_copy_group(void);
void land_all_but_groups(unsigned groups);

/* Notes an LDS access of this lane. A wave's lanes make the same accesses in the same order from one wait to the next.
 */
void trace_access(const void *address, int bytes, bool writes);
void trace_wave_starts(void);
void trace_lane_starts(void);

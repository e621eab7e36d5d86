/* The emulator's runner: `runner KERNELS.so DESCRIPTOR` runs the job in that file, a workgroup at a time. */
#include "tests/emulator/runner/machine.h"

#include <dlfcn.h>
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { GUARD_BYTES = 4096 };

const struct job *job;

/* The rest of a slot stays unmapped. */
static void *map_slot(int file, int index, struct slot slot) {
    unsigned char *first = DEVICE_MEMORY + index * SLOT_BYTES;
    size_t end = slot.start + slot.bytes;
    void *mapped = mmap(first, end + GUARD_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file,
                        (off_t)(index * SLOT_BYTES));
    if (mapped != first)
        fault("cannot map buffer %d", index);
    __asan_poison_memory_region(first, slot.start);
    __asan_poison_memory_region(first + end, GUARD_BYTES);
    return mapped;
}

static void run_step(void *library, int index) {
    const struct rk_step *step = &job->schedule.steps[index];
    char name[32];
    snprintf(name, sizeof name, "step_%d", index);
    lane_function *function = (lane_function *)dlsym(library, name);
    if (!function || step->argument_count != 1 || step->tensor_map_count > 0)
        fault("step %d is not a kernel of one plain argument", index);
    unsigned groups = step->grid[0] * step->grid[1] * step->grid[2];
    for (unsigned turn = 0; turn < groups; turn++) {
        unsigned group = job->order == WAVES_DESCENDING && !step->needs_order ? groups - 1 - turn : turn;
        for (int axis = 0; axis < 3; group /= step->grid[axis++]) {
            emulated_position.group[axis] = group % step->grid[axis];
            emulated_position.groups[axis] = step->grid[axis];
            emulated_position.threads[axis] = step->block[axis];
        }
        open_lds(step->shared_bytes, job->trace && turn == 0);
        run_workgroup(function, step);
        close_lds();
    }
}

int main(int count, char **words) {
    void *library = count == 3 ? dlopen(words[1], RTLD_NOW) : NULL;
    if (!library)
        fault("%s", count == 3 ? dlerror() : "usage: runner KERNELS.so DESCRIPTOR");
    int file = (int)strtol(words[2], NULL, 10);
    job = map_slot(file, 0, (struct slot){0, sizeof *job});
    for (int index = 1; index < job->slot_count; index++)
        map_slot(file, index, job->slots[index]);
    for (int index = 0; index < job->schedule.step_count; index++)
        run_step(library, index);
    return 0;
}

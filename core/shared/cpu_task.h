/* How the CPU device calls a kernel: void kernel(const void *arguments, const struct cpu_task *task).
 *
 * Compile-time inputs: none. */
#ifndef RK_CPU_TASK_H
#define RK_CPU_TASK_H

struct cpu_task {
    unsigned group[3], groups[3];
    void *scratch; /* The step's `shared_bytes`, uninitialised and aligned to 64. */
};

#endif

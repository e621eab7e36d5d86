/* How the CPU device calls a kernel: void kernel(const void *arguments, const struct cpu_task *task).
 *
 * Compile-time inputs: none. */
#ifndef RK_CPU_TASK_H
#define RK_CPU_TASK_H

struct cpu_task {
    unsigned group[3], groups[3];
    /* The step's `shared_bytes`, aligned to 64. They are as the thread's last task of this launch left them. For its
     * first, they start with a null pointer, and the rest is uninitialised. */
    void *scratch;
};

#endif

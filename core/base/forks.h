/* Locking that a forked child survives. The child has all of its parent's memory, but only the thread that forked. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* How many forks lie between the program's start and this process. */
extern int rk_fork_depth;

/* A fork waits while any thread is between these two, so that no child finds that work half done. They may be nested.
 * The work must be brief, and must neither fork nor call a GPU's runtime. */
void rk_hold_forks(void);
void rk_allow_forks(void);

/* For longer work that a child can redo: in the child, the mutex is unlocked. Ready when zeroed. */
struct rk_mutex {
    pthread_mutex_t mutex;
    atomic_int depth;
};

void rk_mutex_lock(struct rk_mutex *mutex);
void rk_mutex_unlock(struct rk_mutex *mutex);

/* pthread_once, with forks held meanwhile. Ready when zeroed. */
struct rk_once {
    pthread_once_t once;
    atomic_bool done;
};

void rk_once(struct rk_once *once, void (*initialise)(void));

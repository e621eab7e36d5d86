/* The fork handlers, and the locks that use them. */
#include "core/base/forks.h"

#include <jansson.h>

int rk_fork_depth;

static pthread_rwlock_t forking = PTHREAD_RWLOCK_INITIALIZER;

static void before_fork(void) {
    pthread_rwlock_wrlock(&forking);
}

static void in_child(void) {
    pthread_rwlock_init(&forking, NULL);
    rk_fork_depth++;
}

__attribute__((constructor)) static void watch_forks(void) {
    json_object_seed(0); /* Left to Jansson's first use, a child could wait for a thread that it lacks. */
    pthread_atfork(before_fork, rk_allow_forks, in_child);
}

void rk_hold_forks(void) {
    pthread_rwlock_rdlock(&forking);
}

void rk_allow_forks(void) {
    pthread_rwlock_unlock(&forking);
}

void rk_mutex_lock(struct rk_mutex *mutex) {
    static pthread_mutex_t renewing = PTHREAD_MUTEX_INITIALIZER;
    if (mutex->depth != rk_fork_depth) {
        rk_hold_forks();
        pthread_mutex_lock(&renewing);
        if (mutex->depth != rk_fork_depth)
            pthread_mutex_init(&mutex->mutex, NULL);
        mutex->depth = rk_fork_depth;
        pthread_mutex_unlock(&renewing);
        rk_allow_forks();
    }
    pthread_mutex_lock(&mutex->mutex);
}

void rk_mutex_unlock(struct rk_mutex *mutex) {
    pthread_mutex_unlock(&mutex->mutex);
}

void rk_once(struct rk_once *once, void (*initialise)(void)) {
    if (once->done)
        return;
    rk_hold_forks();
    pthread_once(&once->once, initialise);
    once->done = true;
    rk_allow_forks();
}

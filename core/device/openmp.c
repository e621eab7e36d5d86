/* Runs launches on the program's OpenMP threads, while that is safe and pays. */
#include "core/device/openmp.h"

#include "core/base/files.h"
#include "core/base/forks.h"
#include "core/base/numbers.h"
#include "core/device/loader.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* LLVM's and Intel's runtimes have GNU's entry point too. */
static const struct rk_symbol symbols[] = {
    {"GOMP_parallel", offsetof(struct rk_openmp, run), false},
    {"omp_get_thread_num", offsetof(struct rk_openmp, thread_number), false},
    {"omp_get_max_threads", offsetof(struct rk_openmp, most_threads), false},
    {"omp_get_level", offsetof(struct rk_openmp, level), false},
    {0},
};

/* In a forked child, GNU's runtime waits for ever for the parent's threads. The fork may have come before librocke was
 * loaded, so Linux is asked: the process's flags are the seventh field after its name. */
static bool may_be_forked(void) {
    enum { FORKED_WITHOUT_EXEC = 0x40, FLAGS_FIELD = 7, MOST_BYTES = 4096 };
    struct rk_text status = {0};
    const char *field = rk_file_read("/proc/self/stat", MOST_BYTES, &status, NULL) ? strrchr(status.data, ')') : NULL;
    for (int skipped = 0; field && skipped < FLAGS_FIELD; skipped++)
        field = strchr(field + 1, ' ');
    /* Where addresses are randomised, a flag says so. None at all means a sandbox that does not keep them. */
    const unsigned long flags = field ? strtoul(field, NULL, 10) : 0;
    rk_text_free(&status);
    return flags == 0 || flags & FORKED_WITHOUT_EXEC;
}

/* With RTLD_DEFAULT, the runtime then stays loaded for as long as librocke does. */
static bool bind_loaded(const struct rk_symbol *wanted, void *functions) {
    rk_hold_forks();
    bool found = dlsym(RTLD_DEFAULT, wanted->name) && rk_library_bind(RTLD_DEFAULT, wanted, functions, NULL);
    rk_allow_forks();
    return found;
}

struct rk_openmp rk_openmp_find(void) {
    struct rk_openmp openmp = {.owner = pthread_self(), .fork_depth = rk_fork_depth};
    return bind_loaded(symbols, &openmp) && !may_be_forked() ? openmp : (struct rk_openmp){0};
}

struct places {
    int (*binds)(void), (*count)(void), (*cpu_count)(int place);
    void (*list_cpus)(int place, int *cpus);
};

void rk_openmp_add_places(cpu_set_t *cpus) {
    static const struct rk_symbol wanted[] = {
        {"omp_get_proc_bind", offsetof(struct places, binds), false},
        {"omp_get_num_places", offsetof(struct places, count), false},
        {"omp_get_place_num_procs", offsetof(struct places, cpu_count), false},
        {"omp_get_place_proc_ids", offsetof(struct places, list_cpus), false},
        {0},
    };
    struct places places;
    if (!bind_loaded(wanted, &places) || !places.binds())
        return;
    for (int place = 0; place < places.count(); place++) {
        int listed[CPU_SETSIZE], count = places.cpu_count(place);
        if (count > CPU_SETSIZE)
            continue;
        places.list_cpus(place, listed);
        for (int index = 0; index < count; index++)
            CPU_SET(listed[index], cpus);
    }
}

int rk_openmp_threads(const struct rk_openmp *openmp, int cpus) {
    if (!openmp->run || openmp->fork_depth != rk_fork_depth || !pthread_equal(openmp->owner, pthread_self()) ||
        openmp->level() > 0 || rk_seconds() < openmp->avoided_until)
        return 0;
    const int threads = openmp->most_threads();
    return threads > 1 && threads <= cpus && 2 * threads >= cpus ? threads : 0;
}

struct region {
    const struct rk_openmp *openmp;
    void (*function)(void *argument, int thread);
    void *argument;
    double callers_seconds;
};

static void run_thread(void *context) {
    struct region *region = context;
    const int thread = region->openmp->thread_number();
    const double start = rk_seconds();
    region->function(region->argument, thread);
    if (thread == 0)
        region->callers_seconds = rk_seconds() - start;
}

/* A region waits for all its threads, even one that other processes keep off its CPU for a whole time slice. Our own
 * threads do not, so after such a stall they take over, for long enough that stalls cost a small share of the time. */
void rk_openmp_run(struct rk_openmp *openmp, int threads, void (*function)(void *argument, int thread),
                   void *argument) {
    const double least_stall = 1e-3, avoidance = 20, start = rk_seconds();
    struct region region = {openmp, function, argument, 0};
    openmp->run(run_thread, &region, (unsigned)threads, 0);
    const double end = rk_seconds(), waited = end - start - region.callers_seconds;
    if (waited > least_stall && waited > region.callers_seconds)
        openmp->avoided_until = end + avoidance * waited;
}

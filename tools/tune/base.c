/* Decides whether a tune has base kernels, and which. */
#include "tools/tune/base.h"

#include "tools/tune/progress.h"
#include "tuner/tables/base.h"

#include <math.h>
#include <string.h>

/* A user's own family needs none, and the first shard adds them for all. */
static bool is_wanted(const struct request *request) {
    bool has_built_in = false;
    for (const struct family_plan *plan = request->plans.items; plan < request->plans.items + request->plans.count;
         plan++)
        has_built_in |= !plan->jobs.family->definition && plan->jobs.shard == 0;
    return has_built_in && rk_base_is_wanted(request->no_base);
}

static const char *chosen_kernel(const struct request *request) {
    static const char prefix[] = "kernel=";
    for (size_t index = 0; index < request->settings.count; index++)
        if (strncmp(request->settings.items[index], prefix, strlen(prefix)) == 0)
            return request->settings.items[index] + strlen(prefix);
    return NULL;
}

static struct rk_worker *worker_for(const struct request *request, struct rk_target target) {
    for (int index = 0; index < request->devices.count; index++)
        if (request->devices.items[index].worker && rk_same_target(request->devices.items[index].info.target, target))
            return request->devices.items[index].worker;
    return NULL;
}

static struct rk_base_options options_for(const struct request *request, struct rk_rebuilder *rebuilder, int index,
                                          double deadline) {
    const struct rk_target target = request->targets[index];
    return (struct rk_base_options){rebuilder, target, chosen_kernel(request), .worker = worker_for(request, target),
                                    .deadline = deadline};
}

bool base_begin(const struct request *request, struct rk_rebuilder *rebuilder, rocke_error *error) {
    const bool is_background =
        request->devices.count && request->targets[0].arch->vendor != RK_CPU && !request->options.budget;
    *rebuilder = (struct rk_rebuilder){.compiling = {.cpus = is_background ? &request->devices.compile_cpus : NULL,
                                                     .is_background = is_background,
                                                     .cache_only = request->options.use_cache},
                                       .stop = request->options.stop};
    bool fine = true;
    for (int index = 0; fine && is_background && is_wanted(request) && index < request->target_count; index++) {
        const struct rk_base_options options = options_for(request, rebuilder, index, INFINITY);
        fine = rk_base_queue(&options, request->options.folder, error);
    }
    return fine;
}

static void show_progress(size_t done, size_t total, void *progress) {
    progress_show(&(struct rk_progress){done, total, (double)done / (double)total, .seconds_left = -1}, progress);
}

bool base_add(const struct request *request, struct rk_rebuilder *rebuilder, double deadline, rocke_error *error) {
    const char *folder = request->devices.count ? request->options.folder : NULL;
    bool fine = true;
    for (int index = 0; fine && is_wanted(request) && index < request->target_count; index++) {
        struct progress progress = progress_begin("base kernels");
        struct rk_base_options options = options_for(request, rebuilder, index, deadline);
        options.observe = show_progress;
        options.context = &progress;
        fine = rk_base_install(&options, folder, &(rocke_error){0}, error);
        progress_end(&progress);
    }
    fputs(rk_text_string(&rebuilder->notes), stderr);
    return fine;
}

/* The calls of rocke/rocke.h, and what those of the families share. */
#include "library/api/api.h"

#include <stdio.h>
#include <string.h>

/* The opaque part of a public plan. It points to a plan in the cache, or holds its own if the cache is full. */
struct opaque_plan {
    const struct rk_plan *cached;
    struct rk_plan own;
};

_Static_assert(sizeof(struct opaque_plan) <= sizeof((rocke_plan *)0)->opaque, "a plan must fit the caller's");

enum { MAX_STRUCT_BYTES = 4096 };

const void *rk_public_struct(const char *type, const void *given, size_t least, void *copy, size_t bytes,
                             rocke_error *error) {
    size_t size = given ? *(const size_t *)given : 0;
    if (given && size == bytes)
        return given;
    if (!given || size < least || size > MAX_STRUCT_BYTES) {
        rk_error_set(error, ROCKE_BAD_INPUT, given ? "set the size of the %s to its sizeof" : "the %s is NULL", type);
        return NULL;
    }
    for (size_t at = bytes; at < size; at++) {
        if (((const char *)given)[at]) {
            rk_error_set(error, ROCKE_UNAVAILABLE, "the %s sets a member that librocke " RK_VERSION " lacks", type);
            return NULL;
        }
    }
    memset(copy, 0, bytes);
    return memcpy(copy, given, size < bytes ? size : bytes);
}

static struct rk_device *open_device(const rocke_options *options, rocke_error *error) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (int index = 0; options->cpus && index < options->cpu_count; index++) {
        if (options->cpus[index] < 0 || options->cpus[index] >= CPU_SETSIZE) {
            rk_error_set(error, ROCKE_BAD_INPUT, "there is no CPU %d", options->cpus[index]);
            return NULL;
        }
        CPU_SET((size_t)options->cpus[index], &cpus);
    }
    return rk_device_open(options->device, CPU_COUNT(&cpus) ? &cpus : NULL, error);
}

/* Takes the store, which is NULL if opening it failed. */
static rocke_library *open_store(struct rk_store *store, const rocke_options *options, rocke_error *error) {
    rocke_options copy = {0};
    options = options ? RK_PUBLIC_STRUCT(rocke_options, table_units, options, &copy, error) : &copy;
    struct rk_device *device = store && options ? open_device(options, error) : NULL;
    if (!device) {
        rk_store_close(store);
        return NULL;
    }
    rocke_library *library = rk_library_create(store, device, &device->info.target, options, error);
    if (library)
        library->owns_device = true;
    else
        rk_device_close(device);
    return library;
}

rocke_status rocke_open(const char *path, const rocke_options *options, rocke_library **library, rocke_error *error) {
    rocke_error cause = {ROCKE_BAD_INPUT, "the path or the place for the library is NULL"};
    if (library)
        *library = path ? open_store(rk_store_open(path, &cause), options, &cause) : NULL;
    return rk_public_status(library && *library, &cause, error);
}

rocke_status rocke_open_bytes(const void *bundle, size_t bytes, const rocke_options *options, rocke_library **library,
                              rocke_error *error) {
    rocke_error cause = {ROCKE_BAD_INPUT, "the bundle or the place for the library is NULL"};
    if (library)
        *library = bundle ? open_store(rk_store_open_bytes(bundle, bytes, &cause), options, &cause) : NULL;
    return rk_public_status(library && *library, &cause, error);
}

rocke_status rocke_read_counters(const rocke_library *library, rocke_counters *counters, rocke_error *error) {
    if (!library || !counters || counters->size < RK_SIZE_UP_TO(rocke_counters, unlogged)) {
        rk_error_set(error, ROCKE_BAD_INPUT, "pass a library, and rocke_counters whose size is their sizeof");
        return ROCKE_BAD_INPUT;
    }
    rocke_counters all = {.size = counters->size,
                          .tuned = rk_counters_total(&library->counters, ROCKE_TUNED),
                          .model = rk_counters_total(&library->counters, ROCKE_MODEL),
                          .fallback = rk_counters_total(&library->counters, ROCKE_FALLBACK),
                          .refused = rk_counters_total(&library->counters, RK_REFUSED),
                          .kernels_loaded = rk_counters_total(&library->counters, RK_LOADED),
                          .unlogged = rk_counters_total(&library->counters, RK_UNLOGGED),
                          .vendor = rk_counters_total(&library->counters, RK_VENDOR)};
    for (size_t index = 0; index < library->selector_count; index++) {
        const struct rk_selector *selector = &library->selectors[index];
        all.rows += selector->table.rows.count;
        all.stale_rows += selector->unusable_rows;
    }
    memcpy(counters, &all, all.size < sizeof all ? all.size : sizeof all);
    return ROCKE_OK;
}

void rk_public_fill(rocke_plan *plan, const struct rk_plan *inner) {
    struct opaque_plan *opaque = (struct opaque_plan *)plan->opaque;
    memset(plan, 0, offsetof(rocke_plan, opaque));
    opaque->cached = inner == &opaque->own ? NULL : inner;
    plan->workspace_bytes = inner->workspace_bytes;
    plan->source = (int32_t)inner->source;
    plan->split_k = inner->split_k;
    plan->time_us = inner->time_us;
    plan->vendor_us = inner->vendor_us;
    plan->vendor_is_faster = inner->vendor_is_faster;
    plan->is_vendor = inner->vendor != NULL;
}

bool rk_public_plan_problem(rocke_library *library, const struct rk_plan_key *key, const struct rk_problem *problem,
                            rocke_plan *plan, rocke_error *error) {
    if (!plan)
        return rk_fail(error, ROCKE_BAD_INPUT, "the plan is NULL");
    memset(plan, 0, offsetof(rocke_plan, opaque));
    if (!library)
        return rk_fail(error, ROCKE_BAD_INPUT, "the library is NULL");
    struct opaque_plan *opaque = (struct opaque_plan *)plan->opaque;
    const struct rk_plan *inner = problem ? rk_plan_find(library, key, problem, &opaque->own, error) : NULL;
    if (inner)
        rk_public_fill(plan, inner);
    return inner != NULL;
}

const struct rk_plan *rk_public_plan_of(const rocke_plan *plan, const struct rk_family *family, rocke_error *error) {
    const struct opaque_plan *opaque = plan && plan->source ? (const struct opaque_plan *)plan->opaque : NULL;
    const struct rk_plan *inner = !opaque ? NULL : opaque->cached ? opaque->cached : &opaque->own;
    if (inner && (!family || inner->problem.family == family))
        return inner;
    rk_error_set(error, ROCKE_BAD_INPUT, inner ? "the plan is for another family" : "the plan has not been made");
    return NULL;
}

size_t rocke_plan_describe(const rocke_plan *plan, char *text, size_t capacity) {
    const struct rk_plan *inner = rk_public_plan_of(plan, NULL, NULL);
    struct rk_text line = {0};
    if (inner)
        rk_plan_format(inner, &line);
    int length = snprintf(text, text ? capacity : 0, "%s", inner && !line.failed ? line.data : "no plan");
    rk_text_free(&line);
    return (size_t)length;
}

const char *rocke_version(void) {
    return RK_VERSION;
}

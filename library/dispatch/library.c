/* Opens and closes libraries. */
#include "library/dispatch/library.h"

#include "core/base/files.h"
#include "library/tables/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool open_selector(rocke_library *library, size_t table, rocke_error *error) {
    struct rk_selector *selector = &library->selectors[library->selector_count++];
    char name[RK_NAME_BYTES];
    struct rk_bytes text;
    if (!rk_store_table_at(library->store, table, &selector->table, error) ||
        !rk_store_read(library->store, rk_model_name(&library->target, name), RK_MODEL_BYTES, &text, error))
        return false;
    if (!rk_model_parse(name, text.data, text.length, selector->table.family, &library->target, &selector->model,
                        error))
        return rk_fail_in(error, "%s", rk_store_name(library->store));
    if (!rk_selector_open(selector, library->store, library->target.units, library->device != NULL, error))
        return false;
    if (selector->general || !selector->table.family->general)
        return true;
    return rk_fail(error, ROCKE_UNAVAILABLE,
                   "%s: %s: the general kernel's code object is missing or stale; rocke-tune bundle builds it",
                   rk_store_name(library->store), rk_store_table_name(library->store, table));
}

/* Tables that have only base kernels serve any number of units. */
static bool find_base_tables(rocke_library *library, struct rk_target *target) {
    bool found = rk_store_find_target(library->store, library->target.arch, 0, target, NULL) > 0;
    for (size_t index = 0; found && index < rk_store_table_count(library->store); index++) {
        struct rk_table table = {0};
        if (rk_store_table_target(library->store, index).arch == target->arch)
            found = rk_store_table_at(library->store, index, &table, NULL) && table.base.count && !table.rows.count;
        rk_table_free(&table);
    }
    return found;
}

static bool open_selectors(rocke_library *library, rocke_error *error) {
    struct rk_target target;
    if (!rk_store_rescan(library->store, error))
        return false;
    library->target = rk_store_target_for(library->store, library->target);
    if (!rk_store_find_target(library->store, library->target.arch, library->target.units, &target, error) &&
        !find_base_tables(library, &target))
        return false;
    size_t count = rk_store_table_count(library->store);
    library->selectors = rk_allocate(count * sizeof *library->selectors, error);
    for (size_t index = 0; library->selectors && index < count; index++)
        if (rk_same_target(rk_store_table_target(library->store, index), target) &&
            !open_selector(library, index, error))
            return false;
    return library->selectors != NULL;
}

static void close_selectors(rocke_library *library) {
    for (size_t index = 0; index < library->selector_count; index++)
        rk_selector_close(&library->selectors[index]);
    free(library->selectors);
    library->selectors = NULL;
    library->selector_count = 0;
}

/* Reads a folder while no writer changes it. A folder has no lock file until its first writer makes one. If that
 * happens during the reading, the folder is read again. */
static bool read_consistently(rocke_library *library, rocke_error *error) {
    const char *folder = rk_store_folder(library->store);
    int lock = folder ? rk_lock_for_reading(folder) : -1;
    bool read = open_selectors(library, error);
    if (folder && lock < 0 && (lock = rk_lock_for_reading(folder)) >= 0) {
        close_selectors(library);
        read = open_selectors(library, error);
    }
    rk_unlock(lock);
    return read;
}

static bool apply_options(rocke_library *library, const rocke_options *options, rocke_error *error) {
    if (options->table_units < 0 || options->table_units > RK_MAX_UNITS)
        return rk_fail(error, ROCKE_BAD_INPUT, "table_units is %d, but must be from 0 to %d", options->table_units,
                       RK_MAX_UNITS);
    if (options->reserved)
        return rk_fail(error, ROCKE_UNAVAILABLE, "the rocke_options set `reserved`, which must be 0");
    if (options->table_units)
        library->target.units = options->table_units;
    library->strict = library->vendor.strict = options->strict;
    library->vendor.is_declined = options->no_vendor;
    library->serial = options->no_overlap;
    if (!options->miss_log)
        return true;
    library->miss_log = open(options->miss_log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    return library->miss_log >= 0 || rk_file_fail(options->miss_log, "write", errno, error);
}

static bool open_vendor_plans(rocke_library *library, rocke_error *error) {
    library->vendor.device = library->device;
    for (size_t index = 0; index < library->selector_count; index++)
        if (!rk_vendor_plans_add(&library->vendor, &library->selectors[index].table, error))
            return false;
    return true;
}

rocke_library *rk_library_create(struct rk_store *store, struct rk_device *device, const struct rk_target *target,
                                 const rocke_options *options, rocke_error *error) {
    if (!store)
        return NULL;
    rocke_library *library = aligned_alloc(alignof(rocke_library), sizeof *library);
    if (!library) {
        rk_store_close(store);
        (void)rk_out_of_memory(error);
        return NULL;
    }
    *library = (rocke_library){.store = store, .device = device, .miss_log = -1, .target = *target};
    if ((!options || apply_options(library, options, error)) && read_consistently(library, error) &&
        open_vendor_plans(library, error) && rk_plan_cache_open(&library->cache, error))
        return library;
    rocke_close(library);
    return NULL;
}

rocke_library *rk_dispatch_open(const char *path, struct rk_device *device, const rocke_options *options,
                                rocke_error *error) {
    return rk_library_create(rk_store_open(path, error), device, &device->info.target, options, error);
}

rocke_library *rk_dispatch_open_target(const char *path, const struct rk_target *target, const rocke_options *options,
                                       rocke_error *error) {
    return rk_library_create(rk_store_open(path, error), NULL, target, options, error);
}

void rocke_close(rocke_library *library) {
    if (!library)
        return;
    rk_vendor_plans_close(&library->vendor);
    close_selectors(library);
    rk_plan_cache_close(&library->cache);
    rk_store_close(library->store);
    if (library->miss_log >= 0)
        close(library->miss_log);
    if (library->owns_device)
        rk_device_close(library->device);
    free(library);
}

const struct rk_selector *rk_library_selector(const rocke_library *library, const struct rk_family *family) {
    for (size_t index = 0; index < library->selector_count; index++)
        if (library->selectors[index].table.family == family)
            return &library->selectors[index];
    return NULL;
}

const struct rk_table *rk_library_table(const rocke_library *library, const struct rk_family *family) {
    static const struct rk_table none;
    const struct rk_selector *selector = rk_library_selector(library, family);
    return selector ? &selector->table : &none;
}

const struct rk_row *rk_library_row(const rocke_library *library, const struct rk_problem *problem) {
    const struct rk_selector *selector = rk_library_selector(library, problem->family);
    const struct rk_row *row = selector ? rk_table_find(&selector->table, problem) : NULL;
    return row || !selector ? row : rk_intervals_find(&selector->intervals, problem);
}

const struct rk_table *rk_library_table_at(const rocke_library *library, size_t index) {
    return index < library->selector_count ? &library->selectors[index].table : NULL;
}

const struct rk_family *rk_library_family(const rocke_library *library, const char *name) {
    for (size_t index = 0; index < library->selector_count; index++)
        if (strcmp(library->selectors[index].table.family->name, name) == 0)
            return library->selectors[index].table.family;
    return NULL;
}

/* Opens and closes libraries. */
#include "library/dispatch/library.h"

#include "library/tables/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool open_model(rocke_library *library, rocke_error *error) {
    char name[RK_NAME_BYTES];
    struct rk_bytes text;
    return rk_store_read(library->store, rk_model_name(&library->target, name), RK_MODEL_BYTES, &text, error) &&
           (rk_model_parse(name, text.data, text.length, &library->target, &library->model, error) ||
            rk_fail_in(error, "%s", rk_store_name(library->store)));
}

static bool open_shelf(rocke_library *library, size_t table, rocke_error *error) {
    struct rk_shelf *shelf = rk_array_add(&library->shelves);
    if (!shelf)
        return rk_out_of_memory(error);
    shelf->model = &library->model;
    if (!rk_store_table_at(library->store, table, &shelf->table, error) ||
        !rk_shelf_open(shelf, library->store, library->device != NULL, error))
        return false;
    if (shelf->general || !shelf->table.family->general)
        return true;
    return rk_fail(error, ROCKE_UNAVAILABLE,
                   "%s: %s: the general kernel's code object is missing or stale; rocke-tune bundle builds it",
                   rk_store_name(library->store), rk_store_table_name(library->store, table));
}

static bool open_shelves(rocke_library *library, rocke_error *error) {
    struct rk_target target;
    if (!rk_store_find_target(library->store, library->target.arch, library->target.units, &target, error))
        return false;
    for (size_t index = 0; index < rk_store_table_count(library->store); index++) {
        if (rk_is_table_name(rk_store_table_name(library->store, index), &target) &&
            target.arch == library->target.arch && target.units == library->target.units &&
            !open_shelf(library, index, error))
            return false;
    }
    return true;
}

static void close_shelves(rocke_library *library) {
    for (size_t index = 0; index < library->shelves.count; index++)
        rk_shelf_close(&library->shelves.items[index]);
    library->shelves.count = 0;
}

static bool read_store(rocke_library *library, rocke_error *error) {
    return rk_store_rescan(library->store, error) && open_model(library, error) && open_shelves(library, error);
}

/* Reads a folder as it is between two writers. Its first writer makes the lock, and may do so during the reading. */
static bool read_consistently(rocke_library *library, rocke_error *error) {
    const char *folder = rk_store_folder(library->store);
    int lock = folder ? rk_lock_for_reading(folder) : -1;
    bool read = read_store(library, error);
    if (folder && lock < 0 && (lock = rk_lock_for_reading(folder)) >= 0) {
        close_shelves(library);
        read = read_store(library, error);
    }
    rk_unlock(lock);
    return read;
}

static bool apply_options(rocke_library *library, const rocke_options *options, rocke_error *error) {
    if (options->table_units < 0 || options->table_units > RK_MAX_UNITS)
        return rk_fail(error, ROCKE_BAD_INPUT, "table_units is %d, but must be from 0 to %d", options->table_units,
                       RK_MAX_UNITS);
    if (options->table_units)
        library->target.units = options->table_units;
    library->strict = options->strict;
    library->serial = options->no_overlap;
    if (!options->miss_log)
        return true;
    library->miss_log = open(options->miss_log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    return library->miss_log >= 0 ||
           rk_fail(error, ROCKE_BAD_INPUT, "%s: cannot write: %s", options->miss_log, strerror(errno));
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
        rk_plan_cache_open(&library->cache, error))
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
    close_shelves(library);
    free(library->shelves.items);
    rk_plan_cache_close(&library->cache);
    rk_store_close(library->store);
    if (library->miss_log >= 0)
        close(library->miss_log);
    if (library->owns_device)
        rk_device_close(library->device);
    free(library);
}

const struct rk_shelf *rk_library_shelf(const rocke_library *library, const struct rk_family *family) {
    for (size_t index = 0; index < library->shelves.count; index++)
        if (library->shelves.items[index].table.family == family)
            return &library->shelves.items[index];
    return NULL;
}

const struct rk_table *rk_library_table(const rocke_library *library, const struct rk_family *family) {
    static const struct rk_table none;
    const struct rk_shelf *shelf = rk_library_shelf(library, family);
    return shelf ? &shelf->table : &none;
}

const struct rk_table *rk_library_table_at(const rocke_library *library, size_t index) {
    return index < library->shelves.count ? &library->shelves.items[index].table : NULL;
}

const struct rk_family *rk_library_family(const rocke_library *library, const char *name) {
    for (size_t index = 0; index < library->shelves.count; index++)
        if (strcmp(library->shelves.items[index].table.family->name, name) == 0)
            return library->shelves.items[index].table.family;
    return NULL;
}

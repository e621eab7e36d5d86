/* Reads named files from a folder or a bundle. */
#include "library/tables/store.h"

#include "core/base/files.h"
#include "core/base/hash.h"
#include "core/base/map.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct table_file {
    char name[RK_NAME_BYTES];
    struct rk_target target;
};

struct rk_store {
    char path[PATH_MAX];
    bool is_folder;
    rk_bundle_files files;
    RK_ARRAY(struct rk_text) owned;    /* What was read from disk. */
    RK_ARRAY(struct rk_bytes) objects; /* A cache of look-ups; a missing object has no data. */
    struct rk_map object_places;       /* From the hash of a name. */
    RK_ARRAY(struct table_file) tables;
    RK_ARRAY(struct rk_target) targets;
};

static bool read_owned(struct rk_store *store, const char *path, size_t limit, struct rk_bytes *bytes,
                       rocke_error *error) {
    struct rk_text *text = rk_array_add(&store->owned);
    if (!text)
        return rk_out_of_memory(error);
    if (!rk_file_read(path, limit, text, error))
        return false;
    *bytes = (struct rk_bytes){text->data, text->length};
    return true;
}

/* Lists the file if it is a table. The names of one folder must be adjacent. */
static bool note_file(struct rk_store *store, const char *name, rocke_error *error) {
    struct table_file table;
    if (!rk_is_table_name(name, &table.target))
        return true;
    rk_copy_string(table.name, name);
    const struct rk_target *last = store->targets.count ? &store->targets.items[store->targets.count - 1] : NULL;
    return rk_array_append(&store->tables, error, table) &&
           ((last && rk_same_target(*last, table.target)) || rk_array_append(&store->targets, error, table.target));
}

/* Lists the files one level down. `inner` is the level's folder, or NULL at the top. */
static bool scan(struct rk_store *store, const char *inner, rocke_error *error) {
    char path[PATH_MAX];
    struct dirent **entries;
    if (!rk_path(path, error, "%s/%s", store->path, inner ? inner : ""))
        return false;
    int count = scandir(path, &entries, NULL, alphasort);
    if (count < 0)
        return inner || rk_file_fail(path, "read", errno, error);
    bool listed = true;
    for (int index = 0; index < count; index++) {
        const char *name = entries[index]->d_name;
        if (listed && inner)
            listed = rk_path(path, error, "%s/%s", inner, name) && note_file(store, path, error);
        else if (listed && strchr(name, '-'))
            listed = scan(store, name, error);
        free(entries[index]);
    }
    free(entries);
    return listed;
}

static bool unpack(struct rk_store *store, struct rk_bytes bundle, rocke_error *error) {
    if (!rk_bundle_unpack(bundle, &store->files, error))
        return rk_fail_in(error, "%s", store->path);
    for (size_t index = 0; index < store->files.count; index++)
        if (!note_file(store, store->files.items[index].name, error))
            return false;
    return true;
}

static struct rk_store *create(const char *path, rocke_error *error) {
    struct rk_store *store = rk_allocate(sizeof *store, error);
    if (store && rk_path(store->path, error, "%s", path))
        return store;
    free(store);
    return NULL;
}

struct rk_store *rk_store_open(const char *path, rocke_error *error) {
    struct rk_store *store = create(path, error);
    if (!store)
        return NULL;
    struct stat status;
    struct rk_bytes bundle;
    store->is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    if (store->is_folder ? scan(store, NULL, error)
                         : read_owned(store, path, RK_BUNDLE_BYTES, &bundle, error) && unpack(store, bundle, error))
        return store;
    rk_store_close(store);
    return NULL;
}

struct rk_store *rk_store_open_bytes(const void *bytes, size_t length, rocke_error *error) {
    struct rk_store *store = create("the bundle in memory", error);
    if (store && unpack(store, (struct rk_bytes){bytes, length}, error))
        return store;
    rk_store_close(store);
    return NULL;
}

bool rk_store_rescan(struct rk_store *store, rocke_error *error) {
    if (!store->is_folder)
        return true;
    store->tables.count = store->targets.count = store->objects.count = 0;
    rk_map_free(&store->object_places);
    return scan(store, NULL, error);
}

void rk_store_close(struct rk_store *store) {
    if (!store)
        return;
    for (size_t index = 0; index < store->owned.count; index++)
        rk_text_free(&store->owned.items[index]);
    free(store->owned.items);
    free(store->objects.items);
    rk_map_free(&store->object_places);
    free(store->files.items);
    free(store->tables.items);
    free(store->targets.items);
    free(store);
}

const char *rk_store_folder(const struct rk_store *store) {
    return store->is_folder ? store->path : NULL;
}

const char *rk_store_name(const struct rk_store *store) {
    return store->path;
}

static void explain_targets(const struct rk_store *store, const struct rk_arch *arch, int units, size_t matches,
                            rocke_error *error) {
    struct rk_text text = {0};
    if (matches)
        rk_text_printf(&text, "name the arch and units");
    else
        rk_text_printf(&text, "no table for %s", arch ? arch->name : "any arch");
    if (!matches && units)
        rk_text_printf(&text, " with %d units", units);
    for (size_t index = 0; index < store->targets.count; index++)
        rk_text_printf(&text, "%s%s with %d units", index ? ", " : "; the tables are for ",
                       store->targets.items[index].arch->name, store->targets.items[index].units);
    if (!store->targets.count)
        rk_text_printf(&text, "; it holds no ARCH-UNITS/FAMILY.json at all");
    rk_error_set(error, matches || !store->targets.count ? ROCKE_BAD_INPUT : ROCKE_UNAVAILABLE, "%s: %s", store->path,
                 text.failed ? "no such table" : text.data);
    rk_text_free(&text);
}

size_t rk_store_find_target(const struct rk_store *store, const struct rk_arch *arch, int units,
                            struct rk_target *target, rocke_error *error) {
    size_t matches = 0;
    for (size_t index = 0; index < store->targets.count; index++) {
        const struct rk_target *stored = &store->targets.items[index];
        if ((!arch || stored->arch == arch) && (!units || stored->units == units) && !matches++)
            *target = *stored;
    }
    if (matches != 1)
        explain_targets(store, arch, units, matches, error);
    return matches;
}

struct rk_target rk_store_target_for(const struct rk_store *store, struct rk_target device) {
    const struct rk_arch *plainer = device.arch->extends;
    struct rk_target found;
    if (plainer && !rk_store_find_target(store, device.arch, device.units, &found, NULL) &&
        rk_store_find_target(store, plainer, device.units, &found, NULL))
        device.arch = plainer;
    return device;
}

size_t rk_store_table_count(const struct rk_store *store) {
    return store->tables.count;
}

const char *rk_store_table_name(const struct rk_store *store, size_t index) {
    return store->tables.items[index].name;
}

struct rk_target rk_store_table_target(const struct rk_store *store, size_t index) {
    return store->tables.items[index].target;
}

bool rk_store_read(struct rk_store *store, const char *name, size_t limit, struct rk_bytes *bytes, rocke_error *error) {
    *bytes = rk_bundle_find(&store->files, name);
    if (bytes->length > limit)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s: %s: larger than the limit of %zu bytes", store->path, name, limit);
    if (!store->is_folder)
        return true;
    char path[PATH_MAX];
    struct stat status;
    if (!rk_path(path, error, "%s/%s", store->path, name))
        return false;
    int cause = stat(path, &status) == 0 ? 0 : errno;
    if (!cause && !S_ISREG(status.st_mode))
        return rk_fail(error, ROCKE_BAD_INPUT, "%s: not a plain file", path);
    return cause == ENOENT || read_owned(store, path, limit, bytes, error);
}

bool rk_store_table_at(struct rk_store *store, size_t index, struct rk_table *table, rocke_error *error) {
    *table = (struct rk_table){0};
    const char *name = rk_store_table_name(store, index);
    struct rk_bytes text;
    if (!rk_store_read(store, name, RK_TABLE_BYTES, &text, error))
        return false;
    if (!text.data)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s/%s: cannot read: %s", store->path, name, strerror(ENOENT));
    bool parsed = rk_folder_parse_table(store->path, name, text.data, text.length, table, error);
    if (store->is_folder)
        rk_text_free(&store->owned.items[--store->owned.count]);
    return parsed;
}

static uint64_t object_key(const struct rk_target *target, const struct rk_row *row, char name[RK_NAME_BYTES]) {
    rk_object_name(target, row, name);
    return rk_hash_string(name, 0);
}

static bool note_object(struct rk_store *store, uint64_t key, struct rk_bytes bytes, rocke_error *error) {
    return rk_array_append(&store->objects, error, bytes) &&
           (rk_map_set(&store->object_places, key, (int64_t)store->objects.count - 1) || rk_out_of_memory(error));
}

bool rk_store_object(struct rk_store *store, const struct rk_target *target, const struct rk_row *row,
                     struct rk_bytes *bytes, rocke_error *error) {
    char name[RK_NAME_BYTES];
    uint64_t key = object_key(target, row, name);
    int64_t place = rk_map_get(&store->object_places, key);
    if (place >= 0) {
        *bytes = store->objects.items[place];
        return true;
    }
    if (!rk_store_read(store, name, RK_OBJECT_BYTES, bytes, error))
        return false;
    if (bytes->data && rk_hash(bytes->data, bytes->length, 0) != row->code.object) {
        if (store->is_folder)
            rk_text_free(&store->owned.items[--store->owned.count]);
        *bytes = (struct rk_bytes){0};
        return rk_fail(error, ROCKE_BAD_INPUT,
                       "%s: %s: the code object is damaged: it does not match its hash; a tune or rocke-tune bundle "
                       "builds it again",
                       store->path, name);
    }
    return note_object(store, key, *bytes, error);
}

bool rk_store_has_code(struct rk_store *store, const struct rk_table *table) {
    const struct rk_row general = rk_general_row(table);
    struct rk_bytes bytes = {0};
    for (size_t index = 0; !bytes.data && index <= table->rows.count; index++) {
        const struct rk_row *row = index ? &table->rows.items[index - 1] : &general;
        if (row->config.kernel)
            rk_store_object(store, &table->target, row, &bytes, NULL);
    }
    return bytes.data;
}

bool rk_store_add_object(struct rk_store *store, const struct rk_target *target, const struct rk_row *row,
                         struct rk_text *image, rocke_error *error) {
    char name[RK_NAME_BYTES];
    if (rk_array_append(&store->owned, error, *image))
        return note_object(store, object_key(target, row, name), (struct rk_bytes){image->data, image->length}, error);
    rk_text_free(image);
    return false;
}

/* Names the files of a results folder, and writes them. */
#include "library/tables/folder.h"

#include "core/base/hash.h"
#include "core/base/map.h"
#include "core/base/text.h"
#include "kernels/registry.h"
#include "kernels/source.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CUSTOM_PREFIX "custom-"

char *rk_table_name(const struct rk_family *family, const struct rk_target *target, char name[RK_NAME_BYTES]) {
    snprintf(name, RK_NAME_BYTES, "%s-%d/%s%.100s.json", target->arch->name, target->units,
             family->definition ? CUSTOM_PREFIX : "", family->name);
    return name;
}

/* Hashes by name and skips zeros, so that a release may add or reorder fields without renaming stored objects. */
static uint64_t hash_compiled(const struct rk_field *field, int64_t value, uint64_t seed) {
    if (!(field->flags & RK_COMPILED) || !value)
        return 0;
    return rk_hash(&value, sizeof value, rk_hash_string(field->name, seed));
}

uint64_t rk_build_hash(const struct rk_problem *problem, const struct rk_config *config) {
    const struct rk_kernel *kernel = config->kernel;
    uint64_t seed = rk_hash_string(kernel->name, 0), hash = seed;
    const struct rk_problem compiled = rk_problem_as_compiled(problem, config);
    for (int index = 0; kernel != problem->family->general && index < problem->family->field_count; index++)
        hash += hash_compiled(&problem->family->fields[index], compiled.value[index], seed);
    for (int index = 0; index < kernel->parameter_count; index++)
        hash += hash_compiled(&kernel->parameters[index], config->value[index], seed);
    return hash;
}

char *rk_object_name(const struct rk_target *target, const struct rk_row *row, char name[RK_NAME_BYTES]) {
    uint64_t build = rk_hash(&row->code.abi, sizeof row->code.abi, rk_build_hash(&row->problem, &row->config));
    snprintf(name, RK_NAME_BYTES, "%s-%d/objects/%.100s-%016" PRIx64 "-%016" PRIx64 ".bin", target->arch->name,
             target->units, row->problem.family->name, build, row->code.object);
    return name;
}

bool rk_is_table_name(const char *name, struct rk_target *target) {
    const char *slash = strchr(name, '/');
    const char *dash = slash ? memrchr(name, '-', (size_t)(slash - name)) : NULL;
    if (!dash || strlen(name) >= RK_NAME_BYTES || dash[1] < '1' || dash[1] > '9')
        return false;
    char text[RK_NAME_BYTES], *end;
    snprintf(text, sizeof text, "%.*s", (int)(dash - name), name);
    long units = strtol(dash + 1, &end, 10);
    if (end != slash || units > RK_MAX_UNITS || !rk_arch_find(text))
        return false;
    *target = (struct rk_target){rk_arch_find(text), (int)units};
    for (int index = 0; rk_families[index]; index++)
        if (strcmp(rk_table_name(rk_families[index], target, text), name) == 0)
            return true;
    const char *suffix = strrchr(slash, '.');
    return rk_starts_with(slash + 1, CUSTOM_PREFIX) && suffix && strcmp(suffix, ".json") == 0;
}

bool rk_folder_parse_table(const char *folder, const char *name, const char *text, size_t length,
                           struct rk_table *table, rocke_error *error) {
    if (!rk_table_parse(name, text, length, table, error))
        return rk_fail_in(error, "%s", folder);
    char proper[RK_NAME_BYTES];
    if (strcmp(rk_table_name(table->family, &table->target, proper), name) == 0)
        return true;
    rk_error_set(error, ROCKE_BAD_INPUT, "%s: %s: the table is for %s with %d units and belongs at %s", folder, name,
                 table->target.arch->name, table->target.units, proper);
    rk_table_free(table);
    return false;
}

/* The path of `name`, whose folder it makes. */
static bool make_path(const char *folder, const char *name, char path[PATH_MAX], rocke_error *error) {
    return rk_path(path, error, "%s/%.*s", folder, (int)(strrchr(name, '/') - name), name) &&
           rk_folder_make(path, error) && rk_path(path, error, "%s/%s", folder, name);
}

bool rk_folder_model_path(const char *folder, const struct rk_target *target, bool make, char path[PATH_MAX],
                          rocke_error *error) {
    char name[RK_NAME_BYTES];
    rk_model_name(target, name);
    return make ? make_path(folder, name, path, error) : rk_path(path, error, "%s/%s", folder, name);
}

static bool holds(const char *path, const void *bytes, size_t length) {
    struct rk_text found = {0};
    bool same =
        rk_file_read(path, length, &found, NULL) && found.length == length && memcmp(found.data, bytes, length) == 0;
    rk_text_free(&found);
    return same;
}

bool rk_folder_write(const char *folder, const char *name, const void *bytes, size_t length, rocke_error *error) {
    char path[PATH_MAX];
    return make_path(folder, name, path, error) &&
           (holds(path, bytes, length) || rk_file_replace(path, bytes, length, true, error));
}

void rk_row_set_code(struct rk_row *row, const struct rk_arch *arch, uint64_t object, const char *compiler) {
    row->code =
        (struct rk_code){row->config.kernel->abi, rk_source_hash(&row->problem, &row->config, arch), object, ""};
    rk_copy_string(row->code.compiler, compiler);
}

bool rk_folder_add_object(const char *folder, const struct rk_target *target, struct rk_row *row, const char *from,
                          const char *compiler, rocke_error *error) {
    struct rk_text image = {0};
    char name[RK_NAME_BYTES];
    bool added = rk_file_read(from, RK_OBJECT_BYTES, &image, error);
    if (added) {
        rk_row_set_code(row, target->arch, rk_hash(image.data, image.length, 0), compiler);
        added = rk_folder_write(folder, rk_object_name(target, row, name), image.data, image.length, error);
    }
    rk_text_free(&image);
    return added;
}

bool rk_folder_read_table(const char *folder, const struct rk_family *family, const struct rk_target *target,
                          struct rk_table *table, rocke_error *error) {
    *table = (struct rk_table){.family = family, .target = *target};
    char name[RK_NAME_BYTES], path[PATH_MAX];
    if (!rk_path(path, error, "%s/%s", folder, rk_table_name(family, target, name)))
        return false;
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return true;
    struct rk_text text = {0};
    bool read = rk_file_read(path, RK_TABLE_BYTES, &text, error) &&
                rk_folder_parse_table(folder, name, text.data, text.length, table, error);
    rk_text_free(&text);
    return read;
}

/* True if the file is one of the family's code objects, and its hash is not among those `named`. */
static bool is_orphan(const char *file, const struct rk_family *family, const struct rk_map *named) {
    size_t prefix = strlen(family->name);
    char build[RK_HASH_TEXT], object[RK_HASH_TEXT];
    int length = 0;
    uint64_t hash;
    return strncmp(file, family->name, prefix) == 0 &&
           sscanf(file + prefix, "-%16[0-9a-f]-%16[0-9a-f].bin%n", build, object, &length) == 2 && length &&
           !file[prefix + (size_t)length] && rk_hash_parse(object, &hash) && rk_map_get(named, hash) < 0;
}

/* A file that cannot be removed only wastes space. */
static void remove_orphans(const char *folder, const struct rk_table *table) {
    struct rk_map named = {0};
    bool listed = rk_map_set(&named, table->general.object, 0);
    for (size_t index = 0; listed && index < rk_table_size(table); index++)
        listed = rk_map_set(&named, rk_table_at(table, index)->code.object, 0);
    char path[PATH_MAX];
    listed = listed && rk_path(path, NULL, "%s/%s-%d/objects", folder, table->target.arch->name, table->target.units);
    DIR *objects = listed ? opendir(path) : NULL;
    int descriptor = objects ? dirfd(objects) : -1;
    for (const struct dirent *entry; descriptor >= 0 && (entry = readdir(objects));)
        if (is_orphan(entry->d_name, table->family, &named))
            unlinkat(descriptor, entry->d_name, 0);
    if (objects)
        closedir(objects);
    rk_map_free(&named);
}

bool rk_folder_write_table(const char *folder, struct rk_table *table, rocke_error *error) {
    struct rk_text text = {0};
    char name[RK_NAME_BYTES];
    bool written =
        rk_table_format(table, &text, error) &&
        rk_folder_write(folder, rk_table_name(table->family, &table->target, name), text.data, text.length, error);
    rk_text_free(&text);
    if (written)
        remove_orphans(folder, table);
    return written;
}

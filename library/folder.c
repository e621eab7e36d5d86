/* Names the files of a results folder, and writes them. */
#include "library/folder.h"

#include "kernels/source.h"
#include "library/base/hash.h"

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

char *rk_model_name(const struct rk_target *target, char name[RK_NAME_BYTES]) {
    snprintf(name, RK_NAME_BYTES, "%s-%d/model.json", target->arch->name, target->units);
    return name;
}

/* By name and leaving out zeros, so that a release may add or reorder fields without renaming stored objects. */
static uint64_t hash_compiled(const struct rk_field *field, int64_t value, uint64_t seed) {
    if (!(field->flags & RK_COMPILED) || !value)
        return 0;
    return rk_hash(&value, sizeof value, rk_hash(field->name, strlen(field->name), seed));
}

uint64_t rk_build_hash(const struct rk_problem *problem, const struct rk_config *config) {
    const struct rk_kernel *kernel = config->kernel;
    uint64_t seed = rk_hash(kernel->name, strlen(kernel->name), 0), hash = seed;
    for (int index = 0; kernel != problem->family->general && index < problem->family->field_count; index++)
        hash += hash_compiled(&problem->family->fields[index], problem->value[index], seed);
    for (int index = 0; index < kernel->parameter_count; index++)
        hash += hash_compiled(&kernel->parameters[index], config->value[index], seed);
    return hash;
}

/* A problem that stands for the family whose general kernel `config` is. */
static struct rk_problem general_problem(const struct rk_config *config) {
    int index = 0;
    while (rk_families[index + 1] && rk_families[index]->general != config->kernel)
        index++;
    return (struct rk_problem){.family = rk_families[index]};
}

char *rk_object_name(const struct rk_target *target, const struct rk_problem *problem, const struct rk_config *config,
                     const struct rk_code *code, char name[RK_NAME_BYTES]) {
    const struct rk_problem served = problem ? *problem : general_problem(config);
    snprintf(name, RK_NAME_BYTES, "%s-%d/objects/%.100s-%016" PRIx64 "-%016" PRIx64 ".bin", target->arch->name,
             target->units, served.family->name, rk_hash(&code->abi, sizeof code->abi, rk_build_hash(&served, config)),
             code->object);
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
    return strncmp(slash + 1, CUSTOM_PREFIX, strlen(CUSTOM_PREFIX)) == 0 && suffix && strcmp(suffix, ".json") == 0;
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

static bool holds(const char *path, const struct rk_text *bytes) {
    struct rk_text found = {0};
    bool same = rk_file_read(path, bytes->length, &found, NULL) && found.length == bytes->length &&
                memcmp(found.data, bytes->data, found.length) == 0;
    rk_text_free(&found);
    return same;
}

/* Leaves a file that has these bytes alone, and so spares the wait for the disk and the rebuild of what depends on it.
 */
static bool update(const char *folder, const char *name, const struct rk_text *bytes, rocke_error *error) {
    char path[PATH_MAX];
    return make_path(folder, name, path, error) &&
           (holds(path, bytes) || rk_file_replace(path, bytes->data, bytes->length, true, error));
}

bool rk_folder_add_object(const char *folder, const struct rk_target *target, const struct rk_problem *problem,
                          const struct rk_config *config, const char *from, const char *compiler, struct rk_code *code,
                          rocke_error *error) {
    *code = (struct rk_code){.abi = config->kernel->abi};
    snprintf(code->compiler, sizeof code->compiler, "%s", compiler);
    struct rk_text image = {0};
    char name[RK_NAME_BYTES];
    bool added = rk_source_hash(config->kernel, target->arch, &code->source, error) &&
                 rk_file_read(from, RK_OBJECT_BYTES, &image, error);
    if (added) {
        code->object = rk_hash(image.data, image.length, 0);
        added = update(folder, rk_object_name(target, problem, config, code, name), &image, error);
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

/* True if the file is one of the family's code objects, and the table does not name its hash. */
static bool is_orphan(const char *file, const struct rk_table *table) {
    size_t prefix = strlen(table->family->name);
    char build[RK_HASH_TEXT], object[RK_HASH_TEXT];
    int length = 0;
    uint64_t hash;
    if (strncmp(file, table->family->name, prefix) != 0 ||
        sscanf(file + prefix, "-%16[0-9a-f]-%16[0-9a-f].bin%n", build, object, &length) != 2 || !length ||
        file[prefix + (size_t)length] || !rk_hash_parse(object, &hash) || hash == table->general.object)
        return false;
    for (size_t index = 0; index < rk_table_size(table); index++)
        if (rk_table_at(table, index)->code.object == hash)
            return false;
    return true;
}

/* A file that cannot be removed only wastes space. */
static void remove_orphans(const char *folder, const struct rk_table *table) {
    char path[PATH_MAX];
    DIR *objects = rk_path(path, NULL, "%s/%s-%d/objects", folder, table->target.arch->name, table->target.units)
                       ? opendir(path)
                       : NULL;
    if (!objects)
        return;
    int descriptor = dirfd(objects);
    for (const struct dirent *entry = readdir(objects); entry && descriptor >= 0; entry = readdir(objects))
        if (is_orphan(entry->d_name, table))
            unlinkat(descriptor, entry->d_name, 0);
    closedir(objects);
}

bool rk_folder_write_table(const char *folder, struct rk_table *table, rocke_error *error) {
    struct rk_text text = {0};
    char name[RK_NAME_BYTES];
    bool written = rk_table_format(table, &text, error) &&
                   update(folder, rk_table_name(table->family, &table->target, name), &text, error);
    rk_text_free(&text);
    if (written)
        remove_orphans(folder, table);
    return written;
}

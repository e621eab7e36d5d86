/* Reads and writes the compile cache, and compiles in this process. */
#include "tuner/compile/entries.h"

#include "kernels/source.h"
#include "library/base/hash.h"
#include "tuner/cache.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FORMAT = 1, ENTRY_LIMIT = 1 << 16 };

static bool object_path(const char *cache, const struct rk_arch *arch, uint64_t hash, char path[PATH_MAX],
                        rocke_error *error) {
    static const char *const extensions[] = {[RK_CPU] = "so", [RK_AMD] = "hsaco", [RK_NVIDIA] = "cubin"};
    return rk_path(path, error, "%s/%s/%016" PRIx64 ".%s", cache, arch->name, hash, extensions[arch->vendor]);
}

bool rk_entry_result(const struct rk_entry *entry, const char *cache, const struct rk_arch *arch,
                     struct rk_object *object, rocke_error *error) {
    object->path[0] = '\0';
    object->hash = entry->hash;
    object->resources = entry->resources;
    object->cached = entry->cached;
    memcpy(object->compiler, entry->compiler, sizeof object->compiler);
    if (entry->failure.status != ROCKE_OK)
        return rk_fail(error, entry->failure.status, "%s", entry->failure.message);
    return object_path(cache, arch, entry->hash, object->path, error);
}

bool rk_object_read(const struct rk_object *object, struct rk_text *image, rocke_error *error) {
    size_t start = image->length;
    return rk_file_read(object->path, RK_OBJECT_LIMIT, image, error) &&
           (rk_hash(image->data + start, image->length - start, 0) == object->hash ||
            rk_fail(error, ROCKE_BAD_INPUT, "%s: the code object is damaged", object->path));
}

static bool parse_entry(json_t *json, struct rk_entry *entry) {
    struct rk_resources *resources = &entry->resources;
    int format;
    const char *compiler, *object, *failure;
    if (json_unpack(json, "{si ss ss ss sF s[iiii]}", "format", &format, "compiler", &compiler, "object", &object,
                    "failure", &failure, "time_limit", &entry->time_limit, "resources", &resources->registers,
                    &resources->lds_bytes, &resources->scratch_bytes, &resources->spills) != 0)
        return false;
    snprintf(entry->compiler, sizeof entry->compiler, "%s", compiler);
    rk_error_set(&entry->failure, *failure ? ROCKE_REJECTED : ROCKE_OK, "%s", failure);
    return format == FORMAT && rk_hash_parse(object, &entry->hash);
}

static bool read_entry(const struct rk_builder *builder, const struct rk_arch *arch, const char *path,
                       struct rk_entry *entry) {
    struct rk_text text = {0};
    struct rk_entry stored = {.cached = true};
    json_t *json = rk_file_read(path, ENTRY_LIMIT, &text, NULL) ? json_loadb(text.data, text.length, 0, NULL) : NULL;
    bool usable = json && parse_entry(json, &stored);
    json_decref(json);
    struct rk_object object;
    if (usable && stored.failure.status == ROCKE_OK)
        usable = rk_entry_result(&stored, builder->cache, arch, &object, NULL) && rk_object_read(&object, &text, NULL);
    else if (usable && builder->build && stored.time_limit > 0)
        usable = builder->time_limit <= stored.time_limit;
    rk_text_free(&text);
    if (usable)
        *entry = stored;
    return usable;
}

static bool write_entry(const char *path, const struct rk_entry *entry, rocke_error *error) {
    const struct rk_resources *resources = &entry->resources;
    char hash[RK_HASH_TEXT];
    json_t *json =
        json_pack("{si ss ss ss sf s[iiii]}", "format", FORMAT, "compiler", entry->compiler, "object",
                  rk_hash_format(entry->hash, hash), "failure", entry->failure.message, "time_limit", entry->time_limit,
                  "resources", resources->registers, resources->lds_bytes, resources->scratch_bytes, resources->spills);
    /* A compiler's message that is not UTF-8 cannot be stored, and is made again next time. */
    char *text = json_dumps(json, JSON_COMPACT);
    bool written = !text || rk_file_replace(path, text, strlen(text), false, error);
    free(text);
    json_decref(json);
    return written;
}

struct entry_paths {
    char any[PATH_MAX], exact[PATH_MAX];
};

static bool store(const char *cache, const struct rk_arch *arch, const struct entry_paths *paths,
                  const struct rk_text *image, const struct rk_entry *entry, rocke_error *error) {
    char path[PATH_MAX];
    bool built = entry->failure.status == ROCKE_OK;
    if (!rk_path(path, error, "%s/%s", cache, arch->name) || (access(path, F_OK) != 0 && !rk_folder_make(path, error)))
        return false;
    if (built && !(object_path(cache, arch, entry->hash, path, error) &&
                   rk_file_replace(path, image->data, image->length, false, error)))
        return false;
    if ((built || access(paths->any, F_OK) != 0) && !write_entry(paths->any, entry, error))
        return false;
    return write_entry(paths->exact, entry, error);
}

static uint64_t compiler_key(const struct rk_compiler *compiler) {
    uint64_t key = rk_hash(compiler->identity, strlen(compiler->identity), 0);
    return rk_hash(compiler->options, (size_t)compiler->option_count * RK_OPTION_TEXT, key);
}

static void get_for_source(const struct rk_builder *builder, const struct rk_arch *arch, const struct rk_text *source,
                           struct rk_entry *entry) {
    rocke_error *error = &entry->failure;
    struct entry_paths paths;
    uint64_t key =
        rk_hash(source->data, source->length, rk_hash(arch->compiler_target, strlen(arch->compiler_target), 0));
    if (!rk_path(paths.any, error, "%s/%s/%016" PRIx64 ".json", builder->cache, arch->name, key))
        return;
    if (!builder->build) {
        if (!read_entry(builder, arch, paths.any, entry))
            rk_error_set(error, ROCKE_UNAVAILABLE, "%s lacks a code object for %s; make it with --build-only",
                         builder->cache, arch->name);
        return;
    }
    const struct rk_compiler *compiler = rk_compiler_find(arch, error);
    if (!compiler ||
        !rk_path(paths.exact, error, "%s/%s/%016" PRIx64 "-%016" PRIx64 ".json", builder->cache, arch->name, key,
                 compiler_key(compiler)) ||
        read_entry(builder, arch, paths.exact, entry))
        return;
    struct rk_build build = {0};
    builder->build(builder->context, compiler, source->data, &build, entry);
    memcpy(entry->compiler, compiler->identity, sizeof entry->compiler);
    entry->resources = build.resources;
    entry->hash = rk_hash(build.image.data, build.image.length, 0);
    if (error->status == ROCKE_OK || (error->status == ROCKE_REJECTED && !entry->fleeting))
        store(builder->cache, arch, &paths, &build.image, entry, error);
    rk_build_free(&build);
}

void rk_entry_get(const struct rk_builder *builder, const struct rk_problem *problem, const struct rk_config *config,
                  const struct rk_arch *arch, struct rk_entry *entry) {
    *entry = (struct rk_entry){0};
    struct rk_text source = {0};
    if (rk_source_write(problem, config, arch, &source, &entry->failure))
        get_for_source(builder, arch, &source, entry);
    rk_text_free(&source);
}

static void build_here(void *context, const struct rk_compiler *compiler, const char *source, struct rk_build *build,
                       struct rk_entry *entry) {
    (void)context;
    rk_compiler_run(compiler, source, build, &entry->failure);
    entry->fleeting = build->interrupted;
}

static bool get_object(bool may_build, const struct rk_problem *problem, const struct rk_config *config,
                       const struct rk_arch *arch, struct rk_object *object, rocke_error *error) {
    char cache[PATH_MAX];
    if (!rk_cache_folder(cache, error))
        return false;
    struct rk_entry entry;
    rk_entry_get(&(struct rk_builder){may_build ? build_here : NULL, NULL, INFINITY, cache}, problem, config, arch,
                 &entry);
    return rk_entry_result(&entry, cache, arch, object, error);
}

bool rk_compile(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                struct rk_object *object, rocke_error *error) {
    return get_object(true, problem, config, arch, object, error);
}

bool rk_compile_cached(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                       struct rk_object *object, rocke_error *error) {
    return get_object(false, problem, config, arch, object, error);
}

/* Reads and writes the compile cache, and compiles in this process. */
#include "tuner/compile/entries.h"

#include "core/base/hash.h"
#include "core/base/text.h"
#include "kernels/source.h"
#include "tuner/compile/headers.h"
#include "tuner/system/cache.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The format is part of every key, so entries of another are never found. */
enum { FORMAT = 2, ENTRY_LIMIT = 1 << 16 };

static bool object_path(const char *cache, const struct rk_arch *arch, uint64_t hash, char path[PATH_MAX],
                        rocke_error *error) {
    static const char *const extensions[] = {[RK_CPU] = "so", [RK_AMD] = "hsaco", [RK_NVIDIA] = "cubin"};
    return rk_path(path, error, "%s/%s/%016" PRIx64 ".%s", cache, arch->name, hash, extensions[arch->vendor]);
}

bool rk_cache_entry_result(const struct rk_cache_entry *entry, const char *cache, const struct rk_arch *arch,
                           struct rk_object *object, rocke_error *error) {
    object->path[0] = '\0';
    object->hash = entry->hash;
    object->resources = entry->resources;
    object->cached = entry->cached;
    object->lasting = entry->lasting;
    memcpy(object->compiler, entry->compiler, sizeof object->compiler);
    if (entry->failure.status != ROCKE_OK)
        return rk_fail_as(error, &entry->failure);
    return object_path(cache, arch, entry->hash, object->path, error);
}

bool rk_object_read(const struct rk_object *object, struct rk_text *image, rocke_error *error) {
    size_t start = image->length;
    return rk_file_read(object->path, RK_OBJECT_LIMIT, image, error) &&
           (rk_hash(image->data + start, image->length - start, 0) == object->hash ||
            rk_fail(error, ROCKE_BAD_INPUT, "%s: the code object is damaged", object->path));
}

static bool parse_entry(json_t *json, struct rk_cache_entry *entry) {
    struct rk_resources *resources = &entry->resources;
    const char *compiler, *object, *failure;
    if (json_unpack(json, "{ss ss ss s[iiii]}", "compiler", &compiler, "object", &object, "failure", &failure,
                    "resources", &resources->registers, &resources->lds_bytes, &resources->scratch_bytes,
                    &resources->spills) != 0)
        return false;
    rk_copy_string(entry->compiler, compiler);
    entry->lasting = *failure;
    rk_error_set(&entry->failure, *failure ? ROCKE_REJECTED : ROCKE_OK, "%s", failure);
    return rk_hash_parse(object, &entry->hash);
}

/* One source's place in the cache. */
struct slot {
    const char *cache;
    const struct rk_arch *arch;
    uint64_t source, own_headers; /* The latter is the hash of those that are found without a compiler. */
};

/* `variant` is the key of a compiler, the slot's own headers, or 0. */
static bool entry_path(const struct slot *slot, uint64_t variant, char path[PATH_MAX], rocke_error *error) {
    return rk_path(path, error, "%s/%s/%016" PRIx64 "-%016" PRIx64 ".json", slot->cache, slot->arch->name, slot->source,
                   variant);
}

static bool read_entry(const struct slot *slot, uint64_t variant, struct rk_cache_entry *entry) {
    char path[PATH_MAX];
    struct rk_text text = {0};
    struct rk_cache_entry stored = {.cached = true};
    bool found = entry_path(slot, variant, path, NULL) && rk_file_read(path, ENTRY_LIMIT, &text, NULL);
    json_t *json = found ? json_loadb(text.data, text.length, 0, NULL) : NULL;
    bool usable = json && parse_entry(json, &stored);
    json_decref(json);
    struct rk_object object;
    if (usable && stored.failure.status == ROCKE_OK)
        usable = rk_cache_entry_result(&stored, slot->cache, slot->arch, &object, NULL) &&
                 rk_object_read(&object, &text, NULL);
    rk_text_free(&text);
    if (usable)
        *entry = stored;
    return usable;
}

/* A failure never overwrites a stored entry. */
static bool write_entry(const struct slot *slot, uint64_t variant, const struct rk_cache_entry *entry,
                        rocke_error *error) {
    const struct rk_resources *resources = &entry->resources;
    char path[PATH_MAX], hash[RK_HASH_TEXT];
    if (entry->lasting && read_entry(slot, variant, &(struct rk_cache_entry){0}))
        return true;
    json_t *json = json_pack("{ss ss ss s[iiii]}", "compiler", entry->compiler, "object",
                             rk_hash_format(entry->hash, hash), "failure", entry->failure.message, "resources",
                             resources->registers, resources->lds_bytes, resources->scratch_bytes, resources->spills);
    /* A compiler's message that is not UTF-8 cannot be stored, and is made again next time. */
    char *text = json_dumps(json, JSON_COMPACT);
    bool written =
        !text || (entry_path(slot, variant, path, error) && rk_file_replace(path, text, strlen(text), false, error));
    free(text);
    json_decref(json);
    return written;
}

static bool write_latest(const struct slot *slot, const struct rk_cache_entry *entry, rocke_error *error) {
    return write_entry(slot, 0, entry, error) &&
           (!slot->own_headers || write_entry(slot, slot->own_headers, entry, error));
}

static bool write_object(const struct slot *slot, const struct rk_text *image, const struct rk_cache_entry *entry,
                         rocke_error *error) {
    char path[PATH_MAX];
    return rk_path(path, error, "%s/%s", slot->cache, slot->arch->name) &&
           (access(path, F_OK) == 0 || rk_folder_make(path, error)) &&
           (entry->lasting || (object_path(slot->cache, slot->arch, entry->hash, path, error) &&
                               rk_file_replace(path, image->data, image->length, false, error)));
}

/* Tries again after a failure, unless it was a time-out or an error in the source. If the failure recurs, compiling an
 * empty source shows whether the compiler works at all. */
static void build_with_retry(const struct rk_builder *builder, const struct rk_compiler *compiler, const char *source,
                             struct rk_build *build, struct rk_cache_entry *entry) {
    rocke_error *error = &entry->failure, control = {0};
    for (int attempt = 0; attempt < 2 && !build->timed_out; attempt++) {
        rk_build_free(build);
        *error = (rocke_error){0};
        builder->build(builder->context, compiler, source, build, error);
        entry->lasting = error->status == ROCKE_REJECTED && rk_compiler_blames_source(error->message);
        if (error->status == ROCKE_OK || entry->lasting)
            return;
    }
    rk_build_free(build);
    if (error->status == ROCKE_REJECTED)
        builder->build(builder->context, compiler, "typedef int nothing;\n", build, &control);
    else
        control = *error;
    if (control.status != ROCKE_OK)
        rk_error_set(error, ROCKE_UNAVAILABLE, "%s cannot build for %s: %s", compiler->identity, compiler->target,
                     control.message);
}

static void find_or_build(const struct rk_builder *builder, const struct slot *slot, const struct rk_family *family,
                          const struct rk_kernel *kernel, const char *source, struct rk_cache_entry *entry) {
    const struct rk_compiler *compiler = rk_compiler_find(slot->arch, &entry->failure);
    if (!compiler)
        return;
    char identity[RK_COMPILER_TEXT];
    rk_compiler_identify(compiler, family, kernel, identity);
    uint64_t key =
        rk_hash(compiler->options, (size_t)compiler->option_count * RK_OPTION_TEXT, rk_hash_string(identity, 0));
    if (read_entry(slot, key, entry)) {
        if (strcmp(identity, compiler->identity) != 0) /* A header may have changed, and changed back. */
            write_latest(slot, entry, NULL);
        return;
    }
    struct rk_build build = {0};
    build_with_retry(builder, compiler, source, &build, entry);
    entry->resources = build.resources;
    entry->hash = rk_hash(build.image.data, build.image.length, 0);
    rk_compiler_identify(compiler, family, kernel, entry->compiler);
    rocke_error cause;
    if (strcmp(identity, entry->compiler) != 0)
        rk_error_set(&entry->failure, ROCKE_UNAVAILABLE, "a header changed while %s was being compiled", kernel->name);
    else if ((entry->failure.status == ROCKE_OK || entry->lasting) &&
             !(write_object(slot, &build.image, entry, &cause) && write_latest(slot, entry, &cause) &&
               write_entry(slot, key, entry, &cause)))
        rk_error_set(&entry->failure, ROCKE_UNAVAILABLE, "%s", cause.message);
    rk_build_free(&build);
}

void rk_cache_entry_get(const struct rk_builder *builder, const struct rk_problem *problem,
                        const struct rk_config *config, const struct rk_arch *arch, struct rk_cache_entry *entry) {
    *entry = (struct rk_cache_entry){0};
    const struct rk_family *family = problem ? problem->family : NULL;
    struct rk_text source = {0};
    if (rk_source_write(problem, config, arch, &source, &entry->failure)) {
        uint64_t target = rk_hash_string(arch->compiler_target, FORMAT);
        const struct slot slot = {builder->cache, arch, rk_hash(source.data, source.length, target),
                                  rk_headers_hash(family, config->kernel, arch->vendor, NULL)};
        if (builder->build)
            find_or_build(builder, &slot, family, config->kernel, source.data, entry);
        else if (!read_entry(&slot, slot.own_headers, entry))
            rk_error_set(&entry->failure, ROCKE_UNAVAILABLE, "%s lacks a code object for %s; make it with --build-only",
                         builder->cache, arch->name);
    }
    rk_text_free(&source);
}

static void build_here(void *context, const struct rk_compiler *compiler, const char *source, struct rk_build *build,
                       rocke_error *error) {
    (void)context;
    rk_compiler_run(compiler, source, build, error);
}

static bool get_object(bool may_build, const struct rk_problem *problem, const struct rk_config *config,
                       const struct rk_arch *arch, struct rk_object *object, rocke_error *error) {
    char cache[PATH_MAX];
    if (!rk_cache_folder(cache, error))
        return false;
    struct rk_cache_entry entry;
    rk_cache_entry_get(&(struct rk_builder){may_build ? build_here : NULL, NULL, cache}, problem, config, arch, &entry);
    return rk_cache_entry_result(&entry, cache, arch, object, error);
}

bool rk_compile(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                struct rk_object *object, rocke_error *error) {
    return get_object(true, problem, config, arch, object, error);
}

bool rk_compile_cached(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                       struct rk_object *object, rocke_error *error) {
    return get_object(false, problem, config, arch, object, error);
}

/* Writes macros and expands includes. */
#include "kernels/source.h"

#include "core/base/embedded.h"
#include "core/base/hash.h"
#include "kernels/tokens.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { MAX_FILES = 64, MAX_PATH = 128 };

struct expansion {
    enum rk_vendor vendor;
    const char *seen[MAX_FILES];
    int seen_count;
    struct rk_text *source;
};

void rk_source_define(struct rk_text *source, const char *prefix, const char *name, const char *suffix, int64_t value) {
    size_t start = source->length + strlen("#define ");
    rk_text_printf(source, "#define %s%s%s %" PRId64 "\n", prefix, name, suffix, value);
    for (size_t at = start; at < source->length; at++)
        source->data[at] = (char)toupper((unsigned char)source->data[at]);
}

void rk_source_define_macros(struct rk_text *source, const void *values, const struct rk_size *sizes) {
    for (; sizes->name; sizes++)
        rk_source_define(source, "", sizes->name, "", rk_size_in(values, sizes));
}

void rk_source_define_constants(struct rk_text *source, const void *values, const struct rk_size *sizes) {
    for (; sizes->name; sizes++)
        rk_text_printf(source, "static constexpr int %s = %d;\n", sizes->name, rk_size_in(values, sizes));
}

void rk_source_define_field(struct rk_text *source, const struct rk_field *field, int64_t value) {
    if (!(field->flags & RK_COMPILED))
        return;
    if (field->kind == RK_SHAPE) {
        rk_source_define(source, "", field->name, "_M", RK_SHAPE_M(value));
        rk_source_define(source, "", field->name, "_N", RK_SHAPE_N(value));
        rk_source_define(source, "", field->name, "_K", RK_SHAPE_K(value));
    } else {
        rk_source_define(source, "", field->name, "", value);
    }
}

static void define_arch(struct rk_text *source, const struct rk_arch *arch) {
    for (enum rk_vendor vendor = RK_CPU; vendor <= RK_NVIDIA; vendor++)
        rk_source_define(source, "RK_ON_", rk_vendor_names[vendor], "", vendor == arch->vendor);
    const char *name;
    json_t *fact;
    json_object_foreach((json_t *)arch->facts, name, fact) {
        if (json_is_integer(fact) || json_is_boolean(fact))
            rk_source_define(source, "ARCH_", name, "", rk_arch_fact(arch, name));
    }
    for (int dtype = 1; dtype < RK_DTYPE_COUNT; dtype++)
        rk_source_define(source, "TYPE_", rk_dtype_names[dtype], "", dtype);
}

/* True, with the file's path, if the line includes one of ours. */
static bool is_include(const char *line, enum rk_vendor vendor, char path[MAX_PATH]) {
    static const char directive[] = "#include \"", placeholder[] = "VENDOR";
    if (strncmp(line, directive, strlen(directive)) != 0)
        return false;
    const char *start = strchr(line, '"') + 1;
    int length = (int)strcspn(start, "\"\n");
    const char *mark = memmem(start, (size_t)length, placeholder, strlen(placeholder));
    const char *after = mark ? mark + strlen(placeholder) : start + length;
    snprintf(path, MAX_PATH, "%.*s%s%.*s", mark ? (int)(mark - start) : length, start,
             mark ? rk_vendor_names[vendor] : "", (int)(start + length - after), after);
    return true;
}

static bool expand(struct expansion *expansion, const char *path, rocke_error *error) {
    static const char once[] = "#pragma once";
    const char *text = rk_embedded(path);
    if (!text)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s: no such kernel source", path);
    for (int index = 0; index < expansion->seen_count; index++)
        if (expansion->seen[index] == text)
            return true;
    if (expansion->seen_count == MAX_FILES)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s: a kernel may include %d files at most", path, MAX_FILES);
    expansion->seen[expansion->seen_count++] = text;
    rk_text_printf(expansion->source, "#line 1 \"%s\"\n", path);
    for (int number = 1; *text; number++) {
        size_t length = strcspn(text, "\n");
        length += text[length] == '\n';
        char included[MAX_PATH];
        if (strncmp(text, once, strlen(once)) == 0) /* Compilers warn of it outside a header. */
            rk_text_append(expansion->source, "\n", 1);
        else if (!is_include(text, expansion->vendor, included))
            rk_text_append(expansion->source, text, length);
        else if (expand(expansion, included, error))
            rk_text_printf(expansion->source, "#line %d \"%s\"\n", number + 1, path);
        else
            return false;
        text += length;
    }
    return !expansion->source->failed || rk_out_of_memory(error);
}

static bool write_body(const struct rk_kernel *kernel, const struct rk_arch *arch, struct rk_text *source,
                       rocke_error *error) {
    if (kernel->source)
        return expand(&(struct expansion){.vendor = arch->vendor, .source = source}, kernel->source, error);
    const char *text = kernel->text[arch->vendor];
    if (!text)
        return rk_fail(error, ROCKE_UNAVAILABLE, "kernel %s has no source for %s", kernel->name, arch->name);
    rk_text_append(source, text, strlen(text));
    return !source->failed || rk_out_of_memory(error);
}

static void define_kernel(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                          struct rk_text *source) {
    const struct rk_kernel *kernel = config->kernel;
    struct rk_problem compiled;
    if (rk_code_class(problem, config)) {
        compiled = rk_problem_as_compiled(problem, config);
        problem = &compiled;
        for (int index = 0; index < problem->family->field_count; index++)
            rk_source_define_field(source, &problem->family->fields[index], problem->value[index]);
    }
    for (int index = 0; index < kernel->parameter_count; index++)
        rk_source_define_field(source, &kernel->parameters[index], config->value[index]);
    if (kernel->define)
        kernel->define(problem, config, arch, source);
}

bool rk_source_write(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                     struct rk_text *source, rocke_error *error) {
    const struct rk_kernel *kernel = config->kernel;
    define_arch(source, arch);
    define_kernel(problem, config, arch, source);
    return write_body(kernel, arch, source, error);
}

/* Hashes that were worked out before. An entry that two threads wrote at once fails its check, and so is a miss. */
static struct known_hash {
    _Atomic uint64_t hash, check;
} known_hashes[1 << 14];

static struct known_hash *place_of(uint64_t key) {
    return &known_hashes[key % (sizeof known_hashes / sizeof *known_hashes)];
}

static uint64_t recall(uint64_t key) {
    uint64_t hash = place_of(key)->hash;
    return (hash ^ place_of(key)->check) == key ? hash : 0;
}

/* Frees the text. Without a seed, which means that an earlier part failed, the result is 0. */
static uint64_t hash_and_remember(uint64_t key, struct rk_text *text, uint64_t seed) {
    uint64_t hash = seed && !text->failed ? rk_hash_tokens(rk_text_string(text), seed) : 0;
    rk_text_free(text);
    place_of(key)->hash = hash;
    place_of(key)->check = hash ^ key;
    return hash;
}

/* Of the part that is the same for all problems and configurations, which is most of it. */
static uint64_t hash_body(const struct rk_kernel *kernel, const struct rk_arch *arch) {
    const void *const owners[] = {kernel, arch};
    uint64_t key = rk_hash(owners, sizeof owners, 0), hash = recall(key);
    struct rk_text text = {0};
    if (hash)
        return hash;
    define_arch(&text, arch);
    text.failed |= !write_body(kernel, arch, &text, NULL);
    return hash_and_remember(key, &text, kernel->contract ? kernel->contract : (uint64_t)kernel->abi + 1);
}

uint64_t rk_source_hash(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch) {
    uint64_t key = rk_hash(config, sizeof *config, (uintptr_t)arch + rk_code_class(problem, config));
    uint64_t hash = recall(key);
    struct rk_text macros = {0};
    if (hash)
        return hash;
    define_kernel(problem, config, arch, &macros);
    return hash_and_remember(key, &macros, hash_body(config->kernel, arch));
}

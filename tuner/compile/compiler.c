/* Chooses the compiler for an arch, and does what all of them share. */
#include "tuner/compile/compiler.h"

#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/device/loader.h"
#include "tuner/compile/headers.h"
#include "tuner/compile/metadata.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct backend {
    bool (*find)(struct rk_compiler *compiler, rocke_error *error);
    bool (*run)(const struct rk_compiler *compiler, const char *source, struct rk_build *build, rocke_error *error);
} backends[] = {[RK_CLANG] = {rk_clang_find, rk_clang_run},
                [RK_COMGR] = {rk_comgr_find, rk_comgr_run},
                [RK_NVRTC] = {rk_nvrtc_find, rk_nvrtc_run}};

void rk_compiler_add_options(struct rk_compiler *compiler, const char *format, ...) {
    char text[sizeof compiler->options], *rest;
    rk_format_arguments(text, sizeof text, format);
    for (char *word = strtok_r(text, " ", &rest); word && compiler->option_count < RK_MAX_OPTIONS;
         word = strtok_r(NULL, " ", &rest))
        snprintf(compiler->options[compiler->option_count++], RK_OPTION_TEXT, "%s", word);
}

void rk_compiler_name_library(struct rk_compiler *compiler, const char *name, int major, int minor, void *library) {
    /* The ELF headers at the start hold the size of every segment, and the build ID. */
    char start[4096];
    FILE *file = fopen(rk_library_path(library), "rbe");
    size_t length = file ? fread(start, 1, sizeof start, file) : 0;
    if (file)
        fclose(file);
    snprintf(compiler->identity, sizeof compiler->identity, "%s %d.%d (%08x)", name, major, minor,
             (unsigned)rk_hash(start, length, 0));
}

static bool try_backend(enum rk_compiler_kind kind, const struct rk_arch *arch, struct rk_compiler *compiler,
                        rocke_error *error) {
    *compiler = (struct rk_compiler){.kind = kind, .vendor = arch->vendor};
    rk_copy_string(compiler->target, arch->compiler_target);
    /* Every ROCm 6 loads version 5; only generic targets need 6. A CUID would hash temporary paths into the code. */
    if (arch->vendor == RK_AMD)
        rk_compiler_add_options(compiler,
                                "-O3 -std=c++17 -w -nogpuinc -nogpulib -fuse-cuid=none -mcode-object-version=%d",
                                strstr(arch->compiler_target, "generic") ? 6 : 5);
    return backends[kind].find(compiler, error);
}

static bool choose_for_amd(const struct rk_arch *arch, struct rk_compiler *compiler, rocke_error *error) {
    const char *wanted = getenv("ROCKE_AMD_COMPILER");
    if (wanted && *wanted) {
        if (strcmp(wanted, "clang") != 0 && strcmp(wanted, "comgr") != 0)
            return rk_fail(error, ROCKE_BAD_INPUT, "ROCKE_AMD_COMPILER is '%.64s', but must be comgr or clang", wanted);
        return try_backend(strcmp(wanted, "clang") == 0 ? RK_CLANG : RK_COMGR, arch, compiler, error);
    }
    rocke_error no_comgr;
    return try_backend(RK_COMGR, arch, compiler, &no_comgr) || try_backend(RK_CLANG, arch, compiler, error) ||
           rk_fail(error, error->status, "%s (and %s)", error->message, no_comgr.message);
}

static bool choose(const struct rk_arch *arch, struct rk_compiler *compiler, rocke_error *error) {
    if (arch->vendor == RK_AMD ? choose_for_amd(arch, compiler, error)
                               : try_backend(arch->vendor == RK_CPU ? RK_CLANG : RK_NVRTC, arch, compiler, error))
        return true;
    return error->status != ROCKE_BAD_INPUT &&
           rk_fail(error, ROCKE_UNAVAILABLE, "no compiler for %s: %s", arch->name, error->message);
}

const struct rk_compiler *rk_compiler_find(const struct rk_arch *arch, rocke_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct search {
        bool done, found;
        struct rk_compiler compiler;
        rocke_error error;
    } searches[RK_CATALOG_CAPACITY];
    struct search *search = &searches[arch->index];
    pthread_mutex_lock(&lock);
    if (!search->done) {
        search->found = choose(arch, &search->compiler, &search->error);
        search->done = true;
    }
    pthread_mutex_unlock(&lock);
    if (!search->found && error)
        *error = search->error;
    return search->found ? &search->compiler : NULL;
}

bool rk_compiler_identity(const struct rk_arch *arch, char identity[RK_COMPILER_TEXT], rocke_error *error) {
    const struct rk_compiler *compiler = rk_compiler_find(arch, error);
    if (compiler)
        memcpy(identity, compiler->identity, RK_COMPILER_TEXT);
    return compiler;
}

void rk_compiler_identify(const struct rk_compiler *compiler, const struct rk_family *family,
                          const struct rk_kernel *kernel, char identity[RK_COMPILER_TEXT]) {
    uint64_t headers = rk_headers_hash(family, kernel, compiler->vendor, compiler->folders);
    snprintf(identity, RK_COMPILER_TEXT, headers ? "%.64s" RK_WITH_HEADERS "%016" PRIx64 : "%s", compiler->identity,
             headers);
}

bool rk_compiler_identity_for(const struct rk_family *family, const struct rk_arch *arch,
                              char identity[RK_COMPILER_TEXT], rocke_error *error) {
    const struct rk_compiler *compiler = rk_compiler_find(arch, error);
    if (compiler)
        rk_compiler_identify(compiler, family, family->kernels[0], identity);
    return compiler;
}

/* An error at a line of the source, in clang's form or NVRTC's, or a limit of the arch. A header that cannot be read is
 * a "fatal" or "catastrophic" error, and a symbol may be missing from the machine's libraries: neither is here. */
bool rk_compiler_blames_source(const char *message) {
    static const char *const patterns[] = {"*:[0-9]*:[0-9]*: error: *", "*([0-9]*): error: *",
                                           "*#error directive*",        "ptxas*, line [0-9]*",
                                           "*error*exceeds limit*",     "ptxas*uses too much*"};
    for (int index = 0; index < RK_COUNT(patterns); index++)
        if (fnmatch(patterns[index], message, 0) == 0)
            return true;
    return false;
}

/* Sets the error to the line that has the first of the signs, if any has one. */
static bool quote(const char *text, const char *const *signs, rocke_status status, rocke_error *error) {
    for (; text && *signs; signs++) {
        const char *line = strstr(text, *signs);
        if (!line)
            continue;
        while (line > text && line[-1] != '\n')
            line--;
        rk_error_set(error, status, "%.*s", (int)rk_min((int64_t)strcspn(line, "\n"), 600), line);
        return true;
    }
    return false;
}

bool rk_compiler_refused(const struct rk_text *log, const char *otherwise, rocke_error *error) {
    static const char *const errors[] = {"undefined reference", "error:", "error ", "ERROR:", "fatal ",
                                         "Assertion",           NULL};
    /* Signs of a fault of the machine: messages of strerror, strsignal and allocators. */
    static const char *const faults[] = {"No space left",
                                         "quota exceeded",
                                         "File too large",
                                         "File size limit",
                                         "Input/output error",
                                         "Too many open files",
                                         "temporarily unavailable",
                                         "allocate memory",
                                         "ut of memory",
                                         "OUT_OF_MEMORY",
                                         "bad_alloc",
                                         "memory exhausted",
                                         "allocation failure",
                                         "loading shared libraries",
                                         "Killed",
                                         "Terminated",
                                         "Interrupt",
                                         "Hangup",
                                         "CPU time limit",
                                         NULL};
    rocke_error found;
    if (!quote(log->data, errors, ROCKE_REJECTED, &found))
        rk_error_set(&found, ROCKE_REJECTED, "%s", otherwise);
    if (!rk_compiler_blames_source(found.message) && !quote(otherwise, faults, ROCKE_UNAVAILABLE, &found))
        quote(log->data, faults, ROCKE_UNAVAILABLE, &found);
    return rk_fail_as(error, &found);
}

static void raise_to(int *most, int value) {
    *most = (int)rk_max(*most, value);
}

static bool read_amd_resources(struct rk_build *build, rocke_error *error) {
    json_t *metadata = rk_metadata_read(build->image.data, build->image.length, error), *kernel;
    if (!metadata)
        return rk_fail(error, ROCKE_REJECTED, "the compiler's output has no kernel metadata");
    size_t index;
    json_array_foreach(json_object_get(metadata, "amdhsa.kernels"), index, kernel) {
        const struct rk_resources own = rk_metadata_resources(kernel);
        raise_to(&build->resources.registers, own.registers);
        raise_to(&build->resources.lds_bytes, own.lds_bytes);
        raise_to(&build->resources.scratch_bytes, own.scratch_bytes);
        raise_to(&build->resources.spills, own.spills);
    }
    json_decref(metadata);
    return true;
}

bool rk_compiler_run(const struct rk_compiler *compiler, const char *source, struct rk_build *build,
                     rocke_error *error) {
    return backends[compiler->kind].run(compiler, source, build, error) &&
           (!build->image.failed || rk_out_of_memory(error)) &&
           (compiler->vendor != RK_AMD || read_amd_resources(build, error));
}

void rk_build_free(struct rk_build *build) {
    rk_text_free(&build->image);
    rk_text_free(&build->log);
    *build = (struct rk_build){0};
}

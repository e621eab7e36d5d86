/* AMD's code object manager, API 2.6 and later, loaded at run time. Its types are restated from amd_comgr.h. */
#include "core/base/numbers.h"
#include "core/device/loader.h"
#include "tuner/compile/compiler.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SOURCE = 1, LOG = 5, EXECUTABLE = 8, STAGES = 3 };

/* Version 3 renumbered these. The stages: source to bitcode, bitcode to relocatable, relocatable to executable. */
enum { NEWEST_KNOWN = 3 };
static const struct numbering {
    int hip, stages[STAGES];
} numberings[] = {[2] = {4, {2, 6, 9}}, [NEWEST_KNOWN] = {3, {2, 4, 7}}};

typedef struct {
    uint64_t number;
} handle;

#define FUNCTIONS(X)                                                                                               \
    X(void, get_version, amd_comgr_get_version, size_t *major, size_t *minor)                                      \
    X(int, get_isa_count, amd_comgr_get_isa_count, size_t *count)                                                  \
    X(int, get_isa_name, amd_comgr_get_isa_name, size_t index, const char **name)                                  \
    X(int, create_data, amd_comgr_create_data, int kind, handle *data)                                             \
    X(int, release_data, amd_comgr_release_data, handle data)                                                      \
    X(int, set_data, amd_comgr_set_data, handle data, size_t size, const char *bytes)                              \
    X(int, set_data_name, amd_comgr_set_data_name, handle data, const char *name)                                  \
    X(int, get_data, amd_comgr_get_data, handle data, size_t *size, char *bytes)                                   \
    X(int, create_data_set, amd_comgr_create_data_set, handle *set)                                                \
    X(int, destroy_data_set, amd_comgr_destroy_data_set, handle set)                                               \
    X(int, data_set_add, amd_comgr_data_set_add, handle set, handle data)                                          \
    X(int, action_data_count, amd_comgr_action_data_count, handle set, int kind, size_t *count)                    \
    X(int, action_data_get_data, amd_comgr_action_data_get_data, handle set, int kind, size_t index, handle *data) \
    X(int, create_action_info, amd_comgr_create_action_info, handle *info)                                         \
    X(int, destroy_action_info, amd_comgr_destroy_action_info, handle info)                                        \
    X(int, action_info_set_isa_name, amd_comgr_action_info_set_isa_name, handle info, const char *name)            \
    X(int, action_info_set_language, amd_comgr_action_info_set_language, handle info, int language)                \
    X(int, action_info_set_logging, amd_comgr_action_info_set_logging, handle info, bool logging)                  \
    X(int, action_info_set_option_list, amd_comgr_action_info_set_option_list, handle info, const char *options[], \
      size_t count)                                                                                                \
    X(int, do_action, amd_comgr_do_action, int action, handle info, handle input, handle result)
RK_IMPORT(comgr, FUNCTIONS);

static const char isa_prefix[] = RK_ISA_PREFIX;
static void *library;
static size_t major, minor;
static const struct numbering *numbering;
static rocke_error load_error;

static void load_once(void) {
    static const char *const names[] = {"libamd_comgr.so.4", "libamd_comgr.so.3", "libamd_comgr.so.2",
                                        "libamd_comgr.so", NULL};
    library = rk_library_open(RK_AMD, names, &load_error);
    if (!library || !rk_library_bind(library, symbols, &comgr, &load_error))
        return;
    comgr.get_version(&major, &minor);
    /* Before 2.6, in ROCm 6.0, a second build in one process aborts. */
    if (major > 2 || (major == 2 && minor >= 6))
        numbering = &numberings[major < NEWEST_KNOWN ? major : NEWEST_KNOWN];
    else
        rk_error_set(&load_error, ROCKE_UNAVAILABLE, "COMGR is %zu.%zu, not 2.6 or later", major, minor);
}

static bool load(rocke_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return load_error.status == ROCKE_OK || rk_fail(error, ROCKE_UNAVAILABLE, "%s", load_error.message);
}

void *rk_comgr_library(rocke_error *error) {
    return load(error) ? library : NULL;
}

/* A later version has the numbers of the newest that we know, unless it has changed them again. A trial tells. */
static bool passes_trial(const struct rk_compiler *compiler, rocke_error *error) {
    struct rk_build build = {0};
    bool built = rk_compiler_run(compiler, "extern \"C\" __attribute__((global)) void trial() {}", &build, error);
    rk_build_free(&build);
    return built || rk_fail(error, ROCKE_UNAVAILABLE, "COMGR %zu.%zu does not work as version %d does: %s", major,
                            minor, NEWEST_KNOWN, error->message);
}

bool rk_comgr_find(struct rk_compiler *compiler, rocke_error *error) {
    if (!load(error))
        return false;
    rk_compiler_name_library(compiler, "COMGR", (int)major, (int)minor, library);
    /* It does not say where it looks for headers: in clang's usual folders, and in ROCm's. */
    const char *root = getenv("ROCM_PATH");
    rk_path(compiler->folders, NULL, "/usr/local/include:/usr/include:%s/include", root && *root ? root : "/opt/rocm");
    size_t count = 0;
    comgr.get_isa_count(&count);
    for (size_t index = 0; index < count; index++) {
        const char *name;
        if (comgr.get_isa_name(index, &name) == 0 && rk_starts_with(name, isa_prefix) &&
            strcmp(name + strlen(isa_prefix), compiler->target) == 0)
            return major <= NEWEST_KNOWN || passes_trial(compiler, error);
    }
    return rk_fail(error, ROCKE_UNAVAILABLE, "COMGR %zu.%zu does not know %s", major, minor, compiler->target);
}

/* Appends all of the set's data of one kind. */
static void collect(handle set, int kind, struct rk_text *text) {
    size_t count = 0, size;
    comgr.action_data_count(set, kind, &count);
    handle data;
    for (size_t index = 0; index < count && comgr.action_data_get_data(set, kind, index, &data) == 0; index++) {
        char *bytes = comgr.get_data(data, &size, NULL) == 0 ? malloc(size + 1) : NULL;
        if (bytes && comgr.get_data(data, &size, bytes) == 0)
            rk_text_append(text, bytes, size);
        else
            text->failed = true;
        free(bytes);
        comgr.release_data(data);
    }
}

static bool add_source(handle set, const char *source) {
    handle data;
    if (comgr.create_data(SOURCE, &data) != 0)
        return false;
    bool added = comgr.set_data(data, strlen(source), source) == 0 && comgr.set_data_name(data, "kernel.hip") == 0 &&
                 comgr.data_set_add(set, data) == 0;
    comgr.release_data(data);
    return added;
}

static bool run_stages(const struct rk_compiler *compiler, handle info, const handle sets[STAGES + 1],
                       struct rk_build *build, rocke_error *error) {
    const char *options[RK_MAX_OPTIONS];
    for (int index = 0; index < compiler->option_count; index++)
        options[index] = compiler->options[index];
    for (int stage = 0; stage < STAGES; stage++) {
        /* The linker takes none of the compiler's options. */
        size_t count = stage == STAGES - 1 ? 0 : (size_t)compiler->option_count;
        if (comgr.action_info_set_option_list(info, options, count) != 0 ||
            comgr.do_action(numbering->stages[stage], info, sets[stage], sets[stage + 1]) != 0) {
            collect(sets[stage + 1], LOG, &build->log);
            return rk_compiler_refused(&build->log, "COMGR failed without a message", error);
        }
    }
    collect(sets[STAGES], EXECUTABLE, &build->image);
    return true;
}

bool rk_comgr_run(const struct rk_compiler *compiler, const char *source, struct rk_build *build, rocke_error *error) {
    if (!load(error))
        return false;
    char isa[sizeof isa_prefix + RK_TARGET_TEXT];
    snprintf(isa, sizeof isa, "%s%s", isa_prefix, compiler->target);
    handle info, sets[STAGES + 1];
    if (comgr.create_action_info(&info) != 0)
        return rk_out_of_memory(error);
    int made = 0;
    while (made < RK_COUNT(sets) && comgr.create_data_set(&sets[made]) == 0)
        made++;
    bool ready = made == RK_COUNT(sets) && add_source(sets[0], source) &&
                 comgr.action_info_set_isa_name(info, isa) == 0 && comgr.action_info_set_logging(info, true) == 0 &&
                 comgr.action_info_set_language(info, numbering->hip) == 0;
    bool built = ready ? run_stages(compiler, info, sets, build, error)
                       : rk_fail(error, ROCKE_UNAVAILABLE, "COMGR cannot set up a build for %s", isa);
    while (made)
        comgr.destroy_data_set(sets[--made]);
    comgr.destroy_action_info(info);
    return built;
}

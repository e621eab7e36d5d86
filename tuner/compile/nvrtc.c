/* NVIDIA's run-time compiler, loaded at run time. Its types are restated from nvrtc.h. */
#include "core/base/numbers.h"
#include "core/device/gpu.h"
#include "tuner/compile/compiler.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTIONS(X)                                                                                           \
    X(int, version, nvrtcVersion, int *major, int *minor)                                                      \
    X(const char *, error_string, nvrtcGetErrorString, int result)                                             \
    X(int, create, nvrtcCreateProgram, void **program, const char *source, const char *name, int header_count, \
      const char *const *headers, const char *const *header_names)                                             \
    X(int, destroy, nvrtcDestroyProgram, void **program)                                                       \
    X(int, compile, nvrtcCompileProgram, void *program, int option_count, const char *const *options)          \
    X(int, log_size, nvrtcGetProgramLogSize, void *program, size_t *bytes)                                     \
    X(int, log, nvrtcGetProgramLog, void *program, char *bytes)                                                \
    X(int, cubin_size, nvrtcGetCUBINSize, void *program, size_t *bytes)                                        \
    X(int, cubin, nvrtcGetCUBIN, void *program, char *bytes)
RK_IMPORT(nvrtc, FUNCTIONS);

static void *library;
static int major, minor, driver_major;
static char include_option[PATH_MAX];
static rocke_error load_error;

/* The major version of CUDA that the driver is for, or 0 if there is no driver. Asking does not start it. */
static int read_driver_major(void) {
    static const struct rk_symbol symbol[] = {{"cuDriverGetVersion", 0, false}, {0}};
    int (*get_version)(int *version), version = 0;
    void *driver = rk_library_open(rk_cuda.library_folders, rk_cuda.libraries, NULL);
    bool told = driver && rk_library_bind(driver, symbol, (void *)&get_version, NULL) && get_version(&version) == 0;
    return told ? version / rk_cuda.major_version_unit : 0;
}

static void load_once(void) {
    static const char *const names[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so", NULL};
    /* A driver loads no code of a later major version, so NVRTC 12 from anywhere is better than the nearest 13. */
    if ((driver_major = read_driver_major()) == 12)
        library = rk_library_open(RK_NVIDIA, (const char *const[]){"libnvrtc.so.12", NULL}, NULL);
    if (!library && !(library = rk_library_open(RK_NVIDIA, names, &load_error))) {
        rk_error_set(&load_error, ROCKE_UNAVAILABLE, "%s; install CUDA's NVRTC, or set CUDA_HOME", load_error.message);
        return;
    }
    if (!rk_library_bind(library, symbols, &nvrtc, &load_error))
        return;
    nvrtc.version(&major, &minor);
    rk_error_set(&load_error, major >= 12 ? ROCKE_OK : ROCKE_UNAVAILABLE, "NVRTC is %d.%d, not 12 or later", major,
                 minor);
    /* NVRTC opens its builtins library by name, which fails outside the system's folders unless it is loaded first. */
    const char *path = rk_library_path(library), *slash = strrchr(path, '/');
    int length = slash ? (int)(slash - path) : 0;
    char builtins[PATH_MAX];
    if (rk_path(builtins, NULL, "%.*s/libnvrtc-builtins.so.%d.%d", length, path, major, minor))
        dlopen(builtins, RTLD_NOW);
    rk_path(include_option, NULL, "-I%.*s/../include", length, path);
}

static bool load(rocke_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return load_error.status == ROCKE_OK || rk_fail(error, ROCKE_UNAVAILABLE, "%s", load_error.message);
}

bool rk_nvrtc_find(struct rk_compiler *compiler, rocke_error *error) {
    if (!load(error))
        return false;
    if (driver_major && major > driver_major && rk_device_count(RK_NVIDIA, NULL) > 0)
        return rk_fail(
            error, ROCKE_UNAVAILABLE,
            "this driver is for CUDA %d and cannot load what NVRTC %d.%d builds; install NVRTC %d or a newer "
            "driver, or set CUDA_VISIBLE_DEVICES=-1 to build for another machine",
            driver_major, major, minor, driver_major);
    rk_compiler_name_library(compiler, "NVRTC", major, minor, library);
    rk_path(compiler->folders, NULL, "%s", include_option + strlen("-I"));
    rk_compiler_add_options(compiler, "-arch=%s -std=c++17 -default-device --ptxas-options=-v", compiler->target);
    int version = major * 100 + minor;
    if (version >= 1204)
        rk_compiler_add_options(compiler, "--minimal");
    /* NVRTC's own cache starts the driver in every worker, and a hit has no register report. */
    if (version >= 1209)
        rk_compiler_add_options(compiler, "--no-cache --frandom-seed=1");
    return true;
}

static void fetch(void *program, int (*size)(void *, size_t *), int (*get)(void *, char *), struct rk_text *text) {
    size_t length;
    char *bytes = size(program, &length) == 0 ? malloc(length + 1) : NULL;
    if (bytes && get(program, bytes) == 0)
        rk_text_append(text, bytes, length);
    else
        text->failed = true;
    free(bytes);
}

/* The largest number that stands before `label` in the report of ptxas. */
static int largest_before(const char *log, const char *label) {
    int64_t largest = 0;
    for (const char *at = log ? strstr(log, label) : NULL; at; at = strstr(at + 1, label)) {
        const char *digits = at;
        while (digits > log && digits[-1] >= '0' && digits[-1] <= '9')
            digits--;
        largest = rk_max(largest, strtol(digits, NULL, 10));
    }
    return (int)largest;
}

bool rk_nvrtc_run(const struct rk_compiler *compiler, const char *source, struct rk_build *build, rocke_error *error) {
    if (!load(error))
        return false;
    const char *options[RK_MAX_OPTIONS + 1] = {include_option};
    for (int index = 0; index < compiler->option_count; index++)
        options[index + 1] = compiler->options[index];
    void *program;
    int result = nvrtc.create(&program, source, "kernel.cu", 0, NULL, NULL);
    if (result != 0)
        return rk_fail(error, ROCKE_UNAVAILABLE, "nvrtcCreateProgram: %s", nvrtc.error_string(result));
    result = nvrtc.compile(program, compiler->option_count + 1, options);
    fetch(program, nvrtc.log_size, nvrtc.log, &build->log);
    if (result == 0)
        fetch(program, nvrtc.cubin_size, nvrtc.cubin, &build->image);
    nvrtc.destroy(&program);
    const char *log = build->log.data;
    build->resources = (struct rk_resources){.registers = largest_before(log, " registers"),
                                             .lds_bytes = largest_before(log, " bytes smem"),
                                             .scratch_bytes = largest_before(log, " bytes stack frame"),
                                             .spills = largest_before(log, " bytes spill stores")};
    return result == 0 || rk_compiler_refused(&build->log, nvrtc.error_string(result), error);
}

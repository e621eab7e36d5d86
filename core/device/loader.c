/* Opens vendors' libraries and binds their symbols. */
#include "core/device/loader.h"

#include "core/base/files.h"
#include "core/base/numbers.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OPEN_FLAGS = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE };

struct search {
    const char *const *names;
    rocke_error broken; /* The first library that is there and does not load. */
};

static void *open_file(struct search *search, const char *file) {
    void *library = dlopen(file, OPEN_FLAGS);
    const char *cause = library ? NULL : dlerror();
    /* The message starts with what is at fault. That is the bare name only if the system has no such library. */
    bool is_absent = !cause || (!strchr(file, '/') && rk_starts_with(cause, file) && cause[strlen(file)] == ':');
    if (!is_absent && search->broken.status == ROCKE_OK)
        rk_error_set(&search->broken, ROCKE_DEVICE_FAULT, "cannot load %s: %s", file, cause);
    return library;
}

static void *open_in_system(struct search *search, const char *unused) {
    (void)unused;
    void *library = NULL;
    for (const char *const *name = search->names; *name && !library; name++)
        library = open_file(search, *name);
    return library;
}

static void *open_under(struct search *search, const char *root) {
    static const char *const folders[] = {"lib", "lib64", NULL};
    void *library = NULL;
    char path[PATH_MAX];
    for (const char *const *name = search->names; *name && !library; name++)
        for (const char *const *folder = folders; *folder && !library; folder++)
            if (rk_path(path, NULL, "%s/%s/%s", root, *folder, *name) && access(path, F_OK) == 0)
                library = open_file(search, path);
    return library;
}

static void *open_under_variable(struct search *search, const char *variable) {
    const char *root = secure_getenv(variable);
    return root && *root ? open_under(search, root) : NULL;
}

/* In the packages that match, of each Python prefix whose bin folder is on the PATH. */
static void *open_in_wheels(struct search *search, const char *packages) {
    void *library = NULL;
    for (const char *folder = secure_getenv("PATH"); folder && *folder && !library; folder += *folder == ':') {
        int length = (int)strcspn(folder, ":");
        char pattern[PATH_MAX];
        glob_t found = {0};
        if (*folder == '/' && rk_path(pattern, NULL, "%.*s/../lib/python3*/*-packages/%s", length, folder, packages))
            glob(pattern, 0, NULL, &found);
        for (size_t index = 0; index < found.gl_pathc && !library; index++)
            library = open_under(search, found.gl_pathv[index]);
        globfree(&found);
        folder += length;
    }
    return library;
}

/* Where each vendor's libraries are looked for, in order. ROCm from pip comes before a distribution's, which is often
 * too old. */
static const struct place {
    enum rk_vendor vendor;
    void *(*open)(struct search *search, const char *where);
    const char *where;
} places[] = {
    {RK_CPU, open_in_system, NULL},
    {RK_AMD, open_under_variable, "ROCM_PATH"},
    {RK_AMD, open_under, "/opt/rocm"},
    {RK_AMD, open_in_wheels, "_rocm_sdk_*"},
    {RK_AMD, open_in_system, NULL},
    {RK_NVIDIA, open_under_variable, "CUDA_HOME"},
    {RK_NVIDIA, open_under_variable, "CUDA_PATH"},
    {RK_NVIDIA, open_under, "/usr/local/cuda"},
    {RK_NVIDIA, open_in_system, NULL},
    {RK_NVIDIA, open_in_wheels, "nvidia/*"},
};

void *rk_library_open(enum rk_vendor vendor, const char *const *names, rocke_error *error) {
    static const char *const advice[] = {[RK_CPU] = "",
                                         [RK_AMD] = "; if ROCm is not in /opt/rocm, set ROCM_PATH",
                                         [RK_NVIDIA] = "; if CUDA is not in /usr/local/cuda, set CUDA_HOME"};
    struct search search = {.names = names};
    void *library = NULL;
    for (const char *const *name = names; *name && !library; name++)
        library = dlopen(*name, OPEN_FLAGS | RTLD_NOLOAD);
    for (const struct place *place = places; place < places + RK_COUNT(places) && !library; place++)
        if (place->vendor == vendor)
            library = place->open(&search, place->where);
    if (library)
        return library;
    if (search.broken.status != ROCKE_OK)
        rk_error_set(error, search.broken.status, "%s", search.broken.message);
    else
        rk_error_set(error, ROCKE_UNAVAILABLE, "%.*s.so was not found%s", (int)strcspn(*names, "."), *names,
                     advice[vendor]);
    return NULL;
}

bool rk_library_bind(void *library, const struct rk_symbol *symbols, void *functions, rocke_error *error) {
    for (const struct rk_symbol *symbol = symbols; symbol->name; symbol++) {
        void *address = dlsym(library, symbol->name);
        if (!address && !symbol->optional)
            return rk_fail(error, ROCKE_UNAVAILABLE, "%s has no %s", rk_library_path(library), symbol->name);
        memcpy((char *)functions + symbol->offset, (const void *)&address, sizeof address);
    }
    return true;
}

const char *rk_library_path(void *library) {
    struct link_map *map = NULL;
    return library && dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) == 0 && map ? map->l_name : "a library";
}

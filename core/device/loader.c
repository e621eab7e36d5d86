/* Opens vendors' libraries and binds their symbols. */
#include "core/device/loader.h"

#include "core/base/files.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OPEN_FLAGS = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE };

/* Where vendors install: the folder that a variable names, or a fixed one. */
static const struct root {
    enum rk_vendor vendor;
    const char *variable, *folder;
} roots[] = {
    {RK_AMD, "ROCM_PATH", NULL},    {RK_AMD, NULL, "/opt/rocm"},          {RK_NVIDIA, "CUDA_HOME", NULL},
    {RK_NVIDIA, "CUDA_PATH", NULL}, {RK_NVIDIA, NULL, "/usr/local/cuda"},
};

static void *open_by_name(const char *const *names, int flags) {
    void *library = NULL;
    for (; *names && !library; names++)
        library = dlopen(*names, flags);
    return library;
}

/* Keeps in `broken` the first file that is there and does not load. */
static void *open_under(const char *root, const char *const *names, rocke_error *broken) {
    static const char *const folders[] = {"lib", "lib64", NULL};
    for (; *names; names++) {
        for (const char *const *folder = folders; *folder; folder++) {
            char path[PATH_MAX];
            if (!rk_path(path, NULL, "%s/%s/%s", root, *folder, *names) || access(path, F_OK) != 0)
                continue;
            void *library = dlopen(path, OPEN_FLAGS);
            if (library)
                return library;
            if (broken->status == ROCKE_OK)
                rk_error_set(broken, ROCKE_DEVICE_FAULT, "cannot load %s: %s", path, dlerror());
        }
    }
    return NULL;
}

void *rk_library_open(enum rk_vendor vendor, const char *const *names, rocke_error *error) {
    static const char *const advice[] = {[RK_CPU] = "",
                                         [RK_AMD] = "; if ROCm is not in /opt/rocm, set ROCM_PATH",
                                         [RK_NVIDIA] = "; if CUDA is not in /usr/local/cuda, set CUDA_HOME"};
    rocke_error broken = {0};
    void *library = open_by_name(names, OPEN_FLAGS | RTLD_NOLOAD);
    for (const struct root *root = roots; root < roots + sizeof roots / sizeof *roots && !library; root++) {
        const char *folder = root->variable ? secure_getenv(root->variable) : root->folder;
        if (root->vendor == vendor && folder && *folder)
            library = open_under(folder, names, &broken);
    }
    if (!library)
        library = open_by_name(names, OPEN_FLAGS);
    if (library)
        return library;
    if (broken.status != ROCKE_OK)
        rk_error_set(error, broken.status, "%s", broken.message);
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

/* Finds the cache folder. */
#include "tuner/system/cache.h"

#include <stdlib.h>

bool rk_cache_folder(char path[PATH_MAX], rocke_error *error) {
    static const struct {
        const char *variable, *below;
    } places[] = {
        {"ROCKE_CACHE", ""}, {"XDG_CACHE_HOME", "/rocke-tune/objects"}, {"HOME", "/.cache/rocke-tune/objects"}};
    for (size_t index = 0; index < sizeof places / sizeof *places; index++) {
        const char *root = getenv(places[index].variable);
        if (root && *root)
            return rk_path(path, error, "%s%s", root, places[index].below) &&
                   (rk_folder_make(path, error) || rk_fail_in(error, "the compile cache, which ROCKE_CACHE moves"));
    }
    return rk_fail(error, ROCKE_UNAVAILABLE, "there is no home folder for the compile cache; set ROCKE_CACHE");
}

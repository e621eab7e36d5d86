/* Packs and unpacks bundles. Numbers are little-endian, as on every host that has a device we support. */
#include "library/tables/bundle.h"

#include "core/base/hash.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char magic[8] = {'R', 'O', 'C', 'K', 'E', 'B', 'N', 'D'};

struct header {
    char magic[sizeof magic];
    uint64_t format;
    uint64_t hash; /* Of all that follows: for each file its length, its name and a zero, its bytes and a zero. */
};

static int compare_files(const void *left, const void *right) {
    return strcmp(((const struct rk_bundle_file *)left)->name, ((const struct rk_bundle_file *)right)->name);
}

bool rk_bundle_pack(rk_bundle_files *files, struct rk_text *bundle, rocke_error *error) {
    if (files->count)
        qsort(files->items, files->count, sizeof *files->items, compare_files);
    struct header header = {.format = RK_BUNDLE_FORMAT};
    rk_text_append(bundle, &header, sizeof header);
    for (size_t index = 0; index < files->count; index++) {
        const struct rk_bundle_file *file = &files->items[index];
        if (index && compare_files(file - 1, file) == 0)
            continue;
        uint64_t length = file->bytes.length;
        rk_text_append(bundle, &length, sizeof length);
        rk_text_append(bundle, file->name, strlen(file->name) + 1);
        rk_text_append(bundle, file->bytes.data, file->bytes.length);
        rk_text_append(bundle, "", 1);
    }
    if (bundle->failed)
        return rk_out_of_memory(error);
    if (bundle->length > RK_BUNDLE_BYTES)
        return rk_fail(error, ROCKE_BAD_INPUT, "the bundle would pass the limit of %d bytes", RK_BUNDLE_BYTES);
    memcpy(header.magic, magic, sizeof magic);
    header.hash = rk_hash(bundle->data + sizeof header, bundle->length - sizeof header, 0);
    memcpy(bundle->data, &header, sizeof header);
    return true;
}

/* Reads the file at *at and moves past it. */
static bool next_file(const char **at, const char *end, struct rk_bundle_file *file) {
    uint64_t length;
    if ((size_t)(end - *at) <= sizeof length)
        return false;
    memcpy(&length, *at, sizeof length);
    file->name = *at + sizeof length;
    const char *zero = memchr(file->name, '\0', (size_t)(end - file->name));
    if (!zero || length >= (size_t)(end - zero - 1) || zero[1 + length])
        return false;
    file->bytes = (struct rk_bytes){zero + 1, length};
    *at = zero + length + 2;
    return true;
}

bool rk_bundle_unpack(struct rk_bytes bundle, rk_bundle_files *files, rocke_error *error) {
    struct header header;
    if (bundle.length < sizeof header || memcmp(bundle.data, magic, sizeof magic) != 0)
        return rk_fail(error, ROCKE_BAD_INPUT, "neither a results folder nor a bundle made by rocke-tune bundle");
    memcpy(&header, bundle.data, sizeof header);
    if (header.format > RK_BUNDLE_FORMAT)
        return rk_fail(error, ROCKE_UNAVAILABLE, "the bundle has format %" PRIu64 ", and this release reads up to %d",
                       header.format, RK_BUNDLE_FORMAT);
    const char *at = bundle.data + sizeof header, *end = bundle.data + bundle.length;
    if (!header.format || header.hash != rk_hash(at, (size_t)(end - at), 0))
        return rk_fail(error, ROCKE_BAD_INPUT, "the bundle is damaged or cut short: it does not match its hash");
    while (at < end) {
        struct rk_bundle_file *file = rk_array_add(files);
        if (!file)
            return rk_out_of_memory(error);
        if (!next_file(&at, end, file) || (files->count > 1 && compare_files(file - 1, file) >= 0))
            return rk_fail(error, ROCKE_BAD_INPUT, "file %zu of the bundle is malformed", files->count);
    }
    return true;
}

struct rk_bytes rk_bundle_find(const rk_bundle_files *files, const char *name) {
    const struct rk_bundle_file key = {.name = name};
    const struct rk_bundle_file *file =
        files->count ? bsearch(&key, files->items, files->count, sizeof key, compare_files) : NULL;
    return file ? file->bytes : (struct rk_bytes){0};
}

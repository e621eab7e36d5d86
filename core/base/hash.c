/* Hashes with xxHash, inlined so that librocke does not link it. */
#include "core/base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t rk_hash(const void *bytes, size_t length, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes, length, seed);
}

uint64_t rk_hash_string(const char *string, uint64_t seed) {
    return string ? rk_hash(string, strlen(string), seed) : seed;
}

char *rk_hash_format(uint64_t hash, char text[RK_HASH_TEXT]) {
    snprintf(text, RK_HASH_TEXT, "%016" PRIx64, hash);
    return text;
}

bool rk_hash_parse(const char *text, uint64_t *hash) {
    if (!text || strspn(text, "0123456789abcdef") != RK_HASH_TEXT - 1 || text[RK_HASH_TEXT - 1])
        return false;
    *hash = strtoull(text, NULL, 16);
    return true;
}

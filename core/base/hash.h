/* Content hashes. They are stored in tables and journals, so the function never changes: XXH3, 64 bits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RK_HASH_TEXT = 17 };

/* Pass an earlier hash as `seed` to chain, or 0. */
uint64_t rk_hash(const void *bytes, size_t length, uint64_t seed);
uint64_t rk_hash_string(const char *string, uint64_t seed); /* NULL gives `seed`. */

/* As 16 hexadecimal digits; returns `text`. */
char *rk_hash_format(uint64_t hash, char text[RK_HASH_TEXT]);
bool rk_hash_parse(const char *text, uint64_t *hash);

/* Hashes C, CUDA or HIP source by what a compiler makes of it. */
#pragma once

#include <stdint.h>

/* Equal for texts that differ only in comments, spacing and #line directives. Pass an earlier hash as `seed`, or 0. */
uint64_t rk_hash_tokens(const char *source, uint64_t seed);

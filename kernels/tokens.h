/* Hashes C, CUDA or HIP source by what a compiler makes of it. */
#ifndef RK_TOKENS_H
#define RK_TOKENS_H

#include <stdint.h>

/* Equal for texts that differ only in comments, spacing and #line directives. Pass an earlier hash as `seed`, or 0. */
uint64_t rk_hash_tokens(const char *source, uint64_t seed);

#endif

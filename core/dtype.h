/* What each element type is called and how large it is. */
#pragma once

#include <rocke/types.h>
#include <stdint.h>

enum { RK_DTYPE_COUNT = ROCKE_E8M0 + 1 };

/* Indexed by rocke_dtype and ended by NULL. */
extern const char *const rk_dtype_names[];

int rk_dtype_bits(rocke_dtype dtype);

/* The bytes that `count` packed elements take. */
int64_t rk_dtype_bytes(rocke_dtype dtype, int64_t count);

/* Letter case is ignored. ROCKE_DTYPE_DEFAULT if there is no such type. */
rocke_dtype rk_dtype_find(const char *name);

/* The two kinds of FP8, as bits of a set. */
enum { RK_FP8_OCP = 1, RK_FP8_FNUZ = 2 };

/* 0 for a type that is no FP8. */
unsigned rk_fp8_kind_of_dtype(rocke_dtype dtype);

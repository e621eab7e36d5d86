/* Assembles the self-contained text that a compiler gets for one code object. */
#pragma once

#include "core/family.h"

/* Appends the macros, then the kernel's source with each `#include "..."` replaced by that file, once. A path
 * with VENDOR in it, as in "kernels/arch/VENDOR.h", stands for the arch's own: cpu, amd or nvidia.
 *
 * The macros: RK_ON_CPU, RK_ON_AMD and RK_ON_NVIDIA, of which one is 1; ARCH_NAME for each integer or boolean fact
 * `name` that the arch has; TYPE_BF16 and so on, the numbers of rocke_dtype; and NAME for each RK_COMPILED field
 * of the parameters and, unless the kernel is the general one, of the problem. A choice is its index, and a shape gives
 * NAME_M, NAME_N and NAME_K. `problem` may be NULL for a kernel of no family. */
bool rk_source_write(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                     struct rk_text *source, rocke_error *error);

/* For a kernel's `define`: one macro, named by three parts in upper case; and a field's macros, if it is compiled. */
void rk_source_define(struct rk_text *source, const char *prefix, const char *name, const char *suffix, int64_t value);
void rk_source_define_field(struct rk_text *source, const struct rk_field *field, int64_t value);

/* Likewise: a macro in upper case for each of `sizes`; or, inside a struct, a constant for each. */
void rk_source_define_macros(struct rk_text *source, const void *values, const struct rk_size *sizes);
void rk_source_define_constants(struct rk_text *source, const void *values, const struct rk_size *sizes);

/* Identifies all that rk_source_write gives, less comments and spacing, and the kernel's ABI. It is 0 if there is no
 * source for the arch, or no memory. Thread-safe, and quick when asked again. */
uint64_t rk_source_hash(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch);

/* The headers that a user's source leaves to the compiler. They are in no source text, so they are hashed apart. */
#pragma once

#include "core/family.h"

/* Hashes every file that the kernel or its family's reference may include, directly or not. It searches the working
 * folder, CPATH and its like, and the compiler's `folders`, which colons separate. It is 0 if there are none, as for a
 * built-in kernel. With `folders`, an #include of a macro makes it differ in each process. `folders` and `family` may
 * be NULL. */
uint64_t rk_headers_hash(const struct rk_family *family, const struct rk_kernel *kernel, enum rk_vendor vendor,
                         const char *folders);

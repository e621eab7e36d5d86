/* Finds vendors' libraries at run time, so that nothing of theirs is needed to link or to start. Thread-safe. */
#pragma once

#include "core/arch/catalog.h"
#include "core/base/error.h"

#include <stddef.h>

/* One function to bind: its exported name, and the offset of its pointer in the caller's struct. */
struct rk_symbol {
    const char *name; /* NULL ends a table. */
    size_t offset;
    bool optional; /* If the library lacks it, the pointer is NULL. */
};

/* Declares `functions`, a struct of pointers to a library's functions, and `symbols`, the table that binds it. LIST(X)
 * gives X(result, member, exported name, parameters...) for each. */
#define RK_IMPORT_POINTER(result, member, name, ...) result (*member)(__VA_ARGS__);
#define RK_IMPORT_SYMBOL(result, member, name, ...) {#name, offsetof(struct imports, member), false},
#define RK_IMPORT(functions, LIST)   \
    struct imports {                 \
        LIST(RK_IMPORT_POINTER)      \
    };                               \
    static struct imports functions; \
    static const struct rk_symbol symbols[] = {LIST(RK_IMPORT_SYMBOL){0}}

/* Opens the first of `names` (file names, the preferred first, ended by NULL) that is found: one that the process has
 * already loaded, else in the vendor's folders and Python packages (none for RK_CPU) or wherever the system looks, in
 * the order that docs/devices.md gives. The library stays loaded for ever.
 *
 * The error is ROCKE_UNAVAILABLE where there is no such library, and ROCKE_DEVICE_FAULT where there is one that does
 * not load. */
void *rk_library_open(enum rk_vendor vendor, const char *const *names, rocke_error *error);

/* Fills the pointers in `functions`. The error, ROCKE_UNAVAILABLE, names the library and the missing symbol. */
bool rk_library_bind(void *library, const struct rk_symbol *symbols, void *functions, rocke_error *error);

/* The file that the library was loaded from. */
const char *rk_library_path(void *library);

/* The bundle format: named files in one checked run of bytes. docs/tables.md has the layout. */
#pragma once

#include "core/base/array.h"
#include "core/base/text.h"

enum { RK_BUNDLE_FORMAT = 1, RK_BUNDLE_BYTES = 1 << 30 /* A larger file is refused. */ };

struct rk_bytes {
    const char *data; /* NULL if there is no such file. */
    size_t length;
};

struct rk_bundle_file {
    const char *name;
    struct rk_bytes bytes;
};

typedef RK_ARRAY(struct rk_bundle_file) rk_bundle_files;

/* Sorts the files by name, and writes each name once. Equal files give equal bytes. `bundle` starts empty. */
bool rk_bundle_pack(rk_bundle_files *files, struct rk_text *bundle, rocke_error *error);

/* Checks the whole bundle and lists its files, which point into it. The caller frees the list either way. */
bool rk_bundle_unpack(struct rk_bytes bundle, rk_bundle_files *files, rocke_error *error);

/* In a list that is sorted by name; no data if there is none. */
struct rk_bytes rk_bundle_find(const rk_bundle_files *files, const char *name);

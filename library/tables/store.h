/* Where tables and code objects are read from: a results folder, or a bundle of the same files. */
#pragma once

#include "library/tables/bundle.h"
#include "library/tables/folder.h"

struct rk_store;

/* `path` is a folder or a bundle. */
struct rk_store *rk_store_open(const char *path, rocke_error *error);

/* A bundle in memory, which must outlast the store. */
struct rk_store *rk_store_open_bytes(const void *bytes, size_t length, rocke_error *error);

/* Lists a folder's tables anew. */
bool rk_store_rescan(struct rk_store *store, rocke_error *error);

/* Accepts NULL. */
void rk_store_close(struct rk_store *store);

/* NULL for a bundle. */
const char *rk_store_folder(const struct rk_store *store);

/* Its path, for messages. */
const char *rk_store_name(const struct rk_store *store);

/* The target whose tables serve a device: its own, unless the store has only those of the arch that it extends. */
struct rk_target rk_store_target_for(const struct rk_store *store, struct rk_target device);

/* Counts the targets with this arch and these units, where NULL and 0 match any, and gives the first. Unless there is
 * exactly one, `error` says what there is. */
size_t rk_store_find_target(const struct rk_store *store, const struct rk_arch *arch, int units,
                            struct rk_target *target, rocke_error *error);

/* Its tables, sorted by name. */
size_t rk_store_table_count(const struct rk_store *store);
const char *rk_store_table_name(const struct rk_store *store, size_t index);
struct rk_target rk_store_table_target(const struct rk_store *store, size_t index);
bool rk_store_table_at(struct rk_store *store, size_t index, struct rk_table *table, rocke_error *error);

/* The bytes last as long as the store. Not thread-safe. */
bool rk_store_read(struct rk_store *store, const char *name, size_t limit, struct rk_bytes *bytes, rocke_error *error);

/* The same for a row's code object, which is read once however many rows name it. One that does not match its hash is
 * an error. */
bool rk_store_object(struct rk_store *store, const struct rk_target *target, const struct rk_row *row,
                     struct rk_bytes *bytes, rocke_error *error);

/* False for a table that is JSON alone, as in a git checkout: the store has no code object that it names. */
bool rk_store_has_code(struct rk_store *store, const struct rk_table *table);

/* From now on the store also has the code object that the row names. It takes over `image`. */
bool rk_store_add_object(struct rk_store *store, const struct rk_target *target, const struct rk_row *row,
                         struct rk_text *image, rocke_error *error);

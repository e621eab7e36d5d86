/* A results folder, as librocke reads it:
 *
 *   DIR/ARCH-UNITS/FAMILY.json     a table; custom-FAMILY.json for a user's own family
 *   DIR/ARCH-UNITS/model.json      the cost model fitted on that target, if any
 *   DIR/ARCH-UNITS/objects/        the code objects of its tables
 *
 * Other files, such as journals, are passed over. A tune calls rk_folder_add_object for each winner and for the general
 * kernel, and then rk_folder_write_table. */
#pragma once

#include "core/base/files.h"
#include "library/tables/table.h"
#include "models/predict.h"

/* Larger files are refused. */
enum { RK_OBJECT_BYTES = 64 << 20 };

/* Names within a folder or a bundle; each returns `name`. An object's name holds the hash of its bytes and a hash of
 * what it was compiled for, so that a row whose parameters were edited finds no code object rather than a wrong one. */
char *rk_table_name(const struct rk_family *family, const struct rk_target *target, char name[RK_NAME_BYTES]);
char *rk_object_name(const struct rk_target *target, const struct rk_row *row, char name[RK_NAME_BYTES]);

/* Equal for the problems and configurations that one code object serves. */
uint64_t rk_build_hash(const struct rk_problem *problem, const struct rk_config *config);

/* True, with its target, if `name` is that of a table. */
bool rk_is_table_name(const char *name, struct rk_target *target);

/* Parses the table called `name` in `folder`, and checks that it says what its name does. */
bool rk_folder_parse_table(const char *folder, const char *name, const char *text, size_t length,
                           struct rk_table *table, rocke_error *error);

/* The path of the target's fitted model. With `make`, its folder is made. */
bool rk_folder_model_path(const char *folder, const struct rk_target *target, bool make, char path[PATH_MAX],
                          rocke_error *error);

/* Writes the file `name` atomically, unless it has these bytes already. */
bool rk_folder_write(const char *folder, const char *name, const void *bytes, size_t length, rocke_error *error);

/* Points the row to the code object with this hash, which was compiled from this release's source. */
void rk_row_set_code(struct rk_row *row, const struct rk_arch *arch, uint64_t object, const char *compiler);

/* The same for the code object at `from`, which it copies into the folder. */
bool rk_folder_add_object(const char *folder, const struct rk_target *target, struct rk_row *row, const char *from,
                          const char *compiler, rocke_error *error);

/* Where there is no such table, it gives an empty one for the family and target. */
bool rk_folder_read_table(const char *folder, const struct rk_family *family, const struct rk_target *target,
                          struct rk_table *table, rocke_error *error);

/* Replaces the table atomically, then removes the family's code objects that it no longer names. */
bool rk_folder_write_table(const char *folder, struct rk_table *table, rocke_error *error);

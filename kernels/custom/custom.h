/* Users' own families, built at run time from JSON (docs/own-kernel.md). They live for ever, like the built-in ones,
 * and rk_family_find knows them by name. All functions are thread-safe. */
#pragma once

#include "core/family.h"

/* Resolves `--family`: a family's name, or the path of a space file. */
const struct rk_family *rk_family_open(const char *name_or_path, rocke_error *error);

/* Makes a family from a stored `definition`, which it copies; equal definitions give the same family. If
 * rk_family_open has read a file with that family's name, the result is that one, so that stored rows go stale. */
const struct rk_family *rk_family_define(const struct json_t *definition, rocke_error *error);

/* For rk_family_find: the user's family of that name that was opened, or else defined last; NULL if there is none. */
const struct rk_family *rk_custom_find(const char *name);

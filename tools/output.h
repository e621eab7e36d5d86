/* The documents that commands write for people. */
#pragma once

#include "core/base/text.h"
#include "tools/command.h"

/* Refuses a path that is the same file as one of the `inputs`, or is part of one that is a results folder. */
bool output_check_path(const char *path, const char *const *inputs, size_t count, rocke_error *error);

/* Writes the text and frees it. A path that is one of the `inputs` is refused. A plain file is replaced atomically; a
 * link, pipe or device such as /dev/stdout is written through. */
bool output_write(const char *path, struct rk_text *text, const struct words *inputs, rocke_error *error);

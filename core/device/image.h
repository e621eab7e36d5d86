/* Checks a code object before a loader sees it. */
#pragma once

#include "core/base/error.h"

#include <stddef.h>

/* True for a 64-bit ELF file that holds all of its headers and segments. Loaders are not told an image's size, and read
 * past the end of one that was cut short. */
bool rk_image_check(const void *image, size_t bytes, rocke_error *error);

/* Finds what a symbol of an ELF file stands for. */
#pragma once

#include "core/base/text.h"

#include <stdint.h>

struct rk_symbol_bytes {
    const char *bytes;        /* Within the image. */
    uint64_t address, length; /* It ends at the next function, or with its section. */
};

/* Any image is safe to pass. */
bool rk_symbol_find(const struct rk_text *image, const char *name, struct rk_symbol_bytes *found, rocke_error *error);

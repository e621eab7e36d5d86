/* Turns one function of an AMD code object into a listing. */
#pragma once

#include "core/arch/catalog.h"
#include "core/base/text.h"

/* Appends text for rk_listing_parse. The disassembler belongs to the arch's compiler: COMGR's own, or the llvm-objdump
 * that goes with clang. Without one the error is ROCKE_UNAVAILABLE. */
bool rk_disassemble(const struct rk_text *image, const char *function, const struct rk_arch *arch,
                    struct rk_text *listing, rocke_error *error);

/* AMD machine code as text: what llvm-objdump prints, or the assembly that a compiler writes. */
#pragma once

#include "core/base/array.h"
#include "core/base/map.h"
#include "core/base/text.h"

#include <jansson.h>

#define RK_NO_INSTRUCTION SIZE_MAX

/* Where a wave goes after an instruction. */
enum rk_flow { RK_FLOW_NEXT, RK_FLOW_NEXT_OR_TARGET, RK_FLOW_TARGET, RK_FLOW_ENDS };

struct rk_instruction {
    const char *name, *operands; /* The name is in lower case. Neither has a comment. */
    size_t line;                 /* From 1. */
    enum rk_flow flow;
    size_t target; /* A branch's, as an index; RK_NO_INSTRUCTION if the listing lacks it. */
};

/* Empty when zeroed. */
struct rk_listing {
    RK_ARRAY(struct rk_instruction) code;
    json_t *metadata;    /* As from rk_metadata_parse; or NULL. */
    const char *target;  /* What .amdgcn_target says, as in "amdgcn-amd-amdhsa--gfx942"; or NULL. */
    struct rk_text text; /* It holds the strings. */
    struct rk_map labels;
};

/* Any text is safe to pass. It does not judge instructions, but refuses what only an assembler could expand, such as
 * macros. Errors start with "line N". Release the listing either way. */
bool rk_listing_parse(const char *text, struct rk_listing *listing, rocke_error *error);
void rk_listing_free(struct rk_listing *listing);

/* The index of the instruction after the label, or RK_NO_INSTRUCTION. */
size_t rk_listing_label(const struct rk_listing *listing, const char *label);

/* Suggests what a misspelt name may have meant. */
#pragma once

#include "core/base/error.h"

#include <jansson.h>

/* Start with only `word` set, offer each known name, and then refuse. */
struct rk_spelling {
    const char *word, *nearest;
    int distance;
    char known[256]; /* The first names offered, for when none is near. */
};

void rk_spelling_offer(struct rk_spelling *spelling, const char *name);

/* Sets ROCKE_BAD_INPUT, as in "unknown KIND 'WORD'; did you mean 'NAME'?", and returns false. */
bool rk_spelling_refuse(const struct rk_spelling *spelling, const char *kind, rocke_error *error);

/* Checks that `object` is one and that it has only the `keys`, which are ended by NULL. */
bool rk_spelling_check_keys(const json_t *object, const char *const *keys, rocke_error *error);

/* Compares names by edit distance. */
#include "core/base/spelling.h"

#include "core/base/numbers.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST = 64 };

/* Levenshtein's distance between the starts of two words, whatever their letter case. */
static int distance(const char *left, const char *right) {
    int row[LONGEST + 1], length = (int)strnlen(right, LONGEST);
    for (int column = 0; column <= length; column++)
        row[column] = column;
    for (int line = 0; line < LONGEST && left[line]; line++) {
        int diagonal = row[0]++;
        for (int column = 1; column <= length; column++) {
            int replaced = diagonal + (tolower((unsigned char)left[line]) != tolower((unsigned char)right[column - 1]));
            diagonal = row[column];
            row[column] = (int)rk_min(replaced, 1 + rk_min(row[column], row[column - 1]));
        }
    }
    return row[length];
}

void rk_spelling_offer(struct rk_spelling *spelling, const char *name) {
    int edits = distance(spelling->word, name);
    if (!spelling->nearest || edits < spelling->distance) {
        spelling->nearest = name;
        spelling->distance = edits;
    }
    size_t used = strlen(spelling->known), room = sizeof spelling->known - used;
    if (snprintf(spelling->known + used, room, "%s%s", used ? ", " : "", name) >= (int)room)
        memcpy(spelling->known + sizeof spelling->known - 4, "...", 4);
}

bool rk_spelling_refuse(const struct rk_spelling *spelling, const char *kind, rocke_error *error) {
    size_t length = strlen(spelling->word);
    if (spelling->nearest && (size_t)spelling->distance <= length / 4 + 1 && (size_t)spelling->distance < length)
        return rk_fail(error, ROCKE_BAD_INPUT, "unknown %s '%.64s'; did you mean '%s'?", kind, spelling->word,
                       spelling->nearest);
    return rk_fail(error, ROCKE_BAD_INPUT, "unknown %s '%.64s'; %s%s", kind, spelling->word,
                   spelling->nearest ? "use one of " : "there are none", spelling->known);
}

bool rk_spelling_check_keys(const json_t *object, const char *const *keys, rocke_error *error) {
    if (!json_is_object(object))
        return rk_fail(error, ROCKE_BAD_INPUT, "must be an object, in { and }");
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        struct rk_spelling spelling = {.word = key};
        const char *const *known = keys;
        for (; *known && strcmp(*known, key) != 0; known++)
            rk_spelling_offer(&spelling, *known);
        if (!*known)
            return rk_spelling_refuse(&spelling, "key", error);
    }
    return true;
}

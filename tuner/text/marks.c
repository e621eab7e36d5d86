/* Matches marks against the catalog's archs and AMD's other parts. */
#include "tuner/text/marks.h"

#include "core/base/spelling.h"
#include "core/base/text.h"

#include <ctype.h>

enum { NAME_TEXT = 64 };

/* Parts that marks name and the catalog does not. Each list ends with NULL. */
static const char *const gfx11_generic_parts[] = {"gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150",
                                                  "gfx1152", "gfx1153", "gfx1154", NULL};
static const char *const untuned_parts[] = {"gfx803",  "gfx900",    "gfx902",         "gfx904",  "gfx906",  "gfx908",
                                            "gfx909",  "gfx90c",    "gfx940",         "gfx941",  "gfx1010", "gfx1011",
                                            "gfx1012", "gfx1013",   "gfx1030",        "gfx1031", "gfx1032", "gfx1033",
                                            "gfx1034", "gfx1035",   "gfx1036",        "gfx1170", "gfx1171", "gfx1172",
                                            "gfx1251", "gfx1250v0", "gfx1250-strict", NULL};

/* Copies what follows "skip-", in lower case. False for any other mark. */
static bool read_name(const char *mark, char name[NAME_TEXT]) {
    static const char prefix[] = "skip-";
    if (strncasecmp(mark, prefix, strlen(prefix)) != 0)
        return false;
    mark += strlen(prefix);
    size_t length = 0;
    for (; length < NAME_TEXT - 1 && mark[length] && mark[length] != ' '; length++)
        name[length] = (char)tolower((unsigned char)mark[length]);
    name[length] = '\0';
    return true;
}

/* As in AMD's test runner, the X follows two digits at least. */
static bool names_part(const char *name, const char *part) {
    size_t length = strlen(name);
    bool is_family = rk_starts_with(name, "gfx") && length >= strlen("gfx94x") && name[length - 1] == 'x';
    return is_family ? strlen(part) >= length && strncmp(name, part, length - 1) == 0 : strcmp(name, part) == 0;
}

static bool names_any(const char *name, const char *const *parts) {
    while (*parts && !names_part(name, *parts))
        parts++;
    return *parts;
}

bool rk_mark_skips(const char *mark, const struct rk_arch *arch) {
    char name[NAME_TEXT];
    return read_name(mark, name) && (names_part(name, arch->name) || (strcmp(arch->name, "gfx11-generic") == 0 &&
                                                                      names_any(name, gfx11_generic_parts)));
}

bool rk_mark_check(const char *mark, rocke_error *error) {
    char name[NAME_TEXT];
    if (!read_name(mark, name) || names_any(name, untuned_parts))
        return true;
    struct rk_spelling spelling = {.word = name};
    for (int index = 0; index < rk_arch_count(); index++) {
        if (rk_mark_skips(mark, rk_arch_at(index)))
            return true;
        rk_spelling_offer(&spelling, rk_arch_at(index)->name);
    }
    return rk_spelling_refuse(&spelling, "arch", error);
}

/* Passes over comments and spacing, and hashes the rest a piece at a time. */
#include "kernels/tokens.h"

#include "core/base/hash.h"

#include <ctype.h>
#include <string.h>

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *line_end(const char *at) {
    while (*at && *at != '\n')
        at += starts_with(at, "\\\n") ? 2 : 1;
    return at;
}

/* Stops at a line break only if that ends a directive. */
static const char *skip_space(const char *at, bool in_directive) {
    for (;;) {
        const char *close = starts_with(at, "/*") ? strstr(at + 2, "*/") : NULL;
        if (close)
            at = close + 2;
        else if (starts_with(at, "//") || (!in_directive && starts_with(at, "#line ")))
            at = line_end(at);
        else if (starts_with(at, "\\\n"))
            at += 2;
        else if (isspace((unsigned char)*at) && !(in_directive && *at == '\n'))
            at++;
        else
            return at;
    }
}

static bool is_in_word(char letter) {
    return isalnum((unsigned char)letter) || letter == '_' || letter == '.' || letter & 0x80;
}

static const char *quote_end(const char *at) {
    char quote = *at++;
    while (*at && *at != quote && *at != '\n')
        at += at[0] == '\\' && at[1] ? 2 : 1;
    return at + (*at == quote);
}

/* A piece is a word, a literal, a run of operators or one other character. */
static const char *piece_end(const char *start) {
    const char *at = start;
    if (*at == '"' || *at == '\'')
        return quote_end(at);
    while (is_in_word(*at) || (*at == '\'' && isdigit((unsigned char)*start))) /* As in 1'000. */
        at++;
    if (at > start) /* A raw string may hold what looks like a comment, so all that follows one counts. */
        return *at == '"' && at[-1] == 'R' ? at + strlen(at) : at;
    while (*at && strchr("+-*/%&|^<>=!:#", *at) && !starts_with(at, "/*") && !starts_with(at, "//"))
        at++;
    return at > start ? at : at + 1;
}

uint64_t rk_hash_tokens(const char *source, uint64_t seed) {
    int directive_pieces = 0; /* 0 outside a directive. */
    for (const char *end = source, *start; *(start = skip_space(end, directive_pieces > 0));) {
        /* `#define F(x)` takes an argument, and `#define F (x)` does not. */
        bool opens_arguments = directive_pieces == 3 && *start == '(' && start == end;
        directive_pieces = *start == '\n' ? 0 : directive_pieces + (directive_pieces > 0 || *start == '#');
        end = piece_end(start);
        seed = rk_hash(start, (size_t)(end - start), seed + opens_arguments);
    }
    return seed;
}

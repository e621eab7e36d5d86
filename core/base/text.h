/* Comparing strings, and a buffer of text or bytes that grows. */
#pragma once

#include "core/base/error.h"

#include <stddef.h>
#include <string.h>

static inline bool rk_starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* Ignores letter case. False if either is NULL. */
static inline bool rk_same_word(const char *a, const char *b) {
    return a && b && ((*a ^ *b) & ~0x20) == 0 && strcasecmp(a, b) == 0; /* The first letters mostly decide. */
}

/* Likewise, against the words that follow. */
#define rk_is_one_of(word, ...) rk_is_listed(word, (const char *const[]){__VA_ARGS__, NULL})
bool rk_is_listed(const char *word, const char *const *list);

/* Copies a string into an array of characters, and cuts it short if it does not fit. */
#define rk_copy_string(array, string) snprintf(array, sizeof(array), "%.*s", (int)sizeof(array) - 1, string)

/* Empty when zeroed. `data` is terminated after any append. When memory runs out, `failed` is set and later appends
 * do nothing, so a caller checks once, at the end. */
struct rk_text {
    char *data;
    size_t length, capacity;
    bool failed;
};

void rk_text_append(struct rk_text *text, const void *bytes, size_t length);
RK_PRINTF(2) void rk_text_printf(struct rk_text *text, const char *format, ...);
void rk_text_free(struct rk_text *text);

/* Its data, or "" if it has none. */
static inline const char *rk_text_string(const struct rk_text *text) {
    return text->data ? text->data : "";
}

/* The text after the UTF-8 byte order mark that some editors put first. */
const char *rk_skip_byte_order_mark(const char *text);

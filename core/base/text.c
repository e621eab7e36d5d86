/* Appends to text buffers. */
#include "core/base/text.h"

#include <stdlib.h>

bool rk_is_listed(const char *word, const char *const *list) {
    while (*list && !rk_same_word(word, *list))
        list++;
    return *list != NULL;
}

static bool reserve(struct rk_text *text, size_t more) {
    if (!text->failed && text->length + more >= text->capacity) {
        size_t capacity = 2 * text->capacity + more + 128;
        char *data = realloc(text->data, capacity);
        text->failed = !data;
        if (data) {
            text->data = data;
            text->capacity = capacity;
        }
    }
    return !text->failed;
}

void rk_text_append(struct rk_text *text, const void *bytes, size_t length) {
    if (!reserve(text, length))
        return;
    if (length)
        memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void rk_text_printf(struct rk_text *text, const char *format, ...) {
    for (size_t needed = 64; reserve(text, needed);) {
        int length = rk_format_arguments(text->data + text->length, text->capacity - text->length, format);
        text->failed = length < 0;
        needed = (size_t)length;
        if (!text->failed && text->length + needed < text->capacity) {
            text->length += needed;
            return;
        }
        text->data[text->length] = '\0';
    }
}

void rk_text_free(struct rk_text *text) {
    free(text->data);
    *text = (struct rk_text){0};
}

const char *rk_skip_byte_order_mark(const char *text) {
    return strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : text;
}

/* A buffer of text or bytes that grows. */
#ifndef RK_TEXT_H
#define RK_TEXT_H

#include "core/base/error.h"

#include <stddef.h>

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

/* The text after the UTF-8 byte order mark that some editors put first. */
const char *rk_skip_byte_order_mark(const char *text);

#endif

/* Cleans and escapes text. */
#include "tuner/text/markup.h"

#include <jansson.h>
#include <string.h>

void rk_make_printable(char *text) {
    json_t *valid = json_string(text);
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at == 0x7f)
            *at = ' ';
        else if (*at > 0x7f && !valid)
            *at = '?';
        else if (at[0] == 0xc2 && at[1] < 0xa0) /* The control characters U+0080 to U+009F. */
            memset(at, ' ', 2);
        else if (at[0] == 0xef && at[1] == 0xbf && at[2] >= 0xbe) /* XML forbids U+FFFE and U+FFFF. */
            memset(at, '?', 3);
    }
    json_decref(valid);
}

/* Character references mean the same in all three languages. */
static void append_escaped(struct rk_text *text, const char *plain, const char *special) {
    struct rk_text copy = {0};
    rk_text_append(&copy, plain, strlen(plain));
    text->failed |= copy.failed;
    if (copy.failed)
        return;
    rk_make_printable(copy.data);
    for (const char *at = copy.data; *at;) {
        size_t length = strcspn(at, special);
        rk_text_append(text, at, length);
        at += length;
        if (*at)
            rk_text_printf(text, "&#%d;", *at++);
    }
    rk_text_free(&copy);
}

void rk_append_xml(struct rk_text *text, const char *plain) {
    append_escaped(text, plain, "&<>\"'");
}

void rk_append_markdown(struct rk_text *text, const char *plain) {
    append_escaped(text, plain, "&<>\\`*_[]|~#!$@:");
}

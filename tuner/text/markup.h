/* Keeps users' text as text: on a terminal, in HTML and XML, and in Markdown. */
#pragma once

#include "core/base/text.h"

/* In place: control characters become spaces, and where the text is not UTF-8 its other bytes become '?'. */
void rk_make_printable(char *text);

/* Both append printable text. The first serves for content and for attributes in double quotes. */
void rk_append_xml(struct rk_text *text, const char *plain);
void rk_append_markdown(struct rk_text *text, const char *plain);

/* Formats error messages. */
#include "core/base/error.h"

#include <string.h>

void rk_error_set(rocke_error *error, rocke_status status, const char *format, ...) {
    if (!error)
        return;
    char message[sizeof error->message]; /* The arguments may point into the old message. */
    int length = rk_format_arguments(message, sizeof message, format);
    if (length >= (int)sizeof message)
        memcpy(message + sizeof message - 4, "...", 4);
    /* Messages quote users' text, which must not break the line or drive a terminal. */
    for (char *at = message; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\177')
            *at = ' ';
    error->status = status;
    memcpy(error->message, message, strlen(message) + 1);
}

void rk_error_prefix(rocke_error *error, const char *format, ...) {
    if (!error)
        return;
    char place[sizeof error->message];
    rk_format_arguments(place, sizeof place, format);
    rk_error_set(error, error->status, "%s: %s", place, error->message);
}

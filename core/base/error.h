/* Reporting failure. A function that can fail returns false or NULL and fills its last argument. */
#pragma once

#include <rocke/types.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#define RK_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Within an RK_PRINTF function: formats its arguments, and gives what snprintf would. */
#define rk_format_arguments(buffer, capacity, format)                   \
    ({                                                                  \
        va_list arguments;                                              \
        va_start(arguments, format);                                    \
        int formatted = vsnprintf(buffer, capacity, format, arguments); \
        va_end(arguments);                                              \
        formatted;                                                      \
    })

/* Both accept a NULL `error`. A message that does not fit ends in "...". */
RK_PRINTF(3) void rk_error_set(rocke_error *error, rocke_status status, const char *format, ...);
RK_PRINTF(2) void rk_error_prefix(rocke_error *error, const char *format, ...);

/* These evaluate to false, for `return rk_fail(...)`; as macros, they let the static analyser see that. */
#define rk_fail(...) (rk_error_set(__VA_ARGS__), rk_failed())
#define rk_fail_in(...) (rk_error_prefix(__VA_ARGS__), rk_failed()) /* Puts "PLACE: " before the message. */
#define rk_fail_as(error, cause) rk_fail(error, (cause)->status, "%s", (cause)->message) /* Passes `cause` on. */
#define rk_out_of_memory(error) rk_fail(error, ROCKE_UNAVAILABLE, "out of memory")

static inline bool rk_failed(void) {
    return false;
}

/* Subcommands and their options. Each file of commands/ defines one `struct command`, listed in commands/list.c. */
#pragma once

#include "core/base/array.h"
#include "core/base/error.h"

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

enum exit_code { EXIT_FINE, EXIT_FOUND, EXIT_BAD_INPUT, EXIT_UNAVAILABLE };

struct words {
    const char **items;
    size_t count, capacity;
};

/* The kind fixes the type of the option's member in the settings. An option that is not given stays zero. */
enum option_kind {
    OPTION_FLAG,    /* bool */
    OPTION_TEXT,    /* const char * */
    OPTION_NEEDED,  /* const char *; it must be given. */
    OPTION_TEXTS,   /* struct words; it may be repeated. */
    OPTION_NATURAL, /* int64_t, 0 or more */
    OPTION_COUNT,   /* int64_t, 1 or more */
    OPTION_DTYPE,   /* rocke_dtype */
    OPTION_NUMBER   /* double, above 0 */
};

/* An option's offset, where the command's settings are a `struct settings`. */
#define AT(member) offsetof(struct settings, member)

struct command_option {
    const char *name; /* Without the dashes; NULL ends a table. */
    enum option_kind kind;
    size_t offset;           /* Of its member in the settings. */
    const char *placeholder; /* Its value in the help, as in "DIR"; NULL for a flag. */
    const char *help;
};

struct invocation {
    const void *settings;
    struct words operands; /* The words that are no options. */
    bool json;             /* --json: standard output gets one JSON value and nothing else. */
};

struct command {
    const char *name;
    const char *operands; /* For the help, as in "FILE..."; NULL if it takes none. */
    size_t least_operands, most_operands;
    const char *summary;
    const char *example; /* A whole command line. */
    const struct command_option *options;
    size_t settings_bytes;
    bool hidden; /* The command runs it as a child process; users do not. */

    /* Returns an exit code. To fail, it fills `error` and returns command_failed(error). */
    int (*run)(const struct invocation *invocation, rocke_error *error);
};

/* Ended by NULL. The one called "tune" also runs when no subcommand is named. */
extern const struct command *const commands[];

/* The exit code for an error. The caller of `run` prints its message. */
int command_failed(const rocke_error *error);

/* For a failure that did not stop the command: `code` unless that is EXIT_FINE and `failure` is set, which then becomes
 * the error. */
int command_or_failed(int code, const rocke_error *failure, rocke_error *error);

/* Prints the value on standard output, releases it and returns `code`. A NULL `value` means that memory ran out. */
int command_print_json(json_t *value, int code, rocke_error *error);

/* How a subcommand ends. */
#include "tools/command.h"

#include <stdio.h>

int command_failed(const rocke_error *error) {
    if (error->status == ROCKE_REJECTED)
        return EXIT_FOUND;
    return error->status == ROCKE_BAD_INPUT ? EXIT_BAD_INPUT : EXIT_UNAVAILABLE;
}

int command_or_failed(int code, const rocke_error *failure, rocke_error *error) {
    if (code != EXIT_FINE || failure->status == ROCKE_OK)
        return code;
    *error = *failure;
    return command_failed(error);
}

int command_print_json(json_t *value, int code, rocke_error *error) {
    if (!value) {
        (void)rk_out_of_memory(error);
        return command_failed(error);
    }
    json_dumpf(value, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(8) | JSON_ENCODE_ANY);
    putchar('\n');
    json_decref(value);
    return code;
}

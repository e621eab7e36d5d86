/* The YAML profiles of hipBLASLt and rocBLAS: a list with a mapping for each distinct call. */
#include "tuner/workload/blas.h"

#include <string.h>
#include <yaml.h>

/* Appends the keys and values of "- {...}", each ended by a zero byte. They stay text, so "transA: N" is a letter.
 * Returns what is wrong with the item, or NULL. */
static const char *read_scalars(const char *item, struct rk_text *scalars) {
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser)) {
        scalars->failed = true;
        return NULL;
    }
    yaml_parser_set_input_string(&parser, (const unsigned char *)item, strlen(item));
    bool whole = false, ended = false, flat = true;
    int depth = 0;
    for (yaml_event_t event; !whole && !ended && flat && yaml_parser_parse(&parser, &event);
         yaml_event_delete(&event)) {
        depth += event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT;
        if (event.type == YAML_SCALAR_EVENT)
            rk_text_append(scalars, event.data.scalar.value, strlen((const char *)event.data.scalar.value) + 1);
        flat = depth <= 2 && event.type != YAML_ALIAS_EVENT;
        whole = event.type == YAML_MAPPING_END_EVENT;
        ended = event.type == YAML_STREAM_END_EVENT;
    }
    yaml_parser_delete(&parser);
    if (!flat)
        return "a test suite's lists and aliases are not expanded; run it with HIPBLASLT_LOG_MASK=64 or "
               "ROCBLAS_LAYER=4, and give that log";
    return whole ? NULL : "the entry is cut off, or is not a YAML mapping";
}

bool rk_read_yaml_item(struct rk_reader *reader, const char *item) {
    const char *format = strstr(item, "rocblas_") ? "rocBLAS profile" : "hipBLASLt profile";
    if (!strstr(item, "transA") && !strstr(item, "rocblas_function") && !strstr(item, "function: matmul"))
        return false;
    struct rk_text scalars = {0};
    const char *fault = read_scalars(item, &scalars);
    struct blas_call call = {0};
    for (size_t at = 0, value; at < scalars.length; at = value + strlen(scalars.data + value) + 1) {
        value = at + strlen(scalars.data + at) + 1;
        if (value >= scalars.length)
            break;
        rk_blas_set(&call, scalars.data + at, scalars.data + value);
    }
    if (scalars.failed)
        rk_reader_out_of_memory(reader);
    else if (fault)
        rk_reader_skip_unreadable(reader, format, NULL, fault);
    else
        rk_blas_submit(reader, format, &call);
    rk_text_free(&scalars);
    return true;
}

/* Turns libyaml's events into JSON. */
#include "tuner/inspect/metadata_text.h"

#include <stdlib.h>
#include <yaml.h>

enum { MAX_DEPTH = 16 };

static json_t *scalar_to_json(const yaml_event_t *event) {
    const char *text = (const char *)event->data.scalar.value;
    char *end;
    const long long number = strtoll(text, &end, 0);
    return *text && !*end ? json_integer(number) : json_string(text);
}

static json_t *read_value(yaml_parser_t *parser, int depth, bool *is_closed);

/* Fills a list or a mapping, up to the event that closes it. */
static bool read_members(yaml_parser_t *parser, int depth, json_t *container) {
    bool is_closed = false, fine = true;
    for (json_t *member; fine && (member = read_value(parser, depth, &is_closed)); json_decref(member))
        fine = json_is_array(container) ? json_array_append(container, member) == 0
                                        : json_object_set_new(container, json_string_value(member),
                                                              read_value(parser, depth, &(bool){false})) == 0;
    return is_closed;
}

/* NULL at a fault, and where the enclosing list or mapping closes. */
static json_t *read_value(yaml_parser_t *parser, int depth, bool *is_closed) {
    yaml_event_t event;
    if (depth > MAX_DEPTH || !yaml_parser_parse(parser, &event))
        return NULL;
    const yaml_event_type_t type = event.type;
    json_t *value = type == YAML_SCALAR_EVENT           ? scalar_to_json(&event)
                    : type == YAML_SEQUENCE_START_EVENT ? json_array()
                    : type == YAML_MAPPING_START_EVENT  ? json_object()
                                                        : NULL;
    yaml_event_delete(&event);
    if (type == YAML_STREAM_START_EVENT || type == YAML_DOCUMENT_START_EVENT)
        return read_value(parser, depth, is_closed);
    *is_closed = type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT;
    if (!value || type == YAML_SCALAR_EVENT || read_members(parser, depth + 1, value))
        return value;
    json_decref(value);
    return NULL;
}

json_t *rk_metadata_parse(const char *yaml, size_t length, rocke_error *error) {
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser)) {
        (void)rk_out_of_memory(error);
        return NULL;
    }
    yaml_parser_set_input_string(&parser, (const unsigned char *)yaml, length);
    json_t *metadata = read_value(&parser, 0, &(bool){false});
    if (!json_is_array(json_object_get(metadata, "amdhsa.kernels"))) {
        rk_error_set(error, ROCKE_BAD_INPUT, "cannot read the metadata: %s",
                     parser.problem ? parser.problem : "it is no plain list of amdhsa.kernels");
        json_decref(metadata);
        metadata = NULL;
    }
    yaml_parser_delete(&parser);
    return metadata;
}

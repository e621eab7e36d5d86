/* Checks fields, and turns them into text and back. */
#include "core/field.h"

#include "core/base/spelling.h"
#include "core/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

int rk_field_find(const struct rk_field *fields, int count, const char *name) {
    for (int index = 0; index < count; index++)
        if (fields[index].name[0] == name[0] && strcmp(fields[index].name, name) == 0)
            return index;
    return -1;
}

int rk_field_look_up(const struct rk_field *fields, int count, const char *name, const char *kind, rocke_error *error) {
    int found = rk_field_find(fields, count, name);
    if (found >= 0)
        return found;
    struct rk_spelling spelling = {.word = name};
    for (int index = 0; index < count; index++)
        rk_spelling_offer(&spelling, fields[index].name);
    rk_spelling_refuse(&spelling, kind, error);
    return -1;
}

static bool is_valid(const struct rk_field *field, int64_t value) {
    if (field->kind == RK_INTEGER)
        return value >= field->minimum && value <= field->maximum;
    if (field->kind == RK_SHAPE)
        return value > 0 && value < 1000000000 && RK_SHAPE_M(value) && RK_SHAPE_N(value) && RK_SHAPE_K(value);
    for (int64_t index = 0; field->choices[index]; index++)
        if (index == value)
            return true;
    return false;
}

static bool refuse(const struct rk_field *field, const char *text, rocke_error *error) {
    if (field->kind == RK_INTEGER)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s is '%.64s', but must be a whole number from %" PRId64 " to %" PRId64,
                       field->name, text, field->minimum, field->maximum);
    if (field->kind == RK_SHAPE)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s is '%.64s', but must look like 16x16x32", field->name, text);
    struct rk_text list = {0};
    for (int index = 0; field->choices[index]; index++)
        rk_text_printf(&list, "%s%s", index ? ", " : "", field->choices[index]);
    rk_error_set(error, ROCKE_BAD_INPUT, "%s is '%.64s', but must be one of %s", field->name, text,
                 rk_text_string(&list));
    rk_text_free(&list);
    return false;
}

bool rk_field_check(const struct rk_field *field, int64_t value, rocke_error *error) {
    if (is_valid(field, value))
        return true;
    char text[RK_FIELD_TEXT];
    snprintf(text, sizeof text, "%" PRId64, value);
    return refuse(field, text, error);
}

static int64_t parse_shape(const char *text) {
    int64_t shape = 0;
    for (int part = 0; part < 3; part++) {
        char *end;
        long number = strtol(text, &end, 10);
        if (!isdigit((unsigned char)*text) || number > 999 || tolower((unsigned char)*end) != (part < 2 ? 'x' : '\0'))
            return 0;
        shape = shape * 1000 + number;
        text = end + 1;
    }
    return shape;
}

bool rk_field_parse(const struct rk_field *field, const char *text, int64_t *value, rocke_error *error) {
    int64_t parsed = 0;
    if (field->kind == RK_CHOICE) {
        while (field->choices[parsed] && strcasecmp(field->choices[parsed], text) != 0)
            parsed++;
    } else if (field->kind == RK_SHAPE) {
        parsed = parse_shape(text);
    } else {
        char *end;
        errno = 0;
        parsed = strtoll(text, &end, 10);
        if (errno || end == text || *end)
            return refuse(field, text, error);
    }
    if (!is_valid(field, parsed))
        return refuse(field, text, error);
    *value = parsed;
    return true;
}

const char *rk_field_format(const struct rk_field *field, int64_t value, char buffer[RK_FIELD_TEXT]) {
    if (field->kind == RK_CHOICE)
        return field->choices[value];
    if (field->kind == RK_SHAPE)
        snprintf(buffer, RK_FIELD_TEXT, "%dx%dx%d", RK_SHAPE_M(value), RK_SHAPE_N(value), RK_SHAPE_K(value));
    else
        snprintf(buffer, RK_FIELD_TEXT, "%" PRId64, value);
    return buffer;
}

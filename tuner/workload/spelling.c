/* How other programs and people spell element types, numbers and column names. */
#include "core/base/numbers.h"
#include "tuner/workload/reader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

/* Ours, then PyTorch's, the ROCm libraries' and cuBLASLt's. */
static const char *const dtypes[][10] = {
    {"bf16", "bf16_r", "R_16BF", "bfloat16"},
    {"fp16", "f16_r", "R_16F", "float16", "half", "f16", "h"},
    {"fp32", "f32_r", "R_32F", "float32", "float", "f32", "s"},
    {"fp64", "f64_r", "R_64F", "float64", "double", "f64", "d"},
    {"tf32", "xf32_r", "xf32"},
    {"int8", "i8_r", "R_8I", "i8"},
    {"int32", "i32_r", "R_32I", "i32"},
    {"fp8", "f8_r", "R_8F_E4M3", "float8_e4m3fn", "e4m3"},
    {"bf8", "bf8_r", "R_8F_E5M2", "float8_e5m2", "e5m2"},
    {"fp8_fnuz", "f8_fnuz_r", "R_8F_E4M3_FNUZ", "float8_e4m3fnuz"},
    {"bf8_fnuz", "bf8_fnuz_r", "R_8F_E5M2_FNUZ", "float8_e5m2fnuz"},
    {"mxfp6", "f6_r", "R_6F_E2M3"},
    {"mxbf6", "bf6_r", "R_6F_E3M2"},
    {"mxfp4", "f4_r", "R_4F_E2M1", "float4_e2m1fn_x2"},
};

static const char *const columns[][10] = {
    {"calls", "call_count", "count", "num_calls"},
    {"class", "label"},
    {"marks", "mark"},
    {"batch", "b", "batch_count"},
    {"dtype", "data_type", "datatype", "precision"},
    {"out_dtype", "outdtype"},
    {"cols", "columns"},
    {"top_k", "topk"},
};

/* The first name in the row that has `text`; else `text` itself. */
static const char *first_of_row(const char *const (*rows)[10], int count, const char *text) {
    for (int row = 0; row < count; row++)
        if (rk_is_listed(text, rows[row]))
            return rows[row][0];
    return text;
}

const char *rk_spelling_dtype(const char *text) {
    return first_of_row(dtypes, RK_COUNT(dtypes), strncasecmp(text, "torch.", 6) == 0 ? text + 6 : text);
}

bool rk_spelling_omits_fp8_kind(const char *text) {
    return rk_is_one_of(text, "f8_r", "bf8_r", "e4m3", "e5m2");
}

const char *rk_spelling_column(const char *name) {
    return first_of_row(columns, RK_COUNT(columns), name);
}

bool rk_spelling_is_true(const char *text) {
    char buffer[RK_FIELD_TEXT];
    return text && strcmp(rk_spelling_integer(text, buffer), "1") == 0;
}

/* The bytes of a separator of thousands. A dot is not one: "4.000" could be either number, so it is refused. */
static size_t separator_length(const char *text) {
    static const char *const separators[] = {",", " ", "'", "_", "\u00a0", "\u202f", "\u2019"};
    for (int index = 0; index < RK_COUNT(separators); index++) {
        size_t length = strlen(separators[index]);
        if (strncmp(text, separators[index], length) == 0 && strspn(text + length, DIGITS) == 3)
            return length;
    }
    return 0;
}

/* Only where no digit is lost: a spreadsheet shows 100352 as "1.00E+05". */
static const char *from_exponent(const char *text, char buffer[RK_FIELD_TEXT]) {
    char *end;
    double number = strtod(text, &end);
    size_t digits = strspn(text, DIGITS ".") - (strchr(text, '.') != NULL);
    if (*end || number > 1e15 || number != floor(number))
        return text;
    return (size_t)snprintf(buffer, RK_FIELD_TEXT, "%.0f", number) <= digits ? buffer : text;
}

const char *rk_spelling_integer(const char *text, char buffer[RK_FIELD_TEXT]) {
    size_t length = 0;
    while (text[length] >= '0' && text[length] <= '9')
        length++;
    if (!length)
        return rk_is_one_of(text, "true", "yes") ? "1" : rk_is_one_of(text, "false", "no") ? "0" : text;
    if (!text[length] || strlen(text) >= RK_FIELD_TEXT)
        return text;
    if (strstr(text, "E+") || strstr(text, "e+"))
        return from_exponent(text, buffer);
    memcpy(buffer, text, length);
    const char *rest = text + length;
    for (size_t first = length, gap; first <= 3 && (gap = separator_length(rest)); rest += gap + 3, length += 3)
        memcpy(buffer + length, rest + gap, 3);
    buffer[length] = '\0';
    size_t zeros = *rest == '.' || *rest == ',' ? strspn(rest + 1, "0") : 0;
    return !*rest || (zeros && zeros != 3 && !rest[1 + zeros]) ? buffer : text;
}

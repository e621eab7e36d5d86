/* Respells what a host compiler would refuse. The code's logic is left as it is. */
#include "tests/emulator/translate.h"

#include "tests/support/testing.h"

#include <regex.h>
#include <string.h>

/* A match becomes `before`, its first group if there is one, and `after`. */
static const struct rewrite {
    const char *pattern, *before, *after;
} rewrites[] = {
    {"^extern .* dynamic_shared\\[\\];", "", ""},
    {"^#define SHARED .*", "#define SHARED static", ""},
    {"^#define DEVICE .*", "#define DEVICE static inline __attribute__((always_inline))", ""},
    {"^#define LDS_ADDRESS.*", "#define LDS_ADDRESS emulated_lds_address", ""},
    {"amdgpu_([a-z_]+)\\(", "ignored_", "("},
    {"address_space\\([0-9]\\)", "", ""},
    {"__asm\\(\"llvm\\.amdgcn\\.([a-z0-9.]+)\"\\)", "__asm(\"emulated.", "\")"},
    {" __builtin_amdgcn_(mfma_[a-z0-9_]+|wmma_[a-z0-9_]+)", " (matrix_instruction{\"", "\"})"},
    {"__builtin_amdgcn_", "amdgcn_", ""},
    {"__asm__\\(\"\" : \"\\+v\"", "__asm__(\"\" : \"+m\"", ""}, /* A block of sums may not fit an x86 register. */
};

static void replace_text(struct rk_text *source, struct rk_text *result, const char *rest) {
    rk_text_append(result, rest, strlen(rest));
    assert_false(result->failed);
    rk_text_free(source);
    *source = *result;
}

static void apply(const struct rewrite *rewrite, struct rk_text *source) {
    regex_t regex;
    assert_int_equal(regcomp(&regex, rewrite->pattern, REG_EXTENDED | REG_NEWLINE), 0);
    struct rk_text result = {0};
    const char *rest = source->data;
    for (regmatch_t match[2]; regexec(&regex, rest, 2, match, REG_NOTBOL) == 0; rest += match[0].rm_eo)
        rk_text_printf(&result, "%.*s%s%.*s%s", (int)match[0].rm_so, rest, rewrite->before,
                       (int)(match[1].rm_eo - match[1].rm_so), rest + rk_max(match[1].rm_so, 0), rewrite->after);
    regfree(&regex);
    replace_text(source, &result, rest);
}

/* Turns `"text" : "=r"(a) : "r"(b) : "memory")` into `"text", operand(a), operand(b))`, and returns what follows. */
static const char *translate_operands(const char *rest, struct rk_text *result) {
    bool in_operands = false;
    for (int depth = 1; depth > 0 && *rest;) {
        size_t length = *rest == '"' ? strcspn(rest + 1, "\"") + 2 : 1;
        in_operands |= *rest == ':';
        bool dropped = depth == 1 && in_operands && strchr("\":,", *rest);
        if (!dropped)
            rk_text_append(result, rest, length);
        else if (*rest == '"' && rest[length] == '(')
            rk_text_printf(result, ", operand");
        depth += (*rest == '(') - (*rest == ')');
        rest += length;
    }
    return rest;
}

static void translate_assembly(struct rk_text *source) {
    regex_t regex;
    assert_int_equal(regcomp(&regex, "\\basm( volatile)?\\(", REG_EXTENDED), 0);
    struct rk_text result = {0};
    const char *rest = source->data;
    for (regmatch_t match; regexec(&regex, rest, 1, &match, 0) == 0;) {
        rk_text_printf(&result, "%.*sassembly(", (int)match.rm_so, rest);
        rest = translate_operands(rest + match.rm_eo, &result);
    }
    regfree(&regex);
    replace_text(source, &result, rest);
}

void emulator_translate(struct rk_text *source) {
    for (int index = 0; index < RK_COUNT(rewrites); index++)
        apply(&rewrites[index], source);
    translate_assembly(source);
}

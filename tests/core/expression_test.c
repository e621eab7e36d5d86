/* Expressions: their values, their errors, and random input. */
#include "core/expression/expression.h"

#include "kernels/gemm/gemm.h"
#include "tests/support/testing.h"

#include <inttypes.h>
#include <string.h>

static const char *const reductions[] = {"fold", "cluster", NULL};
static const struct rk_field parameters[] = {{"tile", RK_INTEGER, 0, 0, 256, NULL},
                                             {"atom", RK_SHAPE, 0, 0, 0, NULL},
                                             {"reduce", RK_CHOICE, 0, 0, 0, reductions}};
static const struct rk_kernel kernel = {.name = "test", .parameters = parameters, .parameter_count = 3};

static struct rk_scope scope;
static struct rk_problem problem;

static int make_scope(void **state) {
    (void)state;
    problem = test_problem("gemm", "{'m': 3, 'n': 50, 'k': 700, 'dtype': 'bf16'}");
    json_t *derived = json_pack("{ss ss ss}", "twice", "2 * tile", "never", "1 / (tile - 64)", "wide",
                                "dtype == 'fp32' ? 'tf32' : dtype");
    bool made = rk_scope_make(&scope, &rk_gemm, &kernel, derived, NULL);
    json_decref(derived);
    return !made;
}

static int free_scope(void **state) {
    (void)state;
    rk_scope_free(&scope);
    return 0;
}

static bool evaluate(const char *text, const char *arch, int64_t *value, rocke_error *error) {
    json_t *json = json_string_nocheck(text);
    struct rk_expression expression;
    bool compiled = rk_expression_compile(&scope, json, NULL, &expression, error);
    json_decref(json);
    if (!compiled)
        return false;
    struct rk_values values;
    rk_scope_bind(&scope, &problem, &(struct rk_config){&kernel, {64, RK_SHAPE_OF(16, 8, 32), 1}},
                  &(struct rk_target){rk_arch_find(arch), 38}, &values);
    *value = rk_expression_evaluate(&expression, &values);
    rk_expression_free(&expression);
    return true;
}

static void check(const char *text, const char *arch, int64_t expected) {
    int64_t value;
    rocke_error error;
    assert_ok(evaluate(text, arch, &value, &error), error);
    if (value != expected)
        test_fail("%s is %" PRId64 " on %s, not %" PRId64, text, value, arch, expected);
}

static void values_are_right(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int64_t value;
    } cases[] = {{"1 + 2 * 3 - 4", 3},
                 {"20 - 5 - 3", 12},
                 {"-7 / 2", -3},
                 {"-7 % 4", -3},
                 {"1 << 2 + 1", 8},
                 {"6 & 3 == 3", 0},
                 {"1 | 6 ^ 3 & 2", 5},
                 {"0 || 2 && 3", 1},
                 {"1 < 2 == 1", 1},
                 {"!0 + ~0 + 0x10 + 010", 26},
                 {"0 ? 1 : 0 ? 2 : 3", 3},
                 {"(1 ? 4 : 5) + 1", 5},
                 {"true + true + false", 2},
                 {"m * n + k + units", 888},
                 {"twice + atom.m * atom.n + atom.k", 288},
                 {"min(9, tile, 7) + max(1, 2) + abs(-4)", 13},
                 {"ceil_div(k, tile)", 11},
                 {"ceil_div(-7, 2)", -3},
                 {"round_up(n, 16)", 64},
                 {"bits(wide) + bits('fp64')", 80},
                 {"reduce == 'cluster' && 'rcr' == layout && arch.vendor == 'amd'", 1},
                 {"shape(16, 8, 32) == atom", 1},
                 {"atom != '16x8x32'", 0},
                 {"reduce == (m > 1 ? 'cluster' : 'fold')", 1},
                 {"arch.wave + arch.wgmma", 64},
                 {"0 && never", 0},
                 {"1 || 1 / 0", 1},
                 {"tile ? 2 : never", 2},
                 {"never * 0", RK_UNDEFINED},
                 {"1 % 0", RK_UNDEFINED},
                 {"9223372036854775807 + 1", RK_UNDEFINED},
                 {"1 << 63", RK_UNDEFINED},
                 {"(-9223372036854775807 - 1) / -1", RK_UNDEFINED},
                 {"1 >> -1", RK_UNDEFINED},
                 {"bits(99)", RK_UNDEFINED},
                 {"round_up(9223372036854775807, 2)", RK_UNDEFINED},
                 {"shape(1000, 1, 1)", RK_UNDEFINED}};
    for (const char *const *arch = test_archs; *arch; arch++) {
        for (int index = 0; index < RK_COUNT(cases); index++)
            check(cases[index].text, *arch, cases[index].value);
        bool is_950 = strcmp(*arch, "gfx950") == 0;
        check("arch.name == 'gfx950'", *arch, is_950);
        check("has_atom(dtype, '16x16x32')", *arch, is_950);
        check("largest_k('fp16', 32, 32) + largest_k(dtype, 5, 5)", *arch, is_950 ? 16 : 8);
    }
}

static void errors_give_the_column_and_a_fix(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"1 + tlie", "column 5: unknown name 'tlie'; did you mean 'tile'?"},
        {"arch.wav", "did you mean 'wave'?"},
        {"ceildiv(1, 2)", "did you mean 'ceil_div'?"},
        {"m > 1 and n > 1", "column 7: write &&"},
        {"not m", "write !"},
        {"m = 1", "column 3: write =="},
        {"2 ** 3", "no power"},
        {"m * 0.5", "numbers are whole"},
        {"1 < m < 4", "do not chain"},
        {"(m + 1", "column 7: expected ')' at the end"},
        {"m ? 1", "expected ':'"},
        {"", "column 1: expected a number"},
        {"dtype == bf16", "in quotes, as in 'bf16'"},
        {"reduce == 'fld'", "column 11: reduce is 'fld', but must be one of fold, cluster"},
        {"m == 'fold'", "something that has choices"},
        {"atom == 16x16x32", "goes in quotes"},
        {"atom.x", "m, n or k"},
        {"min(1)", "2 or more"},
        {"abs(1, 2)", "takes 1 argument"},
        {"99999999999999999999", "past 2^63"},
        {"dtype == 'bf16", "closing quote"}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        rocke_error error;
        assert_false(evaluate(cases[index][0], "gfx942", &(int64_t){0}, &error));
        assert_int_equal(error.status, ROCKE_BAD_INPUT);
        assert_contains(error.message, cases[index][1]);
    }
}

/* Up to the limit each of these must fit the evaluator's stack, which the sanitizer watches. */
static void nesting_is_limited(void **state) {
    (void)state;
    static const char *const forms[][2] = {
        {"(", ")"}, {"-", ""}, {"1?1:", ""}, {"largest_k(1,1,", ")"}, {"0|0^1&1==1+1*(", ")"}};
    for (int form = 0; form < RK_COUNT(forms); form++) {
        for (int depth = 1; depth <= 70; depth++) {
            struct rk_text text = {0};
            for (int level = 0; level <= 2 * depth; level++)
                rk_text_printf(&text, "%s", level == depth ? "1" : forms[form][level > depth]);
            rocke_error error;
            bool compiled = evaluate(text.data, "gfx942", &(int64_t){0}, &error);
            assert_true(compiled ? depth < 64 : depth > 7 && strstr(error.message, "nested too deeply"));
            rk_text_free(&text);
        }
    }
}

/* Writes a random tree and returns its value, worked out in 128 bits. */
static int64_t write_tree(uint64_t *seed, int depth, struct rk_text *text) {
    static const char *const signs[] = {"+", "-", "*", "/", "%", "<", "==", "&&", "||", "&", "?"};
    if (!depth || test_random(seed) % 5 == 0) {
        int64_t number = test_random_in(seed, -3, 3) * (test_random(seed) % 6 ? 1 : INT64_C(3000000000000000000));
        rk_text_printf(text, number == 3 ? "m" : "%" PRId64, number);
        return number;
    }
    int sign = (int)test_random_in(seed, 0, RK_COUNT(signs) - 1);
    rk_text_printf(text, "(");
    __int128 a = write_tree(seed, depth - 1, text);
    rk_text_printf(text, " %s ", signs[sign]);
    __int128 b = write_tree(seed, depth - 1, text), c = 0;
    if (*signs[sign] == '?') {
        rk_text_printf(text, " : ");
        c = write_tree(seed, depth - 1, text);
    }
    rk_text_printf(text, ")");
    const __int128 results[] = {
        a + b,  a - b, a * b,    b ? a / b : RK_UNDEFINED, b ? a % b : RK_UNDEFINED, a < b, a == b, a && b,
        a || b, a & b, a ? b : c};
    bool skips_b =
        strcmp(signs[sign], "||") == 0 ? a != 0 : !a && (strcmp(signs[sign], "&&") == 0 || *signs[sign] == '?');
    bool defined = a != RK_UNDEFINED && (skips_b || b != RK_UNDEFINED);
    return defined && results[sign] > INT64_MIN && results[sign] <= INT64_MAX ? (int64_t)results[sign] : RK_UNDEFINED;
}

static void random_trees_agree_with_c(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int trial = 0; trial < (test_is_full() ? 500000 : 10000); trial++) {
        struct rk_text text = {0};
        int64_t expected = write_tree(&seed, 4, &text);
        check(text.data, test_archs[trial % 2], expected);
        rk_text_free(&text);
    }
}

static void random_text_is_survived(void **state) {
    (void)state;
    static const char *const words[] = {"1",         "0",
                                        "tile",      "atom",
                                        "dtype",     "never",
                                        "'bf16'",    "'16x16x32'",
                                        "'",         "(",
                                        ")",         ")",
                                        ",",         ".",
                                        "m",         "?",
                                        ":",         "+",
                                        "-",         "!",
                                        "==",        "<<",
                                        "&&",        "||",
                                        "/",         " ",
                                        "arch.",     "wave",
                                        "min(",      "shape(",
                                        "has_atom(", "largest_k(",
                                        "bits(",     "9223372036854775807",
                                        "0x",        "\xff"};
    uint64_t seed = 2;
    int compiled = 0;
    for (int trial = 0; trial < (test_is_full() ? 3000000 : 60000); trial++) {
        struct rk_text text = {0};
        for (int64_t count = test_random_in(&seed, 1, 9); count; count--)
            rk_text_printf(&text, "%s", words[test_random(&seed) % RK_COUNT(words)]);
        rocke_error error;
        if (evaluate(text.data, test_archs[trial % 2], &(int64_t){0}, &error))
            compiled++;
        else
            assert_contains(error.message, "column ");
        rk_text_free(&text);
    }
    assert_true(compiled > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_right),        cmocka_unit_test(errors_give_the_column_and_a_fix),
        cmocka_unit_test(nesting_is_limited),      cmocka_unit_test(random_trees_agree_with_c),
        cmocka_unit_test(random_text_is_survived),
    };
    return cmocka_run_group_tests(tests, make_scope, free_scope);
}

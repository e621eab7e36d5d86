/* What identifies a kernel: all of its generated source, and none of its comments. */
#include "kernels/gemm/gemm.h"
#include "kernels/source.h"
#include "kernels/tokens.h"
#include "tests/support/testing.h"

#include <string.h>

static void comments_and_spacing_count_for_nothing_and_all_else_does(void **state) {
    (void)state;
    static const struct {
        const char *one, *other;
        bool same;
    } cases[] = {
        {"f(a, b);", "/* x */ f(/* it's a */a,\n  b); // \"y\n", true},
        {"#define A 1\nx", "#line 7 \"f\"\n#define A \\\n 1 // z\r\n\nx", true},
        {"x;", "// a \\\n b\nx;", true},
        {"n = 1'000;", "n = 1'000; // '", true},
        {"a+ +b", "a++b", false},
        {"int x", "intx", false},
        {"\"a // b\"", "\"a // c\"", false},
        {"\"\\\" /* a */\"", "\"\\\" /* b */\"", false},
        {"'\"' + \"// a\"", "'\"' + \"// b\"", false},
        {"R\"(\" // a)\"", "R\"(\" // b)\"", false},
        {"#define F(x) x\n", "#define F (x) x\n", false},
        {"#define A 1\nx", "#define A 1 x", false},
        {"x /* open", "x /* other", false},
    };
    for (int index = 0; index < RK_COUNT(cases); index++)
        if ((rk_hash_tokens(cases[index].one, 1) == rk_hash_tokens(cases[index].other, 1)) != cases[index].same)
            test_fail("case %d", index);
}

static void any_text_can_be_hashed_and_a_comment_before_it_changes_nothing(void **state) {
    (void)state;
    static const char letters[] = "/*\\\n\"'#R1a (";
    uint64_t seed = 5;
    for (int trial = 0; trial < (test_is_full() ? 1000000 : 20000); trial++) {
        char text[40] = "/* \" */";
        size_t start = strlen(text), end = (size_t)test_random_in(&seed, (int64_t)start, sizeof text - 1);
        for (size_t at = start; at < end; at++)
            text[at] = letters[test_random_in(&seed, 0, sizeof letters - 2)];
        assert_int_equal(rk_hash_tokens(text, 1), rk_hash_tokens(text + start, 1));
    }
}

static void define_depth(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                         struct rk_text *source) {
    (void)problem, (void)config, (void)arch;
    rk_source_define(source, "", "depth", "", 2);
}

static void the_hash_covers_generated_macros_and_the_abi(void **state) {
    (void)state;
    static struct rk_kernel kernels[4];
    for (int index = 0; index < RK_COUNT(kernels); index++)
        kernels[index] = *rk_gemm.reference;
    kernels[2].define = define_depth;
    kernels[3].abi++;
    const struct rk_problem problem = test_problem("gemm", "{'m': 1, 'n': 8, 'k': 8, 'dtype': 'bf16'}");
    for (const char *const *name = test_archs; *name; name++) {
        const struct rk_arch *arch = rk_arch_find(*name);
        uint64_t first = rk_source_hash(&problem, &(struct rk_config){.kernel = kernels}, arch);
        assert_true(first != 0);
        for (int index = 0; index < RK_COUNT(kernels); index++)
            assert_int_equal(rk_source_hash(&problem, &(struct rk_config){.kernel = &kernels[index]}, arch) == first,
                             index < 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(comments_and_spacing_count_for_nothing_and_all_else_does),
        cmocka_unit_test(any_text_can_be_hashed_and_a_comment_before_it_changes_nothing),
        cmocka_unit_test(the_hash_covers_generated_macros_and_the_abi),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

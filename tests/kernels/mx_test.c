/* The twelve rules of MX scale transport, in every combination: alone, in the space, and through `rocke-tune mx`. */
#include "core/arch/mx.h"
#include "kernels/gemm/gemm.h"
#include "tests/support/testing.h"

#include <string.h>

/* What the rules come to, worked out by hand. A row is a load: Auto with tdm 0, Auto with tdm set, BufferLoad with tdm
 * 0, and TDM. A column is a format: Auto, NoSwizzle, HostPreSwizzle, InMemorySwizzle. An entry is the rule that
 * rejects, or the format that results, negated. */
enum { PLAIN = -ROCKE_NO_SWIZZLE, HOST = -ROCKE_HOST_PRE_SWIZZLE, MEMORY = -ROCKE_IN_MEMORY_SWIZZLE };
static const struct outcomes {
    const char *arch; /* NULL for all others. */
    bool scaled;
    int of[4][4];
} outcomes[] = {
    {"gfx950", true, {{HOST, PLAIN, HOST, 8}, {3, 3, 3, 3}, {HOST, PLAIN, HOST, 8}, {3, 3, 3, 3}}},
    {"gfx950", false, {{PLAIN, PLAIN, HOST, MEMORY}, {3, 3, 3, 3}, {PLAIN, PLAIN, HOST, MEMORY}, {3, 3, 3, 3}}},
    {"gfx1250", true, {{12, 12, 10, 8}, {MEMORY, 11, 9, MEMORY}, {12, 12, 10, 8}, {MEMORY, 11, 9, MEMORY}}},
    {"gfx1250",
     false,
     {{PLAIN, PLAIN, HOST, MEMORY},
      {MEMORY, PLAIN, HOST, MEMORY},
      {PLAIN, PLAIN, HOST, MEMORY},
      {MEMORY, PLAIN, HOST, MEMORY}}},
    {NULL, false, {{PLAIN, PLAIN, 7, 7}, {3, 3, 3, 3}, {PLAIN, PLAIN, 7, 7}, {3, 3, 3, 3}}},
};

static int expected_outcome(const char *arch, bool scaled, struct mx_transport asked) {
    const struct outcomes *table = outcomes;
    while (table->arch && (strcmp(table->arch, arch) != 0 || table->scaled != scaled))
        table++;
    if (asked.load == MX_GLOBAL_LOAD || (asked.load == MX_BUFFER_LOAD && asked.tdm))
        return asked.load == MX_GLOBAL_LOAD ? 2 : 5;
    return table->of[asked.load == MX_LOAD_AUTO ? asked.tdm != 0 : asked.load == MX_TDM ? 3 : 2][asked.format];
}

static void every_combination_on_every_arch(void **state) {
    (void)state;
    for (int index = 0; index < rk_arch_count() * 128; index++) {
        const struct rk_arch *arch = rk_arch_at(index / 128);
        const struct mx_transport asked = {index % 4, index / 4 % 4, index / 16 % 4};
        struct mx_transport derived = asked;
        const struct mx_rule *rule = mx_derive(arch, index / 64 % 2, &derived);
        assert_int_equal(rule ? rule->number : -(int)derived.format,
                         expected_outcome(arch->name, index / 64 % 2, asked));
        if (rule)
            continue;
        bool by_tdm = asked.load == MX_TDM || asked.tdm;
        assert_int_equal(derived.load, by_tdm ? MX_TDM : MX_BUFFER_LOAD);
        assert_int_equal(derived.tdm, by_tdm && !asked.tdm ? 3 : asked.tdm);
    }
}

/* Only these two archs have the kernel whose parameters they are. */
static void the_space_rejects_by_the_rules_names(void **state) {
    (void)state;
    for (int index = 0; index < 128; index++) {
        const char *arch = index < 64 ? "gfx950" : "gfx1250";
        struct mx_transport asked = {index % 4, index / 4 % 4, index / 16 % 4};
        struct test_run run = test_run(
            "rocke-tune space --family gemm --gpu-targets %s --dtype mxfp4 --set kernel=scaled --set mx_load=%s"
            " --set mx_format=%s --set tdm=%d --json",
            arch, mx_load_names[asked.load], mx_format_names[asked.format], asked.tdm);
        assert_exit(run, expected_outcome(arch, true, asked) > 0);
        const struct mx_rule *rule = mx_derive(rk_arch_find(arch), true, &asked);
        assert_true(!rule ||
                    json_integer_value(json_object_get(json_object_get(run.json, "rejected"), rule->name)) > 0);
        test_run_free(&run);
    }
}

static void geometry_follows_each_operands_dtype(void **state) {
    (void)state;
    for (rocke_dtype dtype = ROCKE_BF16; dtype <= ROCKE_E8M0; dtype++) {
        const char *name = rk_dtype_names[dtype];
        const char *expected = strstr(name, "fp8") || strstr(name, "bf8") ? "B8" : strstr(name, "mx") ? "B4" : NULL;
        struct test_run run = test_run("rocke-tune mx --arch gfx950 --dtype-a fp6 --dtype-b %s --json", name);
        assert_exit(run, !expected);
        assert_string_equal(json_string_value(json_object_get(json_object_get(run.json, "geometry_a"), "name")), "B4");
        if (expected)
            assert_string_equal(json_string_value(json_object_get(json_object_get(run.json, "geometry_b"), "name")),
                                expected);
        else
            assert_contains(json_string_value(json_object_get(run.json, "reason")), "unsupported dtype");
        test_run_free(&run);
    }
}

static void the_command_shows_what_was_derived(void **state) {
    (void)state;
    static const struct {
        const char *options, *shown;
        int code;
    } cases[] = {{"gfx1250-strict --load tdm --json", "\"tdm\": 3", 0},
                 {"gfx950", "HostPreSwizzle", 0},
                 {"gfx950 --block 0 --dtype-a bf16", "NoSwizzle", 0},
                 {"gfx1250 --tdm 1 --format NoSwizzle", "rule 11", 1},
                 {"gfx942 --block 0 --format HostPreSwizzle", "rule 7", 1},
                 {"gfx950 --tdm 4", "from 0 to 3", 2},
                 {"gfx950 --block 8", "0, 16 or 32", 2},
                 {"gfx950 --load Flat", "BufferLoad", 2},
                 {"gfx950 --dtype-a fp5", "fp5", 2}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct test_run run = test_run("rocke-tune mx --arch %s 2>&1", cases[index].options);
        assert_exit(run, cases[index].code);
        assert_contains(run.out.data, cases[index].shown);
        test_run_free(&run);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_combination_on_every_arch),
        cmocka_unit_test(the_space_rejects_by_the_rules_names),
        cmocka_unit_test(geometry_follows_each_operands_dtype),
        cmocka_unit_test(the_command_shows_what_was_derived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The catalog and target identity. Expected values are from AMD's and NVIDIA's documents. */
#include "core/arch/target.h"
#include "tests/support/testing.h"

#include <rocke/target.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef size_t name_function(const char *input, char *buffer, size_t capacity);
static name_function *const name_functions[] = {rocke_target_id, rocke_base_arch, rocke_compiler_target,
                                                rocke_arch_from_isa};

static void assert_name(name_function *function, const char *input, const char *expected) {
    char buffer[128];
    if (function(input, buffer, sizeof buffer) != strlen(expected) || strcmp(buffer, expected) != 0)
        test_fail("'%s' gave '%s', not '%s'", input ? input : "NULL", buffer, expected);
}

static void names_come_apart(void **state) {
    (void)state;
    /* A target ID, its base arch, and its compiler target if that is not the ID. */
    static const char *const rows[][3] = {
        {"gfx90a", "gfx90a"},
        {"gfx1250-strict", "gfx1250", "gfx1250"},
        {"gfx942:sramecc+:xnack-", "gfx942"},
        {"gfx950-strict:sramecc+:xnack-", "gfx950", "gfx950:sramecc+:xnack-"},
        {"gfx942:", "gfx942"},
        {"gfx1250-strict:", "gfx1250", "gfx1250:"},
        {"gfx942:unknown+", "gfx942"},
        {"gfx11-generic:xnack-", "gfx11-generic"},
        {"gfx11-generic-strict", "gfx11-generic", "gfx11-generic"},
        {"gfx12-generic", "gfx12-generic"},
        {"gfx9-4-generic:sramecc+", "gfx9-4-generic"},
        {"gfx11-generically", "gfx11", "gfx11"},
        {"gfx00a-strict", "gfx00a", "gfx00a"},
        {"gfx11000", "gfx11000"},
        {"gfx942_bad-strict", "gfx942"},
        {"gfx115E", "gfx115E"},
        {"gfx942-", "gfx942", "gfx942"},
        {"gfx", "gfx"},
        {"gfx-strict", "gfx-strict"},
        {"GFX942", "GFX942"},
        {"unexpected-target:xnack-", "unexpected-target"},
        {"", ""},
        {":xnack-", ""},
        {"amdgcn-amd-amdhsa--", "amdgcn-amd-amdhsa--"},
        {"sm_90", "sm_90", "sm_90a"},
        {"sm_90a", "sm_90"},
        {"x86-64-v3", "x86-64-v3"},
    };
    static const char *const prefixes[] = {"", "amdgcn-amd-amdhsa--", "amdgcn-amd-amdhsa-opencl-", "gfx-named-prefix-"};
    for (int row = 0; row < RK_COUNT(rows); row++) {
        const char *id = rows[row][0];
        assert_name(rocke_base_arch, id, rows[row][1]);
        assert_name(rocke_compiler_target, id, rows[row][2] ? rows[row][2] : id);
        for (int prefix = 0; prefix < (strncmp(id, "gfx", 3) == 0 ? RK_COUNT(prefixes) : 1); prefix++) {
            char isa[128];
            snprintf(isa, sizeof isa, "%s%s", prefixes[prefix], id);
            assert_name(rocke_target_id, isa, id);
            assert_name(rocke_arch_from_isa, isa, rows[row][1]);
        }
    }
}

/* Each buffer is exactly as large as its capacity says, so that the sanitizer sees any overrun. */
static void check_every_capacity(name_function *function, const char *input) {
    char whole[128];
    size_t length = function(input, whole, sizeof whole);
    assert_int_equal(length, strlen(whole));
    assert_int_equal(function(input, NULL, 0), length);
    for (size_t capacity = 1; capacity <= length + 1; capacity++) {
        char *buffer = malloc(capacity);
        assert_int_equal(function(input, buffer, capacity), length);
        assert_int_equal(strlen(buffer), capacity - 1);
        assert_int_equal(strncmp(buffer, whole, capacity - 1), 0);
        free(buffer);
    }
}

static void any_name_is_terminated_and_stable(void **state) {
    (void)state;
    static const char *const pieces[] = {"gfx",      "gfx",     "942", "11", "-",      ":", "generic",
                                         "-generic", "-strict", "sm_", "a",  "xnack+", "_"};
    uint64_t seed = 3;
    for (int trial = 0; trial < 3000; trial++) {
        char input[64] = "", *end = input, base[64], target[64];
        for (int64_t count = test_random_in(&seed, 0, 6); count > 0; count--)
            end = stpcpy(end, pieces[test_random_in(&seed, 0, RK_COUNT(pieces) - 1)]);
        for (int index = 0; index < RK_COUNT(name_functions); index++)
            check_every_capacity(name_functions[index], input);
        rocke_base_arch(input, base, sizeof base);
        rocke_compiler_target(input, target, sizeof target);
        assert_name(rocke_base_arch, base, base);
        assert_name(rocke_base_arch, target, base);
        assert_name(rocke_compiler_target, target, target);
        assert_string_equal(target + strcspn(target, ":"), input + strcspn(input, ":"));
    }
    for (int index = 0; index < RK_COUNT(name_functions); index++)
        assert_name(name_functions[index], NULL, "");
}

static void parts_run_as_a_catalog_entry(void **state) {
    (void)state;
    static const char *const rows[][2] = {{"amdgcn-amd-amdhsa--gfx942:xnack-", "gfx942"},
                                          {"gfx1250-strict", "gfx1250"},
                                          {"gfx1151", "gfx1151"},
                                          {"gfx1100", "gfx11-generic"},
                                          {"gfx115E", "gfx11-generic"},
                                          {"sm_90a", "sm_90"},
                                          {"sm_88", "sm_86"},
                                          {"sm_103", "sm_100"},
                                          {"sm_121", "sm_120"},
                                          {"gfx1200", "gfx1200"},
                                          {"gfx1170"},
                                          {"gfx1172"},
                                          {"gfx11000"},
                                          {"gfx908"},
                                          {"gfx12-generic"},
                                          {"sm_75"},
                                          {"sm_91"},
                                          {"sm_130"},
                                          {"sm_"},
                                          {""}};
    for (int row = 0; row < RK_COUNT(rows); row++) {
        rocke_error error = {0};
        const struct rk_arch *arch = rk_arch_resolve(rows[row][0], &error);
        assert_string_equal(arch ? arch->name : "none", rows[row][1] ? rows[row][1] : "none");
        if (!arch)
            assert_contains(error.message, "the catalog has gfx90a, gfx942");
    }
}

static void largest_k_follows_the_hardware(void **state) {
    (void)state;
    static const struct {
        const char *arch;
        rocke_dtype dtype;
        int m, n, limit, k, per_lane;
    } rows[] = {
        {"gfx942", ROCKE_FP16, 32, 32, 0, 8, 4},      {"gfx950", ROCKE_FP16, 32, 32, 0, 16, 8},
        {"gfx942", ROCKE_BF16, 16, 16, 0, 16, 4},     {"gfx950", ROCKE_BF16, 16, 16, 0, 32, 8},
        {"gfx950", ROCKE_BF16, 16, 16, 31, 16, 4},    {"gfx950", ROCKE_BF16, 16, 16, 15, 0, 0},
        {"gfx942", ROCKE_TF32, 16, 16, 0, 8, 2},      {"gfx950", ROCKE_TF32, 16, 16, 0, 0, 0},
        {"gfx942", ROCKE_FP8_FNUZ, 16, 16, 0, 32, 8}, {"gfx950", ROCKE_FP8_FNUZ, 16, 16, 0, 0, 0},
        {"gfx942", ROCKE_FP8, 16, 16, 0, 0, 0},       {"gfx950", ROCKE_FP8, 16, 16, 0, 128, 32},
        {"gfx942", ROCKE_MXFP4, 32, 32, 0, 0, 0},     {"gfx950", ROCKE_MXFP4, 32, 32, 0, 64, 32},
        {"gfx90a", ROCKE_INT8, 16, 16, 0, 16, 4},     {"gfx90a", ROCKE_FP64, 4, 4, 0, 4, 1},
        {"gfx1151", ROCKE_FP16, 16, 16, 0, 16, 16},   {"gfx1201", ROCKE_FP16, 16, 16, 0, 16, 8},
        {"gfx1250", ROCKE_BF16, 16, 16, 0, 32, 16},   {"sm_90", ROCKE_BF16, 16, 8, 0, 16, 8},
        {"sm_80", ROCKE_FP8, 16, 8, 0, 0, 0},         {"sm_89", ROCKE_FP8, 16, 8, 0, 32, 16},
    };
    for (int row = 0; row < RK_COUNT(rows); row++) {
        const struct rk_atom *atom =
            rk_arch_largest_k(rk_arch_find(rows[row].arch), rows[row].dtype, rows[row].m, rows[row].n, rows[row].limit);
        if ((atom ? atom->k : 0) != rows[row].k || (atom ? atom->a_per_lane : 0) != rows[row].per_lane)
            test_fail("%s, %s: K is %d", rows[row].arch, rk_dtype_names[rows[row].dtype], atom ? atom->k : 0);
    }
}

static void check_atom(const struct rk_arch *arch, const struct rk_atom *atom) {
    static const struct {
        const char *type;
        int bits;
    } widths[] = {{"_Float16", 16}, {"__bf16", 16},   {"short", 16}, {"float", 32},
                  {"int", 32},      {"unsigned", 32}, {"long", 64},  {"double", 64}};
    int bits = 0;
    for (int index = 0; index < RK_COUNT(widths); index++)
        bits += strcmp(widths[index].type, atom->operand_type) == 0 ? widths[index].bits * atom->operand_count : 0;
    /* A scaled instruction's registers are sized for its widest format. */
    assert_int_equal(bits, atom->a_per_lane * (atom->scaled ? 8 : rk_dtype_bits(atom->a)));
    assert_ptr_equal(rk_arch_atom(arch, atom->a, atom->b, atom->m, atom->n, atom->k), atom);
    char shape[32];
    snprintf(shape, sizeof shape, arch->vendor == RK_AMD ? "_%dx%dx%d" : ".m%dn%dk%d.", atom->m, atom->n, atom->k);
    assert_contains(atom->builtin, shape);
}

static size_t type_count(const json_t *types) {
    return json_is_array(types) ? json_array_size(types) : 1;
}

/* The reader has fixed room and passes over names that it does not know, so the file itself is counted. */
static void the_whole_catalog_is_read_and_consistent(void **state) {
    (void)state;
    json_t *root = json_load_file(TEST_SOURCE_DIR "/spaces/catalog.json", JSON_REJECT_DUPLICATES, NULL), *entry, *set,
           *row;
    const char *name;
    size_t set_index, row_index;
    assert_int_equal(json_object_size(json_object_get(root, "archs")), rk_arch_count());
    json_object_foreach(json_object_get(root, "archs"), name, entry) {
        const struct rk_arch *arch = rk_arch_find(name);
        size_t atoms = 0;
        json_array_foreach(json_object_get(entry, "atoms"), set_index, set) {
            json_t *rows =
                json_object_get(json_object_get(json_object_get(root, "atom_sets"), json_string_value(set)), "atoms");
            assert_non_null(rows);
            json_array_foreach(rows, row_index, row) {
                atoms += type_count(json_object_get(row, "a")) * type_count(json_object_get(row, "b"));
            }
        }
        assert_int_equal(arch->atom_count, atoms);
        assert_int_equal(arch->vendor == RK_CPU, atoms == 0);
        assert_in_range(arch->lds_bytes, 65536, arch->unit_lds_bytes);
        assert_true(rk_arch_fact(arch, "vgprs") > 0 && arch->unit_waves > 0 && arch->default_units % arch->dies == 0);
        for (int index = 0; index < arch->atom_count; index++)
            check_atom(arch, &arch->atoms[index]);
    }
    json_decref(root);
}

static void the_command_needs_no_gpu(void **state) {
    (void)state;
    const char *log = test_write("hip.log", ""), *id, *base, *target;
    int lds_bytes = 0;
    struct test_run run = test_run("ROCM_PATH=" TEST_BUILD_DIR "/tests/hip-stand-in HIP_STAND_IN_LOG=%s rocke-tune "
                                   "target amdgcn-amd-amdhsa--gfx950-strict:xnack- --json && test ! -s %s",
                                   log, log);
    assert_exit(run, 0);
    assert_int_equal(json_unpack(run.json, "{ss ss ss s{si}}", "target_id", &id, "base_arch", &base, "compiler_target",
                                 &target, "catalog", "lds_bytes", &lds_bytes),
                     0);
    assert_string_equal(id, "gfx950-strict:xnack-");
    assert_string_equal(base, "gfx950");
    assert_string_equal(target, "gfx950:xnack-");
    assert_int_equal(lds_bytes, 163840);
    test_run_free(&run);

    run = test_run("rocke-tune target gfx9-4-generic --json");
    assert_exit(run, 0);
    assert_true(json_is_null(json_object_get(run.json, "catalog")));
    test_run_free(&run);

    run = test_run("rocke-tune target gfx942 && rocke-tune target ''");
    assert_exit(run, 2);
    assert_contains(run.out.data, "__builtin_amdgcn_mfma_f32_16x16x8_xf32");
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_come_apart),
        cmocka_unit_test(any_name_is_terminated_and_stable),
        cmocka_unit_test(parts_run_as_a_catalog_entry),
        cmocka_unit_test(largest_k_follows_the_hardware),
        cmocka_unit_test(the_whole_catalog_is_read_and_consistent),
        cmocka_unit_test(the_command_needs_no_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* FP8, int8 and MX GEMM on the emulator: atoms, decoding, scales, and every way that MX scales travel. */
#include "core/arch/mx.h"
#include "core/record.h"
#include "kernels/source.h"
#include "tests/emulator/emulator.h"
#include "tests/support/narrow.h"
#include "tests/support/testing.h"
#include "tests/support/tiled.h"

#include <string.h>

static const char *const scale_kinds[] = {"block", "row", "tensor", "none"};

static void *allocate(size_t bytes) {
    return emulator_allocate(bytes, 16);
}

static bool is_right(const struct rk_problem *problem, const struct rk_config *config, const char *arch,
                     bool every_code, struct emulator_options options, rocke_error *error) {
    struct rk_target target = test_tiled_target(arch);
    struct test_narrow gemm = test_narrow_make(problem, every_code, allocate);
    bool ran = emulator_run(problem, config, &target, &gemm.operands, options, error);
    bool right = test_narrow_check(&gemm, ran ? error : NULL) && ran;
    emulator_free_all();
    return right;
}

static void assert_right(struct rk_problem problem, struct rk_config config, const char *arch, bool every_code) {
    static int turn;
    rocke_error error;
    if (is_right(&problem, &config, arch, every_code, (struct emulator_options){.order = turn++ % WAVE_ORDER_COUNT},
                 &error))
        return;
    struct rk_text text = {0};
    rk_problem_format(&problem, &text);
    rk_text_printf(&text, ", ");
    rk_config_format(&config, &text);
    test_fail("%s, %s: %s", arch, text.data, error.message);
}

/* Samples take one pairing of types for an atom, and the atom on the first arch that has it. */
static void every_8_bit_atom_is_right_with_scales(void **state) {
    (void)state;
    static const char *const archs[] = {"gfx942", "gfx950", "gfx90a", "gfx1151", "gfx1201", "gfx1250", "sm_89"};
    int turn = 0;
    for (int index = 0; index < RK_COUNT(archs); index++) {
        const struct rk_arch *arch = rk_arch_find(archs[index]);
        for (const struct rk_atom *atom = arch->atoms; atom < arch->atoms + arch->atom_count; atom++) {
            bool sampled = (atom->a == ROCKE_INT8 || atom->a < atom->b) && atom->m == 16 &&
                           atom == rk_arch_atom(arch, atom->a, atom->b, 16, atom->n,
                                                rk_arch_largest_k(arch, atom->a, 16, atom->n, 0)->k);
            if (!IS_NARROW(atom->a) || IS_MX(atom->a) || !(sampled || test_is_full()))
                continue;
            struct rk_problem problem =
                test_problem("gemm",
                             "{'m': 70, 'n': 150, 'k': 300, 'dtype': '%s', 'dtype_b': '%s', 'out_dtype': 'fp32',"
                             " 'scale_a': '%s', 'scale_b': '%s', 'layout': '%s'}",
                             rk_dtype_names[atom->a], rk_dtype_names[atom->b], scale_kinds[turn % 3],
                             scale_kinds[turn / 3 % 4], turn % 4 == 1 ? "crr" : "rcr");
            assert_right(problem,
                         test_tiled_config(&problem, arch->name, "{'atom': '%dx%dx%d', 'split_k': %d}", atom->m,
                                           atom->n, atom->k, 1 + turn % 2),
                         arch->name, false);
            turn++;
        }
    }
}

/* Columns of a wave lie within one block of B's scales, or with tiles of 96 in two. */
static void the_rolling_loop_brings_block_scales_with_their_tile(void **state) {
    (void)state;
    static const struct {
        int tile_m, tile_n, waves_n, generic, split_k;
        const char *scale_a, *scale_b;
    } cases[] = {{192, 256, 4, 0, 1, "block", "block"},
                 {64, 96, 2, 0, 2, "block", "block"},
                 {32, 64, 2, 2, 1, "row", "block"},
                 {96, 64, 2, 0, 1, "block", "tensor"}};
    for (int arch = 0; test_archs[arch]; arch++) {
        for (int index = 0; index < RK_COUNT(cases); index++) {
            if (!test_is_full() && index > 1 && index % 2 != arch)
                continue;
            const struct rk_problem problem =
                test_problem("gemm",
                             "{'m': 70, 'n': 296, 'k': 592, 'batch': %d, 'dtype': '%s', 'out_dtype': 'fp32', "
                             "'scale_a': '%s', 'scale_b': '%s'}",
                             1 + (index == 2), arch ? "fp8" : "fp8_fnuz", cases[index].scale_a, cases[index].scale_b);
            assert_right(problem,
                         test_tiled_config(&problem, test_archs[arch],
                                           "{'rolling': 1, 'tile_m': %d, 'tile_n': %d, 'waves_n': %d, 'generic': %d, "
                                           "'split_k': %d, 'stages': %d}",
                                           cases[index].tile_m, cases[index].tile_n, cases[index].waves_n,
                                           cases[index].generic, cases[index].split_k, 1 + arch + index % 2),
                         test_archs[arch], false);
        }
    }
}

static void the_rolling_loop_promotes_blocks_of_32x32(void **state) {
    (void)state;
    const struct rk_problem problem = test_problem(
        "gemm",
        "{'m': 70, 'n': 72, 'k': 304, 'dtype': 'fp8', 'out_dtype': 'fp32', 'scale_a': 'block', 'scale_b': 'block'}");
    assert_right(problem, test_tiled_config(&problem, "gfx950", "{'atom': '32x32x64', 'rolling': 1}"), "gfx950", false);
}

/* The factors of a tile wait in registers with it, through several rounds. */
static void the_register_loop_keeps_block_scales_with_their_tile(void **state) {
    (void)state;
    static const char *const cases[][4] = {{"gfx942", "fp8_fnuz", "block", "block"},
                                           {"gfx950", "fp8", "block", "block"},
                                           {"sm_90", "fp8", "block", "row"},
                                           {"gfx950", "int8", "row", "tensor"}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        const char *const *row = cases[index];
        const struct rk_problem problem = test_problem(
            "gemm",
            "{'m': 27, 'n': 200, 'k': 1808, 'dtype': '%s', 'out_dtype': 'fp32', 'scale_a': '%s', 'scale_b': '%s'}",
            row[1], row[2], row[3]);
        assert_right(problem,
                     test_tiled_config(&problem, row[0],
                                       "{'tile_m': 32, 'tile_n': 192, 'tile_k': 128, 'waves_m': 1, 'waves_n': 4, "
                                       "'waves_k': 1, 'register_stages': 3, 'stages': 2, 'direct_to_lds': 0, "
                                       "'rolling': 0, 'split_k': 2}"),
                     row[0], false);
    }
}

/* In turn: the rolling loop, the register loop, decoding, a generic kernel, and the general one. */
static void preshuffled_weights_keep_their_scales_in_order(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"gfx950", "fp8", "'rolling': 1"},
        {"gfx942", "fp8_fnuz", "'tile_n': 64, 'waves_n': 4, 'waves_k': 1, 'register_stages': 3, 'stages': 2"},
        {"gfx942", "fp8", "'split_k': 2"},
        {"sm_90", "int8", "'generic': 2"},
        {"gfx950", "bf8", NULL}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        const char *const *row = cases[index];
        const struct rk_problem problem =
            test_problem("gemm",
                         "{'m': 27, 'n': 208, 'k': 656, 'batch': 2, 'dtype': '%s', 'out_dtype': 'fp32', "
                         "'scale_a': 'row', 'scale_b': 'block', 'layout': 'preshuffled'}",
                         row[1]);
        assert_right(problem,
                     row[2] ? test_tiled_config(&problem, row[0], "{%s}", row[2])
                            : (struct rk_config){.kernel = &rk_gemm_general},
                     row[0], false);
    }
}

static bool is_all_zeros(const char *bytes, size_t count) {
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, count - 1) == 0;
}

/* How many of two launches are right, and leave no mark in the workspace that they share. It starts as zeros. */
static int count_right_launches(const char *arch, struct emulator_options options) {
    const struct rk_target target = test_tiled_target(arch);
    const struct rk_problem problem =
        test_problem("gemm", "{'m': 9, 'n': 72, 'k': 1024, 'dtype': 'int8', 'out_dtype': 'fp32', 'scale_b': 'row'}");
    const struct rk_config config = test_tiled_config(&problem, arch, "{'fused_reduce': 1, 'split_k': 3}");
    struct rk_schedule schedule;
    assert_true(rk_describe(&problem, &config, &target, NULL, &schedule, NULL));
    void *workspace = emulator_allocate(schedule.workspace_bytes, 0);
    int right = 0;
    for (int launch = 0; launch < 2; launch++) {
        struct test_narrow gemm = test_narrow_make(&problem, false, allocate);
        rocke_error error;
        gemm.operands.workspace = workspace;
        assert_ok(emulator_run(&problem, &config, &target, &gemm.operands, options, &error), error);
        right += test_narrow_check(&gemm, &error) && is_all_zeros(workspace, schedule.workspace_bytes);
    }
    emulator_free_all();
    return right;
}

static void the_last_arrival_leaves_the_workspace_fit_for_the_next_launch(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++)
        assert_int_equal(count_right_launches(test_archs[index], (struct emulator_options){.order = index}), 2);
    const char *const wipes[] = {"*(volatile u64 *)counter = 0;", "from[i * pitch] = {{0, 0, 0, 0}};"};
    for (int index = 0; index < RK_COUNT(wipes); index++) {
        const struct emulator_options without = {.replaced = wipes[index], .replacement = ";"};
        assert_int_equal(count_right_launches(test_archs[0], without), 0);
    }
}

/* Each arch decodes the kind of FP8 that it lacks, so neither is ever read as the other. */
static void types_without_an_atom_are_decoded(void **state) {
    (void)state;
    static const char *const cases[][4] = {
        {"gfx942", "fp8", "bf8", "block"},    {"gfx950", "bf8_fnuz", "fp8_fnuz", "row"},
        {"gfx942", "mxfp6", "mxfp4", "none"}, {"gfx950", "bf16", "mxfp4", "none"},
        {"gfx1250", "bf16", "mxbf8", "none"}, {"sm_90", "mxfp8", "mxbf6", "none"}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        const char *const *row = cases[index];
        struct rk_problem problem =
            test_problem("gemm",
                         "{'m': 37, 'n': 140, 'k': 288, 'batch': 2, 'dtype': '%s', 'dtype_b': '%s',"
                         " 'out_dtype': 'fp32', 'scale_a': '%s', 'scale_b': '%s'}",
                         row[1], row[2], row[3], row[3]);
        assert_right(problem, test_tiled_config(&problem, row[0], "{'split_k': %d}", 1 + index % 2), row[0], false);
    }
}

/* The first two share a code object, as do the next two, and the last two. */
static void generic_kernels_take_scales_and_mx_types_at_run_time(void **state) {
    (void)state;
    static const struct {
        const char *arch, *a, *b, *scale_a, *scale_b;
        int level;
    } cases[] = {{"gfx950", "fp8", "fp8", "none", "row", 1},      {"gfx950", "fp8", "fp8", "tensor", "none", 1},
                 {"gfx942", "int8", "int8", "block", "row", 2},   {"gfx942", "int8", "int8", "none", "block", 2},
                 {"gfx942", "mxfp6", "mxbf8", "none", "none", 2}, {"gfx942", "mxfp8", "mxfp4", "none", "none", 2}};
    uint64_t last = 0;
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct rk_problem problem =
            test_problem("gemm",
                         "{'m': 37, 'n': 140, 'k': 288, 'dtype': '%s', 'dtype_b': '%s', 'out_dtype': 'fp32', "
                         "'scale_a': '%s', 'scale_b': '%s'}",
                         cases[index].a, cases[index].b, cases[index].scale_a, cases[index].scale_b);
        struct rk_config config = test_tiled_config(&problem, cases[index].arch, "{'generic': %d}", cases[index].level);
        uint64_t source = rk_source_hash(&problem, &config, rk_arch_find(cases[index].arch));
        assert_int_equal(source == last, index % 2);
        last = source;
        assert_right(problem, config, cases[index].arch, false);
    }
}

static void a_gpu_decodes_every_code(void **state) {
    (void)state;
    static const char *const dtypes[] = {"fp8_fnuz", "bf8_fnuz", "mxfp8", "mxbf8", "mxfp6", "mxbf6", "mxfp4"};
    /* One arch, which has an atom for none of them: the decoder is the same on all. */
    for (int index = 0; index < RK_COUNT(dtypes); index++) {
        struct rk_problem problem =
            test_problem("gemm", "{'m': 32, 'n': 256, 'k': 32, 'dtype': '%s', 'out_dtype': 'fp32'}", dtypes[index]);
        assert_right(problem, test_tiled_config(&problem, "gfx90a", "{}"), "gfx90a", true);
    }
}

static void the_general_kernel_reads_each_archs_layout(void **state) {
    (void)state;
    struct rk_problem problem =
        test_problem("gemm", "{'m': 37, 'n': 70, 'k': 288, 'dtype': 'mxbf6', 'dtype_b': 'mxfp4', 'out_dtype': 'fp32'}");
    for (int index = 0; test_archs[index]; index++)
        assert_right(problem, (struct rk_config){.kernel = &rk_gemm_general}, test_archs[index], false);
}

static struct rk_config scaled_config(enum mx_load load, rocke_scale_layout format, int tdm, int tile_k, int split_k) {
    return (struct rk_config){&rk_gemm_scaled,
                              {RK_SHAPE_OF(16, 16, 128), load, format, tdm, 64, 128, tile_k, 2, 2, split_k, 8}};
}

static struct rk_problem mx_problem(rocke_dtype a, rocke_dtype b) {
    return test_problem("gemm",
                        "{'m': 75, 'n': 133, 'k': 608, 'lda': 640, 'batch': 2, 'stride_b': %d, 'dtype': '%s', "
                        "'dtype_b': '%s', 'out_dtype': 'fp32'}",
                        a == b ? -1 : 0, rk_dtype_names[a], rk_dtype_names[b]);
}

/* Only gfx950 and gfx1250 have scaled instructions. Samples take 10 of the 25 pairs of formats. */
static void scaled_atoms_take_mixed_formats_in_every_transport(void **state) {
    (void)state;
    static const struct {
        const char *arch;
        rocke_scale_layout format;
        int tdm, tile_k;
    } ways[] = {{"gfx950", ROCKE_HOST_PRE_SWIZZLE, 0, 256}, {"gfx1250", ROCKE_IN_MEMORY_SWIZZLE, 3, 256},
                {"gfx950", ROCKE_NO_SWIZZLE, 0, 128},       {"gfx1250", ROCKE_IN_MEMORY_SWIZZLE, 1, 128},
                {"gfx950", ROCKE_NO_SWIZZLE, 0, 256},       {"gfx1250", ROCKE_IN_MEMORY_SWIZZLE, 2, 256}};
    for (int turn = 0; turn < (test_is_full() ? 25 * RK_COUNT(ways) : 10); turn++) {
        int pair = turn * 7 % 25, way = turn % RK_COUNT(ways);
        assert_right(mx_problem(ROCKE_MXFP8 + pair / 5, ROCKE_MXFP8 + pair % 5),
                     scaled_config(MX_LOAD_AUTO, ways[way].format, ways[way].tdm, ways[way].tile_k, 1 + turn / 2 % 2),
                     ways[way].arch, false);
    }
}

static struct rk_config rolling_mx_config(int tile_m, int tile_n, int extra_stages, int split_k) {
    return (struct rk_config){
        &rk_gemm_scaled,
        {RK_SHAPE_OF(16, 16, 128), MX_LOAD_AUTO, 0, 0, tile_m, tile_n, 256, 2, 2, split_k, 8, 0, 1, extra_stages, 8}};
}

static void the_rolling_loop_takes_mx_types_of_4_and_8_bits(void **state) {
    (void)state;
    assert_right(mx_problem(ROCKE_MXFP4, ROCKE_MXFP4), rolling_mx_config(256, 128, 0, 1), "gfx950", false);
    assert_right(mx_problem(ROCKE_MXFP8, ROCKE_MXFP4), rolling_mx_config(64, 64, 2, 1), "gfx950", false);
    assert_right(mx_problem(ROCKE_MXFP4, ROCKE_MXBF8), rolling_mx_config(128, 64, 0, 2), "gfx950", false);
    const struct rk_problem problem = mx_problem(ROCKE_MXFP4, ROCKE_MXFP4);
    const struct rk_config config = rolling_mx_config(64, 64, 0, 1);
    const struct emulator_options unmasked = {.replaced = "own < k ? 0xffff : 0", .replacement = "~0U"};
    rocke_error error;
    assert_false(is_right(&problem, &config, "gfx950", false, unmasked, &error));
    assert_contains(error.message, "C[");
}

/* A and B span more than 2^31 elements within a batch, and 2^32 over both. gfx942 decodes; the others do not. */
static void offsets_pass_two_to_the_31(void **state) {
    (void)state;
    struct rk_problem problem =
        test_problem("gemm", "{'m': 75, 'n': 140, 'k': 288, 'batch': 2, 'lda': 32000000, 'ldb': 16000000,"
                             " 'dtype': 'mxfp8', 'dtype_b': 'mxfp6', 'out_dtype': 'fp32'}");
    assert_right(problem, test_tiled_config(&problem, "gfx942", "{}"), "gfx942", false);
    assert_right(problem, (struct rk_config){.kernel = &rk_gemm_general}, "gfx942", false);
    assert_right(problem, scaled_config(MX_LOAD_AUTO, 0, 0, 256, 1), "gfx950", false);
    assert_right(problem, scaled_config(MX_TDM, 0, 0, 256, 1), "gfx1250", false);
}

/* One arch a fault, since each belongs to one transport. */
static void planted_faults_are_found(void **state) {
    (void)state;
    static const char *const faults[][3] = {{"gfx950", "2 * slice + block % 2", "slice + block % 2 * 2"},
                                            {"gfx950", "column < columns ? four : 0", "four"},
                                            {"gfx1250", "copy.padding / 4 - 1", "copy.padding / 4 - 2"}};
    struct rk_problem problem = mx_problem(ROCKE_MXFP4, ROCKE_MXFP8);
    for (int index = 0; index < RK_COUNT(faults); index++) {
        bool by_tdm = strcmp(faults[index][0], "gfx1250") == 0;
        struct rk_config config = scaled_config(by_tdm ? MX_TDM : MX_LOAD_AUTO, 0, 0, 256, 1);
        struct emulator_options options = {.replaced = faults[index][1], .replacement = faults[index][2]};
        rocke_error error;
        assert_false(is_right(&problem, &config, faults[index][0], false, options, &error));
        assert_contains(error.message, "C[");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_8_bit_atom_is_right_with_scales),
        cmocka_unit_test(the_rolling_loop_brings_block_scales_with_their_tile),
        cmocka_unit_test(the_rolling_loop_promotes_blocks_of_32x32),
        cmocka_unit_test(the_rolling_loop_takes_mx_types_of_4_and_8_bits),
        cmocka_unit_test(the_register_loop_keeps_block_scales_with_their_tile),
        cmocka_unit_test(preshuffled_weights_keep_their_scales_in_order),
        cmocka_unit_test(the_last_arrival_leaves_the_workspace_fit_for_the_next_launch),
        cmocka_unit_test(types_without_an_atom_are_decoded),
        cmocka_unit_test(generic_kernels_take_scales_and_mx_types_at_run_time),
        cmocka_unit_test(a_gpu_decodes_every_code),
        cmocka_unit_test(the_general_kernel_reads_each_archs_layout),
        cmocka_unit_test(scaled_atoms_take_mixed_formats_in_every_transport),
        cmocka_unit_test(offsets_pass_two_to_the_31),
        cmocka_unit_test(planted_faults_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The portable GEMM kernel as real compilers build it, and what its space offers. */
#include "core/arch/mx.h"
#include "core/record.h"
#include "kernels/gemm/gemm.h"
#include "tests/support/testing.h"
#include "tests/support/tiled.h"
#include "tuner/inspect/inspect.h"
#include "tuner/text/names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct rk_object compile(const struct rk_problem *problem, const struct rk_config *config, const char *arch) {
    struct rk_object object;
    rocke_error error;
    assert_ok(rk_compile(problem, config, rk_arch_find(arch), &object, &error), error);
    if (object.resources.spills || object.resources.scratch_bytes)
        test_fail("%s on %s spills", rk_dtype_names[problem->value[GEMM_DTYPE]], arch);
    return object;
}

/* The report on the function whose loop multiplies. It lasts as long as the inspection. */
static const struct rk_function_report *inspect(const struct rk_problem *problem, const struct rk_config *config,
                                                const char *arch, struct rk_inspection *inspection) {
    const struct rk_target target = test_tiled_target(arch);
    rocke_error error;
    compile(problem, config, arch);
    assert_ok(rk_inspect_config(problem, config, &target, &(struct rk_inspect_options){0}, inspection, &error), error);
    for (size_t index = 0; index < inspection->functions.count; index++) {
        const struct rk_function_report *report = &inspection->functions.items[index];
        assert_ok(report->failure.status == ROCKE_OK, report->failure);
        if (report->is_modelled)
            return report;
    }
    test_fail("%s has no loop that multiplies", inspection->object.path);
}

static int count_text(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static struct rk_problem square(int size, const char *dtype) {
    return test_problem("gemm", "{'m': %d, 'n': %d, 'k': 1024, 'dtype': '%s'}", size, size, dtype);
}

static struct rk_config space_default(const struct rk_space *space, const struct rk_problem *problem,
                                      const char *arch) {
    struct rk_target target = test_tiled_target(arch);
    struct rk_config config;
    struct rk_schedule schedule;
    rocke_error error;
    if (rk_space_default(space, problem, &target, &config, &error) &&
        rk_describe(problem, &config, &target, NULL, &schedule, &error))
        return config;
    struct rk_text text = {0};
    rk_problem_format(problem, &text);
    test_fail("%s: %s", text.data, error.message);
}

#define GEMM(types) "gemm", "{'m': 8192, 'n': 7168, 'k': 6144, " types "}"
#define MOE(types) "moe", "{'tokens': 8192, 'experts': 64, 'top_k': 6, 'hidden': 2048, 'intermediate': 1408, " types "}"
#define BY_BLOCKS ", 'scale_a': 'block', 'scale_b': 'block'"

/* The floors are percentages of the cycles, by the model of docs/inspect.md, at each of its memory latencies. They
 * hold for each compiler that runs this test. */
static void default_loops_keep_the_matrix_pipe_busy(void **state) {
    (void)state;
    static const struct {
        const char *arch, *family, *problem;
        double floors[RK_LATENCIES];
    } cases[] = {
        {"gfx942", GEMM("'dtype': 'bf16'"), {92, 90}},
        {"gfx950", GEMM("'dtype': 'bf16'"), {92, 90}},
        {"gfx950", GEMM("'dtype': 'fp16', 'ldc': 7169"), {92, 90}},
        {"gfx942", GEMM("'dtype': 'fp8_fnuz'"), {92, 90}},
        {"gfx950", GEMM("'dtype': 'fp8'"), {95, 95}},
        {"gfx942", GEMM("'dtype': 'fp8_fnuz'" BY_BLOCKS), {78, 75}},
        {"gfx942", "gemm", "{'m': 2048, 'n': 2048, 'k': 4096, 'dtype': 'fp8_fnuz'" BY_BLOCKS "}", {50, 50}},
        {"gfx950", GEMM("'dtype': 'fp8'" BY_BLOCKS), {85, 85}},
        {"gfx950", GEMM("'dtype': 'mxfp4'"), {85, 85}},
        {"gfx942", MOE("'dtype': 'bf16'"), {87, 85}},
        {"gfx950", MOE("'dtype': 'bf16'"), {87, 80}},
        {"gfx942", MOE("'dtype': 'fp8_fnuz'"), {87, 85}},
        {"gfx950", MOE("'dtype': 'fp8'"), {87, 80}},
    };
    int misses = 0;
    for (int index = 0; index < RK_COUNT(cases); index++) {
        const struct rk_problem problem = test_problem(cases[index].family, "%s", cases[index].problem);
        struct rk_space *space = rk_space_open(problem.family, NULL);
        const struct rk_config config = space_default(space, &problem, cases[index].arch);
        struct rk_inspection inspection;
        const struct rk_pipe_use *uses = inspect(&problem, &config, cases[index].arch, &inspection)->uses;
        print_message("%s, %s, %s:", cases[index].arch, inspection.object.compiler,
                      rk_problem_full_name(&problem).text);
        for (int latency = 0; latency < RK_LATENCIES; latency++) {
            const bool is_low = 100 * uses[latency].busy < cases[index].floors[latency];
            print_message(" %.1f%%%s", 100 * uses[latency].busy, is_low ? " (below its floor)" : "");
            misses += is_low;
        }
        print_message("\n");
        rk_inspection_free(&inspection);
        rk_space_close(space);
    }
    assert_int_equal(misses, 0);
}

/* For accesses of less than 16 bytes, lds_test's prediction of no bank conflicts would not hold. */
static void default_loops_use_lds_in_whole_chunks(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++) {
        for (int large = 0; large < 2; large++) {
            struct rk_problem problem = square(large ? TEST_SIZE_FOR_256_TILES : TEST_SIZE_FOR_128_TILES, "bf16");
            struct rk_config config = test_tiled_config(&problem, test_archs[index], "{}");
            struct rk_inspection inspection;
            const char *access =
                strstr(inspect(&problem, &config, test_archs[index], &inspection)->listing.data, "\tds_");
            assert_non_null(access);
            for (; access; access = strstr(access + 1, "\tds_"))
                assert_true(rk_starts_with(access, "\tds_read_b128") || rk_starts_with(access, "\tds_write_b128"));
            rk_inspection_free(&inspection);
        }
    }
}

/* With every accumulation register taken, LLVM still passes a few blocks through others: up to 24 moves, or with ROCm 6
 * up to 48. Unpinned, it makes 60 to 150, or spills. */
static void waves_with_256_sums_leave_them_in_place(void **state) {
    (void)state;
    const struct rk_problem problem = square(TEST_SIZE_FOR_256_TILES, "bf16");
    for (int index = 0; test_archs[index / 2]; index++) {
        const char *arch = test_archs[index / 2];
        const struct rk_config config = test_tiled_config(&problem, arch, "{'waves_n': 2, 'rolling': %d}", index % 2);
        struct rk_inspection inspection;
        assert_in_range(count_text(inspect(&problem, &config, arch, &inspection)->listing.data, "v_accvgpr"), 0, 64);
        rk_inspection_free(&inspection);
    }
}

/* The instructions that match a pattern, within a range of a function's lines as sed takes it. */
static int count_in_range(const struct rk_object *object, const char *function, const char *range,
                          const char *pattern) {
    struct test_run run = test_run("\"$(command -v llvm-objdump-22 || command -v llvm-objdump)\" "
                                   "--disassemble-symbols=%s '%s' | sed -n '%sp' | grep -cE '^\\s%s'",
                                   function, object->path, range, pattern);
    const int count = (int)strtol(run.out.data, NULL, 10);
    test_run_free(&run);
    return count;
}

static int count_instructions(const struct rk_object *object, const char *function, const char *pattern) {
    return count_in_range(object, function, "1,$", pattern);
}

static void a_ticket_does_not_hold_up_the_first_loads(void **state) {
    (void)state;
    const struct rk_problem problem = test_problem("gemm", "{'m': 16, 'n': 4096, 'k': 4096, 'dtype': 'bf16'}");
    for (const char *const *arch = test_archs; *arch; arch++) {
        const struct rk_config config = test_tiled_config(&problem, *arch, "{'fused_reduce': 1, 'split_k': 4}");
        const struct rk_object object = compile(&problem, &config, *arch);
        assert_int_equal(count_in_range(&object, "gemm_tiled", "1,/buffer_load/", "(global|flat)_atomic"), 2);
        assert_int_equal(count_in_range(&object, "gemm_tiled", "1,/buffer_load/", "s_waitcnt vmcnt"), 0);
    }
}

static void large_tiles_are_stored_in_chunks(void **state) {
    (void)state;
    static const char *const cases[][3] = {{GEMM("'dtype': 'bf16', 'bias': 1"), "gemm_tiled"},
                                           {MOE("'dtype': 'bf16'"), "moe_tiled"}};
    for (int index = 0; test_archs[index / 2]; index++) {
        const char *arch = test_archs[index / 2], *const *own = cases[index % 2];
        const struct rk_problem problem = test_problem(own[0], "%s", own[1]);
        struct rk_space *space = rk_space_open(problem.family, NULL);
        const struct rk_config config = space_default(space, &problem, arch);
        const struct rk_object object = compile(&problem, &config, arch);
        assert_true(count_instructions(&object, own[2], "global_store_dwordx4") > 0);
        assert_int_equal(count_instructions(&object, own[2], "global_store_(short|dword |dwordx2)"), 0);
        assert_int_equal(count_instructions(&object, own[2], "v_cvt_pk_bf16_f32") > 0, strcmp(arch, "gfx950") == 0);
        rk_space_close(space);
    }
}

/* Compilers like to wait for every direct load before a read of LDS, which would undo the stages. */
static void direct_loads_stay_in_flight(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++) {
        for (int turned = 0; turned < 2; turned++) {
            struct rk_problem problem = test_problem(
                "gemm", "{'m': 32, 'n': 4096, 'k': 4096, 'dtype': 'fp16', 'layout': '%s'}", turned ? "rrr" : "rcr");
            struct rk_config config =
                test_tiled_config(&problem, test_archs[index], "{'direct_to_lds': 1, 'stages': 4}");
            struct rk_inspection inspection;
            const char *listing = inspect(&problem, &config, test_archs[index], &inspection)->listing.data;
            assert_contains(listing, "vmcnt(");
            assert_null(strstr(listing, "vmcnt(0)"));
            rk_inspection_free(&inspection);
        }
    }
}

/* Every wait leaves all stages but one under way. B's loads are non-temporal, and B never reaches LDS. */
static void the_register_loop_keeps_its_tiles_in_flight(void **state) {
    (void)state;
    static const struct {
        int tile_n, waves_n, stages, loads_of_a, loads_of_b; /* A lane's, in a stage. */
    } cases[] = {{16, 1, 3, 2, 2}, {64, 2, 4, 2, 8}};
    const struct rk_problem problem = test_problem("gemm", "{'m': 9, 'n': 4096, 'k': 8192, 'dtype': 'bf16'}");
    for (int index = 0; test_archs[index / 2]; index++) {
        const char *arch = test_archs[index / 2];
        const typeof(*cases) *own = &cases[index % 2];
        const struct rk_config config =
            test_tiled_config(&problem, arch,
                              "{'tile_n': %d, 'tile_k': 256, 'waves_n': %d, 'waves_k': %d, 'register_stages': %d, "
                              "'stages': 2, 'direct_to_lds': 0}",
                              own->tile_n, own->waves_n, 4 / own->waves_n, own->stages);
        struct rk_inspection inspection;
        const char *listing = inspect(&problem, &config, arch, &inspection)->listing.data;
        assert_contains(listing, "vmcnt(");
        for (const char *at = listing; (at = strstr(at, "vmcnt(")); at++)
            assert_true(strtol(at + strlen("vmcnt("), NULL, 10) >=
                        (long)(own->stages - 1) * (own->loads_of_a + own->loads_of_b));
        assert_int_equal(count_text(listing, " offen nt"), own->stages * own->loads_of_b);
        assert_int_equal(count_text(listing, "ds_write"), own->stages * own->loads_of_a);
        rk_inspection_free(&inspection);
    }
}

static void defaults_compile_without_spills_on_every_amd_arch(void **state) {
    (void)state;
    for (int index = 0; index < rk_arch_count(); index++) {
        const struct rk_arch *arch = rk_arch_at(index);
        for (rocke_dtype dtype = ROCKE_BF16; arch->vendor == RK_AMD && dtype <= ROCKE_FP64; dtype++) {
            struct rk_problem problem = square(TEST_SIZE_FOR_256_TILES, rk_dtype_names[dtype]);
            bool sampled = dtype == ROCKE_BF16 || (int)dtype == ROCKE_FP16 + index % 4;
            if (!(sampled || test_is_full()) || !rk_gemm.runs_on(&problem, arch, NULL))
                continue;
            struct rk_config config = test_tiled_config(&problem, arch->name, "{}");
            compile(&problem, &config, arch->name);
        }
    }
}

/* LLVM would give each promoted sum a pair of registers in the loop, ready for this epilogue's packed instructions. */
static void block_scaled_defaults_do_not_spill_with_beta(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        const struct rk_problem problem =
            test_problem(GEMM("'dtype': '%s', 'beta': 1" BY_BLOCKS), strcmp(*arch, "gfx942") == 0 ? "fp8_fnuz" : "fp8");
        const struct rk_config config = test_tiled_config(&problem, *arch, "{}");
        compile(&problem, &config, *arch);
    }
}

/* A stored row is rebuilt with its own parameters, and 0.1.1 had no rolling loop. */
static void large_waves_of_the_plain_mx_loop_do_not_spill(void **state) {
    (void)state;
    const struct rk_problem problem = test_problem(GEMM("'dtype': 'mxfp4'"));
    const struct rk_config config = {&rk_gemm_scaled,
                                     {RK_SHAPE_OF(16, 16, 128), MX_LOAD_AUTO, 0, 0, 256, 192, 256, 2, 2, 1, 8}};
    compile(&problem, &config, "gfx950");
}

static void narrow_defaults_use_the_archs_instructions_without_spills(void **state) {
    (void)state;
    static const char *const cases[][5] = {{"gfx942", "fp8_fnuz", "bf8_fnuz", "block", "v_mfma_f32_16x16x32_bf8_fp8"},
                                           {"gfx950", "fp8", "fp8", "row", "v_mfma_f32_16x16x128_f8f6f4"},
                                           {"gfx950", "mxfp4", "mxfp6", "none", "v_mfma_scale_f32_16x16x128_f8f6f4"},
                                           {"gfx1250", "mxfp8", "mxfp4", "none", "tensor_load_to_lds"},
                                           {"gfx942", "bf16", "mxfp4", "none", "v_mfma_f32_16x16x16_bf16"},
                                           /* Samples end here. */
                                           {"gfx942", "fp8", "fp8", "tensor", "v_mfma_f32_16x16x16_bf16"},
                                           {"gfx942", "mxfp6", "mxfp8", "none", "v_mfma_f32_16x16x16_bf16"},
                                           {"gfx950", "fp8", "bf8", "block", "v_mfma_f32_16x16x128_f8f6f4"},
                                           {"gfx950", "mxfp8", "mxbf8", "none", "v_mfma_scale_f32_16x16x128_f8f6f4"},
                                           {"gfx950", "int8", "int8", "row", "v_mfma_i32_16x16x64_i8"},
                                           {"gfx90a", "int8", "int8", "block", "v_mfma_i32_16x16x16i8"},
                                           {"gfx1151", "int8", "int8", "row", "v_wmma_i32_16x16x16_iu8"},
                                           {"gfx1151", "mxfp4", "mxfp4", "none", "v_wmma_f32_16x16x16_bf16"},
                                           {"gfx1201", "fp8", "fp8", "block", "v_wmma_f32_16x16x16_fp8_fp8"},
                                           {"gfx1250", "int8", "int8", "none", "v_wmma_i32_16x16x64_iu8"},
                                           {"gfx1250", "fp8", "fp8", "row", "v_wmma_f32_16x16x128_fp8_fp8"}};
    rocke_error error;
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    assert_ok(space, error);
    for (int index = 0; index < (test_is_full() ? RK_COUNT(cases) : 5); index++) {
        const char *const *row = cases[index];
        struct rk_problem problem =
            test_problem("gemm",
                         "{'m': 4096, 'n': 4096, 'k': 4096, 'dtype': '%s', 'dtype_b': '%s', 'scale_a': '%s',"
                         " 'scale_b': '%s'}",
                         row[1], row[2], row[3], row[3]);
        struct rk_config config = space_default(space, &problem, row[0]);
        struct rk_object object = compile(&problem, &config, row[0]);
        const char *function = config.kernel == &rk_gemm_scaled ? "gemm_scaled" : "gemm_tiled";
        assert_true(count_instructions(&object, function, row[4]) > 0);
    }
    rk_space_close(space);
}

static void every_narrow_problem_has_a_default(void **state) {
    (void)state;
    struct rk_space *space = rk_space_open(&rk_gemm, NULL);
    uint64_t seed = 8;
    int tried = 0;
    for (int round = 0; round < 20000; round++) {
        const struct rk_arch *arch = rk_arch_at(round % rk_arch_count());
        struct rk_problem problem = {.family = &rk_gemm};
        int64_t *value = problem.value;
        for (int field = GEMM_M; field <= GEMM_K; field++)
            value[field] = test_random_in(&seed, 1, INT64_C(1) << test_random_in(&seed, 0, 14)) *
                           (field == GEMM_K && test_random(&seed) % 2 ? 32 : 1);
        value[GEMM_DTYPE_B] = test_random_in(&seed, ROCKE_INT8, ROCKE_MXFP4);
        value[GEMM_DTYPE] =
            test_random(&seed) % 3 ? value[GEMM_DTYPE_B] : test_random_in(&seed, ROCKE_BF16, ROCKE_MXFP4);
        value[GEMM_LAYOUT] = test_random(&seed) % 2 ? GEMM_RCR : test_random_in(&seed, GEMM_RCR, GEMM_CRR);
        value[GEMM_SCALE_A] = value[GEMM_DTYPE] == ROCKE_BF16 ? 0 : test_random_in(&seed, GEMM_UNSCALED, GEMM_BY_BLOCK);
        value[GEMM_SCALE_B] = test_random_in(&seed, GEMM_UNSCALED, GEMM_BY_BLOCK);
        if (!rk_problem_complete(&problem, NULL) || rk_problem_bytes(&problem) > 2e9)
            continue;
        space_default(space, &problem, arch->name);
        tried++;
    }
    assert_true(tried > 4000);
    rk_space_close(space);
}

static void every_problem_has_a_default(void **state) {
    (void)state;
    uint64_t seed = 7;
    for (int round = 0; round < 4000; round++) {
        const struct rk_arch *arch = rk_arch_at(round % rk_arch_count());
        struct rk_problem problem = {.family = &rk_gemm};
        for (int field = GEMM_M; field <= GEMM_K; field++)
            problem.value[field] =
                test_random_in(&seed, 1, INT64_C(1) << test_random_in(&seed, 0, field == GEMM_K ? 23 : 14));
        problem.value[GEMM_DTYPE] = test_random_in(&seed, ROCKE_BF16, ROCKE_FP64);
        problem.value[GEMM_LAYOUT] = test_random_in(&seed, GEMM_RCR, GEMM_CRR);
        problem.value[GEMM_BATCH] = test_random_in(&seed, 1, 3);
        assert_true(rk_problem_complete(&problem, NULL));
        if (arch->vendor == RK_CPU || !rk_gemm.runs_on(&problem, arch, NULL) || rk_problem_bytes(&problem) > 30e9)
            continue;
        struct rk_config config = test_tiled_config(&problem, arch->name, "{}");
        struct rk_target target = test_tiled_target(arch->name);
        struct rk_schedule schedule;
        rocke_error error;
        assert_ok(rk_describe(&problem, &config, &target, NULL, &schedule, &error), error);
    }
}

/* A configuration may spill, which a tune finds out, but the compiler must take it. */
static void what_the_spaces_offer_compiles(void **state) {
    (void)state;
    static const char *const cases[][2] = {{GEMM("'dtype': 'fp16', 'layout': 'rrr'")},
                                           {GEMM("'dtype': 'int8'" BY_BLOCKS)},
                                           {GEMM("'dtype': 'fp8', 'scale_a': 'row'")},
                                           {GEMM("'dtype': 'mxfp4'")},
                                           {MOE("'dtype': 'bf16'")}};
    uint64_t seed = 17;
    for (int index = 0; test_archs[index / RK_COUNT(cases)]; index++) {
        const char *const *own = cases[index % RK_COUNT(cases)];
        const struct rk_problem problem = test_problem(own[0], "%s", own[1]);
        const struct rk_space_query query = {.problem = &problem,
                                             .target = test_tiled_target(test_archs[index / RK_COUNT(cases)])};
        struct rk_space *space = rk_space_open(problem.family, NULL);
        struct rk_expansion expansion;
        struct rk_object object;
        rocke_error error;
        assert_ok(rk_space_expand(space, &query, &expansion, &error), error);
        assert_true(expansion.configs.count > 0);
        for (size_t turn = 0; turn < (test_is_full() ? expansion.configs.count : 2); turn++) {
            const size_t drawn =
                test_is_full() ? turn : (size_t)test_random_in(&seed, 0, (int64_t)expansion.configs.count - 1);
            assert_ok(rk_compile(&problem, &expansion.configs.items[drawn], query.target.arch, &object, &error), error);
        }
        rk_expansion_free(&expansion);
        rk_space_close(space);
    }
}

/* Published winners on gfx942 and gfx950 are nearly all multiples of 16 up to 256 on both sides. */
static void the_cdna_space_has_the_tiles_of_fast_kernels(void **state) {
    (void)state;
    static const int tiles[][2] = {{16, 16},  {16, 64},   {16, 256},  {48, 64},   {80, 64},   {96, 64},  {32, 16},
                                   {128, 96}, {192, 256}, {224, 256}, {256, 224}, {256, 240}, {256, 256}};
    for (int index = 0; test_archs[index]; index++) {
        for (int tile = 0; tile < RK_COUNT(tiles); tile++) {
            struct test_run run =
                test_run("rocke-tune space --family gemm --gpu-targets %s --set tile_m=%d --set tile_n=%d",
                         test_archs[index], tiles[tile][0], tiles[tile][1]);
            assert_exit(run, 0);
            test_run_free(&run);
        }
    }
}

/* A process keeps the compiler that it first finds, so this runs the tests of compiled code again in another. */
static void the_compiler_of_rocm_6_does_as_well(void **state) {
    (void)state;
    test_need(getenv("ROCKE_TEST_ROCM"), "ROCm 6.3.3's libraries, in ROCKE_TEST_ROCM");
    struct test_run run =
        test_run("ROCM_PATH=\"$ROCKE_TEST_ROCM\" '" TEST_BUILD_DIR "/tests/tiled_quality_test' compiled");
    assert_exit(run, 0);
    assert_contains(run.out.data, "gfx942, COMGR");
    test_run_free(&run);
}

int main(int count, char **words) {
    (void)words;
    const struct CMUnitTest compiled[] = {
        cmocka_unit_test(default_loops_keep_the_matrix_pipe_busy),
        cmocka_unit_test(default_loops_use_lds_in_whole_chunks),
        cmocka_unit_test(waves_with_256_sums_leave_them_in_place),
        cmocka_unit_test(large_tiles_are_stored_in_chunks),
        cmocka_unit_test(a_ticket_does_not_hold_up_the_first_loads),
        cmocka_unit_test(direct_loads_stay_in_flight),
        cmocka_unit_test(the_register_loop_keeps_its_tiles_in_flight),
        cmocka_unit_test(defaults_compile_without_spills_on_every_amd_arch),
        cmocka_unit_test(block_scaled_defaults_do_not_spill_with_beta),
    };
    const struct CMUnitTest others[] = {
        cmocka_unit_test(the_compiler_of_rocm_6_does_as_well),
        cmocka_unit_test(every_problem_has_a_default),
        cmocka_unit_test(narrow_defaults_use_the_archs_instructions_without_spills),
        cmocka_unit_test(every_narrow_problem_has_a_default),
        cmocka_unit_test(large_waves_of_the_plain_mx_loop_do_not_spill),
        cmocka_unit_test(what_the_spaces_offer_compiles),
        cmocka_unit_test(the_cdna_space_has_the_tiles_of_fast_kernels),
    };
    int failures = cmocka_run_group_tests(compiled, NULL, NULL);
    return count > 1 ? failures : failures + cmocka_run_group_tests(others, NULL, NULL);
}

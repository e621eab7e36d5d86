/* The portable GEMM kernel on the emulator. */
#include "core/record.h"
#include "kernels/gemm/gemm.h"
#include "tests/emulator/emulator.h"
#include "tests/support/shipping.h"
#include "tests/support/tiled.h"

#include <stdlib.h>
#include <string.h>

static const char *const all_archs[] = {"gfx90a",  "gfx942",  "gfx950",        "gfx1151",
                                        "gfx1201", "gfx1250", "gfx11-generic", "sm_90"};

/* Copies the rows of one operand between two problems that differ at most in their strides. */
static void copy_rows(const struct rk_problem *to_problem, char *to, const struct rk_problem *from_problem,
                      const char *from, enum gemm_buffer which) {
    struct rk_buffer target = gemm_buffer(to_problem, which), source = gemm_buffer(from_problem, which);
    int64_t bytes = rk_dtype_bits(source.dtype) / 8;
    if (rk_problem_compare(to_problem, from_problem) == 0) {
        memcpy(to, from, (size_t)rk_buffer_span(&source)); /* What lies between the rows is checked too. */
        return;
    }
    for (int64_t batch = 0; batch < source.batches; batch++)
        for (int64_t row = 0; row < source.rows; row++)
            memcpy(to + (batch * target.batch_stride + row * target.row_stride) * bytes,
                   from + (batch * source.batch_stride + row * source.row_stride) * bytes,
                   (size_t)(source.columns * bytes));
}

/* Runs `gemm` with the strides of `problem`, each pointer no more aligned than it must be. */
static bool emulate(struct test_gemm *gemm, const struct rk_problem *problem, const struct rk_config *config,
                    struct rk_target target, struct emulator_options options, rocke_error *error) {
    struct rk_operands operands = gemm->operands;
    for (enum gemm_buffer which = GEMM_A; which < GEMM_BUFFER_COUNT; which++) {
        struct rk_buffer buffer = gemm_buffer(problem, which);
        if (buffer.role == RK_UNUSED)
            continue;
        operands.buffer[which] = emulator_allocate((size_t)rk_buffer_span(&buffer),
                                                   (size_t)rk_max(buffer.alignment, rk_dtype_bits(buffer.dtype) / 8));
        copy_rows(problem, operands.buffer[which], &gemm->problem, gemm->operands.buffer[which], which);
    }
    bool ran = emulator_run(problem, config, &target, &operands, options, error);
    copy_rows(&gemm->problem, gemm->operands.buffer[GEMM_C], problem, operands.buffer[GEMM_C], GEMM_C);
    emulator_free_all();
    return ran;
}

/* Samples take the wave orders in turn. */
static void assert_right_with_strides(struct rk_problem packed, struct rk_problem problem, struct rk_config config,
                                      struct rk_target target) {
    static unsigned turn;
    struct rk_text text = {0};
    rk_config_format(&config, &text);
    print_message("%s: %s\n", target.arch->name, text.data);
    rk_text_free(&text);
    for (int run = 0; run < (test_is_full() ? WAVE_ORDER_COUNT : 1); run++, turn++) {
        struct test_gemm gemm = test_gemm_make(&packed, turn);
        rocke_error error;
        assert_ok(emulate(&gemm, &problem, &config, target, (struct emulator_options){.order = turn % WAVE_ORDER_COUNT},
                          &error),
                  error);
        test_gemm_check(&gemm);
        test_gemm_free(&gemm);
    }
}

static void assert_right(struct rk_problem problem, struct rk_config config, const char *arch) {
    assert_right_with_strides(problem, problem, config, test_tiled_target(arch));
}

static void every_arch_splits_repacks_and_trims_edges(void **state) {
    (void)state;
    struct rk_problem problem = test_problem("gemm", "{'m': 75, 'n': 83, 'k': 715, 'dtype': 'bf16'}");
    for (int index = 0; index < RK_COUNT(all_archs); index++)
        assert_right(problem, test_tiled_config(&problem, all_archs[index], "{'split_k': 2}"), all_archs[index]);
}

static bool is_first_with(const struct rk_atom *atom, int arch_index) {
    for (int index = 0; index < arch_index; index++) {
        const struct rk_atom *other =
            rk_arch_atom(rk_arch_find(all_archs[index]), atom->a, atom->b, atom->m, atom->n, atom->k);
        if (other && strcmp(other->builtin, atom->builtin) == 0)
            return false;
    }
    return true;
}

/* With `crr`, neither operand is K-major. Samples take an atom on the first arch that has it, in one of the two. */
static void every_atom_is_right_in_both_orientations(void **state) {
    (void)state;
    for (int index = 0; index < RK_COUNT(all_archs); index++) {
        const struct rk_arch *arch = rk_arch_find(all_archs[index]);
        for (const struct rk_atom *atom = arch->atoms; atom < arch->atoms + arch->atom_count; atom++) {
            if (atom->a > ROCKE_FP64 || atom->m < 8 || !(test_is_full() || is_first_with(atom, index)))
                continue;
            for (int turned = 0; turned < 2; turned++) {
                if (!test_is_full() && rk_dtype_bits(atom->a) == 16 && turned != (atom->a == ROCKE_FP16))
                    continue;
                struct rk_problem problem =
                    test_problem("gemm", "{'m': 72, 'n': 88, 'k': 168, 'dtype': '%s', 'layout': '%s'}",
                                 rk_dtype_names[atom->a], turned ? "crr" : "rcr");
                assert_right(problem,
                             test_tiled_config(&problem, arch->name, "{'atom': '%dx%dx%d'}", atom->m, atom->n, atom->k),
                             arch->name);
            }
        }
    }
}

static void plain_arithmetic_stands_in_for_an_atom(void **state) {
    (void)state;
    static const char *const cases[][3] = {{"sm_90", "fp32", "rrr"}, {"gfx1201", "fp64", "ccr"}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct rk_problem problem = test_problem("gemm", "{'m': 68, 'n': 36, 'k': 100, 'dtype': '%s', 'layout': '%s'}",
                                                 cases[index][1], cases[index][2]);
        assert_right(problem, test_tiled_config(&problem, cases[index][0], "{'atom': '1x1x1'}"), cases[index][0]);
    }
}

/* Each operand spans more than 2^31 elements within a batch, and 2^32 over both. Odd strides call for the repack. */
static void offsets_pass_two_to_the_31(void **state) {
    (void)state;
    static const struct {
        const char *layout;
        int ldb, odd, split_k;
    } cases[] = {{"rrr", 16000000, 0, 1}, {"ccr", 40000000, 1, 2}};
    static const char *const archs[] = {"gfx942", "gfx950", "sm_90"};
    static const char sizes[] = "'m': 80, 'n': 80, 'k': 144, 'dtype': 'fp16', 'batch': 2, 'beta': 1";
    for (int index = 0; index < RK_COUNT(cases); index++) {
        int ld = 40000000 + cases[index].odd;
        struct rk_problem packed = test_problem("gemm", "{%s, 'layout': '%s'}", sizes, cases[index].layout);
        struct rk_problem wide = test_problem("gemm", "{%s, 'layout': '%s', 'lda': %d, 'ldb': %d, 'ldc': %d}", sizes,
                                              cases[index].layout, ld, cases[index].ldb + cases[index].odd, ld);
        for (int arch = 0; arch < RK_COUNT(archs); arch++)
            assert_right_with_strides(
                packed, wide,
                test_tiled_config(&wide, archs[arch], "{'transpose': 'lds', 'split_k': %d}", cases[index].split_k),
                test_tiled_target(archs[arch]));
        assert_right_with_strides(packed, wide, (struct rk_config){.kernel = &rk_gemm_general},
                                  test_tiled_target(test_archs[index]));
    }
}

/* A unit holds one workgroup of these tiles. In turn: a helper with several tails, behind a whole wave; tiles with
 * several tails each; and batches whose last wave is one tile. */
static void stream_k_shares_out_the_last_wave(void **state) {
    (void)state;
    static const char *const archs[] = {"gfx942", "gfx950", "sm_90"};
    static const struct {
        const char *sizes;
        int units, whole_tiles;
    } cases[] = {{"'m': 20, 'n': 300, 'k': 7003, 'bias': 1, 'activation': 'relu'", 3, 3},
                 {"'m': 30, 'n': 100, 'k': 8200, 'beta': 1, 'layout': 'rrr'", 7, 0},
                 {"'m': 17, 'n': 40, 'k': 4096, 'batch': 3", 2, 2}};
    for (int index = 0; index < RK_COUNT(archs) * RK_COUNT(cases); index++) {
        const int which = index % RK_COUNT(cases), arch = index / RK_COUNT(cases);
        if (!test_is_full() && which != arch)
            continue;
        const struct rk_target target = {rk_arch_find(archs[arch]), cases[which].units};
        const struct rk_problem problem = test_problem("gemm", "{%s, 'dtype': 'fp16'}", cases[which].sizes);
        const struct rk_config config = test_tiled_config(
            &problem, archs[arch],
            "{'tile_m': 64, 'tile_n': 64, 'waves_m': 2, 'waves_n': 2, 'waves_k': 1, 'tile_k': 128, 'stages': %d, "
            "'split_k': 1, 'dies': 1, 'can_stream': 1, 'stream_k': 1, 'generic': %d}",
            arch ? 4 : 2, which % 2);
        struct rk_schedule schedule;
        assert_true(rk_describe(&problem, &config, &target, NULL, &schedule, NULL));
        const struct rk_step *step = &schedule.steps[schedule.step_count - 1];
        assert_true(step->needs_order);
        assert_int_equal(step->grid[0], cases[which].whole_tiles + cases[which].units - (which == 1));
        assert_right_with_strides(problem, problem, config, target);
    }
}

static struct rk_config rolling_config(const struct rk_problem *problem, const char *arch, int tile_m, int tile_n,
                                       int stages) {
    return test_tiled_config(problem, arch,
                             "{'rolling': 1, 'tile_m': %d, 'tile_n': %d, 'tile_k': 64, 'waves_m': 2, 'waves_n': 2, "
                             "'waves_k': 1, 'stages': %d, 'split_k': 1, 'transpose': 'lds'}",
                             tile_m, tile_n, stages + (strcmp(arch, "gfx942") != 0));
}

/* Its barriers depend on the number of groups of rows, on whether there are several columns, on the transport, and on
 * whether there is a stage to spare. Samples take a third of the cases on each arch. */
static void the_rolling_loop_is_right_in_every_schedule(void **state) {
    (void)state;
    static const char *const archs[] = {"gfx942", "gfx950", "sm_90"}, *const layouts[] = {"rcr", "rrr", "crr"};
    static const int cases[][3] = {{32, 64, 1},  {64, 96, 1}, {96, 32, 1}, {192, 64, 1}, {160, 96, 1},
                                   {256, 96, 1}, {32, 32, 2}, {64, 64, 2}, {192, 64, 2}};
    for (int index = 0; index < RK_COUNT(archs) * RK_COUNT(cases); index++) {
        const int which = index % RK_COUNT(cases), arch = index / RK_COUNT(cases), *own = cases[which];
        if (!test_is_full() && (which + arch) % 3 && (arch == 2 || which != 3))
            continue;
        const struct rk_problem problem =
            test_problem("gemm", "{'m': %d, 'n': %d, 'k': %d, 'dtype': 'bf16', 'layout': '%s', 'bias': 1, 'beta': 1}",
                         own[0] - 8, own[1] + 24, which == 1 ? 40 : 344, layouts[which / 3]);
        assert_right(problem, rolling_config(&problem, archs[arch], own[0], own[1], own[2]), archs[arch]);
    }
}

/* `sizes` are tile_m, tile_n, tile_k, waves_n, waves_k and register_stages. */
static struct rk_config register_config(const struct rk_problem *problem, const char *arch, const int sizes[6],
                                        int split_k) {
    return test_tiled_config(problem, arch,
                             "{'tile_m': %d, 'tile_n': %d, 'tile_k': %d, 'waves_m': 1, 'waves_n': %d, 'waves_k': %d, "
                             "'register_stages': %d, 'stages': 2, 'direct_to_lds': 0, 'split_k': %d}",
                             sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5], split_k);
}

/* In turn, a slice has: several rounds and a part; fewer tiles than stages; whole rounds; and one round and a tile.
 * Samples give each arch half of the cases. */
static void the_register_loop_is_right_for_any_number_of_tiles(void **state) {
    (void)state;
    static const char *const archs[] = {"gfx942", "gfx950", "sm_90", "gfx1201", "gfx1250", "gfx90a"};
    static const struct {
        int sizes[6], split_k;
        const char *problem;
    } cases[] = {{{16, 64, 128, 2, 2, 3}, 1, "'m': 5, 'n': 83, 'k': 931, 'bias': 1"},
                 {{48, 128, 64, 4, 1, 4}, 2, "'m': 41, 'n': 136, 'k': 264, 'batch': 2"},
                 {{32, 48, 256, 1, 4, 2}, 1, "'m': 40, 'n': 56, 'k': 1024, 'beta': 1"},
                 {{16, 64, 32, 4, 1, 6}, 3, "'m': 16, 'n': 64, 'k': 664, 'ldb': 680"}};
    for (int index = 0; index < RK_COUNT(archs) * RK_COUNT(cases); index++) {
        const int which = index % RK_COUNT(cases), arch = index / RK_COUNT(cases);
        if (!test_is_full() && (arch < 3 ? (which + arch) % 2 : which != arch - 3))
            continue;
        const struct rk_problem problem =
            test_problem("gemm", "{%s, 'dtype': '%s'}", cases[which].problem, which % 2 ? "fp16" : "bf16");
        assert_right(problem, register_config(&problem, archs[arch], cases[which].sizes, cases[which].split_k),
                     archs[arch]);
    }
}

/* In turn: the slice loop with a repacked A, with padding, and with direct loads; the rolling loop; the register loop;
 * and the general kernel. Samples give each of the first three archs half of the cases, and the others one. */
static void every_loop_reads_preshuffled_weights(void **state) {
    (void)state;
    static const char *const archs[] = {"gfx942", "gfx950", "sm_90", "gfx1151", "gfx1201", "gfx1250"};
    static const char *const problems[] = {"'m': 70, 'n': 80, 'k': 712, 'lda': 713, 'batch': 2",
                                           "'m': 20, 'n': 144, 'k': 200, 'batch': 2, 'stride_b': -1",
                                           "'m': 16, 'n': 48, 'k': 328, 'bias': 1",
                                           "'m': 56, 'n': 112, 'k': 344, 'beta': 1",
                                           "'m': 5, 'n': 112, 'k': 936",
                                           "'m': 9, 'n': 80, 'k': 104, 'batch': 2"};
    for (int index = 0; index < RK_COUNT(archs) * RK_COUNT(problems); index++) {
        const int which = index % RK_COUNT(problems), arch = index / RK_COUNT(problems);
        const char *name = archs[arch];
        if (arch >= 3 ? which > 0 : !test_is_full() && (which + arch) % 2)
            continue;
        const struct rk_problem problem =
            test_problem("gemm", "{%s, 'dtype': 'bf16', 'layout': 'preshuffled'}", problems[which]);
        const struct rk_config configs[] = {
            test_tiled_config(&problem, name, "{'split_k': 2}"),
            test_tiled_config(&problem, name, "{'direct_to_lds': 0, 'stages': 2, 'swizzle': 0, 'lds_pad': 16}"),
            test_tiled_config(&problem, name, "{'direct_to_lds': 1, 'stages': 3, 'tile_k': 128}"),
            rolling_config(&problem, name, 64, 96, 1),
            register_config(&problem, name, (int[]){16, 64, 128, 2, 2, 3}, 2),
            {.kernel = &rk_gemm_general}};
        assert_right(problem, configs[which], name);
    }
}

/* In turn: ragged tiles in a batch; a generic kernel with as many slices as it may have; and one slice more, which
 * takes a second launch. */
static void the_last_arrival_adds_up_a_tile(void **state) {
    (void)state;
    static const char *const archs[] = {"gfx942", "gfx950", "sm_90"};
    static const struct {
        const char *problem;
        int split_k, generic, launches;
    } cases[] = {{"'m': 70, 'n': 83, 'k': 520, 'batch': 2, 'beta': 1, 'bias': 1", 3, 0, 1},
                 {"'m': 7, 'n': 72, 'k': 2048, 'activation': 'relu'", 16, 1, 1},
                 {"'m': 7, 'n': 72, 'k': 2176, 'activation': 'relu'", 17, 1, 2}};
    for (int index = 0; index < RK_COUNT(archs) * RK_COUNT(cases); index++) {
        const int which = index % RK_COUNT(cases), arch = index / RK_COUNT(cases);
        if (!test_is_full() && which > 0 && arch > 0)
            continue;
        const struct rk_target target = test_tiled_target(archs[arch]);
        const struct rk_problem problem = test_problem("gemm", "{%s, 'dtype': 'fp16'}", cases[which].problem);
        const struct rk_config config = test_tiled_config(
            &problem, archs[arch], "{'fused_reduce': 1, 'tile_k': 128, 'stages': 2, 'split_k': %d, 'generic': %d}",
            cases[which].split_k, cases[which].generic);
        struct rk_schedule schedule;
        assert_true(rk_describe(&problem, &config, &target, NULL, &schedule, NULL));
        assert_int_equal(schedule.step_count, cases[which].launches);
        assert_right_with_strides(problem, problem, config, target);
    }
}

/* A fault is an arch, the text to replace, its replacement, and the complaint, or NULL where the result is only wrong.
 */
static void assert_fault_is_found(struct rk_problem problem, struct rk_config config, const char *const fault[4]) {
    const struct rk_target target = test_tiled_target(fault[0]);
    struct emulator_options options = {.order = WAVES_SHUFFLED, .replaced = fault[1], .replacement = fault[2]};
    struct test_gemm sound = test_gemm_make(&problem, 1), faulty = test_gemm_make(&problem, 1);
    rocke_error error;
    assert_ok(emulate(&sound, &problem, &config, target, (struct emulator_options){.order = options.order}, &error),
              error);
    test_gemm_check(&sound);
    if (fault[3]) {
        assert_false(emulate(&faulty, &problem, &config, target, options, &error));
        assert_contains(error.message, fault[3]);
    } else {
        assert_ok(emulate(&faulty, &problem, &config, target, options, &error), error);
        assert_memory_not_equal(faulty.operands.buffer[GEMM_C], sound.operands.buffer[GEMM_C], sound.bytes[GEMM_C]);
    }
    test_gemm_free(&sound);
    test_gemm_free(&faulty);
}

static void the_rolling_loop_needs_each_of_its_waits(void **state) {
    (void)state;
    static const char *const faults[][4] = {
        {"gfx942", "schedule::frees_a && Turn == schedule::free_a", "false", NULL},
        {"gfx950", "schedule::frees_b && Turn == schedule::free_b", "false", NULL},
        {"gfx950", "copies_ahead<Product, Loaders>(Turn)", "copies_ahead<Product, Loaders>(Turn) + 1", NULL},
        {"gfx950", "WAIT_FOR_COPIES(Pending, 1)", "WAIT_FOR_COPIES(Pending ? 63 : 0, 1)", NULL},
    };
    const struct rk_problem problem = test_problem("gemm", "{'m': 128, 'n': 64, 'k': 320, 'dtype': 'bf16'}");
    for (int index = 0; index < RK_COUNT(faults); index++)
        assert_fault_is_found(problem, rolling_config(&problem, faults[index][0], 128, 64, 1), faults[index]);
}

static void the_register_loop_needs_its_barrier_and_both_stages(void **state) {
    (void)state;
    static const char *const faults[][4] = {{"gfx942", "refill_a();\n    shared_barrier();", "refill_a();", NULL},
                                            {"sm_90", "stages->offset = offset_ahead(stages, 1);", "", NULL}};
    const struct rk_problem problem = test_problem("gemm", "{'m': 32, 'n': 64, 'k': 320, 'dtype': 'bf16'}");
    for (int index = 0; index < RK_COUNT(faults); index++)
        assert_fault_is_found(problem, register_config(&problem, faults[index][0], (int[]){32, 64, 64, 4, 1, 2}, 1),
                              faults[index]);
}

static void the_last_arrival_waits_for_both_halves_of_a_chunk(void **state) {
    (void)state;
    static const char *const faults[][4] = {{"sm_90", "(pair.word[1] ^ WORD_MARK)", "0", NULL},
                                            {"sm_90", "(pair.word[3] ^ WORD_MARK)", "0", NULL}};
    const struct rk_problem problem = test_problem("gemm", "{'m': 16, 'n': 64, 'k': 384, 'dtype': 'bf16'}");
    const struct rk_config config = test_tiled_config(&problem, "sm_90", "{'fused_reduce': 1, 'split_k': 3}");
    for (int index = 0; index < RK_COUNT(faults); index++)
        assert_fault_is_found(problem, config, faults[index]);
}

/* One arch a fault, since each belongs to one way of filling LDS. */
static void planted_faults_are_found(void **state) {
    (void)state;
    static const char *const faults[][4] = {
        {"gfx942", "shared_barrier(); /* The one stage may still be being read. */", ";", NULL},
        {"gfx950", "wait_for_stage<Product, Loader, Product::stages - 2>();",
         "wait_for_copies<Product, Loader, Product::stages - 2>();", NULL},
        {"gfx950", "wait_for_stage<Product, Loader, Product::stages - 2>();",
         "wait_for_stage<Product, Loader, Product::stages - 1>();", NULL},
        {"sm_90", "wait_for_stage<Product, Loader, Product::stages - 1>();", "shared_barrier();", NULL},
        {"gfx942", "spot.outer < (u32)origin.rows ?", "spot.outer <= (u32)origin.rows ?", "out of bounds"},
        {"sm_90", "column >= to.out->n", "false", "AddressSanitizer"},
    };
    struct rk_problem problem = test_problem("gemm", "{'m': 40, 'n': 40, 'k': 512, 'dtype': 'bf16'}");
    for (int index = 0; index < RK_COUNT(faults); index++) {
        const char *const *fault = faults[index];
        struct rk_config config =
            test_tiled_config(&problem, fault[0], "{'split_k': 2, 'stages': %d}", strcmp(fault[0], "gfx942") ? 3 : 1);
        assert_fault_is_found(problem, config, fault);
    }
}

/* Left alone, nearly every random problem would be repacked. Half are rounded up to whole chunks and used in place. */
static struct rk_problem random_problem(uint64_t *seed, const struct rk_arch *arch) {
    struct rk_problem problem = test_gemm_random(seed, 280);
    int64_t *value = problem.value;
    if (test_random(seed) % 2) {
        for (int field = GEMM_M; field <= GEMM_K; field++)
            value[field] = rk_round_up(value[field], 8);
        for (enum gemm_buffer which = GEMM_A; which <= GEMM_C; which++) {
            value[GEMM_LDA + which] = gemm_buffer(&problem, which).columns + 8 * test_random_in(seed, 0, 2);
            value[GEMM_STRIDE_A + which] = rk_min(value[GEMM_STRIDE_A + which], 0);
        }
        if (value[GEMM_LAYOUT] <= GEMM_RRR && rk_dtype_bits(value[GEMM_DTYPE]) == 16 && test_random(seed) % 2) {
            value[GEMM_LAYOUT] = GEMM_PRESHUFFLED;
            value[GEMM_N] = rk_round_up(value[GEMM_N], 16);
            value[GEMM_LDB] = value[GEMM_LDC] = 0;
        }
    } else if (test_random(seed) % 2) {
        value[GEMM_ALIGN] = rk_dtype_bits(value[GEMM_DTYPE]) / 8;
    }
    if (value[GEMM_DTYPE] == ROCKE_FP32 && rk_arch_largest_k(arch, ROCKE_TF32, 16, arch->wave / 4, 0) &&
        test_random(seed) % 2)
        value[GEMM_DTYPE] = value[GEMM_DTYPE_B] = ROCKE_TF32;
    rocke_error error;
    assert_ok(rk_problem_complete(&problem, &error), error);
    return problem;
}

static void random_candidates_are_right_on_random_problems(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < (test_is_full() ? 200 : 24); round++) {
        /* Half of the rounds go to the archs that every test covers. */
        const char *arch = round % 2 ? test_archs[round / 2 % 2] : all_archs[round / 2 % RK_COUNT(all_archs)];
        struct rk_problem problem = random_problem(&seed, rk_arch_find(arch));
        struct rk_config config = test_tiled_random_config(&problem, arch, &seed);
        config.value[rk_flagged_parameter(config.kernel, RK_GENERIC)] = round % 3 == 0;
        assert_right(problem, config, arch);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_arch_splits_repacks_and_trims_edges),
        cmocka_unit_test(every_atom_is_right_in_both_orientations),
        cmocka_unit_test(plain_arithmetic_stands_in_for_an_atom),
        cmocka_unit_test(offsets_pass_two_to_the_31),
        cmocka_unit_test(stream_k_shares_out_the_last_wave),
        cmocka_unit_test(the_rolling_loop_is_right_in_every_schedule),
        cmocka_unit_test(the_rolling_loop_needs_each_of_its_waits),
        cmocka_unit_test(the_register_loop_is_right_for_any_number_of_tiles),
        cmocka_unit_test(the_register_loop_needs_its_barrier_and_both_stages),
        cmocka_unit_test(every_loop_reads_preshuffled_weights),
        cmocka_unit_test(the_last_arrival_adds_up_a_tile),
        cmocka_unit_test(the_last_arrival_waits_for_both_halves_of_a_chunk),
        cmocka_unit_test(planted_faults_are_found),
        cmocka_unit_test(random_candidates_are_right_on_random_problems),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

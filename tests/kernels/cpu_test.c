/* The CPU's GEMM loops for fp32, fp64 and bf16, which read their operands in place and in whole vectors. */
#include "kernels/gemm/gemm.h"
#include "library/dispatch/library.h"
#include "tests/support/planted.h"
#include "tests/support/shipping.h"
#include "tuner/compile/compile.h"
#include "tuner/space/space.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { FENCE = 1 << 16, ROOM = 1 << 20 };

static int32_t *parameter(struct rk_config *config, const char *name) {
    return &config->value[rk_field_find(config->kernel->parameters, config->kernel->parameter_count, name)];
}

static struct rk_config random_config(uint64_t *seed) {
    struct rk_config config = {.kernel = &rk_gemm_cpu};
    *parameter(&config, "swap") = (int32_t)test_random_in(seed, 0, 1);
    *parameter(&config, "rows") = (int32_t)test_random_in(seed, 1, 6);
    *parameter(&config, "vectors") = 2 * (int32_t)test_random_in(seed, 1, 2);
    *parameter(&config, "tile_m") = (int32_t)test_random_in(seed, 1, 80);
    *parameter(&config, "tile_n") = 4 * (int32_t)test_random_in(seed, 1, 20);
    *parameter(&config, "tile_k") = (int32_t)test_random_in(seed, 1, 50);
    *parameter(&config, "split_k") = 1;
    return config;
}

/* A and B each end where a page that faults begins, since a guard band does not notice a read. */
static void run_fenced(const char *folder, const struct rk_problem *problem, uint64_t seed) {
    rocke_library *library;
    rocke_plan plan;
    rocke_error error;
    const rocke_options options = {.size = sizeof options, .device = "cpu"};
    const rocke_gemm public = test_gemm_public(problem);
    assert_ok(rocke_open(folder, &options, &library, &error) == ROCKE_OK &&
                  rocke_gemm_plan(library, &public, ROCKE_ANY_WORKSPACE, &plan, &error) == ROCKE_OK,
              error);
    assert_int_equal(plan.source, ROCKE_TUNED);
    struct test_gemm gemm = test_gemm_make(problem, seed);
    void **buffer = gemm.operands.buffer;
    char *fenced[2], *start[2];
    for (int which = GEMM_A; which <= GEMM_B; which++) {
        fenced[which] = mmap(NULL, ROOM + FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_true(gemm.bytes[which] <= ROOM && mprotect(fenced[which], ROOM, PROT_READ | PROT_WRITE) == 0);
        start[which] = fenced[which] + ROOM - rk_round_up((int64_t)gemm.bytes[which], problem->value[GEMM_ALIGN]);
        memcpy(start[which], buffer[which], gemm.bytes[which]);
    }
    const rocke_gemm_operands operands = {.size = sizeof operands,
                                          .a = start[GEMM_A],
                                          .b = start[GEMM_B],
                                          .c = buffer[GEMM_C],
                                          .bias = buffer[GEMM_BIAS_VECTOR],
                                          .workspace = aligned_alloc(RK_WORKSPACE_ALIGNMENT, plan.workspace_bytes),
                                          .workspace_bytes = plan.workspace_bytes};
    const double *scalar = gemm.operands.scalar;
    assert_ok(rocke_gemm_launch(&plan, &operands, scalar[0], scalar[1], NULL, &error) == ROCKE_OK, error);
    test_gemm_check(&gemm);
    test_gemm_free(&gemm);
    free(operands.workspace);
    munmap(fenced[GEMM_A], ROOM + FENCE);
    munmap(fenced[GEMM_B], ROOM + FENCE);
    rocke_close(library);
}

static void assert_right(const struct rk_problem *problem, struct rk_config config, uint64_t seed) {
    const char *folder = test_path("table-%llx", (unsigned long long)seed);
    struct rk_table table = test_table_begin(folder, test_cpu_target());
    test_table_add_config(folder, &table, *problem, config);
    test_table_end(folder, &table);
    run_fenced(folder, problem, seed);
}

static void any_tiling_is_right_and_reads_nothing_past_an_operand(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < (test_is_full() ? 300 : 16); round++) {
        struct rk_problem problem;
        do
            problem = test_gemm_random(&seed, 100);
        while (rk_dtype_bits(problem.value[GEMM_DTYPE]) < 32 || problem.value[GEMM_LAYOUT] != round % 4);
        problem.value[GEMM_ALIGN] = rk_dtype_bits(problem.value[GEMM_DTYPE]) / 8;
        /* Rows this far apart are copied a strip at a time, and fetched in another order. */
        for (int which = GEMM_A; which <= GEMM_B && round / 4 % 2; which++) {
            problem.value[GEMM_LDA + which] = 1024;
            problem.value[GEMM_STRIDE_A + which] = -1;
        }
        assert_true(rk_problem_complete(&problem, NULL));
        const struct rk_config config = random_config(&seed);
        assert_right(&problem, config, seed);
    }
}

/* `class` decides all that is compiled, so that many shapes share a code object. Half of the depths are whole squares,
 * which are read in place. */
static struct rk_problem random_bf16_problem(int class, int layout, int most_m, uint64_t *seed) {
    static const char *const layouts[] = {"rcr", "rrr", "ccr", "crr"};
    static const char *const epilogues[] = {"'align': 2", "'align': 2, 'beta': 1, 'bias': 1, 'activation': 'relu'",
                                            "'align': 4, 'out_dtype': 'fp32', 'bias': 1"};
    const int m = (int)test_random_in(seed, 1, most_m), n = (int)test_random_in(seed, 1, 150);
    const int k = (int)(test_random_in(seed, 0, 1) ? 32 * test_random_in(seed, 1, 6) : test_random_in(seed, 1, 200));
    return test_problem("gemm", "{'m': %d, 'n': %d, 'k': %d, 'batch': %d, 'dtype': 'bf16', 'layout': '%s', %s}", m, n,
                        k, (int)test_random_in(seed, 1, 2), layouts[layout], epilogues[class % RK_COUNT(epilogues)]);
}

static void draw_bf16_tiling(const struct rk_problem *problem, struct rk_config *config, uint64_t *seed) {
    const struct rk_target target = test_cpu_target();
    struct rk_schedule schedule;
    *parameter(config, "prefetch") = (int32_t)test_random_in(seed, 0, 2);
    *parameter(config, "tile_n") = (int32_t)test_random_in(seed, 16, 160);
    *parameter(config, "split_k") = (int32_t)test_random_in(seed, 1, 2);
    if (!rk_describe(problem, config, &target, NULL, &schedule, NULL))
        *parameter(config, "split_k") = 1;
}

/* Where the processor lacks AMX or dot products, their stand-ins run. */
static void pairs_of_bf16_are_right_in_any_layout_and_tiling(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int class = 0; class < 16; class++) {
        struct rk_config config = {.kernel = &rk_gemm_cpu_pairs};
        const int layout = class / 4, swap = class / 2 % 2, amx = class % 2;
        *parameter(&config, "amx") = amx;
        *parameter(&config, "swap") = swap;
        const bool is_sampled = test_is_full() || layout == GEMM_RCR || (layout + swap + amx) % 2;
        for (int round = 0; is_sampled && round < (test_is_full() ? 100 : 12); round++) {
            const struct rk_problem problem = random_bf16_problem(class, layout, 130, &seed);
            *parameter(&config, "copy") = (int32_t)test_random_in(&seed, 0, 1);
            *parameter(&config, "tile_m") = (int32_t)test_random_in(&seed, 16, 130);
            *parameter(&config, "tile_k") = (int32_t)test_random_in(&seed, 32, 256);
            draw_bf16_tiling(&problem, &config, &seed);
            assert_right(&problem, config, seed);
        }
    }
}

static void dot_products_of_rows_are_right_in_any_tiling(void **state) {
    (void)state;
    static const int blocks[][2] = {{2, 4}, {3, 8}, {6, 4}, {1, 24}};
    uint64_t seed = 3;
    for (int class = 0; class < RK_COUNT(blocks); class++) {
        struct rk_config config = {.kernel = &rk_gemm_cpu_dot};
        *parameter(&config, "rows") = blocks[class][0];
        *parameter(&config, "columns") = blocks[class][1];
        for (int round = 0; round < (test_is_full() ? 200 : 20); round++) {
            const struct rk_problem problem = random_bf16_problem(class, GEMM_RCR, 40, &seed);
            draw_bf16_tiling(&problem, &config, &seed);
            assert_right(&problem, config, seed);
        }
    }
}

/* A processor with AMX had the arch without it in release 0.1.1. */
static void an_arch_takes_the_tables_of_the_one_that_it_extends(void **state) {
    (void)state;
#ifdef __x86_64__
    const struct rk_target plain = {rk_arch_find("x86-64-v4-bf16"), 2}, amx = {rk_arch_find("x86-64-v4-bf16-amx"), 2};
    const struct rk_target stored[] = {plain, amx}, plainest = {rk_arch_find("x86-64-v4"), 2};
    const char *folder = test_path("levels");
    for (int index = 0; index < RK_COUNT(stored); index++) {
        struct rk_table table = test_table_begin(folder, stored[index]);
        test_table_end(folder, &table);
        rocke_error error;
        rocke_library *library = rk_dispatch_open_target(folder, &amx, NULL, &error);
        assert_ok(library, error);
        assert_ptr_equal(rk_library_table(library, &rk_gemm)->target.arch, stored[index].arch);
        rocke_close(library);
        assert_null(rk_dispatch_open_target(folder, &plainest, NULL, NULL));
    }
#endif
}

/* Clang splits or joins vectors that the processor lacks. A panel keeps its width, so the launch stays valid. */
static void every_vector_width_is_right(void **state) {
    (void)state;
    for (int bytes = 16; bytes <= 64; bytes *= 4) {
        struct rk_text script = {0};
        rk_text_printf(&script,
                       "s/^#define ARCH_VECTOR_BYTES \\(.*\\)/#define OWN_BYTES \\1\\n#define ARCH_VECTOR_BYTES %d/\n"
                       "s/^#define VECTORS 4/#define VECTORS (4 * OWN_BYTES \\/ ARCH_VECTOR_BYTES)/\n"
                       "/VECTOR_REGISTER(value)/d\n/^#define ARCH_BF16_DOT/d\n",
                       bytes);
        const char *clang = test_editing_clang("other-clang", script.data);
        rk_text_free(&script);
        for (int bits = 32; bits <= 64; bits *= 2) {
            struct test_run run =
                test_run("ROCKE_CLANG=%s ROCKE_CACHE=%s rocke-tune selftest --device cpu --family gemm --kernel cpu "
                         "--dtype fp%d --set rows=2 --set vectors=4 --budget %d --out %s",
                         clang, test_path("cache-%d", bytes), bits, test_is_full() ? 60 : 1, test_path("report.json"));
            assert_exit(run, 0);
            test_run_free(&run);
        }
    }
}

/* Pipes the disassembly of the default configuration through a command. */
static struct test_run filter_machine_code(const struct rk_problem *problem, const char *arch, const char *filter) {
    const struct rk_target target = {rk_arch_find(arch), 8};
    struct rk_config config;
    struct rk_object object;
    rocke_error error;
    struct rk_space *space = rk_space_open(problem->family, &error);
    assert_ok(space && rk_space_default(space, problem, &target, &config, &error) &&
                  rk_compile(problem, &config, target.arch, &object, &error),
              error);
    rk_space_close(space);
    return test_run("\"$(command -v llvm-objdump-22 || command -v llvm-objdump)\" -d %s | %s", object.path, filter);
}

static void bf16_takes_the_best_instruction_and_spills_nothing(void **state) {
    (void)state;
#ifdef __x86_64__
    static const struct {
        const char *arch;
        int m;
        const char *instruction;
    } cases[] = {{"x86-64-v4-bf16", 1, "vdpbf16ps\n"},
                 {"x86-64-v4-bf16", 512, "vdpbf16ps\n"},
                 {"x86-64-v4-bf16-amx", 1, "vdpbf16ps\n"},
                 {"x86-64-v4-bf16-amx", 16, "tdpbf16ps\n"}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        const struct rk_problem problem =
            test_problem("gemm", "{'m': %d, 'n': 512, 'k': 512, 'dtype': 'bf16'}", cases[index].m);
        struct test_run run = filter_machine_code(
            &problem, cases[index].arch,
            "sed -n '/<multiply_pa[a-z]*>:/,/^$/p' | grep -oE '.dpbf16ps|zmm.*%rsp|%rsp.*zmm' | sort -u");
        assert_string_equal(run.out.data, cases[index].instruction);
        test_run_free(&run);
    }
#endif
}

/* By the registers that most of the machine code's vector multiplications use. */
static void each_level_multiplies_in_its_own_width(void **state) {
    (void)state;
#ifdef __aarch64__ /* Linking for the other kind of processor would need its libraries. */
    static const char *const levels[][2] = {{"aarch64", ""}};
#else
    static const char *const levels[][2] = {
        {"x86-64-v2", "xmm"}, {"x86-64-v3", "ymm"}, {"x86-64-v4", "zmm"}, {"x86-64-v4-bf16", "zmm"}};
#endif
    static const char *const problems[][2] = {
        {"gemm", "'m': 512, 'n': 512, 'k': 512, 'dtype': 'fp32'"},
        {"gemm", "'m': 512, 'n': 512, 'k': 512, 'dtype': 'fp64'"},
        {"gemm", "'m': 512, 'n': 512, 'k': 512, 'dtype': 'bf16'"},
        {"moe", "'tokens': 64, 'experts': 4, 'top_k': 2, 'hidden': 512, 'intermediate': 512, 'dtype': 'fp32'"}};
    for (int index = 0; index < RK_COUNT(levels) * RK_COUNT(problems); index++) {
        const char *const *level = levels[index % RK_COUNT(levels)], *const *named = problems[index / RK_COUNT(levels)];
        const struct rk_problem problem = test_problem(named[0], "{%s}", named[1]);
        struct test_run run = filter_machine_code(
            &problem, level[0],
            "grep -E '(mul|fmadd[0-9]+|dpbf16)p[sd]' | grep -o '[xyz]mm' | sort | uniq -c | sort -n | tail -1");
        assert_contains(run.out.data, level[1]);
        test_run_free(&run);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_tiling_is_right_and_reads_nothing_past_an_operand),
        cmocka_unit_test(pairs_of_bf16_are_right_in_any_layout_and_tiling),
        cmocka_unit_test(dot_products_of_rows_are_right_in_any_tiling),
        cmocka_unit_test(an_arch_takes_the_tables_of_the_one_that_it_extends),
        cmocka_unit_test(bf16_takes_the_best_instruction_and_spills_nothing),
        cmocka_unit_test(every_vector_width_is_right),
        cmocka_unit_test(each_level_multiplies_in_its_own_width),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The CPU's GEMM loop for fp32 and fp64, which it reads in place and in whole vectors. */
#include "kernels/gemm/gemm.h"
#include "tests/support/planted.h"
#include "tests/support/shipping.h"
#include "tuner/compile/compile.h"
#include "tuner/space/space.h"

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
                  rocke_gemm_plan(library, &public, 0, &plan, &error) == ROCKE_OK,
              error);
    assert_int_equal(plan.source, ROCKE_TUNED);
    struct test_gemm gemm = test_gemm_make(problem, seed);
    void **buffer = gemm.operands.buffer;
    char *fenced[2];
    for (int which = GEMM_A; which <= GEMM_B; which++) {
        fenced[which] = mmap(NULL, ROOM + FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_true(gemm.bytes[which] <= ROOM && mprotect(fenced[which], ROOM, PROT_READ | PROT_WRITE) == 0);
        memcpy(fenced[which] + ROOM - gemm.bytes[which], buffer[which], gemm.bytes[which]);
    }
    const rocke_gemm_operands operands = {.size = sizeof operands,
                                          .a = fenced[GEMM_A] + ROOM - gemm.bytes[GEMM_A],
                                          .b = fenced[GEMM_B] + ROOM - gemm.bytes[GEMM_B],
                                          .c = buffer[GEMM_C],
                                          .bias = buffer[GEMM_BIAS_VECTOR]};
    const double *scalar = gemm.operands.scalar;
    assert_ok(rocke_gemm_launch(&plan, &operands, scalar[0], scalar[1], NULL, &error) == ROCKE_OK, error);
    test_gemm_check(&gemm);
    test_gemm_free(&gemm);
    munmap(fenced[GEMM_A], ROOM + FENCE);
    munmap(fenced[GEMM_B], ROOM + FENCE);
    rocke_close(library);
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
        const char *folder = test_path("table-%d", round);
        struct rk_table table = test_table_begin(folder, test_cpu_target());
        test_table_add_config(folder, &table, problem, random_config(&seed));
        test_table_end(folder, &table);
        run_fenced(folder, &problem, seed);
    }
}

/* Clang splits or joins vectors that the processor lacks. A panel keeps its width, so the launch stays valid. */
static void every_vector_width_is_right(void **state) {
    (void)state;
    for (int bytes = 16; bytes <= 64; bytes *= 4) {
        struct rk_text script = {0};
        rk_text_printf(&script,
                       "s/^#define ARCH_VECTOR_BYTES \\(.*\\)/#define OWN_BYTES \\1\\n#define ARCH_VECTOR_BYTES %d/\n"
                       "s/^#define VECTORS 4/#define VECTORS (4 * OWN_BYTES \\/ ARCH_VECTOR_BYTES)/\n"
                       "/\"+[vw]\"(value)/d\n",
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
        const struct rk_target target = {rk_arch_find(level[0]), 8};
        struct rk_config config;
        struct rk_object object;
        rocke_error error;
        struct rk_space *space = rk_space_open(problem.family, &error);
        assert_ok(space && rk_space_default(space, &problem, &target, &config, &error) &&
                      rk_compile(&problem, &config, target.arch, &object, &error),
                  error);
        rk_space_close(space);
        struct test_run run = test_run("\"$(command -v llvm-objdump-22 || command -v llvm-objdump)\" -d %s | "
                                       "grep -E '(mul|fmadd[0-9]+|dpbf16)p[sd]' | grep -o '[xyz]mm' | sort | uniq -c | "
                                       "sort -n | tail -1",
                                       object.path);
        assert_contains(run.out.data, level[1]);
        test_run_free(&run);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_tiling_is_right_and_reads_nothing_past_an_operand),
        cmocka_unit_test(every_vector_width_is_right),
        cmocka_unit_test(each_level_multiplies_in_its_own_width),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

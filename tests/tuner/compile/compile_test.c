/* The compilers, the cache and the pool. */
#include "tuner/compile/compile.h"

#include "tests/support/testing.h"
#include "tuner/compile/metadata.h"

#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char cpu_text[] = "float half(float x) { volatile _Float16 h = x; return h * FACTOR; }\n";
static const char gpu_text[] = "extern \"C\" __attribute__((global)) void scale(float *x, int n) {\n"
                               "    __attribute__((shared)) volatile float tile[256 * FACTOR];\n"
                               "    tile[n] = x[0];\n"
                               "    x[1] = tile[n + 1];\n"
                               "}\n";
static const struct rk_field parameters[] = {{"factor", RK_INTEGER, RK_COMPILED, 0, 1000, NULL},
                                             {"split_k", RK_INTEGER, 0, 1, 64, NULL}};
static const struct rk_kernel plain = {
    .name = "plain", .text = {cpu_text, gpu_text, gpu_text}, .parameters = parameters, .parameter_count = 2};

static const struct rk_arch *cpu_arch(void) {
#ifdef __aarch64__
    return rk_arch_find("aarch64");
#else
    return rk_arch_find("x86-64-v2");
#endif
}

static void use_fresh_cache(void) {
    static int count;
    setenv("ROCKE_CACHE", test_path("cache%d", count++), true);
}

static struct rk_object compile(const struct rk_kernel *kernel, int factor, const struct rk_arch *arch) {
    struct rk_object object;
    rocke_error error;
    assert_ok(rk_compile(NULL, &(struct rk_config){kernel, {factor, 1}}, arch, &object, &error), error);
    return object;
}

static struct rk_compile_pool *open_pool(int workers, double time_limit) {
    rocke_error error;
    struct rk_compile_options options = {
        .workers = workers, .time_limit = time_limit, .executable = TEST_BUILD_DIR "/bin/rocke-tune"};
    struct rk_compile_pool *pool = rk_compile_pool_open(&options, &error);
    assert_ok(pool, error);
    return pool;
}

static int submit(struct rk_compile_pool *pool, const struct rk_kernel *kernel, int factor, double priority) {
    return rk_compile_submit(pool, NULL, &(struct rk_config){kernel, {factor, 1}}, cpu_arch(), priority, NULL);
}

static void fp16_links_on_every_cpu_level(void **state) {
    (void)state;
    use_fresh_cache();
    for (int index = 0; index < rk_arch_count(); index++) {
        const struct rk_arch *arch = rk_arch_at(index);
        if (arch->vendor == RK_CPU && arch->name[0] == cpu_arch()->name[0])
            assert_false(compile(&plain, 2, arch).cached);
    }
    void *module = dlopen(compile(&plain, 2, cpu_arch()).path, RTLD_NOW);
    assert_non_null(module);
    float (*half)(float) = dlsym(module, "half");
    assert_true(half(2049.0F) == 4096.0F); /* A tie between 2048 and 2050. */
    dlclose(module);
}

static void check_repeatable(const struct rk_arch *arch) {
    use_fresh_cache();
    struct rk_object first = compile(&plain, 3, arch);
    use_fresh_cache();
    struct rk_compile_pool *pool = open_pool(1, 0);
    struct rk_object second;
    rocke_error error;
    int ticket = rk_compile_submit(pool, NULL, &(struct rk_config){&plain, {3, 1}}, arch, 0, &error);
    assert_ok(rk_compile_wait(pool, ticket, &second, &error), error);
    rk_compile_pool_close(pool);
    assert_false(second.cached);
    assert_int_equal(first.hash, second.hash);
    struct rk_object again = compile(&plain, 3, arch);
    assert_true(again.cached);
    assert_memory_equal(&again.resources, &first.resources, sizeof first.resources);
    assert_int_equal(again.resources.lds_bytes, arch->vendor == RK_CPU ? 0 : 3 * 256 * 4);
    assert_true(arch->vendor == RK_CPU || again.resources.registers > 0);
}

static void equal_inputs_give_equal_bytes(void **state) {
    (void)state;
    check_repeatable(cpu_arch());
    for (const char *const *name = test_archs; *name; name++)
        check_repeatable(rk_arch_find(*name));
}

/* Asks for 64 live sums in a kernel that may have 32 registers. */
static const char spilling_text[] =
    "#if RK_ON_AMD\n#define LIMIT __attribute__((amdgpu_num_vgpr(16)))\n"
    "#else\n#define LIMIT __launch_bounds__(1024, 2)\n#endif\n"
    "extern \"C\" __attribute__((global)) void LIMIT spill(volatile float *x, int n) {\n"
    "    float sums[64] = {};\n"
    "    for (int i = 0; i < n; i++) { _Pragma(\"unroll\") for (int j = 0; j < 64; j++) sums[j] += x[j]; }\n"
    "    _Pragma(\"unroll\") for (int j = 0; j < 64; j++) x[j] = sums[j];\n"
    "}\n";
static const struct rk_kernel spilling = {.name = "spilling", .text = {NULL, spilling_text, spilling_text}};

static void amd_spills_are_reported(void **state) {
    (void)state;
    for (const char *const *name = test_archs; *name; name++) {
        struct rk_resources resources = compile(&spilling, 0, rk_arch_find(*name)).resources;
        assert_true(resources.spills > 0 && resources.scratch_bytes > 0);
        assert_int_equal(compile(&plain, 1, rk_arch_find(*name)).resources.spills, 0);
    }
}

static void nvrtc_repeats_and_reports_spills(void **state) {
    (void)state;
    const struct rk_arch *arch = rk_arch_find("sm_90");
    char identity[RK_COMPILER_TEXT];
    if (!rk_compiler_identity(arch, identity, NULL))
        test_skip("NVRTC comes only with a GPU's toolkit");
    check_repeatable(arch);
    struct rk_resources resources = compile(&spilling, 0, arch).resources;
    assert_true(resources.spills > 0);
    assert_int_equal(resources.registers, 32);
}

static void metadata_is_read_and_damage_is_survived(void **state) {
    (void)state;
    for (const char *const *name = test_archs; *name; name++) {
        struct rk_object object = compile(&plain, 1, rk_arch_find(*name));
        struct rk_text image = {0};
        rocke_error error;
        assert_ok(rk_object_read(&object, &image, &error), error);
        json_t *metadata = rk_metadata_read(image.data, image.length, &error);
        assert_contains(json_string_value(json_object_get(metadata, "amdhsa.target")), *name);
        const char *function;
        int offset, size;
        assert_int_equal(json_unpack(metadata, "{s[{ss s[{}{si si}]}]}", "amdhsa.kernels", ".name", &function, ".args",
                                     ".offset", &offset, ".size", &size),
                         0);
        assert_string_equal(function, "scale");
        assert_true(offset == 8 && size == 4);
        json_decref(metadata);
        uint64_t seed = 1;
        for (int trial = 0; trial < 2000; trial++) {
            size_t at = test_random(&seed) % image.length;
            char kept = image.data[at];
            image.data[at] = (char)test_random(&seed);
            json_decref(rk_metadata_read(image.data, image.length, NULL));
            image.data[at] = kept;
            assert_null(rk_metadata_read(image.data, at / 2, NULL));
        }
        rk_text_free(&image);
    }
}

static void a_damaged_cache_is_mended(void **state) {
    (void)state;
    use_fresh_cache();
    struct rk_config config = {&plain, {5, 1}};
    struct rk_object found;
    rocke_error error;
    assert_false(rk_compile_cached(NULL, &config, cpu_arch(), &found, &error));
    assert_int_equal(error.status, ROCKE_UNAVAILABLE);
    struct rk_object object = compile(&plain, 5, cpu_arch());
    assert_ok(rk_compile_cached(NULL, &config, cpu_arch(), &found, &error), error);
    assert_string_equal(found.path, object.path);
    assert_int_equal(truncate(object.path, 100), 0);
    assert_false(rk_compile_cached(NULL, &config, cpu_arch(), &found, &error));
    assert_false(compile(&plain, 5, cpu_arch()).cached);
    assert_true(compile(&plain, 5, cpu_arch()).cached);
}

static void the_pool_orders_shares_and_drops(void **state) {
    (void)state;
    use_fresh_cache();
    struct rk_compile_pool *pool = open_pool(1, 0);
    rk_compile_pause(pool);
    int low = submit(pool, &plain, 1, 1), high = submit(pool, &plain, 2, 9), dropped = submit(pool, &plain, 3, 5);
    int raised = submit(pool, &plain, 4, 0), lowest = submit(pool, &plain, 5, -1);
    assert_int_equal(rk_compile_submit(pool, NULL, &(struct rk_config){&plain, {4, 16}}, cpu_arch(), 7, NULL), raised);
    rk_compile_drop(pool, dropped);
    assert_int_equal(rk_compile_pending(pool), 4);
    usleep(50000);
    assert_int_equal(rk_compile_state(pool, high), RK_COMPILE_QUEUED);
    rk_compile_resume(pool);
    /* Once a request has started, the one before it is done. */
    const int order[] = {high, raised, low, lowest};
    for (; rk_compile_pending(pool) > 0; usleep(200))
        for (int index = 1; index < RK_COUNT(order); index++)
            if (rk_compile_state(pool, order[index]) != RK_COMPILE_QUEUED)
                assert_int_equal(rk_compile_state(pool, order[index - 1]), RK_COMPILE_DONE);
    assert_int_equal(rk_compile_state(pool, lowest), RK_COMPILE_DONE);
    assert_int_equal(rk_compile_state(pool, dropped), RK_COMPILE_DROPPED);
    rk_compile_pause(pool);
    struct rk_object object;
    assert_true(rk_compile_wait(pool, dropped, &object, NULL));
    rk_compile_pool_close(pool);
}

/* Clang's own ways to misbehave. The last makes a process that only a kill ends. */
static const char faulty_text[] = "#if FACTOR == 1\nint broken = ;\n"
                                  "#elif FACTOR == 2\n#pragma clang __debug crash\n"
                                  "#elif FACTOR == 3\n#include FIFO\n#endif\nint fine;\n";

static const char *fifo_path;

static void define_fifo(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                        struct rk_text *source) {
    (void)problem, (void)config, (void)arch;
    rk_text_printf(source, "#define FIFO \"%s\"\n", fifo_path);
}

static const struct rk_kernel faulty = {
    .name = "faulty", .text = {faulty_text}, .parameters = parameters, .parameter_count = 2, .define = define_fifo};

/* A crash or a time-out may be the machine's doing, so only the error is remembered. */
static void a_faulty_candidate_costs_only_itself(void **state) {
    (void)state;
    use_fresh_cache();
    static const char *const reasons[] = {NULL, "expected expression", "clang", "past its limit of 3 s", NULL};
    for (int pass = 0; pass < 2; pass++) {
        struct rk_compile_pool *pool = open_pool(1, 3);
        for (int factor = 1; factor < RK_COUNT(reasons); factor++) {
            struct rk_object object;
            rocke_error error;
            assert_int_equal(rk_compile_wait(pool, submit(pool, &faulty, factor, 0), &object, &error),
                             !reasons[factor]);
            assert_int_equal(object.cached, pass && (factor == 1 || factor == 4));
            assert_int_equal(object.lasting, factor == 1);
            if (reasons[factor]) {
                assert_int_equal(error.status, ROCKE_REJECTED);
                assert_contains(error.message, reasons[factor]);
            }
        }
        rk_compile_pool_close(pool);
    }
}

static void check_lasting(const char *text, const struct rk_arch *arch, bool lasting) {
    const struct rk_kernel kernel = {.name = "refused", .text = {text, text, text}};
    for (int pass = 0; pass < 2; pass++) {
        struct rk_object object;
        rocke_error error;
        assert_false(rk_compile(NULL, &(struct rk_config){.kernel = &kernel}, arch, &object, &error));
        if (error.status != ROCKE_REJECTED || object.lasting != lasting || object.cached != (pass && lasting))
            test_fail("%s, on pass %d: %s", arch->name, pass, error.message);
    }
}

static void only_errors_in_the_source_last(void **state) {
    (void)state;
    use_fresh_cache();
    char identity[RK_COMPILER_TEXT];
    const struct rk_arch *archs[] = {cpu_arch(), rk_arch_find(test_archs[0]), rk_arch_find("sm_90")};
    for (int index = 0; index < RK_COUNT(archs) && rk_compiler_identity(archs[index], identity, NULL); index++) {
        check_lasting("int out_of_memory = \"Killed\" +;\n", archs[index], true);
        check_lasting("#include <nowhere.h>\n", archs[index], false);
        if (archs[index]->vendor == RK_AMD)
            check_lasting("extern \"C\" __attribute__((global)) void f(int *x) {\n"
                          "    __attribute__((shared)) volatile int tile[1 << 20];\n"
                          "    x[0] = tile[x[1]]++;\n}\n",
                          archs[index], true);
    }
}

static void compilers_die_with_a_killed_parent(void **state) {
    (void)state;
    use_fresh_cache();
    const char *scratch = test_path("tmp");
    assert_int_equal(mkdir(scratch, 0700), 0);
    pid_t parent = fork();
    if (!parent) {
        setenv("TMPDIR", scratch, true);
        submit(open_pool(1, 0), &faulty, 3, 0);
        pause();
    }
    FILE *fifo = fopen(test_path("fifo"), "w"); /* It returns once the compiler is reading. */
    if (!fifo)
        test_fail("cannot open the FIFO");
    kill(parent, SIGKILL);
    waitpid(parent, NULL, 0);
    struct pollfd reader_gone = {fileno(fifo), 0, 0};
    assert_int_equal(poll(&reader_gone, 1, 20000), 1);
    fclose(fifo);
    assert_int_equal(rmdir(scratch), 0);
}

int main(void) {
    fifo_path = test_path("fifo");
    mkfifo(fifo_path, 0600);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fp16_links_on_every_cpu_level),
        cmocka_unit_test(equal_inputs_give_equal_bytes),
        cmocka_unit_test(amd_spills_are_reported),
        cmocka_unit_test(nvrtc_repeats_and_reports_spills),
        cmocka_unit_test(metadata_is_read_and_damage_is_survived),
        cmocka_unit_test(a_damaged_cache_is_mended),
        cmocka_unit_test(the_pool_orders_shares_and_drops),
        cmocka_unit_test(a_faulty_candidate_costs_only_itself),
        cmocka_unit_test(only_errors_in_the_source_last),
        cmocka_unit_test(compilers_die_with_a_killed_parent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Choosing and missing compilers, COMGR, and `atoms`. A process settles on its compilers once, so these run commands.
 */
#include "tests/support/rocm7.h"
#include "tests/support/testing.h"
#include "tuner/compile/compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIALECT TEST_SOURCE_DIR "/tests/kernels/custom/dialect.json"

static const char *real_rocm(void) {
    const char *path = getenv("ROCKE_TEST_ROCM");
    test_need(path && *path, "ROCm 6.3.3");
    return path;
}

static const char *clang(void) {
    setenv("ROCKE_AMD_COMPILER", "clang", true);
    rocke_error error;
    const struct rk_compiler *compiler = rk_compiler_find(rk_arch_find("gfx950"), &error);
    unsetenv("ROCKE_AMD_COMPILER");
    assert_ok(compiler, error);
    return compiler->program;
}

static void assert_one_line(struct test_run run, int code, const char *part) {
    assert_contains(run.err.data, part);
    assert_exit(run, code);
    assert_ptr_equal(strchr(run.err.data, '\n'), run.err.data + run.err.length - 1);
    test_run_free(&run);
}

static void the_catalog_agrees_with_the_compiler(void **state) {
    (void)state;
    for (int index = 0; test_is_full() ? index < rk_arch_count() : test_archs[index] != NULL; index++) {
        const struct rk_arch *arch = test_is_full() ? rk_arch_at(index) : rk_arch_find(test_archs[index]);
        if (arch->vendor != RK_AMD)
            continue;
        struct test_run run = test_run("ROCKE_AMD_COMPILER=clang rocke-tune atoms --gpu-targets %s --json", arch->name);
        const json_t *atoms = json_object_get(run.json, "atoms");
        assert_true(json_array_size(atoms) > 40);
        for (size_t place = 0; place < json_array_size(atoms); place++) {
            const char *builtin, *status;
            assert_int_equal(
                json_unpack(json_array_get(atoms, place), "{ss ss}", "builtin", &builtin, "status", &status), 0);
            bool listed = false;
            for (int atom = 0; atom < arch->atom_count; atom++)
                listed |= strcmp(arch->atoms[atom].builtin, builtin) == 0;
            if (strcmp(status, listed ? "accepted" : "absent") != 0)
                test_fail("%s on %s: %s", builtin, arch->name, status);
        }
        assert_exit(run, 0);
        test_run_free(&run);
    }
}

/* Only gfx942: this COMGR is older than gfx950 and its instructions. */
static void an_old_compiler_says_unknown(void **state) {
    (void)state;
    struct test_run run =
        test_run("ROCM_PATH='%s' rocke-tune atoms --gpu-targets gfx942 --all | tr -s ' '", real_rocm());
    assert_contains(run.out.data, "mfma_f32_16x16x8_xf32 accepted COMGR 2.8");
    assert_contains(run.out.data, "mfma_f32_16x16x32_bf16 unknown COMGR 2.8");
    assert_contains(run.out.data, "wmma_f32_16x16x16_f16_w32 absent COMGR 2.8");
    test_run_free(&run);
}

/* Real COMGR serves gfx942 and leaves gfx950 to clang. */
static void built_objects_use_each_archs_own_mfma(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        struct test_run run =
            test_run("ROCM_PATH='%s' rocke-tune --family gemm --shape 256x256x256 --evals 1 --gpu-targets %s "
                     "--build-only --json | "
                     "grep -o '/.*hsaco' | xargs \"$(command -v llvm-objdump-22 || command -v llvm-objdump)\" -d | "
                     "grep -o 'v_mfma[a-z0-9_]*' | sort -u",
                     real_rocm(), *arch);
        bool is_950 = strcmp(*arch, "gfx950") == 0;
        assert_contains(run.out.data, is_950 ? "v_mfma_f32_16x16x32_bf16" : "v_mfma_f32_16x16x16_bf16");
        assert_true(is_950 || !(strstr(run.out.data, "16x16x32") || strstr(run.out.data, "32x32x16")));
        test_run_free(&run);
    }
}

/* Lists the objects, which are named by their bytes, and the compilers of a build into an empty cache. */
static struct test_run build_fresh(const char *environment, const char *family, const char *arch) {
    static int count;
    return test_run(
        "export ROCKE_CACHE=%s %s; rocke-tune --family '%s' --gpu-targets %s --build-only --set method=slow >&2; "
        "cd $ROCKE_CACHE/%s && ls *.hsaco && grep -ho '\"compiler\":\"[^\"]*' *.json | sort -u",
        test_path("cache%d", count++), environment, family, arch, arch);
}

/* Only gfx942, as above. */
static void real_comgr_repeats_its_bytes(void **state) {
    (void)state;
    struct rk_text environment = {0};
    rk_text_printf(&environment, "ROCM_PATH='%s' ROCKE_CLANG=false", real_rocm());
    struct test_run first = build_fresh(environment.data, DIALECT, "gfx942");
    struct test_run second = build_fresh(environment.data, DIALECT, "gfx942");
    assert_contains(first.err.data, " 0 did not compile");
    assert_contains(first.out.data, "COMGR 2.8");
    assert_string_equal(first.out.data, second.out.data);
    test_run_free(&first);
    test_run_free(&second);
    rk_text_free(&environment);
}

static void a_missing_compiler_is_one_line(void **state) {
    (void)state;
    assert_one_line(test_run("ROCKE_AMD_COMPILER=clang ROCKE_CLANG=/nowhere rocke-tune atoms"), 3,
                    "cannot run /nowhere");
    assert_one_line(test_run("ROCKE_AMD_COMPILER=clang ROCKE_CLANG=true rocke-tune atoms"), 3, "is not clang 15");
    assert_one_line(test_run("cd %s && ln -s /bin/false clang && ROCKE_AMD_COMPILER=clang PATH=$PWD " TEST_BUILD_DIR
                             "/bin/rocke-tune atoms",
                             test_path(".")),
                    3, "no clang that knows it");
    remove(test_path("clang"));
    assert_one_line(test_run("ROCKE_AMD_COMPILER=gcc rocke-tune atoms"), 2, "comgr or clang");
    assert_one_line(test_run("ROCKE_CLANG=/nowhere rocke-tune --family gemm --device cpu --out %s", test_path("none")),
                    3, "no compiler for");
}

static void a_broken_linker_is_not_the_candidates_fault(void **state) {
    (void)state;
    struct rk_text script = {0};
    rk_text_printf(&script, "#!/bin/sh\nexec '%s' \"$@\" $BREAK\n", clang());
    const char *wrapper = test_write("clang", script.data);
    rk_text_free(&script);
    for (int mended = 0; mended < 2; mended++) {
        struct test_run run =
            test_run("chmod +x %s; BREAK=%s ROCKE_CLANG=%s ROCKE_CACHE=%s rocke-tune --family '" TEST_SOURCE_DIR
                     "/examples/own-kernel/filter.json' --set tile_x=1 --set tile_y=1 --gpu-targets \"$(rocke-tune "
                     "devices --json | "
                     "grep base_arch | tail -1 | cut -d'\"' -f4)\" --build-only",
                     wrapper, mended ? "" : "-lnowhere", wrapper, test_path("linker"));
        assert_exit(run, mended ? 0 : 3);
        assert_contains(mended ? run.out.data : run.err.data, mended ? " 0 did not compile" : "cannot build for");
        test_run_free(&run);
    }
}

/* A family whose kernel f, also its reference, writes one integer in two ways. */
RK_PRINTF(1) static const char *write_family(const char *format, ...) {
    char source[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(source, sizeof source, format, arguments);
    va_end(arguments);
    test_write("ways.hip", source);
    return test_write(
        "ways.json", "{\"format\": 1, \"family\": \"ways\", \"shape\": [\"n\"], \"shapes\": [\"1\"], \"kernel\": \"f\","
                     "\"source\": \"ways.hip\", \"parameters\": {\"way\": [0, 1]}, \"reference\": {\"kernel\": \"f\"},"
                     "\"arguments\": [{\"name\": \"x\", \"role\": \"out\", \"type\": \"int32\", \"size\": 1}]}");
}

/* A clang before whose compiles of `way=1` the shell runs FAULT. The next run, without one, must build everything. */
static void faults_of_the_machine_are_not_remembered(void **state) {
    (void)state;
    static const struct {
        const char *fault;
        int code, failed;
    } cases[] = {{"kill -KILL $$", 3, 0},
                 {"kill -KILL $PPID; exit", 3, 0}, /* The worker. */
                 {"ulimit -v 20000", 3, 0},
                 {"ulimit -f 1", 3, 0},
                 {"echo 'ld: error: No space left on device'; exit 1", 3, 0},
                 {"echo 'LLVM ERROR: out of memory'; kill -ABRT $$", 3, 0},
                 {"kill -SEGV $$", 0, 1},
                 {"mkdir $ROCKE_CACHE/once && kill -SEGV $$", 0, 0},
                 {"mkdir $ROCKE_CACHE/once && kill -KILL $PPID", 0, 0}};
    const char *cache = test_path("faults");
    struct rk_text script = {0};
    rk_text_printf(&script,
                   "#!/bin/bash\ntext=$(cat)\n[[ $text != *'#define WAY 1'* ]] || eval \"$FAULT\"\n"
                   "exec '%s' \"$@\" < <(echo \"$text\")\n",
                   clang());
    const char *wrapper = test_write("faulty-clang", script.data);
    rk_text_free(&script);
    for (int index = 0; index < RK_COUNT(cases); index++) {
        const char *family = write_family("void f(int *x) { *x = 1 + 0 * WAY * %d; }", index);
        for (int mended = 0; mended < 2; mended++) {
            setenv("FAULT", mended ? "" : cases[index].fault, true);
            struct test_run run = test_run("chmod +x %s; rm -rf %s/once; ROCKE_CACHE=%s ROCKE_CLANG=%s rocke-tune "
                                           "--family %s --shape 1 --device cpu --build-only --json",
                                           wrapper, cache, cache, wrapper, family);
            assert_exit(run, mended ? 0 : cases[index].code);
            assert_int_equal(json_integer_value(json_object_get(run.json, "failed")), mended ? 0 : cases[index].failed);
            test_run_free(&run);
        }
    }
}

static const char *write_header_family(void) {
    assert_true(rk_folder_make(test_path("headers/inner"), NULL));
    test_write("headers/cfg.h", "#include \"inner/scale.h\"\n");
    remove(test_path("headers/inner/scale.h"));
    return write_family("#include <cfg.h>\n__global__ void f(int *x) { *x = SCALE + 0 * WAY; }");
}

/* A header of a header is missing, appears, stays, changes and changes back. */
static void check_headers(const char *environment, const char *arch) {
    static const char *const texts[] = {NULL, "#define SCALE 2", "#define SCALE 2", "#define SCALE 3",
                                        "#define SCALE 2"};
    const char *family = write_header_family();
    json_t *objects[RK_COUNT(texts)];
    for (int step = 0; step < RK_COUNT(texts); step++) {
        if (texts[step])
            test_write("headers/inner/scale.h", texts[step]);
        struct test_run run =
            test_run("CPATH=%s ROCKE_CACHE=%s %s rocke-tune --family %s --gpu-targets %s --build-only --json",
                     test_path("headers"), test_path("with-headers"), environment, family, arch);
        assert_exit(run, step ? 0 : 1);
        assert_int_equal(json_integer_value(json_object_get(run.json, "compiled")) > 0, step == 1 || step == 3);
        objects[step] = json_incref(json_object_get(run.json, "objects"));
        test_run_free(&run);
    }
    assert_true(json_equal(objects[1], objects[2]) && !json_equal(objects[1], objects[3]) &&
                json_equal(objects[1], objects[4]));
    for (int step = 0; step < RK_COUNT(texts); step++)
        json_decref(objects[step]);
}

static void clang_and_comgr_follow_headers(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++)
        check_headers("ROCKE_AMD_COMPILER=clang", *arch);
    real_rocm();
    check_headers("ROCKE_AMD_COMPILER=comgr ROCM_PATH=$ROCKE_TEST_ROCM", "gfx942");
    check_headers(test_on_rocm7(), "gfx950");
}

/* NVRTC ignores CPATH, and looks beside its library. */
static void nvrtc_follows_the_toolkits_headers(void **state) {
    (void)state;
    const struct rk_compiler *compiler = rk_compiler_find(rk_arch_find("sm_90"), NULL);
    if (!compiler)
        test_skip("NVRTC comes only with a GPU's toolkit");
    struct test_run run =
        test_run("cd %s && mkdir -p cuda/lib && ln -s '%s'/../lib*/libnvrtc* cuda/lib; ln -s ../headers cuda/include",
                 test_path("."), compiler->folders);
    test_run_free(&run);
    setenv("TOOLKIT", test_path("cuda"), true);
    check_headers("CUDA_HOME=$TOOLKIT env -u CPATH", "sm_90");
}

static void a_tune_starts_anew_when_a_header_changes(void **state) {
    (void)state;
    static const int scales[] = {2, 2, 3, 2};
    const char *family = write_header_family();
    for (int step = 0; step < RK_COUNT(scales); step++) {
        struct test_run run =
            test_run("export CPATH=%s; echo '#define SCALE %d' >$CPATH/inner/scale.h; cd %s && "
                     "rocke-tune --family %s --shape 1 %s --device cpu --out tuned --json && "
                     "rocke-tune bench --tables tuned --device cpu --rounds 1 --out bench.json >&2 && "
                     "[ $(grep -ho 'with headers [0-9a-f]*' tuned/*/*.json | sort -u | wc -l) = 1 ]",
                     test_path("headers"), scales[step], test_path("."), family, step ? "" : "--shape 2");
        /* bench held both shapes' code to a reference with the header as it is now, and no extra kernel has the old
         * one. */
        assert_exit(run, 0);
        if (step < 3)
            assert_int_equal(json_integer_value(json_object_get(run.json, "reused")) > 0, step == 1);
        test_run_free(&run);
    }
}

static void a_cache_alone_serves_no_code_of_other_headers(void **state) {
    (void)state;
    static const char *const changes[] = {"", "unset CPATH;", "echo '#define SCALE 3' >$CPATH/inner/scale.h;"};
    const char *family = write_header_family();
    test_write("headers/inner/scale.h", "#define SCALE 2");
    for (int index = 0; index < RK_COUNT(changes); index++) {
        struct test_run run =
            test_run("export CPATH=%s ROCKE_CACHE=%s; tune='rocke-tune --family %s --device cpu'; "
                     "$tune --build-only; %s ROCKE_CLANG=/nowhere $tune --use-cache --out %s",
                     test_path("headers"), test_path("copied"), family, changes[index], test_path("alone%d", index));
        assert_exit(run, index < 2 ? 0 : 3);
        test_run_free(&run);
    }
}

static void the_cache_serves_a_host_without_a_compiler(void **state) {
    (void)state;
    static const char family[] =
        "--family '" TEST_SOURCE_DIR "/examples/own-kernel/filter.json' --shape 8x8 --set tile_x=1 --set tile_y=1";
    struct test_run run =
        test_run("export ROCKE_CACHE=%s; rocke-tune %s --device cpu --build-only && ROCKE_CLANG=/nowhere "
                 "rocke-tune %s --device cpu --use-cache --out %s",
                 test_path("shared"), family, family, test_path("cached"));
    assert_exit(run, 0);
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_catalog_agrees_with_the_compiler),
        cmocka_unit_test(an_old_compiler_says_unknown),
        cmocka_unit_test(built_objects_use_each_archs_own_mfma),
        cmocka_unit_test(real_comgr_repeats_its_bytes),
        cmocka_unit_test(a_missing_compiler_is_one_line),
        cmocka_unit_test(a_broken_linker_is_not_the_candidates_fault),
        cmocka_unit_test(faults_of_the_machine_are_not_remembered),
        cmocka_unit_test(clang_and_comgr_follow_headers),
        cmocka_unit_test(nvrtc_follows_the_toolkits_headers),
        cmocka_unit_test(a_tune_starts_anew_when_a_header_changes),
        cmocka_unit_test(a_cache_alone_serves_no_code_of_other_headers),
        cmocka_unit_test(the_cache_serves_a_host_without_a_compiler),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* `rocke-tune inspect`, on our kernels, on a user's, and on the files that it saves. */
#include "core/record.h"
#include "tests/support/rocm7.h"
#include "tests/support/testing.h"

#include <stdlib.h>

#define LARGE "rocke-tune inspect --shape 8192x7168x6144 "

/* Eight products a step, on operands that come straight from memory. It asks for 20,000 bytes of LDS at launch. */
static const char own_source[] =
    "typedef float sums __attribute__((ext_vector_type(4)));\n"
    "typedef _Float16 halves __attribute__((ext_vector_type(4)));\n"
    "extern \"C\" __global__ void __launch_bounds__(THREADS) own(float *y, const float *x, int n) {\n"
    "    sums s[8] = {};\n"
    "    _Pragma(\"nounroll\") for (int at = threadIdx.x; at < n / 2; at += THREADS) {\n"
    "        const halves a = ((const halves *)x)[at];\n"
    "        _Pragma(\"unroll\") for (int i = 0; i < 8; i++)\n"
    "            s[i] = __builtin_amdgcn_mfma_f32_16x16x16f16(a, a + (_Float16)i, s[i], 0, 0, 0);\n"
    "#if THREADS == 128\n"
    "        __builtin_amdgcn_s_sleep(1);\n"
    "#elif THREADS == 64\n"
    "#error too few\n"
    "#endif\n"
    "    }\n"
    "    _Pragma(\"unroll\") for (int i = 0; i < 8; i++) ((sums *)y)[i * THREADS + threadIdx.x] = s[i];\n"
    "}\n"
    "extern \"C\" __global__ void plain(float *y, const float *x, int n) {}\n";

static const char own_space[] =
    "{\"format\": 1, \"family\": \"own\", \"source\": \"own.hip\", \"kernel\": \"own\", \"shape\": [\"n\"],"
    " \"shapes\": [\"65536\"], \"parameters\": {\"threads\": [256, 128, 64]}, \"grid\": \"n\", \"block\": \"threads\","
    " \"shared_bytes\": 20000, \"reference\": {\"source\": \"own.hip\", \"kernel\": \"plain\", \"grid\": 1},"
    " \"arguments\": [{\"name\": \"y\", \"role\": \"out\", \"type\": \"fp32\", \"size\": \"n\"},"
    " {\"name\": \"x\", \"role\": \"in\", \"type\": \"fp32\", \"size\": \"n\"},"
    " {\"name\": \"n\", \"type\": \"int32\", \"value\": \"n\"}]}";

static const json_t *result_of(const struct test_run *run, size_t index) {
    assert_exit(*run, 0);
    const json_t *result = json_array_get(json_object_get(run->json, "results"), index);
    assert_non_null(result);
    return result;
}

/* The first with a modelled loop, or else the last. */
static const json_t *function_of(const struct test_run *run, size_t result) {
    const json_t *function, *last = NULL;
    size_t index;
    json_array_foreach(json_object_get(result_of(run, result), "functions"), index, function) {
        if (json_is_object(json_object_get(last = function, "loop")))
            break;
    }
    assert_non_null(last);
    return last;
}

static json_int_t integer(const json_t *object, const char *key) {
    assert_true(json_is_integer(json_object_get(object, key)));
    return json_integer_value(json_object_get(object, key));
}

static void assert_same_loop(struct test_run again, const json_t *function) {
    assert_true(json_is_object(json_object_get(function, "loop")));
    assert_true(json_equal(json_object_get(function_of(&again, 0), "loop"), json_object_get(function, "loop")));
    test_run_free(&again);
}

static void a_configuration_its_object_and_its_listings_agree(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        const char *saved = test_path("loop.s");
        struct test_run run = test_run(LARGE "--gpu-targets %s --out '%s' --json", *arch, saved);
        const json_t *function = function_of(&run, 0);
        const char *object = rk_json_text(result_of(&run, 0), "object", "");
        expect(0, "", "llvm-readelf --notes '%s' | grep -x ' *.vgpr_count: *%lld'", object,
               integer(function, "registers"));
        char launch[96];
        snprintf(launch, sizeof launch, "--waves %lld --workgroups %lld --json", integer(function, "waves"),
                 integer(function, "workgroups"));
        const bool is_staggered = json_is_true(json_object_get(json_object_get(function, "loop"), "staggered"));
        assert_same_loop(test_run("rocke-tune inspect '%s' %s", object, launch), function);
        assert_same_loop(test_run("rocke-tune inspect '%s' %s %s", saved, launch, is_staggered ? "--stagger" : ""),
                         function);
        assert_same_loop(
            test_run("llvm-objdump -d '%s' | rocke-tune inspect /dev/stdin --gpu-targets %s %s --function %s", object,
                     *arch, launch, rk_json_text(function, "name", "")),
            function);
        test_run_free(&run);
    }
    expect(0, "matrix pipe busy (model)", LARGE);
    expect(0, "\tv_mfma_", LARGE "--listing");
}

/* `assignments` choose the ROCm. With no clang to be found, only COMGR can have disassembled. */
static void compare_with_llvm_objdump(const char *assignments, const char *arch) {
    struct test_run run = test_run("%s ROCKE_CLANG=none " LARGE "--gpu-targets %s --json", assignments, arch);
    const json_t *function = function_of(&run, 0);
    assert_contains(rk_json_text(result_of(&run, 0), "compiler", ""), "COMGR");
    assert_same_loop(test_run("ROCKE_AMD_COMPILER=clang rocke-tune inspect '%s' --waves %lld --workgroups %lld --json",
                              rk_json_text(result_of(&run, 0), "object", ""), integer(function, "waves"),
                              integer(function, "workgroups")),
                     function);
    test_run_free(&run);
}

static void comgr_2_disassembles_as_llvm_objdump_does(void **state) {
    (void)state;
    test_need(getenv("ROCKE_TEST_ROCM"), "ROCm 6.3.3's libraries, in ROCKE_TEST_ROCM");
    compare_with_llvm_objdump("ROCM_PATH=\"$ROCKE_TEST_ROCM\"", "gfx942");
}

static void comgr_3_disassembles_as_llvm_objdump_does(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++)
        compare_with_llvm_objdump(test_on_rocm7(), *arch);
}

/* Resources need no disassembler, so they are still printed. */
static void a_missing_disassembler_is_named(void **state) {
    (void)state;
    test_write("lone-clang",
               "#!/bin/sh\ncase $1 in -print-prog-name=*) echo missing-objdump;; *) exec clang \"$@\";; esac\n");
    const char *command = "chmod +x lone-clang && ROCKE_AMD_COMPILER=clang ROCKE_CLANG=./lone-clang " LARGE;
    expect(3, "install its llvm package", "%s", command);
    expect(3, "LDS bytes", "%s", command);
}

static void settings_name_another_configuration(void **state) {
    (void)state;
    struct test_run run = test_run(LARGE "--set tile_m=64 --set tile_n=64 --set tile_k=64 --set atom=16x16x16 --json");
    for (size_t arch = 0; test_archs[arch]; arch++) {
        const json_t *function = function_of(&run, arch), *loop = json_object_get(function, "loop");
        assert_string_equal(rk_json_text(result_of(&run, arch), "arch", ""), test_archs[arch]);
        assert_int_equal(integer(json_object_get(result_of(&run, arch), "params"), "tile_n"), 64);
        /* Each step of the loop takes 64 products in all, and has at least its two tiles in LDS. */
        assert_int_equal(integer(json_object_get(loop, "counts"), "matrix") * integer(function, "waves") % 64, 0);
        assert_true(integer(function, "lds_bytes") >= 2 * 64 * 64 * 2);
    }
    test_run_free(&run);
    expect(1, "no configuration with those settings is valid on gfx942", LARGE "--set atom=16x8x16");
    expect(2, "did you mean 'tile_m'", LARGE "--set tile_mm=64");
    expect(2, "gives tile_m twice", LARGE "--set tile_m=64 --set tile_m=128");
    expect(0, "gemm_tiled", LARGE "--gpu-targets gfx950 --set kernel=tiled --source");
}

static void every_family_and_gpu_has_resources(void **state) {
    (void)state;
    struct test_run moe = test_run("rocke-tune inspect --family moe --shape 8192x64x6x2048x1408 --json");
    struct test_run norm =
        test_run("rocke-tune inspect --family norm --shape 4096x4096 --gpu-targets gfx950,gfx1201 --json");
    for (size_t index = 0; index < 2; index++) {
        assert_true(json_array_size(json_object_get(result_of(&moe, index), "functions")) > 1);
        assert_true(json_is_object(json_object_get(function_of(&moe, index), "loop")));
        assert_true(integer(function_of(&norm, index), "registers") > 0);
        assert_true(json_is_null(json_object_get(function_of(&norm, index), "loop")));
    }
    test_run_free(&moe);
    test_run_free(&norm);
    expect(0, "no model of gfx1201", "rocke-tune inspect --family norm --shape 4096x4096 --gpu-targets gfx1201");
    expect(3, "is a CPU", "rocke-tune inspect --shape 64x64x64 --gpu-targets x86-64-v3");
}

static void a_users_kernel_is_inspected(void **state) {
    (void)state;
    test_write("own.hip", own_source);
    struct test_run run = test_run("rocke-tune inspect --family '%s' --json", test_write("own.json", own_space));
    for (size_t arch = 0; test_archs[arch]; arch++) {
        const json_t *function = function_of(&run, arch);
        assert_int_equal(integer(function, "lds_bytes"), 20000);
        assert_int_equal(integer(function, "waves"), 4);
        assert_int_equal(integer(json_object_get(json_object_get(function, "loop"), "counts"), "matrix"), 8);
    }
    assert_int_equal(integer(function_of(&run, 0), "workgroups"), 65536 / 20000);
    test_run_free(&run);
    expect(0, "1 (grid)", "rocke-tune inspect --family own.json --shape 200");
    expect(3, "does not know 's_sleep 1'", "rocke-tune inspect --family own.json --set threads=128");
    expect(1, "threads=64 does not compile",
           "rocke-tune inspect --family own.json --list --set threads=256 --set threads=64");
    expect(2, "did you mean 'own'", "rocke-tune inspect --family own.json --function owm");
}

static void bad_usage_is_named(void **state) {
    (void)state;
    test_write("bare.s", "top:\nv_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], a[0:3]\ns_branch top\n");
    static const char *const cases[][2] = {
        {"", "needs --shape"},
        {"missing.s", "missing.s: cannot read"},
        {"bare.s", "give --gpu-targets"},
        {"bare.s --gpu-targets gfx942", "bare.s: listing: the file does not say how many waves"},
        {"bare.s --gpu-targets gfx942 --waves 8 --workgroups 5", "more than the 32 waves"},
        {"bare.s --gpu-targets gfx942 --waves 8 --workgroups 1 --stagger", "need a barrier"},
        {"bare.s --gpu-targets gfx942 --out ./bare.s", "would overwrite"},
        {"bare.s --gpu-targets gfx942,gfx950", "one arch"},
        {"bare.s --shape 1x1x1", "not both"},
        {"bare.s --stagger --no-stagger", "not both"},
        {"bare.s --lds-conflicts 0.5", "from 1 to 64"},
        {"--shape 64x64x64 --out loop.s", "give one arch"}};
    for (int index = 0; index < RK_COUNT(cases); index++)
        expect(2, cases[index][1], "rocke-tune inspect %s", cases[index][0]);
    /* JSON cannot hold a name that is not UTF-8. */
    expect(0, "\"file\": null",
           "cp bare.s \xff.s && rocke-tune inspect \xff.s --gpu-targets gfx942 --waves 4 --workgroups 1 --json");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_configuration_its_object_and_its_listings_agree),
        cmocka_unit_test(comgr_2_disassembles_as_llvm_objdump_does),
        cmocka_unit_test(comgr_3_disassembles_as_llvm_objdump_does),
        cmocka_unit_test(a_missing_disassembler_is_named),
        cmocka_unit_test(settings_name_another_configuration),
        cmocka_unit_test(every_family_and_gpu_has_resources),
        cmocka_unit_test(a_users_kernel_is_inspected),
        cmocka_unit_test(bad_usage_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* From tuned tables to a user's program: explain, bundle, the examples, and the installed package. */
#include "kernels/gemm/gemm.h"
#include "tests/support/shipping.h"

#include <stdlib.h>
#include <string.h>

#define TUNED_LINE "16x64x256 fp32 rcr: tuned: cpu"

/* `results` has code objects, for the CPU and each of test_archs; `json` has the same tables alone. */
static const char *results, *json;

static void make_table(struct rk_target target, const char *dtype) {
    struct rk_table table = test_table_begin(results, target);
    struct rk_problem problem = test_problem("gemm", "{'m': 16, 'n': 64, 'k': 256, 'dtype': '%s'}", dtype);
    test_table_add(results, &table, problem, target.arch->vendor == RK_CPU ? 1 : 2)->evidence.peer_us = 5;
    test_table_end(results, &table);
}

static int make_tables(void **state) {
    (void)state;
    results = test_path("results");
    json = test_path("json only");
    make_table(test_cpu_target(), "fp32");
    for (int index = 0; test_archs[index]; index++)
        make_table((struct rk_target){rk_arch_find(test_archs[index]), 80}, "bf16");
    expect(0, "", "cp -r results '%s' && rm -r '%s'/*/objects", json, json);
    return 0;
}

static void test_explain(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++) {
        struct test_run run = test_run("rocke-tune explain --tables '%s' --family gemm --shape 16x64x256 --arch %s "
                                       "--units 80 --no-vendor --json",
                                       json, test_archs[index]);
        const char *source, *kernel;
        int split_k, built, vendor_is_faster;
        assert_exit(run, 0);
        assert_int_equal(json_unpack(run.json, "{ss s{ss} si sb sb}", "source", &source, "params", "kernel", &kernel,
                                     "split_k", &split_k, "built", &built, "vendor_is_faster", &vendor_is_faster),
                         0);
        assert_true(!strcmp(source, "tuned") && !strcmp(kernel, "tiled") && split_k == 2 && !built && vendor_is_faster);
        test_run_free(&run);
        char explain[80];
        snprintf(explain, sizeof explain, "rocke-tune explain --tables results --arch %s", test_archs[index]);
        expect(0, "shipped for  16x64x256 bf16", "%s --shape 9x64x256", explain);
        expect(0, "a prior, fitted to the published times of AMD's AITER", "%s --shape 9x64x256 --no-vendor", explain);
        expect(0, "more workspace", "%s --shape 16x64x256 --workspace 0", explain);
        expect(0, "fallback", "%s --shape 9x64x256 --dtype fp64 --no-vendor", explain);
        expect(3, "with 81 units; the tables", "%s --shape 1x1x1 --units 81", explain);
        expect(2, "16x64", "%s --shape 16x64", explain);
        expect(2, "needs --shape", "%s", explain);
    }
    expect(2, "cannot read", "rocke-tune explain --tables nowhere --shape 1x1x1");
    expect(2, "name the arch and units", "rocke-tune explain --tables results --units 80 --shape 1x1x1");
}

static void test_explain_gives_coverage(void **state) {
    (void)state;
    const char *workload = test_write("workload.csv", "m,n,k,dtype,calls\n16,64,256,fp32,6\n32,64,256,fp32,1\n"
                                                      "16,64,256,fp16,2\n16,64,256,tf32,1\n");
    struct test_run run = test_run("rocke-tune explain --tables '%s' --arch %s --workload '%s' --json", results,
                                   test_cpu_target().arch->name, workload);
    assert_exit(run, 0);
    double tuned_calls, tuned_flops, model, fallback, none;
    assert_int_equal(json_unpack(run.json, "{s{s{sfsf} s{sf} s{sf} s{sf}}}", "coverage", "tuned", "calls", &tuned_calls,
                                 "flops", &tuned_flops, "model", "calls", &model, "fallback", "calls", &fallback,
                                 "none", "problems", &none),
                     0);
    assert_float_equal(tuned_calls, 0.6, 1e-4);
    assert_float_equal(tuned_flops, 6.0 / 11, 1e-4);
    assert_float_equal(model, 0.1, 1e-4);
    assert_float_equal(fallback, 0.2, 1e-4);
    assert_float_equal(none, 0.25, 1e-4);
    test_run_free(&run);
}

static void test_the_json_alone_gives_the_same_bundle(void **state) {
    (void)state;
    expect(0, "1 rows, 0 of them built", "rocke-tune bundle --tables results --out packed");
    expect(0, "1 rows, 1 of them built", "rocke-tune bundle --tables '%s' --out built --exact && cmp packed built",
           json);
    for (int index = 0; test_archs[index]; index++) {
        const char *arch = test_archs[index];
        expect(0, "\"rows\": 1", "rocke-tune bundle --tables packed --gpu-targets %s:xnack- --out one --json", arch);
        expect(0, "tuned", "rocke-tune explain --tables one --shape 16x64x256");
        expect(1, arch, TEST_BUILD_DIR "/tests/example_gemm one");
    }
    expect(3, "no table for gfx90a", "rocke-tune bundle --tables results --gpu-targets gfx90a --out none");
    expect(1, "rocke-tune bundle builds it", TEST_BUILD_DIR "/tests/example_gemm '%s'", json);
}

static void test_the_example_in_the_docs(void **state) {
    (void)state;
    struct rk_text page = {0}, example = {0};
    rocke_error error;
    assert_ok(rk_file_read(TEST_SOURCE_DIR "/docs/library.md", 1 << 20, &page, &error) &&
                  rk_file_read(TEST_SOURCE_DIR "/examples/gemm/gemm.c", 1 << 20, &example, &error),
              error);
    assert_contains(page.data, example.data);
    rk_text_free(&page);
    rk_text_free(&example);
    expect(0, "c[0] = 1536, expected 1536", "PATH= " TEST_BUILD_DIR "/tests/example_gemm");
}

static void test_only_public_names_and_few_libraries(void **state) {
    (void)state;
    /* A sanitizer adds names and libraries of its own. */
#define OTHERS " --defined-only -j | grep -vE '^(rocke_|ROCKE_0|__odr_asan|$)'"
    expect(1, "", "nm -D " TEST_BUILD_DIR "/lib/librocke.so" OTHERS);
    expect(1, "", "nm -g " TEST_BUILD_DIR "/lib/librocke.a" OTHERS);
    expect(0, "T rocke_gemm_plan", "nm -g " TEST_BUILD_DIR "/lib/librocke.a");
    expect(0, "rocke_gemm_plan@@ROCKE_0", "nm -D " TEST_BUILD_DIR "/lib/librocke.so.0");
    expect(1, "",
           "readelf -d " TEST_BUILD_DIR "/lib/librocke.so | grep NEEDED | "
           "grep -vE '\\[(lib(c|m|dl|pthread|jansson|asan|ubsan)\\.so|ld-linux)'");
    expect(1, "", "nm -Du " TEST_BUILD_DIR "/lib/librocke.so | grep -E ' (abort|exit|f?printf|puts|__assert_fail)@'");
    expect(0, "", "grep -q unit_lds_bytes " TEST_BUILD_DIR "/lib/librocke.so");
    expect(1, "", "grep -qE 'spaces/model_types|kernels/tile/mma.h' " TEST_BUILD_DIR "/lib/librocke.so");
}

#define CONFIGURE "cmake -G Ninja -DCMAKE_C_COMPILER=" TEST_CC " -DCMAKE_C_FLAGS=" TEST_CFLAGS

/* Uses the tree at `prefix` as its users would. */
static void use_installed(const char *prefix) {
    const char *examples = test_path("%s/share/doc/rocke-tune/examples", prefix);
    expect(0, TUNED_LINE,
           "rm -rf app && " CONFIGURE " -S '%s/cmake' -B app -DCMAKE_PREFIX_PATH=\"$PWD/%s\" -DTABLES='%s' "
           "-DGPU_TARGETS='%s;%s' && cmake --build app && PATH= app/consumer cpu",
           examples, prefix, json, test_archs[0], test_cpu_target().arch->name);
    expect(0, "c[0] = 1536",
           "export PKG_CONFIG_PATH=$(dirname $(find '%s' -name rocke.pc)) && " TEST_CC " " TEST_CFLAGS
           " '%s/gemm/gemm.c' "
           "$(pkg-config --cflags --static --libs rocke | sed s/-lrocke/-l:librocke.a/) -o static && ./static",
           prefix, examples);
    expect(0, ".B \\&\\-\\-gpu\\-targets LIST", "cat '%s/share/man/man1/rocke-tune.1'", prefix);
#define COMPLETE(words, at)                                                 \
    "bash -c '. \"$0\"; COMP_WORDS=(rocke-tune " words "); COMP_CWORD=" #at \
    "; _rocke_tune; echo \"<${COMPREPLY[*]}>\"' '%s/share/bash-completion/completions/rocke-tune'"
    expect(0, "<bundle>", COMPLETE("bun", 1), prefix);
    expect(0, "<--exact>", COMPLETE("bundle --ex", 2), prefix);
    expect(0, "<>", COMPLETE("bundle --out \"\"", 3), prefix);
}

static void test_an_installed_tree_can_be_moved(void **state) {
    (void)state;
    expect(0, "", "cmake --install " TEST_BUILD_DIR " --prefix \"$PWD/first\" && mv first moved");
    use_installed("moved");
}

static void test_slowly_the_packages(void **state) {
    (void)state;
    expect(0, "libjansson4",
           "cpack --config " TEST_BUILD_DIR "/CPackConfig.cmake -B packages && dpkg-deb -I packages/*.deb");
    expect(0, "",
           "dpkg-deb -x packages/*.deb deb && mkdir tar && tar -xf packages/*.tar.gz -C tar --strip-components 1");
    use_installed("deb/usr");
    use_installed("tar");
}

/* Builds and runs a program of a project that enables one language, and gets librocke as `getting` says. */
static void use_from_project(const char *language, const char *getting) {
    expect(0, "", "rm -rf own && mkdir -p own/other && rocke-tune bundle --tables results --out own/kernels.rocke");
    struct rk_text text = {0};
    rk_text_printf(&text,
                   "cmake_minimum_required(VERSION 3.22)\nproject(own %s)\n%s\n"
                   "rocke_add_tables(kernels BUNDLE kernels.rocke)\nadd_executable(consumer main.%s)\n"
                   "target_link_libraries(consumer kernels rocke::static)\n",
                   language, getting, strcmp(language, "C") == 0 ? "c" : "cpp");
    test_write("own/CMakeLists.txt", text.data);
    rk_text_free(&text);
    test_write("own/other/CMakeLists.txt", "project(other C)\n");
    expect(
        0, TUNED_LINE,
        "tee own/main.c > own/main.cpp < " TEST_SOURCE_DIR "/examples/cmake/main.c && " CONFIGURE
        " -DCMAKE_CXX_FLAGS=" TEST_CFLAGS " -S own -B own/build && cmake --build own/build -t consumer && "
        "! grep -e ROCKE_GSL -e libgsl own/build/CMakeCache.txt && rm -rf own/build/_deps && own/build/consumer cpu");
}

static void test_a_project_may_enable_only_cxx(void **state) {
    (void)state;
    expect(0, "", "cmake --install " TEST_BUILD_DIR " --prefix \"$PWD/prefix\"");
    use_from_project("CXX", "find_package(rocke REQUIRED PATHS ../prefix NO_DEFAULT_PATH)");
    use_from_project("CXX", "add_subdirectory(other)\nfind_package(rocke REQUIRED PATHS ../prefix NO_DEFAULT_PATH)");
}

static void test_slowly_fetch_content_needs_no_gsl(void **state) {
    (void)state;
    static const char fetch[] =
        "include(FetchContent)\nFetchContent_Declare(rocke GIT_REPOSITORY file://" TEST_SOURCE_DIR
        " GIT_TAG HEAD)\nFetchContent_MakeAvailable(rocke)";
    use_from_project("C", fetch);
    use_from_project("CXX", fetch);
}

#define CONFIGURE_STATIC CONFIGURE " -DROCKE_STATIC_DEPENDENCIES=ON -S " TEST_SOURCE_DIR

static void test_static_dependencies_name_their_packages(void **state) {
    (void)state;
    expect(1, "libudev-dev", CONFIGURE_STATIC " -B lacking -DROCKE_UDEV=OFF");
}

static void test_slowly_static_dependencies_link(void **state) {
    (void)state;
    expect(
        0, "libudev",
        CONFIGURE_STATIC
        " -B static-build -DCMAKE_BUILD_TYPE=Debug && cmake --build static-build -t rocke-tune && readelf -d "
        "static-build/bin/rocke-tune > needed && ! grep -E 'gsl|hwloc|jansson|yaml|csv|msgpack' needed && cat needed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_explain),
        cmocka_unit_test(test_explain_gives_coverage),
        cmocka_unit_test(test_the_json_alone_gives_the_same_bundle),
        cmocka_unit_test(test_the_example_in_the_docs),
        cmocka_unit_test(test_only_public_names_and_few_libraries),
        cmocka_unit_test(test_an_installed_tree_can_be_moved),
        cmocka_unit_test(test_a_project_may_enable_only_cxx),
        cmocka_unit_test(test_static_dependencies_name_their_packages),
        cmocka_unit_test(test_slowly_static_dependencies_link),
        cmocka_unit_test(test_slowly_the_packages),
        cmocka_unit_test(test_slowly_fetch_content_needs_no_gsl),
    };
    if (!test_is_full())
        cmocka_set_skip_filter("test_slowly_*");
    return cmocka_run_group_tests(tests, make_tables, NULL);
}

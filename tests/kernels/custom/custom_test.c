/* Users' own kernels: the tutorial, wrong kernels, edits, mistakes in the file, and the GPU dialects. */
#include "kernels/custom/custom.h"

#include "library/dispatch/program.h"
#include "tests/support/testing.h"
#include "tuner/compile/compile.h"
#include "tuner/space/space.h"

#include <stdlib.h>
#include <string.h>

#define EXAMPLE TEST_SOURCE_DIR "/examples/own-kernel"
#define DIALECT TEST_SOURCE_DIR "/tests/kernels/custom/dialect.json"

static void the_tutorial_works(void **state) {
    (void)state;
    const char *folder = test_path("tutorial");
    struct test_run run = test_run(
        "cp -r '" EXAMPLE "' %s && cd %s && sed -n '/^```sh/,/^```$/{/^r/p}' '" TEST_SOURCE_DIR
        "/docs/own-kernel.md' | sh -e && rm filter.json *.hip && " TEST_BUILD_DIR "/tests/example_own_kernel results"
        " && { rocke-tune compare bench.json bench.json || [ $? = 3 ]; }",
        folder, folder);
    assert_exit(run, 0);
    assert_contains(run.out.data, "the last pixel is 50\n"); /* 25 taps of 1, and a gain of 2. */
    test_run_free(&run);
    run = test_run("rocke-tune explain --tables %s/results --family filter --shape 63x255 --json", folder);
    int tile_x, tile_y;
    assert_int_equal(json_unpack(run.json, "{s{si si}}", "params", "tile_x", &tile_x, "tile_y", &tile_y), 0);
    assert_true(tile_x == 1 && tile_y == 1); /* No other tile meets the constraint. */
    test_run_free(&run);
}

/* A plain C function whose `lazy` way is faster and wrong, with its reference in the same file. */
static const char scale_json[] =
    "{'format': 1, 'family': 'scale', 'source': 'scale.c', 'kernel': 'scale', 'shape': ['n'], 'shapes': ['4000'],"
    "'parameters': {'way': ['full', 'lazy'], 'spare': [1, 2]}, 'reference': {'kernel': 'plain'},"
    "'arguments': [{'name': 'x', 'role': 'in-out', 'type': 'fp64', 'size': 'n'},"
    "{'name': 'n', 'type': 'int64', 'value': 'n'}, {'name': 'by', 'type': 'fp64', 'sample': -1}]}";
static const char scale_c[] =
    "#include \"inner/step.h\"\n"
    "void scale(double *x, long n, double by) { for (long i = 0; i < n; i += STEP) x[i] *= by; }\n"
    "void plain(double *x, long n, double by) { while (n--) x[n] *= by; }\n";

/* Writes the files, with one piece of the JSON replaced, and returns its path. */
static const char *write_scale(const char *old, const char *new) {
    const char *at = strstr(scale_json, old);
    assert_non_null(at);
    struct rk_text text = {0};
    rk_text_printf(&text, "%.*s%s%s", (int)(at - scale_json), scale_json, new, at + strlen(old));
    for (char *quote = text.data; (quote = strchr(quote, '\''));)
        *quote = '"';
    assert_true(rk_folder_make(test_path("inner"), NULL));
    test_write("inner/step.h", "#include \"../scale.c\"\n#define STEP (WAY == WAY_LAZY ? 64 : 1)");
    test_write("scale.c", scale_c);
    const char *path = test_write("scale.json", text.data);
    rk_text_free(&text);
    return path;
}

/* Returns how many candidates were measured. */
static json_int_t tune_scale(const char *path) {
    struct test_run run = test_run("rocke-tune --family %s --device cpu --out %s --json", path, test_path("scaled"));
    assert_exit(run, 0);
    const char *way;
    json_int_t measured;
    assert_int_equal(json_unpack(run.json, "{sI s[{s{ss}}]}", "measured", &measured, "rows", "params", "way", &way), 0);
    assert_string_equal(way, "full");
    test_run_free(&run);
    return measured;
}

static void a_wrong_kernel_never_wins_and_edits_retune(void **state) {
    (void)state;
    assert_true(tune_scale(write_scale("", "")) > 0);
    assert_int_equal(tune_scale(write_scale("", "")), 0);
    assert_true(tune_scale(write_scale("'shape'", "'tolerance': {'absolute': 0}, 'shape'")) > 0);
    assert_true(tune_scale(write_scale("['full', 'lazy'], 'spare': [1, 2]", "['lazy', 'full'], 'spare': ['one']")) > 0);
    assert_true(tune_scale(write_scale("'spare': [1, 2]", "'other': [3]")) > 0);
}

static void a_dtype_that_the_family_cannot_take_is_refused(void **state) {
    (void)state;
    struct test_run run =
        test_run("rocke-tune --family %s --device cpu --dtype fp16 --collect-only", write_scale("", ""));
    assert_contains(run.err.data, "--dtype: family scale has no such field");
    assert_exit(run, 2);
    test_run_free(&run);
}

static void mistakes_name_their_place_and_a_fix(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"'n'],", "'n',],", "scale.json:1:"},
        {"'parameters'", "'paramters'", "unknown key 'paramters'; did you mean 'parameters'?"},
        {"'format': 1,", "", "add \"format\": 1"},
        {"'family': 'scale'", "'family': 'GEMM'", "built in"},
        {"'family': 'scale'", "'family': '../up'", "is no name"},
        {"scale.c", "scale.cc", "scale.cc is no file"},
        {"'kernel': 'scale'", "'kernel': 'a(); b'", "kernel: must name the function"},
        {"[1, 2]", "[1, 'two']", "parameters.spare: spare is 'two'"},
        {"[1, 2]", "[1, 1]", "parameters.spare: value 2 repeats value 1"},
        {"'spare'", "'N'", "the name 'N' is taken"},
        {"'in-out'", "'inout'", "arguments[0]: role is 'inout', but must be one of in, out, in-out"},
        {"'in-out'", "'in'", "nothing could be checked"},
        {"'size': 'n'", "'size': 'n * spare'", "arguments[0]: size: may not use a parameter"},
        {"'size': 'n'", "'size': 'n - n'", "the size of x is 0"},
        {"'value': 'n'", "'value': 'n << 63'", "overflows"},
        {"'shape'", "'grid': [1, 'n / spar'], 'shape'",
         "grid[1]: column 5: unknown name 'spar'; did you mean 'spare'?"},
        {"'shape'", "'constraints': ['n > 1'], 'shape'", "constraints: must name each rule"},
        {"'shape'", "'policy': {'p': 'n and 1'}, 'shape'", "scale.json: policy.p: column 3: write &&"},
        {"'shape'", "'default': {'spare': 'spare'}, 'shape'", "only the defaults above it"},
        {"'shape'", "'marks': ['skip-gfx94'], 'shape'", "did you mean 'gfx9"},
        {"'reference': {'kernel': 'plain'},", "", "reference: is missing"}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct test_run run = test_run("rocke-tune space --family %s --gpu-targets x86-64-v3",
                                       write_scale(cases[index][0], cases[index][1]));
        assert_contains(run.err.data, cases[index][2]);
        assert_exit(run, 2);
        test_run_free(&run);
    }
}

static void mistakes_that_only_a_run_shows_are_named_briefly(void **state) {
    (void)state;
    const char *path = write_scale("'fp64', 'size': 'n'", "'fp32', 'size': 'n - 4'");
    test_write("scale.c", "void scale(float *x, long n, double by) { while (n--) x[n] *= by; }\n"
                          "void plain(float *x, long n, double by) { scale(x, n, by); }\n");
    struct test_run run = test_run("rocke-tune --family %s --device cpu --out %s", path, test_path("slip"));
    assert_exit(run, 1);
    int named = 0;
    for (const char *at = run.err.data; (at = strstr(at, "wrote outside x")); at++)
        named++;
    assert_in_range(named, 1, 3); /* Of four candidates. */
    test_run_free(&run);
}

/* Replaces or removes one value somewhere in the tree. */
static void mutate(json_t *parent, const json_t *spares, uint64_t *seed) {
    size_t size = json_is_array(parent) ? json_array_size(parent) : json_object_size(parent),
           place = test_random(seed) % size;
    void *entry = json_object_iter(parent);
    for (size_t index = 0; index < place; index++)
        entry = json_object_iter_next(parent, entry);
    json_t *child = entry ? json_object_iter_value(entry) : json_array_get(parent, place);
    json_t *spare = json_array_get(spares, test_random(seed) % (json_array_size(spares) + 2));
    if (json_array_size(child) + json_object_size(child) && test_random(seed) % 4)
        mutate(child, spares, seed);
    else if (entry && spare)
        json_object_iter_set_new(parent, entry, json_deep_copy(spare));
    else if (entry)
        json_object_del(parent, json_object_iter_key(entry));
    else
        json_array_set_new(parent, place, spare ? json_deep_copy(spare) : json_null());
}

static void damaged_definitions_are_survived(void **state) {
    (void)state;
    json_t *spares =
        json_loads("[0, -1, 1.5, 9223372036854775807, true, \"\", \"rows\", \"tile_x\", \"units\", \"1/0\", \"dtype\","
                   "\"16x16x4\", \"out\", \"fp64\", [], {}, [\"bf16\"], [[]], {\"dtype\": [\"fp16\"]}, {\"cpu\": 1}]",
                   0, NULL);
    const json_t *original = rk_family_open(EXAMPLE "/filter.json", NULL)->definition;
    uint64_t seed = 1;
    int usable = 0;
    for (int trial = 0; trial < (test_is_full() ? 20000 : 1500); trial++) {
        json_t *json = json_deep_copy(original);
        json_object_set_new(json, "family", json_string("mutant"));
        for (int count = 0; count <= trial % 2; count++)
            mutate(json, spares, &seed);
        rocke_error error = {0};
        struct rk_problem problem = {rk_family_define(json, &error), {64, 256}};
        struct rk_space *space = problem.family ? rk_space_open(problem.family, &error) : NULL;
        struct rk_config config;
        bool fine = space && rk_problem_complete(&problem, &error) &&
                    rk_space_default(space, &problem, &(struct rk_target){rk_arch_find(test_archs[trial % 2]), 8},
                                     &config, &error);
        assert_true(fine ? rk_problem_bytes(&problem) > 0 : error.message[0]);
        usable += fine;
        rk_space_close(space);
        json_decref(json);
    }
    assert_true(usable > 100);
    json_decref(spares);
}

static void launch_default(struct rk_device *device, const char *path, int64_t size) {
    rocke_error error;
    struct rk_problem problem = {rk_family_open(path, &error), {size}};
    assert_ok(problem.family, error);
    problem.value[1] = problem.family->field_count > 1 ? size : 0;
    assert_ok(rk_problem_complete(&problem, &error), error);
    struct rk_space *space = rk_space_open(problem.family, &error);
    struct rk_config config;
    struct rk_object object;
    struct rk_text image = {0};
    struct rk_program program;
    void *memory;
    assert_ok(rk_space_default(space, &problem, &device->info.target, &config, &error) &&
                  rk_compile(&problem, &config, device->info.target.arch, &object, &error) &&
                  rk_object_read(&object, &image, &error) &&
                  rk_program_load(&program, device, config.kernel, image.data, image.length, &error) &&
                  rk_device_call(device, allocate, 1 << 20, &memory, &error),
              error);
    assert_ok(rk_program_launch(&program, &problem, &config, &(struct rk_operands){.buffer = {memory, memory, memory}},
                                NULL, &error),
              error);
    rk_device_call(device, release, memory);
    rk_program_unload(&program);
    rk_text_free(&image);
    rk_space_close(space);
}

/* The stand-in refuses a launch whose arguments, block or LDS do not fit the code object's metadata. */
static void hip_takes_the_launches(void **state) {
    (void)state;
    setenv("ROCM_PATH", TEST_BUILD_DIR "/tests/hip-stand-in", true);
    struct rk_text devices = {0};
    for (const char *const *arch = test_archs; *arch; arch++)
        rk_text_printf(&devices, "%s%s,256", devices.length ? ";" : "", *arch);
    setenv("HIP_STAND_IN_DEVICES", devices.data ? devices.data : "", true);
    rk_text_free(&devices);
    for (char id[] = "hip:0"; test_archs[id[4] - '0']; id[4]++) {
        rocke_error error;
        struct rk_device *device = rk_device_open(id, NULL, &error);
        assert_ok(device, error);
        launch_default(device, EXAMPLE "/filter.json", 100);
        launch_default(device, DIALECT, 5);
        rk_device_close(device);
    }
    unsetenv("ROCM_PATH");
}

static void a_wrong_signature_does_not_compile(void **state) {
    (void)state;
    json_t *json = json_deep_copy(rk_family_open(DIALECT, NULL)->definition);
    json_object_set_new(json, "family", json_string("slip"));
    json_object_set_new(json_array_get(json_object_get(json, "arguments"), 2), "type", json_string("fp64"));
    struct rk_problem problem = {rk_family_define(json, NULL), {5}};
    json_decref(json);
    for (const char *const *arch = test_archs; *arch; arch++) {
        struct rk_object object;
        rocke_error error;
        assert_false(rk_compile(&problem, &(struct rk_config){.kernel = problem.family->kernels[0]},
                                rk_arch_find(*arch), &object, &error));
        assert_contains(error.message, "mix takes other arguments than the space file lists");
    }
}

static void a_real_gpu_tunes_them(void **state) {
    (void)state;
    test_need_gpu();
    struct test_run run = test_run(
        "cd %s && rocke-tune --family '" DIALECT "' && rocke-tune --family '" EXAMPLE "/filter.json'", test_path("."));
    assert_exit(run, 0);
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tutorial_works),
        cmocka_unit_test(a_wrong_kernel_never_wins_and_edits_retune),
        cmocka_unit_test(a_dtype_that_the_family_cannot_take_is_refused),
        cmocka_unit_test(mistakes_name_their_place_and_a_fix),
        cmocka_unit_test(mistakes_that_only_a_run_shows_are_named_briefly),
        cmocka_unit_test(damaged_definitions_are_survived),
        cmocka_unit_test(a_real_gpu_tunes_them),
        cmocka_unit_test(hip_takes_the_launches),
        cmocka_unit_test(a_wrong_signature_does_not_compile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The default tolerance of users' kernels, on outputs of every size, and the proof that a check can fail. */
#include "kernels/custom/custom.h"
#include "tests/support/testing.h"
#include "tuner/compile/compile.h"
#include "tuner/measure/measure.h"

#include <string.h>

/* A kernel with an input x, the output y under test, and a plain output z before it. */
struct sample {
    const char *name, *type, *role;
    int outputs, inputs;
    const char *value; /* Of y[i], in C. The reference works in double precision, and candidates in single. */
    const char *wrong; /* What a wrong candidate makes of that value, v. */
};

/* dot() adds its terms in another order in a candidate than in the reference. */
static const char source[] =
    "typedef _Float16 fp16; typedef unsigned short bf16; typedef float fp32; typedef double fp64; typedef int int32;\n"
    "#define DOT(real, first, step) static real real##_dot(const float *a, const float *b, int count) { \\\n"
    "    real sum = 0; \\\n"
    "    for (int k = first; k >= 0 && k < count; k += step) sum += (real)a[k] * b[k] / 3; \\\n"
    "    return sum; }\n"
    "DOT(float, count - 1, -1) DOT(double, 0, 1)\n"
    "static unsigned short to_bf16(float v) { return (__builtin_bit_cast(unsigned, v) + 0x8000) >> 16; }\n"
    "#define STORE(v) y[i] = _Generic(y[i], bf16: to_bf16(v), default: v)\n"
    "#define EACH for (int i = 0; i < 16; i++) z[i] = 1000 * x[i]; for (int i = 0; i < OUTPUTS; i++)\n"
    "#define product(count) dot(x + i % 256, x + 256 + i / 256, count)\n"
    "#define dot double_dot\n"
    "void plain(float *z, TYPE *y, const float *x) { EACH { double v = VALUE; STORE(v); } }\n"
    "#undef dot\n#define dot float_dot\n"
    "void tuned(float *z, TYPE *y, const float *x) { EACH { float v = VALUE; STORE(IS_WRONG ? (WRONG) : v); } }\n";

static const char *write_sample(const struct sample *sample, const char *tolerance) {
    struct rk_text text = {0};
    rk_text_printf(&text, "#define TYPE %s\n#define OUTPUTS %d\n#define VALUE (%s)\n#define WRONG %s\n%s", sample->type,
                   sample->outputs, sample->value, sample->wrong, source);
    test_write("sample.c", text.data);
    text.length = 0;
    rk_text_printf(&text,
                   "{'format': 1, 'family': 'sample', 'source': 'sample.c', 'kernel': 'tuned', 'shape': ['n'], %s"
                   "'shapes': ['1'], 'parameters': {'is_wrong': [0, 1]}, 'reference': {'kernel': 'plain'},"
                   "'arguments': [{'name': 'z', 'role': 'out', 'type': 'fp32', 'size': 16},"
                   "{'name': 'y', 'role': '%s', 'type': '%s', 'size': %d},"
                   "{'name': 'x', 'role': 'in', 'type': 'fp32', 'size': %d}]}",
                   tolerance, sample->role, sample->type, sample->outputs, sample->inputs);
    for (char *quote = text.data; (quote = strchr(quote, '\''));)
        *quote = '"';
    const char *path = test_write("sample.json", text.data);
    rk_text_free(&text);
    return path;
}

static const struct sample checkable[] = {
    {"tiny", "fp32", "out", 4096, 4096, "1e-20 * product(1024)", "1.001 * v"},
    {"huge", "fp32", "out", 65536, 4096, "1e20 * product(256)", "1.001 * v"},
    {"bf16", "bf16", "out", 4096, 4096, "1e-4 * product(1024)", "1.03 * v"},
    {"constant bf16", "bf16", "out", 64, 64, "1e-3", "1.03 * v"},
    {"fp16 subnormals", "fp16", "out", 4096, 4096, "1e-6 * product(256)", "1.03 * v"},
    {"peaked", "fp32", "out", 4096, 4096, "exp(8 * x[i] - 28)", "v < 1e-4 ? 0 : v"},
    {"half tiny", "fp32", "out", 4096, 4096, "(i < 2048 ? 1 : 1e-9) * product(256)", "i < 2048 ? v : 1.1 * v"},
    {"rows of any size", "fp32", "out", 4096, 4096, "pow(10, i / 256 - 8) * product(1024)", "i < 8 ? 2 * v : v"},
    {"an outlier", "fp32", "out", 4096, 4096, "i ? product(256) : 1e30", "i && i < 8 ? 1.1 * v : v"},
    {"masked", "fp32", "out", 4096, 4096, "product(256) - (x[i] < 0 ? 1e9 : 0)", "x[i] < 0 ? v : 1.1 * v"},
    {"infinite", "fp32", "out", 4096, 4096, "i % 2 ? -INFINITY : 1e-9 * product(256)", "1.001 * v"},
    {"sparse", "fp32", "out", 65536, 4096, "1e-6 * fmax(product(256) - 12, 0)", "1.001 * v"},
    {"a tail that cancels", "fp32", "out", 65536, 4096, "1 + (__typeof__(v))tanh(product(256))", "1.001 * v"},
    {"one long sum", "fp32", "out", 1, 1000001, "dot(x, x + 1, 1000000)", "1.03 * v"},
    {"a running sum", "fp32", "out", 4096, 4100, "dot(x, x + 1, i + 1)", "1.001 * v"},
    {"no update", "fp32", "in-out", 4096, 4096, "y[i] + 1e-6 * x[i]", "y[i]"},
    {"twice the update", "fp16", "in-out", 4096, 4096, "y[i] + 1e-4 * x[i]", "y[i] + 2e-4 * x[i]"},
    {"zeroed in place", "fp32", "in-out", 4096, 4096, "fmax(y[i], 0)", "i == 4000 ? 1e-3 : v"},
    {"integers", "int32", "out", 4096, 4096, "x[i] > 0", "i == 4000 ? !v : v"},
};

static void check_sample(struct rk_measurer *measurer, const struct rk_arch *arch, const struct sample *sample,
                         int64_t seed) {
    rocke_error error;
    const struct rk_problem problem = {rk_family_open(write_sample(sample, ""), &error), {seed}};
    assert_ok(problem.family && rk_measure_prepare(measurer, &problem, &error), error);
    for (int is_wrong = 0; is_wrong < 2; is_wrong++) {
        struct rk_candidate candidate = {.config = {problem.family->kernels[0], {is_wrong}}};
        struct rk_object object;
        struct rk_outcome outcome;
        if (!rk_compile(&problem, &candidate.config, arch, &object, &error) ||
            !rk_path(candidate.path, &error, "%s", object.path) ||
            !rk_measure_screen(measurer, &candidate, 0, &outcome, &error) ||
            (outcome.verdict == RK_PASSED && !rk_measure_verify(measurer, &candidate, &outcome, &error)))
            test_fail("%s: %s", sample->name, error.message);
        if (outcome.verdict != (is_wrong ? RK_WRONG : RK_PASSED))
            test_fail("%s, seed %d: %s", sample->name, (int)seed, is_wrong ? "the wrong one passes" : outcome.detail);
    }
}

/* The shape only seeds the data. */
static void the_default_tells_wrong_from_reordered(void **state) {
    (void)state;
    struct rk_device *device = rk_device_open("cpu", NULL, NULL);
    struct rk_measurer *measurer = rk_measurer_open(device, &(struct rk_measure_options){0}, NULL);
    for (int index = 0; index < RK_COUNT(checkable); index++)
        for (int seed = 1; seed <= (test_is_full() ? 30 : 1); seed++)
            check_sample(measurer, device->info.target.arch, &checkable[index], seed);
    rk_measurer_close(measurer);
    rk_device_close(device);
}

static const struct refusal {
    const char *type, *role, *value, *tolerance, *message;
} refusals[] = {
    {"fp32", "out", "1e-4 * x[i]", "'tolerance': {'absolute': 1e-3},",
     "y cannot be checked: a kernel that writes zeros would pass, since the tolerance is too wide"},
    {"fp32", "out", "x[i]", "'tolerance': {'absolute': 0.5},",
     "y cannot be checked: a kernel that is 4% off would pass"},
    {"fp32", "out", "x[i]", "'tolerance': {'relative': 0.05},",
     "z cannot be checked: a kernel that is 4% off would pass"},
    {"fp32", "in-out", "y[i] + 1e-5 * x[i]", "'tolerance': {'absolute': 1e-3},",
     "leaves it as it was would pass, since the tolerance is too wide"},
    {"fp32", "in-out", "y[i]", "", "leaves it as it was would pass, since the reference does too"},
    {"int32", "out", "y[i]", "", "leaves it as it was would pass, since the reference does too"},
    {"fp32", "out", "0", "", "the reference gives only zeros"},
    {"fp16", "out", "1e9 * x[i]", "", "overflow or underflow their type"},
    {"fp16", "out", "1e-7 * x[i]", "", "overflow or underflow their type"},
    {"fp32", "out", "i == 7 ? NAN : x[i]", "", "the reference gives NaN for y[7]"},
    {"fp32", "out", "y[i]", "", "the reference gives NaN for y[0]"},
};

static void a_check_that_cannot_fail_stops_the_tune(void **state) {
    (void)state;
    for (const struct refusal *refusal = refusals; refusal < refusals + RK_COUNT(refusals); refusal++) {
        const struct sample sample = {"", refusal->type, refusal->role, 64, 64, refusal->value, "v"};
        struct test_run run = test_run("rocke-tune --family %s --device cpu --set is_wrong=0 --out %s",
                                       write_sample(&sample, refusal->tolerance), test_path("refused"));
        assert_contains(run.err.data, refusal->message);
        assert_contains(run.err.data, "sample.json: ");
        assert_exit(run, 2);
        test_run_free(&run);
    }
}

/* A softmax of 4096 columns, whose faster way makes every output twice too large. */
static void small_outputs_twice_too_large_never_win(void **state) {
    (void)state;
    const struct sample softmax = {"", "fp16", "out", 4096, 4096, "exp(x[i]) / 6753", "2 * v"};
    struct test_run run = test_run("rocke-tune --family %s --device cpu --json --out %s", write_sample(&softmax, ""),
                                   test_path("softmax"));
    int failed, is_wrong;
    assert_int_equal(
        json_unpack(run.json, "{si s[{s{si}}]}", "failed", &failed, "rows", "params", "is_wrong", &is_wrong), 0);
    assert_true(failed == 1 && !is_wrong);
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_tells_wrong_from_reordered),
        cmocka_unit_test(a_check_that_cannot_fail_stops_the_tune),
        cmocka_unit_test(small_outputs_twice_too_large_never_win),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

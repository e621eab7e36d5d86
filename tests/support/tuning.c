/* A small family with planted faults, and counts taken with the shell's own tools. */
#include "tests/support/tuning.h"

#include <stdio.h>
#include <stdlib.h>

static const char source[] =
    "void sum(float *out, float *in, int rows, int columns) {\n"
    "    for (int row = 0; row < rows - IS(EDGE) && !IS(IDLE); row++) {\n"
    "        float total = 0;\n"
    "        for (int column = 0; column < columns >> IS(HALF); column++)\n"
    "            total += in[row * columns + column];\n"
    "        out[row] = total;\n"
    "    }\n"
    "    if (IS(OVERRUN)) out[rows] = 1;\n"
    "    if (IS(SCRIBBLE)) in[0] += 1;\n"
    "    if (IS(CRASH)) __builtin_trap();\n"
    "    for (volatile int turn = 0; IS(HANG) || (IS(SLOW) && turn < 300000); turn += IS(SLOW)) {}\n"
    "}\n";

static const char reference[] = "void expected(float *out, float *in, int rows, int columns) {\n"
                                "    for (int row = 0; row < rows; row++) {\n"
                                "        double total = 0;\n"
                                "        for (int column = 0; column < columns; column++)\n"
                                "            total += in[row * columns + column];\n"
                                "        out[row] = (float)total;\n"
                                "    }\n"
                                "}\n";

static const char *write_text(const char *name, const char *suffix, struct rk_text *text) {
    char file[64];
    snprintf(file, sizeof file, "%s.%s", name, suffix);
    for (char *at = text->data; *at; at++)
        *at = *at == '\'' ? '"' : *at;
    const char *path = test_write(file, text->data);
    rk_text_free(text);
    return path;
}

const char *test_sum_family(const char *name, const char *methods, int twins, const char *first_line) {
    static const char *const all[] = {"SLOW", "IDLE", "HALF", "EDGE", "OVERRUN", "SCRIBBLE", "CRASH", "HANG"};
    struct rk_text text = {0};
    rk_text_printf(&text, "%s\n#define IS(name) (METHOD == METHOD_##name)\n", first_line);
    for (int index = 0; index < RK_COUNT(all); index++)
        rk_text_printf(&text, "#ifndef METHOD_%s\n#define METHOD_%s -1\n#endif\n", all[index], all[index]);
    rk_text_printf(&text, "%s", source);
    write_text(name, "c", &text);
    test_write("expected.c", reference);
    rk_text_printf(&text,
                   "{'format': 1, 'family': 'sum', 'source': '%s.c', 'kernel': 'sum', 'shape': ['rows', 'columns'],"
                   "'shapes': ['8x16'], 'parameters': {'method': [%s], 'twin': [0",
                   name, methods);
    for (int twin = 1; twin < twins; twin++)
        rk_text_printf(&text, ", %d", twin);
    rk_text_printf(&text,
                   "]}, 'arguments': [{'name': 'out', 'role': 'out', 'type': 'fp32', 'size': 'rows'},"
                   "{'name': 'in', 'role': 'in', 'type': 'fp32', 'size': 'rows * columns'},"
                   "{'name': 'rows', 'type': 'int32', 'value': 'rows'},"
                   "{'name': 'columns', 'type': 'int32', 'value': 'columns'}],"
                   "'reference': {'source': 'expected.c', 'kernel': 'expected'}, 'tolerance': {'absolute': 1e-3}}");
    return write_text(name, "json", &text);
}

struct test_run test_tune(const char *out, const char *format, ...) {
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    struct test_run run = test_run("rocke-tune --json --device cpu --no-peer --out %s %s", test_path("%s", out), line);
    assert_exit(run, 0);
    return run;
}

int64_t test_count(const struct test_run *run, const char *key) {
    const json_t *value = json_object_get(run->json, key);
    if (!json_is_integer(value) && !json_is_array(value))
        test_fail("no count or list '%s' in: %s", key, run->out.data);
    return json_is_array(value) ? (int64_t)json_array_size(value) : json_integer_value(value);
}

static int number_from(struct test_run run) {
    int number = (int)strtol(run.out.data, NULL, 10);
    test_run_free(&run);
    return number;
}

int test_table_rows(const char *out) {
    return number_from(test_run("cat %s/*/*.json | grep -c '\"params\".*\"time_us\"'", test_path("%s", out)));
}

int test_journal_lines(const char *out, const char *text) {
    return number_from(test_run("cat %s/journals/*.jsonl | grep -cF '%s'", test_path("%s", out), text));
}

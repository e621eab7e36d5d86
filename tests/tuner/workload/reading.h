/* Compares what a workload holds, and what the user is told of it, with what is expected. */
#pragma once

#include "core/record.h"
#include "tests/support/testing.h"
#include "tuner/workload/workload.h"

#include <inttypes.h>
#include <string.h>

#define SAMPLES TEST_SOURCE_DIR "/tests/tuner/workload"

/* `expected` is the problems as "CALLS PROBLEM; ...", of `family` unless that is NULL. Frees the workload. */
static inline void check_workload(struct rk_workload *workload, const char *family, const char *expected,
                                  const char *told) {
    struct rk_text found = {0};
    rk_text_append(&found, "", 0);
    for (size_t index = 0; index < workload->entries.count; index++) {
        const struct rk_workload_entry *entry = &workload->entries.items[index];
        if (family && strcmp(entry->problem.family->name, family) != 0)
            continue;
        rk_text_printf(&found, "%s%" PRId64 " ", found.length ? "; " : "", entry->calls);
        rk_problem_format(&entry->problem, &found);
    }
    assert_string_equal(found.data, expected);
    char notes[8192] = "";
    FILE *file = fmemopen(notes, sizeof notes - 1, "w");
    rk_workload_print_notes(workload, file);
    fclose(file);
    assert_contains(notes, told);
    rk_text_free(&found);
    rk_workload_free(workload);
}

/* Reads a file, for an arch unless that is NULL. */
static inline void check_file(const char *path, const char *arch, const struct rk_workload_options *options,
                              const char *family, const char *expected, const char *told) {
    struct rk_workload workload = {0};
    rocke_error error;
    assert_ok(rk_workload_read(&workload, path, options, &error) &&
                  rk_workload_settle_fp8(&workload, arch ? rk_fp8_kind_of_arch(rk_arch_find(arch)) : 0, &error),
              error);
    check_workload(&workload, family, expected, told);
}

/* Runs a command line that must end with `code`, and looks for a part of each of its outputs. */
static inline void check_command(const char *line, int code, const char *out, const char *err) {
    struct test_run run = test_run("cd %s && %s", SAMPLES, line);
    assert_exit(run, code);
    assert_contains(run.out.data, out);
    assert_contains(run.err.data, err);
    test_run_free(&run);
}

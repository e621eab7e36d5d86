/* Compiles the planted kernel. */
#include "tests/support/planted.h"

#include "kernels/gemm/call.h"
#include "tests/support/shipping.h"
#include "tuner/compile/compile.h"

#include <string.h>
#include <sys/stat.h>

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    (void)error;
    struct gemm_call call;
    gemm_begin(&call, problem, target, operands, schedule);
    call.arguments.grid.works = config->value[0];
    call.arguments.out.partials = rk_schedule_reserve(schedule, operands, PLANTED_WORKSPACE);
    rk_schedule_add(schedule, 0, 1, 1, &call.arguments, sizeof call.arguments);
    return true;
}

static const struct rk_kernel planted = {.name = "planted", .functions = {"gemm_general"}, .describe = describe};

/* A `fixed` fault other than NO_FAULT overrides the one in the arguments. */
static struct rk_candidate compile(const struct rk_problem *problem, enum fault fixed, struct rk_config config) {
    static const char *const files[] = {"tests/support/faults.h", "kernels/tile/arguments.h", "core/shared/cpu_task.h",
                                        "tests/support/planted.hip"};
    struct rk_text source = {0};
    rocke_error error;
    rk_text_printf(&source, "#define FAULT %d\n", fixed);
    for (int index = 0; index < RK_COUNT(files); index++) {
        char path[PATH_MAX];
        assert_ok(rk_path(path, &error, TEST_SOURCE_DIR "/%s", files[index]), error);
        assert_ok(rk_file_read(path, 1 << 20, &source, &error), error);
    }
    struct rk_kernel kernel = planted;
    struct rk_object object;
    kernel.text[RK_CPU] = source.data;
    assert_ok(rk_compile(problem, &(struct rk_config){.kernel = &kernel}, test_cpu_target().arch, &object, &error),
              error);
    rk_text_free(&source);
    struct rk_candidate candidate = {.kind = RK_CANDIDATE_KERNEL, .config = config};
    memcpy(candidate.path, object.path, sizeof candidate.path);
    return candidate;
}

struct rk_candidate test_planted(const struct rk_problem *problem, enum fault fault) {
    return compile(problem, NO_FAULT, (struct rk_config){&planted, {fault}});
}

struct rk_candidate test_planted_general(const struct rk_problem *problem, enum fault fault) {
    return compile(problem, fault, (struct rk_config){.kernel = rk_gemm.general});
}

const char *test_editing_clang(const char *name, const char *script) {
    const char *edits = test_path("%s.sed", name), *path = test_path("%s", name);
    struct rk_text text = {0};
    rocke_error error;
    /* Only a compile gets a source on its standard input. */
    rk_text_printf(&text,
                   "#!/bin/bash\n"
                   "clang=$(command -v clang-22 || command -v clang)\n"
                   "[[ \" $* \" == *' -o '* ]] || exec \"$clang\" \"$@\"\n"
                   "sed -f '%s' | \"$clang\" \"$@\"\n",
                   edits);
    assert_ok(rk_file_replace(edits, script, strlen(script), false, &error), error);
    assert_ok(rk_file_replace(path, text.data, text.length, false, &error), error);
    assert_int_equal(chmod(path, 0700), 0);
    rk_text_free(&text);
    return path;
}

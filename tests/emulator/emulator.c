/* The emulator's side in a test: device memory, and building and starting the runner and the kernels. */
#include "tests/emulator/emulator.h"

#include "core/base/hash.h"
#include "kernels/source.h"
#include "tests/emulator/translate.h"
#include "tests/support/testing.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define RUNNER_FOLDER TEST_SOURCE_DIR "/tests/emulator/runner"
#define INCLUDES "-I'" TEST_SOURCE_DIR "' -I'" TEST_SOURCE_DIR "/library/include'"
#define CLANG "\"$(command -v clang-22 || command -v clang)\""

static struct job *job;
static int memory_file;

static void open_memory(void) {
    memory_file = memfd_create("device memory", 0); /* The runner inherits it. */
    assert_true(memory_file >= 0);
    assert_int_equal(ftruncate(memory_file, MAX_SLOTS * SLOT_BYTES), 0);
    job =
        mmap(DEVICE_MEMORY, MAX_SLOTS * SLOT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, memory_file, 0);
    assert_ptr_equal(job, DEVICE_MEMORY);
    job->slots[job->slot_count++].bytes = sizeof *job;
}

void *emulator_allocate(size_t bytes, size_t misalignment) {
    if (!job)
        open_memory();
    assert_true(job->slot_count < MAX_SLOTS && bytes < SLOT_BYTES / 2);
    job->slots[job->slot_count] = (struct slot){misalignment, bytes};
    return DEVICE_MEMORY + job->slot_count++ * SLOT_BYTES + misalignment;
}

void emulator_free_all(void) {
    if (!job)
        return;
    munmap(job, MAX_SLOTS * SLOT_BYTES);
    close(memory_file);
    job = NULL;
}

static bool succeeded(struct test_run run, const char *what, rocke_error *error) {
    bool fine = run.code == 0 || rk_fail(error, ROCKE_DEVICE_FAULT, "%s failed: %s", what, run.err.data);
    test_run_free(&run);
    return fine;
}

/* Only the kernels are instrumented; the runner checks what it touches on their behalf. */
static bool build_runner(rocke_error *error) {
    const char *runner = test_path("runner");
    return access(runner, X_OK) == 0 ||
           succeeded(test_run(CLANG " -O2 -g1 -D_GNU_SOURCE " INCLUDES " -r -o '%s.o' '" RUNNER_FOLDER "'/*.c && " CLANG
                                    " -fsanitize=address -rdynamic -o '%s' '%s.o' -lm",
                              runner, runner, runner),
                     "building the emulator, which needs clang and its sanitizer libraries,", error);
}

static void plant_fault(struct rk_text *source, struct emulator_options options) {
    const char *place = strstr(source->data, options.replaced);
    if (!place || strstr(place + 1, options.replaced))
        test_fail("the source does not have exactly one '%s'", options.replaced);
    struct rk_text planted = {0};
    rk_text_printf(&planted, "%.*s%s%s", (int)(place - source->data), source->data, options.replacement,
                   place + strlen(options.replaced));
    rk_text_free(source);
    *source = planted;
}

/* Returns the path of a shared library, in which `step_N` runs one lane of step N. Products meet their sums only
 * in inlined and unrolled code, but a trace needs the accesses as they are written. */
static const char *build_kernel(struct rk_text *source, const struct rk_kernel *kernel, const struct rk_arch *arch,
                                bool traces, rocke_error *error) {
    emulator_translate(source);
    for (int step = 0; step < job->schedule.step_count; step++)
        rk_text_printf(source, "EXPORT_STEP(%d, %s)\n", step, kernel->functions[job->schedule.steps[step].function]);
    const char *library = test_path("%016" PRIx64 ".so", rk_hash(source->data, source->length, traces));
    if (access(library, R_OK) == 0)
        return library;
    char macro[64];
    if (arch->vendor == RK_NVIDIA)
        snprintf(macro, sizeof macro, "__CUDA_ARCH__=%s0", arch->name + strlen("sm_"));
    else
        snprintf(macro, sizeof macro, "__%.*s__", (int)strcspn(arch->name, "-"), arch->name);
    struct test_run run = test_run(
        CLANG " -x c++ -std=c++17 -w -gline-tables-only -fno-exceptions -fPIC -ffp-contract=fast -S -emit-llvm"
              " -fsanitize=address,alignment,bounds -fno-sanitize-recover=all -fsanitize-address-use-after-return=never"
              " -fsanitize-address-outline-instrumentation %s -D%s " INCLUDES " -include '" RUNNER_FOLDER
              "/prelude.hip' '%s' -o '%s.ll' && awk -f '" TEST_SOURCE_DIR
              "/tests/emulator/contract.awk' '%s.ll' | " CLANG
              " -x ir - -w -fPIC -shared -nostdlib -fuse-ld=lld %s -o '%s' -lgcc",
        traces ? "-fsanitize-coverage=func,trace-loads,trace-stores -Dalways_inline=unused" : "-O1", macro,
        test_write("kernel.hip", source->data), library, library, traces ? "-Wl,--wrap=__asan_memcpy" : "", library);
    return succeeded(run, "compiling for the emulator", error) ? library : NULL;
}

bool emulator_run(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                  const struct rk_operands *operands, struct emulator_options options, rocke_error *error) {
    if (!job)
        open_memory();
    if (!rk_describe(problem, config, target, operands, &job->schedule, error) || !build_runner(error))
        return false;
    struct rk_operands complete = *operands;
    const size_t bytes = job->schedule.workspace_bytes;
    if (!complete.workspace)
        complete.workspace = memset(emulator_allocate(bytes, 0), 0xff, bytes);
    job->wave = target->arch->wave;
    job->order = options.order;
    job->trace = options.trace;

    struct rk_text source = {0};
    const char *library = NULL;
    if (rk_describe(problem, config, target, &complete, &job->schedule, error) &&
        rk_source_write(problem, config, target->arch, &source, error)) {
        if (options.replaced)
            plant_fault(&source, options);
        library = build_kernel(&source, config->kernel, target->arch, options.trace, error);
    }
    rk_text_free(&source);
    return library &&
           succeeded(test_run("ASAN_OPTIONS=detect_leaks=0 '%s' '%s' %d", test_path("runner"), library, memory_file),
                     "the emulated kernel", error);
}

/* LLVM's clang, run as a program: for the CPU, and for AMD where COMGR does not serve. */
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "tuner/compile/compiler.h"
#include "tuner/system/process.h"
#include "tuner/system/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Version 15 is the first with _Float16 on x86. */
enum { OLDEST_VERSION = 15, NEWEST_NAME = 40 };

static bool run(const char *const *words, const char *source, struct rk_build *build, rocke_error *error) {
    int status;
    if (!rk_process_run(words, source, strlen(source), &build->log, &status, error))
        return false;
    if (status == 0)
        return true;
    char ending[RK_ENDING_TEXT], otherwise[2 * RK_ENDING_TEXT];
    snprintf(otherwise, sizeof otherwise, "clang failed: %s", rk_process_ending(status, ending));
    return rk_compiler_refused(&build->log, otherwise, error);
}

static const char *cpu_triple(const struct rk_compiler *compiler) {
    return strncmp(compiler->target, "armv", 4) == 0 ? "aarch64-linux-gnu" : "x86_64-linux-gnu";
}

/* The program's major version if it knows the target, else 0. It gives the compiler its identity and its folders. */
static int probe(const char *program, struct rk_compiler *compiler, rocke_error *error) {
    char triple[RK_OPTION_TEXT], processor[RK_OPTION_TEXT];
    bool is_amd = compiler->vendor == RK_AMD;
    snprintf(triple, sizeof triple, "--target=%s", is_amd ? "amdgcn-amd-amdhsa" : cpu_triple(compiler));
    snprintf(processor, sizeof processor, "%s=%s", is_amd ? "-mcpu" : "-march", compiler->target);
    const char *words[] = {program, triple, processor, "-nogpulib", "-w", "-E", "-P", "-Wp,-v", "-xc", "-", NULL};
    struct rk_build build = {0};
    const char *version = run(words, "__clang_version__\n", &build, error) ? strstr(build.log.data, "\n\"") : "";
    int major = version && *version ? (int)strtol(version += 2, NULL, 10) : 0;
    if (major >= OLDEST_VERSION)
        snprintf(compiler->identity, RK_COMPILER_TEXT, "clang %.*s (%08x)",
                 (int)rk_min((int64_t)strcspn(version, " \""), 32), version,
                 (unsigned)rk_hash(version, strcspn(version, "\""), 0));
    else if (!version || *version)
        rk_error_set(error, ROCKE_UNAVAILABLE, "%s is not clang %d or later", program, OLDEST_VERSION);
    /* It lists each folder on an indented line. */
    struct rk_text folders = {0};
    for (const char *line = build.log.data; major && (line = strstr(line, "\n ")); line += 2)
        rk_text_printf(&folders, ":%.*s", (int)strcspn(line + 2, "\n"), line + 2);
    rk_path(compiler->folders, NULL, "%s", folders.length ? folders.data + 1 : "");
    rk_text_free(&folders);
    rk_build_free(&build);
    return major >= OLDEST_VERSION ? major : 0;
}

static bool is_on_path(const char *name) {
    char path[PATH_MAX];
    for (const char *folder = getenv("PATH"); folder && *folder; folder += *folder == ':') {
        int length = (int)strcspn(folder, ":");
        if (rk_path(path, NULL, "%.*s/%s", length, folder, name) && access(path, X_OK) == 0)
            return true;
        folder += length;
    }
    return false;
}

static void consider(const char *program, struct rk_compiler *compiler, int *newest, rocke_error *error) {
    struct rk_compiler probed = *compiler;
    int major = probe(program, &probed, error);
    if (major <= *newest)
        return;
    *newest = major;
    *compiler = probed;
    rk_copy_string(compiler->program, program);
}

static bool find_newest(struct rk_compiler *compiler, rocke_error *error) {
    char program[PATH_MAX];
    int newest = 0;
    for (int version = NEWEST_NAME; version >= OLDEST_VERSION && !newest; version--)
        if (rk_path(program, NULL, "clang-%d", version) && is_on_path(program))
            consider(program, compiler, &newest, NULL);
    if (is_on_path("clang"))
        consider("clang", compiler, &newest, NULL);
    const char *roots[] = {getenv("ROCM_PATH"), "/opt/rocm"};
    for (int index = 0; index < RK_COUNT(roots); index++)
        if (roots[index] && rk_path(program, NULL, "%s/llvm/bin/clang", roots[index]) && access(program, X_OK) == 0)
            consider(program, compiler, &newest, NULL);
    return newest || rk_fail(error, ROCKE_UNAVAILABLE,
                             "no clang that knows it is on the PATH; install clang-22 and lld-22, or set ROCKE_CLANG");
}

bool rk_clang_find(struct rk_compiler *compiler, rocke_error *error) {
    if (compiler->vendor == RK_AMD)
        rk_compiler_add_options(compiler, "--offload-arch=%s --offload-device-only --no-gpu-bundle-output",
                                compiler->target);
    else /* Without F16C, fp16 conversions come from the compiler's static runtime; "defs" proves that they link. */
        rk_compiler_add_options(compiler,
                                "-std=gnu11 -O3 -w --target=%s -march=%s -ffp-contract=fast -fno-math-errno "
                                "-fno-strict-aliasing -fno-stack-protector -fno-ident -fPIC -shared -nostartfiles "
                                "-static-libgcc -Wl,-z,defs,--build-id=none,--as-needed,-Bsymbolic -lm",
                                cpu_triple(compiler), compiler->target);
    /* Left to itself, clang splits AVX-512's vectors in two. Levels without them are not affected. */
    if (compiler->vendor == RK_CPU && strstr(cpu_triple(compiler), "x86"))
        rk_compiler_add_options(compiler, "-mprefer-vector-width=512");
    rk_compiler_add_options(compiler, "-fno-crash-diagnostics -ferror-limit=1");
    const char *chosen = getenv("ROCKE_CLANG");
    if (!chosen || !*chosen)
        return find_newest(compiler, error);
    int version = 0;
    consider(chosen, compiler, &version, error);
    return version || rk_fail(error, ROCKE_UNAVAILABLE, "ROCKE_CLANG: %s", error->message);
}

bool rk_clang_run(const struct rk_compiler *compiler, const char *source, struct rk_build *build, rocke_error *error) {
    struct rk_scratch folder;
    char output[PATH_MAX];
    if (!rk_scratch_make(&folder, error))
        return false;
    /* The language must come before the input, and libraries after it. */
    const char *words[RK_MAX_OPTIONS + 6] = {compiler->program, compiler->vendor == RK_AMD ? "-xhip" : "-xc", "-", "-o",
                                             output};
    for (int index = 0; index < compiler->option_count; index++)
        words[5 + index] = compiler->options[index];
    bool built = rk_path(output, error, "%s/object", folder.path) && run(words, source, build, error) &&
                 rk_file_read(output, RK_OBJECT_LIMIT, &build->image, error);
    rk_scratch_remove(&folder);
    return built;
}

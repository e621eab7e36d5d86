/* CPU time of expanding spaces, of compiling, and of cache hits. Give it an empty ROCKE_CACHE. */
#include "kernels/custom/custom.h"
#include "tools/benchmarks/benchmark.h"
#include "tuner/compile/compile.h"
#include "tuner/space/space.h"

#include <jansson.h>
#include <sys/time.h>

/* With that of the compilers that have ended. */
static double cpu_ms(void) {
    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    timeradd(&children.ru_utime, &children.ru_stime, &children.ru_utime);
    return 1e3 * (cpu_seconds() + (double)children.ru_utime.tv_sec) + 1e-3 * (double)children.ru_utime.tv_usec;
}

/* The worst case: every rule needs the last parameter, so that nothing is pruned early, and most combinations pass. */
static void time_large_space(void) {
    json_t *definition =
        json_pack("{si ss ss ss s{ss} s[s] s[{ss ss ss ss}] s{ss} s{} s{ss ss}}", "format", 1, "family", "large",
                  "kernel", "f", "source", "f", "files", "f", "", "shape", "n", "arguments", "name", "x", "role", "out",
                  "type", "fp32", "size", "n", "reference", "kernel", "f", "parameters", "constraints", "one",
                  "a * b * g <= 900", "two", "(c + d + e + f) % g != 1");
    for (char name[] = "a"; *name <= 'g'; ++*name)
        json_object_set_new(json_object_get(definition, "parameters"), name,
                            json_loads("[1,2,3,4,5,6,7,8,9,10]", 0, NULL));
    struct rk_problem problem = {rk_family_define(definition, &error), {1}};
    struct rk_space *space = problem.family ? rk_space_open(problem.family, &error) : NULL;
    struct rk_expansion found;
    struct rk_space_query query = {.problem = &problem, .target = {rk_arch_find("gfx942"), 304}};
    double start = cpu_ms();
    require(space && rk_space_expand(space, &query, &found, &error));
    printf("%.0e raw, %.2e valid: %.0f ms, %ld MB\n", (double)found.raw, (double)found.valid, cpu_ms() - start,
           peak_megabytes());
    rk_expansion_free(&found);
}

static void time_compiles(const struct rk_problem *problem, const struct rk_expansion *found,
                          const struct rk_arch *arch) {
    enum { COMPILES = 4, HITS = 1000 };
    struct rk_object object;
    double spent[2] = {0};
    int counts[2] = {0};
    for (size_t index = 0; index < COMPILES + HITS; index++) {
        const struct rk_config *config = &found->configs.items[found->configs.count * (index % COMPILES) / COMPILES];
        double start = cpu_ms();
        require(rk_compile(problem, config, arch, &object, &error));
        spent[object.cached] += cpu_ms() - start;
        counts[object.cached]++;
    }
    if (counts[0])
        printf("; %s %.0f ms", object.compiler, spent[0] / counts[0]);
    printf("; cache hit %.2f ms", spent[1] / counts[1]);
}

static void time_gemm(const struct rk_space *space, const struct rk_arch *arch) {
    static const char *const shapes[] = {"4096x4096x4096", "64x64x65536", "384x7168x2304", "16x4096x4096"};
    struct rk_problem problem;
    const struct rk_space_query query = {.problem = &problem, .target = {arch, arch->default_units}};
    struct rk_expansion found = {0};
    size_t valid = 0;
    double start = cpu_ms();
    for (int index = 0; index < RK_COUNT(shapes); index++) {
        problem = gemm_of(shapes[index], ROCKE_BF16);
        rk_expansion_free(&found);
        require(rk_space_expand(space, &query, &found, &error));
        valid += found.configs.count;
    }
    printf("%s: %zu of %.1e a shape in %.1f ms", arch->name, valid / RK_COUNT(shapes), (double)found.raw,
           (cpu_ms() - start) / RK_COUNT(shapes));
    char identity[RK_COMPILER_TEXT];
    if (found.configs.count && rk_compiler_identity(arch, identity, NULL))
        time_compiles(&problem, &found, arch);
    putchar('\n');
    rk_expansion_free(&found);
}

int main(void) {
    static const char *const archs[] = {"gfx942", "gfx950", "sm_90", "x86-64-v3"};
    time_large_space();
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    require(space);
    for (int index = 0; index < RK_COUNT(archs); index++)
        time_gemm(space, rk_arch_find(archs[index]));
    return 0;
}

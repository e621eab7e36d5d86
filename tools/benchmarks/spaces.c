/* CPU time of expanding spaces, of compiling, and of cache hits. Give it an empty ROCKE_CACHE. */
#include "core/base/numbers.h"
#include "kernels/custom/custom.h"
#include "kernels/gemm/gemm.h"
#include "tuner/compile/compile.h"
#include "tuner/space/space.h"

#include <jansson.h>
#include <stdio.h>
#include <sys/resource.h>

static double cpu_ms(void) {
    double sum = 0;
    for (int children = 0; children < 2; children++) {
        struct rusage usage;
        getrusage(children ? RUSAGE_CHILDREN : RUSAGE_SELF, &usage);
        sum += 1e3 * (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
               1e-3 * (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
    }
    return sum;
}

/* The worst case: every rule needs the last parameter, so that nothing is pruned early, and most combinations pass. */
static bool time_large_space(rocke_error *error) {
    json_t *definition =
        json_pack("{si ss ss ss s{ss} s[s] s[{ss ss ss ss}] s{ss} s{} s{ss ss}}", "format", 1, "family", "large",
                  "kernel", "f", "source", "f", "files", "f", "", "shape", "n", "arguments", "name", "x", "role", "out",
                  "type", "fp32", "size", "n", "reference", "kernel", "f", "parameters", "constraints", "one",
                  "a * b * g <= 900", "two", "(c + d + e + f) % g != 1");
    for (char name[] = "a"; *name <= 'g'; ++*name)
        json_object_set_new(json_object_get(definition, "parameters"), name,
                            json_loads("[1,2,3,4,5,6,7,8,9,10]", 0, NULL));
    struct rk_problem problem = {rk_family_define(definition, error), {1}};
    json_decref(definition);
    struct rk_space *space = problem.family ? rk_space_open(problem.family, error) : NULL;
    struct rk_expansion found = {0};
    struct rk_space_query query = {.problem = &problem, .target = {rk_arch_find("gfx942"), 304}};
    double start = cpu_ms();
    bool fine = space && rk_space_expand(space, &query, &found, error);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%.0e raw, %.2e valid: %.0f ms, %ld MB\n", (double)found.raw, (double)found.valid, cpu_ms() - start,
           usage.ru_maxrss / 1024);
    rk_expansion_free(&found);
    rk_space_close(space);
    return fine;
}

static bool time_compiles(const struct rk_problem *problem, const struct rk_expansion *found,
                          const struct rk_arch *arch, rocke_error *error) {
    enum { COMPILES = 4, HITS = 1000 };
    struct rk_object object;
    double spent[2] = {0};
    int counts[2] = {0};
    for (size_t index = 0; index < COMPILES + HITS; index++) {
        const struct rk_config *config = &found->configs.items[found->configs.count * (index % COMPILES) / COMPILES];
        double start = cpu_ms();
        if (!rk_compile(problem, config, arch, &object, error))
            return false;
        spent[object.cached] += cpu_ms() - start;
        counts[object.cached]++;
    }
    if (counts[0])
        printf("; %s %.0f ms", object.compiler, spent[0] / counts[0]);
    printf("; cache hit %.2f ms", spent[1] / counts[1]);
    return true;
}

static bool time_gemm(const struct rk_space *space, const struct rk_arch *arch, rocke_error *error) {
    static const int64_t shapes[][3] = {{4096, 4096, 4096}, {64, 64, 65536}, {384, 7168, 2304}, {16, 4096, 4096}};
    struct rk_problem problem;
    struct rk_expansion found = {0};
    size_t valid = 0;
    double start = cpu_ms();
    bool fine = true;
    for (int index = 0; fine && index < RK_COUNT(shapes); index++) {
        problem = (struct rk_problem){&rk_gemm, {shapes[index][0], shapes[index][1], shapes[index][2], ROCKE_BF16}};
        struct rk_space_query query = {.problem = &problem, .target = {arch, arch->default_units}};
        rk_expansion_free(&found);
        fine = rk_problem_complete(&problem, error) && rk_space_expand(space, &query, &found, error);
        valid += found.configs.count;
    }
    printf("%s: %zu of %.1e a shape in %.1f ms", arch->name, valid / RK_COUNT(shapes), (double)found.raw,
           (cpu_ms() - start) / RK_COUNT(shapes));
    char identity[RK_COMPILER_TEXT];
    if (fine && found.configs.count && rk_compiler_identity(arch, identity, NULL))
        fine = time_compiles(&problem, &found, arch, error);
    putchar('\n');
    rk_expansion_free(&found);
    return fine;
}

int main(void) {
    static const char *const archs[] = {"gfx942", "gfx950", "sm_90", "x86-64-v3"};
    rocke_error error;
    struct rk_space *space = time_large_space(&error) ? rk_space_open(&rk_gemm, &error) : NULL;
    bool fine = space;
    for (int index = 0; fine && index < RK_COUNT(archs); index++)
        fine = time_gemm(space, rk_arch_find(archs[index]), &error);
    if (!fine)
        fprintf(stderr, "%s\n", error.message);
    rk_space_close(space);
    return !fine;
}

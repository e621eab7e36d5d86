/* Compiles and describes the probe kernel. */
#include "tests/support/probe.h"

#include "tests/support/testing.h"
#include "tuner/compile/compile.h"

struct arguments {
    uint32_t *counts;
    uint64_t last_word;
};

/* The loop gives two tasks that wrongly share their scratch memory the time to spoil each other's count. */
static const char text[] =
    "struct arguments { unsigned *counts; unsigned long long last_word; };\n"
    "#if RK_ON_CPU\n"
    "struct task { unsigned group[3], groups[3]; unsigned *scratch; };\n"
    "__attribute__((visibility(\"default\"))) void probe(const struct arguments *args, const struct task *task) {\n"
    "    unsigned group = task->group[0], *scratch = task->scratch;\n"
    "#else\n"
    "extern __attribute__((shared)) unsigned scratch[];\n"
    "extern \"C\" __attribute__((global)) void\n"
    "#if RK_ON_AMD\n"
    "__attribute__((amdgpu_flat_work_group_size(64, 64))) probe(const struct arguments all) {\n"
    "    const unsigned group = __builtin_amdgcn_workgroup_id_x(), thread = __builtin_amdgcn_workitem_id_x();\n"
    "#else\n"
    "probe(const struct arguments all) {\n"
    "    const unsigned group = blockIdx.x, thread = threadIdx.x;\n"
    "#endif\n"
    "    const struct arguments *args = &all;\n"
    "    if (thread != 0) return;\n"
    "#endif\n"
    "    volatile unsigned *last = scratch + args->last_word;\n"
    "    *last = group;\n"
    "    for (int round = 0; round < 100; round++) *last = *last + INCREMENT;\n"
    "    args->counts[group] += (*last - group) / 100;\n"
    "}\n";
static const struct rk_field parameters[] = {{"increment", RK_INTEGER, RK_COMPILED, 1, 100, NULL}};
static const struct rk_kernel probe = {.name = "probe",
                                       .text = {text, text, text},
                                       .functions = {"probe", "absent"},
                                       .parameters = parameters,
                                       .parameter_count = 1};

void test_probe_image(const struct rk_arch *arch, int increment, struct rk_text *image) {
    rocke_error error;
    struct rk_object object;
    assert_ok(rk_compile(NULL, &(struct rk_config){&probe, {increment}}, arch, &object, &error), error);
    assert_ok(rk_object_read(&object, image, &error), error);
}

struct rk_program test_probe_load(struct rk_device *device, int increment) {
    rocke_error error;
    struct rk_text image = {0};
    struct rk_program program;
    test_probe_image(device->info.target.arch, increment, &image);
    assert_ok(rk_program_load(&program, device, &probe, image.data, image.length, &error), error);
    rk_text_free(&image);
    return program;
}

struct rk_step *test_probe_step(struct rk_schedule *schedule, uint32_t *counts, int workgroups, int lds_bytes) {
    struct arguments arguments = {counts, (uint64_t)lds_bytes / 4 - 1};
    rk_schedule_clear(schedule);
    struct rk_step *step = rk_schedule_add(schedule, 0, workgroups, TEST_PROBE_THREADS, &arguments, sizeof arguments);
    step->shared_bytes = (uint32_t)lds_bytes;
    return step;
}

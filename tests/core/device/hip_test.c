/* The HIP path: against the stand-in, which checks launches, and against the real runtime with no device. */
#include "core/device/loader.h"
#include "tests/support/probe.h"
#include "tests/support/shipping.h"

#include <dlfcn.h>
#include <rocke/target.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STAND_IN TEST_BUILD_DIR "/tests/hip-stand-in"
#define CALL(operation, ...) assert_ok(rk_device_call(device, operation, __VA_ARGS__, &error), error)

/* What an application calls for itself. */
static struct application {
    int (*get_device)(int *ordinal);
    int (*last_error)(void);
} application;

static int bind_stand_in(void **state) {
    (void)state;
    static const struct rk_symbol symbols[] = {{"hipGetDevice", offsetof(struct application, get_device), false},
                                               {"hipGetLastError", offsetof(struct application, last_error), false},
                                               {0}};
    /* The process loads its own runtime, as PyTorch does, and that is the one to be bound, not ROCM_PATH's. */
    setenv("ROCM_PATH", TEST_BUILD_DIR "/tests/old-hip-stand-in", 1);
    setenv("HIP_STAND_IN_LOG", test_write("hip.log", ""), 1);
    void *library = dlopen(STAND_IN "/lib/libamdhip64.so.6", RTLD_NOW);
    return library && rk_library_bind(library, symbols, &application, NULL) ? 0 : -1;
}

RK_PRINTF(1) static void plug_in(const char *format, ...) {
    char devices[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(devices, sizeof devices, format, arguments);
    va_end(arguments);
    setenv("HIP_STAND_IN_DEVICES", devices, 1);
    test_write("hip.log", "");
}

/* How often the stand-in has logged the text since it was last plugged in. */
static int logged(const char *part) {
    rocke_error error;
    struct rk_text log = {0};
    int count = 0;
    /* A tune logs thousands of launches. */
    assert_ok(rk_file_read(test_path("hip.log"), 1 << 28, &log, &error), error);
    for (const char *at = log.data; (at = strstr(at, part)); at++)
        count++;
    rk_text_free(&log);
    return count;
}

/* The runtime counts its devices once, so there are always two; we use the second, which is not the current one. */
static struct rk_device *open_second(const char *arch) {
    rocke_error error;
    plug_in("gfx90a;%s:sramecc+:xnack-", arch);
    struct rk_device *device = rk_device_open("hip:1", NULL, &error);
    assert_ok(device, error);
    return device;
}

static void assert_application_undisturbed(void) {
    int current = -1;
    application.get_device(&current);
    assert_int_equal(current, 0);
    assert_int_equal(application.last_error(), 0);
}

static void info_is_one_fresh_query(void **state) {
    (void)state;
    static const struct {
        const char *device, *table_arch;
        int units, revision;
    } rows[] = {{"gfx942:xnack-,304,1", "gfx942", 304, 1},
                {"gfx942,228,0", "gfx942", 228, 0},
                {"gfx942,80,-1", "gfx942", 80, -1},
                {"gfx942,38", "gfx942", 38, 1},
                {"gfx942,20", "gfx942", 20, 1},
                {"gfx950,128", "gfx950", 128, 1},
                {"gfx1250-strict,256,0", "gfx1250", 256, 0},
                {"gfx1100,48", "gfx11-generic", 96, 1},
                {"gfx1200,16", "gfx1200", 32, 1},
                {"gfx1170,8", "", 8, 1},
                {"gfx908,120", "", 120, 1},
                {",304", "", 304, 1},
                {"gfx950,0", "", 0, 1}};
    rocke_device_info info;
    for (int row = 0; row < RK_COUNT(rows); row++) {
        plug_in("gfx90a;%s", rows[row].device);
        assert_int_equal(rocke_device_query("hip:1", &info, NULL),
                         *rows[row].table_arch ? ROCKE_OK : ROCKE_UNAVAILABLE);
        assert_string_equal(info.table_arch, rows[row].table_arch);
        assert_int_equal(strlen(info.target_id), strcspn(rows[row].device, ","));
        assert_int_equal(info.units, rows[row].units);
        assert_int_equal(info.asic_revision, rows[row].revision);
        assert_int_equal(logged("properties"), 1);
    }
    setenv("HIP_STAND_IN_FAIL", "hipGetDevicePropertiesR0600:999", 1);
    assert_int_equal(rocke_device_query("hip:0", &info, NULL), ROCKE_UNAVAILABLE);
    unsetenv("HIP_STAND_IN_FAIL");
    assert_true(info.asic_revision < 0 && !*info.target_id);
}

static void launches_are_checked_timed_and_captured(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        struct rk_device *device = open_second(*arch);
        rocke_error error;
        struct rk_schedule schedule;
        void *stream, *graph, *events[2];
        double microseconds = 0;
        CALL(stream_create, &stream);
        CALL(event_create, &events[0]);
        CALL(event_create, &events[1]);
        CALL(capture_begin, stream);
        struct rk_program program = test_probe_load(device, 1);
        test_probe_step(&schedule, NULL, 7, device->info.target.arch->lds_bytes)->overlaps = true;
        for (int launch = 0; launch < 3; launch++)
            assert_ok(rk_program_run(&program, &schedule, stream, &error), error);
        CALL(capture_end, stream, &graph);
        CALL(event_record, events[0], stream);
        CALL(graph_launch, graph, stream);
        CALL(event_record, events[1], stream);
        CALL(elapsed_us, events[0], events[1], &microseconds);
        assert_float_equal(microseconds, 3, 1e-3);
        assert_int_equal(logged("launch 1 probe 7 64 "), 3);
        assert_int_equal(logged("violation"), 0);
        assert_application_undisturbed();
        rk_device_call(device, graph_destroy, graph);
        rk_device_call(device, event_destroy, events[0]);
        rk_device_call(device, event_destroy, events[1]);
        rk_device_call(device, stream_destroy, stream);
        rk_program_unload(&program);
        rk_device_close(device);
    }
}

static void wrong_launches_are_refused(void **state) {
    (void)state;
    static const char *const complaints[] = {"arguments' size", "workgroup size", "more LDS"};
    for (const char *const *arch = test_archs; *arch; arch++) {
        struct rk_device *device = open_second(*arch);
        struct rk_program program = test_probe_load(device, 1);
        rocke_error error;
        struct rk_schedule schedule;
        for (int fault = 0; fault <= RK_COUNT(complaints); fault++) {
            struct rk_step *step = test_probe_step(&schedule, NULL, 8, device->info.target.arch->lds_bytes);
            step->argument_bytes += fault == 0 ? 8 : 0;
            step->block[0] *= fault == 1 ? 2 : 1;
            step->shared_bytes += fault == 2;
            step->cluster[0] += fault == 3;
            assert_false(rk_program_run(&program, &schedule, NULL, &error));
            assert_int_equal(error.status, ROCKE_REJECTED);
            assert_contains(error.message, fault == 3 ? "has no clusters" : "hip:1: cannot launch 8x1x1 workgroups");
            assert_true(fault == 3 || logged(complaints[fault]) == 1);
        }
        struct rk_text image = {0};
        void *handle;
        test_probe_image(rk_arch_find("gfx90a"), 1, &image);
        assert_false(rk_device_call(device, load, image.data, image.length, &handle, &error));
        assert_contains(error.message, "hipErrorNoBinaryForGpu");
        assert_false(rk_device_call(device, allocate, (size_t)1 << 40, &handle, &error));
        assert_int_equal(error.status, ROCKE_UNAVAILABLE);
        setenv("HIP_STAND_IN_FAIL", "hipStreamSynchronize:700", 1);
        assert_false(rk_device_call(device, synchronize, NULL, &error));
        assert_int_equal(error.status, ROCKE_DEVICE_FAULT);
        unsetenv("HIP_STAND_IN_FAIL");
        assert_application_undisturbed();
        rk_text_free(&image);
        rk_program_unload(&program);
        rk_device_close(device);
    }
}

/* Plans and launches through librocke, and returns where the kernel came from; 0 if the tables are refused. */
static int dispatch(const char *folder, const struct rk_problem *problem, int table_units, rocke_error *error) {
    const rocke_options options = {
        .size = sizeof options, .device = "hip:1", .table_units = table_units, .no_vendor = 1};
    rocke_library *library;
    if (rocke_open(folder, &options, &library, error) != ROCKE_OK)
        return 0;
    struct rk_plan plan;
    struct rk_operands operands = {
        .buffer = {(void *)4096, (void *)4096, (void *)0x40000000}, .scalar = {1}, .workspace = (void *)0x80000000};
    assert_ok(rk_plan_make(library, problem, ROCKE_ANY_WORKSPACE, &plan, error), *error);
    assert_ok(rk_plan_launch(&plan, &operands, SIZE_MAX, NULL, error), *error);
    assert_true(logged("launch 1 ") > 0 && logged("violation") == 0);
    rocke_close(library);
    return plan.source;
}

static void tables_are_keyed_by_arch_and_units_alone(void **state) {
    (void)state;
    static const int partitions[] = {228, 80, 38, 20};
    const struct rk_problem tuned = test_problem("gemm", "{'m': 300, 'n': 520, 'k': 4096, 'dtype': 'bf16'}");
    const struct rk_problem other = test_problem("gemm", "{'m': 3, 'n': 5, 'k': 7, 'dtype': 'fp64'}");
    for (const char *const *arch = test_archs; *arch; arch++) {
        rocke_error error;
        const char *folder = test_path("%s", *arch);
        struct rk_table table = test_table_begin(folder, (struct rk_target){rk_arch_find(*arch), 304});
        test_table_add(folder, &table, tuned, 2);
        test_table_end(folder, &table);
        plug_in("gfx90a;%s:sramecc+:xnack-,304,1,AMD Instinct MI300X", *arch);
        assert_int_equal(dispatch(folder, &tuned, 0, &error), ROCKE_TUNED);
        plug_in("gfx90a;%s:xnack+,304,0,AMD Instinct MI325X VF", *arch);
        assert_int_equal(dispatch(folder, &tuned, 0, &error), ROCKE_TUNED);
        assert_int_equal(dispatch(folder, &other, 0, &error), ROCKE_FALLBACK);
        for (int index = 0; index < RK_COUNT(partitions); index++) {
            plug_in("gfx90a;%s,%d", *arch, partitions[index]);
            assert_int_equal(dispatch(folder, &tuned, 0, &error), 0);
            assert_contains(error.message, "304");
            assert_int_equal(dispatch(folder, &tuned, 304, &error), ROCKE_TUNED);
        }
        plug_in("gfx90a;gfx90a,304");
        assert_int_equal(dispatch(folder, &tuned, 0, &error), 0);
    }
}

static void check_default(const char *environment, int code, const char *part) {
    struct test_run run = test_run("CUDA_VISIBLE_DEVICES= HIP_VISIBLE_DEVICES=0,1 ROCM_PATH=" STAND_IN
                                   " %s rocke-tune devices --check --json 2>&1",
                                   environment);
    assert_exit(run, code);
    assert_contains(run.out.data, part);
    test_run_free(&run);
}

static void an_unusable_gpu_never_falls_to_the_cpu(void **state) {
    (void)state;
    plug_in("gfx942");
    check_default("", 0, "\"hip:0\"");
    check_default("HIP_STAND_IN_DEVICES= ROCKE_SYSTEM_ROOT=/nowhere", 0, "\"cpu\"");
    check_default("HIP_STAND_IN_DEVICES='gfx1036;gfx950'", 0, "\"hip:1\"");
    check_default("HIP_STAND_IN_DEVICES=gfx908,120,1,MI100", 3, "hip:0: MI100 is not supported: unknown arch 'gfx908'");
    check_default("HIP_STAND_IN_FAIL=hipInit:35", 3, "cannot start");
    check_default("ROCM_PATH=" TEST_BUILD_DIR "/tests/old-hip-stand-in", 3, "has no hipGetDevicePropertiesR0600");
}

static void the_command_lists_what_the_runtime_tells(void **state) {
    (void)state;
    plug_in("gfx950-strict:xnack-,128,0,Renamed;gfx908,120,-1");
    struct test_run run = test_run("CUDA_VISIBLE_DEVICES= ROCM_PATH=" STAND_IN " rocke-tune devices --json");
    const char *id, *base, *address, *last;
    int revision, units, clock, memory_clock, celsius, processes, usable;
    json_int_t cache;
    assert_exit(run, 0);
    assert_int_equal(json_unpack(run.json, "[{ss ss si si sI ss s{si si si si}} {sn sb} {ss}!]", "target_id", &id,
                                 "base_arch", &base, "asic_revision", &revision, "units", &units,
                                 "last_level_cache_bytes", &cache, "pci_address", &address, "conditions", "clock_mhz",
                                 &clock, "memory_clock_mhz", &memory_clock, "temperature_c", &celsius, "processes",
                                 &processes, "asic_revision", "usable", &usable, "id", &last),
                     0);
    assert_string_equal(id, "gfx950-strict:xnack-");
    assert_string_equal(base, "gfx950");
    assert_string_equal(address, "0003:c1:02.0");
    assert_string_equal(last, "cpu");
    assert_true(revision == 0 && units == 128 && cache == 256 << 20 && !usable);
    assert_true(clock == 2100 && memory_clock == 1300 && celsius == 47 && processes == 2);
    test_run_free(&run);
}

/* Two GPUs in DPX mode. */
static void partitions_of_one_gpu_are_not_timed_at_once(void **state) {
    (void)state;
    static const char tune[] = "CUDA_VISIBLE_DEVICES= ROCM_PATH=" STAND_IN " HIP_STAND_IN_PARTITIONS=2 rocke-tune "
                               "--family norm --shape 4x64 --shape 8x64 --shape 16x64 --shape 32x64 --evals 1";
    plug_in("gfx942,152;gfx942,152;gfx942,152;gfx942,152");
    expect(0, "hip:3 is left out: it is a partition of the same GPU as hip:2", "%s --device all --out all", tune);
    assert_true(logged("launch 0 ") + logged("launch 2 ") > 0);
    assert_int_equal(logged("launch 1 ") + logged("launch 3 "), 0);
    expect(0, "hip:0 and hip:1 are partitions of one GPU", "%s --device hip:0,hip:1 --out named", tune);
}

/* The stand-in takes a microsecond for any launch, which must be the time either way. */
static void hip_6_is_timed_without_a_graph_for_each_sample(void **state) {
    (void)state;
    int graphs[2];
    for (int old = 0; old < 2; old++) {
        plug_in("gfx942");
        struct test_run run = test_run("ROCM_PATH=" STAND_IN " %s rocke-tune --family norm --shape 4x64 --evals 2 "
                                       "--device hip:0 --out %s --json",
                                       old ? "HIP_STAND_IN_ROCM_6=1" : "", test_path("timed%d", old));
        assert_exit(run, 0);
        const json_t *row = json_array_get(json_object_get(run.json, "rows"), 0);
        assert_float_equal(json_number_value(json_object_get(row, "time_us")), 1, 0.01);
        assert_int_equal(logged("violation"), 0);
        graphs[old] = logged("graph");
        test_run_free(&run);
    }
    /* The thorough check still calls each finalist from a graph. */
    assert_true(10 * graphs[1] < graphs[0]);
}

/* A symbol that did not resolve would be named in place of this. */
static void hip_6_binds_and_finds_no_device(void **state) {
    (void)state;
    test_need(getenv("ROCKE_TEST_ROCM"), "ROCKE_TEST_ROCM, a ROCm installation");
    /* The sanitizers load the system's C++ library first, which may be too old for the runtime. Its leaks are not ours.
     */
    const char *folder = test_path("newer");
    struct test_run run = test_run("mkdir %s && ln -s \"$ROCKE_TEST_ROCM/lib/libstdc++.so.6\" %s && LD_LIBRARY_PATH=%s "
                                   "ASAN_OPTIONS=detect_leaks=0 ROCR_VISIBLE_DEVICES=-1 ROCM_PATH=\"$ROCKE_TEST_ROCM\" "
                                   "rocke-tune devices",
                                   folder, folder, folder);
    assert_exit(run, 0);
    assert_contains(run.out.data, "No AMD GPU: HIP finds no device");
    assert_contains(run.out.data, getenv("ROCKE_TEST_ROCM"));
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(info_is_one_fresh_query),
        cmocka_unit_test(launches_are_checked_timed_and_captured),
        cmocka_unit_test(wrong_launches_are_refused),
        cmocka_unit_test(tables_are_keyed_by_arch_and_units_alone),
        cmocka_unit_test(an_unusable_gpu_never_falls_to_the_cpu),
        cmocka_unit_test(the_command_lists_what_the_runtime_tells),
        cmocka_unit_test(partitions_of_one_gpu_are_not_timed_at_once),
        cmocka_unit_test(hip_6_is_timed_without_a_graph_for_each_sample),
        cmocka_unit_test(hip_6_binds_and_finds_no_device),
    };
    return cmocka_run_group_tests(tests, bind_stand_in, NULL);
}

/* Finding a GPU's runtime, and saying why a GPU cannot be used. Each machine is a folder with a /sys and a /dev. */
#include "tests/support/rocm7.h"
#include "tests/support/shipping.h"

#include <stdlib.h>
#include <unistd.h>

#define STAND_IN TEST_BUILD_DIR "/tests/hip-stand-in"
#define NO_DEVICE "ROCM_PATH=" STAND_IN " HIP_STAND_IN_DEVICES= "

/* An MI300X, an H100, and the sound card of a Radeon. */
#define AMD_GPU "0x1002 0x120000"
#define NVIDIA_GPU "0x10de 0x030200"
#define AMD_SOUND "0x1002 0x040300"

/* `card` is a PCI vendor and class; `files` are those in /dev. */
static void make_machine(const char *card, const char *files) {
    expect(0, "",
           "rm -rf machine && mkdir -p machine/dev/dri machine/sys/bus/pci/devices/0000:c1:00.0 && cd machine/dev && "
           "touch null %s && cd ../sys/bus/pci/devices/* && set %s && echo $1 >vendor && echo $2 >class",
           files, card);
}

/* This machine's own GPUs, if it has any, are out of reach: the only CUDA driver finds none. */
static int set_up(void **state) {
    (void)state;
    unsetenv("ROCR_VISIBLE_DEVICES");
    unsetenv("HIP_VISIBLE_DEVICES");
    unsetenv("CUDA_VISIBLE_DEVICES");
    test_make_library("system/libcuda.so.1", "", "");
    setenv("LD_LIBRARY_PATH", test_path("system"), 1);
    return setenv("ROCKE_SYSTEM_ROOT", test_path("machine"), 1);
}

static void need_no_rocm_installed(void) {
    struct test_run run = test_run("ls -d /opt/rocm || PATH=/sbin:$PATH ldconfig -p | grep libamdhip64");
    int code = run.code;
    test_run_free(&run);
    if (code == 0 || getenv("ROCM_PATH"))
        test_skip("this machine has a ROCm of its own, which would be found");
}

static void a_gpu_that_no_runtime_offers_is_an_error(void **state) {
    (void)state;
    static const char *const rows[][4] = {
        {AMD_GPU, "", "", "hip:0: this machine has an AMD GPU (PCI 0000:c1:00.0), but /dev/kfd is missing"},
        {AMD_GPU, "kfd", "", "but /dev/dri/renderD* is missing"},
        {AMD_GPU, "kfd dri/renderD128", "", "but HIP finds no device (" STAND_IN},
        {"0x1002 0x030000", "kfd dri/renderD128", "HIP_VISIBLE_DEVICES=8", "but HIP_VISIBLE_DEVICES is '8'"},
        {AMD_GPU, "", "HIP_VISIBLE_DEVICES=0 CUDA_VISIBLE_DEVICES=", "but /dev/kfd is missing"},
        {AMD_SOUND, "kfd dri/renderD128", "", "this machine has an AMD GPU (/dev/kfd)"},
        {NVIDIA_GPU, "", "",
         "cuda:0: this machine has an NVIDIA GPU (PCI 0000:c1:00.0), but /dev/nvidiactl is missing"},
        {NVIDIA_GPU, "nvidiactl", "", "but this CUDA is too old"},
    };
    for (int row = 0; row < RK_COUNT(rows); row++) {
        make_machine(rows[row][0], rows[row][1]);
        expect(3, rows[row][3], NO_DEVICE "%s rocke-tune devices --check", rows[row][2]);
    }
}

static void no_command_falls_to_the_cpu_but_it_may_be_asked_for(void **state) {
    (void)state;
    static const char tune[] = NO_DEVICE "rocke-tune --family norm --shape 4x64 --evals 1 --no-peer --out tables";
    make_machine(AMD_GPU, "");
    expect(3, "pass --device cpu (to librocke, the device \"cpu\") or set HIP_VISIBLE_DEVICES=-1", "%s", tune);
    expect(3, "; to use the CPU, pass --device cpu", "%s --device all", tune);
    expect(3, "/dev/kfd is missing", NO_DEVICE "rocke-tune selftest --family norm");
    expect(0, "", "%s --device cpu", tune);
    expect(3, "/dev/kfd is missing", NO_DEVICE "rocke-tune bench --tables tables");
    expect(0, "hip:0 cannot be tuned on: this machine has an AMD GPU", NO_DEVICE "rocke-tune devices");
}

static void the_cpu_serves_where_there_is_no_gpu_or_all_are_hidden(void **state) {
    (void)state;
    static const char *const rows[][2] = {{AMD_SOUND, ""},
                                          {"0x1a03 0x030000", ""}, /* A server's management controller. */
                                          {AMD_GPU, "HIP_VISIBLE_DEVICES=-1"},
                                          {AMD_GPU, "ROCR_VISIBLE_DEVICES="},
                                          {NVIDIA_GPU, "CUDA_VISIBLE_DEVICES="}};
    for (int row = 0; row < RK_COUNT(rows); row++) {
        make_machine(rows[row][0], "");
        expect(0, "\"cpu\"", NO_DEVICE "%s rocke-tune devices --check --json", rows[row][1]);
    }
    make_machine(NVIDIA_GPU, "");
    expect(0, "\"hip:0\"", "ROCM_PATH=" STAND_IN " rocke-tune devices --check --json");
}

/* An image that was saved from a GPU's container has empty files in place of the driver's libraries. */
static void a_broken_runtime_does_not_stand_in_the_way_of_the_cpu(void **state) {
    (void)state;
    make_machine(AMD_SOUND, "");
    expect(0, "", "mkdir -p saved && touch saved/libcuda.so.1");
    expect(0, "\"cpu\"", NO_DEVICE "LD_LIBRARY_PATH=saved rocke-tune devices --check --json");
    expect(0, "No NVIDIA GPU: cannot load libcuda.so.1", NO_DEVICE "LD_LIBRARY_PATH=saved rocke-tune devices");
    make_machine(NVIDIA_GPU, "nvidiactl");
    expect(3, "but cannot load libcuda.so.1", NO_DEVICE "LD_LIBRARY_PATH=saved rocke-tune devices --check");
    make_machine(AMD_GPU, "kfd dri/renderD128");
    expect(0, "\"cpu\"",
           NO_DEVICE "HIP_STAND_IN_FAIL=hipInit:35 HIP_VISIBLE_DEVICES=-1 rocke-tune devices --check --json");
}

/* An integrated Radeon is listed before the GPU that is used. */
static void tables_are_chosen_for_the_default_device(void **state) {
    (void)state;
    make_machine(AMD_GPU, "kfd dri/renderD128");
    for (const char *const *arch = test_archs; *arch; arch++) {
        struct rk_table table = test_table_begin(test_path("both"), (struct rk_target){rk_arch_find(*arch), 304});
        test_table_add(test_path("both"), &table, test_problem("gemm", "{'m': 64, 'n': 64, 'k': 64, 'dtype': 'bf16'}"),
                       1);
        test_table_end(test_path("both"), &table);
    }
    for (const char *const *arch = test_archs; *arch; arch++)
        expect(0, *arch,
               "ROCM_PATH=" STAND_IN " HIP_STAND_IN_DEVICES='gfx1036;%s,304' rocke-tune explain --tables both "
               "--shape 64x64x64",
               *arch);
}

/* Root may open anything, unless it gives up that right. */
static void a_missing_permission_is_named(void **state) {
    (void)state;
    const char *as_user = geteuid() ? "" : "setpriv --bounding-set=-dac_override --inh-caps=-dac_override";
    static const char *const rows[][2] = {{"kfd", "may not open /dev/kfd (Permission denied; join the group"},
                                          {"dri/*", "may not open /dev/dri/renderD* (Permission denied"},
                                          {"dri/renderD128", "but HIP finds no device"}};
    for (int row = 0; row < RK_COUNT(rows); row++) {
        make_machine(AMD_GPU, "kfd dri/renderD128 dri/renderD129");
        expect(3, rows[row][1], "chmod 0 machine/dev/%s && " NO_DEVICE "%s rocke-tune devices --check", rows[row][0],
               as_user);
    }
}

static void a_missing_or_unloadable_hip_is_named(void **state) {
    (void)state;
    need_no_rocm_installed();
    make_machine(AMD_GPU, "kfd dri/renderD128");
    expect(3, "but libamdhip64.so was not found; if ROCm is not in /opt/rocm, set ROCM_PATH",
           "rocke-tune devices --check");
    test_make_library("gone/libhsa-runtime64.so.1", "", "");
    test_make_library("broken/lib/libamdhip64.so.7", "", "-Lgone -l:libhsa-runtime64.so.1");
    expect(3, "libamdhip64.so.7: libhsa-runtime64.so.1: cannot open", "ROCM_PATH=broken rocke-tune devices --check");
    expect(3, "cannot load libamdhip64.so.7: libhsa-runtime64.so.1: cannot open",
           "LD_LIBRARY_PATH=broken/lib rocke-tune devices --check");
}

/* Its wheels have each library under its soname alone. The system's HIP is too old. */
static void rocm_from_pip_is_found(void **state) {
    (void)state;
    need_no_rocm_installed();
    make_machine(AMD_GPU, "kfd dri/renderD128");
    expect(0, "\"hip:0\"",
           "core=venv/lib/python3.12/site-packages/_rocm_sdk_core/lib && mkdir -p venv/bin $core && "
           "cp -L " STAND_IN "/lib/libamdhip64.so $core/libamdhip64.so.7 && PATH=$PWD/venv/bin:$PATH "
           "LD_LIBRARY_PATH=" TEST_BUILD_DIR "/tests/old-hip-stand-in/lib rocke-tune devices --check --json");
}

/* A symbol that did not resolve would be named in place of this. */
static void hip_7_binds_and_finds_no_device(void **state) {
    (void)state;
    make_machine(AMD_GPU, "kfd dri/renderD128");
    expect(0, "/rocm7/lib/libamdhip64.so.7)",
           "%s ROCR_VISIBLE_DEVICES=-1 rocke-tune devices | grep 'No AMD GPU: HIP finds no device'", test_on_rocm7());
}

/* A HIP that describes its device through the real header, and leaves the rest to the stand-in. */
static void properties_are_read_as_hip_7_lays_them_out(void **state) {
    (void)state;
    test_need_rocm7();
    test_make_library("header/lib/libamdhip64.so.7",
                      "#include <hip/hip_runtime_api.h>\n"
                      "hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int ordinal) {\n"
                      "    *properties = (hipDeviceProp_t){.name = \"MI355X\", .gcnArchName = \"gfx950:xnack-\",\n"
                      "        .multiProcessorCount = 256, .totalGlobalMem = 1L << 38, .l2CacheSize = 1 << 30,\n"
                      "        .pciDomainID = 1, .pciBusID = 2, .pciDeviceID = 3, .asicRevision = 4};\n"
                      "    return hipSuccess;\n"
                      "}\n",
                      STAND_IN "/lib/libamdhip64.so -Wl,-rpath," STAND_IN "/lib");
    struct test_run run = test_run("ROCM_PATH=%s rocke-tune devices --json", test_path("header"));
    json_t *expected = json_pack("{ss ss si sI si ss si}", "name", "MI355X", "target_id", "gfx950:xnack-", "units", 256,
                                 "memory_bytes", (json_int_t)1 << 38, "last_level_cache_bytes", 1 << 30, "pci_address",
                                 "0001:02:03.0", "asic_revision", 4),
           *value;
    const char *key;
    json_object_foreach(expected, key, value) {
        if (!json_equal(json_object_get(json_array_get(run.json, 0), key), value))
            test_fail("%s is wrong in %s", key, run.out.data);
    }
    json_decref(expected);
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_that_no_runtime_offers_is_an_error),
        cmocka_unit_test(no_command_falls_to_the_cpu_but_it_may_be_asked_for),
        cmocka_unit_test(the_cpu_serves_where_there_is_no_gpu_or_all_are_hidden),
        cmocka_unit_test(a_broken_runtime_does_not_stand_in_the_way_of_the_cpu),
        cmocka_unit_test(tables_are_chosen_for_the_default_device),
        cmocka_unit_test(a_missing_permission_is_named),
        cmocka_unit_test(a_missing_or_unloadable_hip_is_named),
        cmocka_unit_test(rocm_from_pip_is_found),
        cmocka_unit_test(hip_7_binds_and_finds_no_device),
        cmocka_unit_test(properties_are_read_as_hip_7_lays_them_out),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}

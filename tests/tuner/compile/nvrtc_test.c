/* Choosing the NVRTC whose code the driver can load. Both are libraries made here, which only tell their versions. */
#include "tests/support/rocm7.h"
#include "tests/support/testing.h"

#define WHEEL "venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
#define LIST "CUDA_HOME=cuda LD_LIBRARY_PATH=driver PATH=$PWD/venv/bin:$PATH rocke-tune devices"

static const char nvrtc[] = "int nvrtcVersion(int *major, int *minor) { *major = MAJOR, *minor = 1; return 0; }\n"
                            "int nvrtcGetErrorString, nvrtcCreateProgram, nvrtcDestroyProgram, nvrtcCompileProgram,\n"
                            "    nvrtcGetProgramLogSize, nvrtcGetProgramLog, nvrtcGetCUBINSize, nvrtcGetCUBIN;\n";

static const char driver[] = "int cuDriverGetVersion(int *version) { *version = VERSION; return 0; }\n"
                             "int cuInit(unsigned flags) { return 0; }\n"
                             "int cuDeviceGetCount(int *count) { *count = GPUS; return 0; }\n";

static void nvrtc_is_no_newer_than_the_driver(void **state) {
    (void)state;
    test_make_library("cuda/lib64/libnvrtc.so.13", nvrtc, "-DMAJOR=13");
    test_make_library("driver/libcuda.so.1", driver, "-DVERSION=12080 -DGPUS=1");
    struct test_run run = test_run("cd %s && mkdir -p venv/bin && " LIST, test_path("."));
    /* The machine may have an NVRTC 12 of its own. */
    if (!strstr(run.out.data, "NVRTC 12."))
        assert_contains(run.out.data, "this driver is for CUDA 12 and cannot load what NVRTC 13.1 builds");
    test_run_free(&run);

    test_make_library("driver/libcuda.so.1", driver, "-DVERSION=12080 -DGPUS=0");
    expect(0, "", LIST " | grep 'NVRTC 1[23]\\.[0-9]* ('");
    test_make_library(WHEEL, nvrtc, "-DMAJOR=12");
    expect(0, "NVRTC 12.", LIST);
    test_make_library("driver/libcuda.so.1", driver, "-DVERSION=13000 -DGPUS=1");
    expect(0, "NVRTC 13.1 (", LIST);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(nvrtc_is_no_newer_than_the_driver)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The helpers of rocm7.h. */
#include "tests/support/rocm7.h"

#include "tests/support/testing.h"

#include <stdlib.h>

void test_need_rocm7(void) {
    test_need(getenv("ROCKE_TEST_ROCM7"), "ROCm 7, in ROCKE_TEST_ROCM7");
}

const char *test_on_rocm7(void) {
    static char assignments[PATH_MAX];
    test_need_rocm7();
    if (*assignments)
        return assignments;
    const char *folder = test_path("rocm7");
    expect(0, "", "'" TEST_SOURCE_DIR "/tools/link-to-rocm' \"$ROCKE_TEST_ROCM7\" \"$(command -v rocke-tune)\" rocm7");
    assert_true(rk_path(assignments, NULL, "ROCM_PATH=%s PATH=%s/bin:$PATH ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0",
                        folder, folder));
    return assignments;
}

void test_make_library(const char *path, const char *source, const char *more) {
    test_write("library.c", source);
    expect(0, "",
           "mkdir -p \"$(dirname '%s')\" && gcc -Wall -Werror -shared -fPIC -D__HIP_PLATFORM_AMD__ "
           "-isystem \"$ROCKE_TEST_ROCM7/include\" library.c -o '%s' -Wl,--no-as-needed %s",
           path, path, more);
}

/* The real ROCm 7, which tools/fetch-rocm unpacks. ROCKE_TEST_ROCM7 is its prefix, with include/ and lib/. */
#pragma once

/* Assignments for the start of a command line, after which `rocke-tune` runs on ROCm 7. The leaks there are not ours.
 */
const char *test_on_rocm7(void);

/* Compiles a source, which may include ROCm 7's headers, as the library at `path` in the scratch folder. `more` ends
 * the compiler's command line. */
void test_make_library(const char *path, const char *source, const char *more);

/* Skips the test without ROCm 7. */
void test_need_rocm7(void);

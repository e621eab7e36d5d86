/* Opens the tables that were linked in, for the device that the command line names, and says how a GEMM would run. */
#include "kernels.h"

#include <rocke/gemm.h>
#include <stdio.h>

int main(int count, char **words) {
    rocke_library *library = NULL;
    rocke_plan plan;
    rocke_error error;
    rocke_options options = {.size = sizeof options, .device = count > 1 ? words[1] : NULL};
    rocke_gemm gemm = {.size = sizeof gemm, .m = 16, .n = 64, .k = 256, .dtype = ROCKE_FP32};
    if (rocke_open_bytes(kernels_bundle, kernels_bundle_size, &options, &library, &error) ||
        rocke_gemm_plan(library, &gemm, ROCKE_ANY_WORKSPACE, &plan, &error)) {
        fprintf(stderr, "%s\n", error.message);
        rocke_close(library);
        return 1;
    }
    char line[512];
    rocke_plan_describe(&plan, line, sizeof line);
    puts(line);
    rocke_close(library);
    return 0;
}

/* Multiplies two matrices on the CPU, with the tables in the folder or bundle that the command line names. */
#include <rocke/gemm.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 16, N = 64, K = 256 };
static _Alignas(16) float a[M * K], b[N * K], c[M * N];

int main(int count, char **words) {
    for (int i = 0; i < N * K; i++)
        a[i % (M * K)] = 2, b[i] = 3;
    rocke_library *library = NULL;
    rocke_plan plan;
    rocke_error error;
    rocke_options options = {.size = sizeof options, .device = "cpu"};
    rocke_gemm gemm = {.size = sizeof gemm, .m = M, .n = N, .k = K, .dtype = ROCKE_FP32};
    rocke_gemm_operands operands = {.size = sizeof operands, .a = a, .b = b, .c = c};
    int failed = rocke_open(count > 1 ? words[1] : "results", &options, &library, &error) ||
                 rocke_gemm_plan(library, &gemm, ROCKE_ANY_WORKSPACE, &plan, &error);
    if (!failed) {
        operands.workspace = aligned_alloc(256, plan.workspace_bytes);
        operands.workspace_bytes = plan.workspace_bytes;
        failed = rocke_gemm_launch(&plan, &operands, 1.0, 0.0, NULL, &error);
    }
    failed ? fprintf(stderr, "%s\n", error.message) : printf("c[0] = %g, expected %d\n", c[0], 2 * 3 * K);
    free(operands.workspace);
    rocke_close(library);
    return failed;
}

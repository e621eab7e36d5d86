/* Logs and tables as their libraries write them, and the kind of FP8 that they mean. */
#include "tests/tuner/workload/reading.h"

#define BY_TENSOR " rcr scale_a=tensor scale_b=tensor"
#define BY_ROW " rcr scale_a=row scale_b=row"
#define BY_BLOCK " rcr scale_a=block scale_b=block"
#define BENCH "hipblaslt-bench -m 128 -n 16 -k 256 --transA T --d_type bf16_r "
#define PROFILE "- { function: matmul, M: 128, N: 16, K: 256, transA: t, transB: n, d_type: bf16_r, "
#define MOE_HEADER "token,model_dim,inter_dim,expert,topk,dtype,q_dtype_a,q_dtype_w,q_type\n"

static void the_samples_give_their_problems(void **state) {
    (void)state;
    static const char *const cases[][4] = {
        {"hipblaslt-f8.log", "gfx942", "1 16x4096x4096 fp8_fnuz" BY_TENSOR, "was read as FNUZ"},
        {"hipblaslt-f8.log", "gfx950", "1 16x4096x4096 fp8" BY_TENSOR, "was read as OCP"},
        {"a8w8_blockscale_tuned_gemm.csv", "gfx942", "1 16x128x256 fp8_fnuz" BY_BLOCK "; 1 32x128x256 fp8" BY_BLOCK,
         ""},
        {"a8w8_blockscale_tuned_gemm.csv", "gfx950", "1 16x128x256 fp8_fnuz" BY_BLOCK "; 1 32x128x256 fp8" BY_BLOCK,
         ""},
        {"batched_gemm_a8w8_blockscale_mxscale_tuned.csv", "gfx942",
         "1 4x128x256 fp8 rcr batch=2 scale_a=block scale_b=block", "E8M0"},
        {"tuned_grouped_fmoe.csv", NULL, "1 8x8x2x256x128 bf16 uniform", "Skipped 1 entry"},
        {"untuned_fmoe.csv", "gfx950", "1 16x8x2x256x128 fp8_fnuz uniform", "scaled per_Token"},
        {"aiter-moe.log", NULL,
         "1 16x128x256 bf16 rcr; 1 4x8x2x256x128 bf16 uniform; 1 16x8x2x256x128 bf16 uniform; 1 32x8x2x256x128 bf16 "
         "uniform",
         ""},
        {"continued.log", NULL, "1 16x128x256 bf16 rcr; 1 32x128x256 bf16 rcr batch=4 bias=1", ""},
        {"pytorch-scaled.yaml", "gfx950", "1 16x128x256 fp8_fnuz" BY_TENSOR, "one for each tensor was taken"},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, SAMPLES "/logs/%s", cases[index][0]);
        check_file(path, cases[index][1], NULL, NULL, cases[index][2], cases[index][3]);
    }
}

/* All are read for gfx942. Each has its file's name, its text, its problems and a part of its notes. */
static void others_of_each_kind_are_read(void **state) {
    (void)state;
    static const char *const cases[][4] = {
        {"l", " # " BENCH "-r f16_r \\\n" BENCH "-r bf16_r", "1 16x128x256 bf16 rcr", ""},
        {"l", BENCH "--a_type bf8_r --b_type f8_r", "1 16x128x256 fp8_fnuz rcr dtype_b=bf8_fnuz", ""},
        {"l", BENCH "-r bf8_r\n" BENCH "-r bf8_fnuz_r", "2 16x128x256 bf8_fnuz rcr", ""},
        {"l", "m,n,k,dtype\n1,2,3,fp8\n1,2,3,f8_r\n1,2,3,float8_e5m2",
         "1 1x2x3 fp8 rcr; 1 1x2x3 fp8_fnuz rcr; 1 1x2x3 bf8 rcr", ""},
        {"l",
         "[t][HIPBLASLT][7][Trace][rocblaslt_matmul] Adesc=[type=R_8F_E4M3 rows=8 cols=2] Bdesc=[type=R_8F_E4M3] "
         "Ddesc=[type=R_16BF rows=8 cols=4] beta=0",
         "1 4x8x2 fp8_fnuz rrr", ""},
        {"l",
         "[t][cublasLt][7][Trace][cublasLtMatmul] Adesc=[type=R_8F_E4M3 rows=8 cols=2] Bdesc=[type=R_8F_E4M3] "
         "Ddesc=[type=R_16BF rows=8 cols=4] beta=0",
         "1 4x8x2 fp8 rrr", ""},
        {"a8w8_blockscale_untuned_gemm.csv", "M,N,K\n1,2,3", "1 1x2x3 fp8_fnuz" BY_BLOCK, ""},
        {"a8w8_blockscale_gfx950.csv", "M,N,K\n1,2,3", "1 1x2x3 fp8" BY_BLOCK, ""},
        {"t.csv", "M,N,K,q_dtype_w\n1,2,3,torch.float8_e4m3fn\n4,5,6,fp8",
         "1 1x2x3 fp8" BY_ROW "; 1 4x5x6 fp8_fnuz" BY_ROW, ""},
        {"asm_a8w8_gemm.csv", "M,N,K,bias,splitK\n1,2,3,True,0", "1 1x2x3 int8 rcr bias=1 scale_a=row scale_b=row", ""},
        {"renamed.csv", "cu_num,M,N,K\n304,1,2,3", "1 1x2x3 bf16 rcr", "some rows give no type"},
        {"l", "shape is M:1, N:2, K:3, not found tuned config in /t/a8w8_blockscale_tuned_gemm.csv, will",
         "1 1x2x3 fp8_fnuz" BY_BLOCK, ""},
        {"t.csv", MOE_HEADER "1,32,16,4,2,bf16,bf16,bf16,No\n1,32,16,4,-1,bf16,bf16,bf16,No",
         "1 1x4x2x32x16 bf16 uniform", "top_k is '-1'"},
        {"t.csv", MOE_HEADER "1,32,16,4,2,fp16,fp8,fp8,per_Tensor\n1,32,16,4,2,bf16,bf16,fp8,per_Tensor", "",
         "MoE of fp16 with fp8"},
        {"l",
         "[fused_moe] using 1stage (kernelName1='a', kernelName2='') for ('gfx950', 256, 1, 32, 16, 4, 2, "
         "'ActivationType.Silu', "
         "'torch.bfloat16', 'torch.float8_e4m3fn', 'torch.float8_e4m3fn', <QuantType.per_Tensor: 1>, True, False)\n"
         "[fused_moe] using 2stage default for (304, 1, 32, 16, 4",
         "1 1x4x2x32x16 fp8 uniform", "l:2: the line is cut off"},
        {"l",
         "ScaledGemmTunableOp_Float4_e2m1fn_x2_Float4_e2m1fn_x2_BFloat16_TN,tn_128_16_256_ld_256_256_128_rw_0_bias_"
         "None",
         "1 16x128x256 mxfp4 rcr", ""},
        {"l", PROFILE "scaleA: f32_r, scaleB: f32_r, a_type: f8_r, b_type: f8_r, bias_type: bf16_r }",
         "1 16x128x256 fp8_fnuz rcr bias=1 scale_a=tensor scale_b=tensor", ""},
        {"l", PROFILE "a_type: bf16_r, b_type: bf16_r, activation: GELU, bias_type: bf16_r }",
         "1 16x128x256 bf16 rcr bias=1 activation=gelu", ""},
        {"l", "spinner \\\n" BENCH "\\ \r\n\\\r\n -r bf16_r | grep -m 1 x\r\n" BENCH "--gradient -r bf16_r \\",
         "1 16x128x256 bf16 rcr", "l:5: a GEMM with gradient"},
    };
    for (int index = 0; index < RK_COUNT(cases); index++)
        check_file(test_write(cases[index][0], cases[index][1]), "gfx942", NULL, NULL, cases[index][2],
                   cases[index][3]);
}

static void commands_are_joined_across_blocks(void **state) {
    (void)state;
    struct rk_text text = {0};
    for (int call = 0; call < 9000; call++)
        rk_text_printf(&text, BENCH "\\\r\n -r bf16_r --iters %d \\\r\n --bias_vector\r\n", call);
    rk_text_printf(&text, BENCH "-r bf16_r --gradient");
    check_file(test_write("l", text.data), NULL, NULL, NULL, "9000 16x128x256 bf16 rcr bias=1", "l:27001: ");
    rk_text_free(&text);
}

#define BOTH_KINDS \
    "fp8" BY_TENSOR "           1  gfx950 sm_90\n16x4096x4096 fp8_fnuz" BY_TENSOR "      1  gfx942\n2 jobs"
#define PLAN "rocke-tune --family gemm --collect-only --gpu-targets 'gfx942;gfx950;sm_90' --workload "

static void each_target_gets_its_own_kind(void **state) {
    (void)state;
    check_command(PLAN "logs/hipblaslt-f8.log", 0, BOTH_KINDS, "like each target's");
    check_command("rocke-tune shapes --json logs/hipblaslt-f8.log | " PLAN "-", 0, BOTH_KINDS,
                  "will follow the target");
    check_command("rocke-tune shapes --json --gpu-targets gfx942 logs/hipblaslt-f8.log | " PLAN "-", 0,
                  "fp8_fnuz" BY_TENSOR "      1  gfx942 gfx950 sm_90\n1 jobs", "");
    check_command("sed s/f8_r/f8_fnuz_r/g logs/hipblaslt-f8.log | " PLAN "logs/hipblaslt-f8.log --workload -", 0,
                  "fp8_fnuz" BY_TENSOR "      2  gfx942 gfx950 sm_90\n2 jobs", "");
    check_command(PLAN "logs/hipblaslt-f8.log --dtype fp8", 0, "fp8" BY_TENSOR "      1  gfx942 gfx950 sm_90\n1 jobs",
                  "");
    check_command("echo 'm,n,k,fp8_kind\n1,2,3,fnuz' | rocke-tune shapes -", 2, "", "fp8_kind is 'fnuz'");
}

static void no_option_is_ignored_silently(void **state) {
    (void)state;
    check_command("rocke-tune shapes logs/continued.log --dtype fp16", 0, "bf16", "--dtype fp16 was not applied");
    check_command("rocke-tune shapes logs/continued.log --layout rrr", 0, "rcr", "--layout rrr was not applied");
    check_command("rocke-tune shapes logs/continued.log --tp 2", 0, "", "--tp and --tokens were not applied");
    check_command("rocke-tune shapes logs/pytorch-scaled.yaml --dtype fp8", 0, "fp8_fnuz",
                  "--dtype fp8 was not applied");
    check_command("rocke-tune shapes logs/tuned_grouped_fmoe.csv --layout rrr", 0, "", "not applied to moe problems");
}

static void a_file_that_gives_nothing_is_an_error(void **state) {
    (void)state;
    check_command("rocke-tune shapes logs/bench-suite.yaml", 2, "", "bench-suite.yaml:2: a test suite's lists");
    check_command("echo hipblaslt-bench -m 5 | rocke-tune shapes logs/continued.log -", 2, "",
                  "input:1: the line is cut off");
    static const char *const encodings[] = {"UTF-16", "UTF-16LE", "UTF-16BE", "UTF-32", "UTF-32LE", "UTF-32BE"};
    for (int index = 0; index < RK_COUNT(encodings); index++) {
        char line[128], told[32];
        snprintf(line, sizeof line, "iconv -t %s logs/continued.log | rocke-tune shapes -", encodings[index]);
        snprintf(told, sizeof told, "the file is %.6s", encodings[index]);
        check_command(line, 2, "", told);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_samples_give_their_problems),   cmocka_unit_test(others_of_each_kind_are_read),
        cmocka_unit_test(commands_are_joined_across_blocks), cmocka_unit_test(each_target_gets_its_own_kind),
        cmocka_unit_test(no_option_is_ignored_silently),     cmocka_unit_test(a_file_that_gives_nothing_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Workloads in every format. The expected problems are worked out from each format's own documentation. */
#include "tests/tuner/workload/reading.h"

#include <stdlib.h>

#define LT_BENCH "hipblaslt-bench --api_method c "
#define LT_TYPES " --a_type bf16_r --b_type bf16_r --c_type bf16_r --d_type bf16_r --compute_type f32_r"
#define LINEAR \
    LT_BENCH "-m 200 -n 100 -k 24 --lda 24 --ldb 24 --ldc 200 --ldd 200  --stride_a 0 --transA T --transB N" LT_TYPES
#define TRACE "[2025-01-01 00:00:00][cublasLt][7][Trace][cublasLtTSTMatmul] A=0X1 "
#define TRACE_END "] algo=[algoId=66 tile=MATMUL_TILE_64x8] workSpace=0X0 beta=0 outOfPlace=0 stream=0X0\n"
#define TRACED(a, b, d, compute)                                                                      \
    TRACE "Adesc=[type=" a "] B=0X2 Bdesc=[type=" b "] C=0X3 Cdesc=[type=" d "] D=0X3 Ddesc=[type=" d \
          "] computeDesc=[" compute TRACE_END
#define PROFILE_TYPES "a_type: f16_r, b_type: f16_r, c_type: f16_r, d_type: f16_r"

/* `expected` is the GEMMs as "CALLS PROBLEM; ...". `told` is part of what the user is told besides. */
static const struct sample {
    const char *text, *expected, *told;
} samples[] = {
    {"m,n,k\n1,2,3\n4,5,6\n1,2,3", "2 1x2x3 bf16 rcr; 1 4x5x6 bf16 rcr", ""},
    {"K,Call Count,N,M,dtype,layout,B,bias\n\"4,096\",7,16.0,1E+00,torch.float16,RRR,2,True\n",
     "7 1x16x4096 fp16 rrr batch=2 bias=1", ""},
    {"# Decode\n\n1x2x3\r\n4X5X6 \n1x2x3", "2 1x2x3 bf16 rcr; 1 4x5x6 bf16 rcr", ""},
    {"image size:\n224x224x3\n" LINEAR, "1 100x200x24 bf16 rcr", ""},
    {"m,n,k,dtpye\n1,2,3,fp16\n", "1 1x2x3 bf16 rcr", "'dtpye' is no field of gemm"},
    {"class,m,n,k\na,1,2,3\nTotal,1,2,3\n", "1 1x2x3 bf16 rcr", "line 3 is a total"},
    {"m,n,k\n1,2,3\n\ufeffk,n,m\n1,2,3\n", "1 1x2x3 bf16 rcr; 1 3x2x1 bf16 rcr", ""},
    {"```\n| m | n | k |\n|--:|--:|--:|\n| 1 | 2 | 3 |\n```\n", "1 1x2x3 bf16 rcr", ""},
    {"family,shape\ngemm,1x2x3\nconv,4x4\n", "1 1x2x3 bf16 rcr", "first at w:3: unknown family 'conv'"},
    {"m,n,k,lda,calls\n1,2,8,4,5\n", "", "1 entry (calls: 5), first at w:2: lda is 4"},
    {"\n[\n{\"m\": 1, \"n\": 2, \"k\": 3.0, \"calls\": 4},\n\"5x6x7\"]", "4 1x2x3 bf16 rcr; 1 5x6x7 bf16 rcr", ""},
    {"{\"problems\": [{\"M\": 1, \"N\": 2, \"K\": 3}]}", "1 1x2x3 bf16 rcr", ""},
    {"{\"family\":\"gemm\",\"m\":1,\"n\":2,\"k\":3,\"dtype\":\"fp32\"}\n{\"loss\":1}\n{\"family\":\"gemm\",\"m\":1",
     "1 1x2x3 fp32 rcr", "w:3: the line is cut off"},

    {"loading 5%\r10%\r" LINEAR "\n[rank 1] " LINEAR
     " --iters 0 --cold_iters 0 --solution_index -5 --rotating 512\n" LINEAR,
     "3 100x200x24 bf16 rcr", "3 entries; other lines passed over: 2; converted from column-major"},
    {LINEAR " --beta 1.000000 --bias_vector --bias_type f32_r --activation_type gelu",
     "1 100x200x24 bf16 rcr beta=1 bias=1 activation=gelu", "a bias is tuned in its output's type"},
    {LT_BENCH "-m 8 -n 4 -k 2 --lda 16 --ldb 32 --ldd 64 --transA N --transB T --batch_count 3 --stride_a 0 --stride_b "
              "100 --stride_d 300" LT_TYPES,
     "1 4x8x2 bf16 crr batch=3 lda=32 ldb=16 ldc=64 stride_a=100 stride_b=-1 stride_c=300", ""},
    {LT_BENCH "--sizem 8 --sizen 4 --sizek 2 --transA T --transB T -r f32_r --compute_type xf32_r", "1 4x8x2 tf32 ccr",
     ""},
    {LINEAR " --gradient\n" LINEAR " --gradient\n", "", "2 entries (calls: 2), first at w:1: a GEMM with gradient"},
    {LT_BENCH "-m 200 -n 100 -k 2", "", "does not give its element types"},
    {LINEAR " " LINEAR, "", "garbled"},
    {"# ./rocblas-bench -f gemm -r s -m 9 -n 9 -k 9\n./rocblas-bench -f gemm -r h --transposeA N --transposeB N -m 8 "
     "-n 4 -k 2 --beta 0.0\n./rocblas-bench -f axpy -r s -n 5\n",
     "1 4x8x2 fp16 rrr", "axpy is not a GEMM"},
    {"rocblas-bench -f gemm_batched -r s -m 8 -n 4 -k 2 --batch_count 2", "", "arrays of pointers"},

    {"- {function: matmul, M: 8, N: 4, K: 2, transA: N, transB: N, " PROFILE_TYPES ", iters: 0, call_count: 30}\n"
     "- function: matmul\n  M: 8\n  N: 4\n  K: 2\n  transA: N\n  precision: f16_r\n  call_count: 2\n"
     "- { function: matmul, M: 8, N: 4, K: 2, transA: T,\n  " PROFILE_TYPES " }\n- { function: matmul, M: 8,",
     "32 4x8x2 fp16 rrr; 1 4x8x2 fp16 rcr", "first at w:11: the entry is cut off"},
    {"- { rocblas_function: \"rocblas_sgemm_strided_batched\", transA: 'N', transB: 'T', M: 8, N: 4, K: 2, "
     "batch_count: 5, call_count: 9 }",
     "9 4x8x2 fp32 crr batch=5", "rocBLAS profile"},

    {"[t][cublasLt][7][Api][cublasLtMatmul] Adesc=[type=R_16BF rows=1 cols=1]\n" TRACED(
         "R_16BF rows=24 cols=200 ld=24", "R_16BF rows=24 cols=100 ld=32", "R_16BF rows=200 cols=100 ld=200",
         "computeType=COMPUTE_32F transa=OP_T epilogue=EPILOGUE_RELU_BIAS"),
     "1 100x200x24 bf16 rcr bias=1 activation=relu lda=32", "cuBLASLt log, 1 entry"},
    {TRACED("R_32F rows=8 cols=2 ld=8 batchCount=3", "R_32F rows=2 cols=4 ld=2 batchCount=3 stridedBatchOffset=8",
            "R_32F rows=8 cols=4 ld=8 batchCount=3 stridedBatchOffset=32", "computeType=COMPUTE_32F_FAST_TF32"),
     "1 4x8x2 tf32 rrr batch=3 stride_b=-1", ""},
    {TRACED("R_16F rows=8 cols=2 ld=2 order=ORDER_ROW", "R_16F rows=2 cols=4 ld=2",
            "R_16F rows=8 cols=4 ld=4 order=ORDER_ROW", "computeType=COMPUTE_32F"),
     "1 8x4x2 fp16 rcr", ""},
    {TRACED("R_16F rows=8 cols=2 ld=8", "R_16F rows=2 cols=4 ld=2", "R_16F rows=8 cols=4 ld=8",
            "epilogue=EPILOGUE_DGELU"),
     "", "EPILOGUE_DGELU is not supported"},

    {"Validator,PT_VERSION,2.4.0\nGemmTunableOp_Half_TN,tn_200_100_20,Default,inf\nGemmAndBiasTunableOp_BFloat16_NN,nn_"
     "8_4_2_ld_16_2_8\n"
     "GemmStridedBatchedTunableOp_float_NT;nt_8_4_2_B_6_ld_8_4_8;Gemm_Rocblas_-62;0,1\n",
     "1 100x200x20 fp16 rcr; 1 4x8x2 bf16 rrr bias=1 ldb=16; 1 4x8x2 fp32 crr batch=6", "no call counts"},
    {"gfx,cu_num,M,N,K,bias,dtype,outdtype,scaleAB,splitK,us\r\ngfx950,256,64, 256, "
     "512,True,torch.bfloat16,torch.float32,False,13,\r\n",
     "1 64x256x512 bf16 rcr out_dtype=fp32 bias=1", ""},
    {"token,model_dim,inter_dim,expert,topk,use_g1u1\n1,2,3,4,2,0\n", "", "without a gate"},
    {"up\n[aiter] shape is M:64, N:48, K:81 dtype='torch.float16' otype='torch.float16' bias=False, not found tuned "
     "config in /t/bf16_tuned_gemm.csv, will use default\n",
     "1 64x48x81 fp16 rcr", "AITER server log"},
    {"[fused_moe] using 2stage default for ('gfx942', 304, 1, 32, 16, 4, 2, <ActivationType.Gelu: 1>, "
     "'torch.bfloat16', 'torch.bfloat16', 'torch.bfloat16', 'QuantType.No', True, False)\n",
     "", "activation = Gelu"},
    {LT_BENCH "\\\n -m 8 -n 4 \\\n -k 2" LT_TYPES, "1 4x8x2 bf16 rrr", ""},
};

static void check(const char *text, const struct rk_workload_options *options, const char *expected, const char *told) {
    struct rk_workload workload = {0};
    rocke_error error;
    assert_ok(rk_workload_read_text(&workload, "w", text, options, &error), error);
    check_workload(&workload, "gemm", expected, told);
}

static void every_format_gives_its_problems(void **state) {
    (void)state;
    for (const struct sample *sample = samples; sample < samples + RK_COUNT(samples); sample++)
        check(sample->text, NULL, sample->expected, sample->told);
}

static void options_fill_only_what_a_file_leaves_out(void **state) {
    (void)state;
    const struct rk_workload_options options = {.dtype = ROCKE_FP32, .layout = "rrr"};
    check("m,n,k,dtype,layout\n1,2,3,,\n1,2,3,fp16,rcr\n", &options, "1 1x2x3 fp32 rrr; 1 1x2x3 fp16 rcr", "");
    check(LINEAR, &options, "1 100x200x24 bf16 rcr", "");
}

/* Whether or not this build has their families and types, they are kept or listed. */
static void no_entry_is_dropped(void **state) {
    (void)state;
    static const char *const texts[] = {
        "kind,rows,cols\nrmsnorm,16,4096\n",
        "tokens,experts,top_k,hidden,intermediate\n16,128,8,2048,768\n",
        "M,N,K,q_dtype_w\n1, 1280, 8192,torch.int8\n",
        "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN,tn_64_32_128_ld_128_128_64_rw_1_bias_None\n",
    };
    for (int index = 0; index < RK_COUNT(texts); index++) {
        struct rk_workload workload = {0};
        rocke_error error;
        assert_ok(rk_workload_read_text(&workload, "w", texts[index], NULL, &error), error);
        assert_int_equal(workload.entries.count + workload.skips.count, 1);
        rk_workload_free(&workload);
    }
}

static void bad_input_names_the_place_and_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "w: no shapes found"},
        {"m,n\n1,2\n", "such as m, n and k"},
        {"m,n,k\n", "no rows"},
        {"title\n\nm,n,k\n1,2,3\n1,x,3\n", "w:5: n is 'x'"},
        {"m,n,k\r\n1,,3\r\n", "w:2: n is missing"},
        {"m,n,k\n0,2,3\n", "m is '0'"},
        {"m,n,k\n#DIV/0!,2,3\n", "m is '#DIV/0!'"},
        {"m;n;k\n1;2;4.000\n", "k is '4.000'"},
        {"m,n,k\n1,2,1.00E+05\n", "k is '1.00E+05'"},
        {"m,n,k\n1,4,096,3\n", "the header has only 3"},
        {"m,n,k,M\n1,2,3,4\n", "two columns are called 'M'"},
        {"m,n,k,class\n1,2,3,\"a\n4,5,6,b\n", "w:2: a quotation mark is not closed"},
        {"m,n,k,dtype\n1,2,3,bf17\n", "dtype is 'bf17'"},
        {"[\n{\"m\": 1,,}]", "w:2: not valid JSON"},
        {"[\"1x2x3\", {\"m\": 1, \"n\": 2.5, \"k\": 3}]", "(entry 2)"},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct rk_workload workload = {0};
        rocke_error error;
        assert_false(rk_workload_read_text(&workload, "w", cases[index][0], NULL, &error));
        assert_int_equal(error.status, ROCKE_BAD_INPUT);
        assert_contains(error.message, cases[index][1]);
        rk_workload_free(&workload);
    }
}

static void any_way_of_saving_a_table_reads_the_same(void **state) {
    (void)state;
    static const char *const cells[][4] = {{"M", "N", "K", "Class"}, {"1", "20", "300", "a"}, {"4", "50", "600", "b"}};
    static const char *const ends[] = {"\n", "\r\n", "\r"}, *const tops[] = {"", "\ufeff", "Shapes, for Q3\n\n",
                                                                             "sep=;\n"};
    static const char *const wraps[][2] = {{"", ""}, {" ", "  "}, {"\"", "\""}, {"\u00a0", "\u00a0"}};
    uint64_t seed = 1;
    for (int trial = 0; trial < 200; trial++) {
        char separator = ",;\t"[test_random_in(&seed, 0, 2)];
        const char *end = ends[test_random_in(&seed, 0, 2)];
        int64_t turn = test_random_in(&seed, 0, 3);
        struct rk_text text = {0};
        rk_text_printf(&text, "%s", tops[test_random_in(&seed, 0, 3)]);
        for (int row = 0; row < 3; row++) {
            for (int column = 0; column < 4; column++) {
                const char *const *wrap = wraps[test_random_in(&seed, 0, 3)];
                rk_text_printf(&text, "%.*s%s%s%s", column > 0, &separator, wrap[0], cells[row][(column + turn) % 4],
                               wrap[1]);
            }
            rk_text_printf(&text, "%s%.*s%s", end, (int)test_random_in(&seed, 0, 1), &separator, end);
        }
        check(text.data, NULL, "1 1x20x300 bf16 rcr; 1 4x50x600 bf16 rcr", "");
        rk_text_free(&text);
    }
}

static void a_long_log_is_counted_across_blocks(void **state) {
    (void)state;
    struct rk_text text = {0};
    for (int line = 0; line < 9000; line++)
        rk_text_printf(&text, "step %d\r\n" LINEAR " --solution_index %d\r\n", line, line % 700);
    check(text.data, NULL, "9000 100x200x24 bf16 rcr", "passed over: 9000");
    rk_text_free(&text);
}

/* Cuts, splices and overwrites the samples. What is read must be sound, and every entry accounted for. */
static void damaged_input_is_survived(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int trial = 0; trial < (test_is_full() ? 60000 : 4000); trial++) {
        struct rk_text text = {0};
        for (int64_t parts = test_random_in(&seed, 1, 3); parts > 0; parts--) {
            int64_t which = test_random_in(&seed, 0, RK_COUNT(samples));
            const char *part =
                which < RK_COUNT(samples)
                    ? samples[which].text
                    : "{\n\"model_type\": \"mixtral\", \"num_hidden_layers\": 2, \"x\": [NaN, -Infinity]}";
            int64_t length = (int64_t)strlen(part), from = text.length ? test_random_in(&seed, 0, length - 1) : 0;
            rk_text_append(&text, part + from,
                           (size_t)(parts > 1 ? test_random_in(&seed, 1, length - from) : length - from));
        }
        static const char alphabet[] = "\n \"'[]{}=:,-_0199\x1b\xff";
        for (int64_t edits = test_random_in(&seed, 0, 3); text.data && edits > 0; edits--)
            text.data[test_random_in(&seed, 0, (int64_t)text.length - 1)] =
                alphabet[test_random(&seed) % (sizeof alphabet - 1)];
        struct rk_workload workload = {0};
        rocke_error error;
        bool read = rk_workload_read_text(&workload, "w", text.data, NULL, &error);
        assert_true(read ? workload.entries.count + workload.skips.count > 0 : error.status == ROCKE_BAD_INPUT);
        int64_t calls = 0;
        for (size_t index = 0; index < workload.entries.count; index++) {
            struct rk_problem again = workload.entries.items[index].problem;
            assert_ok(rk_problem_complete(&again, &error), error);
            assert_memory_equal(&again, &workload.entries.items[index].problem, sizeof again);
            calls += workload.entries.items[index].calls;
        }
        for (size_t index = 0; index < workload.skips.count; index++) {
            assert_null(strchr(workload.skips.items[index].reason, '\x1b'));
            calls += workload.skips.items[index].entries;
        }
        assert_true(!read || calls >= workload.sources.items[0].entries);
        rk_workload_free(&workload);
        rk_text_free(&text);
    }
}

static void the_command_reads_its_own_output(void **state) {
    (void)state;
    const char *table =
        test_write("t.csv", "m,n,k,class,marks\n100,200,24,caf\xe9,slow\n100,200,24,other,\"big, slow\"\n");
    struct test_run run =
        test_run("rocke-tune shapes --json %s %s | rocke-tune shapes --json -", table, test_write("l.log", LINEAR));
    assert_exit(run, 0);
    json_t *expected =
        json_pack("[{ss si si si ss ss si ss ss ss}]", "family", "gemm", "m", 100, "n", 200, "k", 24, "dtype", "bf16",
                  "layout", "rcr", "calls", 3, "class", "caf?", "marks", "slow big", "origin", "standard input");
    assert_true(json_equal(run.json, expected));
    assert_contains(run.err.data, "converted from column-major");
    json_decref(expected);
    test_run_free(&run);
    run = test_run("head -c 20000000 /dev/zero | rocke-tune shapes -");
    assert_exit(run, 2);
    assert_contains(run.err.data, "standard input:1: the line is longer than the limit");
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_gives_its_problems),
        cmocka_unit_test(options_fill_only_what_a_file_leaves_out),
        cmocka_unit_test(no_entry_is_dropped),
        cmocka_unit_test(bad_input_names_the_place_and_cause),
        cmocka_unit_test(any_way_of_saving_a_table_reads_the_same),
        cmocka_unit_test(a_long_log_is_counted_across_blocks),
        cmocka_unit_test(damaged_input_is_survived),
        cmocka_unit_test(the_command_reads_its_own_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

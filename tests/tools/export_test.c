/* `export`, on tables that are made up here. The expected lines are worked out by hand from the readers' source:
 * PyTorch's ATen/cuda/tunable, and hipBLASLt's UserDrivenTuningParser.cpp. */
#include "kernels/gemm/gemm.h"
#include "library/tables/folder.h"
#include "tests/support/testing.h"
#include "tuner/export/validators.h"
#include "tuner/text/names.h"

#define BUILD "1.2.1-5b515cf1"
#define LINEAR "'m': 100, 'n': 200, 'k': 20, "
#define VALIDATORS(release, arch, hipblaslt)                                                                   \
    "Validator,PT_VERSION," release "\nValidator,HIP_VERSION,702\nValidator,HIPBLASLT_VERSION," hipblaslt "\n" \
    "Validator,GCN_ARCH_NAME," arch ":sramecc+:xnack-\nValidator,ROCBLAS_VERSION,5.2.0.5b515cf1\n"
#define TODAYS VALIDATORS("2.16.0", "gfx942", "100201-5b515cf1")

static struct rk_table table_for(const char *arch) {
    return (struct rk_table){&rk_gemm, .target = {rk_arch_find(arch), rk_arch_find(arch)->default_units}};
}

/* The fastest solution has options, so the one to export is another. */
static struct rk_vendor_row *add_row(struct rk_table *table, const char *fields, int index) {
    struct rk_row *row = rk_array_add(&table->rows);
    row->problem = test_problem("gemm", "{%s}", fields);
    row->unknown = json_pack("{s{ss}}", "params", "kernel", "gone");
    row->vendor = (struct rk_vendor_row){{"hipBLASLt", BUILD}, {999, .split_k = 2}, .time_us = 10,
                                         .plain_index = index, .plain_us = 12.5,    .first_us = 25};
    return &row->vendor;
}

static void write_table(const char *folder, struct rk_table *table) {
    rocke_error error;
    assert_ok(rk_folder_write_table(test_path("%s", folder), table, &error), error);
    rk_table_free(table);
}

static struct test_run run_export(const char *folder, const char *validators, const char *more) {
    if (!validators)
        return test_run("rocke-tune export --tables '%s' --format hipblaslt %s", test_path("%s", folder), more);
    return test_run("rocke-tune export --tables '%s' --format tunableop --validators '%s' %s", test_path("%s", folder),
                    test_write("validators.csv", validators), more);
}

/* Each is a problem, and its key or else why it has none. */
static const struct {
    const char *fields, *key, *reason;
} calls[] = {
    /* A linear layer with 100 tokens and 200 outputs. */
    {LINEAR "'dtype': 'fp32'", "GemmTunableOp_float_TN,tn_200_100_20_ld_20_20_200", NULL},
    {LINEAR "'dtype': 'tf32'", "GemmTunableOp_tf32_TN,tn_200_100_20_ld_20_20_200", NULL},
    {LINEAR "'dtype': 'fp16', 'layout': 'rrr'", "GemmTunableOp_Half_NN,nn_200_100_20_ld_200_20_200", NULL},
    {LINEAR "'dtype': 'fp64', 'layout': 'crr'", "GemmTunableOp_double_NT,nt_200_100_20_ld_200_100_200", NULL},
    {LINEAR "'dtype': 'bf16', 'layout': 'ccr', 'lda': 104, 'ldb': 24, 'ldc': 208",
     "GemmTunableOp_BFloat16_TT,tt_200_100_20_ld_24_104_208", NULL},
    {LINEAR "'dtype': 'bf16', 'batch': 3", "GemmStridedBatchedTunableOp_BFloat16_TN,tn_200_100_20_B_3_ld_20_20_200",
     NULL},
    {LINEAR "'dtype': 'bf16', 'bias': 1", "GemmAndBiasTunableOp_BFloat16_TN,tn_200_100_20_ld_20_20_200", NULL},
    {LINEAR "'dtype': 'bf16', 'bias': 1, 'activation': 'gelu'",
     "GemmAndBiasTunableOp_BFloat16_TN,tn_200_100_20_ld_20_20_200_act_GELU", NULL},
    {"'m': 16, 'n': 64, 'k': 32, 'dtype': 'fp8_fnuz', 'dtype_b': 'bf8_fnuz', 'out_dtype': 'fp16', 'scale_a': 'tensor', "
     "'scale_b': 'tensor'",
     "ScaledGemmTunableOp_Float8_e5m2fnuz_Float8_e4m3fnuz_Half_TN,tn_64_16_32_ld_32_32_64_rw_0_bias_None", NULL},
    {"'m': 16, 'n': 64, 'k': 32, 'dtype': 'fp8', 'scale_a': 'row', 'scale_b': 'row', 'bias': 1",
     "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN,tn_64_16_32_ld_32_32_64_rw_1_bias_BFloat16", NULL},
    {LINEAR "'dtype': 'fp32', 'beta': 1", NULL, "cannot tell it from another row"},
    {LINEAR "'dtype': 'bf16', 'out_dtype': 'fp32'", NULL, "one type for A, B and C"},
    {LINEAR "'dtype': 'bf16', 'bias': 1, 'batch': 2", NULL, "no batch or beta"},
    {LINEAR "'dtype': 'bf16', 'activation': 'relu'", NULL, "after a bias"},
    {LINEAR "'dtype': 'bf16', 'bias': 1, 'activation': 'silu'", NULL, "relu and gelu"},
    {"'m': 16, 'n': 64, 'k': 32, 'dtype': 'fp8', 'scale_a': 'row', 'scale_b': 'tensor'", NULL, "both by row"},
};

static void write_calls(const char *folder) {
    struct rk_table table = table_for("gfx942");
    for (int index = 0; index < RK_COUNT(calls); index++)
        add_row(&table, calls[index].fields, 100 + index);
    write_table(folder, &table);
}

static void tunableop_has_pytorchs_keys(void **state) {
    (void)state;
    write_calls("keys");
    /* Results that the file of validators holds are not copied, and its line ends do not matter. */
    struct test_run run = run_export("keys", TODAYS "GemmTunableOp_Half_TN,tn_1_1_1_ld_1_1_1,Default,1\r\n", "");
    assert_exit(run, 0);
    assert_true(rk_starts_with(run.out.data, TODAYS) && !strstr(run.out.data, "Default"));
    for (int index = 0; index < RK_COUNT(calls); index++) {
        char line[512];
        const struct rk_problem problem = test_problem("gemm", "{%s}", calls[index].fields);
        if (calls[index].key) {
            snprintf(line, sizeof line, "\n%s,Gemm_Hipblaslt_%d,0.0125\n", calls[index].key, 100 + index);
            assert_contains(run.out.data, line);
            continue;
        }
        snprintf(line, sizeof line, "Left out %.400s: ", rk_problem_name(&problem).text);
        assert_contains(run.err.data, line);
        rk_copy_string(line, strstr(run.err.data, line));
        line[strcspn(line, "\n")] = '\0';
        assert_contains(line, calls[index].reason);
    }
    assert_contains(run.err.data, "Exported 10 of 16 rows, for hipBLASLt " BUILD);
    assert_contains(run.err.data, "2.00x");
    test_run_free(&run);
}

static void older_keys_lack_the_activation_and_tf32(void **state) {
    (void)state;
    write_calls("older");
    struct test_run run = run_export("older", VALIDATORS("2.7.1", "gfx942", "100201-5b515cf1"), "");
    assert_exit(run, 0);
    assert_contains(run.out.data, "GemmAndBiasTunableOp_BFloat16_TN,tn_200_100_20_ld_20_20_200,Gemm_Hipblaslt_107,");
    assert_true(!strstr(run.out.data, "_act_") && !strstr(run.out.data, "tf32") && !strstr(run.out.data, "_106,"));
    test_run_free(&run);
}

static void the_workload_reader_gets_the_problems_back(void **state) {
    (void)state;
    for (int index = 0; index < RK_COUNT(calls) && calls[index].key; index++) {
        struct rk_table table = table_for("gfx942");
        add_row(&table, calls[index].fields, 1);
        const struct rk_problem problem = table.rows.items[0].problem;
        write_table("trip", &table);
        test_write("trip.csv", TODAYS);
        expect(0, "Exported 1 of 1",
               "rocke-tune export --tables trip --format tunableop --validators trip.csv --out t.csv");
        expect(0, rk_problem_name(&problem).text, "rocke-tune --workload t.csv --gpu-targets gfx942 --collect-only");
    }
}

static void validators_that_do_not_suit_are_refused(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int code;
        const char *message;
    } cases[] = {
        {VALIDATORS("2.16.0", "gfx942", "100201-0badc0de"), 3,
         "has hipBLASLt 1.2.1-0badc0de, but the solutions are of"},
        {VALIDATORS("2.16.0", "gfx950", "100201-5b515cf1"), 3, "runs on gfx950, but the table is for gfx942"},
        {VALIDATORS("2.6.0", "gfx942", "100201-5b515cf1"), 3, "PyTorch 2.6 has other keys"},
        {VALIDATORS("2.4.0", "gfx942", "0.6.0-592518e7"), 2, "validators.csv: no validator gives HIPBLASLT_VERSION"},
        {"m,n,k\n1,2,3\n", 2, "no validator gives PT_VERSION"},
        {"", 2, "no validator gives PT_VERSION"},
    };
    write_calls("unsuited");
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct test_run run = run_export("unsuited", cases[index].text, "");
        assert_exit(run, cases[index].code);
        assert_contains(run.err.data, cases[index].message);
        assert_string_equal(run.out.data, "");
        test_run_free(&run);
    }
    test_write("own.csv", TODAYS);
    expect(2, "would be overwritten",
           "rocke-tune export --tables unsuited --format tunableop --validators own.csv --out own.csv");
}

static void python_is_asked_for_the_validators(void **state) {
    (void)state;
    rocke_error error;
    write_calls("asked");
    assert_ok(rk_folder_make(test_path("stand_in"), &error), error);
    test_write("stand_in/torch.py", "class cuda:\n"
                                    "  class tunable:\n"
                                    "    def get_validators():\n"
                                    "      return (('PT_VERSION', '2.9.1'), ('GCN_ARCH_NAME', 'gfx942:xnack-'),\n"
                                    "              ('HIPBLASLT_VERSION', '100201-5b515cf1'))\n");
    const char *command = "PYTHONPATH=stand_in rocke-tune export --tables asked --format tunableop";
    expect(0, "Validator,PT_VERSION,2.9.1\nValidator,GCN_ARCH_NAME,gfx942:xnack-\n", "%s", command);
    test_write("stand_in/torch.py", "raise RuntimeError('No HIP GPUs are available\\nand more')\n");
    expect(3, "(RuntimeError: No HIP GPUs are available). Activate", "%s", command);
}

static void damaged_validators_are_read_or_refused(void **state) {
    (void)state;
    uint64_t seed = 3;
    int refused = 0, trials = test_is_full() ? 20000 : 500;
    for (int trial = 0; trial < trials; trial++) {
        char text[] = TODAYS;
        for (int change = 0; change < 4; change++)
            text[test_random(&seed) % (sizeof text - 1)] = ",\n\r-.:9\0V"[test_random(&seed) % 9];
        struct rk_validators validators;
        rocke_error error;
        if (rk_validators_read(test_write("damaged.csv", text), &validators, &error))
            assert_true(validators.release > 0 && rk_starts_with(validators.lines.data, "Validator,"));
        else if (++refused)
            assert_contains(error.message, "damaged.csv: no validator gives");
        rk_text_free(&validators.lines);
    }
    assert_in_range(refused, 1, trials - 1);
}

#define HEADER                                                                                                     \
    "transA,transB,grouped_gemm,batch_count,m,n,k,alpha,lda,stride_a,beta,ldb,stride_b,ldc,stride_c,ldd,stride_d," \
    "a_type,b_type,c_type,d_type,compute_type,scaleA,scaleB,scaleC,scaleD,amaxD,activation_type,bias_vector,bias_" \
    "type,"                                                                                                        \
    "rotating_buffer,hipblaslt-Gflops,hipblaslt-GB/s,us,solution_index,gcnArchName,CUs\n"

static void the_override_file_has_a_header_for_each_call(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        struct rk_table table = table_for(*arch);
        add_row(&table,
                "'m': 16, 'n': 64, 'k': 32, 'dtype': 'fp8', 'dtype_b': 'bf8', 'scale_a': 'row', 'scale_b': 'tensor', "
                "'bias': 1",
                7);
        add_row(&table, LINEAR "'dtype': 'tf32', 'layout': 'crr', 'batch': 3, 'beta': 1", 8);
        char expected[2048];
        snprintf(
            expected, sizeof expected,
            "Git Version: 5b515cf1\n" HEADER "T,N,0,1,64,16,32,1,32,2048,0,32,512,64,1024,64,1024,bf8_r,f8_r,bf16_r,"
            "bf16_r,f32_r,1,2,0,0,0,none,1,bf16_r,0,0,0,12.5,7,%s,%d\n" HEADER
            "N,T,0,3,200,100,20,1,200,4000,1,100,2000,200,20000,200,20000,f32_r,f32_r,f32_r,f32_r,xf32_r,0,0,0,0,0,"
            "none,0,f32_r,0,0,0,12.5,8,%s,%d\n",
            *arch, table.target.units, *arch, table.target.units);
        write_table(*arch, &table);
        struct test_run run = run_export(*arch, NULL, "");
        assert_exit(run, 0);
        assert_string_equal(run.out.data, expected);
        test_run_free(&run);
    }
}

static void rows_without_a_solution_are_named(void **state) {
    (void)state;
    struct rk_table table = table_for("gfx942");
    add_row(&table, "'m': 1, 'n': 8, 'k': 8, 'dtype': 'bf16'", 5);
    add_row(&table, "'m': 2, 'n': 8, 'k': 8, 'dtype': 'bf16'", 0);
    add_row(&table, "'m': 3, 'n': 8, 'k': 8, 'dtype': 'bf16'", 0)->plain_us = 0;
    *add_row(&table, "'m': 4, 'n': 8, 'k': 8, 'dtype': 'bf16'", 0) =
        (struct rk_vendor_row){.from = {"hipBLASLt", BUILD}};
    *add_row(&table, "'m': 5, 'n': 8, 'k': 8, 'dtype': 'bf16'", 0) = (struct rk_vendor_row){0};
    strcpy(add_row(&table, "'m': 6, 'n': 8, 'k': 8, 'dtype': 'bf16'", 5)->from.build, "1.0.0-abc");
    write_table("lacking", &table);
    static const char *const reasons[] = {"index of 0", "split_k or wgm", "passed the check", "not searched",
                                          "another build"};
    struct test_run run = run_export("lacking", NULL, "--json");
    assert_exit(run, 0);
    const json_t *left_out = json_object_get(run.json, "left_out");
    assert_int_equal(json_integer_value(json_object_get(run.json, "written")), 1);
    assert_contains(json_string_value(json_object_get(run.json, "text")), ",12.5,5,gfx942,304\n");
    assert_int_equal(json_array_size(left_out), RK_COUNT(reasons));
    for (int index = 0; index < RK_COUNT(reasons); index++) {
        assert_int_equal(*json_string_value(json_object_get(json_array_get(left_out, index), "problem")), '2' + index);
        assert_contains(json_string_value(json_object_get(json_array_get(left_out, index), "reason")), reasons[index]);
    }
    test_run_free(&run);

    table = table_for("gfx942");
    add_row(&table, "'m': 2, 'n': 8, 'k': 8, 'dtype': 'bf16'", 0);
    write_table("none", &table);
    expect(3, "Left out 2x8x8",
           "rocke-tune export --tables none --format hipblaslt --out none.csv || { c=$?; test ! -e none.csv && exit "
           "$c; }");
    expect(3, "both formats are for AMD's GPUs", "rocke-tune export --tables '%s/results' --format hipblaslt",
           TEST_SOURCE_DIR);
    expect(2, "must be tunableop or hipblaslt", "rocke-tune export --tables none --format csv");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(tunableop_has_pytorchs_keys),
                                       cmocka_unit_test(older_keys_lack_the_activation_and_tf32),
                                       cmocka_unit_test(the_workload_reader_gets_the_problems_back),
                                       cmocka_unit_test(validators_that_do_not_suit_are_refused),
                                       cmocka_unit_test(python_is_asked_for_the_validators),
                                       cmocka_unit_test(damaged_validators_are_read_or_refused),
                                       cmocka_unit_test(the_override_file_has_a_header_for_each_call),
                                       cmocka_unit_test(rows_without_a_solution_are_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

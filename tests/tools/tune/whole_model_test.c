/* One command for a whole model: every family of a workload, its totals, and what `bench` knows of it afterwards. */
#include "tests/support/tuning.h"

#include <math.h>
#include <string.h>

#define MODEL "--workload config.json --device cpu"

static int write_model(void **state) {
    (void)state;
    test_write("config.json",
               "{\"model_type\": \"llama\", \"hidden_size\": 64, \"intermediate_size\": 96, \"vocab_size\": 48,"
               "\"num_hidden_layers\": 3, \"num_attention_heads\": 4, \"num_key_value_heads\": 1}");
    return 0;
}

static double number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static void assert_close(double one, double other) {
    assert_true(other > 0 && fabs(one / other - 1) < 1e-3);
}

/* A pass has 4 GEMMs and 2 norms in each of 3 layers, the head, and the first norm. */
static void check_totals(const struct test_run *run) {
    static const int tokens[] = {1, 3};
    assert_exit(*run, 0);
    assert_int_equal(test_count(run, "rows"), 14);
    assert_int_equal(test_count(run, "totals"), RK_COUNT(tokens));
    for (int pass = 0; pass < RK_COUNT(tokens); pass++) {
        const json_t *total = json_array_get(json_object_get(run->json, "totals"), pass), *row;
        double gemm_us = 0, norm_us = 0, peer_us = 0;
        size_t index;
        json_array_foreach(json_object_get(run->json, "rows"), index, row) {
            assert_true(json_string_length(json_object_get(row, "class")) > 0);
            gemm_us += number(row, "m") == tokens[pass] ? number(row, "calls") * number(row, "time_us") : 0;
            peer_us += number(row, "m") == tokens[pass] ? number(row, "calls") * number(row, "peer_us") : 0;
            norm_us += number(row, "rows") == tokens[pass] ? number(row, "calls") * number(row, "time_us") : 0;
        }
        assert_true(number(total, "tokens") == tokens[pass] && number(total, "calls") == 20);
        assert_true(number(total, "calls_without_peer") == 7 && number(total, "calls_without_time") == 0);
        assert_close(number(total, "time_us"), gemm_us + norm_us);
        assert_close(number(total, "compared_us"), gemm_us);
        assert_close(number(total, "peer_ratio"), peer_us / gemm_us);
    }
}

static void every_family_is_tuned_and_the_tables_remember_the_workload(void **state) {
    (void)state;
    const char *here = test_path(".");
    struct test_run run = test_run("cd %s && rocke-tune " MODEL " --tokens 1,3 --evals 1 --json", here);
    check_totals(&run);
    assert_int_equal(test_count(&run, "families"), 2);
    test_run_free(&run);
    expect(0, "\n0 measured", "rocke-tune " MODEL " --tokens 1,3 --evals 1 | tee out");
    expect(2, "--tokens is '1..8', but must be", "rocke-tune --device cpu --shape 4x4x4 --tokens 1..8");
    expect(0, "The peer has no time for 4 norm problems", "tail -1 out");
    expect(0, "Not counted, for lack of a time: 4 norm problems.",
           "rocke-tune " MODEL " --tokens 1,3 --evals 1 --family gemm");

    /* Neither a bare shape nor a merge or a bundle loses the calls. */
    expect(0, "", "rocke-tune --device cpu --shape 1x96x64 --evals 1 --retune");
    expect(0, "", "rocke-tune merge results --out merged && rocke-tune bundle --tables merged --out all.rocke");
    run = test_run("cd %s && rocke-tune bench --device cpu --tables all.rocke --peer --rounds 1 --json", here);
    check_totals(&run);
    test_run_free(&run);

    test_write("calls.csv", "m,n,k,calls,class\n1,96,64,1000,hot\n");
    expect(0, "\n0 measured", "rocke-tune --device cpu --workload calls.csv --evals 1");
    expect(0, "\n other   1000 ", "rocke-tune bench --device cpu --tables results --family gemm --rounds 1");
    expect(2, "row 4: workload: calls",
           "sed -i 's/\"calls\": 1000/\"calls\": -1/' results/*/gemm.json && rocke-tune bench --device cpu --tables "
           "results");
}

static void a_range_is_tuned_in_shards_merged_and_benched(void **state) {
    (void)state;
    for (int shard = 0; shard < 2; shard++)
        expect(0, "sizes left", "rocke-tune " MODEL " --tokens 1-40 --evals 2 --no-peer --shard %d/2 --out part%d",
               shard, shard);
    expect(1, "1/2", "rocke-tune merge part0 --out half");
    expect(0, "", "rocke-tune merge part0 part1 --out range");
    expect(0, " tuned 280 100.0% ",
           "rocke-tune explain --tables range --workload config.json --tokens $(seq -s, 40) | xargs");
    struct test_run run = test_run("rocke-tune bench --device cpu --rounds 1 --json --tables %s", test_path("range"));
    assert_exit(run, 0);
    assert_int_equal(test_count(&run, "totals"), 3); /* 1, 16 and 40 tokens. */
    assert_int_equal(test_count(&run, "rows"), 7 * (3 + 2 * 4));
    assert_null(strstr(run.out.data, "\"in_table\": false"));
    test_run_free(&run);
}

static void ranges_read_back_and_are_divided_among_a_series_jobs(void **state) {
    (void)state;
    test_write("log.csv", "m,n,k\n100,8,8\n500,8,8\n");
    expect(0, "100x8x8 fp32 rcr, from 17 1 x86",
           "rocke-tune --workload log.csv --tokens 4-300 --device cpu --collect-only | tee plan | xargs");
    expect(0, "5 101 257 17\n", "for m in 16 256 300 100; do grep \"^${m}x\" plan | awk '{print $5}'; done | xargs");
    expect(0, " 257-300x8x8 ", "rocke-tune shapes log.csv --tokens 4-300 --json | rocke-tune shapes -");
    expect(0, "norm 65-160x16 ",
           "sed 's/\"llama\"/\"qwen3\", \"head_dim\": 16/' config.json | rocke-tune shapes - --tokens 1-40 | xargs");
    static const char *const wrong[] = {"8-4", "0-4", "4-", "-4", "1-2-3"};
    for (int index = 0; index < RK_COUNT(wrong); index++)
        expect(2, "or rising ranges", "rocke-tune shapes log.csv --tokens=%s", wrong[index]);
    expect(2, "range_from is '9'", "printf 'm,n,k,range_from\\n8,8,8,9\\n' | rocke-tune shapes -");
}

static void unfused_projections_are_apart(void **state) {
    (void)state;
    expect(
        0,
        "6 gemm 5x64x64 bf16 rcr q config.json 6 gemm 5x16x64 bf16 rcr k_v config.json 6 gemm 5x96x64 bf16 rcr mlp_up ",
        "rocke-tune shapes config.json --tokens 5 --unfused | xargs");
    expect(0, " 3 gemm 5x96x64 bf16 rcr qkv ",
           "sed s/llama/phi3/ config.json | rocke-tune shapes - --tokens 5 --unfused | xargs");
}

static void options_that_need_a_family_say_so(void **state) {
    (void)state;
    expect(2, "give --workload FILE, --shape S or --family F", "rocke-tune --device cpu");
    expect(2, "norm problems, which --family can leave out", "rocke-tune " MODEL " --set tile_k=256 --collect-only");
    expect(0, "\n28 jobs, 0 deselected.", "rocke-tune " MODEL " --collect-only");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_family_is_tuned_and_the_tables_remember_the_workload),
        cmocka_unit_test(a_range_is_tuned_in_shards_merged_and_benched),
        cmocka_unit_test(ranges_read_back_and_are_divided_among_a_series_jobs),
        cmocka_unit_test(unfused_projections_are_apart),
        cmocka_unit_test(options_that_need_a_family_say_so),
    };
    return cmocka_run_group_tests(tests, write_model, NULL);
}

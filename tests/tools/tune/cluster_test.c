/* Shards, their launchers, and `merge`. */
#include "tests/support/tuning.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { SHAPES = 1500 };

/* Token counts and weights over the range of language models, so that the costliest job is many times the cheapest. */
static const char *write_workload(void) {
    struct rk_text text = {0};
    uint64_t seed = 3;
    rk_text_printf(&text, "m,n,k,marks\n");
    for (int index = 0; index < SHAPES; index++)
        rk_text_printf(&text, "%d,%d,%d,%s\n", 1 << test_random_in(&seed, 0, 15), 16 * (index + 1),
                       (int)(512 * test_random_in(&seed, 1, 32)), index % 3 ? "" : "skip-gfx942 skip-gfx950");
    const char *path = test_write("llm.csv", text.data);
    rk_text_free(&text);
    return path;
}

static void shards_are_disjoint_complete_and_balanced_after_deselection(void **state) {
    (void)state;
    const char *workload = write_workload();
    static const int counts[] = {8, 64};
    for (int at = 0; at < RK_COUNT(counts); at++) {
        int count = counts[at], seen[SHAPES] = {0};
        double total = 0, largest = 0;
        for (int shard = 0; shard < count; shard++) {
            struct test_run run =
                test_run("rocke-tune --family gemm --workload %s --gpu-targets %s --collect-only --json --shard %d/%d",
                         workload, test_archs[shard % 2], shard, count);
            assert_exit(run, 0);
            double cost = 0;
            size_t index;
            json_t *job;
            json_array_foreach(json_object_get(run.json, "jobs"), index, job) {
                seen[json_integer_value(json_object_get(job, "n")) / 16 - 1]++;
                cost += json_number_value(json_object_get(job, "cost"));
            }
            total += cost;
            largest = fmax(largest, cost);
            test_run_free(&run);
        }
        for (int index = 0; index < SHAPES; index++)
            assert_int_equal(seen[index], index % 3 != 0);
        assert_true(total > 0 && largest <= 1.1 * total / count);
    }
}

static void a_task_finds_its_share_in_its_launchers_variables(void **state) {
    (void)state;
    static const struct {
        const char *variables;
        int shard, count; /* A count of 0 is an error. */
    } cases[] = {
        {"SLURM_ARRAY_TASK_ID=2 SLURM_ARRAY_TASK_COUNT=4 SLURM_PROCID=0 SLURM_NTASKS=1", 2, 4},
        {"SLURM_ARRAY_TASK_ID=4 SLURM_ARRAY_TASK_COUNT=4 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_MAX=4", 3, 4},
        {"SLURM_ARRAY_TASK_ID=15 SLURM_ARRAY_TASK_COUNT=3 SLURM_ARRAY_TASK_MIN=10 SLURM_ARRAY_TASK_STEP=5", 1, 3},
        {"SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=6", 5, 6},
        {"SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_ARRAY_TASK_ID=2 SLURM_ARRAY_TASK_COUNT=3", 5, 6},
        {"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 OMPI_COMM_WORLD_RANK=6 OMPI_COMM_WORLD_SIZE=8", 6, 8},
        {"PMI_RANK=1 PMI_SIZE=2", 1, 2},
        {"SLURM_ARRAY_TASK_ID=7 SLURM_ARRAY_TASK_COUNT=3 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_MAX=7", 0, 0},
        {"SLURM_PROCID=0 SLURM_NTASKS=8", 0, 0},
        {"PMI_RANK=2 PMI_SIZE=2", 0, 0},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct test_run run = test_run(
            "env -i %s \"$(command -v rocke-tune)\" --family gemm --gpu-targets %s --collect-only --json --shard auto",
            cases[index].variables, test_archs[index % 2]);
        assert_exit(run, cases[index].count ? 0 : 2);
        if (cases[index].count)
            assert_true(test_count(&run, "shard") == cases[index].shard &&
                        test_count(&run, "shard_count") == cases[index].count);
        test_run_free(&run);
    }
}

static const char *four_shapes(void) {
    static char arguments[PATH_MAX];
    snprintf(arguments, sizeof arguments, "--family %s --shape 1x8 --shape 2x8 --shape 3x8 --shape 4x8",
             test_sum_family("one", "'plain'", 1, ""));
    return arguments;
}

static void merging_gives_the_same_tables_in_any_order_and_names_a_missing_shard(void **state) {
    (void)state;
    for (int shard = 0; shard < 3; shard++) {
        struct test_run run =
            test_tune((const char *[]){"a", "b", "c"}[shard], "%s --shard %d/3", four_shapes(), shard);
        test_run_free(&run);
    }
    struct test_run run = test_run("cd %s && rocke-tune merge c a --out partial", test_path("."));
    assert_exit(run, 1);
    assert_contains(run.err.data, "shard 1/3 is missing");
    assert_int_equal(test_table_rows("partial"), 3);
    test_run_free(&run);

    run = test_run("cd %s && cp -r b z && sed -i '$d' z/journals/*.jsonl && rocke-tune merge a z c --out torn",
                   test_path("."));
    assert_exit(run, 1);
    assert_contains(run.err.data, "shard 1/3 is unfinished");
    test_run_free(&run);

    run = test_run("cd %s && rocke-tune merge a b c --out abc && rocke-tune merge c b a --out cba && "
                   "rocke-tune merge b --out partial && rocke-tune merge partial --out partial && diff -r abc cba >&2 "
                   "&& diff -r abc partial >&2",
                   test_path("."));
    assert_exit(run, 0);
    assert_int_equal(test_table_rows("abc"), 4);
    test_run_free(&run);
    run = test_tune("abc", "%s", four_shapes());
    assert_int_equal(test_count(&run, "measured"), 0);
    test_run_free(&run);

    run = test_run("cd %s && mkdir empty && rocke-tune merge a empty --out nothing", test_path("."));
    assert_exit(run, 2);
    assert_contains(run.err.data, "empty: no tables or journals");
    test_run_free(&run);
}

static void of_two_rows_for_a_problem_the_later_stays(void **state) {
    (void)state;
    const char *family = test_sum_family("pair", "'slow', 'plain'", 1, "");
    struct test_run run = test_tune("earlier", "--family %s --set method=plain", family);
    test_run_free(&run);
    run = test_tune("later", "--family %s --set method=slow", family);
    test_run_free(&run);
    run = test_run(
        "cd %s && cp -r earlier again && rocke-tune merge later --out earlier && rocke-tune merge again --out later && "
        "diff -r earlier later >&2 && grep time_us later/*/*.json",
        test_path("."));
    assert_exit(run, 0);
    assert_contains(run.out.data, "\"method\": \"slow\"");
    test_run_free(&run);

    run = test_run("cd %s && sed -i 's/\"device\": \"/&Another /' again/*/*.json && rocke-tune merge again --out later",
                   test_path("."));
    assert_exit(run, 3);
    assert_contains(run.err.data, "merge them apart");
    test_run_free(&run);
}

static void copies_of_a_family_merge_if_they_differ_only_in_comments(void **state) {
    (void)state;
    const char *tune = "rocke-tune --device cpu --family copy.json";
    test_sum_family("copy", "'plain'", 1, "/* One remark. */");
    expect(0, "", "%s --shape 8x16 --out one", tune);
    test_sum_family("copy", "'plain'", 1, "/* Another,\n * and longer. */");
    expect(0, "", "%s --shape 9x16 --out two", tune);
    expect(0, "", "echo '// In the reference too.' >>expected.c && %s --shape 10x16 --out three", tune);
    expect(0, "3 rows", "rocke-tune merge one two three --out copies");
    for (int rows = 8; rows <= 10; rows++)
        expect(0, "tuned", "rocke-tune explain --tables copies --family sum --shape %dx16", rows);
    expect(0, "", "rocke-tune bundle --exact --tables copies --out copies.rocke");

    test_sum_family("copy", "'plain'", 1, "int other_code;");
    expect(0, "", "%s --shape 11x16 --out four", tune);
    expect(3, "defined otherwise", "rocke-tune merge four --out copies");
    test_sum_family("copy", "'plain'", 2, "/* One remark. */");
    expect(0, "", "%s --shape 11x16 --out five", tune);
    expect(3, "defined otherwise", "rocke-tune merge five --out copies");
}

static void ranks_under_open_mpi_share_a_folder_and_a_cache(void **state) {
    (void)state;
    struct test_run run = test_run("mpirun --version | grep 'Open MPI'");
    bool present = run.code == 0;
    test_run_free(&run);
    test_need(present, "Open MPI");
    run = test_run("cd %s && ROCKE_CACHE=$PWD/ranks-cache mpirun --allow-run-as-root --oversubscribe --bind-to none "
                   "--host localhost:3 -n 3 "
                   "rocke-tune --device cpu %s --shard auto --out ranks && rocke-tune merge ranks --out ranks",
                   test_path("."), four_shapes());
    assert_exit(run, 0);
    assert_int_equal(test_table_rows("ranks"), 4);
    assert_int_equal(test_journal_lines("ranks", "\"kind\":\"verdict\""), 4);
    assert_int_equal(test_journal_lines("ranks", "\"shard_count\":3"), 3);
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shards_are_disjoint_complete_and_balanced_after_deselection),
        cmocka_unit_test(a_task_finds_its_share_in_its_launchers_variables),
        cmocka_unit_test(merging_gives_the_same_tables_in_any_order_and_names_a_missing_shard),
        cmocka_unit_test(of_two_rows_for_a_problem_the_later_stays),
        cmocka_unit_test(copies_of_a_family_merge_if_they_differ_only_in_comments),
        cmocka_unit_test(ranks_under_open_mpi_share_a_folder_and_a_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Whatever ends a tune, what it had stored is kept, and the same command goes on from there. */
#include "tests/support/tuning.h"

#include <stdio.h>

enum { TWINS = 120 };

static const char screening[] = "\"kind\":\"time\"", racing[] = "\"stage\":\"race\"";

static int screenings(const char *out) {
    return test_journal_lines(out, screening) - test_journal_lines(out, racing);
}

static const char *long_search(void) {
    static char arguments[PATH_MAX];
    snprintf(arguments, sizeof arguments, "--family %s --search exhaustive",
             test_sum_family("long", "'slow'", TWINS, ""));
    return arguments;
}

/* Applies the action to the process once the journals hold `lines`, and then waits for the run's children to end. */
static struct test_run act_at(const char *out, const char *action, int lines) {
    const char *folder = test_path("%s", out);
    return test_run("TMPDIR=%s rocke-tune --device cpu %s --out %s & run=$!\n"
                    "until [ $(cat %s/journals/*.jsonl 2>/dev/null | wc -l) -ge %d ]; do kill -0 $run || exit 99; "
                    "sleep 0.01; done\n"
                    "children=$(cat /proc/$run/task/*/children); %s $run; wait $run; code=$?\n"
                    "for child in $children; do for try in $(seq 500); do\n"
                    "  grep -qs . /proc/$child/cmdline || continue 2; sleep 0.02; done; exit 98; done; exit $code",
                    test_path("."), long_search(), folder, folder, lines, action);
}

static void after_sigkill_nothing_is_measured_twice_and_no_process_is_left(void **state) {
    (void)state;
    uint64_t seed = 7;
    for (int lines = 0, kills = 0; kills < 3; kills++) {
        lines += (int)test_random_in(&seed, 20, 50);
        struct test_run run = act_at("killed", "kill -KILL", lines);
        assert_exit(run, 128 + 9);
        test_run_free(&run);
    }
    int kept = screenings("killed");
    struct test_run run = test_tune("killed", "%s", long_search());
    assert_true(kept > 20);
    assert_int_equal(test_count(&run, "reused"), kept);
    assert_int_equal(screenings("killed"), TWINS);
    assert_int_equal(test_table_rows("killed"), 1);
    test_run_free(&run);
}

static void a_tune_removes_the_scratch_folders_of_dead_runs_only(void **state) {
    (void)state;
    const char *root = test_path("scratch");
    struct test_run run =
        test_run("mkdir %s && cd %s && mkdir -p rocke-scratch-killed/deep rocke-scratch-living other && "
                 "TMPDIR=$PWD flock -s rocke-scratch-living rocke-tune --device cpu %s --shape 4x4 "
                 "--evals 1 --out other >&2 && ls",
                 root, root, long_search());
    assert_exit(run, 0);
    assert_string_equal(run.out.data, "other\nrocke-scratch-living\n");
    test_run_free(&run);
}

static void sigint_and_sigterm_write_the_best_so_far(void **state) {
    (void)state;
    static const struct {
        const char *name, *action;
        int number;
    } signals[] = {{"int", "kill -INT", 2}, {"term", "kill -TERM", 15}};
    for (int index = 0; index < RK_COUNT(signals); index++) {
        struct test_run run = act_at(signals[index].name, signals[index].action, 12);
        assert_exit(run, 128 + signals[index].number);
        assert_contains(run.err.data, "the same command resumes");
        assert_int_equal(test_table_rows(signals[index].name), 1);
        assert_true(screenings(signals[index].name) < TWINS);
        test_run_free(&run);
    }
}

static void a_full_disk_tears_a_line_and_loses_nothing_stored(void **state) {
    (void)state;
    struct test_run run = test_tune("full", "%s --shape 4x4 --evals 1", long_search());
    test_run_free(&run);
    int before = screenings("full");
    /* A limit on file sizes is what an unprivileged test has for a full disk. */
    run = act_at("full", "prlimit --fsize=12345 --pid", test_journal_lines("full", "kind") + 5);
    assert_exit(run, 3);
    assert_contains(run.err.data, ".jsonl: cannot write");
    assert_int_equal(test_table_rows("full"), 1);
    test_run_free(&run);
    int kept = screenings("full") - before;
    run = test_tune("full", "%s", long_search());
    assert_true(kept > 5);
    assert_in_range(test_count(&run, "reused"), kept - 1, kept);
    assert_int_equal(test_table_rows("full"), 2);
    test_run_free(&run);
}

static void two_runs_on_one_folder_keep_each_others_rows_and_rows_outlive_journals(void **state) {
    (void)state;
    const char *family = test_sum_family("one", "'plain'", 1, ""), *out = test_path("shared");
    struct test_run run =
        test_run("for rows in 1 2 3; do rocke-tune --device cpu --family %s --out %s --shape ${rows}x8 --shape 9x9 &"
                 " runs=\"$runs $!\"; done; for run in $runs; do wait $run || exit; done",
                 family, out);
    assert_exit(run, 0);
    assert_int_equal(test_table_rows("shared"), 4);
    test_run_free(&run);

    run = test_run("rm -r %s/journals", out);
    test_run_free(&run);
    run = test_tune("shared", "--family %s --shape 5x5", family);
    assert_int_equal(test_table_rows("shared"), 5);
    test_run_free(&run);
}

static void a_lost_table_is_made_again_from_the_journal(void **state) {
    (void)state;
    const char *family = test_sum_family("one", "'plain'", 1, ""), *out = test_path("derived");
    struct test_run run = test_tune("derived", "--family %s", family);
    test_run_free(&run);
    run = test_run(
        "cd %s && mkdir ../was && mv *-* ../was/ && rocke-tune --device cpu --no-peer --family %s --out . --json &&"
        "diff -r -x journals ../was . >&2",
        out, family);
    assert_exit(run, 0);
    assert_int_equal(test_count(&run, "measured"), 0);
    test_run_free(&run);
}

static void tuning_again_mends_damaged_code_objects(void **state) {
    (void)state;
    static const char *const victims[] = {
        "*", "*$(sed -n '/^.general/s/.*\"object\": \"\\([^\"]*\\).*/\\1/p' */gemm.json).bin"};
    static const char arguments[] = "--family gemm --shape 4x16x16 --evals 1 --set split_k=1";
    struct test_run run = test_tune("mended", "%s", arguments);
    test_run_free(&run);
    for (int index = 0; index < RK_COUNT(victims); index++) {
        run = test_run("cd %s && truncate -c -s 100 */objects/%s && rocke-tune explain --tables . --shape 4x16x16",
                       test_path("mended"), victims[index]);
        assert_contains(run.err.data, "does not match its hash");
        test_run_free(&run);
        run = test_tune("mended", "%s", arguments);
        assert_int_equal(test_count(&run, "measured"), 0);
        test_run_free(&run);
        run = test_run("rocke-tune explain --tables %s --shape 4x16x16", test_path("mended"));
        assert_exit(run, 0);
        test_run_free(&run);
    }
}

static void edited_code_is_measured_anew_with_its_old_winner_and_an_edited_comment_is_not(void **state) {
    (void)state;
    struct test_run run = test_tune("edited", "--family %s", test_sum_family("edit", "'slow', 'plain'", 1, ""));
    test_run_free(&run);
    run = test_tune("edited", "--family %s", test_sum_family("edit", "'slow', 'plain'", 1, "/* A comment. */"));
    assert_int_equal(test_count(&run, "measured"), 0);
    test_run_free(&run);
    run = test_tune("edited", "--family %s --set method=slow",
                    test_sum_family("edit", "'slow', 'plain'", 1, "#define EDITED"));
    assert_int_equal(test_count(&run, "reused"), 0);
    assert_contains(run.out.data, "\"method\": \"plain\"");
    test_run_free(&run);
    run = test_run("rocke-tune explain --tables %s --family sum --shape 8x16 --json", test_path("edited"));
    assert_contains(run.out.data, "\"source\": \"tuned\"");
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(after_sigkill_nothing_is_measured_twice_and_no_process_is_left),
        cmocka_unit_test(a_tune_removes_the_scratch_folders_of_dead_runs_only),
        cmocka_unit_test(sigint_and_sigterm_write_the_best_so_far),
        cmocka_unit_test(a_full_disk_tears_a_line_and_loses_nothing_stored),
        cmocka_unit_test(two_runs_on_one_folder_keep_each_others_rows_and_rows_outlive_journals),
        cmocka_unit_test(a_lost_table_is_made_again_from_the_journal),
        cmocka_unit_test(tuning_again_mends_damaged_code_objects),
        cmocka_unit_test(edited_code_is_measured_anew_with_its_old_winner_and_an_edited_comment_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What a tune does when a kernel is wrong on some shapes only, and when the fault is the machine's. */
#include "tests/support/tuning.h"

#include <stdio.h>

#define TUNE "rocke-tune --device cpu --no-peer"

/* Doubles n numbers, STEP at a time, and forgets the tail. `start` runs first. */
static void write_family(const char *name, const char *start, const char *steps, const char *more_keys) {
    char file[32], text[1024];
    snprintf(file, sizeof file, "%s.c", name);
    snprintf(text, sizeof text,
             "int access(const char *, int), unlink(const char *), raise(int);\n"
             "void k(float *y, const float *x, int n) {\n"
             "    %s;\n"
             "    for (int i = 0; i + STEP <= n; i += STEP) for (int j = 0; j < STEP; j++) y[i + j] = 2 * x[i + j];\n"
             "}\n",
             start);
    test_write(file, text);
    test_write("ref.c", "void ref(float *y, const float *x, int n) { for (int i = 0; i < n; i++) y[i] = 2 * x[i]; }\n");
    snprintf(text, sizeof text,
             "{\"format\": 1, \"family\": \"k\", \"source\": \"%s.c\", \"kernel\": \"k\", \"shape\": [\"n\"], %s"
             "\"parameters\": {\"step\": [%s]}, \"shapes\": [\"1024\"], \"reference\": {\"kernel\": \"ref\", "
             "\"source\": \"ref.c\"},"
             "\"arguments\": [{\"name\": \"y\", \"role\": \"out\", \"type\": \"fp32\", \"size\": \"n\"},"
             "{\"name\": \"x\", \"role\": \"in\", \"type\": \"fp32\", \"size\": \"n\"},"
             "{\"name\": \"n\", \"type\": \"int32\", \"value\": \"n\"}]}",
             name, more_keys, steps);
    snprintf(file, sizeof file, "%s.json", name);
    test_write(file, text);
}

static void assert_only_the_right_shape_is_planned(const char *tables) {
    expect(0, "tuned", "rocke-tune explain --tables %s --family k --shape 1024", tables);
    expect(3, "no shipped kernel runs it", "rocke-tune explain --tables %s --family k --shape 1020", tables);
    expect(3, "failed the check elsewhere", "rocke-tune explain --tables %s --family k --shape 1018", tables);
}

static void a_kernel_that_was_wrong_on_a_shape_serves_only_shapes_that_it_passed(void **state) {
    (void)state;
    write_family("tail", "", "8, 16", "");
    expect(1, "1020: no candidate passed", TUNE " --family tail.json --shape 1024 --shape 1020 --out both");
    assert_only_the_right_shape_is_planned("both");
    expect(0, "", "rm -r both/journals both/*/objects && rocke-tune bundle --tables both --out bundle");
    assert_only_the_right_shape_is_planned("bundle");
    expect(0, "1024",
           "rocke-tune bench --device cpu --rounds 1 --tables bundle && rocke-tune report --tables bundle --out "
           "page.html");

    expect(1, "", TUNE " --family tail.json --shape 1020 --out bad");
    expect(0, "", TUNE " --family tail.json --shape 1024 --out good && cp -r good first && cp -r bad later");
    expect(0, "model", "rocke-tune explain --tables good --family k --shape 1018");
    expect(1, "", TUNE " --family tail.json --shape 1020 --out first");
    expect(0, "", TUNE " --family tail.json --shape 1024 --out later && rocke-tune merge good bad --out merged");
    assert_only_the_right_shape_is_planned("first");
    assert_only_the_right_shape_is_planned("later");
    assert_only_the_right_shape_is_planned("merged");

    write_family("tail", "", "8, 16", "\"constraints\": {\"whole\": \"n % step == 0\"}, ");
    expect(0, "model",
           TUNE
           " --family tail.json --shape 1024 --out first && rocke-tune explain --tables first --family k --shape 2048");
}

static void a_fault_is_remembered_without_the_journals(void **state) {
    (void)state;
    write_family("tail", "", "8, 16", "");
    expect(1, "", TUNE " --family tail.json --shape 1024 --shape 1020 --out retuned");
    expect(0, "", "rm -r retuned/journals && " TUNE " --family tail.json --shape 1024 --shape 2048 --out retuned");
    assert_only_the_right_shape_is_planned("retuned");

    /* The fault comes before there is any table. */
    expect(1, "", TUNE " --family tail.json --shape 1020 --out early");
    expect(0, "", "rm -r early/journals && cp -r early shard && " TUNE " --family tail.json --shape 1024 --out early");
    expect(0, "", TUNE " --family tail.json --shape 1024 --out other && rocke-tune merge other shard --out joined");
    expect(3, "its kernel failed the check", "rocke-tune explain --tables early --family k --shape 1020");
    expect(3, "its kernel failed the check", "rocke-tune explain --tables joined --family k --shape 1020");

    /* The fault comes while the table is still that of another source. */
    write_family("tail", "(void)n", "8, 16", "");
    expect(1, "", TUNE " --family tail.json --shape 1020 --out other");
    expect(0, "", TUNE " --family tail.json --shape 1024 --out other");
    expect(0, "", "rm -r other/journals && " TUNE " --family tail.json --shape 1024 --out other");
    expect(3, "its kernel failed the check", "rocke-tune explain --tables other --family k --shape 1020");
    assert_only_the_right_shape_is_planned("other");
}

static void a_worker_that_dies_once_costs_nothing(void **state) {
    (void)state;
    write_family("once", "if (unlink(\"kill\") == 0) raise(9); if (unlink(\"crash\") == 0) raise(6)", "8", "");
    static const char *const causes[] = {"kill", "crash"};
    for (int index = 0; index < RK_COUNT(causes); index++)
        expect(0, "\"respawns\": 1", "touch %s && " TUNE " --json --family once.json --out once-%d", causes[index],
               index);
    assert_int_equal(test_journal_lines("once-0", "failure") + test_journal_lines("once-1", "failure"), 0);
}

static void a_candidate_that_the_machine_kills_is_not_journalled_and_is_tried_by_the_next_run(void **state) {
    (void)state;
    write_family("killed",
                 "if (STEP == 8 && access(\"short\", 0) == 0) raise(9);"
                 "for (volatile int turn = 0; STEP == 16 && turn < 100000; turn++)",
                 "8, 16", "");
    expect(3, "through no fault of its own", "touch short && " TUNE " --family killed.json --out killed");
    assert_int_equal(test_journal_lines("killed", "failure"), 0);
    expect(0, "step=16", "rocke-tune explain --tables killed --family k --shape 1024");
    expect(0, "step=8",
           "rm short && " TUNE
           " --family killed.json --out killed >said && rocke-tune explain --tables killed --family k --shape 1024");
    expect(3, "through no fault of its own", "touch short && " TUNE " --family killed.json --out killed --retune");
    expect(0, "step=8", "rocke-tune explain --tables killed --family k --shape 1024");
    expect(3, "through no fault of its own", "rocke-tune bench --device cpu --rounds 1 --tables killed");
}

static void building_fails_if_a_shape_is_left_without_a_code_object(void **state) {
    (void)state;
    write_family("broken", "_Static_assert(STEP == 8, \"\")", "8, 16",
                 "\"constraints\": {\"fits\": \"n < 2000 || step == 16\"}, ");
    expect(0, "1 did not compile", TUNE " --family broken.json --shape 1024 --build-only");
    expect(1, "no candidate compiled without spills for 2048",
           TUNE " --family broken.json --shape 1024 --shape 2048 --build-only");
}

static void a_tune_says_when_the_host_was_busy(void **state) {
    (void)state;
    write_family("busy", "", "8", "");
    expect(0, "the host was busy",
           "cpu=$(taskset -cp $$ | sed 's/.*[ ,-]//'); for hog in 1 2; do timeout 100 taskset -c $cpu yes >/dev/null "
           "2>&1 & hogs=\"$hogs $!\"; done; "
           "taskset -c $cpu " TUNE " --family busy.json --shape 16777216 --out busy; code=$?; kill $hogs; exit $code");
}

static void an_extra_kernel_or_a_rebuilt_row_that_was_wrong_on_a_shape_is_not_lent(void **state) {
    (void)state;
    /* Both steps are right up to 3000, ragged or not. The default is the slower, so it is shipped as an extra kernel.
     */
#define LIMITED "if (n > 3000) return; for (int i = 0; i < n; i++) y[i] = 2 * x[i];"
    write_family("limited", LIMITED "for (volatile int turn = 0; STEP == 8 && turn < 100000; turn++)", "8, 16", "");
    expect(1, "", TUNE " --family limited.json --shape 4096 --out extra");
    expect(0, "", TUNE " --family limited.json --shape 1024 --out extra");
    expect(3, "failed the check on this problem", "rocke-tune explain --tables extra --family k --shape 4096");
    expect(3, "failed the check elsewhere", "rocke-tune explain --tables extra --family k --shape 5000");

    write_family("limited", "", "16", "");
    expect(0, "", TUNE " --family limited.json --shape 1024 --set step=16 --out rebuilt");
    write_family("limited", LIMITED "for (volatile int turn = 0; STEP == 16 && turn < 100000; turn++)", "8, 16", "");
    expect(1, "1 had new code", TUNE " --family limited.json --shape 512 --shape 4096 --out rebuilt");
    expect(3, "failed the check elsewhere", "rocke-tune explain --tables rebuilt --family k --shape 5000");
}

static void a_tune_that_only_fails_after_a_header_changed_leaves_the_table_as_it_was(void **state) {
    (void)state;
    write_family("header", "\n#include <scale.h>\nif (!WORKS) return", "8", "");
#define WITH_HEADER(works) "export CPATH=$PWD/include; echo '#define WORKS " #works "' >include/scale.h && "
    expect(0, "", "mkdir include; " WITH_HEADER(1) TUNE " --family header.json --out header && cp -r header/*-* kept");
    expect(1, "no candidate passed", WITH_HEADER(0) TUNE " --family header.json --shape 512 --out header");
    expect(0, "", "diff -r header/*-* kept");
}

static void a_tune_checks_the_rows_that_an_earlier_release_checked_otherwise(void **state) {
    (void)state;
    write_family("lax", "", "8", "");
    expect(0, "", TUNE " --family lax.json --out lax");
    /* As if that release's check had let the tail pass. */
    expect(0, "",
           "rm -r lax/journals && sed -i -E '/^\\{\"n\"/{s/1024/1020/; s/(\"source\": \")[^\"]*/\\10123456789abcdef/}' "
           "lax/*/custom-k.json");
    expect(1, "1020: its rebuilt kernel failed the check", TUNE " --family lax.json --shape 512 --out lax");
    expect(3, "its kernel failed the check", "rocke-tune explain --tables lax --family k --shape 1020");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_that_was_wrong_on_a_shape_serves_only_shapes_that_it_passed),
        cmocka_unit_test(a_fault_is_remembered_without_the_journals),
        cmocka_unit_test(a_worker_that_dies_once_costs_nothing),
        cmocka_unit_test(a_candidate_that_the_machine_kills_is_not_journalled_and_is_tried_by_the_next_run),
        cmocka_unit_test(building_fails_if_a_shape_is_left_without_a_code_object),
        cmocka_unit_test(a_tune_says_when_the_host_was_busy),
        cmocka_unit_test(an_extra_kernel_or_a_rebuilt_row_that_was_wrong_on_a_shape_is_not_lent),
        cmocka_unit_test(a_tune_that_only_fails_after_a_header_changed_leaves_the_table_as_it_was),
        cmocka_unit_test(a_tune_checks_the_rows_that_an_earlier_release_checked_otherwise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

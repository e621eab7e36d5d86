/* The report, from made-up results for the CPU: its figures, and how a real browser lays it out. */
#include "tests/support/shipping.h"
#include "tuner/bench/file.h"
#include "tuner/journal/journal.h"

#include <string.h>

#define LABEL "<img src=x>&\"label"

static void append(struct rk_journal *journal, struct rk_journal_record record) {
    rocke_error error;
    assert_ok(rk_journal_append(journal, &record, &error), error);
}

static void journal_row(struct rk_journal *journal, const struct rk_row *row, double calls) {
    struct rk_journal_candidate candidate = {row->config, row->code.source, row->code.object, "clang", 0, 0};
    const struct rk_kernel *kernel = row->config.kernel;
    struct rk_journal_record record = {.problem = &row->problem, .candidate = &candidate, .samples = 1};
    for (int split = 1; split <= 4; split *= 2) {
        candidate.config.value[rk_field_find(kernel->parameters, kernel->parameter_count, "split_k")] = split;
        record.time_us = split == 2 ? 10 : 16 + split;
        append(journal, record);
    }
    record.kind = RK_JOURNAL_FAILURE;
    record.reason = "spill";
    record.detail = "";
    append(journal, record);
    /* A resumed run records its rejections again. */
    for (int run = 0; run < 2; run++)
        append(journal, (struct rk_journal_record){
                            .kind = RK_JOURNAL_REJECTED, .problem = &row->problem, .reason = "fits", .count = 21});
    candidate.config = row->config;
    append(journal, (struct rk_journal_record){.kind = RK_JOURNAL_VERDICT,
                                               .problem = &row->problem,
                                               .candidate = &candidate,
                                               .time_us = 10,
                                               .samples = 1,
                                               .calls = calls,
                                               .label = LABEL});
}

/* Two rows of 10 us, called three times and once; the bench file has the second at 30 us, and a wrong row. */
static int make_results(void **state) {
    (void)state;
    const char *folder = test_path("results");
    struct rk_journal_run run = {.target = test_cpu_target(), .device = "A <b>CPU", .started_ms = 1, .shard_count = 1};
    struct rk_table table = test_table_begin(folder, run.target);
    table.provenance = json_pack("{ss}", "device", run.device);
    struct rk_bench bench = {
        .device_name = "A <b>CPU", .units = run.target.units, .cache_mode = "cold", .peer = "</style>BLAS"};
    snprintf(bench.arch, sizeof bench.arch, "%s", run.target.arch->name);
    rocke_error error;
    struct rk_journal *journal = rk_journal_open(folder, &run, &error);
    assert_ok(journal, error);
    for (int index = 0; index < 3; index++) {
        struct rk_problem problem = test_problem("gemm", "{'m': 16, 'n': %d, 'k': 4096, 'dtype': 'fp32'}", 64 << index);
        if (index < 2) {
            struct rk_row *row = test_table_add(folder, &table, problem, 2);
            row->evidence.default_us = index ? 40 : 10;
            journal_row(journal, row, index ? 1 : 3);
        }
        struct rk_bench_row *benched = index ? rk_bench_add(&bench, &problem, NULL, &error) : NULL;
        if (benched) {
            strcpy(benched->source, "tuned");
            strcpy(benched->failure, "<script>differs</script>");
            benched->correct = index == 1;
            benched->times = (struct rk_bench_times){1, {30}};
            benched->peer_times = (struct rk_bench_times){1, {45}};
        }
    }
    rk_journal_close(journal);
    test_table_end(folder, &table);
    assert_ok(rk_bench_write(&bench, test_path("bench.json"), &error), error);
    rk_bench_free(&bench);
    return 0;
}

static void the_figures_are_those_of_the_results(void **state) {
    (void)state;
    struct test_run run = test_run("cd %s && rocke-tune report && cat report.html", test_path("."));
    assert_exit(run, 0);
    static const char *const parts[] = {
        ">75.0%<",          ">25.0%<",       ">2.00&times;</b>over the default", ">40.0 &micro;s<",
        ">6</b>candidates", "\"value\">42<", "split 4: measured 20 us",          "not fitted"};
    for (int index = 0; index < RK_COUNT(parts); index++)
        assert_contains(run.out.data, parts[index]);
    test_run_free(&run);
    run = test_run("cd %s && rocke-tune report --tables results bench.json && cat report.html", test_path("."));
    assert_contains(run.out.data, ">50.0%<");
    assert_contains(run.out.data, ">1.50&times;</b>over the vendor");
    assert_contains(run.out.data, ">1 wrong<");
    test_run_free(&run);
    run = test_run("cd %s && rocke-tune report bench.json --out bench.json", test_path("."));
    assert_exit(run, 2);
    test_run_free(&run);
}

/* Shows the page in frames of two widths, and writes what it finds into its own body. */
static const char probe[] =
    "<iframe src=page.html width=360></iframe><iframe src=page.html width=1300></iframe><script>\n"
    "onload = () => { document.body.textContent = [...document.querySelectorAll('iframe')].map(frame => {\n"
    "  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];\n"
    "  const box = element => element.getBoundingClientRect(), root = page.documentElement;\n"
    "  const stray = all('text, circle, rect, polyline, .name:not(td), .value, .key').filter(element => {\n"
    "    const own = box(element), card = box(element.closest('.card'));\n"
    "    return own.left < card.left || own.right > card.right || own.bottom > card.bottom || !own.width; });\n"
    "  return [frame.width, 'overflow', root.scrollWidth - root.clientWidth, 'stray', stray.length,\n"
    "    'columns', new Set(all('.card').map(card => box(card).left)).size, 'charts', all('.card:has(svg)').length,\n"
    "    'foreign', all('script, img, link, h2 b, [src], [href]').length,\n"
    "    'label', all('small')[0].textContent === '" LABEL "'].join(' '); }).join('; '); };\n"
    "</script>";

static void a_browser_shows_it_narrow_and_wide(void **state) {
    (void)state;
    struct test_run run = test_run("command -v chromium");
    bool present = run.code == 0;
    test_run_free(&run);
    test_need(present, "chromium");
    const char *path = test_write("probe.html", probe);
    run = test_run(
        "cd %s && rocke-tune report results bench.json --out page.html && HOME=$PWD timeout 120 chromium --headless "
        "--no-sandbox --disable-gpu --disable-dev-shm-usage --disable-background-networking "
        "--host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=browser --allow-file-access-from-files "
        "--dump-dom file://%s",
        test_path("."), path);
    assert_exit(run, 0);
    assert_contains(run.out.data, "360 overflow 0 stray 0 columns 1 charts 6 foreign 0 label true; "
                                  "1300 overflow 0 stray 0 columns 2 charts 6 foreign 0 label true");
    test_run_free(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_figures_are_those_of_the_results),
        cmocka_unit_test(a_browser_shows_it_narrow_and_wide),
    };
    return cmocka_run_group_tests(tests, make_results, NULL);
}

/* Bench files and the gate over them, on simulated runs whose truth is known. */
#include "tests/support/testing.h"
#include "tuner/bench/compare.h"

#include <math.h>
#include <string.h>

/* Standard deviations, as shares. */
struct machine {
    const char *arch;
    double per_round; /* Of a typical row; rows range from a third of it to twice. */
    double row_per_run, per_run;
    double spoilt;       /* The chance that a round takes a tenth longer. */
    double peer_per_run; /* How far the vendor's library moves otherwise than ours. */
};

/* The gate asks only whether an arch is a CPU's, so one GPU stands for all. */
static const struct machine gpu = {"sm_90", 0.005, 0.002, 0.007, 0.04, 0.005};
static const struct machine exact = {"sm_90", 0.0005, 0, 0, 0, 0};
static const struct machine noisy_cpu = {"x86-64-v3", 0.08, 0.05, 0.15, 0.2, 0.02};
static const struct machine quiet_cpu = {"x86-64-v3", 0.01, 0.005, 0.01, 0.04, 0.005};

static double uniform(uint64_t *seed) {
    return ((double)(test_random(seed) >> 11) + 0.5) / 0x1p53;
}

static double normal(uint64_t *seed) {
    return sqrt(-2 * log(uniform(seed))) * cos(2 * M_PI * uniform(seed));
}

static void time_row(struct rk_bench_times *times, const struct machine *machine, int index, double shift,
                     uint64_t *seed) {
    double own = shift + machine->row_per_run * normal(seed), spread = machine->per_round * (1 + index % 6) / 3;
    for (; times->rounds < 8; times->rounds++)
        times->us[times->rounds] = 100 * exp(own + spread * normal(seed)) * (uniform(seed) < machine->spoilt ? 1.1 : 1);
}

static struct rk_bench simulate_with(const struct machine *machine, int rows, bool peer, uint64_t *seed) {
    struct rk_bench bench = {.device_name = "Simulated", .units = 8, .cache_mode = "cold", .runtime = "1.0"};
    snprintf(bench.arch, sizeof bench.arch, "%s", machine->arch);
    double shift = machine->per_run * normal(seed), peer_shift = shift + machine->peer_per_run * normal(seed);
    for (int index = 0; index < rows; index++) {
        struct rk_problem problem = test_problem("gemm", "{'m': %d, 'n': 8, 'k': 8, 'dtype': 'fp32'}", index + 1);
        rocke_error error;
        struct rk_bench_row *row = rk_bench_add(&bench, &problem, NULL, &error);
        assert_ok(row, error);
        json_object_set_new(row->record, "params", json_pack("{ss si}", "kernel", "future", "tile", 64));
        row->correct = true;
        row->object_hash = 1;
        row->in_table = RK_IN_TABLE;
        strcpy(row->source, "tuned");
        time_row(&row->times, machine, index, shift, seed);
        if (peer)
            time_row(&row->peer_times, machine, index, peer_shift, seed);
    }
    return bench;
}

static struct rk_bench simulate(const struct machine *machine, int rows, uint64_t *seed) {
    return simulate_with(machine, rows, false, seed);
}

static void scale(struct rk_bench_times *times, double factor) {
    for (int round = 0; round < times->rounds; round++)
        times->us[round] *= factor;
}

static int count_of(const struct rk_bench *base, const struct rk_bench *latest, enum rk_judgement judgement) {
    struct rk_comparison comparison;
    rocke_error error;
    assert_ok(rk_compare(base, latest, RK_DEFAULT_THRESHOLD, &comparison, &error), error);
    int count = comparison.counts[judgement];
    rk_comparison_free(&comparison);
    return count;
}

static void few_false_alarms_and_few_misses(void **state) {
    (void)state;
    uint64_t seed = 1;
    int trials = test_is_full() ? 2000 : 120, alarms = 0, caught = 0;
    for (int trial = 0; trial < trials; trial++) {
        struct rk_bench base = simulate_with(&gpu, 100, trial % 2, &seed),
                        latest = simulate_with(&gpu, 100, trial % 2, &seed);
        alarms += count_of(&base, &latest, RK_ROW_SLOWER) > 0;
        scale(&latest.rows.items[trial % 100].times, 1.05);
        caught += count_of(&base, &latest, RK_ROW_SLOWER) == 1;
        rk_bench_free(&base);
        rk_bench_free(&latest);
    }
    print_message("%d comparisons: %d false alarms, %d slowdowns caught\n", trials, alarms, caught);
    assert_true(alarms * 20 <= trials);
    assert_true(caught * 20 >= trials * 19);
}

static void a_noisy_cpu_is_inconclusive(void **state) {
    (void)state;
    uint64_t seed = 2;
    int trials = test_is_full() ? 1000 : 60, alarms = 0, inconclusive = 0, all = 0;
    for (int trial = 0; trial < trials; trial++) {
        int rows = 1 + trial % 20;
        struct rk_bench base = simulate_with(&noisy_cpu, rows, trial / 20 % 2, &seed),
                        latest = simulate_with(&noisy_cpu, rows, trial / 20 % 2, &seed);
        alarms += count_of(&base, &latest, RK_ROW_SLOWER) > 0;
        inconclusive += count_of(&base, &latest, RK_ROW_INCONCLUSIVE);
        all += rows;
        scale(&latest.rows.items[0].times, 30);
        assert_true(count_of(&base, &latest, RK_ROW_SLOWER) > 0);
        rk_bench_free(&base);
        rk_bench_free(&latest);
    }
    print_message("%d comparisons: %d false alarms, %d of %d rows inconclusive\n", trials, alarms, inconclusive, all);
    /* The stated rate of false alarms. A row can also come out the same by luck. */
    assert_true(alarms * 50 <= trials);
    assert_true(inconclusive * 100 >= all * 98);
}

static void scale_all(struct rk_bench *bench, double ours, double peer) {
    for (size_t index = 0; index < bench->rows.count; index++) {
        scale(&bench->rows.items[index].times, ours);
        scale(&bench->rows.items[index].peer_times, peer);
    }
}

/* All rows have unchanged code, which alone would put their shift down to the machine. */
static void falling_behind_the_vendor_is_a_regression(void **state) {
    (void)state;
    uint64_t seed = 6;
    for (int on_cpu = 0; on_cpu < 2; on_cpu++) {
        int trials = test_is_full() ? 1000 : 100, alarms = 0, caught = 0;
        for (int trial = 0; trial < trials; trial++) {
            const struct machine *machine = on_cpu ? &quiet_cpu : &gpu;
            struct rk_bench base = simulate_with(machine, 8 + trial % 20, true, &seed);
            struct rk_bench latest = simulate_with(machine, 8 + trial % 20, true, &seed);
            scale_all(&latest, 1.08, 1.08);
            alarms += count_of(&base, &latest, RK_ROW_SLOWER) > 0;
            scale_all(&latest, 1, 1 / 1.08);
            caught += count_of(&base, &latest, RK_ROW_SLOWER) > 0;
            scale_all(&latest, 1 / 1.08, 0.9);
            alarms += count_of(&base, &latest, RK_ROW_SLOWER) > 0;
            rk_bench_free(&base);
            rk_bench_free(&latest);
        }
        print_message("%d comparisons: %d false alarms, %d slowdowns caught\n", trials, alarms, caught);
        assert_true(alarms * 50 <= trials);
        assert_true(caught * 20 >= trials * (on_cpu ? 18 : 19));
    }
}

static void drift_is_told_from_a_slowdown_of_everything(void **state) {
    (void)state;
    uint64_t seed = 3;
    struct rk_bench base = simulate(&exact, 10, &seed), latest = simulate(&exact, 10, &seed);
    assert_int_equal(count_of(&base, &latest, RK_ROW_SAME), 10);
    for (int index = 0; index < 10; index++)
        scale(&latest.rows.items[index].times, 1.06);
    assert_int_equal(count_of(&base, &latest, RK_ROW_INCONCLUSIVE), 10);
    strcpy(latest.runtime, "2.0");
    assert_int_equal(count_of(&base, &latest, RK_ROW_SLOWER), 10);
    assert_int_equal(count_of(&latest, &base, RK_ROW_FASTER), 10);
    strcpy(latest.runtime, "1.0");
    for (int index = 0; index < 10; index++)
        latest.rows.items[index].object_hash = 2;
    assert_int_equal(count_of(&base, &latest, RK_ROW_SLOWER), 10);
    for (int index = 0; index < 10; index++) {
        base.rows.items[index].peer_times = base.rows.items[index].times;
        latest.rows.items[index].peer_times = latest.rows.items[index].times;
    }
    assert_int_equal(count_of(&base, &latest, RK_ROW_INCONCLUSIVE), 10);
    rk_bench_free(&base);
    rk_bench_free(&latest);
}

static const char *save(struct rk_bench *bench, const char *name) {
    rocke_error error;
    assert_ok(rk_bench_write(bench, test_path("%s", name), &error), error);
    rk_bench_free(bench);
    return test_path("%s", name);
}

static void assert_prints(const char *line, int code, const char *part) {
    struct test_run run = test_run("cd %s && %s 2>&1", test_path("."), line);
    assert_exit(run, code);
    assert_contains(run.out.data, part);
    test_run_free(&run);
}

static void the_command_reports_in_every_form(void **state) {
    (void)state;
    uint64_t seed = 4;
    struct rk_bench base = simulate(&exact, 4, &seed), latest = simulate(&exact, 3, &seed);
    strcpy(latest.compiler, "clang <22> | *new*");
    scale(&latest.rows.items[0].times, 1.1);
    json_object_set_new(json_object_get(latest.rows.items[0].record, "params"), "tile", json_integer(128));
    latest.rows.items[1].correct = false;
    strcpy(latest.rows.items[1].failure, "\"/><img src=x>\x1b[31m & [a](b)\n|");
    save(&base, "base.json");
    save(&latest, "new.json");
    assert_prints("rocke-tune compare base.json base.json", 0, "passed: 4 same");
    assert_prints("rocke-tune compare base.json new.json --markdown c.md --junit c.xml", 1,
                  "failed: 1 wrong, 1 missing, 1 slower, 1 same");
    assert_prints("rocke-tune compare base.json new.json --threshold 20", 1, "failed: 1 wrong, 1 missing, 2 same");
    assert_prints("rocke-tune compare base.json new.json --json", 1, "\"changed\": \"tile 64 -> 128\"");
    assert_prints("cat c.md", 0, "compiler was not recorded and is clang &#60;22&#62; &#124; &#42;new&#42;\n");
    assert_prints("cat c.xml", 0, "tests=\"4\" failures=\"3\"");
    assert_prints("cat c.xml", 0, "&#34;/&#62;&#60;img src=x&#62; [31m &#38; [a](b) |\"/>");
    assert_prints("rocke-tune compare base.json new.json --junit ./base.json", 2, "would be overwritten");

    struct rk_bench brief = simulate(&exact, 1, &seed), doubled = simulate(&exact, 1, &seed);
    brief.rows.items[0].times = (struct rk_bench_times){.rounds = 1, .us = {10}};
    doubled.rows.items[0].times = (struct rk_bench_times){.rounds = 1, .us = {20}};
    save(&brief, "brief.json");
    save(&doubled, "doubled.json");
    assert_prints("rocke-tune compare brief.json doubled.json", 3, "geometric mean of the changes +100.0%");
}

/* Each case edits the base and the new file with sed. Line 2 is the first of five rows. */
static void the_gate_cannot_pass_by_knowing_nothing(void **state) {
    (void)state;
#define FALLBACK "2s/tuned/fallback/;"
#define MODEL "2s/tuned/model/;"
#define NOT_HELD "2s/in_table\": true/in_table\": false/;"
#define OLD "s/\"in_table\": true, //;"
#define BRIEF "s/\\(rounds_us\": .[0-9.]*\\)[^]]*/\\1/;"
    static const struct {
        const char *base, *latest;
        int code;
        const char *message;
    } cases[] = {
        {FALLBACK, FALLBACK, 1, "it was tuned, but ran on the general kernel"},
        {MODEL, MODEL, 1, "it was tuned, but ran on the model"},
        {"2d", FALLBACK, 1, "it was tuned, but ran on the general kernel"},
        {"", MODEL NOT_HELD, 1, "it was tuned, but ran on the model"},
        {OLD, FALLBACK OLD, 1, "it was tuned, but ran on the general kernel"},
        {FALLBACK, "", 3, "the base ran on the general kernel"},
        {FALLBACK OLD, FALLBACK OLD, 3, "rows that the tables may hold ran on the general kernel"},
        {FALLBACK OLD, FALLBACK NOT_HELD, 0, "same"},
        {FALLBACK NOT_HELD, "", 0, "same"},
        {MODEL OLD, MODEL OLD, 0, "same"},
        {"2,4" BRIEF, "", 3, "most rows are inconclusive"},
        {"2,3" BRIEF, "", 0, "too few rounds"},
        {"2,3d; 4,5" BRIEF, "", 3, "most rows are inconclusive"},
        {"s/correct\": true/correct\": false/", "", 3, "no row could be compared"},
        {"2s/rounds_us\": [^]]*/rounds_us\": [10/", "", 3, "slower on the whole"},
    };
    uint64_t seed = 7;
    struct rk_bench bench = simulate(&exact, 5, &seed);
    save(&bench, "five.json");
    for (int index = 0; index < RK_COUNT(cases); index++) {
        char line[512];
        snprintf(line, sizeof line,
                 "sed '%s' five.json > a.json && sed '%s' five.json > b.json && "
                 "rocke-tune compare a.json b.json --markdown c.md --junit c.xml",
                 cases[index].base, cases[index].latest);
        assert_prints(line, cases[index].code, cases[index].message);
        assert_prints("cat c.md", 0, cases[index].message);
        assert_prints("cat c.xml", 0, cases[index].message);
        assert_prints("grep 'failures=\"0\" errors=\"0\"' c.xml", cases[index].code != 0, "");
        assert_prints("rocke-tune compare a.json b.json --json", cases[index].code,
                      cases[index].code ? cases[index].message : "\"passed\"");
    }
}

static void other_devices_and_damaged_files_are_refused(void **state) {
    (void)state;
    uint64_t seed = 5;
    struct rk_bench bench = simulate(&exact, 2, &seed);
    save(&bench, "a.json");
    static const struct {
        const char *edit;
        int code;
        const char *message;
    } cases[] = {
        {"s/Simulated/Other/", 3, "the device was 'Simulated' and is 'Other'"},
        {"s/cold/warm/", 3, "cache mode"},
        {"s/\"units\": 8/\"units\": 4/", 3, "had 8 units and has 4"},
        {"s/\"format\": 1/\"format\": 2/", 2, "b.json: it has format 2"},
        {"s/\"bench\"/\"table\"/", 2, "not a bench file"},
        {"$d", 2, "b.json:4: not valid JSON"},
        {"3s/rounds_us\": ./&-/", 2, "b.json: row 2: rounds_us"},
        {"s/2x8x8/1x8x8/", 2, "two rows for gemm 1x8x8"},
        {"s/\\(rounds_us\": .[0-9.]*\\)[^]]*/\\1/", 3, "too few rounds"},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        char line[256];
        snprintf(line, sizeof line, "sed '%s' a.json > b.json && rocke-tune compare a.json b.json", cases[index].edit);
        assert_prints(line, cases[index].code, cases[index].message);
    }
}

/* Released files must open in every later release, so this text never changes. */
static void format_1_opens_whole(void **state) {
    (void)state;
    static const char text[] =
        "{\"format\": 1, \"kind\": \"bench\", \"units\": 2, \"device\": \"A CPU\", \"arch\": \"x86-64-v3\", "
        "\"cache_mode\": \"cold\", \"version\": \"0.1.0\", \"peer\": \"A BLAS\", \"rows\": [\n"
        "{\"family\": \"mine\", \"width\": 3, \"params\": {\"kernel\": \"own\"}, \"split_k\": 1, \"name\": \"mine 3\", "
        "\"class\": \"decode\", \"source\": \"tuned\", \"calls\": 7, \"flops\": 6.0, \"bytes\": 24.0, \"correct\": "
        "true, "
        "\"object_hash\": \"00000000000000ff\", \"time_us\": 2.0, \"rounds_us\": [1.5, 2.0, 9.0], \"peer_us\": 4.0, "
        "\"peer_rounds_us\": [4.0]}\n]}\n";
    struct rk_bench bench = {0};
    struct rk_text written = {0};
    rocke_error error;
    assert_ok(rk_bench_read(&bench, test_write("1.json", text), &error), error);
    assert_ok(rk_file_read(save(&bench, "again.json"), 4096, &written, &error), error);
    assert_string_equal(written.data, text);
    rk_text_free(&written);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(few_false_alarms_and_few_misses),
        cmocka_unit_test(a_noisy_cpu_is_inconclusive),
        cmocka_unit_test(falling_behind_the_vendor_is_a_regression),
        cmocka_unit_test(the_gate_cannot_pass_by_knowing_nothing),
        cmocka_unit_test(drift_is_told_from_a_slowdown_of_everything),
        cmocka_unit_test(the_command_reports_in_every_form),
        cmocka_unit_test(other_devices_and_damaged_files_are_refused),
        cmocka_unit_test(format_1_opens_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

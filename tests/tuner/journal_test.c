/* Journals: what is written reads back, the stored format stays readable, and damage costs only the damaged line. */
#include "kernels/gemm/gemm.h"
#include "kernels/source.h"
#include "tests/support/testing.h"
#include "tuner/journal/history.h"
#include "tuner/journal/journal.h"

#include <string.h>

/* Format 1, written by hand: every later release must read it. */
static const char stored[] =
    "{\"kind\":\"run\",\"format\":1,\"arch\":\"gfx942\",\"units\":304,\"device\":\"Made "
    "up\",\"started_ms\":5,\"shard\":2,\"shard_count\":3}\n"
    "{\"kind\":\"problem\",\"id\":7,\"family\":\"gemm\",\"fields\":{\"m\":1,\"n\":2,\"k\":3,\"dtype\":\"bf16\"}}\n"
    "{\"kind\":\"candidate\",\"id\":0,\"family\":\"gemm\",\"params\":{\"kernel\":\"general\"},\"source_hash\":"
    "\"00000000000000ab\",\"compiler\":\"c\"}\n"
    "{\"kind\":\"rejected\",\"problem\":7,\"reason\":\"fits\",\"count\":12}\n"
    "{\"kind\":\"time\",\"problem\":7,\"candidate\":0,\"stage\":\"sweep\",\"time_us\":2.5,\"new_in_a_later_release\":[]"
    "}\n"
    "{\"kind\":\"failure\",\"problem\":7,\"candidate\":0,\"reason\":\"hung\"}\n"
    "{\"kind\":\"verdict\",\"problem\":7,\"candidate\":0,\"time_us\":2,\"peer\":\"p\",\"clock_mhz\":2100}\n"
    "{\"kind\":\"end\"}\n";

static bool describe(const struct rk_journal_record *record, void *text, rocke_error *error) {
    (void)error;
    rk_text_printf(text, "%d %d/%d", (int)record->kind, record->run->shard, record->run->shard_count);
    if (record->problem)
        rk_text_printf(text, " k=%d", (int)record->problem->value[GEMM_K]);
    if (record->candidate)
        rk_text_printf(text, " %s %x", record->candidate->config.kernel->name,
                       (unsigned)record->candidate->source_hash);
    rk_text_printf(text, " %d %g %s %s %d %d\n", (int)record->stage, record->time_us,
                   record->reason ? record->reason : "-", record->detail ? record->detail : "-", (int)record->count,
                   record->conditions.clock_mhz);
    return true;
}

static struct rk_text read_all(const char *folder) {
    struct rk_text text = {0};
    rocke_error error;
    rk_text_append(&text, "", 0);
    assert_ok(rk_journal_read(folder, NULL, describe, &text, &error), error);
    return text;
}

static const char *store(const char *bytes, size_t length) {
    static const char *folder, *file;
    if (!folder) {
        folder = test_path("stored");
        file = test_path("stored/journals/1.jsonl");
        assert_true(rk_folder_make(test_path("stored/journals"), NULL));
    }
    assert_true(rk_file_replace(file, bytes, length, false, NULL));
    return folder;
}

static const char described[] =
    "2 2/3 k=3 0 0 fits - 12 0\n0 2/3 k=3 general ab 1 2.5 - - 0 0\n1 2/3 k=3 general ab 0 0 hung - 0 0\n"
    "3 2/3 k=3 general ab 2 2 - - 0 2100\n4 2/3 0 0 - - 0 0\n";

static void format_1_reads_and_a_newer_one_is_refused(void **state) {
    (void)state;
    struct rk_text text = read_all(store(stored, strlen(stored)));
    assert_string_equal(text.data, described);
    static const char newer[] = "{\"kind\":\"run\",\"format\":2}\n";
    rocke_error error;
    assert_false(rk_journal_read(store(newer, strlen(newer)), NULL, describe, &text, &error));
    assert_contains(error.message, "1.jsonl: has format 2");
    rk_text_free(&text);
}

static void a_journal_cut_anywhere_gives_its_whole_lines(void **state) {
    (void)state;
    for (size_t length = 0, closed = 0; length < sizeof stored; length++) {
        closed += length > 0 && stored[length - 1] == '}' && stored[length] == '\n';
        struct rk_text text = read_all(store(stored, length));
        size_t records = 0;
        for (const char *at = text.data; *at; at++)
            records += *at == '\n';
        assert_int_equal(records, closed > 3 ? closed - 3 : 0);
        assert_memory_equal(text.data, described, text.length);
        rk_text_free(&text);
    }
}

static void a_damaged_record_costs_only_itself(void **state) {
    (void)state;
    uint64_t seed = 11;
    const char *line = strstr(stored, "{\"kind\":\"time\""), *end = strchr(line, '\n');
    for (int trial = 0; trial < (test_is_full() ? 20000 : 300); trial++) {
        char damaged[sizeof stored];
        memcpy(damaged, stored, sizeof stored);
        bool anywhere = trial % 2; /* Then all that is asked is that the reader survives. */
        for (int hit = 0; hit <= trial % 3; hit++)
            damaged[anywhere ? test_random_in(&seed, 0, sizeof stored - 2)
                             : test_random_in(&seed, line - stored, end - stored - 1)] =
                "\0\n\"{}:,-1e\xff"[test_random_in(&seed, 0, 10)];
        struct rk_text text = {0};
        rk_journal_read(store(damaged, strlen(stored)), NULL, describe, &text, NULL);
        if (!anywhere)
            assert_contains(text.data, strstr(described, "1 2/3"));
        rk_text_free(&text);
    }
}

static void a_changed_kernel_outdates_its_own_records_and_no_others(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        struct rk_journal_run run = {{rk_arch_find(*arch), 8}, .device = "Made up", .started_ms = 1};
        struct rk_problem mixed = test_problem("gemm", "{'m': 1, 'n': 1, 'k': 1, 'dtype': 'bf16'}");
        struct rk_problem pure = test_problem("gemm", "{'m': 2, 'n': 1, 'k': 1, 'dtype': 'bf16'}");
        struct rk_journal_candidate current = {.config.kernel = rk_gemm.general, .compiler = "c"}, outdated = current;
        rocke_error error;
        current.source_hash = rk_source_hash(&pure, &current.config, run.target.arch);
        outdated.source_hash = current.source_hash + 1;
        const struct rk_journal_record records[] = {
            {RK_JOURNAL_FAILURE, NULL, &mixed, &outdated, .reason = "compile", .detail = "cut in a \xc3"},
            {RK_JOURNAL_TIME, NULL, &mixed, &current, .time_us = 3},
            {RK_JOURNAL_VERDICT, NULL, &mixed, &current, .time_us = 3},
            {RK_JOURNAL_TIME, NULL, &pure, &current, .time_us = 4},
            {RK_JOURNAL_VERDICT, NULL, &pure, &current, .time_us = 4.5}};
        struct rk_journal *journal = rk_journal_open(test_path("%s", *arch), &run, &error);
        for (int index = 0; index < RK_COUNT(records); index++)
            assert_ok(journal && rk_journal_append(journal, &records[index], &error), error);
        rk_journal_close(journal);

        struct rk_history history = {0};
        assert_ok(rk_history_read(&history, test_path("%s", *arch), &rk_gemm, &run, "c", &error), error);
        const struct rk_problem_history *past = rk_history_find(&history, &mixed);
        assert_true(past && !past->decision && past->times.count == 1 && past->times.items[0].time_us == 3);
        past = rk_history_find(&history, &pure);
        assert_true(past && past->decision && past->decision->record.time_us == 4.5);
        rk_history_free(&history);
        struct rk_text text = read_all(test_path("%s", *arch));
        assert_contains(text.data, "compile cut in a ?");
        rk_text_free(&text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(format_1_reads_and_a_newer_one_is_refused),
        cmocka_unit_test(a_journal_cut_anywhere_gives_its_whole_lines),
        cmocka_unit_test(a_damaged_record_costs_only_itself),
        cmocka_unit_test(a_changed_kernel_outdates_its_own_records_and_no_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

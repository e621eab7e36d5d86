/* A comparison for a terminal, for a pull request, for a CI server and for a script. */
#include "tuner/bench/compare.h"
#include "tuner/text/json.h"
#include "tuner/text/markup.h"

#include <math.h>
#include <string.h>

/* GitHub refuses a comment of more than 65,536 characters. */
enum { MARKDOWN_BYTES = 60000 };

enum cell { CELL_VERDICT, CELL_PROBLEM, CELL_BASE, CELL_NEW, CELL_CHANGE, CELL_INTERVAL, CELL_DETAIL, CELL_COUNT };
static const char *const headings[CELL_COUNT] = {"verdict", "problem",      "base us", "new us",
                                                 "change",  "90% interval", "detail"};

struct cells {
    char text[CELL_COUNT][1100];
};

typedef void appender(struct rk_text *text, const char *plain);

static void append_plain(struct rk_text *text, const char *plain) {
    rk_text_printf(text, "%s", plain);
}

static const struct rk_bench_row *either(const struct rk_compared_row *row) {
    return row->latest ? row->latest : row->base;
}

static void fill_cells(const struct rk_compared_row *row, struct cells *cells) {
    const size_t size = sizeof *cells->text;
    const char *why = row->judgement == RK_ROW_WRONG                         ? row->latest->failure
                      : row->why                                             ? row->why
                      : row->judgement == RK_ROW_INCONCLUSIVE && !row->timed ? "too few rounds"
                      : row->judgement == RK_ROW_NEW && row->base            ? "wrong in the base"
                                                                             : "";
    snprintf(cells->text[CELL_VERDICT], size, "%s", rk_judgement_names[row->judgement]);
    snprintf(cells->text[CELL_PROBLEM], size, "%s", either(row)->name);
    snprintf(cells->text[CELL_BASE], size, row->base_us > 0 ? "%.2f" : "-", row->base_us);
    snprintf(cells->text[CELL_NEW], size, row->latest_us > 0 ? "%.2f" : "-", row->latest_us);
    snprintf(cells->text[CELL_CHANGE], size, row->timed ? "%+.1f%%" : "-", 100 * row->change);
    snprintf(cells->text[CELL_INTERVAL], size, row->timed ? "%+.1f to %+.1f" : "-", 100 * row->low, 100 * row->high);
    snprintf(cells->text[CELL_DETAIL], size, "%s%s%s", why, *why && *row->changes ? "; " : "", row->changes);
}

static const char *outcome_of(const struct rk_comparison *comparison) {
    if (comparison->refusal.status)
        return "not comparable";
    if (rk_comparison_failures(comparison))
        return "failed";
    return comparison->doubt ? "inconclusive" : "passed";
}

/* Why the gate can neither pass nor fail; NULL if it can. */
static const char *reason_of(const struct rk_comparison *comparison) {
    return comparison->refusal.status           ? comparison->refusal.message
           : rk_comparison_failures(comparison) ? NULL
                                                : comparison->doubt;
}

static void append_counts(const struct rk_comparison *comparison, struct rk_text *text) {
    rk_text_printf(text, "%s", outcome_of(comparison));
    const char *gap = ": ";
    for (int judgement = 0; judgement < RK_JUDGEMENT_COUNT; judgement++)
        if (comparison->counts[judgement]) {
            rk_text_printf(text, "%s%d %s", gap, comparison->counts[judgement], rk_judgement_names[judgement]);
            gap = ", ";
        }
}

/* A line for each thing that a reader should know of the two runs. */
static void append_context(const struct rk_comparison *comparison, const char *bullet, appender *append,
                           struct rk_text *text) {
    const struct rk_bench *runs[] = {comparison->base, comparison->latest};
    rk_text_printf(text, "%s", bullet);
    append(text, comparison->refusal.status ? comparison->refusal.message : runs[1]->device_name);
    if (!comparison->refusal.status)
        rk_text_printf(text, "; threshold %g%%; geometric mean of the changes %+.1f%%", 100 * comparison->threshold,
                       100 * comparison->change);
    for (int index = 0; index < comparison->difference_count; index++) {
        const struct rk_difference *difference = &comparison->differences[index];
        rk_text_printf(text, "\n%s%s was ", bullet, difference->what);
        append(text, *difference->base ? difference->base : "not recorded");
        rk_text_printf(text, " and is ");
        append(text, *difference->latest ? difference->latest : "not recorded");
    }
    for (int run = 0; run < 2; run++)
        if (*runs[run]->disturbed) {
            rk_text_printf(text, "\n%sThe %s run was disturbed: ", bullet, run ? "new" : "base");
            append(text, runs[run]->disturbed);
        }
    if (comparison->doubt)
        rk_text_printf(text, "\n%sIn doubt: %s.", bullet, comparison->doubt);
    if (comparison->noisy)
        rk_text_printf(text, "\n%sThe machine is noisy, so only large changes can be judged.", bullet);
    if (fabs(comparison->drift) > comparison->threshold / 2)
        rk_text_printf(text, "\n%sUnchanged code moved by %+.1f%%, which is put down to the machine.", bullet,
                       100 * comparison->drift);
    rk_text_printf(text, "\n");
}

void rk_comparison_to_cells(const struct rk_comparison *comparison, struct rk_text *summary, struct rk_text *text) {
    append_context(comparison, "", append_plain, summary);
    append_counts(comparison, summary);
    for (int cell = 0; cell < CELL_COUNT; cell++)
        rk_text_printf(text, "%s%c", headings[cell], cell == CELL_DETAIL ? '\n' : '\t');
    /* The failures come last, where a terminal leaves them in sight. */
    for (size_t index = comparison->rows.count; index-- > 0;) {
        struct cells cells;
        fill_cells(&comparison->rows.items[index], &cells);
        for (int cell = 0; cell < CELL_DETAIL + (*cells.text[CELL_DETAIL] != '\0'); cell++)
            rk_text_printf(text, "%s%s", cell ? "\t" : "", cells.text[cell]);
        rk_text_printf(text, "\n");
    }
}

static bool stands_out(const struct rk_compared_row *row) {
    return row->judgement != RK_ROW_SAME && row->judgement != RK_ROW_INCONCLUSIVE;
}

static void append_markdown_table(const struct rk_comparison *comparison, bool notable, struct rk_text *text) {
    for (int cell = 0; cell < CELL_COUNT; cell++)
        rk_text_printf(text, "%s| %s ", cell ? "" : "\n", headings[cell]);
    rk_text_printf(text, "|\n|---|---|--:|--:|--:|--:|---|\n");
    size_t left_out = 0;
    for (size_t index = 0; index < comparison->rows.count; index++) {
        if (stands_out(&comparison->rows.items[index]) != notable)
            continue;
        if (text->length > MARKDOWN_BYTES) {
            left_out++;
            continue;
        }
        struct cells cells;
        fill_cells(&comparison->rows.items[index], &cells);
        for (int cell = 0; cell < CELL_COUNT; cell++) {
            rk_text_printf(text, "| ");
            rk_append_markdown(text, cells.text[cell]);
            rk_text_printf(text, cell == CELL_DETAIL ? " |\n" : " ");
        }
    }
    if (left_out)
        rk_text_printf(text, "\n%zu more rows are left out.\n", left_out);
}

void rk_comparison_to_markdown(const struct rk_comparison *comparison, struct rk_text *text) {
    rk_text_printf(text, "### Kernel benchmarks ");
    append_counts(comparison, text);
    rk_text_printf(text, "\n\n");
    append_context(comparison, "- ", rk_append_markdown, text);
    int others = comparison->counts[RK_ROW_SAME] + comparison->counts[RK_ROW_INCONCLUSIVE];
    if (comparison->rows.count > (size_t)others)
        append_markdown_table(comparison, true, text);
    if (!others)
        return;
    rk_text_printf(text, "\n<details><summary>Same or inconclusive: %d</summary>\n", others);
    append_markdown_table(comparison, false, text);
    rk_text_printf(text, "\n</details>\n");
}

static void append_test_case(const struct rk_compared_row *row, struct rk_text *text) {
    struct cells cells;
    fill_cells(row, &cells);
    rk_text_printf(text, "<testcase classname=\"rocke-tune\" name=\"");
    rk_append_xml(text, cells.text[CELL_PROBLEM]);
    rk_text_printf(text, "\" time=\"%.9f\">", 1e-6 * row->latest_us);
    struct rk_text message = {0};
    rk_text_printf(&message, "%s: %s us to %s us", cells.text[CELL_VERDICT], cells.text[CELL_BASE],
                   cells.text[CELL_NEW]);
    rk_text_printf(&message, "%s%s", row->timed ? ", " : "", row->timed ? cells.text[CELL_CHANGE] : "");
    rk_text_printf(&message, "%s%s", *cells.text[CELL_DETAIL] ? "; " : "", cells.text[CELL_DETAIL]);
    const char *element = row->judgement <= RK_ROW_SLOWER         ? "failure"
                          : row->judgement == RK_ROW_INCONCLUSIVE ? "skipped"
                                                                  : NULL;
    rk_text_printf(text, element ? "<%s message=\"" : "<system-out>", element);
    rk_append_xml(text, message.failed ? "" : message.data);
    rk_text_printf(text, element ? "\"/></testcase>\n" : "</system-out></testcase>\n");
    rk_text_free(&message);
}

void rk_comparison_to_junit(const struct rk_comparison *comparison, struct rk_text *text) {
    bool refused = reason_of(comparison);
    rk_text_printf(text,
                   "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n<testsuite name=\"rocke-tune compare\" "
                   "tests=\"%zu\" failures=\"%d\" errors=\"%d\" skipped=\"%d\">\n",
                   comparison->rows.count + refused, rk_comparison_failures(comparison), refused,
                   comparison->counts[RK_ROW_INCONCLUSIVE]);
    for (size_t index = 0; index < comparison->rows.count; index++)
        append_test_case(&comparison->rows.items[index], text);
    if (refused) {
        rk_text_printf(text, "<testcase classname=\"rocke-tune\" name=\"comparable\"><error message=\"");
        rk_append_xml(text, reason_of(comparison));
        rk_text_printf(text, "\"/></testcase>\n");
    }
    rk_text_printf(text, "<system-out>");
    append_context(comparison, "", rk_append_xml, text);
    rk_text_printf(text, "</system-out>\n</testsuite>\n</testsuites>\n");
}

static json_t *real_if(bool known, double value) {
    return known ? json_real(value) : json_null();
}

static json_t *row_to_json(const struct rk_compared_row *row) {
    json_t *object = json_copy(either(row)->record);
    json_t *rest =
        json_pack("{ss ss so so so so so ss ss* ss*}", "name", either(row)->name, "verdict",
                  rk_judgement_names[row->judgement], "base_us", real_if(row->base_us > 0, row->base_us), "new_us",
                  real_if(row->latest_us > 0, row->latest_us), "change", real_if(row->timed, row->change), "low",
                  real_if(row->timed, row->low), "high", real_if(row->timed, row->high), "changed", row->changes,
                  "failure", row->judgement == RK_ROW_WRONG ? row->latest->failure : NULL, "reason", row->why);
    return rk_json_if(json_object_update_new(object, rest) == 0, object);
}

json_t *rk_comparison_to_json(const struct rk_comparison *comparison) {
    json_t *json = json_pack("{ss ss* sf sf sf sb s{} s[] s[]}", "outcome", outcome_of(comparison), "reason",
                             reason_of(comparison), "threshold", comparison->threshold, "change", comparison->change,
                             "drift", comparison->drift, "noisy", comparison->noisy, "counts", "differences", "rows");
    int failed = !json;
    for (int index = 0; index < RK_JUDGEMENT_COUNT; index++)
        failed |= json_object_set_new(json_object_get(json, "counts"), rk_judgement_names[index],
                                      json_integer(comparison->counts[index]));
    for (int index = 0; index < comparison->difference_count; index++) {
        const struct rk_difference *item = &comparison->differences[index];
        failed |=
            json_array_append_new(json_object_get(json, "differences"),
                                  json_pack("{ss ss ss}", "what", item->what, "base", item->base, "new", item->latest));
    }
    for (size_t index = 0; index < comparison->rows.count; index++)
        failed |= json_array_append_new(json_object_get(json, "rows"), row_to_json(&comparison->rows.items[index]));
    return rk_json_if(!failed, json);
}

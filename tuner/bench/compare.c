/* Checks that two runs are comparable, pairs their rows, and says what differs between them. */
#include "tuner/bench/compare.h"
#include "core/base/hash.h"
#include "core/base/map.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "tuner/text/markup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const rk_judgement_names[RK_JUDGEMENT_COUNT] = {"wrong",        "missing", "untuned", "slower",
                                                            "inconclusive", "faster",  "new",     "same"};

static bool check_comparable(const struct rk_bench *base, const struct rk_bench *latest, rocke_error *refusal) {
    const struct rk_difference fixed[] = {{"device", base->device_name, latest->device_name},
                                          {"arch", base->arch, latest->arch},
                                          {"cache mode", base->cache_mode, latest->cache_mode}};
    for (const struct rk_difference *item = fixed; item < fixed + RK_COUNT(fixed); item++)
        if (strcmp(item->base, item->latest) != 0)
            return rk_fail(refusal, ROCKE_UNAVAILABLE, "the runs are not comparable: the %s was '%s' and is '%s'",
                           item->what, item->base, item->latest);
    if (base->units != latest->units)
        return rk_fail(refusal, ROCKE_UNAVAILABLE, "the runs are not comparable: the device had %d units and has %d",
                       base->units, latest->units);
    return base->rows.count || rk_fail(refusal, ROCKE_UNAVAILABLE, "the runs are not comparable: the base has no rows");
}

static void list_differences(struct rk_comparison *comparison) {
    const struct rk_bench *base = comparison->base, *latest = comparison->latest;
    const struct rk_difference shown[] = {
        {"rocke-tune", base->version, latest->version}, {"runtime", base->runtime, latest->runtime},
        {"compiler", base->compiler, latest->compiler}, {"peer", base->peer, latest->peer},
        {"target", base->target_id, latest->target_id},
    };
    for (const struct rk_difference *item = shown; item < shown + RK_COUNT(shown); item++)
        if (strcmp(item->base, item->latest) != 0)
            comparison->differences[comparison->difference_count++] = *item;
}

static void append_value(struct rk_text *text, const json_t *value) {
    if (json_is_number(value))
        rk_text_printf(text, "%.15g", json_number_value(value));
    else
        rk_text_printf(text, "%s", json_is_string(value) ? json_string_value(value) : "none");
}

static void append_change(struct rk_text *text, const char *name, const json_t *was, const json_t *is) {
    if ((!was && !is) || json_equal(was, is))
        return;
    rk_text_printf(text, "%s%s ", text->length ? ", " : "", name);
    append_value(text, was);
    rk_text_printf(text, " -> ");
    append_value(text, is);
}

static bool describe_changes(struct rk_compared_row *row) {
    json_t *was = json_object_get(row->base->record, "params"), *is = json_object_get(row->latest->record, "params");
    struct rk_text text = {0};
    if (strcmp(row->base->source, row->latest->source) != 0)
        rk_text_printf(&text, "%s -> %s", row->base->source, row->latest->source);
    const char *name;
    const json_t *value;
    /* Two kernels' parameters have nothing to do with one another. */
    if (!json_equal(json_object_get(was, "kernel"), json_object_get(is, "kernel"))) {
        append_change(&text, "kernel", json_object_get(was, "kernel"), json_object_get(is, "kernel"));
    } else {
        json_object_foreach(was, name, value)
            append_change(&text, name, value, json_object_get(is, name));
        json_object_foreach(is, name, value)
            append_change(&text, name, NULL, json_object_get(was, name) ? NULL : value);
    }
    append_change(&text, "split_k", json_object_get(row->base->record, "split_k"),
                  json_object_get(row->latest->record, "split_k"));
    if (!text.length && row->base->object_hash != row->latest->object_hash)
        rk_text_printf(&text, "other code, same parameters");
    rk_copy_string(row->changes, rk_text_string(&text));
    rk_make_printable(row->changes);
    bool described = !text.failed;
    rk_text_free(&text);
    return described;
}

/* Adds one run's rows; `index` leads from a name to its compared row. */
static bool pair_rows(struct rk_comparison *comparison, bool latest, struct rk_map *index, rocke_error *error) {
    const struct rk_bench *bench = latest ? comparison->latest : comparison->base;
    for (size_t at = 0; at < bench->rows.count; at++) {
        const struct rk_bench_row *row = &bench->rows.items[at];
        uint64_t key = rk_hash_string(row->name, 0);
        int64_t found = rk_map_get(index, key);
        struct rk_compared_row *pair = found < 0 ? rk_array_add(&comparison->rows) : &comparison->rows.items[found];
        if (!pair || (found < 0 && !rk_map_set(index, key, (int64_t)comparison->rows.count - 1)))
            return rk_out_of_memory(error);
        const struct rk_bench_row **side = latest ? &pair->latest : &pair->base;
        if (*side)
            return rk_fail(error, ROCKE_BAD_INPUT, "the %s file has two rows for %s", latest ? "new" : "base",
                           row->name);
        *side = row;
        if (pair->base && pair->latest && !describe_changes(pair))
            return rk_out_of_memory(error);
    }
    return true;
}

static enum rk_judgement judge_without_times(const struct rk_compared_row *row) {
    if (!row->latest)
        return RK_ROW_MISSING;
    if (!row->latest->correct)
        return RK_ROW_WRONG;
    return row->base && row->base->correct ? RK_ROW_INCONCLUSIVE : RK_ROW_NEW;
}

static bool ran(const struct rk_bench_row *row, const char *source) {
    return row && strcmp(row->source, source) == 0;
}

/* Catches rows that are in the tables but did not run their tuned kernel. If one file does not say which rows its
 * tables held, the other file's answer is used. */
static void judge_sources(struct rk_comparison *comparison, struct rk_compared_row *row) {
    const struct rk_bench_row *base = row->base, *latest = row->latest;
    if (row->judgement <= RK_ROW_MISSING)
        return;
    enum rk_in_table held = latest->in_table || !base ? latest->in_table : base->in_table;
    enum rk_in_table was_held = base && base->in_table ? base->in_table : held;
    if ((held == RK_IN_TABLE || ran(base, "tuned")) && (ran(latest, "fallback") || ran(latest, "model"))) {
        row->judgement = RK_ROW_UNTUNED;
        row->why = ran(latest, "fallback") ? "it was tuned, but ran on the general kernel"
                                           : "it was tuned, but ran on the model's choice";
    } else if ((ran(base, "fallback") && was_held != RK_NOT_IN_TABLE) || (ran(latest, "fallback") && !held)) {
        row->judgement = row->judgement == RK_ROW_SLOWER ? RK_ROW_SLOWER : RK_ROW_INCONCLUSIVE;
        row->why = ran(base, "fallback") ? "the base ran on the general kernel" : "it ran on the general kernel";
        comparison->doubt = "rows that the tables may hold ran on the general kernel; make that bench file anew";
    }
}

static const char *find_doubt(const struct rk_comparison *comparison) {
    const int *counts = comparison->counts;
    int judged = counts[RK_ROW_SLOWER] + counts[RK_ROW_FASTER] + counts[RK_ROW_SAME];
    if (counts[RK_ROW_INCONCLUSIVE] > judged)
        return "most rows are inconclusive; more --rounds, --peer or a quieter machine helps";
    if (rk_comparison_failures(comparison))
        return NULL;
    if (!judged)
        return "no row could be compared";
    return comparison->change > comparison->threshold ? "the rows are slower on the whole, though none certainly"
                                                      : NULL;
}

static int compare_rows(const void *left, const void *right) {
    const struct rk_compared_row *a = left, *b = right;
    if (a->judgement != b->judgement)
        return (int)a->judgement - (int)b->judgement;
    if (fabs(a->change) != fabs(b->change))
        return fabs(a->change) > fabs(b->change) ? -1 : 1;
    return strverscmp((a->base ? a->base : a->latest)->name, (b->base ? b->base : b->latest)->name);
}

bool rk_compare(const struct rk_bench *base, const struct rk_bench *latest, double threshold,
                struct rk_comparison *comparison, rocke_error *error) {
    *comparison = (struct rk_comparison){.base = base, .latest = latest, .threshold = threshold};
    list_differences(comparison);
    if (!check_comparable(base, latest, &comparison->refusal))
        return true;
    struct rk_map index = {0};
    bool paired = pair_rows(comparison, false, &index, error) && pair_rows(comparison, true, &index, error);
    rk_map_free(&index);
    if (!paired)
        return false;
    for (size_t at = 0; at < comparison->rows.count; at++)
        comparison->rows.items[at].judgement = judge_without_times(&comparison->rows.items[at]);
    if (!rk_judge_times(comparison))
        return rk_out_of_memory(error);
    for (size_t at = 0; at < comparison->rows.count; at++) {
        judge_sources(comparison, &comparison->rows.items[at]);
        comparison->counts[comparison->rows.items[at].judgement]++;
    }
    if (!comparison->doubt)
        comparison->doubt = find_doubt(comparison);
    qsort(comparison->rows.items, comparison->rows.count, sizeof *comparison->rows.items, compare_rows);
    return true;
}

void rk_comparison_free(struct rk_comparison *comparison) {
    free(comparison->rows.items);
    *comparison = (struct rk_comparison){0};
}

/* A workload's lists: problems with their repeats merged, skipped entries by reason, and notes. */
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "tuner/text/markup.h"
#include "tuner/workload/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Reasons and notes quote the input, so a damaged file could otherwise have as many as it has lines. */
enum { MAX_REASONS = 100, MAX_NOTES = 100, MAX_MARKS_BYTES = 1024 };

const char *rk_workload_copy_text(struct rk_workload *workload, const char *text) {
    if (!text || !*text)
        return "";
    char **copy = rk_array_add(&workload->texts);
    if (!copy || !(*copy = strdup(text))) {
        workload->failed = true;
        return "";
    }
    rk_make_printable(*copy);
    return *copy;
}

void rk_workload_count(int64_t *total, int64_t calls) {
    *total = rk_min(*total + calls, RK_MAX_CALLS);
}

static uint64_t key_of(const struct rk_workload_entry *entry) {
    return rk_hash(&entry->problem, sizeof entry->problem, entry->fp8_unstated);
}

static bool has_mark(const char *marks, const char *mark) {
    size_t length = strlen(mark);
    for (const char *at = marks; (at = strstr(at, mark)); at++)
        if ((at == marks || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

static bool merge_marks(struct rk_workload *workload, struct rk_workload_entry *entry, const char *marks,
                        rocke_error *error) {
    if (!marks || !*marks)
        return true;
    char *words = strdup(marks), *rest = words;
    if (!words)
        return rk_out_of_memory(error);
    rk_make_printable(words);
    struct rk_text merged = {0};
    rk_text_printf(&merged, "%s", entry->marks);
    for (const char *mark; !merged.failed && merged.length <= MAX_MARKS_BYTES && (mark = strsep(&rest, " ,;|"));)
        if (*mark && !has_mark(merged.data, mark))
            rk_text_printf(&merged, "%s%s", merged.length ? " " : "", mark);
    workload->failed |= merged.failed;
    if (merged.length > strlen(entry->marks))
        entry->marks = rk_workload_copy_text(workload, merged.data);
    free(words);
    rk_text_free(&merged);
    return strlen(entry->marks) <= MAX_MARKS_BYTES ||
           rk_fail(error, ROCKE_BAD_INPUT, "a problem's marks pass the limit of %d bytes", MAX_MARKS_BYTES);
}

struct rk_workload_entry *rk_workload_find(const struct rk_workload *workload, const struct rk_workload_entry *entry) {
    int64_t index = rk_map_get(&workload->index, key_of(entry));
    return index < 0 ? NULL : &workload->entries.items[index];
}

static struct rk_workload_entry *insert(struct rk_workload *workload, const struct rk_workload_entry *entry) {
    struct rk_workload_entry *added = rk_array_add(&workload->entries);
    if (!added)
        return NULL;
    *added = *entry;
    added->calls = 0;
    memset(&added->passes, 0, sizeof added->passes);
    added->marks = added->label = "";
    added->origin = rk_workload_copy_text(workload, entry->origin);
    return rk_map_set(&workload->index, key_of(entry), added - workload->entries.items) ? added : NULL;
}

static bool add_pass(struct rk_workload_entry *entry, struct rk_pass pass) {
    for (size_t index = 0; index < entry->passes.count; index++)
        if (entry->passes.items[index].tokens == pass.tokens) {
            rk_workload_count(&entry->passes.items[index].calls, pass.calls);
            return true;
        }
    return rk_array_append(&entry->passes, NULL, pass);
}

bool rk_workload_add(struct rk_workload *workload, const struct rk_workload_entry *entry, rocke_error *error) {
    struct rk_workload_entry *kept = rk_workload_find(workload, entry);
    if (!kept && workload->entries.count == RK_WORKLOAD_MAX_PROBLEMS)
        return rk_fail(error, ROCKE_BAD_INPUT, "more than the limit of %d distinct problems", RK_WORKLOAD_MAX_PROBLEMS);
    if (!kept && !(kept = insert(workload, entry)))
        return rk_out_of_memory(error);
    if (kept->is_uncalled && !entry->is_uncalled)
        kept->calls = 0;
    if (!kept->calls || !entry->is_uncalled)
        rk_workload_count(&kept->calls, entry->is_uncalled ? 1 : rk_max(entry->calls, 1));
    kept->is_uncalled &= entry->is_uncalled;
    if (entry->range_from && (!kept->range_from || entry->range_from < kept->range_from))
        kept->range_from = entry->range_from;
    kept->not_for_kinds &= entry->not_for_kinds;
    for (size_t index = 0; index < entry->passes.count; index++)
        workload->failed |= !add_pass(kept, entry->passes.items[index]);
    if (!*kept->label)
        kept->label = rk_workload_copy_text(workload, entry->label);
    return merge_marks(workload, kept, entry->marks, error) && (!workload->failed || rk_out_of_memory(error));
}

struct rk_workload_skip *rk_workload_skip_for(struct rk_workload *workload, const char *reason, const char *name,
                                              int64_t line) {
    for (size_t index = 0; index < workload->skips.count; index++)
        if (index == MAX_REASONS || strcmp(workload->skips.items[index].reason, reason) == 0)
            return &workload->skips.items[index];
    struct rk_workload_skip *skip = rk_array_add(&workload->skips);
    if (!skip)
        return NULL;
    char origin[RK_ORIGIN_TEXT];
    skip->reason = rk_workload_copy_text(workload, workload->skips.count > MAX_REASONS ? "further reasons" : reason);
    skip->origin = rk_workload_copy_text(workload, rk_workload_origin(name, line, origin));
    return workload->failed ? NULL : skip;
}

char *rk_workload_origin(const char *name, int64_t line, char origin[RK_ORIGIN_TEXT]) {
    snprintf(origin, RK_ORIGIN_TEXT, line ? "%.1000s:%" PRId64 : "%.1000s", name, line);
    return origin;
}

bool rk_workload_note(struct rk_workload *workload, const char *note) {
    for (size_t index = 0; index < workload->notes.count; index++)
        if (index == MAX_NOTES || strcmp(workload->notes.items[index], note) == 0)
            return true;
    note = rk_workload_copy_text(workload, workload->notes.count == MAX_NOTES ? "Further notes are left out." : note);
    return !workload->failed && rk_array_append(&workload->notes, NULL, note);
}

static const char *entries_word(int64_t count) {
    return count == 1 ? "entry" : "entries";
}

void rk_workload_print_notes(const struct rk_workload *workload, FILE *file) {
    for (size_t index = 0; index < workload->sources.count; index++) {
        const struct rk_workload_source *source = &workload->sources.items[index];
        if (!source->column_major && !source->other_lines)
            continue;
        fprintf(file, "%s: %s, %" PRId64 " %s", source->name, source->format, source->entries,
                entries_word(source->entries));
        if (source->other_lines)
            fprintf(file, "; other lines passed over: %" PRId64, source->other_lines);
        fputs(source->column_major ? "; converted from column-major (M is the logged n, N the logged m, and A and B "
                                     "swap).\n"
                                   : ".\n",
              file);
    }
    for (size_t index = 0; index < workload->notes.count; index++)
        fprintf(file, "%s\n", workload->notes.items[index]);
    for (size_t index = 0; index < workload->skips.count; index++) {
        const struct rk_workload_skip *skip = &workload->skips.items[index];
        fprintf(file, "Skipped %" PRId64 " %s (calls: %" PRId64 "), first at %s: %s\n", skip->entries,
                entries_word(skip->entries), skip->calls, skip->origin, skip->reason);
    }
}

void rk_workload_free(struct rk_workload *workload) {
    for (size_t index = 0; index < workload->texts.count; index++)
        free(workload->texts.items[index]);
    for (size_t index = 0; index < workload->entries.count; index++)
        free(workload->entries.items[index].passes.items);
    free(workload->texts.items);
    free(workload->entries.items);
    free(workload->skips.items);
    free(workload->sources.items);
    free(workload->notes.items);
    rk_map_free(&workload->index);
    *workload = (struct rk_workload){0};
}

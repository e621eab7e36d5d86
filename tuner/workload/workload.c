/* A workload's lists: problems with their repeats merged, skipped entries by reason, and notes. */
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "tuner/markup.h"
#include "tuner/workload/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Reasons and notes quote the input, so a damaged file could otherwise have as many as it has lines. */
enum { MAX_REASONS = 100, MAX_NOTES = 100, MAX_MARKS_BYTES = 1024 };

char *rk_workload_copy_text(const char *text) {
    char *copy = strdup(text ? text : "");
    if (copy && *copy)
        rk_make_printable(copy);
    return copy;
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

static bool merge_marks(struct rk_workload_entry *entry, const char *marks, rocke_error *error) {
    if (!marks || !*marks)
        return true;
    char *words = rk_workload_copy_text(marks), *rest = words;
    struct rk_text merged = {.failed = !words};
    rk_text_printf(&merged, "%s", entry->marks);
    for (const char *mark; !merged.failed && merged.length <= MAX_MARKS_BYTES && (mark = strsep(&rest, " ,;|"));)
        if (*mark && !has_mark(merged.data, mark))
            rk_text_printf(&merged, "%s%s", merged.length ? " " : "", mark);
    free(words);
    if (merged.failed) {
        rk_text_free(&merged);
        return rk_out_of_memory(error);
    }
    free(entry->marks);
    entry->marks = merged.data;
    return merged.length <= MAX_MARKS_BYTES ||
           rk_fail(error, ROCKE_BAD_INPUT, "a problem's marks pass the limit of %d bytes", MAX_MARKS_BYTES);
}

struct rk_workload_entry *rk_workload_find(const struct rk_workload *workload, const struct rk_workload_entry *entry) {
    int64_t index = rk_map_get(&workload->index, key_of(entry));
    return index < 0 ? NULL : &workload->entries.items[index];
}

static struct rk_workload_entry *insert(struct rk_workload *workload, const struct rk_workload_entry *entry) {
    struct rk_workload_entry copy = *entry;
    copy.calls = 0;
    copy.marks = rk_workload_copy_text(NULL);
    copy.label = rk_workload_copy_text(NULL);
    copy.origin = rk_workload_copy_text(entry->origin);
    bool ready = copy.marks && copy.label && copy.origin;
    struct rk_workload_entry *added = ready ? rk_array_add(&workload->entries) : NULL;
    if (!added) {
        free(copy.marks);
        free(copy.label);
        free(copy.origin);
        return NULL;
    }
    *added = copy;
    return rk_map_set(&workload->index, key_of(entry), added - workload->entries.items) ? added : NULL;
}

bool rk_workload_add(struct rk_workload *workload, const struct rk_workload_entry *entry, rocke_error *error) {
    struct rk_workload_entry *kept = rk_workload_find(workload, entry);
    if (!kept && workload->entries.count == RK_WORKLOAD_MAX_PROBLEMS)
        return rk_fail(error, ROCKE_BAD_INPUT, "more than the limit of %d distinct problems", RK_WORKLOAD_MAX_PROBLEMS);
    if (!kept && !(kept = insert(workload, entry)))
        return rk_out_of_memory(error);
    rk_workload_count(&kept->calls, rk_max(entry->calls, 1));
    kept->not_for_kinds &= entry->not_for_kinds;
    if (!*kept->label && entry->label && *entry->label) {
        char *label = rk_workload_copy_text(entry->label);
        if (!label)
            return rk_out_of_memory(error);
        free(kept->label);
        kept->label = label;
    }
    return merge_marks(kept, entry->marks, error);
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
    skip->reason = rk_workload_copy_text(workload->skips.count > MAX_REASONS ? "further reasons" : reason);
    skip->origin = rk_workload_copy_text(rk_workload_origin(name, line, origin));
    if (skip->reason && skip->origin)
        return skip;
    free(skip->reason);
    free(skip->origin);
    workload->skips.count--;
    return NULL;
}

char *rk_workload_origin(const char *name, int64_t line, char origin[RK_ORIGIN_TEXT]) {
    snprintf(origin, RK_ORIGIN_TEXT, line ? "%.1000s:%" PRId64 : "%.1000s", name, line);
    return origin;
}

bool rk_workload_note(struct rk_workload *workload, const char *note) {
    for (size_t index = 0; index < workload->notes.count; index++)
        if (index == MAX_NOTES || strcmp(workload->notes.items[index], note) == 0)
            return true;
    char *copy = rk_workload_copy_text(workload->notes.count == MAX_NOTES ? "Further notes are left out." : note);
    char **item = copy ? rk_array_add(&workload->notes) : NULL;
    if (item)
        *item = copy;
    else
        free(copy);
    return item;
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
    for (size_t index = 0; index < workload->entries.count; index++) {
        free(workload->entries.items[index].marks);
        free(workload->entries.items[index].label);
        free(workload->entries.items[index].origin);
    }
    for (size_t index = 0; index < workload->skips.count; index++) {
        free(workload->skips.items[index].reason);
        free(workload->skips.items[index].origin);
    }
    for (size_t index = 0; index < workload->sources.count; index++)
        free(workload->sources.items[index].name);
    for (size_t index = 0; index < workload->notes.count; index++)
        free(workload->notes.items[index]);
    free(workload->entries.items);
    free(workload->skips.items);
    free(workload->sources.items);
    free(workload->notes.items);
    rk_map_free(&workload->index);
    *workload = (struct rk_workload){0};
}

/* Turns raw entries into problems, and keeps count of what became of each. */
#include "tuner/workload/reader.h"

#include "core/base/numbers.h"
#include "core/series.h"
#include "kernels/registry.h"
#include "tuner/text/markup.h"

#include <string.h>

enum outcome { BUILT, UNTUNABLE, MALFORMED };

const struct rk_field rk_calls_field = {"calls", RK_INTEGER, RK_IN_SHAPE, 1, RK_MAX_CALLS, NULL};
const struct rk_field rk_tokens_field = {"tokens", RK_INTEGER, 0, 1, RK_MAX_MODEL_SIZE, NULL};

static int find_pair(const struct rk_raw_entry *raw, const char *name) {
    int index = 0;
    while (index < raw->count && !rk_same_word(raw->pairs[index].name, name))
        index++;
    return index;
}

void rk_raw_set(struct rk_raw_entry *raw, const char *name, const char *text) {
    int index = text && *text ? find_pair(raw, name) : RK_MAX_PAIRS;
    if (index == RK_MAX_PAIRS)
        return;
    raw->pairs[index] = (struct rk_pair){name, text};
    raw->count += index == raw->count;
}

const char *rk_raw_get(const struct rk_raw_entry *raw, const char *name) {
    int index = find_pair(raw, name);
    return index < raw->count ? raw->pairs[index].text : NULL;
}

/* By our name for it, or by another that people use. */
static const char *get_column(const struct rk_raw_entry *raw, const char *name) {
    const char *text = rk_raw_get(raw, name);
    for (int index = 0; !text && raw->is_handwritten && index < raw->count; index++)
        if (rk_same_word(rk_spelling_column(raw->pairs[index].name), name))
            text = raw->pairs[index].text;
    return text;
}

/* The first of the family's sizes that the raw entry lacks, or NULL. */
static const char *missing_size(const struct rk_family *family, const struct rk_raw_entry *raw) {
    for (int index = 0; index < family->field_count; index++)
        if ((family->fields[index].flags & RK_IN_SHAPE) && !get_column(raw, family->fields[index].name))
            return family->fields[index].name;
    return NULL;
}

const char *rk_raw_family(const struct rk_reader *reader, const struct rk_raw_entry *raw) {
    const char *name = rk_raw_get(raw, "family");
    if (name)
        return name;
    const struct rk_family *preferred = reader->options.family;
    if (preferred && !missing_size(preferred, raw))
        return preferred->name;
    for (int index = 0; rk_families[index]; index++)
        if (!missing_size(rk_families[index], raw))
            return rk_families[index]->name;
    if (rk_raw_get(raw, "shape"))
        return preferred ? preferred->name : "gemm";
    if (get_column(raw, "rows") && get_column(raw, "cols"))
        return "norm";
    return get_column(raw, "experts") && get_column(raw, "top_k") ? "moe" : NULL;
}

static int find_field(const struct rk_family *family, const char *name) {
    for (int index = 0; index < family->field_count; index++)
        if (rk_same_word(family->fields[index].name, name) && !(family->fields[index].flags & RK_DERIVED))
            return index;
    return -1;
}

static bool parse_value(const struct rk_field *field, const char *text, int64_t *value, rocke_error *why) {
    char digits[RK_FIELD_TEXT];
    if (field->kind == RK_INTEGER)
        text = rk_spelling_integer(text, digits);
    else if (field->choices == rk_dtype_names)
        text = rk_spelling_dtype(text);
    /* Zero asks for the default, so a spreadsheet may hold it in place of an empty cell. */
    if (field->kind == RK_INTEGER && !(field->flags & RK_IN_SHAPE) && strcmp(text, "0") == 0) {
        *value = 0;
        return true;
    }
    return rk_field_parse(field, text, value, why);
}

static bool parse_calls(const char *text, int64_t *calls, rocke_error *why) {
    *calls = 1;
    return !text || parse_value(&rk_calls_field, text, calls, why);
}

/* The options that set a field, each with its text or NULL. */
struct settings {
    struct setting {
        const char *option, *field, *text;
        bool with_dtype; /* It is not applied to an entry that has its own dtype. */
    } items[8];
};

static struct settings settings_of(const struct rk_workload_options *options) {
    return (struct settings){{{"--dtype", "dtype", options->dtype ? rk_dtype_names[options->dtype] : NULL, false},
                              {"--layout", "layout", options->layout, false},
                              {"--dtype-b", "dtype_b", options->dtype_b, true},
                              {"--out-dtype", "out_dtype", options->out_dtype, true},
                              {"--scale-a", "scale_a", options->scale_a, true},
                              {"--scale-b", "scale_b", options->scale_b, true},
                              {"--kind", "kind", options->kind, false},
                              {"--routing", "routing", options->routing, false}}};
}

/* Without a raw entry, every option must name a field. */
static bool apply_options(const struct rk_workload_options *options, const struct rk_raw_entry *raw,
                          struct rk_problem *problem, rocke_error *why) {
    const struct rk_family *family = problem->family;
    bool typed = raw && get_column(raw, "dtype");
    int dtype = find_field(family, "dtype");
    struct settings settings = settings_of(options);
    if (!options->dtype && dtype >= 0 && (raw || options->usual_dtype))
        settings.items[0].text = rk_dtype_names[options->usual_dtype ? options->usual_dtype : ROCKE_BF16];
    for (const struct setting *setting = settings.items; setting < settings.items + RK_COUNT(settings.items);
         setting++) {
        if (!setting->text || (typed && setting->with_dtype))
            continue;
        int index = find_field(family, setting->field);
        if (raw && (index < 0 || get_column(raw, setting->field)))
            continue;
        if (index < 0)
            return rk_fail(why, ROCKE_BAD_INPUT, "%s: family %s has no such field", setting->option, family->name);
        struct rk_field field = family->fields[index];
        field.name = setting->option;
        if (!rk_field_parse(&field, setting->text, &problem->value[index], why))
            return false;
    }
    return true;
}

/* Adds a note, once for each option, if the problem does not have the option's value. */
static void note_unused_options(struct rk_reader *reader, const struct rk_problem *problem) {
    const struct settings settings = settings_of(&reader->options);
    for (int number = 0; number < RK_COUNT(settings.items); number++) {
        const struct setting *setting = &settings.items[number];
        if (!setting->text || reader->noted_options >> number & 1)
            continue;
        int index = find_field(problem->family, setting->field);
        int64_t asked;
        if (index >= 0 && rk_field_parse(&problem->family->fields[index], setting->text, &asked, NULL) &&
            asked == problem->value[index])
            continue;
        reader->noted_options |= 1U << number;
        if (index < 0)
            rk_reader_note(reader, "%s was not applied to %s problems, which have no such field.", setting->option,
                           problem->family->name);
        else
            rk_reader_note(reader, "%s %.32s was not applied to entries that have their own %s.", setting->option,
                           setting->text, setting->with_dtype ? "types" : setting->field);
    }
}

bool rk_workload_apply_options(const struct rk_workload_options *options, struct rk_problem *problem,
                               rocke_error *error) {
    return apply_options(options, NULL, problem, error);
}

static enum outcome set_fields(struct rk_reader *reader, const struct rk_raw_entry *raw, struct rk_problem *problem,
                               rocke_error *why) {
    const struct rk_family *family = problem->family;
    for (const struct rk_pair *pair = raw->pairs; pair < raw->pairs + raw->count; pair++) {
        const char *name = pair->name;
        int index = find_field(family, name);
        if (index < 0 && raw->is_handwritten && !rk_raw_get(raw, rk_spelling_column(name)))
            index = find_field(family, name = rk_spelling_column(name));
        if (index >= 0 && !parse_value(&family->fields[index], pair->text, &problem->value[index], why))
            return MALFORMED;
        if (index >= 0 || rk_is_one_of(name, "family", "calls", "class", "marks", "shape", "origin", "converted_from",
                                       "fp8_kind", "range_from"))
            continue;
        if (!raw->is_handwritten) {
            rk_error_set(why, ROCKE_BAD_INPUT, "%s with %s = %.64s is not supported", family->name, name, pair->text);
            return UNTUNABLE;
        }
        rk_reader_note(reader, "'%.64s' is no field of %s, and was passed over.", pair->name, family->name);
    }
    return BUILT;
}

static enum outcome build(struct rk_reader *reader, const struct rk_raw_entry *raw, struct rk_problem *problem,
                          rocke_error *why) {
    const struct rk_family *family = reader->options.family;
    const char *name = rk_raw_family(reader, raw), *shape = rk_raw_get(raw, "shape");
    if (name && !(family && rk_same_word(family->name, name)) && !(family = rk_family_find(name, why)))
        return UNTUNABLE;
    *problem = (struct rk_problem){.family = family ? family : rk_families[0]};
    const char *missing = missing_size(problem->family, raw);
    if (missing && !shape) {
        rk_error_set(why, ROCKE_BAD_INPUT, "%s is missing", missing);
        return MALFORMED;
    }
    if ((missing && !rk_problem_parse_shape(problem, shape, why)) ||
        !apply_options(&reader->options, raw, problem, why))
        return MALFORMED;
    enum outcome outcome = set_fields(reader, raw, problem, why);
    return outcome == BUILT && !rk_problem_complete(problem, why) ? UNTUNABLE : outcome;
}

/* An FP8 type in --dtype states the kind for entries that do not. */
static enum outcome read_fp8_kind(const struct rk_reader *reader, const struct rk_raw_entry *raw,
                                  struct rk_workload_entry *entry, rocke_error *why) {
    const char *kind = rk_raw_get(raw, "fp8_kind");
    if (kind && !rk_same_word(kind, "target")) {
        rk_error_set(why, ROCKE_BAD_INPUT, "fp8_kind is '%.64s', but must be 'target' or empty", kind);
        return MALFORMED;
    }
    unsigned asked = rk_fp8_kind_of_dtype(reader->options.dtype);
    if (kind || rk_spelling_omits_fp8_kind(get_column(raw, "dtype")))
        entry->fp8_unstated = rk_fp8_convert(&entry->problem, asked) && !asked;
    return BUILT;
}

static enum outcome read_range(const struct rk_raw_entry *raw, struct rk_workload_entry *entry, rocke_error *why) {
    const struct rk_field field = rk_range_field(&entry->problem);
    const char *least = rk_raw_get(raw, field.name);
    return !least || parse_value(&field, least, &entry->range_from, why) ? BUILT : MALFORMED;
}

bool rk_raw_is_tunable(struct rk_reader *reader, const struct rk_raw_entry *raw) {
    struct rk_problem problem;
    return build(reader, raw, &problem, NULL) == BUILT;
}

void rk_reader_out_of_memory(struct rk_reader *reader) {
    reader->failed = !rk_out_of_memory(&reader->error);
}

static void count_entry(struct rk_reader *reader, const char *format) {
    if (!reader->source->entries++)
        reader->source->format = format;
    reader->source->unreadable = NULL;
}

void rk_reader_repeat(struct rk_reader *reader, struct rk_placement placement) {
    struct rk_workload *workload = reader->workload;
    reader->source->entries++;
    if (placement.skipped)
        workload->skips.items[placement.index].entries++;
    rk_workload_count(placement.skipped ? &workload->skips.items[placement.index].calls
                                        : &workload->entries.items[placement.index].calls,
                      placement.calls);
}

void rk_reader_skip(struct rk_reader *reader, const char *format, const char *calls, const char *why, ...) {
    if (reader->failed)
        return;
    char reason[sizeof reader->error.message];
    rk_format_arguments(reason, sizeof reason, why);
    rk_make_printable(reason);
    struct rk_workload_skip *skip = rk_workload_skip_for(reader->workload, reason, reader->source->name, reader->line);
    if (!skip) {
        rk_reader_out_of_memory(reader);
        return;
    }
    reader->latest = (struct rk_placement){.index = (uint32_t)(skip - reader->workload->skips.items), .skipped = true};
    parse_calls(calls, &reader->latest.calls, NULL);
    skip->entries++;
    rk_workload_count(&skip->calls, reader->latest.calls);
    count_entry(reader, format);
}

void rk_reader_skip_unreadable(struct rk_reader *reader, const char *format, const char *calls, const char *why) {
    struct rk_workload_source *source = reader->source;
    const char *first = source->entries ? source->unreadable : why;
    source->unreadable_line = source->entries ? source->unreadable_line : reader->line;
    rk_reader_skip(reader, format, calls, "%s", why);
    source->unreadable = first;
}

void rk_reader_submit(struct rk_reader *reader, const char *format, const struct rk_raw_entry *raw) {
    if (reader->failed)
        return;
    struct rk_workload *workload = reader->workload;
    struct rk_workload_entry entry = {.column_major = raw->column_major};
    rocke_error why;
    const char *calls = get_column(raw, "calls");
    enum outcome outcome =
        parse_calls(calls, &entry.calls, &why) ? build(reader, raw, &entry.problem, &why) : MALFORMED;
    outcome = outcome == BUILT ? read_fp8_kind(reader, raw, &entry, &why) : outcome;
    outcome = outcome == BUILT ? read_range(raw, &entry, &why) : outcome;
    reader->source->column_major |= raw->column_major;
    if (outcome == MALFORMED && raw->is_handwritten)
        rk_reader_fail(reader, "%s", why.message);
    if (outcome != BUILT) {
        rk_reader_skip(reader, format, calls, "%s", why.message);
        return;
    }
    char origin[RK_ORIGIN_TEXT];
    const struct rk_workload_entry *known = rk_workload_find(workload, &entry);
    note_unused_options(reader, &entry.problem);
    size_t index = known ? (size_t)(known - workload->entries.items) : workload->entries.count;
    entry.origin = known ? NULL : rk_workload_origin(reader->source->name, reader->line, origin);
    entry.marks = get_column(raw, "marks");
    entry.label = get_column(raw, "class");
    entry.passes.items = &(struct rk_pass){raw->tokens, entry.calls};
    entry.passes.count = raw->tokens > 0;
    if (!rk_workload_add(workload, &entry, &why)) {
        rk_reader_fail(reader, "%s", why.message);
        reader->error.status = why.status;
    }
    reader->latest = (struct rk_placement){.calls = entry.calls, .index = (uint32_t)index};
    count_entry(reader, format);
}

void rk_reader_note(struct rk_reader *reader, const char *format, ...) {
    char note[2 * RK_ORIGIN_TEXT];
    int length = snprintf(note, sizeof note, "%.1000s: ", reader->source->name);
    rk_format_arguments(note + length, sizeof note - (size_t)length, format);
    if (!reader->failed && !rk_workload_note(reader->workload, note))
        rk_reader_out_of_memory(reader);
}

void rk_reader_fail(struct rk_reader *reader, const char *format, ...) {
    if (reader->failed)
        return;
    char cause[sizeof reader->error.message], origin[RK_ORIGIN_TEXT];
    rk_format_arguments(cause, sizeof cause, format);
    rk_error_set(&reader->error, ROCKE_BAD_INPUT, "%s: %s",
                 rk_workload_origin(reader->source->name, reader->line, origin), cause);
    reader->failed = true;
}

bool rk_workload_add_shape(struct rk_workload *workload, const char *shape, const struct rk_workload_options *options,
                           rocke_error *error) {
    static const struct rk_workload_options defaults;
    static const struct rk_raw_entry nothing;
    options = options ? options : &defaults;
    struct rk_workload_entry entry = {.calls = 1, .origin = "--shape"};
    entry.problem.family = options->family ? options->family : rk_families[0];
    if (!rk_problem_parse_shape(&entry.problem, shape, error) ||
        !apply_options(options, &nothing, &entry.problem, error))
        return false;
    if (!rk_problem_complete(&entry.problem, error))
        return rk_fail_in(error, "shape '%.64s'", shape);
    struct rk_workload_source source = {.name = entry.origin};
    struct rk_reader reader = {.workload = workload, .options = *options, .source = &source};
    note_unused_options(&reader, &entry.problem);
    return reader.failed ? rk_out_of_memory(error) : rk_workload_add(workload, &entry, error);
}

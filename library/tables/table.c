/* Reads tables, and finds their rows. table_format.c writes them. */
#include "library/tables/table.h"

#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/record.h"
#include "core/series.h"
#include "kernels/custom/custom.h"
#include "kernels/registry.h"
#include "kernels/source.h"
#include "library/tables/members.h"
#include "library/tables/migrate.h"
#include "library/tables/outline.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const struct rk_evidence_key rk_evidence_keys[] = {
    {"time_us", offsetof(struct rk_evidence, time_us)},
    {"spread", offsetof(struct rk_evidence, spread)},
    {"error", offsetof(struct rk_evidence, error)},
    {"default_us", offsetof(struct rk_evidence, default_us)},
    {"peer_us", offsetof(struct rk_evidence, peer_us)},
    {"range_peer_ratio", offsetof(struct rk_evidence, range_peer_ratio)},
    {"range_solution_ratio", offsetof(struct rk_evidence, range_solution_ratio)},
    {NULL, 0},
};

const struct rk_field rk_check_field = {"check", RK_CHOICE,
                                        .choices = (const char *const[]){"passed", "pending", "failed", NULL}};

static bool read_integer(const json_t *object, const char *key, int64_t least, int64_t most, int64_t *value,
                         rocke_error *error) {
    const struct rk_field field = {key, RK_INTEGER, 0, least, most, NULL};
    return rk_field_from_json(&field, json_object_get(object, key), value, error);
}

static bool read_hash(const json_t *object, const char *key, uint64_t *hash, rocke_error *error) {
    return rk_hash_parse(json_string_value(json_object_get(object, key)), hash) ||
           rk_fail(error, ROCKE_BAD_INPUT, "%s must be a hash of 16 hexadecimal digits", key);
}

static bool read_code(const json_t *object, struct rk_code *code, rocke_error *error) {
    int64_t abi;
    if (!read_integer(object, "abi", INT32_MIN, INT32_MAX, &abi, error) ||
        !read_hash(object, "source", &code->source, error) || !read_hash(object, "object", &code->object, error))
        return false;
    code->abi = (int)abi;
    const json_t *compiler = json_object_get(object, "compiler");
    if (!json_is_string(compiler) || json_string_length(compiler) >= sizeof code->compiler)
        return rk_fail(error, ROCKE_BAD_INPUT, "compiler must be text of fewer than %zu bytes", sizeof code->compiler);
    memcpy(code->compiler, json_string_value(compiler), json_string_length(compiler) + 1);
    return true;
}

static bool read_evidence(const json_t *object, struct rk_evidence *evidence, rocke_error *error) {
    for (const struct rk_evidence_key *key = rk_evidence_keys; key->name; key++) {
        const json_t *number = json_object_get(object, key->name);
        if (number && (!json_is_number(number) || json_number_value(number) < 0 || json_number_value(number) > 1e30))
            return rk_fail(error, ROCKE_BAD_INPUT, "%s must be a number from 0 to 1e30", key->name);
        *(double *)((char *)evidence + key->offset) = json_number_value(number);
    }
    return !json_object_get(object, "workspace_bytes") ||
           read_integer(object, "workspace_bytes", 0, INT64_MAX, &evidence->workspace_bytes, error);
}

static bool read_check(const json_t *object, struct rk_row *row, rocke_error *error) {
    const json_t *check = json_object_get(object, rk_check_field.name);
    const json_t *elsewhere = json_object_get(object, "wrong_elsewhere");
    int64_t value = RK_CHECK_PASSED;
    if (check && !rk_field_from_json(&rk_check_field, check, &value, error))
        return false;
    row->check = value;
    row->wrong_elsewhere = json_is_true(elsewhere);
    return !elsewhere || json_is_boolean(elsewhere) ||
           rk_fail(error, ROCKE_BAD_INPUT, "wrong_elsewhere must be true or false");
}

static bool read_range(const json_t *object, struct rk_row *row, rocke_error *error) {
    const struct rk_field field = rk_range_field(&row->problem);
    const json_t *least = json_object_get(object, field.name);
    return !least || rk_field_from_json(&field, least, &row->range_from, error);
}

static bool read_config(const struct rk_family *family, const json_t *object, struct rk_row *row, rocke_error *error) {
    rocke_error cause;
    if (rk_config_from_json(family, object, &row->config, &cause))
        return true;
    if (cause.status != ROCKE_REJECTED)
        return rk_fail_as(error, &cause);
    row->config = (struct rk_config){0};
    row->unknown = json_pack("{sOsO*}", "params", json_object_get(object, "params"), "split_k",
                             json_object_get(object, "split_k"));
    return row->unknown || rk_out_of_memory(error);
}

static bool read_row(const struct rk_family *family, struct rk_value_cache *cache, const char *text,
                     struct rk_span span, struct rk_row *row, rocke_error *error) {
    json_error_t syntax;
    json_t *object = rk_members_parse(cache, text + span.start, span.length, &syntax);
    if (!object)
        return rk_fail(error, ROCKE_BAD_INPUT, "line %zu: %s", span.line + (size_t)rk_max(syntax.line - 1, 0),
                       syntax.text);
    bool read = rk_problem_from_json(family, object, &row->problem, error) && read_config(family, object, row, error) &&
                read_code(object, &row->code, error) && read_evidence(object, &row->evidence, error) &&
                read_check(object, row, error) && read_range(object, row, error) &&
                rk_vendor_row_from_json(json_object_get(object, "vendor"), &row->vendor, error);
    row->workload = json_incref(json_object_get(object, "workload"));
    json_decref(object);
    return read || rk_fail_in(error, "line %zu", span.line);
}

static bool read_rows(const struct rk_family *family, const char *text, const struct rk_span *spans, size_t count,
                      rk_rows *rows, rocke_error *error) {
    rows->items = calloc(count + 1, sizeof *rows->items);
    if (!rows->items)
        return rk_out_of_memory(error);
    rows->count = rows->capacity = count;
    struct rk_value_cache cache = {0};
    bool read = true;
    for (size_t index = 0; read && index < count; index++)
        read = read_row(family, &cache, text, spans[index], &rows->items[index], error);
    rk_value_cache_free(&cache);
    return read;
}

/* Reads the rows and the other kernels, which are empty objects in `root`. */
static bool read_lists(json_t *root, const char *text, const struct rk_span *spans, struct rk_table *table,
                       rocke_error *error) {
    const char *key;
    json_t *list;
    json_object_foreach(root, key, list) {
        size_t objects = 0;
        for (size_t index = 0; index < json_array_size(list); index++)
            objects += json_is_object(json_array_get(list, index));
        rk_rows *rows = strcmp(key, "rows") == 0     ? &table->rows
                        : strcmp(key, "spares") == 0 ? &table->extras
                        : strcmp(key, "base") == 0   ? &table->base
                                                     : NULL;
        if (rows && (!json_is_array(list) || objects != json_array_size(list)))
            return rk_fail(error, ROCKE_BAD_INPUT, "%s must be an array of objects", key);
        if (rows && objects && !read_rows(table->family, text, spans, objects, rows, error))
            return false;
        spans = objects ? spans + objects : spans;
    }
    return json_object_get(root, "rows") || rk_fail(error, ROCKE_BAD_INPUT, "rows is missing");
}

static bool read_family(const json_t *root, struct rk_table *table, rocke_error *error) {
    const char *name = json_string_value(json_object_get(root, "family"));
    const json_t *definition = json_object_get(root, "definition");
    if (!name)
        return rk_fail(error, ROCKE_BAD_INPUT, "family is missing");
    table->family = definition ? rk_family_define(definition, error) : rk_family_find(name, NULL);
    return table->family ||
           (!definition && rk_fail(error, ROCKE_UNAVAILABLE, "this release has no family '%.64s'", name));
}

static bool read_header(const json_t *root, struct rk_table *table, rocke_error *error) {
    int64_t format, units;
    if (!read_integer(root, "format", 1, INT32_MAX, &format, error))
        return rk_fail_in(error, "not a table");
    if (format > RK_TABLE_FORMAT)
        return rk_fail(error, ROCKE_UNAVAILABLE, "the table has format %" PRId64 ", and this release reads up to %d",
                       format, RK_TABLE_FORMAT);
    const char *arch = json_string_value(json_object_get(root, "arch"));
    if (!arch)
        return rk_fail(error, ROCKE_BAD_INPUT, "arch is missing");
    if (!read_family(root, table, error) || !read_integer(root, "units", 1, RK_MAX_UNITS, &units, error))
        return false;
    table->target = (struct rk_target){rk_arch_find(arch), (int)units};
    if (!table->target.arch)
        return rk_fail(error, ROCKE_UNAVAILABLE, "this release has no arch '%.64s'", arch);
    table->provenance = json_incref(json_object_get(root, "provenance"));
    const json_t *general = json_object_get(root, "general");
    return !general || read_code(general, &table->general, error) || rk_fail_in(error, "general");
}

static bool sort_rows(rk_rows *list, rocke_error *error) {
    struct rk_row *rows = list->items;
    size_t at = 1;
    while (at < list->count && rk_problem_compare(&rows[at - 1], &rows[at]) < 0)
        at++;
    if (at < list->count)
        qsort(rows, list->count, sizeof *rows, rk_problem_compare); /* A row begins with its problem. */
    for (at = 1; at < list->count; at++) {
        if (rk_problem_compare(&rows[at - 1], &rows[at]) != 0)
            continue;
        struct rk_text problem = {0};
        rk_problem_format(&rows[at].problem, &problem);
        rk_error_set(error, ROCKE_BAD_INPUT, "two rows are for %s", problem.failed ? "one problem" : problem.data);
        rk_text_free(&problem);
        return false;
    }
    return true;
}

bool rk_table_sort(struct rk_table *table, rocke_error *error) {
    return sort_rows(&table->rows, error) && sort_rows(&table->extras, error);
}

/* If an edited space file has replaced the table's definition of a user's family, rows that were compiled from another
 * source lose their code. */
static void drop_edited_code(const json_t *stored_definition, struct rk_table *table) {
    if (!stored_definition || json_equal(stored_definition, table->family->definition))
        return;
    for (size_t index = 0; index < rk_table_size(table); index++) {
        struct rk_row *row = rk_table_at(table, index);
        if (rk_row_is_current(row, table->target.arch))
            continue;
        row->code.abi = 0;
        table->is_redefined = true;
    }
}

static bool parse(const char *text, size_t length, struct rk_table *table, rocke_error *error) {
    rk_spans spans = {0};
    json_t *root = rk_outline_parse(text, length, RK_TABLE_ROWS, &spans, error);
    bool read = root && read_header(root, table, error) && read_lists(root, text, spans.items, table, error);
    if (read) {
        rk_migrate_table((int)json_integer_value(json_object_get(root, "format")), table);
        drop_edited_code(json_object_get(root, "definition"), table);
    }
    json_decref(root);
    free(spans.items);
    return read;
}

bool rk_table_parse(const char *name, const char *text, size_t length, struct rk_table *table, rocke_error *error) {
    *table = (struct rk_table){0};
    const char *start = length > 3 ? rk_skip_byte_order_mark(text) : text;
    if (parse(start, length - (size_t)(start - text), table, error) && rk_table_sort(table, error))
        return true;
    rk_table_free(table);
    return rk_fail_in(error, "%s", name);
}

bool rk_peer_wins(double peer_us, double time_us, double spread) {
    const double least_margin = 0.01;
    return peer_us > 0 && peer_us * (1 + fmax(spread, least_margin)) < time_us;
}

bool rk_row_is_current(const struct rk_row *row, const struct rk_arch *arch) {
    return row->config.kernel && row->code.source == rk_source_hash(&row->problem, &row->config, arch);
}

void rk_row_inherit_vendor(struct rk_row *row, const struct rk_row *former) {
    struct rk_vendor_row *vendor = &row->vendor;
    bool lacks_solution = rk_vendor_row_has_only_first(vendor) && former->vendor.time_us &&
                          rk_same_build(&vendor->from, &former->vendor.from);
    if (*vendor->from.library && !lacks_solution)
        return;
    *vendor = former->vendor;
    if (row->evidence.time_us != former->evidence.time_us) /* A kernel that has lost its time counts as slower. */
        vendor->wins = vendor->time_us && (!row->evidence.time_us || vendor->time_us < row->evidence.time_us);
}

struct rk_row rk_general_row(const struct rk_table *table) {
    return (struct rk_row){{.family = table->family}, {.kernel = table->family->general}, .code = table->general};
}

const struct rk_row *rk_table_find(const struct rk_table *table, const struct rk_problem *problem) {
    if (!table->rows.count)
        return NULL;
    return bsearch(problem, table->rows.items, table->rows.count, sizeof *table->rows.items, rk_problem_compare);
}

void rk_rows_clear(rk_rows *rows) {
    for (size_t index = 0; index < rows->count; index++) {
        json_decref(rows->items[index].unknown);
        json_decref(rows->items[index].workload);
    }
    free(rows->items);
    *rows = (rk_rows){0};
}

void rk_table_free(struct rk_table *table) {
    rk_rows_clear(&table->rows);
    rk_rows_clear(&table->extras);
    rk_rows_clear(&table->base);
    json_decref(table->provenance);
    *table = (struct rk_table){0};
}

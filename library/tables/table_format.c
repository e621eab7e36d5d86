/* Writes tables: a header key or a row a line, so that diffs read well. */
#include "library/tables/table.h"

#include "core/base/hash.h"
#include "core/record.h"

#include <math.h>

enum { EVIDENCE_DIGITS = 5, ALL_DIGITS = 17 };

/* Appends `before` and the value, which it releases. A NULL value marks the text as failed. */
static void append_json(struct rk_text *text, const char *before, json_t *value, int digits) {
    rk_text_printf(text, "%s", before);
    rk_json_write(value, JSON_REAL_PRECISION(digits), text);
    json_decref(value);
}

static json_t *code_to_json(const struct rk_code *code) {
    char source[RK_HASH_TEXT], object[RK_HASH_TEXT];
    return json_pack("{sissssss}", "abi", code->abi, "source", rk_hash_format(code->source, source), "object",
                     rk_hash_format(code->object, object), "compiler", code->compiler);
}

static bool add_evidence(const struct rk_evidence *evidence, json_t *object) {
    for (const struct rk_evidence_key *key = rk_evidence_keys; key->name; key++) {
        double value = *(const double *)((const char *)evidence + key->offset);
        if (value > 0 && isfinite(value) && json_object_set_new(object, key->name, json_real(value)) != 0)
            return false;
    }
    return !evidence->workspace_bytes ||
           json_object_set_new(object, "workspace_bytes", json_integer(evidence->workspace_bytes)) == 0;
}

static bool add_check(const struct rk_row *row, json_t *object) {
    return (row->check == RK_CHECK_PASSED ||
            json_object_set_new(object, rk_check_field.name, rk_field_to_json(&rk_check_field, row->check)) == 0) &&
           (!row->wrong_elsewhere || json_object_set_new(object, "wrong_elsewhere", json_true()) == 0);
}

json_t *rk_row_to_json(const struct rk_row *row) {
    json_t *object = json_object();
    if (object && rk_problem_to_json(&row->problem, object) &&
        (!row->range_from || json_object_set_new(object, "range_from", json_integer(row->range_from)) == 0) &&
        (row->config.kernel ? rk_config_to_json(&row->config, object)
                            : json_object_update(object, row->unknown) == 0) &&
        add_evidence(&row->evidence, object) && add_check(row, object) &&
        (!row->workload || json_object_set(object, "workload", row->workload) == 0) &&
        json_object_update_new(object, code_to_json(&row->code)) == 0 &&
        (!*row->vendor.from.library || json_object_set_new(object, "vendor", rk_vendor_row_to_json(&row->vendor)) == 0))
        return object;
    json_decref(object);
    return NULL;
}

static void append_rows(struct rk_text *text, const char *key, const rk_rows *rows) {
    rk_text_printf(text, ",\n\"%s\": [", key);
    for (size_t index = 0; index < rows->count; index++)
        append_json(text, index ? ",\n" : "\n", rk_row_to_json(&rows->items[index]), EVIDENCE_DIGITS);
    rk_text_printf(text, "\n]");
}

bool rk_table_format(struct rk_table *table, struct rk_text *text, rocke_error *error) {
    if (!rk_table_sort(table, error))
        return false;
    rk_text_printf(text, "{\"format\": %d", RK_TABLE_FORMAT);
    append_json(text, ", \"family\": ", json_string(table->family->name), 0);
    rk_text_printf(text, ", \"arch\": \"%s\", \"units\": %d", table->target.arch->name, table->target.units);
    if (table->family->definition)
        append_json(text, ",\n\"definition\": ", json_deep_copy(table->family->definition), ALL_DIGITS);
    if (table->provenance)
        append_json(text, ",\n\"provenance\": ", json_incref(table->provenance), ALL_DIGITS);
    if (table->general.abi)
        append_json(text, ",\n\"general\": ", code_to_json(&table->general), 0);
    if (table->base.count)
        append_rows(text, "base", &table->base);
    if (table->extras.count)
        append_rows(text, "spares", &table->extras);
    append_rows(text, "rows", &table->rows);
    rk_text_printf(text, "}\n");
    return !text->failed || rk_out_of_memory(error);
}

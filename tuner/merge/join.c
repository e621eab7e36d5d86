/* Decides which of two rows for one problem stays. Working code never gives way to a row that lacks it. */
#include "tuner/merge/join.h"

#include "core/base/hash.h"
#include "core/record.h"
#include "kernels/tokens.h"
#include "library/tables/intervals.h"

#include <stdlib.h>
#include <string.h>

/* From the least to the most worth keeping. */
enum worth { NO_ROW, FAILED, UNKNOWN_PARAMETERS, PARAMETERS_ALONE, UNCHECKED_CODE, CHECKED_CODE };

struct joining {
    struct joined *joined;
    const struct journal_summary *summary;
    struct rk_store *store;
    const struct rk_target *target;
};

/* A row without its code object counts as having it if this host has the same source and compiler to rebuild it. */
static enum worth worth_of(const struct joining *joining, struct rk_store *store, const struct rk_row *row) {
    if (!row->config.kernel)
        return row->unknown ? UNKNOWN_PARAMETERS : NO_ROW;
    if (row->check == RK_CHECK_FAILED)
        return FAILED;
    if (rk_row_is_built(store, joining->target, row) ||
        (strcmp(row->code.compiler, joining->joined->compiler) == 0 && rk_row_is_current(row, joining->target->arch)))
        return row->check == RK_CHECK_PASSED ? CHECKED_CODE : UNCHECKED_CODE;
    return PARAMETERS_ALONE;
}

static bool has_same_code(const struct rk_row *one, const struct rk_row *other) {
    return one->config.kernel && one->code.object == other->code.object && one->code.source == other->code.source &&
           memcmp(&one->config, &other->config, sizeof one->config) == 0;
}

static bool supersedes(const struct joining *joining, const struct rk_row *row, const struct rk_row *held) {
    if (has_same_code(row, held) && (row->check == RK_CHECK_FAILED || held->check == RK_CHECK_FAILED))
        return row->check == RK_CHECK_FAILED;
    enum worth worth = worth_of(joining, joining->store, row);
    enum worth held_worth = worth_of(joining, joining->joined->store, held);
    if (held_worth == NO_ROW)
        return true;
    int64_t decided = summary_decided_ms(joining->summary, joining->target, row);
    int64_t held_decided = summary_decided_ms(joining->summary, joining->target, held);
    if (worth != held_worth) {
        joining->joined->passed_over += worth > held_worth ? held_decided > decided : decided > held_decided;
        return worth > held_worth;
    }
    if (!row->range_from != !held->range_from) /* The other sizes of an interval would lose their row. */
        return row->range_from;
    if (decided != held_decided)
        return decided > held_decided;
    if (row->evidence.time_us != held->evidence.time_us) /* A time of 0 is none. */
        return !held->evidence.time_us || (row->evidence.time_us && row->evidence.time_us < held->evidence.time_us);
    if (row->code.object != held->code.object)
        return row->code.object < held->code.object;
    return memcmp(row->config.value, held->config.value, sizeof row->config.value) <= 0;
}

/* A table may come without its code objects. */
static bool take_object(const struct joining *joining, const struct rk_row *row, rocke_error *error) {
    struct rk_bytes bytes = {0}, held = {0};
    struct rk_text image = {0};
    if (row->config.kernel && !rk_store_object(joining->store, joining->target, row, &bytes, error))
        return false;
    if (!bytes.data || (rk_store_object(joining->joined->store, joining->target, row, &held, NULL) && held.data))
        return true;
    rk_text_append(&image, bytes.data, bytes.length);
    return image.failed ? rk_out_of_memory(error)
                        : rk_store_add_object(joining->joined->store, joining->target, row, &image, error);
}

/* A follower that stays in place of a workload's row takes over its calls and class. */
static void inherit(struct rk_row *kept, const struct rk_row *other) {
    rk_row_inherit_vendor(kept, other);
    if (rk_row_is_follower(kept))
        kept->workload = json_incref(other->workload);
}

static bool join_row(const struct joining *joining, const struct rk_row *row, rocke_error *error) {
    struct rk_row *held = rk_edit_row(&joining->joined->edit, &row->problem);
    if (!held)
        return rk_out_of_memory(error);
    if (!take_object(joining, row, error))
        return false;
    if (supersedes(joining, row, held)) {
        const struct rk_row former = *held;
        *held = *row;
        json_incref(held->workload);
        json_incref(held->unknown);
        inherit(held, &former);
        json_decref(former.unknown);
        json_decref(former.workload);
    } else {
        inherit(held, row);
    }
    return true;
}

static bool join_extra(const struct joining *joining, const struct rk_row *extra, rocke_error *error) {
    struct rk_table_edit *edit = &joining->joined->edit;
    enum worth worth = worth_of(joining, joining->store, extra);
    if (worth < PARAMETERS_ALONE)
        return true;
    for (size_t index = 0; index < edit->table.extras.count; index++) {
        const struct rk_row *held = &edit->table.extras.items[index];
        if (rk_extras_clash(held, extra) && worth_of(joining, joining->joined->store, held) > worth)
            return true;
    }
    return take_object(joining, extra, error) && (rk_edit_add_extra(edit, extra) || rk_out_of_memory(error));
}

/* Base kernels go together, so the set that is worth the most stays whole. */
static bool join_base(const struct joining *joining, const struct rk_table *table, rocke_error *error) {
    rk_rows *held = &joining->joined->edit.table.base;
    int64_t lead = 0;
    uint64_t objects = 0, held_objects = 0;
    for (const struct rk_row *row = table->base.items; row < table->base.items + table->base.count; row++) {
        lead += worth_of(joining, joining->store, row);
        objects += row->code.object;
    }
    for (const struct rk_row *row = held->items; row < held->items + held->count; row++) {
        lead -= worth_of(joining, joining->joined->store, row);
        held_objects += row->code.object;
    }
    if (lead < 0 || (lead == 0 && objects > held_objects))
        return true;
    rk_rows_clear(held);
    for (const struct rk_row *row = table->base.items; row < table->base.items + table->base.count; row++)
        if (row->config.kernel &&
            !(take_object(joining, row, error) &&
              rk_array_append(held, error,
                              (struct rk_row){row->problem, row->config, .code = row->code, .check = row->check})))
            return false;
    return true;
}

/* Of two general kernels, one that has its code object is preferred, and then one of this release's source. */
static bool join_general(const struct joining *joining, const struct rk_table *table, rocke_error *error) {
    struct rk_table *joined = &joining->joined->edit.table;
    const struct rk_row row = rk_general_row(table), held = rk_general_row(joined);
    if (!row.config.kernel || !row.code.abi)
        return true;
    int lead = rk_row_is_built(joining->store, joining->target, &row) -
               rk_row_is_built(joining->joined->store, joining->target, &held);
    if (lead == 0)
        lead = rk_row_is_current(&row, joining->target->arch) - rk_row_is_current(&held, joining->target->arch);
    if (held.code.abi && (lead < 0 || (lead == 0 && row.code.object > held.code.object)))
        return true;
    joined->general = row.code;
    return take_object(joining, &row, error);
}

static bool join_provenance(const struct rk_table *table, struct rk_table *joined, rocke_error *error) {
    const char *device = rk_json_text(table->provenance, "device", ""),
               *others = rk_json_text(joined->provenance, "device", "");
    if (*device && *others && strcmp(device, others) != 0)
        return rk_fail(error, ROCKE_UNAVAILABLE,
                       "its %s table was tuned on %s, but the others' on %s; merge them apart",
                       table->target.arch->name, device, others);
    if (!joined->provenance)
        joined->provenance = json_object();
    return !table->provenance || json_object_update_missing(joined->provenance, table->provenance) == 0 ||
           rk_out_of_memory(error);
}

/* Equal for copies of a user's family that differ only in the comments and spacing of their sources. */
static uint64_t hash_definition(const struct rk_family *family) {
    json_t *definition = json_copy((json_t *)family->definition), *source;
    const char *name;
    uint64_t hash = 0;
    json_object_foreach(json_object_get(definition, "files"), name, source)
        hash = rk_hash_tokens(json_is_string(source) ? json_string_value(source) : "", hash);
    json_object_del(definition, "files");
    char *rest = json_dumps(definition, JSON_COMPACT);
    hash = rest ? rk_hash_string(rest, hash) : (uintptr_t)family;
    free(rest);
    json_decref(definition);
    return hash;
}

/* Moves the table's rows to an equivalent copy of its family. */
static bool adopt_family(struct rk_table *table, const struct rk_family *family, rocke_error *error) {
    if (table->family != family && hash_definition(table->family) != hash_definition(family))
        return rk_fail(error, ROCKE_UNAVAILABLE, "its family %s is defined otherwise than the others'", family->name);
    table->family = family;
    for (size_t index = 0; index < rk_table_size(table); index++) {
        struct rk_row *row = rk_table_at(table, index);
        row->problem.family = family;
        row->config.kernel = row->config.kernel ? rk_family_kernel(family, row->config.kernel->name) : NULL;
    }
    return true;
}

bool join_table(struct joined *joined, const struct journal_summary *summary, struct rk_store *store,
                struct rk_table *table, rocke_error *error) {
    const struct joining joining = {joined, summary, store, &table->target};
    struct rk_table_edit *edit = &joined->edit;
    bool fine = adopt_family(table, edit->table.family, error) && join_provenance(table, &edit->table, error) &&
                join_general(&joining, table, error) && join_base(&joining, table, error);
    for (size_t index = 0; fine && index < table->rows.count + table->extras.count; index++)
        fine = (index < table->rows.count ? join_row : join_extra)(&joining, rk_table_at(table, index), error);
    return fine && rk_edit_sort(edit, error);
}

/* Decides which rows can run, and reads their code objects. */
#include "library/dispatch/selector.h"

#include "core/base/hash.h"
#include "library/dispatch/classes.h"

#include <stdlib.h>

#define REBUILD "; a tune or rocke-tune bundle rebuilds it"

struct opening {
    struct rk_selector *selector;
    struct rk_store *store;
    struct rk_target stored;
    bool buildable;        /* Rows count as they will once the table is bundled. */
    struct rk_map shipped; /* From what names a code object to its index. */
};

void rk_position_of(const struct rk_problem *problem, struct rk_position *position) {
    const int64_t *value = problem->value;
    position->count = 0;
    position->log_size[0] = position->log_size[1] = 0; /* Searches read these even if the family lacks them. */
    for (int index = 0; index < problem->family->field_count; index++)
        if (problem->family->fields[index].flags & RK_IN_SHAPE) /* A size of 0, such as a padding, counts as a half. */
            position->log_size[position->count++] = value[index] > 0 ? log2f((float)value[index]) : -1;
}

/* Gives the row's code object, reading it if no earlier row has. */
static struct rk_shipped *ship(struct opening *opening, const struct rk_row *row, rocke_error *error) {
    struct rk_selector *selector = opening->selector;
    uint64_t key = rk_hash(&row->code.object, sizeof row->code.object, rk_build_hash(&row->problem, &row->config));
    int64_t index = rk_map_get(&opening->shipped, key);
    if (index >= 0)
        return &selector->shipped[index];
    struct rk_shipped *shipped = &selector->shipped[selector->shipped_count];
    bool read = (rk_map_set(&opening->shipped, key, (int64_t)selector->shipped_count++) || rk_out_of_memory(error)) &&
                rk_store_object(opening->store, &opening->stored, row, &shipped->bytes, error);
    return read ? shipped : NULL;
}

/* A code object that has stream-K may use it for other problems, even if its own row does not. */
static bool can_stream(const struct rk_row *row, const struct rk_target *target) {
    struct rk_config config = row->config;
    struct rk_schedule schedule;
    int stream = rk_flagged_parameter(config.kernel, RK_TAKES_WORKSPACE);
    if (stream < 0)
        return false;
    config.value[stream] = 1;
    return rk_describe(&row->problem, &config, target, NULL, &schedule, NULL);
}

/* Fills an entry that has its row. */
static bool examine(struct opening *opening, struct rk_entry *entry, rocke_error *error) {
    const struct rk_selector *selector = opening->selector;
    const struct rk_row *row = entry->row;
    const struct rk_kernel *kernel = row->config.kernel;
    struct rk_schedule schedule;
    if (row->check == RK_CHECK_FAILED)
        entry->unusable = "its kernel failed the check on this problem";
    else if (!kernel)
        entry->unusable = "its row is stale: this release lacks that kernel or those parameters" REBUILD;
    else if (!rk_describe(&row->problem, &row->config, &selector->table.target, NULL, &schedule, NULL))
        entry->unusable = "its row is stale: that configuration cannot run it" REBUILD;
    else if (row->code.abi != kernel->abi && !opening->buildable)
        entry->unusable = "its row is stale: the kernel's arguments or the family's definition have changed" REBUILD;
    if (entry->unusable)
        return true;
    rk_position_of(&row->problem, &entry->position);
    entry->workspace_bytes = schedule.workspace_bytes;
    entry->predicted_us = (float)rk_predict(&selector->model, kernel, &schedule.tiling, &selector->table.target);
    entry->tiling = schedule.tiling;
    entry->tiling.split_k = rk_config_split(&row->config);
    entry->tiling.streams = can_stream(row, &selector->table.target);
    entry->constants = rk_model_constants(&selector->model, kernel);
    int split = rk_split_parameter(kernel);
    entry->split = split < 0 || kernel->parameters[split].flags & RK_COMPILED ? NULL : &kernel->parameters[split];
    entry->shipped = ship(opening, row, error);
    if (entry->shipped && !entry->shipped->bytes.data && !opening->buildable)
        entry->unusable = "its row is stale: the code object is missing" REBUILD;
    return entry->shipped != NULL;
}

static bool add_general(struct opening *opening, bool launches, rocke_error *error) {
    struct rk_selector *selector = opening->selector;
    const struct rk_row row = rk_general_row(&selector->table);
    if (!row.config.kernel)
        return true;
    struct rk_shipped *shipped = &selector->shipped[selector->shipped_count++];
    if (row.code.abi == row.config.kernel->abi &&
        !rk_store_object(opening->store, &opening->stored, &row, &shipped->bytes, error))
        return false;
    selector->general = shipped->bytes.data || !launches ? shipped : NULL;
    return true;
}

static bool add_entries(struct opening *opening, rocke_error *error) {
    struct rk_selector *selector = opening->selector;
    for (size_t index = 0; index < rk_table_size(&selector->table); index++) {
        struct rk_entry *entry = &selector->entries[index];
        bool is_winner = index < selector->table.rows.count;
        entry->row = rk_table_at(&selector->table, index);
        entry->is_base = rk_table_is_base(&selector->table, index);
        if (!examine(opening, entry, error))
            return false;
        selector->has_wrong_kernels |= entry->row->wrong_elsewhere;
        selector->unusable_rows += is_winner && entry->unusable;
        if (!entry->unusable && !rk_classes_add(selector, entry, is_winner))
            return rk_out_of_memory(error);
    }
    return true;
}

bool rk_selector_open(struct rk_selector *selector, struct rk_store *store, int units, bool launches,
                      rocke_error *error) {
    /* Room for the worst case, since entries point here; pages that stay unused cost nothing. */
    selector->shipped = calloc(rk_table_size(&selector->table) + 1, sizeof *selector->shipped);
    selector->entries = calloc(rk_table_size(&selector->table) + 1, sizeof *selector->entries);
    if (!selector->shipped || !selector->entries)
        return rk_out_of_memory(error);
    struct opening opening = {selector, store, selector->table.target,
                              .buildable = !launches && !rk_store_has_code(store, &selector->table)};
    selector->table.target.units = units;
    bool opened = add_general(&opening, launches, error) && add_entries(&opening, error) &&
                  rk_intervals_open(&selector->intervals, &selector->table, error) &&
                  (rk_classes_index(selector) || rk_out_of_memory(error));
    rk_map_free(&opening.shipped);
    return opened;
}

void rk_selector_close(struct rk_selector *selector) {
    for (size_t index = 0; index < selector->shipped_count; index++)
        rk_program_unload(&selector->shipped[index].program);
    free(selector->shipped);
    free(selector->entries);
    rk_classes_free(selector);
    rk_intervals_close(&selector->intervals);
    rk_table_free(&selector->table);
}

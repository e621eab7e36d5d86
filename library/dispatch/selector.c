/* Decides which rows can run, and indexes them. */
#include "library/dispatch/selector.h"

#include "core/base/hash.h"

#include <stdlib.h>

#define REBUILD "; a tune or rocke-tune bundle rebuilds it"

struct opening {
    struct rk_selector *selector;
    struct rk_store *store;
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
                rk_store_object(opening->store, &selector->table.target, row, &shipped->bytes, error);
    return read ? shipped : NULL;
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
        !rk_store_object(opening->store, &selector->table.target, &row, &shipped->bytes, error))
        return false;
    selector->general = shipped->bytes.data || !launches ? shipped : NULL;
    return true;
}

static bool add_to_class(struct rk_selector *selector, struct rk_entry *entry, bool is_winner, rocke_error *error) {
    uint64_t key = rk_problem_class(&entry->row->problem);
    int64_t index = rk_map_get(&selector->class_index, key);
    struct rk_class *class = index < 0 ? rk_array_add(&selector->classes) : &selector->classes.items[index];
    if (!class || !rk_map_set(&selector->class_index, key, class - selector->classes.items))
        return rk_out_of_memory(error);
    class->winner_count += is_winner;
    return rk_array_append(&class->entries, error, entry);
}

static bool add_entries(struct opening *opening, rocke_error *error) {
    struct rk_selector *selector = opening->selector;
    for (size_t index = 0; index < rk_table_size(&selector->table); index++) {
        struct rk_entry *entry = &selector->entries[index];
        bool is_winner = index < selector->table.rows.count;
        entry->row = rk_table_at(&selector->table, index);
        if (!examine(opening, entry, error))
            return false;
        selector->has_wrong_kernels |= entry->row->wrong_elsewhere;
        selector->unusable_rows += is_winner && entry->unusable;
        if (!entry->unusable && !add_to_class(selector, entry, is_winner, error))
            return false;
    }
    return true;
}

/* Compares the sizes in turn, starting with `first` and going round. */
static int by_sizes(const void *left, const void *right, void *first) {
    const struct rk_entry *a = *(struct rk_entry *const *)left, *b = *(struct rk_entry *const *)right;
    for (int turn = 0; turn < a->position.count; turn++) {
        int size = (turn + *(int *)first) % a->position.count;
        if (a->position.log_size[size] != b->position.log_size[size])
            return a->position.log_size[size] < b->position.log_size[size] ? -1 : 1;
    }
    return (a > b) - (a < b);
}

static bool list_series(struct rk_class *class) {
    qsort_r((void *)class->entries.items, class->winner_count, sizeof(struct rk_entry *), by_sizes, &(int){1});
    class->first_sizes = calloc(2 * class->entries.count, sizeof *class->first_sizes);
    for (size_t index = 0; class->first_sizes && index < class->winner_count; index++) {
        struct rk_entry **at = &class->entries.items[index];
        class->first_sizes[index] = (*at)->position.log_size[0];
        if ((index == 0 || rk_position_distance(&at[-1]->position, &(*at)->position, 1) > 0) &&
            !rk_array_append(&class->series, NULL,
                             (struct rk_series){at, &class->first_sizes[index], 0, (*at)->position}))
            return false;
        class->series.items[class->series.count - 1].count++;
    }
    return class->first_sizes != NULL;
}

/* The first entry with a configuration stands for it. `indices` leads from rk_config_curve to a config_index. */
static bool list_configs(struct rk_class *class, const struct rk_target *target, struct rk_map *indices) {
    struct rk_entry **entries = class->entries.items, **end = entries + class->entries.count;
    for (struct rk_entry **at = entries; at < end; at++) {
        uint64_t curve = rk_config_curve(&(*at)->row->config);
        if (rk_map_get(indices, curve) < 0 &&
            !(rk_map_set(indices, curve, 0) && rk_array_append(&class->configs, NULL, *at)))
            return false;
    }
    qsort_r((void *)class->configs.items, class->configs.count, sizeof(struct rk_entry *), by_sizes, &(int){0});
    class->quick = calloc(class->configs.count / RK_QUICK_LANES + 1, sizeof *class->quick);
    for (size_t index = 0; index < class->configs.count; index++) {
        const struct rk_entry *entry = class->configs.items[index];
        if (!class->quick || !rk_map_set(indices, rk_config_curve(&entry->row->config), (int64_t)index))
            return false;
        class->first_sizes[class->winner_count + index] = entry->position.log_size[0];
        rk_quick_derive(&class->quick[index / RK_QUICK_LANES], (int)(index % RK_QUICK_LANES), entry->constants,
                        entry->tiling, target);
    }
    for (struct rk_entry **at = entries; at < end; at++)
        (*at)->config_index = (size_t)rk_map_get(indices, rk_config_curve(&(*at)->row->config));
    return true;
}

bool rk_selector_open(struct rk_selector *selector, struct rk_store *store, bool launches, rocke_error *error) {
    /* Room for the worst case, since entries point here; pages that stay unused cost nothing. */
    selector->shipped = calloc(rk_table_size(&selector->table) + 1, sizeof *selector->shipped);
    selector->entries = calloc(rk_table_size(&selector->table) + 1, sizeof *selector->entries);
    if (!selector->shipped || !selector->entries)
        return rk_out_of_memory(error);
    struct opening opening = {selector, store, .buildable = !launches && !rk_store_has_code(store, &selector->table)};
    bool opened = add_general(&opening, launches, error) && add_entries(&opening, error) &&
                  rk_intervals_open(&selector->intervals, &selector->table, error);
    for (size_t index = 0; opened && index < selector->classes.count; index++) {
        struct rk_class *class = &selector->classes.items[index];
        struct rk_map indices = {0};
        opened =
            (list_series(class) && list_configs(class, &selector->table.target, &indices)) || rk_out_of_memory(error);
        rk_map_free(&indices);
    }
    rk_map_free(&opening.shipped);
    return opened;
}

void rk_selector_close(struct rk_selector *selector) {
    for (size_t index = 0; index < selector->shipped_count; index++)
        rk_program_unload(&selector->shipped[index].program);
    free(selector->shipped);
    free(selector->entries);
    for (size_t index = 0; index < selector->classes.count; index++) {
        struct rk_class *class = &selector->classes.items[index];
        free((void *)class->entries.items);
        free(class->series.items);
        free((void *)class->configs.items);
        free(class->first_sizes);
        free(class->quick);
    }
    free(selector->classes.items);
    rk_map_free(&selector->class_index);
    rk_intervals_close(&selector->intervals);
    rk_table_free(&selector->table);
}

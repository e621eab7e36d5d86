/* Decides which rows can run, and indexes them. */
#include "library/dispatch/shelf.h"

#include "core/base/hash.h"
#include "core/base/map.h"
#include "core/base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define REBUILD "; a tune or rocke-tune bundle rebuilds it"

struct opening {
    struct rk_shelf *shelf;
    struct rk_store *store;
    bool launches;
    bool buildable;        /* Rows count as they will once the table is bundled. */
    struct rk_map shipped; /* From what names a code object to its index. */
};

struct rk_place rk_place_of(const struct rk_problem *problem) {
    struct rk_place place = {.class = rk_problem_class(problem)};
    for (int index = 0, seen = 0; index < problem->family->field_count && seen <= RK_FIXED_SIZES; index++) {
        if (!(problem->family->fields[index].flags & RK_IN_SHAPE))
            continue;
        int64_t size = problem->value[index];
        *(seen ? &place.fixed[seen - 1] : &place.varying) = size;
        *(seen ? &place.log_fixed[seen - 1] : &place.log_varying) = size > 1 ? log2f((float)size) : 0;
        seen++;
    }
    return place;
}

static int compare_groups(const struct rk_place *left, const struct rk_place *right) {
    if (left->class != right->class)
        return left->class < right->class ? -1 : 1;
    for (int size = 0; size < RK_FIXED_SIZES; size++)
        if (left->fixed[size] != right->fixed[size])
            return left->fixed[size] < right->fixed[size] ? -1 : 1;
    return 0;
}

static int compare_entries(const void *left, const void *right) {
    const struct rk_entry *a = left, *b = right;
    int order = compare_groups(&a->place, &b->place);
    if (!order && a->place.varying != b->place.varying)
        order = a->place.varying < b->place.varying ? -1 : 1;
    return order ? order : (a->row > b->row) - (a->row < b->row);
}

size_t rk_shelf_find_group(const struct rk_shelf *shelf, const struct rk_place *place) {
    size_t low = 0;
    for (size_t high = shelf->groups.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_groups(&shelf->groups.items[middle].entries->place, place) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t rk_group_find_entry(const struct rk_group *group, int64_t varying) {
    size_t low = 0;
    for (size_t high = group->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (group->entries[middle].place.varying < varying)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct rk_entry *rk_shelf_find(const struct rk_shelf *shelf, const struct rk_problem *problem,
                                     const struct rk_place *place) {
    size_t index = rk_shelf_find_group(shelf, place);
    if (index == shelf->groups.count)
        return NULL;
    const struct rk_group *group = &shelf->groups.items[index];
    for (index = rk_group_find_entry(group, place->varying);
         index < group->count && group->entries[index].place.varying == place->varying; index++)
        if (memcmp(&group->entries[index].row->problem, problem, sizeof *problem) == 0)
            return &group->entries[index];
    return NULL;
}

static bool comes_before(const struct rk_place *place, uint64_t class, int64_t varying) {
    return place->class != class ? place->class < class : place->varying < varying;
}

static int64_t find_in_repertoire(const struct rk_shelf *shelf, uint64_t class, int64_t varying) {
    size_t low = 0;
    for (size_t high = shelf->repertoire.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (comes_before(&shelf->repertoire.items[middle]->place, class, varying))
            low = middle + 1;
        else
            high = middle;
    }
    return (int64_t)low;
}

size_t rk_shelf_repertoire(const struct rk_shelf *shelf, const struct rk_place *place, size_t most, size_t *count) {
    int64_t first = find_in_repertoire(shelf, place->class, INT64_MIN), width = (int64_t)most;
    int64_t end = find_in_repertoire(shelf, place->class, INT64_MAX);
    first = rk_max(rk_min(find_in_repertoire(shelf, place->class, place->varying) - width / 2, end - width), first);
    *count = (size_t)rk_min(end - first, width);
    return (size_t)first;
}

static void note_adaptation(const struct rk_shelf *shelf, const struct rk_tiling *tiling, struct rk_entry *entry) {
    const struct rk_config *config = &entry->row->config;
    int index = rk_field_find(config->kernel->parameters, config->kernel->parameter_count, "split_k");
    const struct rk_field *split = index < 0 ? NULL : &config->kernel->parameters[index];
    entry->curve = rk_config_curve(config);
    entry->tiling = *tiling;
    entry->tiling.split_k = rk_config_split(config);
    entry->constants = rk_model_constants(shelf->model, config->kernel);
    entry->split_parameter = split && !(split->flags & RK_COMPILED) ? index : -1;
    entry->least_split = split ? (int)rk_max(split->minimum, 1) : 1;
    entry->most_split = split ? (int)split->maximum : 1;
}

/* Gives the row's code object, reading it if no earlier row has. */
static struct rk_shipped *ship(struct opening *opening, const struct rk_row *row, rocke_error *error) {
    struct rk_shelf *shelf = opening->shelf;
    uint64_t key = rk_hash(&row->code.object, sizeof row->code.object, rk_build_hash(&row->problem, &row->config));
    int64_t index = rk_map_get(&opening->shipped, key);
    if (index >= 0)
        return &shelf->shipped[index];
    struct rk_shipped *shipped = &shelf->shipped[shelf->shipped_count];
    bool read = (rk_map_set(&opening->shipped, key, (int64_t)shelf->shipped_count++) || rk_out_of_memory(error)) &&
                rk_store_object(opening->store, &shelf->table.target, row, &shipped->bytes, error);
    return read ? shipped : NULL;
}

/* Sets *why if the row cannot run, and otherwise fills its entry. */
static bool examine(struct opening *opening, const struct rk_row *row, struct rk_entry *entry, const char **why,
                    rocke_error *error) {
    const struct rk_shelf *shelf = opening->shelf;
    const struct rk_kernel *kernel = row->config.kernel;
    struct rk_schedule schedule;
    if (row->check == RK_CHECK_FAILED)
        *why = "its kernel failed the check on this problem";
    else if (!kernel)
        *why = "its row is stale: this release lacks that kernel or those parameters" REBUILD;
    else if (!rk_describe(&row->problem, &row->config, &shelf->table.target, NULL, &schedule, NULL))
        *why = "its row is stale: that configuration cannot run it" REBUILD;
    else if (row->code.abi != kernel->abi && !opening->buildable)
        *why = "its row is stale: the kernel's arguments or the family's definition have changed" REBUILD;
    if (*why)
        return true;
    *entry = (struct rk_entry){rk_place_of(&row->problem), row, ship(opening, row, error), schedule.workspace_bytes,
                               .predicted_us =
                                   (float)rk_predict(shelf->model, kernel, &schedule.tiling, &shelf->table.target)};
    note_adaptation(shelf, &schedule.tiling, entry);
    if (entry->shipped && !entry->shipped->bytes.data && !opening->buildable)
        *why = "its row is stale: the code object is missing" REBUILD;
    return entry->shipped != NULL;
}

static bool add_general(struct opening *opening, rocke_error *error) {
    struct rk_shelf *shelf = opening->shelf;
    const struct rk_row row = rk_general_row(&shelf->table);
    if (!row.config.kernel)
        return true;
    struct rk_shipped *shipped = &shelf->shipped[shelf->shipped_count++];
    if (row.code.abi == row.config.kernel->abi &&
        !rk_store_object(opening->store, &shelf->table.target, &row, &shipped->bytes, error))
        return false;
    shelf->general = shipped->bytes.data || !opening->launches ? shipped : NULL;
    return true;
}

static bool add_entries(struct opening *opening, rocke_error *error) {
    struct rk_shelf *shelf = opening->shelf;
    for (size_t index = 0; index < rk_table_size(&shelf->table); index++) {
        rk_entries *list = index < shelf->table.rows.count ? &shelf->entries : &shelf->spares;
        struct rk_entry *entry = rk_array_add(list);
        if (!entry)
            return rk_out_of_memory(error);
        if (!examine(opening, rk_table_at(&shelf->table, index), entry, &shelf->unusable[index], error))
            return false;
        shelf->has_wrong_kernels |= rk_table_at(&shelf->table, index)->wrong_elsewhere;
        list->count -= shelf->unusable[index] != NULL;
    }
    return true;
}

static bool add_groups(struct rk_shelf *shelf, rocke_error *error) {
    if (shelf->entries.count)
        qsort(shelf->entries.items, shelf->entries.count, sizeof *shelf->entries.items, compare_entries);
    struct rk_group *group = NULL;
    for (size_t index = 0; index < shelf->entries.count; index++) {
        const struct rk_entry *entry = &shelf->entries.items[index];
        if (!group || compare_groups(&group->entries->place, &entry->place) != 0) {
            group = rk_array_add(&shelf->groups);
            if (!group)
                return rk_out_of_memory(error);
            *group = (struct rk_group){.class = entry->place.class, .entries = entry};
            memcpy(group->log_fixed, entry->place.log_fixed, sizeof group->log_fixed);
        }
        group->count++;
    }
    return true;
}

static int compare_varying(const void *left, const void *right) {
    const struct rk_entry *a = *(const struct rk_entry *const *)left, *b = *(const struct rk_entry *const *)right;
    int order = comes_before(&b->place, a->place.class, a->place.varying) -
                comes_before(&a->place, b->place.class, b->place.varying);
    return order ? order : compare_entries(a, b);
}

static struct rk_entry *entry_or_spare(const struct rk_shelf *shelf, size_t index) {
    return index < shelf->entries.count ? &shelf->entries.items[index]
                                        : &shelf->spares.items[index - shelf->entries.count];
}

static uint64_t repertoire_key(const struct rk_entry *entry) {
    return entry->curve ^ entry->place.class;
}

/* `places` leads from an entry's key to its place in the repertoire. */
static bool list_repertoire(struct rk_shelf *shelf, struct rk_map *places) {
    for (size_t index = 0; index < shelf->entries.count + shelf->spares.count; index++) {
        const struct rk_entry *entry = entry_or_spare(shelf, index), **slot;
        if (rk_map_get(places, repertoire_key(entry)) >= 0)
            continue;
        if (!rk_map_set(places, repertoire_key(entry), 0) || !(slot = rk_array_add(&shelf->repertoire)))
            return false;
        *slot = entry;
    }
    if (shelf->repertoire.count)
        qsort((void *)shelf->repertoire.items, shelf->repertoire.count, sizeof(const struct rk_entry *),
              compare_varying);
    for (size_t index = 0; index < shelf->repertoire.count; index++)
        if (!rk_map_set(places, repertoire_key(shelf->repertoire.items[index]), (int64_t)index))
            return false;
    return true;
}

static bool add_repertoire(struct rk_shelf *shelf, rocke_error *error) {
    struct rk_map places = {0};
    bool added = list_repertoire(shelf, &places) &&
                 (shelf->sketches = calloc(shelf->repertoire.count / RK_SKETCH_LANES + 1, sizeof *shelf->sketches));
    for (size_t index = 0; added && index < shelf->entries.count + shelf->spares.count; index++) {
        struct rk_entry *entry = entry_or_spare(shelf, index);
        entry->twin = (size_t)rk_map_get(&places, repertoire_key(entry));
        if (shelf->repertoire.items[entry->twin] == entry)
            rk_sketch(&shelf->sketches[entry->twin / RK_SKETCH_LANES], (int)(entry->twin % RK_SKETCH_LANES),
                      entry->constants, entry->tiling, &shelf->table.target);
    }
    rk_map_free(&places);
    return added || rk_out_of_memory(error);
}

bool rk_shelf_open(struct rk_shelf *shelf, struct rk_store *store, bool launches, rocke_error *error) {
    /* Room for the worst case, since entries point here; pages that stay unused cost nothing. */
    shelf->shipped = calloc(rk_table_size(&shelf->table) + 1, sizeof *shelf->shipped);
    shelf->unusable = calloc(rk_table_size(&shelf->table) + 1, sizeof *shelf->unusable);
    if (!shelf->shipped || !shelf->unusable)
        return rk_out_of_memory(error);
    struct opening opening = {.shelf = shelf,
                              .store = store,
                              .launches = launches,
                              .buildable = !launches && !rk_store_has_code(store, &shelf->table)};
    bool opened = add_general(&opening, error) && add_entries(&opening, error) && add_groups(shelf, error) &&
                  add_repertoire(shelf, error);
    rk_map_free(&opening.shipped);
    return opened;
}

void rk_shelf_close(struct rk_shelf *shelf) {
    for (size_t index = 0; index < shelf->shipped_count; index++)
        rk_program_unload(&shelf->shipped[index].program);
    free(shelf->shipped);
    free(shelf->unusable);
    free(shelf->entries.items);
    free(shelf->spares.items);
    free(shelf->groups.items);
    free((void *)shelf->repertoire.items);
    free(shelf->sketches);
    rk_table_free(&shelf->table);
}

/* Lists each table with its code objects and its model. */
#include "tuner/tables/pack.h"

#include <stdlib.h>
#include <string.h>

struct packing {
    struct rk_rebuilder *rebuilder;
    struct rk_store *store;
    rk_bundle_files files;
    RK_ARRAY(char *) owned; /* The files' names, and the tables' text. */
};

/* Frees `memory` with the packing, or at once if it fails. */
static bool keep(struct packing *packing, char *memory, rocke_error *error) {
    if (memory && rk_array_append(&packing->owned, NULL, memory))
        return true;
    free(memory);
    return rk_out_of_memory(error);
}

static bool add_file(const char *name, struct rk_bytes bytes, void *context, rocke_error *error) {
    struct packing *packing = context;
    char *copy = strdup(name);
    return keep(packing, copy, error) && rk_array_append(&packing->files, error, (struct rk_bundle_file){copy, bytes});
}

static bool add_text(struct packing *packing, const char *name, struct rk_table *table, rocke_error *error) {
    struct rk_text text = {0};
    if (rk_table_format(table, &text, error))
        return keep(packing, text.data, error) &&
               add_file(name, (struct rk_bytes){text.data, text.length}, packing, error);
    rk_text_free(&text);
    return false;
}

static bool add_model(struct packing *packing, const struct rk_target *target, rocke_error *error) {
    char name[RK_NAME_BYTES];
    struct rk_bytes model;
    return rk_store_read(packing->store, rk_model_name(target, name), RK_MODEL_BYTES, &model, error) &&
           (!model.data || add_file(name, model, packing, error));
}

static bool add_table(struct packing *packing, size_t index, rk_packed_tables *list, rocke_error *error) {
    struct rk_packed_table *packed = rk_array_add(list);
    struct rk_table table;
    if (!packed)
        return rk_out_of_memory(error);
    if (!rk_store_table_at(packing->store, index, &table, error))
        return false;
    *packed = (struct rk_packed_table){.family = table.family, .target = table.target, .base = table.base.count};
    bool added = rk_rebuild(packing->rebuilder, packing->store, &table, &packed->rebuilt, error) &&
                 rk_table_each_object(packing->store, &table, add_file, packing, error) &&
                 add_model(packing, &table.target, error) &&
                 add_text(packing, rk_store_table_name(packing->store, index), &table, error);
    rk_table_free(&table);
    return added;
}

bool rk_pack(struct rk_rebuilder *rebuilder, struct rk_store *store, const struct rk_archs *archs,
             struct rk_text *bundle, rk_packed_tables *packed, rocke_error *error) {
    struct packing packing = {.rebuilder = rebuilder, .store = store};
    struct rk_target found;
    bool done = archs->count || rk_store_table_count(store) || rk_store_find_target(store, NULL, 0, &found, error);
    for (int index = 0; done && index < archs->count; index++)
        done = rk_store_find_target(store, archs->items[index], 0, &found, error) > 0;
    for (size_t index = 0; done && index < rk_store_table_count(store); index++)
        done = !rk_archs_admit(archs, rk_store_table_target(store, index).arch) ||
               add_table(&packing, index, packed, error);
    done = done && rk_bundle_pack(&packing.files, bundle, error);
    for (size_t index = 0; index < packing.owned.count; index++)
        free(packing.owned.items[index]);
    free(packing.owned.items);
    free(packing.files.items);
    return done;
}

/* Gathers each table's code objects, from beside it or from the compiler. */
#include "tuner/pack.h"

#include "library/base/hash.h"
#include "library/base/map.h"
#include "tuner/compile/compile.h"
#include "tuner/journal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A row that waits for the compiler. */
struct build {
    struct rk_row *row;
    int ticket;
    uint64_t source;
};

struct packing {
    struct rk_store *store;
    struct rk_compile_pool *pool; /* Opened for the first missing object. */
    rk_bundle_files files;
    RK_ARRAY(char *) owned; /* The files' names, and the bytes that the store does not hold. */
    struct rk_map added;    /* The hashes of the files' names. */
    RK_ARRAY(struct build) builds;
};

/* Frees `memory` with the packing, or at once if it fails. */
static bool keep(struct packing *packing, char *memory, rocke_error *error) {
    char **slot = memory ? rk_array_add(&packing->owned) : NULL;
    if (slot)
        *slot = memory;
    else
        free(memory);
    return slot || rk_out_of_memory(error);
}

static bool has_file(const struct packing *packing, const char *name) {
    return rk_map_get(&packing->added, rk_hash(name, strlen(name), 0)) >= 0;
}

static bool add_file(struct packing *packing, const char *name, struct rk_bytes bytes, rocke_error *error) {
    char *copy = strdup(name);
    if (!keep(packing, copy, error))
        return false;
    struct rk_bundle_file *file = rk_array_add(&packing->files);
    if (file)
        *file = (struct rk_bundle_file){copy, bytes};
    return (file && rk_map_set(&packing->added, rk_hash(name, strlen(name), 0), 0)) || rk_out_of_memory(error);
}

/* Takes the text, if it was `made`, and frees it otherwise. */
static bool add_text(struct packing *packing, const char *name, bool made, struct rk_text *text, rocke_error *error) {
    if (!made)
        rk_text_free(text);
    return made && keep(packing, text->data, error) &&
           add_file(packing, name, (struct rk_bytes){text->data, text->length}, error);
}

static bool queue_build(struct packing *packing, const struct rk_target *target, struct rk_row *row, uint64_t source,
                        rocke_error *error) {
    if (!packing->pool)
        packing->pool = rk_compile_pool_open(&(struct rk_compile_options){0}, error);
    struct build *build = packing->pool ? rk_array_add(&packing->builds) : NULL;
    if (!build)
        return packing->pool && rk_out_of_memory(error);
    const struct rk_problem *problem = row->config.kernel == row->problem.family->general ? NULL : &row->problem;
    *build =
        (struct build){row, rk_compile_submit(packing->pool, problem, &row->config, target->arch, 0, error), source};
    return build->ticket >= 0;
}

/* Adds the row's own code object, or queues its build, or finds it stale. */
static bool gather(struct packing *packing, const struct rk_target *target, struct rk_row *row, bool *stale,
                   rocke_error *error) {
    const struct rk_kernel *kernel = row->config.kernel;
    *stale = !kernel;
    if (*stale)
        return true;
    char name[RK_NAME_BYTES];
    struct rk_bytes bytes = {0};
    uint64_t source;
    if (!rk_journal_source_hash(kernel, target->arch, &source, error))
        return false;
    /* librocke runs a user's kernel only as its present source has it. */
    *stale = row->problem.family->definition && (source != row->code.source || row->code.abi != kernel->abi);
    if (*stale)
        return true;
    if (row->code.abi == kernel->abi) {
        if (has_file(packing, rk_object_name(target, &row->problem, &row->config, &row->code, name)))
            return true;
        if (!rk_store_object(packing->store, target, &row->problem, &row->config, &row->code, &bytes, error))
            return false;
        if (bytes.data)
            return add_file(packing, name, bytes, error);
    }
    /* No measurement depends on the general kernel's source, and every table needs that kernel. */
    *stale = source != row->code.source && kernel != row->problem.family->general;
    return *stale || queue_build(packing, target, row, source, error);
}

/* Adds what the compiler made, and has the row name it. */
static bool finish_build(struct packing *packing, const struct build *build, bool is_row,
                         struct rk_packed_table *packed, rocke_error *error) {
    struct rk_row *row = build->row;
    struct rk_object object;
    if (!rk_compile_wait(packing->pool, build->ticket, &object, error))
        return rk_fail_in(error, "building kernel %s for %s", row->config.kernel->name, packed->target.arch->name);
    struct rk_code code = {row->config.kernel->abi, build->source, object.hash, ""};
    snprintf(code.compiler, sizeof code.compiler, "%s", object.compiler);
    packed->compiled += is_row;
    if (code.object != row->code.object || code.abi != row->code.abi) {
        if (is_row && !packed->changed++) {
            packed->before = row->code;
            packed->after = code;
        }
        row->code = code;
    }
    char name[RK_NAME_BYTES];
    struct rk_text image = {0};
    return has_file(packing, rk_object_name(&packed->target, &row->problem, &row->config, &row->code, name)) ||
           add_text(packing, name, rk_object_read(&object, &image, error), &image, error);
}

static bool add_objects(struct packing *packing, struct rk_table *table, struct rk_packed_table *packed,
                        rocke_error *error) {
    struct rk_row general = {{.family = table->family}, {.kernel = table->family->general}, .code = table->general};
    packing->builds.count = 0;
    bool stale;
    if (!gather(packing, &table->target, &general, &stale, error))
        return false;
    for (size_t index = 0; index < rk_table_size(table); index++) {
        if (!gather(packing, &table->target, rk_table_at(table, index), &stale, error))
            return false;
        packed->stale += stale && index < table->rows.count;
    }
    for (size_t index = 0; index < packing->builds.count; index++) {
        const struct build *build = &packing->builds.items[index];
        bool is_row = build->row != &general && rk_table_find(table, &build->row->problem) == build->row;
        if (!finish_build(packing, build, is_row, packed, error))
            return false;
    }
    table->general = general.code;
    return true;
}

static bool add_model(struct packing *packing, const struct rk_target *target, rocke_error *error) {
    char name[RK_NAME_BYTES];
    struct rk_bytes model;
    return has_file(packing, rk_model_name(target, name)) ||
           (rk_store_read(packing->store, name, RK_MODEL_BYTES, &model, error) &&
            (!model.data || add_file(packing, name, model, error)));
}

static bool add_table(struct packing *packing, size_t index, rk_packed_tables *list, rocke_error *error) {
    struct rk_packed_table *packed = rk_array_add(list);
    struct rk_table table;
    if (!packed)
        return rk_out_of_memory(error);
    if (!rk_store_table_at(packing->store, index, &table, error))
        return false;
    *packed = (struct rk_packed_table){.family = table.family, .target = table.target, .rows = table.rows.count};
    struct rk_text text = {0};
    bool added = add_objects(packing, &table, packed, error) && add_model(packing, &table.target, error) &&
                 add_text(packing, rk_store_table_name(packing->store, index), rk_table_format(&table, &text, error),
                          &text, error);
    rk_table_free(&table);
    return added;
}

static bool is_wanted(const char *table, const struct rk_archs *archs) {
    struct rk_target target;
    bool wanted = !archs->count;
    for (int index = 0; index < archs->count && !wanted; index++)
        wanted = rk_is_table_name(table, &target) && target.arch == archs->items[index];
    return wanted;
}

bool rk_pack(struct rk_store *store, const struct rk_archs *archs, struct rk_text *bundle, rk_packed_tables *packed,
             rocke_error *error) {
    struct packing packing = {.store = store};
    struct rk_target found;
    bool done = archs->count || rk_store_table_count(store) || rk_store_find_target(store, NULL, 0, &found, error);
    for (int index = 0; done && index < archs->count; index++)
        done = rk_store_find_target(store, archs->items[index], 0, &found, error) > 0;
    for (size_t index = 0; done && index < rk_store_table_count(store); index++)
        done = !is_wanted(rk_store_table_name(store, index), archs) || add_table(&packing, index, packed, error);
    done = done && rk_bundle_pack(&packing.files, bundle, error);
    rk_compile_pool_close(packing.pool);
    for (size_t index = 0; index < packing.owned.count; index++)
        free(packing.owned.items[index]);
    free(packing.owned.items);
    free(packing.files.items);
    free(packing.builds.items);
    rk_map_free(&packing.added);
    return done;
}

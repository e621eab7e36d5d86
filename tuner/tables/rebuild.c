/* Finds the rows without usable code, gives them valid parameters where they need them, and compiles them. */
#include "tuner/tables/rebuild.h"

#include "core/base/map.h"
#include "tuner/space/space.h"
#include "tuner/text/names.h"

#include <stdlib.h>
#include <string.h>

/* A row that waits for the compiler. It changes only once it has code. */
struct build {
    struct rk_row *row;
    struct rk_config config;
    int ticket;
    bool is_row; /* False for an extra kernel, which is neither counted nor named. */
};

struct rebuilding {
    struct rk_rebuilder *rebuilder;
    struct rk_store *store;
    struct rk_table *table;
    struct rk_rebuilt *rebuilt;
    struct rk_space *space;
    RK_ARRAY(struct build) builds;
};

void rk_rebuilder_close(struct rk_rebuilder *rebuilder) {
    if (rebuilder->owns_pool)
        rk_compile_pool_close(rebuilder->pool);
    rk_text_free(&rebuilder->notes);
}

void rk_rebuilder_note(struct rk_rebuilder *rebuilder, const struct rk_table *table, const struct rk_row *row,
                       const char *format, ...) {
    char line[2 * sizeof(rocke_error)];
    rk_format_arguments(line, sizeof line, format);
    rk_text_printf(&rebuilder->notes, "%s on %s: %s%s%s\n", table->family->name, table->target.arch->name,
                   row ? rk_problem_name(&row->problem).text : "", row ? ": " : "", line);
}

void rk_rebuilder_fail(struct rk_rebuilder *rebuilder, const struct rk_table *table, const struct rk_row *row,
                       const rocke_error *cause) {
    /* A fault of the machine gives every row the same message, so that is noted once. */
    if (cause->status == ROCKE_REJECTED || rebuilder->failure.status != cause->status)
        rk_rebuilder_note(rebuilder, table, row, "%s", cause->message);
    if (rebuilder->failure.status == ROCKE_OK)
        rk_error_set(&rebuilder->failure, cause->status, "rows that are named above have no working kernel; %s",
                     cause->status == ROCKE_REJECTED ? "tune those shapes again"
                                                     : "run this again where they can be built");
}

static bool runs(const struct rk_target *target, const struct rk_row *row) {
    struct rk_schedule schedule;
    return row->config.kernel && (row->config.kernel == row->problem.family->general ||
                                  rk_describe(&row->problem, &row->config, target, NULL, &schedule, NULL));
}

/* A damaged code object counts as missing. */
static struct rk_bytes object_of(struct rk_store *store, const struct rk_target *target, const struct rk_row *row) {
    struct rk_bytes bytes;
    bool found = row->config.kernel && rk_store_object(store, target, row, &bytes, NULL);
    return found ? bytes : (struct rk_bytes){0};
}

bool rk_row_is_built(struct rk_store *store, const struct rk_target *target, const struct rk_row *row) {
    return runs(target, row) && row->code.abi == row->config.kernel->abi && object_of(store, target, row).data;
}

static bool needs_building(struct rk_store *store, const struct rk_table *table, const struct rk_row *row) {
    return row->check != RK_CHECK_FAILED && !rk_row_is_built(store, &table->target, row);
}

size_t rk_table_count_unbuilt(struct rk_store *store, const struct rk_table *table) {
    const struct rk_row general = rk_general_row(table);
    size_t count = general.config.kernel && needs_building(store, table, &general);
    for (size_t index = 0; index < rk_table_size(table); index++)
        count += needs_building(store, table, rk_table_at(table, index));
    return count;
}

int rk_rebuilder_submit(struct rk_rebuilder *rebuilder, const struct rk_problem *problem,
                        const struct rk_config *config, const struct rk_arch *arch, rocke_error *error) {
    if (!rebuilder->pool) {
        rebuilder->pool = rk_compile_pool_open(&rebuilder->compiling, error);
        rebuilder->owns_pool = true;
    }
    return rebuilder->pool ? rk_compile_submit(rebuilder->pool, problem, config, arch, 0, error) : -1;
}

static bool submit(struct rebuilding *rebuilding, struct build *build, rocke_error *error) {
    build->ticket = rk_rebuilder_submit(rebuilding->rebuilder, &build->row->problem, &build->config,
                                        rebuilding->table->target.arch, error);
    return build->ticket >= 0;
}

/* The row's own parameters, or else the nearest that are valid. */
static bool choose_config(const struct rebuilding *rebuilding, const struct rk_row *row, struct rk_config *config,
                          rocke_error *error) {
    const struct rk_target *target = &rebuilding->table->target;
    *config = row->config;
    if (config->kernel && rk_space_admits(rebuilding->space, &row->problem, target, config, NULL))
        return true;
    json_t *stored = rk_row_to_json(row);
    bool chosen = stored ? rk_space_nearest(rebuilding->space, &row->problem, target, stored, config, error)
                         : rk_out_of_memory(error);
    json_decref(stored);
    return chosen;
}

static void give_up(struct rebuilding *rebuilding, const struct build *build, rocke_error *cause) {
    rk_error_prefix(cause, "cannot be rebuilt");
    rebuilding->rebuilt->stale += build->is_row;
    if (build->is_row)
        rk_rebuilder_fail(rebuilding->rebuilder, rebuilding->table, build->row, cause);
}

static bool queue(struct rebuilding *rebuilding, struct rk_row *row, bool is_row, rocke_error *error) {
    struct build build = {row, .is_row = is_row};
    rocke_error cause;
    if (!choose_config(rebuilding, row, &build.config, &cause)) {
        give_up(rebuilding, &build, &cause);
        return true;
    }
    return submit(rebuilding, &build, error) && rk_array_append(&rebuilding->builds, error, build);
}

/* Gives the row its new parameters, and drops the times that were measured with the old ones. */
static void adapt(struct rebuilding *rebuilding, const struct build *build) {
    struct rk_row *row = build->row;
    struct rk_schedule schedule;
    if (build->is_row)
        rk_rebuilder_note(rebuilding->rebuilder, rebuilding->table, row,
                          "its parameters are no longer valid; it now has the nearest that are: %s",
                          rk_config_name(&build->config).text);
    rebuilding->rebuilt->adapted += build->is_row;
    json_decref(row->unknown);
    const struct rk_row former = *row;
    *row = (struct rk_row){row->problem, build->config, .workload = row->workload, .check = RK_CHECK_PENDING,
                           .range_from = row->range_from};
    rk_row_inherit_vendor(row, &former);
    if (rk_describe(&row->problem, &row->config, &rebuilding->table->target, NULL, &schedule, NULL))
        row->evidence.workspace_bytes = (int64_t)schedule.workspace_bytes;
}

/* Has the row name the object, and the store hold it. */
static bool take_object(struct rebuilding *rebuilding, struct rk_row *row, const struct rk_object *object,
                        rocke_error *error) {
    const struct rk_target *target = &rebuilding->table->target;
    struct rk_text image = {0};
    rk_row_set_code(row, target->arch, object->hash, object->compiler);
    if (object_of(rebuilding->store, target, row).data)
        return true;
    if (rk_object_read(object, &image, error))
        return rk_store_add_object(rebuilding->store, target, row, &image, error);
    rk_text_free(&image);
    return false;
}

/* If the row's parameters no longer compile, it gets the default's. */
static bool await(struct rebuilding *rebuilding, struct build *build, struct rk_object *object, rocke_error *cause) {
    struct rk_rebuilder *rebuilder = rebuilding->rebuilder;
    if (rebuilder->stop && *rebuilder->stop && rk_compile_state(rebuilder->pool, build->ticket) != RK_COMPILE_DONE)
        return rk_fail(cause, ROCKE_UNAVAILABLE, "interrupted");
    if (rk_compile_wait(rebuilder->pool, build->ticket, object, cause))
        return true;
    return cause->status == ROCKE_REJECTED && object->lasting &&
           rk_space_default(rebuilding->space, &build->row->problem, &rebuilding->table->target, &build->config,
                            NULL) &&
           submit(rebuilding, build, cause) && rk_compile_wait(rebuilder->pool, build->ticket, object, cause);
}

static bool finish(struct rebuilding *rebuilding, struct build *build, rocke_error *error) {
    struct rk_row *row = build->row;
    struct rk_object object;
    rocke_error cause;
    if (!await(rebuilding, build, &object, &cause)) {
        give_up(rebuilding, build, &cause);
        return true;
    }
    if (memcmp(&row->config, &build->config, sizeof row->config) != 0)
        adapt(rebuilding, build);
    const struct rk_code before = row->code;
    if (!take_object(rebuilding, row, &object, error))
        return false;
    bool is_same =
        row->code.object == before.object && (row->code.abi == before.abi || row->code.source == before.source);
    row->check = is_same ? row->check : RK_CHECK_PENDING;
    rebuilding->rebuilt->compiled += build->is_row;
    rebuilding->rebuilt->changed += build->is_row && !is_same;
    return true;
}

static bool rebuild_general(struct rebuilding *rebuilding, struct build *build, rocke_error *error) {
    struct rk_object object;
    bool built = rk_compile_wait(rebuilding->rebuilder->pool, build->ticket, &object, error) &&
                 take_object(rebuilding, build->row, &object, error);
    rebuilding->table->general = build->row->code;
    return built || rk_fail_in(error, "building %s's general kernel for %s", rebuilding->table->family->name,
                               rebuilding->table->target.arch->name);
}

static bool rebuild_all(struct rebuilding *rebuilding, rocke_error *error) {
    struct rk_table *table = rebuilding->table;
    struct rk_row general = rk_general_row(table);
    struct build first = {&general, general.config, -1, false};
    bool fine = (rebuilding->space = rk_space_open(table->family, error));
    if (fine && general.config.kernel && needs_building(rebuilding->store, table, &general))
        fine = submit(rebuilding, &first, error);
    for (size_t index = 0; fine && index < rk_table_size(table); index++)
        if (needs_building(rebuilding->store, table, rk_table_at(table, index)))
            fine = queue(rebuilding, rk_table_at(table, index), index < table->rows.count, error);
    fine = fine && (first.ticket < 0 || rebuild_general(rebuilding, &first, error));
    for (size_t index = 0; fine && index < rebuilding->builds.count; index++)
        fine = finish(rebuilding, &rebuilding->builds.items[index], error);
    return fine;
}

bool rk_rebuild(struct rk_rebuilder *rebuilder, struct rk_store *store, struct rk_table *table,
                struct rk_rebuilt *rebuilt, rocke_error *error) {
    struct rebuilding rebuilding = {rebuilder, store, table, rebuilt, NULL, {0}};
    *rebuilt = (struct rk_rebuilt){.rows = table->rows.count};
    bool fine = !rk_table_count_unbuilt(store, table) || rebuild_all(&rebuilding, error);
    rk_space_close(rebuilding.space);
    free(rebuilding.builds.items);
    for (const struct rk_row *row = table->rows.items; row < table->rows.items + table->rows.count; row++) {
        rebuilt->unchecked += row->check == RK_CHECK_PENDING;
        rebuilt->failed += row->check == RK_CHECK_FAILED;
        if (row->check == RK_CHECK_FAILED)
            rk_rebuilder_note(rebuilder, table, row,
                              "it failed its check, and has no tuned kernel until it is tuned again");
    }
    return fine;
}

bool rk_table_each_object(struct rk_store *store, const struct rk_table *table,
                          bool (*visit)(const char *name, struct rk_bytes bytes, void *context, rocke_error *error),
                          void *context, rocke_error *error) {
    const struct rk_row general = rk_general_row(table);
    struct rk_map visited = {0};
    bool fine = true;
    for (size_t index = 0; fine && index <= rk_table_size(table); index++) {
        const struct rk_row *row = index < rk_table_size(table) ? rk_table_at(table, index) : &general;
        struct rk_bytes bytes = object_of(store, &table->target, row);
        char name[RK_NAME_BYTES];
        if (bytes.data && rk_map_get(&visited, (uintptr_t)bytes.data) < 0)
            fine = (rk_map_set(&visited, (uintptr_t)bytes.data, 0) || rk_out_of_memory(error)) &&
                   visit(rk_object_name(&table->target, row, name), bytes, context, error);
    }
    rk_map_free(&visited);
    return fine;
}

static bool copy_object(const char *name, struct rk_bytes bytes, void *folder, rocke_error *error) {
    return rk_folder_write(folder, name, bytes.data, bytes.length, error);
}

bool rk_table_copy_objects(struct rk_store *store, const struct rk_table *table, const char *folder,
                           rocke_error *error) {
    return rk_table_each_object(store, table, copy_object, (void *)folder, error);
}

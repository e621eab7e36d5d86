/* Queues all compiles first, checks each kernel as it arrives, and locks the folder only to write. */
#include "tuner/tables/base.h"

#include "core/base/numbers.h"
#include "kernels/registry.h"
#include "tuner/journal/faults.h"
#include "tuner/plan/base.h"
#include "tuner/tables/edit.h"
#include "tuner/tables/refresh.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct family_base {
    struct rk_table table; /* Its base kernels are the wanted ones. Those that are built have a `code.abi`. */
    bool needs_writing;    /* They differ from what the folder has. */
};

struct installing {
    const struct rk_base_options *options;
    const char *folder;
    RK_ARRAY(struct family_base) families;
    size_t queued, awaited, left_out; /* Base kernels. */
    rocke_error *unbuilt;
};

static int submit(const struct installing *installing, const struct rk_problem *problem, const struct rk_config *config,
                  rocke_error *error) {
    const struct rk_base_options *options = installing->options;
    return rk_rebuilder_submit(options->rebuilder, problem, config, options->target.arch, error);
}

static bool has_object(const struct installing *installing, const struct rk_row *row) {
    char name[RK_NAME_BYTES], path[PATH_MAX];
    return rk_path(path, NULL, "%s/%s", installing->folder, rk_object_name(&installing->options->target, row, name)) &&
           access(path, R_OK) == 0;
}

/* Gives the wanted kernels what the folder's table has of them. */
static bool recall(const struct installing *installing, struct family_base *base, rocke_error *error) {
    struct rk_table held = {0};
    rk_rows *wanted = &base->table.base;
    if (installing->folder &&
        !rk_folder_read_table(installing->folder, base->table.family, &base->table.target, &held, error))
        return false;
    /* A search of one kernel takes none away from a table that has those of all kernels. */
    if ((installing->options->keeps_any || installing->options->kernel) && !rk_base_is_unfinished(&held.base, wanted))
        wanted->count = 0;
    for (struct rk_row *row = wanted->items; row < wanted->items + wanted->count; row++) {
        const struct rk_row *same = rk_base_find(&held.base, row);
        if (same && rk_row_is_current(same, held.target.arch) &&
            (same->check == RK_CHECK_FAILED || has_object(installing, same))) {
            row->code = same->code;
            row->check = same->check;
        }
        base->needs_writing |= !row->code.abi || held.base.count != wanted->count;
    }
    rk_table_free(&held);
    return true;
}

/* The table also needs its general kernel, and the checks need the reference. */
static bool queue_family(struct installing *installing, const struct rk_table *table, rocke_error *error) {
    const struct rk_row general = rk_general_row(table);
    const struct rk_config reference = {.kernel = table->family->reference};
    bool fine =
        submit(installing, &general.problem, &general.config, error) >= 0 &&
        (!installing->options->worker || submit(installing, &table->base.items->problem, &reference, error) >= 0);
    for (const struct rk_row *row = table->base.items; fine && row < table->base.items + table->base.count; row++) {
        installing->queued += !row->code.abi;
        fine = row->code.abi || submit(installing, &row->problem, &row->config, error) >= 0;
    }
    return fine;
}

static bool plan_family(struct installing *installing, const struct rk_family *family, rocke_error *error) {
    const struct rk_base_options *options = installing->options;
    struct family_base *base = rk_array_add(&installing->families);
    if (!base)
        return rk_out_of_memory(error);
    base->table = (struct rk_table){.family = family, .target = options->target};
    rk_rows *rows = &base->table.base;
    const struct rk_kernel *only = options->kernel ? rk_family_kernel(family, options->kernel) : NULL;
    if (!rk_base_list(family, &options->target, only, rows, error) || !recall(installing, base, error))
        return false;
    return !base->needs_writing || queue_family(installing, &base->table, error);
}

static bool plan_families(struct installing *installing, rocke_error *error) {
    bool fine = true;
    for (const struct rk_family *const *family = rk_families; fine && *family; family++)
        fine = plan_family(installing, *family, error);
    return fine;
}

static void free_families(struct installing *installing) {
    for (size_t index = 0; index < installing->families.count; index++)
        rk_table_free(&installing->families.items[index].table);
    free(installing->families.items);
}

static bool is_late(const struct rk_base_options *options) {
    return (options->rebuilder->stop && *options->rebuilder->stop) || rk_seconds() > options->deadline;
}

/* False, and no error, if the row gets no code object. Once it is late, only what is compiled already counts. */
static bool await(struct installing *installing, const struct rk_row *row, struct rk_object *object) {
    rocke_error cause = {ROCKE_UNAVAILABLE, "there was no time left"};
    int ticket = submit(installing, &row->problem, &row->config, &cause);
    struct rk_compile_pool *pool = installing->options->rebuilder->pool;
    if (ticket >= 0 && (!is_late(installing->options) || rk_compile_state(pool, ticket) == RK_COMPILE_DONE) &&
        rk_compile_wait(pool, ticket, object, &cause))
        return true;
    if (installing->unbuilt->status == ROCKE_OK)
        *installing->unbuilt = cause;
    return false;
}

static void build_family(struct installing *installing, struct family_base *base) {
    const struct rk_base_options *options = installing->options;
    const struct rk_row general = rk_general_row(&base->table);
    struct rk_object object;
    /* librocke refuses a table that lacks the general kernel. */
    bool has_general = base->needs_writing && await(installing, &general, &object), has_new_code = false,
         is_whole = true;
    for (struct rk_row *row = base->table.base.items; row < base->table.base.items + base->table.base.count; row++) {
        if (row->code.abi)
            continue;
        if (options->observe)
            options->observe(installing->awaited++, installing->queued, options->context);
        if (!has_general || !await(installing, row, &object)) {
            installing->left_out++;
            is_whole = false;
            continue;
        }
        rk_row_set_code(row, options->target.arch, object.hash, object.compiler);
        if (options->worker && !is_late(options))
            rk_check_row(options->rebuilder, options->worker, &base->table, row, object.path);
        has_new_code = true;
    }
    base->needs_writing = has_general && (has_new_code || is_whole);
}

static bool add_object(struct installing *installing, struct rk_row *row, rocke_error *error) {
    struct rk_object object;
    if (row->code.abi && has_object(installing, row))
        return true;
    int ticket = submit(installing, &row->problem, &row->config, error);
    return ticket >= 0 && rk_compile_wait(installing->options->rebuilder->pool, ticket, &object, error) &&
           rk_folder_add_object(installing->folder, &installing->options->target, row, object.path, object.compiler,
                                error);
}

static bool add_fault(const struct rk_journal_record *record, void *faults, rocke_error *error) {
    return rk_faults_add(faults, record) || rk_out_of_memory(error);
}

static bool replace_base(struct installing *installing, struct rk_table *table, const rk_rows *base,
                         rocke_error *error) {
    struct rk_row general = rk_general_row(table);
    bool fine = general.code.abi || add_object(installing, &general, error);
    table->general = general.code;
    rk_rows_clear(&table->base);
    for (struct rk_row *row = base->items; fine && row < base->items + base->count; row++)
        fine = !row->code.abi || ((row->check == RK_CHECK_FAILED || add_object(installing, row, error)) &&
                                  rk_array_append(&table->base, error, *row));
    return fine;
}

/* A base kernel may also have been a candidate of a tune, which found it wrong on some problem. */
static bool write_family(struct installing *installing, const struct family_base *base, rocke_error *error) {
    struct rk_table_edit edit;
    if (!rk_edit_begin(&edit, installing->folder, base->table.family, &base->table.target, error))
        return false;
    struct rk_faults faults = {0};
    bool fine = rk_journal_read(installing->folder, edit.table.family, add_fault, &faults, error) &&
                (rk_faults_add_table(&faults, &edit.table) || rk_out_of_memory(error)) &&
                replace_base(installing, &edit.table, &base->table.base, error);
    if (fine)
        rk_faults_mark(&faults, &edit.table);
    rk_faults_free(&faults);
    return rk_edit_end(&edit, fine, error);
}

bool rk_base_is_wanted(bool no_base) {
    const char *setting = getenv("ROCKE_NO_BASE");
    return !no_base && !(setting && strcmp(setting, "1") == 0);
}

bool rk_base_queue(const struct rk_base_options *options, const char *folder, rocke_error *error) {
    struct installing installing = {options, folder, .unbuilt = NULL};
    bool fine = plan_families(&installing, error);
    free_families(&installing);
    return fine;
}

bool rk_base_install(const struct rk_base_options *options, const char *folder, rocke_error *unbuilt,
                     rocke_error *error) {
    struct installing installing = {options, folder, .unbuilt = unbuilt};
    unbuilt->status = ROCKE_OK;
    bool fine = plan_families(&installing, error);
    for (size_t index = 0; fine && index < installing.families.count; index++) {
        struct family_base *base = &installing.families.items[index];
        build_family(&installing, base);
        fine = !folder || !base->needs_writing || write_family(&installing, base, error);
    }
    free_families(&installing);
    if (fine && installing.left_out)
        rk_text_printf(&options->rebuilder->notes, "%zu base kernels for %s are left for the next tune or bundle: %s\n",
                       installing.left_out, options->target.arch->name, unbuilt->message);
    return fine;
}

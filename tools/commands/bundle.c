/* rocke-tune bundle: packs tables and their code objects into one file for production. */
#include "tools/command.h"
#include "tools/output.h"
#include "tuner/tables/pack.h"

#include <stdio.h>
#include <stdlib.h>

struct settings {
    const char *tables, *gpu_targets, *out;
    bool exact;
};

static const struct command_option options[] = {
    {"tables", OPTION_NEEDED, AT(tables), "DIR", "A results folder, with or without code objects."},
    {"gpu-targets", OPTION_TEXT, AT(gpu_targets), "LIST",
     "The archs to pack, as in \"gfx942;gfx950\" (default: all that DIR has)."},
    {"out", OPTION_NEEDED, AT(out), "PATH", "The bundle to write."},
    {"exact", OPTION_FLAG, AT(exact), NULL,
     "Write nothing, and exit 1, unless every row has exactly the code that was checked."},
    {0},
};

static json_t *table_to_json(const struct rk_packed_table *table) {
    const struct rk_rebuilt *rebuilt = &table->rebuilt;
    return json_pack("{ss ss si sI sI sI sI sI sI}", "family", table->family->name, "arch", table->target.arch->name,
                     "units", table->target.units, "rows", (json_int_t)rebuilt->rows, "stale",
                     (json_int_t)rebuilt->stale, "compiled", (json_int_t)rebuilt->compiled, "changed",
                     (json_int_t)rebuilt->changed, "adapted", (json_int_t)rebuilt->adapted, "unchecked",
                     (json_int_t)rebuilt->unchecked);
}

static int report(const struct invocation *invocation, const rk_packed_tables *packed, size_t bytes,
                  rocke_error *error) {
    const struct settings *settings = invocation->settings;
    json_t *tables = invocation->json ? json_array() : NULL;
    for (const struct rk_packed_table *table = packed->items; table < packed->items + packed->count; table++) {
        if (invocation->json)
            json_array_append_new(tables, table_to_json(table));
        else
            printf("%s on %s with %d units: %zu rows, %zu of them built from the JSON\n", table->family->name,
                   table->target.arch->name, table->target.units, table->rebuilt.rows, table->rebuilt.compiled);
    }
    if (invocation->json)
        return command_print_json(
            json_pack("{so?sIso}", "path", json_string(settings->out), "bytes", (json_int_t)bytes, "tables", tables),
            EXIT_FINE, error);
    printf("Wrote %s, %zu bytes.\n", settings->out, bytes);
    return EXIT_FINE;
}

/* Refuses to write a bundle whose rows lack code only because this host has no compiler. */
static bool check(const struct settings *settings, const struct rk_rebuilder *rebuilder, const rk_packed_tables *packed,
                  rocke_error *error) {
    size_t inexact = 0;
    fputs(rk_text_string(&rebuilder->notes), stderr);
    for (const struct rk_packed_table *table = packed->items; table < packed->items + packed->count; table++) {
        if (table->rebuilt.unchecked)
            fprintf(stderr,
                    "%s on %s: %zu of %zu rows have other code than was checked; check them on the device with "
                    "rocke-tune bench --tables %s\n",
                    table->family->name, table->target.arch->name, table->rebuilt.unchecked, table->rebuilt.rows,
                    settings->out);
        inexact += table->rebuilt.stale + table->rebuilt.failed + table->rebuilt.unchecked;
    }
    if (rebuilder->failure.status > ROCKE_REJECTED)
        return rk_fail_as(error, &rebuilder->failure);
    return !settings->exact || !inexact ||
           rk_fail(error, ROCKE_REJECTED, "%zu rows lack the code that was checked, so --exact wrote nothing", inexact);
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    struct rk_archs archs = {0};
    if ((settings->gpu_targets && !rk_archs_parse(settings->gpu_targets, &archs, error)) ||
        !output_check_path(settings->out, &settings->tables, 1, error) || !rk_file_can_replace(settings->out, error))
        return command_failed(error);
    struct rk_store *store = rk_store_open(settings->tables, error);
    struct rk_rebuilder rebuilder = {0};
    struct rk_text bundle = {0};
    rk_packed_tables packed = {0};
    bool written = store && rk_pack(&rebuilder, store, &archs, &bundle, &packed, error) &&
                   check(settings, &rebuilder, &packed, error) &&
                   rk_file_replace(settings->out, bundle.data, bundle.length, true, error);
    int code = written ? report(invocation, &packed, bundle.length, error) : command_failed(error);
    code = command_or_failed(code, &rebuilder.failure, error);
    free(packed.items);
    rk_text_free(&bundle);
    rk_rebuilder_close(&rebuilder);
    rk_store_close(store);
    return code;
}

const struct command bundle_command = {
    .name = "bundle",
    .summary = "Packs the tables and the winners' code objects into one file for production.",
    .example = "rocke-tune bundle --tables results --gpu-targets \"gfx942;gfx950\" --out kernels.rocke",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

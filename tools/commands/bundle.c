/* rocke-tune bundle: packs tables and their code objects into one file for production. */
#include "tools/command.h"
#include "tuner/pack.h"

#include <stdio.h>
#include <stdlib.h>

struct settings {
    const char *tables, *gpu_targets, *out;
    bool exact;
};

static const struct command_option options[] = {
    {"tables", OPTION_TEXT, offsetof(struct settings, tables), "DIR", "A results folder, with or without code objects.",
     true},
    {"gpu-targets", OPTION_TEXT, offsetof(struct settings, gpu_targets), "LIST",
     "The archs to pack, as in \"gfx942;gfx950\" (default: all that DIR has).", false},
    {"out", OPTION_TEXT, offsetof(struct settings, out), "PATH", "The bundle to write.", true},
    {"exact", OPTION_FLAG, offsetof(struct settings, exact), NULL,
     "Write nothing, and exit 1, if a row is stale or compiles to other bytes than were checked.", false},
    {0},
};

static void warn(const struct rk_packed_table *table, const char *out) {
    const char *family = table->family->name, *arch = table->target.arch->name;
    if (table->stale)
        fprintf(stderr, "%s on %s: %zu of %zu rows are stale and will dispatch as misses; tune again to renew them.\n",
                family, arch, table->stale, table->rows);
    if (table->changed)
        fprintf(stderr,
                "%s on %s: %s gave other bytes than the tune's %s for %zu of %zu rows; check them on the device with "
                "rocke-tune bench --tables %s\n",
                family, arch, table->after.compiler, table->before.compiler, table->changed, table->rows, out);
}

static int report(const struct invocation *invocation, const rk_packed_tables *packed, size_t bytes,
                  rocke_error *error) {
    const struct settings *settings = invocation->settings;
    json_t *tables = invocation->json ? json_array() : NULL;
    for (const struct rk_packed_table *table = packed->items; table < packed->items + packed->count; table++) {
        if (invocation->json)
            json_array_append_new(tables,
                                  json_pack("{sssssisIsIsIsI}", "family", table->family->name, "arch",
                                            table->target.arch->name, "units", table->target.units, "rows",
                                            (json_int_t)table->rows, "stale", (json_int_t)table->stale, "compiled",
                                            (json_int_t)table->compiled, "changed", (json_int_t)table->changed));
        else
            printf("%s on %s with %d units: %zu rows, %zu of them built from the JSON\n", table->family->name,
                   table->target.arch->name, table->target.units, table->rows, table->compiled);
    }
    if (invocation->json)
        return command_print_json(
            json_pack("{so?sIso}", "path", json_string(settings->out), "bytes", (json_int_t)bytes, "tables", tables),
            EXIT_FINE, error);
    printf("Wrote %s, %zu bytes.\n", settings->out, bytes);
    return EXIT_FINE;
}

static bool check(const struct settings *settings, const rk_packed_tables *packed, rocke_error *error) {
    size_t inexact = 0;
    for (size_t index = 0; index < packed->count; index++) {
        warn(&packed->items[index], settings->out);
        inexact += packed->items[index].stale + packed->items[index].changed;
    }
    return !settings->exact || !inexact ||
           rk_fail(error, ROCKE_REJECTED, "%zu rows lack the code that was checked, so --exact wrote nothing", inexact);
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    struct rk_archs archs = {0};
    if (settings->gpu_targets && !rk_archs_parse(settings->gpu_targets, &archs, error))
        return command_failed(error);
    struct rk_store *store = rk_store_open(settings->tables, error);
    struct rk_text bundle = {0};
    rk_packed_tables packed = {0};
    bool written = store && rk_pack(store, &archs, &bundle, &packed, error) && check(settings, &packed, error) &&
                   rk_file_replace(settings->out, bundle.data, bundle.length, true, error);
    int code = written ? report(invocation, &packed, bundle.length, error) : command_failed(error);
    free(packed.items);
    rk_text_free(&bundle);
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

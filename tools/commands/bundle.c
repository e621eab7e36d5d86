/* rocke-tune bundle: packs tables and their code objects into one file for production. */
#include "tools/command.h"
#include "tools/output.h"
#include "tuner/tables/base.h"
#include "tuner/tables/pack_base.h"

#include <stdio.h>
#include <stdlib.h>

struct settings {
    const char *tables, *gpu_targets, *out;
    bool exact, base, no_base;
};

static const struct command_option options[] = {
    {"tables", OPTION_TEXT, AT(tables), "DIR", "A results folder, with or without code objects."},
    {"gpu-targets", OPTION_TEXT, AT(gpu_targets), "LIST",
     "The archs to pack, as in \"gfx942;gfx950\" (default: all that DIR has)."},
    {"out", OPTION_NEEDED, AT(out), "PATH", "The bundle to write."},
    {"base", OPTION_FLAG, AT(base), NULL, "Require base kernels for each arch, even one without tables or --tables."},
    {"no-base", OPTION_FLAG, AT(no_base), NULL, "Add no base kernels to tables that lack them."},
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
    size_t base = 0;
    for (const struct rk_packed_table *table = packed->items; table < packed->items + packed->count; table++) {
        base += table->base;
        if (!table->rebuilt.rows && table->base)
            continue;
        if (invocation->json)
            json_array_append_new(tables, table_to_json(table));
        else
            printf("%s on %s with %d units: %zu rows, %zu of them built from the JSON\n", table->family->name,
                   table->target.arch->name, table->target.units, table->rebuilt.rows, table->rebuilt.compiled);
    }
    if (invocation->json)
        return command_print_json(json_pack("{so?sIsIso}", "path", json_string(settings->out), "bytes",
                                            (json_int_t)bytes, "base_kernels", (json_int_t)base, "tables", tables),
                                  EXIT_FINE, error);
    printf("Wrote %s, %zu bytes, with %zu base kernels.\n", settings->out, bytes, base);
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

static bool check_usage(const struct settings *settings, rocke_error *error) {
    if (settings->base && settings->no_base)
        return rk_fail(error, ROCKE_BAD_INPUT, "give --base or --no-base, not both");
    return settings->tables || (settings->base && settings->gpu_targets) ||
           rk_fail(error, ROCKE_BAD_INPUT, "--tables is needed, or else --base with --gpu-targets");
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    struct rk_archs archs = {0};
    if (!check_usage(settings, error) ||
        (settings->gpu_targets && !rk_archs_parse(settings->gpu_targets, &archs, error)) ||
        !output_check_path(settings->out, &settings->tables, settings->tables != NULL, error) ||
        !rk_file_can_replace(settings->out, error))
        return command_failed(error);
    struct rk_store *store = settings->tables ? rk_store_open(settings->tables, error) : NULL;
    struct rk_scratch scratch = {0};
    struct rk_rebuilder rebuilder = {0};
    struct rk_text bundle = {0};
    rk_packed_tables packed = {0};
    bool adds_base = settings->base || rk_base_is_wanted(settings->no_base);
    bool written = (store || !settings->tables) &&
                   (!adds_base || rk_pack_add_base(&rebuilder, &store, &archs, settings->base, &scratch, error)) &&
                   rk_pack(&rebuilder, store, &archs, &bundle, &packed, error) &&
                   check(settings, &rebuilder, &packed, error) &&
                   rk_file_replace(settings->out, bundle.data, bundle.length, true, error);
    int code = written ? report(invocation, &packed, bundle.length, error) : command_failed(error);
    code = command_or_failed(code, &rebuilder.failure, error);
    free(packed.items);
    rk_text_free(&bundle);
    rk_rebuilder_close(&rebuilder);
    rk_store_close(store);
    if (*scratch.path)
        rk_scratch_remove(&scratch);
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

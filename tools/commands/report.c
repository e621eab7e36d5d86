/* rocke-tune report: one HTML page from tables and bench files. */
#include "tuner/report/report.h"
#include "tools/command.h"
#include "tools/output.h"

#include <sys/stat.h>

struct settings {
    struct words tables;
    const char *out;
};

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool add_bench(struct rk_report *report, const char *path, rocke_error *error) {
    struct rk_bench bench = {0};
    bool added = rk_bench_read(&bench, path, error) && rk_report_add_bench(report, &bench, error);
    rk_bench_free(&bench);
    return added;
}

static bool gather(const struct words *tables, const struct words *files, struct rk_report *report,
                   rocke_error *error) {
    if (!tables->count && !files->count)
        return rk_report_add_tables(report, "results", error);
    bool added = true;
    for (size_t index = 0; added && index < tables->count; index++)
        added = rk_report_add_tables(report, tables->items[index], error);
    for (size_t index = 0; added && index < files->count; index++)
        added = !is_folder(files->items[index]) || rk_report_add_tables(report, files->items[index], error);
    for (size_t index = 0; added && index < files->count; index++)
        added = is_folder(files->items[index]) || add_bench(report, files->items[index], error);
    return added;
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    const char *path = settings->out ? settings->out : "report.html";
    struct rk_report report = {0};
    bool written = output_check_path(path, settings->tables.items, settings->tables.count, error) &&
                   gather(&settings->tables, &invocation->operands, &report, error);
    if (written) {
        struct rk_text page = {0};
        rk_report_write(&report, &page);
        written = output_write(path, &page, &invocation->operands, error);
    }
    size_t devices = report.devices.count, rows = 0;
    for (size_t index = 0; index < devices; index++)
        rows += report.devices.items[index].rows.count;
    rk_report_free(&report);
    if (!written)
        return command_failed(error);
    fprintf(stderr, "Wrote %s.\n", path);
    if (!invocation->json)
        return EXIT_FINE;
    return command_print_json(
        json_pack("{so? sI sI}", "path", json_string(path), "devices", (json_int_t)devices, "rows", (json_int_t)rows),
        EXIT_FINE, error);
}

static const struct command_option options[] = {
    {"tables", OPTION_TEXTS, AT(tables), "DIR", "A results folder or a bundle; may be repeated (default: results)."},
    {"out", OPTION_TEXT, AT(out), "FILE", "The page (default: report.html)."},
    {0},
};

const struct command report_command = {
    .name = "report",
    .operands = "[BENCH.json]...",
    .most_operands = SIZE_MAX,
    .summary = "Writes one self-contained HTML page from tables and bench files.",
    .example = "rocke-tune report --tables results bench.json --out report.html",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

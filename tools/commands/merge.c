/* `merge`: joins the results of shards, names any that is missing, and fits the cost model to all their times. */
#include "tuner/merge/merge.h"
#include "library/tables/folder.h"
#include "tools/command.h"
#include "tools/tune/refit.h"
#include "tuner/text/json.h"

struct settings {
    const char *out;
};

static const struct command_option options[] = {
    {"out", OPTION_NEEDED, AT(out), "DIR", "The folder to merge into; the rows that it has are kept."},
    {0},
};

static json_t *to_json(const struct rk_merge_report *report) {
    json_t *root = json_pack("{s[] s[]}", "tables", "missing");
    bool whole = root;
    for (size_t index = 0; whole && index < report->tables.count; index++) {
        const struct rk_merged_table *table = &report->tables.items[index];
        whole =
            rk_json_append(root, "tables",
                           json_pack("{ss ss si sI}", "family", table->family->name, "arch", table->target.arch->name,
                                     "units", table->target.units, "rows", (json_int_t)table->rows));
    }
    for (size_t index = 0; whole && index < report->missing.count; index++) {
        const struct rk_missing_shard *missing = &report->missing.items[index];
        whole = rk_json_append(root, "missing",
                               json_pack("{si si sb}", "shard", missing->index, "shard_count", missing->count,
                                         "started", missing->was_started));
    }
    return rk_json_if(whole, root);
}

static int name_missing(const struct rk_merge_report *report, rocke_error *error) {
    if (report->missing.count == 0)
        return EXIT_FINE;
    struct rk_text list = {0};
    for (size_t index = 0; index < report->missing.count; index++) {
        const struct rk_missing_shard *missing = &report->missing.items[index];
        rk_text_printf(&list, "%sshard %d/%d is %s", index ? ", " : "", missing->index, missing->count,
                       missing->was_started ? "unfinished" : "missing");
    }
    rk_error_set(error, ROCKE_REJECTED, "merged what there is, but %s", list.data ? list.data : "shards are missing");
    rk_text_free(&list);
    return command_failed(error);
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    struct rk_merge_report report;
    bool fine = rk_merge(invocation->operands.items, invocation->operands.count, settings->out, &report, error);
    fputs(rk_text_string(&report.rebuilder.notes), stderr);
    for (size_t index = 0; fine && index < report.tables.count; index++) {
        const struct rk_merged_table *table = &report.tables.items[index];
        char name[RK_NAME_BYTES];
        if (!invocation->json)
            printf("%s/%s: %zu rows\n", settings->out, rk_table_name(table->family, &table->target, name), table->rows);
        fine = refit_and_tell(settings->out, table->family, &table->target, table->device, true, error);
    }
    int code = fine ? name_missing(&report, error) : command_failed(error);
    code = command_or_failed(code, &report.rebuilder.failure, error);
    if (fine && invocation->json)
        code = command_print_json(to_json(&report), code, error);
    rk_merge_report_free(&report);
    return code;
}

const struct command merge_command = {
    .name = "merge",
    .operands = "DIR...",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .summary = "Joins the tables and journals of shards, and names any shard that is missing.",
    .example = "rocke-tune merge shards/* --out results",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

/* rocke-tune export: writes hipBLASLt's best solutions as a file that PyTorch or hipBLASLt reads. */
#include "tuner/export/export.h"

#include "kernels/gemm/gemm.h"
#include "library/tables/store.h"
#include "tools/command.h"
#include "tools/output.h"
#include "tools/tables.h"
#include "tuner/text/names.h"

#include <math.h>

struct settings {
    const char *tables, *format, *out, *validators, *arch;
    int64_t units;
};

static const struct command_option options[] = {
    {"tables", OPTION_NEEDED, AT(tables), "DIR", "A results folder or a bundle."},
    {"format", OPTION_NEEDED, AT(format), "NAME", "tunableop, for PyTorch; or hipblaslt, for any program."},
    {"out", OPTION_TEXT, AT(out), "FILE", "The file to write (default: standard output)."},
    {"validators", OPTION_TEXT, AT(validators), "FILE",
     "A results file of the PyTorch that will read it (default: ask python3)."},
    TABLES_TARGET_OPTIONS,
    {0},
};

/* A target without a GEMM table gives an empty one. */
static bool read_table(const struct settings *settings, struct rk_table *table, rocke_error *error) {
    char name[RK_NAME_BYTES];
    table->family = &rk_gemm;
    if (!tables_find_target(settings->tables, settings->arch, (int)settings->units, &table->target, error))
        return false;
    rk_table_name(&rk_gemm, &table->target, name);
    struct rk_store *store = rk_store_open(settings->tables, error);
    bool read = store != NULL;
    for (size_t index = 0; read && index < rk_store_table_count(store); index++)
        if (strcmp(rk_store_table_name(store, index), name) == 0)
            read = rk_store_table_at(store, index, table, error);
    rk_store_close(store);
    return read;
}

static double speedup_of(const struct rk_export *result) {
    return exp(result->log_speedup / (double)result->compared);
}

static json_t *report_to_json(const struct settings *settings, const struct rk_export *result) {
    json_t *left_out = json_array();
    for (size_t index = 0; index < result->left_out.count; index++) {
        const struct rk_left_out *item = &result->left_out.items[index];
        json_array_append_new(left_out, json_pack("{ss ss}", "problem", rk_problem_name(&item->row->problem).text,
                                                  "reason", item->reason));
    }
    /* Jansson gives NULL for a number that is not finite, and "o?" turns that into null. */
    return json_pack("{ss ss so? ss* sI so? so}", "format", settings->format, "build", result->build, "path",
                     json_string(settings->out), "text", settings->out ? NULL : result->text.data, "written",
                     (json_int_t)result->written, "speedup", json_real(speedup_of(result)), "left_out", left_out);
}

/* On standard error, since standard output may be the file. */
static void print_summary(const struct rk_export *result) {
    fprintf(stderr, "Exported %zu of %zu rows, for hipBLASLt %s only.\n", result->written,
            result->written + result->left_out.count, result->build);
    if (result->compared)
        fprintf(stderr,
                "On %zu of them its first choice was timed too: these are %.2fx as fast, as a geometric mean.\n",
                result->compared, speedup_of(result));
}

static int finish(const struct invocation *invocation, struct rk_export *result, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    const char *inputs[] = {settings->tables, settings->validators};
    for (size_t index = 0; index < result->left_out.count && (!invocation->json || !result->written); index++)
        fprintf(stderr, "Left out %s: %s.\n", rk_problem_name(&result->left_out.items[index].row->problem).text,
                result->left_out.items[index].reason);
    if (!result->written) {
        rk_error_set(error, ROCKE_UNAVAILABLE, "%s: no row can be exported, so nothing was written", settings->tables);
        return command_failed(error);
    }
    if (settings->out &&
        !output_write(settings->out, &result->text, &(struct words){inputs, settings->validators ? 2 : 1, 0}, error))
        return command_failed(error);
    if (invocation->json)
        return command_print_json(report_to_json(settings, result), EXIT_FINE, error);
    fputs(rk_text_string(&result->text), stdout);
    print_summary(result);
    return EXIT_FINE;
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    bool is_tunableop = rk_same_word(settings->format, "tunableop");
    struct rk_table table = {0};
    struct rk_export result = {0};
    bool made = (is_tunableop || rk_same_word(settings->format, "hipblaslt") ||
                 rk_fail(error, ROCKE_BAD_INPUT, "--format is '%.64s', but must be tunableop or hipblaslt",
                         settings->format)) &&
                (is_tunableop || !settings->validators ||
                 rk_fail(error, ROCKE_BAD_INPUT, "--validators goes with --format tunableop only")) &&
                read_table(settings, &table, error) &&
                (is_tunableop ? rk_export_tunableop(&table, settings->validators, &result, error)
                              : rk_export_override(&table, &result, error));
    int code = made ? finish(invocation, &result, error) : command_failed(error);
    rk_export_free(&result);
    rk_table_free(&table);
    return code;
}

const struct command export_command = {
    .name = "export",
    .summary = "Writes hipBLASLt's best solutions as a PyTorch TunableOp file, or as hipBLASLt's override file.",
    .example = "rocke-tune export --tables results --format hipblaslt --out override.csv",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

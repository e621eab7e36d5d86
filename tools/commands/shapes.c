/* rocke-tune shapes: prints workloads as they are understood. */
#include "kernels/custom/custom.h"
#include "tools/columns.h"
#include "tools/command.h"
#include "tools/problems.h"
#include "tuner/text/arch_list.h"
#include "tuner/text/json.h"
#include "tuner/text/names.h"

#include <inttypes.h>

struct settings {
    const char *family, *targets;
    struct rk_workload_options defaults;
};

static json_t *entry_to_json(const struct rk_workload_entry *entry) {
    json_t *rest = json_pack("{so* ss* sI ss* ss* ss ss*}", "range_from",
                             entry->range_from ? json_integer(entry->range_from) : NULL, "fp8_kind",
                             entry->fp8_unstated ? "target" : NULL, "calls", (json_int_t)entry->calls, "class",
                             *entry->label ? entry->label : NULL, "marks", *entry->marks ? entry->marks : NULL,
                             "origin", entry->origin, "converted_from", entry->column_major ? "column-major" : NULL);
    return rk_problem_json(&entry->problem, rest, NULL);
}

/* An entry at a time, since a tree of them all would take several times the workload's own memory. */
static bool print_json(const struct rk_workload *workload, rocke_error *error) {
    putchar('[');
    for (size_t index = 0; index < workload->entries.count; index++) {
        json_t *object = entry_to_json(&workload->entries.items[index]);
        if (!object)
            return rk_out_of_memory(error);
        fputs(index ? ",\n" : "\n", stdout);
        json_dumpf(object, stdout, 0);
        json_decref(object);
    }
    puts("\n]");
    return true;
}

static bool print_table(const struct rk_workload *workload, rocke_error *error) {
    struct rk_text cells = {0};
    rk_text_printf(&cells, "calls\tfamily\tproblem\tclass\tfirst at\n");
    for (size_t index = 0; index < workload->entries.count; index++) {
        const struct rk_workload_entry *entry = &workload->entries.items[index];
        rk_text_printf(&cells, "%" PRId64 "\t%s\t", entry->calls, entry->problem.family->name);
        if (entry->range_from)
            rk_text_printf(&cells, "%" PRId64 "-", entry->range_from);
        rk_text_printf(&cells, "%s", rk_problem_name(&entry->problem).text);
        rk_text_printf(&cells, *entry->marks ? "\t%s\t%s [%s]\n" : "\t%s\t%s%s\n", entry->label, entry->origin,
                       entry->marks);
    }
    if (cells.failed) {
        rk_text_free(&cells);
        return rk_out_of_memory(error);
    }
    columns_print(stdout, &cells, "r");
    return true;
}

static bool read_options(const struct settings *settings, struct rk_workload_options *options, rocke_error *error) {
    struct rk_archs archs = {0};
    *options = settings->defaults;
    if ((settings->family && !(options->family = rk_family_open(settings->family, error))) ||
        (settings->targets && !rk_archs_parse(settings->targets, &archs, error)))
        return false;
    while (archs.count)
        *options = problems_options(*options, options->family, archs.items[--archs.count]);
    /* One list can serve targets of both kinds only by leaving the kind unstated. */
    if (options->fp8_kinds == (RK_FP8_OCP | RK_FP8_FNUZ))
        options->fp8_kinds = 0;
    return true;
}

static int run(const struct invocation *invocation, rocke_error *error) {
    struct rk_workload_options options;
    struct rk_workload workload = {0};
    bool done = read_options(invocation->settings, &options, error) &&
                problems_collect(&(struct words){0}, &invocation->operands, &options, &workload, error) &&
                (invocation->json ? print_json(&workload, error) : print_table(&workload, error));
    fflush(stdout);
    if (done)
        rk_workload_print_notes(&workload, stderr);
    rk_workload_free(&workload);
    return done ? EXIT_FINE : command_failed(error);
}

static const struct command_option options[] = {
    MODEL_OPTIONS(AT(defaults)),
    FIELD_OPTIONS(AT(defaults)),
    {"family", OPTION_TEXT, AT(family), "F", "A family or space file whose sizes to look for first."},
    {"gpu-targets", OPTION_TEXT, AT(targets), "LIST",
     "Read as a tune for these archs would: FP8 of unstated kind follows them."},
    {0},
};

const struct command shapes_command = {
    .name = "shapes",
    .operands = "FILE...",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .summary = "Prints workloads as understood: CSV, JSON, BLAS logs or a model's config.json.",
    .example = "rocke-tune shapes config.json --tp 8 --tokens 1,16,4096",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

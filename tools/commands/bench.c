/* rocke-tune bench: checks and times what librocke dispatches, beside the vendor's library. */
#include "core/base/numbers.h"
#include "kernels/custom/custom.h"
#include "library/dispatch/dispatch.h"
#include "library/tables/intervals.h"
#include "tools/columns.h"
#include "tools/command.h"
#include "tools/cpu_level.h"
#include "tools/output.h"
#include "tools/problems.h"
#include "tools/totals.h"
#include "tuner/bench/run.h"
#include "tuner/system/placement.h"
#include "tuner/system/scratch.h"
#include "tuner/tables/refresh.h"
#include "tuner/text/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_ROUNDS = 8 };

struct settings {
    const char *tables, *family, *device, *out;
    struct rk_workload_options problems;
    struct words shapes, workloads;
    int64_t units, peer_top, rounds;
    bool peer, defaults, no_overlap, save;
};

static const struct command_option options[] = {
    {"tables", OPTION_NEEDED, AT(tables), "DIR", "A results folder or a bundle."},
    {"family", OPTION_TEXT, AT(family), "F", "Only this family; also that of shapes that name none."},
    {"shape", OPTION_TEXTS, AT(shapes), "S", "A problem, as in 16x4096x4096; may be repeated."},
    {"workload", OPTION_TEXTS, AT(workloads), "FILE", "The problems (default: the tables' rows)."},
    FIELD_OPTIONS(AT(problems)),
    MODEL_OPTIONS(AT(problems)),
    {"device", OPTION_TEXT, AT(device), "D", "cpu, hip:N or cuda:N (default: the first GPU, or the CPU)."},
    {"units", OPTION_COUNT, AT(units), "N", "The CPU's threads, as in the tune (default: all)."},
    {"peer", OPTION_FLAG, AT(peer), NULL, "Also time the vendor's library, as its heuristic first chooses."},
    {"peer-top", OPTION_COUNT, AT(peer_top), "N", "As --peer, and also the best of its first N choices (up to 32)."},
    {"default", OPTION_FLAG, AT(defaults), NULL, "Also time the untuned configuration; needs a compiler."},
    {"no-overlap", OPTION_FLAG, AT(no_overlap), NULL, "Time calls that never start before the last has ended."},
    {"rounds", OPTION_COUNT, AT(rounds), "N", "Passes over all rows (default: 8; up to 64)."},
    {"save", OPTION_FLAG, AT(save), NULL, "Keep in DIR the code that was rebuilt, and what its check found."},
    {"out", OPTION_TEXT, AT(out), "FILE", "Write the results there, for compare and report."},
    {0},
};

static bool check_settings(const struct settings *settings, rocke_error *error) {
    if (settings->rounds > RK_BENCH_MAX_ROUNDS)
        return rk_fail(error, ROCKE_BAD_INPUT, "--rounds takes %d at most", RK_BENCH_MAX_ROUNDS);
    if (settings->peer_top > RK_MAX_PEER_CHOICES)
        return rk_fail(error, ROCKE_BAD_INPUT, "--peer-top takes %d at most", RK_MAX_PEER_CHOICES);
    return !settings->out ||
           (output_check_path(settings->out, &settings->tables, 1, error) &&
            output_check_path(settings->out, settings->workloads.items, settings->workloads.count, error) &&
            rk_file_can_replace(settings->out, error));
}

/* A worker on the CPU takes a thread for each core that it inherits. */
static void confine(int units) {
    cpu_set_t cpus;
    rk_place_cpu_device(units, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

/* The tables that are timed: the given ones, or a copy in which rows were rebuilt. */
struct tables {
    const char *path;
    struct rk_scratch copy;
    struct rk_rebuilder rebuilder;
};

static bool is_listed(const struct settings *settings) {
    return settings->shapes.count || settings->workloads.count;
}

/* Rebuilds the rows that lack code. With --shape or --workload and no --save they are not all checked here, since the
 * bench checks each one that it times. */
static bool refresh(const struct settings *settings, struct rk_store *store, struct rk_refresh_options how,
                    struct tables *tables, rocke_error *error) {
    bool needed;
    how.worker = is_listed(settings) && !settings->save ? NULL : how.worker;
    if (settings->save && !rk_store_folder(store))
        return rk_fail(error, ROCKE_BAD_INPUT, "%s: --save needs a results folder, not a bundle", settings->tables);
    if (!rk_refresh_is_needed(&how, store, &needed, error))
        return false;
    if (needed && !settings->save) {
        if (!rk_scratch_make(&tables->copy, error))
            return false;
        tables->path = tables->copy.path;
        if (!rk_store_copy(store, &how.target, tables->path, error))
            return false;
    }
    bool refreshed = !needed || rk_refresh(&how, tables->path, error);
    fputs(rk_text_string(&tables->rebuilder.notes), stderr);
    const rocke_error *failure = &tables->rebuilder.failure;
    return refreshed && (failure->status <= ROCKE_REJECTED || rk_fail_as(error, failure));
}

static rocke_library *open_tables(const struct settings *settings, struct rk_worker *worker,
                                  const struct rk_device_info *device, struct tables *tables, rocke_error *error) {
    if (settings->units && settings->units != device->target.units) {
        rk_error_set(error, ROCKE_UNAVAILABLE, "--units is %d, but %s has %d", (int)settings->units, device->id,
                     device->target.units);
        return NULL;
    }
    struct rk_store *store = rk_store_open(settings->tables, error);
    bool ready =
        store &&
        refresh(settings, store,
                (struct rk_refresh_options){&tables->rebuilder, device->target, worker, INFINITY, NULL}, tables, error);
    rk_store_close(store);
    return ready ? rk_dispatch_open_target(tables->path, &device->target, NULL, error) : NULL;
}

static bool add_rows(const struct rk_table *table, struct rk_workload *workload, rocke_error *error) {
    for (size_t index = 0; index < table->rows.count; index++) {
        const struct rk_row *row = &table->rows.items[index];
        bool has_winner = row->code.object || row->check != RK_CHECK_FAILED;
        if (has_winner && !rk_row_is_follower(row) &&
            !rk_workload_add_used(workload, &row->problem, row->workload, error))
            return rk_fail_in(error, "the %s table: row %zu: workload", table->family->name, index + 1);
    }
    return true;
}

static bool read_listed(const struct settings *settings, const struct rk_family *family, const struct rk_arch *arch,
                        struct rk_workload *workload, rocke_error *error) {
    const struct rk_workload_options defaults = problems_options(settings->problems, family, arch);
    if (!family)
        return problems_read(&settings->shapes, &settings->workloads, &defaults, workload, error);
    struct rk_workload all = {0};
    bool read = problems_read(&settings->shapes, &settings->workloads, &defaults, &all, error);
    for (size_t index = 0; read && index < all.entries.count; index++)
        if (all.entries.items[index].problem.family == family)
            read = rk_workload_add(workload, &all.entries.items[index], error);
    rk_workload_free(&all);
    return read;
}

static bool find_problems(const struct settings *settings, const rocke_library *library, const struct rk_arch *arch,
                          struct rk_workload *workload, rocke_error *error) {
    const struct rk_family *family = settings->family ? rk_library_family(library, settings->family) : NULL;
    if (settings->family && !family && !(family = rk_family_open(settings->family, error)))
        return false;
    bool listed = is_listed(settings);
    if (listed && !read_listed(settings, family, arch, workload, error))
        return false;
    if (!listed && (settings->problems.dtype || settings->problems.layout))
        fputs("--dtype and --layout were not applied: the tables' rows have their own.\n", stderr);
    const struct rk_table *table;
    for (size_t index = 0; !listed && (table = rk_library_table_at(library, index)); index++)
        if ((!family || table->family == family) && !add_rows(table, workload, error))
            return false;
    if (workload->entries.count)
        return rk_workload_sample_ranges(workload, error);
    return rk_fail(error, ROCKE_BAD_INPUT, "%s has no %s%sproblem to time", listed ? "the workload" : settings->tables,
                   family ? family->name : "", family ? " " : "");
}

/* Lists the compilers of the rows' code. */
static void name_compiler(const rocke_library *library, struct rk_bench *bench) {
    const struct rk_table *table;
    for (size_t index = 0; (table = rk_library_table_at(library, index)); index++)
        for (size_t row = 0; row < table->rows.count; row++) {
            const char *compiler = table->rows.items[row].code.compiler;
            size_t used = strlen(bench->compiler);
            if (!strstr(bench->compiler, compiler) && used + strlen(compiler) + 3 < sizeof bench->compiler)
                snprintf(bench->compiler + used, sizeof bench->compiler - used, "%s%s", used ? ", " : "", compiler);
        }
}

/* The bench has a row for each entry of the workload. */
static void note_held_rows(const rocke_library *library, const struct rk_workload *workload, struct rk_bench *bench) {
    for (size_t index = 0; index < bench->rows.count; index++) {
        const struct rk_problem *problem = &workload->entries.items[index].problem;
        bench->rows.items[index].in_table = rk_library_row(library, problem) ? RK_IN_TABLE : RK_NOT_IN_TABLE;
    }
}

enum rival { PEER, FIRST_PEER, DEFAULT, RIVALS };

static double rival_us(const struct rk_bench_result *result, size_t index, enum rival rival) {
    const struct rk_bench_row *row = &result->bench.rows.items[index];
    if (rival == FIRST_PEER)
        return result->first_peers ? rk_bench_median(&result->first_peers[index]) : 0;
    return rk_bench_median(rival == PEER ? &row->peer_times : &row->default_times);
}

struct summary {
    int rows, vendor_rows, compared[RIVALS];
    double ratio[RIVALS], worst[RIVALS]; /* The rival's time over ours: the geometric mean, and the least. */
};

/* Whose times count as ours. */
enum view { OWN_KERNELS, AS_SERVED };

/* Of one class, or of all rows if `label` is NULL. */
static struct summary summarise(const struct rk_bench_result *result, const char *label, enum view view) {
    struct summary summary = {0};
    for (size_t index = 0; index < result->bench.rows.count; index++) {
        const struct rk_bench_row *row = &result->bench.rows.items[index];
        if (label && strcmp(row->label, label) != 0)
            continue;
        summary.rows++;
        summary.vendor_rows += row->vendor_times.rounds > 0;
        for (enum rival rival = 0; rival < RIVALS && row->times.rounds; rival++) {
            double ratio = rival_us(result, index, rival) /
                           (view == AS_SERVED ? rk_bench_served_us(row) : rk_bench_median(&row->times));
            if (ratio <= 0)
                continue;
            summary.worst[rival] = summary.compared[rival]++ ? fmin(summary.worst[rival], ratio) : ratio;
            summary.ratio[rival] += log(ratio);
        }
    }
    for (enum rival rival = 0; rival < RIVALS; rival++)
        summary.ratio[rival] = summary.compared[rival] ? exp(summary.ratio[rival] / summary.compared[rival]) : 0;
    return summary;
}

/* The summaries by class, in the order of first appearance, and then "all". */
static json_t *classes_to_json(const struct rk_bench_result *result, enum view view) {
    static const char *const keys[RIVALS][2] = {
        {"peer_ratio", "worst_peer_ratio"},
        {"first_peer_ratio", "worst_first_peer_ratio"},
        {"default_ratio", "worst_default_ratio"},
    };
    json_t *classes = json_array(), *seen = json_object();
    for (size_t index = 0; index <= result->bench.rows.count; index++) {
        const char *label = index < result->bench.rows.count ? result->bench.rows.items[index].label : NULL;
        if (label && (!*label || json_object_get(seen, label) || json_object_set(seen, label, json_true()) != 0))
            continue;
        struct summary summary = summarise(result, label, view);
        json_t *object = json_pack("{sssi}", "class", label ? label : "all", "rows", summary.rows);
        for (enum rival rival = 0; rival < RIVALS; rival++)
            if (summary.compared[rival])
                json_object_update_new(object, json_pack("{sfsf}", keys[rival][0], summary.ratio[rival], keys[rival][1],
                                                         summary.worst[rival]));
        json_array_append_new(classes, object);
    }
    json_decref(seen);
    return classes;
}

static const char *rival_name(const struct rk_bench_result *result, enum rival rival) {
    return rival == DEFAULT ? "default" : rival == FIRST_PEER ? "first" : result->first_peers ? "best" : "peer";
}

static void add_row(struct rk_text *cells, const struct rk_bench_result *result, size_t index,
                    const struct summary *all) {
    const struct rk_bench_row *row = &result->bench.rows.items[index];
    double time_us = rk_bench_median(&row->times);
    rk_text_printf(cells, "%s\t%s\t%s", row->name, row->label, row->source);
    if (row->correct)
        rk_text_printf(cells, "\t%.2f\t%.3g\t%.0f", time_us, 1e-6 * row->flops / time_us, 1e-3 * row->bytes / time_us);
    else
        rk_text_printf(cells, "\tFAILED");
    if (row->correct && all->vendor_rows)
        rk_text_printf(cells, row->vendor_times.rounds ? "\t%.2f" : "\t-", rk_bench_served_us(row));
    for (enum rival rival = 0; rival < RIVALS && row->correct; rival++) {
        double theirs = rival_us(result, index, rival);
        if (all->compared[rival])
            rk_text_printf(cells, theirs > 0 ? "\t%.2f\t%.2fx" : "\t-\t-", theirs, theirs / time_us);
    }
    rk_text_printf(cells, "\n");
}

static void print_classes(const struct rk_bench_result *result, enum view view) {
    const struct summary whole = summarise(result, NULL, view), *all = &whole;
    struct rk_text cells = {0};
    rk_text_printf(&cells, "class\trows");
    for (enum rival rival = 0; rival < RIVALS; rival++)
        if (all->compared[rival])
            rk_text_printf(&cells, "\tover %s\tworst", rival_name(result, rival));
    json_t *classes = classes_to_json(result, view), *class;
    size_t index;
    json_array_foreach(classes, index, class) {
        const char *label = json_string_value(json_object_get(class, "class"));
        struct summary summary = index + 1 < json_array_size(classes) ? summarise(result, label, view) : *all;
        rk_text_printf(&cells, "\n%s\t%d", label, summary.rows);
        for (enum rival rival = 0; rival < RIVALS; rival++)
            if (all->compared[rival])
                rk_text_printf(&cells, summary.compared[rival] ? "\t%.3fx\t%.2fx" : "\t-\t-", summary.ratio[rival],
                               summary.worst[rival]);
    }
    json_decref(classes);
    rk_text_printf(&cells, "\n");
    if (view == AS_SERVED)
        printf("\nAs librocke serves them, %d by the vendor's library (\"vendor us\"):\n", all->vendor_rows);
    else
        printf("\nSpeed-ups%s, as geometric means%s%s:\n", all->vendor_rows ? " of our own kernels" : "",
               *result->bench.peer ? "; the peer is " : "", result->bench.peer);
    columns_print(stdout, &cells, "lrrrrrrr");
}

static void print_result(const struct rk_bench_result *result) {
    const struct summary all = summarise(result, NULL, OWN_KERNELS);
    struct rk_text cells = {0};
    rk_text_printf(&cells, "problem\tclass\tsource\tus\tTFLOP/s\tGB/s%s", all.vendor_rows ? "\tvendor us" : "");
    for (enum rival rival = 0; rival < RIVALS; rival++)
        if (all.compared[rival])
            rk_text_printf(&cells, "\t%s us\tspeed-up", rival_name(result, rival));
    rk_text_printf(&cells, "\n");
    for (size_t index = 0; index < result->bench.rows.count; index++)
        add_row(&cells, result, index, &all);
    columns_print(stdout, &cells, "lllrrrrrrrrrr");
    if (!all.compared[PEER] && !all.compared[DEFAULT])
        return;
    print_classes(result, OWN_KERNELS);
    if (all.vendor_rows)
        print_classes(result, AS_SERVED);
}

/* Prints the workload's totals, or adds them to `json` if that is given. */
static bool add_totals(const struct rk_workload *workload, const struct rk_bench_result *result, json_t *json) {
    const struct rk_arch *arch = rk_arch_find(result->bench.arch);
    struct call_times *times = calloc(workload->entries.count, sizeof *times);
    for (size_t index = 0; times && index < workload->entries.count; index++)
        times[index] =
            (struct call_times){rk_bench_median(&result->bench.rows.items[index].times), rival_us(result, index, PEER),
                                rk_bench_median(&result->bench.rows.items[index].vendor_times)};
    if (times && !json)
        totals_print(workload, times, arch);
    bool added = times && (!json || json_object_set_new(json, "totals", totals_to_json(workload, times, arch)) == 0);
    free(times);
    return added;
}

static int report(const struct invocation *invocation, const struct rk_workload *workload,
                  const struct rk_bench_result *result, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    int code = EXIT_FINE;
    if (!invocation->json) {
        print_result(result);
        add_totals(workload, result, NULL);
    }
    fflush(stdout);
    for (size_t index = 0; index < result->bench.rows.count; index++) {
        const struct rk_bench_row *row = &result->bench.rows.items[index];
        if (!row->correct) {
            fprintf(stderr, "%s: %s\n", row->name, row->failure);
            code = EXIT_FOUND;
        }
    }
    if (settings->out && !rk_bench_write(&result->bench, settings->out, error))
        return command_failed(error);
    if (!invocation->json)
        return code;
    json_t *json = rk_bench_to_json(&result->bench);
    for (size_t index = 0; index < result->bench.rows.count; index++)
        if (rival_us(result, index, FIRST_PEER) > 0)
            json_object_set_new(json_array_get(json_object_get(json, "rows"), index), "first_peer_us",
                                json_real(rival_us(result, index, FIRST_PEER)));
    json_object_set_new(json, "classes", classes_to_json(result, OWN_KERNELS));
    json_object_set_new(json, "served_classes", classes_to_json(result, AS_SERVED));
    json_object_set_new(json, "effort", rk_effort_to_json(&result->effort));
    return command_print_json(rk_json_if(json && add_totals(workload, result, json), json), code, error);
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    const int peer_choices = (int)rk_max(settings->peer_top, settings->peer);
    struct rk_bench_options bench = {
        .worker = {.device = settings->device, .peer = peer_choices > 0, .no_overlap = settings->no_overlap},
        .rounds = settings->rounds ? (int)settings->rounds : DEFAULT_ROUNDS,
        .peer_choices = peer_choices,
        .defaults = settings->defaults,
        .notes = stderr};
    confine((int)settings->units);
    cpu_level_follow(settings->tables, 0, NULL);
    struct rk_worker *worker = check_settings(settings, error) ? rk_worker_start(&bench.worker, error) : NULL;
    const struct rk_worker_info *info = worker ? rk_worker_info(worker, error) : NULL;
    struct tables tables = {.path = settings->tables};
    rocke_library *library = info ? open_tables(settings, worker, &info->device, &tables, error) : NULL;
    bench.tables = tables.path;
    bench.planner = library;
    struct rk_workload workload = {0};
    struct rk_bench_result result = {0};
    bool done = library && find_problems(settings, library, info->device.target.arch, &workload, error);
    if (!done)
        rk_worker_stop(worker);
    else if ((done = rk_bench_run(&bench, worker, &workload, &result, error)))
        name_compiler(library, &result.bench);
    if (done)
        note_held_rows(library, &workload, &result.bench);
    int code = done ? report(invocation, &workload, &result, error) : command_failed(error);
    code = command_or_failed(code, &tables.rebuilder.failure, error);
    rk_bench_result_free(&result);
    rk_workload_free(&workload);
    rocke_close(library);
    rk_rebuilder_close(&tables.rebuilder);
    if (tables.path != settings->tables)
        rk_scratch_remove(&tables.copy);
    return code;
}

const struct command bench_command = {
    .name = "bench",
    .summary = "Checks and times what librocke dispatches, beside the vendor's library.",
    .example = "rocke-tune bench --tables results --peer --out bench.json",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

/* Gathers a report's figures. */
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/record.h"
#include "kernels/gemm/gemm.h"
#include "library/tables/store.h"
#include "models/predict.h"
#include "tuner/journal/journal.h"
#include "tuner/report/report.h"
#include "tuner/text/names.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SPLITS = 1024 };

static struct rk_report_row *row_for(struct rk_report_device *device, const char *name) {
    int64_t index = rk_map_get(&device->index, rk_hash_string(name, 0));
    if (index >= 0)
        return &device->rows.items[index];
    struct rk_report_row *row = rk_array_add(&device->rows);
    if (!row || !rk_map_set(&device->index, rk_hash_string(name, 0), row - device->rows.items))
        return NULL;
    rk_copy_string(row->name, name);
    row->calls = 1;
    return row;
}

/* A device that has no bench file yet, or else a new one. Tables may lack the name. */
static struct rk_report_device *device_for(struct rk_report *report, const char *name, const char *arch, int units) {
    for (size_t index = 0; index < report->devices.count; index++) {
        struct rk_report_device *device = &report->devices.items[index];
        if (!device->benched && strcmp(device->name, name) == 0 && strcmp(device->arch, arch) == 0 &&
            device->units == units)
            return device;
    }
    struct rk_report_device *device = rk_array_add(&report->devices);
    if (device) {
        rk_copy_string(device->name, name);
        rk_copy_string(device->arch, arch);
        device->units = units;
    }
    return device;
}

static double ratio_of(double other_us, double time_us) {
    return other_us > 0 && time_us > 0 ? other_us / time_us : 0;
}

/* One table, while its journals are read. */
struct reading {
    const struct rk_table *table;
    struct rk_report_device *device;
    size_t *rows;         /* The device's row for each of the table's. */
    struct rk_map counts; /* Of a problem's rejections by one rule, which a resumed run records again. */
};

static bool add_table_row(struct reading *reading, size_t index) {
    const struct rk_row *stored = &reading->table->rows.items[index];
    char name[sizeof reading->device->rows.items->name];
    rk_copy_string(name, rk_problem_full_name(&stored->problem).text);
    struct rk_report_row *row = row_for(reading->device, name);
    if (!row)
        return false;
    reading->rows[index] = (size_t)(row - reading->device->rows.items);
    rk_copy_string(row->choice,
                   stored->config.kernel ? rk_config_name(&stored->config).text : "a kernel that this release lacks");
    row->problem = stored->problem;
    row->config = stored->config;
    row->time_us = stored->evidence.time_us;
    row->flops = stored->problem.family->flops(&stored->problem);
    row->bytes = rk_problem_bytes(&stored->problem);
    row->over_default = ratio_of(stored->evidence.default_us, row->time_us);
    row->over_peer = ratio_of(stored->evidence.peer_us, row->time_us);
    row->vendor_gain = stored->vendor.wins ? ratio_of(row->time_us, stored->vendor.time_us) : 0;
    return true;
}

static bool count_reason(struct rk_report_device *device, const char *name, bool failed, int64_t count) {
    struct rk_report_reason *reason = NULL;
    for (size_t index = 0; !reason && index < device->reasons.count; index++)
        if (device->reasons.items[index].failed == failed &&
            strncmp(device->reasons.items[index].name, name, sizeof reason->name - 1) == 0)
            reason = &device->reasons.items[index];
    if (!reason && !(reason = rk_array_add(&device->reasons)))
        return false;
    rk_copy_string(reason->name, name);
    reason->failed = failed;
    reason->count += count;
    return true;
}

static bool add_rejection(struct reading *reading, const struct rk_journal_record *record) {
    uint64_t key = rk_hash(record->problem, sizeof *record->problem, rk_hash_string(record->reason, 0));
    int64_t before = rk_max(rk_map_get(&reading->counts, key), 0),
            count = rk_min(rk_max(record->count, 0), INT64_C(1) << 44);
    return rk_map_set(&reading->counts, key, count) &&
           count_reason(reading->device, record->reason, false, count - before);
}

/* Adds the point if it is missing; NULL when memory runs out. */
static struct rk_split_point *point_at(struct rk_report_row *row, int split) {
    size_t at = 0;
    while (at < row->splits.count && row->splits.items[at].split < split)
        at++;
    if (at < row->splits.count && row->splits.items[at].split == split)
        return &row->splits.items[at];
    if (!rk_array_add(&row->splits))
        return NULL;
    struct rk_split_point *point = &row->splits.items[at];
    memmove(point + 1, point, (row->splits.count - 1 - at) * sizeof *point);
    *point = (struct rk_split_point){.split = split};
    return point;
}

static bool add_time(struct rk_report_row *row, const struct rk_journal_record *record) {
    if (record->stage == RK_STAGE_SEARCH) {
        float before = row->best_us.count ? row->best_us.items[row->best_us.count - 1] : INFINITY;
        if (!rk_array_append(&row->best_us, NULL, fminf(before, (float)record->time_us)))
            return false;
    }
    if (!row->config.kernel || rk_config_curve(&row->config) != rk_config_curve(&record->candidate->config))
        return true;
    struct rk_split_point *point = point_at(row, rk_config_split(&record->candidate->config));
    if (point)
        point->measured_us = record->time_us;
    return point;
}

static bool visit(const struct rk_journal_record *record, void *context, rocke_error *error) {
    struct reading *reading = context;
    struct rk_report_device *device = reading->device;
    const struct rk_table *table = reading->table;
    const struct rk_journal_run *run = record->run;
    bool here =
        rk_same_target(run->target, table->target) && (!*device->name || strcmp(device->name, run->device) == 0);
    const struct rk_row *stored = here && record->problem ? rk_table_find(table, record->problem) : NULL;
    if (!stored)
        return true;
    struct rk_report_row *row = &device->rows.items[reading->rows[stored - table->rows.items]];
    bool added = true;
    if (record->kind == RK_JOURNAL_VERDICT) {
        row->calls = fmax(record->calls, 1);
        rk_copy_string(row->label, record->label ? record->label : "");
    } else if (record->kind == RK_JOURNAL_REJECTED) {
        added = add_rejection(reading, record);
    } else if (record->kind == RK_JOURNAL_FAILURE) {
        added = count_reason(device, record->reason, true, 1);
    } else if (record->kind == RK_JOURNAL_TIME && record->stage != RK_STAGE_RACE && record->time_us > 0) {
        /* Only screening times are comparable: not a race's, nor those of another version of the kernel. */
        bool outdated = record->candidate->config.kernel == stored->config.kernel &&
                        rk_journal_is_current(record) != rk_row_is_current(stored, table->target.arch);
        device->timed += !outdated;
        added = outdated || add_time(row, record);
    }
    return added || rk_out_of_memory(error);
}

/* The model's curve runs past the measured factors, to half the least and twice the most. */
static bool predict_splits(struct rk_report_row *row, const struct rk_model *model, const struct rk_target *target) {
    if (row->splits.count < 2)
        return true;
    struct rk_config config = row->config;
    const struct rk_kernel *kernel = config.kernel;
    int field = rk_split_parameter(kernel);
    int64_t last =
        rk_min(2 * (int64_t)row->splits.items[row->splits.count - 1].split, kernel->parameters[field].maximum);
    for (int64_t split = rk_max(row->splits.items[0].split / 2, rk_max(kernel->parameters[field].minimum, 1));
         split <= rk_min(last, MOST_SPLITS); split++) {
        config.value[field] = (int32_t)split;
        double predicted_us = rk_predict_config(model, &row->problem, &config, target);
        if (predicted_us <= 0)
            continue;
        struct rk_split_point *point = point_at(row, (int)split);
        if (!point)
            return false;
        point->predicted_us = predicted_us;
    }
    return true;
}

static void describe_versions(struct rk_report_device *device, const char *const parts[4]) {
    static const char *const names[] = {"", "runtime ", "", ""};
    *device->versions = '\0';
    for (int index = 0; index < 4; index++) {
        size_t length = strlen(device->versions);
        if (*parts[index])
            snprintf(device->versions + length, sizeof device->versions - length, "%s%s%.100s",
                     length ? " \u00b7 " : "", names[index], parts[index]);
    }
}

/* `folder` is NULL for a bundle, which has no journals. */
static bool add_table(struct rk_report *report, const char *folder, const struct rk_table *table, rocke_error *error) {
    struct reading reading = {.table = table, .rows = calloc(table->rows.count + 1, sizeof *reading.rows)};
    reading.device = device_for(report, rk_json_text(table->provenance, "device", ""), table->target.arch->name,
                                table->target.units);
    bool added = reading.rows && reading.device;
    for (size_t index = 0; added && index < table->rows.count; index++)
        added = add_table_row(&reading, index);
    struct rk_model model;
    added = (added || rk_out_of_memory(error)) && rk_model_open(folder, table->family, &table->target, &model, error) &&
            (!folder || rk_journal_read(folder, table->family, visit, &reading, error));
    if (added) {
        struct rk_report_device *device = reading.device;
        if (!device->model || table->family == &rk_gemm) /* The page shows it beside the split-K curves. */
            device->model = rk_model_prior_source(&model, NULL) ? RK_PRIOR_ORIGIN : rk_model_origins[model.origin];
        if (!*device->peer)
            rk_copy_string(device->peer, rk_json_text(table->provenance, "peer", ""));
        describe_versions(device,
                          (const char *const[]){rk_json_text(table->provenance, "tuner", ""),
                                                rk_json_text(table->provenance, "runtime", ""),
                                                table->rows.count ? table->rows.items[0].code.compiler : "", ""});
        for (size_t index = 0; added && index < table->rows.count; index++)
            added = predict_splits(&device->rows.items[reading.rows[index]], &model, &table->target) ||
                    rk_out_of_memory(error);
    }
    free(reading.rows);
    rk_map_free(&reading.counts);
    return added;
}

bool rk_report_add_tables(struct rk_report *report, const char *path, rocke_error *error) {
    struct rk_store *store = rk_store_open(path, error);
    bool added = store && (rk_store_table_count(store) || rk_fail(error, ROCKE_BAD_INPUT, "%s: holds no tables", path));
    for (size_t index = 0; added && index < rk_store_table_count(store); index++) {
        struct rk_table table = {0};
        added =
            rk_store_table_at(store, index, &table, error) && add_table(report, rk_store_folder(store), &table, error);
        rk_table_free(&table);
    }
    rk_store_close(store);
    return added;
}

/* As rk_config_format gives it, but from JSON, since the kernel may be another release's. */
static void format_choice(const struct rk_bench_row *benched, struct rk_text *text) {
    json_t *params = json_object_get(benched->record, "params");
    const char *name;
    const json_t *value;
    rk_text_printf(text, "%s", rk_json_text(params, "kernel", ""));
    json_object_foreach(params, name, value) {
        if (json_is_integer(value))
            rk_text_printf(text, " %s=%" PRId64, name, (int64_t)json_integer_value(value));
        else if (json_is_string(value) && strcmp(name, "kernel") != 0)
            rk_text_printf(text, " %s=%s", name, json_string_value(value));
    }
    int64_t split = json_integer_value(json_object_get(benched->record, "split_k"));
    if (split > 1)
        rk_text_printf(text, " split_k=%" PRId64, split);
    if (*benched->source && strcmp(benched->source, "tuned") != 0)
        rk_text_printf(text, " (not tuned: %s)", benched->source);
}

static bool add_bench_row(struct rk_report_device *device, const struct rk_bench_row *benched) {
    struct rk_text choice = {0};
    format_choice(benched, &choice);
    struct rk_report_row *row = choice.failed ? NULL : row_for(device, benched->name);
    if (row) {
        rk_copy_string(row->choice, benched->correct ? choice.data : benched->failure);
        if (*benched->label)
            rk_copy_string(row->label, benched->label);
        row->benched = true;
        row->wrong = !benched->correct;
        row->calls = benched->calls > 1 ? (double)benched->calls : row->calls;
        row->time_us = row->wrong ? 0 : rk_bench_median(&benched->times);
        row->vendor_gain = ratio_of(row->time_us, rk_bench_median(&benched->vendor_times));
        row->flops = benched->flops;
        row->bytes = benched->bytes;
        /* The tune's speed-ups are kept only if the bench ran the tuned kernel and has none of its own. */
        bool tuned = !row->wrong && strcmp(benched->source, "tuned") == 0;
        if (benched->default_times.rounds || !tuned)
            row->over_default = ratio_of(rk_bench_median(&benched->default_times), row->time_us);
        if (benched->peer_times.rounds || !tuned)
            row->over_peer = ratio_of(rk_bench_median(&benched->peer_times), row->time_us);
    }
    rk_text_free(&choice);
    return row;
}

bool rk_report_add_bench(struct rk_report *report, const struct rk_bench *bench, rocke_error *error) {
    struct rk_report_device *device = device_for(report, bench->device_name, bench->arch, bench->units);
    if (!device)
        return rk_out_of_memory(error);
    device->benched = true;
    if (*bench->peer)
        rk_copy_string(device->peer, bench->peer);
    rk_copy_string(device->disturbed, bench->disturbed);
    char tuner[64] = "";
    if (*bench->version)
        snprintf(tuner, sizeof tuner, "rocke-tune %s", bench->version);
    describe_versions(device, (const char *const[]){tuner, bench->runtime, bench->compiler, bench->date});
    for (size_t index = 0; index < bench->rows.count; index++)
        if (!add_bench_row(device, &bench->rows.items[index]))
            return rk_out_of_memory(error);
    return true;
}

void rk_report_free(struct rk_report *report) {
    for (size_t index = 0; index < report->devices.count; index++) {
        struct rk_report_device *device = &report->devices.items[index];
        for (size_t row = 0; row < device->rows.count; row++) {
            free(device->rows.items[row].best_us.items);
            free(device->rows.items[row].splits.items);
        }
        free(device->rows.items);
        free(device->reasons.items);
        rk_map_free(&device->index);
    }
    free(report->devices.items);
    *report = (struct rk_report){0};
}

/* Gathers verified times from journals, and writes fitted models. */
#include "tuner/refit.h"

#include "core/base/hash.h"
#include "library/tables/folder.h"

#include <stdlib.h>
#include <string.h>

struct reading {
    rk_recordings *recordings;
    bool with_stale;
};

static struct rk_recording *recording_for(rk_recordings *recordings, const struct rk_journal_run *run) {
    size_t index = 0;
    while (index < recordings->count && !rk_journal_same_device(&recordings->items[index].run, run))
        index++;
    struct rk_recording *recording = index < recordings->count ? &recordings->items[index] : rk_array_add(recordings);
    if (recording) {
        recording->run = *run;
        recording->data.target = run->target;
    }
    return recording;
}

static bool visit(const struct rk_journal_record *record, void *context, rocke_error *error) {
    const struct reading *reading = context;
    if ((record->kind != RK_JOURNAL_TIME && record->kind != RK_JOURNAL_FAILURE) ||
        !(reading->with_stale || rk_journal_is_current(record)))
        return true;
    struct rk_recording *recording = recording_for(reading->recordings, record->run);
    if (!recording)
        return rk_out_of_memory(error);
    const struct rk_config *config = &record->candidate->config;
    uint64_t key = rk_hash(config, sizeof *config, rk_hash(record->problem, sizeof *record->problem, 0));
    double time_us = record->kind == RK_JOURNAL_TIME ? record->time_us : 0;
    int64_t known = rk_map_get(&recording->places, key);
    if (known >= 0) {
        /* A race's samples are rested, and only leaders get them, so they would make leaders look better still. */
        double *stored_us = &recording->data.samples.items[known].time_us;
        if (time_us == 0 || *stored_us == 0 || record->stage != RK_STAGE_RACE)
            *stored_us = time_us;
        return true;
    }
    size_t count = recording->data.samples.count;
    return rk_dataset_add(&recording->data, record->problem, config, time_us, error) &&
           (recording->data.samples.count == count || rk_map_set(&recording->places, key, (int64_t)count) ||
            rk_out_of_memory(error));
}

bool rk_recordings_read(const char *folder, bool with_stale, rk_recordings *recordings, rocke_error *error) {
    bool ok = rk_journal_read(folder, NULL, visit, &(struct reading){recordings, with_stale}, error);
    for (size_t index = 0; index < recordings->count; index++) {
        rk_map_free(&recordings->items[index].places);
        ok = ok && rk_dataset_arrange(&recordings->items[index].data, error);
    }
    return ok;
}

void rk_recordings_free(rk_recordings *recordings) {
    for (size_t index = 0; index < recordings->count; index++)
        rk_dataset_free(&recordings->items[index].data);
    free(recordings->items);
    *recordings = (rk_recordings){0};
}

static json_t *kernels_to_json(const struct rk_model *model) {
    json_t *kernels = json_object();
    bool failed = false;
    for (const struct rk_kernel_model *kernel = model->kernels; kernel < model->kernels + model->kernel_count;
         kernel++) {
        json_t *constants = json_object();
        for (int index = 0; index < RK_CONSTANT_COUNT; index++)
            failed |=
                json_object_set_new(constants, rk_constant_names[index], json_real(kernel->constants.value[index]));
        failed |= json_object_set_new(kernels, kernel->name, constants);
    }
    if (!failed)
        return kernels;
    json_decref(kernels);
    return NULL;
}

json_t *rk_fit_to_json(const struct rk_fit *fit, const struct rk_journal_run *run) {
    json_t *provenance = json_pack("{ss ss si ss ss si si}", "device", run->device, "target_id", run->target_id,
                                   "units", run->target.units, "runtime", run->runtime, "tuner", RK_VERSION, "shapes",
                                   fit->shapes, "samples", fit->samples);
    return json_pack("{si ss ss so so so}", "format", RK_MODEL_FORMAT, "arch", run->target.arch->name, "origin",
                     rk_model_origins[RK_FITTED], "provenance", provenance, "held_out",
                     rk_judgement_to_json(&fit->held_out), "kernels", kernels_to_json(&fit->model));
}

bool rk_fit_store(const char *folder, const struct rk_fit *fit, const struct rk_journal_run *run, rocke_error *error) {
    json_t *json = rk_fit_to_json(fit, run);
    char path[PATH_MAX], *dump = json_dumps(json, JSON_INDENT(1) | JSON_REAL_PRECISION(5));
    struct rk_text text = {0};
    rk_text_printf(&text, "%s\n", dump ? dump : "");
    bool ok = dump && !text.failed ? rk_folder_model_path(folder, &run->target, true, path, error) &&
                                         rk_file_replace(path, text.data, text.length, true, error)
                                   : rk_out_of_memory(error);
    rk_text_free(&text);
    free(dump);
    json_decref(json);
    return ok;
}

bool rk_refit(const char *folder, const struct rk_target *target, const char *device_name, struct rk_fit *fit,
              rocke_error *error) {
    rk_recordings recordings = {0};
    struct rk_model start;
    bool ok = rk_model_open(NULL, target, &start, error) && rk_recordings_read(folder, false, &recordings, error);
    const struct rk_recording none = {0}, *chosen = &none;
    for (size_t index = 0; index < recordings.count; index++) {
        const struct rk_journal_run *run = &recordings.items[index].run;
        if (run->target.arch == target->arch && run->target.units == target->units &&
            strcmp(run->device, device_name) == 0 && run->started_ms >= chosen->run.started_ms)
            chosen = &recordings.items[index];
    }
    ok =
        ok && rk_fit(&chosen->data, &start, RK_QUICK_FIT, fit, error) && rk_fit_store(folder, fit, &chosen->run, error);
    rk_recordings_free(&recordings);
    return ok;
}

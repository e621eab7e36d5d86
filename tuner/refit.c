/* Gathers verified times from journals, and writes fitted models. */
#include "tuner/refit.h"

#include "core/base/hash.h"
#include "library/tables/folder.h"
#include "library/tables/lock.h"
#include "tuner/text/json.h"

#include <stdlib.h>
#include <string.h>

struct reading {
    rk_recordings *recordings;
    bool with_stale;
};

static struct rk_recording *recording_for(rk_recordings *recordings, const struct rk_journal_record *record) {
    size_t index = 0;
    while (index < recordings->count && !(recordings->items[index].data.family == record->problem->family &&
                                          rk_journal_same_device(&recordings->items[index].run, record->run)))
        index++;
    struct rk_recording *recording = index < recordings->count ? &recordings->items[index] : rk_array_add(recordings);
    if (recording) {
        recording->data.family = record->problem->family;
        recording->run = *record->run;
        recording->data.target = record->run->target;
    }
    return recording;
}

static bool visit(const struct rk_journal_record *record, void *context, rocke_error *error) {
    const struct reading *reading = context;
    if ((record->kind != RK_JOURNAL_TIME && record->kind != RK_JOURNAL_FAILURE) ||
        !(reading->with_stale || rk_journal_is_current(record)))
        return true;
    struct rk_recording *recording = recording_for(reading->recordings, record);
    if (!recording)
        return rk_out_of_memory(error);
    const struct rk_config *config = &record->candidate->config;
    uint64_t key = rk_hash(config, sizeof *config, rk_hash(record->problem, sizeof *record->problem, 0));
    double time_us = record->kind == RK_JOURNAL_TIME ? record->time_us : 0;
    int64_t known = rk_map_get(&recording->sample_index, key);
    if (known >= 0) {
        /* Only the fastest race, and on a rested device, so a race's times would bias the fit towards them. */
        double *stored_us = &recording->data.samples.items[known].time_us;
        if (time_us == 0 || *stored_us == 0 || record->stage != RK_STAGE_RACE)
            *stored_us = time_us;
        return true;
    }
    size_t count = recording->data.samples.count;
    return rk_dataset_add(&recording->data, record->problem, config, time_us, error) &&
           (recording->data.samples.count == count || rk_map_set(&recording->sample_index, key, (int64_t)count) ||
            rk_out_of_memory(error));
}

bool rk_recordings_read(const char *folder, const struct rk_family *family, bool with_stale, rk_recordings *recordings,
                        rocke_error *error) {
    bool ok = rk_journal_read(folder, family, visit, &(struct reading){recordings, with_stale}, error);
    for (size_t index = 0; index < recordings->count; index++) {
        rk_map_free(&recordings->items[index].sample_index);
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

static json_t *constants_to_json(const struct rk_constants *constants) {
    json_t *object = json_object();
    bool failed = false;
    for (int index = 0; index < RK_CONSTANT_COUNT; index++)
        failed |= json_object_set_new(object, rk_constant_name(index), json_real(constants->value[index]));
    return rk_json_if(!failed, object);
}

static json_t *kernels_to_json(const struct rk_model *model) {
    json_t *kernels = json_object();
    bool failed = false;
    for (int at = 0; at < model->kernel_count; at++)
        failed |=
            json_object_set_new(kernels, model->kernels[at].name, constants_to_json(&model->kernels[at].constants));
    return rk_json_if(!failed, kernels);
}

json_t *rk_fit_to_json(const struct rk_fit *fit, const struct rk_journal_run *run) {
    json_t *provenance = json_pack("{ss ss si ss ss si si}", "device", run->device, "target_id", run->target_id,
                                   "units", run->target.units, "runtime", run->runtime, "tuner", RK_VERSION, "shapes",
                                   fit->shapes, "samples", fit->samples);
    return json_pack("{ss so so so}", "origin", rk_model_origins[RK_FITTED], "provenance", provenance, "held_out",
                     rk_judgement_to_json(&fit->held_out), "kernels", kernels_to_json(&fit->model));
}

/* Replaces the family's entry, which it takes over. A file that is missing or damaged is begun anew. */
static bool update_file(const char *path, const struct rk_arch *arch, const struct rk_family *family, json_t *entry,
                        rocke_error *error) {
    struct rk_text text = {0};
    rocke_error cause = {0};
    bool exists = rk_file_read(path, RK_MODEL_BYTES, &text, NULL) && text.data;
    json_t *json = exists ? rk_model_json(path, text.data, text.length, arch, &cause) : NULL;
    json = json ? json : json_pack("{si ss s{}}", "format", RK_MODEL_FORMAT, "arch", arch->name, "families");
    bool is_set = json_object_set_new(json_object_get(json, "families"), family->name, entry) == 0;
    text.length = 0;
    rk_json_write(json, JSON_INDENT(1) | JSON_REAL_PRECISION(5), &text);
    rk_text_printf(&text, "\n");
    json_decref(json);
    bool ok = (cause.status != ROCKE_UNAVAILABLE || rk_fail_as(error, &cause)) &&
              ((is_set && !text.failed) || rk_out_of_memory(error)) &&
              rk_file_replace(path, text.data, text.length, true, error);
    rk_text_free(&text);
    return ok;
}

bool rk_fit_store(const char *folder, const struct rk_fit *fit, const struct rk_recording *recording,
                  rocke_error *error) {
    char path[PATH_MAX];
    const struct rk_target *target = &recording->run.target;
    int lock = rk_lock_for_writing(folder, error);
    bool ok = lock >= 0 && rk_folder_model_path(folder, target, true, path, error) &&
              update_file(path, target->arch, recording->data.family, rk_fit_to_json(fit, &recording->run), error);
    rk_unlock(lock);
    return ok;
}

bool rk_prior_store(const char *folder, const struct rk_family *family, const struct rk_arch *arch,
                    const struct rk_model *model, size_t winners, rocke_error *error) {
    static const char note[] = "Fitted to times that the source measured of its own kernels and published. "
                               "This project measured nothing here.";
    char path[PATH_MAX];
    return rk_path(path, error, "%s/%s-" RK_PRIOR_ORIGIN ".json", folder, arch->name) &&
           update_file(path, arch, family,
                       json_pack("{ss s{ss ss sI} so}", "origin", RK_PRIOR_ORIGIN, "provenance", "source",
                                 model->prior_source, "note", note, "winners", (json_int_t)winners, "constants",
                                 constants_to_json(&model->estimated)),
                       error);
}

bool rk_refit(const char *folder, const struct rk_family *family, const struct rk_target *target,
              const char *device_name, struct rk_fit *fit, rocke_error *error) {
    rk_recordings recordings = {0};
    struct rk_model start;
    bool ok = rk_model_open(NULL, family, target, &start, error) &&
              rk_recordings_read(folder, family, false, &recordings, error);
    const struct rk_recording none = {.data.family = family}, *chosen = &none;
    for (size_t index = 0; index < recordings.count; index++) {
        const struct rk_journal_run *run = &recordings.items[index].run;
        if (rk_same_target(run->target, *target) && strcmp(run->device, device_name) == 0 &&
            run->started_ms >= chosen->run.started_ms)
            chosen = &recordings.items[index];
    }
    fit->samples = (int)chosen->data.samples.count;
    ok = ok && rk_fit(&chosen->data, &start, RK_QUICK_FIT, fit, error) && rk_fit_store(folder, fit, chosen, error);
    rk_recordings_free(&recordings);
    return ok;
}

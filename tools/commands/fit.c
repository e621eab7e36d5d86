/* rocke-tune fit: fits the cost model to a folder's journals, or judges a stored model by them. */
#include "kernels/registry.h"
#include "tools/columns.h"
#include "tools/command.h"
#include "tuner/refit.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct settings {
    const char *tables, *device, *judge;
    int64_t samples;
    bool fresh, stale;
};

static const struct command_option options[] = {
    {"tables", OPTION_NEEDED, AT(tables), "DIR", "The results folder: its journals are read, and its model written."},
    {"device", OPTION_TEXT, AT(device), "NAME", "Use only the times of devices whose name contains this."},
    {"judge", OPTION_TEXT, AT(judge), "MODEL", "Fit nothing; judge this model file, or 'shipped' or 'none'."},
    {"samples", OPTION_COUNT, AT(samples), "N", "The most times to fit, for each kernel (default: 1200)."},
    {"fresh", OPTION_FLAG, AT(fresh), NULL, "Start from the catalog's estimates, not from the shipped model."},
    {"stale", OPTION_FLAG, AT(stale), NULL, "Also use the times of kernels whose source has changed since."},
    {0},
};

static void print_judgement(const struct rk_judgement *judgement, const char *heading) {
    static const char *const picks[RK_PICK_COUNT] = {[RK_PICK_TILING] = "tiling, by the model",
                                                     [RK_PICK_SPLIT] = "split factor, by the model",
                                                     [RK_PICK_BY_DEPTH] = "split factor, by K/512",
                                                     [RK_PICK_TO_FILL] = "split factor, by filling the device"};
    struct rk_text cells = {0};
    rk_text_printf(&cells, "%s\tshapes\tgeomean\tp90\tworst\n", heading);
    for (int pick = 0; pick < RK_PICK_COUNT; pick++) {
        const struct rk_regret *regret = &judgement->regret[pick];
        if (regret->count > 0)
            rk_text_printf(&cells, "%s\t%d\t%.3f\t%.3f\t%.3f\n", picks[pick], regret->count, regret->geomean,
                           regret->p90, regret->worst);
    }
    columns_print(stdout, &cells, "lrrrr");
    printf("The median error of a predicted time is %.1f%%.\n", 100 * judgement->time_error);
}

static void print_device(const struct rk_recording *recording) {
    printf("%s on %s (%s, %d units): %zu times on %zu shapes\n", recording->data.family->name, recording->run.device,
           recording->run.target.arch->name, recording->run.target.units, recording->data.samples.count,
           recording->data.shapes.count);
}

/* This and `fit` set *report to their JSON or, if `report` is NULL, print for people. */
static bool judge(const struct settings *settings, const struct rk_recording *recording, json_t **report,
                  rocke_error *error) {
    const struct rk_target *target = &recording->run.target;
    struct rk_model model;
    struct rk_judgement judgement;
    rk_model_none(target, &model);
    const char *path = strcmp(settings->judge, "shipped") == 0 ? NULL : settings->judge;
    bool opened =
        strcmp(settings->judge, "none") == 0 || rk_model_read(path, recording->data.family, target, &model, error);
    if (!opened || !rk_judge(&recording->data, &model, 1, &judgement, error))
        return false;
    const char *prior = rk_model_prior_source(&model, NULL);
    if (report) {
        *report = json_pack("{ss ss ss ss ss* so}", "arch", target->arch->name, "family", recording->data.family->name,
                            "device", recording->run.device, "origin", rk_model_origins[model.origin], "prior", prior,
                            "judged", rk_judgement_to_json(&judgement));
        return true;
    }
    print_device(recording);
    if (prior)
        printf("Times are predicted by a prior, which was fitted to the published times of %s.\n", prior);
    if (model.origin == RK_NO_MODEL)
        printf("With no model of %s, estimates rank %ssplit factors.\n", target->arch->name,
               prior ? "" : "tilings and ");
    print_judgement(&judgement, "regret");
    return true;
}

static bool fit(const struct settings *settings, const struct rk_recording *recording, json_t **report,
                rocke_error *error) {
    struct rk_model start;
    struct rk_fit fitted;
    rk_model_none(&recording->run.target, &start);
    if ((!settings->fresh && !rk_model_open(NULL, recording->data.family, &recording->run.target, &start, error)) ||
        !rk_fit(&recording->data, &start, settings->samples ? (size_t)settings->samples : RK_QUICK_FIT, &fitted,
                error) ||
        !rk_fit_store(settings->tables, &fitted, recording, error))
        return false;
    if (report) {
        *report = json_pack("{si ss ss}", "format", RK_MODEL_FORMAT, "arch", recording->run.target.arch->name, "family",
                            recording->data.family->name);
        json_object_update_new(*report, rk_fit_to_json(&fitted, &recording->run));
        return true;
    }
    print_device(recording);
    print_judgement(&fitted.held_out, "regret on held-out shapes");
    return true;
}

static bool is_wanted(const struct settings *settings, const struct rk_recording *recording) {
    return recording->data.samples.count > 0 &&
           (!settings->device || strcasestr(recording->run.device, settings->device));
}

/* A target has one model file, so of the devices that share a target, the one that was tuned last is fitted. */
static bool is_superseded(const struct settings *settings, const rk_recordings *all, const struct rk_recording *own) {
    for (const struct rk_recording *rival = all->items; rival < all->items + all->count; rival++)
        if (is_wanted(settings, rival) && rival->data.family == own->data.family &&
            rk_same_target(rival->run.target, own->run.target) &&
            (rival->run.started_ms != own->run.started_ms ? rival->run.started_ms > own->run.started_ms : rival > own))
            return true;
    return false;
}

/* The families go in the registry's order. Too little data for one family or device does not stop the others. */
static bool run_all(const struct settings *settings, const rk_recordings *recordings, json_t *reports,
                    rocke_error *error) {
    int done = 0;
    rocke_error lack = {0};
    for (const struct rk_family *const *family = rk_families; *family; family++)
        for (size_t index = 0; index < recordings->count; index++) {
            const struct rk_recording *recording = &recordings->items[index];
            json_t *report = NULL;
            if (recording->data.family != *family || !is_wanted(settings, recording) ||
                (!settings->judge && is_superseded(settings, recordings, recording)))
                continue;
            if ((settings->judge ? judge : fit)(settings, recording, reports ? &report : NULL, error)) {
                done++;
                if (reports && json_array_append_new(reports, report) != 0)
                    return rk_out_of_memory(error);
            } else if (error->status != ROCKE_REJECTED) {
                return false;
            } else {
                if (lack.status)
                    fprintf(stderr, "%s\n", lack.message);
                rk_error_set(&lack, ROCKE_UNAVAILABLE, "%s on %s: %s", recording->data.family->name,
                             recording->run.device, error->message);
            }
        }
    if (done > 0 && lack.status)
        fprintf(stderr, "%s\n", lack.message);
    if (done == 0 && lack.status)
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s: %s", settings->tables, lack.message);
    return done > 0 || rk_fail(error, ROCKE_UNAVAILABLE,
                               "%s: too little data for a cost model: its journals hold no times of today's built-in "
                               "kernels%s; tune into it first",
                               settings->tables, settings->device ? " on such a device" : "");
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    rk_recordings recordings = {0};
    json_t *reports = invocation->json ? json_array() : NULL;
    bool ok = (access(settings->tables, R_OK) == 0 ||
               rk_fail(error, ROCKE_BAD_INPUT, "%s: %s", settings->tables, strerror(errno))) &&
              rk_recordings_read(settings->tables, NULL, settings->stale, &recordings, error) &&
              run_all(settings, &recordings, reports, error);
    rk_recordings_free(&recordings);
    if (!ok && error->status == ROCKE_UNAVAILABLE && !settings->stale)
        rk_error_set(error, error->status, "%s. If the journals are of an earlier release, add --stale",
                     error->message);
    /* Many folders hold one family on one device, so the first report stands at the top. */
    json_t *first = json_incref(json_array_get(reports, 0));
    if (json_array_size(reports) > 1 && json_array_remove(reports, 0) == 0)
        json_object_set(first, "others", reports);
    json_decref(reports);
    if (ok && invocation->json)
        return command_print_json(first, EXIT_FINE, error);
    json_decref(first);
    return ok ? EXIT_FINE : command_failed(error);
}

const struct command fit_command = {
    .name = "fit",
    .summary = "Refits the cost model from the journals.",
    .example = "rocke-tune fit --tables results",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

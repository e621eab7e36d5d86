/* The pipeline's fitting stage: from a results folder's journals to its model file. */
#pragma once

#include "core/base/map.h"
#include "models/fit/fit.h"
#include "tuner/journal/journal.h"

/* One family's times on one device. Times of different devices are never mixed, even if they share a target. */
struct rk_recording {
    struct rk_journal_run run;  /* The latest. */
    struct rk_dataset data;     /* Arranged. */
    struct rk_map sample_index; /* While reading: from a problem and a configuration to their sample. */
};

typedef RK_ARRAY(struct rk_recording) rk_recordings;

/* Reads one time for each candidate that passed its checks and never failed since, of one family, or of all for NULL.
 * Times of a kernel whose source has changed are left out, unless `with_stale`. Free the recordings, which start
 * zeroed, after a failure too. */
bool rk_recordings_read(const char *folder, const struct rk_family *family, bool with_stale, rk_recordings *recordings,
                        rocke_error *error);
void rk_recordings_free(rk_recordings *recordings);

/* A family's entry in a model file: the constants, where they came from, and their error. NULL when memory runs out. */
json_t *rk_fit_to_json(const struct rk_fit *fit, const struct rk_journal_run *run);

/* Replaces the recording's family in the folder's model file, and keeps the other families. */
bool rk_fit_store(const char *folder, const struct rk_fit *fit, const struct rk_recording *recording,
                  rocke_error *error);

/* Writes the model's prior, which was fitted to so many winners, to FOLDER/ARCH-prior.json. */
bool rk_prior_store(const char *folder, const struct rk_family *family, const struct rk_arch *arch,
                    const struct rk_model *model, size_t winners, rocke_error *error);

/* Reads, fits quickly and stores, for the device called `device_name`, starting from the model shipped for its arch if
 * there is one. With too little data it fails with ROCKE_REJECTED, stores nothing, and sets only `fit->samples`. */
bool rk_refit(const char *folder, const struct rk_family *family, const struct rk_target *target,
              const char *device_name, struct rk_fit *fit, rocke_error *error);

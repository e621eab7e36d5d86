/* The pipeline's fitting stage: from a results folder's journals to its model file. */
#ifndef RK_REFIT_H
#define RK_REFIT_H

#include "models/fit/fit.h"

/* Fits the target's model to the verified times that the folder's journals hold for the device called `device_name`,
 * and stores it there. With too little data it fails with ROCKE_REJECTED and a message to show, and stores nothing. */
bool rk_refit(const char *folder, const struct rk_target *target, const char *device_name, struct rk_fit *fit,
              rocke_error *error);

#endif

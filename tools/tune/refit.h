/* The last step of `tune` and `merge`. */
#pragma once

#include "core/family.h"

/* Fits the family's cost model if the journals have news or the folder has no model, and says on standard error how
 * that went. Too little data is no failure. */
bool refit_and_tell(const char *folder, const struct rk_family *family, const struct rk_target *target,
                    const char *device, bool has_news, rocke_error *error);

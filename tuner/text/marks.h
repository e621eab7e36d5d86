/* Marks that take a problem or a kernel off an arch, as TensileLite's users write them: "skip-gfx942" names one part,
 * and "skip-gfx94X" or "skip-gfx11X" all that start so. Letter case is ignored. A mark ends at a space or with the
 * text. */
#pragma once

#include "core/arch/catalog.h"
#include "core/base/error.h"

/* True if the mark names a part that is tuned as this arch. */
bool rk_mark_skips(const char *mark, const struct rk_arch *arch);

/* False for a "skip-" mark that names no part that we know of. The error gives the nearest name. */
bool rk_mark_check(const char *mark, rocke_error *error);

/* From any name of a target to the catalog entry that it runs as. */
#pragma once

#include "core/arch/catalog.h"
#include "core/base/error.h"

/* Takes an arch, a target ID or an ISA name, and never asks a GPU. An uncatalogued gfx110X or gfx115X part is
 * gfx11-generic, and an uncatalogued NVIDIA part is the nearest earlier one of its major version, whose code it runs.
 * The error, ROCKE_BAD_INPUT, lists the archs that there are. */
const struct rk_arch *rk_arch_resolve(const char *name, rocke_error *error);

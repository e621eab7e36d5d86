/* The metadata of AMD kernels as an assembly listing has it: YAML after .amdgpu_metadata. */
#pragma once

#include "core/base/error.h"

#include <jansson.h>

/* The same JSON as rk_metadata_read gives for a code object, but booleans stay strings. The caller releases it. Any
 * bytes are safe to pass. */
json_t *rk_metadata_parse(const char *yaml, size_t length, rocke_error *error);

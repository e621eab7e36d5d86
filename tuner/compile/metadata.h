/* The metadata of an AMD code object: the MessagePack map in its NT_AMDGPU_METADATA note. */
#pragma once

#include "core/base/error.h"

#include <jansson.h>

/* The map as JSON, with the keys that `llvm-readelf --notes` prints: "amdhsa.target", and "amdhsa.kernels", each with
 * ".name", ".args", ".vgpr_count" and so on. The caller releases it. Any bytes are safe to pass. */
json_t *rk_metadata_read(const void *image, size_t bytes, rocke_error *error);

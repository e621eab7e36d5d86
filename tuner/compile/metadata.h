/* The metadata of an AMD code object: the MessagePack map in its NT_AMDGPU_METADATA note. */
#pragma once

#include "tuner/compile/compile.h"

#include <jansson.h>

/* The map as JSON, with the keys that `llvm-readelf --notes` prints: "amdhsa.target", and "amdhsa.kernels", each with
 * ".name", ".args", ".vgpr_count" and so on. The caller releases it. Any bytes are safe to pass. */
json_t *rk_metadata_read(const void *image, size_t bytes, rocke_error *error);

/* What one of "amdhsa.kernels" needs; all zero for NULL. */
struct rk_resources rk_metadata_resources(const json_t *kernel);

/* The base kernels that a tune adds to its tables. */
#pragma once

#include "tools/tune/request.h"
#include "tuner/tables/rebuild.h"

/* For GPUs it starts compiling them on the time that the tune's own compilers leave. Close the rebuilder either way. */
bool base_begin(const struct request *request, struct rk_rebuilder *rebuilder, rocke_error *error);

/* Adds them for each target, until the `deadline`, and prints the notes. Without devices it only fills the compile
 * cache. */
bool base_add(const struct request *request, struct rk_rebuilder *rebuilder, double deadline, rocke_error *error);

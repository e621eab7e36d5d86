/* A small kernel for testing devices of any kind. */
#pragma once

#include "library/dispatch/program.h"

enum { TEST_PROBE_THREADS = 64 };

/* Appends the code object. Each workgroup adds `increment` to its own count, by way of the end of its dynamic LDS. */
void test_probe_image(const struct rk_arch *arch, int increment, struct rk_text *image);

struct rk_program test_probe_load(struct rk_device *device, int increment);

/* Makes the schedule one launch of the probe, and returns that step. */
struct rk_step *test_probe_step(struct rk_schedule *schedule, uint32_t *counts, int workgroups, int lds_bytes);

/* Planning without a device, for tests that expect it to succeed. */
#pragma once

#include "library/dispatch/dispatch.h"
#include "tests/support/testing.h"

/* `options` may be NULL. */
static inline rocke_library *test_open_target(const char *path, struct rk_target target, const rocke_options *options) {
    rocke_error error;
    rocke_library *library = rk_dispatch_open_target(path, &target, options, &error);
    assert_ok(library, error);
    return library;
}

static inline struct rk_plan test_plan(rocke_library *library, struct rk_problem problem) {
    struct rk_plan plan;
    rocke_error error;
    assert_ok(rk_plan_make(library, &problem, ROCKE_ANY_WORKSPACE, &plan, &error), error);
    return plan;
}

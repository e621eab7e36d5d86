/* The plans that run the vendor's library. cuBLASLt is loaded by the first plan that wants it, and hipBLASLt with the
 * table. */
#pragma once

#include "core/base/forks.h"
#include "core/base/map.h"
#include "library/dispatch/dispatch.h"
#include "library/dispatch/route.h"
#include "library/vendor/vendor.h"

/* What such a plan launches. */
struct rk_vendor_call {
    struct rk_device *device;    /* NULL for planning alone, which leaves `gemm` NULL too. */
    struct rk_vendor_gemm *gemm; /* Owned. */
    struct rk_vendor_choice choice;
    enum rk_vendor maker;
    struct rk_vendor_build from;
    bool is_first_choice; /* Else it is a row's solution. */
};

/* Ready when zeroed, and then serves nothing. */
struct rk_vendor_plans {
    const struct rk_table *table; /* Of the family that the library serves; NULL if there is none. */
    struct rk_device *device;
    bool is_declined, strict; /* By the caller's options. */
    struct rk_routes routes;

    struct rk_mutex lock; /* Guards the rest. */
    bool was_sought;
    struct rk_vendor_library *library;
    RK_ARRAY(struct rk_vendor_call *) calls;
    struct rk_map call_index; /* So that plans which the cache has no room for share their calls. */
};

/* Takes a table that it must not outlive, if the vendor's library serves that family. */
bool rk_vendor_plans_add(struct rk_vendor_plans *plans, const struct rk_table *table, rocke_error *error);
void rk_vendor_plans_close(struct rk_vendor_plans *plans);

/* Hands a plan that has our kernel over to the vendor's library, where that should serve it and can. `row` is the
 * problem's own, or NULL. */
void rk_vendor_plans_consider(struct rk_vendor_plans *plans, const struct rk_row *row, size_t workspace_limit,
                              struct rk_plan *plan);

/* Some plans keep our kernel ready for the launches that the library cannot take: those whose scales it cannot read,
 * and those on a stream for which it has no handle. */
bool rk_plan_may_run_ours(const struct rk_plan *plan);
bool rk_vendor_call_takes(const struct rk_plan *plan, const struct rk_operands *operands, void *stream);

bool rk_vendor_call_launch(const struct rk_vendor_call *call, const struct rk_operands *operands, void *stream,
                           rocke_error *error);

/* Appends text for people, as in "cuBLASLt 13.1.0 index=66 tile=23". */
void rk_vendor_call_format(const struct rk_vendor_call *call, struct rk_text *text);

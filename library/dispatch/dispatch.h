/* Planning and launching for any family: what the public calls wrap, and what `bench` and the tuner's final check use.
 * Close a library, and read its counters, with the calls of rocke/rocke.h. */
#pragma once

#include "library/dispatch/program.h"
#include "library/tables/store.h"

#include <rocke/rocke.h>

/* Self-contained: it may be copied, and holds until its library is closed. */
struct rk_plan {
    struct rk_problem problem; /* Completed. */
    struct rk_config config;
    const struct rk_program *program; /* NULL in a library without a device. */
    const struct rk_row *row;         /* The row whose code object runs; NULL for the general kernel. */
    struct rk_shipped *shipped;
    size_t workspace_bytes;
    int split_k;
    rocke_source source;
    float time_us;   /* Measured for a tuned row, predicted for the model's choice, else 0. */
    float vendor_us; /* From the problem's own row, else 0. */
    bool vendor_is_faster;
    bool is_base;    /* Our kernel is a base kernel. */
    const char *why; /* Static text: why it is no tuned row; NULL if it is one. */

    /* If set, the vendor's library runs it. The configuration, row and code object above are still our kernel's. */
    const struct rk_vendor_call *vendor;
    const char *why_not_vendor; /* Static text, if the library should have served it and cannot. */
};

/* Opens a results folder or a bundle for a device that the caller keeps open meanwhile. `options` may be NULL; their
 * device and CPUs are ignored. */
rocke_library *rk_dispatch_open(const char *path, struct rk_device *device, const rocke_options *options,
                                rocke_error *error);

/* Opens for planning alone, with no device. A table without code objects counts as it will once it is bundled. */
rocke_library *rk_dispatch_open_target(const char *path, const struct rk_target *target, const rocke_options *options,
                                       rocke_error *error);

/* The family's table, which is empty if the folder has none; it lasts as long as the library. */
const struct rk_table *rk_library_table(const rocke_library *library, const struct rk_family *family);

/* The problem's own row, or else that of an interval that holds it; NULL if there is neither. */
const struct rk_row *rk_library_row(const rocke_library *library, const struct rk_problem *problem);

/* Each of its tables in turn; NULL past the last. */
const struct rk_table *rk_library_table_at(const rocke_library *library, size_t index);

/* The family of that name among those that it has a table for, a user's own too; NULL if there is none. */
const struct rk_family *rk_library_family(const rocke_library *library, const char *name);

/* The code object that a plan launches; its data is NULL if that is missing. */
struct rk_bytes rk_plan_object(const struct rk_plan *plan);

/* Thread-safe. The problem need not be completed. Pass ROCKE_ANY_WORKSPACE for no limit. */
bool rk_plan_make(rocke_library *library, const struct rk_problem *problem, size_t workspace_limit,
                  struct rk_plan *plan, rocke_error *error);

/* What a plan is cached under: the request as its caller gave it, so that a hit need not convert or complete it. */
struct rk_plan_key {
    const void *kind; /* Any address that tells one type of request from all others. */
    const void *request;
    size_t bytes; /* Whole words of 64 bits without padding, and at most RK_MAX_FIELDS of them. */
    size_t workspace_limit;
};

static inline struct rk_plan_key rk_plan_key_of(const struct rk_problem *problem, size_t workspace_limit) {
    return (struct rk_plan_key){problem->family, problem->value,
                                (size_t)problem->family->field_count * sizeof *problem->value, workspace_limit};
}

/* rk_plan_make without a copy: it gives the library's own plan, or `uncached` once its cache is full; NULL after a
 * failure. Values past the family's fields need not be set. */
const struct rk_plan *rk_plan_find(rocke_library *library, const struct rk_plan_key *key,
                                   const struct rk_problem *problem, struct rk_plan *uncached, rocke_error *error);

/* Checks the pointers and the size of the workspace, and queues the launches. It allocates nothing and does not wait.
 */
bool rk_plan_launch(const struct rk_plan *plan, const struct rk_operands *operands, size_t workspace_bytes,
                    void *stream, rocke_error *error);

/* Appends what runs: our kernel and its parameters, or the vendor's library and its solution. */
void rk_plan_format_kernel(const struct rk_plan *plan, struct rk_text *text);

/* Appends one line for people. */
void rk_plan_format(const struct rk_plan *plan, struct rk_text *text);

/* "tuned", "model" or "fallback". */
const char *rk_source_name(rocke_source source);

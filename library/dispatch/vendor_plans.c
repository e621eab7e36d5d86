/* Decides when the vendor's library serves a plan, and readies its call. docs/vendor.md has the rules. */
#include "library/dispatch/vendor_plans.h"

#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/shared/scale_layout.h"
#include "kernels/gemm/types.h"
#include "library/dispatch/plan_cache.h"
#include "library/tables/intervals.h"

#include <math.h>
#include <stdlib.h>

/* Runs with the device current. */
static bool seek_library(void *context, rocke_error *error) {
    struct rk_vendor_plans *plans = context;
    if (!plans->was_sought)
        plans->library = rk_vendor_open(plans->table->target.arch->vendor, error);
    plans->was_sought = true;
    return plans->library != NULL;
}

/* Plans and launches may come during a capture, when hipBLASLt cannot make handles; so it is opened with the table. */
static void open_early(struct rk_vendor_plans *plans) {
    const size_t needed_bytes = 256 << 20; /* The handles take 100 MiB. */
    size_t free_bytes = 0;
    if (rk_device_call(plans->device, free_memory, &free_bytes, NULL) && free_bytes >= needed_bytes)
        (void)rk_device_call(plans->device, lend, seek_library, plans, NULL);
    plans->was_sought = true;
}

bool rk_vendor_plans_add(struct rk_vendor_plans *plans, const struct rk_table *table, rocke_error *error) {
    if (!rk_vendor_name(table->family, table->target.arch))
        return true;
    plans->table = table;
    if (plans->device && !plans->is_declined && rk_vendor_has_stream_handles(table->target.arch->vendor))
        open_early(plans);
    return rk_routes_open(&plans->routes, table, error);
}

static bool close_library(void *context, rocke_error *error) {
    (void)error;
    struct rk_vendor_plans *plans = context;
    rk_vendor_close(plans->library);
    return true;
}

void rk_vendor_plans_close(struct rk_vendor_plans *plans) {
    for (size_t index = 0; index < plans->calls.count; index++) {
        rk_vendor_gemm_close(plans->calls.items[index]->gemm);
        free(plans->calls.items[index]);
    }
    if (plans->library)
        rk_device_call(plans->device, lend, close_library, plans, NULL);
    free((void *)plans->calls.items);
    rk_map_free(&plans->call_index);
    rk_routes_close(&plans->routes);
}

struct request {
    struct rk_vendor_plans *plans;
    const struct rk_problem *problem;
    size_t workspace_limit;

    /* Of one attempt. */
    const struct rk_vendor_row *stored; /* NULL asks for the first choice. */
    struct rk_vendor_call call;
    const char *refusal; /* Why there is no call, unless it is that the solution does not suit the problem. */
};

static bool choose(struct request *request) {
    const struct rk_vendor_row *stored = request->stored;
    struct rk_vendor_call *call = &request->call;
    if (!stored)
        return rk_vendor_first_choice(call->gemm, &call->choice);
    if (!rk_vendor_choose(call->gemm, &stored->solution, &call->choice, NULL))
        return false;
    /* Builds of one revision for other sets of archs number their solutions differently. */
    char name[RK_SOLUTION_NAME];
    rk_vendor_choice_name(call->gemm, &call->choice, name);
    if (*stored->name && strcmp(name, stored->name) != 0)
        request->refusal = "the vendor's library has another kernel under the row's index";
    return !request->refusal;
}

/* Runs with the device current. */
static bool ready_call(void *context, rocke_error *error) {
    struct request *request = context;
    struct rk_vendor_plans *plans = request->plans;
    struct rk_vendor_call *call = &request->call;
    if (!seek_library(plans, error))
        request->refusal = "the vendor's library would serve it, but did not load";
    else if (request->stored && !rk_same_build(&request->stored->from, rk_vendor_build_of(plans->library)))
        request->refusal = "the vendor's library is another build than the row's";
    if (request->refusal)
        return false;
    call->from = *rk_vendor_build_of(plans->library);
    call->gemm = rk_vendor_gemm_open(plans->library, request->problem, RK_OUR_TERMS, request->workspace_limit, error);
    return call->gemm && choose(request);
}

/* Without a device, the library is taken to be there and to have the problem. */
static bool assume_call(struct request *request) {
    const struct rk_table *table = request->plans->table;
    struct rk_vendor_call *call = &request->call;
    rk_copy_string(call->from.library, rk_vendor_name(table->family, table->target.arch));
    if (request->stored) {
        call->from = request->stored->from;
        call->choice.solution = request->stored->solution;
        call->choice.workspace_bytes = (size_t)request->stored->workspace_bytes;
    }
    return call->choice.workspace_bytes <= request->workspace_limit;
}

static const struct rk_vendor_call *add_call(struct request *request, uint64_t key) {
    struct rk_vendor_plans *plans = request->plans;
    if (plans->calls.count >= RK_CACHED_PLANS) { /* Plans point to their calls, so none can be freed. */
        request->refusal = "the vendor's library would serve it, but has as many problems as the plan cache holds";
        return NULL;
    }
    request->call = (struct rk_vendor_call){plans->device, .maker = plans->table->target.arch->vendor,
                                            .is_first_choice = !request->stored};
    bool ready = plans->device ? rk_device_call(plans->device, lend, ready_call, request, NULL) : assume_call(request);
    struct rk_vendor_call *call = ready ? malloc(sizeof *call) : NULL;
    if (!call || !rk_array_append(&plans->calls, NULL, call)) {
        rk_vendor_gemm_close(request->call.gemm);
        free(call);
        return NULL;
    }
    *call = request->call;
    (void)rk_map_set(&plans->call_index, key, (int64_t)plans->calls.count - 1);
    return call;
}

/* Gives the plan the stored solution's call, or with NULL the first choice's; or else the reason that there is none. */
static bool hand_over(struct request *request, const struct rk_vendor_row *stored, struct rk_plan *plan) {
    struct rk_vendor_plans *plans = request->plans;
    request->stored = stored;
    request->refusal = NULL;
    if (plans->is_declined) {
        plan->why_not_vendor = "the vendor's library would serve it, but no_vendor is set";
        return false;
    }
    uint64_t key = rk_hash(request->problem, sizeof *request->problem, request->workspace_limit);
    key = rk_hash((const void *)&request->stored, sizeof(void *), key);
    rk_mutex_lock(&plans->lock);
    int64_t index = rk_map_get(&plans->call_index, key);
    plan->vendor = index < 0 ? add_call(request, key) : plans->calls.items[index];
    rk_mutex_unlock(&plans->lock);
    plan->why_not_vendor = request->refusal;
    if (!plan->vendor)
        return false;
    const struct rk_vendor_choice *choice = &plan->vendor->choice;
    if (!rk_plan_may_run_ours(plan) || choice->workspace_bytes > plan->workspace_bytes)
        plan->workspace_bytes = choice->workspace_bytes;
    plan->split_k = (int)rk_max(choice->solution.split_k, 1);
    plan->time_us = 0;
    plan->vendor_is_faster = false;
    return true;
}

/* The libraries sum int8 as floats; their activations are approximations, which only a 16-bit output hides; and they
 * take scales by row for both operands or for neither, which hipBLASLt may not say until the launch. */
static bool may_go_unchecked(const struct rk_problem *problem) {
    const int64_t *value = problem->value;
    return value[GEMM_DTYPE] != ROCKE_INT8 &&
           (value[GEMM_ACTIVATION] <= GEMM_RELU || rk_dtype_bits(value[GEMM_OUT_DTYPE]) <= 16) &&
           (value[GEMM_SCALE_A] == GEMM_BY_ROW) == (value[GEMM_SCALE_B] == GEMM_BY_ROW);
}

/* `row` is the problem's own or its interval's; or NULL. */
static bool use_first_choice(struct request *request, const struct rk_row *row, struct rk_plan *plan) {
    bool was_checked = row && row->vendor.first_us;
    return !request->plans->strict && (was_checked || may_go_unchecked(request->problem)) &&
           hand_over(request, NULL, plan);
}

/* For the problem's own row. */
static bool use_solution(struct request *request, const struct rk_row *row, struct rk_plan *plan) {
    if (!hand_over(request, &row->vendor, plan))
        return false;
    plan->source = ROCKE_TUNED;
    plan->why = NULL;
    plan->time_us = (float)row->vendor.time_us;
    plan->vendor_is_faster = rk_peer_wins(row->evidence.peer_us, row->vendor.time_us, row->evidence.spread);
    return true;
}

/* A row has no solution if it is a range's follower, or only the peer was timed. */
static bool first_choice_won(const struct rk_row *row) {
    double first_us = rk_row_first_choice_us(row), own_us = row->evidence.time_us;
    if (row->vendor.time_us)
        return row->vendor.wins && first_us && first_us < own_us;
    return own_us && rk_leads_in_range(first_us / own_us);
}

/* Our kernel is that of the problem's own row. */
static void consider_row(struct request *request, const struct rk_row *row, struct rk_plan *plan) {
    if (row->vendor.wins && use_solution(request, row, plan))
        return;
    if (!plan->why_not_vendor && first_choice_won(row))
        use_first_choice(request, row, plan);
}

/* Inside an interval, the race at its weakest size decides between the row's solution, the first choice and ours. */
static void consider_interval(struct request *request, const struct rk_row *row, struct rk_plan *plan) {
    const struct rk_evidence *evidence = &row->evidence;
    double first_us = rk_row_first_choice_us(row);
    double solution = evidence->range_solution_ratio, first = first_us ? evidence->range_peer_ratio : 0;
    if (first && rk_leads_in_range(evidence->peer_us / first_us)) /* The peer may do what we do not allow. */
        first *= first_us / evidence->peer_us;
    if (rk_leads_in_range(solution) && (!first || solution < first) && hand_over(request, &row->vendor, plan))
        return;
    if (rk_leads_in_range(first))
        use_first_choice(request, row, plan);
}

/* Our kernel was not tuned for the problem: that has no row, or one whose kernel is stale or needs more workspace. */
static void consider_miss(struct request *request, const struct rk_row *row, struct rk_plan *plan) {
    double own_us = plan->source == ROCKE_FALLBACK ? INFINITY : plan->time_us;
    bool is_behind = rk_routes_to_vendor(&request->plans->routes, request->problem, own_us, plan->is_base);
    if (row && row->vendor.time_us && (row->vendor.wins || is_behind || row->vendor.time_us < own_us) &&
        use_solution(request, row, plan))
        return;
    if (!plan->why_not_vendor && is_behind && use_first_choice(request, row, plan))
        plan->source = ROCKE_MODEL;
}

void rk_vendor_plans_consider(struct rk_vendor_plans *plans, const struct rk_row *row, size_t workspace_limit,
                              struct rk_plan *plan) {
    const struct rk_problem *problem = &plan->problem;
    if (!plans->table || plans->table->family != problem->family || !plan->shipped || !rk_vendor_may_have(problem))
        return;
    struct request request = {plans, problem, workspace_limit, .stored = NULL};
    if (plan->source != ROCKE_TUNED)
        consider_miss(&request, row, plan);
    else if (row)
        consider_row(&request, row, plan);
    else
        consider_interval(&request, plan->row, plan);
}

bool rk_plan_may_run_ours(const struct rk_plan *plan) {
    return !plan->vendor || plan->problem.value[GEMM_SCALE_A] || plan->problem.value[GEMM_SCALE_B] ||
           rk_vendor_has_stream_handles(plan->vendor->maker);
}

bool rk_vendor_call_takes(const struct rk_plan *plan, const struct rk_operands *operands, void *stream) {
    uintptr_t addresses = 0;
    for (enum gemm_buffer side = GEMM_A; side <= GEMM_B; side++)
        if (plan->problem.value[GEMM_SCALE_A + side])
            addresses |= (uintptr_t)operands->buffer[gemm_scale_index(side, NO_SWIZZLE)];
    return addresses % RK_VENDOR_SCALE_ALIGNMENT == 0 &&
           rk_vendor_takes_stream(plan->vendor->gemm, &plan->vendor->choice, stream);
}

struct launch {
    const struct rk_vendor_call *call;
    const struct rk_operands *operands;
    void *stream;
};

static bool launch_call(void *context, rocke_error *error) {
    const struct launch *launch = context;
    return rk_vendor_launch(launch->call->gemm, &launch->call->choice, launch->operands, launch->stream, error);
}

bool rk_vendor_call_launch(const struct rk_vendor_call *call, const struct rk_operands *operands, void *stream,
                           rocke_error *error) {
    return rk_device_call(call->device, lend, launch_call, &(struct launch){call, operands, stream}, error);
}

void rk_vendor_call_format(const struct rk_vendor_call *call, struct rk_text *text) {
    rk_text_printf(text, "%s%s%s%s", call->from.library, *call->from.build ? " " : "", call->from.build,
                   call->is_first_choice ? ", its first choice" : "");
    if (call->is_first_choice && !call->gemm)
        return;
    rk_text_printf(text, call->is_first_choice ? ": " : " ");
    rk_solution_format(&call->choice.solution, text);
}

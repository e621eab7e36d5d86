/* Makes and launches plans: the tuned row or interval, else the model's choice, else the general kernel; or,
 * in place of any of them, the vendor's library. */
#include "library/dispatch/dispatch.h"

#include "core/base/numbers.h"
#include "core/record.h"
#include "library/dispatch/choose.h"
#include "library/dispatch/interval.h"
#include "library/dispatch/library.h"
#include "library/dispatch/overlap.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *rk_source_name(rocke_source source) {
    static const char *const names[] = {
        [ROCKE_TUNED] = "tuned", [ROCKE_MODEL] = "model", [ROCKE_FALLBACK] = "fallback"};
    return names[source];
}

/* One write to a file opened for appending, so that the lines of threads and processes do not mix. */
static void log_miss(rocke_library *library, const struct rk_problem *problem) {
    char line[4096];
    json_t *object = json_pack("{ss}", "family", problem->family->name);
    size_t length = object && rk_problem_to_json(problem, object) ? json_dumpb(object, line, sizeof line, 0) : 0;
    json_decref(object);
    bool whole = length > 0 && length < sizeof line;
    if (whole)
        line[length++] = '\n';
    if (!whole || write(library->miss_log, line, length) != (ssize_t)length)
        rk_count(&library->counters, RK_UNLOGGED);
}

static bool load(rocke_library *library, struct rk_shipped *shipped, const struct rk_kernel *kernel,
                 rocke_error *error) {
    if (atomic_load_explicit(&shipped->loaded, memory_order_acquire))
        return true;
    rk_mutex_lock(&library->loading);
    if (!atomic_load(&shipped->loaded) && rk_program_load(&shipped->program, library->device, kernel,
                                                          shipped->bytes.data, shipped->bytes.length, error)) {
        shipped->program.serial = library->serial;
        shipped->program.target = library->target;
        rk_count(&library->counters, RK_LOADED);
        atomic_store(&shipped->loaded, true);
    }
    bool loaded = atomic_load(&shipped->loaded);
    rk_mutex_unlock(&library->loading);
    return loaded || rk_fail_in(error, "%s: loading kernel %s", rk_store_name(library->store), kernel->name);
}

static void refuse(const struct rk_plan *plan, bool strict, rocke_error *error) {
    struct rk_text problem = {0};
    rk_problem_format(&plan->problem, &problem);
    rk_error_set(error, strict ? ROCKE_REJECTED : ROCKE_UNAVAILABLE, "%s %s: %s: %s", plan->problem.family->name,
                 problem.failed ? "problem" : problem.data,
                 strict ? "refused in strict mode" : "no shipped kernel runs it", plan->why);
    rk_text_free(&problem);
}

static void select_general(const struct rk_selector *selector, size_t workspace_limit, struct rk_plan *plan) {
    struct rk_schedule schedule;
    plan->config.kernel = selector->table.family->general;
    if (!selector->general ||
        !rk_describe(&plan->problem, &plan->config, &selector->table.target, NULL, &schedule, NULL))
        return;
    if (schedule.workspace_bytes > workspace_limit) {
        plan->why = "even the general kernel needs more workspace than the limit";
        return;
    }
    plan->shipped = selector->general;
    plan->workspace_bytes = schedule.workspace_bytes;
}

/* Fills in the kernel for a plan that has its problem. Its `shipped` stays NULL if nothing can run it. True if the
 * kernel was compiled for the problem without its shortcuts. */
static bool select_kernel(const struct rk_selector *selector, const struct rk_row *row, size_t workspace_limit,
                          struct rk_plan *plan) {
    const struct rk_entry *entry = row ? &selector->entries[row - selector->table.rows.items] : NULL;
    struct rk_choice choice;
    if (entry && !entry->unusable) {
        plan->vendor_us = (float)row->evidence.peer_us;
        plan->vendor_is_faster = rk_peer_wins(row->evidence.peer_us, row->evidence.time_us, row->evidence.spread);
    }
    if (entry && !entry->unusable && entry->workspace_bytes <= workspace_limit) {
        plan->source = ROCKE_TUNED;
        choice = (struct rk_choice){entry, row->config, entry->workspace_bytes, row->evidence.time_us, false};
    } else if (!row && rk_choose_interval(selector, &plan->problem, workspace_limit, &choice, &plan->why)) {
        plan->source = ROCKE_TUNED;
    } else {
        if (entry)
            plan->why = entry->unusable ? entry->unusable : "its row needs more workspace than the limit";
        else if (!plan->why)
            plan->why = "the table has no row for it";
        bool may_choose = !row || row->check != RK_CHECK_FAILED;
        plan->source =
            may_choose && rk_choose(selector, &plan->problem, workspace_limit, &choice) ? ROCKE_MODEL : ROCKE_FALLBACK;
        if (plan->source == ROCKE_FALLBACK && !row && selector->has_wrong_kernels)
            plan->why = "the table has no row for it, and kernels that failed the check elsewhere may not serve it";
    }
    if (plan->source == ROCKE_FALLBACK) {
        select_general(selector, workspace_limit, plan);
        return false;
    }
    plan->config = choice.config;
    plan->row = choice.entry->row;
    plan->is_base = choice.entry->is_base;
    plan->shipped = choice.entry->shipped;
    plan->workspace_bytes = choice.workspace_bytes;
    plan->time_us = (float)choice.time_us;
    return choice.drops_shortcuts;
}

/* Other kernels are chosen by the class that they were compiled for, but one general kernel stands for all problems. */
static bool check_general(const rocke_library *library, const struct rk_plan *plan, rocke_error *error) {
    struct rk_schedule schedule;
    if (plan->source != ROCKE_FALLBACK)
        return true;
    return rk_describe(&plan->problem, &plan->config, &library->target, NULL, &schedule, error) &&
           (rk_program_can_run(plan->program, &schedule) ||
            rk_fail(error, ROCKE_UNAVAILABLE,
                    "%s: its general kernel is from a release that did not know this kind of problem; tune any shape "
                    "into those tables to renew it",
                    rk_store_name(library->store)));
}

/* Fills a plan that is zeroed but for its problem. */
static bool decide(rocke_library *library, size_t workspace_limit, struct rk_plan *plan, rocke_error *error) {
    const struct rk_family *family = plan->problem.family;
    if (!rk_problem_complete(&plan->problem, error) ||
        (family->runs_on && !family->runs_on(&plan->problem, library->target.arch, error)))
        return false;
    const struct rk_selector *selector = rk_library_selector(library, family);
    const struct rk_row *row = selector ? rk_table_find(&selector->table, &plan->problem) : NULL;
    bool drops_shortcuts = selector && select_kernel(selector, row, workspace_limit, plan);
    if (!selector)
        plan->why = "there is no table for its family";
    plan->split_k = plan->shipped ? rk_config_split(&plan->config) : 0;
    rk_vendor_plans_consider(&library->vendor, row, workspace_limit, plan);
    if (drops_shortcuts) /* Only now, since the vendor's speed depends on them. */
        rk_problem_drop_shortcuts(&plan->problem);
    if (rk_library_refuses(library, plan))
        return true;
    plan->program = library->device ? &plan->shipped->program : NULL;
    return !library->device || !rk_plan_may_run_ours(plan) ||
           (load(library, plan->shipped, plan->config.kernel, error) && check_general(library, plan, error));
}

/* Makes a plan that the cache lacks, and adds it. Refusals are cached too, so that each is logged once. */
__attribute__((noinline)) static const struct rk_plan *plan_anew(rocke_library *library, const struct rk_plan_key *key,
                                                                 const struct rk_problem *given, struct rk_plan *plan,
                                                                 rocke_error *error) {
    *plan = (struct rk_plan){.problem.family = given->family};
    memcpy(plan->problem.value, given->value, (size_t)given->family->field_count * sizeof *given->value);
    if (!decide(library, key->workspace_limit, plan, error))
        return NULL;
    bool is_first;
    const struct rk_plan *cached = rk_plan_cache_add(&library->cache, key, plan, &is_first);
    if (is_first && plan->source != ROCKE_TUNED && library->miss_log >= 0)
        log_miss(library, &plan->problem);
    return cached ? cached : plan;
}

const struct rk_plan *rk_plan_find(rocke_library *library, const struct rk_plan_key *key,
                                   const struct rk_problem *problem, struct rk_plan *uncached, rocke_error *error) {
    const struct rk_plan *plan = rk_plan_cache_find(&library->cache, key);
    if (!plan)
        plan = plan_anew(library, key, problem, uncached, error);
    if (!plan)
        return NULL;
    if (!rk_library_refuses(library, plan)) {
        rk_library_count(library, plan);
        return plan;
    }
    rk_count(&library->counters, RK_REFUSED);
    refuse(plan, library->strict, error);
    return NULL;
}

bool rk_plan_make(rocke_library *library, const struct rk_problem *problem, size_t workspace_limit,
                  struct rk_plan *plan, rocke_error *error) {
    const struct rk_problem given = *problem; /* It may lie in `plan`. */
    const struct rk_plan_key key = rk_plan_key_of(&given, workspace_limit);
    const struct rk_plan *found = rk_plan_find(library, &key, &given, plan, error);
    if (found)
        *plan = *found;
    return found != NULL;
}

struct rk_bytes rk_plan_object(const struct rk_plan *plan) {
    return plan->shipped->bytes;
}

static bool check_operands(const struct rk_plan *plan, const struct rk_operands *operands, size_t workspace_bytes,
                           rocke_error *error) {
    struct rk_buffer buffers[RK_MAX_BUFFERS];
    plan->problem.family->buffers(&plan->problem, buffers);
    for (int index = 0; index < plan->problem.family->buffer_count; index++) {
        const struct rk_buffer *buffer = &buffers[index];
        const void *pointer = operands->buffer[index];
        if (buffer->role == RK_UNUSED)
            continue;
        if (!pointer)
            return rk_fail(error, ROCKE_BAD_INPUT, "%s is NULL", buffer->name);
        int alignment = (int)rk_max(buffer->alignment, rk_dtype_bytes(buffer->dtype, 1));
        if ((uintptr_t)pointer & (uintptr_t)(alignment - 1))
            return rk_fail(error, ROCKE_BAD_INPUT, "%s is at %p, but the plan needs it aligned to %d bytes",
                           buffer->name, pointer, alignment);
    }
    if (plan->workspace_bytes && (!operands->workspace || workspace_bytes < plan->workspace_bytes))
        return rk_fail(error, ROCKE_BAD_INPUT, "the workspace has %zu bytes, but the plan needs %zu",
                       operands->workspace ? workspace_bytes : 0, plan->workspace_bytes);
    if (plan->workspace_bytes && (uintptr_t)operands->workspace % RK_WORKSPACE_ALIGNMENT != 0)
        return rk_fail(error, ROCKE_BAD_INPUT, "the workspace is at %p, but must be aligned to %d bytes",
                       operands->workspace, RK_WORKSPACE_ALIGNMENT);
    return rk_check_overlaps(buffers, plan->problem.family->buffer_count, operands, plan->workspace_bytes, error);
}

bool rk_plan_launch(const struct rk_plan *plan, const struct rk_operands *operands, size_t workspace_bytes,
                    void *stream, rocke_error *error) {
    if (!plan->program)
        return rk_fail(error, ROCKE_BAD_INPUT, "the plan was not made for a device");
    if (!check_operands(plan, operands, workspace_bytes, error))
        return false;
    if (plan->vendor && rk_vendor_call_takes(plan, operands, stream))
        return rk_vendor_call_launch(plan->vendor, operands, stream, error);
    return rk_program_launch(plan->program, &plan->problem, &plan->config, operands, stream, error);
}

void rk_plan_format_kernel(const struct rk_plan *plan, struct rk_text *text) {
    if (plan->vendor)
        rk_vendor_call_format(plan->vendor, text);
    else
        rk_config_format(&plan->config, text);
}

void rk_plan_format(const struct rk_plan *plan, struct rk_text *text) {
    rk_problem_format(&plan->problem, text);
    rk_text_printf(text, ": %s: ", rk_source_name(plan->source));
    rk_plan_format_kernel(plan, text);
    if (plan->why)
        rk_text_printf(text, " (%s)", plan->why);
    if (plan->why_not_vendor)
        rk_text_printf(text, " (%s)", plan->why_not_vendor);
}

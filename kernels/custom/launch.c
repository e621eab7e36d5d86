/* The host half of a user's family: its problems, operands and launches, from the definition's expressions. */
#include "core/base/numbers.h"
#include "core/record.h"
#include "kernels/custom/definition.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define MAX_ELEMENTS (INT64_C(1) << 44)

enum { ALIGNMENT = 16, MAX_THREADS = 1024, MAX_OUTER_GROUPS = 65535 };

static bool complete_option(const struct rk_field *field, const json_t *allowed, int64_t *value, rocke_error *error) {
    for (size_t index = 0; index < json_array_size(allowed); index++) {
        int64_t listed = 0;
        rk_field_from_json(field, json_array_get(allowed, index), &listed, NULL);
        if (!*value || *value == listed) {
            *value = listed;
            return true;
        }
    }
    char buffer[RK_FIELD_TEXT];
    return rk_fail(error, ROCKE_BAD_INPUT, "%s is %s, which the family's \"options\" do not list", field->name,
                   rk_field_format(field, *value, buffer));
}

static bool complete(struct rk_problem *problem, rocke_error *error) {
    const struct custom_family *custom = custom_of(problem);
    for (int index = 0; index < custom->family.field_count; index++)
        if (custom->allowed[index] &&
            !complete_option(&custom->fields[index], custom->allowed[index], &problem->value[index], error))
            return false;
    struct rk_values values;
    rk_scope_bind(&custom->scope, problem, NULL, NULL, &values);
    for (const struct custom_argument *argument = custom->arguments;
         argument < custom->arguments + custom->argument_count; argument++) {
        if (argument->kind == CUSTOM_SCALAR)
            continue;
        int64_t value = rk_expression_evaluate(&argument->expression, &values);
        bool is_buffer = argument->kind == CUSTOM_BUFFER;
        if (value == RK_UNDEFINED)
            return rk_fail(error, ROCKE_BAD_INPUT, "the %s of %s overflows, divides by zero or depends on the device",
                           is_buffer ? "size" : "value", argument->name);
        if (is_buffer && (value < 1 || value > MAX_ELEMENTS))
            return rk_fail(error, ROCKE_BAD_INPUT, "the size of %s is %" PRId64 ", but must be from 1 to 2^44",
                           argument->name, value);
        if (!is_buffer && (value < argument->type->minimum || value > argument->type->maximum))
            return rk_fail(error, ROCKE_BAD_INPUT, "%s is %" PRId64 ", which does not fit its type, %s", argument->name,
                           value, argument->type->name);
    }
    return true;
}

static bool runs_on(const struct rk_problem *problem, const struct rk_arch *arch, rocke_error *error) {
    const struct custom_family *custom = custom_of(problem);
    const char *lacking = !custom->tuned.kernel.text[arch->vendor]       ? "source"
                          : !custom->reference.kernel.text[arch->vendor] ? "reference source"
                                                                         : NULL;
    return !lacking || rk_fail(error, ROCKE_UNAVAILABLE, "family %s has no %s for %s", custom->family.name, lacking,
                               rk_vendor_names[arch->vendor]);
}

/* Allows for a few roundings to the output's type, and for a sum in any order. The sum's length is guessed by taking
 * the largest buffer as reduced to the output, or as a square matrix. Integers must be exact. */
static void set_default_tolerance(struct rk_buffer *output, double most_elements) {
    static const struct {
        double roundings, sum_rounding;
    } types[RK_DTYPE_COUNT] = {[ROCKE_BF16] = {1e-2, 0x1p-24},
                               [ROCKE_FP16] = {2e-3, 0x1p-24},
                               [ROCKE_FP32] = {1e-5, 0x1p-24},
                               [ROCKE_FP64] = {1e-12, 0x1p-53}};
    double terms = fmax(most_elements / (double)output->columns, sqrt(most_elements));
    output->scaled_tolerance = true;
    output->relative_tolerance = types[output->dtype].roundings + 8 * sqrt(terms) * types[output->dtype].sum_rounding;
}

static void buffers(const struct rk_problem *problem, struct rk_buffer *list) {
    const struct custom_family *custom = custom_of(problem);
    struct rk_values values;
    rk_scope_bind(&custom->scope, problem, NULL, NULL, &values);
    int64_t most_elements = 0;
    for (const struct custom_argument *argument = custom->arguments;
         argument < custom->arguments + custom->argument_count; argument++) {
        if (argument->kind != CUSTOM_BUFFER)
            continue;
        int64_t size = rk_expression_evaluate(&argument->expression, &values);
        rocke_dtype dtype = argument->dtype
                                ? argument->dtype
                                : problem->value[rk_field_find(custom->fields, custom->family.field_count, "dtype")];
        list[argument->index] = (struct rk_buffer){.name = argument->name,
                                                   .role = argument->role,
                                                   .may_replace = ~0U, /* Only the kernel's author knows. */
                                                   .dtype = dtype,
                                                   .batches = 1,
                                                   .rows = 1,
                                                   .columns = size,
                                                   .batch_stride = size,
                                                   .row_stride = size,
                                                   .alignment = ALIGNMENT,
                                                   .plain_expected = true,
                                                   .absolute_tolerance = custom->absolute,
                                                   .relative_tolerance = custom->relative};
        most_elements = rk_max(most_elements, size);
    }
    for (int index = 0; !custom->has_tolerance && index < custom->family.buffer_count; index++)
        set_default_tolerance(&list[index], (double)most_elements);
}

static void sample_scalars(const struct rk_problem *problem, double *scalars) {
    const struct custom_family *custom = custom_of(problem);
    for (int index = 0; index < custom->argument_count; index++)
        if (custom->arguments[index].kind == CUSTOM_SCALAR)
            scalars[custom->arguments[index].index] = custom->arguments[index].sample;
}

static double flops(const struct rk_problem *problem) {
    struct rk_values values;
    rk_scope_bind(&custom_of(problem)->scope, problem, NULL, NULL, &values);
    return (double)rk_max(rk_expression_evaluate(&custom_of(problem)->flops, &values), 0);
}

static bool set_geometry(const struct custom_kernel *part, const struct rk_values *values, struct rk_step *step,
                         rocke_error *error) {
    enum rk_vendor vendor = values->arch->vendor;
    int64_t threads = 1;
    double groups = 1;
    for (int axis = 0; axis < 3; axis++) {
        int64_t grid = part->grid[axis].code ? rk_expression_evaluate(&part->grid[axis], values) : 1;
        int64_t block = part->block[axis].code ? rk_expression_evaluate(&part->block[axis], values) : 1;
        if (block < 1 || block > MAX_THREADS || (threads *= block) > MAX_THREADS)
            return rk_fail(error, ROCKE_REJECTED, "a block must have 1 to %d threads", MAX_THREADS);
        /* AMD counts a grid in threads, in 32 bits. */
        int64_t most = vendor == RK_NVIDIA && axis ? MAX_OUTER_GROUPS
                       : vendor == RK_AMD          ? rk_min(UINT32_MAX / block, INT32_MAX)
                                                   : INT32_MAX;
        if (grid < 1 || grid > most || (groups *= (double)grid) > UINT32_MAX)
            return rk_fail(error, ROCKE_REJECTED, "grid[%d] must be from 1 to %" PRId64 ", and the grid below 2^32",
                           axis, most);
        step->grid[axis] = (uint32_t)grid;
        step->block[axis] = (uint32_t)block;
    }
    int64_t shared = rk_expression_evaluate(&part->shared_bytes, values);
    step->shared_bytes = (uint32_t)shared;
    return (shared >= 0 && shared <= values->arch->lds_bytes) ||
           rk_fail(error, ROCKE_REJECTED, "shared_bytes must be from 0 to %d", values->arch->lds_bytes);
}

static void set_argument(const struct custom_argument *argument, const struct rk_values *values,
                         const struct rk_operands *operands, bool is_reference, unsigned char *arguments) {
    union {
        void *pointer;
        int64_t whole;
        float narrow;
        double wide;
    } value = {.whole = 0};
    if (argument->kind == CUSTOM_BUFFER) {
        value.pointer =
            (is_reference && argument->role != RK_IN ? operands->expected : operands->buffer)[argument->index];
    } else {
        int64_t whole = rk_expression_evaluate(&argument->expression, values);
        double real = argument->kind == CUSTOM_SCALAR ? operands->scalar[argument->index] : (double)whole;
        if (!argument->type->is_real)
            value.whole = whole; /* Little-endian, so a narrower type finds its value first. */
        else if (argument->type->bytes == sizeof(float))
            value.narrow = (float)real;
        else
            value.wide = real;
    }
    memcpy(arguments + argument->offset, &value, (size_t)argument->bytes);
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const struct custom_family *custom = custom_of(problem);
    bool is_reference = config->kernel == &custom->reference.kernel, on_cpu = target->arch->vendor == RK_CPU;
    struct rk_values values;
    rk_scope_bind(&custom->scope, problem, is_reference ? NULL : config, target, &values);
    if (!is_reference && !rk_rules_check(&custom->rules, &values, error))
        return false;
    unsigned char arguments[RK_MAX_ARGUMENTS * sizeof(double)] = {0};
    for (int index = 0; index < custom->argument_count; index++)
        set_argument(&custom->arguments[index], &values, operands, is_reference, arguments);
    struct rk_step *step = rk_schedule_add(schedule, on_cpu, 1, 1, arguments, (size_t)custom->argument_bytes);
    step->argument_count = custom->argument_count;
    for (int index = 0; index < custom->argument_count; index++)
        step->argument_offset[index] = (uint16_t)custom->arguments[index].offset;
    if (!set_geometry(is_reference ? &custom->reference : &custom->tuned, &values, step, error))
        return false;
    /* The CPU's entry point finds the block's extents after the arguments. */
    memcpy(step->arguments + custom->argument_bytes, step->block, sizeof step->block);
    step->argument_bytes += on_cpu ? (int)sizeof step->block : 0;
    return true;
}

void custom_connect(struct custom_family *custom) {
    custom->kernels[0] = &custom->tuned.kernel;
    custom->family = (struct rk_family){.kernels = custom->kernels,
                                        .reference = &custom->reference.kernel,
                                        .definition = custom->json,
                                        .complete = complete,
                                        .runs_on = runs_on,
                                        .buffers = buffers,
                                        .sample_scalars = sample_scalars,
                                        .flops = flops};
    custom->reference.kernel = (struct rk_kernel){.describe = describe, .define = custom_define};
    custom->tuned.kernel = (struct rk_kernel){.space = custom->origin, .describe = describe, .define = custom_define};
}

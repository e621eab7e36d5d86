/* What holds for the problems and configurations of every family. */
#include "core/family.h"

#include "core/base/hash.h"
#include "core/shared/scale_layout.h"

#include <math.h>
#include <string.h>

const struct rk_kernel *rk_family_kernel(const struct rk_family *family, const char *name) {
    for (int index = 0; family->kernels[index]; index++)
        if (strcmp(family->kernels[index]->name, name) == 0)
            return family->kernels[index];
    return family->general && strcmp(family->general->name, name) == 0 ? family->general : NULL;
}

bool rk_problem_complete(struct rk_problem *problem, rocke_error *error) {
    const struct rk_family *family = problem->family;
    for (int index = 0; index < family->field_count; index++) {
        const struct rk_field *field = &family->fields[index];
        bool given = problem->value[index] != 0 || (field->flags & RK_IN_SHAPE);
        if (given && !rk_field_check(field, problem->value[index], error))
            return false;
    }
    return family->complete(problem, error);
}

static bool refuse_shape(const struct rk_family *family, const char *shape, rocke_error *error) {
    struct rk_text form = {0};
    for (int index = 0; index < family->field_count; index++)
        if (family->fields[index].flags & RK_IN_SHAPE)
            rk_text_printf(&form, "%s%s", form.length ? " x " : "", family->fields[index].name);
    rk_error_set(error, ROCKE_BAD_INPUT, "shape '%.64s': a %s shape is %s, without the spaces", shape, family->name,
                 rk_text_string(&form));
    rk_text_free(&form);
    return false;
}

bool rk_problem_parse_shape(struct rk_problem *problem, const char *shape, rocke_error *error) {
    const struct rk_family *family = problem->family;
    const char *rest = shape;
    for (int index = 0; index < family->field_count; index++) {
        if (!(family->fields[index].flags & RK_IN_SHAPE))
            continue;
        size_t length = rest ? strcspn(rest, "xX") : 0;
        char number[32] = "";
        if (length == 0 || length >= sizeof number)
            return refuse_shape(family, shape, error);
        memcpy(number, rest, length);
        rest = rest[length] ? rest + length + 1 : NULL;
        if (!rk_field_parse(&family->fields[index], number, &problem->value[index], error))
            return rk_fail_in(error, "shape '%.64s'", shape);
    }
    return !rest || refuse_shape(family, shape, error);
}

uint64_t rk_problem_class(const struct rk_problem *problem) {
    int64_t compiled[RK_MAX_FIELDS] = {0};
    size_t count = 0;
    for (int index = 0; index < problem->family->field_count; index++)
        if (problem->family->fields[index].flags & RK_COMPILED)
            compiled[count++] = problem->value[index];
    return rk_hash(compiled, count * sizeof *compiled, 0);
}

int rk_flagged_parameter(const struct rk_kernel *kernel, enum rk_field_flag flag) {
    for (int index = 0; index < kernel->parameter_count; index++)
        if (kernel->parameters[index].flags & flag)
            return index;
    return -1;
}

bool rk_problem_drop_shortcuts(struct rk_problem *problem) {
    bool had_any = false;
    for (int index = 0; index < problem->family->field_count; index++)
        if (problem->family->fields[index].flags & RK_SHORTCUT && problem->value[index]) {
            problem->value[index] = 0;
            had_any = true;
        }
    return had_any;
}

int rk_config_generic(const struct rk_config *config) {
    return config->kernel->generalise ? config->value[rk_flagged_parameter(config->kernel, RK_GENERIC)] : 0;
}

struct rk_problem rk_problem_as_compiled(const struct rk_problem *problem, const struct rk_config *config) {
    struct rk_problem compiled = *problem;
    int level = rk_config_generic(config);
    if (level)
        config->kernel->generalise(&compiled, level);
    return compiled;
}

uint64_t rk_code_class(const struct rk_problem *problem, const struct rk_config *config) {
    if (!problem || config->kernel == problem->family->general || config->kernel->takes_any_problem)
        return 0;
    const struct rk_problem compiled = rk_problem_as_compiled(problem, config);
    return rk_problem_class(&compiled);
}

int rk_problem_compare(const void *left, const void *right) {
    const struct rk_problem *a = left, *b = right;
    int order = a->family == b->family ? 0 : strcmp(a->family->name, b->family->name);
    if (order)
        return order;
    for (int index = 0; index < a->family->field_count; index++)
        if (a->value[index] != b->value[index])
            return a->value[index] < b->value[index] ? -1 : 1;
    return 0;
}

double rk_problem_distance(const struct rk_problem *one, const struct rk_problem *other) {
    double distance = 0;
    for (int index = 0; index < one->family->field_count; index++) {
        const struct rk_field *field = &one->family->fields[index];
        int64_t a = one->value[index], b = other->value[index];
        if (a == b)
            continue;
        if (field->kind != RK_INTEGER || a <= 0 || b <= 0)
            distance += 1;
        else /* Other numbers, such as strides, mostly follow from the shape. */
            distance += fabs(log2((double)a / (double)b)) * (field->flags & RK_IN_SHAPE ? 1 : 0.1);
    }
    return distance;
}

double rk_problem_bytes(const struct rk_problem *problem) {
    struct rk_buffer buffers[RK_MAX_BUFFERS];
    problem->family->buffers(problem, buffers);
    static const int passes[] = {[RK_UNUSED] = 0, [RK_IN] = 1, [RK_OUT] = 1, [RK_IN_OUT] = 2};
    double bytes = 0;
    for (const struct rk_buffer *buffer = buffers; buffer < buffers + problem->family->buffer_count; buffer++)
        if (buffer->scale_layout <= NO_SWIZZLE)
            bytes += (double)buffer->batches * (double)buffer->rows * (double)buffer->columns * passes[buffer->role] *
                     rk_dtype_bits(buffer->dtype) / 8;
    return bytes - (problem->family->idle_bytes ? problem->family->idle_bytes(problem) : 0);
}

int64_t rk_buffer_span(const struct rk_buffer *buffer) {
    if (buffer->role == RK_UNUSED)
        return 0;
    if (buffer->scale_layout > NO_SWIZZLE)
        return buffer->batches * scale_count(buffer->scale_layout, buffer->rows, buffer->columns);
    return rk_dtype_bytes(buffer->dtype, (buffer->batches - 1) * buffer->batch_stride +
                                             (buffer->rows - 1) * buffer->row_stride + buffer->columns);
}

int rk_split_parameter(const struct rk_kernel *kernel) {
    return rk_field_find(kernel->parameters, kernel->parameter_count, "split_k");
}

int rk_config_split(const struct rk_config *config) {
    int index = rk_split_parameter(config->kernel);
    return index < 0 ? 1 : config->value[index];
}

uint64_t rk_config_curve(const struct rk_config *config) {
    struct rk_config unsplit = *config;
    int index = rk_split_parameter(config->kernel);
    if (index >= 0)
        unsplit.value[index] = 1;
    return rk_hash(&unsplit, sizeof unsplit, 0);
}

bool rk_describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                 const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    static const struct rk_operands none;
    rk_schedule_clear(schedule);
    return config->kernel->describe(problem, config, target, operands ? operands : &none, schedule, error);
}

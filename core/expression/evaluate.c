/* Runs compiled expressions. No value but RK_UNDEFINED is INT64_MIN, so negating and dividing cannot overflow. */
#include "core/arch/lds.h"
#include "core/arch/mx.h"
#include "core/base/numbers.h"
#include "core/expression/expression.h"
#include "core/expression/instruction.h"

static bool is_dtype(int64_t value) {
    return value > 0 && value < RK_DTYPE_COUNT;
}

static bool is_extent(int64_t value) {
    return value > 0 && value < 1000;
}

static int64_t multiply(int64_t left, int64_t right) {
    int64_t product;
    return left == RK_UNDEFINED || __builtin_mul_overflow(left, right, &product) ? RK_UNDEFINED : product;
}

static int64_t ceil_div(int64_t left, int64_t right) {
    return right > 0 ? left / right + (left % right > 0) : RK_UNDEFINED;
}

static bool has_atom(const struct rk_arch *arch, int64_t dtype, int64_t shape) {
    return is_dtype(dtype) && shape > 0 && shape < RK_SHAPE_OF(1000, 0, 0) &&
           rk_arch_atom(arch, dtype, dtype, RK_SHAPE_M(shape), RK_SHAPE_N(shape), RK_SHAPE_K(shape));
}

static int64_t largest_k(const struct rk_arch *arch, int64_t dtype, int64_t m, int64_t n) {
    const struct rk_atom *atom =
        is_dtype(dtype) && is_extent(m) && is_extent(n) ? rk_arch_largest_k(arch, dtype, (int)m, (int)n, 0) : NULL;
    return atom ? atom->k : 0;
}

static int64_t lds_ways(const struct rk_arch *arch, int64_t rows, int64_t pitch) {
    bool valid = arch && is_extent(rows) && pitch >= 0 && pitch <= arch->lds_bytes && pitch % 4 == 0;
    return valid ? rk_lds_operand_ways(arch, rows, pitch) : RK_UNDEFINED;
}

static inline int64_t combine(enum rk_operation operation, int64_t left, int64_t right, const struct rk_arch *arch) {
    int64_t sum;
    switch (operation) {
    case OP_ADD:
        return __builtin_add_overflow(left, right, &sum) ? RK_UNDEFINED : sum;
    case OP_SUBTRACT:
        return __builtin_sub_overflow(left, right, &sum) ? RK_UNDEFINED : sum;
    case OP_MULTIPLY:
        return multiply(left, right);
    case OP_DIVIDE:
        return right ? left / right : RK_UNDEFINED;
    case OP_REMAINDER:
        return right ? left % right : RK_UNDEFINED;
    case OP_SHIFT_LEFT:
        return right >= 0 && right < 63 ? multiply(left, INT64_C(1) << right) : RK_UNDEFINED;
    case OP_SHIFT_RIGHT:
        return right >= 0 && right < 64 ? left >> right : RK_UNDEFINED;
    case OP_AND:
        return left & right;
    case OP_OR:
        return left | right;
    case OP_XOR:
        return left ^ right;
    case OP_LESS:
        return left < right;
    case OP_AT_MOST:
        return left <= right;
    case OP_GREATER:
        return left > right;
    case OP_AT_LEAST:
        return left >= right;
    case OP_EQUAL:
        return left == right;
    case OP_UNEQUAL:
        return left != right;
    case OP_MIN:
        return rk_min(left, right);
    case OP_MAX:
        return rk_max(left, right);
    case OP_CEIL_DIV:
        return ceil_div(left, right);
    case OP_ROUND_UP:
        return multiply(ceil_div(left, right), right);
    case OP_HAS_ATOM:
        return arch ? has_atom(arch, left, right) : RK_UNDEFINED;
    case OP_LDS_WAYS:
        return lds_ways(arch, left, right);
    case OP_ABS:
        return left < 0 ? -left : left;
    case OP_BITS:
        return is_dtype(left) ? rk_dtype_bits(left) : RK_UNDEFINED;
    default:
        return RK_UNDEFINED;
    }
}

static int64_t mx_rule(const struct rk_arch *arch, int64_t load, int64_t format, int64_t tdm) {
    if (load < 0 || load > 3 || format < 0 || format > 3 || tdm < 0 || tdm > 3)
        return RK_UNDEFINED;
    const struct mx_rule *rule = mx_derive(arch, true, &(struct mx_transport){load, format, (int)tdm});
    return rule ? rule->number : 0;
}

static int64_t combine_three(enum rk_operation operation, int64_t a, int64_t b, int64_t c, const struct rk_arch *arch) {
    if (operation == OP_MX_RULE)
        return arch ? mx_rule(arch, a, b, c) : RK_UNDEFINED;
    if (operation == OP_LARGEST_K)
        return arch ? largest_k(arch, a, b, c) : RK_UNDEFINED;
    return is_extent(a) && is_extent(b) && is_extent(c) ? RK_SHAPE_OF(a, b, c) : RK_UNDEFINED;
}

/* Parameters that the size does not depend on may be unbound, so they are set to their minimum. */
static int64_t host_size(const struct rk_values *values, int64_t index, uint32_t needs) {
    const struct rk_kernel *kernel = values->kernel;
    struct rk_config config = {.kernel = kernel};
    for (int at = 0; at < kernel->parameter_count; at++) {
        bool is_needed = needs >> at & 1;
        if (is_needed && !rk_field_check(&kernel->parameters[at], values->of[at], NULL))
            return RK_UNDEFINED;
        config.value[at] = (int32_t)(is_needed ? values->of[at] : kernel->parameters[at].minimum);
    }
    return values->arch ? kernel->find_size(values->problem, &config, values->arch, &kernel->sizes[index])
                        : RK_UNDEFINED;
}

/* The compiler balances pushes and pops and bounds the depth, which the analyser cannot know. */
/* NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign,clang-analyzer-core.CallAndMessage) */
int64_t rk_expression_evaluate(const struct rk_expression *expression, const struct rk_values *values) {
    int64_t stack[RK_STACK_DEPTH], *top = stack, value = 0;
    for (const struct rk_instruction *at = expression->code, *end = at + expression->length; at < end; at++) {
        int64_t operand = at->source == FROM_VARIABLE ? values->of[at->operand] : at->operand;
        if (at->source == FROM_STACK) {
            operand = value;
            value = *--top;
        }
        if (operand == RK_UNDEFINED)
            return RK_UNDEFINED;
        switch (at->operation) {
        case OP_LOAD:
            *top++ = value;
            value = operand;
            break;
        case OP_HOST_SIZE:
            return host_size(values, operand, expression->needs);
        case OP_AND_THEN:
        case OP_OR_ELSE:
            if ((value != 0) == (at->operation == OP_OR_ELSE))
                at += operand;
            else
                value = *--top;
            break;
        case OP_IF:
            at += value ? 0 : operand;
            value = *--top;
            break;
        case OP_JUMP:
            at += operand;
            break;
        case OP_LARGEST_K:
        case OP_MX_RULE:
        case OP_SHAPE:
            value = combine_three(at->operation, *--top, value, operand, values->arch);
            break;
        default:
            value = combine(at->operation, value, operand, values->arch);
        }
        if (value == RK_UNDEFINED)
            return RK_UNDEFINED;
    }
    return value;
}
/* NOLINTEND(clang-analyzer-core.uninitialized.Assign,clang-analyzer-core.CallAndMessage) */

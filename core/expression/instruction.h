/* The machine that expressions are compiled for: an accumulator, which holds the latest value, and a stack. */
#pragma once

#include <stdint.h>

enum { RK_STACK_DEPTH = 128 };

enum rk_operation {
    OP_LOAD,      /* Pushes the accumulator, and replaces it with the operand. */
    OP_HOST_SIZE, /* Stands alone, and gives the kernel's `sizes[operand]`. */
    /* These combine the accumulator, on the left, with the operand. */
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_REMAINDER,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_LESS,
    OP_AT_MOST,
    OP_GREATER,
    OP_AT_LEAST,
    OP_EQUAL,
    OP_UNEQUAL,
    OP_MIN,
    OP_MAX,
    OP_CEIL_DIV,
    OP_ROUND_UP,
    OP_HAS_ATOM,
    OP_LDS_WAYS,
    /* These two pop a first argument as well. */
    OP_LARGEST_K,
    OP_MX_RULE,
    OP_SHAPE,
    /* These change the accumulator. */
    OP_ABS,
    OP_BITS,
    /* Jumps go forward by the operand. The first two either jump or pop; OP_IF pops either way. */
    OP_AND_THEN,
    OP_OR_ELSE,
    OP_IF,
    OP_JUMP
};

enum rk_operand_source {
    FROM_CONSTANT,
    FROM_VARIABLE,
    FROM_STACK, /* The operand is the accumulator, and the left side is popped. */
    FROM_TEXT /* Only while compiling: the offset of a quoted name, which becomes a constant once its type is known. */
};

struct rk_instruction {
    enum rk_operation operation;
    enum rk_operand_source source;
    int64_t operand;
};

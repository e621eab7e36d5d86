/* A compute unit as the issue model sees it: the constants and instructions of spaces/issue_model.json.
 * Every function is thread-safe. */
#pragma once

#include "core/arch/catalog.h"
#include "tuner/inspect/listing.h"

/* docs/inspect.md explains the constants. Times are in cycles. */
struct rk_machine {
    const struct rk_arch *arch;
    double matrix_issue_cycles, barrier_cycles, branch_cycles;
    double lds_latency, lds_bytes_per_cycle, lds_write_cycles_per_kb;
    int lds_write_least_cycles, lds_queue, lds_counter_limit;
    double address_cycles_per_kb, memory_cycles_per_kb;
    int memory_queue, bytes_in_flight;
    int register_granule, lds_granule; /* Registers and bytes are allocated in multiples of these. */
    int elf_machine;                   /* The low byte of e_flags in its code objects. */
};

enum rk_operation_kind {
    RK_OP_MATRIX,
    RK_OP_VECTOR,
    RK_OP_PACKED, /* Arithmetic on pairs of fp32, which cannot overlap a matrix instruction. */
    RK_OP_LDS_READ,
    RK_OP_LDS_WRITE,
    RK_OP_MEMORY,
    RK_OP_SCALAR,
    RK_OP_BRANCH,
    RK_OP_PRIORITY,
    RK_OP_WAIT,
    RK_OP_BARRIER,
    RK_OP_NOP,
    RK_OPERATION_KINDS
};

/* Indexed by kind, as the JSON spells them. */
extern const char *const rk_operation_names[RK_OPERATION_KINDS];

/* What the model keeps of an instruction. */
struct rk_operation {
    enum rk_operation_kind kind;
    int cycles;                /* In the matrix pipe. */
    int bytes;                 /* That the whole wave moves. */
    int immediate;             /* Of s_nop and s_setprio. */
    int memory_left, lds_left; /* The accesses that a wait leaves outstanding. */
    bool is_scaled, is_direct; /* A matrix instruction that takes scales; a load straight into LDS. */
    bool is_slower;            /* The hardware may take longer over it than over others of its kind. */
    bool jumps;                /* A branch that is taken. The caller sets it. */
};

/* NULL if the arch has no model. */
const struct rk_machine *rk_machine_of(const struct rk_arch *arch);

/* False for an instruction that the table lacks, or whose operands cannot be read. */
bool rk_machine_decode(const struct rk_machine *machine, const struct rk_instruction *instruction,
                       struct rk_operation *operation);

/* Loads the model's constants, and looks instructions up in its table. */
#include "tuner/inspect/machine.h"

#include "core/base/embedded.h"
#include "core/base/forks.h"
#include "core/record.h"

#include <fnmatch.h>
#include <stdlib.h>

const char *const rk_operation_names[RK_OPERATION_KINDS] = {
    [RK_OP_MATRIX] = "matrix",     [RK_OP_VECTOR] = "vector",       [RK_OP_PACKED] = "packed",
    [RK_OP_LDS_READ] = "lds_read", [RK_OP_LDS_WRITE] = "lds_write", [RK_OP_MEMORY] = "memory",
    [RK_OP_SCALAR] = "scalar",     [RK_OP_BRANCH] = "branch",       [RK_OP_PRIORITY] = "priority",
    [RK_OP_WAIT] = "wait",         [RK_OP_BARRIER] = "barrier",     [RK_OP_NOP] = "nop"};

static struct rk_machine machines[RK_CATALOG_CAPACITY]; /* Zero for an arch without a model. */
static json_t *file;

/* A member has the name of its constant. */
#define COPY_CONSTANT(name) \
    (machine->name = (__typeof__(machine->name))json_number_value(json_object_get(entry, #name)))

static void add_arch(const struct rk_arch *arch, const json_t *entry) {
    struct rk_machine *machine = &machines[arch->index];
    machine->arch = arch;
    COPY_CONSTANT(matrix_issue_cycles);
    COPY_CONSTANT(barrier_cycles);
    COPY_CONSTANT(branch_cycles);
    COPY_CONSTANT(lds_latency);
    COPY_CONSTANT(lds_bytes_per_cycle);
    COPY_CONSTANT(lds_write_cycles_per_kb);
    COPY_CONSTANT(lds_write_least_cycles);
    COPY_CONSTANT(lds_queue);
    COPY_CONSTANT(lds_counter_limit);
    COPY_CONSTANT(address_cycles_per_kb);
    COPY_CONSTANT(memory_cycles_per_kb);
    COPY_CONSTANT(memory_queue);
    COPY_CONSTANT(bytes_in_flight);
    COPY_CONSTANT(register_granule);
    COPY_CONSTANT(lds_granule);
    COPY_CONSTANT(elf_machine);
}

static void load(void) {
    file = json_loads(rk_embedded("spaces/issue_model.json"), 0, NULL);
    const char *name;
    json_t *entry;
    json_object_foreach(json_object_get(file, "archs"), name, entry) {
        const struct rk_arch *arch = rk_arch_find(name);
        if (arch && json_object_update_missing(entry, json_object_get(file, "constants")) == 0)
            add_arch(arch, entry);
    }
}

const struct rk_machine *rk_machine_of(const struct rk_arch *arch) {
    static struct rk_once once;
    rk_once(&once, load);
    return machines[arch->index].arch ? &machines[arch->index] : NULL;
}

static const json_t *find_row(const struct rk_arch *arch, const char *name) {
    size_t row_index, name_index;
    const json_t *row, *pattern;
    json_array_foreach(json_object_get(file, "instructions"), row_index, row) {
        if (strcmp(rk_json_text(row, "arch", arch->name), arch->name) != 0)
            continue;
        json_array_foreach(json_object_get(row, "names"), name_index, pattern) {
            if (fnmatch(json_string_value(pattern), name, 0) == 0)
                return row;
        }
    }
    return NULL;
}

/* Reads a number from 0 to `most`, and moves past it. */
static bool read_number(const char **text, int most, int *value) {
    char *end;
    const long number = strtol(*text, &end, 0);
    const bool is_number = end != *text && number >= 0 && number <= most;
    *text = end;
    *value = is_number ? (int)number : 0;
    return is_number;
}

static bool read_immediate(const char *operands, int most, int *value) {
    return read_number(&operands, most, value) && !*operands;
}

/* Either counters, as in "vmcnt(4) & lgkmcnt(0)", or their encoding as one number. */
static bool read_wait(const char *operands, struct rk_operation *wait) {
    enum { MEMORY_MOST = 63, LDS_MOST = 15, NO_WAIT = 1 << 20 };
    int bits, exports;
    if (read_immediate(operands, UINT16_MAX, &bits)) {
        const int memory = (bits & 15) | (bits >> 14 << 4), lds = bits >> 8 & LDS_MOST;
        wait->memory_left = memory == MEMORY_MOST ? NO_WAIT : memory;
        wait->lds_left = lds;
        return true;
    }
    wait->memory_left = wait->lds_left = NO_WAIT;
    do {
        int *counter = rk_starts_with(operands, "vmcnt(")     ? &wait->memory_left
                       : rk_starts_with(operands, "lgkmcnt(") ? &wait->lds_left
                       : rk_starts_with(operands, "expcnt(")  ? &exports
                                                              : NULL;
        if (!counter)
            return false;
        operands += strcspn(operands, "(") + 1;
        if (!read_number(&operands, MEMORY_MOST, counter) || *operands != ')')
            return false;
        operands++;
    } while (*(operands += strspn(operands, " \t&,")));
    return true;
}

/* Of an F8F6F4 instruction, `modifier` gives one operand's format: 0, the default, and 1 have 8 bits. */
static bool read_format(const char *operands, const char *modifier, bool *has_8_bits) {
    enum { FIRST_NARROW = 2, LAST_NARROW = 4 };
    const char *value = strstr(operands, modifier);
    int format = 0;
    if (value) {
        value += strlen(modifier);
        if (!read_number(&value, LAST_NARROW, &format))
            return false;
    }
    *has_8_bits |= format < FIRST_NARROW;
    return true;
}

static bool has_modifier(const char *operands, const char *modifier) {
    for (size_t length; *(operands += strspn(operands, " \t,")); operands += length) {
        length = strcspn(operands, " \t,");
        if (length == strlen(modifier) && strncmp(operands, modifier, length) == 0)
            return true;
    }
    return false;
}

static int integer_in(const json_t *row, const char *key) {
    return (int)json_integer_value(json_object_get(row, key));
}

bool rk_machine_decode(const struct rk_machine *machine, const struct rk_instruction *instruction,
                       struct rk_operation *operation) {
    enum { LONGEST_NOP = 15, HIGHEST_PRIORITY = 3 };
    const char *operands = instruction->operands;
    const json_t *row = find_row(machine->arch, instruction->name);
    enum rk_operation_kind kind = 0;
    while (kind < RK_OPERATION_KINDS && strcmp(rk_json_text(row, "kind", ""), rk_operation_names[kind]) != 0)
        kind++;
    *operation = (struct rk_operation){.kind = kind,
                                       .cycles = integer_in(row, "cycles"),
                                       .bytes = integer_in(row, "bytes") * machine->arch->wave,
                                       .is_scaled = json_is_true(json_object_get(row, "scaled")),
                                       .is_slower = json_is_true(json_object_get(row, "slower"))};
    if (kind == RK_OP_MEMORY)
        operation->is_direct = has_modifier(operands, "lds") || strstr(instruction->name, "_lds_");
    if (kind == RK_OP_NOP || kind == RK_OP_PRIORITY)
        return read_immediate(operands, kind == RK_OP_NOP ? LONGEST_NOP : HIGHEST_PRIORITY, &operation->immediate);
    if (kind == RK_OP_WAIT)
        return read_wait(operands, operation);
    if (integer_in(row, "cycles_with_8_bits")) {
        bool has_8_bits = false;
        if (!read_format(operands, "cbsz:", &has_8_bits) || !read_format(operands, "blgp:", &has_8_bits))
            return false;
        operation->cycles = has_8_bits ? integer_in(row, "cycles_with_8_bits") : operation->cycles;
    }
    return kind < RK_OPERATION_KINDS;
}

/* Interprets the few PTX and CDNA instructions that the portable kernels spell out, as their manuals describe them. */
#include "tests/emulator/runner/machine.h"

#include "core/base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPERANDS = 16, MAX_LOCALS = 8 };

/* The registers that a block of assembly declares. */
struct locals {
    int count;
    const char *name[MAX_LOCALS];
    uint64_t value[MAX_LOCALS];
};

/* One instruction, with its operands in the order in which it names them. */
struct statement {
    const char *suffix; /* The text after the name by which it was recognised. */
    struct assembly_operand operand[MAX_OPERANDS];
    int count;
    const struct locals *locals;
    uint64_t number[MAX_OPERANDS]; /* For operands that are written as numbers. */
};

static uint32_t *word(const struct statement *statement, int index) {
    return statement->operand[index].address;
}

static float *single(const struct statement *statement, int index) {
    return statement->operand[index].address;
}

static void ignore(const struct statement *statement) {
    (void)statement;
}

static void widen_fp16(const struct statement *statement) {
    *single(statement, 0) = (float)*(const _Float16 *)statement->operand[1].address;
}

/* The first source goes to the upper half. */
static void pack_fp16(const struct statement *statement) {
    _Float16 pair[2] = {(_Float16)*single(statement, 2), (_Float16)*single(statement, 1)};
    memcpy(word(statement, 0), pair, sizeof pair);
}

static uint32_t round_to_bf16(uint32_t bits) {
    return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static void pack_bf16(const struct statement *statement) {
    *word(statement, 0) = round_to_bf16(*word(statement, 1)) << 16 | round_to_bf16(*word(statement, 2));
}

static void round_to_tf32(const struct statement *statement) {
    *word(statement, 0) =
        isfinite(*single(statement, 1)) ? (*word(statement, 1) + 0x1000) & ~0x1fffU : *word(statement, 1);
}

static void power_of_two(const struct statement *statement) {
    *single(statement, 0) = exp2f(*single(statement, 1));
}

static void set_if_not_less(const struct statement *statement) {
    *word(statement, 0) = *word(statement, 1) >= *word(statement, 2);
}

static void move(const struct statement *statement) {
    *word(statement, 0) = *word(statement, 1);
}

static void add(const struct statement *statement) {
    *word(statement, 0) = *word(statement, 1) + *word(statement, 2);
}

static void multiply_add_wide(const struct statement *statement) {
    uint64_t product = (uint64_t)*word(statement, 1) * *word(statement, 2);
    *(uint64_t *)statement->operand[0].address = product + *(const uint64_t *)statement->operand[3].address;
}

/* With its predicate, "ignore-src", the copy writes zeros. */
static void copy_chunk(const struct statement *statement) {
    const void *source = *word(statement, 3) ? NULL : *(void **)statement->operand[1].address;
    start_copy(dynamic_shared + *word(statement, 0), source, *word(statement, 2));
}

static void load_chunk(const struct statement *statement) {
    uint32_t words[4];
    move_checked(words, *(void **)statement->operand[4].address, sizeof words);
    for (int index = 0; index < 4; index++)
        *word(statement, index) = words[index];
}

/* Workgroups run one after another, so no store is ever late. To make a lane that waits for one look again, every so
 * often a half reads as NaNs. A lane reads fewer than that in one look. */
static void load_halves(const struct statement *statement) {
    enum { LATE_EVERY = 61 };
    static unsigned reads;
    uint64_t halves[2];
    move_checked(halves, *(void **)statement->operand[2].address, sizeof halves);
    for (int index = 0; index < 2; index++)
        *(uint64_t *)statement->operand[index].address = ++reads % LATE_EVERY ? halves[index] : UINT64_MAX;
}

static void store_halves(const struct statement *statement) {
    const uint64_t halves[2] = {*(uint64_t *)statement->operand[1].address, *(uint64_t *)statement->operand[2].address};
    move_checked(*(void **)statement->operand[0].address, halves, sizeof halves);
}

static void commit_group(const struct statement *statement) {
    (void)statement;
    end_copy_group();
}

static void wait_group(const struct statement *statement) {
    land_all_but_groups(*word(statement, 0));
}

/* M0 holds the wave's target, and the hardware adds the lane's share. Each load is a group for vmcnt, which counts
 * ordinary loads too, so that real copies can only land sooner. */
static void load_to_lds(const struct statement *statement) {
    uint32_t bytes = *statement->suffix == 'x' ? 16 : 4,
             m0 = emulate_shuffle((uint32_t)statement->locals->value[0], -1);
    start_copy(dynamic_shared + m0 + (size_t)lane_index() * bytes,
               buffer_address(word(statement, 1), *word(statement, 0) + *word(statement, 2), bytes), bytes);
    end_copy_group();
}

struct matrix_load {
    const struct statement *statement;
    uint16_t row[8];
};

/* Lane 8 i + r loads row r of matrix i. Lane l gets elements 2 (l % 4) and the next of row, or column, l / 4. */
static void distribute_rows(void *const *requests) {
    for (int lane = 0; lane < 32; lane++) {
        for (int element = 0; element < 8; element++) {
            const struct matrix_load *own = requests[lane];
            bool transposes = own && strncmp(own->statement->suffix, "trans", strlen("trans")) == 0;
            int line = lane / 4, place = lane % 4 * 2 + element % 2;
            const struct matrix_load *source = requests[element / 2 * 8 + (transposes ? place : line)];
            if (!own || !source)
                fault("ldmatrix needs all lanes");
            ((uint16_t *)word(own->statement, element / 2))[element % 2] = source->row[transposes ? line : place];
        }
    }
}

static void load_matrices(const struct statement *statement) {
    struct matrix_load request = {.statement = statement};
    const void *address = dynamic_shared + *word(statement, 4);
    trace_access(address, sizeof request.row, false);
    move_checked(request.row, address, sizeof request.row);
    with_wave(distribute_rows, &request);
}

/* Joins `count` registers, from the `first`, in `buffer`. */
static struct assembly_operand join(const struct statement *statement, int first, int count, double *buffer) {
    unsigned bytes = statement->operand[first].bytes;
    for (int index = 0; index < count; index++)
        memcpy((char *)buffer + (size_t)index * bytes, statement->operand[first + index].address, bytes);
    return (struct assembly_operand){buffer, count * bytes};
}

/* The operands are d, a, b and c: 4, 4, 2 and 4 registers for m16n8, and half as many or one for m8n8. */
static void multiply(const struct statement *statement) {
    bool large = strncmp(statement->suffix, "m16n8", strlen("m16n8")) == 0;
    int sums = large ? 4 : 2, in_a = large ? 4 : 1, in_b = large ? 2 : 1;
    if (statement->count != 2 * sums + in_a + in_b)
        fault("mma.sync with %d operands", statement->count);
    double a[4], b[4], c[4];
    emulate_matrix(statement->suffix, join(statement, sums, in_a, a), join(statement, sums + in_a, in_b, b),
                   join(statement, sums + in_a + in_b, sums, c), (struct matrix_options){0});
    for (size_t index = 0, bytes = statement->operand[0].bytes; index < (size_t)sums; index++)
        memcpy(statement->operand[index].address, (char *)c + index * bytes, bytes);
}

static const struct {
    const char *name;
    void (*run)(const struct statement *statement);
} instructions[] = {
    {"mma.sync.aligned.", multiply},
    {"ld.relaxed.gpu.v2.u64", load_halves},
    {"st.relaxed.gpu.v2.u64", store_halves},
    {"ldmatrix.sync.aligned.m8n8.x4.", load_matrices},
    {"cp.async.cg.shared.global", copy_chunk},
    {"ld.global.L2::128B.v4.u32", load_chunk},
    {"ld.global.L1::no_allocate.L2::128B.v4.u32", load_chunk},
    {"cp.async.commit_group", commit_group},
    {"cp.async.wait_group", wait_group},
    {"buffer_load_dword", load_to_lds},
    {"s_waitcnt vmcnt", wait_group},
    {"s_add_u32", add},
    {"s_nop", ignore},
    {"mov.u32", move},
    {"add.u32", add},
    {"mad.wide.u32", multiply_add_wide},
    {"setp.ge.u32", set_if_not_less},
    {"cvt.f32.f16", widen_fp16},
    {"cvt.rn.f16x2.f32", pack_fp16},
    {"cvt.rn.bf16x2.f32", pack_bf16},
    {"cvt.rna.tf32.f32", round_to_tf32},
    {"ex2.approx.ftz.f32", power_of_two},
    {"griddepcontrol.", ignore}, /* Launches never overlap here. */
    {"prefetch.global.", ignore},
    {"fence.", ignore}, /* Nor do workgroups. */
    {"ld.acquire.", ignore},
};

/* The sanitizer's strncmp is far slower. */
static const char *after_prefix(const char *text, const char *prefix) {
    while (*prefix && *prefix == *text)
        prefix++, text++;
    return *prefix ? NULL : text;
}

static bool is_separator(char letter) {
    return letter == ' ' || letter == ',' || letter == '{' || letter == '}' || letter == '[' || letter == ']' ||
           letter == '(' || letter == ')';
}

static bool ends_statement(char letter) {
    return !letter || letter == ';' || letter == '\n';
}

static const char *word_end(const char *text) {
    while (!ends_statement(*text) && !is_separator(*text))
        text++;
    return text;
}

/* Skips the rest of this word and the separators after it. */
static const char *next_word(const char *text) {
    for (text = word_end(text); is_separator(*text);)
        text++;
    return text;
}

static uint64_t read_number(const char *text) {
    uint64_t number = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        number = number * 10 + (uint64_t)(*text - '0');
    return number;
}

static uint64_t *find_local(struct locals *locals, const char *name) {
    long length = word_end(name) - name;
    for (int index = 0; index < locals->count; index++)
        if (word_end(locals->name[index]) - locals->name[index] == length && !memcmp(locals->name[index], name, length))
            return &locals->value[index];
    fault("no register is declared for %s", name);
}

/* Runs the statement at `text`, and returns its end. */
static const char *run_statement(const char *text, const struct assembly_operand *operands, int count,
                                 struct locals *locals) {
    const char *unless = after_prefix(text, "@!");
    if (unless)
        text = next_word(unless);
    struct statement statement = {.locals = locals};
    int known = 0;
    while (!(statement.suffix = after_prefix(text, instructions[known].name)))
        if (++known == RK_COUNT(instructions))
            fault("the emulator does not know %s", text);
    for (text = next_word(statement.suffix); !ends_statement(*text); text = next_word(text)) {
        uint64_t number = read_number(text + (*text == '%'));
        if (statement.count == MAX_OPERANDS || (*text == '%' && number >= (uint64_t)count))
            fault("%s has no operand %s", instructions[known].name, text);
        statement.number[statement.count] = number;
        uint64_t *other = *text >= 'a' ? find_local(locals, text) : &statement.number[statement.count];
        statement.operand[statement.count++] = *text == '%' ? operands[number] : (struct assembly_operand){other, 8};
    }
    if (!unless || !*find_local(locals, unless))
        instructions[known].run(&statement);
    return text;
}

void emulate_assembly(const char *text, const struct assembly_operand *operands, int count) {
    struct locals locals = {.count = 3, .name = {"m0", "offen", "lds"}}; /* The last two are only flags. */
    while (*text) {
        if (ends_statement(*text) || is_separator(*text))
            text++;
        else if (after_prefix(text, ".reg") && locals.count < MAX_LOCALS)
            text = word_end(locals.name[locals.count++] = next_word(next_word(text)));
        else
            text = run_statement(text, operands, count, &locals);
    }
}

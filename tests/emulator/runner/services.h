/* What the runner does for an emulated kernel. Each call is made by one lane; those that say so wait for its wave. */
#pragma once

/* Kernels have no headers, so neither has this. */
struct lane_position {
    unsigned group[3], groups[3], thread[3], threads[3];
};

struct assembly_operand {
    void *address;
    unsigned bytes;
};

extern struct lane_position emulated_position;
extern unsigned char *dynamic_shared;

void emulate_barrier(void);

/* With the wave: the value that lane `source` gave, or for -1 the first lane that is still running. */
unsigned emulate_shuffle(unsigned value, int source);

/* What an 8-bit or scaled instruction takes besides its matrices: for each operand a format's code and a scale. */
struct matrix_options {
    int fnuz; /* The arch reads fp8 and bf8 so. */
    int format[2];
    unsigned scale[2];
};

/* With the wave: adds a product to `sums`. The name is a builtin's or a PTX instruction's, without its prefix. */
void emulate_matrix(const char *name, struct assembly_operand a, struct assembly_operand b,
                    struct assembly_operand sums, struct matrix_options options);

/* gfx1250's tensor_load_to_lds, with its first two groups of registers, and s_wait_tensorcnt 0. */
void emulate_tensor_load(const unsigned *first, const unsigned *second);
void emulate_tensor_wait(void);

/* With the wave: gfx950's ds_read_b64_tr_b16. */
void emulate_transposing_read(const void *address, void *result);

/* Interprets inline assembly. */
void emulate_assembly(const char *text, const struct assembly_operand *operands, int count);

/* AMD's conversion to E4M3: to nearest, ties to even, and a NaN past the largest value. */
unsigned emulate_fp8(float value, int is_fnuz);

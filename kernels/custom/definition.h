/* A user's family as it was read, for the files of this folder. */
#pragma once

#include "core/base/array.h"
#include "core/expression/expression.h"

/* The entry point that calls a user's function on the CPU; see kernels/custom/dialect/cpu.h. */
#define CUSTOM_CPU_ENTRY "rk_entry"

enum { CUSTOM_VENDORS = 3, CUSTOM_FILE_LIMIT = 4 << 20 };

enum custom_argument_kind { CUSTOM_BUFFER, CUSTOM_VALUE, CUSTOM_SCALAR };

/* What a kernel can take by value. */
struct custom_type {
    const char *name, *c_name;
    int bytes;
    bool is_real;
    int64_t minimum, maximum;
};

struct custom_argument {
    const char *name;
    enum custom_argument_kind kind;
    int offset, bytes;               /* As in a struct of all the arguments. */
    int index;                       /* Among the buffers, or among the scalars. */
    enum rk_role role;               /* Of a buffer. */
    rocke_dtype dtype;               /* Of a buffer; ROCKE_DTYPE_DEFAULT for the problem's own. */
    const struct custom_type *type;  /* Of the others. */
    struct rk_expression expression; /* A buffer's elements, or a value. */
    double sample;                   /* A scalar's value while tuning. */
};

/* The tuned kernel or the reference. */
struct custom_kernel {
    struct rk_kernel kernel;
    struct rk_expression grid[3], block[3], shared_bytes; /* If absent: 1, 1 and 0. */
    struct rk_text text[CUSTOM_VENDORS];
};

struct custom_family {
    struct rk_family family; /* First, so that a problem's family can be cast to this. */
    json_t *json;            /* It owns every name. */
    char *origin;            /* Its name in errors. */
    struct rk_field fields[RK_MAX_FIELDS], parameters[RK_MAX_PARAMETERS];
    const json_t *allowed[RK_MAX_FIELDS];        /* An option's list of values. */
    int32_t reference_values[RK_MAX_PARAMETERS]; /* For a reference that shares the tuned kernel's source. */
    RK_ARRAY(const char **) choice_lists;
    struct custom_kernel tuned, reference;
    const struct rk_kernel *kernels[2];
    struct rk_scope scope;
    struct rk_rules rules; /* All but policy. They also guard shapes that were never tuned. */
    int argument_count, argument_bytes;
    struct custom_argument arguments[RK_MAX_ARGUMENTS];
    struct rk_expression flops;
    bool has_tolerance;
    double absolute, relative;
    struct custom_family *next;
    bool opened;
};

static inline const struct custom_family *custom_of(const struct rk_problem *problem) {
    return (const struct custom_family *)problem->family;
}

/* read.c: fills a zeroed family from its `json`. Free it either way. */
bool custom_read(struct custom_family *custom, rocke_error *error);
void custom_free(struct custom_family *custom);

/* fields.c: reads "shape", "options" and "parameters". */
bool custom_read_fields(struct custom_family *custom, rocke_error *error);

/* launch.c: gives the family and its kernels their functions. */
void custom_connect(struct custom_family *custom);

/* source.c: adds to "files" each source file that the definition names, with its includes, read from beside `path`. */
bool custom_gather_files(json_t *definition, const char *path, rocke_error *error);

/* source.c: gives a kernel its text for each vendor that `source` serves. */
bool custom_read_source(struct custom_family *custom, const json_t *source, struct custom_kernel *part,
                        rocke_error *error);

/* dialect.c: replaces includes of hip_fp16.h, in the text for AMD, by a macro that asks for our version. */
void custom_mark_fp16(struct custom_kernel *part);

/* dialect.c: an rk_kernel's `define`. */
void custom_define(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                   struct rk_text *source);

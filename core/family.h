/* Families, their kernels, and the two values that the pipeline passes around: a problem and a configuration. */
#pragma once

#include "core/arch/catalog.h"
#include "core/base/text.h"
#include "core/dtype.h"
#include "core/field.h"
#include "core/schedule.h"
#include "core/shared/any.h"

enum { RK_MAX_FIELDS = 28, RK_MAX_PARAMETERS = 24, RK_MAX_FUNCTIONS = 8 };

/* What to compute. Zero in a field asks for its default. Unused values are zero and there is no padding, so that
 * completed problems can be compared and hashed as bytes; the same holds for configurations. */
struct rk_problem {
    const struct rk_family *family;
    int64_t value[RK_MAX_FIELDS];
};

/* How to compute it: a kernel, and a value for each of its parameters. */
struct rk_config {
    const struct rk_kernel *kernel;
    int32_t value[RK_MAX_PARAMETERS];
};

/* A size that a host half works out: an int in a struct of its own. */
struct rk_size {
    const char *name;
    size_t offset;
    const char *needs; /* The names of the parameters and fields that it depends on; NULL to hide it from spaces. */
};

#define RK_SIZE(type, member, needs) {#member, offsetof(type, member), needs}

static inline int rk_size_in(const void *sizes, const struct rk_size *size) {
    return *(const int *)((const char *)sizes + size->offset);
}

/* One piece of device code and its host half. */
struct rk_kernel {
    const char *name;
    const char *source;  /* An embedded file, as in "kernels/gemm/tiled/tiled.hip". */
    const char *text[3]; /* A user's kernel has its source here instead, by vendor; `source` is then NULL. */
    const char *space;   /* Likewise, "spaces/gemm/tiled.json"; NULL where there is nothing to tune. */
    int abi;             /* Rises when stored code objects no longer fit this host half's launches. */
    uint64_t contract;   /* A user's kernel only: a hash of its arguments, launch, reference and tolerance. */
    const char *functions[RK_MAX_FUNCTIONS]; /* A code object holds those that its launches need. */
    const struct rk_field *parameters;       /* A split factor is called "split_k". */
    int parameter_count;
    bool takes_any_problem; /* Its source has no macros of the problem, so one code object serves them all. */

    /* Fills a cleared schedule. It is on the launch path: pure, quick, and free of allocation. Each parameter is in its
     * field's range, but may come from a damaged table: a configuration that cannot run this problem on this target
     * is declined with ROCKE_REJECTED. Call it through rk_describe. */
    bool (*describe)(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error);

    /* For a kernel with a RK_GENERIC parameter: sets the RK_COMPILED fields that it then takes at run time to RK_ANY.
     * `level` is that parameter; a higher one serves more problems, and may be slower. */
    void (*generalise)(struct rk_problem *problem, int level);

    /* Optional: writes macros beyond those of the fields. They may depend only on the arch and RK_COMPILED fields. */
    void (*define)(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                   struct rk_text *source);

    /* Optional: what its space reads as host.NAME, ended by one without a name; and how to work out any one of them.
     * The parameters are in range, but need not go together. */
    const struct rk_size *sizes;
    int (*find_size)(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                     const struct rk_size *size);
};

enum rk_role { RK_UNUSED, RK_IN, RK_OUT, RK_IN_OUT };

/* One operand in memory: batches of rows of adjacent elements. Strides count elements. */
struct rk_buffer {
    const char *name;
    enum rk_role role;
    rocke_dtype dtype;
    int64_t batches, rows, columns, batch_stride, row_stride;
    int alignment;        /* The bytes that its address must be a multiple of. */
    unsigned may_replace; /* For an output: a bit for each input, by its index, that may be the very same memory. */

    /* An input is checked and timed on random numbers times `fill_scale` (0 for 1). The small integers also get
     * `fill_offset` added. One that is `made_on_host` comes from the family's `make_input` instead. */
    double fill_scale, fill_offset;
    bool made_on_host;

    /* An output's expected values are as in kernels/check/expected.h, unless they are plain: in its own type and
     * layout. Those are met within absolute + relative * |expected|, or, with `scaled_tolerance`, within what
     * kernels/check/judge.h derives from the relative one and the expected values. */
    bool plain_expected, scaled_tolerance;
    double absolute_tolerance, relative_tolerance;

    /* For scales only: their rocke_scale_layout. Buffers of one name hold the same scales in different layouts, and a
     * call reads one of them. */
    int scale_layout;
};

struct rk_family {
    const char *name;
    const struct rk_field *fields; /* The first RK_IN_SHAPE field is the one that varies at run time, such as M. */
    int field_count;
    const struct rk_kernel *const *kernels; /* Those with a space, the preferred first; ended by NULL. */
    const struct rk_kernel *general;        /* No parameters; one code object runs every valid problem. */
    const struct rk_kernel *reference;      /* No parameters; computes expected values in higher precision. */
    int buffer_count, scalar_count;
    const struct json_t *definition; /* A user's family, whole, for rk_family_define; NULL for a built-in one. */

    /* Fills defaults and derived fields, and checks how fields go together. Call it through rk_problem_complete. */
    bool (*complete)(struct rk_problem *problem, rocke_error *error);

    /* Optional: says with ROCKE_UNAVAILABLE why an arch cannot run a problem at all. */
    bool (*runs_on)(const struct rk_problem *problem, const struct rk_arch *arch, rocke_error *error);

    /* Describes all `buffer_count` operands. */
    void (*buffers)(const struct rk_problem *problem, struct rk_buffer *buffers);

    /* The scalars to check and time with. They keep small integers exact. */
    void (*sample_scalars)(const struct rk_problem *problem, double *scalars);

    /* The arithmetic that the problem needs. */
    double (*flops)(const struct rk_problem *problem);

    /* Optional: the bytes of its operands that the problem leaves untouched, such as the weights of idle experts. */
    double (*idle_bytes)(const struct rk_problem *problem);

    /* Writes the whole span of an input that is `made_on_host`. Unless `timed`, it may hold edge cases. */
    void (*make_input)(const struct rk_problem *problem, int buffer, uint64_t seed, bool timed, void *data);
};

/* A tuned or the general kernel by name; NULL if there is none. */
const struct rk_kernel *rk_family_kernel(const struct rk_family *family, const char *name);

/* Checks the fields and fills in the defaults. Every other function takes a completed problem, to which this does
 * nothing more. A field "dtype" has no default here, since that depends on the device. */
bool rk_problem_complete(struct rk_problem *problem, rocke_error *error);

/* Sets the RK_IN_SHAPE fields from text such as "16x4096x4096". */
bool rk_problem_parse_shape(struct rk_problem *problem, const char *shape, rocke_error *error);

/* Equal for the problems whose RK_COMPILED fields are. */
uint64_t rk_problem_class(const struct rk_problem *problem);

/* The problem as the configuration's source is written for it, which is only good for that and for its class. */
struct rk_problem rk_problem_as_compiled(const struct rk_problem *problem, const struct rk_config *config);

/* Equal for the problems that one code object of the configuration serves. `problem` may be NULL, for no family. */
uint64_t rk_code_class(const struct rk_problem *problem, const struct rk_config *config);

/* Clears the RK_SHORTCUT fields; false if none was set. */
bool rk_problem_drop_shortcuts(struct rk_problem *problem);

/* The configuration's RK_GENERIC parameter; 0 for a kernel without one. */
int rk_config_generic(const struct rk_config *config);

/* The index of the kernel's first parameter with this flag, or -1. */
int rk_flagged_parameter(const struct rk_kernel *kernel, enum rk_field_flag flag);

/* Orders problems by family name, then field by field; for qsort. */
int rk_problem_compare(const void *left, const void *right);

/* How unlike two problems of one family are: about the doublings that lead from one shape to the other. */
double rk_problem_distance(const struct rk_problem *one, const struct rk_problem *other);

/* The bytes of the operands that the problem touches, each moved once. */
double rk_problem_bytes(const struct rk_problem *problem);

/* From a buffer's first byte to its last. */
int64_t rk_buffer_span(const struct rk_buffer *buffer);

/* The index of the kernel's split factor among its parameters, or -1. */
int rk_split_parameter(const struct rk_kernel *kernel);

/* The split factor; 1 for a kernel without one. */
int rk_config_split(const struct rk_config *config);

/* Equal, within one process, for configurations that differ in the split factor alone. */
uint64_t rk_config_curve(const struct rk_config *config);

/* Clears the schedule and fills it. With NULL `operands` it serves for sizes and validity only. */
bool rk_describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                 const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error);

/* What the peer uses of oneDNN 3's C API. tests/tuner/peer/onednn_abi.in holds it to oneDNN's own headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    ONEDNN_MAX_RANK = 12,
    ONEDNN_UNIMPLEMENTED = 3,
    ONEDNN_CPU = 1,
    ONEDNN_IN_ORDER = 1,
    ONEDNN_QUERY_NAME = 8,
};
enum { ONEDNN_F16 = 1, ONEDNN_BF16 = 2, ONEDNN_F32 = 3 };
enum { ONEDNN_RELU = 0x20, ONEDNN_GELU_TANH = 0x2b, ONEDNN_SWISH = 0x2c };

/* The roles of a primitive's arguments. */
enum { ONEDNN_SOURCE = 1, ONEDNN_DESTINATION = 17, ONEDNN_WEIGHTS = 33, ONEDNN_BIAS = 41, ONEDNN_SCALE_OF = 4096 };

struct onednn_argument {
    int role;
    void *memory;
};

struct onednn_version {
    int major, minor, patch;
};

/* Each name follows "dnnl_". */
struct onednn_functions {
    const struct onednn_version *(*version)(void);
    int (*engine_create)(void **engine, int kind, size_t index);
    int (*stream_create)(void **stream, void *engine, unsigned flags);
    int (*memory_desc_create_with_strides)(void **layout, int rank, const int64_t *sizes, int type,
                                           const int64_t *strides);
    int (*memory_create)(void **memory, const void *layout, void *engine, void *data);
    int (*memory_set_data_handle)(void *memory, void *data);
    int (*post_ops_create)(void **steps);
    int (*post_ops_append_sum)(void *steps, float scale, int32_t zero_point, int type);
    int (*post_ops_append_eltwise)(void *steps, int function, float alpha, float beta);
    int (*primitive_attr_create)(void **attributes);
    int (*primitive_attr_set_post_ops)(void *attributes, const void *steps);
    int (*primitive_attr_set_scales_mask)(void *attributes, int role, int mask);
    int (*matmul_primitive_desc_create)(void **choice, void *engine, const void *source, const void *weights,
                                        const void *bias, const void *destination, const void *attributes);
    int (*primitive_desc_query)(const void *choice, int what, int index, void *answer);
    int (*primitive_create)(void **primitive, const void *choice);
    int (*primitive_execute)(const void *primitive, void *stream, int count, const struct onednn_argument *arguments);
    /* These accept NULL. */
    int (*engine_destroy)(void *), (*stream_destroy)(void *), (*memory_desc_destroy)(void *), (*memory_destroy)(void *);
    int (*post_ops_destroy)(void *), (*primitive_attr_destroy)(void *), (*primitive_desc_destroy)(void *);
    int (*primitive_destroy)(void *);
};

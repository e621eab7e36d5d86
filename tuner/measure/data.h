/* One problem's operands on the device: the data, its expected values, the workspace, and the pool for timing.
 *
 * An image is all operands side by side, each between guard bands, with poison in every byte that is no input. A
 * candidate is checked on the live image, which must afterwards equal the original but for the outputs. */
#pragma once

#include "tuner/measure/harness.h"

enum rk_data_kind {
    RK_NORMAL_DATA,  /* Aligned as an allocator would, unless the problem says less. Timing uses this kind. */
    RK_INTEGER_DATA, /* Aligned no better than the problem promises. */
    RK_DATA_KINDS
};

enum { RK_WORKSPACE_GUARD = 64 << 10 };

/* Each is a NaN in every floating type of 16 bits or more. They differ, so that copying one over another shows. */
#define RK_INPUT_POISON 0xfff5fff5U
#define RK_OUTPUT_POISON 0xfff6fff6U
#define RK_WORKSPACE_POISON 0xfff7fff7U

struct rk_data_set {
    uint64_t seed;
    char *original, *expected;
    int64_t offset[RK_MAX_BUFFERS]; /* Of each operand in an image. */
    double peak[RK_MAX_BUFFERS];    /* Of each output with plain expected values: its largest size. */
    bool made, solved;              /* Whether it has its inputs, and whether it has its expected values. */
};

struct rk_data {
    struct rk_harness *harness;
    struct rk_problem problem; /* Its family is NULL while none is prepared. */
    struct rk_buffer buffers[RK_MAX_BUFFERS];
    int64_t region[RK_MAX_BUFFERS + 1];          /* Where each operand's guards begin, and the image's size. */
    int64_t expected_offset[RK_MAX_BUFFERS + 1]; /* Likewise among the expected values. */
    struct rk_data_set sets[RK_DATA_KINDS];
    char *live;
    enum rk_data_kind live_kind; /* RK_DATA_KINDS if it equals no original. */
    bool proven;                 /* The check has been shown to reject wrong outputs of this problem. */

    /* Copies of the normal image, which timed calls take in turn. */
    char *first_slot;
    int64_t slots, next_slot;
    double copy_bytes_per_us; /* The best rate seen in filling them, reads and writes together. */

    struct rk_arena images, workspace, pool;
};

void rk_data_free(struct rk_data *data);

/* Lays the problem out and finds its memory. Data are made when first needed. */
bool rk_data_prepare(struct rk_data *data, const struct rk_problem *problem, rocke_error *error);

/* Discards all data, as after a candidate that may have written anywhere. The same values are made again. */
void rk_data_discard(struct rk_data *data);

/* Discards the data of one kind, and gives it a new seed. */
void rk_data_reseed(struct rk_data *data, enum rk_data_kind kind);

/* Makes the live image one of this kind, with its expected values. */
bool rk_data_use(struct rk_data *data, enum rk_data_kind kind, rocke_error *error);

/* Makes room for a workspace between guard bands. It may empty the pool, so call it before filling that. */
bool rk_data_reserve_workspace(struct rk_data *data, int64_t bytes, rocke_error *error);

struct rk_operands rk_data_operands(const struct rk_data *data, enum rk_data_kind kind, char *image);

/* How to compare an output of the live image with its expected values. */
struct check_compare_arguments rk_data_comparison(const struct rk_data *data, enum rk_data_kind kind, int index);

/* Fills the pool, unless it is full already. */
bool rk_data_fill_pool(struct rk_data *data, rocke_error *error);

/* The operands in the pool that were used longest ago. */
struct rk_operands rk_data_next_cold(struct rk_data *data);

static inline int64_t rk_data_image_bytes(const struct rk_data *data) {
    return data->region[data->problem.family->buffer_count];
}

static inline bool rk_is_output(const struct rk_buffer *buffer) {
    return buffer->role == RK_OUT || buffer->role == RK_IN_OUT;
}

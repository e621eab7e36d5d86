/* Most operands lie wholly apart, which their spans show. Where two spans meet, this searches for two rows that do. */
#include "library/dispatch/overlap.h"

#include "core/base/numbers.h"
#include "core/shared/scale_layout.h"

/* A search that takes more steps gives up and accepts the operands. Only views with unrelated strides that interleave
 * over thousands of rows take as many. */
enum { MOST_STEPS = 1 << 14 };

/* The byte offsets between a row of one operand and a row of another: sums of from 0 to `last` times each stride. */
struct lattice {
    struct axis {
        int64_t stride, last;
    } axes[4]; /* The longest stride first. */
    int count, steps;
};

/* Returns how far the axis reaches. */
static int64_t add_axis(struct lattice *lattice, int64_t stride, int64_t length) {
    if (length == 1 || stride == 0)
        return 0;
    struct axis axis = {stride, length - 1};
    for (struct axis *at = lattice->axes; at < lattice->axes + lattice->count; at++) {
        const struct axis other = *at;
        if (other.stride == axis.stride) {
            at->last += axis.last;
            return stride * (length - 1);
        }
        if (other.stride < axis.stride) {
            *at = axis;
            axis = other;
        }
    }
    lattice->axes[lattice->count++] = axis;
    return stride * (length - 1);
}

/* Whether the axes from `first` on, which together reach as far as `reach`, have a sum from `low` to `high`. */
static bool has_point(struct lattice *lattice, int first, int64_t reach, int64_t low, int64_t high) {
    if (high < 0 || low > reach || first == lattice->count)
        return high >= 0 && low <= reach;
    const struct axis axis = lattice->axes[first];
    reach -= axis.stride * axis.last;
    for (int64_t index = rk_ceil_div(rk_max(low - reach, 0), axis.stride), offset = index * axis.stride;
         index <= axis.last && offset <= high && lattice->steps++ < MOST_STEPS; index++, offset += axis.stride)
        if (has_point(lattice, first + 1, reach, low - offset, high - offset))
            return true;
    return false;
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return a ? common_divisor(b % a, a) : b;
}

struct extent {
    const struct rk_buffer *buffer;
    uintptr_t start, end;
};

/* The second operand's rows are counted backwards from its last, so that every stride adds to the offset between two
 * rows. They share a byte if that offset is from `low` to `high`. Every offset is a multiple of `step`. */
static bool share_a_byte(const struct extent *first, const struct extent *second) {
    struct lattice lattice = {0};
    int64_t reach = 0, step = 0;
    for (int side = 0; side < 2; side++) {
        const struct rk_buffer *buffer = (side ? second : first)->buffer;
        reach += add_axis(&lattice, rk_dtype_bytes(buffer->dtype, buffer->batch_stride), buffer->batches) +
                 add_axis(&lattice, rk_dtype_bytes(buffer->dtype, buffer->row_stride), buffer->rows);
    }
    for (int index = 0; index < lattice.count; index++)
        step = common_divisor(lattice.axes[index].stride, step);
    int64_t low = reach - (int64_t)(first->end - second->start) + 1, high = (int64_t)(second->end - first->start) - 1;
    return (!step || high - high % step >= low) && has_point(&lattice, 0, reach, low, high);
}

static bool check_pair(const struct extent *written, const struct extent *other, const struct rk_buffer *buffers,
                       rocke_error *error) {
    bool in_place = written->start == other->start && written->end == other->end && other->buffer->role == RK_IN &&
                    written->buffer->may_replace >> (other->buffer - buffers) & 1;
    return in_place || !share_a_byte(written, other) ||
           rk_fail(error, ROCKE_BAD_INPUT, "%s at %#zx overlaps %s at %#zx, and the kernel cannot work in place there",
                   written->buffer->name, written->start, other->buffer->name, other->start);
}

bool rk_check_overlaps(const struct rk_buffer *buffers, int count, const struct rk_operands *operands,
                       size_t workspace_bytes, rocke_error *error) {
    static const struct rk_buffer workspace = {.name = "the workspace", .role = RK_OUT};
    struct extent extents[RK_MAX_BUFFERS + 1], *end = extents;
    /* Of the layouts that scales may have, the plain one is the shortest. */
    for (int index = 0; index < count; index++) {
        uintptr_t start = (uintptr_t)operands->buffer[index];
        if (buffers[index].role != RK_UNUSED && buffers[index].scale_layout <= NO_SWIZZLE)
            *end++ = (struct extent){&buffers[index], start, start + (size_t)rk_buffer_span(&buffers[index])};
    }
    uintptr_t start = (uintptr_t)operands->workspace;
    if (workspace_bytes)
        *end++ = (struct extent){&workspace, start, start + workspace_bytes};
    for (const struct extent *written = extents; written < end; written++)
        for (const struct extent *other = extents; written->buffer->role != RK_IN && other < end; other++)
            if (rk_spans_meet(written->start, written->end - written->start, other->start, other->end - other->start) &&
                other != written && !check_pair(written, other, buffers, error))
                return false;
    return true;
}

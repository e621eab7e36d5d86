/* The kernels that make data and check results. They have no barriers, so one source serves every device. */
#include "core/shared/scale_layout.h"
#include "kernels/check/judge.h"

DEVICE void add_atomically(u64 *sum, u64 term) {
#if RK_ON_NVIDIA
    atomicAdd(sum, term);
#else
    __atomic_fetch_add(sum, term, __ATOMIC_RELAXED);
#endif
}

/* Reads first, since most threads have no new maximum, and atomics on one address are slow. */
DEVICE void raise_atomically(u64 *most, u64 value) {
    if (value <= *(volatile u64 *)most)
        return;
#if RK_ON_NVIDIA
    atomicMax(most, value);
#else
    __atomic_fetch_max(most, value, __ATOMIC_RELAXED);
#endif
}

DEVICE u32 scramble(u32 x) {
    x = (x ^ x >> 16) * 0x7feb352dU;
    x = (x ^ x >> 15) * 0x846ca68bU;
    return x ^ x >> 16;
}

/* The sum of four uniform numbers, with variance 1. It keeps clear of fp16's subnormals, which some atoms flush. */
DEVICE double near_normal(u32 random) {
    const u32 more = scramble(random + 0x9e3779b9U);
    const int sum = (int)((random & 0xffff) + (random >> 16) + (more & 0xffff) + (more >> 16)) - 2 * 0xffff;
    return (sum < 0 ? sum - 8 : sum + 8) * (1.7320508075688772 / 65536);
}

/* Never zero, so that every term shows in its sum. */
DEVICE double small_integer(u32 random) {
    const int value = (int)(random >> 30) - 2;
    return value < 0 ? value : value + 1;
}

/* A value depends on its address alone, so batches that overlap agree. */
DEVICE u32 random_at(u64 seed, i64 index) {
    return scramble(scramble((u32)(seed + index)) + (u32)((seed + index) >> 32));
}

DEVICE void fill_as(int dtype, struct check_fill_arguments args, struct place place) {
    for (i64 index = place.group; index < args.matrix.segments; index += place.groups) {
        const struct segment segment = segment_at(&args.matrix, index);
        for (int i = place.thread; i < segment.length; i += place.threads) {
            const u32 random = random_at(args.seed, segment.offset + i);
            const double normal = near_normal(random) * (is_integer(dtype) ? 32 : 1);
            store_number(dtype, args.matrix.data, segment.offset + i,
                         (args.small_integers ? small_integer(random) : normal) * args.scale + args.offset);
        }
    }
}

/* MX elements are twice as large, to reach FP4's last code, and go four at a time, since they share bytes. */
DEVICE void fill_minifloats(struct check_fill_arguments args, struct place place) {
    const int dtype = args.matrix.dtype, run = IS_MX(dtype) ? 4 : 1;
    for (i64 index = place.group; index < args.matrix.segments; index += place.groups) {
        const struct segment segment = segment_at(&args.matrix, index);
        for (i64 at = segment.offset + place.thread * run; at < segment.offset + segment.length;
             at += place.threads * run) {
            u32 codes[4];
            UNROLL for (int i = 0; i < 4; i++) {
                const u32 random = random_at(args.seed, at + i);
                const float normal = (float)near_normal(random) * (IS_MX(dtype) ? 2 : 1);
                codes[i] =
                    i < run ? encode_minifloat(dtype, args.small_integers ? (float)small_integer(random) : normal) : 0;
            }
            if (IS_MX(dtype))
                store_four_codes(dtype, args.matrix.data, at, codes);
            else
                ((u8 *)args.matrix.data)[at] = (u8)codes[0];
        }
    }
}

/* Among integers a scale is 1 or 2, or seldom an E8M0 of 4 or 8, which a kernel may treat apart. Otherwise a float is
 * from 1/2 to 3/2, and an E8M0 is 1/4, 1/2 or 1. A value depends on its row and column alone, so layouts agree. */
DEVICE void fill_scales(struct check_fill_arguments args, struct place place) {
    const struct check_matrix matrix = args.matrix;
    for (i64 index = place.group; index < matrix.segments; index += place.groups) {
        const struct segment segment = segment_at(&matrix, index);
        const i64 line = segment.packed / matrix.columns, first = segment.packed - line * matrix.columns;
        for (int i = place.thread; i < segment.length; i += place.threads) {
            const u32 random = random_at(args.seed, segment.packed + i) >> 8;
            const i64 at = line / matrix.rows * matrix.batch_stride +
                           scale_offset(args.scale_layout, matrix.rows, matrix.columns, line % matrix.rows, first + i);
            if (matrix.dtype == TYPE_E8M0)
                ((u8 *)matrix.data)[at] =
                    (u8)(args.small_integers ? MX_SCALE_BIAS + random % 2 + (random % 1021 < 2) * 2
                                             : MX_SCALE_BIAS - random % 3);
            else
                ((float *)matrix.data)[at] = args.small_integers ? 1 + random % 2 : 0.5F + (float)random / (1 << 24);
        }
    }
}

/* The commonest types get loops of their own, which vectorise. */
KERNEL(check_fill, struct check_fill_arguments, CHECK_THREADS) {
    if (args->scale_layout)
        fill_scales(*args, place);
    else if (IS_MINIFLOAT(args->matrix.dtype))
        fill_minifloats(*args, place);
    else if (args->matrix.dtype == TYPE_BF16)
        fill_as(TYPE_BF16, *args, place);
    else if (args->matrix.dtype == TYPE_FP32)
        fill_as(TYPE_FP32, *args, place);
    else
        fill_as(args->matrix.dtype, *args, place);
}

/* Returns the first of this thread's elements that misses, or -1. */
DEVICE int judge_segment(int dtype, int plain, const struct check_compare_arguments *args, struct segment segment,
                         struct place place, u64 *all_misses, int *worst) {
    int misses = 0, first = CHECK_SEGMENT, most = *worst;
    for (int i = place.thread; i < segment.length; i += place.threads) {
        const struct judgement judged = judge(dtype, plain, args, segment, i);
        const int passes = judged.excess <= judged.slack;
        const float share = (float)judged.excess / ((float)judged.slack + 1e-37F);
        misses += !passes;
        first = smaller(first, passes ? CHECK_SEGMENT : i);
        most = larger(most, passes ? (int)float_bits(share) : 0); /* Positive floats order as their bits do. */
    }
    *all_misses += misses;
    *worst = most;
    return misses ? first : -1;
}

DEVICE u64 sum_segment(int dtype, const void *data, struct segment segment, struct place place) {
    u64 sum = 0;
    for (int i = place.thread; i < segment.length; i += place.threads) {
        const u64 bits = load_bits(dtype, data, segment.offset + i);
        sum += scramble(scramble((u32)(segment.packed + i) + (u32)(bits >> 32)) + (u32)bits);
    }
    return sum;
}

DEVICE void compare_as(int dtype, int plain, struct check_compare_arguments args, struct place place) {
    u64 misses = 0, sum = 0;
    int worst = 0;
    for (i64 index = place.group; index < args.matrix.segments; index += place.groups) {
        const struct segment segment = segment_at(&args.matrix, index);
        const int first = judge_segment(dtype, plain, &args, segment, place, &misses, &worst);
        if (first >= 0) {
            raise_atomically(&args.findings->first_miss, ~(u64)(args.first_index + segment.packed + first));
            continue;
        }
        if (args.sums)
            sum += sum_segment(dtype, args.matrix.data, segment, place);
        for (int i = place.thread; i < segment.length; i += place.threads)
            store_bits(dtype, args.matrix.data, segment.offset + i,
                       load_bits(dtype, args.original, segment.offset + i));
    }
    if (misses)
        add_atomically(&args.findings->misses, misses);
    if (sum)
        add_atomically(&args.findings->sums[global_thread(place) % CHECK_SUMS], sum);
    raise_atomically(&args.findings->worst, (u64)worst);
}

KERNEL(check_compare, struct check_compare_arguments, CHECK_THREADS) {
    if (!args->plain && args->matrix.dtype == TYPE_BF16)
        compare_as(TYPE_BF16, 0, *args, place);
    else if (!args->plain && args->matrix.dtype == TYPE_FP32)
        compare_as(TYPE_FP32, 0, *args, place);
    else
        compare_as(args->matrix.dtype, args->plain, *args, place);
}

/* Reports one wrong element's values as doubles, so that the host need not decode every type. */
KERNEL(check_explain, struct check_compare_arguments, CHECK_THREADS) {
    if (global_thread(place) != 0)
        return;
    const i64 row = args->index / args->matrix.columns;
    const struct segment segment = segment_from(&args->matrix, row, args->index - row * args->matrix.columns);
    const struct judgement judged = judge(args->matrix.dtype, args->plain, args, segment, 0);
    args->findings->found = judged.found;
    args->findings->value = judged.value;
    args->findings->tolerance = judged.slack + judged.rounding;
}

/* Finds the largest size among plain expected values, and takes those that are NaN for misses. */
KERNEL(check_survey, struct check_compare_arguments, CHECK_THREADS) {
    double peak = 0;
    u64 first_miss = 0;
    for (i64 index = place.group; index < args->matrix.segments; index += place.groups) {
        const struct segment segment = segment_at(&args->matrix, index);
        for (i64 at = segment.offset + place.thread; at < segment.offset + segment.length; at += place.threads) {
            const double value = load_number(args->matrix.dtype, args->expected, at);
            peak = greater(peak, size_at(args, at));
            if (value != value && !first_miss)
                first_miss = ~(u64)at;
        }
    }
    const union double_bits most = {peak}; /* Positive doubles order as their bits do. */
    raise_atomically(&args->findings->peak, most.bits);
    raise_atomically(&args->findings->first_miss, first_miss);
}

/* Plays a wrong kernel. */
KERNEL(check_fake, struct check_compare_arguments, CHECK_THREADS) {
    const int dtype = args->matrix.dtype;
    int differs = 0;
    for (i64 index = place.group; index < args->matrix.segments; index += place.groups) {
        const struct segment segment = segment_at(&args->matrix, index);
        for (int i = place.thread; i < segment.length; i += place.threads) {
            const i64 at = segment.offset + i;
            const double value = expected_at(dtype, args->plain, args, segment, i).value;
            if (args->fake == CHECK_UNTOUCHED)
                store_bits(dtype, args->matrix.data, at, load_bits(dtype, args->original, at));
            else
                store_number(dtype, args->matrix.data, at, args->fake == CHECK_ZEROS ? 0 : 0.96 * value);
            differs |= load_number(dtype, args->matrix.data, at) != value;
        }
    }
    raise_atomically(&args->findings->differs, differs);
}

DEVICE chunk source_chunk(const struct check_range_arguments *args, i64 index) {
    const chunk repeated = {{args->word, args->word, args->word, args->word}};
    if (args->from)
        return ((const chunk *)args->from)[index];
    return repeated;
}

DEVICE i64 block_end(const struct check_range_arguments *args, i64 start) {
    return start + CHECK_BLOCK < args->chunks ? start + CHECK_BLOCK : args->chunks;
}

/* With a delay it keeps the device busy, or acts as a kernel that stores long after its successor has started. */
KERNEL(check_copy, struct check_range_arguments, CHECK_THREADS) {
    let_next_kernel_start();
    const struct check_range_arguments range = *args;
    u32 idle = 1;
    NO_UNROLL for (u32 step = 0; step < range.delay; step++) idle = (idle ^ idle >> 7) * 0x7feb352dU;
    if (idle == 0) /* Never true, but the compiler cannot tell, so what follows waits for the arithmetic. */
        *(volatile u32 *)range.to = 0;
    for (i64 start = (i64)place.group * CHECK_BLOCK; start < range.chunks; start += (i64)place.groups * CHECK_BLOCK)
        for (i64 index = start + place.thread; index < block_end(&range, start); index += place.threads)
            ((chunk *)range.to)[index] = source_chunk(&range, index);
}

DEVICE void note_changes(const struct check_range_arguments *range, i64 index) {
    const chunk was = source_chunk(range, index), is = ((const chunk *)range->to)[index];
    UNROLL for (int byte = 0; byte < 16; byte++) {
        if ((was.word[byte / 4] ^ is.word[byte / 4]) >> byte % 4 * 8 & 0xff)
            raise_atomically(range->first_change, ~(u64)(index * 16 + byte));
    }
}

KERNEL(check_same, struct check_range_arguments, CHECK_THREADS) {
    const struct check_range_arguments range = *args;
    for (i64 start = (i64)place.group * CHECK_BLOCK; start < range.chunks; start += (i64)place.groups * CHECK_BLOCK) {
        chunk changes = {{0, 0, 0, 0}};
        for (i64 index = start + place.thread; index < block_end(&range, start); index += place.threads) {
            const chunk was = source_chunk(&range, index), is = ((const chunk *)range.to)[index];
            UNROLL for (int i = 0; i < 4; i++) changes.word[i] |= was.word[i] ^ is.word[i];
        }
        if (!(changes.word[0] | changes.word[1] | changes.word[2] | changes.word[3]))
            continue;
        for (i64 index = start + place.thread; index < block_end(&range, start); index += place.threads)
            note_changes(&range, index);
        return;
    }
}

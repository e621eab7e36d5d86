/* Norm on a GPU. A TEAM of threads holds a row in registers, CHUNKS each, and a workgroup has TEAMS of them. What a
 * wider row has beyond that is read again in each pass.
 *
 * A row of odd width is a body of aligned chunks between two edges, whose few elements are taken one by one. */
#include "kernels/chunks.h"
#include "kernels/norm/statistics.h"
#include "kernels/tile/reduce.h"

enum {
    CENTRES = KIND == NORM_LAYER,
    TEAM_WAVES = (TEAM + ARCH_WAVE - 1) / ARCH_WAVE,
    EDGES = (2 * CHUNK_FLOATS - 1 + TEAM - 1) / TEAM /* The most that a thread has. */
};

/* One thread's share of a row. */
struct share {
    u32 thread;
    int member;
    i64 start;               /* The row's first element. */
    int head, chunks, edges; /* The elements before the body; its chunks; the elements outside it. */
    chunk held[CHUNKS];
    float edge[EDGES];
};

struct affine {
    chunk weight, bias;
};

/* The body ends a chunk early, so that the weights that go with it lie in whole chunks too. */
DEVICE void find_share(const struct norm_arguments *args, struct place place, struct share *share) {
    const u32 row = place.group * TEAMS + (TEAMS > 1 ? place.thread / TEAM : 0);
    const int cols = TEAMS == 1 || row < (u32)args->rows ? args->cols : 0;
    share->thread = place.thread;
    share->member = (int)(place.thread % TEAM);
    share->start = (i64)row * args->cols;
    share->head = ALIGNED ? 0 : (int)(-share->start & (CHUNK_FLOATS - 1));
    share->chunks = ALIGNED ? cols / CHUNK_FLOATS : larger(cols / CHUNK_FLOATS - 1, 0);
    share->edges = ALIGNED ? 0 : cols - share->chunks * CHUNK_FLOATS;
}

DEVICE chunk *body_of(const struct share *share, const void *matrix) {
    return (chunk *)((u8 *)matrix + (share->start + share->head) * TYPE_BYTES(DTYPE));
}

DEVICE bool has_chunk(const struct share *share, int i) {
    return share->member + i * TEAM < share->chunks;
}

DEVICE bool has_edge(const struct share *share, int i) {
    return !ALIGNED && share->member + i * TEAM < share->edges;
}

DEVICE int edge_column(const struct share *share, int i) {
    const int edge = share->member + i * TEAM;
    return edge < share->head ? edge : edge + share->chunks * CHUNK_FLOATS;
}

/* A function, since `?:` on an array's elements would move that array from registers to memory. */
DEVICE u32 choose(int condition, u32 yes, u32 no) {
    return condition ? yes : no;
}

/* The part of the weights or the bias that goes with one chunk of the body. */
DEVICE chunk load_beside(const struct share *share, const void *vector, int index) {
    const chunk low = ((const chunk *)vector)[index];
    if (ALIGNED)
        return low;
    const chunk high = ((const chunk *)vector)[index + 1];
    const int bytes = share->head * TYPE_BYTES(DTYPE);
    u32 word[8];
    UNROLL for (int i = 0; i < 8; i++) word[i] = i < 4 ? low.word[i % 4] : high.word[i % 4];
    UNROLL for (int i = 0; i < 6; i++) word[i] = choose(bytes & 8, word[i + 2], word[i]);
    UNROLL for (int i = 0; i < 5; i++) word[i] = choose(bytes & 4, word[i + 1], word[i]);
    chunk shifted;
    UNROLL for (int i = 0; i < 4; i++) shifted.word[i] = (u32)(((u64)word[i + 1] << 32 | word[i]) >> (bytes & 2) * 8);
    return shifted;
}

DEVICE struct affine load_affine(const struct norm_arguments *args, const struct share *share, int index) {
    struct affine affine;
    affine.weight = load_beside(share, args->weight, index);
    affine.bias = CENTRES ? load_beside(share, args->bias, index) : affine.weight;
    return affine;
}

/* One thread in four asks, which covers every 64 bytes. The first row's team asks for the weights too. */
DEVICE void prefetch_share(const struct norm_arguments *args, const struct share *share) {
    UNROLL for (int i = 0; i < CHUNKS; i++) {
        const int index = share->member + i * TEAM;
        if (!has_chunk(share, i) || index % 4)
            continue;
        prefetch_to_l2(body_of(share, args->x) + index);
        if (RESIDUAL)
            prefetch_to_l2(body_of(share, args->addend) + index);
        if (share->start == 0)
            prefetch_to_l2((const chunk *)args->weight + index);
        if (share->start == 0 && CENTRES)
            prefetch_to_l2((const chunk *)args->bias + index);
    }
}

DEVICE chunk add_chunks(chunk one, chunk other) {
    struct floats sum = unpack_chunk(one);
    const struct floats term = unpack_chunk(other);
    UNROLL for (int i = 0; i < CHUNK_FLOATS; i++) sum.at[i] += term.at[i];
    return pack_chunk(sum);
}

DEVICE void load_share(const void *matrix, const struct share *share, chunk *chunks, float *edges) {
    const chunk zeros = {{0, 0, 0, 0}};
    UNROLL for (int i = 0; i < CHUNKS; i++) {
        chunks[i] = zeros;
        if (has_chunk(share, i))
            chunks[i] = body_of(share, matrix)[share->member + i * TEAM];
    }
    UNROLL for (int i = 0; i < EDGES; i++) {
        edges[i] = has_edge(share, i) ? load_element(DTYPE, matrix, share->start + edge_column(share, i)) : 0;
    }
}

/* The sum is normalised as it is stored, rounded, so fusing the two changes no result. */
DEVICE void add_residual(const struct norm_arguments *args, struct share *share) {
    chunk chunks[CHUNKS], *sum = body_of(share, args->sum);
    float edges[EDGES];
    load_share(args->addend, share, chunks, edges);
    UNROLL for (int i = 0; i < CHUNKS; i++) {
        share->held[i] = add_chunks(share->held[i], chunks[i]);
        if (has_chunk(share, i))
            sum[share->member + i * TEAM] = share->held[i];
    }
    UNROLL for (int i = 0; i < EDGES; i++) {
        share->edge[i] = round_to(DTYPE, share->edge[i] + edges[i]);
        if (has_edge(share, i))
            store_element(DTYPE, args->sum, share->start + edge_column(share, i), share->edge[i]);
    }
    NO_UNROLL for (int index = share->member + CHUNKS * TEAM; index < share->chunks; index += TEAM) {
        sum[index] = add_chunks(body_of(share, args->x)[index], body_of(share, args->addend)[index]);
    }
}

struct moments {
    float deviations, squares;
};

DEVICE void add_element(struct moments *moments, float deviation) {
    moments->deviations += deviation;
    moments->squares += deviation * deviation;
}

DEVICE void add_chunk(struct moments *moments, chunk packed, float centre) {
    const struct floats values = unpack_chunk(packed);
    struct moments own = {0, 0};
    UNROLL for (int i = 0; i < CHUNK_FLOATS; i++) add_element(&own, values.at[i] - centre);
    moments->deviations += own.deviations;
    moments->squares += own.squares;
}

DEVICE const chunk *unheld(const struct norm_arguments *args, const struct share *share) {
    return body_of(share, RESIDUAL ? args->sum : args->x);
}

DEVICE struct moments moments_about(const struct norm_arguments *args, const struct share *share, float centre) {
    struct moments moments = {0, 0};
    UNROLL for (int i = 0; i < CHUNKS; i++) {
        if (has_chunk(share, i))
            add_chunk(&moments, share->held[i], centre);
    }
    UNROLL for (int i = 0; i < EDGES; i++) {
        if (has_edge(share, i))
            add_element(&moments, share->edge[i] - centre);
    }
    NO_UNROLL for (int index = share->member + CHUNKS * TEAM; index < share->chunks; index += TEAM) {
        add_chunk(&moments, unheld(args, share)[index], centre);
    }
    return moments;
}

/* Sums `count` terms over the team. Each call has its own `slots`, so that one barrier is enough. */
DEVICE void sum_over_team(const struct share *share, float *terms, int count, float (*slots)[TEAMS * TEAM_WAVES]) {
    UNROLL for (int i = 0; i < count; i++) terms[i] = sum_over_lanes(share->thread, smaller(TEAM, ARCH_WAVE), terms[i]);
    if (TEAM_WAVES == 1)
        return;
    UNROLL for (int i = 0; i < count; i++) {
        if (share->thread % ARCH_WAVE == 0)
            slots[i][share->thread / ARCH_WAVE] = terms[i];
    }
    barrier();
    const u32 first = TEAMS > 1 ? share->thread / TEAM * TEAM_WAVES : 0;
    UNROLL for (int i = 0; i < count; i++) {
        terms[i] = slots[i][first];
        UNROLL for (int wave = 1; wave < TEAM_WAVES; wave++) terms[i] += slots[i][first + wave];
    }
}

DEVICE struct statistics measure_row(const struct norm_arguments *args, const struct share *share) {
    SHARED __attribute__((aligned(16))) float slots[3][TEAMS * TEAM_WAVES];
    float rough_mean = 0;
    if (CENTRES) {
        rough_mean = moments_about(args, share, 0).deviations * args->per_column;
        sum_over_team(share, &rough_mean, 1, slots + 2);
    }
    const struct moments moments = moments_about(args, share, rough_mean);
    float sums[2] = {moments.squares, CENTRES ? moments.deviations : 0};
    sum_over_team(share, sums, 1 + CENTRES, slots);
    return conclude(args, rough_mean, sums[1], sums[0]);
}

DEVICE chunk normalize_chunk(struct statistics row, chunk packed, struct affine affine) {
    struct floats values = unpack_chunk(packed);
    const struct floats weight = unpack_chunk(affine.weight), bias = unpack_chunk(affine.bias);
    UNROLL for (int i = 0; i < CHUNK_FLOATS; i++) {
        values.at[i] = normalize(KIND, row, values.at[i], weight.at[i], bias.at[i]);
    }
    return pack_chunk(values);
}

DEVICE void store_edges(const struct norm_arguments *args, const struct share *share, struct statistics row) {
    UNROLL for (int i = 0; i < EDGES; i++) {
        if (!has_edge(share, i))
            continue;
        const int column = edge_column(share, i);
        const float bias = CENTRES ? load_element(DTYPE, args->bias, column) : 0;
        store_element(DTYPE, args->y, share->start + column,
                      normalize(KIND, row, share->edge[i], load_element(DTYPE, args->weight, column), bias));
    }
}

/* A thread without that chunk loads the first, and so needs no branch. */
DEVICE void load_affines(const struct norm_arguments *args, const struct share *share, struct affine *affines) {
    if (args->cols < (ALIGNED ? 0 : 2 * CHUNK_FLOATS))
        return;
    UNROLL for (int i = 0; i < CHUNKS; i++) {
        affines[i] = load_affine(args, share, has_chunk(share, i) ? share->member + i * TEAM : 0);
    }
}

/* With EARLY_WEIGHTS their latency is hidden behind the row's, at the price of registers. */
KERNEL(norm_held, struct norm_arguments, (TEAM * TEAMS)) {
    struct share share;
    struct affine affines[CHUNKS];
    let_next_kernel_start();
    find_share(args, place, &share);
    if ((int)place.group < args->prefetching_groups)
        prefetch_share(args, &share);
    wait_for_previous_kernel();
    load_share(args->x, &share, share.held, share.edge);
    if (EARLY_WEIGHTS)
        load_affines(args, &share, affines);
    if (RESIDUAL)
        add_residual(args, &share);
    const struct statistics row = measure_row(args, &share);
    chunk *y = body_of(&share, args->y);
    UNROLL for (int i = 0; i < CHUNKS; i++) {
        const int index = share.member + i * TEAM;
        if (has_chunk(&share, i))
            y[index] =
                normalize_chunk(row, share.held[i], EARLY_WEIGHTS ? affines[i] : load_affine(args, &share, index));
    }
    store_edges(args, &share, row);
    NO_UNROLL for (int index = share.member + CHUNKS * TEAM; index < share.chunks; index += TEAM) {
        y[index] = normalize_chunk(row, unheld(args, &share)[index], load_affine(args, &share, index));
    }
}

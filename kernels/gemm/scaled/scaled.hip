/* MX GEMM on the scaled matrix instructions of gfx950 and gfx1250. A workgroup multiplies one stage while the other
 * fills. B takes the place of the instruction's first operand, so that a lane's sums are neighbours in a row of C. */
#include "kernels/gemm/fold.h"
#include "kernels/gemm/scaled/stage.h"
#include "kernels/gemm/work.h"

enum {
    BLOCKS_M = TILE_M / WAVES_M / ATOM_M,
    BLOCKS_N = TILE_N / WAVES_N / ATOM_N,
    LANE_GROUPS = ARCH_WAVE / ATOM_M, /* That share a row, and take runs of its K in turn. */
    LANE_SUMS = ATOM_M * ATOM_N / ARCH_WAVE
};

typedef int atom_operand __attribute__((ext_vector_type(ATOM_K / LANE_GROUPS / 4)));
typedef float atom_sums __attribute__((ext_vector_type(LANE_SUMS)));

struct fragment {
    atom_operand elements;
    u32 scale;
};

/* A wave's first row of each operand, within the tile. */
struct seat {
    u32 lane, first[2];
};

/* A run is 16 elements of 8 bits, or 32 of fewer. */
DEVICE atom_operand read_elements(int side, const u8 *stage, u32 row, int slice, u32 group) {
    const int run_words = SIDE_BITS(side) == 6 ? 6 : 4, slice_bytes = ATOM_K / 8 * SIDE_BITS(side);
    const u8 *first = stage + ROWS_START(side) + row * PITCH(side) + slice * slice_bytes + group * run_words * 4;
    atom_operand elements = 0;
    UNROLL for (int word = 0; word < slice_bytes / LANE_GROUPS / 4; word += PIECE_BYTES(side) / 4) {
        const u8 *from = first + (word / run_words * LANE_GROUPS * run_words + word % run_words) * 4;
        const chunk piece = PIECE_BYTES(side) == 16 ? load_shared(from) : load_shared_half(from);
        UNROLL for (int i = 0; i < PIECE_BYTES(side) / 4; i++) elements[word + i] = (int)piece.word[i];
    }
    return elements;
}

/* Past K the elements are zero, but a layout's padding might be the NaN scale, so only `blocks` of the tile's count. */
DEVICE u32 read_scale(int side, const u8 *stage, struct seat seat, int block, int slice, int blocks) {
    const u8 *scales = stage + SCALES_START(side);
    const u32 row = seat.first[side] + block * ATOM_M + seat.lane % ATOM_M;
    const int column = 4 * slice + (ARCH_WAVE == 64 ? seat.lane / ATOM_M : 0);
    const u8 *own = scales + scale_offset(SCALE_LAYOUT, SIDE_ROWS(side), SCALE_COLUMNS, row, column);
    if (ARCH_WAVE == 32)
        return *(const u32 *)own & (u32)((1ULL << 8 * smaller(larger(blocks - column, 0), 4)) - 1);
    if (SCALE_LAYOUT == NO_SWIZZLE)
        return *own;
    const u32 four = ((const u32 *)scales)[(seat.first[side] / 32 + block / 2) * ARCH_WAVE + seat.lane];
    return (column < blocks ? four : 0) >> 8 * (2 * slice + block % 2);
}

DEVICE struct fragment read_fragment(int side, const u8 *stage, struct seat seat, int block, int slice, int blocks) {
    const u32 row = seat.first[side] + block * ATOM_M + seat.lane % ATOM_M;
    const struct fragment fragment = {read_elements(side, stage, row, slice, seat.lane / ATOM_M),
                                      read_scale(side, stage, seat, block, slice, blocks)};
    return fragment;
}

DEVICE void multiply_stage(const u8 *stage, struct seat seat, int blocks, atom_sums (*sums)[BLOCKS_N]) {
    UNROLL for (int slice = 0; slice < TILE_K / ATOM_K; slice++) {
        struct fragment b[BLOCKS_N];
        UNROLL for (int j = 0; j < BLOCKS_N; j++) b[j] = read_fragment(SIDE_B, stage, seat, j, slice, blocks);
        UNROLL for (int i = 0; i < BLOCKS_M; i++) {
            const struct fragment a = read_fragment(SIDE_A, stage, seat, i, slice, blocks);
            UNROLL for (int j = 0; j < BLOCKS_N; j++) sums[i][j] =
                MULTIPLY_SCALED(sums[i][j], b[j].elements, DTYPE_B, b[j].scale, a.elements, DTYPE, a.scale);
        }
    }
}

DEVICE void aim_source(int side, struct source *source, const struct gemm_arguments *gemm, struct work work) {
    const struct gemm_operand *operand = side == SIDE_A ? &gemm->a : &gemm->b;
    const struct gemm_scales *scales = side == SIDE_A ? &gemm->scale_a : &gemm->scale_b;
    source->first_row = (side == SIDE_A ? work.tile_m : work.tile_n) * SIDE_ROWS(side);
    source->rows = (const u8 *)operand->data +
                   (work.batch * operand->batch_stride + source->first_row * operand->row_stride) / 8 * SIDE_BITS(side);
    source->scales = (const u8 *)scales->data + work.batch * scales->batch_stride;
    source->row_bytes = (u32)operand->row_stride / 8 * SIDE_BITS(side);
    source->all_rows = scales->rows;
    source->k = gemm->k;
}

DEVICE void store_tile(const struct gemm_arguments *gemm, struct work work, struct seat seat,
                       atom_sums (*sums)[BLOCKS_N]) {
    const int row = work.tile_m * TILE_M + seat.first[SIDE_A] + seat.lane % ATOM_M;
    const int column = work.tile_n * TILE_N + seat.first[SIDE_B] + seat.lane / ATOM_M * LANE_SUMS;
    UNROLL for (int block = 0; block < BLOCKS_M * BLOCKS_N; block++) {
        const int i = block / BLOCKS_N, j = block % BLOCKS_N;
        UNROLL for (int first = 0; first < LANE_SUMS; first += 4) {
            const real4 four = {
                {sums[i][j][first], sums[i][j][first + 1], sums[i][j][first + 2], sums[i][j][first + 3]}};
            store_sums(gemm, work.batch, work.slice, row + i * ATOM_M, column + j * ATOM_N + first, four);
        }
    }
}

KERNEL(gemm_scaled, struct gemm_arguments, THREADS) {
    const struct work work = locate(args, (int)place.group);
    const u32 wave = wave_index(place.thread), end = (work.first_step + work.steps) * TILE_K;
    const struct seat seat = {place.thread % ARCH_WAVE,
                              {wave % WAVES_M * (TILE_M / WAVES_M), wave / WAVES_M * (TILE_N / WAVES_N)}};
    struct source sources[2];
    atom_sums sums[BLOCKS_M][BLOCKS_N] = {};
    u8 *ring = (u8 *)place.scratch;
    u32 k = work.first_step * TILE_K, stage = 0;
    UNROLL for (int side = SIDE_A; side <= SIDE_B; side++) {
        aim_source(side, &sources[side], args, work);
        fetch_tile(side, &sources[side], k, place.thread, ring);
    }
    NO_UNROLL for (; k < end; k += TILE_K, stage = STAGE_BYTES - stage) {
        UNROLL for (int side = SIDE_A; side <= SIDE_B; side++)
            land_tile(side, &sources[side], place.thread, ring + stage);
        shared_barrier();
        if (k + TILE_K < end) {
            UNROLL for (int side = SIDE_A; side <= SIDE_B; side++)
                fetch_tile(side, &sources[side], k + TILE_K, place.thread, ring + STAGE_BYTES - stage);
        }
        multiply_stage(ring + stage, seat, (args->k - (int)k) / MX_BLOCK, sums);
    }
    store_tile(args, work, seat, sums);
}

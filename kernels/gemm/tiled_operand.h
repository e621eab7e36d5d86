/* Device code: one operand's tile on its way from global memory, through LDS, into fragments.
 *
 * In LDS a tile is a list of lines. A K-major operand has a line for each of its rows. Any other is cut into panels
 * whose width is a power of two, with a line for each k of each panel. Against bank conflicts, either the chunks of a
 * line are permuted (SWIZZLE) or lines lie apart (LDS_PAD). The host half works out the sizes. */
#ifndef RK_GEMM_TILED_OPERAND_H
#define RK_GEMM_TILED_OPERAND_H

#include "kernels/arch/matrix.h"

/* Sides are constants wherever these are used. */
#define OF_SIDE(side, name) ((side) == SIDE_A ? name##_A : name##_B)
#define LINE_PITCH(side) (OF_SIDE(side, LINE_BYTES) + LDS_PAD)
#define TILE_START(side) ((side) == SIDE_A ? 0 : TILE_BYTES_A)

enum {
    THREADS = WAVES_M * WAVES_N * WAVES_K * ARCH_WAVE,
    PIECE_BYTES = DIRECT_TO_LDS ? DIRECT_BYTES : 16, /* What a thread moves at once; all of them do so in a pass. */
    MOST_PASSES = PASSES_A > PASSES_B ? PASSES_A : PASSES_B,
    STAGE_BYTES = TILE_BYTES_A + TILE_BYTES_B,
    BANK_CHUNKS = ARCH_LDS_BANKS / 4,
    SWIZZLE_LINES = 16 /* After so many, every swizzle repeats. */
};

/* Who a thread is: its wave, and that wave's place in the workgroup. */
struct seat {
    u32 thread, lane, wave, m, n, k;
};

/* Where a thread's pieces of a tile come from, and the pieces themselves while they wait in registers. */
struct stream {
    const u8 *next;
    i64 advance; /* From one tile to the next along K. */
    u32 offset[MOST_PASSES];
    chunk held[MOST_PASSES];
};

struct shared_place {
    const u8 *address;
    u32 displacement; /* A constant. */
};

DEVICE struct seat take_seat(u32 thread) {
    const u32 wave = wave_index(thread);
    const struct seat seat = {thread,         thread % ARCH_WAVE,       wave,
                              wave % WAVES_M, wave / WAVES_M % WAVES_N, wave / (WAVES_M * WAVES_N) % WAVES_K};
    return seat;
}

/* What to XOR with the place of a byte in its line. */
DEVICE u32 swizzle(int side, u32 line) {
    const u32 chunks = OF_SIDE(side, LINE_BYTES) / 16, sharing = chunks < BANK_CHUNKS ? BANK_CHUNKS / chunks : 1;
    u32 shift = line % SWIZZLE_LINES / sharing;
    if (!OF_SIDE(side, K_MAJOR) || GATHERS_ALWAYS)
        shift = transposed_swizzle(line % SWIZZLE_LINES, sharing);
    else if (sharing == 4)
        shift = -shift; /* With 64 banks, rows 0-3 and 12-15 are read together with the next chunk of rows 4-11. */
    return SWIZZLE ? shift % (chunks < BANK_CHUNKS ? chunks : BANK_CHUNKS) * 16 : 0;
}

/* Where an element lies in a stage. It is given as the lane's part and a constant part, so that most of the second
 * becomes an instruction's offset and few addresses need registers. */
DEVICE struct shared_place place_in(const u8 *stage, int side, struct operand_spot own, struct operand_spot constant) {
    const bool k_major = OF_SIDE(side, K_MAJOR);
    const u32 line_bytes = OF_SIDE(side, LINE_BYTES), more_lines = k_major ? constant.outer : constant.k;
    const u32 line = (k_major ? own.outer : own.k) + more_lines % SWIZZLE_LINES;
    const u32 more_bytes = (k_major ? constant.k : constant.outer) * OPERAND_BYTES;
    const u32 byte = (k_major ? own.k : own.outer) * OPERAND_BYTES + more_bytes % line_bytes;
    const u32 panel = k_major ? 0 : byte / line_bytes;
    const u32 skipped = more_lines / SWIZZLE_LINES * SWIZZLE_LINES + more_bytes / line_bytes * TILE_K;
    const u32 offset = (panel * TILE_K + line) * LINE_PITCH(side) + (byte % line_bytes ^ swizzle(side, line));
    const struct shared_place place = {stage + offset, TILE_START(side) + skipped * LINE_PITCH(side)};
    return place;
}

/* The first element of a thread's piece. A direct copy cannot choose its place in LDS, so it swizzles its source. */
DEVICE struct operand_spot piece_spot(int side, u32 thread, int pass) {
    const u32 line_bytes = OF_SIDE(side, LINE_BYTES), place = thread * PIECE_BYTES;
    const u32 more_lines = pass * THREADS * PIECE_BYTES / line_bytes, line = place / line_bytes + more_lines;
    const u32 moved = DIRECT_TO_LDS ? swizzle(side, place / line_bytes + more_lines % SWIZZLE_LINES) : 0;
    const u32 element = (place % line_bytes ^ moved) / OPERAND_BYTES;
    const struct operand_spot along = {line, element};
    const struct operand_spot across = {line / TILE_K * (line_bytes / OPERAND_BYTES) + element, line % TILE_K};
    return OF_SIDE(side, K_MAJOR) ? along : across;
}

/* A direct copy may begin inside an element. */
DEVICE u32 piece_remainder(u32 thread) {
    return thread * PIECE_BYTES % OPERAND_BYTES;
}

/* Aims a stream at a strided matrix. `corner` is the first element of the first tile, which has `outer` rows of C's. */
DEVICE void aim_stream(int side, struct stream *stream, u32 thread, const u8 *corner, i64 row_bytes, u32 outer) {
    const bool k_major = OF_SIDE(side, K_MAJOR);
    stream->next = corner;
    stream->advance = TILE_K * (k_major ? (i64)OPERAND_BYTES : row_bytes);
    UNROLL for (int pass = 0; pass < OF_SIDE(side, PASSES); pass++) {
        const struct operand_spot spot = piece_spot(side, thread, pass);
        const u32 row = k_major ? spot.outer : spot.k, column = k_major ? spot.k : spot.outer;
        const u32 offset = row * (u32)row_bytes + column * OPERAND_BYTES + piece_remainder(thread);
        stream->offset[pass] = spot.outer < outer ? offset : OUTSIDE;
    }
}

/* Starts one piece on its way to `stage`: all the way if the copy is direct, and otherwise as far as a register. */
DEVICE void fetch_piece(int side, struct stream *stream, struct seat seat, int pass, struct window window, u32 offset,
                        u8 *stage) {
    if (DIRECT_TO_LDS)
        copy_window(window, offset, stage + seat.wave * ARCH_WAVE * PIECE_BYTES, seat.lane,
                    TILE_START(side) + pass * THREADS * PIECE_BYTES);
    else
        stream->held[pass] = load_window(window, offset);
}

/* Moves a piece from its register to `stage`. */
DEVICE void deposit_piece(int side, const struct stream *stream, struct seat seat, int pass, u8 *stage) {
    const u32 line_bytes = OF_SIDE(side, LINE_BYTES), more_lines = pass * THREADS * 16 / line_bytes;
    const u32 line = seat.thread * 16 / line_bytes + more_lines % SWIZZLE_LINES;
    const u32 own = line * LINE_PITCH(side) + (seat.thread * 16 % line_bytes ^ swizzle(side, line));
    const u32 constant = TILE_START(side) + more_lines / SWIZZLE_LINES * SWIZZLE_LINES * LINE_PITCH(side);
    if (pass % 2 == 0 && pass + 1 < OF_SIDE(side, PASSES))
        wait_through(stream->held[pass + 1]);
    store_shared(stage + own + constant, stream->held[pass]);
}

/* Collects a fragment one element at a time. */
DEVICE void gather_fragment(int side, struct fragment *fragment, u32 lane, struct operand_spot wave,
                            struct operand_spot block, const u8 *stage) {
    UNROLL for (int element = 0; element < FRAGMENT_CHUNKS(side) * PER_CHUNK; element++) {
        const struct operand_spot spot = fragment_spot(side, lane, element);
        const struct operand_spot own = {wave.outer + spot.outer, wave.k + spot.k};
        const struct shared_place place = place_in(stage, side, own, block);
        const u8 *address = place.address + place.displacement;
        u32 *word = &fragment->part[element / PER_CHUNK].word[element % PER_CHUNK * OPERAND_BYTES / 4];
        if (OPERAND_BYTES == 2) {
            *word = element % 2 ? *word | (u32) * (const u16 *)address << 16 : *(const u16 *)address;
        } else if (OPERAND_BYTES == 4) {
            *word = *(const u32 *)address;
        } else {
            const u64 both = *(const u64 *)address;
            word[0] = (u32)both;
            word[1] = (u32)(both >> 32);
        }
    }
}

/* Reads the wave's `index`th block of its `slice`th slice. The waves take blocks and slices in turn. */
DEVICE void read_fragment(int side, struct fragment *fragment, struct seat seat, int index, int slice,
                          const u8 *stage) {
    const bool k_major = OF_SIDE(side, K_MAJOR);
    const struct operand_spot wave = {(side == SIDE_A ? seat.m : seat.n) * BLOCK, seat.k * SLICE_K};
    const struct operand_spot block = {(u32)index * (side == SIDE_A ? WAVES_M : WAVES_N) * BLOCK,
                                       (u32)slice * WAVES_K * SLICE_K};
#if !PLAIN_ATOM
    if (LOADS_MATRICES(k_major)) {
        UNROLL for (int load = 0; load < MATRIX_LOADS; load++) {
            const struct operand_spot spot = matrix_spot(side, k_major, seat.lane, load);
            const struct operand_spot own = {wave.outer + spot.outer, wave.k + spot.k};
            const struct shared_place place = place_in(stage, side, own, block);
            load_matrices(k_major, fragment, load, place.address, place.displacement);
        }
        return;
    }
#endif
    if (!k_major || GATHERS_ALWAYS) {
        gather_fragment(side, fragment, seat.lane, wave, block, stage);
        return;
    }
    UNROLL for (int part = 0; part < FRAGMENT_CHUNKS(side); part++) {
        const struct operand_spot spot = fragment_spot(side, seat.lane, part * PER_CHUNK);
        const struct operand_spot own = {wave.outer + spot.outer, wave.k + spot.k};
        const struct shared_place place = place_in(stage, side, own, block);
        fragment->part[part] = load_shared(place.address + place.displacement);
    }
}

#endif

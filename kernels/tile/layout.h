/* Device code for GPUs: where the elements of a tile lie in LDS.
 *
 * A `Tile` is a struct of constants that rk_product_define writes; tile/host/product.h lists them. In LDS a tile is a
 * list of lines. A K-major operand has a line for each of its rows. Any other is cut into panels whose width is a power
 * of two, with a line for each k of each panel. Against bank conflicts, either the chunks of a line are swizzled or
 * lines are padded. A tile that stays `in_registers` has lines too, but each thread's pieces are its fragments. A
 * `preshuffled` tile keeps the order that it has in memory, which has no bank conflicts.
 *
 * Compile-time inputs: BLOCK, SLICE_K, PLAIN_ATOM. */
#pragma once

#include "core/shared/preshuffle.h"
#include "kernels/arch/matrix.h"

enum {
    BANK_CHUNKS = ARCH_LDS_BANKS / 4,
    SWIZZLE_LINES = 16 /* After so many, every swizzle repeats. */
};

/* A thread's wave, and that wave's place in the workgroup. */
struct wave_coordinates {
    u32 thread, lane, index, m, n, k;
};

struct shared_place {
    const u8 *address;
    u32 displacement; /* A constant. */
};

/* What to XOR with the place of a byte in its line. */
template <class Tile> DEVICE u32 swizzle(u32 line) {
    if (!Tile::swizzled)
        return 0;
    const u32 chunks = Tile::line_bytes / 16, sharing = chunks < BANK_CHUNKS ? BANK_CHUNKS / chunks : 1;
    u32 shift = line % SWIZZLE_LINES / sharing;
    if (!Tile::k_major || GATHERS_ALWAYS)
        shift = transposed_swizzle(line % SWIZZLE_LINES, sharing);
    else if (RK_ON_NVIDIA && Tile::register_stages > 0)
        shift = line % 2 * 4; /* Four chunks of two rows are read together. */
    else if (sharing == 4)
        shift = -shift; /* With 64 banks, rows 0-3 and 12-15 are read together with the next chunk of rows 4-11. */
    return shift % (chunks < BANK_CHUNKS ? chunks : BANK_CHUNKS) * 16;
}

/* Where an element lies in a stage. It is given as the lane's part and a constant part, so that most of the second
 * becomes an instruction's offset and few addresses need registers. */
template <class Tile>
DEVICE struct shared_place place_in(const u8 *stage, struct operand_spot own, struct operand_spot constant) {
    if constexpr (Tile::preshuffled)
        return {stage + (u32)preshuffled_offset(Tile::line_bytes, own.outer, own.k * OPERAND_BYTES),
                Tile::start + (u32)preshuffled_offset(Tile::line_bytes, constant.outer, constant.k * OPERAND_BYTES)};
    const u32 line_bytes = Tile::line_bytes, more_lines = Tile::k_major ? constant.outer : constant.k;
    const u32 line = (Tile::k_major ? own.outer : own.k) + more_lines % SWIZZLE_LINES;
    const u32 more_bytes = (Tile::k_major ? constant.k : constant.outer) * OPERAND_BYTES;
    const u32 byte = (Tile::k_major ? own.k : own.outer) * OPERAND_BYTES + more_bytes % line_bytes;
    const u32 panel = Tile::k_major ? 0 : byte / line_bytes;
    const u32 skipped = more_lines / SWIZZLE_LINES * SWIZZLE_LINES + more_bytes / line_bytes * Tile::depth;
    const u32 offset = (panel * Tile::depth + line) * Tile::pitch + (byte % line_bytes ^ swizzle<Tile>(line));
    return {stage + offset, Tile::start + skipped * Tile::pitch};
}

/* A piece is what one thread copies at once; in a pass, every thread copies one. Lines come in two parts, as above. */
struct piece {
    u32 own_line, more_lines, byte;
};

/* Each wave has a run of the rows and a run of K. Its passes go along K, one block of rows after another. */
template <class Tile> DEVICE struct piece find_fragment_piece(u32 thread, int pass) {
#if !PLAIN_ATOM
    constexpr u32 wave_rows = Tile::rows / Tile::waves, block_passes = Tile::passes * BLOCK / wave_rows;
    constexpr u32 wave_k = block_passes / LOADED_CHUNKS * LOADED_SLICES * SLICE_K;
    const u32 wave = thread / ARCH_WAVE, group = pass % block_passes / LOADED_CHUNKS;
    const struct operand_spot spot = loaded_spot(thread % ARCH_WAVE, pass % LOADED_CHUNKS);
    return {wave % Tile::waves * wave_rows + spot.outer, pass / block_passes * BLOCK,
            (wave / Tile::waves * wave_k + group * LOADED_SLICES * SLICE_K + spot.k) * OPERAND_BYTES};
#endif
}

/* Threads and passes go through a stage from its start to its end. */
template <class Tile> DEVICE struct piece piece_in_stage(u32 thread, int pass) {
    const u32 before = pass * Tile::threads * Tile::piece_bytes;
    const u32 place = thread * Tile::piece_bytes + before % Tile::line_bytes;
    return {place / Tile::line_bytes, before / Tile::line_bytes, place % Tile::line_bytes};
}

template <class Tile> DEVICE struct piece find_piece(u32 thread, int pass) {
    if constexpr (Tile::in_registers)
        return find_fragment_piece<Tile>(thread, pass);
    if constexpr (!Tile::preshuffled)
        return piece_in_stage<Tile>(thread, pass);
    const u32 place = (pass * Tile::threads + thread) * Tile::piece_bytes;
    const u32 panel_bytes = PRESHUFFLED_ROWS * Tile::line_bytes, chunk_index = place % panel_bytes / 16;
    return {place / panel_bytes * PRESHUFFLED_ROWS + chunk_index % PRESHUFFLED_ROWS, 0,
            chunk_index / PRESHUFFLED_ROWS * 16 + place % 16};
}

/* Where in its line a piece's source starts. A direct copy cannot choose its place in LDS, so it swizzles its source.
 */
template <class Tile> DEVICE u32 source_byte(struct piece piece) {
    return piece.byte ^ (Tile::direct ? swizzle<Tile>(piece.own_line + piece.more_lines % SWIZZLE_LINES) : 0);
}

/* The first element of a thread's piece. */
template <class Tile> DEVICE struct operand_spot piece_spot(u32 thread, int pass) {
    const struct piece piece = find_piece<Tile>(thread, pass);
    const u32 line = piece.own_line + piece.more_lines, element = source_byte<Tile>(piece) * 8 / Tile::bits;
    if (Tile::k_major)
        return {line, element};
    return {line / Tile::depth * (Tile::line_bytes * 8 / Tile::bits) + element, line % Tile::depth};
}

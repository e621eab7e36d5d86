/* Device code: the matrix instructions of gfx950 and gfx1250 that take MX scales, and the tensor data mover (TDM).
 *
 * Compile-time inputs: ATOM_BUILTIN. */
#pragma once

#include "core/shared/formats.h"
#include "kernels/arch/amd_memory.h"

/* How those instructions number the formats. */
#define FORMAT_CODE(dtype) (IS_MX(dtype) ? (dtype) - TYPE_MXFP8 : (dtype) - TYPE_FP8)

/* A lane's scale is the given byte of a word on gfx950. On gfx1250 it is all four bytes, one for each 32 of K. */
#if ARCH_WAVE == 64
/* For two constant zeros, compilers pick the instruction that takes no scales and issues sooner. */
#define NO_SCALE 0
#define MULTIPLY_SCALED(sums, first, first_dtype, first_byte, first_scale, second, second_dtype, second_byte,       \
                        second_scale)                                                                               \
    ATOM_BUILTIN(first, second, sums, FORMAT_CODE(first_dtype), FORMAT_CODE(second_dtype), first_byte, first_scale, \
                 second_byte, second_scale)
#else
#define NO_SCALE (MX_SCALE_BIAS * 0x01010101U)
#define MULTIPLY_SCALED(sums, first, first_dtype, first_byte, first_scale, second, second_dtype, second_byte,          \
                        second_scale)                                                                                  \
    ATOM_BUILTIN(FORMAT_CODE(first_dtype), first, FORMAT_CODE(second_dtype), second, 0, sums, 0, 0, first_scale, 0, 0, \
                 second_scale, false, false)
#endif

/* Lines of bytes. What lies past the bytes or the lines that exist arrives as zeros. */
struct tensor_copy {
    const u8 *from;
    u32 stride, existing_bytes, existing_lines;
    u32 bytes, lines;
    u32 padding; /* After each line in LDS: whole words, and only where `bytes` is a power of two. */
};

/* By one wave, in the background. */
DEVICE void start_tensor_copy(struct tensor_copy copy, u8 *to) {
#ifdef ARCH_TDM
    typedef int four __attribute__((ext_vector_type(4)));
    typedef int eight __attribute__((ext_vector_type(8)));
    const u64 from = (u64)copy.from;
    const u32 pads = copy.padding ? 1U << 20 | (__builtin_ctz(copy.bytes) - 3) << 22 | (copy.padding / 4 - 1) << 25 : 0;
    const four where = {1, (int)LDS_ADDRESS(to), (int)from, (int)(from >> 32 | 2U << 30)};
    const eight shape = {(int)pads,
                         (int)(copy.existing_bytes << 16),
                         (int)(copy.existing_bytes >> 16 | copy.existing_lines << 16),
                         (int)(copy.existing_lines >> 16 | copy.bytes << 16),
                         (int)copy.lines,
                         (int)copy.stride,
                         0,
                         0};
#if __has_builtin(__builtin_amdgcn_tensor_load_to_lds_d2)
    __builtin_amdgcn_tensor_load_to_lds_d2(where, shape, 0);
#else
    __builtin_amdgcn_tensor_load_to_lds(where, shape, (four)0, (four)0, (eight)0, 0);
#endif
#endif
}

DEVICE void wait_for_tensor_copies(void) {
#ifdef ARCH_TDM
    __builtin_amdgcn_s_wait_tensorcnt(0);
#endif
}

/* Describes a matrix instruction to the host halves and to the device code. */
#include "kernels/arch/atom.h"

#include "core/base/numbers.h"
#include "core/shared/formats.h"

bool rk_arch_multiplies(const struct rk_arch *arch, rocke_dtype dtype) {
    return !IS_MX(dtype) && rk_arch_largest_k(arch, dtype, 16, arch->vendor == RK_AMD ? 16 : 8, 0);
}

struct rk_mma rk_mma_of(const struct rk_arch *arch, rocke_dtype dtype, rocke_dtype dtype_b, int shape) {
    int m = RK_SHAPE_M(shape), n = RK_SHAPE_N(shape), k = RK_SHAPE_K(shape),
        chunk_elements = 128 / rk_dtype_bits(dtype);
    /* On AMD, B is the first operand. */
    const struct rk_atom *atom = arch->vendor == RK_AMD ? rk_arch_atom(arch, dtype_b, dtype, m, n, k)
                                                        : rk_arch_atom(arch, dtype, dtype_b, m, n, k);
    /* A lane reads at least a chunk of a row at once, which may serve several instructions. */
    int slice_k = atom ? k * (int)rk_max(chunk_elements / atom->a_per_lane, 1) : chunk_elements;
    return (struct rk_mma){atom, shape, dtype, dtype_b, (int)rk_max(m, 16), slice_k};
}

bool rk_mma_check(const struct rk_mma *mma, const struct rk_arch *arch, rocke_error *error) {
    bool is_plain =
        mma->shape == RK_PLAIN_ATOM && arch->wave == 32 && (mma->dtype == ROCKE_FP32 || mma->dtype == ROCKE_FP64);
    return is_plain || (mma->atom && mma->atom->m >= 8) ||
           rk_fail(error, ROCKE_REJECTED, "%s has no %dx%dx%d atom for tiles of %s", arch->name, RK_SHAPE_M(mma->shape),
                   RK_SHAPE_N(mma->shape), RK_SHAPE_K(mma->shape), rk_dtype_names[mma->dtype]);
}

void rk_mma_define(const struct rk_mma *mma, struct rk_text *source) {
    const struct rk_atom *atom = mma->atom;
    rk_text_printf(source, "#define BLOCK %d\n#define SLICE_K %d\n#define PLAIN_ATOM %d\n", mma->block, mma->slice_k,
                   !atom);
    rk_text_printf(source, "#define ATOM_DTYPE %d\n#define ATOM_DTYPE_B %d\n#define ATOM_IS_SCALED %d\n", mma->dtype,
                   mma->dtype_b, atom && atom->scaled);
    if (atom)
        rk_text_printf(source,
                       "#define ATOM_BUILTIN %s\n#define ATOM_TEXT \"%s\"\n#define ATOM_LANE_ELEMENTS %d\n"
                       "#define ATOM_OPERAND_TYPE %s\n#define ATOM_OPERAND_COUNT %d\n",
                       atom->builtin, atom->builtin, atom->a_per_lane, atom->operand_type, atom->operand_count);
}

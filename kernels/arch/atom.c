/* Describes a matrix instruction to the host halves and to the device code. */
#include "kernels/arch/atom.h"

#include "kernels/formats.h"
#include "library/base/numbers.h"

bool rk_matrix_unit_takes(const struct rk_arch *arch, rocke_dtype dtype) {
    return !IS_MX(dtype) && rk_arch_largest_k(arch, dtype, 16, arch->vendor == RK_AMD ? 16 : 8, 0);
}

bool rk_matrix_unit_find(const struct rk_arch *arch, rocke_dtype dtype, rocke_dtype dtype_b, int64_t shape,
                         struct rk_matrix_unit *unit, rocke_error *error) {
    int m = RK_SHAPE_M(shape), n = RK_SHAPE_N(shape), k = RK_SHAPE_K(shape);
    int chunk_elements = 128 / rk_dtype_bits(dtype);
    if (shape == RK_PLAIN_ATOM && arch->wave == 32 && (dtype == ROCKE_FP32 || dtype == ROCKE_FP64)) {
        *unit = (struct rk_matrix_unit){.dtype = dtype, .block = 16, .slice_k = chunk_elements};
        return true;
    }
    /* On AMD, B is the first operand. */
    const struct rk_atom *atom = arch->vendor == RK_AMD ? rk_arch_atom(arch, dtype_b, dtype, m, n, k)
                                                        : rk_arch_atom(arch, dtype, dtype_b, m, n, k);
    if (!atom || m < 8)
        return rk_fail(error, ROCKE_REJECTED, "%s has no %dx%dx%d atom for tiles of %s", arch->name, m, n, k,
                       rk_dtype_names[dtype]);
    /* A lane reads at least a chunk of a row at once, which may serve several instructions. */
    int instructions = (int)rk_max(chunk_elements / atom->a_per_lane, 1);
    *unit =
        (struct rk_matrix_unit){.atom = atom, .dtype = dtype, .block = (int)rk_max(m, 16), .slice_k = k * instructions};
    return true;
}

void rk_matrix_unit_define(const struct rk_matrix_unit *unit, struct rk_text *source) {
    const struct rk_atom *atom = unit->atom;
    rk_text_printf(source, "#define BLOCK %d\n#define SLICE_K %d\n#define PLAIN_ATOM %d\n", unit->block, unit->slice_k,
                   !atom);
    rk_text_printf(source, "#define ATOM_DTYPE %d\n#define ATOM_IS_SCALED %d\n", unit->dtype, atom && atom->scaled);
    if (atom)
        rk_text_printf(source,
                       "#define ATOM_BUILTIN %s\n#define ATOM_TEXT \"%s\"\n#define ATOM_LANE_ELEMENTS %d\n"
                       "#define ATOM_OPERAND_TYPE %s\n#define ATOM_OPERAND_COUNT %d\n",
                       atom->builtin, atom->builtin, atom->a_per_lane, atom->operand_type, atom->operand_count);
}

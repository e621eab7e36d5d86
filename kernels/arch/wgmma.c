/* The text of a wgmma instruction. */
#include "kernels/arch/wgmma.h"

static const char *const types[RK_DTYPE_COUNT] = {[ROCKE_BF16] = "bf16", [ROCKE_FP16] = "f16", [ROCKE_TF32] = "tf32",
                                                  [ROCKE_INT8] = "s8",   [ROCKE_FP8] = "e4m3", [ROCKE_BF8] = "e5m2"};

bool rk_wgmma_check(rocke_dtype dtype, int width, rocke_error *error) {
    return (types[dtype] && width % (dtype == ROCKE_INT8 && width > 32 ? 16 : 8) == 0) ||
           rk_fail(error, ROCKE_REJECTED, "wgmma has no form for %s of width %d", rk_dtype_names[dtype], width);
}

void rk_wgmma_define(struct rk_wgmma wgmma, struct rk_text *source) {
    const bool integers = wgmma.q_dtype == ROCKE_INT8;
    const int sums = wgmma.width / 2, bits = rk_dtype_bits(wgmma.q_dtype);
    if (!types[wgmma.p_dtype] || !types[wgmma.q_dtype])
        return;
    rk_text_printf(source,
                   "typedef %s sum;\nstatic __device__ __forceinline__ void wgmma(sum *d, %s p, unsigned long long q, "
                   "int accumulate) {\n",
                   integers ? "int" : "float", wgmma.p_in_registers ? "const unsigned *" : "unsigned long long");
    rk_text_printf(source, "asm volatile(\"{.reg .pred a; setp.ne.b32 a, %%%d, 0; ", sums);
    rk_text_printf(source, "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s {", wgmma.width, 256 / bits,
                   integers ? "s32" : "f32", types[wgmma.p_dtype], types[wgmma.q_dtype]);
    for (int index = 0; index < sums; index++)
        rk_text_printf(source, "%s%%%d", index ? "," : "", index);
    if (wgmma.p_in_registers)
        rk_text_printf(source, "}, {%%%d, %%%d, %%%d, %%%d}", sums + 2, sums + 3, sums + 4, sums + 5);
    else
        rk_text_printf(source, "}, %%%d", sums + 2);
    rk_text_printf(source, ", %%%d, a%s", sums + 1, integers ? "" : ", 1, 1");
    /* Only 16-bit elements can be transposed. */
    if (bits == 16 && !wgmma.p_in_registers)
        rk_text_printf(source, ", %d", !wgmma.p_k_major);
    if (bits == 16)
        rk_text_printf(source, ", %d", !wgmma.q_k_major);
    rk_text_printf(source, ";}\" : ");
    for (int index = 0; index < sums; index++)
        rk_text_printf(source, "%s\"+%c\"(d[%d])", index ? "," : "", integers ? 'r' : 'f', index);
    rk_text_printf(source, " : \"r\"(accumulate), \"l\"(q), %s);\n}\n",
                   wgmma.p_in_registers ? "\"r\"(p[0]), \"r\"(p[1]), \"r\"(p[2]), \"r\"(p[3])" : "\"l\"(p)");
}

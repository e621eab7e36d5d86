/* The AMD dialect on the host: its maths against libm in long double, and its shuffles against HIP's definitions. It
 * prints each function's largest error in units in the last place, and exits with 1 if one is past its limit. */
#include <float.h>
#include <stdio.h>

static int own_lane;

#define ARCH_WAVE 64
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __builtin_amdgcn_mbcnt_lo(mask, base) 0
#define __builtin_amdgcn_mbcnt_hi(mask, base) own_lane
#define __builtin_amdgcn_ds_bpermute(address, word) \
    ((word) - own_lane + (address) / 4 % 64) /* Words count with lanes. */
#define __builtin_amdgcn_fence(...)
#define __builtin_amdgcn_s_barrier()
#define __builtin_amdgcn_exp2f __builtin_exp2f
#define __builtin_amdgcn_logf __builtin_log2f
#define __builtin_amdgcn_sinf(x) __builtin_sin(6.283185307179586 * (x))
#define __builtin_amdgcn_cosf(x) __builtin_cos(6.283185307179586 * (x))
#define __builtin_amdgcn_rcpf(x) (1 / (x))
#define __builtin_amdgcn_implicitarg_ptr() 0

#include "kernels/custom/dialect/amd.h"
#include "kernels/custom/dialect/amd_math.h"

static int failures;

static double uniform() {
    static unsigned long long state = 1;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (double)(state >> 11) * 0x1p-52 - 1;
}

/* Special values first; then numbers of every size up to `range`, and evenly up to 1, 8 and `range`. */
static double sample(int index, double range) {
    static const double specials[] = {0,   -0.0, 1,     -1,     2,        -2,        3,   -3,
                                      0.5, -0.5, 1e-42, 1e-310, INFINITY, -INFINITY, NAN, 10};
    if (index < 16)
        return specials[index];
    const double ranges[] = {__builtin_ldexp(range, (int)(-40 * (1 + uniform()) * (1 + uniform()))), 1, 8, range};
    return uniform() * __builtin_fmin(ranges[index % 4], range);
}

template <class Real> static double units_off(Real found, long double exact) {
    const Real rounded = (Real)exact;
    if (found == rounded || (found != found && exact != exact))
        return 0;
    const int bits = sizeof found == 4 ? FLT_MANT_DIG : DBL_MANT_DIG,
              least = sizeof found == 4 ? FLT_MIN_EXP : DBL_MIN_EXP;
    const long double off =
        __builtin_fabsl(found - exact) / __builtin_ldexpl(1, max(__builtin_ilogbl(exact) + 1, least) - bits);
    return off == off ? off : INFINITY;
}

template <class Real, class Ours, class Exact>
static void check(const char *name, double range, double limit, Ours ours, Exact exact) {
    double worst = 0, worst_x = 0, worst_y = 0;
    for (int index = 0; index < 200000; index++) {
        const Real x = sample(index < 256 ? index % 16 : index, range);
        const Real y = index % 3 || index < 256 ? sample(index / 16, range) : __builtin_rint(sample(index, 80));
        const double off = units_off<Real>(ours(x, y), exact(x, y));
        if (off > worst)
            worst = off, worst_x = x, worst_y = y;
    }
    printf("%s %.3g at %.9g, %.9g\n", name, worst, worst_x, worst_y);
    failures += worst > limit;
}

#define CHECK(Real, ours, exact, range, limit) \
    check<Real>(                               \
        #ours, range, limit, [](Real x, Real y) { return ours; }, [](long double x, long double y) { return exact; })
#define CHECK_BOTH(name, range, limit)                              \
    CHECK(float, name##f(x), __builtin_##name##l(x), range, limit); \
    CHECK(double, name(x), __builtin_##name##l(x), range, limit)

static void check_shuffles() {
    for (int width = 1; width <= 64; width *= 2)
        for (int by = 0; by < 64; by++)
            for (own_lane = 0; own_lane < 64; own_lane++) {
                const int place = own_lane % width, first = own_lane - place;
                failures += __shfl(own_lane, by, width) != first + by % width;
                failures += __shfl_up(own_lane, by, width) != (place - by >= 0 ? own_lane - by : own_lane);
                failures += __shfl_down(own_lane, by, width) != (place + by < width ? own_lane + by : own_lane);
                failures += __shfl_xor(own_lane, by, width) !=
                            ((own_lane ^ by) / width <= own_lane / width ? own_lane ^ by : own_lane);
                failures += __shfl_xor(own_lane * 0x100000001LL + 100, by) != (own_lane ^ by) * 0x100000001LL + 100;
            }
    printf("%d shuffles are wrong\n", failures);
}

int main() {
    check_shuffles();
    CHECK_BOTH(exp, 800, 4);
    CHECK_BOTH(expm1, 800, 4);
    CHECK_BOTH(log, 1e30, 4);
    CHECK_BOTH(log2, 1e30, 4);
    CHECK_BOTH(log10, 1e30, 4);
    CHECK_BOTH(log1p, 1e30, 4);
    CHECK_BOTH(tanh, 1e3, 4);
    CHECK_BOTH(sin, 7e13, 4);
    CHECK_BOTH(cos, 7e13, 4);
    CHECK_BOTH(tan, 7e13, 4);
    CHECK_BOTH(erf, 40, 4);
    CHECK_BOTH(erfc, 40, 16);
    CHECK_BOTH(round, 1e10, 0);
    CHECK(float, powf(x, y), __builtin_powl(x, y), 100, 1);
    CHECK(double, pow(x, y), __builtin_powl(x, y), 100, 2000);
    CHECK(double, exp2(x), __builtin_exp2l(x), 1100, 4);
    CHECK(double, pow(3, 20), 3486784401.0L, 1, 0);
    CHECK(float, __expf(x), __builtin_expl(x), 10, 16);
    CHECK(float, __logf(x), __builtin_logl(x), 1e30, 4);
    CHECK(float, 2 + __sinf(x), 2 + __builtin_sinl(x), 3, 16);
    CHECK(float, 2 + __cosf(x), 2 + __builtin_cosl(x), 3, 16);
    return failures != 0;
}

/* Users' kernels on AMD: the maths that ROCm's device libraries would supply. Public functions are templates, so that
 * a source's own function of the same name wins. */
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define FLT_MAX __FLT_MAX__

/* Those that the compiler expands without a library. */
#define fabsf __builtin_fabsf
#define fminf __builtin_fminf
#define fmaxf __builtin_fmaxf
#define fmaf __builtin_fmaf
#define floorf __builtin_floorf
#define ceilf __builtin_ceilf
#define sqrtf __builtin_sqrtf
#define rsqrtf __builtin_amdgcn_rsqf
#define expf __builtin_expf
#define exp2f __builtin_exp2f
#define logf __builtin_logf
#define log2f __builtin_log2f
#define fabs __builtin_fabs
#define fma __builtin_fma
#define sqrt __builtin_sqrt

namespace rk_math {
constexpr double ln2 = 0x1.62e42fefa39efp-1, ln2_rest = 0x1.abc9e3b39803fp-56, root_pi = 1.772453850905516;

/* Integers count as double, as in <cmath>. */
template <class Type> RK_INLINE auto real(Type x) {
    if constexpr (sizeof x <= sizeof(float) && Type(0.5) != 0)
        return (float)x;
    else
        return (double)x;
}

/* A power series that starts at 1, and whose term n is the last times x * ratio(n). */
template <int FloatTerms, int DoubleTerms, class Real, class Ratio> RK_INLINE Real series(Real x, Ratio ratio) {
    Real sum = 1;
#pragma unroll
    for (int n = sizeof x == sizeof(float) ? FloatTerms : DoubleTerms; n > 0; n--)
        sum = 1 + sum * (x * (Real)ratio(n));
    return sum;
}

/* e^x is 2^exponent times 1 plus the result. */
template <class Real> RK_INLINE Real split_exp(Real x, int &exponent) {
    x = x < -800 ? -800 : x > 800 ? 800 : x;
    exponent = x == x ? (int)__builtin_rint(x * Real(1 / ln2)) : 0;
    const Real rest = fma(-exponent, ln2_rest, fma(-exponent, ln2, x));
    return rest * series<6, 12>(rest, [](int n) { return 1.0 / (n + 1); });
}

RK_INLINE double exp(double x) {
    int exponent;
    const double rest = split_exp(x, exponent);
    return __builtin_ldexp(1 + rest, exponent);
}

RK_INLINE float exp(float x) {
    return expf(x);
}

RK_INLINE double exp2(double x) {
    const int exponent = fabs(x) < 1100 ? (int)__builtin_rint(x) : 0;
    return __builtin_ldexp(exp((x - exponent) * ln2), exponent);
}

template <class Real> RK_INLINE Real expm1(Real x) {
    int exponent;
    const Real rest = split_exp(x, exponent);
    const Real power = __builtin_ldexpf(1, exponent);
    return x > 40 ? exp(x) : power * rest + (power - 1);
}

template <class Real> RK_INLINE Real tanh(Real x) {
    const Real rise = expm1<Real>(2 * (fabs(x) > 20 ? 20 : (Real)fabs(x)));
    return __builtin_copysign(rise / (rise + 2), x);
}

/* The logarithm of x without the nearest power of two, which is 2^exponent. */
RK_INLINE double split_log(double x, int &exponent) {
    double mantissa = __builtin_frexp(x, &exponent);
    if (mantissa < 0.7071)
        mantissa *= 2, exponent--;
    const double z = (mantissa - 1) / (mantissa + 1);
    const double rest = 2 * z * series<0, 10>(z * z, [](int n) { return (2 * n - 1.0) / (2 * n + 1); });
    return x == 0 ? -INFINITY : x < 0 ? NAN : x == INFINITY ? x : rest;
}

RK_INLINE double log(double x) {
    int exponent;
    const double rest = split_log(x, exponent);
    return fma(exponent, ln2, rest);
}

RK_INLINE float log(float x) {
    return logf(x);
}

RK_INLINE double log2(double x) {
    int exponent;
    const double rest = split_log(x, exponent);
    return fma(rest, 1 / ln2, exponent);
}

/* The quotient undoes the rounding of the sum. */
template <class Real> RK_INLINE Real log1p(Real x) {
    const Real sum = 1 + x;
    return sum == 1 || sum == INFINITY ? x : log(sum) * (x / (sum - 1));
}

/* Small whole powers are products, so that those which can be exact are. */
RK_INLINE double pow(double x, double y) {
    const bool is_whole = __builtin_rint(y) == y, is_odd = is_whole && __builtin_rint(y / 2) != y / 2;
    if (is_whole && y >= 0 && y <= 64) {
        double product = 1;
        for (int bits = (int)y; bits; bits /= 2, x *= x)
            product *= bits % 2 ? x : 1;
        return product;
    }
    const double size = fabs(x) == 1 ? 1 : exp2(y * log2(fabs(x)));
    return x < 0 && x > -INFINITY && !is_whole ? NAN : is_odd ? __builtin_copysign(size, x) : size;
}

/* Of x plus some quarter turns. Three doubles of pi/2 reduce it exactly enough up to 2^46; beyond, it is NaN. */
template <class Real> RK_INLINE Real sin(Real x, int quarters = 0) {
    if (!(fabs(x) <= 0x1p46))
        return NAN;
    const double turns = __builtin_rint(x * 0.6366197723675814);
    const Real rest =
        fma(turns, 0x1.f1976b7ed8fbcp-110, fma(-turns, 0x1.1a62633145c07p-54, fma(-turns, 0x1.921fb54442d18p+0, x)));
    quarters += (int)(turns - 4 * __builtin_floor(turns / 4));
    const Real value = quarters & 1 ? series<5, 8>(rest * rest, [](int n) { return -0.5 / n / (2 * n - 1); })
                                    : rest * series<4, 8>(rest * rest, [](int n) { return -0.5 / n / (2 * n + 1); });
    return quarters & 2 ? -value : value;
}

template <class Real> RK_INLINE Real erf_near_zero(Real x) {
    return x * Real(2 / root_pi) * series<10, 18>(x * x, [](int n) { return (1.0 - 2 * n) / n / (2 * n + 1); });
}

/* From 1 on, Laplace's continued fraction. */
RK_INLINE double erfc(double x) {
    if (fabs(x) < 1)
        return 1 - erf_near_zero(x);
    const double size = fabs(x) > 30 ? 30 : fabs(x), square = size * size;
    double fraction = size;
    for (int n = 200; n > 0; n--)
        fraction = size + 0.5 * n / fraction;
    const double tail = exp(-square) * (1 - fma(size, size, -square)) / (root_pi * fraction);
    return x < 0 ? 2 - tail : tail;
}

RK_INLINE double erf(double x) {
    return fabs(x) < 1 ? erf_near_zero(x) : __builtin_copysign(1 - erfc(fabs(x)), x);
}

/* The polynomial meets erfc(x) e^(x^2) at the six Chebyshev points of t for x from 0.98 to 3.2. */
RK_INLINE float erf(float x) {
    const float t = 1 / (1 + fabsf(x) / 2);
    const float scaled =
        0.00164699293F +
        t * (0.261339328F + t * (0.390730896F + t * (-0.0533014859F + t * (0.626500268F - t * 0.227113249F))));
    return fabsf(x) < 1 ? erf_near_zero(x) : __builtin_copysignf(1 - scaled * expf(-x * x), x);
}
} // namespace rk_math

/* `name` gives the type of its arguments, and `namef` floats. */
#define RK_GENERIC(name, value)                             \
    template <class Type> RK_INLINE auto name(Type given) { \
        const auto x = rk_math::real(given);                \
        return (decltype(+x))(value);                       \
    }
#define RK_FLOAT(name, value)                               \
    template <class = void> RK_INLINE float name(float x) { \
        return value;                                       \
    }
#define RK_UNARY(name, value) RK_GENERIC(name, value) RK_FLOAT(name##f, value)
#define RK_BINARY(name, value)                                                          \
    template <class Left, class Right> RK_INLINE auto name(Left left, Right right) {    \
        const decltype(rk_math::real(left) + rk_math::real(right)) x = left, y = right; \
        return (decltype(+x))(value);                                                   \
    }
#define RK_FLOATS(name, value)                                       \
    template <class = void> RK_INLINE float name(float x, float y) { \
        return value;                                                \
    }

/* clang-format off */
RK_GENERIC(exp, rk_math::exp(x))
RK_GENERIC(exp2, rk_math::exp2(x))
RK_GENERIC(log, rk_math::log(x))
RK_GENERIC(log2, rk_math::log2(x))
RK_GENERIC(floor, __builtin_floor(x))
RK_GENERIC(ceil, __builtin_ceil(x))
RK_GENERIC(rsqrt, 1 / sqrt(x))
RK_UNARY(expm1, rk_math::expm1(x))
RK_UNARY(log1p, rk_math::log1p(x))
RK_UNARY(log10, rk_math::log((double)x) / 2.302585092994046)
RK_UNARY(tanh, rk_math::tanh(x))
RK_UNARY(sin, rk_math::sin(x))
RK_UNARY(cos, rk_math::sin(x, 1))
RK_UNARY(tan, rk_math::sin(x) / rk_math::sin(x, 1))
RK_UNARY(erf, rk_math::erf(x))
RK_UNARY(erfc, rk_math::erfc(x))
RK_UNARY(trunc, __builtin_trunc(x))
RK_UNARY(round, __builtin_round(x))
RK_UNARY(rint, __builtin_rint(x))
RK_BINARY(fmin, __builtin_fmin(x, y))
RK_BINARY(fmax, __builtin_fmax(x, y))
RK_BINARY(pow, rk_math::pow(x, y))
RK_BINARY(copysign, __builtin_copysign(x, y))
RK_FLOATS(powf, rk_math::pow(x, y))
RK_FLOATS(copysignf, __builtin_copysignf(x, y))

/* The hardware's approximations. Its sine and cosine take whole turns. */
RK_FLOAT(__expf, __builtin_amdgcn_exp2f(x * float(1 / rk_math::ln2)))
RK_FLOAT(__logf, __builtin_amdgcn_logf(x) * float(rk_math::ln2))
RK_FLOAT(__sinf, __builtin_amdgcn_sinf(x * 0.15915494F))
RK_FLOAT(__cosf, __builtin_amdgcn_cosf(x * 0.15915494F))
RK_FLOATS(__powf, __builtin_amdgcn_exp2f(y * __builtin_amdgcn_logf(x)))
RK_FLOATS(__fdividef, x * __builtin_amdgcn_rcpf(y))
/* clang-format on */

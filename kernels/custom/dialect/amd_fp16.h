/* Users' kernels on AMD: the core of hip_fp16.h, for a source that includes it. These types have C's operators. */
typedef _Float16 __half, half;
typedef _Float16 __half2 __attribute__((ext_vector_type(2)));
typedef __half2 half2;

#define RK_HALF(type, name, value, ...) \
    RK_INLINE type name(__VA_ARGS__) {  \
        return value;                   \
    }
#define RK_HALF_AND_PAIR(name, sign) \
    RK_HALF(half, name, a sign b, half a, half b) RK_HALF(half2, name##2, a sign b, half2 a, half2 b)

/* clang-format off */
RK_HALF_AND_PAIR(__hadd, +)
RK_HALF_AND_PAIR(__hsub, -)
RK_HALF_AND_PAIR(__hmul, *)
RK_HALF(half, __hdiv, a / b, half a, half b)
RK_HALF(half, __hmax, fmaxf(a, b), half a, half b)
RK_HALF(half, __hmin, fminf(a, b), half a, half b)
RK_HALF(half, __hfma, __builtin_fmaf16(a, b, c), half a, half b, half c)
RK_HALF(half2, __hfma2, (half2{__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}), half2 a, half2 b, half2 c)
RK_HALF(float, __half2float, a, half a)
RK_HALF(half, __float2half, a, float a)
RK_HALF(half, __float2half_rn, a, float a)
RK_HALF(float, __low2float, a.x, half2 a)
RK_HALF(float, __high2float, a.y, half2 a)
RK_HALF(float2, __half22float2, (float2{a.x, a.y}), half2 a)
RK_HALF(half2, make_half2, (half2{a, b}), half a, half b)
RK_HALF(half2, __halves2half2, make_half2(a, b), half a, half b)
RK_HALF(half2, __floats2half2_rn, make_half2(a, b), float a, float b)
RK_HALF(half2, __float2half2_rn, make_half2(a, a), float a)
RK_HALF(half2, __float22half2_rn, make_half2(a.x, a.y), float2 a)
/* clang-format on */

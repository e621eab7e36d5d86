/* Uses all that the AMD dialect has beyond dialect.hip. With OWN it brings its own of some, as older sources must. */
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#if OWN
#define INFINITY __builtin_huge_valf()
typedef int int4 __attribute__((ext_vector_type(4)));

__device__ float tanhf(float x) {
    return 1 - 2 / (1 + expf(2 * x));
}

__device__ float __shfl_down(float value, int delta) {
    return __shfl_xor(value, delta);
}
#endif

template <class Real> __device__ Real generic(Real x) {
    return exp(x) + exp2(x) + expm1(x) + log(x) + log2(x) + log10(x) + log1p(x) + pow(x, x) + pow(x, 2) + sin(x) +
           cos(x) + tan(x) + tanh(x) + erf(x) + erfc(x) + floor(x) + ceil(x) + trunc(x) + round(x) + rint(x) +
           rsqrt(x) + fmin(x, 1) + fmax(x, 2.0) + copysign(x, x - 1) + exp(1);
}

__global__ void names(float *out, const float *in) {
    const int4 words = ((const int4 *)in)[threadIdx.x];
    const uint2 pair = make_uint2(words.x, __float_as_uint(in[0]));
    float x = __int_as_float(words.w) + __uint_as_float(pair.y) + make_float4(1, 2, 3, in[1]).w;
    x = tanhf(x) + erff(x) + erfcf(x) + sinf(x) + cosf(x) + tanf(x) + powf(x, in[2]) + expm1f(x) + log1pf(x) +
        roundf(x);
    x = __expf(x) + __logf(x) + __sinf(x) + __cosf(x) + __powf(x, in[3]) + __fdividef(x, in[4]);
    x = fmaxf(-INFINITY, generic(x)) + __shfl_down(x, 1) + __shfl_up(x, 2, 16) + __shfl_xor(x, 4, 32) + __shfl(x, 0);
    const __half h = __hfma(((const half *)in)[threadIdx.x], __float2half(x), __hmax(__hadd(x, 1), __hdiv(1, x)));
    const __half2 both = __hfma2(((const half2 *)in)[threadIdx.x], __floats2half2_rn(x, 1),
                                 __hmul2(make_half2(h, h), __float2half2_rn(x)));
    __threadfence();
    out[threadIdx.x] = __shfl_down(generic((double)x), 1u) + __half2float(__shfl_xor(h, 1)) + __half22float2(both).y;
}

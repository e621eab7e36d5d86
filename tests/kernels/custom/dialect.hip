/* Uses what the GPU dialects promise: each block of 64 threads writes one number. */
#include <hip/hip_runtime.h>

extern "C" __global__ void __launch_bounds__(64) mix(float *out, const float *in, long long count) {
    __shared__ float parts[64];
    __shared__ int arrived;
    const float x = in[min(blockIdx.x * blockDim.x + threadIdx.x, (unsigned)count - 1)];
    const float4 terms = {sqrtf(fabsf(x)), expf(fminf(x, 1)), logf(fmaxf(x, 1)), rsqrtf(1 + x * x)};
    parts[threadIdx.x] = terms.x + terms.y + terms.z + terms.w;
    if (threadIdx.x == 0)
        arrived = 0;
    __syncthreads();
    atomicAdd(&arrived, 1);
    float sum = parts[63 - threadIdx.x];
#if RK_ON_AMD
    sum += __shfl_xor(sum, 1);
#else
    sum += __shfl_xor_sync(~0U, sum, 1);
#endif
    __syncthreads();
    if (threadIdx.x == 0)
        out[blockIdx.x] = sum + arrived + gridDim.x + (METHOD == METHOD_SLOW ? 0 : warpSize % 32);
}

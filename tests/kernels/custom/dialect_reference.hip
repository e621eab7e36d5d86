/* What dialect.hip comes to. */
__global__ void plain(float *out, const float *in, long long count) {
    float sum = 64 + count / 64;
#pragma unroll 1
    for (int index = 62; index < 64; index++) {
        const float x = in[blockIdx.x * 64 + index];
        sum += sqrtf(x < 0 ? -x : x) + expf(x < 1 ? x : 1) + (x > 1 ? logf(x) : 0) + 1 / sqrtf(1 + x * x);
    }
    out[blockIdx.x] = sum;
}

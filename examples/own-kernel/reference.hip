/* What filter.hip must compute, written as plainly as it can be: one pixel a thread, summed in double precision. */
__global__ void plain_filter(float *out, const float *image, const float *weights, int rows, int columns, float gain) {
    const int width = 2 * RADIUS + 1;
    const long long pixel = (long long)blockIdx.x * blockDim.x + threadIdx.x, row = pixel / columns;
    if (row >= rows)
        return;
    double sum = 0;
    for (int y = 0; y < width; y++)
        for (int x = 0; x < width; x++)
            sum += (double)weights[y * width + x] * image[(row + y) * (columns + width - 1) + pixel % columns + x];
    out[pixel] += (float)(gain * sum);
}

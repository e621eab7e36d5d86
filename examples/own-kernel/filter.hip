/* Adds a filtered image to `out`. Each thread makes TILE_Y rows of TILE_X pixels, so that it loads each input once
 * for several of them. The image has a border of RADIUS pixels all round. */
#define WIDTH (2 * RADIUS + 1)

__global__ void filter(float *__restrict__ out, const float *__restrict__ image, const float *__restrict__ weights,
                       int rows, int columns, float gain) {
    const int left = (blockIdx.x * blockDim.x + threadIdx.x) * TILE_X;
    const int top = (blockIdx.y * blockDim.y + threadIdx.y) * TILE_Y;
    if (left >= columns || top >= rows)
        return;
    const long long stride = columns + WIDTH - 1;
    float sums[TILE_Y][TILE_X] = {{0}};
#pragma unroll
    for (int line = 0; line < TILE_Y + WIDTH - 1; line++) {
        float pixels[TILE_X + WIDTH - 1];
#pragma unroll
        for (int x = 0; x < TILE_X + WIDTH - 1; x++)
            pixels[x] = image[(top + line) * stride + left + x];
#pragma unroll
        for (int y = 0; y < TILE_Y; y++) {
            if (line < y || line - y >= WIDTH)
                continue;
#pragma unroll
            for (int tap = 0; tap < WIDTH; tap++)
#pragma unroll
                for (int x = 0; x < TILE_X; x++)
                    sums[y][x] += weights[(line - y) * WIDTH + tap] * pixels[x + tap];
        }
    }
#pragma unroll
    for (int y = 0; y < TILE_Y; y++)
#pragma unroll
        for (int x = 0; x < TILE_X; x++)
            out[(long long)(top + y) * columns + left + x] += gain * sums[y][x];
}

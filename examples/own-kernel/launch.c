/* Launches the tuned filter on the CPU, from the tables in the folder that is its argument. */
#include <rocke/custom.h>
#include <stdio.h>

enum { ROWS = 64, COLUMNS = 256, WIDTH = 5, PIXELS = (ROWS + WIDTH - 1) * (COLUMNS + WIDTH - 1) };

static _Alignas(16) float out[ROWS * COLUMNS], image[PIXELS], weights[WIDTH * WIDTH];

int main(int count, char **words) {
    for (int index = 0; index < PIXELS; index++)
        image[index] = weights[index % (WIDTH * WIDTH)] = 1;
    rocke_options options = {.size = sizeof options, .device = "cpu"};
    rocke_library *library = NULL;
    rocke_plan plan;
    rocke_error error;
    int64_t sizes[] = {ROWS, COLUMNS}, tile_x;
    void *buffers[] = {out, image, weights};
    double gain = 2;
    int failed = rocke_open(count > 1 ? words[1] : "results", &options, &library, &error) ||
                 rocke_custom_plan(library, "filter", sizes, 2, "radius=2", &plan, &error) ||
                 rocke_plan_parameter(&plan, "tile_x", &tile_x, &error) ||
                 rocke_custom_launch(&plan, buffers, 3, &gain, 1, NULL, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        printf("tile_x is %d; the last pixel is %g\n", (int)tile_x, out[ROWS * COLUMNS - 1]);
    rocke_close(library);
    return failed;
}

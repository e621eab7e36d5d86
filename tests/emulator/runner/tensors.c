/* gfx1250's tensor data mover, for two dimensions. The descriptor's bits are those that LLVM's lowering of it writes
 * and AMD's emulator reads. A copy's target holds NaNs until the wave that started it waits. */
#include "tests/emulator/runner/machine.h"

#include <string.h>

enum { MAX_LOADS = 8 };

static struct load {
    unsigned thread, first[4], second[8];
} loads[MAX_LOADS];
static int load_count;

static uint64_t field(const unsigned *words, int start, int bits) {
    uint64_t value = 0;
    for (int bit = 0; bit < bits; bit++)
        value |= (uint64_t)(words[(start + bit) / 32] >> (start + bit) % 32 & 1) << bit;
    return value;
}

static void write_tile(const struct load *load, bool lands) {
    const unsigned *second = load->second;
    if (load->first[0] != 1 || field(load->first, 126, 2) != 2 || field(second, 0, 20) || field(second, 144, 16))
        fault("a tensor load that is no plain tile of bytes");
    const unsigned char *from = (const unsigned char *)field(load->first, 64, 57);
    uint64_t width = field(second, 48, 32), height = field(second, 80, 32), stride = field(second, 160, 48);
    uint64_t tile_width = field(second, 112, 16), bytes = tile_width * field(second, 128, 16);
    uint64_t interval = 8U << field(second, 22, 3), padding = field(second, 20, 1) * 4 * (field(second, 25, 7) + 1);
    for (uint64_t at = 0; at < bytes; at++) {
        unsigned char *to = dynamic_shared + load->first[1] + at + at / interval * padding, value;
        move_checked(&value, to, 1);
        *to = lands ? 0 : 0xff;
        if (lands && at % tile_width < width && at / tile_width < height)
            move_checked(to, from + at / tile_width * stride + at % tile_width, 1);
    }
}

void emulate_tensor_load(const unsigned *first, const unsigned *second) {
    if (lane_index() != 0)
        return;
    if (load_count == MAX_LOADS)
        fault("too many tensor loads are under way");
    struct load *load = &loads[load_count++];
    load->thread = emulated_position.thread[0];
    memcpy(load->first, first, sizeof load->first);
    memcpy(load->second, second, sizeof load->second);
    write_tile(load, false);
}

void emulate_tensor_wait(void) {
    int kept = 0;
    for (int index = 0; index < load_count; index++) {
        if (loads[index].thread == emulated_position.thread[0])
            write_tile(&loads[index], true);
        else
            loads[kept++] = loads[index];
    }
    load_count = kept;
}

/* Device code for GPUs: stream-K's reduction. Each wave of a helper leaves its sums in the workspace, just as its lanes
 * hold them, and raises a flag. The same wave of the tile's owner adds the tails in a fixed order.
 *
 * The workspace need not be cleared: a raised flag is one value of 64 bits, which the owner then wipes out.
 *
 * Compile-time inputs: none. */
#pragma once

#include "kernels/arch/VENDOR_memory.h"
#include "kernels/elements.h"
#include "kernels/tile/scheduler.h"

/* As an fp64, and in its low half as an fp32, it is a signalling NaN, which no sum can be. */
#define RAISED_FLAG 0x7ff3c1a57fa9e64bULL

enum { LOADS_AT_ONCE = 8 }; /* There are registers for so many. */

/* A wave, among the `waves` that hold one tile's sums. */
struct stream_wave {
    int index, waves, lane;
};

/* Joins `Count` sums of each lane, which `get(i)` reads and `set(i, value)` writes. False for a tail, which is then
 * done. */
template <int Count, class Get, class Set>
DEVICE bool join_stream_sums(const struct stream_k *stream, int item, struct stream_wave wave, Get get, Set set) {
    static_assert(Count % 4 == 0, "sums move four at a time");
    const int past = item - stream->whole, is_tail = past >= 0 && past < stream->tails;
    const int cuts = past < stream->tails ? 0 : stream->cuts;
    int slot = (is_tail ? past : past - stream->tails) * wave.waves + wave.index;
    const auto sums_in = [&](int index) INLINED {
        return (real4 *)stream->sums + (i64)index * (Count / 4 * ARCH_WAVE) + wave.lane;
    };
    NO_UNROLL for (int cut = 0; cut < cuts; cut++, slot += (int)stream->tiles.value * wave.waves) {
        const real4 *from = sums_in(slot);
        while (same_in_wave(*(volatile u64 *)&stream->flags[slot] != RAISED_FLAG))
            ;
        acquire_from_device(&stream->flags[slot]);
        wave_barrier();
        if (wave.lane == 0)
            *(volatile u64 *)&stream->flags[slot] = 0;
        UNROLL for (int first = 0; first < Count; first += 4 * LOADS_AT_ONCE) {
            real4 terms[LOADS_AT_ONCE];
            UNROLL for (int i = 0; i < LOADS_AT_ONCE && first + 4 * i < Count; i++) terms[i] =
                from[(first / 4 + i) * ARCH_WAVE];
            scheduling_barrier();
            UNROLL for (int i = 0; i < LOADS_AT_ONCE && first + 4 * i < Count; i++)
                wait_for_load(*(const chunk *)&terms[i]);
            UNROLL for (int i = 0; i < 4 * LOADS_AT_ONCE && first + i < Count; i++)
                set(first + i, get(first + i) + terms[i / 4].at[i % 4]);
            scheduling_barrier();
        }
    }
    if (is_tail) {
        real4 *to = sums_in(slot);
        UNROLL for (int i = 0; i < Count; i += 4)
            to[i / 4 * ARCH_WAVE] = {{get(i), get(i + 1), get(i + 2), get(i + 3)}};
        release_to_device();
        wave_barrier();
        if (wave.lane == 0)
            *(volatile u64 *)&stream->flags[slot] = RAISED_FLAG;
        return false;
    }
    return true;
}

/* Loads the LDS profiles and counts the words that meet in a bank. */
#include "core/arch/lds.h"

#include "core/base/embedded.h"
#include "core/base/forks.h"
#include "core/base/numbers.h"

#include <jansson.h>

enum { MAX_BANKS = 64 };

const char *const rk_lds_access_names[] = {"read_b32",  "read_b64",   "read_b128", "write_b32",
                                           "write_b64", "write_b128", NULL};

static struct rk_lds_profile profiles[RK_CATALOG_CAPACITY][RK_LDS_ACCESSES]; /* Zero for an arch without any. */

static void add_arch(const struct rk_arch *arch, const json_t *entry) {
    for (int access = 0; arch && access < RK_LDS_ACCESSES; access++) {
        const json_t *json = json_object_get(entry, rk_lds_access_names[access]);
        const json_t *masks = json_object_get(json, "phase_masks");
        struct rk_lds_profile *profile = &profiles[arch->index][access];
        profile->lanes = arch->wave;
        profile->bytes = 4 << access % RK_WRITE_B32;
        profile->banks = (int)json_integer_value(json_object_get(json, "banks"));
        profile->phase_bits = (int)rk_min((int64_t)json_array_size(masks), RK_LDS_MAX_PHASE_BITS);
        for (int bit = 0; bit < profile->phase_bits; bit++)
            profile->phase_masks[bit] = (unsigned)json_integer_value(json_array_get(masks, (size_t)bit));
    }
}

static void load_profiles(void) {
    json_t *file = json_loads(rk_embedded("spaces/lds.json"), 0, NULL), *entry, *name;
    size_t entry_index, name_index;
    json_array_foreach(json_object_get(file, "profiles"), entry_index, entry) {
        json_array_foreach(json_object_get(entry, "archs"), name_index, name) {
            add_arch(rk_arch_find(json_string_value(name)), entry);
        }
    }
    json_decref(file);
}

const struct rk_lds_profile *rk_lds_profile(const struct rk_arch *arch, enum rk_lds_access access) {
    static struct rk_once once;
    rk_once(&once, load_profiles);
    return arch && profiles[arch->index][access].lanes ? &profiles[arch->index][access] : NULL;
}

static int phase_of(const struct rk_lds_profile *profile, int lane) {
    int phase = 0;
    for (int bit = 0; bit < profile->phase_bits; bit++)
        phase |= __builtin_parity((unsigned)lane & profile->phase_masks[bit]) << bit;
    return phase;
}

/* Marks the phase's lanes in the prediction, and returns its cycles: the most distinct words in one bank. */
static int predict_phase(const struct rk_lds_profile *profile, const int64_t *addresses, int phase,
                         struct rk_lds_prediction *prediction) {
    int64_t words[MAX_BANKS][RK_LDS_MAX_LANES]; /* No lane's access is wide enough to meet a bank twice. */
    uint64_t lanes[MAX_BANKS] = {0};
    int counts[MAX_BANKS] = {0}, cycles = 0;
    for (int lane = 0; lane < profile->lanes; lane++) {
        if (addresses[lane] == RK_LDS_INACTIVE || phase_of(profile, lane) != phase)
            continue;
        for (int64_t word = addresses[lane] / 4; word < addresses[lane] / 4 + profile->bytes / 4; word++) {
            int bank = (int)(word % profile->banks), place = 0;
            while (place < counts[bank] && words[bank][place] != word)
                place++;
            words[bank][place] = word;
            counts[bank] += place == counts[bank];
            lanes[bank] |= UINT64_C(1) << lane;
        }
    }
    for (int bank = 0; bank < profile->banks; bank++) {
        prediction->active |= lanes[bank];
        prediction->conflicted |= counts[bank] > 1 ? lanes[bank] : 0;
        prediction->broadcast |= __builtin_popcountll(lanes[bank]) > 1 ? lanes[bank] : 0;
        cycles = (int)rk_max(cycles, counts[bank]);
    }
    return cycles;
}

struct rk_lds_prediction rk_lds_predict(const struct rk_lds_profile *profile, const int64_t *addresses) {
    struct rk_lds_prediction prediction = {0};
    for (int phase = 0; phase < 1 << profile->phase_bits; phase++) {
        int cycles = predict_phase(profile, addresses, phase, &prediction);
        prediction.cycles += cycles;
        prediction.ideal_cycles += cycles > 0;
        prediction.ways = (int)rk_max(prediction.ways, cycles);
    }
    prediction.broadcast &= ~prediction.conflicted;
    return prediction;
}

int rk_lds_operand_ways(const struct rk_arch *arch, int64_t rows, int64_t pitch) {
    const struct rk_lds_profile *profile = rk_lds_profile(arch, RK_READ_B128);
    if (!profile)
        return 0;
    int64_t addresses[RK_LDS_MAX_LANES];
    for (int lane = 0; lane < profile->lanes; lane++)
        addresses[lane] = lane % rows * pitch + lane / rows * profile->bytes;
    return rk_lds_predict(profile, addresses).ways;
}

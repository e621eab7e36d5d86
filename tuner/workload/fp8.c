/* FP8 comes in two kinds, OCP and FNUZ. Many files call both by one name, and mean the one that their GPU has. */
#include "tuner/workload/reader.h"

#include <stdlib.h>

unsigned rk_fp8_kind_of_arch(const struct rk_arch *arch) {
    for (int index = 0; index < arch->atom_count; index++)
        if (rk_fp8_kind_of_dtype(arch->atoms[index].a) == RK_FP8_FNUZ)
            return RK_FP8_FNUZ;
    return RK_FP8_OCP;
}

bool rk_fp8_convert(struct rk_problem *problem, unsigned kind) {
    bool found = false;
    for (int index = 0; index < problem->family->field_count; index++) {
        int64_t *value = &problem->value[index];
        if (problem->family->fields[index].choices != rk_dtype_names || rk_fp8_kind_of_dtype(*value) != RK_FP8_OCP)
            continue;
        found = true;
        if (kind == RK_FP8_FNUZ)
            *value = *value == ROCKE_FP8 ? ROCKE_FP8_FNUZ : ROCKE_BF8_FNUZ;
    }
    return found;
}

static bool add_for_kinds(struct rk_workload *workload, const struct rk_workload_entry *entry, unsigned kinds,
                          rocke_error *error) {
    if (!entry->fp8_unstated)
        return rk_workload_add(workload, entry, error);
    for (unsigned kind = RK_FP8_OCP; kind <= RK_FP8_FNUZ; kind++) {
        struct rk_workload_entry copy = *entry;
        copy.fp8_unstated = false;
        copy.not_for_kinds = kinds & ~kind;
        rk_fp8_convert(&copy.problem, kind);
        if ((kinds & kind) && !rk_workload_add(workload, &copy, error))
            return false;
    }
    return true;
}

bool rk_workload_settle_fp8(struct rk_workload *workload, unsigned kinds, rocke_error *error) {
    static const char *const notes[] = {
        "FP8 of unstated kind is shown as OCP, and will follow the target; --gpu-targets names one.",
        [RK_FP8_OCP] = "FP8 of unstated kind was read as OCP, like the target's.",
        [RK_FP8_FNUZ] = "FP8 of unstated kind was read as FNUZ, like the target's.",
        [RK_FP8_OCP | RK_FP8_FNUZ] = "FP8 of unstated kind was read as OCP or FNUZ, like each target's."};
    bool unstated = false, done = true;
    for (size_t index = 0; index < workload->entries.count; index++)
        unstated |= workload->entries.items[index].fp8_unstated;
    if (unstated && !rk_workload_note(workload, notes[kinds]))
        return rk_out_of_memory(error);
    if (!unstated || !kinds)
        return true;
    struct rk_workload_entry *entries = workload->entries.items;
    size_t count = workload->entries.count;
    memset(&workload->entries, 0, sizeof workload->entries);
    rk_map_free(&workload->index);
    for (size_t index = 0; index < count; index++) {
        done = done && add_for_kinds(workload, &entries[index], kinds, error);
        free(entries[index].passes.items);
    }
    free(entries);
    return done;
}

/* Decides whether a record still describes the device and the code at hand. */
#include "kernels/source.h"
#include "tuner/journal.h"

#include <string.h>

bool rk_journal_same_device(const struct rk_journal_run *a, const struct rk_journal_run *b) {
    return a->target.arch == b->target.arch && a->target.units == b->target.units &&
           strcmp(a->device, b->device) == 0 && strcmp(a->target_id, b->target_id) == 0;
}

bool rk_journal_source_hash(const struct rk_kernel *kernel, const struct rk_arch *arch, uint64_t *hash,
                            rocke_error *error) {
    enum { REMEMBERED = 16 };
    static _Thread_local struct source {
        const struct rk_kernel *kernel;
        const struct rk_arch *arch;
        uint64_t hash;
    } sources[REMEMBERED];
    static _Thread_local unsigned next;

    for (int index = 0; index < REMEMBERED; index++) {
        if (sources[index].kernel == kernel && sources[index].arch == arch) {
            *hash = sources[index].hash;
            return true;
        }
    }
    if (!rk_source_hash(kernel, arch, hash, error))
        return false;
    sources[next++ % REMEMBERED] = (struct source){kernel, arch, *hash};
    return true;
}

bool rk_journal_is_current(const struct rk_journal_candidate *candidate, const struct rk_arch *arch) {
    uint64_t hash;
    return rk_journal_source_hash(candidate->config.kernel, arch, &hash, NULL) && hash == candidate->source_hash;
}

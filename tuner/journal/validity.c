/* Decides whether a record still describes the device and the code at hand. */
#include "kernels/source.h"
#include "tuner/journal/journal.h"

#include <string.h>

bool rk_journal_same_device(const struct rk_journal_run *a, const struct rk_journal_run *b) {
    return a->target.arch == b->target.arch && a->target.units == b->target.units &&
           strcmp(a->device, b->device) == 0 && strcmp(a->target_id, b->target_id) == 0;
}

bool rk_journal_is_current(const struct rk_journal_record *record) {
    const struct rk_journal_candidate *candidate = record->candidate;
    return candidate->source_hash == rk_source_hash(record->problem, &candidate->config, record->run->target.arch);
}

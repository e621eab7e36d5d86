/* Tries a winner's row through librocke, from a scratch folder that nobody else reads. */
#include "core/base/numbers.h"
#include "tuner/run/session.h"
#include "tuner/system/scratch.h"

#include <string.h>

static bool is_dispatched(const struct rk_outcome *outcome, const struct rk_journal_candidate *winner) {
    return outcome->source == ROCKE_TUNED && outcome->object_hash == winner->object_hash &&
           memcmp(&outcome->config, &winner->config, sizeof winner->config) == 0;
}

bool check_dispatch(struct device_thread *thread, const struct rk_result *result, struct rk_outcome *outcome,
                    rocke_error *error) {
    struct rk_candidate library = {.kind = RK_CANDIDATE_LIBRARY};
    double start = rk_seconds();
    struct rk_scratch scratch;
    if (!rk_scratch_make(&scratch, error))
        return false;
    memcpy(library.path, scratch.path, sizeof library.path);
    bool fine = publish_row_to(thread->target, library.path, result, error);
    thread->seconds[RK_WRITING] += rk_seconds() - start;
    fine = fine && (rk_worker_verify(thread->device->worker, &library, outcome, error) || trial_worker_failed(thread));
    rk_scratch_remove(&scratch);
    if (fine && outcome->verdict == RK_PASSED && !is_dispatched(outcome, &result->decision.winner))
        *outcome = (struct rk_outcome){.verdict = RK_WRONG, .detail = "librocke does not dispatch its row"};
    return fine;
}

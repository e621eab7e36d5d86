/* Tries a winner's row through librocke, from a scratch folder that nobody else reads. */
#include "library/base/numbers.h"
#include "tuner/run/session.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static bool make_folder(char path[PATH_MAX], rocke_error *error) {
    const char *scratch = getenv("TMPDIR");
    return rk_path(path, error, "%s/rocke-tune-XXXXXX", scratch && *scratch ? scratch : P_tmpdir) &&
           (mkdtemp(path) ||
            rk_fail(error, ROCKE_UNAVAILABLE, "%s: cannot make the folder: %s", path, strerror(errno)));
}

static bool is_dispatched(const struct rk_outcome *outcome, const struct rk_journal_candidate *winner) {
    return outcome->source == ROCKE_TUNED && outcome->object_hash == winner->object_hash &&
           memcmp(&outcome->config, &winner->config, sizeof winner->config) == 0;
}

bool staging_verify(struct lane *lane, const struct rk_result *result, struct rk_outcome *outcome, rocke_error *error) {
    struct rk_candidate library = {.kind = RK_CANDIDATE_LIBRARY};
    double start = rk_seconds();
    if (!make_folder(library.path, error))
        return false;
    bool fine = site_stage(lane->site, library.path, result, error);
    lane->seconds[RK_WRITING] += rk_seconds() - start;
    fine = fine && (rk_worker_verify(lane->member->worker, &library, outcome, error) || trial_worker_failed(lane));
    nftw(library.path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    if (fine && outcome->verdict == RK_PASSED && !is_dispatched(outcome, &result->decision.winner))
        *outcome = (struct rk_outcome){.verdict = RK_WRONG, .detail = "librocke does not dispatch its row"};
    return fine;
}

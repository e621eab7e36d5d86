/* cuBLASLt and hipBLASLt as a GPU's peer, called as a framework calls them. */
#include "core/base/numbers.h"
#include "tuner/measure/outcome.h"
#include "tuner/peer/peer.h"

#include <stdlib.h>

/* One answer of the heuristic. */
struct answer {
    int count; /* 0 until it is asked for. */
    struct rk_vendor_choice choices[RK_MAX_PEER_CHOICES];
};

struct blas_lt {
    struct rk_peer peer;

    /* Of the problem. The first choice is what a caller that asks for one gets, as frameworks do. */
    struct rk_problem problem;
    struct rk_vendor_gemm *gemm;
    struct answer first, all;
};

static bool describe(struct blas_lt *lt, const struct rk_problem *problem, rocke_error *error) {
    if (lt->gemm && memcmp(&lt->problem, problem, sizeof *problem) == 0)
        return true;
    rk_vendor_gemm_close(lt->gemm);
    lt->problem = *problem;
    lt->first.count = lt->all.count = 0;
    lt->gemm = rk_vendor_gemm_open(lt->peer.library, problem, RK_FRAMEWORK_TERMS, ROCKE_ANY_WORKSPACE, error);
    return lt->gemm != NULL;
}

static bool time_heuristic(struct rk_peer *peer, const struct rk_problem *problem, int calls, double *seconds,
                           rocke_error *error) {
    struct blas_lt *lt = (struct blas_lt *)peer;
    struct rk_vendor_choice choice;
    bool asked = describe(lt, problem, error);
    double start = rk_seconds();
    while (asked && calls--)
        asked = rk_vendor_suggest(lt->gemm, 1, &choice, error) > 0;
    *seconds = rk_seconds() - start;
    return asked;
}

static bool plan(struct rk_peer *peer, const struct rk_problem *problem, int choice, rocke_error *error) {
    struct blas_lt *lt = (struct blas_lt *)peer;
    struct answer *answer = choice ? &lt->all : &lt->first;
    if (!describe(lt, problem, error))
        return false;
    if (!answer->count)
        answer->count = rk_vendor_suggest(lt->gemm, choice ? RK_MAX_PEER_CHOICES : 1, answer->choices, error);
    if (choice >= answer->count)
        return answer->count &&
               rk_fail(error, ROCKE_UNAVAILABLE, "%s has %d kernels for this problem", peer->name, answer->count);
    answer->choices[choice].workspace_bytes = (size_t)peer->workspace_bytes;
    return true;
}

static bool launch(struct rk_peer *peer, int choice, const struct rk_operands *operands, void *stream,
                   rocke_error *error) {
    struct blas_lt *lt = (struct blas_lt *)peer;
    return rk_vendor_launch(lt->gemm, &(choice ? &lt->all : &lt->first)->choices[choice], operands, stream, error);
}

static void close_peer(struct rk_peer *peer) {
    rk_vendor_gemm_close(((struct blas_lt *)peer)->gemm);
    rk_vendor_close(peer->library);
    free(peer);
}

struct rk_peer *rk_blas_lt_open(enum rk_vendor vendor, rocke_error *error) {
    _Static_assert((int)RK_MAX_PEER_CHOICES <= RK_MOST_SUGGESTIONS, "the heuristic is asked for all at once");
    struct rk_vendor_library *library = rk_vendor_open(vendor, error);
    struct blas_lt *lt = library ? rk_allocate(sizeof *lt, error) : NULL;
    if (!lt) {
        rk_vendor_close(library);
        return NULL;
    }
    lt->peer = (struct rk_peer){
        "", (int64_t)rk_vendor_most_workspace(library), plan, launch, close_peer, time_heuristic, library};
    const struct rk_vendor_build *from = rk_vendor_build_of(library);
    snprintf(lt->peer.name, sizeof lt->peer.name, "%s %.*s", from->library, (int)strcspn(from->build, "-"),
             from->build);
    return &lt->peer;
}

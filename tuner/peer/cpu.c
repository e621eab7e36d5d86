/* The CPU's peer: oneDNN for the 16-bit types, and OpenBLAS for the rest. Each is opened when first needed, and the
 * peer bears the name of the one that was last asked to plan. */
#include "core/base/array.h"
#include "kernels/gemm/gemm.h"
#include "tuner/peer/peer.h"

#include <stdlib.h>

enum { OPENBLAS, ONEDNN, LIBRARIES };

struct cpu_peer {
    struct rk_peer peer;
    int threads;
    struct rk_peer *libraries[LIBRARIES], *current;
    rocke_error missing[LIBRARIES]; /* So that each is looked for once. */
};

static bool plan(struct rk_peer *peer, const struct rk_problem *problem, int choice, rocke_error *error) {
    struct cpu_peer *cpu = (struct cpu_peer *)peer;
    const int which =
        problem->family == &rk_gemm && rk_dtype_bits(problem->value[GEMM_DTYPE]) == 16 ? ONEDNN : OPENBLAS;
    if (!cpu->libraries[which] && cpu->missing[which].status == ROCKE_OK)
        cpu->libraries[which] =
            (which == ONEDNN ? rk_onednn_open : rk_openblas_open)(cpu->threads, &cpu->missing[which]);
    if (!cpu->libraries[which])
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s", cpu->missing[which].message);
    cpu->current = cpu->libraries[which];
    rk_copy_string(peer->name, cpu->current->name);
    return cpu->current->plan(cpu->current, problem, choice, error);
}

static bool launch(struct rk_peer *peer, int choice, const struct rk_operands *operands, void *stream,
                   rocke_error *error) {
    struct rk_peer *current = ((struct cpu_peer *)peer)->current;
    return current->launch(current, choice, operands, stream, error);
}

static void close_peer(struct rk_peer *peer) {
    for (int which = 0; which < LIBRARIES; which++)
        rk_peer_close(((struct cpu_peer *)peer)->libraries[which]);
    free(peer);
}

struct rk_peer *rk_cpu_peer_open(int threads, rocke_error *error) {
    struct cpu_peer *cpu = rk_allocate(sizeof *cpu, error);
    if (!cpu)
        return NULL;
    *cpu = (struct cpu_peer){{.plan = plan, .launch = launch, .close = close_peer}, .threads = threads};
    return &cpu->peer;
}

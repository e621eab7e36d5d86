/* What holds for every vendor's library. */
#include "tuner/peer/peer.h"

#include "kernels/gemm/gemm.h"

#include <math.h>

struct rk_peer *rk_peer_open(const struct rk_device *device, rocke_error *error) {
    const struct rk_target *target = &device->info.target;
    return target->arch->vendor == RK_CPU ? rk_cpu_peer_open(target->units, error)
                                          : rk_blas_lt_open(target->arch->vendor, error);
}

void rk_peer_close(struct rk_peer *peer) {
    if (peer)
        peer->close(peer);
}

double rk_peer_allowance(const struct rk_problem *problem) {
    double typical_sum = sqrt((double)problem->value[GEMM_K]) + 4;
    return typical_sum / 32;
}

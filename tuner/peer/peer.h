/* The vendor's GEMM library, loaded at run time: cuBLASLt, hipBLASLt, OpenBLAS or oneDNN. One thread uses a peer, and
 * on a GPU that is the one that opened the device. */
#pragma once

#include "core/device/device.h"
#include "library/vendor/vendor.h"

struct rk_peer {
    char name[128]; /* With its version. */
    int64_t workspace_bytes;

    /* Readies one of the library's heuristic choices, from 0, for the problem; those readied for the same problem stay
     * so. ROCKE_UNAVAILABLE if it lacks the problem or has fewer choices. */
    bool (*plan)(struct rk_peer *peer, const struct rk_problem *problem, int choice, rocke_error *error);

    /* Queues one call of a readied choice. The operands are aligned to 256 bytes unless the problem's `align` is less
     * than 16. */
    bool (*launch)(struct rk_peer *peer, int choice, const struct rk_operands *operands, void *stream,
                   rocke_error *error);
    void (*close)(struct rk_peer *peer);

    /* The time that `calls` requests for the first choice take, and nothing else; NULL where there is no heuristic. */
    bool (*time_heuristic)(struct rk_peer *peer, const struct rk_problem *problem, int calls, double *seconds,
                           rocke_error *error);

    struct rk_vendor_library *library; /* Owned; NULL unless librocke can launch its solutions. */
};

/* The one for the device's vendor; ROCKE_UNAVAILABLE if that is not installed. */
struct rk_peer *rk_peer_open(const struct rk_device *device, rocke_error *error);

/* Accepts NULL. */
void rk_peer_close(struct rk_peer *peer);

/* The absolute error that a peer is allowed on top of our tolerance. It may keep partial sums in 16 bits and
 * approximate its activations, so its check only shows that it computes the same problem. */
double rk_peer_allowance(const struct rk_problem *problem);

/* For rk_peer_open. */
struct rk_peer *rk_blas_lt_open(enum rk_vendor vendor, rocke_error *error);
struct rk_peer *rk_cpu_peer_open(int threads, rocke_error *error);
struct rk_peer *rk_openblas_open(int threads, rocke_error *error);
struct rk_peer *rk_onednn_open(int threads, rocke_error *error);

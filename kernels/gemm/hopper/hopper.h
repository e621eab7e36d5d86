/* What another family's host half needs to use the Hopper main loop, ring.h. */
#ifndef RK_HOPPER_H
#define RK_HOPPER_H

#include "kernels/family.h"

enum { HOPPER_RESERVED_LDS_BYTES = 1024 /* By the driver, for each workgroup. */ };

/* Writes WGMMA for a GEMM problem, with `width` rows of Q. */
void hopper_define_product(const struct rk_problem *problem, int width, struct rk_text *source);

#endif

/* The expected values, in double precision. A workgroup takes a row. */
#include "kernels/check/expected.h"
#include "kernels/elements.h"
#include "kernels/lora/arguments.h"

KERNEL(lora_reference, struct lora_arguments, MAX_RANK) {
    SHARED double middle[MAX_RANK];
    const i64 row = place.group, own = place.thread, n = args->up.out.n, rank = args->up.out.k;
    middle[own] = 0;
    for (int k = 0; own < rank && k < args->k; k++)
        middle[own] += load_element(DTYPE, args->x.data, row * args->k + k) *
                       load_element(DTYPE, args->down.data, own * args->k + k);
    barrier();
    for (i64 column = own; column < n; column += MAX_RANK) {
        double sum = 0, squares = 1e-20;
        for (int index = 0; index < rank; index++) {
            const double term = middle[index] * load_element(DTYPE, args->up.b.data, column * rank + index);
            sum += term;
            squares += term * term;
        }
        /* The kernel rounds each middle value to 16 bits. Those errors are independent, so their squares add. */
        store_expected(DTYPE, args->up.out.c, row * n + column,
                       {sum, 0x1p-6 * squares * reciprocal_root((float)squares)});
    }
}

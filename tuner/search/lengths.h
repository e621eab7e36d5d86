/* Learns which features matter. */
#ifndef RK_LENGTHS_H
#define RK_LENGTHS_H

#include "tuner/search/surrogate.h"

/* Moves the surrogate's lengths and noise towards those that best explain its rows, and leaves it solved. It takes time
 * cubic in the rows. Without the memory for that, it changes nothing. */
void rk_lengths_fit(struct rk_surrogate *surrogate);

#endif

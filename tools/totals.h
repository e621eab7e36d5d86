/* The time of a whole workload against the peer's: calls x time, summed for each of a model's token counts. */
#pragma once

#include "tuner/workload/workload.h"

#include <jansson.h>

/* One call of an entry; 0 where there is no time. */
struct call_times {
    double ours_us, peer_us;
    double vendor_us; /* If librocke serves it with the vendor's library. */
};

/* `times` has an item for each of the workload's entries, and `arch` is where they were taken. A workload of one call
 * prints nothing. The JSON is a list, or NULL when memory runs out. */
void totals_print(const struct rk_workload *workload, const struct call_times *times, const struct rk_arch *arch);
json_t *totals_to_json(const struct rk_workload *workload, const struct call_times *times, const struct rk_arch *arch);

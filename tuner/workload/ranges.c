/* Ranges of token counts. A range becomes a few entries, its anchors, each of which stands for the sizes below it as
 * far as the next. */
#include "core/base/numbers.h"
#include "core/series.h"
#include "tuner/text/names.h"
#include "tuner/workload/reader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ANCHOR_FACTOR = 16 };

/* Adds both ends, and the powers of ANCHOR_FACTOR between them. */
static bool add_anchors(rk_token_counts *counts, int64_t least, int64_t most, rocke_error *error) {
    bool fine = rk_array_append(counts, error, (struct rk_token_count){least, 0});
    for (int64_t power = 1, last = least; fine && last < most; power *= ANCHOR_FACTOR)
        if (power > last) {
            fine = rk_array_append(counts, error, (struct rk_token_count){rk_min(power, most), last});
            last = power;
        }
    return fine;
}

bool rk_tokens_parse(const char *text, rk_token_counts *counts, rocke_error *error) {
    for (const char *at = text;; at++) {
        char *end;
        int64_t least = strtoll(at, &end, 10), most = *end == '-' ? strtoll(end + 1, &end, 10) : least;
        if (least < 1 || most < least || most > RK_MAX_MODEL_SIZE || (*end && *end != ','))
            return rk_fail(error, ROCKE_BAD_INPUT,
                           "--tokens is '%.64s', but must be numbers from 1 to %d, as in 1,16,4096, or rising ranges, "
                           "as in 1-8192",
                           text, RK_MAX_MODEL_SIZE);
        if (!add_anchors(counts, least, most, error))
            return false;
        if (!*(at = end))
            return true;
    }
}

bool rk_tokens_have_range(const char *text) {
    return text && strchr(text, '-');
}

/* Adds an entry like the one at `index`, with another first size and no calls of its own. */
static bool add_uncalled(struct rk_workload *workload, size_t index, int64_t size, int64_t range_from,
                         rocke_error *error) {
    const struct rk_workload_entry *like = &workload->entries.items[index];
    struct rk_workload_entry entry = *like;
    entry.passes.count = 0;
    entry.is_uncalled = true;
    entry.range_from = range_from;
    if (rk_problem_resize(&like->problem, size, &entry.problem, error))
        return rk_workload_add(workload, &entry, error);
    return rk_fail_in(error, "%s: a range of %s", like->origin, rk_problem_name(&like->problem).text);
}

bool rk_workload_add_ranges(struct rk_workload *workload, const char *tokens, rocke_error *error) {
    rk_token_counts counts = {0};
    bool fine = !tokens || rk_tokens_parse(tokens, &counts, error);
    size_t given = rk_tokens_have_range(tokens) ? workload->entries.count : 0;
    for (size_t index = 0; index < given; index++)
        for (size_t at = 0; fine && at < counts.count && !workload->entries.items[index].passes.count; at++)
            fine = add_uncalled(workload, index, counts.items[at].tokens,
                                counts.items[at].above ? counts.items[at].above + 1 : 0, error);
    free(counts.items);
    return fine;
}

bool rk_workload_sample_ranges(struct rk_workload *workload, rocke_error *error) {
    static const double places[] = {0, 0.3, 0.55, 0.85}; /* On a logarithmic scale; uneven, to miss round sizes. */
    for (size_t index = 0, given = workload->entries.count; index < given; index++) {
        double least = (double)workload->entries.items[index].range_from;
        double most = (double)rk_first_size(&workload->entries.items[index].problem);
        for (int at = 0; least && at < RK_COUNT(places); at++)
            if (!add_uncalled(workload, index, llround(least * pow(most / least, places[at])), 0, error))
                return false;
    }
    return true;
}

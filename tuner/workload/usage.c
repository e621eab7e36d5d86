/* How a workload uses a problem, as a table's row keeps it: {"calls": 32, "class": "qkv", "passes": {"16": 32},
 * "range_from": 2}. An uncalled entry has 0 calls. */
#include "core/series.h"
#include "tuner/text/json.h"
#include "tuner/workload/reader.h"

#include <inttypes.h>
#include <stdlib.h>

bool rk_entry_usage(const struct rk_workload_entry *entry, json_t **usage) {
    *usage = NULL;
    if (entry->calls == 1 && !entry->is_uncalled && !*entry->label && !entry->passes.count && !entry->range_from)
        return true;
    json_t *passes = entry->passes.count ? json_object() : NULL;
    bool whole = true;
    for (size_t index = 0; index < entry->passes.count; index++) {
        char tokens[RK_FIELD_TEXT];
        snprintf(tokens, sizeof tokens, "%" PRId64, entry->passes.items[index].tokens);
        whole &= json_object_set_new(passes, tokens, json_integer(entry->passes.items[index].calls)) == 0;
    }
    *usage = rk_json_if(whole, json_pack("{sI ss* so* so*}", "calls", entry->is_uncalled ? 0 : (json_int_t)entry->calls,
                                         "class", *entry->label ? entry->label : NULL, "passes", passes, "range_from",
                                         entry->range_from ? json_integer(entry->range_from) : NULL));
    return *usage;
}

bool rk_workload_add_used(struct rk_workload *workload, const struct rk_problem *problem, const json_t *usage,
                          rocke_error *error) {
    struct rk_workload_entry entry = {.problem = *problem, .calls = 1, .label = rk_json_text(usage, "class", NULL)};
    const json_t *calls = json_object_get(usage, "calls"), *least = json_object_get(usage, "range_from");
    const struct rk_field range = rk_range_field(problem);
    entry.is_uncalled = json_is_integer(calls) && json_integer_value(calls) == 0;
    bool fine = (!calls || entry.is_uncalled || rk_field_from_json(&rk_calls_field, calls, &entry.calls, error)) &&
                (!least || rk_field_from_json(&range, least, &entry.range_from, error));
    const char *tokens;
    json_object_foreach(json_object_get(usage, "passes"), tokens, calls) {
        struct rk_pass pass;
        fine = fine && rk_field_parse(&rk_tokens_field, tokens, &pass.tokens, error) &&
               rk_field_from_json(&rk_calls_field, calls, &pass.calls, error) &&
               rk_array_append(&entry.passes, error, pass);
    }
    fine = fine && rk_workload_add(workload, &entry, error);
    free(entry.passes.items);
    return fine;
}

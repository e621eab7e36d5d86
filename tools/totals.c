/* Sums a workload's times, and says what the sums leave out. */
#include "tools/totals.h"

#include "tools/columns.h"
#include "tuner/text/json.h"

#include <inttypes.h>
#include <stdlib.h>

struct total {
    int64_t tokens; /* 0 for calls that are no model's. */
    double time_us;
    double compared_us, peer_us; /* Ours and the peer's, of the calls that have both. */
    double served_us;            /* Of the same calls, where some run the vendor's library in place of our kernel. */
    int64_t calls, calls_without_peer, calls_without_time;
};

struct totals {
    RK_ARRAY(struct total) list; /* By tokens. */
    struct rk_map places;
    json_t *without_peer, *without_time; /* The number of such problems, by family. */
    bool any_peer, any_vendor, failed;
};

static void add_calls(struct totals *totals, struct rk_pass pass, struct call_times times) {
    int64_t place = rk_map_get(&totals->places, (uint64_t)pass.tokens);
    struct total *total = place < 0 ? rk_array_add(&totals->list) : &totals->list.items[place];
    if (!total || !rk_map_set(&totals->places, (uint64_t)pass.tokens, total - totals->list.items)) {
        totals->failed = true;
        return;
    }
    total->tokens = pass.tokens;
    total->time_us += (double)pass.calls * times.ours_us;
    rk_workload_count(&total->calls, pass.calls);
    if (times.ours_us && times.peer_us) {
        total->compared_us += (double)pass.calls * times.ours_us;
        total->peer_us += (double)pass.calls * times.peer_us;
        total->served_us += (double)pass.calls * (times.vendor_us ? times.vendor_us : times.ours_us);
        totals->any_peer = true;
        totals->any_vendor |= times.vendor_us > 0;
    } else {
        rk_workload_count(times.ours_us ? &total->calls_without_peer : &total->calls_without_time, pass.calls);
    }
}

static void add_entry(struct totals *totals, const struct rk_workload_entry *entry, struct call_times times) {
    struct rk_pass rest = {0, entry->calls};
    for (size_t index = 0; index < entry->passes.count; index++) {
        add_calls(totals, entry->passes.items[index], times);
        rest.calls -= entry->passes.items[index].calls;
    }
    if (rest.calls > 0)
        add_calls(totals, rest, times);
    if (times.ours_us && times.peer_us)
        return;
    json_t *counts = times.ours_us ? totals->without_peer : totals->without_time;
    const char *family = entry->problem.family->name;
    json_int_t count = json_integer_value(json_object_get(counts, family));
    totals->failed |= json_object_set_new(counts, family, json_integer(count + 1)) != 0;
}

static int by_tokens(const void *left, const void *right) {
    const struct total *a = left, *b = right;
    return (a->tokens > b->tokens) - (a->tokens < b->tokens);
}

static struct totals sum_up(const struct rk_workload *workload, const struct call_times *times,
                            const struct rk_arch *arch) {
    struct totals totals = {.without_peer = json_object(), .without_time = json_object()};
    for (size_t index = 0; index < workload->entries.count; index++)
        if (!workload->entries.items[index].is_uncalled &&
            !(workload->entries.items[index].not_for_kinds & rk_fp8_kind_of_arch(arch)))
            add_entry(&totals, &workload->entries.items[index], times[index]);
    if (totals.list.count > 1)
        qsort(totals.list.items, totals.list.count, sizeof *totals.list.items, by_tokens);
    return totals;
}

static void release(struct totals *totals) {
    free(totals->list.items);
    rk_map_free(&totals->places);
    json_decref(totals->without_peer);
    json_decref(totals->without_time);
}

static void print_counts(const char *before, json_t *counts, const char *after) {
    const char *family, *separator = before;
    const json_t *count;
    json_object_foreach(counts, family, count) {
        printf("%s%" JSON_INTEGER_FORMAT " %s problem%s", separator, json_integer_value(count), family,
               json_integer_value(count) == 1 ? "" : "s");
        separator = " and ";
    }
    if (json_object_size(counts))
        puts(after);
}

static void print_table(const struct totals *totals) {
    bool is_model = totals->list.items[totals->list.count - 1].tokens > 0;
    bool is_partly_compared = totals->any_peer && json_object_size(totals->without_peer);
    struct rk_text cells = {0};
    rk_text_printf(&cells, "%scalls\ttime (us)%s%s%s\n", is_model ? "tokens\t" : "",
                   is_partly_compared ? "\tcompared (us)" : "", totals->any_peer ? "\tpeer (us)\tspeed-up" : "",
                   totals->any_vendor ? "\tas served (us)\tspeed-up" : "");
    for (const struct total *total = totals->list.items; total < totals->list.items + totals->list.count; total++) {
        if (is_model)
            rk_text_printf(&cells, total->tokens ? "%" PRId64 "\t" : "other\t", total->tokens);
        rk_text_printf(&cells, "%" PRId64 "\t%.1f", total->calls - total->calls_without_time, total->time_us);
        if (is_partly_compared)
            rk_text_printf(&cells, "\t%.1f", total->compared_us);
        if (total->peer_us)
            rk_text_printf(&cells, "\t%.1f\t%.3fx", total->peer_us, total->peer_us / total->compared_us);
        if (total->peer_us && totals->any_vendor)
            rk_text_printf(&cells, "\t%.1f\t%.3fx", total->served_us, total->peer_us / total->served_us);
        rk_text_printf(&cells, "\n");
    }
    printf("\nThe whole workload, as calls x time%s:\n", is_model ? ", for one forward pass" : "");
    columns_print(stdout, &cells, "rrrrrrrr");
}

void totals_print(const struct rk_workload *workload, const struct call_times *times, const struct rk_arch *arch) {
    struct totals totals = sum_up(workload, times, arch);
    if (!totals.failed && totals.list.count && (totals.list.count > 1 || totals.list.items->calls > 1)) {
        print_table(&totals);
        if (totals.any_peer)
            print_counts("The peer has no time for ", totals.without_peer, ", which are left out of \"compared\".");
        else
            puts("The vendor's library was not timed on any of it.");
        print_counts("Not counted, for lack of a time: ", totals.without_time, ".");
        if (workload->skips.count)
            puts("Not counted: the entries that were skipped as the workload was read.");
    }
    release(&totals);
}

json_t *totals_to_json(const struct rk_workload *workload, const struct call_times *times, const struct rk_arch *arch) {
    struct totals totals = sum_up(workload, times, arch);
    json_t *list = json_array();
    for (size_t index = 0; index < totals.list.count; index++) {
        const struct total *total = &totals.list.items[index];
        json_t *object = json_pack(
            "{ss so sI sf sf sf sf so sI sI}", "arch", arch->name, "tokens",
            total->tokens ? json_integer(total->tokens) : json_null(), "calls", (json_int_t)total->calls, "time_us",
            total->time_us, "compared_us", total->compared_us, "served_us", total->served_us, "peer_us", total->peer_us,
            "peer_ratio", total->peer_us ? json_real(total->peer_us / total->compared_us) : json_null(),
            "calls_without_peer", (json_int_t)total->calls_without_peer, "calls_without_time",
            (json_int_t)total->calls_without_time);
        totals.failed |= json_array_append_new(list, object) != 0;
    }
    release(&totals);
    return rk_json_if(!totals.failed, list);
}

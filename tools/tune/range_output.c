/* Sums up each range of a run in a line, since it may have hundreds of intervals. */
#include "core/series.h"
#include "library/tables/intervals.h"
#include "tools/columns.h"
#include "tools/tune/output.h"
#include "tuner/text/names.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A result in a series that has a range. */
struct piece {
    size_t place; /* Of the first result with a span in its series and on its target. */
    const struct rk_result *result;
};

typedef RK_ARRAY(struct piece) pieces;

static int64_t size_of(const struct piece *piece) {
    return rk_first_size(&piece->result->job->entry->problem);
}

/* The least size that the piece and those below it in its span are to serve. */
static int64_t least_of(const struct piece *piece) {
    return piece->result->job->span_from ? piece->result->job->span_from : size_of(piece);
}

static int by_place(const void *left, const void *right) {
    const struct piece *a = left, *b = right;
    if (a->place != b->place)
        return a->place < b->place ? -1 : 1;
    return (size_of(a) > size_of(b)) - (size_of(a) < size_of(b));
}

static uint64_t series_of(const struct rk_result *result) {
    return rk_series_key(&result->job->entry->problem) + (uintptr_t)result->target;
}

static bool list_pieces(const struct rk_run_report *report, pieces *list) {
    struct rk_map places = {0};
    bool fine = true;
    for (size_t index = report->results.count; fine && index-- > 0;)
        if (report->results.items[index].job->span_from)
            fine = rk_map_set(&places, series_of(&report->results.items[index]), (int64_t)index);
    for (size_t index = 0; fine && places.count && index < rk_run_report_size(report); index++) {
        const struct rk_result *result = rk_run_report_at(report, index);
        int64_t place = rk_map_get(&places, series_of(result));
        fine = place < 0 || rk_array_append(list, NULL, (struct piece){(size_t)place, result});
    }
    rk_map_free(&places);
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, by_place);
    return fine;
}

struct tally {
    int64_t unserved; /* Sizes. */
    int winners, compared, behind;
    double log_ratios, least_ratio; /* Of the peer's time over ours: summed at the intervals' tops, and the least. */
    const struct rk_config *last_winner;
};

static void count_piece(struct tally *tally, const struct piece *piece) {
    const struct rk_decision *decision = &piece->result->decision;
    const struct rk_journal_record *verdict = &decision->record;
    if (!rk_result_is_decided(piece->result)) { /* Its span ends there. */
        tally->unserved += size_of(piece) - least_of(piece) + 1;
        return;
    }
    tally->winners +=
        !tally->last_winner || memcmp(tally->last_winner, &decision->winner.config, sizeof *tally->last_winner) != 0;
    tally->last_winner = &decision->winner.config;
    if (!verdict->peer_us)
        return;
    double ratio = verdict->peer_us / verdict->time_us,
           least = verdict->range_peer_ratio ? verdict->range_peer_ratio : ratio;
    tally->least_ratio = tally->compared++ ? fmin(tally->least_ratio, least) : least;
    tally->log_ratios += log(ratio);
    tally->behind += rk_leads_in_range(least);
}

/* Returns the number of sizes that no interval serves. */
static int64_t append_range(struct rk_text *cells, const struct piece *first, const struct piece *end) {
    struct tally tally = {0};
    for (const struct piece *piece = first; piece < end; piece++)
        count_piece(&tally, piece);
    const struct rk_problem *top = &end[-1].result->job->entry->problem;
    rk_text_printf(cells, "%s\t%" PRId64 "-%s\t%d\t%" PRId64, top->family->name, least_of(first),
                   rk_problem_name(top).text, tally.winners, tally.unserved);
    if (tally.compared)
        rk_text_printf(cells, "\t%.2fx\t%.2fx\t%d of %d", exp(tally.log_ratios / tally.compared), tally.least_ratio,
                       tally.behind, tally.compared);
    rk_text_printf(cells, "\n");
    return tally.unserved;
}

void output_print_ranges(const struct rk_run_report *report) {
    pieces list = {0};
    if (list_pieces(report, &list) && list.count) {
        struct rk_text cells = {0};
        int64_t unserved = 0;
        rk_text_printf(&cells, "family\trange\twinners\tsizes left\tvs peer\tleast\tpeer ahead in\n");
        for (const struct piece *first = list.items, *end = first; first < list.items + list.count; first = end) {
            while (end < list.items + list.count && end->place == first->place &&
                   (end == first || least_of(end) <= size_of(end - 1) + 1))
                end++;
            if (end[-1].result->job->span_from)
                unserved += append_range(&cells, first, end);
        }
        putchar('\n');
        columns_print(stdout, &cells, "llrrrrr");
        puts(unserved ? "The cost model chooses for the sizes that are left, until the same command tunes them.\n"
                      : "");
    }
    free(list.items);
}

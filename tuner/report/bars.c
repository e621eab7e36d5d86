/* The charts of a bar a row: time shares, speed-ups and rejections. */
#include "core/base/numbers.h"
#include "tuner/report/charts.h"
#include "tuner/text/markup.h"

#include <math.h>
#include <string.h>

enum { MOST_BARS = 24, REASONS_IN_SIGHT = 16 };

/* A line of the chart is a name, a drawing and a figure. This leaves the drawing open. */
static void open_line(struct rk_text *page, const char *name, const char *tag) {
    rk_text_printf(page, "<div class=\"line\"><span class=\"name\">");
    rk_append_xml(page, name);
    if (*tag) {
        rk_text_printf(page, " <small>");
        rk_append_xml(page, tag);
        rk_text_printf(page, "</small>");
    }
    rk_text_printf(page, "</span><svg aria-hidden=\"true\" width=\"100%%\" height=\"18\">");
}

/* From one share of the width to another. */
static void draw_bar(struct rk_text *page, const char *style, double from, double to, int top, int height) {
    rk_text_printf(page, "<rect class=\"%s\" x=\"%.2f%%\" width=\"%.2f%%\" y=\"%d\" height=\"%d\" rx=\"2\"/>", style,
                   100 * fmin(from, to), fmax(100 * fabs(to - from), 0.4), top, height);
}

static void draw_share(struct rk_text *page, const char *name, const char *tag, double share, double largest) {
    open_line(page, name, tag);
    draw_bar(page, "ours", 0, share / largest, 3, 12);
    rk_text_printf(page, "</svg><span class=\"value\">%.1f%%</span></div>\n", 100 * share);
}

void rk_chart_shares(struct rk_text *page, const struct rk_report_device *device) {
    double total = rk_device_total_us(device), rest = 0;
    if (!rk_card_open(page, "shares", "Where the time goes", "Each shape's calls &times; time, as a share of all.",
                      total > 0 ? NULL : "No shape has a time."))
        return;
    const struct rk_report_row *rows = device->rows.items;
    for (size_t index = MOST_BARS; index < device->rows.count; index++)
        rest += rows[index].calls * rows[index].time_us / total;
    double largest = fmax(rest, rows[0].calls * rows[0].time_us / total);
    for (size_t index = 0; index < device->rows.count && index < MOST_BARS && rows[index].time_us > 0; index++)
        draw_share(page, rows[index].name, rows[index].label, rows[index].calls * rows[index].time_us / total, largest);
    if (rest > 0) {
        char name[64];
        snprintf(name, sizeof name, "the other %zu", device->rows.count - MOST_BARS);
        draw_share(page, name, "", rest, largest);
    }
    rk_card_close(page);
}

static void draw_speed_ups(struct rk_text *page, const struct rk_report_row *row, double low, double high) {
    const double ratios[] = {row->over_peer, row->over_default}, even = -low / (high - low);
    open_line(page, row->name, "");
    for (int index = 0; index < 2; index++)
        if (ratios[index] > 0)
            draw_bar(page, index ? "default" : "peer", even, (log(ratios[index]) - low) / (high - low), 2 + 8 * index,
                     6);
    rk_text_printf(page,
                   "<line class=\"even\" x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"-3\" y2=\"21\"/></svg><span class=\"value\">",
                   100 * even, 100 * even);
    for (int index = 0; index < 2; index++) {
        rk_text_printf(page, "<b class=\"%s\">", index ? "default" : "peer");
        rk_text_printf(page, ratios[index] > 0 ? "%.2f&times;</b>" : "&ndash;</b>", ratios[index]);
    }
    rk_text_printf(page, "</span></div>\n");
}

void rk_chart_speed_ups(struct rk_text *page, const struct rk_report_device *device) {
    const struct rk_report_row *shown[MOST_BARS];
    int count = 0;
    double low = -0.05, high = 0.1;
    for (size_t index = 0; index < device->rows.count && count < MOST_BARS; index++) {
        const struct rk_report_row *row = &device->rows.items[index];
        if (row->over_default <= 0 && row->over_peer <= 0)
            continue;
        shown[count++] = row;
        double logs[] = {row->over_peer > 0 ? log(row->over_peer) : 0,
                         row->over_default > 0 ? log(row->over_default) : 0};
        low = fmin(low, fmin(logs[0], logs[1]));
        high = fmax(high, fmax(logs[0], logs[1]));
    }
    if (!rk_card_open(page, "speed-ups", "Speed-up", "On a log scale. Left of the line, the other is faster.",
                      count ? NULL : "Neither the default nor the vendor's library was timed."))
        return;
    char key[160];
    snprintf(key, sizeof key, "over %s", *device->peer ? device->peer : "the vendor's library");
    rk_card_key(page, "peer", key);
    rk_card_key(page, "default", "over the untuned default");
    for (int index = 0; index < count; index++)
        draw_speed_ups(page, shown[index], low, high);
    rk_card_close(page);
}

void rk_chart_reasons(struct rk_text *page, const struct rk_report_device *device) {
    if (!rk_card_open(page, "reasons wide", "Why candidates were rejected",
                      "Summed over shapes, on a log scale. A candidate counts under the first rule that it broke.",
                      device->reasons.count ? NULL : "The journals record no rejection."))
        return;
    rk_card_key(page, "muted", "by a rule of the space");
    rk_card_key(page, "bad", "on compiling or running");
    rk_text_printf(page, "<div class=\"columns\">");
    double largest = 1;
    for (size_t index = 0; index < device->reasons.count; index++)
        largest = fmax(largest, log1p((double)device->reasons.items[index].count));
    for (size_t index = 0; index < device->reasons.count; index++) {
        const struct rk_report_reason *reason = &device->reasons.items[index];
        if (index == REASONS_IN_SIGHT)
            rk_text_printf(page, "</div><details><summary>%zu more</summary><div class=\"columns\">",
                           device->reasons.count - index);
        open_line(page, reason->name, "");
        draw_bar(page, reason->failed ? "bad" : "muted", 0, log1p((double)reason->count) / largest, 3, 12);
        static const char *const units[] = {"", " k", " M", " G", " T"};
        double count = (double)reason->count;
        int unit = 0;
        for (; count >= 999.5 && unit < RK_COUNT(units) - 1; unit++)
            count /= 1000;
        rk_text_printf(page, "</svg><span class=\"value\">%.3g%s</span></div>\n", count, units[unit]);
    }
    rk_text_printf(page, device->reasons.count > REASONS_IN_SIGHT ? "</div></details>" : "</div>");
    rk_card_close(page);
}

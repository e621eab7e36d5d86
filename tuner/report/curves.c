/* The charts with two axes: the roofline, the search's progress and the split-K curves. */
#include "core/base/numbers.h"
#include "tuner/measure/statistics.h"
#include "tuner/report/charts.h"
#include "tuner/report/plot.h"
#include "tuner/text/markup.h"

#include <math.h>
#include <string.h>

enum { MOST_DOTS = 2000, MOST_SEARCHES = RK_MAX_SAMPLES, MOST_CURVES = 12, PLOT_HEIGHT = 250 };

static bool has_rate(const struct rk_report_row *row) {
    return row->flops > 0 && row->bytes > 0 && row->time_us > 0;
}

static double tflops_of(const struct rk_report_row *row) {
    return 1e-6 * row->flops / row->time_us;
}

struct roof {
    double tflops, tb_per_s;
    char name[200];
};

/* The datasheet's, where the catalog has one; else the best rates that any row reached. */
static struct roof roof_of(const struct rk_report_device *device) {
    const struct rk_arch *arch = rk_arch_find(device->arch);
    const char *sheet = arch ? json_string_value(json_object_get(arch->facts, "datasheet")) : NULL;
    struct roof roof = {0};
    if (sheet) {
        roof.tflops =
            1e-6 * (double)(rk_arch_fact(arch, "flops_16bit") * rk_arch_fact(arch, "clock_mhz")) * device->units;
        roof.tb_per_s = 1e-3 * (double)rk_arch_fact(arch, "memory_gb_per_s");
    }
    bool measured = roof.tflops <= 0 || roof.tb_per_s <= 0;
    for (size_t index = 0; measured && index < device->rows.count; index++) {
        const struct rk_report_row *row = &device->rows.items[index];
        if (has_rate(row)) {
            roof.tflops = fmax(roof.tflops, tflops_of(row));
            roof.tb_per_s = fmax(roof.tb_per_s, 1e-6 * row->bytes / row->time_us);
        }
    }
    snprintf(roof.name, sizeof roof.name, "%.60s%s: %.4g TFLOP/s, %.3g TB/s", measured ? "the best rates seen" : sheet,
             measured ? "" : " datasheet, 16-bit", roof.tflops, roof.tb_per_s);
    return roof;
}

void rk_chart_roofline(struct rk_text *page, const struct rk_report_device *device) {
    struct roof roof = roof_of(device);
    struct rk_plot plot = {.page = page, .height = PLOT_HEIGHT};
    plot.x = (struct rk_axis){RK_DECADES, INFINITY, 0, "FLOP per byte", NULL};
    plot.y = (struct rk_axis){RK_DECADES, INFINITY, roof.tflops, "TFLOP/s", NULL};
    size_t count = (size_t)rk_min((int64_t)device->rows.count, MOST_DOTS);
    const struct rk_report_row *rows = device->rows.items;
    for (size_t index = 0; index < count; index++)
        if (has_rate(&rows[index])) {
            plot.x.low = fmin(plot.x.low, rows[index].flops / rows[index].bytes);
            plot.x.high = fmax(plot.x.high, rows[index].flops / rows[index].bytes);
            plot.y.low = fmin(plot.y.low, tflops_of(&rows[index]));
            plot.y.high = fmax(plot.y.high, tflops_of(&rows[index]));
        }
    if (!rk_card_open(page, "roofline", "Roofline",
                      "Memory bounds the shapes under the slope, and arithmetic those under the flat.",
                      plot.x.high > 0 ? NULL : "No shape has both a time and a count of operations."))
        return;
    double ridge = roof.tflops / roof.tb_per_s;
    plot.x.low = fmin(plot.x.low, ridge);
    plot.x.high = fmax(plot.x.high, ridge);
    rk_card_key(page, "ours", "a shape");
    rk_card_key(page, "muted", roof.name);
    rk_plot_open(&plot, "Each shape's rate against its arithmetic intensity");
    double start = fmax(plot.x.low, plot.y.low / roof.tb_per_s);
    rk_plot_line_to(&plot, start, start * roof.tb_per_s);
    rk_plot_line_to(&plot, ridge, roof.tflops);
    rk_plot_line_to(&plot, plot.x.high, roof.tflops);
    rk_plot_line_end(&plot, "muted");
    for (size_t index = 0; index < count; index++)
        if (has_rate(&rows[index])) {
            char tip[320];
            snprintf(tip, sizeof tip, "%s: %.4g TFLOP/s", rows[index].name, tflops_of(&rows[index]));
            rk_plot_dot(&plot, rows[index].flops / rows[index].bytes, tflops_of(&rows[index]), "ours", tip);
        }
    rk_plot_close(&plot);
    rk_card_close(page);
}

/* The best speed after `timed` candidates, as a percentage of the search's last. */
static double progress_of(const struct rk_report_row *row, size_t timed) {
    size_t last = row->best_us.count - 1;
    return 100.0 * row->best_us.items[last] / row->best_us.items[timed - 1 < last ? timed - 1 : last];
}

/* The median over the rows, as steps. */
static void draw_progress(struct rk_plot *plot, const struct rk_report_row *const *rows, int count, size_t longest,
                          const char *style) {
    double before = 0;
    for (size_t timed = 1; timed <= longest; timed++) {
        double values[MOST_SEARCHES];
        for (int index = 0; index < count; index++)
            values[index] = progress_of(rows[index], timed);
        double now = rk_median(values, count);
        if (timed > 1 && now != before)
            rk_plot_line_to(plot, (double)timed, before);
        if (now != before || timed == longest)
            rk_plot_line_to(plot, (double)timed, now);
        before = now;
    }
    rk_plot_line_end(plot, style);
}

void rk_chart_search(struct rk_text *page, const struct rk_report_device *device) {
    const struct rk_report_row *rows[MOST_SEARCHES];
    int count = 0;
    size_t longest = 0;
    double lowest = 95;
    for (size_t index = 0; index < device->rows.count && count < MOST_SEARCHES; index++) {
        const struct rk_report_row *row = &device->rows.items[index];
        if (row->best_us.count < 2)
            continue;
        rows[count++] = row;
        longest = row->best_us.count > longest ? row->best_us.count : longest;
        lowest = fmin(lowest, progress_of(row, 1));
    }
    if (!rk_card_open(page, "search", "Search progress",
                      "The best speed found so far, as a share of the search's last.",
                      count ? NULL : "The journals record no search."))
        return;
    rk_card_key(page, "ours", "the median");
    rk_card_key(page, "faint", "a shape");
    struct rk_plot plot = {.page = page, .height = PLOT_HEIGHT};
    plot.x = (struct rk_axis){RK_DOUBLINGS, 1, (double)longest, "candidates timed", NULL};
    plot.y = (struct rk_axis){RK_LINEAR, lowest, 100, "speed", "%"};
    rk_plot_open(&plot, "The best speed so far against the candidates timed");
    for (int index = 0; index < count; index++)
        draw_progress(&plot, &rows[index], 1, rows[index]->best_us.count, "faint");
    draw_progress(&plot, rows, count, longest, "ours");
    rk_plot_close(&plot);
    rk_card_close(page);
}

static void draw_split_curve(struct rk_text *page, const struct rk_report_row *row) {
    const struct rk_split_point *points = row->splits.items, *end = points + row->splits.count;
    struct rk_plot plot = {.page = page, .height = 120};
    plot.x = (struct rk_axis){RK_DOUBLINGS, points->split, end[-1].split, "split factor", NULL};
    plot.y = (struct rk_axis){RK_LINEAR, 0, 0, "&micro;s", NULL};
    for (const struct rk_split_point *point = points; point < end; point++)
        plot.y.high = fmax(plot.y.high, fmax(point->measured_us, point->predicted_us));
    rk_text_printf(page, "<figure><figcaption class=\"name\">");
    rk_append_xml(page, row->name);
    rk_text_printf(page, "</figcaption>");
    rk_plot_open(&plot, "Measured and predicted time against the split factor");
    for (const struct rk_split_point *point = points; point < end; point++)
        if (point->predicted_us > 0)
            rk_plot_line_to(&plot, point->split, point->predicted_us);
    rk_plot_line_end(&plot, "default");
    for (const struct rk_split_point *point = points; point < end; point++) {
        if (point->measured_us <= 0)
            continue;
        char tip[96];
        snprintf(tip, sizeof tip, "split %d: measured %.4g us, predicted %.4g us", point->split, point->measured_us,
                 point->predicted_us);
        rk_plot_dot(&plot, point->split, point->measured_us,
                    point->split == rk_config_split(&row->config) ? "peer" : "ours", tip);
    }
    rk_plot_close(&plot);
    rk_text_printf(page, "</figure>\n");
}

void rk_chart_splits(struct rk_text *page, const struct rk_report_device *device) {
    const struct rk_report_row *rows[MOST_CURVES];
    int count = 0;
    /* Shapes that gain from splitting come first. */
    for (int split = 1; split >= 0; split--)
        for (size_t index = 0; index < device->rows.count && count < MOST_CURVES; index++) {
            const struct rk_report_row *row = &device->rows.items[index];
            if (row->splits.count > 1 && (rk_config_split(&row->config) > 1) == split)
                rows[count++] = row;
        }
    if (!rk_card_open(page, "splits wide", "Split-K, measured and predicted",
                      "Each shape's winning tile at other split factors.",
                      count ? NULL : "No winner was timed at more than one split factor."))
        return;
    rk_card_key(page, "ours", "measured");
    rk_card_key(page, "peer", "chosen");
    rk_card_key(page, "default",
                strcmp(device->model, "fitted") == 0  ? "the fitted model"
                : strcmp(device->model, "prior") == 0 ? "a prior, fitted to others' published times"
                                                      : "the catalog's estimate, not fitted");
    rk_text_printf(page, "<div class=\"multiples\">");
    for (int index = 0; index < count; index++)
        draw_split_curve(page, rows[index]);
    rk_text_printf(page, "</div>");
    rk_card_close(page);
}

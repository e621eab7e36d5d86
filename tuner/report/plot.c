/* Draws axes, lines and dots. */
#include "tuner/report/plot.h"

#include "tuner/text/markup.h"

#include <math.h>

enum { MOST_STEPS = 6 };

void rk_append_figure(struct rk_text *text, double value) {
    int decimals = value > 0 ? 2 - (int)floor(log10(value)) : 0;
    rk_text_printf(text, "%.*f", decimals < 0 ? 0 : decimals > 6 ? 6 : decimals, value);
}

/* A value's position along the axis: itself, or its logarithm. */
static double position_of(const struct rk_axis *axis, double value) {
    return axis->scale == RK_LINEAR ? value : axis->scale == RK_DECADES ? log10(value) : log2(value);
}

static double value_at(const struct rk_axis *axis, double position) {
    return axis->scale == RK_LINEAR ? position : pow(axis->scale == RK_DECADES ? 10 : 2, position);
}

static double percent_of(const struct rk_axis *axis, double value) {
    double low = position_of(axis, axis->low),
           share = (position_of(axis, value) - low) / (position_of(axis, axis->high) - low);
    return 100 * fmin(fmax(share, 0), 1);
}

/* Moves the ends out to ticks, and returns the number of steps between them. */
static int round_out(struct rk_axis *axis) {
    double low = position_of(axis, axis->low), high = position_of(axis, axis->high);
    double least = fmax(high - low, 1e-9) / MOST_STEPS, step = ceil(least);
    if (axis->scale == RK_LINEAR) {
        double power = pow(10, floor(log10(least)));
        step = power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
    }
    low = step * floor(low / step + 1e-9);
    high = fmax(step * ceil(high / step - 1e-9), low + step);
    axis->low = value_at(axis, low);
    axis->high = value_at(axis, high);
    return (int)fmin(round((high - low) / step), 2 * MOST_STEPS);
}

static void draw_axis(struct rk_text *page, struct rk_axis *axis, bool upright) {
    int steps = round_out(axis);
    double low = position_of(axis, axis->low), high = position_of(axis, axis->high);
    for (int step = 0; step <= steps; step++) {
        double value = value_at(axis, low + (high - low) * step / steps),
               at = 100.0 * (upright ? steps - step : step) / steps;
        rk_text_printf(page,
                       upright ? "<line class=\"grid\" x2=\"100%%\" y1=\"%.2f%%\" y2=\"%.2f%%\"/><text class=\"end\" "
                                 "x=\"-7\" y=\"%.2f%%\" dy=\"4\">"
                               : "<line class=\"grid\" y2=\"100%%\" x1=\"%.2f%%\" x2=\"%.2f%%\"/><text x=\"%.2f%%\" "
                                 "y=\"100%%\" dy=\"17\">",
                       at, at, at);
        rk_text_printf(page, value >= 1e4 ? "%gk%s</text>" : "%g%s</text>", value >= 1e4 ? value / 1e3 : value,
                       axis->unit ? axis->unit : "");
    }
    rk_text_printf(page,
                   upright ? "<text class=\"start\" x=\"-38\" y=\"-13\">%s</text>"
                           : "<text x=\"50%%\" y=\"100%%\" dy=\"34\">%s</text>",
                   axis->title);
}

void rk_plot_open(struct rk_plot *plot, const char *description) {
    rk_text_printf(plot->page, "<div class=\"plot\"><svg role=\"img\" width=\"100%%\" height=\"%d\" aria-label=\"",
                   plot->height);
    rk_append_xml(plot->page, description);
    rk_text_printf(plot->page, "\">");
    draw_axis(plot->page, &plot->x, false);
    draw_axis(plot->page, &plot->y, true);
}

void rk_plot_close(struct rk_plot *plot) {
    rk_text_printf(plot->page, "</svg></div>\n");
}

void rk_plot_line_to(struct rk_plot *plot, double x, double y) {
    /* A polyline takes no percentages, so it gets a box of 100 by 100 that stretches. */
    if (!plot->drawing)
        rk_text_printf(plot->page, "<svg viewBox=\"0 0 100 100\" preserveAspectRatio=\"none\"><polyline points=\"");
    plot->drawing = true;
    rk_text_printf(plot->page, "%.2f,%.2f ", percent_of(&plot->x, x), 100 - percent_of(&plot->y, y));
}

void rk_plot_line_end(struct rk_plot *plot, const char *style) {
    if (plot->drawing)
        rk_text_printf(plot->page, "\" class=\"%s\"/></svg>", style);
    plot->drawing = false;
}

void rk_plot_dot(struct rk_plot *plot, double x, double y, const char *style, const char *tip) {
    rk_text_printf(plot->page, "<circle class=\"%s\" cx=\"%.2f%%\" cy=\"%.2f%%\" r=\"4\"><title>", style,
                   percent_of(&plot->x, x), 100 - percent_of(&plot->y, y));
    rk_append_xml(plot->page, tip);
    rk_text_printf(plot->page, "</title></circle>");
}

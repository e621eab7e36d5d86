/* Plots as inline SVG. Positions are percentages, so a plot fills any width and its text keeps its size. */
#pragma once

#include "core/base/text.h"

enum rk_scale { RK_LINEAR, RK_DECADES, RK_DOUBLINGS };

struct rk_axis {
    enum rk_scale scale;
    double low, high;
    const char *title;
    const char *unit; /* After each tick's number; may be NULL. */
};

struct rk_plot {
    struct rk_text *page;
    struct rk_axis x, y;
    int height; /* In pixels. */
    bool drawing;
};

/* Widens the axes to round numbers and draws them. `description` is for screen readers. */
void rk_plot_open(struct rk_plot *plot, const char *description);
void rk_plot_close(struct rk_plot *plot);

/* A line is its points and then its end. `style` is a CSS class. */
void rk_plot_line_to(struct rk_plot *plot, double x, double y);
void rk_plot_line_end(struct rk_plot *plot, const char *style);

/* `tip` appears under the pointer. */
void rk_plot_dot(struct rk_plot *plot, double x, double y, const char *style, const char *tip);

/* Appends three digits and no exponent: "0.0123", "12.3", "1230". */
void rk_append_figure(struct rk_text *text, double value);

/* Shows a tune's progress on standard error: a bar on a terminal, and now and then a line elsewhere. */
#pragma once

#include "tuner/run/run.h"

struct progress {
    const char *noun; /* What it counts, as in "shapes". */
    double started, shown;
    size_t shown_done;
    bool on_terminal, has_bar;
};

struct progress progress_begin(const char *noun);

/* An observer for rk_run and rk_build, whose context is a `struct progress`. */
void progress_show(const struct rk_progress *state, void *context);

/* Takes the bar off the screen. */
void progress_end(struct progress *progress);

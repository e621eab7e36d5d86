/* Draws the progress bar. */
#include "tools/tune/progress.h"

#include "core/base/numbers.h"
#include "tools/columns.h"
#include "tuner/text/names.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BAR_WIDTH = 24, USUAL_COLUMNS = 80 };

struct progress progress_begin(const char *noun) {
    const char *terminal = getenv("TERM");
    return (struct progress){.noun = noun,
                             .started = rk_seconds(),
                             .shown = rk_seconds(),
                             .on_terminal = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0)};
}

/* A log gets a line every few seconds at first, and fewer as the run grows long. */
static bool is_due(const struct progress *progress, const struct rk_progress *state) {
    double now = rk_seconds(), pause = progress->on_terminal ? 0.2 : fmax(2, (now - progress->started) / 10);
    bool has_news = progress->on_terminal || state->done != progress->shown_done;
    return now - progress->shown >= (has_news ? pause : 5 * pause) && (state->done < state->total || state->problem);
}

static void append_time_left(struct rk_text *line, double seconds) {
    long left = lround(fmin(seconds, 1e8));
    if (seconds < 0)
        return;
    if (left < 100)
        rk_text_printf(line, ", %ld s left", rk_max(left, 1));
    else if (left < 3600)
        rk_text_printf(line, ", %ld min left", (left + 30) / 60);
    else
        rk_text_printf(line, ", %ld h %ld min left", left / 3600, left / 60 % 60);
}

void progress_show(const struct rk_progress *state, void *context) {
    struct progress *progress = context;
    if (!is_due(progress, state))
        return;
    progress->shown = rk_seconds();
    progress->shown_done = state->done;
    struct rk_text line = {0};
    rk_text_printf(&line, "[");
    for (int cell = 0; cell < BAR_WIDTH; cell++)
        rk_text_printf(&line, "%c", cell < (int)(state->fraction * BAR_WIDTH) ? '#' : '.');
    rk_text_printf(&line, "] %zu/%zu %s", state->done, state->total, progress->noun);
    append_time_left(&line, state->seconds_left);
    if (state->problem)
        rk_text_printf(&line, ": %s", rk_problem_name(state->problem).text);
    if (line.data && progress->on_terminal)
        fprintf(stderr, "\r%.*s\033[K", terminal_width(stderr, USUAL_COLUMNS) - 1, line.data);
    else if (line.data)
        fprintf(stderr, "%s\n", line.data);
    progress->has_bar = progress->on_terminal;
    rk_text_free(&line);
}

void progress_end(struct progress *progress) {
    if (progress->has_bar)
        fputs("\r\033[K", stderr);
    progress->has_bar = false;
}

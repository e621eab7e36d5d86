/* Lines up tab-separated text. */
#include "tools/columns.h"

#include <string.h>
#include <sys/ioctl.h>

enum { MAX_COLUMNS = 24, FILE_WIDTH = 120, LEAST_WRAPPED_WIDTH = 32, HANGING_INDENT = 4 };

int terminal_width(FILE *file, int otherwise) {
    struct winsize window;
    return ioctl(fileno(file), TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : otherwise;
}

/* Prints a row's last cell from position `at` of the line. If little room is left there, as in a narrow terminal, the
 * cell gets lines of its own below the row. */
static void print_wrapped(FILE *file, const char *cell, int at) {
    int width = terminal_width(file, FILE_WIDTH);
    int indent = width - at >= LEAST_WRAPPED_WIDTH ? at + 2 : HANGING_INDENT;
    if (indent == HANGING_INDENT && at + (int)strcspn(cell, "\n") > width)
        at = fprintf(file, "\n%*s", indent, "") - 1;
    while (*cell && *cell != '\n') {
        int length = 1 + (int)strcspn(cell + 1, " \n"); /* A word, with the space before it. */
        if (*cell == ' ' && at + length > width)
            at = fprintf(file, "\n%*s", indent - 1, "") - 1;
        at += fprintf(file, "%.*s", length, cell);
        cell += length;
    }
    fputc('\n', file);
}

static int next_column(int column, char separator) {
    return separator != '\t' ? 0 : column + (column < MAX_COLUMNS - 1);
}

void columns_print(FILE *file, struct rk_text *cells, const char *alignment) {
    int widths[MAX_COLUMNS] = {0};
    for (size_t at = 0, column = 0; at < cells->length; at++) {
        int length = (int)strcspn(cells->data + at, "\t\n");
        if (length > widths[column])
            widths[column] = length;
        at += (size_t)length;
        column = (size_t)next_column((int)column, cells->data[at]);
    }
    int position = 0; /* In the line. */
    for (size_t at = 0, column = 0; at < cells->length; at++) {
        const char *cell = cells->data + at;
        int length = (int)strcspn(cell, "\t\n");
        const char *kind = column < strlen(alignment) ? &alignment[column] : "l";
        bool last = cell[length] != '\t';
        int width = *kind == 'r' ? widths[column] : last ? 0 : -widths[column];
        if (*kind == 'w' && last)
            print_wrapped(file, cell, position);
        else
            position += fprintf(file, "%*.*s%s", width, length, cell, last ? "\n" : "  ");
        position = last ? 0 : position;
        at += (size_t)length;
        column = (size_t)next_column((int)column, cell[length]);
    }
    rk_text_free(cells);
}

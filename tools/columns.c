/* Lines up tab-separated text. */
#include "tools/columns.h"

#include <string.h>

enum { MAX_COLUMNS = 24 };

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
    for (size_t at = 0, column = 0; at < cells->length; at++) {
        const char *cell = cells->data + at;
        int length = (int)strcspn(cell, "\t\n");
        bool right = column < strlen(alignment) && alignment[column] == 'r', last = cell[length] != '\t';
        int width = right ? widths[column] : last ? 0 : -widths[column];
        fprintf(file, "%*.*s%s", width, length, cell, last ? "\n" : "  ");
        at += (size_t)length;
        column = (size_t)next_column((int)column, cell[length]);
    }
    rk_text_free(cells);
}

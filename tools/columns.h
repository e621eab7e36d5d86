/* Tables for the terminal. */
#pragma once

#include "core/base/text.h"

#include <stdio.h>

/* Prints text whose cells are separated by tabs and whose rows end in newlines, lined up, and frees it. `alignment`
 * has an 'l' or an 'r' for each column; further columns are aligned left. The last column may be a 'w', which wraps
 * between words to fit the terminal, or 120 characters where the file is no terminal. */
void columns_print(FILE *file, struct rk_text *cells, const char *alignment);

/* `otherwise` if the file is no terminal. */
int terminal_width(FILE *file, int otherwise);

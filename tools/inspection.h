/* What `inspect` prints of an inspection. */
#pragma once

#include "tuner/inspect/inspect.h"

/* A table of the functions, and for each main loop its shares, the notes and, if wanted, the listing. */
void inspection_print(const struct rk_inspection *inspection, bool listing);

/* One line, for --list: the function with a modelled loop, or else that with the most registers. */
void inspection_print_heading(void);
void inspection_print_line(const struct rk_inspection *inspection, const char *label);

/* An object with "arch" and "functions"; NULL when memory runs out. */
json_t *inspection_to_json(const struct rk_inspection *inspection, bool listing);

/* Sorts a selector's entries into classes, and finds the class for a problem. */
#pragma once

#include "library/dispatch/selector.h"

/* Add each usable entry, the winners first, and then index them all. Both are false when memory runs out. */
bool rk_classes_add(struct rk_selector *selector, struct rk_entry *entry, bool is_winner);
bool rk_classes_index(struct rk_selector *selector);
void rk_classes_free(struct rk_selector *selector);

/* The problem's own class, or else the nearest whose kernels can run it; NULL if there is none. `drops_shortcuts` is
 * set if they are those for the problem without its RK_SHORTCUT fields. */
const struct rk_class *rk_class_for(const struct rk_selector *selector, const struct rk_problem *problem,
                                    bool *drops_shortcuts);

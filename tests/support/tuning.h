/* What the tests of `tune` and `merge` share: a family that is quick to tune, and ways to look at the results. */
#pragma once

#include "tests/support/testing.h"

/* Writes a user's family that sums rows, with shapes ROWSxCOLUMNS, and returns its space file. `methods` is a JSON
 * list's inside, from "plain" and "slow", which are right, and "idle", "half", "edge", "overrun", "scribble", "crash"
 * and "hang". `twins` candidates share each code object. `first_line` goes into the source. */
const char *test_sum_family(const char *name, const char *methods, int twins, const char *first_line);

/* Runs `rocke-tune --json --device cpu --no-peer` with these arguments and the scratch folder `out`, and expects
 * success. */
RK_PRINTF(2) struct test_run test_tune(const char *out, const char *format, ...);

/* A number in a run's JSON; the test fails if there is none. */
int64_t test_count(const struct test_run *run, const char *key);

/* The rows of the one table in a scratch folder. */
int test_table_rows(const char *out);

/* How many lines of a scratch folder's journals hold `text`. */
int test_journal_lines(const char *out, const char *text);

/* The journal's lines, as the writer and the reader share them.
 *
 * A file starts with a "run" line. "problem" and "candidate" lines each define an ID, which the records after them
 * cite; that keeps the many "time" lines short. */
#pragma once

#include "tuner/journal/journal.h"

#include <jansson.h>

enum { JOURNAL_FORMAT = 1, JOURNAL_KINDS = RK_JOURNAL_VENDOR_FAILURE + 1 };

extern const char *const journal_kind_names[JOURNAL_KINDS];

/* Each writer adds members to `line`, and is false when memory runs out. Each reader is false for a damaged line. Text
 * in a record points into `line`. */
bool journal_run_to_json(const struct rk_journal_run *run, json_t *line);
bool journal_run_from_json(const json_t *line, struct rk_journal_run *run);
bool journal_candidate_to_json(const struct rk_journal_candidate *candidate, json_t *line);
bool journal_candidate_from_json(const struct rk_family *family, const json_t *line,
                                 struct rk_journal_candidate *candidate);
bool journal_record_to_json(const struct rk_journal_record *record, json_t *line);
bool journal_record_from_json(const json_t *line, struct rk_journal_record *record);

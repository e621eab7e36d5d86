/* Appends to a run's own journal file. */
#include "core/base/array.h"
#include "core/base/files.h"
#include "core/base/hash.h"
#include "core/base/map.h"
#include "core/record.h"
#include "tuner/journal/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

struct rk_journal {
    char path[PATH_MAX];
    int descriptor;                     /* Negative until the first append. */
    struct rk_map problems, candidates; /* From a hash to the ID in this file. */
    struct rk_text lines;               /* Not yet written. */
    const struct rk_family *defined;
    rocke_error failure;
};

/* Takes over `line`. `whole` is false if memory ran out while it was made. A verdict's numbers are kept exactly: a
 * table made again from them would otherwise be rounded twice, and differ from the first. */
static void add_line(struct rk_journal *journal, json_t *line, bool whole) {
    bool exact = strcmp(rk_json_text(line, "kind", ""), journal_kind_names[RK_JOURNAL_VERDICT]) == 0;
    rk_json_write(whole ? line : NULL, JSON_COMPACT | JSON_REAL_PRECISION(exact ? 17 : 7), &journal->lines);
    rk_text_append(&journal->lines, "\n", 1);
    json_decref(line);
}

struct rk_journal *rk_journal_open(const char *folder, const struct rk_journal_run *run, rocke_error *error) {
    uint32_t unique = (uint32_t)getpid(); /* The random bytes matter where hosts share a folder. */
    (void)!getrandom(&unique, sizeof unique, 0);
    char journals[PATH_MAX], path[PATH_MAX];
    if (!rk_path(journals, error, "%s/journals", folder) || !rk_folder_make(journals, error) ||
        !rk_path(path, error, "%s/%013" PRId64 "-%s-%08" PRIx32 ".jsonl", journals, run->started_ms,
                 run->target.arch->name, unique))
        return NULL;
    if (access(journals, W_OK) != 0) {
        rk_file_fail(journals, "write", errno, error);
        return NULL;
    }
    struct rk_journal *journal = rk_allocate(sizeof *journal, error);
    if (!journal)
        return NULL;
    memcpy(journal->path, path, strlen(path) + 1);
    journal->descriptor = -1;
    json_t *line = json_pack("{ss}", "kind", "run");
    add_line(journal, line, journal_run_to_json(run, line));
    return journal;
}

/* Puts the ID of a problem or a candidate into `record`. If the ID is new, it returns the line that is to define it,
 * for the caller to complete; otherwise NULL. */
static json_t *cite(struct rk_journal *journal, json_t *record, const char *kind, struct rk_map *ids, uint64_t key,
                    const struct rk_family *family) {
    json_int_t id = rk_map_get(ids, key);
    json_t *definition = NULL;
    if (id < 0) {
        id = (json_int_t)ids->count;
        definition = json_pack("{ss sI ss}", "kind", kind, "id", id, "family", family->name);
        journal->lines.failed |= !definition || !rk_map_set(ids, key, id);
    }
    journal->lines.failed |= json_object_set_new_nocheck(record, kind, json_integer(id)) != 0;
    return definition;
}

/* A user's family is stored whole, so that readers need not have its file. */
static void define_family(struct rk_journal *journal, const struct rk_family *family) {
    if (family->definition && family != journal->defined)
        add_line(journal, json_pack("{ss sO}", "kind", "family", "definition", family->definition), true);
    journal->defined = family;
}

static void add_record(struct rk_journal *journal, const struct rk_journal_record *record) {
    const struct rk_problem *problem = record->problem;
    const struct rk_journal_candidate *candidate = record->candidate;
    json_t *line = json_pack("{ss}", "kind", journal_kind_names[record->kind]);
    if (problem) {
        define_family(journal, problem->family);
        uint64_t key = rk_hash(problem, sizeof *problem, 0);
        json_t *definition = cite(journal, line, "problem", &journal->problems, key, problem->family);
        if (definition) {
            json_t *fields = json_object(); /* Nested, since a user's family may call a field "kind" or "id". */
            bool whole = rk_problem_to_json(problem, fields);
            add_line(journal, definition, json_object_set_new(definition, "fields", fields) == 0 && whole);
        }
    }
    if (problem && candidate) {
        uint64_t key =
            rk_hash(&candidate->config, sizeof candidate->config, candidate->object_hash ^ candidate->source_hash);
        key = rk_hash_string(candidate->compiler, key);
        json_t *definition = cite(journal, line, "candidate", &journal->candidates, key, problem->family);
        if (definition)
            add_line(journal, definition, journal_candidate_to_json(candidate, definition));
    }
    add_line(journal, line, journal_record_to_json(record, line));
}

static bool write_lines(struct rk_journal *journal, rocke_error *error) {
    if (journal->lines.failed)
        return rk_out_of_memory(error);
    if (journal->descriptor < 0)
        journal->descriptor = open(journal->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    size_t done = 0;
    while (journal->descriptor >= 0 && done < journal->lines.length) {
        ssize_t written = write(journal->descriptor, journal->lines.data + done, journal->lines.length - done);
        if (written < 0 && errno != EINTR)
            break;
        done += written < 0 ? 0 : (size_t)written;
    }
    if (done < journal->lines.length)
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s: cannot write: %s", journal->path, strerror(errno));
    journal->lines.length = 0;
    return true;
}

bool rk_journal_append(struct rk_journal *journal, const struct rk_journal_record *record, rocke_error *error) {
    if (journal->failure.status == ROCKE_OK) {
        add_record(journal, record);
        if (write_lines(journal, &journal->failure))
            return true;
    }
    return rk_fail_as(error, &journal->failure);
}

void rk_journal_close(struct rk_journal *journal) {
    if (!journal)
        return;
    if (journal->descriptor >= 0)
        close(journal->descriptor);
    rk_map_free(&journal->problems);
    rk_map_free(&journal->candidates);
    rk_text_free(&journal->lines);
    free(journal);
}

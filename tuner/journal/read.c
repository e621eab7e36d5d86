/* Streams the records of a folder's journals, and says whether a record still applies. */
#include "core/base/array.h"
#include "core/base/files.h"
#include "core/base/map.h"
#include "core/record.h"
#include "kernels/custom/custom.h"
#include "kernels/registry.h"
#include "kernels/source.h"
#include "tuner/journal/lines.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct known_candidate {
    const struct rk_family *family;
    struct rk_journal_candidate candidate;
};

struct reader {
    const struct rk_family *family;
    rk_journal_visitor *visit;
    void *context;
    struct rk_journal_run run; /* Its arch is NULL until a usable "run" line has been read. */
    RK_ARRAY(struct rk_problem) problems;
    RK_ARRAY(struct known_candidate) candidates;
    struct rk_map problem_ids, candidate_ids; /* From the file's IDs to the two arrays. */
};

bool rk_journal_same_device(const struct rk_journal_run *a, const struct rk_journal_run *b) {
    return rk_same_target(a->target, b->target) && strcmp(a->device, b->device) == 0 &&
           strcmp(a->target_id, b->target_id) == 0;
}

bool rk_journal_is_current(const struct rk_journal_record *record) {
    const struct rk_journal_candidate *candidate = record->candidate;
    return candidate->source_hash == rk_source_hash(record->problem, &candidate->config, record->run->target.arch);
}

static const struct rk_family *family_of(const struct reader *reader, const json_t *line) {
    const char *name = json_string_value(json_object_get(line, "family"));
    if (!name || !json_is_integer(json_object_get(line, "id")))
        return NULL;
    if (!reader->family)
        return rk_family_find(name, NULL);
    return strcmp(reader->family->name, name) == 0 ? reader->family : NULL;
}

static bool define_id(struct rk_map *ids, const json_t *line, size_t count) {
    return rk_map_set(ids, (uint64_t)json_integer_value(json_object_get(line, "id")), (int64_t)count - 1);
}

static bool read_problem(struct reader *reader, const json_t *line, rocke_error *error) {
    const struct rk_family *family = family_of(reader, line);
    struct rk_problem problem;
    if (!family || !rk_problem_from_json(family, json_object_get(line, "fields"), &problem, NULL))
        return true;
    return (rk_array_append(&reader->problems, NULL, problem) &&
            define_id(&reader->problem_ids, line, reader->problems.count)) ||
           rk_out_of_memory(error);
}

static bool read_candidate(struct reader *reader, const json_t *line, rocke_error *error) {
    struct known_candidate known = {.family = family_of(reader, line)};
    if (!known.family || !journal_candidate_from_json(known.family, line, &known.candidate))
        return true;
    return (rk_array_append(&reader->candidates, NULL, known) &&
            define_id(&reader->candidate_ids, line, reader->candidates.count)) ||
           rk_out_of_memory(error);
}

static int64_t cited(const struct rk_map *ids, const json_t *line, const char *name) {
    const json_t *id = json_object_get(line, name);
    return json_is_integer(id) ? rk_map_get(ids, (uint64_t)json_integer_value(id)) : -1;
}

static bool read_record(struct reader *reader, enum rk_journal_kind kind, const json_t *line, rocke_error *error) {
    struct rk_journal_record record = {.kind = kind, .run = &reader->run};
    if (kind != RK_JOURNAL_END) {
        int64_t problem = cited(&reader->problem_ids, line, "problem");
        if (problem < 0)
            return true;
        record.problem = &reader->problems.items[problem];
    }
    if (kind != RK_JOURNAL_END && kind != RK_JOURNAL_REJECTED && kind != RK_JOURNAL_VENDOR_FAILURE) {
        int64_t candidate = cited(&reader->candidate_ids, line, "candidate");
        if (candidate < 0 || reader->candidates.items[candidate].family != record.problem->family)
            return true;
        record.candidate = &reader->candidates.items[candidate].candidate;
    }
    return !journal_record_from_json(line, &record) || reader->visit(&record, reader->context, error);
}

static bool read_run(struct reader *reader, const char *path, const json_t *line, rocke_error *error) {
    json_int_t format = json_integer_value(json_object_get(line, "format"));
    if (format > JOURNAL_FORMAT)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s: has format %lld, but this release reads up to format %d", path,
                       format, JOURNAL_FORMAT);
    if (!journal_run_from_json(line, &reader->run))
        reader->run.target.arch = NULL;
    /* IDs start again, so that journals may also be concatenated. */
    rk_map_free(&reader->problem_ids);
    rk_map_free(&reader->candidate_ids);
    reader->problems.count = reader->candidates.count = 0;
    return true;
}

static bool read_line(struct reader *reader, const char *path, const json_t *line, rocke_error *error) {
    const char *kind = rk_json_text(line, "kind", "");
    if (strcmp(kind, "run") == 0)
        return read_run(reader, path, line, error);
    if (!reader->run.target.arch)
        return true;
    for (enum rk_journal_kind index = 0; (int)index < JOURNAL_KINDS; index++)
        if (strcmp(kind, journal_kind_names[index]) == 0)
            return read_record(reader, index, line, error);
    if (strcmp(kind, "family") == 0 && !reader->family)
        rk_family_define(json_object_get(line, "definition"), NULL); /* If it fails, its records are passed over. */
    if (strcmp(kind, "problem") == 0)
        return read_problem(reader, line, error);
    return strcmp(kind, "candidate") != 0 || read_candidate(reader, line, error);
}

static bool read_file(const char *path, void *context, rocke_error *error) {
    struct reader *reader = context;
    FILE *file = fopen(path, "re");
    if (!file)
        return rk_file_fail(path, "read", errno, error);
    reader->run.target.arch = NULL;
    bool fine = true;
    char *text = NULL;
    size_t capacity = 0;
    while (fine && getline(&text, &capacity, file) > 0) {
        json_t *line = json_loads(text, 0, NULL);
        fine = read_line(reader, path, line, error);
        json_decref(line);
    }
    free(text);
    if (fine && ferror(file))
        fine = rk_file_fail(path, "read", errno, error);
    fclose(file);
    return fine;
}

static int is_journal(const struct dirent *entry) {
    return fnmatch("*.jsonl", entry->d_name, FNM_PERIOD) == 0;
}

bool rk_journal_each_file(const char *folder, bool (*visit)(const char *path, void *context, rocke_error *error),
                          void *context, rocke_error *error) {
    char journals[PATH_MAX], path[PATH_MAX];
    if (!rk_path(journals, error, "%s/journals", folder))
        return false;
    struct dirent **entries;
    int count = scandir(journals, &entries, is_journal, alphasort);
    if (count < 0)
        return errno == ENOENT || rk_file_fail(journals, "read", errno, error);
    bool fine = true;
    for (int index = 0; index < count; index++) {
        fine = fine && rk_path(path, error, "%s/%s", journals, entries[index]->d_name) && visit(path, context, error);
        free(entries[index]);
    }
    free(entries);
    return fine;
}

bool rk_journal_read(const char *folder, const struct rk_family *family, rk_journal_visitor *visit, void *context,
                     rocke_error *error) {
    struct reader reader = {.family = family, .visit = visit, .context = context};
    bool fine = rk_journal_each_file(folder, read_file, &reader, error);
    free(reader.problems.items);
    free(reader.candidates.items);
    rk_map_free(&reader.problem_ids);
    rk_map_free(&reader.candidate_ids);
    return fine;
}

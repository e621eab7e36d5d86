/* Writes and reads bench files. */
#include "tuner/bench/file.h"

#include "core/base/files.h"
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "tuner/measure/statistics.h"
#include "tuner/text/json.h"
#include "tuner/text/markup.h"
#include "tuner/text/names.h"

#include <stdlib.h>
#include <string.h>

enum { FORMAT = 1, MAX_FILE_BYTES = 64 << 20, DUMP_FLAGS = JSON_REAL_PRECISION(8) };

/* A text member of a struct. One that is empty is left out of the file. */
struct member {
    const char *key;
    size_t offset, bytes;
    bool required;
};

#define MEMBER(type, key, name, required) {key, offsetof(struct type, name), sizeof((struct type *)0)->name, required}

static const struct member bench_members[] = {
    MEMBER(rk_bench, "device", device_name, true),
    MEMBER(rk_bench, "arch", arch, true),
    MEMBER(rk_bench, "cache_mode", cache_mode, true),
    MEMBER(rk_bench, "target_id", target_id, false),
    MEMBER(rk_bench, "version", version, false),
    MEMBER(rk_bench, "runtime", runtime, false),
    MEMBER(rk_bench, "compiler", compiler, false),
    MEMBER(rk_bench, "peer", peer, false),
    MEMBER(rk_bench, "date", date, false),
    MEMBER(rk_bench, "disturbed", disturbed, false),
    {NULL, 0, 0, false},
};

static const struct member row_members[] = {
    MEMBER(rk_bench_row, "name", name, true),
    MEMBER(rk_bench_row, "class", label, false),
    MEMBER(rk_bench_row, "source", source, false),
    MEMBER(rk_bench_row, "failure", failure, false),
    {NULL, 0, 0, false},
};

static const struct series {
    const char *median, *rounds;
    size_t offset;
} series[] = {
    {"time_us", "rounds_us", offsetof(struct rk_bench_row, times)},
    {"peer_us", "peer_rounds_us", offsetof(struct rk_bench_row, peer_times)},
    {"default_us", "default_rounds_us", offsetof(struct rk_bench_row, default_times)},
    {"vendor_us", "vendor_rounds_us", offsetof(struct rk_bench_row, vendor_times)},
};

struct rk_bench_row *rk_bench_add(struct rk_bench *bench, const struct rk_problem *problem,
                                  const struct rk_config *config, rocke_error *error) {
    struct rk_bench_row *row = rk_array_add(&bench->rows);
    if (row) {
        row->record = rk_problem_json(problem, json_object(), config);
        rk_copy_string(row->name, rk_problem_full_name(problem).text);
        row->calls = 1;
        row->flops = problem->family->flops(problem);
        row->bytes = rk_problem_bytes(problem);
    }
    return (row && row->record) || rk_out_of_memory(error) ? row : NULL;
}

double rk_bench_median(const struct rk_bench_times *times) {
    return times->rounds ? rk_median(times->us, times->rounds) : 0;
}

double rk_bench_served_us(const struct rk_bench_row *row) {
    return rk_bench_median(row->vendor_times.rounds ? &row->vendor_times : &row->times);
}

static bool set(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0;
}

static bool write_members(json_t *object, const struct member *member, const void *from) {
    for (; member->key; member++) {
        char text[sizeof((struct rk_bench_row *)0)->failure];
        snprintf(text, sizeof text, "%.*s", (int)member->bytes, (const char *)from + member->offset);
        rk_make_printable(text);
        if ((*text || member->required) && !set(object, member->key, json_string(text)))
            return false;
    }
    return true;
}

static bool write_times(json_t *object, const struct series *keys, const struct rk_bench_times *times) {
    if (!times->rounds)
        return true;
    json_t *rounds = json_array();
    bool made = set(object, keys->median, json_real(rk_bench_median(times)));
    made = set(object, keys->rounds, rounds) && made;
    for (int round = 0; made && round < times->rounds; round++)
        made = json_array_append_new(rounds, json_real(times->us[round])) == 0;
    return made;
}

static json_t *row_to_json(const struct rk_bench_row *row) {
    char hash[RK_HASH_TEXT];
    json_t *object = json_copy(row->record);
    bool made = write_members(object, row_members, row) && set(object, "calls", json_integer(row->calls)) &&
                set(object, "flops", json_real(row->flops)) && set(object, "bytes", json_real(row->bytes)) &&
                set(object, "correct", json_boolean(row->correct)) &&
                (!row->in_table || set(object, "in_table", json_boolean(row->in_table == RK_IN_TABLE))) &&
                (!row->object_hash || set(object, "object_hash", json_string(rk_hash_format(row->object_hash, hash))));
    for (const struct series *keys = series; made && keys < series + RK_COUNT(series); keys++)
        made = write_times(object, keys, (const struct rk_bench_times *)((const char *)row + keys->offset));
    return rk_json_if(made, object);
}

json_t *rk_bench_to_json(const struct rk_bench *bench) {
    json_t *file = json_pack("{si ss si}", "format", FORMAT, "kind", "bench", "units", bench->units),
           *rows = json_array();
    bool made = write_members(file, bench_members, bench);
    made = set(file, "rows", rows) && made;
    for (size_t index = 0; made && index < bench->rows.count; index++)
        made = json_array_append_new(rows, row_to_json(&bench->rows.items[index])) == 0;
    return rk_json_if(made, file);
}

bool rk_bench_write(const struct rk_bench *bench, const char *path, rocke_error *error) {
    json_t *file = rk_bench_to_json(bench), *rows = json_incref(json_object_get(file, "rows"));
    struct rk_text text = {0};
    json_object_del(file, "rows");
    rk_json_write(file, DUMP_FLAGS, &text);
    text.length -= !text.failed; /* Its closing brace. */
    rk_text_printf(&text, ", \"rows\": [");
    for (size_t index = 0; index < json_array_size(rows); index++) {
        rk_text_printf(&text, index ? ",\n" : "\n");
        rk_json_write(json_array_get(rows, index), DUMP_FLAGS, &text);
    }
    rk_text_printf(&text, "\n]}\n");
    bool written = text.failed ? rk_out_of_memory(error) : rk_file_replace(path, text.data, text.length, true, error);
    rk_text_free(&text);
    json_decref(rows);
    json_decref(file);
    return written;
}

/* The take_ functions remove the members that they read. What remains of a row is its record. */
static bool take_members(json_t *object, const struct member *member, void *to, rocke_error *error) {
    for (; member->key; member++) {
        const json_t *json = json_object_get(object, member->key);
        if ((json || member->required) && !json_is_string(json))
            return rk_fail(error, ROCKE_BAD_INPUT, "%s must be a string", member->key);
        char *text = (char *)to + member->offset;
        snprintf(text, member->bytes, "%s", json ? json_string_value(json) : "");
        rk_make_printable(text);
        json_object_del(object, member->key);
    }
    return true;
}

static bool take_times(json_t *object, const struct series *keys, struct rk_bench_times *times, rocke_error *error) {
    const json_t *rounds = json_object_get(object, keys->rounds);
    if ((rounds || json_object_get(object, keys->median)) &&
        (!json_is_array(rounds) || json_array_size(rounds) > RK_BENCH_MAX_ROUNDS))
        return rk_fail(error, ROCKE_BAD_INPUT, "%s must be a list of at most %d times", keys->rounds,
                       RK_BENCH_MAX_ROUNDS);
    times->rounds = (int)json_array_size(rounds);
    for (int round = 0; round < times->rounds; round++) {
        times->us[round] = json_number_value(json_array_get(rounds, (size_t)round));
        if (times->us[round] < 1e-6 || times->us[round] > 1e12)
            return rk_fail(error, ROCKE_BAD_INPUT, "%s must hold microseconds from 1e-6 to 1e12", keys->rounds);
    }
    json_object_del(object, keys->median);
    json_object_del(object, keys->rounds);
    return true;
}

static bool take_row(json_t *object, struct rk_bench_row *row, rocke_error *error) {
    static const char *const numbers[] = {"calls", "flops", "bytes", "correct", "in_table", "object_hash"};
    json_int_t calls;
    int correct, in_table = -1;
    const char *family, *hash = NULL;
    json_error_t failure;
    if (json_unpack_ex(object, &failure, 0, "{ss sI sF sF sb s?b s?s}", "family", &family, "calls", &calls, "flops",
                       &row->flops, "bytes", &row->bytes, "correct", &correct, "in_table", &in_table, "object_hash",
                       &hash) != 0)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s", failure.text);
    if (calls < 1 || !(row->flops >= 0 && row->flops < 1e30 && row->bytes >= 0 && row->bytes < 1e30))
        return rk_fail(error, ROCKE_BAD_INPUT, "calls, flops or bytes is out of range");
    if (hash && !rk_hash_parse(hash, &row->object_hash))
        return rk_fail(error, ROCKE_BAD_INPUT, "object_hash must be 16 hexadecimal digits");
    row->record = json_incref(object);
    row->calls = calls;
    row->correct = correct;
    row->in_table = in_table < 0 ? RK_TABLE_UNKNOWN : in_table ? RK_IN_TABLE : RK_NOT_IN_TABLE;
    for (int index = 0; index < RK_COUNT(numbers); index++)
        json_object_del(object, numbers[index]);
    for (const struct series *keys = series; keys < series + RK_COUNT(series); keys++)
        if (!take_times(object, keys, (struct rk_bench_times *)((char *)row + keys->offset), error))
            return false;
    return take_members(object, row_members, row, error);
}

static bool take_file(json_t *file, struct rk_bench *bench, rocke_error *error) {
    const char *kind;
    int format;
    json_t *rows;
    if (json_unpack(file, "{ss si}", "kind", &kind, "format", &format) != 0 || strcmp(kind, "bench") != 0)
        return rk_fail(error, ROCKE_BAD_INPUT, "not a bench file; write one with rocke-tune bench --out FILE");
    if (format != FORMAT)
        return rk_fail(error, ROCKE_BAD_INPUT, "it has format %d, but this release reads format %d", format, FORMAT);
    if (json_unpack(file, "{si so}", "units", &bench->units, "rows", &rows) != 0 || !json_is_array(rows))
        return rk_fail(error, ROCKE_BAD_INPUT, "units must be a number, and rows a list");
    for (size_t index = 0; index < json_array_size(rows); index++) {
        struct rk_bench_row *row = rk_array_add(&bench->rows);
        if (!row)
            return rk_out_of_memory(error);
        if (!take_row(json_array_get(rows, index), row, error))
            return rk_fail_in(error, "row %zu", index + 1);
    }
    return take_members(file, bench_members, bench, error);
}

bool rk_bench_read(struct rk_bench *bench, const char *path, rocke_error *error) {
    struct rk_text text = {0};
    if (!rk_file_read(path, MAX_FILE_BYTES, &text, error)) {
        rk_text_free(&text);
        return false;
    }
    json_error_t failure;
    json_t *file = json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, &failure);
    rk_text_free(&text);
    if (!file)
        return rk_fail(error, ROCKE_BAD_INPUT, "%s:%d: not valid JSON: %s", path, failure.line, failure.text);
    bool read = take_file(file, bench, error) || rk_fail_in(error, "%s", path);
    json_decref(file);
    return read;
}

void rk_bench_free(struct rk_bench *bench) {
    for (size_t index = 0; index < bench->rows.count; index++)
        json_decref(bench->rows.items[index].record);
    free(bench->rows.items);
    *bench = (struct rk_bench){0};
}

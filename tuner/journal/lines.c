/* Turns runs, candidates and records into JSON members and back, from one table each. */
#include "tuner/journal/lines.h"

#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/record.h"
#include "tuner/text/markup.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

const char *const journal_kind_names[JOURNAL_KINDS] = {"time",    "failure", "rejected",
                                                       "verdict", "end",     "vendor_failure"};
static const char *const stage_names[] = {"search", "sweep", "race", NULL};
static const struct rk_field stage_field = {"stage", RK_CHOICE, 0, 0, 0, stage_names};

enum member_type { INT, INT64, REAL, HASH, TEXT, BUFFER };

/* A member that is zero, negative or empty is not written. */
struct member {
    const char *name;
    enum member_type type;
    size_t offset, bytes;
};

#define MEMBER(owner, name, type) {#name, type, offsetof(struct owner, name), sizeof(((struct owner *)0)->name)}

#define CONDITION(name) {#name, INT, offsetof(struct rk_journal_record, conditions.name), sizeof(int)}

static const struct member run_members[] = {
    MEMBER(rk_journal_run, device, BUFFER),
    MEMBER(rk_journal_run, target_id, BUFFER),
    MEMBER(rk_journal_run, runtime, BUFFER),
    MEMBER(rk_journal_run, version, BUFFER),
    MEMBER(rk_journal_run, started_ms, INT64),
    MEMBER(rk_journal_run, shard, INT),
    MEMBER(rk_journal_run, shard_count, INT),
    MEMBER(rk_journal_run, plan_hash, HASH),
    {0},
};

static const struct member candidate_members[] = {
    MEMBER(rk_journal_candidate, source_hash, HASH), MEMBER(rk_journal_candidate, object_hash, HASH),
    MEMBER(rk_journal_candidate, compiler, BUFFER),  MEMBER(rk_journal_candidate, registers, INT),
    MEMBER(rk_journal_candidate, lds_bytes, INT),    {0},
};

static const struct member record_members[] = {
    MEMBER(rk_journal_record, time_us, REAL),
    MEMBER(rk_journal_record, spread, REAL),
    MEMBER(rk_journal_record, samples, INT),
    MEMBER(rk_journal_record, reason, TEXT),
    MEMBER(rk_journal_record, detail, TEXT),
    MEMBER(rk_journal_record, count, INT64),
    MEMBER(rk_journal_record, default_us, REAL),
    MEMBER(rk_journal_record, runner_up_us, REAL),
    MEMBER(rk_journal_record, peer_us, REAL),
    MEMBER(rk_journal_record, peer, TEXT),
    MEMBER(rk_journal_record, error, REAL),
    MEMBER(rk_journal_record, workspace_bytes, INT64),
    MEMBER(rk_journal_record, range_from, INT64),
    MEMBER(rk_journal_record, range_peer_ratio, REAL),
    MEMBER(rk_journal_record, range_solution_ratio, REAL),
    MEMBER(rk_journal_record, calls, REAL),
    MEMBER(rk_journal_record, decided_ms, INT64),
    MEMBER(rk_journal_record, search, HASH),
    MEMBER(rk_journal_record, effort, INT64),
    MEMBER(rk_journal_record, is_default, INT),
    MEMBER(rk_journal_record, label, TEXT),
    MEMBER(rk_journal_record, disturbed, INT),
    MEMBER(rk_journal_record, vendor_effort, INT),
    CONDITION(clock_mhz),
    CONDITION(memory_clock_mhz),
    CONDITION(temperature_c),
    CONDITION(power_w),
    CONDITION(throttle),
    CONDITION(processes),
    {0},
};

/* A compiler's message may hold any bytes, or be cut inside a character. */
static json_t *lenient_string(const char *text) {
    json_t *string = json_string(text);
    if (string)
        return string;
    char plain[sizeof(rocke_error)];
    rk_copy_string(plain, text);
    rk_make_printable(plain);
    return json_string(plain);
}

/* JSON's null for a member that is left out. */
static json_t *member_to_json(const struct member *member, const void *at) {
    char hash[RK_HASH_TEXT];
    const char *text = member->type == TEXT ? *(const char *const *)at : at;
    switch (member->type) {
    case INT:
        return *(const int *)at > 0 ? json_integer(*(const int *)at) : json_null();
    case INT64:
        return *(const int64_t *)at ? json_integer(*(const int64_t *)at) : json_null();
    case REAL:
        return isnormal(*(const double *)at) ? json_real(*(const double *)at) : json_null();
    case HASH:
        return *(const uint64_t *)at ? json_string(rk_hash_format(*(const uint64_t *)at, hash)) : json_null();
    default:
        return text && *text ? lenient_string(text) : json_null();
    }
}

static bool members_to_json(const struct member *members, const void *owner, json_t *line) {
    for (const struct member *member = members; member->name; member++) {
        json_t *value = member_to_json(member, (const char *)owner + member->offset);
        if (!json_is_null(value) && json_object_set_new_nocheck(line, member->name, value) != 0)
            return false;
    }
    return true;
}

static bool member_from_json(const struct member *member, const json_t *value, void *at) {
    const char *text = json_string_value(value);
    switch (member->type) {
    case INT:
        *(int *)at = (int)json_integer_value(value);
        return json_is_integer(value) && *(int *)at >= 0;
    case INT64:
        *(int64_t *)at = json_integer_value(value);
        return json_is_integer(value) && *(int64_t *)at >= 0;
    case REAL:
        *(double *)at = json_number_value(value);
        return json_is_number(value) && *(double *)at >= 0;
    case HASH:
        return text && rk_hash_parse(text, at);
    case TEXT:
        *(const char **)at = text;
        return text;
    default:
        return text && snprintf(at, member->bytes, "%s", text) >= 0;
    }
}

static bool members_from_json(const struct member *members, const json_t *line, void *owner) {
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)line, name, value) {
        const struct member *member = members;
        while (member->name && (member->name[0] != name[0] || strcmp(member->name, name) != 0))
            member++;
        if (member->name && !member_from_json(member, value, (char *)owner + member->offset))
            return false;
    }
    return true;
}

bool journal_run_to_json(const struct rk_journal_run *run, json_t *line) {
    json_t *key =
        json_pack("{si ss si}", "format", JOURNAL_FORMAT, "arch", run->target.arch->name, "units", run->target.units);
    return json_object_update_new(line, key) == 0 && members_to_json(run_members, run, line);
}

bool journal_run_from_json(const json_t *line, struct rk_journal_run *run) {
    *run = (struct rk_journal_run){.target.arch = rk_arch_find(rk_json_text(line, "arch", ""))};
    run->target.units = (int)json_integer_value(json_object_get(line, "units"));
    return run->target.arch && run->target.units > 0 && members_from_json(run_members, line, run);
}

bool journal_candidate_to_json(const struct rk_journal_candidate *candidate, json_t *line) {
    return rk_config_to_json(&candidate->config, line) && members_to_json(candidate_members, candidate, line);
}

bool journal_candidate_from_json(const struct rk_family *family, const json_t *line,
                                 struct rk_journal_candidate *candidate) {
    *candidate = (struct rk_journal_candidate){0};
    return rk_config_from_json(family, line, &candidate->config, NULL) &&
           members_from_json(candidate_members, line, candidate);
}

bool journal_record_to_json(const struct rk_journal_record *record, json_t *line) {
    if (record->kind == RK_JOURNAL_TIME && record->stage != RK_STAGE_SEARCH &&
        json_object_set_new(line, stage_field.name, rk_field_to_json(&stage_field, record->stage)) != 0)
        return false;
    return members_to_json(record_members, record, line) &&
           (!*record->vendor.from.library ||
            json_object_set_new(line, "vendor", rk_vendor_row_to_json(&record->vendor)) == 0);
}

bool journal_record_from_json(const json_t *line, struct rk_journal_record *record) {
    const json_t *name = json_object_get(line, stage_field.name);
    int64_t stage = record->kind == RK_JOURNAL_VERDICT ? RK_STAGE_RACE : RK_STAGE_SEARCH;
    if ((name && !rk_field_from_json(&stage_field, name, &stage, NULL)) ||
        !members_from_json(record_members, line, record) ||
        !rk_vendor_row_from_json(json_object_get(line, "vendor"), &record->vendor, NULL))
        return false;
    record->stage = stage;
    if (record->kind == RK_JOURNAL_TIME || record->kind == RK_JOURNAL_VERDICT)
        return record->time_us > 0;
    return record->kind == RK_JOURNAL_END || record->reason;
}

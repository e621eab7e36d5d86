/* Target identity: exact target IDs, base archs and compiler targets. */
#include "core/arch/target.h"

#include "core/base/text.h"

#include <fnmatch.h>
#include <rocke/target.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define ALPHANUMERICS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { MAX_ARCH_NAME = 32 };

static const char *target_id_in(const char *isa) {
    const char *last = isa ? isa : "";
    for (const char *at = strstr(last, "gfx"); at; at = strstr(at + 1, "gfx"))
        last = at;
    return last;
}

/* The base arch is always a prefix of the ID. */
static size_t base_length(const char *id) {
    size_t name = strcspn(id, ":");
    if (rk_starts_with(id, "sm_") && strspn(id + 3, DIGITS) > 0) {
        size_t version = 3 + strspn(id + 3, DIGITS);
        return name == version + 1 && strchr("af", id[version]) ? version : name;
    }
    if (!rk_starts_with(id, "gfx") || strspn(id + 3, ALPHANUMERICS) == 0)
        return name;
    size_t family = 3 + strspn(id + 3, DIGITS "-"), generic = family + strlen("generic");
    if (id[family - 1] == '-' && rk_starts_with(id + family, "generic") && (generic == name || id[generic] == '-'))
        return generic;
    return 3 + strspn(id + 3, ALPHANUMERICS);
}

/* Writes the first `length` bytes of `head`, and then `tail`. */
static size_t answer(const char *head, size_t length, const char *tail, char *buffer, size_t capacity) {
    size_t total = length + strlen(tail);
    if (buffer && capacity) {
        size_t kept = length < capacity ? length : capacity - 1;
        memcpy(buffer, head, kept);
        snprintf(buffer + kept, capacity - kept, "%s", tail);
    }
    return total;
}

size_t rocke_target_id(const char *isa, char *buffer, size_t capacity) {
    return answer("", 0, target_id_in(isa), buffer, capacity);
}

size_t rocke_base_arch(const char *target_id, char *buffer, size_t capacity) {
    const char *id = target_id ? target_id : "";
    return answer(id, base_length(id), "", buffer, capacity);
}

size_t rocke_compiler_target(const char *target_id, char *buffer, size_t capacity) {
    const char *id = target_id ? target_id : "";
    const struct rk_arch *arch = rk_arch_find(id);
    if (arch)
        return answer("", 0, arch->compiler_target, buffer, capacity);
    size_t base = base_length(id), name = strcspn(id, ":");
    return answer(id, id[base] == '-' ? base : name, id + name, buffer, capacity);
}

size_t rocke_arch_from_isa(const char *isa, char *buffer, size_t capacity) {
    return rocke_base_arch(target_id_in(isa), buffer, capacity);
}

/* May change `base`. */
static const struct rk_arch *nearest_arch(char base[MAX_ARCH_NAME]) {
    const struct rk_arch *arch = rk_arch_find(base);
    /* Not gfx1170 to gfx1172, which do not run gfx11-generic's code. */
    if (!arch && fnmatch("gfx11[05]?", base, 0) == 0)
        return rk_arch_find("gfx11-generic");
    if (arch || !rk_starts_with(base, "sm_"))
        return arch;
    for (char *minor = base + strlen(base) - 1; !arch && *minor > '0' && *minor <= '9';) {
        --*minor;
        arch = rk_arch_find(base);
    }
    /* Code for a target such as sm_90a runs on that very part alone. */
    return arch && strcmp(arch->name, arch->compiler_target) == 0 ? arch : NULL;
}

const struct rk_arch *rk_arch_resolve(const char *name, rocke_error *error) {
    char base[MAX_ARCH_NAME];
    const struct rk_arch *arch = rocke_arch_from_isa(name, base, sizeof base) < sizeof base ? nearest_arch(base) : NULL;
    if (arch)
        return arch;
    struct rk_text known = {0};
    for (int index = 0; index < rk_arch_count(); index++)
        rk_text_printf(&known, "%s%s", index ? ", " : "", rk_arch_at(index)->name);
    rk_error_set(error, ROCKE_BAD_INPUT, "unknown arch '%.64s'; the catalog has %s", name ? name : "",
                 rk_text_string(&known));
    rk_text_free(&known);
    return NULL;
}

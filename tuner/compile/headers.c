/* NVRTC lists no dependencies, so includes are followed here. Conditions are ignored and every folder's match counts:
 * hashing too much costs a compile at worst. */
#include "tuner/compile/headers.h"

#include "core/base/files.h"
#include "core/base/hash.h"
#include "core/base/map.h"
#include "core/base/numbers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

enum { MAX_DEPTH = 200, HEADER_LIMIT = 64 << 20 };

struct scan {
    const char *folders;
    struct rk_map seen;
    uint64_t hash;
};

static void scan_text(struct scan *scan, const char *text, const char *includer, int depth);

/* When the headers cannot be found out, the hash becomes unique to this process, so no other reuses its results. */
static void make_uncacheable(struct scan *scan) {
    if (scan->folders)
        scan->hash = rk_hash((const void *)getauxval(AT_RANDOM), 16, scan->hash);
}

static void scan_file(struct scan *scan, const char *folder, int folder_length, const char *name, int length,
                      int depth) {
    char path[PATH_MAX];
    struct stat status;
    if (!rk_path(path, NULL, "%.*s%s%.*s", folder_length, folder, folder_length ? "/" : "", length, name) ||
        stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    uint64_t file = rk_hash(&status.st_ino, sizeof status.st_ino, status.st_dev);
    if (rk_map_get(&scan->seen, file) >= 0)
        return;
    struct rk_text text = {0};
    if (depth < MAX_DEPTH && rk_map_set(&scan->seen, file, 1) && rk_file_read(path, HEADER_LIMIT, &text, NULL)) {
        scan->hash = rk_hash(text.data, text.length, rk_hash(name, (size_t)length, scan->hash));
        scan_text(scan, text.data, path, depth + 1);
    } else {
        make_uncacheable(scan);
    }
    rk_text_free(&text);
}

/* `name` starts with its quote or bracket. */
static void scan_include(struct scan *scan, const char *name, const char *includer, int depth) {
    const char *slash = strrchr(includer, '/');
    int length = (int)strcspn(name + 1, "\">\n");
    if (*name == '"' || name[1] == '/')
        scan_file(scan, includer, slash && name[1] != '/' ? (int)(slash - includer) : 0, name + 1, length, depth);
    const char *lists[] = {getenv("CPATH"), getenv("C_INCLUDE_PATH"), getenv("CPLUS_INCLUDE_PATH"), scan->folders};
    for (int index = 0; index < RK_COUNT(lists); index++)
        for (const char *folder = lists[index], *end; folder; folder = *end ? end + 1 : NULL) {
            end = strchrnul(folder, ':');
            if (*lists[index]) /* An empty part of a list is the working folder. */
                scan_file(scan, folder, (int)(end - folder), name + 1, length, depth);
        }
}

/* True if only a # and blanks stand before `word` on its line. */
static bool is_directive(const char *text, const char *word) {
    int signs = 0;
    while (word > text && strchr(" \t#", word[-1]))
        signs += *--word == '#';
    return signs == 1 && (word == text || word[-1] == '\n');
}

/* Finds #include and __has_include, with or without _next. */
static void scan_text(struct scan *scan, const char *text, const char *includer, int depth) {
    for (const char *word = text; text && (word = strstr(word, "include")); word++) {
        const char *name = word + strspn(word, "include_next");
        name += strspn(name, " \t(");
        if (*name == '"' || *name == '<')
            scan_include(scan, name, includer, depth);
        else if (is_directive(text, word))
            make_uncacheable(scan);
    }
}

uint64_t rk_headers_hash(const struct rk_family *family, const struct rk_kernel *kernel, enum rk_vendor vendor,
                         const char *folders) {
    struct scan scan = {.folders = folders};
    scan_text(&scan, kernel->text[vendor], "", 0);
    scan_text(&scan, family ? family->reference->text[vendor] : NULL, "", 0);
    rk_map_free(&scan.seen);
    return scan.hash;
}

/* Reads users' source files into the definition, so that it stands alone, and makes each vendor's text from them. */
#include "core/base/files.h"
#include "core/base/numbers.h"
#include "core/base/spelling.h"
#include "kernels/custom/definition.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FILES = 64, MAX_NAME = 256 };

struct gathering {
    const char *folder; /* The space file's path, of which the first `folder_length` bytes are its folder. */
    int folder_length, seen_count;
    struct stat seen[MAX_FILES];
    struct rk_text text;
};

static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

static void mark_line(struct rk_text *text, int number, const char *name) {
    rk_text_printf(text, "#line %d \"", number);
    for (; *name; name++)
        rk_text_append(text, isalnum((unsigned char)*name) || strchr("./-+ ", *name) ? name : "_", 1);
    rk_text_printf(text, "\"\n");
}

static bool locate(const struct gathering *gathering, const char *name, char path[PATH_MAX], struct stat *status) {
    return rk_path(path, NULL, "%.*s%s", *name == '/' ? 0 : gathering->folder_length, gathering->folder, name) &&
           stat(path, status) == 0 && S_ISREG(status->st_mode);
}

/* True, with its name, if the line includes a file in quotes that lies beside `includer`. */
static bool is_local_include(const struct gathering *gathering, const char *line, size_t length, const char *includer,
                             char name[PATH_MAX]) {
    char start[2 * MAX_NAME], included[MAX_NAME], path[PATH_MAX];
    snprintf(start, sizeof start, "%.*s", (int)length, line);
    struct stat status;
    return sscanf(start, " # include \"%255[^\"]", included) == 1 &&
           rk_path(name, NULL, "%.*s%s", *included == '/' ? 0 : folder_length(includer), includer, included) &&
           locate(gathering, name, path, &status);
}

static bool inline_file(struct gathering *gathering, const char *name, rocke_error *error) {
    char path[PATH_MAX];
    struct stat status;
    if (!locate(gathering, name, path, &status))
        return rk_fail(error, ROCKE_BAD_INPUT, "%.200s is no file; a relative path starts at the space file's folder",
                       path);
    for (const struct stat *seen = gathering->seen; seen < gathering->seen + gathering->seen_count; seen++)
        if (seen->st_dev == status.st_dev && seen->st_ino == status.st_ino)
            return true;
    if (gathering->seen_count == MAX_FILES || gathering->text.length + (size_t)status.st_size > CUSTOM_FILE_LIMIT)
        return rk_fail(error, ROCKE_BAD_INPUT, "%.200s: a source may have %d files and %d bytes at most", path,
                       MAX_FILES, CUSTOM_FILE_LIMIT);
    gathering->seen[gathering->seen_count++] = status;
    struct rk_text file = {0};
    bool fine = rk_file_read(path, CUSTOM_FILE_LIMIT, &file, error) &&
                (strlen(file.data) == file.length || rk_fail(error, ROCKE_BAD_INPUT, "%.200s is not UTF-8 text", path));
    mark_line(&gathering->text, 1, name);
    const char *line = !fine ? "" : rk_skip_byte_order_mark(file.data);
    for (int number = 2; fine && *line; number++) {
        size_t length = strcspn(line, "\n");
        if (is_local_include(gathering, line, length, name, path)) {
            fine = inline_file(gathering, path, error);
            mark_line(&gathering->text, number, name);
        } else {
            rk_text_printf(&gathering->text, "%.*s\n", (int)length, line);
        }
        line += length + (line[length] == '\n');
    }
    rk_text_free(&file);
    return fine;
}

static bool gather(json_t *files, const json_t *name_json, const char *path, rocke_error *error) {
    const char *name = json_string_value(name_json);
    if (!name || json_object_get(files, name))
        return true;
    struct gathering gathering = {.folder = path, .folder_length = folder_length(path)};
    bool gathered = inline_file(&gathering, name, error) && (!gathering.text.failed || rk_out_of_memory(error)) &&
                    (json_object_set_new(files, name, json_string(gathering.text.data)) == 0 ||
                     rk_fail(error, ROCKE_BAD_INPUT, "%.200s or a file that it includes is not UTF-8 text", name));
    rk_text_free(&gathering.text);
    return gathered;
}

static const char *const source_keys[] = {"cpu", "amd", "nvidia", "gpu", NULL};

bool custom_gather_files(json_t *definition, const char *path, rocke_error *error) {
    if (!json_is_object(definition))
        return true;
    if (!json_object_get(definition, "files") && json_object_set_new(definition, "files", json_object()) != 0)
        return rk_out_of_memory(error);
    json_t *files = json_object_get(definition, "files");
    if (!json_is_object(files))
        return rk_fail(error, ROCKE_BAD_INPUT, "files: must give each name its text");
    const json_t *sources[] = {json_object_get(definition, "source"),
                               json_object_get(json_object_get(definition, "reference"), "source")};
    for (int index = 0; index < RK_COUNT(sources); index++) {
        bool gathered = gather(files, sources[index], path, error);
        for (const char *const *key = source_keys; gathered && *key; key++)
            gathered = gather(files, json_object_get(sources[index], *key), path, error);
        if (!gathered)
            return rk_fail_in(error, "%ssource", index ? "reference: " : "");
    }
    return true;
}

static const json_t *name_for(const json_t *source, enum rk_vendor vendor) {
    const char *extension = json_is_string(source) ? strrchr(json_string_value(source), '.') : NULL;
    if (json_is_string(source))
        return vendor == RK_CPU || !extension || strcmp(extension, ".c") != 0 ? source : NULL;
    const json_t *own = json_object_get(source, rk_vendor_names[vendor]);
    return own || vendor == RK_CPU ? own : json_object_get(source, "gpu");
}

/* The dialects stand in for the runtimes' headers, and the CPU's C has no linkage to specify. */
static void blank_what_dialects_replace(char *text, enum rk_vendor vendor) {
    static const char *const phrases[] = {"#include <hip/hip_runtime.h>", "#include <cuda_runtime.h>",
                                          "extern \"C\" __global__"};
    for (int index = 0; index < RK_COUNT(phrases) - (vendor != RK_CPU); index++)
        for (char *at = text; (at = strstr(at, phrases[index]));)
            memset(at, ' ', strlen(phrases[index]));
}

/* A parameter that the source never names needs no compile of its own. */
static bool is_named(const struct custom_kernel *part, const char *parameter) {
    char macro[RK_NAME_TEXT] = "";
    for (size_t at = 0; parameter[at]; at++)
        macro[at] = (char)toupper((unsigned char)parameter[at]);
    for (int vendor = 0; vendor < CUSTOM_VENDORS; vendor++)
        if (part->text[vendor].data &&
            (strstr(part->text[vendor].data, macro) || strstr(part->text[vendor].data, "##")))
            return true;
    return false;
}

bool custom_read_source(struct custom_family *custom, const json_t *source, struct custom_kernel *part,
                        rocke_error *error) {
    if (!json_is_string(source) && !json_object_size(source))
        return rk_fail(error, ROCKE_BAD_INPUT,
                       "must be a file's name, or as in {\"cpu\": \"a.c\", \"gpu\": \"a.hip\"}");
    if (json_is_object(source) && !rk_spelling_check_keys(source, source_keys, error))
        return false;
    for (enum rk_vendor vendor = RK_CPU; vendor <= RK_NVIDIA; vendor++) {
        const json_t *name = name_for(source, vendor), *files = json_object_get(custom->json, "files");
        if (!name)
            continue;
        const char *text = json_string_value(json_object_get(files, json_string_value(name)));
        if (!text)
            return rk_fail(error, ROCKE_BAD_INPUT, "there is no text for %s; name a file", rk_vendor_names[vendor]);
        rk_text_printf(&part->text[vendor], "%s\n#line 1 \"arguments\"\nRK_AFTER_SOURCE\n", text);
        if (part->text[vendor].failed)
            return rk_out_of_memory(error);
        blank_what_dialects_replace(part->text[vendor].data, vendor);
        part->kernel.text[vendor] = part->text[vendor].data;
    }
    for (int index = 0; index < part->kernel.parameter_count; index++)
        if (!is_named(part, custom->parameters[index].name))
            custom->parameters[index].flags &= ~(unsigned)RK_COMPILED;
    return true;
}

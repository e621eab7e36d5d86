/* A stand-in for COMGR 3.0, from its published header: it holds a caller to that version's numbers and to the order of
 * the stages, and has the clang that ROCKE_CLANG names do the work. It knows gfx942 and gfx950. Like the real one, it
 * can take its process down: it aborts on a source that holds STAND_IN_ABORTS. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum status { SUCCESS = 0, ERROR = 1, INVALID_ARGUMENT = 2 };
enum kind { SOURCE = 1, LOG = 5, BC = 6, RELOCATABLE = 7, EXECUTABLE = 8, KINDS };
enum action { COMPILE_SOURCE_TO_BC = 2, CODEGEN_BC_TO_RELOCATABLE = 4, LINK_RELOCATABLE_TO_EXECUTABLE = 7 };
enum { LANGUAGE_HIP = 3, LANGUAGE_LAST = 4, MAX_BYTES = 1 << 20 };

/* Handles are structs of one 64-bit number, which are passed as these pointers are. */
struct data {
    enum kind kind;
    int references;
    bool named;
    size_t size;
    char bytes[MAX_BYTES];
};

struct set {
    struct data *of[KINDS];
};

struct info {
    const char *isa;
    int language;
    bool logging;
    char options[1024];
};

static const char *const isas[] = {"amdgcn-amd-amdhsa--gfx942", "amdgcn-amd-amdhsa--gfx950"};

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)

void amd_comgr_get_version(size_t *major, size_t *minor) {
    *major = 3;
    *minor = 0;
}

enum status amd_comgr_get_isa_count(size_t *count) {
    *count = 2;
    return SUCCESS;
}

enum status amd_comgr_get_isa_name(size_t index, const char **name) {
    *name = isas[index % 2];
    return index < 2 ? SUCCESS : INVALID_ARGUMENT;
}

enum status amd_comgr_create_data(enum kind kind, struct data **data) {
    if (!(*data = calloc(1, sizeof **data)))
        abort();
    (*data)->kind = kind;
    (*data)->references = 1;
    return SUCCESS;
}

enum status amd_comgr_release_data(struct data *data) {
    if (data && --data->references == 0)
        free(data);
    return SUCCESS;
}

enum status amd_comgr_set_data(struct data *data, size_t size, const char *bytes) {
    if (!size || size >= MAX_BYTES)
        return INVALID_ARGUMENT;
    memcpy(data->bytes, bytes, data->size = size);
    return SUCCESS;
}

enum status amd_comgr_set_data_name(struct data *data, const char *name) {
    data->named = *name;
    return SUCCESS;
}

enum status amd_comgr_get_data(struct data *data, size_t *size, char *bytes) {
    if (bytes)
        memcpy(bytes, data->bytes, *size);
    else
        *size = data->size;
    return SUCCESS;
}

enum status amd_comgr_create_data_set(struct set **set) {
    return (*set = calloc(1, sizeof **set)) ? SUCCESS : ERROR;
}

enum status amd_comgr_destroy_data_set(struct set *set) {
    for (int kind = 0; kind < KINDS; kind++)
        amd_comgr_release_data(set->of[kind]);
    free(set);
    return SUCCESS;
}

enum status amd_comgr_data_set_add(struct set *set, struct data *data) {
    if (!data->named)
        return INVALID_ARGUMENT;
    data->references++;
    set->of[data->kind] = data;
    return SUCCESS;
}

enum status amd_comgr_action_data_count(struct set *set, enum kind kind, size_t *count) {
    *count = set->of[kind] != NULL;
    return SUCCESS;
}

enum status amd_comgr_action_data_get_data(struct set *set, enum kind kind, size_t index, struct data **data) {
    if (index || !(*data = set->of[kind]))
        return INVALID_ARGUMENT;
    (*data)->references++;
    return SUCCESS;
}

enum status amd_comgr_create_action_info(struct info **info) {
    return (*info = calloc(1, sizeof **info)) ? SUCCESS : ERROR;
}

enum status amd_comgr_destroy_action_info(struct info *info) {
    free(info);
    return SUCCESS;
}

enum status amd_comgr_action_info_set_isa_name(struct info *info, const char *name) {
    info->isa = isas[strcmp(name, isas[1]) == 0];
    return strcmp(name, info->isa) == 0 ? SUCCESS : INVALID_ARGUMENT;
}

enum status amd_comgr_action_info_set_language(struct info *info, int language) {
    info->language = language;
    return language <= LANGUAGE_LAST ? SUCCESS : INVALID_ARGUMENT;
}

enum status amd_comgr_action_info_set_logging(struct info *info, bool logging) {
    info->logging = logging;
    return SUCCESS;
}

enum status amd_comgr_action_info_set_option_list(struct info *info, const char *options[], size_t count) {
    info->options[0] = '\0';
    for (size_t index = 0, used = 0; index < count; index++)
        used += (size_t)snprintf(info->options + used, sizeof info->options - used, " %s", options[index]);
    return SUCCESS;
}

static void read_scratch(const char *name, enum kind kind, struct set *set) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("TMPDIR"), name);
    FILE *file = fopen(path, "rb");
    if (!file)
        abort();
    amd_comgr_create_data(kind, &set->of[kind]);
    set->of[kind]->size = fread(set->of[kind]->bytes, 1, MAX_BYTES, file);
    fclose(file);
}

/* All the work is done in the first stage, and the later ones hand the finished object on. */
static enum status compile(const struct info *info, const struct data *source, struct set *result) {
    if (strstr(source->bytes, "STAND_IN_ABORTS")) {
        fputs("LLVM ERROR: planted\n", stderr);
        abort();
    }
    char line[2048];
    snprintf(line, sizeof line,
             "\"$ROCKE_CLANG\" -xhip --offload-arch=%s --offload-device-only --no-gpu-bundle-output %s - "
             "-o \"$TMPDIR/object\" 2>\"$TMPDIR/log\"",
             strrchr(info->isa, '-') + 1, info->options);
    FILE *clang = popen(line, "w"); /* NOLINT(bugprone-command-processor) */
    if (!clang)
        return ERROR;
    fwrite(source->bytes, 1, source->size, clang);
    bool built = pclose(clang) == 0;
    if (info->logging)
        read_scratch("log", LOG, result);
    if (built)
        read_scratch("object", BC, result);
    return built ? SUCCESS : ERROR;
}

static enum status hand_on(const struct data *data, enum kind kind, struct set *result) {
    amd_comgr_create_data(kind, &result->of[kind]);
    return amd_comgr_set_data(result->of[kind], data->size, data->bytes);
}

enum status amd_comgr_do_action(enum action action, struct info *info, struct set *input, struct set *result) {
    if (info->isa && action == COMPILE_SOURCE_TO_BC && input->of[SOURCE] && info->language == LANGUAGE_HIP)
        return compile(info, input->of[SOURCE], result);
    if (action == CODEGEN_BC_TO_RELOCATABLE && input->of[BC])
        return hand_on(input->of[BC], RELOCATABLE, result);
    if (action == LINK_RELOCATABLE_TO_EXECUTABLE && input->of[RELOCATABLE] && !*info->options)
        return hand_on(input->of[RELOCATABLE], EXECUTABLE, result);
    return INVALID_ARGUMENT;
}

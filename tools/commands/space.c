/* `space`: expands a family's space for some archs, and counts what each rule rejects. */
#include "tuner/space/space.h"
#include "kernels/custom/custom.h"
#include "tools/columns.h"
#include "tools/space_options.h"
#include "tuner/text/arch_list.h"
#include "tuner/text/json.h"
#include "tuner/text/names.h"

#include <inttypes.h>

static const struct command_option options[] = {
    SPACE_OPTIONS(OPTION_NEEDED, 0),
    {0},
};

struct result {
    struct rk_problem problem;
    struct rk_target target;
    struct rk_expansion expansion;
};

static bool expand(const struct space_options *settings, const struct rk_family *family, const struct rk_space *space,
                   const struct rk_arch *arch, struct result *result, rocke_error *error) {
    struct rk_space_query query;
    if (!space_options_query(settings, family, arch, &result->problem, &query, error))
        return false;
    result->target = query.target;
    query.limit = settings->source ? 1 : settings->list ? 0 : RK_COUNTS_ONLY;
    return rk_space_expand(space, &query, &result->expansion, error);
}

static bool add_count(json_t *object, const char *key, uint64_t count) {
    json_int_t sum = json_integer_value(json_object_get(object, key)) + (json_int_t)count;
    return json_object_set_new(object, key, json_integer(sum)) == 0;
}

static bool add_counts(json_t *object, const struct rk_expansion *expansion) {
    bool added = add_count(object, "raw", expansion->raw) && add_count(object, "valid", expansion->valid);
    for (size_t index = 0; added && index < expansion->rejected.count; index++)
        added = add_count(json_object_get(object, "rejected"), expansion->rejected.items[index].rule,
                          expansion->rejected.items[index].count);
    return added;
}

static bool add_configs(json_t *object, const struct rk_expansion *expansion) {
    json_t *configs = json_array();
    bool added = json_object_set_new(object, "configs", configs) == 0 &&
                 json_object_set_new(object, "sampled", json_boolean(expansion->sampled)) == 0;
    for (size_t index = 0; added && index < expansion->configs.count; index++) {
        json_t *config = json_object();
        added =
            json_array_append_new(configs, config) == 0 && rk_config_to_json(&expansion->configs.items[index], config);
    }
    return added;
}

static json_t *to_json(const struct rk_family *family, const struct result *results, int count, bool list) {
    json_t *root = json_pack("{ss si si s{} s[]}", "family", family->name, "raw", 0, "valid", 0, "rejected", "targets");
    bool whole = root;
    for (const struct result *result = results; whole && result < results + count; result++) {
        json_t *entry = json_pack("{ss si si si s{}}", "arch", result->target.arch->name, "units", result->target.units,
                                  "raw", 0, "valid", 0, "rejected");
        whole = rk_json_append(root, "targets", entry) && add_counts(root, &result->expansion) &&
                add_counts(entry, &result->expansion) && (!list || add_configs(entry, &result->expansion));
    }
    return rk_json_if(whole, root);
}

static void print_result(const struct result *result, bool list) {
    const struct rk_expansion *expansion = &result->expansion;
    printf("%s, %d units: %" PRIu64 " of %" PRIu64 " combinations are valid\n", result->target.arch->name,
           result->target.units, expansion->valid, expansion->raw);
    struct rk_text text = {0};
    for (size_t index = 0; index < expansion->rejected.count; index++) {
        const struct rk_rejection *rejection = &expansion->rejected.items[index];
        rk_text_printf(&text, "%s\t%s\t%s\t%" PRIu64 "\n", index ? "" : "\tkernel\trule\trejected\n",
                       rejection->kernel->name, rejection->rule, rejection->count);
    }
    columns_print(stdout, &text, "lllr");
    if (list && expansion->sampled)
        printf("A uniform sample of %zu:\n", expansion->configs.count);
    for (size_t index = 0; list && index < expansion->configs.count; index++)
        puts(rk_config_name(&expansion->configs.items[index]).text);
}

static int print_source(const struct result *result, bool json, rocke_error *error) {
    if (result->expansion.configs.count)
        return space_print_source(&result->problem, result->expansion.configs.items, result->target.arch, json, error);
    rk_error_set(error, ROCKE_REJECTED, "no configuration is valid");
    return command_failed(error);
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct space_options *settings = invocation->settings;
    struct rk_archs archs;
    const struct rk_family *family = rk_family_open(settings->family, error);
    struct rk_space *space =
        family && rk_archs_parse(settings->targets, &archs, error) ? rk_space_open(family, error) : NULL;
    if (!space)
        return command_failed(error);
    struct result results[RK_CATALOG_CAPACITY] = {0};
    bool expanded = true;
    int code = EXIT_FOUND;
    for (int index = 0; expanded && index < archs.count; index++) {
        expanded = expand(settings, family, space, archs.items[index], &results[index], error);
        code = results[index].expansion.valid ? EXIT_FINE : code;
    }
    if (!expanded)
        code = command_failed(error);
    else if (settings->source)
        code = print_source(results, invocation->json, error);
    else if (invocation->json)
        code = command_print_json(to_json(family, results, archs.count, settings->list), code, error);
    for (int index = 0; index < archs.count; index++) {
        if (expanded && !invocation->json && !settings->source)
            print_result(&results[index], settings->list);
        rk_expansion_free(&results[index].expansion);
    }
    rk_space_close(space);
    return code;
}

const struct command space_command = {
    .name = "space",
    .summary = "Expands a tuning space, and counts what each rule rejects.",
    .example = "rocke-tune space --family gemm --gpu-targets gfx950 --dtype bf16 --set atom=16x16x32",
    .options = options,
    .settings_bytes = sizeof(struct space_options),
    .run = run,
};

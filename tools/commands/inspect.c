/* `inspect`: registers, LDS, spills and modelled matrix-pipe use, of a configuration or of a file of machine code. */
#include "kernels/custom/custom.h"
#include "tools/inspection.h"
#include "tools/space_options.h"
#include "tuner/text/arch_list.h"
#include "tuner/text/json.h"
#include "tuner/text/names.h"

struct settings {
    struct space_options space;
    const char *function, *out;
    int64_t waves, workgroups, loop;
    double lds_conflicts;
    bool stagger, no_stagger, listing;
};

static const struct command_option options[] = {
    SPACE_OPTIONS(OPTION_TEXT, AT(space)),
    {"function", OPTION_TEXT, AT(function), "NAME", "Only this function."},
    {"waves", OPTION_COUNT, AT(waves), "N", "Waves in a workgroup, where a file does not say."},
    {"workgroups", OPTION_COUNT, AT(workgroups), "N", "Workgroups on a compute unit; by default as many as fit."},
    {"stagger", OPTION_FLAG, AT(stagger), NULL, "Half of the waves run one barrier behind (ping-pong)."},
    {"no-stagger", OPTION_FLAG, AT(no_stagger), NULL, "They do not, whatever the code suggests."},
    {"loop", OPTION_COUNT, AT(loop), "N", "Which loop, where several multiply."},
    {"lds-conflicts", OPTION_NUMBER, AT(lds_conflicts), "X", "Bank conflicts make LDS accesses X times as long."},
    {"listing", OPTION_FLAG, AT(listing), NULL, "Print the main loop, with the stalls of each instruction."},
    {"out", OPTION_TEXT, AT(out), "FILE", "Save that listing."},
    {0},
};

struct session {
    const struct settings *settings;
    struct rk_inspect_options options;
    json_t *results; /* NULL without --json. */
    struct rk_text listings;
    rocke_error failure; /* The first that did not stop the command. */
};

static bool is_brief(const struct session *session) {
    return session->settings->space.list && !session->settings->listing;
}

static void note_failure(struct session *session, const rocke_error *failure, const char *place) {
    if (session->failure.status == ROCKE_OK && failure->status != ROCKE_OK)
        rk_error_set(&session->failure, failure->status, "%.256s: %s", place, failure->message);
}

/* `subject` says what was inspected, for the JSON, and is released. */
static bool report(struct session *session, const struct rk_inspection *inspection, json_t *subject, const char *label,
                   rocke_error *error) {
    for (size_t index = 0; index < inspection->functions.count; index++) {
        const struct rk_function_report *function = &inspection->functions.items[index];
        note_failure(session, &function->failure, function->name);
        if (session->settings->out)
            rk_text_append(&session->listings, function->listing.data, function->listing.length);
    }
    if (session->results) {
        json_t *found = inspection_to_json(inspection, session->settings->listing);
        subject = rk_json_if(json_object_update(subject, found) == 0, subject);
        json_decref(found);
        return json_array_append_new(session->results, subject) == 0 || rk_out_of_memory(error);
    }
    json_decref(subject);
    if (is_brief(session)) {
        inspection_print_line(inspection, label);
    } else {
        puts(label);
        inspection_print(inspection, session->settings->listing);
    }
    fflush(stdout);
    return true;
}

/* With --list, a configuration that does not compile is one more result. */
static bool report_rejected(struct session *session, const struct rk_space_query *query, const struct rk_config *config,
                            rocke_error *error) {
    note_failure(session, error, rk_config_name(config).text);
    if (!session->results) {
        printf("%s does not compile: %s\n", rk_config_name(config).text, error->message);
        return true;
    }
    json_t *more = json_pack("{ss ss}", "arch", query->target.arch->name, "error", error->message);
    return json_array_append_new(session->results, rk_problem_json(query->problem, more, config)) == 0 ||
           rk_out_of_memory(error);
}

static bool inspect_config(struct session *session, const struct rk_space_query *query, const struct rk_config *config,
                           rocke_error *error) {
    struct rk_inspection inspection;
    bool fine = rk_inspect_config(query->problem, config, &query->target, &session->options, &inspection, error);
    if (fine)
        fine = report(session, &inspection,
                      rk_problem_json(query->problem, json_pack("{si}", "units", query->target.units), config),
                      rk_config_name(config).text, error);
    else if (session->settings->space.list && error->status == ROCKE_REJECTED)
        fine = report_rejected(session, query, config, error);
    rk_inspection_free(&inspection);
    return fine;
}

static bool inspect_valid(struct session *session, const struct rk_space *space, const struct rk_space_query *query,
                          rocke_error *error) {
    struct rk_expansion valid;
    bool fine = rk_space_expand(space, query, &valid, error) &&
                (valid.configs.count ||
                 rk_fail(error, ROCKE_REJECTED, "no configuration is valid on %s", query->target.arch->name));
    if (fine && !session->results && is_brief(session))
        inspection_print_heading();
    for (size_t index = 0; fine && index < valid.configs.count; index++)
        fine = inspect_config(session, query, &valid.configs.items[index], error);
    rk_expansion_free(&valid);
    return fine;
}

/* Without --gpu-targets, those that have a model. */
static bool choose_archs(const struct settings *settings, struct rk_archs *archs, rocke_error *error) {
    *archs = (struct rk_archs){0};
    if (settings->space.targets && !rk_archs_parse(settings->space.targets, archs, error))
        return false;
    for (int index = 0; !settings->space.targets && index < rk_arch_count(); index++)
        if (rk_machine_of(rk_arch_at(index)))
            archs->items[archs->count++] = rk_arch_at(index);
    return !(settings->out || settings->space.source) || (archs->count == 1 && !settings->space.list) ||
           rk_fail(error, ROCKE_BAD_INPUT,
                   "--%s is for one configuration: give one arch in --gpu-targets, and no --list",
                   settings->out ? "out" : "source");
}

/* Returns an exit code. */
static int inspect_arch(struct session *session, const struct rk_family *family, const struct rk_space *space,
                        const struct rk_arch *arch, rocke_error *error) {
    const struct space_options *given = &session->settings->space;
    struct rk_problem problem;
    struct rk_space_query query;
    struct rk_config config;
    if (!space_options_query(given, family, arch, &problem, &query, error))
        return command_failed(error);
    query.shapeless = false;
    if (!given->list && !rk_space_default_with(space, &query, &config, error))
        return command_failed(error);
    if (given->source)
        return space_print_source(&problem, &config, arch, session->results, error);
    if (!session->results)
        printf("%s on %s, %d units\n", rk_problem_full_name(&problem).text, arch->name, query.target.units);
    const bool fine =
        given->list ? inspect_valid(session, space, &query, error) : inspect_config(session, &query, &config, error);
    return fine ? EXIT_FINE : command_failed(error);
}

static int inspect_family(struct session *session, rocke_error *error) {
    const struct space_options *given = &session->settings->space;
    const struct rk_family *family = rk_family_open(given->family ? given->family : "gemm", error);
    struct rk_archs archs;
    const bool is_ready =
        family && choose_archs(session->settings, &archs, error) &&
        (space_options_shape(given, family) ||
         rk_fail(error, ROCKE_BAD_INPUT, "inspect needs --shape, on which the default depends, or a FILE"));
    struct rk_space *space = is_ready ? rk_space_open(family, error) : NULL;
    if (!space)
        return command_failed(error);
    int code = EXIT_FINE;
    for (int index = 0; code == EXIT_FINE && index < archs.count; index++) {
        if (index && !session->results)
            putchar('\n');
        code = inspect_arch(session, family, space, archs.items[index], error);
    }
    rk_space_close(space);
    return code;
}

static bool inspect_file(struct session *session, const char *path, rocke_error *error) {
    const struct space_options *given = &session->settings->space;
    struct rk_archs archs = {0};
    if (given->family || given->shape || given->set.count || given->list || given->source)
        return rk_fail(error, ROCKE_BAD_INPUT, "give a FILE or a configuration's options, not both");
    if (given->targets && !rk_archs_parse(given->targets, &archs, error))
        return false;
    if (archs.count > 1)
        return rk_fail(error, ROCKE_BAD_INPUT, "a file is for one arch, but --gpu-targets has %d", archs.count);
    if (session->settings->out && rk_is_same_file(path, session->settings->out))
        return rk_fail(error, ROCKE_BAD_INPUT, "--out would overwrite %s", path);
    struct rk_inspection inspection;
    char label[PATH_MAX];
    const bool fine = rk_inspect_file(path, archs.items[0], &session->options, &inspection, error) &&
                      rk_path(label, error, "%s on %s", path, inspection.arch->name) &&
                      report(session, &inspection, json_pack("{so?}", "file", json_string(path)), label, error);
    rk_inspection_free(&inspection);
    if (session->failure.status != ROCKE_OK)
        rk_error_prefix(&session->failure, "%s", path);
    return fine;
}

static bool read_options(const struct settings *settings, struct rk_inspect_options *chosen, rocke_error *error) {
    enum { MOST_WAYS = 64 };
    *chosen = (struct rk_inspect_options){.function = settings->function,
                                          .waves = (int)settings->waves,
                                          .workgroups = (int)settings->workgroups,
                                          .loop = (int)settings->loop,
                                          .stagger = settings->stagger      ? RK_STAGGER_ON
                                                     : settings->no_stagger ? RK_STAGGER_OFF
                                                                            : RK_STAGGER_DETECTED,
                                          .lds_conflicts = settings->lds_conflicts};
    if (settings->stagger && settings->no_stagger)
        return rk_fail(error, ROCKE_BAD_INPUT, "give --stagger or --no-stagger, not both");
    return !settings->lds_conflicts || (settings->lds_conflicts >= 1 && settings->lds_conflicts <= MOST_WAYS) ||
           rk_fail(error, ROCKE_BAD_INPUT, "--lds-conflicts must be from 1 to %d", MOST_WAYS);
}

static bool save_listings(const struct session *session, rocke_error *error) {
    const struct rk_text *text = &session->listings;
    if (text->failed)
        return rk_out_of_memory(error);
    if (text->length)
        return rk_file_replace(session->settings->out, text->data, text->length, false, error);
    return session->failure.status != ROCKE_OK ||
           rk_fail(error, ROCKE_UNAVAILABLE, "%s is not written, since there is no main loop to list",
                   session->settings->out);
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    struct session session = {.settings = settings, .results = invocation->json ? json_array() : NULL};
    int code;
    if (!read_options(settings, &session.options, error))
        code = command_failed(error);
    else if (invocation->operands.count)
        code = inspect_file(&session, invocation->operands.items[0], error) ? EXIT_FINE : command_failed(error);
    else
        code = inspect_family(&session, error);
    if (code == EXIT_FINE && settings->out && !settings->space.source && !save_listings(&session, error))
        code = command_failed(error);
    if (code == EXIT_FINE && invocation->json && !settings->space.source)
        code = command_print_json(json_pack("{sO}", "results", session.results), code, error);
    json_decref(session.results);
    rk_text_free(&session.listings);
    return command_or_failed(code, &session.failure, error);
}

const struct command inspect_command = {
    .name = "inspect",
    .operands = "[FILE]",
    .most_operands = 1,
    .summary = "Gives a kernel's registers, LDS and spills, and models how busy it keeps AMD's matrix pipe.",
    .example = "rocke-tune inspect --family gemm --gpu-targets gfx950 --shape 8192x7168x6144 --set tile_n=128",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

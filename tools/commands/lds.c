/* rocke-tune lds: predicts the bank conflicts and cycles of one LDS instruction. */
#include "core/arch/lds.h"
#include "core/arch/target.h"
#include "core/expression/expression.h"
#include "tools/columns.h"
#include "tools/command.h"

#include <inttypes.h>

struct settings {
    const char *arch, *access, *address;
};

static const struct command_option options[] = {
    {"arch", OPTION_NEEDED, AT(arch), "A", "An arch or a target ID."},
    {"access", OPTION_TEXT, AT(access), "KIND",
     "read_b32, read_b64, read_b128 (the default), write_b32, write_b64 or write_b128."},
    {"address", OPTION_TEXT, AT(address), "EXPRESSION",
     "Each lane's byte address, in terms of `lane`; -1 for an inactive lane."},
    {0}};

static bool evaluate_addresses(const char *text, const struct rk_arch *arch, int64_t *addresses, rocke_error *error) {
    static const struct rk_field lane = {"lane", RK_INTEGER, 0, 0, RK_LDS_MAX_LANES - 1, NULL};
    static const struct rk_kernel kernel = {.parameters = &lane, .parameter_count = 1};
    static const struct rk_family no_family;
    struct rk_scope scope;
    struct rk_expression expression = {0};
    json_t *json = json_string_nocheck(text);
    bool compiled = rk_scope_make(&scope, &no_family, &kernel, NULL, error) &&
                    rk_expression_compile(&scope, json, NULL, &expression, error);
    for (int index = 0; compiled && index < arch->wave; index++) {
        struct rk_values values;
        rk_scope_bind(&scope, &(struct rk_problem){.family = &no_family}, &(struct rk_config){&kernel, {index}},
                      &(struct rk_target){arch, arch->default_units}, &values);
        addresses[index] = rk_expression_evaluate(&expression, &values);
    }
    rk_expression_free(&expression);
    rk_scope_free(&scope);
    json_decref(json);
    return compiled || rk_fail_in(error, "--address");
}

static bool parse_addresses(struct words words, const struct rk_arch *arch, int64_t *addresses, rocke_error *error) {
    const struct rk_field field = {"the address", RK_INTEGER, 0, 0, arch->lds_bytes, NULL};
    if (words.count > (size_t)arch->wave)
        return rk_fail(error, ROCKE_BAD_INPUT, "%zu addresses, but a wave of %s has %d lanes", words.count, arch->name,
                       arch->wave);
    for (int lane = 0; lane < arch->wave; lane++) {
        addresses[lane] = RK_LDS_INACTIVE;
        if ((size_t)lane < words.count && !rk_field_parse(&field, words.items[lane], &addresses[lane], error))
            return rk_fail_in(error, "lane %d", lane);
    }
    return true;
}

static bool read_addresses(const struct invocation *invocation, const struct rk_arch *arch, int bytes,
                           int64_t *addresses, rocke_error *error) {
    const char *expression = ((const struct settings *)invocation->settings)->address;
    if (!expression == !invocation->operands.count)
        return rk_fail(error, ROCKE_BAD_INPUT,
                       "give either --address, as in --address 'lane * 16', or an address a lane");
    if (expression ? !evaluate_addresses(expression, arch, addresses, error)
                   : !parse_addresses(invocation->operands, arch, addresses, error))
        return false;
    for (int lane = 0; lane < arch->wave; lane++) {
        int64_t address = addresses[lane];
        if (address == RK_UNDEFINED)
            return rk_fail(error, ROCKE_BAD_INPUT, "lane %d: the address overflows or divides by zero", lane);
        if (address != RK_LDS_INACTIVE && (address < 0 || address % 4 || address > arch->lds_bytes - bytes))
            return rk_fail(error, ROCKE_BAD_INPUT,
                           "lane %d: the address is %" PRId64 ", but must be a multiple of 4 from 0 to %d", lane,
                           address, arch->lds_bytes - bytes);
    }
    return true;
}

static json_t *lanes_to_json(uint64_t lanes) {
    json_t *list = json_array();
    for (; lanes; lanes &= lanes - 1)
        json_array_append_new(list, json_integer(__builtin_ctzll(lanes)));
    return list;
}

static void print_prediction(struct rk_lds_prediction prediction) {
    struct rk_text cells = {0};
    rk_text_printf(&cells, "cycles\t%d\nwithout conflicts\t%d\n", prediction.cycles, prediction.ideal_cycles);
    if (prediction.ways > 1)
        rk_text_printf(&cells, "worst conflict\t%d-way\n", prediction.ways);
    rk_text_printf(&cells, "active lanes\t%d\nconflicted lanes\t%d\nlanes that share a word\t%d\n",
                   __builtin_popcountll(prediction.active), __builtin_popcountll(prediction.conflicted),
                   __builtin_popcountll(prediction.broadcast));
    columns_print(stdout, &cells, "");
}

static int run(const struct invocation *invocation, rocke_error *error) {
    static const struct rk_field access_field = {"--access", RK_CHOICE, 0, 0, 0, rk_lds_access_names};
    const struct settings *settings = invocation->settings;
    const struct rk_arch *arch = rk_arch_resolve(settings->arch, error);
    int64_t access = RK_READ_B128, addresses[RK_LDS_MAX_LANES];
    if (!arch || (settings->access && !rk_field_parse(&access_field, settings->access, &access, error)))
        return command_failed(error);
    const struct rk_lds_profile *profile = rk_lds_profile(arch, access);
    if (!profile)
        rk_error_set(error, ROCKE_UNAVAILABLE, "%s has no LDS profile; the CDNA archs and NVIDIA's have one",
                     arch->name);
    if (!profile || !read_addresses(invocation, arch, profile->bytes, addresses, error))
        return command_failed(error);
    struct rk_lds_prediction prediction = rk_lds_predict(profile, addresses);
    if (!invocation->json) {
        print_prediction(prediction);
        return EXIT_FINE;
    }
    json_t *answer = json_pack("{ss ss si si si si so so}", "arch", arch->name, "access", rk_lds_access_names[access],
                               "cycles", prediction.cycles, "ideal_cycles", prediction.ideal_cycles, "ways",
                               prediction.ways, "active", __builtin_popcountll(prediction.active), "conflicted",
                               lanes_to_json(prediction.conflicted), "broadcast", lanes_to_json(prediction.broadcast));
    return command_print_json(answer, EXIT_FINE, error);
}

const struct command lds_command = {
    .name = "lds",
    .operands = "[ADDRESS]...",
    .most_operands = SIZE_MAX,
    .summary = "Predicts the bank conflicts and cycles of one LDS instruction of one wave.",
    .example = "rocke-tune lds --arch gfx950 --access read_b128 --address 'lane % 16 * 144 + lane / 16 * 16'",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

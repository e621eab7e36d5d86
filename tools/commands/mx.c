/* `rocke-tune mx`: derives how MX scales are loaded and laid out, and each operand's geometry. */
#include "core/arch/mx.h"
#include "core/arch/target.h"
#include "core/shared/formats.h"
#include "tools/columns.h"
#include "tools/command.h"

struct settings {
    const char *arch, *load, *format, *tdm, *block, *dtypes[2];
};

static const struct command_option options[] = {
    {"arch", OPTION_NEEDED, AT(arch), "A", "An arch or a target ID."},
    {"load", OPTION_TEXT, AT(load), "X", "Auto (the default), BufferLoad, GlobalLoad or TDM."},
    {"format", OPTION_TEXT, AT(format), "X", "Auto (the default), NoSwizzle, HostPreSwizzle or InMemorySwizzle."},
    {"tdm", OPTION_TEXT, AT(tdm), "N", "What the tensor data mover loads: 0 nothing, 1 A, 2 B, 3 both."},
    {"block", OPTION_TEXT, AT(block), "N", "Elements to a scale: 32 (the default), 16, or 0 for no MX."},
    {"dtype-a", OPTION_TEXT, AT(dtypes[0]), "T", "mxfp4 by default; fp4, fp6 and bf6 stand for the MX types."},
    {"dtype-b", OPTION_TEXT, AT(dtypes[1]), "T", "mxfp4 by default."},
    {0},
};

struct outcome {
    const struct rk_arch *arch;
    struct mx_transport transport;
    int64_t block;
    rocke_dtype dtypes[2];
    const struct mx_geometry *geometries[2];
    const struct mx_rule *rule;
    rocke_error reason; /* ROCKE_OK if it is valid. */
};

static bool parse(struct rk_field field, const char *text, int64_t *value, rocke_error *error) {
    return !text || rk_field_parse(&field, text, value, error);
}

static bool parse_dtype(const char *name, const char *text, rocke_dtype *dtype, rocke_error *error) {
    char prefixed[RK_FIELD_TEXT];
    snprintf(prefixed, sizeof prefixed, "mx%s", text ? text : "fp4");
    int64_t value = rk_dtype_find(prefixed);
    if (text && (!value || rk_dtype_find(text)) &&
        !parse((struct rk_field){name, RK_CHOICE, .choices = rk_dtype_names}, text, &value, error))
        return false;
    *dtype = (rocke_dtype)value;
    return true;
}

static bool read_request(const struct settings *settings, struct outcome *outcome, rocke_error *error) {
    int64_t load = MX_LOAD_AUTO, format = MX_FORMAT_AUTO, tdm = 0;
    outcome->block = MX_BLOCK;
    outcome->arch = rk_arch_resolve(settings->arch, error);
    if (!outcome->arch ||
        !parse((struct rk_field){"--load", RK_CHOICE, .choices = mx_load_names}, settings->load, &load, error) ||
        !parse((struct rk_field){"--format", RK_CHOICE, .choices = mx_format_names}, settings->format, &format,
               error) ||
        !parse((struct rk_field){"--tdm", RK_INTEGER, .maximum = 3}, settings->tdm, &tdm, error) ||
        !parse((struct rk_field){"--block", RK_INTEGER, .maximum = MX_BLOCK}, settings->block, &outcome->block,
               error) ||
        !parse_dtype("--dtype-a", settings->dtypes[0], &outcome->dtypes[0], error) ||
        !parse_dtype("--dtype-b", settings->dtypes[1], &outcome->dtypes[1], error))
        return false;
    outcome->transport = (struct mx_transport){(enum mx_load)load, (rocke_scale_layout)format, (int)tdm};
    return outcome->block % 16 == 0 ||
           rk_fail(error, ROCKE_BAD_INPUT, "--block is %s, but must be 0, 16 or 32", settings->block);
}

static void derive(struct outcome *outcome) {
    outcome->rule = mx_derive(outcome->arch, outcome->block != 0, &outcome->transport);
    for (int side = 1; outcome->block && side >= 0; side--)
        outcome->geometries[side] = mx_geometry_of(outcome->dtypes[side], &outcome->reason);
    if (outcome->rule)
        rk_error_set(&outcome->reason, ROCKE_REJECTED, "rule %d, %s: %s", outcome->rule->number, outcome->rule->name,
                     outcome->rule->reason);
}

static json_t *geometry_to_json(const struct mx_geometry *geometry) {
    return !geometry ? NULL
                     : json_pack("{ss s[iii] s[ii] si}", "name", geometry->name, "instruction", geometry->instruction_m,
                                 geometry->instruction_m, geometry->instruction_k, "scale_tile", geometry->tile_rows,
                                 geometry->tile_scales, "tiles_a_read", geometry->tiles_a_read);
}

static json_t *to_json(const struct outcome *outcome) {
    bool valid = outcome->reason.status == ROCKE_OK;
    return json_pack("{ss sb ss ss si so? ss? so? so?}", "arch", outcome->arch->name, "valid", valid, "load",
                     mx_load_names[outcome->transport.load], "format", mx_format_names[outcome->transport.format],
                     "tdm", outcome->transport.tdm, "rule", outcome->rule ? json_integer(outcome->rule->number) : NULL,
                     "reason", valid ? NULL : outcome->reason.message, "geometry_a",
                     geometry_to_json(outcome->geometries[0]), "geometry_b", geometry_to_json(outcome->geometries[1]));
}

static void print(const struct outcome *outcome) {
    struct rk_text cells = {0};
    rk_text_printf(&cells, "arch\t%s\nload\t%s\nformat\t%s\ntdm\t%d\n", outcome->arch->name,
                   mx_load_names[outcome->transport.load], mx_format_names[outcome->transport.format],
                   outcome->transport.tdm);
    for (int side = 0; side < 2; side++) {
        const struct mx_geometry *geometry = outcome->geometries[side];
        if (geometry)
            rk_text_printf(&cells, "%c\t%s takes %s: tiles of %d rows by %d scales, %d of them to a read\n", "AB"[side],
                           rk_dtype_names[outcome->dtypes[side]], geometry->name, geometry->tile_rows,
                           geometry->tile_scales, geometry->tiles_a_read);
    }
    rk_text_printf(&cells, "valid\t%s%s\n", outcome->reason.status ? "no: " : "yes", outcome->reason.message);
    columns_print(stdout, &cells, "ll");
}

static int run(const struct invocation *invocation, rocke_error *error) {
    struct outcome outcome = {0};
    if (!read_request(invocation->settings, &outcome, error))
        return command_failed(error);
    derive(&outcome);
    int code = outcome.reason.status ? EXIT_FOUND : EXIT_FINE;
    if (invocation->json)
        return command_print_json(to_json(&outcome), code, error);
    print(&outcome);
    return code;
}

const struct command mx_command = {
    .name = "mx",
    .summary = "Derives how MX scales are loaded and laid out, or names the rule that rejects.",
    .example = "rocke-tune mx --arch gfx1250 --load TDM --dtype-a mxfp8",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

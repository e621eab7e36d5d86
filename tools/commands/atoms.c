/* `atoms`: which matrix instructions the installed compilers accept for each arch, beside what the catalog says. */
#include "tuner/compile/atoms.h"
#include "tools/columns.h"
#include "tools/command.h"
#include "tuner/text/json.h"

#include <stdlib.h>

struct settings {
    const char *targets;
    bool all;
};

static const struct command_option options[] = {
    {"gpu-targets", OPTION_TEXT, AT(targets), "LIST", "Archs; all of AMD's by default."},
    {"all", OPTION_FLAG, AT(all), NULL, "Also list what an arch lacks, as the catalog says."},
    {0},
};

static json_t *to_json(const struct rk_atom_probes *probes, int contradictions) {
    json_t *list = json_array();
    for (const struct rk_atom_probe *probe = probes->items; list && probe < probes->items + probes->count; probe++) {
        const struct rk_atom *atom = probe->atom;
        json_t *entry = json_pack(
            "{ss ss so ss ss sb ss ss ss*}", "arch", probe->arch->name, "builtin", atom->builtin, "atom",
            json_sprintf("%dx%dx%d", atom->m, atom->n, atom->k), "a", rk_dtype_names[atom->a], "b",
            rk_dtype_names[atom->b], "catalogued", probe->catalogued, "status", rk_atom_status_names[probe->status],
            "compiler", probe->compiler, "reason", probe->status == RK_ATOM_ACCEPTED ? NULL : probe->reason.message);
        list = rk_json_if(json_array_append_new(list, entry) == 0, list);
    }
    return json_pack("{si so}", "contradictions", contradictions, "atoms", list);
}

static void print_table(const struct rk_atom_probes *probes, bool all) {
    struct rk_text cells = {0};
    rk_text_printf(&cells, "arch\ttypes\tatom\tinstruction\tstatus\tcompiler\n");
    for (const struct rk_atom_probe *probe = probes->items; probe < probes->items + probes->count; probe++) {
        const struct rk_atom *atom = probe->atom;
        if (!all && !probe->catalogued && probe->status != RK_ATOM_ACCEPTED)
            continue;
        rk_text_printf(&cells, "%s\t%s,%s\t%dx%dx%d\t%s\t%s%s\t%s\n", probe->arch->name, rk_dtype_names[atom->a],
                       rk_dtype_names[atom->b], atom->m, atom->n, atom->k, atom->builtin,
                       rk_atom_status_names[probe->status], rk_atom_contradicts(probe) ? ", against the catalog" : "",
                       probe->status == RK_ATOM_NO_ANSWER ? probe->reason.message : probe->compiler);
    }
    columns_print(stdout, &cells, "");
}

static bool choose_archs(const char *list, struct rk_archs *archs, rocke_error *error) {
    if (list && !rk_archs_parse(list, archs, error))
        return false;
    for (int index = 0; !list && index < rk_arch_count(); index++)
        if (rk_arch_at(index)->vendor == RK_AMD)
            archs->items[archs->count++] = rk_arch_at(index);
    char identity[RK_COMPILER_TEXT];
    rocke_error missing = {ROCKE_BAD_INPUT, "only GPUs have matrix atoms"};
    for (int index = 0; index < archs->count; index++)
        if (archs->items[index]->atom_count && rk_compiler_identity(archs->items[index], identity, &missing))
            return true;
    *error = missing;
    return false;
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    struct rk_archs archs = {0};
    struct rk_atom_probes probes = {0};
    bool probed = choose_archs(settings->targets, &archs, error) && rk_atoms_probe(&archs, &probes, error);
    int contradictions = 0;
    for (size_t index = 0; probed && index < probes.count; index++)
        contradictions += rk_atom_contradicts(&probes.items[index]);
    int code = !probed ? command_failed(error) : contradictions ? EXIT_FOUND : EXIT_FINE;
    if (probed && invocation->json)
        code = command_print_json(to_json(&probes, contradictions), code, error);
    else if (probed)
        print_table(&probes, settings->all);
    free(probes.items);
    return code;
}

const struct command atoms_command = {
    .name = "atoms",
    .summary = "Probes which matrix instructions the compilers accept; exit 1 if the catalog differs.",
    .example = "rocke-tune atoms --gpu-targets \"gfx942;gfx950\"",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

/* rocke-tune target: a target's identity and its catalog entry. It never asks a GPU. */
#include "core/arch/target.h"
#include "core/dtype.h"
#include "tools/columns.h"
#include "tools/command.h"

#include <ctype.h>
#include <rocke/target.h>
#include <string.h>

enum { MAX_ID = 255 };

struct identity {
    char target_id[MAX_ID + 1], base_arch[MAX_ID + 1], compiler_target[MAX_ID + 1];
    const struct rk_arch *arch; /* NULL if it is not in the catalog. */
    rocke_error absence;
};

static bool identify(const char *name, struct identity *identity, rocke_error *error) {
    bool printable = true;
    for (const char *at = name; *at; at++)
        printable = printable && isprint((unsigned char)*at);
    if (!*name || !printable || strlen(name) > MAX_ID)
        return rk_fail(error, ROCKE_BAD_INPUT, "a target is 1 to %d ASCII characters, as in gfx942:xnack-", MAX_ID);
    rocke_target_id(name, identity->target_id, sizeof identity->target_id);
    rocke_base_arch(identity->target_id, identity->base_arch, sizeof identity->base_arch);
    rocke_compiler_target(identity->target_id, identity->compiler_target, sizeof identity->compiler_target);
    identity->arch = rk_arch_resolve(name, &identity->absence);
    return true;
}

static json_t *entry_to_json(const struct rk_arch *arch) {
    json_t *entry = json_pack("{ss}", "name", arch->name), *atoms = json_array();
    for (const struct rk_atom *atom = arch->atoms; atom < arch->atoms + arch->atom_count; atom++)
        json_array_append_new(atoms, json_pack("{ss ss ss si si si sb ss}", "a", rk_dtype_names[atom->a], "b",
                                               rk_dtype_names[atom->b], "accumulator",
                                               rk_dtype_names[atom->accumulator], "m", atom->m, "n", atom->n, "k",
                                               atom->k, "scaled", atom->scaled, "builtin", atom->builtin));
    json_object_update(entry, (json_t *)arch->facts);
    json_object_set_new(entry, "atoms", atoms);
    return entry;
}

/* The pairings of types that one instruction takes share a line. */
static void print_atoms(const struct rk_arch *arch) {
    struct rk_text cells = {0};
    rk_text_printf(&cells, "\natom\tinputs\tsums in\tinstruction\n");
    for (const struct rk_atom *atom = arch->atoms, *end = atom + arch->atom_count; atom < end;) {
        const struct rk_atom *first = atom;
        rk_text_printf(&cells, "%dx%dx%d\t%s", atom->m, atom->n, atom->k, rk_dtype_names[atom->a]);
        if (atom->b != atom->a)
            rk_text_printf(&cells, " x %s", rk_dtype_names[atom->b]);
        for (atom++; atom < end && strcmp(atom->builtin, first->builtin) == 0; atom++)
            if (atom->a == first->a)
                rk_text_printf(&cells, "/%s", rk_dtype_names[atom->b]);
        rk_text_printf(&cells, "\t%s\t%s\n", rk_dtype_names[first->accumulator], first->builtin);
    }
    columns_print(stdout, &cells, "");
}

static void print_identity(const struct identity *identity) {
    const struct rk_arch *arch = identity->arch;
    struct rk_text cells = {0};
    rk_text_printf(&cells, "target ID\t%s\nbase arch\t%s\ncompiler target\t%s\ncatalog entry\t%s\n",
                   identity->target_id, identity->base_arch, identity->compiler_target,
                   arch ? arch->name : identity->absence.message);
    const char *name;
    json_t *fact;
    json_object_foreach(arch ? (json_t *)arch->facts : NULL, name, fact) {
        if (json_is_string(fact) && strcmp(name, "compiler_target") != 0)
            rk_text_printf(&cells, "  %s\t%s\n", name, json_string_value(fact));
        else if (json_is_boolean(fact))
            rk_text_printf(&cells, "  %s\t%s\n", name, json_is_true(fact) ? "yes" : "no");
        else if (json_is_integer(fact))
            rk_text_printf(&cells, "  %s\t%" JSON_INTEGER_FORMAT "\n", name, json_integer_value(fact));
    }
    columns_print(stdout, &cells, "");
    if (arch && arch->atom_count)
        print_atoms(arch);
}

static int run(const struct invocation *invocation, rocke_error *error) {
    struct identity identity;
    if (!identify(invocation->operands.items[0], &identity, error))
        return command_failed(error);
    if (!invocation->json) {
        print_identity(&identity);
        return EXIT_FINE;
    }
    json_t *answer =
        json_pack("{ss ss ss so}", "target_id", identity.target_id, "base_arch", identity.base_arch, "compiler_target",
                  identity.compiler_target, "catalog", identity.arch ? entry_to_json(identity.arch) : json_null());
    return command_print_json(answer, EXIT_FINE, error);
}

const struct command target_command = {
    .name = "target",
    .operands = "ID",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Shows the identity and the catalog entry of a target ID or an ISA name.",
    .example = "rocke-tune target gfx942:sramecc+:xnack-",
    .run = run,
};

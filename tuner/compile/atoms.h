/* Asks the installed compilers which of the catalog's matrix instructions each arch really has. */
#pragma once

#include "core/base/array.h"
#include "tuner/compile/compile.h"
#include "tuner/text/arch_list.h"

/* Only the first two say anything about the arch. */
enum rk_atom_status { RK_ATOM_ACCEPTED, RK_ATOM_ABSENT, RK_ATOM_UNKNOWN, RK_ATOM_NO_ANSWER };

/* "accepted", "absent", "unknown" and "no_answer". */
extern const char *const rk_atom_status_names[];

struct rk_atom_probe {
    const struct rk_arch *arch;
    const struct rk_atom *atom; /* The arch's own if it is `catalogued`, else another arch's. */
    bool catalogued;
    enum rk_atom_status status;
    char compiler[RK_COMPILER_TEXT];
    rocke_error reason; /* Unless it was accepted. */
};

struct rk_atom_probes {
    struct rk_atom_probe *items;
    size_t count, capacity;
};

/* Tries, on each arch, every instruction that any arch of its vendor has. Free the items either way. */
bool rk_atoms_probe(const struct rk_archs *archs, struct rk_atom_probes *probes, rocke_error *error);

static inline bool rk_atom_contradicts(const struct rk_atom_probe *probe) {
    return probe->status == (probe->catalogued ? RK_ATOM_ABSENT : RK_ATOM_ACCEPTED);
}

/* Reads the embedded catalog, once. docs/devices.md describes its format. */
#include "core/arch/catalog.h"

#include "core/base/embedded.h"
#include "core/base/forks.h"
#include "core/record.h"

#include <stdio.h>
#include <string.h>

enum { MAX_ATOMS = 512, MAX_BUILTIN = 80 };

const char *const rk_vendor_names[] = {[RK_CPU] = "cpu", [RK_AMD] = "amd", [RK_NVIDIA] = "nvidia", NULL};
const char *rk_arch_names[RK_CATALOG_CAPACITY + 1];

static struct {
    json_t *root; /* Entries point into it. */
    struct rk_arch archs[RK_CATALOG_CAPACITY];
    struct rk_atom atoms[MAX_ATOMS];
    char builtins[MAX_ATOMS][MAX_BUILTIN];
    int arch_count, atom_count;
} catalog;

static int integer_at(const json_t *array, size_t index) {
    return (int)json_integer_value(json_array_get(array, index));
}

/* An operand's types are one name or a list of them. ROCKE_DTYPE_DEFAULT past the last. */
static rocke_dtype dtype_at(const json_t *names, size_t index) {
    const char *name = json_string_value(json_is_string(names) && index == 0 ? names : json_array_get(names, index));
    return name ? rk_dtype_find(name) : ROCKE_DTYPE_DEFAULT;
}

/* Adds an atom for each pairing of the row's types. */
static void add_atoms(struct rk_arch *arch, const json_t *set, const json_t *row) {
    const json_t *shape = json_object_get(row, "shape"), *operand = json_object_get(row, "operand");
    const json_t *copies = json_object_get(row, "copies");
    struct rk_atom atom = {.accumulator = rk_dtype_find(rk_json_text(row, "accumulator", "fp32")),
                           .m = integer_at(shape, 0),
                           .n = integer_at(shape, 1),
                           .k = integer_at(shape, 2),
                           .scaled = json_is_true(json_object_get(row, "scaled")),
                           .kind = rk_json_text(set, "kind", ""),
                           .operand_type = json_string_value(json_array_get(operand, 0)),
                           .operand_count = integer_at(operand, 1)};
    int depth = atom.k * (copies ? (int)json_integer_value(copies) : 1);
    atom.a_per_lane = atom.m * depth / arch->wave;
    atom.b_per_lane = atom.n * depth / arch->wave;
    for (size_t a = 0; (atom.a = dtype_at(json_object_get(row, "a"), a)); a++) {
        for (size_t b = 0; (atom.b = dtype_at(json_object_get(row, "b"), b)) && catalog.atom_count < MAX_ATOMS; b++) {
            char *builtin = catalog.builtins[catalog.atom_count];
            snprintf(builtin, MAX_BUILTIN, "%s%s", rk_json_text(set, "prefix", ""), rk_json_text(row, "builtin", ""));
            atom.builtin = builtin;
            catalog.atoms[catalog.atom_count++] = atom;
            arch->atom_count++;
        }
    }
}

/* A member has the name of its fact. */
#define COPY_FACT(arch, name) ((arch)->name = (__typeof__((arch)->name))rk_arch_fact(arch, #name))

static void add_arch(const char *name, const json_t *entry) {
    struct rk_arch *arch = &catalog.archs[catalog.arch_count];
    rk_arch_names[catalog.arch_count] = name;
    *arch = (struct rk_arch){.name = name,
                             .index = catalog.arch_count++,
                             .compiler_target = rk_json_text(entry, "compiler_target", name),
                             .atoms = catalog.atoms + catalog.atom_count,
                             .facts = entry};
    for (enum rk_vendor vendor = RK_CPU; vendor <= RK_NVIDIA; vendor++)
        if (strcmp(rk_json_text(entry, "vendor", ""), rk_vendor_names[vendor]) == 0)
            arch->vendor = vendor;
    for (const struct rk_arch *earlier = catalog.archs; earlier < arch; earlier++)
        if (strcmp(rk_json_text(entry, "extends", ""), earlier->name) == 0)
            arch->extends = earlier;
    COPY_FACT(arch, wave);
    COPY_FACT(arch, lds_bytes);
    COPY_FACT(arch, unit_lds_bytes);
    COPY_FACT(arch, unit_waves);
    COPY_FACT(arch, unit_vgprs);
    COPY_FACT(arch, direct_to_lds_bytes);
    COPY_FACT(arch, dies);
    COPY_FACT(arch, default_units);
    COPY_FACT(arch, reserved_lds_bytes);
    COPY_FACT(arch, max_cluster);
    COPY_FACT(arch, large_cluster_units);
    COPY_FACT(arch, large_gpcs);
    COPY_FACT(arch, large_gpc_units);
    COPY_FACT(arch, gpc_units);
    COPY_FACT(arch, small_gpc_units);
    COPY_FACT(arch, tma_merging_units);
    COPY_FACT(arch, store_line_bytes);
    COPY_FACT(arch, last_level_cache_bytes);

    size_t set_index, row_index;
    json_t *set_name, *row;
    json_array_foreach(json_object_get(entry, "atoms"), set_index, set_name) {
        const json_t *set = json_object_get(json_object_get(catalog.root, "atom_sets"), json_string_value(set_name));
        json_array_foreach(json_object_get(set, "atoms"), row_index, row) {
            add_atoms(arch, set, row);
        }
    }
}

/* If memory runs out the catalog is empty, and every arch is reported as unknown. */
static void read_catalog(void) {
    catalog.root = json_loads(rk_embedded("spaces/catalog.json"), 0, NULL);
    const char *name;
    json_t *entry;
    json_object_foreach(json_object_get(catalog.root, "archs"), name, entry) {
        if (catalog.arch_count < RK_CATALOG_CAPACITY)
            add_arch(name, entry);
    }
}

int rk_arch_count(void) {
    static struct rk_once once;
    rk_once(&once, read_catalog);
    return catalog.arch_count;
}

const struct rk_arch *rk_arch_at(int index) {
    return index >= 0 && index < rk_arch_count() ? &catalog.archs[index] : NULL;
}

const struct rk_arch *rk_arch_find(const char *name) {
    for (int index = 0, count = rk_arch_count(); index < count; index++)
        if (strcmp(catalog.archs[index].name, name) == 0)
            return &catalog.archs[index];
    return NULL;
}

int64_t rk_arch_fact(const struct rk_arch *arch, const char *name) {
    const json_t *fact = json_object_get(arch->facts, name);
    return json_is_true(fact) ? 1 : json_integer_value(fact);
}

const struct rk_atom *rk_arch_atom(const struct rk_arch *arch, rocke_dtype a, rocke_dtype b, int m, int n, int k) {
    for (const struct rk_atom *atom = arch->atoms; atom < arch->atoms + arch->atom_count; atom++)
        if (atom->a == a && atom->b == b && atom->m == m && atom->n == n && atom->k == k)
            return atom;
    return NULL;
}

const struct rk_atom *rk_arch_largest_k(const struct rk_arch *arch, rocke_dtype dtype, int m, int n, int k_limit) {
    const struct rk_atom *best = NULL;
    for (const struct rk_atom *atom = arch->atoms; atom < arch->atoms + arch->atom_count; atom++) {
        bool fits = atom->a == dtype && atom->b == dtype && atom->m == m && atom->n == n;
        if (fits && (!k_limit || atom->k <= k_limit) && (!best || atom->k > best->k))
            best = atom;
    }
    return best;
}

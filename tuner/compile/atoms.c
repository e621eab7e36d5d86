/* Compiles a kernel of one instruction for each pair of atom and arch. Its result is stored, so it cannot be optimised
 * away, and it is compiled in a worker, since an instruction that the arch lacks can abort the compiler. */
#include "tuner/compile/atoms.h"

#include "core/base/numbers.h"

#include <fnmatch.h>
#include <string.h>

const char *const rk_atom_status_names[] = {"accepted", "absent", "unknown", "no_answer"};

/* What AMD's builtins take besides the operands a, b and c and the scale s. The first pattern that matches counts. */
static const struct {
    const char *pattern, *arguments;
} calls[] = {{"*_mfma_scale_*", "a, b, c, 0, 0, 0, s, 0, s"},
             {"*_mfma_*", "a, b, c, 0, 0, 0"},
             {"*_iu8_w32*", "true, a, true, b, c, false"},
             {"*_w32*", "a, b, c"},
             {"*_wmma_scale_*", "0, a, 0, b, 0, c, 0, 0, s, 0, 0, s, false, false"},
             {"*_iu8", "true, a, true, b, c, false, false"},
             {"*f[p8]*8", "a, b, 0, c, false, false"},
             {"*", "false, a, false, b, 0, c, false, false"}};

static const struct {
    const char *phrase;
    enum rk_atom_status status;
} refusals[] = {{"needs target feature", RK_ATOM_ABSENT},
                {"Cannot select", RK_ATOM_ABSENT},
                {"not supported on", RK_ATOM_ABSENT},
                {"requires .target", RK_ATOM_ABSENT},
                {"undeclared identifier '__builtin", RK_ATOM_UNKNOWN}};

static const char *accumulator_type(const struct rk_atom *atom) {
    return atom->accumulator == ROCKE_FP64 ? "double" : atom->accumulator == ROCKE_INT32 ? "int" : "float";
}

static void write_type(struct rk_text *source, const char *name, const char *element, int count) {
    rk_text_printf(source, "typedef %s %s", element, name);
    rk_text_printf(source, count > 1 ? " __attribute__((ext_vector_type(%d)));\n" : "; /* %d */\n", count);
}

static void write_amd(const struct rk_atom *atom, int sums, struct rk_text *source) {
    int call = 0;
    while (fnmatch(calls[call].pattern, atom->builtin, 0) != 0)
        call++;
    write_type(source, "operand", atom->operand_type, atom->operand_count);
    write_type(source, "sums", accumulator_type(atom), sums);
    rk_text_printf(source,
                   "extern \"C\" __attribute__((global)) void probe(const operand *in, sums *out, int s) {\n"
                   "    const unsigned lane = __builtin_amdgcn_workitem_id_x();\n"
                   "    const operand a = in[lane], b = in[lane + 64];\n"
                   "    const sums c = out[lane];\n"
                   "    out[lane] = %s(%s);\n"
                   "}\n",
                   atom->builtin, calls[call].arguments);
}

static void write_registers(struct rk_text *source, int first, int count, bool distinct, const char *after) {
    for (int index = 0; index < count; index++)
        rk_text_printf(source, "%s%%%d", index ? ", " : "{", first + (distinct ? index : 0));
    rk_text_printf(source, "}%s", after);
}

static void write_nvidia(const struct rk_atom *atom, int sums, struct rk_text *source) {
    bool wide = atom->a == ROCKE_FP64;
    int register_bits = wide ? 64 : 32;
    rk_text_printf(source, "extern \"C\" __global__ void probe(%s x, %s *c) {\n    asm volatile(\"%s ",
                   wide ? "double" : "unsigned", accumulator_type(atom), atom->builtin);
    write_registers(source, 0, sums, true, ", ");
    write_registers(source, sums, atom->a_per_lane * rk_dtype_bits(atom->a) / register_bits, false, ", ");
    write_registers(source, sums, atom->b_per_lane * rk_dtype_bits(atom->b) / register_bits, false, ", ");
    write_registers(source, 0, sums, true, ";\" : ");
    const char *kind = wide ? "d" : atom->accumulator == ROCKE_INT32 ? "r" : "f";
    for (int index = 0; index < sums; index++)
        rk_text_printf(source, "%s\"+%s\"(c[%d])", index ? ", " : "", kind, index);
    rk_text_printf(source, " : \"%s\"(x));\n}\n", wide ? "d" : "r");
}

/* The values are an arch that has the atom, and the atom's place in that arch's list. */
static void write_probe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                        struct rk_text *source) {
    (void)problem;
    const struct rk_arch *owner = rk_arch_at(config->value[0]);
    const struct rk_atom *atom = &owner->atoms[config->value[1]];
    int sums = (int)rk_ceil_div(atom->m * atom->n, owner->wave);
    (arch->vendor == RK_AMD ? write_amd : write_nvidia)(atom, sums, source);
}

static const struct rk_field places[] = {{"owner", RK_INTEGER, RK_COMPILED, 0, INT32_MAX, NULL},
                                         {"atom", RK_INTEGER, RK_COMPILED, 0, INT32_MAX, NULL}};
static const struct rk_kernel probe_kernel = {.name = "probe",
                                              .text = {NULL, "", ""},
                                              .parameters = places,
                                              .parameter_count = RK_COUNT(places),
                                              .define = write_probe};

static bool is_probed(const struct rk_atom_probes *probes, const struct rk_arch *arch, const struct rk_atom *atom) {
    for (size_t index = 0; index < probes->count; index++)
        if (probes->items[index].arch == arch && strcmp(probes->items[index].atom->builtin, atom->builtin) == 0)
            return true;
    return false;
}

/* Each request is new to the pool, so a probe's index is its ticket. */
static bool submit_atoms(struct rk_compile_pool *pool, const struct rk_arch *arch, int owner_index,
                         struct rk_atom_probes *probes, rocke_error *error) {
    const struct rk_arch *owner = rk_arch_at(owner_index);
    for (int index = 0; owner->vendor == arch->vendor && index < owner->atom_count; index++) {
        if (is_probed(probes, arch, &owner->atoms[index]))
            continue;
        const struct rk_atom_probe probe = {.arch = arch, .atom = &owner->atoms[index], .catalogued = owner == arch};
        if (!rk_array_append(probes, error, probe) ||
            rk_compile_submit(pool, NULL, &(struct rk_config){&probe_kernel, {owner_index, index}}, arch, 0, error) < 0)
            return false;
    }
    return true;
}

static void read_result(struct rk_compile_pool *pool, int ticket, struct rk_atom_probe *probe) {
    struct rk_object object = {0};
    probe->status = rk_compile_wait(pool, ticket, &object, &probe->reason) ? RK_ATOM_ACCEPTED : RK_ATOM_NO_ANSWER;
    memcpy(probe->compiler, object.compiler, sizeof probe->compiler);
    for (int index = 0; probe->reason.status == ROCKE_REJECTED && index < RK_COUNT(refusals); index++)
        if (strstr(probe->reason.message, refusals[index].phrase))
            probe->status = refusals[index].status;
}

bool rk_atoms_probe(const struct rk_archs *archs, struct rk_atom_probes *probes, rocke_error *error) {
    struct rk_compile_pool *pool = rk_compile_pool_open(&(struct rk_compile_options){0}, error);
    bool submitted = pool;
    for (int index = 0; submitted && index < archs->count; index++)
        for (int own = 1; own >= 0; own--)
            for (int owner = 0; submitted && owner < rk_arch_count(); owner++)
                if ((rk_arch_at(owner) == archs->items[index]) == own)
                    submitted = submit_atoms(pool, archs->items[index], owner, probes, error);
    for (size_t index = 0; submitted && index < probes->count; index++)
        read_result(pool, (int)index, &probes->items[index]);
    rk_compile_pool_close(pool);
    return submitted;
}

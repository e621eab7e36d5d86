/* The rules of MX scale transport, and the table of geometries. */
#include "core/arch/mx.h"

#include "core/shared/formats.h"

#include <string.h>

const char *const mx_load_names[] = {"Auto", "BufferLoad", "GlobalLoad", "TDM", NULL};
const char *const mx_format_names[] = {"Auto", "NoSwizzle", "HostPreSwizzle", "InMemorySwizzle", NULL};

/* Rules 1, 4 and 6 are missing, since they derive a value and reject nothing. */
static const struct mx_rule rules[] = {
    [2] = {2, "global_load_is_reserved", "GlobalLoad is reserved"},
    [3] = {3, "arch_has_tdm", "the arch has no TDM"},
    [5] = {5, "tdm_needs_tdm_load", "tdm names an operand, but the load is not TDM"},
    [7] = {7, "arch_has_swizzles", "the arch has no swizzled scale formats"},
    [8] = {8, "in_memory_swizzle_needs_tdm", "InMemorySwizzle needs the TDM load"},
    [9] = {9, "host_pre_swizzle_needs_buffer_load", "HostPreSwizzle needs BufferLoad"},
    [10] = {10, "host_pre_swizzle_needs_gfx950", "HostPreSwizzle is for gfx950 only"},
    [11] = {11, "tdm_needs_in_memory_swizzle", "the TDM load needs InMemorySwizzle"},
    [12] = {12, "gfx1250_needs_a_swizzle", "gfx1250 cannot take NoSwizzle"},
};

static const struct mx_rule *derive_load(const struct rk_arch *arch, struct mx_transport *transport) {
    if (transport->load == MX_LOAD_AUTO)
        transport->load = transport->tdm ? MX_TDM : MX_BUFFER_LOAD;
    if (transport->load == MX_GLOBAL_LOAD)
        return &rules[2];
    if (transport->load == MX_TDM && !rk_arch_fact(arch, "tdm"))
        return &rules[3];
    if (transport->load == MX_TDM && !transport->tdm)
        transport->tdm = MX_TDM_A | MX_TDM_B;
    return transport->load != MX_TDM && transport->tdm ? &rules[5] : NULL;
}

const struct mx_rule *mx_derive(const struct rk_arch *arch, bool scaled, struct mx_transport *transport) {
    const struct mx_rule *rule = derive_load(arch, transport);
    if (rule)
        return rule;
    bool by_tdm = transport->load == MX_TDM, is_gfx950 = strcmp(arch->name, "gfx950") == 0;
    if ((int)transport->format == MX_FORMAT_AUTO)
        transport->format = by_tdm                ? ROCKE_IN_MEMORY_SWIZZLE
                            : scaled && is_gfx950 ? ROCKE_HOST_PRE_SWIZZLE
                                                  : ROCKE_NO_SWIZZLE;
    rocke_scale_layout format = transport->format;
    if (format != ROCKE_NO_SWIZZLE && !rk_arch_fact(arch, "mx_scale_swizzle"))
        return &rules[7];
    if (!scaled)
        return NULL;
    if (format == ROCKE_IN_MEMORY_SWIZZLE && !by_tdm)
        return &rules[8];
    if (format == ROCKE_HOST_PRE_SWIZZLE && by_tdm)
        return &rules[9];
    if (format == ROCKE_HOST_PRE_SWIZZLE && !is_gfx950)
        return &rules[10];
    if (by_tdm && format != ROCKE_IN_MEMORY_SWIZZLE)
        return &rules[11];
    return format == ROCKE_NO_SWIZZLE && strcmp(arch->name, "gfx1250") == 0 ? &rules[12] : NULL;
}

static int parameter(const struct rk_config *config, const char *name, int otherwise) {
    int index = rk_field_find(config->kernel->parameters, config->kernel->parameter_count, name);
    return index < 0 ? otherwise : config->value[index];
}

bool mx_transport_of(const struct rk_config *config, const struct rk_arch *arch, struct mx_transport *transport,
                     rocke_error *error) {
    transport->load = parameter(config, "mx_load", rk_arch_fact(arch, "tdm") ? MX_TDM : MX_LOAD_AUTO);
    transport->format = parameter(config, "mx_format", MX_FORMAT_AUTO);
    transport->tdm = parameter(config, "tdm", 0);
    const struct mx_rule *rule = mx_derive(arch, true, transport);
    return !rule || rk_fail(error, ROCKE_REJECTED, "%s: %s", rule->name, rule->reason);
}

const struct mx_geometry *mx_geometry_of(rocke_dtype dtype, rocke_error *error) {
    static const struct mx_geometry b8 = {"B8", 16, 128, 16, 4, 4}, b4 = {"B4", 16, 128, 16, 4, 4};
    if (IS_MINIFLOAT(dtype))
        return NARROW_BITS(dtype) == 8 ? &b8 : &b4;
    rk_error_set(error, ROCKE_REJECTED, "unsupported dtype %s: MX scales go with floats of 8, 6 or 4 bits",
                 rk_dtype_names[dtype]);
    return NULL;
}

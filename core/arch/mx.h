/* MX scales: each operand's geometry, and the rules that settle how scales lie in memory and how they are loaded. */
#pragma once

#include "core/family.h"

#include <rocke/formats.h>

enum mx_load { MX_LOAD_AUTO, MX_BUFFER_LOAD, MX_GLOBAL_LOAD, MX_TDM };
enum { MX_FORMAT_AUTO = 0 };
enum { MX_TDM_A = 1, MX_TDM_B = 2 };

/* By enum mx_load and by rocke_scale_layout; ended by NULL. */
extern const char *const mx_load_names[], *const mx_format_names[];

struct mx_transport {
    enum mx_load load;
    rocke_scale_layout format;
    int tdm; /* The operands that the tensor data mover loads, as bits. */
};

struct mx_rule {
    int number;
    const char *name, *reason;
};

/* Settles what is Auto, by twelve rules in their order. Returns the first that rejects, or NULL; what was derived
 * before that stays. `scaled` says that an operand has MX scales. */
const struct mx_rule *mx_derive(const struct rk_arch *arch, bool scaled, struct mx_transport *transport);

/* Derives the transport from the parameters mx_load, mx_format and tdm. A kernel without them gets the arch's own. */
bool mx_transport_of(const struct rk_config *config, const struct rk_arch *arch, struct mx_transport *transport,
                     rocke_error *error);

/* How scales meet the scaled matrix instruction. */
struct mx_geometry {
    const char *name;
    int instruction_m, instruction_k;
    int tile_rows, tile_scales; /* The scale tile that one instruction takes. */
    int tiles_a_read;           /* The scale tiles that a wave of 64 gets by reading one word in each lane. */
};

/* NULL, with ROCKE_REJECTED, for a type that takes no MX scales. */
const struct mx_geometry *mx_geometry_of(rocke_dtype dtype, rocke_error *error);

/* The arch catalog, spaces/catalog.json: the one place where hardware facts stand. Entries live for ever, and every
 * function is thread-safe. */
#pragma once

#include <rocke/types.h>
#include <stdbool.h>
#include <stdint.h>

enum { RK_CATALOG_CAPACITY = 32 }; /* Archs. */

enum rk_vendor { RK_CPU, RK_AMD, RK_NVIDIA };

/* "cpu", "amd" and "nvidia", indexed by enum rk_vendor. */
extern const char *const rk_vendor_names[];

/* The archs' names, in the catalog's order and ended by NULL. Filled once rk_arch_count has been called. */
extern const char *rk_arch_names[];

/* One dense matrix instruction. */
struct rk_atom {
    rocke_dtype a, b, accumulator;
    int m, n, k;
    int a_per_lane, b_per_lane; /* Elements of each operand that a lane holds. */
    bool scaled;                /* It takes MX block scales. */
    const char *kind;           /* "mfma", "wmma" or "mma". */
    const char *builtin;        /* The compiler's builtin on AMD; the PTX instruction on NVIDIA. */
    const char *operand_type;   /* The element type and count of the builtin's A and B vectors. */
    int operand_count;
};

struct rk_arch {
    const char *name;            /* "gfx942", "sm_90", "x86-64-v3". */
    const char *compiler_target; /* "gfx942", "sm_90a", "x86-64-v3". */
    enum rk_vendor vendor;
    int index;               /* For rk_arch_at. */
    int wave;                /* Lanes that run in step; 1 on a CPU. */
    int lds_bytes;           /* The most that one workgroup may use. */
    int unit_lds_bytes;      /* What the workgroups resident on one unit share. */
    int reserved_lds_bytes;  /* What the driver takes of that for each of them. */
    int unit_waves;          /* The most that are resident on one unit. */
    int unit_vgprs;          /* 32-bit registers in one unit, over all lanes. */
    int direct_to_lds_bytes; /* What an AMD lane can load straight into LDS; 0 for nothing. */
    int dies;
    int default_units;
    int max_cluster;         /* Workgroups in a cluster. */
    int large_cluster_units; /* How many of the default units clusters of more than two can fill. */
    /* A cluster lies within one group of units (a GPC). There are a few large groups, and one small one. */
    int large_gpcs, large_gpc_units, gpc_units, small_gpc_units;
    int tma_merging_units; /* About how many neighbouring units' reads of one tile the cache serves as one. */
    int store_line_bytes;  /* Tiles that share a line of this size, a power of two, are slower to store. */
    int64_t last_level_cache_bytes;
    const struct rk_arch *extends; /* One that it only adds instructions to, and whose tables it can use; or NULL. */
    const struct rk_atom *atoms;
    int atom_count;
    const struct json_t *facts; /* The whole entry, for rk_arch_fact. */
};

/* What a table is keyed by, and all that a host half may know of a device. */
struct rk_target {
    const struct rk_arch *arch;
    int units; /* Visible compute units; threads on a CPU. */
};

static inline bool rk_same_target(struct rk_target one, struct rk_target other) {
    return one.arch == other.arch && one.units == other.units;
}

int rk_arch_count(void);
const struct rk_arch *rk_arch_at(int index);

/* By exact name; NULL if there is none. */
const struct rk_arch *rk_arch_find(const char *name);

/* Any integer or boolean fact of the entry, by its name in the JSON; 0 where the entry lacks it. Not for hot paths. */
int64_t rk_arch_fact(const struct rk_arch *arch, const char *name);

/* NULL if the arch has no such instruction. */
const struct rk_atom *rk_arch_atom(const struct rk_arch *arch, rocke_dtype a, rocke_dtype b, int m, int n, int k);

/* The m x n atom with the largest K, up to `k_limit` unless that is 0; NULL if there is none. */
const struct rk_atom *rk_arch_largest_k(const struct rk_arch *arch, rocke_dtype dtype, int m, int n, int k_limit);

/* Another library's tuning results: for each GEMM, the tile that won and its time. docs/cost-model.md has the columns.
 */
#pragma once

#include "core/base/array.h"
#include "core/family.h"

enum rk_m_class { RK_DECODE_M, RK_MIDDLE_M, RK_LARGE_M, RK_M_CLASS_COUNT }; /* Up to 16, up to 1023, and the rest. */
enum { RK_WINNER_TYPE = 40 };

struct rk_winner {
    struct rk_target target;
    struct rk_problem problem; /* Completed. */
    char type[RK_WINNER_TYPE]; /* For people, as in "fp8, block scales". */
    bool is_preshuffled;
    int tile_m, tile_n; /* 0 if they were not published. */
    int split_k;
    double time_us;
};

typedef RK_ARRAY(struct rk_winner) rk_winners;

/* Adds the file's rows, but for those marked `tflops_mismatch` or whose time is `inf`. Free the items after a failure
 * too. */
bool rk_winners_read(const char *path, rk_winners *winners, rocke_error *error);

/* Keeps a problem's fastest row, and up to `most` sizes of M for each target, type, weight shape and class of M, so
 * that a few weights that were tuned at thousands of sizes do not outvote the rest. Which it keeps does not depend on
 * the rows' order. It sorts them by target, type and class of M. */
void rk_winners_thin(rk_winners *winners, int most);

/* Whether they have the same target and type, and so were chosen from the same menu of kernels. */
bool rk_winners_share_menu(const struct rk_winner *one, const struct rk_winner *other);

enum rk_m_class rk_winner_class(const struct rk_winner *winner);

/* True for a quarter of all weight shapes, N x K, on every target and in every type. No fit may see those. */
bool rk_winner_is_held_out(const struct rk_winner *winner);

/* For tests of librocke: results folders made without tuning, and GEMMs whose answers are known exactly. */
#pragma once

#include "library/dispatch/dispatch.h"
#include "tests/support/testing.h"

#include <rocke/gemm.h>

/* The CPU device's target. */
struct rk_target test_cpu_target(void);

/* Starts a GEMM table, and puts the general kernel in its folder. */
struct rk_table test_table_begin(const char *folder, struct rk_target target);

/* Has the code object at that path pass for the general kernel. */
void test_table_plant_general(const char *folder, struct rk_table *table, const char *object);

/* These add a row that took 10 us, and its code object. The second takes the space's default, with a split factor. */
struct rk_row *test_table_add_config(const char *folder, struct rk_table *table, struct rk_problem problem,
                                     struct rk_config config);
struct rk_row *test_table_add(const char *folder, struct rk_table *table, struct rk_problem problem, int split_k);

/* Writes the table and frees it. */
void test_table_end(const char *folder, struct rk_table *table);

/* Where an element lies in preshuffled weights, an array [n / 16][row_length / chunk][16][chunk]. */
int64_t test_preshuffled_index(int64_t row_length, int64_t chunk, int64_t row, int64_t k);

/* A GEMM's operands in host memory, each exactly as large as it must be and full of small integers. */
struct test_gemm {
    struct rk_problem problem;
    struct rk_operands operands;
    size_t bytes[RK_MAX_BUFFERS];
    double *expected; /* For each element of C's span; those between rows keep their values. */
};

/* Release it with test_gemm_free. It takes alpha as 0.5, and beta as -2 if the problem has one. */
struct test_gemm test_gemm_make(const struct rk_problem *problem, uint64_t seed);
void test_gemm_free(struct test_gemm *gemm);

/* Fails the test unless C holds what is expected, to within its type's rounding. */
void test_gemm_check(const struct test_gemm *gemm);

/* Any valid problem with sizes up to `most`: all dtypes but tf32, layouts, strides, batches and epilogues. */
struct rk_problem test_gemm_random(uint64_t *seed, int most);

/* The public form of a problem. */
rocke_gemm test_gemm_public(const struct rk_problem *problem);

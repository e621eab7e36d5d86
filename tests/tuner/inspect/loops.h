/* Hand-written loops, for the tests of inspect. */
#pragma once

#include "tests/support/testing.h"
#include "tuner/inspect/inspect.h"

#include <stdlib.h>

#define MFMA "v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], a[0:3]\n" /* 16 cycles. */
#define ADD "v_add_u32_e32 v4, v4, v5\n"
#define READ "ds_read_b128 v[8:11], v6\n" /* These four move 1 KB a wave. */
#define WRITE "ds_write_b128 v6, v[8:11]\n"
#define LOAD "buffer_load_dwordx4 v[8:11], v7, s[0:3], 0 offen\n"
#define COPY "buffer_load_dwordx4 v7, s[0:3], 0 offen lds\n"
#define BARRIER "s_barrier\n"
#define TIMES_4(lines) lines lines lines lines
#define TIMES_16(lines) TIMES_4(TIMES_4(lines))
#define LOOP(label, lines) label ":\n" lines "s_cbranch_scc1 " label "\n"

/* Inspects a listing of one function. The report lasts until the next call. */
static inline const struct rk_function_report *inspect_listing(const char *arch, const char *listing,
                                                               struct rk_inspect_options options) {
    static struct rk_inspection inspection;
    static const char *path;
    rocke_error error;
    path = path ? path : test_path("loop.s");
    assert_ok(rk_file_replace(path, listing, strlen(listing), false, &error), error);
    rk_inspection_free(&inspection);
    assert_ok(rk_inspect_file(path, rk_arch_find(arch), &options, &inspection, &error), error);
    assert_int_equal(inspection.functions.count, 1);
    return inspection.functions.items;
}

static inline const struct rk_function_report *model_listing(const char *arch, const char *listing,
                                                             struct rk_inspect_options options) {
    const struct rk_function_report *report = inspect_listing(arch, listing, options);
    assert_ok(report->is_modelled, report->failure);
    return report;
}

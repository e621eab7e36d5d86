/* The issue model, on loops whose cycles can be worked out on paper from the rules in docs/inspect.md. */
#include "tests/tuner/inspect/loops.h"

#include <math.h>

#define WAIT_FOR_MEMORY "s_waitcnt vmcnt(0)\n"
#define WAIT_FOR_LDS "s_waitcnt lgkmcnt(0)\n"
#define NOP_64 "s_nop 15\n"
#define PACKED "v_pk_mul_f32 v[0:1], v[2:3], v[4:5]\n"
#define PRODUCT(shape) "v_mfma_" shape " a0, v0, v1, a0\n"
#define SCALED(formats) "v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3], v[0:7], v[8:15], a[0:3], v1, v2 " formats "\n"

struct paper_case {
    const char *arch; /* NULL for all. */
    const char *body;
    int waves;
    double cycles, matrix_cycles; /* Of an iteration; the second is for an average SIMD. */
    enum rk_stall stall;
};

static void check_use(const struct rk_pipe_use *use, double cycles, double matrix_cycles, double tolerance) {
    if (fabs(use->cycles / cycles - 1) > tolerance || fabs(use->busy * cycles / matrix_cycles - 1) > tolerance)
        test_fail("%g cycles and %g busy, not %g and %g", use->cycles, use->busy, cycles, matrix_cycles / cycles);
}

static const struct rk_pipe_use *model_body(const char *arch, const char *body, struct rk_inspect_options options) {
    struct rk_text listing = {0};
    rk_text_printf(&listing, LOOP("top", "%s"), body);
    const struct rk_function_report *report = model_listing(arch, listing.data, options);
    rk_text_free(&listing);
    return report->uses;
}

static void check_cases(const struct paper_case *cases, int count, double tolerance) {
    for (const struct paper_case *row = cases; row < cases + count; row++) {
        for (const char *const *arch = test_archs; *arch; arch++) {
            if (row->arch && strcmp(row->arch, *arch) != 0)
                continue;
            const struct rk_pipe_use *use =
                model_body(*arch, row->body, (struct rk_inspect_options){.waves = row->waves, .workgroups = 1});
            check_use(use, row->cycles, row->matrix_cycles, tolerance);
            if (row->matrix_cycles < row->cycles && use->main_stall != row->stall)
                test_fail("case %td on %s: %s", row - cases, *arch, rk_stall_names[use->main_stall].key);
        }
    }
}

/* A comment gives the cycle in which each instruction issues, and then that in which the next iteration starts. The
 * branch is the last instruction, and takes 16 cycles. */
static void instructions_issue_as_the_rules_say(void **state) {
    (void)state;
    static const struct paper_case cases[] = {
        {NULL, TIMES_4(MFMA), 4, 68, 64, RK_STALL_SCALAR},               /* 0 16 32 48 52; 68 */
        {NULL, TIMES_4(MFMA), 1, 68, 16, RK_STALL_NO_WAVE},              /* The same, on one SIMD. */
        {NULL, TIMES_4(MFMA), 8, 128, 128, 0},                           /* A second wave fills the gap. */
        {NULL, MFMA "s_nop 7\n" MFMA, 4, 56, 32, RK_STALL_NOPS},         /* 0 4 36 40; 56 */
        {"gfx942", MFMA ADD ADD ADD MFMA, 4, 36, 32, RK_STALL_SCALAR},   /* 0 4 8 12 16 20; 36 */
        {"gfx950", MFMA TIMES_4(ADD) MFMA, 4, 44, 32, RK_STALL_VECTOR},  /* 0 8 12 16 20 24 28; 44 */
        {NULL, MFMA PACKED ADD MFMA, 4, 44, 32, RK_STALL_VECTOR},        /* 0 16 20 24 28; 44 */
        {NULL, MFMA BARRIER, 4, 28, 16, RK_STALL_SCALAR},                /* 0 4 12; 28 */
        {"gfx950", SCALED("cbsz:4 blgp:2"), 4, 24, 16, RK_STALL_SCALAR}, /* 0 8; 24 */
        {"gfx950", SCALED("cbsz:4"), 4, 32, 32, 0},                      /* One operand has 8 bits. */
        {"gfx950", PRODUCT("f32_32x32x64_f8f6f4"), 4, 64, 64, 0},
        {NULL, PRODUCT("f32_32x32x8_f16"), 4, 32, 32, 0},
        {NULL, PRODUCT("f32_16x16x4_f32"), 4, 32, 32, 0},
        {"gfx942", PRODUCT("f64_16x16x4_f64"), 4, 32, 32, 0},
        {"gfx950", PRODUCT("f64_16x16x4_f64"), 4, 64, 64, 0},
        /* A read takes 8 or 4 cycles of LDS, and arrives 56 later. */
        {"gfx942", READ WAIT_FOR_LDS MFMA, 1, 88, 4, RK_STALL_NO_WAVE}, /* 0 64 68 72; 88 */
        {"gfx950", READ WAIT_FOR_LDS MFMA, 1, 84, 4, RK_STALL_NO_WAVE}, /* 0 60 64 68; 84 */
        {NULL, WRITE WRITE MFMA, 1, 60, 4, RK_STALL_NO_WAVE},           /* 0 20 40 44; 60 */
        /* A load arrives at 23.5 + 500. */
        {NULL, LOAD WAIT_FOR_MEMORY MFMA, 1, 548, 4, RK_STALL_NO_WAVE}, /* 0 524 528 532; 548 */
        {NULL, LOAD "s_waitcnt 0xf70\n" MFMA, 1, 548, 4, RK_STALL_NO_WAVE},
    };
    check_cases(cases, RK_COUNT(cases), 1e-9);
}

static void shared_paths_limit_the_rate(void **state) {
    (void)state;
    static const struct paper_case cases[] = {
        {NULL, TIMES_16(COPY MFMA) BARRIER, 4, 64 * 23.5, 256, RK_STALL_MEMORY_QUEUE},
        {NULL, LOAD WAIT_FOR_MEMORY MFMA, 4, 548, 16, RK_STALL_MEMORY_WAIT},
        /* With two loads in flight, each wave does two iterations in that time. */
        {NULL, LOAD "s_waitcnt vmcnt(1)\n" MFMA, 4, 548 / 2.0, 16, RK_STALL_MEMORY_WAIT},
        {"gfx942", TIMES_16(READ READ READ READ) MFMA BARRIER, 4, 256 * 8, 16, RK_STALL_LDS_QUEUE},
        /* Two SIMDs share a path for writes, and the barrier makes both waves get their turn. */
        {NULL, TIMES_16(WRITE WRITE) MFMA BARRIER, 4, 2 * 32 * 20, 16, RK_STALL_LDS_WRITES},
    };
    check_cases(cases, RK_COUNT(cases), 0.04);
}

static void latency_and_conflicts_are_inputs(void **state) {
    (void)state;
    struct rk_inspect_options options = {.waves = 4, .workgroups = 1};
    for (const char *const *arch = test_archs; *arch; arch++) {
        check_use(model_body(*arch, LOAD WAIT_FOR_MEMORY MFMA, options) + 1, 848, 16, 1e-9);
        /* Only 32 KB are in flight, so 64 KB take two round trips. */
        check_use(model_body(*arch, TIMES_16(LOAD MFMA) BARRIER, options) + 1, 2 * 823.5, 256, 0.02);
    }
    options.lds_conflicts = 4;
    check_use(model_body("gfx942", TIMES_16(READ) MFMA BARRIER, options), 64 * 8 * 4, 16, 0.02);
    check_use(model_body("gfx950", TIMES_16(READ) MFMA BARRIER, options), 64 * 4 * 4, 16, 0.02);
}

static void other_waves_hide_a_pause(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        /* In step, a SIMD's last product starts at 240; then come 244 252 316 332, and the next product at 340. */
        const char *phases = BARRIER TIMES_4(MFMA MFMA) BARRIER NOP_64;
        check_use(model_body(*arch, phases, (struct rk_inspect_options){.waves = 8, .workgroups = 1}), 340, 256, 0.02);
        const struct rk_inspect_options staggered = {.waves = 8, .workgroups = 1, .stagger = RK_STAGGER_ON};
        check_use(model_body(*arch, phases, staggered), 256, 256, 0.01);
        /* 0 16 32 48 52 116; 132. A second workgroup's products fit in the pause. */
        const struct rk_inspect_options two = {.waves = 4, .workgroups = 2};
        check_use(model_body(*arch, TIMES_4(MFMA) NOP_64, two), 132, 128, 0.03);
    }
}

static void stalls_are_listed_where_they_happen(void **state) {
    (void)state;
    const struct rk_function_report *report = model_listing("gfx942", LOOP("top", MFMA NOP_64 MFMA),
                                                            (struct rk_inspect_options){.waves = 4, .workgroups = 1});
    /* The pipe idles from 16 to 68 for the pause, and from 84 to 88 for the branch. */
    assert_true(fabs(report->uses->stalls[RK_STALL_NOPS] - 52 / 88.0) < 1e-9);
    const char *pause = strstr(report->listing.data, "s_nop 15");
    assert_true(pause && rk_starts_with(strchr(pause, ';'), "; idle 52\n"));
}

static void unknown_instructions_are_refused(void **state) {
    (void)state;
    static const char *const unknown[] = {
        "v_frobnicate v0, v1", "s_sleep 3",  "ds_add_u32 v0, v1",      "buffer_wbl2 sc1",
        "s_swappc_b64 s[0:1]", "s_nop many", "s_waitcnt vmcnt(N-1)",   "v_mfma_f32_64x64x64_f16 a0, v0, v1, a0",
        ".long 0x12345678",    "s_nop 16",   "s_waitcnt_vscnt null, 0"};
    const struct rk_inspect_options options = {.waves = 4, .workgroups = 1};
    for (int index = 0; index < RK_COUNT(unknown); index++) {
        char listing[256];
        snprintf(listing, sizeof listing, LOOP("top", MFMA "%s\n"), unknown[index]);
        const struct rk_function_report *report = inspect_listing(test_archs[index % 2], listing, options);
        assert_false(report->is_modelled);
        assert_int_equal(report->failure.status, ROCKE_UNAVAILABLE);
        assert_contains(report->failure.message, unknown[index]);
        assert_contains(report->failure.message, "line 3");
    }
    assert_false(inspect_listing("gfx942", LOOP("top", SCALED("")), options)->is_modelled);
    assert_contains(model_listing("gfx942", LOOP("top", MFMA "v_exp_f32 v0, v1\n"), options)->notes.data, "v_exp_f32");
}

static void write_random_loop(uint64_t *seed, struct rk_text *body, int *products) {
    static const char *const lines[] = {MFMA,
                                        MFMA,
                                        ADD,
                                        READ,
                                        WRITE,
                                        LOAD,
                                        COPY,
                                        "global_load_lds_dword v0, s[0:1]\n",
                                        BARRIER,
                                        WAIT_FOR_LDS,
                                        "s_waitcnt vmcnt(3)\n",
                                        "s_nop 2\n",
                                        "s_setprio 1\n",
                                        "s_setprio 0\n"};
    rk_text_printf(body, BARRIER MFMA);
    *products = 1;
    for (int64_t left = test_random_in(seed, 0, 24); left > 0; left--) {
        const int64_t line = test_random_in(seed, 0, RK_COUNT(lines) - 1);
        for (int64_t copies = test_random_in(seed, 1, 8); copies > 0; copies--) {
            rk_text_printf(body, "%s", lines[line]);
            *products += line < 2;
        }
    }
}

static void random_loops_account_for_every_cycle(void **state) {
    (void)state;
    uint64_t seed = 17;
    for (int round = 0; round < (test_is_full() ? 1000 : 100); round++) {
        struct rk_text body = {0};
        int products;
        write_random_loop(&seed, &body, &products);
        const struct rk_inspect_options options = {.waves = 4 << round / 2 % 2,
                                                   .workgroups = (int)test_random_in(&seed, 1, 4)};
        const struct rk_pipe_use *uses = model_body(test_archs[round % 2], body.data, options);
        for (const struct rk_pipe_use *use = uses; use < uses + RK_LATENCIES; use++) {
            double sum = use->busy;
            for (enum rk_stall cause = 0; cause < RK_STALLS; cause++)
                sum += use->stalls[cause];
            assert_true(use->busy > 0 && fabs(sum - 1) < 0.01);
            /* Up to one of the ten iterations may fall on either side of the count. */
            check_use(use, use->cycles, 16.0 * products * options.waves / 4 * options.workgroups, 0.1);
        }
        rk_text_free(&body);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_issue_as_the_rules_say),  cmocka_unit_test(shared_paths_limit_the_rate),
        cmocka_unit_test(latency_and_conflicts_are_inputs),     cmocka_unit_test(other_waves_hide_a_pause),
        cmocka_unit_test(stalls_are_listed_where_they_happen),  cmocka_unit_test(unknown_instructions_are_refused),
        cmocka_unit_test(random_loops_account_for_every_cycle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

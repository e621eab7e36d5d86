/* Reading published winners, and fitting and judging a prior. All times here are made up, from known constants. */
#include "kernels/gemm/gemm.h"
#include "models/cost.h"
#include "tests/support/testing.h"
#include "tuner/prior/study.h"
#include "tuner/refit.h"
#include "tuner/run/job/candidates.h"

#include <math.h>
#include <stdlib.h>

#define HEADER "gfx,cu_num,family,M,N,K,tile_m,tile_n,split_k,us,tflops_mismatch\n"

static struct rk_space *space;

static int open_space(void **state) {
    (void)state;
    return (space = rk_space_open(&rk_gemm, NULL)) == NULL;
}

static int close_space(void **state) {
    (void)state;
    rk_space_close(space);
    return 0;
}

static rk_winners read_winners(const char *text) {
    rk_winners winners = {0};
    rocke_error error;
    assert_ok(rk_winners_read(test_write("winners.csv", text), &winners, &error), error);
    return winners;
}

static void rows_become_problems(void **state) {
    (void)state;
    rk_winners winners = read_winners(
        "\xef\xbb\xbfUS,kernel,gfx,cu_num,family,m,n,k,tile_m,tile_n,split_k,in_dtype,tflops_mismatch\r\n\r\n"
        "7.5,\"a, b\",gfx942,80,a8w8_blockscale_bpreshuffle,16,512,7168,16,64,4,,0\r\n"
        "9,,gfx950,256,a8w8,17,512,7168,,,,int8,\r\n"
        "1,,gfx950,256,bf16,1,512,7168,16,64,1,bfloat16,1\r\n"
        "inf,,gfx950,256,bf16,2,512,7168,16,64,1,bfloat16,0");
    assert_int_equal(winners.count, 2);
    const struct rk_winner *first = winners.items, *second = first + 1;
    const struct rk_problem expected =
        test_problem("gemm", "{'m': 16, 'n': 512, 'k': 7168, 'dtype': 'fp8_fnuz', 'out_dtype': 'bf16', "
                             "'scale_a': 'block', 'scale_b': 'block'}");
    assert_int_equal(rk_problem_compare(&first->problem, &expected), 0);
    assert_true(first->is_preshuffled && first->target.units == 80 && first->time_us == 7.5);
    assert_true(first->tile_m == 16 && first->tile_n == 64 && first->split_k == 4);
    assert_string_equal(second->type, "int8, row scales");
    assert_true(!second->is_preshuffled && second->tile_m == 0 && second->split_k == 1);
    assert_true(rk_winner_class(first) == RK_DECODE_M && rk_winner_class(second) == RK_MIDDLE_M);
    free(winners.items);
}

static void bad_files_are_refused_with_the_place_and_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "holds no winners"},
        {"gfx;cu_num\n", "bad.csv:1: the first row must name the columns, with commas between, and lacks 'gfx'"},
        {"us," HEADER, "two columns are called 'us'"},
        {HEADER "\ngfx950,256,bf16,1,2,3,,,,fast\n", "bad.csv:3: us is 'fast'"},
        {HEADER "gfx950,256,bf16,1,2,3,,,,0\n", "us is '0'"},
        {HEADER "gfx950,256,bf16,,2,3,,,,5\n", "bad.csv:2: M"},
        {HEADER "gfx950,256,a6w6,1,2,3,,,,5\n", "a6w6"},
        {HEADER "gfx9999,256,bf16,1,2,3,,,,5\n", "gfx9999"},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        rk_winners winners = {0};
        rocke_error error;
        assert_false(rk_winners_read(test_write("bad.csv", cases[index][0]), &winners, &error));
        assert_contains(error.message, cases[index][1]);
        free(winners.items);
    }
}

static void a_damaged_file_reads_or_is_refused(void **state) {
    (void)state;
    static const char sound[] = HEADER "gfx950,256,a8w8,64,512,7168,64,64,2,9.5,0\ngfx942,304,bf16,1,64,64,,,,3,0\n";
    static const char bytes[] = ",,\n\r\"-.09e \xff";
    uint64_t seed = 1;
    for (int trial = 0; trial < (test_is_full() ? 20000 : 1000); trial++) {
        char text[sizeof sound];
        memcpy(text, sound, sizeof text);
        for (int change = 0; change <= trial % 3; change++)
            text[test_random_in(&seed, 0, sizeof text - 2)] = bytes[test_random_in(&seed, 0, sizeof bytes - 2)];
        rk_winners winners = {0};
        rocke_error error;
        if (!rk_winners_read(test_write("fuzz.csv", text), &winners, &error))
            assert_contains(error.message, "fuzz.csv");
        for (size_t index = 0; index < winners.count; index++)
            assert_true(winners.items[index].time_us > 0 && winners.items[index].split_k > 0);
        free(winners.items);
    }
}

static void thinning_evens_out_weights_and_holds_them_out_whole(void **state) {
    (void)state;
    struct rk_text text = {0};
    rk_text_printf(&text, HEADER);
    for (int weights = 1; weights <= 200; weights++)
        for (int row = 0; row < 20; row++) /* Ten sizes of M, each first with a slow time. */
            rk_text_printf(&text, "gfx950,256,bf16,%d,%d,512,,,,%d\n", 32 + row / 2, 64 * weights, 2 - row % 2);
    rk_winners winners = read_winners(text.data);
    rk_winners_thin(&winners, 3);
    assert_int_equal(winners.count, 3 * 200);
    int held_out[201] = {0}, total = 0;
    for (const struct rk_winner *winner = winners.items; winner < winners.items + winners.count; winner++) {
        assert_true(winner->time_us == 1);
        held_out[winner->problem.value[GEMM_N] / 64] += rk_winner_is_held_out(winner);
    }
    for (int weights = 1; weights <= 200; weights++) {
        assert_true(held_out[weights] == 0 || held_out[weights] == 3);
        total += held_out[weights] > 0;
    }
    assert_in_range(total, 30, 70);
    free(winners.items);
    rk_text_free(&text);
}

/* The made-up library has our candidates, never splits K, and runs on a device with these constants. */
static void run_contest(struct rk_winner *winner) {
    struct rk_constants truth;
    rk_constants_estimate(&winner->target, &truth);
    truth.value[RK_LAUNCH_US] *= 3;
    truth.value[RK_MEMORY_BYTE_US] *= 1.5;
    truth.value[RK_FLOP_US] *= 1.6;
    truth.value[RK_BLOCK_SCALED_FLOP_US] = 0.9 * truth.value[RK_FLOP_US];
    struct rk_expansion expansion;
    assert_true(rk_space_expand(space, &(struct rk_space_query){.problem = &winner->problem, .target = winner->target},
                                &expansion, NULL));
    winner->time_us = INFINITY;
    for (struct rk_config *config = expansion.configs.items; config < expansion.configs.items + expansion.configs.count;
         config++) {
        struct rk_schedule schedule;
        config->value[rk_split_parameter(config->kernel)] = 1;
        if (!rk_describe(&winner->problem, config, &winner->target, NULL, &schedule, NULL) || schedule.tiling.streams)
            continue;
        double time_us = rk_cost(&truth, &schedule.tiling, &winner->target);
        if (time_us < winner->time_us) {
            winner->time_us = time_us;
            winner->tile_m = schedule.tiling.tile_m;
            winner->tile_n = schedule.tiling.tile_n;
        }
    }
    rk_expansion_free(&expansion);
}

static rk_winners made_up_winners(const char *arch) {
    static const char *const kinds[] = {"bf16", "a8w8", "a8w8_blockscale"};
    struct rk_text text = {0};
    uint64_t seed = 7;
    rk_text_printf(&text, HEADER);
    for (int row = 0; row < 360; row++) {
        int n = 512 * (int)test_random_in(&seed, 1, 24), k = 512 * (int)test_random_in(&seed, 1, 16);
        rk_text_printf(&text, "%s,%d,%s,%d,%d,%d,,,,1\n", arch, rk_arch_find(arch)->default_units, kinds[row % 3],
                       4 << row % 13, n, k);
    }
    rk_winners winners = read_winners(text.data);
    rk_text_free(&text);
    rk_winners_thin(&winners, 6);
    for (size_t index = 0; index < winners.count; index++)
        run_contest(&winners.items[index]);
    return winners;
}

static struct rk_model fitted_to(const rk_winners *winners) {
    struct rk_constants constants;
    struct rk_model model;
    rocke_error error;
    size_t used;
    rk_model_none(&winners->items->target, &model);
    assert_ok(rk_prior_fit(space, winners, winners->items->target.arch, &constants, &used, &error) &&
                  rk_model_set_prior(&model, "Nobody", &constants, &error),
              error);
    return model;
}

/* The share of held-out winners whose time is predicted within a tenth, and whose tile is picked. */
static double share_foreseen(const rk_winners *winners, const struct rk_model *model) {
    int count = 0, foreseen = 0;
    for (const struct rk_winner *winner = winners->items; winner < winners->items + winners->count; winner++) {
        struct rk_verdict verdict;
        if (!rk_winner_is_held_out(winner))
            continue;
        assert_true(rk_prior_judge(space, model, winner, &verdict, NULL));
        count++;
        foreseen += fabs(verdict.own_us / winner->time_us - 1) < 0.1 && verdict.pick > 0;
    }
    return (double)foreseen / count;
}

static void a_fit_learns_known_constants_and_is_stored_with_its_source(void **state) {
    (void)state;
    for (const char *const *arch = test_archs; *arch; arch++) {
        rk_winners winners = made_up_winners(*arch);
        const struct rk_target target = winners.items->target;
        struct rk_model model = fitted_to(&winners), none, stored;
        rocke_error error;
        assert_ok(rk_prior_store(test_path("."), &rk_gemm, target.arch, &model, winners.count, &error) &&
                      rk_model_read(test_path("%s-prior.json", *arch), &rk_gemm, &target, &stored, &error),
                  error);
        assert_string_equal(rk_model_prior_source(&stored, &rk_gemm_tiled), "Nobody");
        const double *value = stored.estimated.value, *estimate = stored.catalog.value;
        assert_float_equal(value[RK_MEMORY_BYTE_US] / estimate[RK_MEMORY_BYTE_US], 1.5, 0.2);
        assert_float_equal(value[RK_FLOP_US] / estimate[RK_FLOP_US], 1.6, 0.2);
        assert_float_equal(value[RK_BLOCK_SCALED_FLOP_US] / value[RK_FLOP_US], 0.9, 0.2);
        assert_float_equal(value[RK_FP64_FLOP_US] / estimate[RK_FP64_FLOP_US], 1.6, 0.2);
        rk_model_none(&target, &none);
        assert_true(share_foreseen(&winners, &none) < 0.1);
        assert_true(share_foreseen(&winners, &stored) > 0.75);
        free(winners.items);
    }
}

static void held_out_and_preshuffled_winners_move_nothing(void **state) {
    (void)state;
    rk_winners winners = made_up_winners(test_archs[0]);
    for (size_t index = 0; index < winners.count; index++)
        winners.items[index].is_preshuffled = index % 2;
    const struct rk_model before = fitted_to(&winners);
    for (struct rk_winner *winner = winners.items; winner < winners.items + winners.count; winner++) {
        winner->time_us *= rk_winner_is_held_out(winner) || winner->is_preshuffled ? 10 : 1;
        if (rk_winner_is_held_out(winner))
            winner->tile_m = winner->tile_n = 64;
    }
    const struct rk_model after = fitted_to(&winners);
    assert_memory_equal(&before.estimated, &after.estimated, sizeof after.estimated);

    rocke_error error;
    size_t used;
    winners.count = 20;
    assert_false(rk_prior_fit(space, &winners, winners.items->target.arch, &(struct rk_constants){0}, &used, &error));
    assert_contains(error.message, "a prior takes 48 winners");
    free(winners.items);
}

/* Whether a tune's first picks are those of a search that knows no tiles. */
static bool opens_plainly(const struct rk_model *model, const struct rk_target *target) {
    const struct rk_problem problem = test_problem("gemm", "{'m': 512, 'n': 4096, 'k': 4096, 'dtype': 'bf16'}");
    struct candidate_set set;
    assert_true(candidates_open(&set,
                                &(struct candidate_setup){space, {.problem = &problem, .target = *target}, model, NULL},
                                NULL) &&
                candidates_start_search(&set, (struct rk_search_setup){0}, NULL));
    struct rk_search *plain = rk_search_create(
        &(struct rk_search_setup){set.expansion.configs.items, set.listed_count, .prior_us = set.prior_us}, NULL);
    bool same = true;
    for (int pick = 0; pick < RK_OPENING_PICKS; pick++) {
        size_t own = 0, other = 0;
        assert_true(candidates_ask(&set, 1, 1, &own) && rk_search_ask(plain, NULL, NULL, &other));
        same &= own == other;
    }
    rk_search_free(plain);
    candidates_close(&set);
    return same;
}

static void only_a_prior_changes_the_opening(void **state) {
    (void)state;
    static const char *const archs[] = {"gfx942", "gfx950", "sm_90", "gfx90a"};
    for (int index = 0; index < RK_COUNT(archs); index++) {
        const struct rk_target target = {rk_arch_find(archs[index]), rk_arch_find(archs[index])->default_units};
        struct rk_model model;
        assert_true(rk_model_open(NULL, &rk_gemm, &target, &model, NULL));
        assert_int_equal(opens_plainly(&model, &target), index >= 2);
        for (const struct rk_kernel *const *kernel = rk_gemm.kernels; *kernel; kernel++)
            assert_true(rk_model_set(&model, (*kernel)->name, &model.estimated, NULL));
        assert_true(opens_plainly(&model, &target));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_become_problems),
        cmocka_unit_test(bad_files_are_refused_with_the_place_and_cause),
        cmocka_unit_test(a_damaged_file_reads_or_is_refused),
        cmocka_unit_test(thinning_evens_out_weights_and_holds_them_out_whole),
        cmocka_unit_test(a_fit_learns_known_constants_and_is_stored_with_its_source),
        cmocka_unit_test(held_out_and_preshuffled_winners_move_nothing),
        cmocka_unit_test(only_a_prior_changes_the_opening),
    };
    return cmocka_run_group_tests(tests, open_space, close_space);
}

/* The search, on made-up spaces whose optimum is known, and `replay`. No arch is involved. */
#include "tests/support/testing.h"
#include "tuner/search/search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 8, GRID = SIDE * SIDE * SIDE * SIDE, COUNT = GRID + SIDE * SIDE, SEEDS = 5 };

static const struct rk_field fields[] = {{.name = "a"}, {.name = "b"}, {.name = "c"}, {.name = "d"}};
static const struct rk_kernel wide = {.name = "wide", .parameters = fields, .parameter_count = 4};
static const struct rk_kernel narrow = {.name = "narrow", .parameters = fields + 2, .parameter_count = 2};
static struct rk_config configs[COUNT];

static int make_configs(void **state) {
    (void)state;
    for (int index = 0; index < COUNT; index++) {
        configs[index].kernel = index < GRID ? &wide : &narrow;
        for (int at = 0, rest = index; at < configs[index].kernel->parameter_count; at++, rest /= SIDE)
            configs[index].value[at] = 1 << rest % SIDE;
    }
    return 0;
}

/* A bowl with a floor of 1 at 4, 32, 8, 2, beside a region that fails; the other kernel takes 2 or more. */
static double true_time(size_t index) {
    static const double centre[] = {2, 5, 3, 1};
    const struct rk_config *config = &configs[index];
    double time = config->kernel == &wide ? 1 : 2;
    for (int at = 0; at < config->kernel->parameter_count; at++)
        time += 0.08 * pow(log2(config->value[at]) - centre[at], 2);
    return config->value[0] * config->value[1] > 512 ? 0 : time;
}

static struct rk_search *start(struct rk_search_setup setup) {
    rocke_error error;
    setup.configs = configs;
    setup.count = setup.count ? setup.count : COUNT;
    struct rk_search *search = rk_search_create(&setup, &error);
    assert_ok(search, error);
    return search;
}

/* The best time within `trials`, of which `outstanding` are under way at once. It frees the search. */
static double best_within(struct rk_search *search, int trials, int outstanding) {
    size_t picks[256] = {0};
    double best = INFINITY;
    for (int asked = 0, told = 0; told < trials; told++) {
        for (; asked < trials && asked < told + outstanding; asked++)
            assert_true(rk_search_ask(search, NULL, NULL, &picks[asked]));
        double time = true_time(picks[told]);
        rk_search_tell(search, picks[told], time);
        best = time > 0 ? fmin(best, time) : best;
    }
    rk_search_free(search);
    return best;
}

static void guidance_finds_what_chance_does_not(void **state) {
    (void)state;
    int alone = 0, together = 0, by_chance = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        alone += best_within(start((struct rk_search_setup){.seed = seed}), 50, 1) == 1;
        together += best_within(start((struct rk_search_setup){.seed = seed}), 80, 8) == 1;
        by_chance += best_within(start((struct rk_search_setup){.seed = seed, .strategy = RK_RANDOM}), 50, 1) == 1;
    }
    assert_int_equal(alone, SEEDS);
    assert_int_equal(together, SEEDS);
    assert_in_range(by_chance, 0, 1);
}

/* A broad hill with ripples that invite small steps, and a higher peak in the opposite corner. */
static double speed_on_two_hills(size_t index) {
    double broad = 0, corner = 0;
    for (int at = 0; at < wide.parameter_count; at++) {
        broad += pow(log2(configs[index].value[at]) - 2, 2);
        corner += SIDE - 1 - log2(configs[index].value[at]);
    }
    uint64_t seed = index;
    return fmax(exp(-broad / 20) * (1 - (double)(test_random(&seed) % 100) / 500), 1.5 * exp(-corner / 4));
}

static void the_search_leaves_the_first_basin_that_it_finds(void **state) {
    (void)state;
    int escapes = 0;
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct rk_search *search = start((struct rk_search_setup){.count = GRID, .seed = seed});
        double best = 0;
        for (size_t trial = 0, index; trial < 32 && rk_search_ask(search, NULL, NULL, &index); trial++) {
            best = fmax(best, speed_on_two_hills(index));
            rk_search_tell(search, index, 1 / speed_on_two_hills(index));
        }
        escapes += best > 1;
        rk_search_free(search);
    }
    assert_in_range(escapes, 13, 40); /* Usual picks alone escape about one time in six. */
}

static void a_rough_prior_helps_and_a_wrong_one_is_overcome(void **state) {
    (void)state;
    static double rough[COUNT], wrong[COUNT];
    for (size_t index = 0; index < COUNT; index++) {
        double time = true_time(index) > 0 ? true_time(index) : 3;
        rough[index] = 10 * time * pow(configs[index].value[2], 0.3);
        wrong[index] = 2 + 1 / time;
    }
    assert_true(best_within(start((struct rk_search_setup){.prior_us = rough}), 1, 1) > 1);
    assert_true(best_within(start((struct rk_search_setup){.prior_us = rough}), 16, 1) == 1);
    assert_true(best_within(start((struct rk_search_setup){.prior_us = wrong}), 80, 1) == 1);
}

/* Each tile has 100 candidates, and the prior rises with the index, so unaided it would favour the first tile. */
static void the_opening_tries_different_tiles(void **state) {
    (void)state;
    static const int sides[][2] = {{96, 64}, {64, 64}, {80, 64}, {64, 48},  {112, 64}, {32, 64},
                                   {48, 48}, {64, 32}, {32, 32}, {160, 64}, {16, 16}};
    /* Three odd tiles and the powers of two, of which the last is hopeless; and then the fourth odd tile. */
    static const size_t expected[RK_OPENING_PICKS] = {0, 100, 200, 300, 500, 700, 800, 400};
    static uint32_t tiles[100 * RK_COUNT(sides)];
    static double prior_us[RK_COUNT(tiles)];
    for (int index = 0; index < RK_COUNT(tiles); index++) {
        tiles[index] = rk_tile_key(sides[index / 100][0], sides[index / 100][1]);
        prior_us[index] = (index < 1000 ? 10 : 100) + 0.001 * index;
    }
    struct rk_search *search =
        start((struct rk_search_setup){.count = RK_COUNT(tiles), .prior_us = prior_us, .tiles = tiles});
    rk_search_tell(search, expected[1], 12); /* As from a journal: it is not asked for again. */
    for (int pick = 0; pick < RK_OPENING_PICKS; pick += pick == 0 ? 2 : 1) {
        size_t index;
        assert_true(rk_search_ask(search, NULL, NULL, &index));
        assert_int_equal(index, expected[pick]);
        rk_search_tell(search, index, 10 + pick);
    }
    rk_search_free(search);
}

static void experience_carries_to_the_next_shape(void **state) {
    (void)state;
    struct rk_experience *experience = rk_experience_create();
    struct rk_problem first = test_problem("gemm", "{'m': 16, 'n': 512, 'k': 512, 'dtype': 'bf16'}");
    struct rk_problem far = test_problem("gemm", "{'m': 16000, 'n': 16, 'k': 16, 'dtype': 'bf16'}");
    struct rk_problem next = test_problem("gemm", "{'m': 24, 'n': 512, 'k': 512, 'dtype': 'bf16'}");
    rk_experience_add(experience, &far, &configs[0], 0, 0.1);
    assert_true(best_within(start((struct rk_search_setup){.problem = &first, .experience = experience}), 80, 1) == 1);
    assert_true(best_within(start((struct rk_search_setup){.problem = &next, .experience = experience}), 1, 1) == 1);

    /* Without the winner among the candidates, what was learned of each parameter still leads near it. */
    next.value[0]++;
    struct rk_search_setup without = {.count = GRID / SIDE, .problem = &next, .experience = experience};
    assert_true(best_within(start(without), 4, 1) < 1.2);
    rk_experience_free(experience);
}

static double only_hundreds(void *context, size_t index) {
    (void)context;
    return index % 100 == 0;
}

static double no_hundreds(void *context, size_t index) {
    return 1 - only_hundreds(context, index);
}

static void a_wish_is_kept_until_it_is_used_up(void **state) {
    (void)state;
    for (enum rk_strategy strategy = RK_GUIDED; strategy <= RK_RANDOM; strategy++) {
        struct rk_search *search = start((struct rk_search_setup){.strategy = strategy});
        size_t index, picks = 0;
        while (rk_search_ask(search, only_hundreds, NULL, &index)) {
            assert_int_equal(index % 100, 0);
            rk_search_tell(search, index, true_time(index));
            picks++;
            assert_true(rk_search_ask(search, no_hundreds, NULL, &index));
        }
        assert_int_equal(picks, COUNT / 100 + 1);
        rk_search_free(search);
    }
}

/* 700 candidates are more than the surrogate has rows for, and more than the pool holds. */
static void any_order_of_calls_visits_each_candidate_once(void **state) {
    (void)state;
    static const size_t counts[] = {1, 2, 13, 700};
    uint64_t seed = 3;
    for (int trial = 0; trial < 3 * RK_COUNT(counts); trial++) {
        size_t count = counts[trial / 3], index, told = 0;
        struct rk_search *search = start((struct rk_search_setup){.count = count, .strategy = trial % 3});
        enum { OPEN, ASKED, TOLD } states[700] = {OPEN};
        while (told < count) {
            assert_true(rk_search_expected_gain(search) >= 0);
            bool asked = rk_search_ask(search, NULL, NULL, &index);
            assert_true(!asked || states[index] == OPEN);
            if (asked)
                states[index] = ASKED;
            if (!asked || test_random(&seed) % 3 == 0)
                index = test_random(&seed) % count;
            rk_search_tell(search, index, count == 13 ? 0 : true_time(index));
            told += states[index] != TOLD;
            states[index] = TOLD;
        }
        assert_false(rk_search_ask(search, NULL, NULL, &index));
        assert_true(rk_search_is_done(search) && rk_search_expected_gain(search) == 0);
        rk_search_free(search);
    }
}

static void it_stops_after_the_optimum_and_long_before_the_end(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct rk_search *search = start((struct rk_search_setup){.seed = seed});
        size_t index, trials = 0;
        bool found = false;
        for (; !rk_search_is_done(search) && rk_search_ask(search, NULL, NULL, &index); trials++) {
            rk_search_tell(search, index, true_time(index));
            found |= true_time(index) == 1;
        }
        assert_true(found);
        assert_in_range(trials, 20, 150);
        rk_search_free(search);
    }
}

/* The first `SIDE` cubed rows, with made-up times for those not marked in `kept`, if that is given. */
static const char *write_space(const char *name, const char *head, const char *format, const bool *kept) {
    struct rk_text text = {0};
    rk_text_printf(&text, "%s", head);
    for (int row = 0; row < GRID / SIDE; row++) {
        const int32_t *value = configs[row].value;
        double time = !kept || kept[row] ? true_time(row) : 0.001 * (row + 1);
        rk_text_printf(&text, "%d%c%g%c%s%c", value[0], *format, value[1] / 3.0, *format,
                       (const char *[]){"p", "q", "r", "s", "t", "u", "v", "w"}[row / SIDE / SIDE], *format);
        if (time > 0)
            rk_text_printf(&text, "%g", time);
        rk_text_printf(&text, "%s", format + 1);
    }
    for (char *at = text.data; *format == ';' && *at; at++)
        *at = *at == '.' ? ',' : *at;
    const char *path = test_write(name, text.data);
    rk_text_free(&text);
    return path;
}

static json_t *order_of(const char *path, int evaluations) {
    struct test_run run = test_run("rocke-tune replay %s --evals %d --seed 7 --json", path, evaluations);
    assert_exit(run, 0);
    json_t *order = json_incref(json_object_get(run.json, "order"));
    test_run_free(&run);
    return order;
}

static void replay_sees_only_visited_times_however_the_file_is_saved(void **state) {
    (void)state;
    json_t *order = order_of(write_space("clean.csv", "a,b,c,time_ms\n", ",\n", NULL), 40), *row;
    bool visited[GRID / SIDE] = {0};
    size_t at;
    assert_int_equal(json_array_size(order), 40);
    json_array_foreach(order, at, row) {
        assert_false(visited[json_integer_value(row)]);
        visited[json_integer_value(row)] = true;
    }
    const char *others[] = {
        write_space("masked.csv", "a,b,c,time_ms\n", ",\n", visited),
        write_space("sheet.csv", "\xef\xbb\xbfTimes, by hand\r\n\r\nA;B;\"C\"; Time (ms)\r\n", ";\r\n;;;\r\n", NULL),
        write_space("tabs.csv", "a\tb\tc\tTIME\tgflops\n", "\t\t9\n", NULL),
    };
    for (int index = 0; index < RK_COUNT(others); index++) {
        json_t *other = order_of(others[index], 40);
        assert_true(json_equal(order, other));
        json_decref(other);
    }
    json_decref(order);
    order = order_of(test_write("short.csv", "x,time\n1,\n2\n3,0.5"), 40);
    assert_int_equal(json_array_size(order), 3);
    json_decref(order);
}

static void replay_names_what_is_wrong(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "no header"},
        {"a,b\n1,2\n", "no header"},
        {"a,time_ms\n", "no rows"},
        {"a,time_ms\n1,2\n\n2,fast\n", "bad.csv:4: the time is 'fast'"},
        {"a,time_ms\n1,-2\n", "bad.csv:2: the time is '-2'"},
        {"a,b,time_ms\n1,,2\n", "bad.csv:2: column 2 has no value"},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct test_run run = test_run("rocke-tune replay %s", test_write("bad.csv", cases[index][0]));
        assert_exit(run, 2);
        assert_contains(run.err.data, cases[index][1]);
        test_run_free(&run);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(guidance_finds_what_chance_does_not),
        cmocka_unit_test(the_search_leaves_the_first_basin_that_it_finds),
        cmocka_unit_test(a_rough_prior_helps_and_a_wrong_one_is_overcome),
        cmocka_unit_test(the_opening_tries_different_tiles),
        cmocka_unit_test(experience_carries_to_the_next_shape),
        cmocka_unit_test(a_wish_is_kept_until_it_is_used_up),
        cmocka_unit_test(any_order_of_calls_visits_each_candidate_once),
        cmocka_unit_test(it_stops_after_the_optimum_and_long_before_the_end),
        cmocka_unit_test(replay_sees_only_visited_times_however_the_file_is_saved),
        cmocka_unit_test(replay_names_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, make_configs, NULL);
}

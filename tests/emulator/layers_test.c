/* The GPU kernels of norm and MoE on the emulator, against results worked out on the host. */
#include "core/record.h"
#include "kernels/moe/moe.h"
#include "kernels/norm/norm.h"
#include "tests/emulator/emulator.h"
#include "tests/support/layers.h"
#include "tests/support/tiled.h"

#include <string.h>

static const char *const dtypes[] = {"bf16", "fp16", "fp32"};
static const char *const routings[] = {"uniform", "skewed", "empty_experts", "all_to_one"};

static void *allocate(size_t bytes) {
    return emulator_allocate(bytes, 16);
}

static bool is_right(struct test_layer *layer, struct rk_config config, const char *arch,
                     struct emulator_options options, rocke_error *error) {
    struct rk_target target = test_tiled_target(arch);
    bool ran = emulator_run(&layer->problem, &config, &target, &layer->operands, options, error);
    bool right = test_layer_check(layer, ran ? error : NULL) && ran;
    emulator_free_all();
    return right;
}

static void assert_right(struct test_layer *layer, struct rk_config config, const char *arch) {
    static int turn;
    rocke_error error;
    if (is_right(layer, config, arch, (struct emulator_options){.order = turn++ % WAVE_ORDER_COUNT}, &error))
        return;
    struct rk_text text = {0};
    rk_problem_format(&layer->problem, &text);
    rk_text_printf(&text, " on %s with ", arch);
    rk_config_format(&config, &text);
    test_fail("%s: %s", text.data, error.message);
}

static struct rk_problem random_norm(int turn, uint64_t *seed) {
    static const int widths[] = {1, 7, 15, 40, 128, 129, 1000, 1023, 2052, 5121};
    return test_problem("norm", "{'rows': %d, 'cols': %d, 'dtype': '%s', 'kind': '%s', 'residual': %d, 'in_place': %d}",
                        (int)test_random_in(seed, 1, 11), widths[test_random(seed) % RK_COUNT(widths)],
                        dtypes[turn % 3], turn % 2 ? "rmsnorm" : "layernorm", (int)test_random_in(seed, 0, 1),
                        (int)test_random_in(seed, 0, 1));
}

/* Configurations are drawn for many rows, so that workgroups with several rows, and with missing ones, occur. */
static void check_norms(const char *arch, int count, uint64_t seed) {
    struct rk_target target = test_tiled_target(arch);
    for (int turn = 0; turn < count; turn++) {
        struct rk_problem problem = random_norm(turn, &seed), tall = problem;
        tall.value[NORM_ROWS] = 100000;
        struct test_layer layer;
        test_norm_make(&layer, problem, problem.value[NORM_DTYPE] == ROCKE_FP32 ? 30000 : 100, allocate);
        assert_right(&layer, test_layer_config(&tall, &target, NULL, &seed), arch);
    }
}

static void norms_are_right(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++)
        check_norms(test_archs[index], test_is_full() ? 36 : 4, (uint64_t)index);
    /* NVIDIA's waves are narrower, and its lanes trade values by another instruction. */
    check_norms("sm_90", test_is_full() ? 36 : 2, 9);
}

static void norms_take_rows_wider_than_their_registers(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++) {
        struct rk_target target = test_tiled_target(test_archs[index]);
        static const char form[] =
            "{'rows': 3, 'cols': %d, 'dtype': 'bf16', 'kind': 'layernorm', 'residual': 1, 'in_place': 1}";
        struct rk_problem narrow = test_problem("norm", form, 2048), wide = test_problem("norm", form, 7000 + index);
        struct test_layer layer;
        test_norm_make(&layer, wide, 50, allocate);
        assert_right(&layer, test_layer_config(&narrow, &target, NULL, NULL), test_archs[index]);
        test_norm_make(&layer, wide, 50, allocate);
        assert_right(&layer, (struct rk_config){.kernel = rk_norm.general}, test_archs[index]);
    }
}

/* If a lane's product is fused into the first addition, it adds another value than it sends. Lanes then disagree on the
 * mean by its last bit, which is much beside the deviations. */
static void check_large_mean(const char *arch) {
    struct rk_problem problem = test_problem("norm", "{'rows': 3, 'cols': 520, 'dtype': 'fp32', 'kind': 'layernorm'}");
    struct test_layer layer;
    static const struct rk_config configs[] = {{&rk_norm_held, {16, 8, 4}},
                                               {&rk_norm_held, {64, 3, 1}},
                                               {&rk_norm_held, {128, 2, 1}},
                                               {&rk_norm_general, {0}}};
    for (int index = 0; index < RK_COUNT(configs); index++) {
        test_norm_make(&layer, problem, 65536, allocate);
        assert_right(&layer, configs[index], arch);
    }
    const struct emulator_options fused = {.replaced = "as_rounded(term)", .replacement = "term"};
    rocke_error error;
    test_norm_make(&layer, problem, 65536, allocate);
    assert_false(is_right(&layer, configs[0], arch, fused, &error));
    assert_int_equal(error.status, ROCKE_REJECTED);
}

static void lanes_agree_on_a_large_mean(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++)
        check_large_mean(test_archs[index]);
    check_large_mean("sm_90");
}

static struct rk_problem random_moe(int turn, uint64_t *seed) {
    return test_problem("moe",
                        "{'tokens': %d, 'experts': %d, 'top_k': %d, 'hidden': %d, 'intermediate': %d, 'dtype': '%s', "
                        "'routing': '%s'}",
                        (int)test_random_in(seed, 1, 40), (int)test_random_in(seed, 3, 5),
                        (int)test_random_in(seed, 1, 3), 8 * (int)test_random_in(seed, 1, 19),
                        8 * (int)test_random_in(seed, 1, 11), dtypes[turn % 3], routings[turn % 4]);
}

/* Configurations are drawn for real sizes. */
static void check_experts(const char *arch, int first, int count) {
    struct rk_target target = test_tiled_target(arch);
    uint64_t seed = (uint64_t)first;
    for (int turn = first; turn < first + count; turn++) {
        struct rk_problem problem = random_moe(turn, &seed), large = problem;
        large.value[MOE_HIDDEN] = large.value[MOE_INTERMEDIATE] = 4096;
        large.value[MOE_TOKENS] = INT64_C(1) << test_random_in(&seed, 0, 9);
        struct test_layer layer;
        test_moe_make(&layer, problem, NULL, allocate);
        assert_right(&layer, test_layer_config(&large, &target, "tiled", &seed), arch);
    }
}

static void experts_are_right_for_every_routing(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++)
        check_experts(test_archs[index], 2 * index, test_is_full() ? 24 : 2);
    check_experts("sm_90", 4, test_is_full() ? 12 : 1);
}

static const char *fp8_of(const char *arch) {
    return strcmp(arch, "gfx942") == 0 ? "fp8_fnuz" : "fp8";
}

/* gfx942 has FNUZ atoms; gfx950 has OCP's, of which the default is the one with K = 128. */
static void fp8_experts_are_right(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++) {
        struct rk_target target = test_tiled_target(test_archs[index]);
        struct rk_problem problem = test_problem(
            "moe", "{'tokens': 21, 'experts': 3, 'top_k': 2, 'hidden': 304, 'intermediate': 48, 'dtype': '%s'}",
            fp8_of(test_archs[index]));
        struct test_layer layer;
        test_moe_make(&layer, problem, NULL, allocate);
        assert_right(&layer, test_layer_config(&problem, &target, NULL, NULL), test_archs[index]);
    }
}

/* The defaults for many tokens, which store from registers. A tile's last span is cut short, as is K. */
static void large_tiles_of_experts_are_right(void **state) {
    (void)state;
    for (int index = 0; test_archs[index / 2]; index++) {
        const char *arch = test_archs[index / 2];
        const char *dtype = index % 2 == 0 ? "bf16" : fp8_of(arch);
        static const char form[] =
            "{'tokens': %d, 'experts': 2, 'top_k': 1, 'hidden': %d, 'intermediate': %d, 'dtype': '%s'}";
        const struct rk_target target = test_tiled_target(arch);
        const struct rk_problem large = test_problem("moe", form, index % 3 ? 1536 : 4096, 16384, 8192, dtype);
        struct test_layer layer;
        test_moe_make(&layer, test_problem("moe", form, 150, 272, 144, dtype), NULL, allocate);
        assert_right(&layer, test_layer_config(&large, &target, NULL, NULL), arch);
    }
}

/* test_archs, and then NVIDIA's, whose waves are narrower; NULL after that. */
static const char *decode_arch(int index) {
    int count = 0;
    while (test_archs[count])
        count++;
    return index < count ? test_archs[index] : index == count ? "sm_90" : NULL;
}

/* A configuration with these settings that a tune would try for one token of a real layer. */
static struct rk_config decode_config(const char *arch, const char *dtype, const char *const *settings,
                                      uint64_t *seed) {
    const struct rk_target target = test_tiled_target(arch);
    const struct rk_problem problem = test_problem(
        "moe", "{'tokens': 1, 'experts': 8, 'top_k': 2, 'hidden': 4096, 'intermediate': 14336, 'dtype': '%s'}", dtype);
    return test_layer_config_with(&problem, &target, settings, seed);
}

/* Also checks that the order in which waves run changes no bit. */
static void assert_right_and_repeatable(struct test_layer *layer, struct rk_config config, const char *arch) {
    const struct rk_target target = test_tiled_target(arch);
    const size_t bytes = (size_t)rk_buffer_span(&layer->buffers[MOE_OUT]);
    struct rk_operands operands = layer->operands;
    void *outs[2];
    rocke_error error;
    for (int turn = 0; turn < 2; turn++) {
        const struct emulator_options options = {.order = turn ? WAVES_DESCENDING : WAVES_ASCENDING};
        operands.buffer[MOE_OUT] = outs[turn] = allocate(bytes);
        assert_ok(emulator_run(&layer->problem, &config, &target, &operands, options, &error), error);
    }
    assert_memory_equal(outs[0], outs[1], bytes);
    assert_right(layer, config, arch);
}

/* With `all_to_one` the expert has several blocks. One projection's K takes a few rounds of register stages,
 * and the other's has fewer tiles than stages or slices. */
static void check_every_routing(const char *arch, const char *dtype, struct rk_config config, uint64_t *seed) {
    for (int routing = 0; routing < RK_COUNT(routings); routing++) {
        const int sides[] = {16 * (int)test_random_in(seed, 1, 4), 16 * (int)test_random_in(seed, 33, 57)};
        const int tokens = routing == MOE_ALL_TO_ONE ? 11 : (int)test_random_in(seed, 2, 5), is_deep = routing > 0;
        struct test_layer layer;
        test_moe_make(&layer,
                      test_problem("moe",
                                   "{'tokens': %d, 'experts': 3, 'top_k': 2, 'hidden': %d, 'intermediate': %d, "
                                   "'dtype': '%s', 'routing': '%s'}",
                                   tokens, sides[!is_deep], sides[is_deep], dtype, routings[routing]),
                      NULL, allocate);
        (routing == MOE_EMPTY_EXPERTS ? assert_right_and_repeatable : assert_right)(&layer, config, arch);
    }
}

/* Each code object takes a second to compile, so the sample gives each arch one case with all three parameters. */
static void decode_configurations_are_right(void **state) {
    (void)state;
    static const struct {
        const char *dtype, *settings[4];
    } cases[] = {{"bf16", {"register_stages=3", "fused_group=1", "down_split_k=2"}},
                 {"fp8", {"register_stages=3", "fused_group=1", "down_split_k=2"}},
                 {"fp16", {"register_stages=4", "fused_group=1", "down_split_k=4"}},
                 {"bf16", {"register_stages=6", "fused_group=0", "down_split_k=0"}},
                 {"fp16", {"register_stages=2", "fused_group=0", "down_split_k=8"}},
                 {"bf16", {"register_stages=0", "fused_group=1", "down_split_k=0"}},
                 {"fp8", {"register_stages=0", "fused_group=0", "down_split_k=8"}},
                 {"fp32", {"register_stages=0", "fused_group=1", "down_split_k=4"}}};
    uint64_t seed = 7;
    for (int index = 0; decode_arch(index); index++)
        for (int turn = 0; turn < (test_is_full() ? 2 * RK_COUNT(cases) : 1); turn++) {
            const int at = (index + turn) % RK_COUNT(cases);
            const char *arch = decode_arch(index),
                       *dtype = strcmp(cases[at].dtype, "fp8") == 0 ? fp8_of(arch) : cases[at].dtype;
            check_every_routing(arch, dtype, decode_config(arch, dtype, cases[at].settings, &seed), &seed);
        }
}

/* Only the register loop stores from registers on RDNA 4. A lane's sums are runs of eight there, so in a wave with one
 * block of columns the gates and the ups lie in different lanes. */
static void streamed_weights_are_gated_on_rdna(void **state) {
    (void)state;
    static const char *const widths[] = {"tile_n=64", "tile_n=128"};
    uint64_t seed = 2;
    for (int index = 0; index < (test_is_full() ? RK_COUNT(widths) : 1); index++) {
        const char *const settings[] = {"register_stages=3", widths[index], NULL};
        check_every_routing("gfx1201", "bf16", decode_config("gfx1201", "bf16", settings, &seed), &seed);
    }
}

/* The ids are `first_id` and the next `ids` - 1, in a mixed order. */
struct few_slots {
    int tokens, experts, first_id, ids, launches;
};

static void check_few_slots(const char *arch, struct rk_config config, struct few_slots few) {
    const struct rk_target target = test_tiled_target(arch);
    const struct rk_problem problem = test_problem(
        "moe", "{'tokens': %d, 'experts': %d, 'top_k': 1, 'hidden': 8, 'intermediate': 8, 'dtype': 'bf16'}", few.tokens,
        few.experts);
    struct rk_schedule schedule;
    rocke_error error;
    assert_ok(rk_describe(&problem, &config, &target, NULL, &schedule, &error), error);
    assert_int_equal(schedule.step_count, few.launches);
    int32_t ids[65];
    for (int slot = 0; slot < few.tokens; slot++)
        ids[slot] = few.first_id + slot * 37 % few.ids;
    struct test_layer layer;
    test_moe_make(&layer, problem, ids, allocate);
    assert_right(&layer, config, arch);
}

/* The sample is sm_90, where the slots take two waves. */
static void workgroups_group_up_to_64_slots(void **state) {
    (void)state;
    static const struct few_slots cases[] = {{64, 1024, 960, 64, 3}, /* A block for each slot. */
                                             {64, 3, 0, 3, 3},       /* Several blocks for each expert. */
                                             {5, 4, 4, 2, 3},        /* No id in range. */
                                             {65, 5, 0, 7, 4}};
    uint64_t seed = 1;
    for (int index = 0; decode_arch(index); index++) {
        const char *arch = decode_arch(index), *const settings[] = {"fused_group=1", "down_split_k=0", NULL};
        if (!test_is_full() && decode_arch(index + 1))
            continue;
        const struct rk_config config = decode_config(arch, "bf16", settings, &seed);
        for (int at = 0; at < RK_COUNT(cases); at++)
            check_few_slots(arch, config, cases[at]);
    }
}

static void several_workgroups_share_the_grouping(void **state) {
    (void)state;
    struct rk_problem problem = test_problem("moe", "{'tokens': 700, 'experts': 70, 'top_k': 3, 'hidden': 8, "
                                                    "'intermediate': 8, 'dtype': 'bf16', 'routing': 'skewed'}");
    for (int index = 0; test_archs[index]; index++) {
        struct rk_target target = test_tiled_target(test_archs[index]);
        struct test_layer layer;
        test_moe_make(&layer, problem, NULL, allocate);
        assert_right(&layer, test_layer_config(&problem, &target, NULL, NULL), test_archs[index]);
    }
}

static void the_general_experts_are_right(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++) {
        struct test_layer layer;
        test_moe_make(&layer,
                      test_problem("moe",
                                   "{'tokens': 2, 'experts': 3, 'top_k': 2, 'hidden': 24, 'intermediate': 16, "
                                   "'dtype': '%s'}",
                                   dtypes[index % 3]),
                      NULL, allocate);
        assert_right(&layer, (struct rk_config){.kernel = rk_moe.general}, test_archs[index]);
    }
}

static void full_weights_may_pass_two_billion_elements(void **state) {
    (void)state;
    static const int32_t ids[] = {1023};
    struct rk_problem problem = test_problem(
        "moe", "{'tokens': 1, 'experts': 1024, 'top_k': 1, 'hidden': 2048, 'intermediate': 1032, 'dtype': 'bf16'}");
    for (int index = 0; test_archs[index]; index++) {
        struct rk_target target = test_tiled_target(test_archs[index]);
        struct test_layer layer;
        test_moe_make(&layer, problem, ids, allocate);
        assert_right(&layer, test_layer_config(&problem, &target, NULL, NULL), test_archs[index]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(norms_are_right),
        cmocka_unit_test(norms_take_rows_wider_than_their_registers),
        cmocka_unit_test(lanes_agree_on_a_large_mean),
        cmocka_unit_test(experts_are_right_for_every_routing),
        cmocka_unit_test(fp8_experts_are_right),
        cmocka_unit_test(large_tiles_of_experts_are_right),
        cmocka_unit_test(decode_configurations_are_right),
        cmocka_unit_test(streamed_weights_are_gated_on_rdna),
        cmocka_unit_test(workgroups_group_up_to_64_slots),
        cmocka_unit_test(several_workgroups_share_the_grouping),
        cmocka_unit_test(the_general_experts_are_right),
        cmocka_unit_test(full_weights_may_pass_two_billion_elements),
    };
    if (!test_is_full())
        cmocka_set_skip_filter("full_*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The LDS model: on patterns worked out by hand, through its command, and on the emulated kernel's own addresses. */
#include "core/arch/lds.h"
#include "core/record.h"
#include "kernels/gemm/gemm.h"
#include "tests/emulator/emulator.h"
#include "tests/support/testing.h"
#include "tests/support/tiled.h"
#include "tuner/space/space.h"

#include <string.h>

static int json_number(const json_t *object, const char *key) {
    return (int)json_integer_value(json_object_get(object, key));
}

static void patterns_take_the_cycles_worked_out_by_hand(void **state) {
    (void)state;
    static const struct {
        const char *arch, *access, *address;
        int cycles, ideal, ways, conflicted, broadcast;
    } cases[] = {
        {"gfx90a", "read_b32", "lane * 4", 2, 2, 1, 0, 0},
        {"gfx942", "read_b32", "lane * 128", 64, 2, 32, 64, 0},
        {"gfx942", "read_b32", "0", 2, 2, 1, 0, 64},
        {"gfx942", "read_b32", "lane < 4 ? lane / 2 * 128 : -1", 2, 1, 2, 4, 0},
        {"gfx942", "write_b64", "lane * 16", 8, 4, 2, 64, 0},
        {"gfx942", "read_b64", "lane * 8", 4, 4, 1, 0, 0},
        {"gfx950", "read_b64", "lane * 8", 2, 2, 1, 0, 0},
        {"gfx950", "write_b32", "lane * 8", 4, 2, 2, 64, 0},
        {"gfx942", "read_b128", "lane * 128", 64, 8, 8, 64, 0},
        {"gfx950", "read_b128", "lane * 128", 32, 4, 8, 64, 0},
        {"gfx950", "write_b128", "lane * 16", 8, 8, 1, 0, 0},
        /* Different starts, but banks 2 and 3 are in both. */
        {"gfx942", "write_b128", "lane < 2 ? lane * 136 : -1", 2, 1, 2, 2, 0},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct test_run run = test_run("rocke-tune lds --json --arch %s --access %s --address '%s'", cases[index].arch,
                                       cases[index].access, cases[index].address);
        assert_exit(run, 0);
        assert_int_equal(json_number(run.json, "cycles"), cases[index].cycles);
        assert_int_equal(json_number(run.json, "ideal_cycles"), cases[index].ideal);
        assert_int_equal(json_number(run.json, "ways"), cases[index].ways);
        assert_int_equal(json_array_size(json_object_get(run.json, "conflicted")), cases[index].conflicted);
        assert_int_equal(json_array_size(json_object_get(run.json, "broadcast")), cases[index].broadcast);
        test_run_free(&run);
    }
}

/* AMD's published groups, a letter for each four lanes. */
static void wide_reads_meet_only_within_their_lane_groups(void **state) {
    (void)state;
    static const char *const groups[][2] = {
        {"gfx90a", "abcdbadcefghfehg"}, {"gfx942", "abcdbadcefghfehg"}, {"gfx950", "abbabaabcddcdccd"}};
    for (int index = 0; index < RK_COUNT(groups); index++) {
        const struct rk_lds_profile *profile = rk_lds_profile(rk_arch_find(groups[index][0]), RK_READ_B128);
        for (int first = 0; first < 64; first++)
            for (int second = 0; second < first; second++) {
                int64_t addresses[64];
                for (int lane = 0; lane < 64; lane++)
                    addresses[lane] = lane == first ? 0 : lane == second ? 256 : RK_LDS_INACTIVE;
                bool together = groups[index][1][first / 4] == groups[index][1][second / 4];
                assert_int_equal(rk_lds_predict(profile, addresses).ways, together ? 2 : 1);
            }
    }
}

static void the_command_takes_lists_and_names_mistakes(void **state) {
    (void)state;
    static const struct {
        const char *words, *answer;
        int code;
    } cases[] = {
        {"--arch gfx942:xnack- 0 128 256", "3-way", 0},
        {"--arch gfx1201 0", "gfx1201 has no LDS profile", 3},
        {"--arch gfx942", "give either --address", 2},
        {"--arch gfx942 0 6", "lane 1: the address is 6", 2},
        {"--arch gfx942 $(seq 0 4 256)", "65 addresses", 2},
        {"--arch gfx942 --address 'lane * 2048'", "lane 32", 2},
        {"--arch gfx942 --address '4 / lane'", "divides by zero", 2},
        {"--arch gfx942 --address 'lan * 4'", "lane", 2},
        {"--arch gfx942 --access b96 0", "read_b64", 2},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct test_run run = test_run("rocke-tune lds %s", cases[index].words);
        assert_exit(run, cases[index].code);
        assert_contains(cases[index].code ? run.err.data : run.out.data, cases[index].answer);
        test_run_free(&run);
    }
}

/* The worst conflict of any LDS instruction that the kernel issues for one whole tile, its output included. */
static int traced_ways(const struct rk_problem *problem, const struct rk_config *config, const char *arch) {
    struct rk_target target = test_tiled_target(arch);
    struct rk_operands operands = {0};
    for (enum gemm_buffer which = GEMM_A; which <= GEMM_C; which++) {
        struct rk_buffer buffer = gemm_buffer(problem, which);
        operands.buffer[which] = emulator_allocate((size_t)rk_buffer_span(&buffer), 0);
    }
    struct lds_trace *trace = emulator_allocate(sizeof *trace, 0);
    rocke_error error;
    assert_ok(emulator_run(problem, config, &target, &operands, (struct emulator_options){.trace = trace}, &error),
              error);
    assert_in_range(trace->count, 16, MAX_TRACED - 1);
    int ways = 0;
    for (const struct lds_instruction *issued = trace->instructions; issued < trace->instructions + trace->count;
         issued++) {
        int64_t addresses[MAX_WAVE];
        for (int lane = 0; lane < MAX_WAVE; lane++)
            addresses[lane] = issued->active >> lane & 1 ? (int64_t)(issued->address[lane] & ~3U) : RK_LDS_INACTIVE;
        enum rk_lds_access access = (issued->writes ? RK_WRITE_B32 : RK_READ_B32) + issued->bytes / 8;
        ways = (int)rk_max(ways, rk_lds_predict(rk_lds_profile(target.arch, access), addresses).ways);
    }
    emulator_free_all();
    return ways;
}

static struct rk_problem square(int size, int k, const char *layout) {
    return test_problem("gemm", "{'m': %d, 'n': %d, 'k': %d, 'dtype': 'bf16', 'layout': '%s'}", size, size, k, layout);
}

static void assert_no_conflicts(const char *arch, const char *layout, int large_size, const char *changes) {
    struct rk_problem large = square(large_size, 1024, layout);
    struct rk_config config = test_tiled_config(&large, arch, "%s", changes);
    int tile = test_tiled_parameter(&config, "tile_m");
    struct rk_problem one_tile = square(tile, 64, layout);
    int ways = traced_ways(&one_tile, &config, arch);
    if (ways != 1)
        test_fail("%s, %s, %dx%d, %s: a %d-way conflict", arch, layout, tile, tile, changes, ways);
}

static void default_kernels_have_no_conflicts(void **state) {
    (void)state;
    for (int index = 0; test_archs[index]; index++) {
        assert_no_conflicts(test_archs[index], "rcr", TEST_SIZE_FOR_128_TILES, "{}");
        assert_no_conflicts(test_archs[index], "rcr", TEST_SIZE_FOR_256_TILES, "{}");
    }
}

static void preshuffled_tiles_need_no_swizzle(void **state) {
    (void)state;
    static const char *const archs[] = {"gfx942", "gfx950", "sm_90"};
    for (int index = 0; index < RK_COUNT(archs); index++)
        assert_no_conflicts(archs[index], "preshuffled", TEST_SIZE_FOR_128_TILES, "{}");
}

static void the_swizzle_serves_every_line_length_and_orientation(void **state) {
    (void)state;
    static const char *const archs[] = {"gfx942", "gfx950", "sm_90"};
    for (int index = 0; index < RK_COUNT(archs); index++) {
        assert_no_conflicts(archs[index], "rcr", TEST_SIZE_FOR_128_TILES, "{'tile_k': 32}");
        assert_no_conflicts(archs[index], "rcr", TEST_SIZE_FOR_128_TILES,
                            index ? "{'tile_k': 128, 'stages': 2}" : "{'tile_k': 128}");
        assert_no_conflicts(archs[index], "crr", TEST_SIZE_FOR_128_TILES, "{'transpose': 'lds'}");
    }
    assert_no_conflicts("gfx942", "rcr", TEST_SIZE_FOR_128_TILES, "{'atom': '32x32x8'}");
    assert_no_conflicts("gfx950", "rcr", TEST_SIZE_FOR_128_TILES, "{'atom': '32x32x16', 'tile_k': 32}");
}

static void the_space_prunes_the_paddings_that_really_conflict(void **state) {
    (void)state;
    struct rk_problem large = square(TEST_SIZE_FOR_128_TILES, 1024, "rcr");
    struct rk_problem one_tile = square(128, 64, "rcr");
    rocke_error error;
    struct rk_space *space = rk_space_open(&rk_gemm, &error);
    assert_ok(space, error);
    for (int index = 0; test_archs[index]; index++) {
        const char *arch = test_archs[index];
        int kept = 0;
        for (int pad = 0; pad <= 32; pad += 16) {
            struct rk_config config =
                test_tiled_config(&large, arch, "{'swizzle': 0, 'direct_to_lds': 0, 'lds_pad': %d}", pad);
            struct rk_expansion expansion;
            struct rk_space_query query = {.problem = &large, .target = test_tiled_target(arch)};
            assert_ok(rk_space_expand(space, &query, &expansion, &error), error);
            bool listed = false;
            for (const struct rk_config *found = expansion.configs.items;
                 found < expansion.configs.items + expansion.configs.count; found++)
                listed |= !test_tiled_parameter(found, "swizzle") && test_tiled_parameter(found, "lds_pad") == pad &&
                          test_tiled_parameter(found, "atom") == test_tiled_parameter(&config, "atom");
            rk_expansion_free(&expansion);
            assert_int_equal(listed, traced_ways(&one_tile, &config, arch) == 1);
            kept += listed;
        }
        assert_int_equal(kept, 1);
    }
    rk_space_close(space);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_take_the_cycles_worked_out_by_hand),
        cmocka_unit_test(wide_reads_meet_only_within_their_lane_groups),
        cmocka_unit_test(the_command_takes_lists_and_names_mistakes),
        cmocka_unit_test(default_kernels_have_no_conflicts),
        cmocka_unit_test(preshuffled_tiles_need_no_swizzle),
        cmocka_unit_test(the_swizzle_serves_every_line_length_and_orientation),
        cmocka_unit_test(the_space_prunes_the_paddings_that_really_conflict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

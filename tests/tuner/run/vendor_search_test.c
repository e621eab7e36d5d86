/* The search of the vendor's library, on a simulated one whose true times are known. */
#include "kernels/gemm/gemm.h"
#include "library/tables/folder.h"
#include "tests/tuner/run/scene.h"

#include <math.h>
#include <string.h>

static double vendor_scale; /* Of all its times. Ours are from 3 to 100 us. */

/* Kernel 205 is the fastest that is right, and faster still if split three ways. The faster ones each have a fault. */
static double solve(const struct rk_solution *solution, enum simulated_step step, enum rk_verdict *verdict) {
    int index = solution->index;
    if (index == 2 || (index == 3 && step == SIMULATED_VERIFY))
        *verdict = RK_WRONG;
    if (index == 20)
        *verdict = RK_CRASHED;
    if (index == 2 || index == 3 || index == 20)
        return 0.5 * vendor_scale;
    double kernel = index == 205 ? 1 : index == 1 ? 1.5 : index / 10 == 20 ? 1.2 : 4;
    return vendor_scale * kernel * (solution->split_k == 3 ? 0.9 : solution->split_k ? 1.1 : 1);
}

static struct scene with_a_vendor(const char *folder, const char *arch, double scale) {
    use_device(arch);
    simulation.solve = solve;
    simulation.vendor_build = "1.0.0";
    vendor_scale = scale;
    return (struct scene){.folder = folder, .shapes = "m,n,k\n16,2048,4096\n"};
}

static struct rk_vendor_row stored_part(const struct scene *scene) {
    struct rk_table table;
    rocke_error error;
    assert_ok(rk_folder_read_table(scene->options.folder, &rk_gemm, scene->jobs.targets, &table, &error), error);
    struct rk_vendor_row part = table.rows.items[0].vendor;
    rk_table_free(&table);
    return part;
}

static void the_vendors_best_sound_solution_is_stored_whoever_wins(void **state) {
    (void)state;
    for (int loses = 0; loses < 2; loses++) {
        struct scene scene = with_a_vendor("vendor", test_archs[loses], loses ? 200 : 1);
        play(&scene);
        struct rk_vendor_row part = stored_part(&scene);
        assert_true(part.solution.index == 205 && part.solution.split_k == 3 && part.plain_index == 205);
        assert_true(part.wins == !loses && fabs(part.first_us / part.plain_us - 1.5) < 0.05);
        assert_in_range(scene.report.solutions, 30, SIMULATED_SOLUTIONS / 2);
        assert_int_equal(scene.report.solutions_failed, 3);
        assert_contains(scene.report.notes.data, "hipBLASLt index=20: crashed");
        assert_int_equal(scene.report.failed, 0);
        end(&scene);
    }
}

static void the_vendors_part_survives_resuming_and_retuning_until_the_build_changes(void **state) {
    (void)state;
    struct scene scene = with_a_vendor("vendor-again", test_archs[0], 1);
    scene.options.vendor_search = RK_VENDOR_OFF;
    play(&scene);
    assert_true(scene.report.solutions == 0 && !*stored_part(&scene).from.library);
    scene.options.vendor_search = RK_VENDOR_GUIDED;
    play(&scene);
    assert_true(stored_part(&scene).wins);
    expect(0, "", "cp vendor-again/gfx*/gemm.json before.json && rm vendor-again/gfx*/gemm.json");
    play(&scene);
    assert_true(scene.report.results.items[0].state == RK_REUSED && stored_part(&scene).solution.index == 205);
    expect(0, "", "cp before.json vendor-again/gfx*/gemm.json");
    scene.options.retune = true;
    for (int searches = 0; searches < 2; searches++) {
        scene.options.vendor_search = searches ? RK_VENDOR_GUIDED : RK_VENDOR_OFF;
        play(&scene);
        expect(0, "", "cmp before.json vendor-again/gfx*/gemm.json");
    }
    scene.options = (struct rk_run_options){.vendor_search = RK_VENDOR_EXHAUSTIVE};
    play(&scene);
    assert_true(scene.report.solutions >= SIMULATED_SOLUTIONS - 3 && scene.report.solutions_failed == 0);
    simulation.vendor_build = "1.1.0";
    vendor_scale = 200;
    scene.options = (struct rk_run_options){.retune = true};
    play(&scene);
    struct rk_vendor_row part = stored_part(&scene);
    assert_true(strcmp(part.from.build, "1.1.0") == 0 && part.solution.index == 205 && !part.wins);
    end(&scene);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_vendors_best_sound_solution_is_stored_whoever_wins),
        cmocka_unit_test(the_vendors_part_survives_resuming_and_retuning_until_the_build_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

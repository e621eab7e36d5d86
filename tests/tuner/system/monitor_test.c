/* Reading a GPU's conditions from AMD SMI, and telling a disturbance from what the tuner itself causes. */
#include "tests/support/rocm7.h"
#include "tests/support/testing.h"
#include "tuner/system/monitor.h"

#include <stdlib.h>

#define STAND_IN TEST_BUILD_DIR "/tests/hip-stand-in"

/* An MI300X at the HIP stand-in's address, in the real header's types. */
static const char smi_27[] =
    "#include <amd_smi/amdsmi.h>\n"
    "#include <stdlib.h>\n"
    "typedef amdsmi_processor_handle card;\n"
    "amdsmi_status_t amdsmi_init(uint64_t flags) { return flags != AMDSMI_INIT_AMD_GPUS; }\n"
    "amdsmi_status_t amdsmi_get_lib_version(amdsmi_version_t *version) {\n"
    "    *version = (amdsmi_version_t){.major = AMDSMI_LIB_VERSION_MAJOR}; return 0; }\n"
    "amdsmi_status_t amdsmi_get_processor_handle_from_bdf(amdsmi_bdf_t at, card *gpu) {\n"
    "    return at.domain_number != 3 || at.bus_number != 0xc1 || at.device_number != 2 || at.function_number; }\n"
    "amdsmi_status_t amdsmi_get_clock_info(card gpu, amdsmi_clk_type_t type, amdsmi_clk_info_t *info) {\n"
    "    int clock = type == AMDSMI_CLK_TYPE_MEM ? 1300 : type == AMDSMI_CLK_TYPE_GFX ? atoi(getenv(\"CLOCK\")) : 0;\n"
    "    *info = (amdsmi_clk_info_t){.clk = clock, .min_clk = 500, .max_clk = 2100}; return 0; }\n"
    "amdsmi_status_t amdsmi_get_temp_metric(card gpu, amdsmi_temperature_type_t sensor,\n"
    "                                       amdsmi_temperature_metric_t metric, int64_t *celsius) {\n"
    "    *celsius = 51; return sensor != AMDSMI_TEMPERATURE_TYPE_HOTSPOT || metric != AMDSMI_TEMP_CURRENT; }\n"
    "amdsmi_status_t amdsmi_get_power_info(card gpu, amdsmi_power_info_t *info) {\n"
    "    *info = (amdsmi_power_info_t){.current_socket_power = 420, .average_socket_power = 0xffff}; return 0; }\n"
    "amdsmi_status_t amdsmi_get_power_cap_info(card gpu, uint32_t sensor, amdsmi_power_cap_info_t *info) {\n"
    "    *info = (amdsmi_power_cap_info_t){.power_cap = 750000000}; return sensor; }\n"
    "amdsmi_status_t amdsmi_get_gpu_process_list(card gpu, uint32_t *count, amdsmi_proc_info_t *list) {\n"
    "    *count = 1; return 0; }\n";

static void assert_conditions(const char *environment, const char *expected) {
    struct test_run run = test_run("%s rocke-tune devices --json", environment);
    char *found = json_dumps(json_object_get(json_array_get(run.json, 0), "conditions"), JSON_COMPACT);
    assert_non_null(found);
    assert_string_equal(found, expected);
    free(found);
    test_run_free(&run);
}

static void the_smi_of_rocm_6_is_read(void **state) {
    (void)state;
    assert_conditions("ROCM_PATH=" STAND_IN, "{\"clock_mhz\":2100,\"memory_clock_mhz\":1300,\"temperature_c\":47,"
                                             "\"power_w\":140,\"power_limit_w\":750,\"processes\":2}");
}

static void the_newest_smi_is_read_as_its_header_says(void **state) {
    (void)state;
    test_need_rocm7();
    test_make_library("rocm/lib/libamd_smi.so.27", smi_27, "");
    expect(0, "", "cp -L " STAND_IN "/lib/libamdhip64.so rocm/lib");
    setenv("ROCM_PATH", test_path("rocm"), 1);
    assert_conditions("CLOCK=1900", "{\"clock_mhz\":1900,\"memory_clock_mhz\":1300,\"temperature_c\":51,"
                                    "\"power_w\":420,\"power_limit_w\":750,\"processes\":1}");
    /* Asleep. */
    assert_conditions("CLOCK=132", "{\"memory_clock_mhz\":1300,\"temperature_c\":51,"
                                   "\"power_w\":420,\"power_limit_w\":750,\"processes\":1}");
    expect(
        0, "",
        "names() { nm -D --defined-only --without-symbol-versions \"$1\" | awk '$2 == \"T\" { print $3 }' | sort; } && "
        "names \"$ROCKE_TEST_ROCM7\"/lib/*-gnu/libamd_smi.so >real && ! names rocm/lib/libamd_smi.so.27 | "
        "comm -13 real - | grep .");
}

/* As NVML tells it, and then as AMD SMI does, of a card with a limit of 750 W. */
static void only_what_we_did_not_cause_is_a_disturbance(void **state) {
    (void)state;
    static const struct {
        int clock_mhz, throttle, power_w, processes;
        bool disturbed;
    } rows[] = {{1950, 0, 200, 1, false}, {1400, RK_THROTTLE_POWER, 200, 1, false},
                {1400, 0, 700, 1, true},  {1980, RK_THROTTLE_HEAT, 200, 1, true},
                {1980, 0, 200, 2, true},  {1950, -1, 200, 1, false},
                {1400, -1, 200, 1, true}, {1400, -1, 600, 1, false},
                {1400, -1, -1, 1, false}, {-1, -1, 200, -1, false}};
    for (int row = 0; row < RK_COUNT(rows); row++) {
        const struct rk_conditions before = {.clock_mhz = 1980,
                                             .power_w = 200,
                                             .power_limit_w = 750,
                                             .throttle = rows[row].throttle < 0 ? -1 : 0,
                                             .processes = 1};
        struct rk_conditions after = before;
        after.clock_mhz = rows[row].clock_mhz;
        after.throttle = rows[row].throttle;
        after.power_w = rows[row].power_w;
        after.processes = rows[row].processes;
        assert_int_equal(rk_conditions_disturbed(&before, &after), rows[row].disturbed);
    }
    const struct rk_conditions unknown = rk_monitor_read(NULL);
    assert_false(rk_conditions_disturbed(&unknown, &unknown));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_smi_of_rocm_6_is_read),
        cmocka_unit_test(the_newest_smi_is_read_as_its_header_says),
        cmocka_unit_test(only_what_we_did_not_cause_is_a_disturbance),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

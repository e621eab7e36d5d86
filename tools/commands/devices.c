/* rocke-tune devices: what there is to tune on, and why anything cannot be used. */
#include "core/device/device.h"
#include "tools/columns.h"
#include "tools/command.h"
#include "tuner/compile/compile.h"
#include "tuner/system/monitor.h"

#include <rocke/target.h>
#include <string.h>

enum { MAX_DEVICES = 257 };

struct settings {
    bool check;
};

static const struct command_option options[] = {
    {"check", OPTION_FLAG, AT(check), NULL,
     "List nothing; exit 3, saying why, if the default device is an unusable GPU."},
    {0},
};

/* A device can be tuned on if it opens and there is a compiler for it. */
static bool find_compiler(const struct rk_device_info *device, char compiler[RK_COMPILER_TEXT], rocke_error *error) {
    if (!device->target.arch)
        *error = device->unusable;
    return device->target.arch && rk_compiler_identity(device->target.arch, compiler, error);
}

static int check_default(bool json, rocke_error *error) {
    struct rk_device_info device;
    char compiler[RK_COMPILER_TEXT];
    (void)rk_device_describe(NULL, NULL, &device, NULL);
    if (strcmp(device.id, "cpu") != 0 && !find_compiler(&device, compiler, error)) {
        rk_error_prefix(error, "%s", device.id);
        return EXIT_UNAVAILABLE;
    }
    return json ? command_print_json(json_pack("{ss}", "id", device.id), EXIT_FINE, error) : EXIT_FINE;
}

/* Null for text that is empty, or that a runtime gave and is not UTF-8. */
static json_t *text_or_null(const char *text) {
    json_t *string = *text ? json_string(text) : NULL;
    return string ? string : json_null();
}

static json_t *device_to_json(const struct rk_device_info *device, bool is_default) {
    char base[sizeof device->target_id], target[sizeof device->target_id], compiler[RK_COMPILER_TEXT];
    rocke_error problem = {0};
    bool usable = find_compiler(device, compiler, &problem);
    rocke_base_arch(device->target_id, base, sizeof base);
    rocke_compiler_target(device->target_id, target, sizeof target);
    struct rk_monitor *monitor = rk_monitor_open(device);
    struct rk_conditions conditions = rk_monitor_read(monitor);
    rk_monitor_close(monitor);
    return json_pack(
        "{ss so so so so so so so sI sI so so so so sb sb so}", "id", device->id, "name", text_or_null(device->name),
        "target_id", text_or_null(device->target_id), "base_arch", text_or_null(base), "compiler_target",
        text_or_null(target), "table_arch", text_or_null(device->target.arch ? device->target.arch->name : ""),
        "asic_revision", device->asic_revision < 0 ? json_null() : json_integer(device->asic_revision), "units",
        device->target.units > 0 ? json_integer(device->target.units) : json_null(), "memory_bytes",
        (json_int_t)device->memory_bytes, "last_level_cache_bytes", (json_int_t)device->last_level_cache_bytes,
        "pci_address", text_or_null(device->pci_address), "runtime", text_or_null(device->runtime_version), "compiler",
        text_or_null(usable ? compiler : ""), "conditions", rk_conditions_to_json(&conditions), "default", is_default,
        "usable", usable, "reason", text_or_null(usable ? "" : problem.message));
}

static const char *or_dash(const char *text) {
    return *text ? text : "-";
}

static void print_devices(const struct rk_device_info *devices, int count, const char *default_id) {
    struct rk_text cells = {0}, notes = {0};
    rk_text_printf(&cells, "device\tname\ttarget\tunits\tmemory\truntime\tcompiler\n");
    for (const struct rk_device_info *device = devices; device < devices + count; device++) {
        char compiler[RK_COMPILER_TEXT];
        rocke_error problem;
        bool usable = find_compiler(device, compiler, &problem);
        rk_text_printf(&cells, "%s%s\t%s\t%s\t%d\t%.0f GiB\t%s\t%s\n", device->id,
                       strcmp(device->id, default_id) == 0 ? " (default)" : "", or_dash(device->name),
                       or_dash(device->target_id), device->target.units, (double)device->memory_bytes / (1 << 30),
                       or_dash(device->runtime_version), usable ? compiler : "-");
        if (!usable)
            rk_text_printf(&notes, "%s cannot be tuned on: %s\n", device->id, problem.message);
    }
    for (enum rk_vendor vendor = RK_AMD; vendor <= RK_NVIDIA; vendor++) {
        rocke_error absence;
        if (rk_device_count(vendor, &absence) == 0 && absence.status == ROCKE_UNAVAILABLE)
            rk_text_printf(&notes, "No %s GPU: %s\n", vendor == RK_AMD ? "AMD" : "NVIDIA", absence.message);
    }
    columns_print(stdout, &cells, "lllrr");
    if (notes.data)
        printf("\n%s", notes.data);
    rk_text_free(&notes);
}

/* A line for each run of archs that have the same compiler, or the same reason for none. */
static void print_compilers(void) {
    struct rk_text cells = {0};
    rocke_error previous = {0};
    puts("\nCompilers, which --gpu-targets uses without a GPU:");
    for (int index = 0; index < rk_arch_count(); index++) {
        const struct rk_arch *arch = rk_arch_at(index);
        char compiler[RK_COMPILER_TEXT];
        rocke_error answer;
        if (arch->vendor == RK_CPU)
            continue;
        if (rk_compiler_identity(arch, compiler, &answer))
            rk_error_set(&answer, ROCKE_OK, "%s", compiler);
        if (cells.length && strcmp(answer.message, previous.message) != 0)
            rk_text_printf(&cells, "\t%s\n", previous.message);
        rk_text_printf(&cells, " %s", arch->name);
        previous = answer;
    }
    rk_text_printf(&cells, "\t%s\n", previous.message);
    columns_print(stdout, &cells, "");
}

static int run(const struct invocation *invocation, rocke_error *error) {
    if (((const struct settings *)invocation->settings)->check)
        return check_default(invocation->json, error);
    static struct rk_device_info devices[MAX_DEVICES];
    struct rk_device_info preferred;
    int count = rk_device_list(devices, MAX_DEVICES);
    (void)rk_device_describe(NULL, NULL, &preferred, NULL);
    if (!invocation->json) {
        print_devices(devices, count, preferred.id);
        print_compilers();
        return EXIT_FINE;
    }
    json_t *list = json_array();
    for (int index = 0; index < count; index++)
        json_array_append_new(list, device_to_json(&devices[index], strcmp(devices[index].id, preferred.id) == 0));
    return command_print_json(list, EXIT_FINE, error);
}

const struct command devices_command = {
    .name = "devices",
    .summary = "Lists devices and compilers, and says why any cannot be used.",
    .example = "rocke-tune devices --json",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

/* Reads each function's resources from the metadata, works out how many workgroups share a unit, and has the main
 * loop modelled. */
#include "tuner/inspect/inspect.h"

#include "core/base/numbers.h"
#include "core/base/spelling.h"
#include "core/record.h"
#include "tuner/compile/compiler.h"
#include "tuner/compile/metadata.h"
#include "tuner/inspect/disassemble.h"
#include "tuner/inspect/main_loop.h"
#include "tuner/inspect/symbols.h"

#include <elf.h>
#include <rocke/target.h>
#include <stdlib.h>

/* Where the functions come from: a code object, or a listing. */
struct subject {
    const struct rk_inspect_options *options;
    struct rk_inspection *inspection;
    struct rk_text bytes;
    bool is_listing;
    struct rk_listing listing;
    json_t *metadata; /* NULL for a listing without any. */
};

/* What the host adds to a function. All zero where that is unknown, as for a file. */
struct launch {
    int threads, lds_bytes;
    int64_t workgroups_per_unit; /* That the grid has for the busiest unit. */
};

static const json_t *kernels_of(const struct subject *subject) {
    return json_object_get(subject->metadata, "amdhsa.kernels");
}

static const char *name_of(const json_t *kernel) {
    return rk_json_text(kernel, ".name", "");
}

static const json_t *find_kernel(const struct subject *subject, const char *name, rocke_error *error) {
    struct rk_spelling spelling = {.word = name};
    size_t index;
    const json_t *kernel;
    json_array_foreach(kernels_of(subject), index, kernel) {
        if (strcmp(name_of(kernel), name) == 0)
            return kernel;
        rk_spelling_offer(&spelling, name_of(kernel));
    }
    rk_spelling_refuse(&spelling, "function", error);
    return NULL;
}

/* The label of its code, which is that of its descriptor without ".kd". Hand-written metadata may have another name. */
static char *label_of(const json_t *kernel) {
    const char *symbol = rk_json_text(kernel, ".symbol", ""), *suffix = strrchr(symbol, '.');
    return suffix && strcmp(suffix, ".kd") == 0 ? strndup(symbol, (size_t)(suffix - symbol)) : strdup(name_of(kernel));
}

/* A compiler states only the largest workgroup, which is the arch's own limit unless the source gives a bound. */
static int threads_of(const json_t *kernel, struct rk_function_report *report) {
    enum { MOST_THREADS = 1024 };
    const json_t *required = json_object_get(kernel, ".reqd_workgroup_size");
    double product = 1;
    for (size_t axis = 0; axis < 3; axis++)
        product *= json_number_value(json_array_get(required, axis));
    if (product >= 1 && product <= MOST_THREADS)
        return (int)product;
    const json_int_t bound = json_integer_value(json_object_get(kernel, ".max_flat_workgroup_size"));
    if (bound < 1 || bound >= MOST_THREADS)
        return 0;
    rk_text_printf(&report->notes,
                   "A workgroup is taken to be as large as the kernel allows; --waves overrides that.\n");
    return (int)bound;
}

/* The hardware allocates registers by the kernel's descriptor. Hand-written metadata may leave out the AGPRs. */
static void check_registers(const struct subject *subject, const json_t *kernel, int granule,
                            struct rk_function_report *report) {
    enum { RSRC1_OFFSET = 48, GRANULES_MASK = 63 };
    struct rk_symbol_bytes descriptor;
    if (subject->is_listing ||
        !rk_symbol_find(&subject->bytes, rk_json_text(kernel, ".symbol", ""), &descriptor, NULL) ||
        descriptor.length <= RSRC1_OFFSET)
        return;
    const int allocated = ((descriptor.bytes[RSRC1_OFFSET] & GRANULES_MASK) + 1) * granule;
    if (allocated - granule > report->resources.registers) {
        rk_text_printf(&report->notes, "The registers are those of its descriptor; its metadata says %d.\n",
                       report->resources.registers);
        report->resources.registers = allocated;
    }
}

static void limit_workgroups(struct rk_function_report *report, int64_t most, const char *limit) {
    if (!report->workgroups_limit || most < report->workgroups) {
        report->workgroups = (int)most;
        report->workgroups_limit = limit;
    }
}

static bool count_workgroups(const struct rk_machine *machine, const struct launch *launch,
                             struct rk_function_report *report, rocke_error *error) {
    const struct rk_arch *arch = machine->arch;
    const struct rk_resources *needs = &report->resources;
    const int64_t simds = rk_arch_fact(arch, "simds"), simd_registers = arch->unit_vgprs / simds / arch->wave;
    const int64_t registers = rk_round_up(rk_max(needs->registers, 1), machine->register_granule);
    limit_workgroups(report, simd_registers / registers * simds / report->waves, "registers");
    if (needs->lds_bytes)
        limit_workgroups(report, arch->unit_lds_bytes / rk_round_up(needs->lds_bytes, machine->lds_granule), "LDS");
    limit_workgroups(report, arch->unit_waves / report->waves, "waves");
    if (launch->workgroups_per_unit)
        limit_workgroups(report, launch->workgroups_per_unit, "grid");
    if (!report->workgroups)
        return rk_fail(error, ROCKE_REJECTED, "a workgroup of %d waves needs more %s than a compute unit has",
                       report->waves, report->workgroups_limit);
    /* Without the launch, dynamic LDS is unknown. A kernel with no static LDS has all of it that way, as Triton's do.
     */
    if (!launch->threads && report->workgroups > 1 && needs->lds_bytes) {
        rk_text_printf(&report->notes, "The launch is taken to add no LDS; --workgroups overrides that.\n");
    } else if (!launch->threads && report->workgroups > 1) {
        report->workgroups = 0;
        report->workgroups_limit = NULL;
    }
    return true;
}

/* A function of a listing ends with the last instruction that its branches can reach. */
static bool find_range(const struct subject *subject, const char *label, struct rk_code_range *range,
                       rocke_error *error) {
    const struct rk_listing *listing = &subject->listing;
    *range = (struct rk_code_range){listing->code.items, 0, listing->code.count};
    if (label && (range->first = rk_listing_label(listing, label)) == RK_NO_INSTRUCTION)
        return rk_fail(error, ROCKE_BAD_INPUT, "the listing has no code under that label");
    for (size_t index = range->first, furthest = index; label && index < range->end; index++) {
        const struct rk_instruction *instruction = &range->code[index];
        if (instruction->target != RK_NO_INSTRUCTION && instruction->target > furthest)
            furthest = instruction->target;
        if (index >= furthest && (instruction->flow == RK_FLOW_ENDS || instruction->flow == RK_FLOW_TARGET))
            range->end = index + 1;
    }
    return true;
}

/* `label` is NULL for a whole listing. */
static bool model_function(const struct subject *subject, const struct rk_machine *machine, const char *label,
                           struct rk_function_report *report, rocke_error *error) {
    struct rk_text text = {0};
    struct rk_listing listing = {0};
    struct rk_code_range range;
    bool fine = subject->is_listing ? find_range(subject, label, &range, error)
                                    : rk_disassemble(&subject->bytes, label, machine->arch, &text, error) &&
                                          rk_listing_parse(rk_text_string(&text), &listing, error);
    if (!subject->is_listing)
        range = (struct rk_code_range){listing.code.items, 0, listing.code.count};
    fine = fine && rk_main_loop_model(machine, range, subject->options, report, error);
    rk_listing_free(&listing);
    rk_text_free(&text);
    return fine;
}

static struct rk_function_report *add_report(struct rk_inspection *inspection, const char *name, rocke_error *error) {
    struct rk_function_report *report = rk_array_add(&inspection->functions);
    if (report && (report->name = strdup(name)))
        return report;
    (void)rk_out_of_memory(error);
    return NULL;
}

/* `kernel` is its metadata, or NULL. What goes wrong with this function alone is its report's failure. */
static bool add_function(const struct subject *subject, const json_t *kernel, const struct launch *launch,
                         rocke_error *error) {
    const struct rk_inspect_options *options = subject->options;
    const struct rk_arch *arch = subject->inspection->arch;
    const char *name = kernel ? name_of(kernel) : options->function ? options->function : "listing";
    struct rk_function_report *report = add_report(subject->inspection, name, error);
    if (!report)
        return false;
    report->has_resources = kernel;
    report->resources = rk_metadata_resources(kernel);
    report->resources.lds_bytes += launch->lds_bytes;
    report->waves = options->waves
                        ? options->waves
                        : (int)rk_ceil_div(launch->threads ? launch->threads : threads_of(kernel, report), arch->wave);
    const struct rk_machine *machine = rk_machine_of(arch);
    if (!machine)
        return true;
    check_registers(subject, kernel, machine->register_granule, report);
    if (options->workgroups)
        limit_workgroups(report, options->workgroups, "given");
    else if (kernel && report->waves && !count_workgroups(machine, launch, report, &report->failure))
        return true;
    char *label = kernel ? label_of(kernel) : NULL;
    if (kernel && !label)
        return rk_out_of_memory(error);
    model_function(subject, machine, label ? label : options->function, report, &report->failure);
    free(label);
    return true;
}

static void free_subject(struct subject *subject) {
    rk_text_free(&subject->bytes);
    rk_listing_free(&subject->listing);
    json_decref(subject->metadata);
}

/* The largest of a function's launches. All zero if it has none. */
static struct launch launch_of(const struct rk_schedule *schedule, int function, int units) {
    struct launch launch = {0};
    for (const struct rk_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++) {
        const int64_t per_unit = rk_ceil_div((int64_t)step->grid[0] * step->grid[1] * step->grid[2], units);
        if (step->function == function && per_unit >= launch.workgroups_per_unit)
            launch = (struct launch){(int)(step->block[0] * step->block[1] * step->block[2]), (int)step->shared_bytes,
                                     per_unit};
    }
    return launch;
}

static bool add_launched(struct subject *subject, const struct rk_kernel *kernel, const struct rk_schedule *schedule,
                         int units, rocke_error *error) {
    const char *wanted = subject->options->function;
    struct rk_spelling spelling = {.word = wanted};
    for (int function = 0; function < RK_MAX_FUNCTIONS; function++) {
        const struct launch launch = launch_of(schedule, function, units);
        if (launch.threads && wanted && strcmp(wanted, kernel->functions[function]) != 0) {
            rk_spelling_offer(&spelling, kernel->functions[function]);
        } else if (launch.threads) {
            const json_t *metadata = find_kernel(subject, kernel->functions[function], error);
            if (!metadata || !add_function(subject, metadata, &launch, error))
                return false;
        }
    }
    return subject->inspection->functions.count || !wanted || rk_spelling_refuse(&spelling, "function", error);
}

/* The cache keeps only the most that any function needs, from NVRTC's report. */
static bool add_nvidia_summary(struct rk_inspection *inspection, const struct rk_kernel *kernel,
                               const struct rk_schedule *schedule, rocke_error *error) {
    const struct rk_step *largest = schedule->steps;
    for (const struct rk_step *step = largest; step < schedule->steps + schedule->step_count; step++)
        largest = step->shared_bytes > largest->shared_bytes ? step : largest;
    struct rk_function_report *report = add_report(inspection, kernel->functions[largest->function], error);
    if (!report)
        return false;
    const struct launch launch = launch_of(schedule, largest->function, 1);
    report->has_resources = true;
    report->resources = inspection->object.resources;
    report->resources.lds_bytes += launch.lds_bytes;
    report->waves = (int)rk_ceil_div(launch.threads, inspection->arch->wave);
    rk_text_printf(&report->notes,
                   "The figures are the most of any function in the code object. Spills are in bytes.\n");
    return true;
}

bool rk_inspect_config(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                       const struct rk_inspect_options *options, struct rk_inspection *inspection, rocke_error *error) {
    *inspection = (struct rk_inspection){.arch = target->arch};
    if (target->arch->vendor == RK_CPU)
        return rk_fail(error, ROCKE_UNAVAILABLE, "%s is a CPU, whose compiler reports no registers or spills",
                       target->arch->name);
    struct rk_schedule schedule;
    if (!rk_describe(problem, config, target, NULL, &schedule, error) ||
        !rk_compile(problem, config, target->arch, &inspection->object, error))
        return false;
    if (target->arch->vendor == RK_NVIDIA)
        return add_nvidia_summary(inspection, config->kernel, &schedule, error);
    struct subject subject = {.options = options, .inspection = inspection};
    const bool fine = rk_object_read(&inspection->object, &subject.bytes, error) &&
                      (subject.metadata = rk_metadata_read(subject.bytes.data, subject.bytes.length, error)) &&
                      add_launched(&subject, config->kernel, &schedule, target->units, error);
    free_subject(&subject);
    return fine;
}

static bool has_amd_code(const struct rk_listing *listing) {
    for (size_t index = 0; index < listing->code.count; index++)
        if (rk_starts_with(listing->code.items[index].name, "s_"))
            return true;
    return false;
}

static bool parse_file(struct subject *subject, rocke_error *error) {
    const char *data = rk_text_string(&subject->bytes);
    if (rk_starts_with(data, ELFMAG))
        return (subject->metadata = rk_metadata_read(data, subject->bytes.length, error));
    if (rk_starts_with(data, "__CLANG_OFFLOAD_BUNDLE__") || rk_starts_with(data, "CCOB"))
        return rk_fail(error, ROCKE_BAD_INPUT,
                       "this is an offload bundle; clang-offload-bundler --unbundle gives its code objects");
    if (strlen(data) != subject->bytes.length)
        return rk_fail(error, ROCKE_BAD_INPUT, "neither a code object nor a listing in ASCII or UTF-8");
    subject->is_listing = true;
    if (!rk_listing_parse(data, &subject->listing, error))
        return false;
    subject->metadata = json_incref(subject->listing.metadata);
    return has_amd_code(&subject->listing) || rk_fail(error, ROCKE_BAD_INPUT, "it has no AMD instructions");
}

/* Hand-written metadata often names no target. NULL for an arch without a model. */
static const char *arch_in_header(const struct rk_text *image) {
    Elf64_Ehdr header;
    memcpy(&header, image->data, sizeof header);
    for (int index = 0; index < rk_arch_count(); index++) {
        const struct rk_machine *machine = rk_machine_of(rk_arch_at(index));
        if (machine && machine->elf_machine == (uint8_t)header.e_flags)
            return machine->arch->name;
    }
    return NULL;
}

static bool settle_arch(const struct subject *subject, rocke_error *error) {
    const struct rk_arch **arch = &subject->inspection->arch;
    const char *target = rk_json_text(subject->metadata, "amdhsa.target",
                                      subject->is_listing ? subject->listing.target : arch_in_header(&subject->bytes));
    if (!target)
        return *arch || rk_fail(error, ROCKE_BAD_INPUT, "it does not name its arch; give --gpu-targets");
    char name[RK_TARGET_TEXT];
    rocke_arch_from_isa(target, name, sizeof name);
    if (*arch && strcmp((*arch)->name, name) != 0)
        return rk_fail(error, ROCKE_BAD_INPUT, "it is for %s, not %s", name, (*arch)->name);
    return (*arch = rk_arch_find(name)) || rk_fail(error, ROCKE_UNAVAILABLE, "the catalog lacks its arch, %s", name);
}

static bool add_all(const struct subject *subject, rocke_error *error) {
    const struct launch unknown = {0};
    const json_t *kernel;
    size_t index;
    if (!json_array_size(kernels_of(subject)))
        return subject->is_listing ? add_function(subject, NULL, &unknown, error)
                                   : rk_fail(error, ROCKE_BAD_INPUT, "it has no kernels");
    if (subject->options->function)
        return (kernel = find_kernel(subject, subject->options->function, error)) &&
               add_function(subject, kernel, &unknown, error);
    json_array_foreach(kernels_of(subject), index, kernel) {
        if (!add_function(subject, kernel, &unknown, error))
            return false;
    }
    return true;
}

bool rk_inspect_file(const char *path, const struct rk_arch *arch, const struct rk_inspect_options *options,
                     struct rk_inspection *inspection, rocke_error *error) {
    *inspection = (struct rk_inspection){.arch = arch};
    struct subject subject = {.options = options, .inspection = inspection};
    const bool fine = rk_file_read(path, RK_OBJECT_LIMIT, &subject.bytes, error) &&
                      ((parse_file(&subject, error) && settle_arch(&subject, error) && add_all(&subject, error)) ||
                       rk_fail_in(error, "%s", path));
    free_subject(&subject);
    return fine;
}

void rk_inspection_free(struct rk_inspection *inspection) {
    for (size_t index = 0; index < inspection->functions.count; index++) {
        struct rk_function_report *report = &inspection->functions.items[index];
        free(report->name);
        rk_text_free(&report->listing);
        rk_text_free(&report->notes);
    }
    free(inspection->functions.items);
    *inspection = (struct rk_inspection){0};
}

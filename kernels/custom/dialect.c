/* What stands before a user's source: the vendor's dialect, and the macros that come from the definition. */
#include "core/base/embedded.h"
#include "core/base/numbers.h"
#include "kernels/custom/definition.h"
#include "kernels/source.h"

#include <string.h>

static const char fp16_mark[] = "#define RK_FP16";

static void define_choices(const struct rk_field *fields, int count, struct rk_text *source) {
    for (const struct rk_field *field = fields; field < fields + count; field++)
        for (int index = 0; field->choices && field->choices != rk_dtype_names && field->choices[index]; index++)
            rk_source_define(source, field->name, "_", field->choices[index], index);
}

static void define_cpu_entry(const struct custom_family *custom, const char *function, struct rk_text *source) {
    rk_text_printf(source, "#define RK_AFTER_SOURCE RK_CPU_ENTRY(" CUSTOM_CPU_ENTRY ", %d, %s(", custom->argument_bytes,
                   function);
    for (int index = 0; index < custom->argument_count; index++) {
        const struct custom_type *type = custom->arguments[index].type;
        rk_text_printf(source, "%sRK_ARGUMENT(%s, %d)", index ? ", " : "", type ? type->c_name : "void *",
                       custom->arguments[index].offset);
    }
    rk_text_printf(source, "))\n");
}

/* A GPU launch does not check types, so a mistake in "arguments" is made a compile error. */
static void define_gpu_check(const struct custom_family *custom, const char *function, struct rk_text *source) {
    rk_text_printf(source, "%s#define RK_AFTER_SOURCE RK_CHECK_ARGUMENTS(%s",
                   rk_embedded("kernels/custom/dialect/gpu.h"), function);
    for (int index = 0; index < custom->argument_count; index++) {
        const struct custom_type *type = custom->arguments[index].type;
        rk_text_printf(source, ", rk_kind<%s>::value", type ? type->c_name : "void *");
    }
    rk_text_printf(source, ")\n");
}

void custom_mark_fp16(struct custom_kernel *part) {
    static const char *const phrases[] = {"#include <hip/hip_fp16.h>", "#include \"hip/hip_fp16.h\"",
                                          "#include <hip_fp16.h>"};
    for (int index = 0; part->text[RK_AMD].data && index < RK_COUNT(phrases); index++)
        for (char *at = part->text[RK_AMD].data; (at = strstr(at, phrases[index]));) {
            memset(at, ' ', strlen(phrases[index]));
            memcpy(at, fp16_mark, sizeof fp16_mark - 1);
        }
}

void custom_define(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                   struct rk_text *source) {
    const struct custom_family *custom = custom_of(problem);
    const struct rk_kernel *kernel = config->kernel;
    int parameter_count = custom->tuned.kernel.parameter_count;
    for (int index = 0; kernel == &custom->reference.kernel && index < parameter_count; index++)
        rk_source_define_field(source, &custom->parameters[index], custom->reference_values[index]);
    define_choices(custom->fields, custom->family.field_count, source);
    define_choices(custom->parameters, parameter_count, source);
    if (arch->vendor == RK_CPU) {
        rk_text_printf(source, "%s%s", rk_embedded("core/shared/cpu_task.h"),
                       rk_embedded("kernels/custom/dialect/cpu.h"));
        define_cpu_entry(custom, kernel->name, source);
        return;
    }
    const char *text = kernel->text[arch->vendor];
    rk_text_printf(source, "#define RK_HAS_LINKAGE %d\n", strstr(text, "extern \"C\"") != NULL);
    if (arch->vendor == RK_AMD)
        rk_text_printf(source, "%s%s%s", rk_embedded("kernels/custom/dialect/amd.h"),
                       rk_embedded("kernels/custom/dialect/amd_math.h"),
                       strstr(text, fp16_mark) ? rk_embedded("kernels/custom/dialect/amd_fp16.h") : "");
    define_gpu_check(custom, kernel->name, source);
}

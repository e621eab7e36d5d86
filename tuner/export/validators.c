/* Gets PyTorch's validators, and reads the three that say whether a table suits it. */
#include "tuner/export/validators.h"

#include "core/base/files.h"

#include <stdlib.h>

enum { MOST_FILE_BYTES = 64 << 20 };

static bool ask_python(struct rk_text *text, rocke_error *error) {
    /* Nothing is imported from the working directory, and an exception takes one line. */
    static const char command[] =
        "python3 -c 'import sys\n"
        "sys.path = list(filter(None, sys.path))\n"
        "sys.excepthook = lambda kind, value, trace: print(kind.__name__ + \":\", str(value).split(\"\\n\")[0])\n"
        "import torch\n"
        "for pair in torch.cuda.tunable.get_validators():\n"
        "    print(\"Validator\", *pair, sep=\",\")' 2>&1 </dev/null";
    FILE *python = popen(command, "re"); /* NOLINT(bugprone-command-processor): the command is a constant. */
    char line[512] = "";
    while (python && fgets(line, sizeof line, python))
        rk_text_printf(text, "%s", line);
    return (python && pclose(python) == 0) ||
           rk_fail(error, ROCKE_UNAVAILABLE,
                   "a TunableOp file must open with the validators of the PyTorch that reads it, and python3 could "
                   "not give them (%.*s). Activate that PyTorch's environment, or name a results file that it wrote "
                   "with --validators",
                   (int)strcspn(line, "\n"), line);
}

/* The whole number at `text`, and through `end` what follows it; -1 if there is none. */
static int number_at(const char *text, char **end) {
    size_t digits = strspn(text, "0123456789");
    long number = strtol(text, end, 10);
    return digits >= 1 && digits <= 7 ? (int)number : -1;
}

/* Values look like "2.9.1", "100201-5b515cf1" and "gfx942:sramecc+:xnack-". One that does not stays unset. */
static void read_validator(const char *name, const char *value, struct rk_validators *validators) {
    char *rest;
    int number = number_at(value, &rest);
    if (strcmp(name, "PT_VERSION") == 0 && number >= 0 && *rest == '.') {
        int minor = number_at(rest + 1, &rest);
        validators->release = minor < 0 ? 0 : 100 * number + minor;
    } else if (strcmp(name, "HIPBLASLT_VERSION") == 0 && number >= 0 && *rest == '-') {
        rk_hipblaslt_build(number, rest + 1, &validators->built);
    } else if (strcmp(name, "GCN_ARCH_NAME") == 0) {
        snprintf(validators->arch, sizeof validators->arch, "%.*s", (int)strcspn(value, ":"), value);
    }
}

static bool parse(char *text, struct rk_validators *validators, rocke_error *error) {
    for (char *line; (line = strsep(&text, "\r\n"));) {
        const char *kind = strsep(&line, ","), *name = strsep(&line, ","), *value = strsep(&line, ",");
        if (strcmp(kind, "Validator") != 0 || !value)
            continue;
        rk_text_printf(&validators->lines, "Validator,%s,%s\n", name, value);
        read_validator(name, value, validators);
    }
    const char *missing = !validators->release        ? "PT_VERSION"
                          : !*validators->built.build ? "HIPBLASLT_VERSION"
                          : !*validators->arch        ? "GCN_ARCH_NAME"
                                                      : NULL;
    if (validators->lines.failed)
        return rk_out_of_memory(error);
    return !missing || rk_fail(error, ROCKE_BAD_INPUT,
                               "no validator gives %s as PyTorch 2.7 or later does, when built for ROCm", missing);
}

bool rk_validators_read(const char *path, struct rk_validators *validators, rocke_error *error) {
    struct rk_text text = {0};
    *validators = (struct rk_validators){0};
    bool read = path ? rk_file_read(path, MOST_FILE_BYTES, &text, error) : ask_python(&text, error);
    rk_text_append(&text, "\n", 1);
    read = read && (!text.failed || rk_out_of_memory(error)) &&
           (parse((char *)rk_skip_byte_order_mark(text.data), validators, error) ||
            rk_fail_in(error, "%s", path ? path : "python3's PyTorch"));
    rk_text_free(&text);
    return read;
}

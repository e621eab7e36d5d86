/* rocke-tune compare: the CI gate over two bench files. */
#include "tuner/bench/compare.h"
#include "tools/columns.h"
#include "tools/command.h"
#include "tools/output.h"

struct settings {
    const char *markdown, *junit;
    double threshold;
};

static bool write_form(const struct invocation *invocation, const struct rk_comparison *comparison, const char *path,
                       void (*form)(const struct rk_comparison *, struct rk_text *), rocke_error *error) {
    if (!path)
        return true;
    struct rk_text text = {0};
    form(comparison, &text);
    return output_write(path, &text, &invocation->operands, error);
}

static bool print_table(const struct rk_comparison *comparison, rocke_error *error) {
    struct rk_text summary = {0}, cells = {0};
    rk_comparison_to_cells(comparison, &summary, &cells);
    bool made = !summary.failed && !cells.failed;
    if (made) {
        columns_print(stdout, &cells, "llrrrr");
        printf("\n%s\n", summary.data);
    }
    rk_text_free(&summary);
    rk_text_free(&cells);
    return made || rk_out_of_memory(error);
}

static int present(const struct invocation *invocation, const struct rk_comparison *comparison, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    if (!write_form(invocation, comparison, settings->markdown, rk_comparison_to_markdown, error) ||
        !write_form(invocation, comparison, settings->junit, rk_comparison_to_junit, error))
        return command_failed(error);
    *error = comparison->refusal;
    int code = rk_comparison_failures(comparison)   ? EXIT_FOUND
               : error->status || comparison->doubt ? EXIT_UNAVAILABLE
                                                    : EXIT_FINE;
    if (invocation->json)
        return command_print_json(rk_comparison_to_json(comparison), code, error);
    return error->status || print_table(comparison, error) ? code : command_failed(error);
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const struct settings *settings = invocation->settings;
    double threshold = settings->threshold > 0 ? settings->threshold / 100 : RK_DEFAULT_THRESHOLD;
    struct rk_bench base = {0}, latest = {0};
    struct rk_comparison comparison = {0};
    bool compared = rk_bench_read(&base, invocation->operands.items[0], error) &&
                    rk_bench_read(&latest, invocation->operands.items[1], error) &&
                    rk_compare(&base, &latest, threshold, &comparison, error);
    int code = compared ? present(invocation, &comparison, error) : command_failed(error);
    rk_comparison_free(&comparison);
    rk_bench_free(&base);
    rk_bench_free(&latest);
    return code;
}

static const struct command_option options[] = {
    {"threshold", OPTION_NUMBER, AT(threshold), "PERCENT", "The least change that counts (default: 3)."},
    {"markdown", OPTION_TEXT, AT(markdown), "FILE", "Also write Markdown for a pull request."},
    {"junit", OPTION_TEXT, AT(junit), "FILE", "Also write JUnit XML."},
    {0},
};

const struct command compare_command = {
    .name = "compare",
    .operands = "BASE.json NEW.json",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "Judges two bench files; exit 1 on a regression, and 3 if they cannot tell.",
    .example = "rocke-tune compare base.json new.json --markdown summary.md",
    .options = options,
    .settings_bytes = sizeof(struct settings),
    .run = run,
};

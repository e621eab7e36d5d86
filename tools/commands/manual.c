/* rocke-tune manual: writes the man page or the Bash completion from the option tables. The build runs it. */
#include "tools/command.h"

#include <stdio.h>
#include <string.h>

/* Prints one line of text, escaped for roff. */
static void print_roff(const char *request, const char *text) {
    printf("%s\\&", request);
    for (; *text; text++) {
        if (*text == '-' || *text == '\\')
            fputs(*text == '-' ? "\\-" : "\\e", stdout);
        else
            putchar(*text);
    }
    putchar('\n');
}

static void print_section(const struct command *command) {
    char line[256];
    snprintf(line, sizeof line, "%s %s", command->name, command->operands ? command->operands : "");
    print_roff(".SS ", line);
    print_roff("", command->summary);
    for (const struct command_option *option = command->options; option && option->name; option++) {
        snprintf(line, sizeof line, "--%s %s", option->name, option->placeholder ? option->placeholder : "");
        print_roff(".TP\n.B ", line);
        print_roff("", option->help);
    }
    print_roff(".PP\nExample:\n.IP\n.EX\n", command->example);
    puts(".EE");
}

static void print_page(void) {
    puts(".TH ROCKE\\-TUNE 1 \"\" \"rocke\\-tune " RK_VERSION "\"\n"
         ".SH NAME\nrocke\\-tune \\- batch autotuner and benchmarking suite for GPU kernels\n"
         ".SH SYNOPSIS\n.B rocke\\-tune\n.RI [ COMMAND \"] [\" OPTION ]...\n"
         ".SH DESCRIPTION\nFinds the fastest correct kernel for each shape of a workload, and writes the choices to\n"
         "tables that librocke reads. Without a command it tunes.\n"
         ".PP\nEvery command takes\n.BR \\-\\-help ,\nand\n.B \\-\\-json\nto print one JSON value on standard output.\n"
         ".SH COMMANDS");
    for (int index = 0; commands[index]; index++)
        if (!commands[index]->hidden)
            print_section(commands[index]);
    puts(".SH EXIT STATUS\n0 fine; 1 a check found something; 2 bad usage or input; 3 cannot be done here.");
}

/* Prints the command's options, or only those that take a value. */
static void print_options(const struct command *command, bool valued) {
    for (const struct command_option *option = command->options; option && option->name; option++)
        if (!valued || option->kind != OPTION_FLAG)
            printf("--%s ", option->name);
}

static void print_case(const char *pattern, const struct command *command) {
    printf("    %s) options='", pattern);
    print_options(command, false);
    printf("' valued=' ");
    print_options(command, true);
    puts("' ;;");
}

static void print_completion(void) {
    puts(
        "# Bash completion for rocke-tune. Where nothing is offered, Bash completes file names.\n"
        "_rocke_tune() {\n    local word=${COMP_WORDS[COMP_CWORD]} options='' valued=''\n    case ${COMP_WORDS[1]} in");
    for (int index = 0; commands[index]; index++)
        if (!commands[index]->hidden)
            print_case(strcmp(commands[index]->name, "tune") == 0 ? "tune | -*" : commands[index]->name,
                       commands[index]);
    printf("    esac\n    COMPREPLY=()\n    if [[ $valued == *\" ${COMP_WORDS[COMP_CWORD - 1]} \"* ]]; then\n        "
           "return\n"
           "    elif [[ $word == -* ]]; then\n"
           "        mapfile -t COMPREPLY < <(compgen -W \"$options --json --help\" -- \"$word\")\n"
           "    elif ((COMP_CWORD == 1)); then\n        mapfile -t COMPREPLY < <(compgen -W '");
    for (int index = 0; commands[index]; index++)
        if (!commands[index]->hidden)
            printf("%s ", commands[index]->name);
    puts("' -- \"$word\")\n    fi\n}\ncomplete -o default -F _rocke_tune rocke-tune");
}

static int run(const struct invocation *invocation, rocke_error *error) {
    const char *kind = invocation->operands.items[0];
    if (strcmp(kind, "man") == 0) {
        print_page();
    } else if (strcmp(kind, "bash") == 0) {
        print_completion();
    } else {
        rk_error_set(error, ROCKE_BAD_INPUT, "unknown kind '%.64s'; the kinds are man and bash", kind);
        return command_failed(error);
    }
    return EXIT_FINE;
}

const struct command manual_command = {
    .name = "manual",
    .operands = "man|bash",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Prints the man page or the Bash completion.",
    .example = "rocke-tune manual man",
    .hidden = true,
    .run = run,
};

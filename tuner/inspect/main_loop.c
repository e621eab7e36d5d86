/* Finds the loop, decodes it, runs the model at each latency, and lists the loop with its stalls. */
#include "tuner/inspect/main_loop.h"

#include <stdlib.h>

const int rk_latencies[RK_LATENCIES] = {500, 800};

struct loop_body {
    const struct rk_instruction *code;
    struct rk_loop loop;
    struct rk_operation *operations;
    double *idle; /* For each operation, at the first latency. */
};

static const struct rk_instruction *instruction_at(const struct loop_body *body, size_t step) {
    return &body->code[body->loop.path.items[step]];
}

static bool decode(const struct rk_machine *machine, struct loop_body *body, struct rk_function_report *report,
                   rocke_error *error) {
    const char *first_slower = NULL;
    int slower = 0;
    for (size_t step = 0; step < body->loop.path.count; step++) {
        const struct rk_instruction *instruction = instruction_at(body, step);
        struct rk_operation *operation = &body->operations[step];
        if (!rk_machine_decode(machine, instruction, operation))
            return rk_fail(error, ROCKE_UNAVAILABLE, "the model of %s does not know '%.64s%s%.128s', at line %zu",
                           machine->arch->name, instruction->name, *instruction->operands ? " " : "",
                           instruction->operands, instruction->line);
        operation->jumps = rk_loop_jumps(&body->loop, body->code, step);
        report->counts[operation->kind]++;
        if (operation->is_slower && !slower++)
            first_slower = instruction->name;
    }
    report->instructions = (int)body->loop.path.count;
    if (slower)
        rk_text_printf(&report->notes,
                       "Instructions such as %s, of which the loop has %d, may take longer than modelled.\n",
                       first_slower, slower);
    return true;
}

static void note_path(const struct rk_loop *loop, struct rk_text *notes) {
    if (loop->choices > 1)
        rk_text_printf(notes, "%d loops multiply. All waves are taken to run number %d; --loop picks another.\n",
                       loop->choices, loop->number);
    if (loop->open_branches)
        rk_text_printf(notes,
                       "Conditional branches inside the loop (%d) are taken to fall through, unless that leaves it.\n",
                       loop->open_branches);
    if (loop->inner_loops)
        rk_text_printf(notes, "Loops inside the loop (%d) are taken to run once.\n", loop->inner_loops);
    if (!loop->loads)
        rk_text_printf(notes, "The loop loads nothing from global memory.\n");
}

static bool is_staggered(const struct rk_loop *loop, enum rk_stagger given, struct rk_function_report *report) {
    if (given != RK_STAGGER_DETECTED)
        return given == RK_STAGGER_ON;
    if (loop->is_staggered)
        rk_text_printf(&report->notes,
                       "Only some waves pass a barrier before the loop, so half of them are taken to run "
                       "one barrier behind (ping-pong); --no-stagger overrides that.\n");
    else if (report->waves >= 8 && report->counts[RK_OP_BARRIER] >= 4)
        rk_text_printf(&report->notes,
                       "All waves are taken to meet at the same barrier; --stagger models ping-pong.\n");
    return loop->is_staggered;
}

static bool model(const struct rk_machine *machine, const struct loop_body *body,
                  const struct rk_inspect_options *options, struct rk_function_report *report, rocke_error *error) {
    if (!report->waves || !report->workgroups)
        return rk_fail(error, ROCKE_BAD_INPUT, "the file does not say how many %s",
                       report->waves ? "workgroups share a compute unit; give --workgroups"
                                     : "waves a workgroup has; give --waves");
    if ((int64_t)report->waves * report->workgroups > RK_MAX_UNIT_WAVES)
        return rk_fail(error, ROCKE_BAD_INPUT, "%d workgroups of %d waves are more than the %d waves of a compute unit",
                       report->workgroups, report->waves, RK_MAX_UNIT_WAVES);
    report->is_staggered = is_staggered(&body->loop, options->stagger, report);
    if (report->is_staggered && (report->waves < 2 || !report->counts[RK_OP_BARRIER]))
        return rk_fail(error, ROCKE_BAD_INPUT, "staggered waves need a barrier in the loop, and two waves or more");
    for (int index = 0; index < RK_LATENCIES; index++) {
        const struct rk_scenario scenario = {report->waves, report->workgroups, report->is_staggered,
                                             rk_latencies[index], options->lds_conflicts ? options->lds_conflicts : 1};
        if (!rk_simulate(machine, body->operations, body->loop.path.count, &scenario, &report->uses[index],
                         index == 0 ? body->idle : NULL, error))
            return false;
    }
    return report->is_modelled = true;
}

static void list_heading(const struct rk_arch *arch, struct rk_function_report *report) {
    struct rk_text *text = &report->listing;
    if (report->is_modelled)
        rk_text_printf(
            text,
            "; Modelled with --waves %d --workgroups %d%s\n"
            "; A comment gives the cycles of an iteration that the matrix pipe idles there, at latency %d.\n",
            report->waves, report->workgroups, report->is_staggered ? " --stagger" : "", rk_latencies[0]);
    rk_text_printf(text, "\t.amdgcn_target \"amdgcn-amd-amdhsa--%s\"\n%s_loop:\n", arch->name, report->name);
}

/* Only the path is listed, so a branch that is taken goes to the next line, and the others lead out of the listing. */
static void list_path(const struct loop_body *body, struct rk_function_report *report) {
    enum { COMMENT_COLUMN = 80 };
    struct rk_text *text = &report->listing;
    for (size_t step = 0; step < body->loop.path.count; step++) {
        const struct rk_instruction *instruction = instruction_at(body, step);
        const bool is_last = step + 1 == body->loop.path.count, jumps = rk_loop_jumps(&body->loop, body->code, step);
        const size_t start = text->length;
        if (is_last)
            rk_text_printf(text, "\t%s %s_loop", instruction->name, report->name);
        else if (jumps)
            rk_text_printf(text, "\ts_branch %s_%zu", report->name, step);
        else
            rk_text_printf(text, "\t%s%s%s", instruction->name, *instruction->operands ? " " : "",
                           instruction->operands);
        const size_t width = text->length - start;
        if (report->is_modelled && body->idle[step] >= 0.5)
            rk_text_printf(text, "%*s ; idle %.0f", width < COMMENT_COLUMN ? (int)(COMMENT_COLUMN - width) : 0, "",
                           body->idle[step]);
        if (jumps && !is_last)
            rk_text_printf(text, "\n%s_%zu:", report->name, step);
        rk_text_printf(text, "\n");
    }
}

bool rk_main_loop_model(const struct rk_machine *machine, struct rk_code_range function,
                        const struct rk_inspect_options *options, struct rk_function_report *report,
                        rocke_error *error) {
    struct loop_body body = {.code = function.code};
    bool fine = rk_loop_find(function, options->loop, &body.loop, error);
    const size_t length = body.loop.path.count;
    if (fine && length) {
        note_path(&body.loop, &report->notes);
        fine = (body.operations = rk_allocate(length * sizeof *body.operations, error)) &&
               (body.idle = rk_allocate(length * sizeof *body.idle, error)) && decode(machine, &body, report, error) &&
               model(machine, &body, options, report, error);
        list_heading(machine->arch, report);
        list_path(&body, report);
    }
    free(body.loop.path.items);
    free(body.operations);
    free(body.idle);
    return fine && (!(report->listing.failed || report->notes.failed) || rk_out_of_memory(error));
}

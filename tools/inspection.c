/* Writes inspections as text and as JSON. */
#include "tools/inspection.h"

#include "tools/columns.h"
#include "tuner/text/json.h"

/* Stalls below this share of the cycles are not worth naming. */
#define LEAST_STALL 0.005

static void print_functions(const struct rk_inspection *inspection) {
    const bool has_model = rk_machine_of(inspection->arch);
    struct rk_text cells = {0};
    rk_text_printf(&cells, "\tfunction\tregisters\tLDS bytes\tspills\tscratch bytes\twaves%s\n",
                   has_model ? "\tworkgroups a CU" : "");
    for (size_t place = 0; place < inspection->functions.count; place++) {
        const struct rk_function_report *report = &inspection->functions.items[place];
        const struct rk_resources *needs = &report->resources;
        rk_text_printf(&cells, "\t%s", report->name);
        if (report->has_resources)
            rk_text_printf(&cells, "\t%d\t%d\t%d\t%d", needs->registers, needs->lds_bytes, needs->spills,
                           needs->scratch_bytes);
        else
            rk_text_printf(&cells, "\t?\t?\t?\t?");
        rk_text_printf(&cells, report->waves ? "\t%d" : "\t?", report->waves);
        if (has_model)
            rk_text_printf(&cells, report->workgroups_limit ? "\t%d (%s)" : "\t?", report->workgroups,
                           report->workgroups_limit);
        rk_text_printf(&cells, "\n");
    }
    columns_print(stdout, &cells, "llrrrrrl");
}

/* The three largest. */
static void add_stalls(struct rk_pipe_use use, struct rk_text *cells) {
    for (int place = 0; place < 3; place++) {
        enum rk_stall largest = 0;
        for (enum rk_stall cause = 0; cause < RK_STALLS; cause++)
            largest = use.stalls[cause] > use.stalls[largest] ? cause : largest;
        if (use.stalls[largest] >= LEAST_STALL)
            rk_text_printf(cells, "%s%s %.1f%%", place ? ", " : "", rk_stall_names[largest].words,
                           100 * use.stalls[largest]);
        else if (place == 0)
            rk_text_printf(cells, "nothing");
        use.stalls[largest] = 0;
    }
}

static void print_loop(const struct rk_function_report *report) {
    const int *counts = report->counts;
    printf("The main loop of %s has %d instructions: %d matrix, %d vector, %d LDS, %d memory, %d barrier.\n",
           report->name, report->instructions, counts[RK_OP_MATRIX], counts[RK_OP_VECTOR] + counts[RK_OP_PACKED],
           counts[RK_OP_LDS_READ] + counts[RK_OP_LDS_WRITE], counts[RK_OP_MEMORY], counts[RK_OP_BARRIER]);
    struct rk_text cells = {0};
    rk_text_printf(&cells, "\tmemory latency\tmatrix pipe busy (model)\tidle for\n");
    for (const struct rk_pipe_use *use = report->uses; use < report->uses + RK_LATENCIES; use++) {
        rk_text_printf(&cells, "\t%d cycles\t%.1f%%\t", use->memory_latency, 100 * use->busy);
        add_stalls(*use, &cells);
        rk_text_printf(&cells, "\n");
    }
    columns_print(stdout, &cells, "lrrl");
}

void inspection_print(const struct rk_inspection *inspection, bool listing) {
    print_functions(inspection);
    bool has_news = false;
    for (size_t place = 0; place < inspection->functions.count; place++) {
        const struct rk_function_report *report = &inspection->functions.items[place];
        if (report->is_modelled)
            print_loop(report);
        else if (report->failure.status != ROCKE_OK)
            printf("%s is not modelled: %s.\n", report->name, report->failure.message);
        has_news |= report->is_modelled || report->failure.status != ROCKE_OK;
        for (const char *note = rk_text_string(&report->notes); *note; note += strcspn(note, "\n") + 1)
            printf("  %.*s\n", (int)strcspn(note, "\n"), note);
        if (listing)
            fputs(rk_text_string(&report->listing), stdout);
    }
    if (!rk_machine_of(inspection->arch))
        printf("There is no model of %s's matrix pipe.\n", inspection->arch->name);
    else if (!has_news)
        printf("No loop has matrix instructions.\n");
}

void inspection_print_heading(void) {
    printf("registers  LDS bytes  spills  busy at %d  busy at %d  configuration\n", rk_latencies[0], rk_latencies[1]);
}

void inspection_print_line(const struct rk_inspection *inspection, const char *label) {
    const struct rk_function_report *shown = NULL;
    for (size_t place = 0; place < inspection->functions.count; place++) {
        const struct rk_function_report *report = &inspection->functions.items[place];
        if (!shown ||
            (!shown->is_modelled && (report->is_modelled || report->resources.registers > shown->resources.registers)))
            shown = report;
    }
    if (!shown)
        return;
    printf("%9d  %9d  %6d", shown->resources.registers, shown->resources.lds_bytes, shown->resources.spills);
    for (int index = 0; index < RK_LATENCIES; index++)
        printf(shown->is_modelled ? "  %10.1f%%" : "            -", 100 * shown->uses[index].busy);
    printf("  %s\n", label);
}

static json_t *use_to_json(const struct rk_pipe_use *use) {
    json_t *stalls = json_object();
    for (enum rk_stall cause = 0; cause < RK_STALLS; cause++)
        stalls = rk_json_if(json_object_set_new(stalls, rk_stall_names[cause].key, json_real(use->stalls[cause])) == 0,
                            stalls);
    return json_pack("{si sf ss? so}", "memory_latency", use->memory_latency, "busy", use->busy, "main_stall",
                     use->stalls[use->main_stall] >= LEAST_STALL ? rk_stall_names[use->main_stall].key : NULL, "stalls",
                     stalls);
}

static json_t *loop_to_json(const struct rk_function_report *report) {
    if (!report->is_modelled)
        return json_null();
    json_t *loop = json_pack("{si s{} sb s[]}", "instructions", report->instructions, "counts", "staggered",
                             report->is_staggered, "modelled");
    bool whole = loop;
    for (int kind = 0; whole && kind < RK_OPERATION_KINDS; kind++)
        whole = json_object_set_new(json_object_get(loop, "counts"), rk_operation_names[kind],
                                    json_integer(report->counts[kind])) == 0;
    for (int index = 0; whole && index < RK_LATENCIES; index++)
        whole = rk_json_append(loop, "modelled", use_to_json(&report->uses[index]));
    return rk_json_if(whole, loop);
}

static json_t *count_if(bool is_known, int count) {
    return is_known ? json_integer(count) : json_null();
}

static json_t *function_to_json(const struct rk_function_report *report, bool listing) {
    const struct rk_resources *needs = &report->resources;
    const bool known = report->has_resources;
    json_t *function = json_pack("{ss so so so so so so ss? so s[] ss* ss*}", "name", report->name, "registers",
                                 count_if(known, needs->registers), "lds_bytes", count_if(known, needs->lds_bytes),
                                 "spills", count_if(known, needs->spills), "scratch_bytes",
                                 count_if(known, needs->scratch_bytes), "waves", count_if(report->waves, report->waves),
                                 "workgroups", count_if(report->workgroups_limit, report->workgroups),
                                 "workgroups_limit", report->workgroups_limit, "loop", loop_to_json(report), "notes",
                                 "error", report->failure.status == ROCKE_OK ? NULL : report->failure.message,
                                 "listing", listing ? report->listing.data : NULL);
    bool whole = function;
    for (const char *note = rk_text_string(&report->notes); whole && *note; note += strcspn(note, "\n") + 1)
        whole = rk_json_append(function, "notes", json_stringn(note, strcspn(note, "\n")));
    return rk_json_if(whole, function);
}

json_t *inspection_to_json(const struct rk_inspection *inspection, bool listing) {
    const struct rk_object *object = &inspection->object;
    json_t *root =
        json_pack("{ss ss* ss* s[]}", "arch", inspection->arch->name, "compiler",
                  *object->path ? object->compiler : NULL, "object", *object->path ? object->path : NULL, "functions");
    for (size_t place = 0; place < inspection->functions.count; place++) {
        const struct rk_function_report *report = &inspection->functions.items[place];
        root = rk_json_if(root && rk_json_append(root, "functions", function_to_json(report, listing)), root);
    }
    return root;
}

/* Finds the smallest and the largest job of each class of problems, and lists their default configurations. */
#include "tuner/plan/extras.h"

#include "core/base/numbers.h"
#include "core/record.h"
#include "library/tables/folder.h"

#include <stdlib.h>

struct extremes {
    uint64_t class;
    const struct rk_job *least, *greatest;
};

struct planning {
    const struct rk_space *space;
    const struct rk_target *target;
    RK_ARRAY(struct extremes) classes;
    rk_extras *extras;
};

static struct extremes *find_class(const struct planning *planning, uint64_t class) {
    for (size_t index = 0; index < planning->classes.count; index++)
        if (planning->classes.items[index].class == class)
            return &planning->classes.items[index];
    return NULL;
}

static bool add_job(struct planning *planning, const struct rk_job *job) {
    uint64_t class = rk_problem_class(&job->entry->problem);
    struct extremes *extremes = find_class(planning, class);
    if (!extremes && (extremes = rk_array_add(&planning->classes)))
        *extremes = (struct extremes){class, job, job};
    if (extremes && job->time_us < extremes->least->time_us)
        extremes->least = job;
    if (extremes && job->time_us > extremes->greatest->time_us)
        extremes->greatest = job;
    return extremes;
}

static bool add_default(struct planning *planning, const struct rk_problem *problem, const struct rk_problem *cheaper) {
    struct rk_extra extra = {*problem, .checked_on = *problem};
    if (!rk_space_default(planning->space, problem, planning->target, &extra.config, NULL))
        return true;
    for (size_t index = 0; index < planning->extras->count; index++) {
        const struct rk_extra *other = &planning->extras->items[index];
        if (rk_build_hash(&other->problem, &other->config) == rk_build_hash(problem, &extra.config))
            return true;
    }
    if (rk_problem_class(cheaper) == rk_problem_class(problem) &&
        rk_space_admits(planning->space, cheaper, planning->target, &extra.config, NULL))
        extra.checked_on = *cheaper;
    return rk_array_append(planning->extras, NULL, extra);
}

/* Gives the problem with one size changed: up by 1 if it is a multiple of 16, and otherwise up to the next multiple.
 * Going through JSON lets the strides take their new defaults. */
static bool make_sibling(const struct rk_problem *problem, int field, struct rk_problem *sibling) {
    const int64_t round = 16, size = problem->value[field];
    json_t *json = json_object();
    bool made = json && rk_problem_to_json(problem, json) &&
                json_object_set_new(json, problem->family->fields[field].name,
                                    json_integer(size % round ? rk_round_up(size, round) : size + 1)) == 0 &&
                rk_problem_from_json(problem->family, json, sibling, NULL);
    json_decref(json);
    return made;
}

static bool add_class(struct planning *planning, const struct extremes *extremes) {
    const struct rk_problem *least = &extremes->least->entry->problem, *greatest = &extremes->greatest->entry->problem;
    bool fine = add_default(planning, least, least) && add_default(planning, greatest, least);
    for (int field = 0; fine && field < least->family->field_count; field++) {
        struct rk_problem small, large;
        if ((least->family->fields[field].flags & RK_IN_SHAPE) && make_sibling(least, field, &small) &&
            make_sibling(greatest, field, &large) && !find_class(planning, rk_problem_class(&large)))
            fine = add_default(planning, &small, &small) && add_default(planning, &large, &small);
    }
    return fine;
}

bool rk_extras_plan_defaults(const struct rk_jobs *jobs, int target, const struct rk_space *space, rk_extras *extras,
                             rocke_error *error) {
    struct planning planning = {.space = space, .target = &jobs->targets[target], .extras = extras};
    bool fine = true;
    for (size_t index = 0; fine && index < jobs->list.count; index++)
        fine = !(jobs->list.items[index].targets >> target & 1) || add_job(&planning, &jobs->list.items[index]);
    for (size_t index = 0; fine && index < planning.classes.count; index++)
        fine = add_class(&planning, &planning.classes.items[index]);
    free(planning.classes.items);
    return fine || rk_out_of_memory(error);
}

/* Finds the targets that lack base kernels, and builds those in a copy of the tables. */
#include "tuner/tables/pack_base.h"

#include "kernels/registry.h"
#include "tuner/plan/base.h"
#include "tuner/tables/base.h"
#include "tuner/tables/refresh.h"

#include <math.h>
#include <stdlib.h>

struct survey {
    struct rk_target target;
    int built_in, with_base; /* Tables: of built-in families, and with a finished set of base kernels. */
    bool is_new;             /* The store has none at all. */
};

typedef RK_ARRAY(struct survey) surveys;

/* A target with only a user's own families gets none, unless they are required. */
static bool lacks_base(const struct survey *survey, bool is_required) {
    int families = 0;
    while (rk_families[families])
        families++;
    return (is_required || survey->built_in) && survey->with_base < families;
}

static bool survey_table(struct rk_store *store, size_t index, surveys *list, rocke_error *error) {
    struct rk_table table;
    if (!rk_store_table_at(store, index, &table, error))
        return false;
    bool is_known = list->count && rk_same_target(list->items[list->count - 1].target, table.target);
    rk_rows wanted = {0};
    bool fine = (is_known || rk_array_append(list, error, (struct survey){.target = table.target})) &&
                rk_base_list(table.family, &table.target, NULL, &wanted, error);
    if (fine) {
        list->items[list->count - 1].built_in += !table.family->definition;
        list->items[list->count - 1].with_base += table.base.count && !rk_base_is_unfinished(&table.base, &wanted);
    }
    free(wanted.items);
    rk_table_free(&table);
    return fine;
}

static bool survey_targets(struct rk_store *store, const struct rk_archs *archs, bool is_required, surveys *list,
                           rocke_error *error) {
    bool fine = true;
    for (size_t index = 0; fine && store && index < rk_store_table_count(store); index++)
        fine =
            !rk_archs_admit(archs, rk_store_table_target(store, index).arch) || survey_table(store, index, list, error);
    for (int index = 0; fine && index < archs->count; index++) {
        const struct rk_arch *arch = archs->items[index];
        if (!store || !rk_store_find_target(store, arch, 0, &(struct rk_target){0}, error))
            fine = is_required &&
                   rk_array_append(list, error, (struct survey){{arch, arch->default_units}, .is_new = true});
    }
    return fine;
}

static bool add_base(struct rk_rebuilder *rebuilder, struct rk_target target, bool is_required, const char *folder,
                     rocke_error *error) {
    const struct rk_base_options options = {rebuilder, target, .keeps_any = true, .deadline = INFINITY};
    rocke_error unbuilt;
    return rk_base_install(&options, folder, &unbuilt, error) &&
           (!is_required || unbuilt.status == ROCKE_OK || rk_fail_as(error, &unbuilt));
}

bool rk_pack_add_base(struct rk_rebuilder *rebuilder, struct rk_store **store, const struct rk_archs *archs,
                      bool is_required, struct rk_scratch *scratch, rocke_error *error) {
    surveys list = {0};
    bool fine = survey_targets(*store, archs, is_required, &list, error), is_needed = false;
    for (size_t index = 0; index < list.count; index++)
        is_needed |= lacks_base(&list.items[index], is_required);
    fine = fine && (!is_needed || rk_scratch_make(scratch, error));
    for (const struct survey *survey = list.items; fine && is_needed && survey < list.items + list.count; survey++)
        fine = (survey->is_new || rk_store_copy(*store, &survey->target, scratch->path, error)) &&
               (!lacks_base(survey, is_required) ||
                add_base(rebuilder, survey->target, is_required, scratch->path, error));
    free(list.items);
    if (!fine || !is_needed)
        return fine;
    rk_store_close(*store);
    return (*store = rk_store_open(scratch->path, error));
}

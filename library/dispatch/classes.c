/* A class has its own entries, and borrows those of the next more general class: the one without shortcuts, or else the
 * generic base kernels. */
#include "library/dispatch/classes.h"

#include <stdlib.h>

static uint64_t generic_key(const struct rk_problem *problem, const struct rk_config *config) {
    return rk_code_class(problem, config) + (uintptr_t)config->kernel;
}

static bool is_generic_base(const struct rk_entry *entry) {
    return entry->is_base && rk_config_generic(&entry->row->config);
}

static struct rk_class *find_class(const struct rk_selector *selector, uint64_t key) {
    int64_t index = rk_map_get(&selector->class_index, key);
    return index < 0 ? NULL : &selector->classes.items[index];
}

/* The least generic of the first kernel that has any. */
static struct rk_class *find_generic_class(const struct rk_selector *selector, const struct rk_problem *problem) {
    struct rk_class *class = NULL;
    for (const struct rk_kernel *const *kernel = problem->family->kernels; *kernel && !class; kernel++) {
        struct rk_config config = {.kernel = *kernel};
        int level = rk_flagged_parameter(*kernel, RK_GENERIC);
        while (level >= 0 && !class && config.value[level]++ < (*kernel)->parameters[level].maximum)
            class = find_class(selector, generic_key(problem, &config));
    }
    return class;
}

static struct rk_class *find_lender(const struct rk_selector *selector, const struct rk_problem *problem,
                                    bool *drops_shortcuts) {
    struct rk_problem plain = *problem;
    struct rk_class *class = rk_problem_drop_shortcuts(&plain) ? find_class(selector, rk_problem_class(&plain)) : NULL;
    *drops_shortcuts = class != NULL;
    return class ? class : find_generic_class(selector, problem);
}

const struct rk_class *rk_class_for(const struct rk_selector *selector, const struct rk_problem *problem,
                                    bool *drops_shortcuts) {
    const struct rk_class *own = find_class(selector, rk_problem_class(problem));
    *drops_shortcuts = false;
    return own ? own : find_lender(selector, problem, drops_shortcuts);
}

bool rk_classes_add(struct rk_selector *selector, struct rk_entry *entry, bool is_winner) {
    const struct rk_row *row = entry->row;
    uint64_t key = is_generic_base(entry) ? generic_key(&row->problem, &row->config) : rk_problem_class(&row->problem);
    struct rk_class *class = find_class(selector, key);
    if (!class && !((class = rk_array_add(&selector->classes)) &&
                    rk_map_set(&selector->class_index, key, class - selector->classes.items)))
        return false;
    class->winner_count += is_winner;
    return rk_array_append(&class->entries, NULL, entry);
}

/* Compares the sizes in turn, starting with `first` and going round. */
static int by_sizes(const void *left, const void *right, void *first) {
    const struct rk_entry *a = *(struct rk_entry *const *)left, *b = *(struct rk_entry *const *)right;
    for (int turn = 0; turn < a->position.count; turn++) {
        int size = (turn + *(int *)first) % a->position.count;
        if (a->position.log_size[size] != b->position.log_size[size])
            return a->position.log_size[size] < b->position.log_size[size] ? -1 : 1;
    }
    return (a > b) - (a < b);
}

static bool list_series(struct rk_class *class) {
    qsort_r((void *)class->entries.items, class->winner_count, sizeof(struct rk_entry *), by_sizes, &(int){1});
    class->first_sizes = calloc(2 * class->entries.count, sizeof *class->first_sizes);
    for (size_t index = 0; class->first_sizes && index < class->winner_count; index++) {
        struct rk_entry **at = &class->entries.items[index];
        class->first_sizes[index] = (*at)->position.log_size[0];
        if ((index == 0 || rk_position_distance(&at[-1]->position, &(*at)->position, 1) > 0) &&
            !rk_array_append(&class->series, NULL,
                             (struct rk_series){at, &class->first_sizes[index], 0, (*at)->position}))
            return false;
        class->series.items[class->series.count - 1].count++;
    }
    return class->first_sizes != NULL;
}

/* The first entry with a configuration stands for it. `indices` leads from rk_config_curve to a config_index. */
static bool list_configs(struct rk_class *class, const struct rk_target *target, struct rk_map *indices) {
    struct rk_entry **entries = class->entries.items, **end = entries + class->entries.count;
    for (struct rk_entry **at = entries; at < end; at++) {
        uint64_t curve = rk_config_curve(&(*at)->row->config);
        if (rk_map_get(indices, curve) < 0 &&
            !(rk_map_set(indices, curve, 0) && rk_array_append(&class->configs, NULL, *at)))
            return false;
    }
    qsort_r((void *)class->configs.items, class->configs.count, sizeof(struct rk_entry *), by_sizes, &(int){0});
    class->quick = calloc(class->configs.count / RK_QUICK_LANES + 1, sizeof *class->quick);
    for (size_t index = 0; index < class->configs.count; index++) {
        const struct rk_entry *entry = class->configs.items[index];
        if (!class->quick || !rk_map_set(indices, rk_config_curve(&entry->row->config), (int64_t)index))
            return false;
        class->first_sizes[class->winner_count + index] = entry->position.log_size[0];
        rk_quick_derive(&class->quick[index / RK_QUICK_LANES], (int)(index % RK_QUICK_LANES), entry->constants,
                        entry->tiling, target);
    }
    for (struct rk_entry **at = entries; at < end; at++)
        (*at)->config_index = (size_t)rk_map_get(indices, rk_config_curve(&(*at)->row->config));
    return true;
}

static bool borrow(struct rk_class *class, const struct rk_class *lender, bool drops_shortcuts) {
    class->borrowed = calloc(lender->configs.count, sizeof *class->borrowed);
    for (size_t index = 0; class->borrowed && index < lender->configs.count; index++) {
        struct rk_entry *entry = &class->borrowed[index];
        *entry = *lender->configs.items[index];
        entry->drops_shortcuts = drops_shortcuts;
        if (!rk_array_append(&class->entries, NULL, entry))
            return false;
    }
    return class->borrowed != NULL;
}

static bool index_class(const struct rk_selector *selector, struct rk_class *class) {
    if (class->quick) /* It has lent already. */
        return true;
    const struct rk_entry *first = class->entries.items[0];
    bool drops_shortcuts = false;
    struct rk_class *lender =
        is_generic_base(first) ? NULL : find_lender(selector, &first->row->problem, &drops_shortcuts);
    struct rk_map indices = {0};
    bool indexed = (!lender || (index_class(selector, lender) && borrow(class, lender, drops_shortcuts))) &&
                   list_series(class) && list_configs(class, &selector->table.target, &indices);
    rk_map_free(&indices);
    return indexed;
}

bool rk_classes_index(struct rk_selector *selector) {
    for (size_t index = 0; index < selector->classes.count; index++)
        if (!index_class(selector, &selector->classes.items[index]))
            return false;
    return true;
}

void rk_classes_free(struct rk_selector *selector) {
    for (size_t index = 0; index < selector->classes.count; index++) {
        struct rk_class *class = &selector->classes.items[index];
        free((void *)class->entries.items);
        free(class->series.items);
        free((void *)class->configs.items);
        free(class->first_sizes);
        free(class->quick);
        free(class->borrowed);
    }
    free(selector->classes.items);
    rk_map_free(&selector->class_index);
}

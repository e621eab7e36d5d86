/* Every backward branch may close a loop. A depth-first search looks for a way from its target round to it. */
#include "tuner/inspect/loop.h"

#include <stdlib.h>

/* A backward branch that closes a way with matrix instructions. */
struct candidate {
    size_t branch, length, products;
    bool loads;
};

struct mark {
    unsigned search; /* The last one that came here. */
    int tried;       /* Of its two successors. */
    bool is_claimed; /* It is a matrix instruction of a shorter loop. */
};

struct finder {
    struct rk_code_range function;
    struct mark *marks; /* For each of the function's instructions. */
    unsigned search;
    size_t *path, length;
    struct candidate candidates[RK_MAX_BACKWARD_BRANCHES];
    size_t count;
};

static bool multiplies(const struct rk_instruction *instruction) {
    return rk_starts_with(instruction->name, "v_mfma") || rk_starts_with(instruction->name, "v_smfmac");
}

static bool loads(const struct rk_instruction *instruction) {
    return rk_starts_with(instruction->name, "buffer_load") || rk_starts_with(instruction->name, "global_load") ||
           rk_starts_with(instruction->name, "flat_load");
}

static bool holds(struct rk_code_range range, size_t index) {
    return index >= range.first && index < range.end;
}

static struct mark *mark_of(const struct finder *finder, size_t index) {
    return &finder->marks[index - finder->function.first];
}

/* Successor 0 is the next instruction, and 1 the target. */
static size_t successor(const struct rk_instruction *code, size_t index, int which) {
    if (which == 1)
        return code[index].target;
    return code[index].flow == RK_FLOW_NEXT || code[index].flow == RK_FLOW_NEXT_OR_TARGET ? index + 1
                                                                                          : RK_NO_INSTRUCTION;
}

static void enter(struct finder *finder, size_t index) {
    struct mark *mark = mark_of(finder, index);
    mark->search = finder->search;
    mark->tried = 0;
    finder->path[finder->length++] = index;
}

static bool search_within(struct finder *finder, struct rk_code_range range, size_t branch) {
    finder->search++;
    finder->length = 0;
    enter(finder, range.code[branch].target);
    while (finder->length && finder->path[finder->length - 1] != branch) {
        const size_t index = finder->path[finder->length - 1];
        struct mark *mark = mark_of(finder, index);
        if (mark->tried == 2) {
            finder->length--;
            continue;
        }
        const size_t next = successor(range.code, index, mark->tried++);
        if (holds(range, next) && mark_of(finder, next)->search != finder->search)
            enter(finder, next);
    }
    return finder->length > 0;
}

/* Sets the finder's path. A way that stays between the branch and its target is preferred. */
static bool find_path(struct finder *finder, size_t branch) {
    const struct rk_instruction *code = finder->function.code;
    return search_within(finder, (struct rk_code_range){code, code[branch].target, branch + 1}, branch) ||
           search_within(finder, finder->function, branch);
}

static bool list_candidates(struct finder *finder, rocke_error *error) {
    const struct rk_code_range function = finder->function;
    for (size_t branch = function.first, seen = 0; branch < function.end; branch++) {
        if (function.code[branch].target < function.first || function.code[branch].target > branch)
            continue;
        if (++seen > RK_MAX_BACKWARD_BRANCHES)
            return rk_fail(error, ROCKE_UNAVAILABLE, "more than %d branches go backward", RK_MAX_BACKWARD_BRANCHES);
        if (!find_path(finder, branch))
            continue;
        struct candidate candidate = {branch, finder->length, 0, false};
        for (size_t step = 0; step < finder->length; step++) {
            candidate.products += multiplies(&function.code[finder->path[step]]);
            candidate.loads |= loads(&function.code[finder->path[step]]);
        }
        if (candidate.products)
            finder->candidates[finder->count++] = candidate;
    }
    return true;
}

static int by_place(const void *left, const void *right) {
    const struct candidate *one = left, *other = right;
    return (one->branch > other->branch) - (one->branch < other->branch);
}

/* Those that load come first, and then the shorter. */
static int by_rank(const void *left, const void *right) {
    const struct candidate *one = left, *other = right;
    if (one->loads != other->loads)
        return one->loads ? -1 : 1;
    return one->length != other->length ? (one->length < other->length ? -1 : 1) : by_place(left, right);
}

/* A way that shares a matrix instruction with a shorter one is an outer loop, or a detour. Returns the branch of the
 * remaining loop with the most matrix instructions. */
static size_t keep_innermost(struct finder *finder) {
    struct candidate *candidates = finder->candidates, best = {0};
    qsort(candidates, finder->count, sizeof *candidates, by_rank);
    size_t kept = 0;
    for (size_t index = 0; index < finder->count && candidates[index].loads == candidates[0].loads; index++) {
        bool is_shared = false;
        find_path(finder, candidates[index].branch);
        for (size_t step = 0; step < finder->length; step++)
            is_shared |= mark_of(finder, finder->path[step])->is_claimed;
        if (is_shared)
            continue;
        for (size_t step = 0; step < finder->length; step++)
            mark_of(finder, finder->path[step])->is_claimed = multiplies(&finder->function.code[finder->path[step]]);
        best = candidates[index].products > best.products ? candidates[index] : best;
        candidates[kept++] = candidates[index];
    }
    finder->count = kept;
    qsort(candidates, kept, sizeof *candidates, by_place);
    return best.branch;
}

static bool is_barrier(const struct rk_instruction *instruction) {
    return strcmp(instruction->name, "s_barrier") == 0;
}

/* True if the way from `index` soon comes to `rejoin`, through one barrier and nothing but arithmetic. */
static bool is_lone_barrier(struct rk_code_range function, size_t index, size_t rejoin) {
    enum { LONGEST = 32 };
    int barriers = 0;
    for (int step = 0; step < LONGEST && index != rejoin && holds(function, index); step++) {
        const struct rk_instruction *instruction = &function.code[index];
        if (multiplies(instruction) || !(rk_starts_with(instruction->name, "s_") || instruction->name[0] == 'v'))
            return false;
        barriers += is_barrier(instruction);
        index = successor(function.code, index, instruction->flow == RK_FLOW_TARGET);
    }
    return index == rejoin && barriers == 1;
}

/* Ping-pong kernels put a barrier under a condition before the loop, and under the opposite one after it. */
static bool follows_lone_barrier(struct rk_code_range function, size_t start) {
    bool is_behind = false;
    for (size_t index = function.first; index < start; index++) {
        const size_t target = function.code[index].target;
        if (function.code[index].flow == RK_FLOW_NEXT_OR_TARGET && holds(function, target))
            is_behind ^= is_lone_barrier(function, index + 1, target) || is_lone_barrier(function, target, index + 1);
    }
    return is_behind;
}

static bool take_loop(struct finder *finder, const struct candidate *candidate, struct rk_loop *loop,
                      rocke_error *error) {
    const struct rk_instruction *code = finder->function.code;
    if (candidate->length > RK_MAX_LOOP_INSTRUCTIONS)
        return rk_fail(error, ROCKE_UNAVAILABLE, "the loop has more than %d instructions", RK_MAX_LOOP_INSTRUCTIONS);
    find_path(finder, candidate->branch);
    bool has_barrier = false;
    for (size_t step = 0; step < finder->length; step++) {
        const size_t index = finder->path[step];
        if (!rk_array_append(&loop->path, error, index))
            return false;
        has_barrier |= is_barrier(&code[index]);
        if (code[index].flow == RK_FLOW_NEXT_OR_TARGET && index != candidate->branch) {
            loop->open_branches++;
            loop->inner_loops += code[index].target > finder->path[0] && code[index].target <= index;
        }
    }
    loop->choices = (int)finder->count;
    loop->number = (int)(candidate - finder->candidates) + 1;
    loop->loads = candidate->loads;
    loop->is_staggered = has_barrier && follows_lone_barrier(finder->function, finder->path[0]);
    return true;
}

static bool choose_loop(struct finder *finder, int wanted, struct rk_loop *loop, rocke_error *error) {
    const size_t best = keep_innermost(finder);
    for (size_t index = 0; index < finder->count; index++)
        if (wanted ? (size_t)wanted == index + 1 : finder->candidates[index].branch == best)
            return take_loop(finder, &finder->candidates[index], loop, error);
    return !finder->count || rk_fail(error, ROCKE_BAD_INPUT, "there is no loop %d; the last that multiplies is %zu",
                                     wanted, finder->count);
}

bool rk_loop_find(struct rk_code_range function, int wanted, struct rk_loop *loop, rocke_error *error) {
    *loop = (struct rk_loop){0};
    const size_t room = function.end - function.first + 1;
    struct finder finder = {.function = function};
    bool found = (finder.marks = rk_allocate(room * sizeof *finder.marks, error)) &&
                 (finder.path = rk_allocate(room * sizeof *finder.path, error)) && list_candidates(&finder, error) &&
                 choose_loop(&finder, wanted, loop, error);
    free(finder.marks);
    free(finder.path);
    return found;
}

bool rk_loop_jumps(const struct rk_loop *loop, const struct rk_instruction *code, size_t step) {
    const size_t index = loop->path.items[step];
    return code[index].flow == RK_FLOW_TARGET || step + 1 == loop->path.count ||
           loop->path.items[step + 1] != index + 1;
}

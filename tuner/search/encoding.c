/* Encodes a number as its rank among the values that occur, and as whether it is a power of two, which hardware tends
 * to favour; and a choice as one feature for each alternative. */
#include "tuner/search/encoding.h"

#include "core/base/numbers.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_COLUMNS = RK_MAX_FEATURES - 1, MAX_LEVELS = 256, MAX_KERNELS = 16, MAX_ALTERNATIVES = 8 };

struct column {
    const struct rk_field *field; /* NULL for the kernel's own column. */
    int parameter[MAX_KERNELS];   /* Its index in each kernel, plus 1; 0 where the kernel lacks it. */
    int count;
    int32_t values[MAX_LEVELS]; /* Ascending. Any further values share the level of a neighbour. */
};

struct columns {
    const struct rk_kernel *kernels[MAX_KERNELS];
    int kernel_count, column_count;
    struct column columns[MAX_COLUMNS];
};

static void add_columns(struct columns *table, int kernel) {
    for (int index = 0; index < table->kernels[kernel]->parameter_count; index++) {
        const struct rk_field *field = &table->kernels[kernel]->parameters[index];
        int at = 1;
        while (at < table->column_count && strcmp(table->columns[at].field->name, field->name) != 0)
            at++;
        if (at == MAX_COLUMNS)
            return;
        if (at == table->column_count)
            table->columns[table->column_count++].field = field;
        table->columns[at].parameter[kernel] = index + 1;
    }
}

/* Adds the kernel if it is new. Negative past the limit on kernels. */
static int kernel_index(struct columns *table, const struct rk_kernel *kernel) {
    for (int index = 0; index < table->kernel_count; index++)
        if (table->kernels[index] == kernel)
            return index;
    if (table->kernel_count == MAX_KERNELS)
        return -1;
    table->kernels[table->kernel_count] = kernel;
    add_columns(table, table->kernel_count);
    return table->kernel_count++;
}

static int32_t value_in(const struct column *column, const struct rk_config *config, int kernel) {
    if (!column->field)
        return kernel;
    return column->parameter[kernel] ? config->value[column->parameter[kernel] - 1] : 0;
}

/* The first level whose value is not less. */
static int level_of(const struct column *column, int32_t value) {
    int level = 0;
    while (level < column->count && column->values[level] < value)
        level++;
    return level;
}

static void note_value(struct column *column, int32_t value) {
    int level = level_of(column, value);
    if (column->count == MAX_LEVELS || (level < column->count && column->values[level] == value))
        return;
    memmove(column->values + level + 1, column->values + level, (size_t)(column->count++ - level) * sizeof value);
    column->values[level] = value;
}

static bool is_power_of_two(int32_t value) {
    return value <= 0 ||
           (value & (value - 1)) == 0; /* Zero usually means "off", which is not penalised as an odd size. */
}

/* `room` counts the features that are left once every column has one. */
static void add_features(struct rk_encoding *encoding, const struct column *column, int index, int *room) {
    bool numeric = column->field && column->field->kind != RK_CHOICE;
    if (!numeric && column->count > 2 && column->count <= MAX_ALTERNATIVES && *room >= column->count - 1) {
        for (int level = 0; level < column->count; level++) {
            struct rk_feature *feature = &encoding->features[encoding->feature_count++];
            feature->column = index;
            feature->value[level] = 0.7071F; /* Two alternatives are then 1 apart. */
        }
        *room -= column->count - 1;
        return;
    }
    struct rk_feature *rank = &encoding->features[encoding->feature_count++];
    int powers = 0;
    rank->column = index;
    for (int level = 0; level < column->count; level++) {
        rank->value[level] = (float)level / (float)(column->count - 1);
        powers += is_power_of_two(column->values[level]);
    }
    if (!numeric || column->count < 3 || powers == 0 || powers == column->count || *room == 0)
        return;
    struct rk_feature *power = &encoding->features[encoding->feature_count++];
    power->column = index;
    for (int level = 0; level < column->count; level++)
        power->value[level] = is_power_of_two(column->values[level]);
    --*room;
}

bool rk_encoding_make(struct rk_encoding *encoding, const struct rk_config *configs, size_t count, rocke_error *error) {
    struct columns *table = &(struct columns){.column_count = 1};
    for (size_t index = 0; index < count; index++) {
        int kernel = kernel_index(table, configs[index].kernel);
        if (kernel < 0)
            return rk_fail(error, ROCKE_BAD_INPUT, "a search takes up to %d kernels", MAX_KERNELS);
        for (int at = 0; at < table->column_count; at++)
            if (at == 0 || table->columns[at].parameter[kernel])
                note_value(&table->columns[at], value_in(&table->columns[at], &configs[index], kernel));
    }
    const struct column *varying[MAX_COLUMNS];
    int columns = 0;
    for (int at = 0; at < table->column_count; at++)
        if (table->columns[at].count > 1)
            varying[columns++] = &table->columns[at];
    encoding->stride = (size_t)rk_round_up(columns, sizeof(uint64_t));
    if (!(encoding->levels = calloc(count * encoding->stride + 1, 1)))
        return rk_out_of_memory(error);
    for (size_t index = 0; index < count; index++) {
        int kernel = kernel_index(table, configs[index].kernel);
        for (int at = 0; at < columns; at++) {
            int level = level_of(varying[at], value_in(varying[at], &configs[index], kernel));
            encoding->levels[index * encoding->stride + at] = (uint8_t)rk_min(level, varying[at]->count - 1);
        }
    }
    int room = MAX_COLUMNS - columns;
    for (int at = 0; at < columns; at++)
        add_features(encoding, varying[at], at, &room);
    return true;
}

void rk_encode(const struct rk_encoding *encoding, size_t index, struct rk_point *point) {
    const uint8_t *levels = encoding->levels + index * encoding->stride;
    memset(point->feature, 0, sizeof point->feature);
    for (int at = 0; at < encoding->feature_count; at++)
        point->feature[at] = encoding->features[at].value[levels[encoding->features[at].column]];
}

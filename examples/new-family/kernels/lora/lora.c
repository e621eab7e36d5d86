/* The low-rank family, y = (x down^T) up^T, and the host halves of its kernels. */
#include "core/base/numbers.h"
#include "kernels/lora/arguments.h"
#include "kernels/tile/host/grid.h"
#include "kernels/tile/host/product.h"

enum { M, N, K, RANK, DTYPE };
enum { X, DOWN, UP, Y, BUFFER_COUNT };
enum { ATOM, TILE_M, TILE_N, TILE_K };

static const struct rk_field fields[] = {{"m", RK_INTEGER, RK_IN_SHAPE, 1, 1 << 20, NULL},
                                         {"n", RK_INTEGER, RK_IN_SHAPE, 8, 1 << 20, NULL},
                                         {"k", RK_INTEGER, RK_IN_SHAPE, 8, 1 << 20, NULL},
                                         {"rank", RK_INTEGER, RK_IN_SHAPE, 8, MAX_RANK, NULL},
                                         {"dtype", RK_CHOICE, RK_COMPILED | RK_SHOWN, 0, 0, rk_dtype_names}};

static const struct rk_field parameters[] = {{"atom", RK_SHAPE, RK_COMPILED, 0, 0, NULL},
                                             {"tile_m", RK_INTEGER, RK_COMPILED, 16, 128, NULL},
                                             {"tile_n", RK_INTEGER, RK_COMPILED, 64, 256, NULL},
                                             {"tile_k", RK_INTEGER, RK_COMPILED, 32, 256, NULL}};

static bool complete(struct rk_problem *problem, rocke_error *error) {
    const int64_t *size = problem->value;
    return (rk_dtype_bits(size[DTYPE]) == 16 && (size[N] | size[K] | size[RANK]) % 8 == 0) ||
           rk_fail(error, ROCKE_BAD_INPUT, "lora takes bf16 or fp16, and n, k and rank that are multiples of 8");
}

static void buffers(const struct rk_problem *problem, struct rk_buffer *list) {
    static const char *const names[] = {"x", "down", "up", "y"};
    static const int rows[] = {M, RANK, N, M}, columns[] = {K, K, RANK, N};
    const int64_t *size = problem->value;
    for (int at = X; at <= Y; at++)
        list[at] =
            (struct rk_buffer){names[at],         at == Y ? RK_OUT : RK_IN,        size[DTYPE],    1, size[rows[at]],
                               size[columns[at]], .row_stride = size[columns[at]], .alignment = 16};
}

static double flops(const struct rk_problem *problem) {
    const int64_t *size = problem->value;
    return 2.0 * (double)(size[M] * size[RANK] * (size[K] + size[N]));
}

static struct lora_arguments arguments_of(const int64_t *size, void *const *buffer, void *y) {
    const struct output out = {y, size[N], .alpha = 1, .m = (int)size[M], .n = (int)size[N], .k = (int)size[RANK]};
    return (struct lora_arguments){{.b = {buffer[UP], size[RANK], 0}, .out = out},
                                   {buffer[X], size[K], 0},
                                   {buffer[DOWN], size[K], 0},
                                   (int)size[K]};
}

/* Both products are tile_m high, with four waves side by side. */
static struct rk_product product_of(rocke_dtype dtype, const int32_t *value, const struct rk_arch *arch, int n, int k) {
    struct rk_product product = {value[ATOM],
                                 {{dtype, value[TILE_M], .k_major = true}, {dtype, n, .k_major = true}},
                                 k,
                                 .waves_m = 1,
                                 .waves_n = 4,
                                 .waves_k = 1,
                                 .stages = 2,
                                 .swizzled = true};
    rk_product_lay_out(&product, arch);
    return product;
}

static void define(const struct rk_problem *problem, const struct rk_config *config, const struct rk_arch *arch,
                   struct rk_text *source) {
    const int32_t *value = config->value;
    const struct rk_product down = product_of(problem->value[DTYPE], value, arch, MAX_RANK, value[TILE_K]);
    const struct rk_product up = product_of(problem->value[DTYPE], value, arch, value[TILE_N], MAX_RANK);
    rk_mma_define(&down.mma, source);
    rk_product_define(&down, "down", source);
    rk_product_define(&up, "up", source);
}

static bool describe(const struct rk_problem *problem, const struct rk_config *config, const struct rk_target *target,
                     const struct rk_operands *operands, struct rk_schedule *schedule, rocke_error *error) {
    const int32_t *value = config->value;
    const struct rk_product down = product_of(problem->value[DTYPE], value, target->arch, MAX_RANK, value[TILE_K]);
    struct rk_product up = product_of(problem->value[DTYPE], value, target->arch, value[TILE_N], MAX_RANK);
    const struct rk_tiles tiles = {value[TILE_M], value[TILE_N], MAX_RANK, .split_k = 1, .group_height = 8};
    struct lora_arguments arguments = arguments_of(problem->value, operands->buffer, operands->buffer[Y]);
    up.lds_bytes += down.lds_bytes;
    return rk_product_check(&down, target->arch, error) && rk_product_check(&up, target->arch, error) &&
           rk_grid_divide(&arguments.up, 1, tiles, target->arch, error) &&
           rk_product_launch(&up, 0, arguments.up.grid.works, &arguments, sizeof arguments, schedule);
}

static bool describe_reference(const struct rk_problem *problem, const struct rk_config *config,
                               const struct rk_target *target, const struct rk_operands *operands,
                               struct rk_schedule *schedule, rocke_error *error) {
    (void)config, (void)target, (void)error;
    const struct lora_arguments arguments = arguments_of(problem->value, operands->buffer, operands->expected[Y]);
    return rk_schedule_add(schedule, 0, problem->value[M], MAX_RANK, &arguments, sizeof arguments);
}

static const struct rk_kernel fused = {"fused",
                                       "kernels/lora/lora.hip",
                                       .space = "spaces/lora/fused.json",
                                       .abi = 1,
                                       .functions = {"lora"},
                                       parameters,
                                       RK_COUNT(parameters),
                                       .describe = describe,
                                       .define = define};

static const struct rk_kernel reference = {"reference", "kernels/lora/reference.hip", .abi = 1,
                                           .functions = {"lora_reference"}, .describe = describe_reference};

static const struct rk_kernel *const kernels[] = {&fused, NULL};

const struct rk_family rk_lora = {"lora",
                                  fields,
                                  RK_COUNT(fields),
                                  kernels,
                                  .reference = &reference,
                                  BUFFER_COUNT,
                                  .complete = complete,
                                  .buffers = buffers,
                                  .flops = flops};

/* Works out a Hopper product's sizes, and writes it for the device code. */
#include "kernels/tile/host/hopper.h"

#include "core/base/numbers.h"
#include "core/shared/formats.h"
#include "kernels/source.h"

enum { MAX_K_BLOCKS = 4, DECODING_REGISTERS = 48 };

#define CONSTANT(member) RK_HOPPER_SIZE(member, NULL)

static const struct rk_size constants[] = {
    CONSTANT(tile_p),
    CONSTANT(tile_q),
    CONSTANT(warpgroups),
    CONSTANT(strip_rows),
    CONSTANT(cluster_p),
    CONSTANT(cluster_q),
    CONSTANT(p_k_major),
    CONSTANT(q_k_major),
    CONSTANT(promotes),
    CONSTANT(decodes),
    CONSTANT(warps),
    CONSTANT(strips),
    CONSTANT(p_rows),
    CONSTANT(q_rows),
    CONSTANT(q_boxes),
    CONSTANT(block_k),
    CONSTANT(block_bytes),
    CONSTANT(max_k_blocks),
    {0},
};

void rk_hopper_lay_out(struct rk_hopper_product *product) {
    product->promotes |= IS_MINIFLOAT(product->q_dtype);
    product->decodes = IS_MX(product->p_dtype);
    product->warps = 4 * product->warpgroups;
    product->strips = (int)rk_ceil_div(product->tile_p, product->strip_rows * product->warpgroups);
    /* Each part of a shared tile starts on a period of the swizzle, 8 rows. */
    product->p_rows = (int)rk_round_up(product->tile_p, product->p_k_major ? 8 * product->cluster_q : 64);
    product->q_rows = (int)rk_round_up(product->tile_q, product->q_k_major ? 8 * product->cluster_p : 64);
    product->q_boxes = product->decodes ? 4 : 1;
    int rows = product->p_rows + product->q_boxes * product->q_rows;
    product->block_k = product->q_boxes * HOPPER_ROW_BYTES * 8 / rk_dtype_bits(product->q_dtype);
    product->block_bytes = rows * HOPPER_ROW_BYTES;
    product->max_k_blocks = rows <= product->deep_rows && !product->decodes ? MAX_K_BLOCKS : 1;
    product->accumulators = product->strips * product->tile_q / 2;
    product->registers = product->accumulators + (product->promotes  ? product->tile_q / 2
                                                  : product->decodes ? DECODING_REGISTERS
                                                                     : 0);
}

void rk_hopper_define(const struct rk_hopper_product *product, const char *name, struct rk_text *source) {
    rk_text_printf(source, "struct %s {\n", name);
    rk_source_define_constants(source, product, constants);
    rk_wgmma_define((struct rk_wgmma){product->decodes ? product->q_dtype : product->p_dtype, product->q_dtype,
                                      product->tile_q, product->decodes, product->p_k_major, product->q_k_major},
                    source);
    rk_text_printf(source, "};\n");
}

int rk_hopper_overread_bytes(const struct rk_hopper_product *product) {
    int end = ((product->strips * product->warpgroups - 1) * product->strip_rows + 64) * HOPPER_ROW_BYTES;
    return (int)rk_max(end - product->block_bytes, 0);
}

int rk_hopper_lds_budget(const struct rk_arch *arch, int resident) {
    return (int)rk_min(arch->lds_bytes, arch->unit_lds_bytes / resident - arch->reserved_lds_bytes);
}

void rk_hopper_add_map(struct rk_step *step, size_t argument_offset, const struct rk_buffer *shape,
                       struct strided_matrix matrix, int box_rows) {
    /* Elements of less than a byte are copied as bytes. */
    int bits = rk_dtype_bits(shape->dtype), bytes = (int)rk_ceil_div(bits, 8), per_byte = 8 * bytes / bits;
    int64_t batch_stride = matrix.batch_stride ? matrix.batch_stride : shape->rows * matrix.row_stride;
    step->tensor_maps[step->tensor_map_count++] = (struct rk_tensor_map){
        .argument_offset = (int)argument_offset,
        .element_bytes = bytes,
        .rounds_to_tf32 = shape->dtype == ROCKE_TF32,
        .base = matrix.data,
        .rank = 3,
        .extent = {(uint64_t)(shape->columns / per_byte), (uint64_t)shape->rows, (uint64_t)shape->batches},
        .stride_bytes = {(uint64_t)(matrix.row_stride / per_byte * bytes), (uint64_t)(batch_stride / per_byte * bytes)},
        .box = {(uint32_t)(HOPPER_ROW_BYTES / bytes), (uint32_t)box_rows, 1},
    };
}

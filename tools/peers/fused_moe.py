"""A fused MoE layer in Triton, of the kind that vLLM uses: slots are sorted into padded blocks of one expert each, one
GEMM kernel gathers its rows for both projections, and SiLU-and-multiply and the sum are kernels of their own."""

from dataclasses import dataclass

import torch
import triton
import triton.language as tl

RUN = 64  # The slots and the blocks that one program sorts.
ACTIVATED = 1024


@dataclass(frozen=True)
class Tiles:
    m: int
    n: int
    k: int
    group: int
    warps: int
    stages: int


@triton.jit
def count_kernel(ids: tl.tensor, counts: tl.tensor, ranks: tl.tensor, slots: int, RUN: tl.constexpr) -> None:
    slot = tl.program_id(0) * RUN + tl.arange(0, RUN)
    expert = tl.load(ids + slot, mask=slot < slots, other=0)
    tl.store(ranks + slot, tl.atomic_add(counts + expert, 1, mask=slot < slots, sem="relaxed"), mask=slot < slots)


@triton.jit
def place_kernel(
    ids: tl.tensor,
    counts: tl.tensor,
    ranks: tl.tensor,
    order: tl.tensor,
    blocks: tl.tensor,
    slots: int,
    most_blocks: int,
    block_rows: int,
    RUN: tl.constexpr,
    EXPERTS: tl.constexpr,
) -> None:
    """Writes the slots in sorted order, and each block's expert and number of rows."""
    own = tl.program_id(0) * RUN + tl.arange(0, RUN)
    every = tl.arange(0, EXPERTS)[None, :]
    count = tl.load(counts + every)
    needed = (count + block_rows - 1) // block_rows
    end = tl.cumsum(needed, 1)
    expert = tl.load(ids + own, mask=own < slots, other=0)
    row = tl.sum(tl.where(every < expert[:, None], needed, 0), 1) * block_rows
    tl.store(order + row + tl.load(ranks + own, mask=own < slots, other=0), own, mask=own < slots)
    within = own[:, None] - (end - needed)
    owns = (within >= 0) & (within < needed)
    tl.store(blocks + 2 * own, tl.sum(tl.where(owns, every, 0), 1), mask=own < most_blocks)
    tl.store(blocks + 2 * own + 1, tl.sum(tl.where(owns, count - within * block_rows, 0), 1), mask=own < most_blocks)


@triton.jit(do_not_specialize=["most_blocks", "slots_a_row", "weighs"])
def product_kernel(
    inputs: tl.tensor,
    matrices: tl.tensor,
    outputs: tl.tensor,
    weights: tl.tensor,
    order: tl.tensor,
    blocks: tl.tensor,
    n: int,
    k: int,
    most_blocks: int,
    slots_a_row: int,
    weighs: int,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    GROUP: tl.constexpr,
    WHOLE_K: tl.constexpr,
) -> None:
    band_size = GROUP * tl.cdiv(n, N)
    first, within = tl.program_id(0) // band_size * GROUP, tl.program_id(0) % band_size
    height = tl.minimum(most_blocks - first, GROUP)
    block = first + within % height
    rows = tl.load(blocks + 2 * block + 1)
    if rows == 0:
        return
    present = tl.arange(0, M) < rows
    slot = tl.load(order + block * M + tl.arange(0, M), mask=present, other=0)
    column, depth = within // height * N + tl.arange(0, N), tl.arange(0, K)
    a = inputs + (slot // slots_a_row).to(tl.int64)[:, None] * k + depth[None, :]
    b = matrices + (tl.load(blocks + 2 * block).to(tl.int64) * n + column % n)[None, :] * k + depth[:, None]
    sums = tl.zeros((M, N), tl.float32)
    for start in range(0, k, K):
        if WHOLE_K:
            left, right = tl.load(a, mask=present[:, None], other=0.0), tl.load(b)
        else:
            left = tl.load(a, mask=present[:, None] & (depth < k - start)[None, :], other=0.0)
            right = tl.load(b, mask=(depth < k - start)[:, None], other=0.0)
        sums = tl.dot(left, right, sums)
        a += K
        b += K
    sums *= tl.load(weights + slot, mask=present & (weighs != 0), other=1.0)[:, None]
    place = outputs + slot.to(tl.int64)[:, None] * n + column[None, :]
    tl.store(place, sums.to(outputs.dtype.element_ty), mask=present[:, None] & (column < n)[None, :])


@triton.jit
def activate_kernel(both: tl.tensor, middle: tl.tensor, width: int, RUN: tl.constexpr) -> None:
    slot, column = tl.program_id(0).to(tl.int64), tl.program_id(1) * RUN + tl.arange(0, RUN)
    gate = tl.load(both + 2 * slot * width + column, mask=column < width).to(tl.float32)
    up = tl.load(both + (2 * slot + 1) * width + column, mask=column < width).to(tl.float32)
    value = gate / (1 + tl.exp(-gate)) * up
    tl.store(middle + slot * width + column, value.to(middle.dtype.element_ty), mask=column < width)


def options(tiles: Tiles, k: int) -> dict[str, int]:
    sizes = {"M": tiles.m, "N": tiles.n, "K": tiles.k, "GROUP": tiles.group, "WHOLE_K": k % tiles.k == 0}
    return sizes | {"num_warps": tiles.warps, "num_stages": tiles.stages}


def compile_product(tiles: Tiles, dtype: torch.dtype, n: int, k: int) -> None:
    """Without touching the GPU."""
    types = (dtype, dtype, dtype, torch.float32, torch.int32, torch.int32)
    product_kernel.warmup(*types, n, k, 2, 2, 2, grid=(1,), **options(tiles, k))


def fused_moe(
    tiles: Tiles, x: torch.Tensor, gate_up: torch.Tensor, down: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    (tokens, top_k), (experts, hidden, width) = ids.shape, down.shape
    slots = tokens * top_k
    most_blocks = min(slots, experts + slots // tiles.m)
    counts = ids.new_zeros(triton.next_power_of_2(experts))
    ranks, order, blocks = ids.new_empty(slots), ids.new_empty(most_blocks * tiles.m), ids.new_empty(2 * most_blocks)
    runs = (triton.cdiv(slots, RUN),)
    count_kernel[runs](ids, counts, ranks, slots, RUN)
    place_kernel[runs](ids, counts, ranks, order, blocks, slots, most_blocks, tiles.m, RUN, len(counts), num_warps=8)

    def project(inputs: torch.Tensor, matrices: torch.Tensor, slots_a_row: int, weighs: int) -> torch.Tensor:
        n, k = matrices.shape[1:]
        outputs = x.new_empty(slots, n)
        product_kernel[(most_blocks * triton.cdiv(n, tiles.n),)](
            inputs,
            matrices,
            outputs,
            weights,
            order,
            blocks,
            n,
            k,
            most_blocks,
            slots_a_row,
            weighs,
            **options(tiles, k),
        )
        return outputs

    middle = x.new_empty(slots, width)
    activate_kernel[(slots, triton.cdiv(width, ACTIVATED))](project(x, gate_up, top_k, 0), middle, width, ACTIVATED)
    return project(middle, down, 1, 1).view(tokens, top_k, hidden).sum(1)

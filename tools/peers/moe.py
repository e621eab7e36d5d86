"""Times a layer on torch._grouped_mm, and a tuned Triton fused MoE, on the MoE rows of a `rocke-tune bench` file."""

import sys
import traceback
from functools import cache, partial

import torch
from contest import DTYPES, Layer, Operands, Row, Worker, check, main, rotation, time_us
from fused_moe import Tiles, compile_product, fused_moe
from torch.nn import functional

TILES = [
    Tiles(16, 32, 256, 1, 4, 4),
    Tiles(16, 64, 128, 1, 4, 4),
    Tiles(16, 64, 256, 1, 4, 3),
    Tiles(16, 128, 128, 1, 4, 3),
    Tiles(32, 64, 128, 1, 4, 4),
    Tiles(32, 128, 128, 1, 4, 3),
    Tiles(64, 64, 128, 1, 4, 3),
    Tiles(64, 128, 64, 1, 4, 4),
    Tiles(64, 256, 64, 1, 8, 4),
    Tiles(128, 128, 64, 1, 8, 3),
    Tiles(128, 256, 64, 1, 8, 4),
    Tiles(128, 256, 64, 16, 8, 3),
]


def route(row: Row) -> list[list[int]]:
    """The ids of kernels/moe/routing.c, so that every peer gets the load that our kernel had."""
    experts, top_k, routing = row["experts"], row["top_k"], row["routing"]
    reachable = 1 if routing == "all_to_one" else max(experts // 4, top_k) if routing == "empty_experts" else experts
    state = 1
    ids: list[list[int]] = [[] for _ in range(row["tokens"])]
    for chosen in ids:
        while len(chosen) < top_k:
            state = (state * 6364136223846793005 + 1) % 2**64
            fraction = (state >> 32) / 2**32
            expert = int(reachable * (fraction * fraction * fraction if routing == "skewed" else fraction))
            if len(chosen) >= reachable or expert not in chosen:
                chosen.append(expert)
    return ids


def make_operands(row: Row, device: str) -> Operands:
    experts, hidden, width = row["experts"], row["hidden"], row["intermediate"]
    empty = partial(torch.empty, device=device, dtype=DTYPES[row["dtype"]])
    ids = torch.tensor(route(row), device=device, dtype=torch.int32)
    gate_up = empty(experts, 2 * width, hidden).normal_(std=hidden**-0.5)
    down = empty(experts, hidden, width).normal_(std=width**-0.5)
    return empty(row["tokens"], hidden).normal_(), gate_up, down, ids, torch.rand(ids.shape, device=device)


def first_token(operands: Operands) -> torch.Tensor:
    x, gate_up, down, ids, weights = operands
    gate, up = (gate_up[ids[0].long()].float() @ x[0].float()).chunk(2, dim=1)
    return weights[0] @ (down[ids[0].long()].float() @ (functional.silu(gate) * up)[..., None])[..., 0]


def grouped_mm(
    x: torch.Tensor, gate_up: torch.Tensor, down: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    experts, order = ids.flatten().sort()
    every = torch.arange(len(down), device=x.device, dtype=ids.dtype)
    ends = torch.searchsorted(experts, every, right=True, out_int32=True)
    gate, up = torch._grouped_mm(x[order // ids.shape[1]], gate_up.mT, offs=ends).chunk(2, dim=1)
    rows = torch._grouped_mm(functional.silu(gate) * up, down.mT, offs=ends)
    unsorted = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
    return (rows[unsorted].view(*ids.shape, -1) * weights.to(x.dtype)[..., None]).sum(1)


def compile_tiles(row: Row) -> list[Tiles]:
    """Those that suit an expert's load."""
    slots = row["tokens"] * row["top_k"]
    load = slots / len({expert for chosen in route(row) for expert in chosen})
    suited = [tiles for tiles in TILES if min(load, 64) <= tiles.m <= max(4 * load, 16)]
    for tiles in suited:
        try:
            compile_product(tiles, DTYPES[row["dtype"]], 2 * row["intermediate"], row["hidden"])
        except Exception:  # It is tried again, and reported, when it is timed.
            traceback.print_exc()
    return suited


def compete(row: Row, worker: Worker) -> None:
    operands = make_operands(row, "cuda")
    suited = compile_tiles(row)
    calls = cache(lambda: rotation(row, operands))
    wanted = first_token(operands)

    def measure(peer: Layer, samples: int = 9) -> float:
        check(peer(*operands)[0], wanted)
        worker.wait_for_turn()
        return time_us(peer, calls(), samples)

    def tune_triton() -> float:
        times = {}
        for tiles in suited:
            try:
                times[tiles] = measure(partial(fused_moe, tiles), samples=3)
            except Exception:  # A tile may need more shared memory than the GPU has.
                traceback.print_exc()
        best = min(times, key=lambda tiles: times[tiles])
        print(f"{row['name']}: the best of {len(times)} for Triton is {best}", file=sys.stderr)
        return measure(partial(fused_moe, best))

    worker.enter("triton", tune_triton)
    worker.enter("grouped_mm", partial(measure, grouped_mm))


if __name__ == "__main__":
    sys.exit(main("moe", ["grouped_mm", "triton"], compete))

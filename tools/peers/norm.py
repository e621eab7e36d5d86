"""Times eager PyTorch and torch.compile on the norm rows of a `rocke-tune bench` file."""

import sys
from functools import cache, partial

import torch
from contest import DTYPES, Layer, Operands, Row, Worker, check, main, rotation, time_us
from torch.nn import functional

EPSILON = 1e-5


def rms_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPSILON)


def layer_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, EPSILON)


def make_layer(row: Row) -> Layer:
    norm: Layer = layer_norm if row["kind"] == "layernorm" else rms_norm

    def plain(*operands: torch.Tensor) -> Operands:
        return (norm(*operands),)

    def with_residual(residual: torch.Tensor, x: torch.Tensor, *vectors: torch.Tensor) -> Operands:
        total = x + residual
        return norm(total, *vectors), total

    return with_residual if row.get("residual") else plain


def compete(row: Row, worker: Worker) -> None:
    shapes: list[tuple[int, ...]] = [(row["rows"], row["cols"])] * (1 + row.get("residual", 0))
    shapes += [(row["cols"],)] * (1 + (row["kind"] == "layernorm"))
    operands = tuple(torch.randn(shape, device="cuda", dtype=DTYPES[row["dtype"]]) for shape in shapes)
    layer = make_layer(row)
    calls = cache(lambda: rotation(row, operands))

    def inductor(graph: torch.fx.GraphModule, inputs: list[torch.Tensor]) -> Layer:
        """Inductor chooses among its kernels in their first call, for which it should have the GPU to itself."""
        compiled: Layer = torch._dynamo.lookup_backend("inductor")(graph, inputs)
        worker.wait_for_turn()
        return compiled

    def measure(peer: Layer) -> float:
        found = peer(*operands)[0]
        worker.wait_for_turn()
        check(found, layer(*(operand.float() for operand in operands))[0])
        return time_us(peer, calls())

    worker.enter("torch.compile", partial(measure, torch.compile(layer, backend=inductor, dynamic=False)))
    worker.enter("eager", partial(measure, layer))


if __name__ == "__main__":
    sys.exit(main("norm", ["torch.compile", "eager"], compete))

#!/usr/bin/env python3
"""Times rocke-tune and torch.compile's max-autotune on the same bf16 GEMMs, each with an empty cache."""

import argparse
import csv
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

Shape = tuple[int, int, int]


def read_shapes(path: Path, count: int) -> list[Shape]:
    """Takes `count` shapes, evenly spaced, from a CSV with the columns m, n and k in any letter case."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = [{name.strip().lower(): value for name, value in row.items()} for row in csv.DictReader(file)]
    shapes = list(dict.fromkeys((int(row["m"]), int(row["n"]), int(row["k"])) for row in rows))
    count = min(count, len(shapes))
    return [shapes[(2 * index + 1) * len(shapes) // (2 * count)] for index in range(count)]


def time_torch(shapes: list[Shape], scratch: Path) -> list[float]:
    """The seconds of each shape's first call. Importing PyTorch and starting its compile workers are left out."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(scratch / "inductor")
    os.environ["TRITON_CACHE_DIR"] = str(scratch / "triton")
    import torch

    def linear(inputs: "torch.Tensor", weights: "torch.Tensor") -> "torch.Tensor":
        return inputs @ weights.t()

    torch.compile(torch.sin)(torch.ones(8, device="cuda"))
    seconds = []
    for m, n, k in shapes:
        inputs = torch.randn(m, k, dtype=torch.bfloat16, device="cuda")
        weights = torch.randn(n, k, dtype=torch.bfloat16, device="cuda")
        torch.compiler.reset()  # Or it stops compiling after a few shapes of one function.
        torch.cuda.synchronize()
        start = time.perf_counter()
        torch.compile(linear, mode="max-autotune-no-cudagraphs", dynamic=False)(inputs, weights)
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    torch.cuda.empty_cache()
    return seconds


def time_rocke_tune(command: str, shapes: list[Shape], scratch: Path) -> float:
    """The seconds of a whole run, from the start of the process to its end."""
    options = [f"--shape={m}x{n}x{k}" for m, n, k in shapes]
    start = time.perf_counter()
    subprocess.run(
        [command, "--family=gemm", f"--out={scratch / 'results'}", *options],
        env={**os.environ, "ROCKE_CACHE": str(scratch / "cache")},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path, help="a CSV with the columns m, n and k")
    parser.add_argument("--shapes", type=int, default=3, help="how many of them to take (default: 3)")
    parser.add_argument("--rocke-tune", default="build/bin/rocke-tune", help="the command to compare")
    arguments = parser.parse_args()
    shapes = read_shapes(arguments.workload, arguments.shapes)
    if not shapes:
        parser.error("there are no shapes to time")

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        ours = [time_rocke_tune(arguments.rocke_tune, [shape], scratch / str(at)) for at, shape in enumerate(shapes)]
        together = time_rocke_tune(arguments.rocke_tune, shapes, scratch / "together")
        theirs = time_torch(shapes, scratch)
    report = {
        "rows": [
            {"m": m, "n": n, "k": k, "torch_seconds": round(their, 2), "rocke_tune_seconds": round(our, 2)}
            for (m, n, k), their, our in zip(shapes, theirs, ours, strict=True)
        ],
        "torch_seconds_per_shape": round(statistics.fmean(theirs), 2),
        "rocke_tune_seconds_per_shape_alone": round(statistics.fmean(ours), 2),
        "rocke_tune_seconds_per_shape_together": round(together / len(shapes), 2),
    }
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()

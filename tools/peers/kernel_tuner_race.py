"""Tunes the example filter with rocke-tune and with Kernel Tuner, from empty compile caches, and compares wall times.

Each tuner is judged against the optimum of its own exhaustive search, since they time kernels differently.
It needs an NVIDIA GPU, kernel_tuner and CuPy.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

os.environ.update(CUDA_CACHE_DISABLE="1", CUPY_CACHE_IN_MEMORY="1")

import kernel_tuner  # noqa: E402
import numpy as np  # noqa: E402

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "own-kernel"
RADIUS = 2
WIDTH = 2 * RADIUS + 1


def run_ours(command: str, shape: str, search: str) -> tuple[float, float]:
    """The wall time in seconds, and the winner's time."""
    with tempfile.TemporaryDirectory() as folder:
        line = [command, "--family", str(EXAMPLE / "filter.json"), "--shape", shape, "--search", search]
        environment = {**os.environ, "ROCKE_CACHE": f"{folder}/cache"}
        start = time.perf_counter()
        output = subprocess.check_output([*line, "--out", f"{folder}/out", "--json"], env=environment)
        return time.perf_counter() - start, json.loads(output)["rows"][0]["time_us"]


def make_problem(rows: int, columns: int) -> tuple[list[Any], list[Any]]:
    """The kernel's arguments, and what Kernel Tuner should check them against."""
    random = np.random.default_rng(0)
    out = random.standard_normal((rows, columns), dtype=np.float32)
    image = random.standard_normal((rows + WIDTH - 1, columns + WIDTH - 1), dtype=np.float32)
    weights = random.standard_normal((WIDTH, WIDTH), dtype=np.float32)
    expected = out.copy()
    for (y, x), weight in np.ndenumerate(weights):
        expected += 0.5 * weight * image[y : y + rows, x : x + columns]
    return [out, image, weights, np.int32(rows), np.int32(columns), np.float32(0.5)], [expected] + [None] * 5


def run_theirs(shape: str, strategy: str) -> tuple[float, list[float]]:
    """The wall time in seconds, and each candidate's time in the order of measurement."""
    rows, columns = map(int, shape.split("x"))
    arguments, answer = make_problem(rows, columns)
    space = json.loads((EXAMPLE / "filter.json").read_text())["parameters"]
    rules = [
        "BLOCK_X * BLOCK_Y <= 512",
        "BLOCK_X * BLOCK_Y % 32 == 0",
        f"{columns} % TILE_X == 0",
        f"{rows} % TILE_Y == 0",
    ]
    start = time.perf_counter()
    results, _ = kernel_tuner.tune_kernel(
        "filter",
        f"#define RADIUS {RADIUS}\n// {strategy}\n" + (EXAMPLE / "filter.hip").read_text(),
        (columns, rows),
        arguments,
        {name.upper(): values for name, values in space.items()},
        block_size_names=["BLOCK_X", "BLOCK_Y"],
        grid_div_x=["BLOCK_X", "TILE_X"],
        grid_div_y=["BLOCK_Y", "TILE_Y"],
        restrictions=rules,
        answer=answer,
        atol=1e-4,
        lang="cupy",
        strategy=strategy,
        quiet=True,
    )
    return time.perf_counter() - start, [r["time"] for r in results if isinstance(r.get("time"), float)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", default="build/bin/rocke-tune")
    parser.add_argument("--shape", default="1080x1920")
    options = parser.parse_args()

    def report(tuner: str, search: str, seconds: float, share: float) -> None:
        row = {"tuner": tuner, "search": search, "seconds": round(seconds, 2), "share_of_optimum": round(share, 3)}
        print(json.dumps(row), flush=True)

    guided_seconds, guided = run_ours(options.command, options.shape, "guided")
    seconds, optimum = run_ours(options.command, options.shape, "exhaustive")
    report("rocke-tune", "guided", guided_seconds, optimum / guided)
    report("rocke-tune", "exhaustive", seconds, 1)
    genetic_seconds, genetic = run_theirs(options.shape, "genetic_algorithm")
    print(f"Kernel Tuner's genetic search took {genetic_seconds:.1f} s for {len(genetic)} candidates.", file=sys.stderr)
    seconds, times = run_theirs(options.shape, "brute_force")
    report("Kernel Tuner", "genetic_algorithm", genetic_seconds, min(times) / min(genetic))
    report("Kernel Tuner", "brute_force", seconds, 1)


if __name__ == "__main__":
    main()

"""What the PyTorch peer benchmarks share: cold-cache graph timing, a process a shape, and the report."""

import argparse
import json
import math
import multiprocessing
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

Row = dict[str, Any]
Operands = tuple[torch.Tensor, ...]
Layer = Callable[..., Any]

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
POOL_BYTES = 2 << 30
FLUSH_BYTES = 1 << 30
SAMPLE_US = 1000
MOST_CALLS = 64


@dataclass
class Worker:
    """A worker's link to the main process. Workers compile side by side, but use the GPU in turn."""

    link: Connection
    has_turn: bool = False

    def wait_for_turn(self) -> None:
        if not self.has_turn:
            self.link.send(("ready", None, None))
            self.link.recv()
            self.has_turn = True

    def enter(self, peer: str, measure: Callable[[], float]) -> None:
        """Reports one peer's time, or why there is none."""
        try:
            self.link.send(("peer_us", peer, measure()))
        except Exception as error:  # One peer's failure must not lose the others.
            traceback.print_exc()
            self.link.send(("failures", peer, f"{type(error).__name__}: {error}"[:400]))


@cache
def flush_buffer() -> torch.Tensor:
    return torch.zeros(FLUSH_BYTES // 4, device="cuda")


def replay_us(graph: torch.cuda.CUDAGraph, samples: int) -> float:
    """A long read before each replay empties the cache, and holds the stream until the replay is queued."""
    times = []
    for _ in range(samples + 1):
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        flush_buffer().sum()
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        times.append(1000 * float(start.elapsed_time(stop)))
        time.sleep(times[-1] * 1e-6)  # The rest that `bench` gives a card at its power limit.
    return statistics.median(times[1:])


def graph_us(layer: Layer, calls: Sequence[Operands], samples: int) -> float:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        try:
            outputs = [layer(*operands) for operands in calls]  # Kept, so that outputs rotate too.
        finally:
            graph.capture_end()
    elapsed = replay_us(graph, samples)
    del outputs
    return elapsed


@cache
def graph_cost_us() -> float:
    """What a replay costs besides its kernels, from graphs of one tiny kernel and of nine."""
    tiny = (torch.zeros(1, device="cuda"),)
    torch.neg_(*tiny)
    one, nine = (graph_us(torch.neg_, [tiny] * count, 9) for count in (1, 9))
    return max(one - (nine - one) / 8, 0)


def rotation(row: Row, operands: Operands) -> list[Operands]:
    """The operands of each call of a sample: copies, until the calls have touched a whole pool."""
    calls = min(max(math.ceil(SAMPLE_US / (row.get("time_us") or SAMPLE_US)), 2), MOST_CALLS)
    room = torch.cuda.mem_get_info()[0] // 4 // sum(operand.nbytes for operand in operands)
    count = min(calls, math.ceil(POOL_BYTES / row["bytes"]), room)
    copies = [operands] + [tuple(operand.clone() for operand in operands) for _ in range(count - 1)]
    return [copies[call % len(copies)] for call in range(calls)]


def time_us(layer: Layer, calls: Sequence[Operands], samples: int = 9) -> float:
    layer(*calls[0])
    torch.cuda.synchronize()
    return (graph_us(layer, calls, samples) - graph_cost_us()) / len(calls)


def check(found: torch.Tensor, wanted: torch.Tensor) -> None:
    """Loose: it only shows that the peer computes the same thing."""
    error = float((found.float() - wanted).norm() / wanted.norm().clamp_min(1e-30))
    if not error < 0.03:
        raise ValueError(f"its result is off by {error:.3g}")


def work(compete: Callable[[Row, Worker], None], row: Row, link: Connection) -> None:
    with torch.no_grad():
        compete(row, Worker(link))
    link.close()
    os._exit(0)  # PyTorch takes long to wind down.


def listen(link: Connection, result: Row, deadline: float) -> bool:
    """Notes what a worker reports. True if it then waits for its turn."""
    try:
        while link.poll(max(deadline - time.monotonic(), 0)):
            kind, peer, value = link.recv()
            if kind == "ready":
                return True
            result[kind][peer] = value
    except (EOFError, ConnectionError):
        pass
    return False


def run_workers(compete: Callable[[Row, Worker], None], results: Sequence[Row], limit: float) -> None:
    context = multiprocessing.get_context("spawn")
    workers = []
    for result in results:
        link, theirs = context.Pipe()
        process = context.Process(target=work, args=(compete, result, theirs))
        process.start()
        theirs.close()
        workers.append((process, link, result))
    deadline = time.monotonic() + limit
    ready = [worker for worker in workers if listen(worker[1], worker[2], deadline)]
    for process, _, _ in (worker for worker in workers if worker not in ready):
        process.kill()
    for process, link, result in ready:
        link.send("go")
        listen(link, result, time.monotonic() + limit / 4)
        process.kill()
        process.join()


def report(results: Sequence[Row], peers: Sequence[str]) -> dict[str, float]:
    """Prints each time with its ratio to ours, and returns the geometric means of those ratios."""
    names = [*peers, "floor"]
    ratios: dict[str, list[float]] = {name: [] for name in names}
    print(f"{'us (over ours)':<48}{'ours':>9}" + "".join(f"{name:>19}" for name in names))
    for result in results:
        line = f"{result['name']:<48}{result['time_us']:>9.2f}"
        for name in names:
            theirs = result["floor_us"] if name == "floor" else result["peer_us"].get(name)
            if theirs:
                ratios[name].append(theirs / result["time_us"])
            line += f"{theirs:>11.2f} ({ratios[name][-1]:5.2f})" if theirs else f"{'failed':>19}"
        print(line)
    means = {name: statistics.geometric_mean(values) for name, values in ratios.items() if values}
    for name, mean in means.items():
        print(f"{name}: geometric mean {mean:.3f}, least {min(ratios[name]):.3f}, over {len(ratios[name])} shapes")
    return means


def main(family: str, peers: Sequence[str], compete: Callable[[Row, Worker], None]) -> int:
    parser = argparse.ArgumentParser(description=f"Times PyTorch's peers on the {family} rows of a bench file.")
    parser.add_argument("bench", type=Path, help="a file from `rocke-tune bench --out`, made on this GPU")
    parser.add_argument("--out", type=Path, help="where to write the results as JSON")
    parser.add_argument("--limit", type=float, default=60, help="seconds that a worker may take to compile")
    parser.add_argument("--launch-us", type=float, default=1.5, help="the floor's fixed part; H100 by default")
    parser.add_argument("--tb-per-s", type=float, default=3.13, help="the floor's memory rate")
    parser.add_argument("--tflops", type=float, default=800, help="the floor's matrix rate")
    options = parser.parse_args()
    try:
        bench = json.loads(options.bench.read_text())
        results = [row for row in bench["rows"] if row["family"] == family and row.get("time_us")]
        results = [row for row in results if row["dtype"] in DTYPES]
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{options.bench} is no bench file: {error}")
    if not results:
        parser.error(f"{options.bench} has no timed {family} row in {', '.join(DTYPES)}")
    for row in results:
        memory_us = options.launch_us + row["bytes"] / options.tb_per_s / 1e6
        row.update(peer_us={}, failures={}, floor_us=max(memory_us, row["flops"] / options.tflops / 1e6))
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    worker_count = min(len(os.sched_getaffinity(0)), 16)
    for first in range(0, len(results), worker_count):
        run_workers(compete, results[first : first + worker_count], options.limit)
    for row in results:
        for peer in (peer for peer in peers if peer not in row["peer_us"]):
            why = row["failures"].setdefault(peer, "its process died or ran out of time")
            print(f"{row['name']}: {peer}: {why}", file=sys.stderr)
    summary = {"format": 1, "device": bench.get("device"), "torch": torch.__version__}
    summary |= {"geometric_means": report(results, peers), "rows": results}
    if options.out:
        options.out.write_text(json.dumps(summary, indent=1) + "\n")
    return int(any(row["failures"] for row in results))

#!/usr/bin/env python3
"""Runs known PyTorch GEMMs under cuBLASLt's log and under TunableOp, and checks what `rocke-tune shapes` reads back."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Gemm(NamedTuple):
    """A row-major problem, as `shapes` prints it. A leading dimension of 0 is the packed one."""

    m: int
    n: int
    k: int
    dtype: str
    layout: str
    batch: int = 1
    bias: int = 0
    lda: int = 0


CALLS = 3
GEMMS = [
    Gemm(16, 1280, 512, "bf16", "rcr"),
    Gemm(48, 384, 256, "bf16", "rrr"),
    Gemm(96, 160, 320, "fp16", "crr"),
    Gemm(72, 200, 136, "fp16", "ccr"),
    Gemm(100, 208, 64, "bf16", "rcr", bias=1),
    Gemm(40, 112, 192, "bf16", "rcr", lda=256),
    Gemm(64, 128, 32, "fp16", "rrr", batch=6),
    Gemm(136, 264, 520, "fp32", "rcr"),
]


def run_gemms() -> None:
    """The child process. Both libraries read their settings from the environment when they load."""
    import torch  # type: ignore[import-not-found, unused-ignore]

    types = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
    for gemm in GEMMS:

        def filled(*shape: int, name: str = gemm.dtype) -> "torch.Tensor":
            return torch.ones(*shape, dtype=types[name], device="cuda")

        batch = (gemm.batch,) if gemm.batch > 1 else ()
        if gemm.layout[0] == "r":
            a = filled(*batch, gemm.m, gemm.lda or gemm.k)[..., : gemm.k]
        else:
            a = filled(*batch, gemm.k, gemm.m).mT
        b = filled(*batch, gemm.k, gemm.n) if gemm.layout[1] == "r" else filled(*batch, gemm.n, gemm.k).mT
        for _ in range(CALLS):
            if gemm.bias:
                torch.addmm(filled(gemm.n), a, b)
            else:
                torch.matmul(a, b)
    torch.cuda.synchronize()


def check(command: str, path: Path, calls: int) -> bool:
    """Prints how the file's shapes differ from those that were run."""
    result = subprocess.run([command, "shapes", "--json", str(path)], stdout=subprocess.PIPE, check=False)
    rows = json.loads(result.stdout) if result.returncode == 0 else []
    read = {(Gemm(**{name: row[name] for name in Gemm._fields if name in row}), row["calls"]) for row in rows}
    ran = {(gemm, calls) for gemm in GEMMS}
    for gemm, count in sorted(ran - read):
        print(f"  run but not read: {gemm}, {count} calls")
    for gemm, count in sorted(read - ran):
        print(f"  read but not run: {gemm}, {count} calls")
    print(f"{path.name}: {len(ran & read)} of {len(ran)} GEMMs read back, and {len(read - ran)} others")
    return ran == read


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("."), help="the folder that keeps the logs")
    parser.add_argument("--command", default="build/bin/rocke-tune", help="the path of rocke-tune")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        run_gemms()
        return 0
    if not shutil.which(arguments.command):
        parser.error(f"there is no {arguments.command}; give its path with --command")
    arguments.out.mkdir(parents=True, exist_ok=True)
    log, table = arguments.out / "cublaslt.log", arguments.out / "tunableop0.csv"
    log.unlink(missing_ok=True)
    table.unlink(missing_ok=True)
    settings = [
        {"CUBLASLT_LOG_LEVEL": "2", "CUBLASLT_LOG_FILE": str(log)},
        {"PYTORCH_TUNABLEOP_ENABLED": "1", "PYTORCH_TUNABLEOP_FILENAME": str(arguments.out / "tunableop%d.csv")},
    ]
    children = [subprocess.Popen([sys.executable, __file__, "--child"], env=os.environ | extra) for extra in settings]
    codes = [child.wait() for child in children]
    checks = [check(arguments.command, log, CALLS), check(arguments.command, table, 1)]
    return 0 if all(checks) and not any(codes) else 1


if __name__ == "__main__":
    sys.exit(main())

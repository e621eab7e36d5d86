"""Counts other instructions per MFMA in the main loop of our default bf16 GEMM kernels and of Triton's.

Both are cross-compiled, so no GPU is needed: pip install triton, then run this with the built rocke-tune.
Triton gets the same tile and atom, an unmasked K, and whichever of four and eight waves suits it better.
"""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

TILE_K = 64
SHAPES = {128: "2048x2048x1024", 256: "8192x8192x1024"}  # Whose default kernel has that tile.

# These narrow the space to the default, which a build always includes; a second kernel means that they are outdated.
OUR_SETTINGS = {
    "gfx942": {"atom": "16x16x16", "direct_to_lds": 0, "stages": 1},
    "gfx950": {"atom": "16x16x32", "direct_to_lds": 1, "stages": 2},
}


@triton.jit
def gemm(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    size: tl.tensor,
    depth: tl.tensor,
    tile: tl.constexpr,
    tile_k: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * tile + tl.arange(0, tile)
    columns = tl.program_id(1) * tile + tl.arange(0, tile)
    along_k = tl.arange(0, tile_k)
    from_a = a + (rows % size)[:, None] * depth + along_k[None, :]
    from_b = b + (columns % size)[None, :] * depth + along_k[:, None]
    sums = tl.zeros((tile, tile), tl.float32)
    for _ in range(tl.cdiv(depth, tile_k)):
        sums = tl.dot(tl.load(from_a), tl.load(from_b), sums)
        from_a += tile_k
        from_b += tile_k
    inside = (rows[:, None] < size) & (columns[None, :] < size)
    tl.store(c + rows[:, None] * size + columns[None, :], sums.to(tl.bfloat16), mask=inside)


def others_per_mfma(code_object: Path) -> float:
    """The lowest ratio of any loop with MFMAs: from a label to a branch back to it."""
    objdump = shutil.which("llvm-objdump-22") or "llvm-objdump"
    listing = subprocess.check_output(
        [objdump, "-d", "--symbolize-operands", "--no-leading-addr", code_object], text=True
    )
    mnemonics: list[str] = []
    labels: dict[str, int] = {}
    ratios = []
    for line in listing.splitlines():
        if label := re.fullmatch(r"<(\w+)>:", line):
            labels[label[1]] = len(mnemonics)
        elif line.startswith("\t"):
            mnemonic, operand, *_ = [*line.split(), ""]
            mnemonics.append(mnemonic)
            kinds = Counter("mfma" in name for name in mnemonics[labels.get(operand, len(mnemonics)) :])
            if kinds[True]:
                ratios.append(kinds[False] / kinds[True])
    return min(ratios)


def tritons_ratio(arch: str, tile: int, waves: int) -> float:
    signature = {"a": "*bf16", "b": "*bf16", "c": "*bf16", "size": "i32", "depth": "i32"}
    # What Triton's launcher tells the compiler of aligned tensors under 2 GiB; the second enables buffer loads.
    hints = {
        (index,): [["tt.divisibility", 16]] + ([["tt.pointer_range", 32]] if kind.startswith("*") else [])
        for index, kind in enumerate(signature.values())
    }
    constants = {"tile": tile, "tile_k": TILE_K}
    source = ASTSource(gemm, signature | dict.fromkeys(constants, "constexpr"), constants, hints)
    options = {"num_warps": waves, "num_stages": 2, "matrix_instr_nonkdim": 16, "kpack": 2 if arch == "gfx942" else 1}
    kernel = triton.compile(source, target=GPUTarget("hip", arch, 64), options=options)
    with tempfile.NamedTemporaryFile(suffix=".hsaco") as file:
        Path(file.name).write_bytes(kernel.asm["hsaco"])
        return others_per_mfma(Path(file.name))


def our_ratio(tuner: str, arch: str, tile: int) -> float:
    settings = OUR_SETTINGS[arch] | {"tile_m": tile, "tile_n": tile, "tile_k": TILE_K}
    settings |= {"waves_m": 2, "waves_n": tile // 64, "swizzle": 1, "waves_per_eu": 1}
    command = [tuner, "--family", "gemm", "--shape", SHAPES[tile], "--gpu-targets", arch, "--build-only", "--json"]
    command += [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    objects = [
        Path(path) for path in json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["objects"]
    ]
    (tiled,) = [path for path in objects if b"gemm_tiled" in path.read_bytes()]
    return others_per_mfma(tiled)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuner", default="build/bin/rocke-tune")
    tuner = parser.parse_args().tuner
    print(f"arch    tile     rocke  Triton {triton.__version__}")
    for arch in OUR_SETTINGS:
        for tile in SHAPES:
            theirs = min(tritons_ratio(arch, tile, waves) for waves in (4, 8))
            print(f"{arch}  {tile}x{tile}  {our_ratio(tuner, arch, tile):.3f}  {theirs:.3f}", flush=True)


if __name__ == "__main__":
    main()

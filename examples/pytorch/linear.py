"""A PyTorch linear layer, for inference, that runs on librocke through ctypes.

As a program it checks itself against PyTorch in fp64, eagerly and from a graph:

    python3 linear.py --library build/lib/librocke.so --tables results
"""

import argparse
import ctypes
import math
import sys
from ctypes import byref, c_char, c_char_p, c_double, c_float, c_int32, c_int64, c_size_t, c_void_p, sizeof

import torch

DTYPES = {torch.bfloat16: 1, torch.float16: 2, torch.float32: 3, torch.float64: 5}
ANY_WORKSPACE = c_size_t(-1)


class Error(ctypes.Structure):
    _fields_ = (("status", c_int32), ("message", c_char * 1020))


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("device", c_char_p),
        ("miss_log", c_char_p),
        ("cpus", c_void_p),
        *((name, c_int32) for name in ("cpu_count", "strict", "no_overlap", "table_units", "no_vendor", "reserved")),
    )


class Gemm(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_int64) for name in ("m", "n", "k")),
        *((name, c_int32) for name in ("dtype", "out_dtype", "layout", "activation", "beta", "bias")),
        *((name, c_int64) for name in ("batch", "lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c", "align")),
        *((name, c_int32) for name in ("dtype_b", "scale_a", "scale_b", "reserved")),
    )


class Plan(ctypes.Structure):
    _fields_ = (
        ("workspace_bytes", c_size_t),
        ("source", c_int32),
        ("split_k", c_int32),
        ("time_us", c_float),
        ("vendor_us", c_float),
        ("vendor_is_faster", c_int32),
        ("scale_layout", c_int32),
        ("is_vendor", c_int32),
        ("reserved", c_int32 * 7),
        ("opaque", c_char * 448),
    )


class Operands(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_void_p) for name in ("a", "b", "c", "bias", "workspace")),
        ("workspace_bytes", c_size_t),
        *((name, c_void_p) for name in ("scale_a", "scale_b")),
        *((name, c_int32) for name in ("scale_layout", "reserved")),
    )


class Rocke:
    """Tables, opened for one device."""

    def __init__(self, library: str, tables: str, device: torch.device) -> None:
        self.calls = ctypes.CDLL(library)
        self.handle = c_void_p()
        vendor = "hip" if torch.version.hip else "cuda"
        name = "cpu" if device.type == "cpu" else f"{vendor}:{device.index or 0}"
        options = Options(size=sizeof(Options), device=name.encode())
        self.call("rocke_open", tables.encode(), byref(options), byref(self.handle))

    def call(self, name: str, *arguments: object) -> None:
        error = Error()
        if self.calls[name](*arguments, byref(error)):
            raise RuntimeError(error.message.decode(errors="replace"))

    def plan(self, gemm: Gemm) -> Plan:
        plan = Plan()
        self.call("rocke_gemm_plan", self.handle, byref(gemm), ANY_WORKSPACE, byref(plan))
        return plan

    def describe(self, plan: Plan) -> str:
        line = ctypes.create_string_buffer(512)
        self.calls.rocke_plan_describe(byref(plan), line, c_size_t(len(line)))
        return line.value.decode()

    def close(self) -> None:
        self.calls.rocke_close(self.handle)
        self.handle = c_void_p()


class Linear(torch.nn.Module):
    """Computes what `layer` does, with its weights, on the current stream."""

    def __init__(self, rocke: Rocke, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.rocke = rocke
        self.layer = layer
        self.last_plan = Plan()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        weight, bias = self.layer.weight.contiguous(), self.layer.bias
        n, k = weight.shape
        if (inputs.shape[-1], inputs.dtype, inputs.device) != (k, weight.dtype, weight.device):
            raise ValueError(f"the layer takes rows of {k} {weight.dtype} on {weight.device}")
        rows = inputs.reshape(-1, k).contiguous()
        outputs = rows.new_empty((*inputs.shape[:-1], n))
        if not len(rows):
            return outputs
        pointers = [rows.data_ptr(), weight.data_ptr(), outputs.data_ptr(), 0 if bias is None else bias.data_ptr()]
        gemm = Gemm(sizeof(Gemm), len(rows), n, k, DTYPES[rows.dtype], bias=bias is not None)
        gemm.align = math.gcd(16, *pointers)
        plan = self.last_plan = self.rocke.plan(gemm)
        # PyTorch's allocator keeps this memory for the stream until the work that is queued on it has run.
        workspace = rows.new_empty(plan.workspace_bytes + 255, dtype=torch.uint8)
        operands = Operands(sizeof(Operands), *pointers, (workspace.data_ptr() + 255) & -256, plan.workspace_bytes)
        stream = c_void_p(torch.cuda.current_stream(rows.device).cuda_stream if rows.is_cuda else None)
        self.rocke.call("rocke_gemm_launch", byref(plan), byref(operands), c_double(1), c_double(0), stream)
        return outputs


def is_right(layer: torch.nn.Linear, inputs: torch.Tensor, outputs: torch.Tensor) -> bool:
    bias = None if layer.bias is None else layer.bias.double()
    expected = torch.nn.functional.linear(inputs.double(), layer.weight.double(), bias)
    return bool(torch.allclose(outputs.double(), expected, rtol=torch.finfo(outputs.dtype).eps, atol=1e-4))


def is_right_from_a_graph(linear: Linear, inputs: torch.Tensor) -> bool:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = linear(inputs)
    inputs.normal_()
    graph.replay()
    return is_right(linear.layer, inputs, outputs)


def main() -> int:
    parser = argparse.ArgumentParser(description="Checks a linear layer on librocke against PyTorch.")
    parser.add_argument("--library", default="librocke.so.0")
    parser.add_argument("--tables", default="results")
    arguments = parser.parse_args()
    device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    dtype = torch.float32 if device.type == "cpu" else torch.bfloat16
    rocke = Rocke(arguments.library, arguments.tables, device)
    torch.manual_seed(0)
    wrong = 0
    for m, n, k, bias in (
        (16, 4096, 4096, False),
        (1, 4096, 4096, False),
        (200, 3072, 1536, False),
        (33, 1001, 515, True),
    ):
        layer = torch.nn.Linear(k, n, bias, device, dtype).requires_grad_(False)
        linear = Linear(rocke, layer)
        inputs = torch.randn(m, k, device=device, dtype=dtype)
        right = is_right(layer, inputs, linear(inputs)) and (
            not inputs.is_cuda or is_right_from_a_graph(linear, inputs)
        )
        print("right" if right else "WRONG", rocke.describe(linear.last_plan))
        wrong += not right
    rocke.close()
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())

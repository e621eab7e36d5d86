#!/usr/bin/env python3
"""Holds every known type of model to the layers that transformers builds from the same config.json.

Usage: against_transformers.py ROCKE_TUNE [CONFIG...]. Without configs it makes many of each type.
"""

import copy
import dataclasses
import json
import math
import random
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

Config = dict[str, Any]
Layers = Counter[tuple[Any, ...]]

LAYERS = 6
# Servers run each of these as one GEMM with the module that it is mapped to.
FUSED = {"k_proj": "q_proj", "v_proj": "q_proj", "key": "query", "value": "query", "gate_proj": "up_proj"}
FUSED |= {"in_proj_z": "in_proj_qkv", "in_proj_a": "in_proj_b", "kv_a_proj_with_mqa": "q_a_proj"}
FUSED_IN_DEEPSEEK_V4 = {"self_attn.kv_proj": "self_attn.q_a_proj", "compressor.gate_proj": "compressor.kv_proj"}
FUSED_IN_DEEPSEEK_V4 |= {"indexer.gate_proj": "indexer.kv_proj"}
# As docs/workloads.md says: heads other than the language model's, and norms that are part of a larger operation.
LEFT_OUT = re.compile(r"pooler|classifier|score$|seq_relationship|qa_outputs|hc(_head)?\.input_norm")
NEVER_QUANTISED = re.compile(
    r"(gate|router|shared_expert_gate|weights_proj|(compressor|indexer)\.kv_proj)$|lm_head|^cls"
)

# Keys that no config class declares, or whose values cannot be made up from a default.
CHANGES: list[Config] = [
    *({key: True} for key in ("attention_bias", "mlp_bias", "qkv_bias", "use_qk_norm", "new_decoder_architecture")),
    *({key: 48} for key in ("head_dim", "num_experts", "num_local_experts", "n_inner", "moe_latent_size")),
    *({key: 2} for key in ("num_key_value_heads", "num_kv_heads", "mamba_n_groups", "full_attention_interval")),
    {"new_decoder_architecture": True, "num_kv_heads": 2, "num_ln_in_parallel_attn": 1},
    {"num_ln_in_parallel_attn": 2, "ffn_hidden_size": 208},
    {"multi_query": False, "num_kv_heads": 2},
    {"hidden_size": 384, "num_hidden_layers": 3, "num_attention_heads": 4},
    {"mlp_only_layers": [1, 5], "moe_layers": [0, 2], "no_rope_layers": [0, 1, 0, 0, 1, 1]},
    {"moe_layers": [], "no_rope_layers": []},
    {"layer_types": ["full_attention", "linear_attention", "full_attention"] * 2},
    {"layer_types": ["sliding_attention", "compressed_sparse_attention", "heavily_compressed_attention"] * 2},
    {"compress_ratios": [0, 4, 4, 128, 0, 4, 0]},
    {"mlp_layer_types": ["sparse", "dense", "sparse"] * 2, "indexer_types": ["full", "shared", "shared"] * 2},
    {"index_topk_freq": 3, "index_skip_topk_offset": 1},
    {"index_topk_pattern": "FSSFFS"},
    {"hybrid_override_pattern": "M-M*EE-"},
    {"hybrid_override_pattern": "M-M*EE-", "moe_latent_size": 48, "mlp_bias": True},
    {"layers_block_type": ["mamba", "moe", "attention", "attention", "mlp"]},
    {"moe_layer_freq": 2},
    {"num_experts": 0},
    {"n_shared_experts": 0},
]
# A config with one of these may be refused.
REFUSABLE = re.compile(r"add_cross_attention|is_encoder_decoder|moe_layer_freq|layer_types|is missing, 0|is 1407")
REFUSABLE_IN = {"deepseek_v4": "n_shared_experts", "glm4_moe_lite": "head_dim"}


def config_class(name: str) -> type[transformers.PreTrainedConfig]:
    """Kimi K2 brings its own code, a copy of DeepSeek V3's, and transformers builds it as that."""
    return transformers.CONFIG_MAPPING["deepseek_v3" if name == "kimi_k2" else name]


def build(config: Config) -> torch.nn.Module:
    """The language model, on the meta device."""
    config = {key: value for key, value in copy.deepcopy(config).items() if key != "quantization_config"}
    config.get("text_config", {}).pop("quantization_config", None)
    whole = config_class(config["model_type"]).from_dict(config)
    text = whole.get_text_config()
    named = getattr(transformers, (config.get("architectures") or [""])[0], None)
    with torch.device("meta"):
        if named and text is whole:
            return named(text)
        if text.model_type in ("bert", "roberta", "xlm-roberta", "vit"):
            return transformers.AutoModel.from_config(text)
        if type(text) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            return transformers.AutoModelForCausalLM.from_config(text)
        head = torch.nn.Linear(text.hidden_size, text.vocab_size, bias=False)
        return torch.nn.ModuleDict({"model": transformers.AutoModel.from_config(text), "lm_head": head})


def fused_name(name: str, modules: dict[str, torch.nn.Module]) -> str:
    for part, leader in (FUSED | FUSED_IN_DEEPSEEK_V4).items():
        if name.endswith("." + part) and name.removesuffix(part) + leader in modules:
            return name.removesuffix(part) + leader
    return name


def linear_layers(model: torch.nn.Module, fused: bool = True) -> dict[str, list[Any]]:
    """N, K, bias and batch, by the name of the first of the modules that are fused."""
    modules = dict(model.named_modules())
    found: dict[str, list[Any]] = {}
    for name, module in modules.items():
        kind = type(module).__name__
        weight = getattr(module, "weight", None)
        if weight is None or weight.dim() != 2 or isinstance(module, torch.nn.Embedding) or LEFT_OUT.search(name):
            continue
        n, k = reversed(weight.shape) if kind == "Conv1D" else weight.shape
        batch = module.n_groups if "Grouped" in kind else 1
        key = fused_name(name, modules) if fused else name
        layer = found.setdefault(key, [0, k, getattr(module, "bias", None) is not None, batch])
        layer[0] += n // batch
    return found


def built_layers(model: torch.nn.Module, quantised: set[str], fused: bool) -> Layers:
    layers: Layers = Counter()
    modules = dict(model.named_modules())
    for name, (n, k, bias, batch) in linear_layers(model, fused).items():
        layers["gemm", n, k, bias, batch, fused_name(name, modules) in quantised] += n > 0 and k > 0
    for name, module in modules.items():
        kind = type(module).__name__
        if kind.endswith("Experts"):
            experts, *widths = module.down_proj.shape
            hidden, width = reversed(widths) if kind in ("Llama4TextExperts", "GptOssExperts") else widths
            config = modules.get("model", model).config
            layers["moe", experts, config.num_experts_per_tok, hidden, width] += 1
        elif re.search("(RMS|Layer)Norm", kind) and not LEFT_OUT.search(name):
            weight = getattr(module, "weight", None)
            width = math.prod(weight.shape) if weight is not None else modules[name.rpartition(".")[0]].head_dim
            layers["norm", "rmsnorm" if "RMS" in kind else "layernorm", width] += 2 if name.endswith("qk_norm") else 1
    return +layers


def read_layers(run: subprocess.CompletedProcess[str]) -> Layers:
    layers: Layers = Counter()
    for row in json.loads(run.stdout):
        if row["family"] == "gemm":
            key = (row["n"], row["k"], bool(row.get("bias")), row.get("batch", 1), row["dtype"] == "fp8")
            layers["gemm", *key] += row["calls"]
        elif row["family"] == "moe":
            layers["moe", row["experts"], row["top_k"], row["hidden"], row["intermediate"]] += row["calls"]
        else:
            layers["norm", row["kind"], row["cols"]] += row["calls"]
    for calls, name, shape in re.findall(r"Skipped .*\(calls: (\d+)\), first at .*?: (\w+), ([\dx]+): ", run.stderr):
        if name == "experts":
            layers["moe", *map(int, shape.split("x"))] += int(calls)
        elif name.endswith("_norm"):
            layers["norm", "rmsnorm", int(shape)] += int(calls)
    return layers


def compare(command: str, config: Config, model: torch.nn.Module, quantised: set[str], fused: bool) -> tuple[str, str]:
    """Gives "right", "refused" or "wrong", and why."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        file.write(json.dumps(config, indent=1))
        file.flush()
        options = ["--json", "--tokens", "1", *([] if fused else ["--unfused"])]
        run = subprocess.run([command, "shapes", *options, file.name], capture_output=True, text=True)
    if run.returncode or "must be a multiple" in run.stderr:
        return "refused" if run.returncode in (0, 2) else "wrong", run.stderr.strip()
    built, read = built_layers(model, quantised, fused), read_layers(run)
    return "right" if built == read else "wrong", f"lacks {dict(built - read)}, adds {dict(read - built)}"


def small_config(name: str, seed: random.Random) -> Config:
    """Every size of the type's config class, each unlike its default and most unlike each other."""
    config: Config = {"model_type": name}
    sizes = iter(seed.sample(range(48, 1024, 16), 40))
    for field in dataclasses.fields(config_class(name + "_text" if name.endswith("_vl") else name)):
        if re.fullmatch(r"num_hidden_layers|n_layer", field.name):
            config[field.name] = LAYERS
        elif re.fullmatch(r"hidden_size|n_embd", field.name):
            config[field.name] = 1152
        elif re.fullmatch(r"num_attention_heads|n_head|mamba_num_heads|linear_num_value_heads", field.name):
            config[field.name] = 12
        elif re.search(r"_heads$|_groups$|_per_tok$|shared_experts|_step$|_replace$|_interval$|hc_mult", field.name):
            config[field.name] = seed.choice([2, 3, 4])
        elif re.search(r"(_size|_size_mlp|_dim|_rank|_experts)$", field.name) and type(field.default) is int:
            config[field.name] = next(sizes)
    for key in ("chunk_size", "attention_chunk_size", "type_vocab_size", "image_size", "patch_size"):
        config.pop(key, None)
    if name == "deepseek_v4":
        config |= {"n_shared_experts": 1, "num_key_value_heads": 1}
    return config | ({"head_dim": 80} if name == "ministral" else {}) | {"pad_token_id": None}


def variants(name: str, seed: random.Random) -> Iterator[Config]:
    yield {"model_type": name}
    small = small_config(name, seed)
    yield config_class(name).from_dict(copy.deepcopy(small)).to_dict() | {"model_type": name}
    for key in small.keys() - {"model_type", "pad_token_id"}:
        yield {other: value for other, value in small.items() if other != key}
        yield small | {key: None}
    for field in dataclasses.fields(config_class(name)):
        if type(field.default) is bool and not re.search("output_|return_|use_cache", field.name):
            yield small | {field.name: not field.default}
    for change in CHANGES:
        yield small | change
    stem = config_class(name).__name__.removesuffix("Config")
    for head in ("Model", "ForCausalLM", "ForMaskedLM", "ForPreTraining", "ForSequenceClassification"):
        if hasattr(transformers, stem + head) and "_vl" not in name:
            yield small | {"architectures": [stem + head]}


def with_fp8(config: Config, model: torch.nn.Module, seed: random.Random) -> tuple[Config, set[str]]:
    """Quantises about half of the linear layers, and names the others as transformers does."""
    modules = dict(model.named_modules())
    chosen = {name for name in linear_layers(model) if seed.random() < 0.5 and not NEVER_QUANTISED.search(name)}
    kept = [name for name, module in modules.items() if not list(module.children())]
    kept = [name for name in kept if fused_name(name, modules) not in chosen]
    return config | {"quantization_config": {"quant_method": "fp8", "modules_to_not_convert": kept}}, chosen


def check_type(command: str, name: str, wrappers: dict[str, str]) -> bool:
    seed = random.Random(name)
    small = small_config(name, seed)
    text = {key: value for key, value in small.items() if key != "model_type"}
    nested = [{"model_type": outer, "text_config": text} for outer, inner in wrappers.items() if inner == name]
    verdicts: Counter[str] = Counter()
    for config in [small, *variants(name, seed), *nested]:
        try:
            model = build(config)
        except Exception:  # Not every change makes a model of every type.
            if config is small or config in nested:
                raise
            verdicts["not built"] += 1
            continue
        results = [compare(command, config, model, set(), fused) for fused in (True, False)]
        if config is small:
            half, quantised = with_fp8(config, model, seed)
            results += [compare(command, half, model, quantised, fused) for fused in (True, False)]
        for verdict, why in results:
            if verdict == "refused" and not (REFUSABLE.search(why) or REFUSABLE_IN.get(name, "\0") in why):
                verdict = "wrong"
            verdicts[verdict] += 1
            if verdict == "wrong":
                print(f"{json.dumps(config)}\n    {why}")
    print(name, dict(verdicts), flush=True)
    return not verdicts["wrong"] and verdicts["right"] >= 40


def check_file(command: str, path: str) -> bool:
    """Sizes only: transformers quantises a model as it loads the weights."""
    config = json.loads(Path(path).read_text())
    for part in (config, config.get("text_config", {})):
        part.pop("quantization_config", None)
    try:
        model = build(config)
    except Exception as error:  # Then only a refusal is right.
        print(f"transformers cannot build {path}: {error!r:.100}")
        model = torch.nn.Module()
    verdict, why = compare(command, config, model, set(), fused=True)
    print(verdict, path, "" if verdict == "right" else why)
    return verdict != "wrong"


def main() -> int:
    command, *paths = sys.argv[1:]
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    warnings.simplefilter("ignore")
    if paths:
        return not all([check_file(command, path) for path in paths])
    folder = Path(__file__).parents[3] / "spaces" / "model_types"
    files = [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]
    wrappers = {outer: inner for file in files for outer, inner in file.get("multimodal", {}).items()}
    return not all([check_type(command, name, wrappers) for file in files for name in file.get("types", {})])


if __name__ == "__main__":
    sys.exit(main())

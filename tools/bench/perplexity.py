"""Prints a language model's perplexity after `stridewise quantize`, and after torchao's quantizers.

    python tools/bench/perplexity.py [--model NAME] [--passages N]

Only weights are quantized, the same ones by both, and the model computes in float32. The text is
the start of each long topic of Python's own reference, from the module pydoc_data. The divergence
is Kullback and Leibler's, from the original's predictions; it varies less with the text.
"""

import argparse
import hashlib
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale
from torchao.quantization import Float8Tensor, PerBlock, PerRow
from transformers import AutoModelForCausalLM, AutoTokenizer

Weights = dict[str, torch.Tensor]

TOKENS = 256  # In a passage.


def mx(element: torch.dtype, mode: str, weight: torch.Tensor) -> Any:
    rule = ScaleCalculationMode(mode)
    return MXTensor.to_mx(weight, element, 32, rule).dequantize(torch.float32)


def nvfp4(weight: torch.Tensor) -> Any:
    scale = per_tensor_amax_to_scale(weight.abs().max())
    return NVFP4Tensor.to_nvfp4(weight, per_tensor_scale=scale).dequantize(torch.float32)


def fp8(granularity: Any, weight: torch.Tensor) -> Any:
    """torchao has no short blocks, and zeros change no scale."""
    rows, cols = weight.shape
    padded = torch.nn.functional.pad(weight, (0, -cols % 128, 0, -rows % 128))
    quantized = Float8Tensor.from_hp(padded, granularity=granularity)
    return quantized.dequantize(torch.float32)[:rows, :cols]


FP4 = torch.float4_e2m1fn_x2
# The format, our rounding, and torchao's quantizer for that rule if it has one.
ROWS: list[tuple[str, str, Callable[[torch.Tensor], torch.Tensor] | None]] = [
    ("mxfp8", "rceil", partial(mx, torch.float8_e4m3fn, "rceil")),
    ("fp8", "nearest", partial(fp8, PerBlock((128, 128)))),
    ("fp8", "rceil", None),
    ("fp8_row", "nearest", partial(fp8, PerRow())),
    ("nvfp4", "search", None),
    ("nvfp4", "nearest", nvfp4),
    *(("mxfp4", rule, partial(mx, FP4, rule)) for rule in ("even", "floor", "rceil")),
    ("mxfp4", "search", None),
]


def ours(folder: str, form: str, rounding: str) -> Weights:
    """The values of the weights that the command quantizes."""
    with tempfile.TemporaryDirectory() as scratch:
        codes, values = Path(scratch, "codes"), Path(scratch, "values")
        flags = ["--format", form, "--rounding", rounding, "--json"]
        report = subprocess.check_output(["stridewise", "quantize", folder, "-o", codes, *flags])
        subprocess.check_output(["stridewise", "dequantize", codes, "-o", values, "--dtype=f32"])
        weights = {
            k: v for file in values.glob("*.safetensors") for k, v in load_file(file).items()
        }
    rows = json.loads(report)["tensors"]
    return {row["name"]: weights[row["name"]] for row in rows if row["action"] == "quantized"}


class Judge:
    def __init__(self, folder: str, passages: int) -> None:
        self.model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self.original = {k: v.clone() for k, v in self.model.state_dict().items()}
        tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        starts = (
            tokenizer(text[:4000]).input_ids[:TOKENS] for text in sorted(set(topics.values()))
        )
        self.text = torch.tensor([ids for ids in starts if len(ids) == TOKENS][:passages])
        self.states = list(self.last_states())
        self.known: dict[bytes, str] = {}

    def last_states(self) -> Iterator[torch.Tensor]:
        return (self.model.base_model(ids[None]).last_hidden_state[0, :-1] for ids in self.text)

    def cells(self, weights: Weights) -> str:
        """The weights' relative error, the perplexity and the divergence."""
        digest = hashlib.sha256()
        for weight in weights.values():
            digest.update(weight.contiguous().numpy())
        if digest.digest() not in self.known:
            self.known[digest.digest()] = self.measure(weights)
        return self.known[digest.digest()]

    def measure(self, weights: Weights) -> str:
        self.model.load_state_dict(self.original | weights)
        losses, divergences = [], []
        for ids, before, after in zip(self.text, self.states, self.last_states(), strict=True):
            p, q = (self.model.lm_head(state).log_softmax(-1) for state in (before, after))
            losses.append(torch.nn.functional.nll_loss(q, ids[1:]))
            divergences.append((p.exp() * (p - q)).sum(-1).mean())
        error = sum(float((w - self.original[k]).square().sum()) for k, w in weights.items())
        signal = sum(float(self.original[k].square().sum()) for k in weights) or 1
        perplexity, divergence = torch.stack(losses).mean().exp(), torch.stack(divergences).mean()
        return f"{(error / signal) ** 0.5:.2%} | {perplexity:.2f} | {divergence:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--passages", type=int, default=16, help=f"of {TOKENS} tokens each")
    arguments = parser.parse_args()
    folder = snapshot_download(arguments.model, allow_patterns=["*.json", "model*.safetensors"])
    torch.set_grad_enabled(False)
    judge = Judge(folder, arguments.passages)
    stored = judge.model.config.from_pretrained(folder).dtype

    print("| Format | Rounding | Error | Perplexity | Divergence | torchao's three |")
    print(f"| original | | {judge.cells({})} |", flush=True)
    for form, rounding, peer in ROWS:
        weights = ours(folder, form, rounding)
        row = f"| `{form}` | `{rounding}` | {judge.cells(weights)} |"
        if peer:
            row += f" {judge.cells({k: peer(judge.original[k].to(stored)) for k in weights})} |"
        print(row, flush=True)


if __name__ == "__main__":
    main()

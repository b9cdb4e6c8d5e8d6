"""Times `stridewise quantize` and `dequantize` in each format beside `cp`, on one thread.

    python tools/bench/checkpoint_formats.py

Needs the stridewise wheel, PyTorch and GNU time. The files stay in the page cache.
"""

import json
import shutil
import statistics
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path

import torch

import stridewise as sw

COMMAND = Path(sysconfig.get_path("scripts"), "stridewise")
ROUNDS = 5

# For each type of model, its tensors' sizes. They come to 512 MiB.
MODELS: dict[str, dict[str, tuple[int, ...]]] = {
    "llama": {f"layers.{i}.mlp.down_proj.weight": (4096, 4096) for i in range(16)},
    "gpt_oss": {f"layers.{i}.mlp.experts.down_proj": (8, 4096, 4096) for i in range(2)},
    "llama4_text": {"layers.0.feed_forward.experts.down_proj": (16, 4096, 4096)},
}
CASES = [
    ("llama", "--format=mxfp8"),
    ("llama", "--format=mxfp4"),
    ("llama", "--format=mxfp4 --rounding=search"),
    ("llama", "--format=nvfp4"),
    ("llama", "--format=nvfp4 --rounding=nearest"),
    ("llama", "--format=fp8"),
    ("llama", "--format=fp8_row"),
    ("gpt_oss", "--format=mxfp4"),
    ("llama4_text", "--format=fp8_row"),
]


def save(model: str, folder: Path) -> None:
    folder.mkdir()
    sizes = next(iter(MODELS[model].values()))
    weight = torch.randn(sizes[-2:], dtype=torch.bfloat16).expand(sizes)
    sw.save_safetensors(dict.fromkeys(MODELS[model], weight), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": model}), encoding="utf-8")


def run(*words: str | Path, output: Path) -> tuple[float, int]:
    """Seconds, and peak resident KiB. A direct child would count this process's peak as its own."""
    shutil.rmtree(output, ignore_errors=True)
    start = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *words, output], check=True, capture_output=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1])


def report(model: str, flags: str, folder: Path) -> None:
    source, packed, back = folder / model, folder / "packed", folder / "back"
    if not source.exists():
        save(model, source)
    rounds = [
        (
            run("cp", "-r", source, output=back),
            run(COMMAND, "quantize", source, "--threads=1", *flags.split(), "-o", output=packed),
            run(COMMAND, "dequantize", packed, "--threads=1", "-o", output=back),
        )
        for _ in range(ROUNDS)
    ]
    copy, there, home = (statistics.median(turn[i][0] for turn in rounds) for i in range(3))
    peak = max(kib for turn in rounds for _, kib in turn) / 1024
    print(f"| `{model}` | `{flags}` | {copy / there:.2f} | {copy / home:.2f} | {peak:.0f} |")


def main() -> None:
    print("| Model | Flags | `quantize` | `dequantize` | Peak memory, MiB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for model, flags in CASES:
            report(model, flags, Path(folder))


if __name__ == "__main__":
    main()

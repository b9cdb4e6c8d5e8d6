"""safetensors files, from Python and through the command. They stay in the page cache."""

import subprocess
import sysconfig
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

import stridewise as sw

from ..contest import Run
from .cases import FLOATS, Case, Draw

COMMAND = Path(sysconfig.get_path("scripts"), "stridewise")


def checkpoint(draw: Draw) -> tuple[dict[str, torch.Tensor], Path]:
    count = draw.randint(1, 12)
    draw.elements = max(draw.elements // count, 1)
    weight = draw.tensor(draw.sides(32), draw.choice(FLOATS), "dense")
    draw.notes.append(f"{count} times")
    tensors = {f"layers.{i}.weight": weight.clone() for i in range(count)}
    save_file(tensors, draw.folder / "in.safetensors")
    return tensors, draw.folder / "in.safetensors"


def load(draw: Draw) -> Case:
    _, path = checkpoint(draw)

    def theirs() -> object:  # The peer maps the file, and ours owns its bytes.
        return [tensor.clone() for tensor in load_file(path).values()]

    return Case("load_safetensors", lambda: sw.load_safetensors(path), theirs, None, "safetensors")


def save(draw: Draw) -> Case:
    tensors, path = checkpoint(draw)
    ours = {name: sw.from_dlpack(tensor) for name, tensor in tensors.items()}

    def anew(write: Run) -> Run:
        """Before it replaces a file, ours waits for the disk, and the peer does not."""

        def run() -> None:
            path.unlink()
            write()

        return run

    return Case(
        "save_safetensors",
        anew(lambda: sw.save_safetensors(ours, path)),
        anew(lambda: save_file(tensors, path)),
        None,
        "safetensors",
    )


def writing(output: Path, *words: str | Path) -> Run:
    def run() -> None:
        output.unlink(missing_ok=True)
        subprocess.run([*words, output], check=True, capture_output=True)

    return run


def command(draw: Draw) -> Case:
    """Beside `cp` of the larger file."""
    (_, plain), verb = checkpoint(draw), draw.choice(["quantize", "dequantize"])
    name = draw.choice(["mxfp8", "mxfp4", "nvfp4", "fp8", "fp8_row"])
    packed, output = draw.folder / "packed.safetensors", draw.folder / "out.safetensors"
    threads = f"--threads={sw.get_num_threads()}"
    ours = writing(packed, COMMAND, "quantize", plain, threads, f"--format={name}", "-o")
    if verb == "dequantize":
        ours()
        ours = writing(output, COMMAND, verb, packed, threads, "-o")
    return Case(f"`stridewise {verb}`, {name}", ours, writing(output, "cp", plain), None, "cp")


OPERATIONS = {
    "`load_safetensors`": load,
    "`save_safetensors`": save,
    "`stridewise quantize` and `dequantize`": command,
}

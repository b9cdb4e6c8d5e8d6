"""`stridewise quantize` on 2 GiB, file to file, beside `cp` and beside torchao.

The input is in the page cache. The peer runs in this process, so it pays for no imports.
"""

import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import to_mx

import stridewise as sw

from .contest import Row, medians, normal, require_equal


def rows(rounds: int) -> Iterator[Row]:
    torch.compiler.reset()
    compiled, threads = torch.compile(to_mx, dynamic=False), sw.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.safetensors"), Path(folder, "out.safetensors")
        weight = normal((4096, 4096), torch.bfloat16)
        sw.save_safetensors({f"layers.{i}.weight": weight for i in range(64)}, source)

        def ours() -> None:
            command = Path(sysconfig.get_path("scripts"), "stridewise")
            arguments = ["quantize", str(source), "-o", str(output), f"--threads={threads}"]
            subprocess.run([command, *arguments], check=True, stdout=subprocess.DEVNULL)

        def theirs() -> None:
            tensors: dict[str, torch.Tensor] = {}
            for name, values in load_file(source).items():
                scales, data = compiled(values, torch.float8_e4m3fn, 32, ScaleCalculationMode.RCEIL)
                tensors |= {name: data, f"{name}_scale": scales.view(torch.uint8)}
            save_file(tensors, output)

        theirs()
        wanted = load_file(output)
        output.unlink()
        ours()
        for name, got in load_file(output).items():
            require_equal(name, got, wanted.pop(name))
        mine, peer, copy = medians(
            [ours, theirs, lambda: subprocess.run(["cp", source, output], check=True)],
            max(rounds // 2, 1),
            before=output.unlink,
        )
    yield Row("`stridewise quantize`, 2 GiB", threads, mine, "torchao", peer / mine, copy / mine)

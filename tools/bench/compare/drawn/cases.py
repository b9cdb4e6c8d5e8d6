"""What a drawn case is, and the choices from which it is made."""

import math
import random
from dataclasses import dataclass
from pathlib import Path

import torch

from ..contest import Run, normal

FLOATS = torch.float32, torch.bfloat16, torch.float16


@dataclass(frozen=True)
class Case:
    work: str
    ours: Run
    theirs: Run
    tolerance: float | None = 0  # None if the results are not to be compared.
    peer: str = "PyTorch"


class Draw(random.Random):
    """The choices of one case, which `notes` records for its name."""

    def __init__(self, seed: str, elements: int, folder: Path) -> None:
        super().__init__(seed)
        self.elements = elements
        self.folder = folder  # Empty, for the case's files.
        self.notes: list[str] = []

    def sides(self, multiple: int = 1) -> tuple[int, int]:
        side = math.sqrt(self.elements)
        rows = max(1, round(side * 2 ** self.uniform(-2, 2)))
        return rows, max(1, round(self.elements / rows / multiple)) * multiple

    def tensor(self, shape: tuple[int, ...], dtype: torch.dtype, layout: str = "") -> torch.Tensor:
        layout = layout or self.choice(["dense", "dense", "sliced", "transposed"])
        self.notes.append(f"{layout} {str(dtype)[6:]} {'x'.join(map(str, shape))}")
        if layout == "transposed":
            return normal((*shape[:-2], shape[-1], shape[-2]), dtype).mT
        if layout == "sliced":
            return normal((*shape[:-1], shape[-1] + 3), dtype)[..., 1:-2]
        return normal(shape, dtype)


def beside_a_copy(work: str, ours: Run, nbytes: int) -> Case:
    """For work that PyTorch lacks. The copy reads and writes so many bytes in all."""
    source, destination = (normal((nbytes // 2,), torch.uint8) for _ in range(2))
    return Case(work, ours, lambda: destination.copy_(source), None, "a copy")

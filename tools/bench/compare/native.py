"""Calls from C++ on one thread, beside ATen: see vs_aten.sh."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import stridewise as sw

from .contest import Row


def races(*arguments: str) -> Iterator[tuple[str, float, float]]:
    """The name of each, our seconds, and our speed over ATen's."""
    if sw.get_num_threads() > 1:
        return
    script = Path(__file__).parents[1] / "vs_aten.sh"
    for line in subprocess.check_output(
        [script, sys.executable, *arguments], text=True
    ).splitlines():
        work, ours, theirs = line.split("\t")
        yield work, float(ours) / 1e9, float(theirs) / float(ours)


def rows(_rounds: int) -> Iterator[Row]:
    for work, seconds, ratio in races():
        yield Row(f"`{work}` from C++", 1, seconds, "ATen", ratio)


def drawn_rows(_rounds: int, seed: int = 0) -> Iterator[Row]:
    for work, seconds, ratio in races(str(seed)):
        operation, size = work.partition(":")[0].split(", ")
        yield Row(work, 1, seconds, "ATen", ratio, drawn=(operation, size))

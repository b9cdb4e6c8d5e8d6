import argparse
import functools
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import torch

import stridewise as sw

from . import (
    attention,
    block_formats,
    checkpoint,
    copies,
    drawn,
    embedding,
    experts,
    flatten,
    mx,
    native,
    report,
    training,
)
from .contest import Row

SUITES: dict[str, Callable[[int], Iterable[Row]]] = {
    module.__name__.rpartition(".")[2]: module.rows
    for module in (
        mx,
        block_formats,
        copies,
        native,
        flatten,
        embedding,
        experts,
        training,
        attention,
        checkpoint,
        drawn,
    )
} | {"drawn_native": native.drawn_rows}


def main() -> None:
    parser = argparse.ArgumentParser(
        "compare.sh", description="Stridewise beside its peers.", allow_abbrev=False
    )
    parser.add_argument("--avx2", action="store_true", help="no contender uses AVX-512")
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, sw.get_num_threads()}))
    parser.add_argument("--rounds", type=int, default=7, help="of which the median counts")
    parser.add_argument("--seed", type=int, default=0, help="of the drawn cases")
    parser.add_argument("--output", type=Path, help="a folder for peers.md and peers.svg")
    args = parser.parse_args()
    if min(args.rounds, *args.threads) < 1:
        parser.error("rounds and threads must be at least 1")

    SUITES["drawn"] = functools.partial(drawn.rows, seed=args.seed)
    SUITES["drawn_native"] = functools.partial(native.drawn_rows, seed=args.seed)
    rows: list[Row] = []
    for suite in args.only:
        for threads in sorted(args.threads):
            print(f"{suite}, threads: {threads}", file=sys.stderr)
            torch.manual_seed(0)
            torch.set_num_threads(threads)
            sw.set_num_threads(threads)
            rows += SUITES[suite](args.rounds)
    counts = " and ".join(map(str, args.threads))
    vectors = torch.backends.cpu.get_cpu_capability()
    fixed, cases = [row for row in rows if not row.drawn], [row for row in rows if row.drawn]
    parts = [f"Threads: {counts}. {vectors}, PyTorch {torch.__version__}.\n"]
    parts += [report.table(fixed)] if fixed else []
    parts += [report.summary(cases), report.table(cases)] if cases else []
    text = "\n".join(parts)
    print(text)
    if args.output:
        args.output.mkdir(parents=True, exist_ok=True)
        (args.output / "peers.md").write_text(text, encoding="utf-8")
        if fixed:
            (args.output / "peers.svg").write_text(report.chart(fixed), encoding="utf-8")


if __name__ == "__main__":
    main()

"""The rows as Markdown tables, and as a chart."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import geometric_mean
from xml.sax.saxutils import escape

from .contest import Row

LIMITS = "a copy", "cp"  # These do less than we do, and so are no part of the mean.
LEVEL = 0.95  # A case at this share of the peer's speed is level with it, within the noise.


def _grouped(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    units = [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")]
    size, unit = next((unit for unit in units if seconds >= unit[0]), units[-1])
    return f"{seconds / size:.3g} {unit}"


def _ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.{2 if ratio < 10 else 0}f}"


def _markdown(heading: list[str], lines: list[list[str]]) -> str:
    return "".join(
        f"| {' | '.join(line)} |\n" for line in [heading, ["---"] * len(heading), *lines]
    )


def _speed_up(few: Sequence[Row], many: Sequence[Row]) -> str:
    """The geometric mean, over the same cases on two counts of threads."""
    ratios = [
        a.seconds / b.seconds for a, b in zip(few, many, strict=False) if a.seconds and b.seconds
    ]
    return _ratio(geometric_mean(ratios) if ratios else None)


def table(rows: Sequence[Row]) -> str:
    """A line for each work and peer. The first columns are for the fewest threads."""
    fewest, *more = sorted({row.threads for row in rows})
    heading = ["Work", "Peer", "Time", "Of the limit", "Times as fast"]
    for threads in more:
        heading += [f"Speed-up on {threads} threads", f"Times as fast on {threads}"]
    lines = []
    for runs in _grouped(rows, lambda row: (row.work, row.peer)):
        row = next(run for run in runs if run.threads == fewest)
        line = [
            row.work,
            row.peer,
            _duration(row.seconds),
            _ratio(row.of_limit),
            _ratio(row.of_peer),
        ]
        for threads in more:
            other = [run for run in runs if run.threads == threads]
            line += [_speed_up([row], other), _ratio(other[0].of_peer if other else None)]
        lines.append(line)
    return _markdown(heading, lines)


def summary(rows: Sequence[Row]) -> str:
    """A line for each operation of the drawn cases, with the geometric mean at each size."""
    fewest, *more = sorted({row.threads for row in rows})

    def of(runs: Iterable[Row], size: str, threads: int) -> list[Row]:
        return [run for run in runs if run.drawn and (run.drawn[1], run.threads) == (size, threads)]

    sizes = list(dict.fromkeys(row.drawn[1] for row in rows if row.drawn))
    heading = ["Operation", "Peer", *map(str.title, sizes), "Worst case"]
    heading += [f"Speed-up of {sizes[-1]} on {threads} threads" for threads in more]
    lines = []
    for runs in _grouped(rows, lambda row: row.drawn and row.drawn[0]):
        ratios = [[run.of_peer for run in of(runs, size, fewest)] for size in sizes]
        figures = [*map(geometric_mean, ratios), min(map(min, ratios))]
        largest = of(runs, sizes[-1], fewest)
        speed_ups = [_speed_up(largest, of(runs, sizes[-1], threads)) for threads in more]
        title = runs[0].drawn[0] if runs[0].drawn else ""
        lines.append([title, runs[0].peer, *map(_ratio, figures), *speed_ups])
    raced = [row.of_peer for row in rows if row.threads == fewest and row.peer not in LIMITS]
    behind = sum(ratio < LEVEL for ratio in raced)
    return _markdown(heading, lines) + (
        f"\nThe geometric mean of the {len(raced)} cases that have a peer is "
        f"{geometric_mean(raced):.2f}, and {behind} of them are below {LEVEL}.\n"
    )


def chart(rows: Sequence[Row]) -> str:
    """SVG bars of the speed over the fastest peer's, on the fewest threads."""
    threads = min(row.threads for row in rows)
    works = _grouped((row for row in rows if row.threads == threads), lambda row: row.work)
    bars = [min(peers, key=lambda row: row.of_peer) for peers in works]
    left, top, step, doubling, ticks = 500, 44, 20, 48, [2.0**power for power in range(-1, 8)]
    bottom = top + step * len(bars)

    def x(ratio: float) -> float:
        return left + doubling * math.log2(min(max(ratio, ticks[0]), ticks[-1]) / ticks[0])

    def text(at: float, y: float, anchor: str, words: str) -> str:
        return f'<text x="{at:.0f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    def box(start: float, y: float, width: float, height: float, fill: str) -> str:
        size = f'width="{width:.1f}" height="{height}"'
        return f'<rect x="{start:.1f}" y="{y}" {size} fill="{fill}"/>'

    width = x(ticks[-1]) + 60
    parts = [box(0, 0, width, bottom + 28, "#fff")]
    title = f"Times as fast as the fastest peer; threads: {threads}"
    parts.append(text(left, 24, "start", title))
    for tick in ticks:
        parts.append(box(x(tick), top, 1, bottom - top, "#888" if tick == 1 else "#e4e4e4"))
        parts.append(text(x(tick), bottom + 16, "middle", f"{tick:g}"))
    for i, row in enumerate(bars):
        y = top + step * i
        start, end = sorted([x(1), x(row.of_peer)])
        parts += [
            text(left - 10, y + 14, "end", f"{row.work.replace('`', '')} / {row.peer}"),
            box(start, y + 4, end - start, 12, "#2a78c2" if row.of_peer >= LEVEL else "#e08a2e"),
            text(end + 6, y + 14, "start", f"{row.of_peer:.1f}"),
        ]
    size = f'width="{width:.0f}" height="{bottom + 28}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])

"""What a check found, and what it tried."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class OperandLayout:
    """A tensor as a failing case laid it out. Strides and the offset count elements."""

    name: str
    layout: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


@dataclass(frozen=True)
class Failure:
    """One fault, in the smallest case that was found to show it. str() gives all of it.

    Attributes:
        kind: Such as "wrong_values", "stray_write" or "crash".
        operands: The operands that are not dense, or all of them if the dense call fails.
        layouts: Every kind of layout of those operands that showed the fault.
        tensor: The argument or result in which the fault shows, if any.
        index: The first wrong element, of which `got` and `wanted` are the values.
        reproducer: Python source that runs this one case.
    """

    kind: str
    message: str
    operands: tuple[OperandLayout, ...]
    layouts: tuple[str, ...]
    tensor: str
    index: tuple[int, ...] | None
    got: str
    wanted: str
    picture: str = field(repr=False)
    reproducer: str = field(repr=False)
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text.rstrip()


@dataclass(frozen=True)
class Tally:
    """How many cases ended each way."""

    passed: int
    refused: int
    failed: int


@dataclass(frozen=True)
class Refusal:
    """Exceptions whose messages differ only in their numbers."""

    message: str
    first_case: str
    count: int


def _failure(fields: dict[str, Any]) -> Failure:
    operands = tuple(
        OperandLayout(**each | {"shape": tuple(each["shape"]), "strides": tuple(each["strides"])})
        for each in fields["operands"]
    )
    index = None if fields["index"] is None else tuple(fields["index"])
    changes = {"operands": operands, "layouts": tuple(fields["layouts"]), "index": index}
    fields.update(changes)
    return Failure(**fields)


class Report:
    """The outcome of check_layouts. It is true if `ok`, and str() gives all of it.

    Attributes:
        ok: Whether the verdict is "passed".
        verdict: "nondeterministic" and "inconclusive" mean that nothing failed, but that the check
            was incomplete. `reason` then says why.
        cases: The counts of the cases in which some tensor was not dense.
        roles: What each tensor turned out to be: "input", "output" or "in-out".
        coverage: By tensor and kind of layout, the cases in which it alone was not dense.
        nondeterministic: The outputs that differed between dense calls.
        notes: What was left out, and why.
    """

    def __init__(self, text: str) -> None:
        """Reads what to_json wrote."""
        fields = json.loads(text)
        self._json = text
        self._text: str = fields["text"]
        self.ok: bool = fields["ok"]
        self.verdict: Literal["passed", "failed", "nondeterministic", "inconclusive"]
        self.verdict = fields["verdict"]
        self.reason: str = fields["reason"]
        self.failures = [_failure(each) for each in fields["failures"]]
        self.cases = Tally(**fields["cases"])
        self.roles: dict[str, str] = fields["roles"]
        self.coverage: dict[str, dict[str, Tally]] = {
            name: {kind: Tally(**tally) for kind, tally in kinds.items()}
            for name, kinds in fields["coverage"].items()
        }
        self.refusals = [Refusal(**each) for each in fields["refusals"]]
        self.nondeterministic: list[str] = fields["nondeterministic"]
        self.notes: list[str] = fields["notes"]

    def to_json(self) -> str:
        """The whole report, as one JSON object."""
        return self._json

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self._text.rstrip()

    __repr__ = __str__
